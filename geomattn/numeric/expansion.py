"""Scalar code multiplied out exactly in its exponentials, for the points at which a small map saturates.

There the leading terms of a curvature cancel, and the result lies dozens of digits below them. Once the code
is a quotient of polynomials in the exponentials, those terms have cancelled exactly. What is left is summed
relative to its largest term, so that nothing overflows. This shares no code with the exact engine, on which
the float path is a check.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from fractions import Fraction

import numpy as np
import sympy
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

from geomattn.numeric.accuracy import TARGET
from geomattn.numeric.computation import Computation
from geomattn.numeric.graph import Graph, Node, ScalarCode
from geomattn.progress import progress

_EPSILON = 2.0**-53
# Past these, balls are cheaper.
_MAX_TERMS, _MAX_DEGREE, _MAX_VARIABLES = 6000, 400, 16
# Exponents up to this multiple of a common unit are powers of one exponential.
_MAX_MULTIPLE = 12
# A term counts as at least e⁻³⁰⁰ of the largest, which is nothing beside the smallest coefficient allowed.
_LOWEST, _SMALLEST_COEFFICIENT = -300.0, 1e-100
_LARGEST_LOGARITHM = 700.0
_TRUSTED = 1e-3
_CHUNK_FLOATS = 2**15


class NoExpansion(Exception):
    """The code is no quotient of short polynomials in its coordinates and in exponentials of such."""


class _Simplified(Graph):
    """Code again without the shift of a softmax, which cancels, and with roots such as √2 as constants."""

    def scalar_function(self, name: str) -> Callable[..., Node]:
        if name == "peak":
            return lambda *logits: self.like(0)
        return self._root if name == "sqrt" else super().scalar_function(name)

    def _root(self, x: Node) -> Node:
        if x.rational is None or x.rational <= 0:
            raise NoExpansion
        return self.node("irrational", sympy.sqrt(x.rational))


class _Ring:
    """Polynomials, with the irreducible ones that were met. ``work`` counts products of two terms."""

    def __init__(self, variables: int, budget: int) -> None:
        if variables > _MAX_VARIABLES:
            raise NoExpansion
        self.context = fmpq_mpoly_ctx.get(("x", variables), "lex")
        self.factors: list[fmpq_mpoly] = []
        self.divisors: set[int] = set()
        self.work, self.budget = 0, budget

    def whole(self, polynomial: fmpq_mpoly | Fraction | int) -> _Quotient:
        if not isinstance(polynomial, fmpq_mpoly):
            polynomial = self.context.constant(fmpq(polynomial.numerator, polynomial.denominator))
        return _Quotient(self, polynomial, Counter())

    def leaves(self, code: ScalarCode, dimension: int) -> dict[int, _Quotient]:
        """The first variables are the coordinates, and then the irrational constants."""
        variables, places = self.context.gens(), itertools.count(dimension)
        return {
            slot: self.whole(
                value if kind == "rational" else variables[value if kind == "input" else next(places)]
            )
            for slot, (kind, value) in enumerate(code.leaves)
        }

    def times(self, left: fmpq_mpoly, right: fmpq_mpoly) -> fmpq_mpoly:
        self.work += len(left) * len(right)
        if self.work > self.budget or left.total_degree() + right.total_degree() > _MAX_DEGREE:
            raise NoExpansion
        if len(product := left * right) > _MAX_TERMS:
            raise NoExpansion
        return product

    def factored(self, polynomial: fmpq_mpoly) -> tuple[fmpq, Counter[int]]:
        """A constant, and the power of each of ``factors``."""
        constant, factors = polynomial.factor()
        for factor, _ in factors:
            if factor not in self.factors:
                self.factors.append(factor)
        return constant, Counter({self.factors.index(factor): int(power) for factor, power in factors})


class _Quotient:
    """A polynomial over a product of the ring's factors."""

    def __init__(self, ring: _Ring, top: fmpq_mpoly, bottom: Counter[int]) -> None:
        self.ring, self.top, self.bottom = ring, top, bottom

    def _top_over(self, bottom: Counter[int]) -> fmpq_mpoly:
        top = self.top
        for k in (bottom - self.bottom).elements():
            top = self.ring.times(top, self.ring.factors[k])
        return top

    def __add__(self, other: _Quotient) -> _Quotient:
        bottom = self.bottom | other.bottom
        top = self._top_over(bottom) + other._top_over(bottom)
        for k in list(bottom.elements()):
            quotient, remainder = divmod(top, self.ring.factors[k])
            if remainder.is_zero():
                top, bottom[k] = quotient, bottom[k] - 1
        return _Quotient(self.ring, top, +bottom)

    def __neg__(self) -> _Quotient:
        return _Quotient(self.ring, -self.top, self.bottom)

    def __sub__(self, other: _Quotient) -> _Quotient:
        return self + -other

    def __mul__(self, other: _Quotient) -> _Quotient:
        return _Quotient(self.ring, self.ring.times(self.top, other.top), self.bottom + other.bottom)

    def reciprocal(self) -> _Quotient:
        if self.top.is_zero():
            raise NoExpansion
        constant, factors = self.ring.factored(self.top)
        self.ring.divisors.update(factors)
        top = _Quotient(self.ring, self.ring.context.constant(1 / constant), factors & self.bottom)
        return _Quotient(self.ring, top._top_over(self.bottom), factors - self.bottom)


