"""The primitives that a map is written with, beside arithmetic, ``@`` and indexing.

Each gives floats for numbers, expressions for SymPy input, and derivatives when a manifold calls it.

>>> import sympy
>>> from geomattn import ops
>>> ops.softmax([0, 0])
array([0.5, 0.5])
>>> ops.sigmoid(sympy.Symbol("x"))
1/(1 + exp(-x))
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.numeric import expressions
from geomattn.numeric.direct import call_on_jets, on_any_input
from geomattn.numeric.jet import Jet, join

__all__ = [
    "concatenate", "cos", "exp", "gelu", "layer_norm", "log", "relu", "rms_norm", "sigmoid", "silu", "sin",
    "softmax", "softplus", "sqrt", "stack", "tanh",
]  # fmt: skip


@on_any_input
def exp(x: Any) -> Any:
    """$e^x$, entry by entry.

    >>> float(exp(0))
    1.0
    """
    return x.apply("exp")


@on_any_input
def log(x: Any) -> Any:
    r"""$\ln x$, entry by entry.

    >>> float(log(1))
    0.0
    """
    return x.apply("log")


@on_any_input
def sqrt(x: Any) -> Any:
    r"""$\sqrt{x}$, entry by entry.

    >>> sqrt([4, 9])
    array([2., 3.])
    """
    return x.apply("sqrt")


@on_any_input
def sin(x: Any) -> Any:
    r"""$\sin x$, entry by entry.

    >>> sin(sympy.pi / 6)
    1/2
    """
    return x.apply("sin")


@on_any_input
def cos(x: Any) -> Any:
    r"""$\cos x$, entry by entry.

    >>> cos(sympy.pi)
    -1
    """
    return x.apply("cos")


@on_any_input
def tanh(x: Any) -> Any:
    r"""$\tanh x$, entry by entry.

    >>> tanh([0, 800])
    array([0., 1.])
    """
    return x.apply("tanh")


@on_any_input
def sigmoid(x: Any) -> Any:
    r"""$\sigma(x) = 1/(1 + e^{-x})$, without overflow.

    >>> sigmoid([-800, 0, 800])
    array([0. , 0.5, 1. ])
    """
    return x.apply("sigmoid")


@on_any_input
def softplus(x: Any) -> Any:
    r"""$\ln(1 + e^x)$, without overflow.

    >>> float(softplus(800))
    800.0
    """
    return x.apply("softplus")


@on_any_input
def silu(x: Any) -> Any:
    r"""$x\,\sigma(x)$.

    >>> silu([0, 800])
    array([  0., 800.])
    """
    return x * x.apply("sigmoid")


@on_any_input
def gelu(x: Any) -> Any:
    r"""$x\,\Phi(x)$ with $\Phi$ the normal distribution function: the exact form, not the tanh one.

    >>> round(float(gelu(1)), 4)
    0.8413
    """
    return x * (-x / sympy.sqrt(2)).apply("erfc") / 2


@on_any_input
def relu(x: Any) -> Any:
    r"""$\max(x, 0)$. A manifold counts a point on the kink as singular.

    >>> relu([-1, 2])
    array([0., 2.])
    """
    return x.apply("relu")


@on_any_input
def softmax(x: Any, axis: int = -1) -> Any:
    r"""$a_i = e^{x_i} / \sum_j e^{x_j}$ along an axis, without overflow.

    >>> softmax([1000, 1000])
    array([0.5, 0.5])
    """
    _check_axis(x, axis, "softmax")
    if axis in (-1, x.ndim - 1):
        return expressions.softmax(x)
    return expressions.softmax(x.swapaxes(axis, -1)).swapaxes(axis, -1)


def rms_norm(x: Any, gain: Any = 1, *, eps: Any = 1e-6) -> Any:
    r"""$\gamma\, x / \sqrt{\operatorname{mean}(x^2) + \epsilon}$ along the last axis.

    >>> rms_norm([3, -3], eps=0)
    array([ 1., -1.])
    """

    def normalised(x: Jet, gain: Jet) -> Jet:
        _check_axis(x, -1, "rms_norm")
        return x / ((x * x).mean(-1, keepdims=True) + eps).apply("sqrt") * gain

    return call_on_jets(normalised, x, gain)


def layer_norm(x: Any, gain: Any = 1, bias: Any = 0, *, eps: Any = 1e-5) -> Any:
    r"""$\gamma\,(x - \bar x) / \sqrt{\operatorname{var}(x) + \epsilon} + \beta$ along the last axis.

    >>> layer_norm([1, 5], eps=0)
    array([-1.,  1.])
    """

    def normalised(x: Jet, gain: Jet, bias: Jet) -> Jet:
        _check_axis(x, -1, "layer_norm")
        return rms_norm(x - x.mean(-1, keepdims=True), gain, eps=eps) + bias

    return call_on_jets(normalised, x, gain, bias)


def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    """Arrays of one shape, or single values, along a new axis: $y_i = x^{(i)}$.

    >>> stack([1, 2])
    array([1., 2.])
    """
    return _joined(np.stack, arrays, axis)


def concatenate(arrays: Sequence[Any], axis: int = 0) -> Any:
    r"""Arrays end to end along an axis: $y = (x^{(1)}, x^{(2)}, \dots)$.

    >>> concatenate([[1, 2], [3]])
    array([1., 2., 3.])
    """
    return _joined(np.concatenate, arrays, axis)


def _joined(move: Callable[..., Any], arrays: Sequence[Any], axis: int) -> Any:
    def joined(*jets: Jet) -> Jet:
        try:
            move([np.empty(jet.shape, dtype=bool) for jet in jets], axis=axis)
        except ValueError as error:
            shapes = ", ".join(str(jet.shape) for jet in jets)
            raise GeomattnError(f"cannot {move.__name__} shapes [{shapes}]: {error}.") from None
        return join(lambda parts: move(parts, axis=axis), jets)

    return call_on_jets(joined, *arrays)


def _check_axis(x: Jet, axis: int, name: str) -> None:
    if not -x.ndim <= axis < x.ndim or not x.shape[axis]:
        raise GeomattnError(f"{name} needs entries along axis {axis}, but its input has shape {x.shape}.")
