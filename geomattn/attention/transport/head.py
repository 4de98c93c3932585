"""The transport attention head: one map for symbols, numbers and traced arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from geomattn import ops
from geomattn.attention.gate import check_input
from geomattn.attention.scores import read_scale
from geomattn.attention.sequence import mix, require_tokens, softmax_rows
from geomattn.attention.transport.connections import Flat, Sandwich, ScoreTransport
from geomattn.attention.transport.forms import in_the_plane
from geomattn.attention.transport.frames import TokenFrames
from geomattn.attention.transport.generators import rope_generator
from geomattn.attention.transport.pateso import PaTESO
from geomattn.errors import GeomattnError, suggestion
from geomattn.geometry.maps import symbols_in
from geomattn.numeric.direct import call_on_any, on_any_input
from geomattn.program.constant import Constant
from geomattn.program.traced import Traced


def _rope(size: int, **options: Any) -> Flat:
    return Flat(size, generator=rope_generator(size, exact=True, **options))


# Each transport, and the options of the head that it reads.
_TRANSPORTS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "flat": (Flat, ("generator",)),
    "rope": (_rope, ("base", "layout")),
    "sandwich": (Sandwich, ("generator", "coupling", "form")),
    "pateso": (PaTESO, ("frequencies", "coupling", "form", "left", "right")),
}


class _Tokens(NamedTuple):
    """A run of tokens, with their positions and frames."""

    rows: Traced
    positions: Constant
    frames: TokenFrames | None


class TransportHead:
    r"""Self-attention that carries each key to the query's token before comparing them.

    With $q = xW_Q$, $k = xW_K$ and $v = xW_V$, the score of token $m$ on token $n$ is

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
    scale : number, str or SymPy expression, optional
        $1/\sqrt{d}$ by default.
    generator : array of shape (d, d)
        The skew $X$ of "flat" and "sandwich".
    base, layout
        For "rope": see `rope_generator`.
    coupling, form
        $\lambda$ and $\Omega$ of "sandwich" and "pateso": see `PaTESO`.
    frequencies, left, right
        For "pateso": see `PaTESO`.

    Examples
    --------
    >>> eye = [[1, 0], [0, 1]]
    >>> head = TransportHead(eye, eye, eye, eye, transport="rope")
    >>> head([0.3, -0.2]).round(4)
    array([0.4222, 0.2737])
    >>> head.forward([[1, 0], [0, 1], [0.3, -0.2]])[-1].round(4)
    array([0.4222, 0.2737])
    """

    def __init__(
        self,
        W_Q: Any,
        W_K: Any,
        W_V: Any,
        context: Any = None,
        *,
        positions: Any = None,
        transport: str = "flat",
        frames: Any = None,
        metric_gate: Any = None,
        scale: Any = None,
        generator: Any = None,
        base: Any = None,
        layout: str | None = None,
        coupling: Any = None,
        form: Any = None,
        frequencies: Any = None,
        left: Any = None,
        right: str | None = None,
    ) -> None:
        symbols = symbols_in(W_Q, W_K, W_V, context, scale, metric_gate)
        self._query, self._key, self._value = (
            Constant(weights, name, ndim=2, symbols=symbols)
            for name, weights in (("W_Q", W_Q), ("W_K", W_K), ("W_V", W_V))
        )
        self._width, self.size = self._query.shape
        if self._key.shape != self._query.shape or len(self._value) != self._width:
            raise GeomattnError(
                f"W_Q, W_K and W_V have shapes {self._query.shape}, {self._key.shape} and "
                f"{self._value.shape}, but must be (D, d), (D, d) and (D, e), with D the size of a token. "
                "They are applied as x @ W; transpose a PyTorch weight."
            )
        self._context = None if context is None else Constant(context, "context", ndim=2, symbols=symbols)
        count = 1
        if self._context is not None:
            require_tokens(self._context, "context", self._width)
            count += len(self._context)
        self._gate = (
            None
            if metric_gate is None
            else _read_gate(Constant(metric_gate, "metric_gate", symbols=symbols), self._width)
        )
        self._scale = read_scale(scale, self.size, symbols)
        self.transport = transport
        self._connection = _connection(
            transport,
            self.size,
            {"generator": generator, "base": base, "layout": layout, "coupling": coupling, "form": form}
            | {"frequencies": frequencies, "left": left, "right": right},
        )
        self._reads_positions = transport != "flat" or generator is not None
        self._positions, self._frames = self._places(positions, frames, (count,))
        self._own_frames = None if self._frames is None else (self._frames[:-1], self._frames[-1:])
        self._has_positions = positions is not None

    def __repr__(self) -> str:
        return f"<TransportHead of size {self.size}, transport {self.transport!r}>"

    @on_any_input
    def __call__(self, x: Any) -> Any:
        """The output for a moving token ``x`` of shape ``(..., D)``."""
        runs = self._runs(x)
        return self._output(self._weights(runs), runs)[..., 0, :]

    @on_any_input
    def weights(self, x: Any) -> Any:
        """The moving token's weights $a_j$, of shape ``(..., n + 1)``. The last is on itself.

        >>> eye = [[1, 0], [0, 1]]
        >>> TransportHead(eye, eye, eye, context=[[1, 0]]).weights([1, 0]).round(3)
        array([0.5, 0.5])
        """
        return self._weights(self._runs(x))[..., 0, :]

    def forward(self, tokens: Any, positions: Any = None, *, frames: Any = None, causal: bool = False) -> Any:
        """The outputs $y_m$ of a sequence that attends to itself. No matrix is built for a pair of tokens.

        Parameters
        ----------
        tokens : array of shape (..., n, D)
            The sequence. It takes the place of ``context``.
        positions : array of shape (n,), (..., n, 1) or (..., n, 2), optional
            By default the head's own if it was given any, and otherwise 0, 1, 2, ….
        frames : array of shape (..., n, d, d) or (n,), optional
            By default the head's own.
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

        def outputs(rows: Traced) -> Traced:
            runs = [self._sequence(rows, positions, frames)]
            return self._output(self._weights(runs, causal), runs)

        return call_on_any(outputs, tokens)

    def pattern(self, tokens: Any, positions: Any = None, *, frames: Any = None, causal: bool = False) -> Any:
        """The attention weights $a_{mn}$ of `forward`, of shape ``(..., n, n)``.

        >>> eye = [[1, 0], [0, 1]]
        >>> TransportHead(eye, eye, eye).pattern([[1, 0], [0, 1]], causal=True).round(3)
        array([[1.  , 0.  ],
               [0.33, 0.67]])
        """
        return call_on_any(
            lambda rows: self._weights([self._sequence(rows, positions, frames)], causal), tokens
        )

    def hull_bound(self, parameters: Mapping[Any, Any]) -> int:
        """A bound on the dimension of the outputs' affine hull: they lie in the span of the rows of $W_V$.

        >>> eye = [[1, 0], [0, 1]]
        >>> TransportHead(eye, eye, [[1, 2], [2, 4]]).hull_bound({})
        1
        """
        return self._value.rank_bound(parameters)

    rank_bound = hull_bound

    def _runs(self, x: Traced) -> list[_Tokens]:
        check_input(x, self._width, "the token", "W_Q")
        before, last = self._own_frames or (None, None)
        moving = _Tokens(x[..., None, :], self._positions[-1:], last)
        if self._context is None:
            return [moving]
        return [_Tokens(x.like(self._context), self._positions[:-1], before), moving]

    def _sequence(self, rows: Traced, positions: Any, frames: Any) -> _Tokens:
        require_tokens(rows, "tokens", self._width)
        positions = self._positions if positions is None and self._has_positions else positions
        frames = self._frames if frames is None else frames
        return _Tokens(rows, *self._places(positions, frames, rows.shape[:-1]))

    def _places(
        self, positions: Any, frames: Any, shape: tuple[int, ...]
    ) -> tuple[Constant, TokenFrames | None]:
        """Positions and frames for tokens whose leading axes are ``shape``."""
        if positions is not None and not self._reads_positions:
            raise GeomattnError(
                'positions has no effect on transport="flat" with no generator. '
                'Give a generator, choose "rope", "sandwich" or "pateso", or leave positions out.'
            )
        points = Constant(np.arange(shape[-1]) if positions is None else positions, "positions")
        points = in_the_plane(points[..., None] if points.ndim < 2 else points)
        if frames is not None and not isinstance(frames, TokenFrames):
            frames = TokenFrames.read(frames, self.size)
        for name, axes in (("positions", points.shape[:-1]), ("frames", frames.shape if frames else shape)):
            if not axes or axes != shape[-len(axes) :]:
                raise GeomattnError(
                    f"{name} is for {_tokens(axes)}, but there are {_tokens(shape)}. Give one for each "
                    "token; in the head's own arguments the moving token counts, and comes last."
                )
        return points, frames

    def _weights(self, runs: list[_Tokens], causal: bool = False) -> Traced:
        """The last run of tokens holds the queries, and every run holds keys."""
        queries = self._components(runs[-1], self._query)
        scores = [
            self._connection._scores(
                queries, self._components(run, self._key), runs[-1].positions, run.positions
            )
            for run in runs
        ]
        return softmax_rows(ops.concatenate(scores, -1) * self._scale, causal=causal)

    def _components(self, tokens: _Tokens, projection: Constant) -> Traced:
        """s T⁻¹q or s T⁻¹k: in a token's own frame the metric is the identity, and the gate is a factor."""
        vectors = tokens.rows @ projection
        if tokens.frames is not None:
            vectors = tokens.frames.components(vectors)
        return vectors if self._gate is None else vectors * ops.sigmoid(tokens.rows @ self._gate)

    def _output(self, weights: Traced, runs: list[_Tokens]) -> Traced:
        return mix(weights, [run.rows @ self._value for run in runs])


