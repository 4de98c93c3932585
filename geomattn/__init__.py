"""The geometry of attention: exact curvature, proofs of flatness, and accurate NumPy."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from geomattn import bilinear, families, moments, ops
    from geomattn.attention.gate import Gated
    from geomattn.attention.head import Head
    from geomattn.attention.layers import LayerNorm, MultiHead, ResidualStack, RMSNorm
    from geomattn.attention.mobius import MobiusHead
    from geomattn.attention.self_attention import FixedPattern, Mixture, SelfAttention
    from geomattn.attention.transport import TransportHead
    from geomattn.errors import DegenerateMetricError, GeomattnError, SingularPointWarning, WorkLimitError
    from geomattn.families import fisher_rao
    from geomattn.geometry.calculus.notation import contract
    from geomattn.geometry.fisher import output_manifold, weight_manifold
    from geomattn.geometry.manifold import Manifold
    from geomattn.geometry.motion.connection import GeodesicError
    from geomattn.geometry.motion.geodesic import Geodesic
    from geomattn.geometry.tensor import Tensor
    from geomattn.geometry.verdict import Verdict

__all__ = [
    "DegenerateMetricError", "FixedPattern", "Gated", "Geodesic", "GeodesicError", "GeomattnError", "Head",
    "LayerNorm", "Manifold", "Mixture", "MobiusHead", "MultiHead", "RMSNorm", "ResidualStack",
    "SelfAttention", "SingularPointWarning", "Tensor", "TransportHead", "Verdict", "WorkLimitError",
    "bilinear", "contract", "families", "fisher_rao", "moments", "ops", "output_manifold", "weight_manifold",
]  # fmt: skip

# Names load on first use, so that the command line starts without SymPy.
_HOMES = {
    "attention.gate": ("Gated",),
    "attention.head": ("Head",),
    "attention.layers": ("LayerNorm", "MultiHead", "ResidualStack", "RMSNorm"),
    "attention.self_attention": ("FixedPattern", "Mixture", "SelfAttention"),
    "attention.mobius": ("MobiusHead",),
    "attention.transport": ("TransportHead",),
    "errors": ("DegenerateMetricError", "GeomattnError", "SingularPointWarning", "WorkLimitError"),
    "families": ("fisher_rao",),
    "geometry.calculus.notation": ("contract",),
    "geometry.fisher": ("output_manifold", "weight_manifold"),
    "geometry.motion.connection": ("GeodesicError",),
    "geometry.motion.geodesic": ("Geodesic",),
    "geometry.manifold": ("Manifold",),
    "geometry.tensor": ("Tensor",),
    "geometry.verdict": ("Verdict",),
}
_MODULES = ("bilinear", "derive", "experiments", "families", "models", "moments", "ops", "plot", "theorems")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"geomattn.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("geomattn")
    for home, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(importlib.import_module(f"geomattn.{home}"), name))
    raise AttributeError(f"module 'geomattn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES})
