"""Scalar code with its error estimate as NumPy calls, on chunks that stay in the cache."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from geomattn.lazy import lazy
from geomattn.numeric.computation import Computation
from geomattn.numeric.error_estimate import NoEstimate, with_estimate
from geomattn.numeric.expansion import Expansion, NoExpansion
from geomattn.numeric.graph import ScalarCode
from geomattn.progress import progress

_NUMPY_NAMES = {"add": "add", "sub": "subtract", "mul": "multiply", "neg": "negative"}
# Long enough to dwarf the cost of a NumPy call, and short enough for the live slots to fit the cache.
_CHUNK = 6144
_MOST_FLOATS = 2**23
# Multiplying out may take about as long as the failed points would in balls, and at most a second or so.
_WORK_FOR_A_POINT, _MOST_WORK = 4096, 2**24
# So few failures are rarely due to saturation, and cost little anyway.
_FEW_FAILURES = 64

# Fills values (points, results) from points (points, dimension), and says which rows are good.
Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]


def build_kernel(code: ScalarCode, computation: Computation, *, compiled: bool) -> Kernel | None:
    """None if the code needs a rule that the cheap estimate lacks."""
    kernel: Kernel | None = None
    try:
        if compiled:
            from geomattn.numeric.numba_loop import compile_kernel

            checked = with_estimate(code, computation, checks_range=True)
            kernel = compile_kernel(checked, computation.dimension, computation.count)
        return _ThenExpanded(kernel or _NumpyKernel(code, computation), code, computation)
    except (NoEstimate, OverflowError):
        return None


class _ThenExpanded:
    """A kernel, and then the code's expansion for the points that it fails."""

    def __init__(self, kernel: Kernel, code: ScalarCode, computation: Computation) -> None:
        self._kernel, self._code, self._computation = kernel, code, computation
        self._found: Expansion | None = None
        self._too_little = 0

    def _expansion(self, points: int) -> Expansion | None:
        """Whether there is one depends on the number of points alone, so that a call is repeatable."""
        budget = min(_MOST_WORK, _WORK_FOR_A_POINT * 2 ** points.bit_length() // 2)
        if self._found is None and budget > self._too_little:
            try:
                self._found = Expansion(self._code, self._computation, budget)
            except (NoExpansion, OverflowError):
                self._too_little = budget
        return self._found if self._found and self._found.work <= budget else None

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        good = self._kernel(points, values)
        failed = np.flatnonzero(~good)
        if len(failed) > _FEW_FAILURES and (expansion := self._expansion(len(failed))):
            again = np.empty((len(failed), values.shape[1]))
            good[failed] = expansion(points[failed], again)
            values[failed] = again
        return good


class _NumpyKernel:
    def __init__(self, code: ScalarCode, computation: Computation) -> None:
        self._code, self._computation = code, computation
        self._unchecked = with_estimate(code, computation, checks_range=False)
        self._chunk = max(64, min(_CHUNK, _MOST_FLOATS // self._unchecked.slots))
        # A constant past the range of floats fails here, and not in use.
        self._idle = {1: _Workspace(self._unchecked, 1)}

    @lazy
    def _checked(self) -> ScalarCode:
        return with_estimate(self._code, self._computation, checks_range=True)

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        good = np.empty(len(points), dtype=bool)
        size = min(self._chunk, len(points))
        # Taken out while in use, so that another thread builds its own.
        quick, careful = self._idle.pop(size, None) or _Workspace(self._unchecked, size), None
        for start in progress(range(0, len(points), size), "batches of points"):
            rows = slice(min(start, len(points) - size), start + size)
            try:
                # The processor's flags tell for free whether any point of the chunk left the range of floats.
                with np.errstate(under="raise", over="raise", divide="raise", invalid="ignore"):
                    good[rows] = quick.run(points[rows], values[rows])
            except FloatingPointError:
                careful = careful or _Workspace(self._checked, size)
                with np.errstate(all="ignore"):
                    good[rows] = careful.run(points[rows], values[rows])
        self._idle = {size: quick}
        return good


class _Workspace:
    """Code bound to arrays of its own, so that running it allocates nothing."""

    def __init__(self, code: ScalarCode, size: int) -> None:
        memory = np.empty(code.slots * (size + 8) + 8)
        aligned = memory[-memory.ctypes.data % 64 // 8 :]
        stride = (size + 7) // 8 * 8 + 8 * (size % 8 == 0)
        slots: list[np.ndarray] = [aligned[i * stride : i * stride + size] for i in range(code.slots)]
        self._inputs = []
        for slot, (kind, value) in enumerate(code.leaves):
            if kind == "input":
                self._inputs.append((slots[slot], value))
            else:
                slots[slot] = np.array(float(value))
        self._steps = [
            partial(
                getattr(np, _NUMPY_NAMES.get(name, name)), *(slots[s] for s in sources), out=slots[target]
            )
            for name, target, sources in code.steps
        ]
        self._outputs = [slots[slot] for slot in code.outputs]

    def run(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        for slot, column in self._inputs:
            slot[:] = points[:, column]
        for step in self._steps:
            step()
        count = values.shape[1]
        good = np.ones(len(points), dtype=bool)
        for column, result in enumerate(self._outputs[:count]):
            values[:, column] = result
        for margin in self._outputs[count:]:
            good &= margin >= 0
        return good
