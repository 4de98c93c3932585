"""The geometry of attention: exact curvature, proofs of flatness, and accurate NumPy."""

import importlib

import lazy_loader

# The names in __init__.pyi load on first use, so that the command line starts without SymPy.
_load, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `import *` leaves out the packages that are slow to load, or that need an extra.
__all__ = sorted(set(_names) - {"derive", "experiments", "models", "plot", "theorems"})


def __getattr__(name: str) -> object:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("geomattn")
    return _load(name)
