"""A rule for each primitive on dense jets. The costly ones are written out, with few passes over memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from geomattn.numeric import run
from geomattn.numeric.dense.noise import CLEARANCE, stray, summing, trusted
from geomattn.numeric.dense.shadows import LEADING, Shadowed, Shadows, pairs, widened
from geomattn.numeric.functions import function
from geomattn.numeric.jet import Jet
from geomattn.program.steps import Primitive, Step

# The data of a value and of its derivatives, as far as they are not zero.
Parts = list[np.ndarray]

# Below this a sigmoid is far smaller than the noise that stands for underflow.
_LOWEST_GATE = -700.0


def dense_jet(arithmetic: Shadows, order: int, parts: Sequence[np.ndarray]) -> Jet:
    return Jet(arithmetic, order, {(0,) * k: Shadowed(arithmetic, data, k) for k, data in enumerate(parts)})


def parts_of(jet: Jet) -> Parts:
    return [jet.parts[(0,) * degree].data for degree in range(len(jet.parts))]


def _shadows(jet: Jet) -> Shadows:
    return cast(Shadows, jet.arithmetic)


def _plus(total: np.ndarray, term: np.ndarray) -> np.ndarray:
    """In the place of ``total``, a new array, if that is large enough."""
    return np.add(total, term, out=total if total.size >= term.size else None)


def _multiply(step: Step, left: Jet, right: Jet) -> Jet:
    if len(left.parts) == 1 or len(right.parts) == 1:
        return left * right
    noise = _shadows(left).noise
    u, v = ([widened(data, LEADING + len(step.shape)) for data in parts_of(x)] for x in (left, right))
    parts = [noise(u[0] * v[0]), noise(_plus(u[1] * v[0], u[0] * v[1]))]
    if left.order == 2:
        second = _plus(pairs(u[1], v[1]), pairs(v[1], u[1]))
        for one, other in ((u, v), (v, u)):
            second = _plus(second, one[2] * other[0]) if len(one) > 2 else second
        parts.append(noise(second))
    return dense_jet(_shadows(left), left.order, parts)


def _chain_rule(x: Jet, slopes: Parts) -> Jet:
    """f(x), from f and its derivatives at the value of x."""
    noise, inner = _shadows(x).noise, parts_of(x)
    parts = [slopes[0], noise(slopes[1] * inner[1])]
    if x.order == 2:
        second = pairs(slopes[2] * inner[1], inner[1])
        parts.append(noise(_plus(second, slopes[1] * inner[2]) if len(inner) > 2 else second))
    return dense_jet(_shadows(x), x.order, parts)


def _sigmoid(arithmetic: Shadows, x: np.ndarray) -> Parts:
    """One exponential gives σ(x) and σ(−x), neither by a subtraction."""
    odds = np.exp(-np.maximum(x, _LOWEST_GATE))
    gate = 1 / (1 + odds)
    rest = arithmetic.noise(odds * gate, may_underflow=True)
    gate = trusted(arithmetic.noise(gate, may_underflow=True), x, 1.0)
    slope = gate * rest
    return [gate, slope, slope * (rest - gate)]


def _function(step: Step, x: Jet) -> Jet:
    arithmetic, name = _shadows(x), step.option
    if len(x.parts) == 1 or function(name).derivative is None:
        return x.apply(name)
    if name == "sigmoid":
        return _chain_rule(x, _sigmoid(arithmetic, x.value.data))
    alone = Jet(arithmetic, x.order, {(): x.value, (0,): arithmetic.full(x.shape, 1)})
    return _chain_rule(x, parts_of(alone.apply(name)))


def _total(data: np.ndarray) -> np.ndarray:
    """Along the last axis, which stays. BLAS sums short rows far faster than NumPy does."""
    length = data.shape[-1]
    return (data.reshape(-1, length) @ np.ones(length, data.dtype)).reshape(*data.shape[:-1], 1)


def _softmax(step: Step, logits: Jet) -> Jet:
    """With d = ∂l − E ∂l and q = p (d_a d_b + ∂_a∂_b l): ∂p = p d, and ∂_a∂_b p = q − p Σ q."""
    arithmetic, (axis, mask) = _shadows(logits), step.option
    noise, inner = arithmetic.noise, parts_of(logits)
    if mask is not None:
        inner = [np.where(mask, data, 0 if degree else -np.inf) for degree, data in enumerate(inner)]
    value, *derivatives = (data.swapaxes(LEADING + axis, -1) for data in inner)
    roundings = summing(value.shape[-1])
    leader = value[:1].argmax(axis=-1, keepdims=True)
    gaps = noise(value - np.take_along_axis(value[:1], leader, axis=-1))
    weights = np.exp(gaps)
    # A logit far below the largest may be far off, and its weight is still nothing.
    if (is_vague := stray(gaps) * CLEARANCE >= 1 - gaps[0]).any():
        weights[:, is_vague] = np.nan
    weights *= noise(1 / _total(weights), roundings)
    parts = [weights := noise(weights)]
    if arithmetic.careful:
        derivatives = [arithmetic.relative(data, leader) for data in derivatives]
    if derivatives:
        offsets = derivatives[0] - noise(np.vecdot(derivatives[0], weights), roundings)[..., None]
        parts.append(noise(weights * offsets))
        if logits.order == 2:
            second = pairs(parts[1], offsets)
            if len(derivatives) > 1:
                second += weights * derivatives[1]
            second -= weights * noise(_total(second), roundings)
            parts.append(noise(second))
    return dense_jet(arithmetic, logits.order, [data.swapaxes(LEADING + axis, -1) for data in parts])


RULES: dict[Primitive, Callable[..., Jet]] = run.RULES | {
    Primitive.MULTIPLY: _multiply,
    Primitive.FUNCTION: _function,
    Primitive.SOFTMAX: _softmax,
}
