"""The theorems that come with geomattn, by name."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable

import numpy as np

from geomattn.errors import GeomattnError, suggestion
from geomattn.progress import progress
from geomattn.theorems.result import Results
from geomattn.theorems.theorem import Theorem

# Each is a module of `claims` that defines THEOREMS.
_MODULES = (
    "flat", "counterexamples", "gates", "robust", "generic", "all_sizes", "depth", "depth_attention",
    "weights", "proxy", "bilinear", "moments", "information", "mobius", "transport", "readings",
)  # fmt: skip


@functools.cache
def _registered() -> dict[str, Theorem]:
    modules = (importlib.import_module(f"{__package__}.claims.{name}") for name in _MODULES)
    return {theorem.name: theorem for module in modules for theorem in module.THEOREMS}


def names() -> tuple[str, ...]:
    """The names of the theorems that come with geomattn, in reading order.

    Examples
    --------
    >>> "sphere" in names()
    True
    """
    return tuple(_registered())


def get(name: str) -> Theorem:
    """The theorem of that name.

    Examples
    --------
    >>> get("sphere").title
    'A gate can make a sphere'
    """
    if not isinstance(name, str) or name not in _registered():
        raise GeomattnError(f"there is no theorem {name!r:.60}. {suggestion(name, names())}")
    return _registered()[name]


def verify(theorems: str | Theorem | Iterable[str | Theorem] | None = None, *, seed: int = 0) -> Results:
    """Verify some theorems, given by name or as `Theorem`; by default all that come with geomattn.

    Returns
    -------
    tuple of Result
        It is true only if every theorem holds, so ``assert verify(...)`` means what it says.

    Examples
    --------
    >>> [result.holds for result in verify("sphere", seed=7)]
    [True]
    """
    if theorems is None:
        theorems = names()
    given = [theorems] if isinstance(theorems, str) or not np.iterable(theorems) else list(theorems)
    chosen = [item if isinstance(item, Theorem) else get(item) for item in given]
    return Results(theorem.verify(seed=seed) for theorem in progress(chosen, "Verifying"))
