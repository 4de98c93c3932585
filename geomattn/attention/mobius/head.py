"""The Möbius attention head: one map over real pairs, for symbols, numbers and traced arrays."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sympy

from geomattn import ops
from geomattn.arrays import EPSILON
from geomattn.attention.gate import check_input
from geomattn.attention.mobius.map import MobiusMap
from geomattn.attention.mobius.pairs import Pair, complex_constant, is_zero_constant, span_bound
from geomattn.attention.scores import read_scale
from geomattn.attention.sequence import mix, require_tokens, softmax_rows
from geomattn.errors import GeomattnError, SingularPointWarning, suggestion
from geomattn.exact.atoms import plain
from geomattn.exact.zero import vanishes
from geomattn.geometry.maps import symbols_in
from geomattn.numeric.direct import call_on_any, on_any_input
from geomattn.program.constant import first_index
from geomattn.program.steps import StatedBounds
from geomattn.program.traced import Traced

SCORE_RULES = ("real", "modulus", "separate")


class _Memory(NamedTuple):
    """Some of the keys and values that queries attend to. ``silent`` marks keys that are always 0."""

    keys: Pair
    values: Pair
    silent: np.ndarray


class MobiusHead:
    r"""Attention whose queries pass through a Möbius map in each dimension.

    From $\rho = \text{token} + i \cdot \text{position}$ it forms, in dimension $j$,

    $$Q_j = \frac{a_j \rho_j + b_j}{c_j \rho_j + d_j}, \qquad K_j = w_j \rho_j, \qquad V_j = w'_j \rho_j,$$

    and returns $y = \operatorname{softmax}(\text{scale} \cdot QK^\top) V$. As a map it takes the $2d$ real
    numbers $(\operatorname{Re}\rho, \operatorname{Im}\rho)$ of one token, and gives
    $(\operatorname{Re} y, \operatorname{Im} y)$. `forward` runs a whole sequence.

    Complex entries are numbers, SymPy expressions or text such as ``"2+3i"``. Symbols are real.

    Parameters
    ----------
    a, b, c, d : complex, or one for each dimension
        The coefficients, with $ad - bc \ne 0$ in every dimension.
    context : complex array of shape (n, d), optional
        $\rho$ for the other tokens. The moving token attends to them and, last, to itself.
    key_weights, value_weights : complex, or one for each dimension
        $w$ and $w'$; 1 by default.
    keys, values : complex arrays of shape (n, d) and (n, e), optional
        Fixed keys and values, in place of the three arguments above. Then only the query moves.
    score : {"real", "modulus", "separate"}
        How the complex score $S = QK^\top$, with no conjugate, becomes weights: a softmax of
        $\operatorname{Re} S$; of $|S|$; or of each part, giving the complex weights
        $\operatorname{softmax}(\operatorname{Re} S) + i \operatorname{softmax}(\operatorname{Im} S)$.
        The rule is a choice that this project makes.
    scale : number, str or SymPy expression, optional
        $1/\sqrt{d}$ by default.

    Attributes
    ----------
    size : int
        $d$, the number of complex dimensions.
    maps : tuple of MobiusMap
        The query's map in each dimension.

    Examples
    --------
    >>> head = MobiusHead(2, "i", 1, 3, context=[[1], ["i"]])
    >>> head([0.3, -0.2]).round(4)
    array([0.4876, 0.1954])
    >>> head.forward([[1], [0], [0.3]], [[0], [1], [-0.2]])[-1].round(4)
    array([0.4876, 0.1954])
    """

    def __init__(
        self,
        a: Any,
        b: Any,
        c: Any,
        d: Any,
        *,
        context: Any = None,
        key_weights: Any = None,
        value_weights: Any = None,
        keys: Any = None,
        values: Any = None,
        score: str = "real",
        scale: Any = None,
    ) -> None:
        require_score_rule(score)
        self.score = score
        per_token = {"context": context, "key_weights": key_weights, "value_weights": value_weights}
        _require_one_source(per_token, {"keys": keys, "values": values})
        vectors = {"a": a, "b": b, "c": c, "d": d, "key_weights": key_weights, "value_weights": value_weights}
        rows = {"context": context, "keys": keys, "values": values}
        entries = {name: x for name, x in (vectors | rows).items() if x is not None or name in "abcd"}
        symbols = symbols_in(*entries.values(), scale)
        given = {name: complex_constant(x, name, symbols) for name, x in entries.items()}
        self.size = _common_size(given)
        self._coefficients = [given[name] for name in "abcd"]
        self._key_weights = given.get("key_weights") or complex_constant(1, "key_weights")
        self._value_weights = given.get("value_weights") or complex_constant(1, "value_weights")
        self._context, self._keys, self._values = (given.get(name) for name in rows)
        self._scale = read_scale(scale, self.size, symbols)
        self.maps = _maps(self._coefficients, self.size)

    def __repr__(self) -> str:
        return f"<MobiusHead of size {self.size}, score {self.score!r}>"

    @on_any_input
    def __call__(self, x: Any) -> Any:
        """The output for one token ``x`` of shape ``(..., 2d)``: its real parts, then its imaginary parts."""
        output = self._output(*self._for_one_token(x))[..., 0, :]
        bounds = (partial(bound, self) for bound in (MobiusHead.hull_bound, MobiusHead.rank_bound))
        return output.bounded(StatedBounds(*bounds)) if x.ndim == 1 else output

    @on_any_input
    def weights(self, x: Any) -> Any:
        """One token's weights $a_j$: shape ``(..., n)``, or ``(..., 2, n)`` under the rule "separate".

        >>> MobiusHead(2, "i", 1, 3, context=[[1], ["i"]]).weights([0, 0]).round(3)
        array([0.368, 0.264, 0.368])
        """
        return _joined([part[..., 0, :] for part in self._for_one_token(x)[0]], axis=-2)

    def forward(self, tokens: Any, positions: Any, *, causal: bool = False) -> Any:
        """The outputs $y = AV$ of a sequence that attends to itself, or to the head's fixed keys.

        Parameters
        ----------
        tokens, positions : real arrays of shape (..., n, d)
            The sequence and its position embeddings. It takes the place of ``context``.
        causal : bool
            Let each token see only itself and the tokens before it.

        Returns
        -------
        array of shape (..., n, 2d), or (..., n, 2e) with fixed values

        Examples
        --------
        >>> MobiusHead(2, "i", 1, 3).forward([[1], [0]], [[0], [1]], causal=True)[0]
        array([1., 0.])
        """
        return call_on_any(lambda x, p: self._output(*self._for_sequence(x, p, causal)), tokens, positions)

    def pattern(self, tokens: Any, positions: Any, *, causal: bool = False) -> Any:
        """The weights $A$ of `forward`: shape ``(..., n, n)``, or ``(..., 2, n, n)`` under "separate".

        >>> MobiusHead(2, "i", 1, 3).pattern([[1], [0]], [[0], [1]], causal=True).round(3)
        array([[1.   , 0.   ],
               [0.769, 0.231]])
        """
        return call_on_any(
            lambda x, p: _joined(self._for_sequence(x, p, causal)[0], axis=-3), tokens, positions
        )

    def hull_bound(self, parameters: Mapping[Any, Any]) -> int | None:
        r"""A bound on $\dim \operatorname{aff}\{y(\rho)\}$ where the values are fixed, and otherwise None.

        >>> MobiusHead(2, "i", 1, 3, keys=[[1], ["i"]], values=[[1], ["i"]]).hull_bound({})
        1
        """
        if self._values is None:
            return None
        return span_bound(self._values, parameters, affine=True, over_complex=self.score == "separate")

    def rank_bound(self, parameters: Mapping[Any, Any]) -> int | None:
        r"""A bound on $\operatorname{rank} \partial y / \partial \rho$: fixed keys see only part of a query.

        >>> head = MobiusHead(2, "i", 1, 3, keys=[[0], [1], [2]], values=[[0], [1], ["i"]])
        >>> head.rank_bound({}), head.hull_bound({})
        (1, 2)
        """
        bounds = [self.hull_bound(parameters)]
        if self._keys is not None:
            affine = self.score != "modulus"
            seen = span_bound(self._keys, parameters, affine=affine, over_complex=self.score != "real")
            bounds.append(seen if affine else max(seen - 1, 0))  # A modulus misses the overall phase.
        return min((bound for bound in bounds if bound is not None), default=None)

    def _for_one_token(self, x: Traced) -> tuple[list[Traced], list[_Memory]]:
        check_input(x, 2 * self.size, "the token", "the real and imaginary parts of ρ")
        rho = Pair(x[..., None, : self.size], x[..., None, self.size :])
        memories = [self._memory(rho)]
        if self._context is not None:
            memories.insert(0, self._memory(self._context.like(x), is_zero_constant(self._context)))
        return self._weights(rho, memories, causal=False), memories

    def _for_sequence(
        self, tokens: Traced, positions: Traced, causal: bool
    ) -> tuple[list[Traced], list[_Memory]]:
        require_tokens(tokens, "tokens", self.size)
        require_tokens(positions, "positions", self.size)
        if positions.shape != tokens.shape[-positions.ndim :]:
            raise GeomattnError(
                f"positions has shape {positions.shape}, but must end as tokens does, {tokens.shape}."
            )
        if causal and self._keys is not None:
            raise GeomattnError("causal has no meaning for a head with fixed keys. Leave it out.")
        rho = Pair(tokens, positions.broadcast_to(tokens.shape))
        memories = [self._memory(rho)]
        return self._weights(rho, memories, causal=causal), memories

    def _memory(self, rho: Pair, zero: Any = False) -> _Memory:
        """What the tokens ρ offer to attend to. ``zero`` marks entries of ρ that are known to be 0."""
        if self._keys is not None and self._values is not None:
            keys, values, zero = (
                self._keys.like(rho.real),
                self._values.like(rho.real),
                is_zero_constant(self._keys),
            )
        else:
            keys, values = rho * self._key_weights, rho * self._value_weights
            zero = zero | is_zero_constant(self._key_weights)
        return _Memory(keys, values, np.all(np.broadcast_to(zero, keys.shape[-2:]), axis=-1))

    def _weights(self, rho: Pair, memories: list[_Memory], *, causal: bool) -> list[Traced]:
        """The real weights, followed by the imaginary ones if the rule has any."""
        a, b, c, d = self._coefficients
        query = (rho * a + b) / _off_the_pole(rho, c, d)
        keys = [Pair(m.keys.real.swapaxes(-1, -2), m.keys.imag.swapaxes(-1, -2)) for m in memories]
        scores = [ops.concatenate([query.real @ k.real - query.imag @ k.imag for k in keys], -1)]
        if self.score != "real":
            scores.append(ops.concatenate([query.real @ k.imag + query.imag @ k.real for k in keys], -1))
        if self.score == "modulus":
            scores = [_modulus(Pair(*scores), np.concatenate([memory.silent for memory in memories]))]
        return [softmax_rows(part * self._scale, causal=causal) for part in scores]

    def _output(self, weights: list[Traced], memories: list[_Memory]) -> Traced:
        values = [memory.values for memory in memories]
        y, *rest = (Pair(mix(a, [v.real for v in values]), mix(a, [v.imag for v in values])) for a in weights)
        if rest:
            y = y + Pair(-rest[0].imag, rest[0].real)
        return ops.concatenate([y.real, y.imag], -1)


def require_score_rule(score: Any) -> None:
    if not isinstance(score, str) or score not in SCORE_RULES:
        raise GeomattnError(
            f"score {score!r} is not a rule for a real score. {suggestion(score, SCORE_RULES)}"
        )


def _joined(parts: list[Traced], axis: int) -> Traced:
    return parts[0] if len(parts) == 1 else ops.stack(parts, axis)


def _modulus(scores: Pair, silent: np.ndarray) -> Traced:
    squared = scores.real * scores.real + scores.imag * scores.imag
    if not silent.any():
        return ops.sqrt(squared)
    # A zero key scores 0 for every query, which is smooth although the square root is not.
    return ops.sqrt(squared + silent.astype(float)) * (~silent).astype(float)


def _off_the_pole(rho: Pair, c: Pair, d: Pair) -> Pair:
    """cρ + d. On the pole it is NaN for floats and an error for symbols; the engine checks its own."""
    denominator = rho * c + d
    real, imag = denominator.real.known_value, denominator.imag.known_value
    if real is None or imag is None:
        return denominator
    if real.dtype == object and (index := first_index(np.vectorize(_is_origin)(real, imag))) is not None:
        raise GeomattnError(
            f"the query is singular: in dimension {index[-1]} it lies on the pole −d/c of the Möbius map. "
            "Choose another point."
        )
    if real.dtype == object:
        return denominator
    # Near the pole |cρ| is |d|, so this is the rounding error of the sum.
    offset = d.like(rho.real)
    singular = np.hypot(real, imag) <= 4 * EPSILON * np.hypot(
        offset.real.known_value, offset.imag.known_value
    )
    if (index := first_index(singular)) is None:
        return denominator
    at = complex(rho.real.known_value[index], rho.imag.known_value[index])
    warnings.warn(
        f"{singular.any(axis=-1).sum()} of {singular[..., 0].size} queries are singular, and give NaN: they "
        f"lie on the pole −d/c of the Möbius map. The first has ρ = {at} in dimension {index[-1]}.",
        SingularPointWarning,
        stacklevel=2,
    )
    with np.errstate(all="ignore"):
        return Pair(denominator.real + 0 / rho.real.like(~singular), denominator.imag)


def _is_origin(real: sympy.Expr, imag: sympy.Expr) -> bool:
    return vanishes(plain(real)) and vanishes(plain(imag))


def _require_one_source(per_token: dict[str, Any], fixed: dict[str, Any]) -> None:
    missing = [name for name, value in fixed.items() if value is None]
    if len(missing) == 1:
        raise GeomattnError(f"keys and values go together, but {missing[0]} is missing.")
    if not missing and (unused := [name for name, value in per_token.items() if value is not None]):
        raise GeomattnError(f"{unused[0]} has no effect beside fixed keys and values. Give one or the other.")


def _common_size(given: dict[str, Pair]) -> int:
    sizes = {}
    for name, pair in given.items():
        if name in ("context", "keys", "values"):
            if len(pair.shape) != 2:
                raise GeomattnError(f"{name} must be a matrix, a row to a token, but has shape {pair.shape}.")
        elif len(pair.shape) > 1:
            raise GeomattnError(
                f"{name} must be one number, or one for each dimension, but has shape {pair.shape}."
            )
        if pair.shape and name != "values":
            sizes[name] = pair.shape[-1]
    if len(set(sizes.values())) > 1:
        found = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise GeomattnError(f"the arguments must agree on the number of dimensions, but {found}.")
    if "keys" in given and (rows := given["keys"].shape[0]) != given["values"].shape[0]:
        raise GeomattnError(
            f"keys has {rows} rows and values has {given['values'].shape[0]}; they must agree."
        )
    return next(iter(sizes.values()), 1)


def _maps(coefficients: Sequence[Pair], size: int) -> tuple[MobiusMap, ...]:
    columns = [np.broadcast_to(pair.real.exact + sympy.I * pair.imag.exact, size) for pair in coefficients]
    maps = []
    for dimension, entries in enumerate(zip(*columns)):
        try:
            maps.append(MobiusMap(*entries))
        except GeomattnError as error:
            raise GeomattnError(f"in dimension {dimension}, {error}") from None
    return tuple(maps)
