"""Points and directions, in the forms that users of PyTorch hold them."""

from __future__ import annotations

import numpy as np

from geomattn.arrays import as_floats


def real_array(name: str, value: object) -> np.ndarray:
    """`as_floats`, also for lists of tensors."""
    return as_floats(name, _row_by_row(name, value))


def _row_by_row(name: str, value: object) -> object:
    """NumPy cannot read a row that requires a gradient, lies on a GPU or is in bfloat16."""
    if isinstance(value, list | tuple):
        return [_row_by_row(f"{name}[{index}]", row) for index, row in enumerate(value)]
    return as_floats(name, value) if hasattr(value, "dtype") else value
