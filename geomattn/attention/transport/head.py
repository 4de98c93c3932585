"""The transport attention head: one map for symbols, numbers and traced arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from geomattn import ops
from geomattn.attention.base_head import BaseHead, Layer
from geomattn.attention.projection import Projection, read_projections
from geomattn.attention.sequence import key_tokens, mix, require_tokens
from geomattn.attention.transport.frames import TokenFrames
from geomattn.attention.transport.pateso import PaTESOScores
from geomattn.attention.transport.positions import read_positions, require_one_each
from geomattn.attention.transport.transports import Flat, Rope, Sandwich, Transport
from geomattn.errors import GeomattnError, suggestion
from geomattn.geometry.maps import symbols_in
from geomattn.numeric.direct import call_on_any
from geomattn.program.constant import Constant
from geomattn.program.moves import Shape
from geomattn.program.traced import Traced

# Each transport, and the options of the head that it reads.
_TRANSPORTS: dict[str, tuple[Callable[..., Transport], tuple[str, ...]]] = {
    "flat": (Flat, ("generator",)),
    "rope": (Rope, ("base", "layout", "rotary_size")),
    "sandwich": (Sandwich, ("generator", "coupling", "form")),
    "pateso": (PaTESOScores, ("frequencies", "coupling", "form", "left", "right")),
}
_GATED_PARTS = ("scores", "values", "output")


class _Places(NamedTuple):
    """The positions and frames of a run of tokens."""

    positions: Constant
    frames: TokenFrames | None

    def of(self, tokens: slice | np.ndarray) -> _Places:
        return _Places(self.positions[tokens], None if self.frames is None else self.frames[tokens])


class TransportHead(BaseHead):
    r"""Self-attention that carries each key to the query's token before comparing them.

    With $q = xW_Q + b_Q$, and $k$ and $v$ likewise, the score of token $m$ on token $n$ is

    $$\text{scale} \cdot s_m s_n \, q_m^\top M_m P_{n \to m} k_n, \qquad
    P_{n \to m} = T_m U_{n \to m} T_n^{-1},$$

    where $T$ is a token's frame, $M = (TT^\top)^{-1}$, $s$ is its metric gate, and $U$ is a rotation. As a
    map, the head takes one moving token that follows ``context``. `forward` runs a whole sequence.

    Parameters
    ----------
    W_Q, W_K, W_V : arrays of shape (D, d), (D, d) and (D, e)
        Applied as ``x @ W``.
    context : array of shape (n, D), optional
        The other tokens. The moving token attends to them and, last, to itself.
    positions : array of shape (n + 1,) or (n + 1, 2), optional
        The context's positions and then the moving token's; 0, 1, 2, … by default.
    transport : {"flat", "rope", "sandwich", "pateso"}
        $U$ is $\exp((p_m - p_n) X)$, or $I$ with no generator; the same with `rope_generator`;
        $\exp(\lambda \Omega_{nm} X)$; or a `PaTESO`. An option that the transport does not read is refused.
    frames : array of shape (n + 1, d, d) or (n + 1,), optional
        Invertible frames $T$, in the order of ``positions``. A number $t$ stands for $tI$.
    metric_gate : array of shape (D,), optional
        The projection $w$ in $s = \sigma(w \cdot x)$. Without it $s = 1$.
    metric_gate_on : {"scores", "values", "output"}, or a list of them
        What $s$ multiplies: the scores, as above and by default; each token's value; or its output.
        ``["values", "output"]`` gives $y_m = s_m \sum_n a_{mn} s_n v_n$, with no $s$ in the scores.
    scale : number, str or SymPy expression, optional
        $1/\sqrt{d}$ by default.
    generator : array of shape (d, d)
        The skew $X$ of "flat" and "sandwich".
    base, layout, rotary_size
        For "rope": see `SelfAttention`.
    coupling, form
        $\lambda$ and $\Omega$ of "sandwich" and "pateso": see `PaTESO`.
    frequencies, left, right
        For "pateso": see `PaTESO`.
    b_Q, b_K, b_V, mask, norm, gate, gate_bias, gate_strength
        As for `SelfAttention`. The metric gate too reads the normed token.

    Examples
    --------
    >>> eye = [[1, 0], [0, 1]]
    >>> head = TransportHead(eye, eye, eye, eye, transport="rope")
    >>> head([0.3, -0.2]).round(4)
    array([0.4222, 0.2737])
    >>> head.forward([[1, 0], [0, 1], [0.3, -0.2]])[-1].round(4)
    array([0.4222, 0.2737])
    """

    _INPUT = "the token", "W_Q"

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
        positions: object = None,
        transport: str = "flat",
        frames: object = None,
        metric_gate: object = None,
        metric_gate_on: str | Sequence[str] | None = None,
        scale: object = None,
        generator: object = None,
        base: object = None,
        layout: str | None = None,
        rotary_size: int | None = None,
        coupling: object = None,
        form: object = None,
        frequencies: object = None,
        left: object = None,
        right: str | None = None,
        mask: object = None,
        norm: Layer | None = None,
        gate: object = None,
        gate_bias: object = None,
        gate_strength: object = None,
    ) -> None:
        matrices, biases = (W_Q, W_K, W_V), (b_Q, b_K, b_V)
        symbols = symbols_in(*matrices, *biases, context, scale, metric_gate, gate, gate_bias, gate_strength)
        self._query, self._key, self._value = read_projections(matrices, biases, symbols)
        width, self.size = self._query.inputs, self._query.outputs
        tokens = None if context is None else Constant(context, "context", ndim=2, symbols=symbols)
        if tokens is not None:
            require_tokens(tokens.shape, "context", width)
        super().__init__(
            symbols,
            inputs=width,
            outputs=self._value.outputs,
            key_size=self.size,
            context=tokens,
            scale=scale,
            mask=mask,
            norm=norm,
            gate=gate,
            gate_bias=gate_bias,
            gate_strength=gate_strength,
        )
        self._metric_gate = (
            None
            if metric_gate is None
            else _read_gate(Constant(metric_gate, "metric_gate", symbols=symbols), width)
        )
        self._gated_parts = _read_gated_parts(metric_gate_on, has_gate=metric_gate is not None)
        self.transport = transport
        self._transport = _read_transport(
            transport,
            self.size,
            {"generator": generator, "base": base, "layout": layout, "rotary_size": rotary_size}
            | {"coupling": coupling, "form": form, "frequencies": frequencies, "left": left, "right": right},
        )
        self._reads_positions = transport != "flat" or generator is not None
        self._has_positions = positions is not None
        self._places = self._read_places(positions, frames, self._mask.shape)
        self._context_places = self._places.of(np.flatnonzero(self._mask[:-1]))
        self._token_places = self._places.of(slice(-1, None))

    def __repr__(self) -> str:
        return f"<TransportHead of size {self.size}, transport {self.transport!r}>"

    def forward(
        self,
        tokens: object,
        positions: object = None,
        *,
        frames: object = None,
        mask: object = None,
        causal: bool = False,
    ) -> np.ndarray:
        """The outputs $y_m$ of a sequence that attends to itself. No matrix is built for a pair of tokens.

        Parameters
        ----------
        tokens : array of shape (..., n, D)
            The sequence. It takes the place of ``context``.
        positions : array of shape (n,), (..., n, 1) or (..., n, 2), optional
            By default the head's own if it was given any, and otherwise 0, 1, 2, ….
        frames : array of shape (..., n, d, d) or (n,), optional
            By default the head's own.
        mask : array of shape (n,) or (..., n, n), optional
            True where a key may be attended. By default the head's own.
        causal : bool
            Let each token see only itself and the tokens before it.

        Returns
        -------
        array of shape (..., n, e)

        Examples
        --------
        >>> eye = [[1, 0], [0, 1]]
        >>> TransportHead(eye, eye, eye).forward([[2, 0], [0, 1]], causal=True).round(3)
        array([[2.  , 0.  ],
               [0.66, 0.67]])
        """

        def outputs(x: Traced) -> Traced:
            rows = self._sequence(x)
            weights = self._pattern(self._among(rows, positions, frames), mask, causal)
            return self._gated(rows, self._metric_gated("output", rows, weights @ self._values(rows)))

        return call_on_any(outputs, tokens)

    def pattern(
        self,
        tokens: object,
        positions: object = None,
        *,
        frames: object = None,
        mask: object = None,
        causal: bool = False,
    ) -> np.ndarray:
        """The attention weights $a_{mn}$ of `forward`, of shape ``(..., n, n)``.

        >>> eye = [[1, 0], [0, 1]]
        >>> TransportHead(eye, eye, eye).pattern([[1, 0], [0, 1]], causal=True).round(3)
        array([[1.  , 0.  ],
               [0.33, 0.67]])
        """
        return call_on_any(
            lambda x: self._pattern(self._among(self._sequence(x), positions, frames), mask, causal), tokens
        )

    def _read_places(self, positions: object, frames: object, tokens: Shape) -> _Places:
        if positions is not None and not self._reads_positions:
            raise GeomattnError(
                'positions has no effect on transport="flat" with no generator. '
                'Give a generator, choose "rope", "sandwich" or "pateso", or leave positions out.'
            )
        points = read_positions(positions, tokens)
        if frames is None:
            return _Places(points, None)
        frames = frames if isinstance(frames, TokenFrames) else TokenFrames.read(frames, self.size)
        require_one_each("frames", frames.shape, tokens)
        return _Places(points, frames)

    def _among(self, rows: Traced, positions: object, frames: object) -> Traced:
        """The scores of a sequence on itself."""
        positions = self._places.positions if positions is None and self._has_positions else positions
        places = self._read_places(
            positions, self._places.frames if frames is None else frames, rows.shape[:-1]
        )
        return self._scores(rows, places, [(rows, places)])

    def _weights(self, token: Traced, context: Traced | None) -> Traced:
        own = token[..., None, :], self._token_places
        runs = [] if context is None else [(context, self._context_places)]
        return ops.softmax(self._scores(*own, [*runs, own] if self._mask[-1] else runs))[..., 0, :]

    def _scores(self, rows: Traced, places: _Places, runs: list[tuple[Traced, _Places]]) -> Traced:
        """Those of some tokens on the keys of several runs, side by side."""
        queries = self._components(rows, places, self._query)
        scores = [
            self._transport.scores(
                queries, self._components(tokens, at, self._key), places.positions, at.positions
            )
            for tokens, at in runs
        ]
        return ops.concatenate(scores, -1) * self._scale

    def _components(self, rows: Traced, places: _Places, projection: Projection) -> Traced:
        """s T⁻¹q or s T⁻¹k: in a token's own frame the metric is the identity, and the gate is a factor."""
        vectors = projection(rows)
        if places.frames is not None:
            vectors = places.frames.components(vectors)
        return self._metric_gated("scores", rows, vectors)

    def _metric_gated(self, part: str, rows: Traced, vectors: Traced) -> Traced:
        """Each token's vector, times its s if the metric gate is on that part of the head."""
        if self._metric_gate is None or part not in self._gated_parts:
            return vectors
        return vectors * ops.sigmoid(rows @ self._metric_gate)

    def _values(self, rows: Traced) -> Traced:
        return self._metric_gated("values", rows, self._value(rows))

    def _mix(self, weights: Traced, token: Traced, context: Traced | None, attended: np.ndarray) -> Traced:
        values = [self._values(rows) for rows in key_tokens(token, context, attended)]
        return self._metric_gated("output", token, mix(weights[..., None, :], values)[..., 0, :])


