"""The one family of errors that input can cause, and the warnings."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class GeomattnError(ValueError):
    """Input that geomattn cannot use. The message names the cause and the remedy.

    >>> import geomattn as ga
    >>> try:
    ...     ga.Manifold([[1]], "x").lambdify("ricchi")
    ... except GeomattnError as error:
    ...     print(error)
    there is no quantity 'ricchi'. Did you mean 'ricci'?
    """


class WorkLimitError(GeomattnError):
    """A closed form would take more work than ``work_limit`` allows.

    >>> import geomattn as ga
    >>> surface = ga.output_manifold(["u", "v", "exp(u*v)"], "u v", work_limit=10)
    >>> try:
    ...     surface.gaussian_curvature
    ... except WorkLimitError:
    ...     print(surface.lambdify("gaussian_curvature")([0, 0]))
    -1.0
    """


class NoClosedFormError(GeomattnError):
    """No closed form was found. The message names the numerical way to the same quantity.

    >>> from geomattn.families import gamma
    >>> try:
    ...     gamma().closed_form_distance([1, 1], [2, 1])
    ... except NoClosedFormError:
    ...     print("use distance")
    use distance
    """


class DegenerateMetricError(GeomattnError):
    r"""The metric has $\det g = 0$, so there is no curvature in these coordinates.

    >>> import geomattn as ga
    >>> parabola = ga.output_manifold(["u + v", "(u + v)^2"], "u v")
    >>> try:
    ...     parabola.scalar_curvature
    ... except DegenerateMetricError:
    ...     print(parabola.reduced())
    <Manifold in u>
    """


class GeodesicError(GeomattnError):
    """A path left the chart or met a singular point, or no shortest geodesic was found. It says where.

    >>> import geomattn as ga
    >>> try:
    ...     ga.Manifold([[1]], "x", domain={"x": (0, 1)}).exp([0.5], [1])
    ... except ga.GeodesicError as error:
    ...     print(str(error).partition(". ")[0])
    the geodesic leaves the domain, where 0 < x < 1, at x = 1, 50% of the way along
    """


class MissingQuantityError(GeomattnError, AttributeError):
    """This manifold has no such quantity. It is an ``AttributeError`` too, so that ``hasattr`` works."""


class SingularPointWarning(RuntimeWarning):
    """Some points have no value: they are singular, or need more precision than the cap.

    >>> import warnings
    >>> import geomattn as ga
    >>> curvature = ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p").lambdify("gaussian_curvature")
    >>> with warnings.catch_warnings(action="ignore", category=SingularPointWarning):
    ...     curvature([[0, 0], [1, 0]])
    array([nan,  1.])
    """


class QuadratureWarning(RuntimeWarning):
    """A result comes from quadrature, so it has an estimated error in place of the accuracy promise.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", QuadratureWarning)  # refuse all such results
    """


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "There are none to choose from."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise GeomattnError(
            f"this needs {module.partition('.')[0]}, which could not be imported ({error}). "
            f'Install the {extra!r} extra: pip install ".[{extra}]" in a clone of geomattn.'
        ) from error
