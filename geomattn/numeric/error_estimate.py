"""Adds a cheap error estimate to scalar code, as more steps.

Each value v gets a magnitude m ≥ |v|, with error at most roundings · ε · Tᵈ · m. The count of roundings
and the power d are known when the code is built, and T, the largest exponent at a point, is applied once
at the end. So a value in which nothing has cancelled has m = |v|, and its estimate costs nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import SupportsFloat

import numpy as np

from geomattn.numeric.accuracy import TARGET, allowed_error
from geomattn.numeric.computation import Computation, Floor
from geomattn.numeric.graph import Graph, Node, ScalarCode

_EPSILON = 2.0**-53
# The most that roundings · ε · Tᵈ may be. Products of two errors are bounded with it.
_SLACK = 2.0**-30
# A divisor, or a function's argument, must be this accurate for first-order estimates to hold.
_TRUSTED = 1e-3
_LARGEST = 1e300
_SMALLEST = 1e-280


class NoEstimate(Exception):
    """The code holds a function or a constant that has no rule here."""


@dataclass(frozen=True)
class _Estimate:
    value: Node
    cancelled: Node | None  # the magnitude, where it is not just |v|
    roundings: float
    depth: int
    sign: int  # 0 if unknown
    rules: _Rules

    @property
    def size(self) -> Node:
        """|v|. A computed square is never negative, however poor it is."""
        return self.value * self.sign if self.sign else abs(self.value)

    @property
    def magnitude(self) -> Node:
        return self.size if self.cancelled is None else self.cancelled

    @property
    def upper(self) -> Node:
        """A bound on the true |v|."""
        return self.size if self.cancelled is None else self.size + self.cancelled * _SLACK

    def __neg__(self) -> _Estimate:
        return _Estimate(-self.value, self.cancelled, self.roundings, self.depth, -self.sign, self.rules)

    def __add__(self, other: _Estimate) -> _Estimate:
        sign = self.sign if self.sign == other.sign else 0
        safe = sign and self.cancelled is None and other.cancelled is None
        magnitude = None if safe else self.magnitude + other.magnitude
        roundings = max(self.roundings, other.roundings) + 1
        return _Estimate(
            self.value + other.value, magnitude, roundings, max(self.depth, other.depth), sign, self.rules
        )

    def __sub__(self, other: _Estimate) -> _Estimate:
        return self + -other

    def __mul__(self, other: _Estimate) -> _Estimate:
        roundings = self.roundings + other.roundings + 1
        if self.cancelled is None:
            magnitude = None if other.cancelled is None else self.size * other.cancelled
        elif other.cancelled is None:
            magnitude = other.size * self.cancelled
        elif self.value is other.value:
            magnitude = self.upper * self.cancelled
        else:
            magnitude = self.upper * other.cancelled + other.size * self.cancelled
            roundings = max(self.roundings, other.roundings) + 1
        sign = 1 if self.value is other.value else self.sign * other.sign
        product = _Estimate(
            self.value * other.value, magnitude, roundings, max(self.depth, other.depth), sign, self.rules
        )
        return self.rules.may_underflow(product)


class _Rules:
    """The arithmetic of estimates, in the form that ``ScalarCode.bind`` asks for."""

    def __init__(self) -> None:
        self.graph = Graph(limit=np.inf)
        self.exponents: list[Node] = []
        self.arguments: list[tuple[_Estimate, Node]] = []
        self.smallest = self.graph.like(1)
        self._watched: set[Node] = set()

    def leaf(self, value: Node, roundings: float = 1, sign: int = 0) -> _Estimate:
        return _Estimate(value, None, roundings, 0, sign, self)

    def rational(self, number: Fraction) -> _Estimate:
        if number and not _SMALLEST < abs(number) < 1 / _SMALLEST:
            raise NoEstimate
        return self.leaf(self.graph.like(number), float(number) != number, -1 if number < 0 else 1)

    def irrational(self, number: SupportsFloat) -> dict[tuple[()], _Estimate]:
        nearest = self.rational(Fraction(float(number)))
        return {(): self.leaf(nearest.value, 1, nearest.sign)}

    def scalar_function(self, name: str) -> Callable[..., _Estimate]:
        if not hasattr(self, f"_{name}"):
            raise NoEstimate
        return getattr(self, f"_{name}")

    def may_underflow(self, result: _Estimate) -> _Estimate:
        """The least magnitude is kept up step by step, so that the others need not be kept."""
        if (magnitude := result.magnitude).rational is None and magnitude not in self._watched:
            self._watched.add(magnitude)
            self.smallest = self.graph.node("minimum", magnitude, self.smallest)
        return result

    def _after(
        self, x: _Estimate, value: Node, magnitude: Node | None, sign: int = 0, ulps: int = 4
    ) -> _Estimate:
        return _Estimate(value, magnitude, x.roundings + ulps, x.depth, sign, self)

    def _condition(self, x: _Estimate) -> Node:
        """m / |v|, for an argument that must stay clear of zero."""
        if x.cancelled is None:
            return self.graph.like(1)
        inverse = x.value.apply("reciprocal")
        ratio = x.cancelled * (inverse * x.sign if x.sign else abs(inverse))
        self.arguments.append((x, ratio))
        return ratio

    def _scaled(self, x: _Estimate, value: Node, sign: int) -> _Estimate:
        """A function whose relative error is at most that of its argument."""
        size = value * sign if sign else abs(value)
        return self._after(x, value, None if x.cancelled is None else size * self._condition(x), sign, 1)

    def _reciprocal(self, x: _Estimate) -> _Estimate:
        return self.may_underflow(self._scaled(x, x.value.apply("reciprocal"), x.sign))

    def _sqrt(self, x: _Estimate) -> _Estimate:
        return self._scaled(x, x.value.apply("sqrt"), 1)

    def _log(self, x: _Estimate) -> _Estimate:
        value = x.value.apply("log")
        return self._after(x, value, abs(value) + self._condition(x))

    def _exp(self, x: _Estimate) -> _Estimate:
        value = x.value.apply("exp")
        if not x.depth:
            self.exponents.append(x.magnitude)
            return self.may_underflow(_Estimate(value, None, x.roundings + 3, 1, 1, self))
        self.arguments.append((x, x.magnitude))
        return self.may_underflow(self._after(x, value, value * (x.magnitude + 1), 1))

    def _sigmoid(self, x: _Estimate) -> _Estimate:
        """σ(x) and σ(−x) share one exponential. Where it overflows, the point fails its check."""
        negated = x.value.operation == "neg"
        power = self._exp(x if negated else -x)
        sigmoid = self._reciprocal(power + self.rational(Fraction(1)))
        return power * sigmoid if negated else sigmoid

    def _softplus(self, x: _Estimate) -> _Estimate:
        power = self._exp(x)
        return self._scaled(power, power.value.apply("log1p"), 1)

    def _cosh(self, x: _Estimate) -> _Estimate:
        power = self._exp(x)
        return (power + self._reciprocal(power)) * self.rational(Fraction(1, 2))

    def _sinh(self, x: _Estimate) -> _Estimate:
        self.arguments.append((x, x.magnitude))
        return self._after(x, x.value.apply("sinh"), x.magnitude * self._cosh(x).value)

    def _gentle(self, x: _Estimate, name: str) -> _Estimate:
        """A function whose slope is at most 1."""
        value = x.value.apply(name)
        return self._after(x, value, abs(value) + x.magnitude)

    def _sin(self, x: _Estimate) -> _Estimate:
        return self._gentle(x, "sin")

    def _cos(self, x: _Estimate) -> _Estimate:
        return self._gentle(x, "cos")

    def _tanh(self, x: _Estimate) -> _Estimate:
        return self._gentle(x, "tanh")

    def _abs(self, x: _Estimate) -> _Estimate:
        return self._after(x, x.size, x.cancelled, 1, 0)

    def _peak(self, *logits: _Estimate) -> _Estimate:
        return self.leaf(self.extreme("maximum", [logit.value for logit in logits]), 0)

    def extreme(self, name: str, nodes: list[Node]) -> Node:
        return reduce(lambda x, y: self.graph.node(name, x, y), dict.fromkeys(nodes))


def with_estimate(code: ScalarCode, computation: Computation, *, checks_range: bool) -> ScalarCode:
    """Code that gives the results, and then margins that are all positive where those are good.

    Without ``checks_range`` the caller must watch for underflow and overflow itself.
    """
    rules = _Rules()
    graph = rules.graph
    scalars = code.bind(rules)([rules.leaf(node) for node in graph.inputs(computation.dimension)])
    results, scales, conditions = computation.split(scalars)
    growth = rules.extreme("maximum", [graph.like(1), *rules.exponents])

    def unit(x: _Estimate) -> Node:
        return (growth if x.depth else graph.like(1)) * (x.roundings * _EPSILON)

    def larger(*nodes: Node) -> Node:
        return rules.extreme("maximum", list(nodes))

    def floor(powers: Floor) -> Node:
        product = graph.like(1)
        for k, power in powers:
            scale = scales[k]
            bound = scale.upper if power < 0 else larger(scale.size * 2 - scale.upper, graph.like(0))
            base = bound if power == int(power) else bound.apply("sqrt")
            for _ in range(round(abs(power) * (1 if power == int(power) else 2))):
                product = product / base if power < 0 else product * base
        return (
            product
            if computation.largest_floor == np.inf
            else rules.extreme("minimum", [product, graph.like(computation.largest_floor)])
        )

    margins = [
        allowed_error(x.size, floor(powers), TARGET, larger) - unit(x) * x.magnitude
        for x, powers in zip(results, computation.floors)
        if x.value.rational != 0
    ]
    # Each scale must be finite: a result may use only the derivatives of a logarithm, or fold to a constant.
    margins += [_LARGEST - x.size for x in scales if x.value.rational is None]
    margins += [x.value - unit(x) * x.magnitude for x in conditions]
    everything = [*scalars, *(x for x, _ in rules.arguments)]
    worst = growth * (max(x.roundings for x in everything) * _EPSILON)
    margins.append(_SLACK - worst)
    if rules.arguments:
        margins.append(_TRUSTED - worst * rules.extreme("maximum", [ratio for _, ratio in rules.arguments]))
    if checks_range:
        margins.append(rules.smallest - _SMALLEST)
    return ScalarCode([*(x.value for x in results), *margins])
