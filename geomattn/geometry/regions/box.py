"""The box that a proof is about, with exact ends. A search sees it as the cube of all |yᵢ| ≤ 1."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import sympy
from flint import arb

from geomattn.errors import GeomattnError
from geomattn.geometry.domain import Range, find_symbol, read_range
from geomattn.geometry.regions.results import Enclosure, Place
from geomattn.geometry.setting import Setting, Values
from geomattn.geometry.substitution import sign_at
from geomattn.lazy import lazy
from geomattn.numeric.balls import Balls, precision
from geomattn.numeric.boxes import Boxes, in_floats
from geomattn.numeric.series import Floats
from geomattn.numeric.taylor_model import Model
from geomattn.program.constant import Constant

# A user's ``over``. The keys are names or symbols, and Mapping's key type admits no union of those.
Ranges = Mapping[Any, object]

MAX_VARIABLES = 64
_LARGEST_END = 10**100


class Box:
    """A closed range for each coordinate, and then for each parameter that has no value."""

    def __init__(self, setting: Setting, ranges: Mapping[sympy.Symbol, Range]) -> None:
        self.setting, self.ranges, self.symbols = setting, dict(ranges), tuple(ranges)

    @property
    def is_bounded(self) -> bool:
        return all(end.is_number and end.is_finite for ends in self.ranges.values() for end in ends)

    @lazy
    def _middle_and_half(self) -> Model:
        rows = [[(high + side * low) / 2 for low, high in self.ranges.values()] for side in (1, -1)]
        return Boxes().constant(Constant(rows, "over"))

    def image(self, y: Model) -> Model:
        """The variables at the points y of the cube."""
        return self._middle_and_half[0] + self._middle_and_half[1] * y

    def enclosures(self, low: Floats, high: Floats) -> list[Place[Enclosure]]:
        """Parts of the cube, with a row for each, as boxes of floats around them."""
        with np.errstate(all="ignore"):
            ends = [self.image(Model.around(y.T[:, None])).interval()[k] for k, y in enumerate((low, high))]
        rows = np.stack([end[:, 0].T for end in ends], axis=-1).tolist()
        return [Place(map(tuple, row), self.symbols) for row in rows]  # type: ignore[arg-type]

    def ends_in_balls(self) -> list[tuple[arb, arb]]:
        """Call it inside ``precision``."""
        return [*map(tuple, Balls().constant(Constant([*self.ranges.values()], "over")))]

    @lazy
    def ends_in_floats(self) -> Place[Enclosure]:
        """Rounded outward."""

        def around(end: sympy.Expr, side: int) -> float:
            if not (end.is_number and end.is_finite):
                return math.inf if side else -math.inf
            with precision(128):
                return in_floats(Balls().constant(Constant(end, "over"))[()])[side]

        return Place(((around(low, 0), around(high, 1)) for low, high in self.ranges.values()), self.symbols)

    def clipped(self, part: Place[Enclosure]) -> Place[Enclosure]:
        """Without what rounding has added beyond the box's faces."""
        return Place(
            ((max(a, x), min(b, y)) for (a, b), (x, y) in zip(self.ends_in_floats, part)), part.names
        )

    def exact(self, y: Floats) -> list[sympy.Expr]:
        shares = ((sympy.Rational(*float(each).as_integer_ratio()) + 1) / 2 for each in y)
        return [low + (high - low) * share for share, (low, high) in zip(shares, self.ranges.values())]

    def floats(self, y: Floats) -> Place[float]:
        return Place(map(float, self.exact(y)), self.symbols)

    def rational_points(self, y: Floats) -> Iterator[Values]:
        """Points of the box ever nearer to y, with ever more digits."""
        exact, before = self.exact(y), None
        for digits in (0, 1, 2, 3, 5, 8, 12, 18):
            point = [_decimal(x, ends, digits) for x, ends in zip(exact, self.ranges.values())]
            if point != before and None not in point:
                yield dict(zip(self.symbols, point))
            before = point

    def described(self) -> dict[str, Any]:
        """The fields that every result has from its box."""
        return {
            "box": {symbol.name: ends for symbol, ends in self.ranges.items()},
            "parameters": {str(name): value for name, value in self.setting.values.items()},
        }

    def __str__(self) -> str:
        ranges = [f"{symbol} in [{low}, {high}]" for symbol, (low, high) in self.ranges.items()]
        return ", ".join(ranges if len(ranges) <= 8 else [*ranges[:7], "…"])


