"""Functions of one number on tensors, each with its value and two derivatives, for every kind of jet.

No derivative cancels where a function saturates, since no estimate of the error would see that.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

Three = tuple[Tensor, Tensor, Tensor]


def _sigmoid(x: Tensor) -> Three:
    opened, closed = x.sigmoid(), (-x).sigmoid()
    return opened, opened * closed, -opened * closed * (x / 2).tanh()


def _tanh(x: Tensor) -> Three:
    value, slope = x.tanh(), 4 * (2 * x).sigmoid() * (-2 * x).sigmoid()
    return value, slope, -2 * value * slope


def _error_function(function: Callable[[Tensor], Tensor], sign: int, x: Tensor) -> Three:
    slope = sign * 2 / math.sqrt(math.pi) * (-x * x).exp()
    return function(x), slope, -2 * x * slope


def power(exponent: float, x: Tensor) -> Three:
    if exponent == 2:
        return x * x, 2 * x, x.new_full((), 2)
    if exponent in (0, 1):
        return x**exponent, torch.full_like(x, exponent), torch.zeros_like(x)
    return x**exponent, exponent * x ** (exponent - 1), exponent * (exponent - 1) * x ** (exponent - 2)


def softplus(beta: float, threshold: float, x: Tensor) -> Three:
    slope, bend, _ = _sigmoid(beta * x)
    curved = beta * x <= threshold
    return torch.nn.functional.softplus(x, beta, threshold), slope.where(curved, 1), beta * bend * curved


def clamp(low: float, high: float, x: Tensor) -> Three:
    return x.clamp(low, high), ((low < x) & (x < high)).to(x), torch.zeros_like(x)


def _gelu(x: Tensor) -> Three:
    square = x * x
    share, density = (x / -math.sqrt(2)).erfc() / 2, (square / -2).exp() / math.sqrt(2 * math.pi)
    return x * share, share + x * density, density * (2 - square)


# Under the names of PyTorch's kernels.
FUNCTIONS: dict[str, Callable[[Tensor], Three]] = {
    "exp": lambda x: (value := x.exp(), value, value),
    "expm1": lambda x: (x.expm1(), slope := x.exp(), slope),
    "log": lambda x: (x.log(), 1 / x, -(x**-2)),
    "log1p": lambda x: (x.log1p(), 1 / (1 + x), -((1 + x) ** -2)),
    "sin": lambda x: (value := x.sin(), x.cos(), -value),
    "cos": lambda x: (value := x.cos(), -x.sin(), -value),
    "sqrt": partial(power, 0.5),
    "rsqrt": partial(power, -0.5),
    "reciprocal": partial(power, -1),
    "gelu": _gelu,
    "sigmoid": _sigmoid,
    "tanh": _tanh,
    "erf": partial(_error_function, torch.erf, 1),
    "erfc": partial(_error_function, torch.erfc, -1),
    "relu": lambda x: (x.relu(), (x > 0).to(x), torch.zeros_like(x)),
    "abs": lambda x: (x.abs(), x.sign(), torch.zeros_like(x)),
}
