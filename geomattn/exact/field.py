"""The differential field that a set of expressions generates."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from numbers import Rational

import sympy

from geomattn.errors import GeomattnError, WorkLimitError, suggestion
from geomattn.exact.atoms import restructure
from geomattn.exact.branches import Branches, RootTooCoarse, Signs
from geomattn.exact.convert import Converter
from geomattn.exact.element import Element, constant, dot
from geomattn.exact.generator_choice import Survey
from geomattn.exact.ring import GeneratorMissing, Ring
from geomattn.exact.work import DEFAULT_WORK_LIMIT, Work, read_work_limit

_GENERATORS = ("auto", "exponentials", "weights")


class Field:
    """Exact arithmetic and derivatives for a set of expressions.

    Each transcendental piece becomes a generator g of a field of rational functions, whose
    derivative is again in the field: ∂p = Σ (∂p/∂g) ∂g. All symbols and values are real.

    Parameters
    ----------
    coordinates
        The symbols to differentiate along. All other symbols are parameters.
    expressions
        Every expression that will be converted. They hold no floats.
    order
        How many times elements will be differentiated.
    generators
        ``"exponentials"`` sees every relation between exponentials, at any cost. ``"weights"`` makes
        each sigmoid and softmax weight a generator. ``"auto"`` takes exponentials where their degrees
        stay low.
    work_limit
        How many products of terms one stage may take.
    signs
        Gives the sign of an expression on the domain, apart from its zeros: 1, −1, or None if unknown.

    Attributes
    ----------
    zero, one : Element
    complete : bool
        False if a relation between exponentials or angles may go unseen, which
        ``generators="exponentials"`` would see.

    Examples
    --------
    >>> x = sympy.Symbol("x")
    >>> gate, bump = 1 / (1 + sympy.exp(-x)), 1 / (4 * sympy.cosh(x / 2) ** 2)
    >>> field = Field([x], [gate, bump])
    >>> (field.element(gate).diff(0) - field.element(bump)).is_zero
    True
    """

    def __init__(
        self,
        coordinates: Iterable[sympy.Symbol],
        expressions: Iterable[sympy.Expr],
        *,
        order: int = 2,
        generators: str = "auto",
        work_limit: float = DEFAULT_WORK_LIMIT,
        signs: Signs | None = None,
    ) -> None:
        self.coordinates = tuple(coordinates)
        _check_options(self.coordinates, order, generators)
        self._work = Work(read_work_limit(work_limit))
        given = [_expression(expr) for expr in expressions]
        try:
            self._build(given, order, generators, signs)
        except RecursionError:
            raise WorkLimitError(
                "the closed form is too large at the stage 'conversion': the expression is nested too "
                "deeply. Use `at`, `lambdify`, `flatness` or `derivation`, which need no expanded form."
            ) from None
        except ZeroDivisionError:
            raise GeomattnError(
                "a formula, or one of its derivatives, divides by an expression that is zero everywhere. "
                "Write it without that division."
            ) from None
        self.zero, self.one = self._converter.zero, self._converter.one

    def _build(self, given: list[sympy.Expr], order: int, generators: str, signs: Signs | None) -> None:
        survey = Survey(self.coordinates, given, order, self._work)
        capacity = survey.choose(generators)
        self._spellings: dict[sympy.Expr, sympy.Expr] = {}
        if survey.exponents and (generators == "weights" or not survey.complete):
            # Quotients of plain exponentials may be weights, which are the better generators here.
            spellings = dict(zip(given, restructure(sympy.Tuple(*given))))
            if any(old is not new for old, new in spellings.items()):
                self._spellings, given = spellings, list(spellings.values())
                survey = Survey(self.coordinates, given, order, self._work)
                capacity = survey.choose(generators)
        self.complete = survey.complete
        # How many roots and signs there are shows only once their arguments are factored.
        root_degrees: dict[int, int] = {}
        while True:
            self._work.check_generators(capacity)
            self._ring = Ring(capacity, self._work)
            try:
                self._converter = Converter(survey, Branches(self._ring, signs, root_degrees))
                for expr in given:
                    self._converter.convert(expr)
            except RootTooCoarse:
                continue
            except GeneratorMissing:
                capacity += 2 + capacity // 4
            else:
                self._ring.free_slots = 0
                return

    @property
    def stage(self) -> str:
        """What is being computed, for a `WorkLimitError`. Setting it starts a new count of work."""
        return self._work.stage

    @stage.setter
    def stage(self, name: str) -> None:
        self._work.stage, self._work.spent = name, 0

    def element(self, expr: object) -> Element:
        """One of the field's expressions, or a rational function of their pieces, as an element."""
        if isinstance(expr, Element):
            return self.zero + expr
        expr = _expression(expr)
        try:
            return self._converter.convert(self._spellings.get(expr, expr))
        except GeneratorMissing:
            raise GeomattnError(
                f"{expr} needs a generator that this field lacks. List it in the field's `expressions`."
            ) from None

    def dot(self, xs: Iterable[Element | Fraction | int], ys: Iterable[Element | Fraction | int]) -> Element:
        """Σ x y, brought to a common denominator once."""
        return dot(self._ring, zip(map(self._own, xs), map(self._own, ys), strict=True))

    def _own(self, value: object) -> Element:
        if isinstance(value, Element) and value.ring is self._ring:
            return value
        if isinstance(value, Rational):
            return constant(self._ring, value)
        raise TypeError(f"expected an element of this field, an integer or a fraction, got {value!r}")


def _expression(value: object) -> sympy.Expr:
    if isinstance(value, sympy.Expr):
        return value
    if isinstance(value, Rational):
        return sympy.Rational(int(value.numerator), int(value.denominator))
    raise GeomattnError(
        f"exact arithmetic takes SymPy expressions, integers and fractions, but got {type(value).__name__} "
        f"{value!r}."
    )


def _check_options(coordinates: tuple[sympy.Symbol, ...], order: int, generators: str) -> None:
    if not all(isinstance(x, sympy.Symbol) for x in coordinates) or len(set(coordinates)) < len(coordinates):
        raise GeomattnError(f"coordinates must be distinct SymPy symbols, but got {coordinates}.")
    if generators not in _GENERATORS:
        raise GeomattnError(f"generators={generators!r} is not known. {suggestion(generators, _GENERATORS)}")
    if not isinstance(order, int) or order < 0:
        raise GeomattnError(f"order must be a whole number, at least 0, but got {order!r}.")
