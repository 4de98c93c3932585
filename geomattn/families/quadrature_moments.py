"""The moments of the scores and the KL divergence by quadrature, each with an estimate of its error."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations, combinations_with_replacement, permutations

import numpy as np

from geomattn.errors import DegenerateMetricError, GeomattnError
from geomattn.families.chart import Chart
from geomattn.families.density import not_normalised
from geomattn.families.finite_differences import central
from geomattn.families.float_density import FloatDensity
from geomattn.families.quadrature import EPSILON, Array, Estimate, Function, Measure, expectations
from geomattn.geometry.domain import check_whole
from geomattn.geometry.substitution import ExactPoint, describe

_MASS_TOLERANCE = 1e-7
_WORST_ERROR = 1e-3
# Neighbouring points of a stencil are about this far apart in the metric.
_STEP = 0.02
_OFFSETS = range(-5, 6)


class UnconfirmedMassError(GeomattnError):
    """Quadrature did not find a mass of 1, and the fault need not be the density's."""


class Quadrature:
    """Moments of the scores and their derivatives. ``values`` lists the coordinates, then the parameters."""

    def __init__(self, density: FloatDensity, chart: Chart) -> None:
        self.density, self._dimension = density, len(chart.coordinates)
        self.symbols = (*chart.coordinates, *chart.parameters)
        self._ends = np.array([chart.region.ranges[symbol] for symbol in chart.coordinates], dtype=float)

    def values(self, point: ExactPoint) -> Array:
        """A point with its parameters, as floats."""
        for symbol in self.symbols:
            if not point.get(symbol, symbol).is_number:
                raise GeomattnError(
                    f"quadrature needs numbers, but {symbol} is {point.get(symbol, 'missing')}. Give a "
                    "numerical point, and values for the rest in parameters."
                )
        check_whole(point)
        return np.array([point[symbol] for symbol in self.symbols], dtype=float)

    def check(self, values: Array) -> None:
        """Refuse a density that does not come to 1 here."""
        self._expect(self.density.measure(values), lambda x: np.empty((0, len(x))), values)

    def score_moments(self, values: Array, order: int) -> Estimate:
        """E[∂_a log p ∂_b log p …] with ``order`` factors."""
        indices = np.array(list(combinations_with_replacement(range(self._dimension), order)))
        measure, scores = self.density.measure(values), self.density.scores(values, self.room(values))

        def rows(x: Array) -> Array:
            value, error = scores(x)
            exact = value[indices].prod(axis=1)
            if np.ndim(error) == 0:
                return np.vstack([exact, value])
            return np.vstack([exact, (np.abs(value) + error)[indices].prod(axis=1) - np.abs(exact), value])

        means, n = self._expect(measure, rows, values, len(indices)), self._dimension
        value, error = _with_own_errors(means.value[:-n], means.error[:-n], len(indices))
        result = np.empty((2, *(self._dimension,) * order))
        for row, index in enumerate(indices):
            for permuted in permutations(index):
                result[(slice(None), *permuted)] = value[row], error[row]
        scale = np.abs(value).max()
        if not np.isfinite(error).all() or (order == 2 and error.max() > _WORST_ERROR * scale):
            what = "the Fisher information" if order == 2 else "the Amari-Chentsov tensor"
            raise GeomattnError(
                f"quadrature of {what} does not converge at {self._describe(values)}. Either it is "
                "infinite there, or the density has mass nearer to a singular point than float64 resolves. "
                "Keep to other points."
            )
        if order == 2:
            self._require_centred(Estimate(means.value[-n:], means.error[-n:]), result[0], values)
        return Estimate(*result)

    def _require_centred(self, scores: Estimate, metric: Array, values: Array) -> None:
        """Mass that crosses a moving step shows in no score, whose mean is then not zero."""
        for axis in np.flatnonzero(
            np.abs(scores.value) > 10 * scores.error + 1e-4 * np.sqrt(np.diag(metric))
        ):
            raise GeomattnError(
                f"at {self._describe(values)} the score has mean {scores.value[axis]:.3g} and not 0, so a "
                f"step in the density moves with {self.symbols[axis]}. Such a family has no Fisher-Rao "
                "metric: hold that constant."
            )

    def jet(self, values: Array, order: int, derivatives: int) -> list[Estimate]:
        """``score_moments`` and up to two ``derivatives`` by finite differences, their axes last."""
        n, centre = self._dimension, self.score_moments(values, order)
        if not derivatives:
            return [centre]
        lengths = np.sqrt(np.diag((centre if order == 2 else self.score_moments(values, 2)).value))
        natural = np.minimum(self.room(values) / 32, _STEP / np.maximum(lengths, 1e-300))
        steps = np.minimum(natural, np.maximum(np.abs(values[:n]), 1.0) / 32)
        for axis in map(int, np.flatnonzero(natural >= 2 * steps)):
            # A location beside a huge scale needs the long step. A saturated logit must not take it.
            if self._is_steady(values, natural[axis] * np.eye(len(values))[axis], lengths):
                steps[axis] = natural[axis]
        steps = 2.0 ** np.floor(np.log2(steps))

        def line(*axes: int) -> tuple[Array, Array]:
            step = np.zeros(len(values))
            step[list(axes)] = steps[list(axes)]
            samples = np.array(
                [self.score_moments(values + k * step, order) if k else centre for k in _OFFSETS]
            )
            return samples[:, 0], samples[:, 1]

        lines = [line(axis) for axis in range(n)]
        slopes = np.stack([central(value, 1, error) for value, error in lines], axis=-1) / steps
        if derivatives == 1:
            return [centre, Estimate(*slopes)]
        bends = np.empty((*slopes.shape, n))
        for axis, (value, error) in enumerate(lines):
            bends[..., axis, axis] = central(value, 2, error)
        for a, b in combinations(range(n), 2):
            value, error = line(a, b)
            along, (value, error) = bends[..., a, a] + bends[..., b, b], central(value, 2, error)
            bends[..., a, b] = bends[..., b, a] = (value - along[0]) / 2, (error + along[1]) / 2
        return [centre, Estimate(*slopes), Estimate(*(bends / np.outer(steps, steps)))]

    def _is_steady(self, values: Array, step: Array, lengths: Array) -> bool:
        """Whether the metric's diagonal changes little over a stencil with this step."""
        try:
            ends = [self.score_moments(values + k * step, 2).value for k in (_OFFSETS[0], _OFFSETS[-1])]
        except (ArithmeticError, ValueError):
            return False
        return all(np.allclose(np.sqrt(np.diag(end)), lengths, rtol=0.1, atol=0) for end in ends)

    def require_regular(self, metric: Estimate, values: Array) -> None:
        roots = np.sqrt(np.diag(metric.value))
        lengths = np.outer(roots, roots)
        if not lengths.all() or (
            np.linalg.eigvalsh(metric.value / lengths)[0] <= 4 * len(lengths) * (metric.error / lengths).max()
        ):
            raise DegenerateMetricError(
                f"the Fisher information at {self._describe(values)} is singular to within its error. The "
                "density may not identify all the coordinates there; if so, hold some of them constant."
            )

    def divergence(self, first: Array, second: Array) -> Estimate:
        """E[log p − log q] under p."""
        p, q = self.density.measure(first), self.density.measure(second)
        self.check(second)
        if not p.is_circular and (q.low > p.low or q.high < p.high):
            raise GeomattnError(
                f"the divergence from {self._describe(first)} to {self._describe(second)} is infinite: the "
                f"support of the first, ({p.low:g}, {p.high:g}), passes that of the second, ({q.low:g}, "
                f"{q.high:g}). Choose a second point whose support holds the first's."
            )
        both = replace(p, hints=np.append(p.hints, q.hints))

        def rows(x: Array) -> Array:
            log_p, log_q = p.log_density(x), q.log_density(x)
            return np.array([log_p - log_q, np.finfo(float).eps * (np.abs(log_p) + np.abs(log_q))])

        value, error = _with_own_errors(*self._expect(both, rows, first, 1), 1)
        if not np.isfinite(error[0]):
            raise GeomattnError(
                f"quadrature of the divergence from {self._describe(first)} to {self._describe(second)} does "
                "not converge. It is infinite, or the second density underflows where the first has mass."
            )
        return Estimate(float(value[0]), float(error[0]))

    def _expect(self, measure: Measure, rows: Function, values: Array, count: int = 0) -> Estimate:
        """The means of the rows, of which the first ``count`` decide where nodes go."""
        mass, means = expectations(measure, rows, steering=count)
        if not abs(mass.value - 1) <= _MASS_TOLERANCE + min(4 * mass.error, _WORST_ERROR):
            raise _wrong_mass(measure, mass, self._describe(values))
        return means

    def room(self, values: Array) -> Array:
        """How far each coordinate is from the nearer end of its range."""
        return np.abs(self._ends - values[: self._dimension, None]).min(axis=1)

    def _describe(self, values: Array) -> str:
        return describe({symbol: f"{value:.6g}" for symbol, value in zip(self.symbols, values)})


