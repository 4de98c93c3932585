"""Reading a derivation as a sceptic would: put numbers into both sides of every displayed equation."""

from __future__ import annotations

import operator
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import sympy
from sympy.core.function import AppliedUndef
from sympy.matrices.expressions.matexpr import MatrixElement

from geomattn.derive.derivation import Derivation
from geomattn.derive.document_parts import Component, Definition, Equation, Label, as_expression
from geomattn.derive.index_equation import IndexEquation
from geomattn.derive.index_rechecking import Trial
from geomattn.derive.reference import REFERENCE_DIGITS, in_balls
from geomattn.errors import GeomattnError, suggestion
from geomattn.exact.atoms import rebuild
from geomattn.geometry.manifold import setting_of

_DIGITS = 100
_STEP = sympy.Rational(1, 10**18)
TOLERANCE = 1e-25
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Reading:
    """One equation with numbers put in.

    Attributes
    ----------
    equation
        The equation that was read.
    point
        The values that its symbols had.
    left, right
        The entries of each side. Where the equation gives a manifold's quantity and its left side is a new
        name, ``left`` is that quantity from the manifold's numerical route. Otherwise it is ``None`` for a
        left side that holds a `Label` which nothing defines.
    holds
        Whether the relation holds there, or ``None`` if a side has no value.

    Examples
    --------
    >>> from geomattn.derive import Step
    >>> recheck(Derivation("", [Step("", equations=[Equation(sympy.pi, 3)])]))[0].holds
    False
    """

    equation: Equation
    point: Mapping[sympy.Symbol, sympy.Expr]
    left: tuple[sympy.Expr, ...] | None
    right: tuple[sympy.Expr, ...] | None
    holds: bool | None


def recheck(
    derivation: Derivation, *, values: Mapping[sympy.Symbol | str, object] | None = None, seed: int = 0
) -> list[Reading]:
    """Evaluate every equation of a derivation to 100 digits, following its definitions.

    A definition is read only if it gives a manifold's quantity or has ``stands_for``. ``=`` must hold to 25
    digits, and ``≈`` to the digits that it shows. This is a check at one point, not a proof.
    The proposition's equations come last. Formulas for all sizes are read at seeded sizes.

    Parameters
    ----------
    values
        Numbers for symbols, by symbol or by name. The others get seeded values that respect their
        assumptions and their manifold's domain; undefined functions get smooth, positive stand-ins.
    seed
        Chooses those values.

    Examples
    --------
    >>> from geomattn.derive import Step
    >>> x = sympy.Symbol("x")
    >>> claim = Equation(sympy.sin(2 * x), 2 * sympy.sin(x) * sympy.cos(x))
    >>> recheck(Derivation("Doubling", [Step("", equations=[claim])]))[0].holds
    True
    """
    given = {
        str(name): as_expression(value, f"the value of {name}") for name, value in (values or {}).items()
    }
    reader = _Reader(given, seed)
    stated = derivation.proposition.equations if derivation.proposition else ()
    readings = [
        reading for equation in (*derivation.equations, *stated) if (reading := reader.read(equation))
    ]
    for name in sorted(given.keys() - reader.seen):
        raise GeomattnError(f"the derivation has no symbol {name!r}. {suggestion(name, sorted(reader.seen))}")
    return readings


