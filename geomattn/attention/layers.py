"""What stands around heads: norms, an output projection, and the residual stream."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import sympy

from geomattn import ops
from geomattn.attention.base_head import Layer
from geomattn.attention.gate import stated_bound
from geomattn.errors import GeomattnError
from geomattn.geometry.maps import symbols_in
from geomattn.numeric.direct import on_any_input
from geomattn.program.constant import Constant
from geomattn.program.steps import Parameters
from geomattn.program.symbolic import read_weights
from geomattn.program.traced import Traced
from geomattn.program.tracing import call


class MultiHead:
    r"""Heads side by side, then an output projection: $y = (y_1, \dots, y_H)\, W_O$.

    >>> from geomattn import Head
    >>> MultiHead([Head([[0]], [[1]]), Head([[0]], [[2]])], W_O=[[1], [10]])([0])
    array([21.])
    """

    def __init__(self, heads: Iterable[Layer], W_O: object = None) -> None:
        self._heads = _functions(heads, "heads")
        if not self._heads:
            raise GeomattnError("heads is empty. Give at least one.")
        self._projection = None if W_O is None else read_weights(W_O, "W_O", ndim=2)

    @on_any_input
    def __call__(self, x: Traced) -> Traced:
        joined = ops.concatenate([call(head, x) for head in self._heads], axis=-1)
        if self._projection is None:
            return joined
        if self._projection.shape[0] != joined.shape[-1]:
            raise GeomattnError(
                f"W_O has {self._projection.shape[0]} rows, but the heads have {joined.shape[-1]} outputs in "
                "all. It is applied as y @ W_O; transpose a PyTorch weight."
            )
        return joined @ self._projection

    def hull_bound(self, parameters: Parameters) -> int | None:
        r"""A bound on $\dim \operatorname{aff}\{y(x)\}$, and so on the rank: the sum of the heads' bounds.

        It is None if a head states none.

        >>> from geomattn import Head
        >>> head = Head([[0], [1]], [[1, 0, 0], [0, 1, 0]])
        >>> MultiHead([head, head]).hull_bound({})
        2
        """
        bounds = [stated_bound(head, "hull_bound", parameters) for head in self._heads]
        return None if None in bounds else sum(bound or 0 for bound in bounds)

    rank_bound = hull_bound


class ResidualStack:
    r"""Layers on a residual stream: $x \leftarrow x + f_l(x)$ for each layer in turn.

    A ``SelfAttention`` layer keeps the context that it was given, so give each its own.

    >>> ResidualStack([ops.relu, ops.relu])([1, -1])
    array([ 4., -1.])
    """

    def __init__(self, layers: Iterable[Layer]) -> None:
        self._layers = _functions(layers, "layers")

    @on_any_input
    def __call__(self, x: Traced) -> Traced:
        for depth, layer in enumerate(self._layers):
            update = call(layer, x)
            if update.shape != x.shape:
                raise GeomattnError(
                    f"layer {depth} gives shape {update.shape}, but the stream has shape {x.shape}. "
                    "Project its output to the stream's size, for instance with MultiHead's W_O."
                )
            x = x + update
        return x


class RMSNorm:
    r"""$\gamma\, x / \sqrt{\operatorname{mean}(x^2) + \epsilon}$, as a layer.

    >>> RMSNorm(gain=[1, 2], eps=0)([3, 3])
    array([1., 2.])
    """

    def __init__(self, *, gain: object = 1, eps: object = 1e-6) -> None:
        symbols = symbols_in(gain, eps)
        self._gain, self._eps = read_weights(gain, "gain", symbols=symbols), _read_eps(eps, symbols)

    @on_any_input
    def __call__(self, x: Traced) -> Traced:
        return ops.rms_norm(x, _per_channel(self._gain, "gain", x), eps=self._eps)


class LayerNorm:
    r"""$\gamma\,(x - \bar x) / \sqrt{\operatorname{var}(x) + \epsilon} + \beta$, as a layer.

    >>> LayerNorm(bias=10, eps=0)([1, 5])
    array([ 9., 11.])
    """

    def __init__(self, *, gain: object = 1, bias: object = 0, eps: object = 1e-5) -> None:
        symbols = symbols_in(gain, bias, eps)
        self._gain, self._bias = (
            read_weights(gain, "gain", symbols=symbols),
            read_weights(bias, "bias", symbols=symbols),
        )
        self._eps = _read_eps(eps, symbols)

    @on_any_input
    def __call__(self, x: Traced) -> Traced:
        return ops.layer_norm(
            x, _per_channel(self._gain, "gain", x), _per_channel(self._bias, "bias", x), eps=self._eps
        )


def _read_eps(eps: object, symbols: Sequence[sympy.Symbol]) -> Constant:
    constant = Constant(eps, "eps", ndim=0, symbols=symbols)
    if constant.exact.item().is_negative:
        raise GeomattnError(f"eps must not be negative, but got {eps}.")
    return constant


def _per_channel(constant: Constant | Traced, name: str, x: Traced) -> Constant | Traced:
    if constant.shape not in ((), x.shape[-1:]):
        raise GeomattnError(
            f"{name} has shape {constant.shape}, but the input has shape {x.shape}. "
            "Give one number, or one for each channel."
        )
    return constant


def _functions(given: Iterable[Layer], name: str) -> tuple[Layer, ...]:
    functions = tuple(given) if np.iterable(given) else None
    if functions is None or not all(map(callable, functions)):
        raise GeomattnError(f"{name} must be a list of heads or functions, but got {given!r:.60}.")
    return functions
