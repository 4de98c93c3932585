"""The scalar that a proof is about: a formula in quantities, coordinates and parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import sympy
from flint import arb
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

from geomattn.errors import GeomattnError, suggestion
from geomattn.exact.atoms import restructure
from geomattn.exact.elimination import Scalar as Entry
from geomattn.geometry.curvature import Geometry
from geomattn.geometry.domain import find_symbol
from geomattn.geometry.quantity_table import QUANTITIES, Quantity, find_quantity
from geomattn.geometry.setting import Setting, Values
from geomattn.geometry.site import Site
from geomattn.geometry.symmetry import Index
from geomattn.geometry.tensors.evaluation import Evaluation
from geomattn.geometry.tensors.tensor import Tensor, as_field
from geomattn.lazy import lazy
from geomattn.numeric.arithmetic import Arithmetic
from geomattn.numeric.balls import precision
from geomattn.numeric.expressions import evaluate
from geomattn.numeric.jet import Jet
from geomattn.parsing.claims import JOINER, joined, not_an_inequality, split_claim
from geomattn.program.constant import exact

_LONGEST_SHOWN = 80
_LETTERS = {"K": "gaussian_curvature", "R": "scalar_curvature", "g": "metric"}


@dataclass(frozen=True)
class Leaf:
    """One component of a quantity. The indices of a sectional curvature name the axes of its plane."""

    quantity: Quantity
    index: Index

    def arguments(self, dimension: int) -> list[int] | list[list[int]]:
        if self.quantity.name != "sectional_curvature":
            return list(self.index)
        return [[int(a == axis) for a in range(dimension)] for axis in self.index]


class Value(NamedTuple):
    """A scalar's value. It counts only where the ``finite`` arrays are so, and the ``positive`` scalars."""

    value: Entry
    finite: list[Entry]
    positive: list[Entry]
    geometry: Geometry | None = None


@dataclass(frozen=True)
class Scalar:
    """A ``formula`` in the variables of a setting, and in symbols that stand for ``leaves``."""

    setting: Setting
    formula: sympy.Expr
    leaves: Mapping[sympy.Symbol, Leaf]

    @property
    def needs_inverse(self) -> bool:
        return any(leaf.quantity.needs_inverse for leaf in self.leaves.values())

    @lazy
    def _structured(self) -> sympy.Expr:
        return restructure(self.formula)

    def at(self, arithmetic: Arithmetic, point: Entry) -> Value:
        setting, geometry, finite, positive = self.setting, None, [], []
        x = Jet.variables(arithmetic, 0, point)
        known = dict(zip(setting.coordinates, x))
        known |= {symbol: x.like(symbol) for symbol in self.formula.free_symbols & set(setting.symbols)}
        if self.leaves:
            order = max(leaf.quantity.order for leaf in self.leaves.values())
            geometry, ingredients = setting.source.at(arithmetic, point, order)
            for symbol, leaf in self.leaves.items():
                entry = leaf.quantity.in_geometry(geometry, ingredients)(*leaf.arguments(setting.dimension))
                known[symbol] = x.like(entry) if isinstance(entry, int) else Jet(arithmetic, 0, {(): entry})
                finite.append(known[symbol].value)
            # A component may not use the very part that has no value.
            finite += [part for jet in ingredients for part in jet.parts.values()]
            finite += [arithmetic.array(geometry.degeneracy())] if self.needs_inverse else []
            positive = setting.source.conditions(ingredients)
        return Value(evaluate(self._structured, known, arithmetic).value[()], finite, positive, geometry)

    def ball(self, values: Values, bits: int) -> arb:
        """At an exact point. It is not finite unless the scalar is proved to have a value there."""
        with precision(bits):
            try:
                found = self.at(*self.setting.point_in_balls(self.setting.values | values))
            except ZeroDivisionError:
                return arb.nan()
            is_finite = all(entry.is_finite() for array in found.finite for entry in array.flat)
            return found.value if is_finite and all(x > 0 for x in found.positive) else arb.nan()

    def __str__(self) -> str:
        return abridged(self.formula)


def abridged(formula: sympy.Basic) -> str:
    text = str(formula)
    return text if len(text) <= _LONGEST_SHOWN else text[: _LONGEST_SHOWN - 1] + "…"


