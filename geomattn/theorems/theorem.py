"""A claim, and the argument that computes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace

from geomattn.derive import Derivation, Step, Table, residual_bound
from geomattn.derive.document_parts import checked
from geomattn.errors import GeomattnError
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import Check, Result, abridged_conditions, failure_line, sample_lines
from geomattn.typeset import markdown_text


@dataclass(frozen=True, repr=False)
class Theorem:
    """A claim that is computed each time it is verified.

    Parameters
    ----------
    name
        A short name, such as ``"sphere"``.
    statement
        The claim, in plain text.
    argument
        A function that takes a `Proof`, and records on it the checks and the steps of the derivation.
    hypotheses
        What the claim assumes, each in plain text.
    source
        Whose claim it is.
    title
        The title of the derivation; by default the name.
    formula
        The claim in LaTeX, to display under the statement.

    Examples
    --------
    >>> import geomattn as ga
    >>> def argument(proof):
    ...     cone = ga.output_manifold(["r*cos(t)", "r*sin(t)", "r"], "r t")
    ...     proof.flat("the cone is flat", cone)
    ...     points = proof.random.uniform(0.1, 3, size=(50, 2))
    ...     proof.close("K = 0", cone.lambdify("gaussian_curvature")(points), 0)
    >>> cone = Theorem("cone", "A cone is flat.", argument, hypotheses=["The apex is left out."])
    >>> cone.verify().evidence
    'proved for its example'
    """

    name: str
    statement: str
    argument: Callable[[Proof], object]
    _: KW_ONLY
    hypotheses: Sequence[str] = ()
    source: str = ""
    title: str = ""
    formula: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        for role in ("name", "statement", "source", "title"):
            checked([getattr(self, role)], str, role)
        if not (self.name.strip() and self.statement.strip()):
            raise GeomattnError("a theorem's name or statement is empty. Give it both.")
        if not callable(self.argument):
            raise GeomattnError(f"argument is {self.argument!r:.60}; expected a function that takes a Proof.")
        for role in ("hypotheses", "formula"):
            given = getattr(self, role)
            object.__setattr__(self, role, checked([given] if isinstance(given, str) else given, str, role))

    def __repr__(self) -> str:
        return f"<Theorem {self.name}: {self.statement}>"

    def _repr_markdown_(self) -> str:
        statement = Derivation("", [replace(step, heading="") for step in self._opening()])
        return f"**Theorem ({markdown_text(self.title or self.name)}).** {statement._repr_markdown_()}"

    def verify(self, *, seed: int = 0) -> Result:
        """Run the argument, with random instances from ``seed``. Nothing is remembered between runs.

        >>> Theorem("sum", "It adds.", lambda proof: proof.equal("the sum", "1/2 + 1/3", "5/6")).verify()
        sum holds: proved for its example
        """
        return self._argued(seed)[1]

    def derivation(self) -> Derivation:
        """The statement, the steps of the argument, and a table of its checks at seed 0.

        Residuals appear as bounds, so the text is the same on every platform. A failure is shown as
        refuted, with its counterexample, or as undecided.

        >>> theorem = Theorem("sum", "It adds.", lambda proof: proof.equal("the sum", "1/2 + 1/3", "5/6"))
        >>> [step.heading for step in theorem.derivation().steps]
        ['Statement', 'Checks']
        """
        proof, result = self._argued(0)
        steps = [step for item in proof._steps for step in ([item] if isinstance(item, Step) else item())]
        return Derivation(self.title or self.name, [*self._opening(), *steps, *_summary(result)])

    def _argued(self, seed: int) -> tuple[Proof, Result]:
        proof = Proof(seed=seed)
        try:
            returned = self.argument(proof)
        except (GeomattnError, AssertionError) as error:
            proof.require("the argument runs to its end", None, detail=str(error) or "an assertion failed")
        else:
            if returned is False and all(check.holds for check in proof._checks):
                proof.require("the argument does not return False", None)
        hypotheses, checks = tuple(self.hypotheses), tuple(proof._checks)
        return proof, Result(self.name, self.statement, hypotheses, self.source, int(seed), checks)

    def _opening(self) -> Iterator[Step]:
        yield Step(self.statement, formula=self.formula, heading="Statement")
        if len(self.hypotheses) == 1:
            yield Step(f"Hypothesis: {self.hypotheses[0]}")
        elif self.hypotheses:
            numbered = (f"(H{number}) {text}" for number, text in enumerate(self.hypotheses, 1))
            yield Step(f"Hypotheses: {' '.join(numbered)}")
        if self.source:
            yield Step(f"Source: {self.source}")


def _summary(result: Result) -> Iterator[Step]:
    if result.holds:
        sentence = f"Every check holds. The evidence: {result.evidence}."
    else:
        cause = "" if result.checks else ", as nothing is checked"
        sentence = f"The statement is NOT established: it is {result.status}{cause}."
    if result.left_out:
        sentence += f" Some checks say nothing where {abridged_conditions(result.left_out)}."
    if result.residual is not None:
        sentence += " In floats, the outcome bounds the relative residual on seeded instances."
    rows = [[check.claim, check.arithmetic, check.covers, _outcome(check)] for check in result.checks]
    yield Step(sentence, heading="Checks", table=Table(["Check", "Arithmetic", "Covers", "Outcome"], rows))
    yield from map(Step, [*map(failure_line, result.failures), *sample_lines(result)])


def _outcome(check: Check) -> object:
    if not check.holds:
        return check.status.upper()
    if check.residual is None or check.tolerance is None:
        return check.status
    return residual_bound(check.residual, check.tolerance)
