"""The cost of three heads, counted by running each on numbers that count. Registered with `mobius`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from geomattn.attention.mobius import MobiusHead, attention_cost
from geomattn.attention.mobius.pairs import Pair
from geomattn.attention.transport import TransportHead
from geomattn.derive import Equation, Table, prose
from geomattn.theorems.claims.mobius_maps import REVIEWERS
from geomattn.theorems.proof import Proof
from geomattn.theorems.result import SETTLING_CASE
from geomattn.theorems.theorem import Theorem

_DOT_PRODUCT = {"standard": "flat", "rope": "rope"}
_HEADS = {
    "standard": "Standard",
    "rope": "RoPE",
    "real": "Möbius, real",
    "modulus": "Möbius, modulus",
    "separate": "Möbius, separate",
}


@dataclass
class _Counted:
    """A float that adds each of its products and quotients to a shared tally."""

    value: float
    tally: list[int]

    def _free(self, value: float) -> _Counted:
        return _Counted(value, self.tally)

    def _paid(self, value: float) -> _Counted:
        self.tally[0] += 1
        return self._free(value)

    def __float__(self) -> float:
        return float(self.value)

    def __neg__(self) -> _Counted:
        return self._free(-self.value)

    def __add__(self, other: Any) -> _Counted:
        return self._free(self.value + float(other))

    def __sub__(self, other: Any) -> _Counted:
        return self._free(self.value - float(other))

    def __mul__(self, other: Any) -> _Counted:
        return self._paid(self.value * float(other))

    def __truediv__(self, other: Any) -> _Counted:
        return self._paid(self.value / float(other))

    def exp(self) -> _Counted:
        return self._free(math.exp(self.value))

    def sqrt(self) -> _Counted:
        return self._free(math.sqrt(self.value))


def _softmax(scores: np.ndarray, size: int) -> np.ndarray:
    exponentials = np.exp(scores * size**-0.5)
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def _dot_product_head(name: str, tokens: np.ndarray, weights: np.ndarray) -> np.ndarray:
    count, size = tokens.shape
    queries, keys, values = (tokens @ matrix for matrix in weights)
    if name == "rope":
        angles = np.outer(np.arange(count), 10000.0 ** (-np.arange(0, size, 2) / size))
        turned = (Pair(*np.hsplit(x, 2)) * Pair(np.cos(angles), np.sin(angles)) for x in (queries, keys))
        queries, keys = (np.hstack([pair.real, pair.imag]) for pair in turned)
    return _softmax(queries @ keys.T, size) @ values


def _mobius_head(rule: str, rho: Pair, weights: np.ndarray) -> np.ndarray:
    a, b, c, d, w, w_value = (Pair(*parts) for parts in weights)
    query, key, value, size = (rho * a + b) / (rho * c + d), rho * w, rho * w_value, rho.shape[-1]
    scores = query.real @ key.real.T - query.imag @ key.imag.T
    if rule != "real":
        imaginary = query.real @ key.imag.T + query.imag @ key.real.T
    if rule == "modulus":
        scores = np.sqrt(scores * scores + imaginary * imaginary)
    output = _softmax(scores, size) @ np.hstack([value.real, value.imag])
    if rule == "separate":
        output = output + _softmax(imaginary, size) @ np.hstack([-value.imag, value.real])
    return output


def _instance(random: np.random.Generator, name: str, count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Tokens with their positions, and a head's real parameters."""
    inputs = random.uniform(-1, 1, size=(2, count, size))
    if name in _DOT_PRODUCT:
        return inputs, random.uniform(-1, 1, size=(3, size, size))
    weights = random.uniform(-1, 1, size=(6, 2, size))
    weights[3] += 3  # A large d keeps the pole away.
    return inputs, weights


