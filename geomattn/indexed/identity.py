"""`prove_identity`: an equation proved for all sizes, or refuted at one."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.indexed.evaluation import evaluate
from geomattn.indexed.letters import Letters
from geomattn.indexed.normal_form import proves_zero
from geomattn.indexed.notation import Notation, reading_of
from geomattn.indexed.unknowns import Unknowns
from geomattn.indexed.written import Expression, Scope, substituted
from geomattn.numeric.balls import Balls, precision

# A false claim is mostly refuted by the first few, which cost less than a search for a proof.
_TRIALS_BEFORE, _TRIALS = 3, 16
_LARGEST_SIZE = 4
_BITS = 192


@dataclass(frozen=True)
class Identity:
    """What became of an identity. It is true only if that was proved.

    Attributes
    ----------
    status
        ``"proved"``, ``"refuted"`` or ``"undecided"``.
    reason
        The evidence, in a sentence.
    sizes, values, entry, difference
        For a refuted identity: the sizes, the rational scalars and arrays, and the indices at which the
        two sides differ; and the left side less the right there.

    Examples
    --------
    >>> result = prove_identity("A_ij", "A_ji", A="n n")
    >>> result.status, result.sizes, result.entry
    ('refuted', {'n': 2}, (0, 1))
    """

    status: Literal["proved", "refuted", "undecided"]
    reason: str
    sizes: dict[str, int] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    entry: tuple[int, ...] | None = None
    difference: float | None = None

    def __bool__(self) -> bool:
        return self.status == "proved"

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}"


def prove_identity(
    left: object,
    right: object = 0,
    /,
    *,
    where: str | Sequence[str] = (),
    at: Mapping[str, object] | None = None,
    assuming: str | Sequence[str] = (),
    **names: object,
) -> Identity:
    """Whether two sides are equal for all sizes and values, wherever both are real and smooth.

    A proof comes from a normal form. A refutation comes from ball arithmetic, at small random sizes.

    Parameters
    ----------
    left, right
        Each a `Formula` for all sizes, index notation as text, a SymPy matrix of symbolic shape, a SymPy
        expression with sums or traces, NumPy code on symbolic arrays, or a number.
    where
        Definitions of further names, such as ``"y_i = sum_j a_j V_ji"``.
    at
        Values to put in both sides for scalars or arrays, after any derivative: numbers, or more notation.
    assuming
        Equations that may be used. Random values do not obey them, so nothing is then refuted.
    **names
        What names in the text stand for: a shape such as ``"N d"``, or anything that a side may be.
        A formula brings the names of its manifold along.

    Examples
    --------
    >>> definitions = ["a_j = softmax_j(z_j)", "m = sum_j a_j x_j"]
    >>> prove_identity("sum_j a_j (x_j - m)", 0, where=definitions, x="N", z="N").status
    'proved'
    """
    return read_claim(left, right, where, at, assuming, names).decided()


@dataclass(frozen=True)
class Claim:
    """``sides`` are as they were written, and ``gone`` are the names that ``at`` removed."""

    sides: Sequence[Expression]
    difference: Expression
    assuming: Sequence[Expression]
    unknowns: Unknowns
    gone: Collection[str]

    def decided(self) -> Identity:
        result = decide(self.difference, self.unknowns, self.assuming)
        return replace(result, values={name: x for name, x in result.values.items() if name not in self.gone})


def read_claim(
    left: object,
    right: object,
    where: str | Sequence[str] = (),
    at: Mapping[str, object] | None = None,
    assuming: str | Sequence[str] = (),
    names: Mapping[str, object] | None = None,
) -> Claim:
    scope = Scope()
    # Arrays and formulas come first, as they bring the names that notation uses.
    sides = {place: scope.read(x) for place, x in enumerate((left, right)) if not _is_notation(x)}
    for name, value in (names or {}).items():
        scope.name(name, value)
    for definition in _texts(where, "where"):
        scope.define(definition)
    for place, side in enumerate((left, right)):
        if place not in sides:
            sides[place] = scope.read(side, sides.get(1 - place))
    difference = _difference(sides[0], sides[1])
    relations = [scope.equation(text) for text in _texts(assuming, "assuming")]
    if at is not None:
        if not isinstance(at, Mapping):
            raise GeomattnError(f"at must map names to values, but got {at!r:.60}.")
        difference, *relations = (substituted(scope, each, at) for each in (difference, *relations))
    gone = {
        scope.unknowns.name_of(name) for name in at or () if not difference.terms.depends_on(scope.leaf(name))
    }
    return Claim([*sides.values()], difference, relations, scope.unknowns, gone)


def _is_notation(side: object) -> bool:
    return isinstance(side, str) or (isinstance(side, sympy.Expr) and side.has(sympy.Indexed))


def _texts(given: object, name: str) -> Sequence[str]:
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise GeomattnError(f"{name} must be an equation as text, or a list of those, but got {given!r:.60}.")
    return texts


def _difference(left: Expression, right: Expression) -> Expression:
    """A scalar stands for an array that it fills."""
    if left.sizes and right.sizes and left.sizes != right.sizes:
        raise GeomattnError(
            f"the two sides have the shapes {left.sizes} and {right.sizes}. They must be the same."
        )
    return Expression(left.terms - right.terms, left.sizes or right.sizes)


def decide(difference: Expression, unknowns: Unknowns, assuming: Sequence[Expression] = ()) -> Identity:
    """Whether an expression is zero."""
    trials = _Trials(difference, unknowns) if difference.terms and not assuming else None
    if trials is not None and (refuted := trials.refute(range(_TRIALS_BEFORE))) is not None:
        return refuted
    if proves_zero(difference.terms, difference.sizes, [relation.terms for relation in assuming]):
        given = ", given the assumptions" if assuming else ""
        return Identity("proved", f"The normal form of the difference is 0 for all sizes{given}.")
    if trials is None:
        return Identity("undecided", "The normal form of the difference is not 0, even with the assumptions.")
    refuted = trials.refute(range(_TRIALS_BEFORE, _TRIALS))
    reason = (
        f"The normal form of the difference is not 0, yet {trials.count} trials at random sizes found none."
    )
    return Identity("undecided", reason) if refuted is None else refuted


class _Trials:
    def __init__(self, difference: Expression, unknowns: Unknowns) -> None:
        formula = Notation(unknowns, Letters(unknowns.names, [])).formula(
            "difference", difference.terms, difference.sizes
        )
        self.lines, self.unknowns = reading_of(formula).lines(formula), unknowns
        # How many gave the difference a value.
        self.count = 0

    def refute(self, seeds: range) -> Identity | None:
        for seed in seeds:
            draw, names = (
                random.Random(seed),
                [name for name in self.unknowns.open if name in self.unknowns.sizes],
            )
            # The first sizes ascend, as a metric has an inverse only with enough outputs and keys.
            ascending = [2] + [2 + seed] * len(names)
            sizes = dict(
                zip(
                    names,
                    ascending
                    if seed < _TRIALS_BEFORE
                    else draw.choices(range(1, _LARGEST_SIZE + 1), k=len(names)),
                )
            )
            # Roots and logarithms may need positive values.
            values = self.unknowns.given(sizes).drawn(draw, positive=self.unknowns.names if seed % 2 else ())
            with precision(_BITS), contextlib.suppress(ZeroDivisionError):
                (balls,) = np.asarray(evaluate(self.lines, values, Balls(), {}))[:, ..., None]
                self.count += all(ball.is_finite() for ball in balls.flat)
                for (*entry, _), ball in np.ndenumerate(balls):
                    if ball.is_finite() and not ball.contains(0):
                        return _refuted(values, tuple(entry), float(ball))
        return None


def _refuted(values: Unknowns, entry: tuple[int, ...], gap: float) -> Identity:
    sizes = {name: int(values.numbers[name]) for name in values.sizes}
    others = {name: values.numbers[name] for name in values.scalars}
    others |= {name: array.exact.tolist() for name, array in values.entries.items()}
    place = "".join(f", {name} = {size}" for name, size in sizes.items()) + (
        f", entry {list(entry)}" if entry else ""
    )
    return Identity(
        "refuted", f"The sides differ by {gap:.6g} at some rational values{place}.", sizes, others, entry, gap
    )
