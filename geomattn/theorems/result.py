"""What came out of verifying a theorem."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from geomattn.typeset import markdown_text

ALL_SIZES = "all sizes"
EXAMPLE = "this example"
# For a part of a statement that names one case, or says that a case exists.
SETTLING_CASE = "a case that settles it"

# From the strongest to the weakest.
PROVED_FOR_ALL = "proved for all sizes"
PROVED_FOR_SIZES = "proved for these sizes"
PROVED_BY_EXAMPLE = "proved for its example"
SAMPLED = "checked on samples"
NO_EVIDENCE = "none"
_STRENGTHS = (PROVED_FOR_ALL, PROVED_FOR_SIZES, PROVED_BY_EXAMPLE, SAMPLED)
_MOST_EXCLUSIONS_SHOWN = 4
_MOST_CHECKS_SHOWN = 12


@dataclass(frozen=True)
class Check:
    """One computation that could have refuted a theorem.

    Attributes
    ----------
    claim
        What was checked, in plain words.
    holds
        Whether it came out so.
    arithmetic
        ``"exact"``, ``"ball"`` or ``"float"``. Only the first two prove anything.
    covers
        ``"all sizes"``, ``"this example"``, ``"a case that settles it"``, the sizes that were computed,
        or the number of samples.
    cross_check
        True if other checks already cover this part of the statement, so that it adds no evidence.
    residual, tolerance
        For floats, the largest relative difference, and the bound that it must stay below.
    detail
        What came out instead, if the check failed.
    symbols
        The names of the symbols and undefined functions that the check left free.
    left_out
        The conditions under which it says nothing, such as ``"x = 0"`` if it divides by x.
    sampled
        The values that it tried in place of all values: parameters by name, and random draws in order.
    point, values
        For a refutation, where it was found, and the two values there: what came and what was expected.
    status
        ``"proved"``, ``"sampled"``, ``"refuted"`` or ``"undecided"``. It follows from the other fields.

    Examples
    --------
    >>> Check("the plane is flat", True, "exact", "this example").evidence
    'proved for its example'
    """

    claim: str
    holds: bool
    arithmetic: str
    covers: str
    cross_check: bool = False
    residual: float | None = None
    tolerance: float | None = None
    detail: str = ""
    symbols: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    sampled: Mapping[str, str] = field(default_factory=dict, hash=False)
    point: Mapping[str, str] = field(default_factory=dict, hash=False)
    values: tuple[str, ...] = ()
    status: str = ""

    def __post_init__(self) -> None:
        for name in ("symbols", "left_out", "values"):  # JSON gives them back as lists
            object.__setattr__(self, name, tuple(getattr(self, name)))
        object.__setattr__(self, "status", _status(self.holds, bool(self.values), self.evidence))

    @property
    def evidence(self) -> str:
        """The kind of evidence that this check gives if it holds.

        >>> Check("K = 0", True, "float", "100 values").evidence
        'checked on samples'
        """
        if self.arithmetic == "float" or self.sampled:
            return SAMPLED
        if self.covers in (EXAMPLE, SETTLING_CASE):
            return PROVED_BY_EXAMPLE
        return PROVED_FOR_ALL if self.covers == ALL_SIZES else PROVED_FOR_SIZES


@dataclass(frozen=True, repr=False)
class Result:
    """The checks of one verification. It is true only if the theorem holds, so it can be asserted.

    Attributes
    ----------
    name, statement, hypotheses, source
        Those of the theorem.
    seed
        The seed of the random instances.
    checks
        Each a `Check`, in the order in which they ran.

    Examples
    --------
    >>> from geomattn import theorems
    >>> result = theorems.get("sphere").verify()
    >>> result.holds, result.evidence, result.residual < 1e-9
    (True, 'proved for its example', True)
    """

    name: str
    statement: str
    hypotheses: tuple[str, ...]
    source: str
    seed: int
    checks: tuple[Check, ...]

    @property
    def holds(self) -> bool:
        """Whether something was checked, and every check held.

        >>> from geomattn.theorems import Theorem
        >>> Theorem("idle", "Nothing is checked.", lambda proof: None).verify().holds
        False
        """
        return bool(self.checks) and not self.failures

    @property
    def status(self) -> str:
        """``"proved"`` or ``"sampled"`` if it holds, and otherwise ``"refuted"`` or ``"undecided"``.

        It is sampled if some part rests on samples alone, and refuted if some check has a counterexample.

        >>> from geomattn.theorems import Theorem
        >>> result = Theorem("sign", "A claim.", lambda proof: proof.equal("", "sign(x)^2", 1)).verify()
        >>> result.status, result.failures[0].point, result.failures[0].values
        ('refuted', {'x': '0'}, ('0', '1'))
        """
        return _status(self.holds, any(check.values for check in self.failures), self.evidence)

    @property
    def left_out(self) -> tuple[str, ...]:
        """The conditions under which the checks say nothing, apart from those of cross-checks.

        >>> from geomattn.theorems import Theorem
        >>> theorem = Theorem("sum", "A claim.", lambda proof: proof.equal("", "(x^2 - 1)/(x - 1)", "x + 1"))
        >>> theorem.verify().left_out
        ('x - 1 = 0',)
        """
        return tuple(sorted({x for check in self.checks if not check.cross_check for x in check.left_out}))

    @property
    def failures(self) -> tuple[Check, ...]:
        """The checks that did not hold.

        >>> from geomattn.theorems import Theorem
        >>> result = Theorem("slip", "1 is 2.", lambda proof: proof.equal("1 = 2", 1, 2)).verify()
        >>> result.failures[0].detail
        'got 1, expected 2'
        """
        return tuple(check for check in self.checks if not check.holds)

    @property
    def evidence(self) -> str:
        """The weakest evidence that any part of the statement rests on; ``"none"`` if it failed.

        >>> from geomattn.theorems import Theorem
        >>> Theorem("sum", "It adds.", lambda proof: proof.close("sum", 0.1 + 0.2, 0.3)).verify().evidence
        'checked on samples'
        """
        if not self.holds:
            return NO_EVIDENCE
        counted = [check for check in self.checks if not check.cross_check]
        # A case that settles its part leaves nothing of that part unproved.
        limiting = [x for x in counted if x.covers != SETTLING_CASE or x.evidence == SAMPLED] or counted
        return max((check.evidence for check in limiting), key=_STRENGTHS.index, default=SAMPLED)

    @property
    def residual(self) -> float | None:
        r"""The largest relative residual of the checks in floats, or None if there were none.

        Each is $\max |c - e| / \max(|e|, \mathrm{floor})$, from `Proof.close`.

        >>> from geomattn.theorems import Theorem
        >>> Theorem("slip", "3 is 4.", lambda proof: proof.close("3 = 4", 3, 4)).verify().residual
        0.25
        """
        return max((check.residual for check in self.checks if check.residual is not None), default=None)

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        if self.holds:
            residual = "" if self.residual is None else f"; largest residual {self.residual:.1e}"
            exceptions = f", except where {abridged_conditions(self.left_out)}" if self.left_out else ""
            headline = f"{self.name} holds: {self.evidence}{exceptions}{residual}"
            return "\n  ".join([headline, *sample_lines(self)])
        reasons = [failure_line(check) for check in self.failures] or ["its argument checks nothing"]
        return "\n  ".join([f"{self.name} is {self.status.upper()}", *reasons])

    def _repr_markdown_(self) -> str:
        headline, *notes = map(markdown_text, repr(self).split("\n  "))
        shown = sorted(self.checks, key=lambda check: check.holds)[:_MOST_CHECKS_SHOWN]
        rows = [(check.claim, check.arithmetic, check.covers, check.status) for check in shown]
        if rest := len(self.checks) - len(shown):
            rows.append((f"and {rest} more", "", "", ""))
        table = _table(("Check", "Arithmetic", "Covers", "Outcome"), rows) if rows else ""
        statement = f"Statement: {markdown_text(self.statement)}"
        return "\n\n".join([f"**{headline}**", statement, *notes[:_MOST_CHECKS_SHOWN], table]).strip()


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(markdown_text, line))} |" for line in lines)


def failure_line(check: Check) -> str:
    return f"{check.status.upper()}: {check.claim}: {check.detail}".removesuffix(": ")


def sample_lines(result: Result) -> list[str]:
    """The values behind each exact check that would have been a proof, had it not sampled them."""
    return [
        f"Sampled: {check.claim}: {listed(check.sampled)}"
        for check in result.checks
        if check.status == "sampled" and check.arithmetic != "float" and not check.cross_check
    ]


def abridged_conditions(conditions: Sequence[str]) -> str:
    """The shortest few, and a count of the rest."""
    shown = sorted(conditions, key=len)[:_MOST_EXCLUSIONS_SHOWN]
    rest = len(conditions) - len(shown)
    return " or ".join(shown) + (f" (and {rest} more)" if rest else "")


def listed(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def _status(holds: bool, has_counterexample: bool, evidence: str) -> str:
    if holds:
        return "sampled" if evidence == SAMPLED else "proved"
    return "refuted" if has_counterexample else "undecided"


class Results(tuple[Result, ...]):
    """Results that are true only if all of them hold: a plain tuple of failures would be true."""

    def __bool__(self) -> bool:
        return len(self) > 0 and all(self)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_markdown_(self) -> str:
        rows = [(x.name, x.status, x.evidence, abridged_conditions(x.left_out)) for x in self]
        table = _table(("Theorem", "Status", "Evidence", "Except where"), rows)
        return "\n\n".join([table, *(result._repr_markdown_() for result in self if not result)])
