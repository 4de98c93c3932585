"""Self-attention as a map of one token, with the tokens of its context held fixed."""

from __future__ import annotations

import numpy as np

from geomattn import ops
from geomattn.attention.base_head import BaseHead, Layer
from geomattn.attention.projection import Projection, read_bias, read_projections
from geomattn.attention.sequence import check_input, total
from geomattn.attention.transport.positions import read_positions
from geomattn.attention.transport.transports import Flat, Rope
from geomattn.errors import GeomattnError
from geomattn.geometry.maps import symbols_in
from geomattn.numeric.direct import call_on_any, on_any_input
from geomattn.program.moves import is_symbolic, require_known
from geomattn.program.symbolic import read_weights
from geomattn.program.traced import Traced


class SelfAttention(BaseHead):
    r"""One token's attention to its context and to itself.

    $$y = \sum_j a_j\, v_j, \qquad a = \operatorname{softmax}_j(\mathrm{scale}\; q \cdot k_j),$$

    with $q = x W_Q + b_Q$, $k_j = x_j W_K + b_K$ and $v_j = x_j W_V + b_V$. The moving token $x$ comes after
    the context, and its own key and value move with it. `forward` runs a whole sequence.

    Parameters
    ----------
    W_Q, W_K, W_V
        Of shape (model size, head size), applied as ``x @ W``.
    context
        The other tokens, one to a row. Without it the token sees only itself.
    b_Q, b_K, b_V
        Biases, with an entry for each column of their matrix.
    rope
        True turns queries and keys by rotary position embedding. The next two entries need it.
    base, layout, rotary_size
        RoPE's base, 10000 by default; its pairs, ``"half"`` as in Llama or ``"interleaved"`` as in GPT-J;
        and how many leading coordinates it turns, by default all.
    positions
        The context's positions and then the moving token's; 0, 1, 2, … by default.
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
    >>> SelfAttention(identity, identity, identity, context=[[1, 0]], rope=True).weights([1, 0]).round(3)
    array([0.419, 0.581])
    """

    _INPUT = "the token", "context"

    def __init__(
        self,
        W_Q: object,
        W_K: object,
        W_V: object,
        context: object = None,
        *,
        b_Q: object = None,
        b_K: object = None,
        b_V: object = None,
        rope: bool = False,
        base: object = None,
        layout: str | None = None,
        rotary_size: int | None = None,
        positions: object = None,
        scale: object = None,
        mask: object = None,
        norm: Layer | None = None,
        gate: object = None,
        gate_bias: object = None,
        gate_strength: object = None,
    ) -> None:
        matrices, biases = (W_Q, W_K, W_V), (b_Q, b_K, b_V)
        symbols = symbols_in(*matrices, *biases, context, scale, gate, gate_bias, gate_strength)
        tokens = None if context is None else read_weights(context, "context", ndim=2, symbols=symbols)
        self._query, self._key, self._value = read_projections(matrices, biases, symbols, tokens)
        size = self._query.outputs
        super().__init__(
            symbols,
            inputs=self._query.inputs,
            outputs=self._value.outputs,
            key_size=size,
            context=tokens,
            scale=scale,
            mask=mask,
            norm=norm,
            gate=gate,
            gate_bias=gate_bias,
            gate_strength=gate_strength,
        )
        if not isinstance(rope, bool | np.bool_):
            raise GeomattnError(
                f"rope must be True or False, but is {rope!r:.60}. Its options are layout and base."
            )
        self._has_rope, self._has_positions = rope, positions is not None
        self._require_rope(base=base, layout=layout, rotary_size=rotary_size, positions=positions)
        if rope:
            require_known((size, self._count), "RoPE")
        self._transport = (
            Rope(size, base=base, layout=layout, rotary_size=rotary_size) if rope else Flat(size)
        )
        self._positions = read_positions(positions, self._mask.shape)
        self._transport.check(self._positions)

    def __repr__(self) -> str:
        return f"<SelfAttention of size {self._query.outputs}, on {self._count} tokens>"

    def forward(
        self, tokens: object, positions: object = None, *, mask: object = None, causal: bool = False
    ) -> np.ndarray:
        """The outputs of a sequence that attends to itself, of shape ``(..., n, e)``.

        Parameters
        ----------
        tokens : array of shape (..., n, D)
            The sequence. It takes the place of ``context``.
        positions : array of shape (n,) or (..., n, 1), optional
            For RoPE. By default the head's own if it was given any, and otherwise 0, 1, 2, ….
        mask : array of shape (n,) or (..., n, n), optional
            True where a key may be attended. By default the head's own.
        causal : bool
            Let each token see only itself and the tokens before it.

        Examples
        --------
        >>> eye = [[1, 0], [0, 1]]
        >>> SelfAttention(eye, eye, eye).forward([[2, 0], [0, 1]], causal=True).round(3)
        array([[2.  , 0.  ],
               [0.66, 0.67]])
        """

        def outputs(x: Traced) -> Traced:
            rows = self._sequence(x)
            return self._gated(
                rows, self._pattern(self._scores(rows, positions), mask, causal) @ self._value(rows)
            )

        return call_on_any(outputs, tokens)

    def pattern(
        self, tokens: object, positions: object = None, *, mask: object = None, causal: bool = False
    ) -> np.ndarray:
        """The attention weights $a_{mn}$ of `forward`, of shape ``(..., n, n)``.

        >>> eye = [[1, 0], [0, 1]]
        >>> SelfAttention(eye, eye, eye).pattern(eye, causal=True).round(3)
        array([[1.  , 0.  ],
               [0.33, 0.67]])
        """
        return call_on_any(
            lambda x: self._pattern(self._scores(self._sequence(x), positions), mask, causal), tokens
        )

    def _require_rope(self, **options: object) -> None:
        for name, value in options.items():
            if value is not None and not self._has_rope:
                raise GeomattnError(
                    f"{name} has no effect without RoPE. Give rope=True, or leave {name} out."
                )

    def _scores(self, rows: Traced, positions: object) -> Traced:
        self._require_rope(positions=positions)
        if is_symbolic(rows.shape[:-1]) and not self._has_rope:
            return self._query(rows) * self._scale @ self._key(rows).mT
        given = self._positions if positions is None and self._has_positions else positions
        points = read_positions(given, rows.shape[:-1])
        return self._transport.scores(self._query(rows) * self._scale, self._key(rows), points, points)

    def _weights(self, token: Traced, context: Traced | None) -> Traced:
        query = self._query(token) * self._scale
        scores = []
        if context is not None and is_symbolic(context.shape[:1]):
            return ops.softmax(_all_tokens(token, context) @ (self._key.matrix @ query))
        if self._has_rope:
            if context is not None:
                places = self._positions[-1:], self._positions[:-1][self._mask[:-1]]
                scores.append(
                    self._transport.scores(query[..., None, :], self._key(context), *places)[..., 0, :]
                )
            probe, own = query, self._key(token)
        else:
            # Scoring the tokens after W_K spares projecting each one. b_K adds the same to every score.
            probe, own = query @ self._key.matrix.T, token
            if context is not None:
                scores.append(probe @ context.T)
        if self._mask[-1]:
            scores.append((probe * own).sum(-1, keepdims=True))
        return ops.softmax(ops.concatenate(scores, axis=-1))

    def _mix(self, weights: Traced, token: Traced, context: Traced | None, attended: np.ndarray) -> Traced:
        # Mixing the tokens before W_V spares projecting each one.
        if context is not None and is_symbolic(context.shape[:1]):
            terms = [weights @ _all_tokens(token, context)]
        else:
            terms = [weights[..., -1:] * token] if attended[-1] else []
            if context is not None:
                terms.append(weights[..., : len(context)] @ context)
        if self._has_own_weights or self._value.bias is None:
            return self._value(total(terms))
        return total(terms) @ self._value.matrix + weights.sum(-1, keepdims=True) * self._value.bias


