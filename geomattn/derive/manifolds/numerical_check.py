"""The numerical check: each tensor that a derivation shows, against a measurement along short paths."""

from __future__ import annotations

import contextlib
import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy
from flint import arb

from geomattn.derive.document_parts import Label, Prose, Step, Table, residual_bound, rounded
from geomattn.derive.manifolds.derivation_draft import MOST_COORDINATES, Draft
from geomattn.derive.manifolds.sample_point import FailedCheckError, Sample, listed, shown_point
from geomattn.derive.manifolds.short_paths import ShortPaths, apply
from geomattn.derive.manifolds.verdict_steps import LARGEST_MATRIX, headline
from geomattn.geometry.manifold import setting_of
from geomattn.geometry.metric_sources import GivenMetric, PulledBackMetric
from geomattn.geometry.quantity_table import QUANTITIES
from geomattn.geometry.rank import witness_at
from geomattn.geometry.symmetry import Index
from geomattn.geometry.verdict import Verdict
from geomattn.numeric.accuracy import PROMISE
from geomattn.numeric.balls import PRECISIONS, precision

# A quantity that is said to vanish has no size to compare with.
_ZERO = 1e-50
_CHECKED_POINTS = 4
_WORKING_DIGITS = (60, 600, 6000)
# The scalar curvature takes a rhombus in each of n(n − 1)/2 planes.
_LARGEST_TRACED = 12
_TRACES = ("ricci", "scalar_curvature")
_FORM = "second_fundamental_form"

_UNSETTLED = f"the measured lengths do not settle within {PRECISIONS[-1]} bits"
_NEAR_A_KINK = "the point is too near a kink"


class _Measurement(NamedTuple):
    """A tensor is reduced to one number by putting X or Y into each of its ``slots``."""

    slots: str
    take: Callable[[ShortPaths, np.ndarray, np.ndarray], arb]


def _planes(vector: np.ndarray) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(len(vector)), 2))


_MEASUREMENTS = {
    "metric": _Measurement("XY", lambda paths, x, y: x @ apply(paths.metric, y)),
    "determinant": _Measurement("", lambda paths, x, y: paths.metric.det()),
    "inverse_metric": _Measurement("XY", lambda paths, x, y: x @ apply(paths.inverse, y)),
    "christoffel_first_kind": _Measurement(
        "YXX", lambda paths, x, y: y @ apply(paths.metric, paths.acceleration())
    ),
    "christoffel": _Measurement("YXX", lambda paths, x, y: y @ paths.acceleration()),
    _FORM: _Measurement("XX", lambda paths, x, y: paths.bending()),
    "riemann_lowered": _Measurement("XYXY", lambda paths, x, y: paths.rhombus()),
    "ricci": _Measurement(
        "XX", lambda paths, x, y: paths.squared_lengths[0] * paths.sectional_sum(_planes(x)[: len(x) - 1])
    ),
    "gaussian_curvature": _Measurement("", lambda paths, x, y: paths.sectional_sum(_planes(x))),
    "scalar_curvature": _Measurement("", lambda paths, x, y: 2 * paths.sectional_sum(_planes(x))),
}


class _Claim(NamedTuple):
    """That a quantity, with X and Y in its slots, is the sum of these terms."""

    name: str
    terms: list[sympy.Expr]

    def in_balls(self) -> tuple[arb, arb]:
        """The sum, and the size that an error in it is compared with."""
        terms = [arb(str(term.evalf(20))) for term in self.terms if not term.is_zero]
        return sum(terms, arb(0)), sum(map(abs, terms), arb(0 if terms else _ZERO / PROMISE))


class _Formulas:
    """The displayed formulas at a point, found by following their definitions."""

    def __init__(self, draft: Draft, sample: Sample) -> None:
        self._meanings = draft.glossary.meanings
        self._functions = {f: value for f, value in sample.values.items() if isinstance(value, sympy.Lambda)}
        numbers = {x: value for x, value in sample.values.items() if x not in self._functions}
        self._known = {
            digits: {x: sympy.N(value, digits) for x, value in numbers.items()} for digits in _WORKING_DIGITS
        }

    def value(self, formula: sympy.Expr, ball: sympy.Expr) -> sympy.Expr:
        # Where a head saturates, 1 − s cancels. The ball tells when there are digits enough.
        for digits in _WORKING_DIGITS:
            value = self._evaluate(formula, digits)
            if value.is_real and abs(value - ball) <= (abs(ball) * 1e-15 or 1e-40):
                return value if ball else ball
        return value

    def _evaluate(self, expr: sympy.Expr, digits: int) -> sympy.Expr:
        known = self._known[digits]
        for label in expr.atoms(Label):
            if label not in known:
                known[label] = self._evaluate(self._meanings[label], digits)
        for function, value in self._functions.items():
            expr = expr.replace(function, value)
        return (expr.doit() if self._functions else expr).xreplace(known).evalf(digits)


