"""The functions of a neural network, for maps that must also run on symbols.

Each gives floats for numbers and expressions for SymPy input, and can be traced as NumPy's functions can.

>>> import sympy
>>> from geomattn import ops
>>> ops.softmax([0, 0])
array([0.5, 0.5])
>>> ops.sigmoid(sympy.Symbol("x"))
1/(1 + exp(-x))
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy  # noqa: F401, for the examples

from geomattn.errors import GeomattnError
from geomattn.numeric.direct import call_on_any, on_any_input
from geomattn.program import operations
from geomattn.program.traced import Traced

__all__ = [
    "concatenate", "cos", "elu", "erf", "exp", "gelu", "layer_norm", "log", "logsumexp", "relu", "rms_norm",
    "sigmoid", "silu", "sin", "softmax", "softplus", "sparsemax", "sqrt", "stack", "tanh",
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
    return x * operations.normal_cdf(x)


@on_any_input
def relu(x: Any) -> Any:
    r"""$\max(x, 0)$. A manifold counts a point on the kink as singular.

    >>> relu([-1, 2])
    array([0., 2.])
    """
    return x.apply("relu")


def elu(x: Any, alpha: Any = 1) -> Any:
    r"""$x$ where $x > 0$, and $\alpha (e^x - 1)$ elsewhere. A manifold counts $x = 0$ as a kink.

    >>> elu([-800, 2])
    array([-1.,  2.])
    """
    return call_on_any(operations.elu, x, alpha)


@on_any_input
def erf(x: Any) -> Any:
    r"""$\frac{2}{\sqrt\pi} \int_0^x e^{-t^2} dt$, entry by entry.

    >>> erf([0, 800])
    array([0., 1.])
    """
    return x.apply("erf")


@on_any_input
def softmax(x: Any, axis: int = -1, *, mask: Any = None) -> Any:
    r"""$a_i = e^{x_i} / \sum_j e^{x_j}$ along an axis, without overflow.

    ``mask`` is True at the entries that take part, and broadcasts to the shape of ``x``. The others get 0.

    >>> softmax([1000, 1000, 5], mask=[True, True, False])
    array([0.5, 0.5, 0. ])
    """
    return operations.with_mask(x, mask).softmax(axis)


@on_any_input
def logsumexp(x: Any, axis: int = -1, *, keepdims: bool = False) -> Any:
    r"""$\ln \sum_j e^{x_j}$ along an axis, without overflow.

    >>> float(logsumexp([1000, 0]))
    1000.0
    """
    return operations.logsumexp(x, axis, keepdims=keepdims)


@on_any_input
def sparsemax(x: Any, axis: int = -1) -> Any:
    r"""The nearest point of the simplex along an axis: $\max(x - \tau, 0)$, with $\tau$ set for a sum of 1.

    >>> sparsemax([1, 0.5, -3])
    array([0.75, 0.25, 0.  ])
    """
    _check_axis(x, axis, "sparsemax")
    return operations.sparsemax(x, axis)


def rms_norm(x: Any, gain: Any = 1, *, eps: Any = 1e-6) -> Any:
    r"""$\gamma\, x / \sqrt{\operatorname{mean}(x^2) + \epsilon}$ along the last axis.

    >>> rms_norm([3, -3], eps=0)
    array([ 1., -1.])
    """

    def normalised(x: Traced, gain: Traced) -> Traced:
        _check_axis(x, -1, "rms_norm")
        return x / ((x * x).mean(-1, keepdims=True) + eps).apply("sqrt") * gain

    return call_on_any(normalised, x, gain)


def layer_norm(x: Any, gain: Any = 1, bias: Any = 0, *, eps: Any = 1e-5) -> Any:
    r"""$\gamma\,(x - \bar x) / \sqrt{\operatorname{var}(x) + \epsilon} + \beta$ along the last axis.

    >>> layer_norm([1, 5], eps=0)
    array([-1.,  1.])
    """

    def normalised(x: Traced, gain: Traced, bias: Traced) -> Traced:
        _check_axis(x, -1, "layer_norm")
        return rms_norm(x - x.mean(-1, keepdims=True), gain, eps=eps) + bias

    return call_on_any(normalised, x, gain, bias)


def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    """Arrays of one shape, or single values, along a new axis: $y_i = x^{(i)}$.

    >>> stack([1, 2])
    array([1., 2.])
    """
    return _joined("stack", arrays, axis)


def concatenate(arrays: Sequence[Any], axis: int = 0) -> Any:
    r"""Arrays end to end along an axis: $y = (x^{(1)}, x^{(2)}, \dots)$.

    >>> concatenate([[1, 2], [3]])
    array([1., 2., 3.])
    """
    return _joined("concatenate", arrays, axis)


def _joined(kind: str, arrays: Sequence[Any], axis: int) -> Any:
    if not len(arrays):
        raise GeomattnError(f"cannot {kind} no arrays. Give at least one.")
    return call_on_any(lambda *parts: parts[0].joined(kind, parts, axis), *arrays)


def _check_axis(x: Traced, axis: int, name: str) -> None:
    if not -x.ndim <= axis < x.ndim or x.shape[axis] == 0:
        raise GeomattnError(f"{name} needs entries along axis {axis}, but its input has shape {x.shape}.")
