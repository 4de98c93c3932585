"""Self-attention as a map of one token, with the tokens of its context held fixed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from geomattn import ops
from geomattn.attention.gate import Gate, check_input
from geomattn.attention.scores import is_method, read_mask, read_scale, with_masked_zeros
from geomattn.errors import GeomattnError
from geomattn.geometry.maps import read_vector, symbols_in
from geomattn.numeric.direct import on_any_input
from geomattn.program.constant import Constant, as_array
from geomattn.program.traced import Traced
from geomattn.program.tracing import call


class SelfAttention:
    r"""One token's attention to its context and to itself.

    $$y = \sum_j a_j\, x_j W_V, \qquad
    a = \operatorname{softmax}_j(\mathrm{scale}\; x W_Q W_K^\top x_j^\top)$$

    The moving token $x$ comes after the context, and its own key and value move with it.

    Parameters
    ----------
    W_Q, W_K, W_V
        Of shape (model size, head size), applied as ``x @ W``.
    context
        The other tokens, one to a row.
    norm
        A function such as ``LayerNorm()``, applied to every token first. The gate reads its result.
    mask
        For each token of the context, and then for the moving one, True if it may be attended.
    scale, gate, gate_bias, gate_strength
        As for ``Head``.

    Examples
    --------
    >>> identity = [[1, 0], [0, 1]]
    >>> SelfAttention(identity, identity, identity, context=[[2, 0]])([0, 0])
    array([1., 0.])
    """

    def __init__(
        self,
        W_Q: Any,
        W_K: Any,
        W_V: Any,
        context: Any,
        *,
        scale: Any = None,
        mask: Any = None,
        norm: Callable[[Any], Any] | None = None,
        gate: Any = None,
        gate_bias: Any = None,
        gate_strength: Any = None,
    ) -> None:
        symbols = symbols_in(W_Q, W_K, W_V, context, scale, gate, gate_bias, gate_strength)
        tokens = Constant(context, "context", ndim=2, symbols=symbols)
        self._tokens, self._size = tokens, tokens.shape[1]
        self._query, self._key, self._value = (
            _projection(matrix, name, self._size, symbols)
            for name, matrix in (("W_Q", W_Q), ("W_K", W_K), ("W_V", W_V))
        )
        if self._key.shape != self._query.shape:
            raise GeomattnError(f"W_K has shape {self._key.shape}, but must match W_Q, {self._query.shape}.")
        if norm is not None and not callable(norm):
            raise GeomattnError(f"norm must be a function such as LayerNorm(), but got {norm!r:.60}.")
        self._mask = read_mask(mask, len(tokens) + 1, "token (the moving one last)")
        self._context = tokens[self._mask[:-1]] if self._mask[:-1].any() else None
        self._scale = read_scale(scale, self._query.shape[1], symbols)
        self._norm = norm
        self._gate = Gate.optional(
            gate, gate_bias, gate_strength, symbols, inputs=self._size, outputs=self._value.shape[1]
        )

    @on_any_input
    def __call__(self, x: Any) -> Any:
        if self._positive_weights:
            token, context = self._normed(x, self._context)
            weights, attends_itself = self._weights(token, context), self._mask[-1]
        else:
            token, context = self._normed(x, self._tokens)
            weights, attends_itself = x.like(self.weights(x)), True
        # Mixing the tokens before W_V, like scoring them after W_K, spares projecting each one.
        mixed: Any = weights[..., -1:] * token if attends_itself else 0
        if context is not None:
            mixed = mixed + weights[..., : len(context)] @ context
        output = mixed @ self._value
        return output if self._gate is None else self._gate(token, output)

    @on_any_input
    def weights(self, x: Any) -> Any:
        """The weight $a_j$ of each token, the moving one last; zero where it is masked.

        >>> SelfAttention([[1]], [[1]], [[1]], context=[[2], [3]], mask=[True, False, True]).weights([0])
        array([0.5, 0. , 0.5])
        """
        return with_masked_zeros(self._attended_weights(x), self._mask)

    def _attended_weights(self, x: Traced) -> Traced:
        return self._weights(*self._normed(x, self._context))

    @property
    def _positive_weights(self) -> Callable[[Traced], Traced] | None:
        """None if ``weights`` was overridden, so that nothing is known of them."""
        return self._attended_weights if is_method(self.weights, SelfAttention.weights) else None

    def _normed(self, x: Traced, tokens: Constant | None) -> tuple[Traced, Traced | None]:
        check_input(x, self._size, "the token", "context")
        context = None if tokens is None else x.like(tokens)
        if self._norm is None:
            return x, context
        return call(self._norm, x), None if context is None else call(self._norm, context)

    def _weights(self, token: Traced, context: Traced | None) -> Traced:
        probe = (token @ self._query * self._scale) @ self._key.T
        scores = [] if context is None else [probe @ context.T]
        if self._mask[-1]:
            scores.append((probe * token).sum(-1, keepdims=True))
        return ops.softmax(ops.concatenate(scores, axis=-1))


class FixedPattern:
    r"""Self-attention with its weights frozen: $y = \sum_j a_j\, x_j W_V$, affine in the moving token.

    ``pattern`` has a weight for each token of the context, and then one for the moving token.

    >>> FixedPattern([0.5, 0.5], [[1, 0], [0, 1]], context=[[2, 0]])([0, 4])
    array([1., 2.])
    """

    def __init__(self, pattern: Any, W_V: Any, context: Any) -> None:
        symbols = symbols_in(pattern, W_V, context)
        self._context = Constant(context, "context", ndim=2, symbols=symbols)
        self._value = _projection(W_V, "W_V", self._context.shape[1], symbols)
        weights = read_vector(pattern, "pattern", symbols)
        if len(weights) != len(self._context) + 1:
            raise GeomattnError(
                f"pattern has {len(weights)} weights, but needs {len(self._context) + 1}: one for each "
                "token of the context, and the last for the moving token."
            )
        self._others, self._own = weights[:-1], weights[-1]

    @on_any_input
    def __call__(self, x: Any) -> Any:
        check_input(x, self._context.shape[1], "the token", "context")
        return (x * self._own + x.like(self._others) @ self._context) @ self._value


class Mixture:
    r"""Fixed values, with the weights as coordinates: $y = V^\top a$, which is affine.

    Call it on all $N$ weights, or on the last $N - 1$; the first is then one minus their sum.

    >>> Mixture([[0, 0], [4, 0], [0, 4]])([0.25, 0.5])
    array([1., 2.])
    """

    def __init__(self, values: Any) -> None:
        self._values = Constant(as_array(values, "values"), "values", ndim=2)

    @on_any_input
    def __call__(self, a: Any) -> Any:
        return self.weights(a) @ self._values

    @on_any_input
    def weights(self, a: Any) -> Any:
        """All $N$ weights.

        >>> Mixture([[0], [1], [2]]).weights([0.25, 0.125])
        array([0.625, 0.25 , 0.125])
        """
        if a.shape[-1:] == (len(self._values),):
            return a
        check_input(a, len(self._values) - 1, "the weights", "values")
        return ops.concatenate([1 - a.sum(-1, keepdims=True), a], axis=-1)


def _projection(matrix: Any, name: str, size: int, symbols: Any) -> Constant:
    projection = Constant(matrix, name, ndim=2, symbols=symbols)
    if len(projection) != size:
        raise GeomattnError(
            f"{name} has shape {projection.shape}, but needs {size} rows, the size of a token in context. "
            f"It is applied as x @ {name}; transpose a PyTorch weight."
        )
    return projection