# Each takes eˣ and 1.
_OF_EXPONENTIAL: dict[str, Callable[[_Quotient, _Quotient], _Quotient]] = {
    "exp": lambda e, one: e,
    "sigmoid": lambda e, one: e * (e + one).reciprocal(),
    "tanh": lambda e, one: (e * e - one) * (e * e + one).reciprocal(),
    "sinh": lambda e, one: (e * e - one) * (e + e).reciprocal(),
    "cosh": lambda e, one: (e * e + one) * (e + e).reciprocal(),
}
_RATIONAL: dict[str, Callable[..., _Quotient]] = {
    "add": _Quotient.__add__,
    "sub": _Quotient.__sub__,
    "mul": _Quotient.__mul__,
    "neg": _Quotient.__neg__,
    "reciprocal": _Quotient.reciprocal,
}


def _needed(code: ScalarCode, outputs: Iterable[int], uses: Collection[str]) -> list[int]:
    """The steps behind some outputs, and behind the arguments of some operations, with those operations."""
    live, needed = set(outputs), []
    for step, (name, target, sources) in reversed(list(enumerate(code.steps))):
        if target in live or name in uses:
            needed.append(step)
            live = live - {target} | set(sources)
    return needed[::-1]


def _rational_step(name: str, arguments: Iterable[_Quotient]) -> _Quotient:
    if name not in _RATIONAL:
        raise NoExpansion
    return _RATIONAL[name](*arguments)


def _exponents(code: ScalarCode, dimension: int, ring: _Ring) -> dict[int, fmpq_mpoly]:
    """The argument of each exponential function, by its step."""
    slots, exponents = ring.leaves(code, dimension), {}
    for step in _needed(code, (), _OF_EXPONENTIAL):
        name, target, sources = code.steps[step]
        if not all(source in slots and not slots[source].bottom for source in sources):
            raise NoExpansion
        if name in _OF_EXPONENTIAL:
            exponents[step] = slots[sources[0]].top
            slots.pop(target, None)
        else:
            slots[target] = _rational_step(name, (slots[source] for source in sources))
    return exponents


def _atoms(exponents: dict[int, fmpq_mpoly], ring: _Ring) -> tuple[list[fmpq_mpoly], dict[int, list[int]]]:
    """Some polynomials, and each exponent as a sum of whole multiples of them."""
    terms = {step: exponent.to_dict() for step, exponent in exponents.items()}
    units = {}
    for monomial in dict.fromkeys(monomial for each in terms.values() for monomial in each):
        column = [each[monomial] for each in terms.values() if monomial in each]
        units[monomial] = fmpq(math.gcd(*(int(x.p) for x in column)), math.lcm(*(int(x.q) for x in column)))
    multiples = {
        step: [int((each.get(m, 0) / unit).p) for m, unit in units.items()] for step, each in terms.items()
    }
    if all(abs(k) <= _MAX_MULTIPLE for row in multiples.values() for k in row):
        return [ring.context.from_dict({monomial: unit}) for monomial, unit in units.items()], multiples
    atoms: list[fmpq_mpoly] = []
    for exponent in exponents.values():
        if not (exponent.is_zero() or exponent in atoms or -exponent in atoms):
            atoms.append(exponent)
    return atoms, {step: [(atom == x) - (atom == -x) for atom in atoms] for step, x in exponents.items()}


