"""A quantity's leading terms as a parameter nears a value from one side, with as many terms as that takes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import mpmath
import numpy as np
import sympy
from flint import arb, fmpq

from geomattn.errors import GeomattnError, WorkLimitError
from geomattn.exact import Element
from geomattn.exact.generator_choice import UNDEFINED
from geomattn.exact.size import is_short
from geomattn.exact.work import NUMBER_WORK, READABLE_WORK
from geomattn.geometry.closed_form import closed_form_at, symbolic_jets
from geomattn.geometry.metric_sources import Gaussian, Weights
from geomattn.geometry.parameters.arithmetic import Expansions, SeriesAlgebra
from geomattn.geometry.parameters.coefficients import (
    Coefficient,
    Coefficients,
    FieldCoefficients,
    NewGenerators,
    NotRealError,
    UndecidedError,
)
from geomattn.geometry.parameters.series import CONSTANT, Power, Series, SeriesRing, TooFewTerms, power_of_t
from geomattn.geometry.point import NUMBER_TERMS, ComputedNumber, Digits
from geomattn.geometry.quantity_table import Quantity, plane_at
from geomattn.geometry.setting import Setting
from geomattn.geometry.site import exact_components
from geomattn.lazy import lazy
from geomattn.numeric.balls import PRECISIONS, precision, to_mpmath
from geomattn.numeric.expressions import interpret
from geomattn.numeric.jet import Jet
from geomattn.program.constant import Constant, object_array

MOST_TERMS = 80
# No number of terms removes an O(1), so this many will do to find that out.
_MOST_TERMS_WITH_BOUNDS = 12
_MOST_FIELDS = 200
_LONGEST_CLOSED_FORM = 20_000
# A product of two coefficients takes about as long as this many of the field's products of two terms.
_PRODUCT_COST = 200

# For each independent component, its terms, largest first.
Terms = list[dict[Power, sympy.Expr]]
Writer = Callable[[FieldCoefficients, Sequence[Coefficient]], Sequence[sympy.Expr]]


@dataclass(frozen=True)
class Question:
    """The terms of a quantity below an ``order`` in t or, if that is None, its first unless that is small.

    The parameter is ``at + side · t``, or ``side / t`` at infinity. The ``point`` may be the coordinates.
    With ``takes_root`` it is about the root of the quantity's absolute value.
    """

    setting: Setting
    point: tuple[sympy.Expr, ...]
    quantity: Quantity
    plane: Constant | None
    takes_root: bool
    parameter: sympy.Symbol
    at: sympy.Expr
    order: int | None

    @property
    def symbols(self) -> list[sympy.Symbol]:
        """Those that stay in the coefficients."""
        vectors = plane_at(self.plane, self.setting, self.point)
        given = sympy.Tuple(self.at, *self.point, *self.setting.parameters, *sympy.flatten(vectors))
        return sorted(given.free_symbols - {self.parameter}, key=str)

    @property
    def has_undefined_functions(self) -> bool:
        return any(name not in self.setting.values for name in self.setting.functions)


class Expansion:
    """One side of a question. ``is_one_sided`` tells afterwards whether the other may differ."""

    def __init__(self, question: Question, side: int) -> None:
        self.question, self.side = question, side
        self.is_one_sided = False
        self._length, self._budget = 2, question.setting.work_limit / _PRODUCT_COST
        # A limit is the same in any unit of t. In the right one its rates are integers, which are quick.
        self._unit = 1

    def terms(self, write: Writer | None = None) -> Terms:
        """``write`` turns the coefficients into SymPy, and may read how each was made."""
        question = self.question
        if question.symbols or question.has_undefined_functions:
            return self._in_a_field(question.setting.work_limit, write)
        try:
            return self._in_a_field(min(question.setting.work_limit, NUMBER_WORK), _short_numbers)
        except (WorkLimitError, OverflowError):
            if self._budget < 0:
                raise
        try:
            found = self._in_balls(5)
        except UndecidedError:  # only exact algebra can show a zero
            self._length = 2
            return self._in_a_field(question.setting.work_limit, None)
        digits = Digits(partial(_digits, self))
        numbers = (
            sympy.Rational(int(x.p), int(x.q)) if isinstance(x, fmpq) else ComputedNumber(digits, column)
            for column, x in enumerate(_coefficients(found))
        )
        return _with_coefficients(found, numbers)

    def _in_a_field(self, work_limit: float, write: Writer | None) -> Terms:
        expressions: list[sympy.Expr] = [*self.question.symbols]
        keeps_recipes = write not in (None, _short_numbers)
        for _ in range(_MOST_FIELDS):
            field = FieldCoefficients(
                expressions, self.question.setting.domain, work_limit, {} if keeps_recipes else None
            )
            try:
                found = self._settled(field)
            except NewGenerators as new:
                expressions += dict.fromkeys(new.args)
            else:
                exact = _coefficients(found)
                return _with_coefficients(
                    found, iter(write(field, exact) if write else map(field.written, exact))
                )
        raise WorkLimitError("the series holds too many different functions.")

    def _in_balls(self, digits: int) -> list[dict[Power, Coefficient]]:
        bits = math.ceil(digits * math.log2(10)) + 4
        for extra in PRECISIONS[:3]:
            self._budget = self.question.setting.work_limit / _PRODUCT_COST
            with precision(bits + extra):
                try:
                    found = self._settled(Coefficients())
                except UndecidedError:
                    if extra == PRECISIONS[2]:
                        raise
                    continue
            if all(x.rel_accuracy_bits() >= bits for x in _coefficients(found) if isinstance(x, arb)):
                return found
        raise UndecidedError(f"its coefficients cancel in more than {PRECISIONS[2]} bits.")

    def _settled(self, coefficients: Coefficients) -> list[dict[Power, Coefficient]]:
        order = self.question.order
        wanted = CONSTANT if order is None else power_of_t(order)
        scales: list[Power] = []
        while True:
            ring = SeriesRing(coefficients, self._length, self._budget)
            arithmetic, more = Expansions(ring, self.question.setting.values), (self._length + 1) // 2
            try:
                for results in self._attempts(arithmetic):
                    errors = [x.error for x in results if x.error and not (order is None and x.terms)]
                    worst = min(errors, default=None)
                    if worst is None or worst > wanted or (order is not None and worst == wanted):
                        return [_shown(x, order) for x in results]
                    if order is not None and worst[:2] == (0, 0) and isinstance(worst[2], int):
                        more = max(1, order - worst[2])
                scales.append(worst[: 2 + (worst[:2] == (0, 0))] if worst else ())
            except TooFewTerms:
                pass
            finally:
                self._budget = ring.budget
                self.is_one_sided |= arithmetic.is_one_sided
            if order is None and self._unit == 1:
                self._unit = arithmetic.denominator or 1
            if arithmetic.oscillates and self._length >= _MOST_TERMS_WITH_BOUNDS:
                raise UndecidedError("a sine or a cosine in it oscillates without end, so there may be none.")
            # More powers of t do not shrink an exponential, nor more logarithms a power.
            is_stuck = self._length >= _MOST_TERMS_WITH_BOUNDS and scales[-3:] == scales[-1:] * 3 != []
            if is_stuck or self._length >= MOST_TERMS:
                raise UndecidedError(
                    f"{self._length} terms do not settle it: they cancel, or infinitely many are larger."
                )
            self._length = min(self._length + more, MOST_TERMS)

    def _attempts(self, arithmetic: Expansions) -> Iterator[list[Series]]:
        """The components, by each set of formulas that is worth a try."""
        question, ring = self.question, arithmetic.ring
        setting, at = question.setting, question.at
        k = -1 if at.is_infinite else 1
        step = ring.term(self.side * fmpq(self._unit) ** -k, power_of_t(k))
        arithmetic.parameters[question.parameter] = step if at.is_infinite else step + arithmetic.rational(at)
        ingredients = self._ingredients(arithmetic)
        for condition, meaning in self._conditions(arithmetic, ingredients):
            if (condition := condition.trimmed()).is_zero:
                continue
            power, first, _ = condition.leading()
            arithmetic.is_one_sided |= power != CONSTANT
            if ring.coefficients.sign(first, only_numbers=power == CONSTANT) == -1:
                raise NotRealError(meaning)
        # As in floats, a saturated softmax cancels far less in Gram-Schmidt than in the metric's inverse.
        if arithmetic.denominator and isinstance(setting.source, Gaussian | Weights):
            with contextlib.suppress(TooFewTerms, ZeroDivisionError):
                yield self._components(arithmetic, ingredients, SeriesAlgebra(ring, is_exact=False))
        yield self._components(arithmetic, ingredients, SeriesAlgebra(ring, is_exact=True))
        # Where an endless series in t cancels, and hides the exponentials, the closed form may be without it.
        if self._length >= _MOST_TERMS_WITH_BOUNDS and self._closed_form:
            yield self._finished(_series_of(self._closed_form, arithmetic), arithmetic)

    def _components(
        self, arithmetic: Expansions, ingredients: Sequence[Jet], algebra: SeriesAlgebra
    ) -> list[Series]:
        question = self.question
        setting, quantity = question.setting, question.quantity
        component = quantity.in_geometry(
            setting.source.geometry(setting.dimension, algebra, ingredients), ingredients
        )
        vectors = [_series_of(row, arithmetic) for row in plane_at(question.plane, setting, question.point)]
        return self._finished(
            [component(*index, *vectors) for index in quantity.independent(setting)], arithmetic
        )

    def _finished(self, components: Iterable[Series | int], arithmetic: Expansions) -> list[Series]:
        results = [arithmetic.ring.like(x) for x in components]
        if self.question.takes_root:
            results = [arithmetic.scalar_function("sqrt")(arithmetic.absolute(x)) for x in results]
        return [x.trimmed() for x in results]

    @lazy
    def _closed_form(self) -> list[sympy.Expr]:
        """The independent components, if they are cheap and short."""
        setting, quantity, point = self.question.setting, self.question.quantity, self.question.point
        vectors, limit = plane_at(self.question.plane, setting, point), min(setting.work_limit, READABLE_WORK)
        with contextlib.suppress(GeomattnError):
            closed = closed_form_at(
                setting, point, quantity.order, extra=sympy.flatten(vectors), work_limit=limit
            )
            found = [
                *map(exact_components(closed, setting, quantity, vectors), quantity.independent(setting))
            ]
            if is_short(sympy.Tuple(*found), _LONGEST_CLOSED_FORM) and not sympy.Tuple(*found).has(
                *UNDEFINED
            ):
                return found
        return []

    def _ingredients(self, arithmetic: Expansions) -> list[Jet]:
        setting, point = self.question.setting, self.question.point
        quantity = self.question.quantity
        order = max(0, setting.source.order(-1 if quantity.name == "output" else quantity.order, exact=True))
        if not self.question.has_undefined_functions:
            return setting.source.ingredients(Jet.variables(arithmetic, order, _series_of(point, arithmetic)))
        # Only SymPy can differentiate an undefined function. Its values then stay in the coefficients.
        jets = symbolic_jets(setting, point, order, None)
        entries = sympy.Tuple(*(entry for jet in jets for part in jet.parts.values() for entry in part.flat))
        calls = sorted((x for x in entries.atoms(*UNDEFINED) if not x.has(self.question.parameter)), key=str)
        known = {call: Jet(arithmetic, 0, {(): arithmetic.rational(call)}) for call in calls}
        return [
            Jet(
                arithmetic,
                jet.order,
                {key: interpret(x, known, arithmetic).value for key, x in jet.parts.items()},
            )
            for jet in jets
        ]

    def _conditions(self, arithmetic: Expansions, ingredients: Sequence[Jet]) -> Iterator[tuple[Series, str]]:
        """What must not be negative, and what it means if it is."""
        setting, point = self.question.setting, self.question.point
        source, domain, like = setting.source, setting.domain, arithmetic.ring.like
        yield from ((like(x), source.broken_condition) for x in source.conditions(ingredients))
        if isinstance(source, Weights):
            yield from ((x, "a weight is negative") for x in ingredients[0].value)
        places = dict(zip(setting.coordinates, point))
        for symbol in dict.fromkeys([self.question.parameter, *domain.ranges]):
            for gap in (gap.xreplace(places) for gap in domain.gaps(symbol)):
                if gap.has(self.question.parameter):
                    yield _series_of([gap], arithmetic)[0], f"the domain has {domain.meaning(symbol)}"
        for margins in setting.margins:
            values = margins.at(arithmetic, _series_of(point, arithmetic))
            yield from ((x, f"the domain has {meaning}") for x, meaning in zip(values, margins.meanings))


def _series_of(expressions: Sequence[sympy.Expr], arithmetic: Expansions) -> np.ndarray:
    return arithmetic.expressions_of(object_array(expressions, (len(expressions),)))


def _shown(series: Series, order: int | None) -> dict[Power, Coefficient]:
    if order is None:
        return {power: x for power, x in series.terms[:1] if power <= CONSTANT}
    vanishes = series.ring.coefficients.vanishes
    return {power: x for power, x in series.terms if power < power_of_t(order) and not vanishes(x)}


def _coefficients(found: Sequence[dict[Power, Coefficient]]) -> list[Coefficient]:
    return [x for terms in found for x in terms.values()]


def _with_coefficients(found: Sequence[dict[Power, Coefficient]], written: Iterator[sympy.Expr]) -> Terms:
    return [{power: next(written) for power in terms} for terms in found]


def _short_numbers(field: FieldCoefficients, exact: Sequence[Coefficient]) -> list[sympy.Expr]:
    if any(isinstance(x, Element) and x.size > NUMBER_TERMS for x in exact):
        raise WorkLimitError
    return [*map(field.written, exact)]


def _digits(expansion: Expansion, digits: int) -> list[mpmath.mpf]:
    found = _coefficients(expansion._in_balls(digits))
    return [to_mpmath(x) if isinstance(x, arb) else mpmath.nan for x in found]
