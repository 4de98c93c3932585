"""The import path of `Constant` for maps of your own, which stays the same in every release."""

from geomattn.program.constant import Constant

__all__ = ["Constant"]
