"""Where each of SymPy's functions stops being real, finite and smooth."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import sympy
from sympy.core.function import AppliedUndef

from geomattn.exact.atoms import Sigmoid, SoftmaxWeight


class Kind(Enum):
    KINK = auto()  # it has a real value on both sides
    POLE = auto()
    BRANCH = auto()  # it is real only where the expression is positive
    OTHER = auto()  # it may lack a real value, on a set that the expression does not describe


class Singularity(NamedTuple):
    """It lies where ``zero`` vanishes. That is None for a function that the table lacks."""

    kind: Kind
    zero: sympy.Expr | None


def _ties(*xs: sympy.Expr) -> sympy.Expr:
    return sympy.Mul(*(y - x for x, y in itertools.combinations(xs, 2)))


_REGULAR = (
    *(
        sympy.exp,
        sympy.sin,
        sympy.cos,
        sympy.sinh,
        sympy.cosh,
        sympy.tanh,
        sympy.sech,
        sympy.atan,
        sympy.asinh,
    ),
    *(sympy.erf, sympy.erfc, sympy.re, sympy.im, sympy.conjugate, Sigmoid, SoftmaxWeight, AppliedUndef),
)
_SINGULAR: dict[tuple[type[sympy.Basic], ...], tuple[Kind, Callable[..., sympy.Expr | None]]] = {
    (sympy.Abs, sympy.sign, sympy.Heaviside): (Kind.KINK, lambda x, *_: x),
    (sympy.Max, sympy.Min): (Kind.KINK, _ties),
    (sympy.floor, sympy.ceiling, sympy.Piecewise): (Kind.KINK, lambda *_: None),
    (sympy.coth, sympy.csch, sympy.DiracDelta): (Kind.POLE, lambda x, *_: x),
    (sympy.tan, sympy.sec): (Kind.POLE, sympy.cos),
    (sympy.cot, sympy.csc): (Kind.POLE, sympy.sin),
    (sympy.log,): (Kind.BRANCH, lambda x: x),
    (sympy.gamma, sympy.loggamma, sympy.polygamma): (Kind.OTHER, lambda *xs: xs[-1]),
    (sympy.asin, sympy.acos, sympy.acosh, sympy.atanh): (Kind.OTHER, lambda x: 1 - x**2),
}


def singularity(node: sympy.Basic) -> Singularity | None:
    """That of the node's own operation, whatever its arguments have. None if it has none."""
    if node.is_Pow:
        if node.exp.is_integer:
            return None if node.exp.is_nonnegative else Singularity(Kind.POLE, node.base)
        return Singularity(Kind.BRANCH, node.base)
    for classes, (kind, zero) in _SINGULAR.items():
        if isinstance(node, classes):
            return Singularity(kind, zero(*node.args))
    is_unknown = isinstance(node, sympy.Function) and not isinstance(node, _REGULAR)
    return Singularity(Kind.OTHER, None) if is_unknown else None