class _Reader:
    def __init__(self, given: Mapping[str, sympy.Basic], seed: int) -> None:
        self.given, self.seed = given, seed
        self.meanings: dict[sympy.Basic, sympy.Basic] = {}
        self.domain: dict[str, tuple[sympy.Expr, sympy.Expr]] = {}
        self.references: dict[tuple[object, ...], np.ndarray] = {}
        self.evaluated: dict[frozenset[tuple[sympy.Symbol, sympy.Expr]], dict[sympy.Basic, sympy.Basic]] = {}
        self.symbols: dict[sympy.Basic, frozenset[sympy.Symbol]] = {}
        self.seen: set[str] = set()
        self.trials: dict[int, Trial] = {}

    def read_at_some_size(self, equation: IndexEquation) -> Reading | None:
        if id(equation.setting) not in self.trials:
            self.trials[id(equation.setting)] = Trial(equation.setting, self.given, self.seed)
            self.seen.update(equation.setting.unknowns.names)
        trial = self.trials[id(equation.setting)]
        lefts, rights = trial.read(equation)
        holds = None if lefts is None or rights is None else _holds(equation, lefts, rights, TOLERANCE)
        return Reading(equation, trial.place, lefts, rights, holds) if equation.gives else None

    def read(self, equation: Equation) -> Reading | None:
        if isinstance(equation, IndexEquation):
            return self.read_at_some_size(equation)
        right = self.unfold(equation.right)
        claim = equation.stands_for if isinstance(equation, Definition) else equation.left
        # The derivative of a name is a difference quotient: SymPy's would unfold all that the name shares.
        by = claim.variables if isinstance(claim, sympy.Derivative) and claim is not equation.left else ()
        left = None if claim is None else self.unfold(claim.expr if by else claim)
        if isinstance(equation, Definition) and isinstance(equation.left, AppliedUndef):
            self.meanings[equation.left.func] = sympy.Lambda(equation.left.args, right)
        elif isinstance(equation, Definition):
            self.meanings[equation.left] = right
        if left is None and equation.quantity is None:
            return None
        symbols = {*by, *self.free(right), *(() if left is None else self.free(left))}
        if equation.quantity:
            manifold = Component(*equation.quantity).manifold
            self.domain.update({str(name): ends for name, ends in (manifold.domain or {}).items()})
            symbols |= {*manifold.coordinates, *manifold.parameters}
        point = {symbol: self.value(symbol) for symbol in symbols if not isinstance(symbol, Label)}
        point |= {symbol: self.unfold(value).xreplace(point) for symbol, value in equation.at.items()}
        lefts, rights = None if left is None else self.slopes(left, point, by), self.numbers(right, point)
        noise = TOLERANCE
        if equation.quantity and lefts is None:
            lefts = self.reference(Component(*equation.quantity), point)
            # A rounded number and a ball are both accurate however small they are.
            noise = 0 if equation.relation == "≈" and not equation.right.free_symbols else noise
        holds = None if lefts is None or rights is None else _holds(equation, lefts, rights, noise)
        return Reading(equation, point, lefts, rights, holds)

    def free(self, expr: sympy.Basic) -> frozenset[sympy.Symbol]:
        """``free_symbols``, but visiting a shared node once."""
        if expr not in self.symbols:
            is_plain = isinstance(expr, sympy.Add | sympy.Mul | sympy.Pow | sympy.Function)
            self.symbols[expr] = (
                frozenset().union(*map(self.free, expr.args)) if is_plain else frozenset(expr.free_symbols)
            )
        return self.symbols[expr]

    def slopes(
        self, side: sympy.Basic, point: Mapping[sympy.Symbol, sympy.Expr], by: Sequence[sympy.Symbol]
    ) -> tuple[sympy.Expr, ...] | None:
        if not by:
            return self.numbers(side, point)
        ahead, behind = (
            self.slopes(side, {**point, by[0]: point[by[0]] + h}, by[1:]) for h in (_STEP, -_STEP)
        )
        return ahead and behind and tuple((a - b) / (2 * _STEP) for a, b in zip(ahead, behind))

    def unfold(self, expr: sympy.Basic) -> sympy.Basic:
        """``expr`` with every name replaced by its meaning, and its derivatives and products carried out."""
        if expr in self.meanings:
            return self.meanings[expr]
        if isinstance(expr, sympy.Derivative):
            return (
                sympy.diff(self.unfold(expr.expr), *expr.variable_count)
                if not self.unfold(expr.expr).has(Label)
                else expr
            )
        if isinstance(expr, sympy.MatrixBase):
            return expr.applyfunc(self.unfold)
        if isinstance(expr, sympy.MatrixSymbol):
            shape = [
                int(sympy.S(size).xreplace({x: self.value(x) for x in sympy.S(size).free_symbols}))
                for size in expr.shape
            ]
            return sympy.ImmutableMatrix(
                *shape, lambda i, j: self.value(sympy.Symbol(f"{expr.name}[{i},{j}]"))
            )
        if not expr.args:
            return expr
        arguments = [self.unfold(argument) for argument in expr.args]
        if isinstance(expr, AppliedUndef):
            return (
                self.meanings[expr.func](*arguments)
                if expr.func in self.meanings
                else self.stand_in(expr, arguments)
            )
        if isinstance(expr, sympy.Indexed):
            return expr
        result = expr.func(*arguments)
        if isinstance(
            result, sympy.MatrixExpr | sympy.Trace | sympy.Determinant | sympy.Subs | MatrixElement
        ):
            result = result.doit()
        return (
            result.as_explicit()
            if isinstance(result, sympy.MatrixExpr) and not isinstance(result, sympy.MatrixBase)
            else result
        )

    def draw(self, name: str) -> sympy.Rational:
        return sympy.Rational(random.Random(f"{self.seed} {name}").randrange(150, 850), 997)

    def stand_in(self, call: AppliedUndef, arguments: Iterable[sympy.Expr]) -> sympy.Expr:
        phase = sum(self.draw(f"{call.name} {place}") * argument for place, argument in enumerate(arguments))
        return 2 + sympy.sin(phase + self.draw(call.name))

    def value(self, symbol: sympy.Symbol) -> sympy.Basic:
        self.seen.add(str(symbol))
        if str(symbol) in self.given:
            return self.given[str(symbol)]
        share = self.draw(str(symbol))
        if symbol.is_integer:
            return 2 + sympy.floor(5 * share)
        natural = (-sympy.oo, sympy.S.Zero) if symbol.is_nonpositive else (sympy.S.Zero, sympy.oo)
        low, high = (
            end.xreplace({x: self.value(x) for x in end.free_symbols})
            for end in self.domain.get(str(symbol), natural)
        )
        if high.is_finite:
            return sympy.Rational(sympy.N(low + share * (high - low) if low.is_finite else high - share, 6))
        return sympy.Rational(sympy.N(low + share, 6)) if low.is_finite else share

    def numbers(
        self, side: sympy.Basic, point: Mapping[sympy.Symbol, sympy.Expr]
    ) -> tuple[sympy.Expr, ...] | None:
        floats = {
            symbol: value if symbol.is_integer else sympy.N(value, _DIGITS) for symbol, value in point.items()
        }

        known = self.evaluated.setdefault(frozenset(point.items()), dict(floats))

        def evaluated(node: sympy.Basic) -> sympy.Basic:
            if node not in known and node.args:
                value = node.func(*map(evaluated, node.args))
                known[node] = (
                    value.evalf(_DIGITS)
                    if isinstance(value, sympy.Expr) and not value.free_symbols
                    else value
                )
            return known.get(node, node)

        entries = []
        for entry in side if isinstance(side, sympy.MatrixBase | sympy.Tuple) else [side]:
            if any(
                isinstance(node, sympy.Sum | sympy.Product | sympy.Integral | sympy.Indexed)
                for node in _nodes(entry)
            ):
                entry = entry.subs({x: value for x, value in point.items() if x.is_integer}).doit(
                    integrals=False
                )
                entry = entry.xreplace(
                    {item: self.draw(str(item)) for item in entry.atoms(sympy.Indexed)}
                ).subs(point)
                entries.append(entry.evalf(REFERENCE_DIGITS))
            else:
                entries.append(sympy.N(evaluated(entry), _DIGITS))
        return tuple(entries) if all(entry.is_number for entry in entries) else None

    def reference(
        self, quantity: Component, point: Mapping[sympy.Symbol, sympy.Expr]
    ) -> tuple[sympy.Expr, ...]:
        manifold = quantity.manifold
        key = (
            id(manifold),
            quantity.name,
            *(point[x] for x in (*manifold.coordinates, *manifold.parameters)),
        )
        if key not in self.references:
            parameters = {symbol: point[symbol] for symbol in manifold.parameters}
            for name, calls in setting_of(manifold).functions.items():
                if name not in setting_of(manifold).values:
                    variables = tuple(sympy.Dummy() for _ in calls[0])
                    parameters[name] = sympy.Lambda(variables, self.unfold(name(*variables)))
            place = {x: point[x] for x in manifold.coordinates}
            self.references[key] = in_balls(manifold, quantity.name, place, parameters)
        entries = np.asarray(self.references[key][quantity.position], dtype=object)
        return tuple(sympy.Float(entry, _DIGITS) for entry in entries.flat)


def _nodes(expr: sympy.Basic) -> set[sympy.Basic]:
    """The distinct inner nodes: unfolded expressions share most of theirs."""
    found: set[sympy.Basic] = set()
    rebuild(expr, lambda node: found.add(node) or node)  # type: ignore[func-returns-value]
    return found


def _holds(
    equation: Equation, lefts: tuple[sympy.Expr, ...], rights: tuple[sympy.Expr, ...], noise: float
) -> bool:
    if len(rights) == 1 and rights[0].is_zero:
        rights *= len(lefts)
    if len(lefts) != len(rights) or not all(entry.is_finite for entry in (*lefts, *rights)):
        return False
    if equation.relation in _ORDERS:
        return all(bool(_ORDERS[equation.relation](left, right)) for left, right in zip(lefts, rights))
    shown = [
        len(Decimal(str(number)).as_tuple().digits) for number in equation.right.atoms(sympy.Float) if number
    ]
    tolerance = 10.0 ** (1 - min(shown, default=6)) if shown or equation.relation == "≈" else TOLERANCE
    same = all(abs(left - right) <= tolerance * abs(left) + noise for left, right in zip(lefts, rights))
    return same != (equation.relation == "!=")
