"""Where a verdict holds and what it leaves out, in words."""

from __future__ import annotations

from collections.abc import Sequence

import sympy

from geomattn.errors import GeomattnError
from geomattn.exact import Element
from geomattn.exact.real import as_real
from geomattn.exact.work import NAMING_WORK
from geomattn.geometry.closed_form import closed_form
from geomattn.geometry.rank import Witness, format_number
from geomattn.geometry.setting import Setting, Values


def flat_scope(setting: Setting, witness: Witness, *, is_affine: bool) -> str:
    """The sentence that follows a proof of flatness."""
    rank = len(witness.kept)
    if not rank:
        return setting.restriction
    scope = f" It holds wherever the metric is smooth and has rank {rank}"
    if setting.values:
        scope += f", with {format_values(setting.values)}"
    if setting.parameters:
        scope += f", for all values of {abridged(setting.parameters)} that keep that rank"
    left_out = ["the kinks"] if setting.regularity.has_kinks else []
    # Between its kinks an affine map has a constant metric, whose formula may still be dear.
    if rank == setting.dimension <= 4 and (setting.parameters or not is_affine):
        left_out += [f"{factor} = 0" for factor in _singular_factors(setting)]
    return scope + (f"; not at {' or '.join(left_out)}." if left_out else ".") + setting.restriction


def _singular_factors(setting: Setting) -> list[sympy.Expr]:
    """The short factors of det g, and of the metric's denominators, that may vanish; if that is cheap."""
    try:
        geometry = closed_form(setting, work_limit=NAMING_WORK).geometry
        factors = _factors(geometry.determinant())
        for a in geometry.axes:
            factors += [factor for factor in _factors(geometry.metric(a, a)) if factor[1].is_negative]
    except GeomattnError:
        return []
    return [base for base in dict(factors) if sympy.count_ops(base) <= 8 and _may_vanish(base)]


def _factors(element: Element) -> list[tuple[sympy.Expr, sympy.Expr]]:
    product = element.to_sympy() if element.size <= 200 else sympy.S.One
    return [factor.as_base_exp() for factor in sympy.Mul.make_args(product)]


def _may_vanish(factor: sympy.Expr) -> bool:
    real = as_real(factor)
    if real.has(sympy.tanh):  # SymPy does not know that it stays below 1
        real = sympy.factor(real.rewrite(sympy.tanh, sympy.exp))
    return bool(real.free_symbols) and not factor.has(sympy.sign) and not real.is_nonzero


def abridged(items: Sequence[object]) -> str:
    return ", ".join(map(str, items if len(items) <= 12 else [*items[:3], "…", items[-1]]))


def format_values(values: Values) -> str:
    return abridged(
        [
            f"{name}({', '.join(map(str, value.variables))}) = {value.expr}"
            if isinstance(value, sympy.Lambda)
            else f"{name} = {format_number(value)}"
            for name, value in values.items()
        ]
    )