def metric_gating(tokens: Any, projection: Any) -> Any:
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
        require_tokens(rows, "tokens", rows.shape[-1] if rows.ndim else 1)
        gates = ops.sigmoid(rows @ _read_gate(Constant(projection, "projection"), rows.shape[-1]))
        return gates * gates.swapaxes(-1, -2)

    return call_on_any(factors, tokens)


def _read_gate(gate: Constant, width: int) -> Constant:
    if gate.shape not in ((width,), (1, width), (width, 1)):
        raise GeomattnError(
            f"{gate.name} has shape {gate.shape}, but must be a vector of a token's size, {width}."
        )
    return Constant(gate.entries.reshape(width, 1), gate.name)


def _connection(transport: Any, size: int, options: dict[str, Any]) -> ScoreTransport:
    if not isinstance(transport, str) or transport not in _TRANSPORTS:
        raise GeomattnError(f"transport {transport!r} is not known. {suggestion(transport, _TRANSPORTS)}")
    build, known = _TRANSPORTS[transport]
    given = {name: value for name, value in options.items() if value is not None}
    if unused := [name for name in given if name not in known]:
        readers = " or ".join(repr(kind) for kind, (_, names) in _TRANSPORTS.items() if unused[0] in names)
        raise GeomattnError(f"{unused[0]} has no effect on transport={transport!r}. It belongs to {readers}.")
    return build(size, **given)


def _tokens(shape: tuple[int, ...]) -> str:
    return f"{'×'.join(map(str, shape)) or 1} tokens"
