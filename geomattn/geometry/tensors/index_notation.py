"""Walking a formula in index notation, on arrays of floats or on recipes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Generic

import numpy as np
import sympy

from geomattn.errors import GeomattnError, suggestion
from geomattn.geometry.maps import ExpressionMap
from geomattn.geometry.site import Site
from geomattn.geometry.tensors import fields, operations
from geomattn.geometry.tensors.recipes import Given, Labels, Partial, Product, Recipe, Value, contracted
from geomattn.parsing.indices import Derivative, Factor, Formula, Group, Index, Term, written
from geomattn.program.constant import Allow, Constant, float_array

MAX_FLOATS = 2**28
MAX_FLOAT_PRODUCTS = 2**40


class Reader(ABC, Generic[Value]):
    """Walks a formula. Subclasses say what its values are: arrays of floats, or recipes."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = arrays
        self.used: set[str] = set()
        self._sides: dict[str, Sequence[Index]] = {}

    @abstractmethod
    def product(self, factors: Sequence[tuple[Value, Labels]], kept: Labels) -> Value: ...

    @abstractmethod
    def combination(self, terms: Sequence[tuple[Fraction, Value]]) -> Value: ...

    @abstractmethod
    def converted(self, name: str, array: np.ndarray, indices: Sequence[Index]) -> Value: ...

    def derivative(self, value: Value, index: Index, is_covariant: bool) -> Value:
        raise GeomattnError("a derivative needs coordinates. Make the operand a tensor, with M.tensor.")

    def read(self, formula: Formula, given: Iterable[str]) -> Value:
        """The formula's value. It must use each of the names that were ``given`` one."""
        value = self.sum(formula.terms, formula.free)
        for name in set(given) - self.used:
            raise GeomattnError(f"{name} is given, but the formula does not use it. Leave it out.")
        return value

    def sum(self, terms: Sequence[Term], free: Sequence[Index]) -> Value:
        values = [(term.coefficient, self.term(term, free)) for term in terms]
        for _, value in values:
            if value.shape != values[0][1].shape:
                raise GeomattnError(
                    f"the free indices {written(free)} have sizes {values[0][1].shape} in one term and "
                    f"{value.shape} in another. They must agree."
                )
        return self.combination(values)

    def term(self, term: Term, free: Sequence[Index]) -> Value:
        factors = [self.factor(factor, term.indices) for factor in term.factors]
        sizes: dict[str, int] = {}
        for value, labels in factors:
            for label, size in zip(labels, value.shape):
                if sizes.setdefault(label, size) != size:
                    raise GeomattnError(
                        f"the index {label} runs over {sizes[label]} values in one place and {size} in the "
                        "other. Check the order of the arrays' axes."
                    )
        for place, (value, labels) in enumerate(factors):
            if len(once := [label for label in labels if labels.count(label) == 1]) < len(labels):
                factors[place] = self.product([(value, labels)], once), once
        return contracted(factors, [index.name for index in free], self.product)

    def factor(self, factor: Factor, indices: Sequence[Index]) -> tuple[Value, list[str]]:
        if isinstance(factor, Derivative):
            value, labels = self.factor(factor.of, indices)
            index = indices[factor.slot]
            return self.derivative(value, index, factor.is_covariant), [*labels, index.name]
        own = [indices[slot] for slot in factor.slots]
        if isinstance(factor, Group):
            return self.sum(factor.terms, factor.terms[0].free), [index.name for index in own]
        self.used.add(factor.name)
        return self.operand(factor.name, own), [index.name for index in own]

    def names(self) -> list[str]:
        return list(self.arrays)

    def operand(self, name: str, indices: Sequence[Index]) -> Value:
        if name not in self.arrays:
            raise GeomattnError(
                f"no value is given for {name}. Pass {name}=... {suggestion(name, self.names())}"
            )
        array = self.arrays[name]
        if array.ndim == 2 and len(indices) == 1 and 1 in array.shape:
            array = array.ravel()
        _check_rank(name, array.ndim, indices)
        first = self._sides.setdefault(name, indices)
        if [index.is_upper for index in first] != [index.is_upper for index in indices]:
            raise GeomattnError(
                f"{name}{written(first)} and {name}{written(indices)} differ by a metric, but {name} is a "
                "plain array, which has none. Write the metric out, or make it a tensor with M.tensor."
            )
        return self.converted(name, array, indices)


def _check_rank(name: str, rank: int, indices: Sequence[Index]) -> None:
    if rank != len(indices):
        raise GeomattnError(
            f"{name} has {rank} axes, but {name}{written(indices)} has {len(indices)} indices. "
            r"An index is one letter, such as a, μ or \mu."
        )