def _decimal(x: sympy.Expr, ends: Range, digits: int) -> sympy.Expr | None:
    """The nearest decimal in the range, with so many digits more than its width has; or a rational end."""
    low, high = ends
    step = sympy.Rational(10) ** (math.floor(math.log10(float(high - low))) - digits)
    below = sympy.floor(sympy.N(x / step, 120)) * step
    inside = (y for y in (below, below + step, low, high) if y.is_Rational and low <= y <= high)
    return min(inside, key=lambda y: abs(sympy.N(y - x)), default=None)


def whole_domain(setting: Setting) -> Box:
    symbols = (*setting.coordinates, *setting.parameters)
    return Box(setting, {symbol: setting.domain.range(symbol, setting.values) for symbol in symbols})


def read_box(setting: Setting, over: object, *, may_be_unbounded: bool = False) -> Box:
    """The box of a user's ``over``. Each of its ends may lie on the edge of the domain, but not beyond."""
    if not isinstance(over, Mapping):
        raise GeomattnError(
            f"over must map names to (low, high), as in {{'u': (-1, 1)}}, but got {over!r:.60}."
        )
    named = {find_symbol(key, [*setting.coordinates, *setting.symbols], "over"): x for key, x in over.items()}
    if len(named) < len(over):
        raise GeomattnError("over names one symbol twice. Give each one range.")
    for symbol in named.keys() & setting.values.keys():
        raise GeomattnError(
            f"{symbol} has the value {setting.values[symbol]}, and a range too. Give only one."
        )
    for name in setting.functions.keys() - setting.values.keys():
        raise GeomattnError(f"the function {name} is undefined. Give it with parameters={{'{name}': ...}}.")
    symbols = (*setting.coordinates, *setting.parameters)
    if missing := [symbol for symbol in symbols if symbol not in named]:
        value = "" if missing[0] in setting.coordinates else ", or give it a value with parameters"
        raise GeomattnError(f"{missing[0]} has no range. Add one, such as {{'{missing[0]}': (0, 1)}}{value}.")
    if len(symbols) > MAX_VARIABLES:
        raise GeomattnError(
            f"the box has {len(symbols)} ranges, past the limit of {MAX_VARIABLES}. Take a slice."
        )
    return Box(setting, {x: _read_ends(setting, x, named[x], may_be_unbounded) for x in symbols})


def _read_ends(setting: Setting, symbol: sympy.Symbol, given: object, may_be_unbounded: bool) -> Range:
    field = f"the range of {symbol}"
    low, high = read_range(field, given, ())
    if symbol.is_integer:
        raise GeomattnError(f"{symbol} is an integer, so it cannot cover a range. Give it a value.")
    for end in (low, high):
        if end.is_infinite and may_be_unbounded:
            continue
        if not (end.is_comparable and abs(end) <= _LARGEST_END):
            raise GeomattnError(f"{field} ends at {end}, but needs real ends of size at most 1e100.")
    if (high - low).is_finite and not (sign_at(high - low, {}) == 1 and (high - low) * _LARGEST_END >= 1):
        raise GeomattnError(f"{field} is empty, or narrower than 1e-100: from {low} to {high}. Widen it.")
    edges = setting.domain.range(symbol, setting.values)
    if (edges[0] - low).is_extended_positive or (high - edges[1]).is_extended_positive:
        raise GeomattnError(
            f"{field}, from {low} to {high}, leaves the domain, where "
            f"{setting.domain.meaning(symbol, setting.values)}. Narrow it."
        )
    return low, high
