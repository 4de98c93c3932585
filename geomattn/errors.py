"""The one family of errors that input can cause, and the one warning."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class GeomattnError(ValueError):
    """Input that geomattn cannot use. The message names the cause and the remedy."""


class WorkLimitError(GeomattnError):
    """A closed form would take more work than ``work_limit`` allows."""


class DegenerateMetricError(GeomattnError):
    """The metric has no inverse, so there is no curvature in these coordinates."""


class SingularPointWarning(RuntimeWarning):
    """Some points have no value: they are singular, or need more precision than the cap."""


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