class _Check:
    def __init__(self, draft: Draft, verdict: Verdict) -> None:
        self.draft, n = draft, draft.dimension
        # Any wrong component shows along vectors with no special structure.
        draw = random.Random(0)
        self.basis = [[draw.choice((1, -1)) * draw.randrange(100, 1000) for _ in range(n)] for _ in range(n)]
        if n > MOST_COORDINATES and not draft.is_flat:  # Riemann has n⁴ components, so keep to a few axes
            kept = list(dict.fromkeys([*(verdict.component or ()), *draft.axes]))[:LARGEST_MATRIX]
            self.basis[:2] = [[x * (a in kept) for a, x in enumerate(row)] for row in self.basis[:2]]
        self.vectors = dict(zip("XY", np.array([self.basis[0], self.basis[1 % n]], dtype=object)))
        self.skipped = _TRACES if n > _LARGEST_TRACED else ()
        self.checked: set[str] = set()

    def _weights(self, name: str) -> dict[Index, int]:
        """The factor of each independent component."""
        slots = [
            [(a, x) for a, x in enumerate(self.vectors[slot]) if x] for slot in _MEASUREMENTS[name].slots
        ]
        weights: Counter[Index] = Counter()
        for choice in itertools.product(*slots):
            index = tuple(a for a, _ in choice)
            sign, index = (1, tuple(sorted(index))) if name == _FORM else QUANTITIES[name].symmetry(index)
            weights[index] += sign * math.prod(x for _, x in choice)
        return {index: weight for index, weight in weights.items() if weight}

    def in_balls(self, sample: Sample, name: str) -> _Claim:
        weights = self._weights(name)
        if name == _FORM:
            pairs = list(itertools.product(weights, weights))
            products = zip(pairs, sample.normal_products(pairs))
            return _Claim(name, [weights[p] * weights[q] * product for (p, q), product in products])
        values = sample.in_balls(name, list(weights))
        return _Claim(name, [weight * value for weight, value in zip(weights.values(), values)])

    def in_formulas(self, sample: Sample, formulas: _Formulas, name: str) -> _Claim:
        shown = {
            index: (weight, self.draft.value(name, *index)) for index, weight in self._weights(name).items()
        }
        shown = {index: pair for index, pair in shown.items() if pair[1] != 0}
        balls = sample.in_balls(name, list(shown))
        terms = [weight * formulas.value(x, ball) for (weight, x), ball in zip(shown.values(), balls)]
        return _Claim(name, terms)

    def claims(self, sample: Sample) -> tuple[sympy.Expr, list[_Claim]]:
        """The headline's value, and all that the derivation says of this point."""
        draft, (main, index) = self.draft, headline(self.draft)
        formulas, claims = _Formulas(draft, sample), []
        for name in _MEASUREMENTS:
            if name in self.skipped:
                continue
            if name in draft.vanishing_quantities:
                claims.append(_Claim(name, []))
            elif draft.has(name):
                claims.append(self.in_formulas(sample, formulas, name))
            is_in_numbers = name in draft.quantities_in_numbers and sample is draft.sample
            if is_in_numbers or (name == main and name not in draft.vanishing_quantities):
                claims.append(self.in_balls(sample, name))
        value = sympy.S.Zero if main in draft.vanishing_quantities else sample.in_balls(main, [index])[0]
        return value, claims

    def obstacle(self, sample: Sample, claims: Sequence[_Claim]) -> str:
        """Nothing if the claims are confirmed, or why they could not be checked. A false one raises."""
        if not all(term.is_real for claim in claims for term in claim.terms):
            return "a formula above divides by zero, although the metric is regular"
        reason, earlier = _UNSETTLED, None
        for bits in PRECISIONS[1:]:
            with precision(bits), contextlib.suppress(ZeroDivisionError):
                paths = ShortPaths(setting_of(sample.manifold), sample.values, bits, self.basis)
                found = [arb(_MEASUREMENTS[c.name].take(paths, *self.vectors.values())) for c in claims]
                said = [claim.in_balls() for claim in claims]
                wrong = [i for i, (x, size) in enumerate(said) if not abs(found[i] - x) < PROMISE * size]
                if not wrong:
                    self.checked.update(claim.name for claim in claims)
                    return ""
                # Paths that are too long can give a steady curvature, but not a steady frame as well.
                if earlier and all(map(_has_settled, earlier[1], paths.squared_lengths)):
                    for i in (i for i in wrong if _has_settled(earlier[0][i], found[i], said[i][1])):
                        reason = _NEAR_A_KINK
                        if paths.is_smooth():
                            raise _failure(sample, claims[i], found[i])
                        break
                earlier = found, paths.squared_lengths
        return reason


