"""The intrinsic curvature of trained models. Only measuring needs the ``models`` extra."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from geomattn.models.batch import scan_texts
from geomattn.models.manifold import head_manifold
from geomattn.models.result import Scan, load_scan
from geomattn.models.scanning import scan

if TYPE_CHECKING:
    from geomattn.models.function import FunctionGeometry, function_geometry

__all__ = [
    "FunctionGeometry",
    "Scan",
    "function_geometry",
    "head_manifold",
    "load_scan",
    "scan",
    "scan_texts",
]


def __getattr__(name: str) -> Any:
    if name in ("FunctionGeometry", "function_geometry"):  # Their module imports PyTorch.
        return getattr(importlib.import_module("geomattn.models.function"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
