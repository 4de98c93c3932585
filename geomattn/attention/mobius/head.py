"""The Möbius attention head: one map over real pairs, for symbols, numbers and traced arrays."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import sympy

from geomattn import ops
from geomattn.arrays import EPSILON
from geomattn.attention.base_head import BaseHead, Layer
from geomattn.attention.mobius.map import MobiusMap
from geomattn.attention.mobius.pairs import Pair, complex_constant, is_zero_constant, span_bound
from geomattn.attention.sequence import key_tokens, mix, require_tokens
from geomattn.errors import GeomattnError, SingularPointWarning, suggestion
from geomattn.exact.atoms import plain
from geomattn.exact.zero import vanishes
from geomattn.geometry.maps import symbols_in
from geomattn.numeric.direct import call_on_any
from geomattn.program.constant import Constant, first_index
from geomattn.program.steps import Parameters, StatedBounds
from geomattn.program.traced import Traced

SCORE_RULES = ("real", "modulus", "separate")
_OUTPUTS = ("concatenate", "sum")


class MobiusHead(BaseHead):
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
        How the complex score $S = QK^\top$ becomes weights: a softmax of
        $\operatorname{Re} S$; of $|S|$; or of each part, giving the complex weights
        $\operatorname{softmax}(\operatorname{Re} S) + i \operatorname{softmax}(\operatorname{Im} S)$.
        The rule is a choice that this project makes. Under "separate", `weights` has shape ``(..., 2, n)``.
    conjugate : bool
        True conjugates the keys in the score, $S = Q \bar K^\top$.
    output : {"concatenate", "sum"}
        Whether the head gives $(\operatorname{Re} y, \operatorname{Im} y)$, or
        $\operatorname{Re} y + \operatorname{Im} y$, which has half as many entries. A gate comes after this.
    scale : number, str or SymPy expression, optional
        $1/\sqrt{d}$ by default.
    mask : array of booleans, optional
        True for each key that may be attended: the fixed ones, or the context's and then the token's own.
    norm, gate, gate_bias, gate_strength
        As for `SelfAttention`, on real numbers: the $2d$ of each token, and those of the output.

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

    _INPUT = "the token", "the real and imaginary parts of ρ"

    def __init__(
        self,
        a: object,
        b: object,
        c: object,
        d: object,
        *,
        context: object = None,
        key_weights: object = None,
        value_weights: object = None,
        keys: object = None,
        values: object = None,
        score: str = "real",
        conjugate: bool = False,
        output: str = "concatenate",
        scale: object = None,
        mask: object = None,
        norm: Layer | None = None,
        gate: object = None,
        gate_bias: object = None,
        gate_strength: object = None,
    ) -> None:
        require_score_rule(score)
        if not isinstance(conjugate, bool | np.bool_):
            raise GeomattnError(f"conjugate must be True or False, but is {conjugate!r:.60}.")
        if not isinstance(output, str) or output not in _OUTPUTS:
            raise GeomattnError(f"output {output!r:.60} is not known. {suggestion(output, _OUTPUTS)}")
        self.score, self._conjugates, self._adds_parts = score, conjugate, output == "sum"
        per_token = {"context": context, "key_weights": key_weights, "value_weights": value_weights}
        _require_one_source(per_token, {"keys": keys, "values": values})
        vectors = {"a": a, "b": b, "c": c, "d": d, "key_weights": key_weights, "value_weights": value_weights}
        rows = {"context": context, "keys": keys, "values": values}
        entries = {name: x for name, x in (vectors | rows).items() if x is not None or name in "abcd"}
        symbols = symbols_in(*entries.values(), scale, gate, gate_bias, gate_strength)
        given = {name: complex_constant(x, name, symbols) for name, x in entries.items()}
        self.size = _common_size(given)
        self._coefficients = [given[name] for name in "abcd"]
        self._key_weights = given.get("key_weights") or complex_constant(1, "key_weights")
        self._value_weights = given.get("value_weights") or complex_constant(1, "value_weights")
        tokens, self._keys, self._values = (given.get(name) for name in rows)
        value_size = self.size if self._values is None else self._values.shape[1]
        super().__init__(
            symbols,
            inputs=2 * self.size,
            outputs=value_size if self._adds_parts else 2 * value_size,
            key_size=self.size,
            fixed_keys=None if self._keys is None else self._keys.shape[0],
            context=None if tokens is None else _as_real_rows(tokens),
            scale=scale,
            mask=mask,
            norm=norm,
            gate=gate,
            gate_bias=gate_bias,
            gate_strength=gate_strength,
        )
        self.maps = _maps(self._coefficients, self.size)

    def __repr__(self) -> str:
        return f"<MobiusHead of size {self.size}, score {self.score!r}>"

    def forward(
        self, tokens: object, positions: object, *, mask: object = None, causal: bool = False
    ) -> np.ndarray:
        """The outputs $y = AV$ of a sequence that attends to itself, or to the head's fixed keys.

        Parameters
        ----------
        tokens, positions : real arrays of shape (..., n, d)
            The sequence and its position embeddings. It takes the place of ``context``.
        mask : array of shape (n,) or (..., n, n), optional
            True where a key may be attended. By default the head's own.
        causal : bool
            Let each token see only itself and the tokens before it.

        Returns
        -------
        array of shape (..., n, 2d), or (..., n, 2e) with fixed values; half as wide under ``output="sum"``

        Examples
        --------
        >>> MobiusHead(2, "i", 1, 3).forward([[1], [0]], [[0], [1]], causal=True)[0]
        array([1., 0.])
        """

        def outputs(x: Traced, p: Traced) -> Traced:
            rows = self._embedded(x, p)
            values = self._values or self._complex(rows) * self._value_weights
            parts = _mixed(self._among(rows, mask, causal), [values.like(rows)])
            return self._gated(rows, self._combined(parts))

        return call_on_any(outputs, tokens, positions)

    def pattern(
        self, tokens: object, positions: object, *, mask: object = None, causal: bool = False
    ) -> np.ndarray:
        """The weights $A$ of `forward`: shape ``(..., n, n)``, or ``(..., 2, n, n)`` under "separate".

        >>> MobiusHead(2, "i", 1, 3).pattern([[1], [0]], [[0], [1]], causal=True).round(3)
        array([[1.   , 0.   ],
               [0.769, 0.231]])
        """
        return call_on_any(
            lambda x, p: _joined(self._among(self._embedded(x, p), mask, causal), axis=-3), tokens, positions
        )

    def hull_bound(self, parameters: Parameters) -> int | None:
        r"""A bound on $\dim \operatorname{aff}\{y(\rho)\}$ where the values are fixed, and otherwise None.

        >>> MobiusHead(2, "i", 1, 3, keys=[[1], ["i"]], values=[[1], ["i"]]).hull_bound({})
        1
        """
        return None if self._values is None else super().hull_bound(parameters)

    def rank_bound(self, parameters: Parameters) -> int | None:
        r"""A bound on $\operatorname{rank} \partial y / \partial \rho$ if the keys are fixed, else None.

        >>> head = MobiusHead(2, "i", 1, 3, keys=[[0], [1], [2]], values=[[0], [1], ["i"]])
        >>> head.rank_bound({}), head.hull_bound({})
        (1, 2)
        """
        return None if self._keys is None else super().rank_bound(parameters)

    def _complex(self, rows: Traced) -> Pair:
        return Pair(rows[..., : self.size], rows[..., self.size :])

    def _weights(self, token: Traced, context: Traced | None) -> Traced:
        fixed = None if self._keys is None else _attended(self._keys, self._mask)
        runs = [fixed.like(token)] if fixed else map(self._complex, key_tokens(token, context, self._mask))
        scores = self._scores(token[..., None, :], list(runs))
        weights = _joined([ops.softmax(part[..., 0, :]) for part in scores], axis=-2)
        if fixed and token.ndim == 1:
            return weights.bounded(StatedBounds(rank=partial(_seen_by_keys, fixed, self.score)))
        return weights

    def _mix(self, weights: Traced, token: Traced, context: Traced | None, attended: np.ndarray) -> Traced:
        return self._combined(self._output_parts(weights, token, context, attended))

    def _combined(self, parts: Traced) -> Traced:
        """The output, from (Re y, Im y)."""
        half = parts.shape[-1] // 2
        return parts[..., :half] + parts[..., half:] if self._adds_parts else parts

    def _output_parts(
        self, weights: Traced, token: Traced, context: Traced | None, attended: np.ndarray
    ) -> Traced:
        is_complex = self.score == "separate"
        parts = [weights[..., :1, :], weights[..., 1:, :]] if is_complex else [weights[..., None, :]]
        if self._values is None:
            runs = key_tokens(token, context, attended)
            return _mixed(parts, [self._complex(rows) * self._value_weights for rows in runs])[..., 0, :]
        values = _attended(self._values, attended)
        output = _mixed(parts, [values.like(token)])[..., 0, :]
        if token.ndim > 1 or not self._has_own_weights:
            return output
        return output.bounded(StatedBounds(partial(span_bound, values, affine=True, over_complex=is_complex)))

    def _embedded(self, tokens: Traced, positions: Traced) -> Traced:
        """A sequence as normed rows (Re ρ, Im ρ)."""
        require_tokens(tokens.shape, "tokens", self.size)
        require_tokens(positions.shape, "positions", self.size)
        if positions.shape != tokens.shape[-positions.ndim :]:
            raise GeomattnError(
                f"positions has shape {positions.shape}, but must end as tokens does, {tokens.shape}."
            )
        return self._normed(ops.concatenate([tokens, positions.broadcast_to(tokens.shape)], -1))

    def _among(self, rows: Traced, mask: object, causal: bool) -> list[Traced]:
        """The weights of a sequence, in the parts of `_scores`."""
        if causal and self._keys is not None:
            raise GeomattnError("causal has no meaning for a head with fixed keys. Leave it out.")
        scores = self._scores(rows, [self._keys.like(rows) if self._keys else self._complex(rows)])
        return [self._pattern(part, mask, causal) for part in scores]

    def _scores(self, rows: Traced, runs: list[Pair]) -> list[Traced]:
        """Scaled scores on the fixed keys or on runs of ρ: real ones, then any imaginary ones."""
        (a, b, c, d), rho = self._coefficients, self._complex(rows)
        query = (rho * a + b) / _off_the_pole(rho, c, d)
        keys = runs if self._keys else [run * self._key_weights for run in runs]
        keys = [Pair(run.real.mT, -run.imag.mT if self._conjugates else run.imag.mT) for run in keys]
        scores = [ops.concatenate([query.real @ k.real - query.imag @ k.imag for k in keys], -1)]
        if self.score != "real":
            scores.append(ops.concatenate([query.real @ k.imag + query.imag @ k.real for k in keys], -1))
        if self.score == "modulus":
            scores = [_modulus(Pair(*scores), np.concatenate([self._silent(run) for run in runs]))]
        return [part * self._scale for part in scores]

    def _silent(self, run: Pair) -> np.ndarray:
        """Which keys of a run are 0 whatever the input."""
        zero, fixed = is_zero_constant(self._key_weights), Pair(run.real.constant, run.imag.constant)
        if fixed.real is not None and fixed.imag is not None:
            zero = zero | is_zero_constant(fixed)
        return np.asarray(np.broadcast_to(zero, run.shape).all(axis=(*range(len(run.shape) - 2), -1)))


def require_score_rule(score: object) -> None:
    if not isinstance(score, str) or score not in SCORE_RULES:
        raise GeomattnError(
            f"score {score!r} is not a rule for a real score. {suggestion(score, SCORE_RULES)}"
        )


def _as_real_rows(rho: Pair) -> Constant:
    return Constant(np.hstack([rho.real.entries, rho.imag.entries]), rho.real.name)


def _attended(rows: Pair, mask: np.ndarray) -> Pair:
    return rows if mask.all() else rows[mask]


def _seen_by_keys(keys: Pair, score: str, parameters: Parameters) -> int:
    """A bound on the rank of the weights: fixed keys see only the part of a query in their span."""
    seen = span_bound(keys, parameters, affine=score != "modulus", over_complex=score != "real")
    return max(seen - 1, 0) if score == "modulus" else seen  # a modulus misses the overall phase


def _mixed(weights: list[Traced], values: list[Pair]) -> Traced:
    """(Re y, Im y), for real weights that may be followed by imaginary ones."""
    y, *rest = (Pair(mix(a, [v.real for v in values]), mix(a, [v.imag for v in values])) for a in weights)
    if rest:
        y = y + Pair(-rest[0].imag, rest[0].real)
    return ops.concatenate([y.real, y.imag], -1)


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


def _require_one_source(per_token: dict[str, object], fixed: dict[str, object]) -> None:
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