def _has_settled(coarse: arb, fine: arb, size: arb | int = 0) -> bool:
    return bool(abs(coarse - fine) < (abs(fine) + size) * PROMISE / 1000)


def _failure(sample: Sample, claim: _Claim, measured: arb) -> FailedCheckError:
    along = " along two test vectors" if _MEASUREMENTS[claim.name].slots else ""
    said, found = sympy.N(sympy.Add(*claim.terms), 12), measured.mid().str(12, radius=False)
    return sample.failure(f"it gives {claim.name}{along} as {said}, but short paths give {found}")


def _samples(draft: Draft) -> Iterator[Sample]:
    """Points other than the derivation's own at which the metric is regular."""
    seen = [draft.sample.point]
    for values in list(setting_of(draft.sample.manifold).samples(10))[1:]:
        sample = Sample(draft.manifold, values)
        if sample.point not in seen and all(x == 0 or 0.001 < abs(x) < 5 for x in sample.point.values()):
            witness = witness_at(setting_of(sample.manifold), values, 256, order=2 if draft.has_kinks else 0)
            if witness and len(witness.kept) == draft.dimension:
                seen.append(sample.point)
                yield sample


def check_step(draft: Draft, verdict: Verdict, witness: Sample | None) -> Step:
    """``witness`` is where a curved verdict was proved. A derivation that is shown to be wrong raises."""
    check, say, is_wide = _Check(draft, verdict), draft.notation.say, draft.dimension > LARGEST_MATRIX
    rows: list[list[object]] = []
    notes: list[Prose] = []
    proof = [check.in_balls(witness, "riemann_lowered")] if witness else []
    is_proved_here = witness is not None and witness.values == draft.sample.values
    for sample in (draft.sample, *itertools.islice(_samples(draft), 0 if is_wide else _CHECKED_POINTS - 1)):
        value, claims = check.claims(sample)
        obstacle = check.obstacle(sample, claims + (proof if is_proved_here and not rows else []))
        point = draft.notation.name("x_0") if is_wide else shown_point(list(sample.point.values()))
        rows.append([point, rounded(value), "not checked" if obstacle else residual_bound(0, PROMISE)])
        notes += (
            [say(" At {point} nothing is checked: {why}.", point=point, why=obstacle)] if obstacle else []
        )
        if caveat := sample.caveat():
            notes.append((*say(" At {point} ", point=point), *caveat))
    if witness and not is_proved_here and (obstacle := check.obstacle(witness, proof)):
        notes.append(say(" The verdict's interval is not checked: {why}.", why=obstacle))
    label = draft.label(*headline(draft))
    header: list[object] = [draft.notation.name("x"), label, "residual"]
    if check.skipped:
        notes.append(say(f" In more than {_LARGEST_TRACED} dimensions {{R}} is not checked.", R=label))
        header, rows = [header[0], header[2]], [[row[0], row[2]] for row in rows]
    sentence = (*_method(draft, check.checked), *itertools.chain(*notes))
    return Step(sentence, table=Table(header, rows), heading="Numerical check")


def _method(draft: Draft, checked: set[str]) -> Prose:
    say, source = draft.notation.say, draft.setting.source
    if isinstance(source, GivenMetric):
        lengths = "values of the metric, which is taken as given"
    elif isinstance(source, PulledBackMetric):
        lengths = "values of the map and of $G$"
    else:
        lengths = "Kullback-Leibler divergences between the map's values"
    text = f"The lengths of short paths come from {lengths}, with no derivative and no curvature formula."
    if draft.dimension > 1:
        text += " Curvature is then how far a small geodesic rhombus departs from the parallelogram law."
    if not checked:
        return say(text)
    return say(
        text + " The residual is the largest relative difference between that measurement and {names} as "
        "found above, along two fixed tangent vectors{values}.",
        names=listed([draft.in_indices(name) for name in _MEASUREMENTS if name in checked]),
        values=say(", with the parameters as at $x_0$") if draft.sample.given else "",
    )
