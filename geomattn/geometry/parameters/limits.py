"""Series and limits in a parameter: reading the question, joining the two sides, and writing the answer."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import sympy
from sympy.core.add import _unevaluated_Add

from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.exact.zero import vanishes
from geomattn.geometry.domain import find_symbol, read_end
from geomattn.geometry.parameters.coefficients import (
    NotRealError,
    UndecidedError,
    depends_on_sign,
    known_sign,
)
from geomattn.geometry.parameters.expansion import MOST_TERMS, Expansion, Question, Terms, Writer
from geomattn.geometry.parameters.series import CONSTANT, Power
from geomattn.geometry.point import PointSite
from geomattn.geometry.quantity_table import find_quantity, read_plane
from geomattn.geometry.site import Site
from geomattn.geometry.tensors.evaluation import Evaluation
from geomattn.geometry.tensors.tensor import Tensor, as_field
from geomattn.geometry.zero_components import Zeros
from geomattn.numeric.expressions import UnknownFunctionError

MAX_ORDER = MOST_TERMS // 2
_SIDES = {"+": (1,), "-": (-1,), None: (1, -1)}
_FROM = {1: "from above", -1: "from below"}

Result: TypeAlias = sympy.Expr | sympy.Array


def read_question(
    site: Site, quantity: str | Tensor, parameter: object, at: object, order: int | None, plane: object
) -> Question:
    setting, takes_root = site.setting, isinstance(quantity, str) and quantity == "volume_element"
    setting.source.maps  # noqa: B018, which refuses a family that is known only by quadrature
    if isinstance(quantity, Tensor):
        evaluation = Evaluation(as_field(quantity, "", site, "the tensor"), site)
        setting, found = evaluation.setting, evaluation.quantity
        vectors = read_plane("a tensor", plane, setting)
    elif isinstance(quantity, str) and quantity == "principal_curvatures":
        raise GeomattnError(
            "principal curvatures may cross, and then have no series. Ask for second_fundamental_form."
        )
    else:
        found = find_quantity("determinant" if takes_root else quantity, setting)  # type: ignore[assignment]
        vectors = read_plane(quantity, plane, setting)
    point = site.point or setting.coordinates
    free = sorted(sympy.Tuple(*setting.parameters, *point).free_symbols, key=str)
    symbol = find_symbol(parameter, [*setting.symbols, *free], "parameter")
    if symbol not in free:
        raise GeomattnError(f"{symbol} is already {setting.values[symbol]} here. Leave it without a value.")
    name = "to" if order is None else "at"
    if at is None:
        raise GeomattnError(f'{name} is None. Give a number, "inf" or "-inf".')
    value = read_end(at, 1, name, [*setting.symbols, *free]).xreplace(setting.values)
    if value.has(symbol):
        raise GeomattnError(f"{name} is {value}, which depends on {symbol} itself. Give a number.")
    if symbol.is_integer and not value.is_infinite:
        raise GeomattnError(f"{symbol} is an integer, so it cannot near {value}. Use a real symbol.")
    with contextlib.suppress(UnknownFunctionError):
        if site.point is not None:
            PointSite(setting, site.point).require_regular_for(found)
        elif found.needs_inverse:
            site.analysis.require_regular()
    return Question(setting, point, found, vectors, takes_root, symbol, value, order)


def read_order(order: object) -> int:
    if isinstance(order, bool) or not isinstance(order, int | np.integer) or abs(int(order)) > MAX_ORDER:
        raise GeomattnError(f"order must be a whole number of at most {MAX_ORDER}, but got {order!r:.60}.")
    return int(order)


def series(question: Question, side: str | None, write: Writer | None = None) -> Result:
    """The terms below the order, and an O-term."""
    p, at, order = question.parameter, question.at, question.order
    sides = _by_side(question, side, write)
    first, terms = next(iter(sides.items()))
    if len(sides) == 2:
        plain = _by_side(question, side, None) if write else sides
        if not all(map(_agree, plain[1], plain[-1])):
            raise GeomattnError(
                f'the series in {p} at {at} differs between the two sides. Choose one with side="+" or "-".'
            )
    error = sympy.Order(p**-order if at.is_infinite else (p - at) ** order, (p, at))  # type: ignore[operator]

    def written(terms: dict[Power, sympy.Expr], sign: int) -> sympy.Expr:
        total = sympy.Add(*(_term(sign * x, power, question, first) for power, x in terms.items()))
        # SymPy would compare each term with the O-term, by taking limits.
        return _unevaluated_Add(total, error) if total != 0 else error

    return _assembled(question, [{sign: written(each, sign) for sign in _signs(question)} for each in terms])


def limit(question: Question, side: str | None) -> Result:
    limits = {
        each: [_limit(terms, question) for terms in found]
        for each, found in _by_side(question, side, None).items()
    }
    for above, below in zip(limits.get(1, ()), limits.get(-1, ())):
        if above != below and (above.is_infinite or below.is_infinite or not vanishes(above - below)):
            raise GeomattnError(
                f"there is no limit as {question.parameter} nears {question.at}: it is {above!s:.80} from "
                f'above and {below!s:.80} from below. Choose one with side="+" or "-".'
            )
    return _assembled(question, [{1: x, -1: -x} for x in next(iter(limits.values()))])


def _by_side(question: Question, side: str | None, write: Writer | None) -> dict[int, Terms]:
    """The terms on each side that was asked for, and on which there is a manifold."""
    p, at = question.parameter, question.at
    if not isinstance(side, str | None) or side not in _SIDES:
        raise GeomattnError(f'side must be "+", "-" or None, but got {side!r:.60}.')
    if at.is_infinite and side is not None:
        raise GeomattnError(f"{at} has only one side. Leave side out.")
    found: dict[int, Terms] = {}
    reasons = []
    for each in ((1 if at > 0 else -1),) if at.is_infinite else _SIDES[side]:
        expansion = Expansion(question, each)
        where = f"as {p} nears {at}" + (
            "" if at.is_infinite or (each > 0 and not side) else f" {_FROM[each]}"
        )
        try:
            found[each] = expansion.terms(write)
        except NotRealError as error:
            reasons.append(f"{where}, {error}")
            continue
        except ZeroDivisionError:
            raise GeomattnError(
                f"{question.quantity.name} has no value {where}: the metric is degenerate, infinite or on a "
                "kink for all values near that one. Choose another point, value or side."
            ) from None
        except (UndecidedError, WorkLimitError) as error:
            count = len(question.quantity.independent(question.setting))
            zeros = Zeros(question.setting, question.quantity, question.plane)
            if len(zeros.among(question.point, range(count))) == count:
                return {each: [{}] * count}
            if isinstance(error, UndecidedError):
                raise GeomattnError(f"cannot expand {question.quantity.name} {where}: {error}") from None
            raise WorkLimitError(
                f"expanding {question.quantity.name} {where} is past the work limit. Choose a point with at, "
                "give values to the other parameters, take fewer terms, or pass a larger `work_limit=`."
            ) from None
        if not (expansion.is_one_sided or side or at.is_infinite):
            # It is a Laurent series, which holds for a negative t too.
            if question.order is None:
                found[-each] = [{power: x * _parity(power) for power, x in t.items()} for t in found[each]]
            break
    if not found:
        raise GeomattnError(f"there is no manifold {'; and '.join(reasons)}. Choose another value.")
    return found


def _agree(above: dict[Power, sympy.Expr], below: dict[Power, sympy.Expr]) -> bool:
    if above.keys() != below.keys() or not all(map(_is_whole, above)):
        return False
    gaps = (x - below[power] * _parity(power) for power, x in above.items())
    return all(gap == 0 or vanishes(gap, undecided=False) for gap in gaps)


def _parity(power: Power) -> sympy.Expr:
    return sympy.S.NegativeOne ** power[2]


def _is_whole(power: Power) -> bool:
    q, r, k, j = power
    return q == r == j == 0 and sympy.S(k).is_Integer


def _term(coefficient: sympy.Expr, power: Power, question: Question, side: int) -> sympy.Expr:
    q, r, k, j = map(sympy.S, power)
    p, at = question.parameter, question.at
    base, direction = (p, -1) if at.is_infinite else (p - at, 1)
    if _is_whole(power):
        return coefficient * sympy.S(side) ** k * base ** (direction * k)
    base *= side
    growth = sympy.exp(-q * base ** (-2 * direction) - r * base**-direction)
    return coefficient * growth * base ** (direction * k) * (-direction * sympy.log(base)) ** -j


def _limit(terms: dict[Power, sympy.Expr], question: Question) -> sympy.Expr:
    for power, first in terms.items():
        if power == CONSTANT:
            return first
        if (sign := known_sign(first, question.setting.domain)) is None:
            raise GeomattnError(f"the limit is infinite, and {depends_on_sign(first)}")
        return sign * sympy.oo
    return sympy.S.Zero


def _signs(question: Question) -> Sequence[int]:
    return (1, -1) if question.quantity.indices else (1,)


def _assembled(question: Question, components: Sequence[dict[int, sympy.Expr]]) -> Result:
    """A scalar, or the whole array, from each independent component and its negative."""
    quantity, setting = question.quantity, question.setting
    known, shape = dict(zip(quantity.independent(setting), components)), quantity.shape(setting)
    if not shape:
        return known[()][1]
    related = map(quantity.symmetry, np.ndindex(shape))
    entries = (known[index][sign] if sign else sympy.S.Zero for sign, index in related)
    return sympy.Array([*entries], shape)
