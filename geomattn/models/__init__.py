"""The intrinsic curvature of trained models. Only measuring needs the ``models`` extra."""

import lazy_loader

# The names in __init__.pyi load on first use, as some of their modules import PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