def _multiplied_out(
    code: ScalarCode, computation: Computation, ring: _Ring, multiples: dict[int, list[int]]
) -> list[_Quotient]:
    """The results, and then the conditions. The ring's last variables are the exponentials of the atoms."""
    slots, one = ring.leaves(code, computation.dimension), ring.whole(1)
    results, _, conditions = computation.split(code.outputs)
    # Any other scale only has to be finite, which it is if no divisor vanishes.
    always_finite = {"add", "sub", "mul", "neg", "abs", *_OF_EXPONENTIAL}
    for step in _needed(code, results + conditions, {name for name, _, _ in code.steps} - always_finite):
        name, target, sources = code.steps[step]
        if name in _OF_EXPONENTIAL:
            power = one
            for variable, k in zip(ring.context.gens()[::-1], multiples[step][::-1]):
                part = ring.whole(variable ** abs(k))
                power = power * (part if k >= 0 else part.reciprocal())
            slots[target] = _OF_EXPONENTIAL[name](power, one)
        else:
            slots[target] = _rational_step(name, (slots[source] for source in sources))
    return [slots[slot] for slot in results + conditions]


def _floats(numbers: Iterable[fmpq]) -> np.ndarray:
    floats = np.array([int(number.p) / int(number.q) for number in numbers])
    if not (np.abs(floats) >= _SMALLEST_COEFFICIENT).all():
        raise NoExpansion
    return floats


def _powers(polynomial: fmpq_mpoly) -> np.ndarray:
    return np.array([[int(k) for k in row] for row in polynomial.monoms()], float)


def _logarithm(number: fmpq) -> float:
    """Of the size, however many digits the number has. Its error is a few roundings of 1 + the result."""
    top, bottom = abs(int(number.p)), int(number.q)
    shift = top.bit_length() - bottom.bit_length()
    return math.log(Fraction(top, bottom) / Fraction(2) ** shift) + shift * math.log(2)


