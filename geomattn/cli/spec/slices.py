"""The part of a stored array that a spec asks for, as in ``[0, :, 64:128].T``."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.parsing.tokens import excerpt, plain_signs

MAX_ENTRIES = 2**24

_ENDING = re.compile(r"(?P<name>.*?)\s*(?:\[(?P<index>[^\[\]]*)\])?(?P<transposed>\.T)?", re.DOTALL)
_INTEGER = r"[-+]?[0-9]{1,18}"
_RANGE = re.compile(rf"({_INTEGER})?\s*:\s*({_INTEGER})?\s*(?::\s*({_INTEGER})?)?")


@dataclass(frozen=True)
class Part:
    """NumPy's basic indexing, and perhaps a transpose after it. A range past the end is refused."""

    index: str | None = None
    is_transposed: bool = False

    def box(self, shape: Sequence[int], label: str) -> tuple[slice, ...]:
        """The smallest block of the array that holds the part, so that no more need be read."""
        picks = [range(p, p + 1) if isinstance(p, int) else p for p in self._picks(shape, label)]
        box = tuple(slice(min(p[0], p[-1]), max(p[0], p[-1]) + 1) if p else slice(0, 0) for p in picks)
        check_size([side.stop - side.start for side in box], label)
        return box

    def cut(self, block: np.ndarray, shape: Sequence[int], label: str) -> np.ndarray:
        """The part, from the block at `box` of an array of that shape."""
        steps = (0 if isinstance(p, int) else slice(None, None, p.step) for p in self._picks(shape, label))
        part = np.array(block[tuple(steps)])
        return part.T if self.is_transposed else part

    def _picks(self, shape: Sequence[int], label: str) -> list[int | range]:
        if self.index is None:
            return [range(size) for size in shape]
        text = plain_signs(self.index).replace("…", "...").strip().removesuffix(",")
        entries = [entry.strip() for entry in text.split(",")]
        place = entries.index("...") if "..." in entries else len(entries)
        before, after = entries[:place], entries[place + 1 :]
        try:
            if (spare := len(shape) - len(before) - len(after)) < 0:
                raise GeomattnError("has too many indices. Give at most one for each axis.")
            return [_pick(entry, size) for entry, size in zip([*before, *[":"] * spare, *after], shape)]
        except GeomattnError as error:
            raise GeomattnError(
                f"{label} has shape {tuple(shape)}, and {excerpt(f'[{self.index}]')} {error}"
            ) from None


def split_part(text: str) -> tuple[str, Part]:
    """An array's name, which may be empty, and the part that follows it."""
    match = _ENDING.fullmatch(text)
    assert match is not None
    return match["name"], Part(match["index"], bool(match["transposed"]))


def check_size(shape: Sequence[int], label: str) -> None:
    if math.prod(max(abs(size), 1) for size in shape) > MAX_ENTRIES:
        raise GeomattnError(
            f"{label} would be read with shape {tuple(shape)}, beyond the limit of {MAX_ENTRIES:,} entries. "
            "Take a slice of an .npy or .safetensors file, as in file.npy[:64]."
        )


def _pick(entry: str, size: int) -> int | range:
    if re.fullmatch(_INTEGER, entry):
        if not -size <= int(entry) < size:
            raise GeomattnError(f"asks for entry {entry} of {size}. Entries count from 0.")
        return int(entry) % size
    if (match := _RANGE.fullmatch(entry)) is None:
        raise GeomattnError("is not a slice. Write whole numbers and ranges, as in [0, :, 64:128].")
    start, stop, step = (None if number is None else int(number) for number in match.groups())
    if any(abs(end or 0) > size for end in (start, stop)):
        raise GeomattnError(f"has {entry} on an axis of {size} entries. Keep the range inside the axis.")
    if step == 0 or not (picked := range(size)[start:stop:step]):
        raise GeomattnError(f"selects nothing with {entry}. A range start:stop leaves out its stop.")
    return picked
