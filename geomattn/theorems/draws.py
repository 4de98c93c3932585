"""Random numbers that leave a record, so that a check on them cannot pass for a proof."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

_MOST_VALUES_RECORDED = 16


class RecordedGenerator(np.random.Generator):
    """NumPy's generator. ``draws`` gives each result as text, under a name such as ``"draw 1"``."""

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        super().__init__(bit_generator)
        self.draws: dict[str, str] = {}

    def __getattribute__(self, name: str) -> object:
        found = super().__getattribute__(name)
        return functools.partial(self._draw, found) if callable(found) and name[0] != "_" else found

    def _draw(self, method: Callable[..., object], /, *arguments: object, **options: object) -> object:
        earlier = dict(self.draws)  # some methods call others, and that is one draw
        drawn = method(*arguments, **options)
        values = np.asarray(arguments[0] if drawn is None and arguments else drawn)  # shuffle works in place
        text = str(values.tolist()) if values.size <= _MOST_VALUES_RECORDED else f"{values.size} values"
        self.draws = earlier | {f"draw {len(earlier) + 1}": text}
        return drawn
