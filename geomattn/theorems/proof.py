"""The record that a theorem's argument writes: checks that can fail, and the steps that explain them."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

from geomattn.derive import Step
from geomattn.errors import GeomattnError
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.regions import Decision, Ranges
from geomattn.geometry.regions.results import shown
from geomattn.geometry.verdict import Verdict
from geomattn.indexed.identity import Identity, read_claim
from geomattn.program.constant import as_array, exact, object_array
from geomattn.theorems import identities, verdicts
from geomattn.theorems.assertions import checked_manifold, verdict_of
from geomattn.theorems.draws import RecordedGenerator
from geomattn.theorems.exclusions import exclusions, parts
from geomattn.theorems.relations import Finding, equation, refutation, relation
from geomattn.theorems.result import ALL_SIZES, EXAMPLE, SETTLING_CASE, Check


class Proof:
    """What a theorem's argument is called with. Each method records a check or a step.

    A check that fails is recorded as refuted or as undecided, and the argument goes on. A check is about
    all real values of its symbols. The exact checks share two options:

    - ``covers`` says how far the computation reaches: ``"this example"``, which is the weakest; the sizes
      that were computed with symbolic entries, such as ``"3 keys in 2 dimensions"``; or ``"all sizes"``.
      It is lowered to the example for a manifold without parameters, and from all sizes for sides without
      symbols. ``"a case that settles it"`` is for a part of the statement that names one case, or says
      that a case exists.
    - ``cross_check`` is True if other checks already cover that part of the statement. The theorem's
      evidence is the weakest of the checks that are not cross-checks.

    Attributes
    ----------
    random : numpy.random.Generator
        The seeded source of random instances. Every check after a draw counts as sampled; see `aside`.

    Examples
    --------
    >>> proof, x = Proof(seed=0), sympy.Symbol("x")
    >>> proof.equal("the double angle", sympy.sin(2 * x), 2 * sympy.sin(x) * sympy.cos(x))
    True
    >>> points = proof.random.normal(size=100)
    >>> proof.close("the double angle", np.sin(2 * points), 2 * np.sin(points))
    False
    """

    def __init__(self, *, seed: int = 0) -> None:
        if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
            raise GeomattnError(f"seed is {seed!r:.60}; expected a whole number, 0 or more.")
        self._generator = RecordedGenerator(np.random.PCG64(seed))
        self.random: np.random.Generator = self._generator
        self._checks: list[Check] = []
        self._steps: list[Step | Callable[[], Iterable[Step]]] = []

    def require(
        self,
        claim: str,
        condition: Any,
        *,
        arithmetic: str = "exact",
        covers: str = EXAMPLE,
        cross_check: bool = False,
        detail: str = "",
    ) -> bool:
        """Check a condition that was decided in ``"exact"``, ``"ball"`` or ``"float"`` arithmetic.

        False refutes the claim, and None leaves it undecided. A SymPy relation, such as ``x > 0``, is
        decided for all real values of its symbols. ``detail`` is shown if it fails.

        >>> x = sympy.Symbol("x", real=True)
        >>> Proof().require("a square is not negative", x**2 >= 0), Proof().require("x is positive", x > 0)
        (True, False)
        """
        if arithmetic not in ("exact", "ball", "float"):
            raise GeomattnError(f"arithmetic is {arithmetic!r:.60}; expected 'exact', 'ball' or 'float'.")
        sides: Sequence[sympy.Expr] = ()
        if isinstance(condition, sympy.Eq) and condition.lhs.is_Matrix:
            sides, finding = _compared(claim, *condition.args)
        elif isinstance(condition, Relational):
            sides = [_exact_entry(side) for side in condition.args]
            finding = relation(condition.func(*sides, evaluate=False))
        elif condition is None:
            finding = Finding(False, "" if detail else "it could not be decided")
        elif isinstance(condition, bool | np.bool_ | sympy.logic.boolalg.BooleanAtom):
            finding = Finding(True) if condition else Finding(False, values=("False", "True"))
        else:
            raise GeomattnError(f"the condition of {claim!r} is {condition!r:.60}; expected True or False.")
        if detail and not finding.holds:
            finding = dataclasses.replace(finding, detail=f"{finding.detail}; {detail}".removeprefix("; "))
        check = Check(claim, finding.holds, arithmetic, covers, cross_check)
        return self._record(_with_sides(check, sides) if sides else check, finding)

    def equal(
        self, claim: str, left: Any, right: Any, *, covers: str = EXAMPLE, cross_check: bool = False
    ) -> bool:
        r"""Prove $\mathrm{left} - \mathrm{right} = 0$, entry by entry, wherever both sides are real.

        That includes kinks and jumps. The check's ``left_out`` names the rest, such as poles. The sides may
        also be SymPy matrices of symbolic shape.

        >>> Proof().equal("a square", "(x + 1)^2", "x^2 + 2*x + 1")
        True
        """
        sides, finding = _compared(claim, left, right)
        check = Check(claim, finding.holds, "exact", covers, cross_check)
        return self._record(_with_sides(check, sides), finding)

    def identity(
        self,
        claim: str,
        left: object,
        right: object = 0,
        /,
        *,
        where: str | Sequence[str] = (),
        at: Mapping[str, object] | None = None,
        assuming: str | Sequence[str] = (),
        cross_check: bool = False,
        **names: object,
    ) -> Identity:
        """Prove an equation for all sizes. The sides, options and names are those of `prove_identity`.

        It covers all sizes, unless an array has a fixed size or given entries. Its ``left_out`` names
        singular matrices, kinks and poles, and what it was ``assuming``.

        >>> Proof().identity("weights sum to 1", "sum_j softmax_j(z_j)", 1, z="N").status
        'proved'
        """
        if isinstance(names.get("covers"), str):
            raise GeomattnError(
                "identity reads what it covers from the shapes of its arrays. Leave out covers."
            )
        stated = read_claim(left, right, where, at, assuming, names)
        result = stated.decided()
        assumed = (
            f"the assumption {text} fails" for text in ([assuming] if isinstance(assuming, str) else assuming)
        )
        check = Check(
            claim,
            bool(result),
            "exact",
            identities.reach(stated),
            cross_check,
            symbols=tuple(sorted({*stated.unknowns.open} - {*stated.gone})),
            left_out=(*identities.left_out(stated), *assumed),
        )
        self._record(check, identities.finding(result))
        return result

    def flat(
        self, claim: str, manifold: Manifold, *, covers: str = EXAMPLE, cross_check: bool = False
    ) -> Verdict:
        """Check that the manifold's verdict is flat, $R_{abcd} = 0$. An undecided verdict fails.

        The check leaves out the points, and the values of parameters, at which the metric loses rank.

        >>> Proof().flat("polar coordinates", Manifold([[1, 0], [0, "r^2"]], "r t")).status
        'flat'
        """
        return self._verdict("flat", claim, manifold, covers, cross_check)

    def curved(
        self, claim: str, manifold: Manifold, *, covers: str = EXAMPLE, cross_check: bool = False
    ) -> Verdict:
        r"""Check that the manifold's verdict is curved, $R_{abcd} \neq 0$. An undecided verdict fails.

        The verdict tries one value of each free parameter and undefined function, so the check is then
        only sampled. It is refuted if the manifold is flat where a parameter is 0. `Manifold.subs` gives
        the parameters values.

        >>> Proof().curved("the sphere", Manifold([[1, 0], [0, "sin(t)^2"]], "t p")).status
        'curved'
        """
        return self._verdict("curved", claim, manifold, covers, cross_check)

    def inequality(
        self,
        claim: str,
        manifold: Manifold,
        inequality: str | sympy.Basic,
        *,
        over: Ranges | None = None,
        max_boxes: int | None = None,
        covers: str = EXAMPLE,
        cross_check: bool = False,
    ) -> Decision:
        r"""Check an inequality such as $K > 0$ on a box, or on the whole domain, with `Manifold.prove`.

        The box may range over parameters, so this can show that a map is curved for all of their values.

        >>> sphere = Manifold([["r^2", 0], [0, "r^2*sin(t)^2"]], "t p")
        >>> box = {"t": (1, 2), "p": (0, 1), "r": (1, 3)}
        >>> Proof().inequality("curved for each radius", sphere, "gaussian_curvature > 0.1", over=box).status
        'proved'
        """
        decision = checked_manifold(manifold).prove(inequality, over=over, max_boxes=max_boxes)
        finding = Finding(bool(decision), "" if decision else decision.reason)
        if decision.point is not None and decision.enclosure is not None:
            point = dict(zip(decision.point.names, decision.point))
            found = refutation(point, f"a margin in {shown(decision.enclosure, 7)}", "a positive one")
            finding = dataclasses.replace(found, detail=decision.reason)
        if not manifold.parameters and isinstance(covers, str) and covers != SETTLING_CASE:
            covers = EXAMPLE
        arithmetic = "exact" if decision.method == "closed form" else "ball"
        check = Check(claim, finding.holds, arithmetic, covers, cross_check)
        self._record(
            dataclasses.replace(check, symbols=tuple(decision.box), left_out=decision.left_out), finding
        )
        return decision

    def close(
        self,
        claim: str,
        computed: Any,
        expected: Any,
        *,
        tolerance: float = 1e-9,
        floor: float = 1.0,
        cross_check: bool = True,
    ) -> bool:
        r"""Check floats: $\max |c - e| / \max(|e|, \mathrm{floor}) < \mathrm{tolerance}$. A NaN is undecided.

        Pass ``cross_check=False`` if this part of the statement has no exact check.

        >>> Proof().close("a sum", 0.1 + 0.2, 0.3), Proof().close("π", 3.14, np.pi)
        (True, False)
        """
        for name, value in (("tolerance", tolerance), ("floor", floor)):
            if not isinstance(value, Real) or not 0 < value < math.inf:
                raise GeomattnError(f"{name} is {value!r:.60}; expected a positive number.")
        sides = [as_array(side, f"a side of {claim!r}") for side in (computed, expected)]
        try:
            arrays = [side.astype(complex) for side in sides]
        except (TypeError, ValueError) as error:
            raise GeomattnError(f"{claim!r} needs numbers on both sides: {error}.") from None
        values, targets = _matched(claim, *arrays)
        with np.errstate(invalid="ignore"):
            errors = np.abs(values - targets) / np.maximum(np.abs(targets), floor)
        residual = float(np.where(np.isnan(errors), np.inf, errors).max())
        finding = Finding(residual < tolerance)
        if not finding.holds:
            # A NaN or an overflow refutes nothing, so a finite difference comes first.
            refuting = np.isfinite(errors) & (errors >= tolerance)
            worst = np.where(refuting, errors, 0) if refuting.any() else ~np.isfinite(errors)
            index = np.unravel_index(worst.argmax(), errors.shape)
            got, wanted = (x if x.imag else x.real for x in (complex(values[index]), complex(targets[index])))
            found = refutation(_entry(index), got, wanted)
            detail = f"the residual is {residual:.2g}, not below {tolerance:g}: {found.detail}"
            finding = dataclasses.replace(found if refuting.any() else finding, detail=detail)
        covers = f"{values.size} value{'s' if values.size > 1 else ''}"
        return self._record(
            Check(claim, finding.holds, "float", covers, cross_check, residual, tolerance), finding
        )

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """A block whose random draws no later check uses, so that those checks do not count as sampled.

        >>> from geomattn.theorems import Theorem
        >>> def argument(proof):
        ...     with proof.aside():
        ...         x = proof.random.normal(size=10)
        ...         proof.close("in floats", np.tanh(x), np.sinh(x) / np.cosh(x))
        ...     proof.equal("exactly", "tanh(x)", "sinh(x)/cosh(x)")
        >>> Theorem("tanh", "It is a quotient.", argument).verify().status
        'proved'
        """
        earlier = dict(self._generator.draws)
        yield
        self._generator.draws = earlier

    def explain(self, sentence: Any, **parts: Any) -> None:
        """Add a step to the derivation. The arguments are those of `geomattn.derive.Step`.

        >>> from geomattn.theorems import Theorem
        >>> theorem = Theorem("note", "A claim.", lambda proof: proof.explain("Expand.", heading="Idea"))
        >>> [step.heading for step in theorem.derivation().steps]
        ['Statement', 'Idea', 'Checks']
        """
        self._steps.append(Step(sentence, **parts))

    def include(self, steps: Callable[[], Iterable[Step]]) -> None:
        """Add steps that are worked out only for a derivation, such as ``lambda: M.derivation().steps``.

        >>> from geomattn.theorems import Theorem
        >>> def argument(proof):
        ...     proof.include(lambda: [Step("Expand.", heading="Details")])
        >>> [step.heading for step in Theorem("note", "A claim.", argument).derivation().steps]
        ['Statement', 'Details', 'Checks']
        """
        if not callable(steps):
            raise GeomattnError(f"steps is {steps!r:.60}; expected a function that returns steps.")
        self._steps.append(steps)

    def _verdict(
        self, status: str, claim: str, manifold: Manifold, covers: str, cross_check: bool
    ) -> Verdict:
        verdict = verdict_of(manifold, None)
        arithmetic = "ball" if verdict.method in ("ball", "hull") else "exact"
        finding, free = verdicts.finding(status, manifold, verdict), verdicts.free_names(manifold)
        if not free and isinstance(covers, str) and covers != SETTLING_CASE:
            covers = EXAMPLE
        check = Check(claim, finding.holds, arithmetic, covers, cross_check)
        if verdict.status == "curved" and free:
            check = dataclasses.replace(check, sampled={name: str(verdict.parameters[name]) for name in free})
        else:
            check = dataclasses.replace(check, symbols=tuple(free), left_out=verdicts.left_out(verdict, free))
        self._record(check, finding)
        return verdict

    def _record(self, check: Check, finding: Finding) -> bool:
        if not isinstance(check.claim, str) or not isinstance(check.covers, str):
            raise GeomattnError(
                f"a check's claim and covers are {check.claim!r:.60} and {check.covers!r:.60}; expected text."
            )
        sampled = {**check.sampled, **self._generator.draws}
        self._checks.append(
            dataclasses.replace(
                check, sampled=sampled, detail=finding.detail, point=finding.point, values=finding.values
            )
        )
        return check.holds


def _compared(claim: str, left: Any, right: Any) -> tuple[list[sympy.Expr], Finding]:
    """The expressions on the two sides, and whether the sides agree."""
    if any(_has_symbolic_shape(side) for side in (left, right)):
        if not all(_has_symbolic_shape(side) and side.shape == left.shape for side in (left, right)):
            raise GeomattnError(f"the sides of {claim!r} must be matrices of one symbolic shape.")
        return [left, right], identities.matrix_equation(left, right)
    lefts, rights = _matched(claim, *(_exact_side(side, f"a side of {claim!r}") for side in (left, right)))
    return [*lefts.flat, *rights.flat], _entry_by_entry(lefts, rights)


def _with_sides(check: Check, sides: Sequence[sympy.Expr]) -> Check:
    whole = sympy.Tuple(*dict.fromkeys(sides))
    functions = {part for part in parts(whole) if isinstance(part, AppliedUndef)}
    symbols = sorted({x.name for x in whole.free_symbols | functions})
    if _has_symbolic_shape(sides[0]):
        left_out = {identities.SINGULAR} if whole.has(sympy.Inverse) else set()
    else:
        left_out = set(map(str, exclusions(whole)))
    # Symbols at fixed sizes often cancel before a check sees them, but numbers never show all sizes.
    covers = EXAMPLE if check.covers == ALL_SIZES and not symbols else check.covers
    return dataclasses.replace(check, covers=covers, symbols=tuple(symbols), left_out=tuple(sorted(left_out)))


def _entry_by_entry(lefts: np.ndarray, rights: np.ndarray) -> Finding:
    """The first refutation, or failing that the first entry that is undecided."""
    outcome = Finding(True)
    for index in np.ndindex(lefts.shape):
        found = equation(lefts[index], rights[index])
        if found.values:
            return refutation({**_entry(index), **found.point}, *found.values)
        if outcome.holds and not found.holds:
            outcome = Finding(False, f"at {list(index)}, {found.detail}" if index else found.detail)
    return outcome


def _entry(index: Sequence[int]) -> Mapping[str, str]:
    return {"the entry": str(list(map(int, index)))} if index else {}


def _has_symbolic_shape(side: object) -> bool:
    return isinstance(side, sympy.MatrixExpr) and not all(sympy.S(size).is_Integer for size in side.shape)


def _exact_side(side: object, name: str) -> np.ndarray:
    entries = as_array(side, name)
    return object_array(map(_exact_entry, entries.flat), entries.shape)


def _exact_entry(given: object) -> sympy.Expr:
    is_exact = isinstance(given, sympy.Expr) and not any(part.is_Float for part in parts([given]))
    entry: sympy.Expr = given if is_exact else exact(given, "an entry")
    if entry.is_Matrix:
        raise GeomattnError(f"{entry} is a matrix where a number is expected. Compare matrices with `equal`.")
    for symbol in parts([entry]):
        if isinstance(symbol, sympy.Symbol) and symbol.is_real is False:
            raise GeomattnError(
                f"{symbol} is declared not to be real, and a check is about real values. Write it with "
                "real symbols and sympy.I."
            )
    return entry


def _matched(claim: str, left: Any, right: Any) -> tuple[Any, Any]:
    """Only a single number is broadcast: a column against a row would compare the wrong entries."""
    if not left.size or (right.ndim and left.shape != right.shape):
        raise GeomattnError(
            f"the sides of {claim!r} have shapes {left.shape} and {right.shape}; expected one shape that "
            "is not empty, or a single number on the right."
        )
    return left, np.broadcast_to(right, left.shape)
