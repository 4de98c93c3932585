"""The machine's kernels. Their arguments are addresses and counts, so each is compiled once for all sizes.

An operand comes with its number of rows, past which it is zero. ``first`` counts the first derivatives of the
result, and ``second`` is the same number if the result has second derivatives, or else 0.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from fractions import Fraction

from geomattn.numeric.machine.cells import Kernel
from geomattn.numeric.native import LANES, Value
from geomattn.numeric.numba_loop import OPERATIONS, exp

# A product's block of sums: with its operands it fills sixteen registers.
_ROWS, PANEL = 3, 4
_LOWEST = -699.0


def move(
    k: Kernel,
    out: Value,
    rows: Value,
    size: Value,
    x: Value,
    x_rows: Value,
    x_size: Value,
    places: Value,
    count: Value,
) -> None:
    """The table holds, from ``places`` on, pairs of a place in the result and a place in x."""
    table = k.table + k.table.integer(k.start + 15) + places
    for row in k.range(0, rows):
        target, source = k.rows(out, size)(row), k.rows(x, x_size, x_rows)(row)
        for i in k.range(0, count * 2, 2):
            target[table.integer(i)] = source[table.integer(i + 1)]


def add(
    k: Kernel,
    out: Value,
    rows: Value,
    size: Value,
    x: Value,
    x_rows: Value,
    y: Value,
    y_rows: Value,
    sign: Value,
) -> None:
    factor = sign.as_floats()
    for row in k.range(0, rows):
        target, left, right = (
            each(row) for each in (k.rows(out, size), k.rows(x, size, x_rows), k.rows(y, size, y_rows))
        )
        for i in k.range(0, size):
            target.put(i, left[i] + right[i] * factor)


def multiply(
    k: Kernel,
    out: Value,
    first: Value,
    second: Value,
    size: Value,
    x: Value,
    x_rows: Value,
    y: Value,
    y_rows: Value,
) -> None:
    w, u, v = k.rows(out, size), k.rows(x, size, x_rows), k.rows(y, size, y_rows)
    w0, u0, v0 = w(0), u(0), v(0)
    for i in k.range(0, size):
        w0.put(i, u0[i] * v0[i])
    for a in k.range(1, first + 1):
        wa, ua, va = w(a), u(a), v(a)
        for i in k.range(0, size):
            wa.put(i, ua[i] * v0[i] + u0[i] * va[i])
    for a, b, ab in k.pairs(second):
        wab, ua, ub, uab, va, vb, vab = w(ab), u(a), u(b), u(ab), v(a), v(b), v(ab)
        for i in k.range(0, size):
            wab.put(i, ua[i] * vb[i] + ub[i] * va[i] + uab[i] * v0[i] + u0[i] * vab[i])


def chain_rule(
    k: Kernel, out: Value, first: Value, second: Value, size: Value, x: Value, x_rows: Value, slopes: Value
) -> None:
    """f(x), from the three rows of f, f′ and f″."""
    w, u = k.rows(out, size), k.rows(x, size, x_rows)
    w0, (value, slope, bend) = w(0), map(k.rows(slopes, size), range(3))
    for i in k.range(0, size):
        w0[i] = value[i]
    for a in k.range(1, first + 1):
        wa, ua = w(a), u(a)
        for i in k.range(0, size):
            wa.put(i, slope[i] * ua[i])
    for a, b, ab in k.pairs(second):
        wab, ua, ub, uab = w(ab), u(a), u(b), u(ab)
        for i in k.range(0, size):
            wab.put(i, bend[i] * ua[i] * ub[i] + slope[i] * uab[i])


def choose(
    k: Kernel,
    out: Value,
    rows: Value,
    size: Value,
    x: Value,
    x_rows: Value,
    y: Value,
    y_rows: Value,
    test: Value,
    is_kink: Value,
) -> None:
    """x where the test is positive, and otherwise y. At a kink, a test that may be zero gives NaN."""
    tests, room = k.rows(test, size)(0), is_kink.as_floats().if_below(1, math.inf, 0)
    for row in k.range(0, rows):
        target, chosen, other = (
            k.rows(*each)(row) for each in ((out, size), (x, size, x_rows), (y, size, y_rows))
        )
        for i in k.range(0, size):
            value = tests[i]
            target[i] = k.trusted(k.zero().if_below(value, chosen[i], other[i]), value, abs(value) + room)


def _decay(x: Value) -> Value:
    """eˣ for x ≤ 0. What it is off by far down is less than the error that stands for underflow."""
    return exp(x.like(_LOWEST).larger(x))


def _sigmoid(x: Value) -> Value:
    """The compiler finds that σ(x) and σ(−x) share all but the last step."""
    odds = _decay(-abs(x))
    gate = 1 / (1 + odds)
    return x.if_below(0, odds * gate, gate)


def _softplus(x: Value) -> Value:
    return x.like(0).larger(x) + _decay(-abs(x)).apply("log1p")


_EXACT = ("neg", "abs", "side", "sign")
_OWN: dict[str, Callable[..., Value]] = OPERATIONS | {
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    **dict.fromkeys(("side", "sign"), lambda x, *derivatives: x.if_below(0, -1, 1)),
    "exp": lambda x: x.if_below(_LOWEST, 0, exp(x)),
}
_SMOOTH = (
    "exp",
    "expm1",
    "sigmoid",
    "softplus",
    "tanh",
    "sinh",
    "cosh",
    "sin",
    "cos",
    "atan",
    "asinh",
    "erf",
    "erfc",
)
# An argument's error must be small beside this: its distance from a singularity, or else 1.
_REACH: dict[str, Callable[[Value], Value | float]] = {
    **dict.fromkeys(_SMOOTH, lambda x: 1),
    **dict.fromkeys(("reciprocal", "sqrt", "log", "side", "sign"), abs),
    **dict.fromkeys(("asin", "acos", "atanh", "acosh"), lambda x: abs(abs(x) - 1)),
    "log1p": lambda x: abs(x + 1),
}
SCALAR_OPERATIONS = {"add", "sub", "mul", *_EXACT, *_REACH}


@functools.cache
def entry_by_entry(
    leaves: tuple[Fraction | None, ...],
    steps: tuple[tuple[str, int, tuple[int, ...]], ...],
    outputs: tuple[int, ...],
) -> Callable[..., None]:
    """The kernel of some scalar code, with a row for each output. The leaf None is the input."""

    def write(k: Kernel, out: Value, size: Value, x: Value) -> None:
        source, targets = k.rows(x, size)(0), [*map(k.rows(out, size), range(len(outputs)))]
        for i in k.range(0, size):
            slots = dict(
                enumerate(source[i] if leaf is None else k.number(float(leaf), LANES) for leaf in leaves)
            )
            for name, target, sources in steps:
                argument, *others = (slots[slot] for slot in sources)
                value = _OWN[name](argument, *others) if name in _OWN else argument.apply(name)
                if name in _REACH:
                    value = k.trusted(value, argument, _REACH[name](argument))
                gain = k.number(2, LANES) if name in _REACH else None
                slots[target] = value if name in _EXACT else k.rounded(value, i, gain)
            for row, slot in zip(targets, outputs):
                row[i] = slots[slot]

    return write


def softmax(
    k: Kernel,
    out: Value,
    first: Value,
    second: Value,
    size: Value,
    x: Value,
    x_rows: Value,
    length: Value,
    spare: Value,
    gain: Value,
) -> None:
    """Of ``length`` entries of each row, by the formulas of `numeric/dense/rules.py`."""
    w, u, means, summing = (
        k.rows(out, size),
        k.rows(x, size, x_rows),
        k.rows(spare, size)(0),
        gain.as_floats(),
    )
    weights, logits = w(0), u(0)
    top = [logits[0]]
    for i in k.range(1, length, carried=top):
        top[0] = logits[i].larger(top[0])
    # In a loop of its own the exponentials overlap, which a running sum would hold up.
    for i in k.range(0, length):
        gap = k.rounded(logits[i] - top[0], i)
        weights[i] = k.trusted(_decay(gap), gap, 1 - gap)
    scale = k.rounded(1 / k.total(length, weights), 0, summing)
    for i in k.range(0, length):
        weights.put(i, weights[i] * scale)
    for a in k.range(1, first + 1):
        wa, ua = w(a), u(a)
        means[a] = mean = k.rounded(k.total(length, weights, ua), a, summing)
        for i in k.range(0, length):
            wa.put(i, weights[i] * (ua[i] - mean))
    for a, b, ab in k.pairs(second):
        wab, wa, ub, uab, mean, total = w(ab), w(a), u(b), u(ab), means[b], [k.zero()]
        for i in k.range(0, length, carried=total):
            wab[i] = term = wa[i] * (ub[i] - mean) + weights[i] * uab[i]
            total[0] += term
        moment = k.rounded(total[0], ab, summing)
        for i in k.range(0, length):
            wab.put(i, wab[i] - weights[i] * moment)


def _product(
    k: Kernel,
    out: Value,
    rows: Value,
    size: Value,
    x: Value,
    length: Value,
    gain: Value,
    column: Callable[[Value, int], Callable[[Value], Value]],
) -> None:
    """Rows and columns past the end repeat the last, so every block is whole."""
    for top in k.range(0, rows, _ROWS):
        numbers = [(top + r).smaller(rows - 1) for r in range(_ROWS)]
        sources = [*map(k.rows(x, length), numbers)]
        for left in k.range(0, size, PANEL):
            columns, sums = [column(left, c) for c in range(PANEL)], [k.zero()] * (_ROWS * PANEL)
            for i in k.range(0, length, carried=sums):
                factors = [source[i] for source in sources]
                for c, weight in enumerate(each(i) for each in columns):
                    for r, factor in enumerate(factors):
                        sums[r * PANEL + c] += factor * weight
            summing, targets = gain.as_floats(), [*map(k.rows(out, size), numbers)]
            places = [(left + c).smaller(size - 1) for c in range(PANEL)]
            for total, (target, place) in zip(sums, itertools.product(targets, places)):
                target.put(place, total, summing)


def times_weights(
    k: Kernel, out: Value, rows: Value, size: Value, x: Value, length: Value, gain: Value, at: Value
) -> None:
    """By a constant matrix with the axes (panels, length, `PANEL`, copies)."""

    def column(left: Value, c: int) -> Callable[[Value], Value]:
        panel = k.weights + (at + left * length * 2)
        return lambda i: (panel + i * (2 * PANEL)).load(2 * c, 2).picked(0, 1, 0, 1)

    _product(k, out, rows, size, x, length, gain, column)


def times_cells(
    k: Kernel, out: Value, rows: Value, size: Value, x: Value, length: Value, gain: Value, y: Value
) -> None:
    """By the matrix whose columns are the rows of y."""

    def column(left: Value, c: int) -> Callable[[Value], Value]:
        return k.rows(y, length)((left + c).smaller(size - 1)).__getitem__

    _product(k, out, rows, size, x, length, gain, column)


def squared_lengths(k: Kernel, out: Value, rows: Value, size: Value, x: Value) -> None:
    for row in k.range(0, rows):
        source = k.rows(x, size)(row)
        k.rows(out, rows)(0)[row] = k.total(size, source, source)


def frame(k: Kernel, out: Value, change: Value, count: Value, size: Value, x: Value, gain: Value) -> None:
    """Gram-Schmidt: orthonormal rows Q from the rows J of x, and the F with Q = F J."""
    q, f, summing = k.rows(out, size), k.rows(change, count), gain.as_floats()
    for a in k.range(0, count):
        qa, fa, source = q(a), f(a), k.rows(x, size)(a)
        for i in k.range(0, size):
            qa[i] = source[i]
        for i in k.range(0, count):
            fa[i] = k.zero()
        fa[a] = k.zero() + 1
        for b in k.range(0, a):
            qb, fb = q(b), f(b)
            along = k.rounded(k.total(size, qa, qb), a * count + b, summing)
            for mine, other, length in ((qa, qb, size), (fa, fb, a)):
                for i in k.range(0, length):
                    mine[i] = k.rounded(mine[i] - along * other[i], (a * count + b) * 613 + i)
        square = k.rounded(k.total(size, qa, qa), a, summing)
        scale = k.trusted(1 / square.apply("sqrt"), square, square)
        for mine, length in ((qa, size), (fa, a + 1)):
            for i in k.range(0, length):
                mine.put(i, mine[i] * scale)


def sum_of_sections(
    k: Kernel, out: Value, count: Value, size: Value, form: Value, spare: Value, gain: Value
) -> None:
    """Σ ⟨II_aa, II_bb⟩ − |II_ab|² over a < b, from the rows of II along orthonormal directions."""
    rows, earlier, summing = k.rows(form, size), k.rows(spare, size)(0), gain.as_floats()
    for i in k.range(0, size):
        earlier[i] = k.zero()
    carried = [count.like(0), k.zero(), k.zero()]
    for a in k.range(0, count, carried=carried):
        start, straight, mixed = carried
        own, others = rows(start), rows(start + 1)
        straight += k.rounded(k.total(size, own, earlier), a, summing)
        for i in k.range(0, size):
            earlier[i] = k.rounded(earlier[i] + own[i], a * 613 + i)
        squares = k.total((count - a - 1) * size, others, others)
        carried[:] = start + count - a, straight, mixed + k.rounded(squares, a, summing)
    k.rows(out, size)(0)[0] = k.rounded(carried[1], 0) - k.rounded(carried[2], 0)
