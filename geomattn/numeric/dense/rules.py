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
    # Below this a sigmoid is far smaller than the noise that stands for underflow.
    lowest = 0.98 * np.log(np.finfo(x.dtype).tiny)
    odds = np.exp(-np.maximum(x, lowest))
    gate = 1 / (1 + odds)
    rest = arithmetic.noise(odds * gate, may_underflow=True)
    gate = trusted(arithmetic.noise(gate, may_underflow=True), x, 1.0)
    slope = gate * rest
    return [gate, slope, slope * (rest - gate)]


def _slopes(name: str, x: Jet) -> Parts:
    """A function and its derivatives at the value of x."""
    arithmetic = _shadows(x)
    if name == "sigmoid":
        return _sigmoid(arithmetic, x.value.data)
    return parts_of(Jet(arithmetic, x.order, {(): x.value, (0,): arithmetic.full(x.shape, 1)}).apply(name))


def _function(step: Step, x: Jet) -> Jet:
    if len(x.parts) == 1 or function(step.option).derivative is None:
        return x.apply(step.option)
    return _chain_rule(x, _slopes(step.option, x))


def _gated(step: Step, x: Jet, other: Jet) -> Jet:
    """f(x) times another array of its shape, without the second derivatives of f(x)."""
    if x.order < 2 or len(x.parts) == 1 or len(other.parts) == 1:
        return _multiply(step, _function(step, x), other)
    noise, z, u, f = _shadows(x).noise, parts_of(x), parts_of(other), _slopes(step.option, x)
    moves = noise(f[1] * z[1])
    second = _plus(pairs(u[1], moves), pairs(z[1], _plus(f[1] * u[1], u[0] * f[2] * z[1])))
    second = _plus(second, f[0] * u[2]) if len(u) > 2 else second
    second = _plus(second, u[0] * f[1] * z[2]) if len(z) > 2 else second
    parts = [u[0] * f[0], _plus(u[1] * f[0], u[0] * moves), second]
    return dense_jet(_shadows(x), 2, list(map(noise, parts)))


def _total(data: np.ndarray) -> np.ndarray:
    """Along the last axis, which stays. BLAS sums short rows far faster than NumPy does."""
    length = data.shape[-1]
    return (data.reshape(-1, length) @ np.ones(length, data.dtype)).reshape(*data.shape[:-1], 1)


def _softmax(step: Step, logits: Jet, matrix: Jet | None = None) -> Jet:
    """With d = ∂l − E ∂l and q = p (d_a d_b + ∂_a∂_b l): ∂p = p d, and ∂_a∂_b p = q − p Σ q.

    Given a constant matrix, the weights times it: then p Σ q is taken off after the product.
    """
    arithmetic, (axis, mask) = _shadows(logits), step.option
    noise, inner = arithmetic.noise, parts_of(logits)
    if mask is not None:
        inner = [np.where(mask, data, 0 if degree else -np.inf) for degree, data in enumerate(inner)]
    value, *derivatives = (data.swapaxes(LEADING + axis, -1) for data in inner)
    roundings = summing(value.shape[-1])
    leader = value[:1].argmax(axis=-1, keepdims=True)
    gaps = noise(value - np.take_along_axis(value[:1], leader, axis=-1))
    weights, has_underflowed = np.exp(gaps), noise.has_underflowed
    # A logit far below the largest may be far off, and its weight is still nothing.
    if (is_vague := stray(gaps) * CLEARANCE >= 1 - gaps[0]).any():
        weights[:, is_vague] = np.nan
    weights *= noise(1 / _total(weights), roundings)
    weights = noise(weights, may_underflow=has_underflowed)

    def mixed(data: np.ndarray) -> np.ndarray:
        return data if matrix is None else (Shadowed(arithmetic, data) @ matrix.value).data

    parts = [mixed(weights)]
    if arithmetic.careful:
        derivatives = [arithmetic.relative(data, leader) for data in derivatives]
    if derivatives:
        offsets = derivatives[0] - noise(np.vecdot(derivatives[0], weights), roundings)[..., None]
        parts.append(mixed(first := noise(weights * offsets)))
        if logits.order == 2:
            second = pairs(first, offsets)
            if len(derivatives) > 1:
                second += weights * derivatives[1]
            total, second = noise(_total(second), roundings), mixed(second)
            second -= parts[0] * total
            parts.append(noise(second) if matrix is None else second)
    return dense_jet(arithmetic, logits.order, [data.swapaxes(LEADING + axis, -1) for data in parts])


def joint_rule(step: Step, inner: Step, other: Step, is_constant: bool) -> Callable[..., Jet] | None:
    """A rule for a product together with one of its factors, given whether the other is a constant.

    It takes the inner step, that step's operand and the other factor.
    """
    if step.primitive is Primitive.MULTIPLY and inner.primitive is Primitive.FUNCTION:
        return _gated if inner.shape == other.shape and function(inner.option).derivative else None
    is_on_left = step.primitive is Primitive.MATMUL and inner is step.operands[0]
    if is_on_left and inner.primitive is Primitive.SOFTMAX and is_constant and len(other.shape) == 2:
        return _softmax if inner.option.axis == len(inner.shape) - 1 else None
    return None


RULES: dict[Primitive, Callable[..., Jet]] = run.RULES | {
    Primitive.MULTIPLY: _multiply,
    Primitive.FUNCTION: _function,
    Primitive.SOFTMAX: _softmax,
}
