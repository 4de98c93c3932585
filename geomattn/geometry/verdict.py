"""Flat or curved, with a proof."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import sympy
from flint import arb

from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.geometry.algebra import is_zero
from geomattn.geometry.closed_form import closed_form
from geomattn.geometry.maps import least
from geomattn.geometry.rank import (
    DEEP_SEARCH,
    QUICK_SEARCH,
    SCATTERED_SEARCH,
    WIDE_SEARCH,
    Rank,
    degenerate_error,
    format_number,
    format_point,
    restricted,
    search,
)
from geomattn.geometry.setting import Setting, Values
from geomattn.geometry.sources import Gaussian
from geomattn.geometry.symmetry import Index, independent, riemann_symmetry
from geomattn.numeric.balls import precision, to_mpmath

# Enough to name the zeros of a small determinant, and little enough to go unnoticed.
_NAMING_WORK = 2e5
_FIRST_EXACT_WORK = 2e7
_ENOUGH_REGULAR_SAMPLES = 6


@dataclass(frozen=True)
class Verdict:
    """Whether $R_{abcd} = 0$ wherever the map is smooth and $\\det g \\neq 0$, and why.

    Attributes
    ----------
    status
        ``"flat"``, ``"curved"`` or ``"undecided"``.
    reason
        The proof, and what it leaves out, in a few sentences.
    point
        For a curved verdict, the rational point of the proof.
    enclosure
        For a curved verdict, mpmath numbers ``(low, high)`` of one sign, around a Riemann component.
    component
        The indices of that lowered component.
    parameters
        The parameter values, and stand-ins for undefined functions, that the verdict used, by name.
    rank
        The rank of the metric. If it is below the dimension, the verdict is that of the image.
    method
        ``"ball"``, ``"exact"``, ``"dimension"``, ``"affine"``, ``"hull"``, or None if undecided.

    Examples
    --------
    >>> import geomattn as ga
    >>> verdict = ga.output_manifold(["u", "v", "u*v"], "u v").flatness()
    >>> verdict.status, verdict.point, verdict.component
    ('curved', (0, 0), (0, 1, 0, 1))
    """

    status: Literal["flat", "curved", "undecided"]
    reason: str
    point: tuple[sympy.Expr, ...] | None = None
    enclosure: tuple[Any, Any] | None = None
    component: Index | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    rank: int | None = None
    method: str | None = None

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def decide(setting: Setting, rank: Rank) -> Verdict:
    if rank.lower < setting.dimension and not setting.source.image and rank.upper < setting.dimension:
        raise degenerate_error(setting, rank.witness)
    if rank.lower < rank.upper:
        return Verdict(
            "undecided",
            f"The rank of the metric is at least {rank.lower}, but it could not be proved to be less than "
            f"{rank.upper}. If some coordinates are redundant, drop them; or raise work_limit.",
        )
    return _Inquiry(setting, rank).decide()


class _Inquiry:
    """Theorems first, then balls and exact algebra in turn, the cheap attempts before the dear ones."""

    def __init__(self, setting: Setting, rank: Rank) -> None:
        self.setting = setting
        self.witness = rank.witness
        self.rank = rank.lower
        self.kept = rank.witness.kept
        self.is_reduced = self.rank < setting.dimension
        self.chart = restricted(setting, self.kept, {}) if self.is_reduced and self.rank else setting
        self.obstacle = "the exact Riemann tensor did not reduce to zero"
        self.exact_is_final = False
        self.has_kinks = False
        self.regular_samples = 0

    def decide(self) -> Verdict:
        limit = self.setting.work_limit
        verdict = (
            self._by_theorem()
            or self._by_balls(QUICK_SEARCH)
            or self._by_algebra("auto", min(limit, _FIRST_EXACT_WORK))
            or self._by_balls(WIDE_SEARCH)
            or self._by_balls(SCATTERED_SEARCH, until_regular=_ENOUGH_REGULAR_SAMPLES)
            or self._by_algebra("auto", limit)
            or self._by_algebra("exponentials", limit)
            or self._by_balls(DEEP_SEARCH)
        )
        return verdict or self._verdict(
            "undecided", None, f"No ball around a Riemann component excluded zero, and {self.obstacle}."
        )

    def _by_theorem(self) -> Verdict | None:
        if self.rank <= 1:
            shape = "A curve has" if self.rank else "The image is a single point, which has"
            return self._flat("dimension", f"{shape} no intrinsic curvature.")
        source = self.setting.source
        if not isinstance(source, Gaussian):
            return None
        if least([self.setting.shapes[0][0], source.bound("hull_bound", self.setting.values)]) == self.rank:
            return self._flat(
                "hull",
                f"The image lies in an affine space of dimension {self.rank}, and a ball shows that the map "
                "has that rank, so the image is open in it; with a constant covariance that space is flat.",
            )
        return None

    def _by_balls(self, plan: Sequence[tuple[int, int]], until_regular: float = math.inf) -> Verdict | None:
        source = self.chart.source
        for bits, values in search(self.setting, plan):
            if self.regular_samples >= until_regular:
                break
            with precision(bits):
                try:
                    geometry, ingredients = self.chart.in_balls(values, 2)
                    self.has_kinks |= "sign" in ingredients[0].arithmetic.functions_used
                    if isinstance(source, Gaussian) and all(len(key) < 2 for key in ingredients[0].parts):
                        return self._flat("affine", "The map is affine, and the covariance is constant.")
                    real = all(entry.is_finite() for jet in ingredients for entry in jet.value.flat)
                    valid = real and all(condition > 0 for condition in source.conditions(ingredients))
                    if not (valid and arb(geometry.determinant()) != 0):
                        continue
                    self.regular_samples += 1
                    for index in independent((self.rank,) * 4, riemann_symmetry):
                        component = arb(geometry.riemann_lowered(*index))
                        if component != 0 and component.rel_accuracy_bits() > 24:
                            return self._curved(values, index, component)
                except ZeroDivisionError:
                    continue
        return None

    def _by_algebra(self, generators: str, limit: float) -> Verdict | None:
        if self.exact_is_final:
            return None
        try:
            closed = closed_form(self.chart, generators=generators, work_limit=limit)
            closed.field.stage = "the Riemann tensor"
            indices = independent((self.rank,) * 4, riemann_symmetry)
            if all(is_zero(closed.geometry.riemann_lowered(*index)) for index in indices):
                return self._flat("exact", "Every component of the Riemann tensor is exactly zero.")
            self.exact_is_final = closed.field.complete
        except WorkLimitError:
            self.obstacle = "the exact Riemann tensor is past work_limit, which you can raise"
        return None

    def _curved(self, values: Values, index: Index, component: arb) -> Verdict:
        names = ",".join(str(self.chart.coordinates[a]) for a in index)
        used = {name: value for name, value in values.items() if name not in self.setting.coordinates}
        given = f", with {_format_values(used)}" if used else ""
        return self._verdict(
            "curved",
            "ball",
            f"At {format_point(self.setting, values)}{given}, the Riemann component R[{names}] lies in a "
            f"ball around {component.mid().str(7, radius=False)} that excludes zero.",
            point=tuple(values[symbol] for symbol in self.setting.coordinates),
            enclosure=(to_mpmath(component.lower()), to_mpmath(component.upper())),
            component=tuple(self.kept[a] for a in index),
            values=used,
        )

    def _flat(self, method: str, proof: str) -> Verdict:
        setting = self.setting
        if not self.rank:
            return self._verdict("flat", method, proof)
        with precision(128):
            self.has_kinks |= (
                "sign" in setting.in_balls(self.witness.values, 0)[1][0].arithmetic.functions_used
            )
        scope = f" It holds wherever the metric is smooth and has rank {self.rank}"
        if setting.values:
            scope += f", with {_format_values(setting.values)}"
        if setting.parameters:
            scope += f", for all values of {_abridged(setting.parameters)} that keep that rank"
        left_out = ["the kinks"] * self.has_kinks + [f"{factor} = 0" for factor in self._singular_factors()]
        return self._verdict(
            "flat", method, proof + scope + (f"; not at {' or '.join(left_out)}." if left_out else ".")
        )

    def _singular_factors(self) -> list[sympy.Expr]:
        """The short factors of det g that may vanish, if it is cheap to find them."""
        if self.is_reduced or self.rank > 4:
            return []
        try:
            determinant = closed_form(self.chart, work_limit=_NAMING_WORK).geometry.determinant()
            product = determinant.to_sympy() if determinant.size <= 200 else sympy.S.One
        except GeomattnError:
            return []
        bases = dict.fromkeys(factor.as_base_exp()[0] for factor in sympy.Mul.make_args(product))
        short = [base for base in bases if base.free_symbols and sympy.count_ops(base) <= 8]
        real = {s: sympy.Dummy(real=True) for s in product.free_symbols if not s.is_real}
        return [base for base in short if not base.xreplace(real).is_nonzero]

    def _verdict(
        self, status: Any, method: str | None, reason: str, values: Values | None = None, **proof: Any
    ) -> Verdict:
        if self.is_reduced:
            chart = f", charted by {_abridged(self.chart.coordinates)}" if self.rank else ""
            reason = (
                f"The map has rank {self.rank} in {self.setting.dimension} coordinates, so it was reduced to "
                f"its image{chart}. {reason}"
            )
        used = {str(name): value for name, value in (values or self.setting.values).items()}
        return Verdict(status, reason, parameters=used, rank=self.rank, method=method, **proof)


def _abridged(items: Sequence[Any]) -> str:
    return ", ".join(map(str, items if len(items) <= 12 else [*items[:3], "…", items[-1]]))


def _format_values(values: Values) -> str:
    return _abridged(
        [
            f"{name}({', '.join(map(str, value.variables))}) = {value.expr}"
            if isinstance(value, sympy.Lambda)
            else f"{name} = {format_number(value)}"
            for name, value in values.items()
        ]
    )
