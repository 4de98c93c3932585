"""Verdicts, ranks and charts on the image, compared with the oracle."""

import dataclasses
from fractions import Fraction

import mpmath

import geomattn as ga
from tests.stress import points
from tests.stress.comparison import EXACT_TOLERANCE
from tests.stress.routes.backends import called
from tests.stress.truth import LIMIT_TOLERANCE, Truth


def _wrong(trial, line):
    trial.fault(line, "wrong verdicts")


def verdict(trial):
    is_free = trial.given and trial.decides_freely
    try:
        verdict = trial.manifold.flatness(**({} if is_free else trial.given))
    except ga.GeomattnError as error:
        return trial.refused_whole(error)
    trial.note(verdict)
    trial.outcome.counts[verdict.status] += 1
    if verdict.status == "undecided":
        return trial.refused_whole(verdict.reason)
    trial.count("compared")
    if trial.case.is_flat not in (None, verdict.status == "flat"):
        _wrong(trial, f"against its construction, {verdict}")
    if not is_free and verdict.rank != trial.manifold.rank(**trial.given):
        _wrong(trial, f"its rank, {verdict.rank}, is not that of the manifold")
    if verdict.status == "curved":
        return _check_witness(trial, verdict)
    if not is_free:
        return _check_flat(trial, verdict, trial.pieces)
    # Special values of the parameters may lower the rank, and the verdict does not speak of those.
    generic = {name: value + Fraction(137, 1000) for name, value in trial.case.values.items()}
    case = dataclasses.replace(trial.case, values=generic)
    return _check_flat(trial, verdict, points.in_each_piece(case, [], trial.random)[:4])


def _check_flat(trial, verdict, truths):
    for truth in truths:
        # A given metric has no image, so where it is degenerate there is nothing to be flat.
        has_shape = truth.rank == trial.case.dimension or (truth.rank >= 2 and trial.case.order == 1)
        if has_shape and truth.value("riemann_lowered", truth.charts()[0]).any():
            return _wrong(
                trial, f"the oracle finds curvature at {truth}, of rank {truth.rank}, but {verdict}"
            )


def _check_witness(trial, verdict):
    values = {name: Fraction(x.p, x.q) for name, x in verdict.parameters.items()}
    case = dataclasses.replace(trial.case, values=trial.case.values | values)
    truth = Truth(case, [Fraction(x.p, x.q) for x in verdict.point])
    if truth.status == "outside":
        return _wrong(trial, f"the witness is outside the domain: {verdict}")
    axes = next((axes for axes in truth.charts() if set(verdict.component) <= set(axes)), None)
    riemann = axes and truth.value("riemann_lowered", axes)
    if riemann is None:
        return _wrong(trial, f"the oracle finds no curvature tensor at the witness: {verdict}")
    value, (low, high) = riemann[tuple(map(axes.index, verdict.component))], verdict.enclosure
    slack = abs(value) * (LIMIT_TOLERANCE if truth.status == "kink" else EXACT_TOLERANCE)
    if not (low * high > 0 and low - value <= slack and value - high <= slack):
        _wrong(trial, f"the oracle finds {mpmath.nstr(value, 10)}, but {verdict}")


def rank(trial):
    try:
        rank = trial.manifold.rank(**trial.given)
    except ga.GeomattnError as error:
        return trial.refused_whole(error)
    trial.count("compared")
    trial.note(rank)
    if rank < trial.case.dimension:
        for truth in trial.pieces:
            if truth.rank > rank:
                return _wrong(trial, f"the rank is more than {rank} at {truth}")
    # Without kinks the rank is the same at all ordinary points.
    if trial.ordinary and not trial.ordinary[0].signs and max(truth.rank for truth in trial.ordinary) < rank:
        _wrong(trial, f"the rank is less than {rank}")


def reduced(trial):
    if trial.case.dimension == 2 or trial.case.order != 1:
        return
    try:
        rank = trial.manifold.rank(**trial.given)
    except ga.GeomattnError:
        return
    if not 2 <= rank < trial.case.dimension:
        return
    truths = [truth for truth in trial.pieces if truth.rank == rank]
    try:
        verdict = trial.manifold.reduced(**trial.given).flatness()
        if verdict.status == "undecided":
            trial.refused_whole(verdict.reason)
        else:
            trial.count("compared")
        if verdict.status == "flat":
            _check_flat(trial, verdict, truths)
        # The map's own verdict has been compared with the oracle.
        elif verdict.status == "curved" and trial.manifold.flatness(**trial.given).status == "flat":
            _wrong(trial, f"the map is flat, but its chart is {verdict}")
    except ga.GeomattnError as error:
        trial.refused_whole(error)
    for truth in truths[:1]:
        try:
            chart = trial.manifold.reduced(at=truth.point, **trial.given)
            axes = tuple(trial.manifold.coordinates.index(kept) for kept in chart.coordinates)
            function = chart.lambdify("scalar_curvature", backend="mpmath", digits=20)
        except ga.GeomattnError as error:
            return trial.gap(f"at {truth}", error)
        right, value = (
            truth.value("scalar_curvature", axes),
            called(trial, function, [truth.point[a] for a in axes]),
        )
        if len(axes) != rank or right is None:
            _wrong(trial, f"{chart.coordinates} are no chart at {truth}")
        elif isinstance(value, Exception) or mpmath.isnan(value):
            trial.gap(f"at {truth}", value)
        else:
            trial.count("compared")
            trial.compare(f"scalar_curvature{{}} at {truth}", value, right, abs(right) * 1e-19)
