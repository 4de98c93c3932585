"""Proofs that components of a quantity are zero at a point, which no ball can give."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Sequence

import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.work import QUICK_WORK
from geomattn.geometry.algebra import is_zero
from geomattn.geometry.closed_form import ClosedForm, closed_form, closed_form_at
from geomattn.geometry.metric_sources import Gaussian
from geomattn.geometry.quantity_table import QUANTITIES, Quantity, plane_at
from geomattn.geometry.rank import find_rank
from geomattn.geometry.setting import Setting
from geomattn.geometry.verdict import decide
from geomattn.lazy import lazy, without_caches
from geomattn.program.constant import Constant


class Zeros:
    """Proves components of a quantity zero. Each is named by its place among the independent ones."""

    def __init__(self, setting: Setting, quantity: Quantity, plane: Constant | None) -> None:
        self._setting, self._quantity, self._plane = setting, quantity, plane
        self._limit = min(setting.work_limit, QUICK_WORK)

    def among(self, point: Sequence[sympy.Expr], places: Sequence[int]) -> set[int]:
        """Those that are proved zero: everywhere, or else at this point."""
        if self._follows_from_flatness:
            return set(places)
        with self._lock:
            if untried := [place for place in places if place not in self._everywhere]:
                zeros = self._proved(untried, None)
                self._everywhere.update({place: place in zeros for place in untried})
            others = [place for place in places if not self._everywhere[place]]
        return set(places).difference(others) | (self._proved(others, point) if others else set())

    @lazy
    def plane_is_null(self) -> bool:
        """Whether the plane of a sectional curvature is proved to have no area anywhere."""
        rows = plane_at(self._plane, self._setting)
        with contextlib.suppress(GeomattnError, ZeroDivisionError):
            if rows:
                closed = self._closed(None, [*rows[0], *rows[1]])
                return is_zero(closed.geometry.squared_area(*closed.vectors(rows)))
        return False

    @lazy
    def _lock(self) -> threading.Lock:
        return threading.Lock()

    @lazy
    def _everywhere(self) -> dict[int, bool]:
        return {}

    @lazy
    def _follows_from_flatness(self) -> bool:
        """The theorems of a verdict reach maps that are too large for algebra."""
        quantity, setting = self._quantity, self._setting
        is_extrinsic = quantity.name in ("second_fundamental_form", "mean_curvature")
        is_curvature = quantity == QUANTITIES.get(quantity.name) and quantity.order == 2
        if not (isinstance(setting.source, Gaussian) and (is_curvature or is_extrinsic)):
            return False
        verdict = decide(setting, find_rank(setting))
        return verdict.status == "flat" and (is_curvature or verdict.method in ("hull", "affine"))

    def _proved(self, places: Sequence[int], point: Sequence[sympy.Expr] | None) -> set[int]:
        setting, quantity = self._setting, self._quantity
        rows = plane_at(self._plane, setting, point)
        indices = quantity.independent(setting)
        zeros: set[int] = set()
        with contextlib.suppress(GeomattnError, ZeroDivisionError):
            closed = self._closed(point, [entry for row in rows for entry in row])
            component, vectors = (
                quantity.in_geometry(closed.geometry, closed.ingredients),
                closed.vectors(rows),
            )
            zeros.update(place for place in places if is_zero(component(*indices[place], *vectors)))
        return zeros

    def _closed(self, point: Sequence[sympy.Expr] | None, extra: Sequence[sympy.Expr]) -> ClosedForm:
        if point is None:
            return closed_form(self._setting, extra=extra, work_limit=self._limit)
        return closed_form_at(self._setting, point, self._quantity.order, extra=extra, work_limit=self._limit)

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)