def read_scalar(given: object, site: Site, field: str = "the quantity") -> Scalar:
    """From a name, a formula as text or in SymPy, a number, or a tensor without indices."""
    setting = site.setting
    setting.source.maps  # noqa: B018  (a family that is known only by quadrature refuses here)
    if isinstance(given, Tensor):
        if given.shape:
            raise GeomattnError(
                f"{field} is a tensor of shape {given.shape}. Give one component, or a scalar."
            )
        evaluation, symbol = Evaluation(as_field(given, "", site, field), site), sympy.Symbol("the tensor")
        evaluation.require_regular()
        return Scalar(evaluation.setting, symbol, {symbol: Leaf(evaluation.quantity, ())})
    variables = [*setting.coordinates, *setting.symbols]
    if isinstance(given, sympy.Expr):
        indexed = given.atoms(sympy.Indexed)
        given = given.xreplace(
            {x: sympy.Symbol(JOINER.join(map(str, (x.base, *x.indices)))) for x in indexed}
        )
    formula = exact(joined(given) if isinstance(given, str) else given, field, variables)
    for call in sorted(formula.atoms(AppliedUndef), key=str):
        if call.func not in setting.functions:
            raise GeomattnError(
                f"{field} calls {call.func}, which is no known function. For a component write []."
            )
    by_name, renamed, leaves = {x.name: x for x in variables}, {}, {}
    for symbol in sorted(formula.free_symbols, key=str):
        if symbol.name in by_name:
            renamed[symbol] = by_name[symbol.name]
        else:
            renamed[symbol], leaf = _read_leaf(symbol.name, setting, field)
            leaves[renamed[symbol]] = leaf
    scalar = Scalar(setting, formula.xreplace(renamed), leaves)
    if scalar.needs_inverse:
        site.analysis.require_regular()
    return scalar


def _read_leaf(text: str, setting: Setting, field: str) -> tuple[sympy.Symbol, Leaf]:
    name, *indices = text.replace("[", JOINER).replace(", ", JOINER).removesuffix("]").split(JOINER)
    if name not in QUANTITIES:
        known = [*QUANTITIES, *(x.name for x in (*setting.coordinates[:8], *setting.symbols[:8]))]
        raise GeomattnError(
            f"{field} uses {name}, which is no quantity, coordinate or parameter here. "
            + suggestion(_LETTERS.get(name, name), known)
        )
    quantity, n = find_quantity(name, setting), setting.dimension
    is_plane = name == "sectional_curvature"
    kinds, shape = ("ll", (n, n)) if is_plane else (quantity.indices, quantity.shape(setting))
    indices = indices or (["0", "1"] if is_plane and n == 2 else [])
    if len(indices) != len(kinds):
        example = f"{name}[{', '.join(str(min(k, n - 1)) for k in range(len(kinds)))}]" if kinds else name
        raise GeomattnError(f"{name} takes {len(kinds)} indices, but got {len(indices)}. Write {example}.")
    index = tuple(
        int(x) if x.isdecimal() else setting.coordinates.index(find_symbol(x, setting.coordinates, name))
        for x in indices
    )
    for given, number, kind, size in zip(indices, index, kinds, shape):
        if number >= size or (kind == "o" and not given.isdecimal()):
            raise GeomattnError(f"{name} has no index {given} there. Give a number from 0 to {size - 1}.")
    if is_plane and index[0] == index[1]:
        raise GeomattnError(f"{name} needs two different coordinates, whose axes span its plane.")
    labels = ", ".join(str(a if kind == "o" else setting.coordinates[a]) for a, kind in zip(index, kinds))
    return sympy.Symbol(f"{name}[{labels}]" if labels else name), Leaf(quantity, index)


class Inequality(NamedTuple):
    """A ``relation`` as the user gave it, and its ``margin``: the greater side less the other."""

    relation: Relational
    margin: Scalar

    @property
    def is_strict(self) -> bool:
        return self.relation.rel_op in ("<", ">")

    def holds(self, margin: arb | np.ndarray) -> bool | np.ndarray:
        return margin > 0 if self.is_strict else margin >= 0

    def fails(self, margin: arb | np.ndarray) -> bool | np.ndarray:
        return margin <= 0 if self.is_strict else margin < 0


def read_claim(claim: object, site: Site) -> list[Inequality]:
    """From a chain of inequalities as text, or from SymPy's relations, which ``&`` may join."""
    links: list[tuple[object, str, object]]
    if isinstance(claim, str):
        links = [*split_claim(claim)]
    elif claim is sympy.true or claim is sympy.false:  # SymPy has decided it already
        links = [(int(bool(claim)), ">", 0)]
    else:
        parts: Sequence[Relational] = claim.args if isinstance(claim, sympy.And) else [claim]
        if not all(isinstance(part, Relational) and part.rel_op[0] in "<>" for part in parts):
            raise not_an_inequality(claim)
        links = [(part.lhs, part.rel_op, part.rhs) for part in parts]
    return [_inequality(*link, lambda side: read_scalar(side, site, "the claim")) for link in links]


def _inequality(left: object, sign: str, right: object, read: Callable[[object], Scalar]) -> Inequality:
    one, other = read(left), read(right)
    relation = sympy.Rel(one.formula, other.formula, sign, evaluate=False)
    # Left unevaluated, so that 1/u − 1/u keeps its pole.
    margin = sympy.Add(relation.gts, -relation.lts, evaluate=False)
    return Inequality(relation, replace(one, formula=margin, leaves={**one.leaves, **other.leaves}))
