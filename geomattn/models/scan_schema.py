"""The arrays that a scan holds, the reasons why an entry may be missing, and the version of its files."""

from __future__ import annotations

import numpy as np

from geomattn.errors import GeomattnError

FORMAT_VERSION = 1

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
NUMBERS = (*CURVATURES, "rank", "condition", "entropy")
ARRAYS = (*NUMBERS, *CURVATURES.values())


def blank_arrays(shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {name: np.full(shape, np.nan) for name in NUMBERS}
    arrays["rank"] = np.zeros(shape, dtype=np.int64)
    return arrays | {name: np.zeros(shape, dtype=np.array(REASONS).dtype) for name in CURVATURES.values()}


def check_version(version: object) -> None:
    if str(version) not in (str(FORMAT_VERSION), str(float(FORMAT_VERSION))):
        raise GeomattnError(
            f"the format version is {version}, and this geomattn reads version {FORMAT_VERSION}. "
            "If the file is newer, upgrade geomattn."
        )