def _with_own_errors(value: Array, error: Array, count: int) -> Estimate:
    """The first ``count`` means. Any further ones are those of their rows' own errors."""
    return Estimate(value[:count], error[:count] + (value[count:] if len(value) > count else 0.0))


def _wrong_mass(measure: Measure, mass: Estimate, point: str) -> GeomattnError:
    if not measure.discrete and _is_unresolved(measure):
        return UnconfirmedMassError(
            f"the density at {point} is too narrow for float64 to resolve at its location. Move it towards "
            "zero: a shift does not change the metric."
        )
    found = f"{mass.value:.9g} ± {mass.error:.1g}" if np.isfinite(mass.error) else "no finite value"
    if measure.is_from_library:
        return UnconfirmedMassError(
            f"quadrature finds {found}, and not 1, for the mass of this distribution at {point}. Either "
            "float64 cannot resolve its density there, or it is not defined for those values. Keep to others."
        )
    if not mass.error <= _WORST_ERROR * abs(mass.value - 1):
        return UnconfirmedMassError(
            f"the mass of the density must come to 1, and quadrature finds {found} at {point}. Either "
            "float64 cannot resolve the density there, or it is not normalised: check its constant and "
            "support, and give a formula as log p, not p. If those values are not meant, exclude them in "
            "domain."
        )
    return not_normalised(found, point, "sums" if measure.discrete else "integrates")


def _is_unresolved(measure: Measure) -> bool:
    """Whether the density at a hint is so high that its width is only some thousands of floats."""
    with np.errstate(all="ignore"):
        share = np.exp(measure.log_density(measure.hints)) * EPSILON * np.abs(measure.hints)
    inside = (measure.low < measure.hints) & (measure.hints < measure.high)
    return bool((inside & np.isfinite(share) & (share > 1e-6)).any())