def _counted_forward(name: str, inputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
    tally = [0]
    tokens, positions = np.frompyfunc(lambda value: _Counted(value, tally), 1, 1)(inputs)
    if name in _DOT_PRODUCT:
        return _dot_product_head(name, tokens, weights).astype(float), tally[0]
    return _mobius_head(name, Pair(tokens, positions), weights).astype(float), tally[0]


def _forward(name: str, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if name in _DOT_PRODUCT:
        return TransportHead(*weights, transport=_DOT_PRODUCT[name]).forward(inputs[0])
    a, b, c, d, w, w_value = weights[:, 0] + 1j * weights[:, 1]
    return MobiusHead(a, b, c, d, key_weights=w, value_weights=w_value, score=name).forward(*inputs)


def _claimed(name: str, count: Any, size: Any) -> tuple[Any, Any]:
    if name in _DOT_PRODUCT:
        return attention_cost(count, size)[name]
    return attention_cost(count, size, score=name)["mobius"]


def _tally(name: str, run: str, count: int, size: int) -> tuple[int, int]:
    inputs, weights = _instance(np.random.default_rng(0), name, count, size)
    return weights.size, _counted_forward(run, inputs, weights)[1]


def _fit(values: Any, places: tuple[int, ...], variable: sympy.Symbol) -> sympy.Expr:
    return sympy.expand(sympy.interpolate(list(zip(places, values)), variable))


def _cost(proof: Proof, *, runs: Any = tuple(_HEADS)) -> None:
    n, d = sympy.symbols("n d", positive=True, integer=True)
    counts, sizes, covers = (1, 2, 3), (2, 4, 6), "n ≤ 3 and d = 2, 4, 6"
    totals = {}
    for (name, title), run in zip(_HEADS.items(), runs):
        # No step of a head depends on its numbers, so any instance gives its count.
        tallies = np.array([[_tally(name, run, count, size) for size in sizes] for count in counts])
        # A count has degree at most 2 in n and in d, so a grid of three by three determines it.
        fitted = [
            _fit([_fit(row, sizes, d) for row in table], counts, n) for table in np.moveaxis(tallies, -1, 0)
        ]
        proof.equal(f"{title}: the counts", fitted, list(_claimed(name, n, d)), covers=covers)
        totals[name] = fitted[1]
    leading = {name: sympy.Poly(total, n).LC().coeff(d) for name, total in totals.items()}
    ratios = [leading[name] / leading["standard"] for name in _HEADS]
    proof.equal("the terms in n²d are as 1, 1, 2, 3 and 4", ratios, [1, 1, 2, 3, 4], covers=SETTLING_CASE)
    for (name, title), run in zip(_HEADS.items(), runs):
        inputs, weights = _instance(proof.random, name, 3, 6)
        output, _ = _counted_forward(run, inputs, weights)
        proof.close(f"{title}: the counted run is the head", output, _forward(name, inputs, weights))
    rows = [[title, *_claimed(name, n, d), _claimed(name, 1024, 64)[1]] for name, title in _HEADS.items()]
    proof.explain(
        prose(
            "Run each head on $n$ tokens of size $d$, and count real multiplications. A division counts as "
            "one. Additions, exponentials, roots and RoPE's tables are free. A complex product takes 4 and "
            "a complex quotient 8, so $Q$, $K$ and $V$ take $24nd$ in a Möbius head, against $3nd^2$ in a "
            "standard one."
        ),
        table=Table(["Head", "Parameters", "Multiplications", prose("$n = 1024$, $d = 64$")], rows),
        heading="The counts",
    )
    excess = _claimed("real", n, d)[1] - _claimed("standard", n, d)[1]
    proof.explain(
        prose(
            "Subtract the first row from the third. The Möbius head takes more exactly when $2n + 24 > 3d$."
        ),
        equations=[Equation(excess, n * d * (2 * n + 24 - 3 * d))],
    )


THEOREMS = (
    Theorem(
        "mobius-cost",
        "A Möbius head of size d has 12d real parameters, where a standard or a RoPE head has 3d². On "
        "many tokens n it takes twice their multiplications under the rule of the real part, three times "
        "under the modulus, and four times under separate softmaxes, to leading order in n and d.",
        _cost,
        hypotheses=["A token has the head's size. A Möbius head of size d reads and writes 2d real numbers."],
        source=REVIEWERS,
        title="What does Möbius attention cost?",
    ),
)
