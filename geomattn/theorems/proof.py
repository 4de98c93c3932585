"""The record that a theorem's argument writes: checks that can fail, and the steps that explain them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import sympy

from geomattn.derive import Step
from geomattn.errors import GeomattnError
from geomattn.exact import Field
from geomattn.exact.zero import vanishes
from geomattn.geometry.components import is_short
from geomattn.geometry.domain import Domain
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.tensor import Tensor
from geomattn.geometry.verdict import Verdict
from geomattn.numeric.balls import Balls, precision
from geomattn.numeric.constant import exact, object_array
from geomattn.theorems.assertions import verdict_of
from geomattn.theorems.result import EXAMPLE, Check

_MOST_NODES_SHOWN = 100
_GENERIC_SAMPLE = 5  # the first samples are special points, such as the origin
_QUICK_WORK = 2e7


class Proof:
    """What a theorem's argument is called with. Each method records a check or a step.

    A check that fails is recorded and the argument goes on. The exact checks share two options:

    - ``covers`` says how far the computation reaches: ``"this example"``, ``"all sizes"``, or the sizes
      that were computed with symbolic entries, such as ``"3 keys in 2 dimensions"``.
    - ``cross_check`` is True if other checks already cover that part of the statement. The theorem's
      evidence is the weakest of the checks that are not cross-checks.

    Attributes
    ----------
    random : numpy.random.Generator
        The seeded source of random instances.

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
        self.random = np.random.default_rng(seed)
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

        It fails if SymPy left it undecided. ``detail`` is shown if it fails.

        >>> x = sympy.Symbol("x", real=True)
        >>> Proof().require("a square is not negative", x**2 >= 0), Proof().require("x is positive", x > 0)
        (True, False)
        """
        if arithmetic not in ("exact", "ball", "float"):
            raise GeomattnError(f"arithmetic is {arithmetic!r:.60}; expected 'exact', 'ball' or 'float'.")
        if condition is None or isinstance(condition, sympy.core.relational.Relational):
            condition, detail = False, "it could not be decided"
        if not isinstance(condition, bool | np.bool_ | sympy.logic.boolalg.BooleanAtom):
            raise GeomattnError(f"the condition of {claim!r} is {condition!r:.60}; expected True or False.")
        holds = bool(condition)
        return self._record(Check(claim, holds, arithmetic, covers, cross_check, detail=detail * (not holds)))

    def equal(
        self, claim: str, left: Any, right: Any, *, covers: str = EXAMPLE, cross_check: bool = False
    ) -> bool:
        r"""Prove $\mathrm{left} - \mathrm{right} = 0$, entry by entry, for all real values of the symbols.

        >>> Proof().equal("a square", "(x + 1)^2", "x^2 + 2*x + 1")
        True
        """
        lefts, rights = _matched(claim, _exact_array(left), _exact_array(right))
        detail = ""
        for index in np.ndindex(lefts.shape):
            try:
                if not _is_zero(lefts[index] - rights[index]):
                    detail = f"got {_brief(lefts[index])}, expected {_brief(rights[index])}"
            except GeomattnError as error:
                detail = str(error)
            if detail:
                detail = f"at {list(index)}, {detail}" if index else detail
                break
        return self.require(claim, not detail, covers=covers, cross_check=cross_check, detail=detail)

    def flat(
        self, claim: str, manifold: Manifold, *, covers: str = EXAMPLE, cross_check: bool = False
    ) -> Verdict:
        """Check that the manifold's verdict is flat, $R_{abcd} = 0$. An undecided verdict fails.

        >>> Proof().flat("polar coordinates", Manifold([[1, 0], [0, "r^2"]], "r t")).status
        'flat'
        """
        return self._verdict("flat", claim, manifold, covers, cross_check)

    def curved(
        self, claim: str, manifold: Manifold, *, covers: str = EXAMPLE, cross_check: bool = False
    ) -> Verdict:
        r"""Check that the manifold's verdict is curved, $R_{abcd} \neq 0$. An undecided verdict fails.

        >>> Proof().curved("the sphere", Manifold([[1, 0], [0, "sin(t)^2"]], "t p")).status
        'curved'
        """
        return self._verdict("curved", claim, manifold, covers, cross_check)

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
        r"""Check floats: $\max |c - e| / \max(|e|, \mathrm{floor}) < \mathrm{tolerance}$. A NaN fails.

        Pass ``cross_check=False`` if this part of the statement has no exact check.

        >>> Proof().close("a sum", 0.1 + 0.2, 0.3), Proof().close("π", 3.14, np.pi)
        (True, False)
        """
        for name, value in (("tolerance", tolerance), ("floor", floor)):
            if not isinstance(value, Real) or not 0 < value < math.inf:
                raise GeomattnError(f"{name} is {value!r:.60}; expected a positive number.")
        try:
            arrays = np.asarray(computed, dtype=complex), np.asarray(expected, dtype=complex)
        except (TypeError, ValueError) as error:
            raise GeomattnError(f"{claim!r} needs numbers on both sides: {error}.") from None
        values, targets = _matched(claim, *arrays)
        with np.errstate(invalid="ignore"):
            errors = np.abs(values - targets) / np.maximum(np.abs(targets), floor)
        residual = float(np.where(np.isnan(errors), np.inf, errors).max())
        holds = residual < tolerance
        detail = "" if holds else f"the residual is {residual:.2g}, not below {tolerance:g}"
        covers = f"{values.size} value{'s' * (values.size > 1)}"
        return self._record(Check(claim, holds, "float", covers, cross_check, residual, tolerance, detail))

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
        self.require(
            claim,
            verdict.status == status,
            arithmetic="ball" if verdict.method in ("ball", "hull") else "exact",
            covers=covers,
            cross_check=cross_check,
            detail=f"the verdict is {verdict}",
        )
        return verdict

    def _record(self, check: Check) -> bool:
        if not isinstance(check.claim, str) or not isinstance(check.covers, str):
            raise GeomattnError(
                f"a check's claim and covers are {check.claim!r:.60} and {check.covers!r:.60}; expected text."
            )
        self._checks.append(check)
        return check.holds


def _is_zero(expression: sympy.Expr) -> bool:
    """The field proves most true claims, and a ball refutes most false ones, far faster than `vanishes`."""
    if expression.is_Rational:
        return expression == 0
    with contextlib.suppress(GeomattnError):
        field = Field((), [expression], order=0, generators="exponentials", work_limit=_QUICK_WORK)
        if field.element(expression).is_zero:
            return True
    with contextlib.suppress(GeomattnError, ZeroDivisionError), precision(128):
        symbols = sorted(expression.free_symbols, key=str)
        balls = Balls(Domain(None, symbols).sample(_GENERIC_SAMPLE, {}, symbols))
        if balls.expressions_of(object_array([expression], (1,)))[0] != 0:
            return False
    return vanishes(expression)


def _brief(expression: sympy.Expr) -> str:
    return str(expression) if is_short(expression, _MOST_NODES_SHOWN) else "a long expression"


def _exact_array(value: Any) -> Any:
    entries = np.array(value.tolist() if isinstance(value, Tensor) else value, dtype=object)
    result = np.empty(entries.shape, dtype=object)
    for index, entry in np.ndenumerate(entries):
        is_exact = isinstance(entry, sympy.Expr) and not entry.has(sympy.Float)
        result[index] = entry if is_exact else exact(entry, "an entry")
    return result


def _matched(claim: str, left: Any, right: Any) -> tuple[Any, Any]:
    """Only a single number is broadcast: a column against a row would compare the wrong entries."""
    if not left.size or (right.ndim and left.shape != right.shape):
        raise GeomattnError(
            f"the sides of {claim!r} have shapes {left.shape} and {right.shape}; expected one shape that "
            "is not empty, or a single number on the right."
        )
    return left, np.broadcast_to(right, left.shape)
