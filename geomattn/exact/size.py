"""The size of a SymPy expression, as the nodes of its tree. A long one is not walked to its end."""

from __future__ import annotations

import itertools

import sympy

# About as much as anyone would read.
_SHORT = 600


def node_count(expression: sympy.Basic, most: int) -> int:
    """The number of nodes, or ``most + 1`` if there are more."""
    return sum(1 for _ in itertools.islice(sympy.preorder_traversal(expression), most + 1))


def is_short(expression: sympy.Basic, most: int = _SHORT) -> bool:
    return node_count(expression, most) <= most