class FloatsReader(Reader[np.ndarray]):
    """Computes a formula at once, in NumPy."""

    def converted(self, name: str, array: np.ndarray, indices: Sequence[Index]) -> np.ndarray:
        return float_array(array, name, allow=Allow.COMPLEX | Allow.NOT_FINITE)

    def product(self, factors: Sequence[tuple[np.ndarray, Labels]], kept: Labels) -> np.ndarray:
        sizes = {label: size for value, labels in factors for label, size in zip(labels, value.shape)}
        shape, number = tuple(sizes[label] for label in kept), list(sizes).index
        if math.prod(shape) > MAX_FLOATS or math.prod(sizes.values()) > MAX_FLOAT_PRODUCTS:
            raise GeomattnError(
                f"one product has shape {shape} and takes {math.prod(sizes.values()):.3g} multiplications, "
                f"past the limit of {MAX_FLOATS:,} entries and {MAX_FLOAT_PRODUCTS:.3g}. Use batches of rows."
            )
        arguments = [part for value, labels in factors for part in (value, list(map(number, labels)))]
        return np.asarray(np.einsum(*arguments, list(map(number, kept)), optimize=True))

    def combination(self, terms: Sequence[tuple[Fraction, np.ndarray]]) -> np.ndarray:
        if any(not 1e-300 < abs(c) < 1e300 for c, _ in terms if c):
            raise GeomattnError("a term's coefficient is past the range of floats. Give the arrays in SymPy.")
        return np.asarray(sum(float(c) * value for c, value in terms))


class ExactReader(Reader[Recipe]):
    """Turns a formula into a recipe on a site. ``letters`` name the site's own quantities.

    Plain arrays have no ``coordinates``, whatever their site's are.
    """

    def __init__(
        self,
        arrays: Mapping[str, np.ndarray],
        recipes: Mapping[str, Recipe],
        site: Site,
        coordinates: Sequence[sympy.Symbol],
        letters: Mapping[str, Mapping[int, str]],
    ) -> None:
        super().__init__(arrays)
        self.site, self.coordinates, self.letters, self._recipes = site, coordinates, letters, recipes
        self._known: dict[tuple[object, ...], Recipe] = {}

    def product(self, factors: Sequence[tuple[Recipe, Labels]], kept: Labels) -> Recipe:
        return Product(factors, kept)

    def combination(self, terms: Sequence[tuple[Fraction, Recipe]]) -> Recipe:
        return operations.combination(terms)

    def names(self) -> list[str]:
        return [*self.arrays, *self._recipes, *self.letters]

    def operand(self, name: str, indices: Sequence[Index]) -> Recipe:
        key = name, *(index.is_upper for index in indices)
        if key not in self._known:
            self._known[key] = self._operand(name, indices)
        return self._known[key]

    def _operand(self, name: str, indices: Sequence[Index]) -> Recipe:
        if name in self._recipes:
            recipe = self._recipes[name]
        elif name in self.letters and name not in self.arrays:
            recipe = fields.quantity(self.site, self._meaning(name, indices))
        else:
            return super().operand(name, indices)
        _check_rank(name, len(recipe.shape), indices)
        sides = enumerate(zip(recipe.indices, indices))
        axes = [axis for axis, (kind, index) in sides if operations.is_upper(kind) != index.is_upper]
        return fields.moved(recipe, axes, self.site)

    def _meaning(self, name: str, indices: Sequence[Index]) -> str:
        meanings, sides = self.letters[name], [index.is_upper for index in indices]
        if len(indices) not in meanings:
            known = " or ".join(f"{rank} for {meaning}" for rank, meaning in meanings.items())
            raise GeomattnError(f"{name}{written(indices)} has {len(indices)} indices, but needs {known}.")
        if name == "delta" and sides[0] == sides[1]:
            raise GeomattnError(
                "delta has one upper and one lower index. With two alike, it is the metric g."
            )
        if (name, sides) == ("g", [True, True]):
            return "inverse_metric"
        return meanings[len(indices)]

    def converted(self, name: str, array: np.ndarray, indices: Sequence[Index]) -> Recipe:
        others = [entry for other in self.arrays.values() if other.dtype == object for entry in other.flat]
        symbols = [s for entry in others for s in getattr(entry, "free_symbols", ())]
        known = list(dict.fromkeys([*symbols, *fields.known_symbols(self.site)]))
        kinds = "".join(
            ("lu" if size == len(self.coordinates) else "po")[index.is_upper]
            for index, size in zip(indices, array.shape)
        )
        return Given(
            ExpressionMap(Constant(array, name, symbols=known).exact, self.coordinates), kinds, array.shape
        )

    def derivative(self, value: Recipe, index: Index, is_covariant: bool) -> Recipe:
        if not self.coordinates:
            return super().derivative(value, index, is_covariant)
        if self.site.point is not None:
            raise GeomattnError("tensors at one point have no derivative. Use the fields, and call at last.")
        if is_covariant:
            result = fields.covariant_derivative(value, self.site)
        else:
            result = Partial(value, len(self.coordinates))
        return fields.moved(result, [len(value.shape)] if index.is_upper else [], self.site)