class _Polynomial:
    """One factor, in floats."""

    def __init__(self, polynomial: fmpq_mpoly, signed: int) -> None:
        """Only so many of the first variables may be negative."""
        self.powers = _powers(polynomial)
        largest = max(map(abs, polynomial.coeffs()))
        coefficients = _floats(each / largest for each in polynomial.coeffs())
        self._weights, self._scale = np.stack([coefficients, np.abs(coefficients)]), _logarithm(largest)
        self._odd = self.powers[:, :signed] % 2

    def __call__(self, logs: np.ndarray, doubts: np.ndarray, negative: np.ndarray) -> np.ndarray:
        """Rows for log |value|, its error, and 1 where the value is negative. Points are columns."""
        sums = np.empty((3, logs.shape[1]))
        size = max(64, _CHUNK_FLOATS // len(self.powers))
        for start in range(0, logs.shape[1], size):
            part = slice(start, start + size)
            terms = self.powers @ logs[:, part]
            sums[2, part] = top = terms.max(axis=0)
            terms -= top
            np.exp(np.maximum(terms, _LOWEST, out=terms), out=terms)
            sums[:2, part] = self._weights @ terms
            if self._odd.any():
                sums[0, part] = self._weights[0] @ (terms * (1 - self._odd @ negative[:, part] % 2 * 2))
        total, magnitude, top = sums
        each = self.powers.max(axis=0) @ doubts + (len(self.powers) + 8) * _EPSILON
        error = each * magnitude / np.abs(total)
        rest = np.log(np.abs(total))
        own = 8 * _EPSILON * (1 + np.abs(top) + np.abs(rest) + abs(self._scale))
        return np.stack(
            [top + rest + self._scale, np.where(error < _TRUSTED, error + own, np.nan), total < 0]
        )


class Expansion:
    """A kernel that settles a point where each relative error is small, and no divisor is near zero."""

    def __init__(self, code: ScalarCode, computation: Computation, budget: int) -> None:
        """``budget`` is the most ``work`` to spend, in products of two terms."""
        graph = _Simplified(limit=math.inf)
        code = ScalarCode(code.bind(graph)(graph.inputs(computation.dimension)))
        self._irrationals = np.array([float(value) for kind, value in code.leaves if kind == "irrational"])
        if not (np.abs(self._irrationals) > _SMALLEST_COEFFICIENT).all():
            raise NoExpansion
        signed = computation.dimension + len(self._irrationals)
        inner = _Ring(signed, budget)
        atoms, multiples = _atoms(_exponents(code, computation.dimension, inner), inner)
        if not atoms:
            raise NoExpansion
        ring = _Ring(signed + len(atoms), budget - inner.work)
        scalars = _multiplied_out(code, computation, ring, multiples)
        self.work = inner.work + ring.work
        constants, tops = zip(*(ring.factored(scalar.top) for scalar in scalars))
        places = range(len(ring.factors))
        powers = np.array([[top[k] - x.bottom[k] for k in places] for top, x in zip(tops, scalars)], float)
        used = [k for k in places if k in ring.divisors or powers[:, k].any()]
        self._factors = [_Polynomial(ring.factors[k], signed) for k in used]
        self._powers = powers[:, used]
        self._atoms = [(_floats(atom.coeffs()), _powers(atom).astype(int)) for atom in atoms]
        self._signs = np.array([[(c > 0) - (c < 0)] for c in constants])
        self._logs = np.array([[_logarithm(c) if c else 0.0] for c in constants])

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        good = np.empty(len(points), dtype=bool)
        size = max(64, _CHUNK_FLOATS * 4 // (len(self._factors) + len(self._signs)))
        for start in progress(range(0, len(points), size), "batches of saturated points"):
            rows = slice(start, start + size)
            good[rows] = self._run(points[rows].T, values[rows])
        return good

    def _logarithms(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each variable, with its error. That includes its share in the rounding of a term's logarithm."""
        # A zero or subnormal coordinate has no accurate logarithm, and spoils the factors that hold it.
        is_normal = np.abs(x) >= np.finfo(float).tiny
        logs = [*np.log(np.where(is_normal, np.abs(x), 1))]
        summing = len(x) + len(self._atoms) + 6
        roundings = [*np.where(is_normal, (np.abs(logs) + 1) * summing, 1 / _EPSILON)]
        for coefficients, powers in self._atoms:
            monomials = np.array([np.repeat(x, row, axis=0).prod(axis=0) for row in powers])
            degree = powers.sum(axis=1).max()
            logs.append(coefficients @ monomials)
            # A product that underflows on its way may still end large.
            lost = np.finfo(float).tiny * np.maximum(np.abs(x).max(axis=0), 1) ** degree
            sizes = np.abs(coefficients) @ (np.abs(monomials) + lost)
            roundings.append(sizes * (2 * degree + len(powers) + summing))
        return np.array(logs), np.array(roundings) * _EPSILON

    def _run(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        x, count = (
            np.concatenate([points, np.outer(self._irrationals, np.ones(len(values)))]),
            values.shape[1],
        )
        logs, doubts = self._logarithms(x)
        negative = (x < 0).astype(float)
        rows = np.array([factor(logs, doubts, negative) for factor in self._factors]).reshape(
            -1, 3, x.shape[1]
        )
        factor_logs, errors, are_negative = rows.swapaxes(0, 1)
        log = self._powers @ factor_logs + self._logs
        summing = (len(rows) + 8) * _EPSILON
        error = np.abs(self._powers) @ (errors + summing * np.abs(factor_logs)) + summing * (
            1 + np.abs(self._logs)
        )
        signs = self._signs * (1 - self._powers @ are_negative % 2 * 2)
        values[:] = (signs[:count] * np.exp(log[:count])).T
        is_good = (error <= TARGET) & (np.abs(log) < _LARGEST_LOGARITHM)
        is_good[count:] = signs[count:] > 0
        return is_good.all(axis=0) & np.isfinite(errors).all(axis=0) & np.isfinite(x).all(axis=0)
