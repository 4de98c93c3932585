"""What a map is made of."""

from __future__ import annotations

from typing import Any

from geomattn.geometry.setting import Setting


class Anatomy:
    function: Any = None
    head: Any = None
    gate: Any = None
    inner: Any = ()
    is_weights = is_known = is_affine = False

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    def describe(self) -> Any:
        return None

    def derivatives(self, order: int) -> list[str]:
        return []
