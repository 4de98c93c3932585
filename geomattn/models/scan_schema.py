"""The arrays that a scan holds, the reasons why an entry may be missing, and the version of its files."""

from __future__ import annotations

import numpy as np

from geomattn.errors import GeomattnError

FORMAT_VERSION = 2

DEGENERATE = "degenerate"
UNRELIABLE = "unreliable"
NO_PLANE = "no plane"
NOT_COMPUTED = "not computed"
REASONS = (DEGENERATE, UNRELIABLE, NO_PLANE, NOT_COMPUTED)

# Each curvature, and the array that says why an entry of it is NaN.
CURVATURES = {
    "curvature": "reason",
    "frozen_pattern": "frozen_pattern_reason",
    "frozen_gate": "frozen_gate_reason",
    "frozen_norm": "frozen_norm_reason",
}
# Version 1 lacks these, and they are NaN in a scan that is read from it.
SIZES = ("output_size", "output_dimension", "area_element", "second_form_squared")
NUMBERS = (*CURVATURES, "rank", "condition", "entropy", *SIZES)
ARRAYS = (*NUMBERS, *CURVATURES.values())


def blank_arrays(shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {name: np.full(shape, np.nan) for name in NUMBERS}
    arrays["rank"] = np.zeros(shape, dtype=np.int64)
    return arrays | {name: np.zeros(shape, dtype=np.array(REASONS).dtype) for name in CURVATURES.values()}


def arrays_in(version: object) -> tuple[str, ...]:
    """The arrays that a file of this version holds."""
    held = {"1": tuple(name for name in ARRAYS if name not in SIZES), "2": ARRAYS}
    if (number := str(version).removesuffix(".0")) not in held:
        raise GeomattnError(
            f"the format version is {version}, and this geomattn reads versions 1 to {FORMAT_VERSION}. "
            "If the file is newer, upgrade geomattn."
        )
    return held[number]
