"""The float path of large maps: on a case's own manifold, and on a model of real size."""

import contextlib
import signal
from unittest import mock

import numpy as np

from geomattn.numeric.evaluator import Evaluator
from tests.stress import real_size
from tests.stress.routes.backends import called, in_floats

_BATCH = 8
_SLOW_IN_BALLS = 16
# The oracle takes most of a minute on the largest size, which is past the limit of a case.
_EXTRA_SECONDS = 120


def _some_platform(random):
    """Half the time, one on which long double is float64."""
    return (
        mock.patch.object(np, "longdouble", np.float64) if random.random() < 0.5 else contextlib.nullcontext()
    )


def in_shadows(trial):
    """As if the map were too large for scalar code."""
    with mock.patch.object(Evaluator, "code", None), _some_platform(trial.random):
        in_floats(trial)


def at_real_size(trial):
    """The case gives only its seed."""
    model, point = real_size.draw(trial.random)
    if left := signal.getitimer(signal.ITIMER_PROF)[0]:
        signal.setitimer(signal.ITIMER_PROF, left + _EXTRA_SECONDS)
    reach = np.abs(point).max()
    curvature, metric, squared_length = model.truth(point, 80 + int(8 * reach))
    lengths, manifold = np.sqrt(metric.diagonal()), model.manifold()
    promises = {
        "metric": (metric, np.outer(lengths, lengths)),
        "scalar_curvature": (np.array(curvature), max(abs(curvature), 1 / squared_length)),
    }
    with _some_platform(trial.random):
        for name, (right, scale) in promises.items():
            function = manifold.lambdify(name)
            # Each copy of the point meets other noise. Where it needs balls, one is enough.
            with mock.patch.object(Evaluator, "_balls", return_value=[]), mock.patch("warnings.warn"):
                answers = [x for x in (*function([point] * _BATCH), function(point)) if np.all(x == x)]
            if not answers:
                trial.outcome.counts["points of real size left to balls"] += 1
                answers = [called(trial, function, point)] if len(point) < _SLOW_IN_BALLS else []
            for answer in answers:
                trial.count("compared")
                trial.compare(f"{name}{{}} of a model of real size", answer, right, scale * 1e-9)