def metric_gating(tokens: object, projection: object) -> np.ndarray:
    r"""The factors $g_{ij} = s_i s_j$ on the scores, with $s_i = \sigma(\text{projection} \cdot x_i)$.

    The matrix has rank one: it is a conformal factor for each token, and no metric on the tokens.

    Parameters
    ----------
    tokens : array of shape (..., n, D)
    projection : array of shape (D,)

    Examples
    --------
    >>> metric_gating([[0, 0], ["log(3)", 0]], [1, 5]).tolist()
    [[1/4, 3/8], [3/8, 9/16]]
    """

    def factors(rows: Traced) -> Traced:
        require_tokens(rows.shape, "tokens", rows.shape[-1] if rows.ndim else 1)
        gates = ops.sigmoid(rows @ _read_gate(Constant(projection, "projection"), rows.shape[-1]))
        return gates * gates.swapaxes(-1, -2)

    return call_on_any(factors, tokens)


def _read_gate(gate: Constant, width: int) -> Constant:
    if gate.shape not in ((width,), (1, width), (width, 1)):
        raise GeomattnError(
            f"{gate.name} has shape {gate.shape}, but must be a vector of a token's size, {width}."
        )
    return Constant(gate.entries.reshape(width, 1), gate.name)


def _read_gated_parts(given: object, *, has_gate: bool) -> frozenset[str]:
    if given is None:
        return frozenset({"scores"})
    if not has_gate:
        raise GeomattnError(
            "metric_gate_on was given, but there is no metric_gate. Give one, or leave metric_gate_on out."
        )
    parts = list(given) if isinstance(given, list | tuple | set | frozenset) and given else [given]
    for part in parts:
        if not isinstance(part, str) or part not in _GATED_PARTS:
            raise GeomattnError(
                f"metric_gate_on takes a part of the head, or a list of parts, but got {part!r:.60}. "
                f"{suggestion(part, _GATED_PARTS)}"
            )
    if len(set(parts)) < len(parts):
        raise GeomattnError(f"metric_gate_on names a part twice, in {parts}. Name each once.")
    return frozenset(map(str, parts))


def _read_transport(transport: object, size: int, options: dict[str, object]) -> Transport:
    if not isinstance(transport, str) or transport not in _TRANSPORTS:
        raise GeomattnError(f"transport {transport!r} is not known. {suggestion(transport, _TRANSPORTS)}")
    build, known = _TRANSPORTS[transport]
    given = {name: value for name, value in options.items() if value is not None}
    if unused := [name for name in given if name not in known]:
        readers = " or ".join(repr(kind) for kind, (_, names) in _TRANSPORTS.items() if unused[0] in names)
        raise GeomattnError(f"{unused[0]} has no effect on transport={transport!r}. It belongs to {readers}.")
    return build(size, **given)
