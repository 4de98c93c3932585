"""The three back ends of ``lambdify``, compared with the oracle."""

import warnings
from functools import partial
from unittest import mock

import mpmath
import numpy as np

import geomattn as ga
from tests.stress.truth import plane

# Fewer copies of a point than this would go to balls, and not to the float kernels.
_BATCH = 13


def called(trial, function, argument):
    """The values, or the refusal. NaN must come with its warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ga.SingularPointWarning)
        try:
            values = function(argument)
        except ga.GeomattnError as error:
            return error
    is_warned = any(warning.category is ga.SingularPointWarning for warning in caught)
    if np.any(values != values) and not is_warned:
        trial.fault(f"NaN without a warning from {function}")
    return values


def _lambdified(trial, name, truths, **options):
    if name == "sectional_curvature":
        options["plane"] = plane(trial.case.dimension)
    try:
        return trial.manifold.lambdify(name, **trial.given, **options)
    except ga.GeomattnError as error:
        for truth in truths:
            trial.refused(name, truth, error)


def _judge_number(trial, name, truth, computed, allowed):
    if isinstance(computed, Exception) or np.any(computed != computed):
        trial.refused(name, truth, computed if isinstance(computed, Exception) else "NaN")
    else:
        trial.judge(name, truth, computed, allowed)


def in_floats(trial, backend="numpy"):
    """The quantities that have a promise."""
    truths = trial.ordinary + trial.special
    others = [name for name in ("gaussian_curvature", "sectional_curvature") if name in trial.known]
    for name in ("metric", trial.pick(["scalar_curvature"] * 2 + others)):
        if function := _lambdified(trial, name, truths, backend=backend):
            for truth, answer in _answers(trial, name, function, truths):
                _judge_number(trial, name, truth, answer, partial(_promise, name, truth))


def _answers(trial, name, function, truths):
    """Each point in a batch, and one alone. A singular point is dear, so it seldom has many copies."""
    is_thorough = trial.random.random() < 0.05

    def together(truths):
        copies = [_BATCH if is_thorough or truth.is_regular(name) else 1 for truth in truths]
        batch = called(trial, function, np.repeat([truth.point for truth in truths], copies, axis=0))
        if not isinstance(batch, Exception):
            return list(zip(truths, batch[np.cumsum(copies) - 1]))
        # One refused point stops the whole batch.
        return together(truths[:-1]) + together(truths[-1:]) if truths[1:] else [(truths[0], batch)]

    alone = truths if is_thorough or not truths else [trial.pick(truths)]
    return [(truth, called(trial, function, truth.point)) for truth in alone] + (truths and together(truths))


def compiled(trial):
    """As scalar code; as if the map were too large for that; and as if its points were saturated."""
    in_floats(trial, "numba")
    with mock.patch("geomattn.numeric.evaluator.Evaluator.code", None):
        in_floats(trial, "numba")
    with mock.patch.multiple(
        "geomattn.numeric.numpy_loop",
        _NumpyKernel=lambda *_: lambda points, values: np.zeros(len(points), bool),
        _FEW_FAILURES=0,
    ):
        in_floats(trial)


def in_digits(trial):
    truths, digits = trial.ordinary + trial.special, trial.pick([15, 20, 30])
    name = trial.pick(["scalar_curvature", "scalar_curvature", "metric", *trial.guests])
    if function := _lambdified(trial, name, truths, backend="mpmath", digits=digits):
        for truth in truths:
            computed = called(trial, function, truth.point)
            _judge_number(trial, name, truth, computed, lambda right: abs(right) * 10.0 ** (1 - digits))


def _promise(name, truth, right):
    metric = truth.value("metric")
    if name == "metric":
        lengths = np.array([mpmath.sqrt(abs(entry)) for entry in metric.diagonal()])
        return np.maximum(np.outer(lengths, lengths), abs(metric)) * 1e-9
    largest, squared_length = abs(metric).max(), mpmath.fsum(truth.value("output"), squared=True)
    norm = largest * np.linalg.norm((metric / largest).astype(float), 2)
    return max(abs(right), 1 / max(1, norm, squared_length)) * 1e-9