def _all_tokens(token: Traced, context: Traced) -> Traced:
    """So that a formula for all sizes has one sum over the keys. A batch would copy the context."""
    return ops.concatenate([context, token[np.newaxis]])


class FixedPattern:
    r"""Self-attention with its weights frozen: $y = \sum_j a_j\, x_j W_V$, affine in the moving token.

    ``pattern`` has a weight for each token of the context, and then one for the moving token.

    >>> FixedPattern([0.5, 0.5], [[1, 0], [0, 1]], context=[[2, 0]])([0, 4])
    array([1., 2.])
    """

    def __init__(self, pattern: object, W_V: object, context: object) -> None:
        symbols = symbols_in(pattern, W_V, context)
        self._context = read_weights(context, "context", ndim=2, symbols=symbols)
        self._value = Projection("V", W_V, None, symbols)
        self._value.require_inputs(self._context)
        weights = read_bias(pattern, "pattern", symbols)
        if weights.shape[0] != self._context.shape[0] + 1:
            raise GeomattnError(
                f"pattern has {weights.shape[0]} weights, but needs {self._context.shape[0] + 1}: one for "
                "each token of the context, and the last for the moving token."
            )
        self._others, self._own = weights[:-1], weights[-1]

    @on_any_input
    def __call__(self, x: Traced) -> Traced:
        check_input(x, self._context.shape[1], "the token", "context")
        return self._value(x * self._own + x.like(self._others) @ self._context)


class Mixture:
    r"""Fixed values, with the weights as coordinates: $y = V^\top a$, which is affine.

    Call it on all $N$ weights, or on the last $N - 1$; the first is then one minus their sum.

    >>> Mixture([[0, 0], [4, 0], [0, 4]])([0.25, 0.5])
    array([1., 2.])
    """

    def __init__(self, values: object) -> None:
        self._values = read_weights(values, "values", ndim=2)

    @on_any_input
    def __call__(self, a: Traced) -> Traced:
        return self.weights(a) @ self._values

    @on_any_input
    def weights(self, a: Traced) -> Traced:
        """All $N$ weights.

        >>> Mixture([[0], [1], [2]]).weights([0.25, 0.125])
        array([0.625, 0.25 , 0.125])
        """
        if a.shape[-1:] == (self._values.shape[0],):
            return a
        check_input(a, self._values.shape[0] - 1, "the weights", "values")
        return ops.concatenate([1 - a.sum(-1, keepdims=True), a], axis=-1)
