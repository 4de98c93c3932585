"""A manifold's quantity from ball arithmetic on its map, against which a printed formula is read."""

from __future__ import annotations

import contextlib
import warnings

import mpmath
import numpy as np

from geomattn.derive.manifolds.sample_point import Sample
from geomattn.errors import GeomattnError, SingularPointWarning
from geomattn.geometry.manifold import Manifold, setting_of
from geomattn.geometry.setting import Values

REFERENCE_DIGITS = 32


def in_balls(
    manifold: Manifold, name: str, point: Values, parameters: Values, *, digits: int = REFERENCE_DIGITS
) -> np.ndarray:
    function = manifold.lambdify(name, parameters=parameters, backend="mpmath", digits=digits)
    with warnings.catch_warnings(action="ignore", category=SingularPointWarning):
        entries = np.array(function(list(point.values())), dtype=object)
    # NaN is also given for a ball around zero that no algebra proves zero, which is close enough here.
    if vague := [index for index in np.ndindex(entries.shape) if mpmath.isnan(entries[index])]:
        with contextlib.suppress(GeomattnError):  # the point is singular, and the equation false
            sample = Sample(manifold, setting_of(manifold).values | point | parameters)
            for index, value in zip(vague, sample.in_balls(name, vague)):
                entries[index] = value
    return entries
