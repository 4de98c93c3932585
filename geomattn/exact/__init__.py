"""Exact calculus: expressions as fractions of FLINT polynomials, closed under differentiation."""

from .element import Element
from .field import Field
from .work import DEFAULT_WORK_LIMIT

__all__ = ["DEFAULT_WORK_LIMIT", "Element", "Field"]
