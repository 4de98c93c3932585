"""The smooth pieces of a map with kinks: each region between them, with the formulas that hold there."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.atoms import restructure
from geomattn.exact.generator_choice import KINKED
from geomattn.exact.work import QUICK_WORK
from geomattn.exact.zero import NOT_FINITE, vanishes
from geomattn.geometry.closed_form import closed_form, formulas, may_have_kinks
from geomattn.geometry.setting import Setting
from geomattn.program.constant import object_array

Formulas = Sequence[np.ndarray]


@dataclass(frozen=True)
class Piece:
    """A region between kinks, perhaps empty: where each of ``positive`` is positive, ``formulas`` hold."""

    setting: Setting
    formulas: Formulas
    positive: tuple[sympy.Expr, ...]


def has_pieces(setting: Setting) -> bool:
    regularity = setting.regularity
    return regularity.has_kinks or not (regularity.is_analytic or _with_hidden_kinks(setting) is None)


def pieces(setting: Setting) -> Iterator[Piece]:
    """They cover all points off the kinks where the map is real."""
    arrays = None if setting.regularity.has_kinks else _with_hidden_kinks(setting)
    return _split(setting, arrays or formulas(setting), ())


def _with_hidden_kinks(setting: Setting) -> Formulas | None:
    """The formulas with the root of a square as an absolute value, if there is such a root."""
    limit = min(setting.work_limit, QUICK_WORK)
    with contextlib.suppress(GeomattnError):
        if may_have_kinks(entry for array in formulas(setting, limit) for entry in array.flat):
            ingredients = closed_form(setting, work_limit=limit).ingredients
            arrays = [object_array((restructure(e.to_sympy()) for e in x.flat), x.shape) for x in ingredients]
            return None if _innermost_kink(arrays, setting) is None else arrays
    return None


def _split(setting: Setting, arrays: Formulas, positive: tuple[sympy.Expr, ...]) -> Iterator[Piece]:
    if _has_no_real_value(arrays, setting):
        return
    kink = _innermost_kink(arrays, setting)
    if kink is None:
        yield Piece(setting.with_formulas(arrays), arrays, positive)
        return
    gap, above, below = _sides(kink)
    if isinstance(kink, sympy.sign | sympy.Heaviside) and vanishes(gap):
        yield from _split(setting, _replaced(arrays, kink, kink.xreplace({gap: sympy.S.Zero})), positive)
    elif sign := setting.domain.sign(gap):
        yield from _split(setting, _replaced(arrays, kink, above if sign > 0 else below), positive)
    else:
        for side, value in ((gap, above), (-gap, below)):
            yield from _split(setting.where(side), _replaced(arrays, kink, value), (*positive, side))


def _innermost_kink(arrays: Formulas, setting: Setting) -> sympy.Expr | None:
    kinks = {k for k in _together(arrays).atoms(*KINKED) if k.has(*setting.coordinates)}
    return min(kinks, key=lambda k: (len(k.atoms(*KINKED) & kinks), sympy.default_sort_key(k)), default=None)


def _sides(kink: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr, sympy.Expr]:
    """An expression that changes sign at the kink, and the kink's value where it is positive and negative."""
    x = kink.args[0]
    if isinstance(kink, sympy.Max | sympy.Min):
        y, *others = kink.args[1:]
        return (x - y if isinstance(kink, sympy.Max) else y - x), kink.func(x, *others), kink.func(y, *others)
    if isinstance(kink, sympy.Abs):
        return x, x, -x
    return x, sympy.S.One, sympy.S.NegativeOne if isinstance(kink, sympy.sign) else sympy.S.Zero


def _replaced(arrays: Formulas, kink: sympy.Expr, value: sympy.Expr) -> Formulas:
    def one(entry: sympy.Expr) -> sympy.Expr:
        try:
            return entry.xreplace({kink: value})
        except ValueError:  # SymPy's Max and Min refuse an argument that is not real
            return sympy.nan

    return [object_array(map(one, array.flat), array.shape) for array in arrays]


def _has_no_real_value(arrays: Formulas, setting: Setting) -> bool:
    entries = _together(arrays)
    if entries.has(*NOT_FINITE, sympy.I):
        return True
    arguments = [log.args[0] for log in entries.atoms(sympy.log)]
    arguments += [power.base for power in entries.atoms(sympy.Pow) if power.exp.is_integer is False]
    return any(setting.domain.sign(x) == -1 for x in arguments if not x.has(*KINKED))


def _together(arrays: Formulas) -> sympy.Tuple:
    return sympy.Tuple(*(entry for array in arrays for entry in array.flat))
