"""A geometry whose scalars are elements of the exact differential field."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.exact import Element, Field
from geomattn.exact.generator_choice import KINKED
from geomattn.geometry.algebra import Algebra, ExactAlgebra
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.gauss import Embedding
from geomattn.geometry.setting import Setting
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.jet import Jet
from geomattn.numeric.symbolic import Symbolic
from geomattn.program.constant import object_array

# One SymPy operation takes about as long as this many of the field's products of two terms.
_SYMPY_COST = 10_000


class ClosedForm:
    """A setting's geometry and ingredients, with elements of one exact field for scalars."""

    def __init__(self, geometry: Geometry, field: Field, ingredients: Sequence[Any]) -> None:
        self.geometry, self.field, self.ingredients = geometry, field, ingredients
        self.lock = threading.RLock()  # the field keeps tables that one thread at a time may change

    def vectors(self, rows: Sequence[Sequence[sympy.Expr]]) -> list[list[Element]]:
        return [[self.field.element(entry) for entry in row] for row in rows]


def to_sympy(scalar: Element | int) -> sympy.Expr:
    return sympy.Integer(scalar) if isinstance(scalar, int) else scalar.to_sympy()


def formulas(setting: Setting, work_limit: float | None = None) -> list[np.ndarray]:
    """The ingredients as arrays of expressions, with sigmoids and softmax weights kept as such."""
    return [jet.value for jet in symbolic_jets(setting, setting.coordinates, 0, work_limit)]


def closed_form(
    setting: Setting,
    *,
    extra: Sequence[sympy.Expr] = (),
    generators: str = "auto",
    work_limit: float | None = None,
) -> ClosedForm:
    """The geometry as functions of the coordinates, in a field that can also hold ``extra``."""
    arrays = formulas(setting, work_limit)
    expressions = [*(entry for array in arrays for entry in array.flat), *extra]
    field = Field(
        setting.coordinates,
        expressions,
        order=setting.source.order(2, exact=True),
        generators=generators,
        work_limit=work_limit or setting.work_limit,
        signs=setting.domain.sign,
    )
    algebra = ExactAlgebra(field, has_kinks=setting.dimension > 2 and may_have_kinks(expressions))
    ingredients = [object_array(map(field.element, array.flat), array.shape) for array in arrays]
    try:
        return ClosedForm(
            setting.source.geometry(setting.dimension, algebra, ingredients), field, ingredients
        )
    except ZeroDivisionError:
        raise GeomattnError(
            f"{setting.source.broken_condition} at any point. Check it, and its parameters."
        ) from None


class _FieldArithmetic(Arithmetic):
    """Jets whose parts are elements of a field. Forming a metric takes no function but 1/x."""

    def __init__(self, field: Field) -> None:
        super().__init__()
        self.field = field

    def rational(self, number: sympy.Rational) -> Element:
        return self.field.element(number)

    def scalar_function(self, name: str) -> Callable[[Element], Element]:
        return {"reciprocal": lambda element: 1 / element}[name]

    def converted(self, jet: Jet) -> Jet:
        parts = {
            key: object_array(map(self.field.element, part.flat), part.shape)
            for key, part in jet.parts.items()
        }
        return Jet(self, jet.order, parts)


class _PointAlgebra(ExactAlgebra):
    """Exact scalars, whose derivatives come from jets."""

    partial, value, stack = Algebra.partial, Algebra.value, Algebra.stack


def closed_form_at(
    setting: Setting,
    point: Sequence[sympy.Expr],
    metric_order: int,
    *,
    extra: Sequence[sympy.Expr] = (),
    work_limit: float | None = None,
) -> ClosedForm:
    """The geometry at one point, from the jets there: no function of the coordinates is ever expanded."""
    order = max(0, setting.source.order(metric_order, exact=True))
    jets = symbolic_jets(setting, point, order, work_limit)
    expressions = [*(entry for jet in jets for part in jet.parts.values() for entry in part.flat), *extra]
    field = Field(
        (), expressions, order=0, work_limit=work_limit or setting.work_limit, signs=setting.domain.sign
    )
    jets = [_FieldArithmetic(field).converted(jet) for jet in jets]
    if metric_order < 0 and setting.source.has_unchecked_covariance:
        return ClosedForm(Embedding(setting.dimension, _PointAlgebra(field), jets[0]), field, jets)
    return ClosedForm(setting.source.geometry(setting.dimension, _PointAlgebra(field), jets), field, jets)


def symbolic_jets(
    setting: Setting, point: Sequence[sympy.Expr], order: int, work_limit: float | None
) -> list[Jet]:
    budget = max((work_limit or setting.work_limit) / _SYMPY_COST, 3000)
    symbolic = Symbolic(setting.values, budget)
    with np.errstate(all="ignore"):  # NumPy would report the flags that SymPy's own floats raise
        return setting.source.ingredients(Jet.variables(symbolic, order, object_array(point, (len(point),))))


def may_have_kinks(expressions: Iterable[sympy.Expr]) -> bool:
    """Roots count too: the root of a square is an absolute value."""
    return any(
        e.has(*KINKED) or any(not (power.exp.is_Integer or power.is_number) for power in e.atoms(sympy.Pow))
        for e in expressions
    )
