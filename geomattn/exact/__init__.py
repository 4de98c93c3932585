"""Exact calculus: expressions as fractions of FLINT polynomials, closed under differentiation."""

from geomattn.exact.element import Element
from geomattn.exact.field import Field
from geomattn.exact.work import DEFAULT_WORK_LIMIT

__all__ = ["DEFAULT_WORK_LIMIT", "Element", "Field"]
