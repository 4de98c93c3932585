"""The arithmetic of Taylor models, in which a program runs on whole boxes of points."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import sympy
from flint import arb

from geomattn.numeric.balls import Balls, precision
from geomattn.numeric.expressions import Numeric
from geomattn.numeric.functions import Pace, function
from geomattn.numeric.jet import Jet
from geomattn.numeric.series import TINY, UNIT, Floats, Series, exponential, upward
from geomattn.numeric.taylor_model import Batch, Model, worst
from geomattn.program.constant import Constant

_BITS = 80
# Microseconds for one value in Arb: of an elementary function, and of a special one.
_QUICK_CALL, _SLOW_CALL = 4, 20
_HINGES = {"abs": -1, "relu": 0}
# In one box, each side of this many kinks is followed apart. Further ones get a model that holds both sides.
FOLLOWED_KINKS = 3


class Boxes(Numeric):
    """Jets of `Model` arrays. A parameter's value may be a model. Use it inside ``np.errstate``.

    ``kinks`` counts for each box the kinks and jumps that may cross it. The k-th is taken on the side that
    bit k of ``sides`` names, and the result holds only where that is right: join those of all ``sides``.
    """

    key = "boxes"

    def __init__(self, parameters: Mapping[sympy.Basic, object] | None = None, sides: int = 0) -> None:
        super().__init__(parameters)
        self._sides = sides
        self.kinks = np.zeros(1, dtype=int)
        self.has_jumps = np.zeros(1, dtype=bool)
        # Keyed by the argument itself, which is so kept alive. A jet asks for each many times.
        self._applied: dict[tuple[str, Model], Model] = {}

    def rationals(self, constant: Constant) -> Model:
        if constant.entries.dtype == object:
            with precision(_BITS):
                return _from_balls(Balls().rationals(constant)[..., None, None])
        floats = constant.entries[..., None, None]
        is_whole = (floats == np.rint(floats)) & (np.abs(floats) < 2**53)
        return Model(floats, np.where(is_whole, 0, Model.around(floats).radius))

    def irrational(self, number: sympy.Expr) -> Model:
        with precision(_BITS):
            return _from_balls(Balls().irrational(number)[..., None, None])

    def array(self, part: Model) -> Model:
        return part

    def zeros(self, shape: tuple[int, ...]) -> Model:
        return Model.whole(np.zeros((*shape, 1, 1)))

    def rearrange(self, move: Callable[..., np.ndarray], *parts: Model) -> Model:
        """The move is made on the entries' numbers, which then pick the entries."""
        counts = [math.prod(part.shape) for part in parts]
        starts = np.cumsum([0, *counts])
        picks = move(*(np.arange(s, s + n).reshape(p.shape) for s, n, p in zip(starts, counts, parts)))
        batch = next((part.batch for part in parts if part.batch), None)
        boxes = max(part.coefficients.shape[-1] for part in parts)

        def picked(arrays: list[Floats]) -> Floats:
            rows = [array.reshape(-1, *array.shape[-2:]) for array in arrays]
            rows = [np.broadcast_to(row, (*row.shape[:2], boxes)) for row in rows]
            return (np.concatenate(rows) if len(rows) > 1 else rows[0])[picks]

        return Model(picked([part.padded(batch) for part in parts]), picked([x.radius for x in parts]), batch)

    def sum(self, part: Model, axis: int) -> Model:
        return part.sum(axis)

    # Functions

    def apply(self, name: str, part: Model) -> Model:
        if name == "reciprocal":
            return part.reciprocal
        if (name, part) not in self._applied:
            self._applied[name, part] = self._apply(name, part)
        return self._applied[name, part]

    def _apply(self, name: str, x: Model) -> Model:
        if name in _HINGES:
            _note_kink(x, _crosses(x, 0))
            return x.hinge(_HINGES[name])
        if name == "sign":
            doubt = _crosses(x, 0)
            _note_kink(x, doubt)
            self.has_jumps = self.has_jumps | _in_boxes(doubt)
            return _finite_with(x, Model(np.where(doubt, 0, np.sign(x.centre)), doubt * 1.0))
        rule = function(name)
        if x.batch is not None and not (rule.series or (rule.composed and rule.wide)):
            x.batch.in_arb += x.radius.size * (x.order + 1) * (_QUICK_CALL if rule.wide else _SLOW_CALL)
        return x.through(rule.series or partial(_series, name), has_pole=rule.pace is Pace.AT_EVERY_SCALE)

    def vanishing(self, part: Model) -> np.ndarray | None:
        zeros = ~(part.radius.any(axis=(-2, -1)) | part.coefficients.any(axis=(-2, -1)))
        return np.asarray(zeros) if zeros.any() else None

    # Kinks

    def _follow(self, x: Model, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Where x is taken to be above a level, and where both sides must be held."""
        is_above, doubt = x.centre >= level, _crosses(x, level) & np.isfinite(x.spread)
        if not doubt.any():
            return is_above, doubt
        _note_kink(x, doubt)
        flat = doubt.reshape(-1, doubt.shape[-1])
        numbers = (self.kinks + flat.cumsum(axis=0) - 1).reshape(*doubt.shape[:-1], -1)
        self.kinks = self.kinks + flat.sum(axis=0)
        taken = (self._sides >> numbers.clip(0, FOLLOWED_KINKS)) % 2 == 1
        return np.where(doubt, taken, is_above), doubt & (numbers >= FOLLOWED_KINKS)

    def side(self, part: Model, derivatives: Sequence[Model]) -> Model:
        if ("side", part) not in self._applied:
            is_above, both = self._follow(part, 0)
            slope = Model(np.where(both, 0, 2.0 * is_above - 1), both * 1.0)
            self._applied["side", part] = _finite_with(part, slope)
        return self._applied["side", part]

    def choose(self, holds: Model, chosen: Model, other: Model) -> Model:
        side = self._choice(holds)
        result = other.unless(side.centre > 0, chosen)
        if (both := side.radius > 0).any():
            result = result.unless(both, chosen.union(other))
        return _finite_with(holds, result)

    def _choice(self, holds: Model) -> Model:
        """+1 where the condition is taken to hold. All derivatives of one choice must take the same side."""
        if ("choice", holds) not in self._applied:
            is_above, both = self._follow(holds, 0.5)
            self._applied["choice", holds] = Model(2.0 * is_above - 1, both * 1.0)
        return self._applied["choice", holds]

    # Softmax

    def peak(self, logits: Model) -> Model:
        largest = logits.centre.max(axis=-3, keepdims=True)
        return Model(largest, np.full_like(largest, TINY))

    def centred(self, logits: Model, derivatives: Sequence[Model]) -> tuple[Model, Sequence[Model]]:
        """Relative to their mean under the weights at the centre, so that Σ exp is level across the box.

        The largest logit is taken off first, and exactly, so that its weight's derivative does not cancel.
        """
        leader = np.nan_to_num(logits.centre, nan=-np.inf).argmax(axis=-3, keepdims=True)
        is_leader = np.arange(logits.shape[-1])[:, None, None] == leader
        weights = exponential(logits.centre - self.peak(logits).centre)
        weights /= weights.sum(axis=-3, keepdims=True)

        def relative(part: Model) -> Model:
            own = (part * Model.whole(is_leader)).sum(-1)
            moved = (part - _with_axis(own)).unless(is_leader, self.zeros(()))
            return moved - _with_axis((moved * Model.around(weights)).sum(-1))

        return _finite_with(logits, relative(logits)), [relative(part) for part in derivatives]


def _with_axis(x: Model) -> Model:
    return Model(x.coefficients[..., None, :, :], x.radius[..., None, :, :], x.batch)


def _in_boxes(entries: np.ndarray) -> np.ndarray:
    return entries.reshape(-1, entries.shape[-1]).sum(axis=0) > 0


def _crosses(x: Model, level: float) -> np.ndarray:
    low, high = x.interval()
    return (low <= level) & (level <= high) & (low < high)


def _note_kink(x: Model, doubt: np.ndarray) -> None:
    if x.batch is not None and doubt.any():
        x.batch.crossing = worst(x.batch.crossing, np.where(doubt, x.batch.moves(x), 0))


def _finite_with(argument: Model, result: Model) -> Model:
    """A result that says nothing wherever its argument says nothing."""
    is_known = np.isfinite(argument.size + argument.radius)
    if is_known.all():
        return result
    return result.unless(~is_known, Model(np.zeros((1, 1)), np.full((1, 1), np.inf)))


def _series(name: str, centre: Floats, spread: Floats, order: int) -> Series:
    """From the function's row: as it is made of others, by Taylor's theorem, or by an integral."""
    rule, arithmetic = function(name), Boxes()

    def line(degree: int) -> Jet:
        model = Model.lines(centre, spread, Batch(1, degree, centre.shape[-1]))
        return Jet(arithmetic, 0, {(): model})

    if rule.composed is not None:
        result = rule.composed(line(order), Jet(arithmetic, 0, {(): Model.whole(1 - 2 * (centre < 0))})).value
        return result.coefficients, result.radius
    if rule.derivatives is not None:
        terms = _by_balls(partial(_lagrange, rule.derivatives, order), order + 2, centre, spread)
        error = terms.radius.sum(axis=-2, keepdims=True) + np.abs(terms.coefficients[..., -1:, :])
        return terms.coefficients[..., :-1, :], upward(error)
    value = _by_balls(lambda c, r: [rule.ball(arb(c, r))], 1, centre, spread * (order == 0))
    if not order:
        return value.coefficients, value.radius
    assert rule.derivative is not None
    slope = rule.derivative(line(order - 1), None).value
    rising = slope.coefficients * (spread / np.arange(1, slope.coefficients.shape[-2] + 1)[:, None])
    error = value.radius + spread * (slope.radius + slope.size * (2 * UNIT)) + TINY * (1 + slope.size)
    return np.concatenate([value.coefficients, rising], axis=-2), upward(error)


def _lagrange(derivatives: Callable[[int, arb], arb], order: int, centre: float, spread: float) -> list[arb]:
    """The terms of Taylor's series, and last its remainder."""
    points = [arb(centre)] * (order + 1) + [arb(centre, spread)]
    return [derivatives(k, x) * arb(spread) ** k / math.factorial(k) for k, x in enumerate(points)]


def _by_balls(
    balls: Callable[[float, float], list[arb]], count: int, centre: Floats, radius: Floats
) -> Model:
    """So many balls along the axis of the monomials, computed once for each distinct centre and radius."""

    def row(x: complex) -> list[arb]:
        with contextlib.suppress(ZeroDivisionError):
            if math.isfinite(abs(x.real) + x.imag):
                return balls(x.real, x.imag)
        return [arb.nan()] * count

    distinct, which = np.unique((centre + 1j * radius).ravel(), return_inverse=True)
    with precision(_BITS):
        values = _from_balls(np.array([row(x) for x in distinct.tolist()], dtype=object))
    picks = which.reshape(centre.shape)[..., 0, :]
    return Model(values.coefficients[picks].swapaxes(-1, -2), values.radius[picks].swapaxes(-1, -2))


def _from_balls(balls: np.ndarray) -> Model:
    """Call it inside ``precision``."""

    def pair(x: arb) -> tuple[float, float]:
        if not (x.is_finite() and math.isfinite(middle := float(x.mid()))):
            return 0.0, math.inf
        return middle, 0.0 if x == middle and middle.is_integer() else float(abs(x - middle).upper()) + TINY

    centre, radius = np.array([pair(x) for x in balls.flat]).reshape(-1, 2).T.reshape(2, *balls.shape)
    return Model(centre, upward(radius))


def in_floats(ball: arb) -> tuple[float, float]:
    """Floats around a finite ball."""
    with precision(_BITS):
        low, high = float(ball.lower()), float(ball.upper())
        return (
            low if ball >= low else math.nextafter(low, -math.inf),
            high if ball <= high else math.nextafter(high, math.inf),
        )
