"""Softmax weights, and sums under them as means, covariances and higher cumulants.

With logits z, two rules give every derivative: ∂a = a (∂z − mean ∂z), and
∂κ(X, …) = κ(X, …, ∂z) + κ(∂X, …) + …, for a cumulant κ of any order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import sympy
from sympy.utilities.iterables import multiset_partitions

from geomattn.indexed.atoms import (
    Change,
    Part,
    abstracted,
    applied,
    from_sympy,
    joined,
    named,
    power,
    scalar_part,
    single,
    swaps_of,
    with_selections,
)
from geomattn.indexed.terms import Atom, Order, Product, Terms, product, total
from geomattn.lazy import lazy


class Weight(Atom):
    """The softmax of ``logits`` along slot 0. Any other slots number its rows."""

    is_positive = True

    def __init__(self, logits: Terms) -> None:
        super().__init__("", tuple(logits.free.values()), [logits])
        self.logits = logits

    @property
    def normaliser(self) -> Terms:
        return applied("exp", self.logits).summed({0: self.sizes[0]})

    def derivative(self, variable: Atom) -> Terms:
        rows = range(1, len(self.sizes))
        change = self.logits.derivative(variable, *self.added(variable))
        return self.whole * _linear(change, 0, lambda x: _centred(self, 0, rows, x))

    def rebuilt(self, change: Change) -> Terms:
        return softmax(change(self.logits), 0, self.sizes[0])


class LogSum(Atom):
    """The logarithm of a softmax's normaliser."""

    def __init__(self, weight: Weight) -> None:
        super().__init__("", weight.sizes[1:], [weight.logits])
        self.weight = weight

    def derivative(self, variable: Atom) -> Terms:
        weight = self.weight
        mean = (weight.whole * weight.logits.derivative(variable, *weight.added(variable))).summed(
            {0: weight.sizes[0]}
        )
        return with_cumulants(mean).renamed({index: index - 1 for index in mean.free})

    def rebuilt(self, change: Change) -> Terms:
        return logsumexp(change(self.weight.logits), 0, self.weight.sizes[0]).at(0, *range(len(self.sizes)))


class Variable(NamedTuple):
    """A product that varies with the key, which is its index 0, and what its other indices are here."""

    terms: Terms
    indices: Order

    def at(self, key: int) -> Terms:
        return self.terms.at(key, *self.indices)


class _UnderWeights(Atom):
    """Its slots are ``lead`` more, then the rows of the weights, and then each variable's."""

    def __init__(self, weight: Weight, products: Sequence[Terms], lead: int) -> None:
        sizes = [*weight.sizes[1 - lead :]]
        self.weight, self.rows = weight, range(lead, len(sizes))
        self.variables: list[Variable] = []
        for terms in products:
            own = tuple(terms.free.values())[1:]
            self.variables.append(Variable(terms, tuple(range(len(sizes), len(sizes) + len(own)))))
            sizes += own
        swaps = [tuple(move.get(slot, slot) for slot in range(len(sizes))) for move in self._exchanges()]
        super().__init__("", tuple(sizes), [weight.whole, *products], swaps)

    def _exchanges(self) -> Iterator[dict[int, int]]:
        for terms, slots in self.variables:
            for swap in swaps_of([terms], tuple(terms.free.values()), 1):
                yield {slot: slots[a - 1] for slot, a in zip(slots, swap[1:])}
        for one, other in zip(self.variables, self.variables[1:]):
            if one.terms == other.terms:
                yield dict(zip(one.indices + other.indices, other.indices + one.indices))

    def rebuilt(self, change: Change) -> Terms:
        key = len(self.sizes) if isinstance(self, Cumulant) else 0
        weight = single(change(Terms.of(self.weight, key, *self.rows)))
        parts = [scalar_part(change(x.at(key))) for x in self.variables]
        if (
            weight is None
            or not isinstance(weight.atom, Weight)
            or any(key not in rest.free for _, rest in parts)
        ):
            return super().rebuilt(change)
        products = (named(rest) if len(rest) > 1 or rest.has_sums else rest for _, rest in parts)
        variables, rows = [_variable(x, key) for x in products], weight.indices[1:]
        made = (
            cumulant(weight.atom, rows, variables)
            if isinstance(self, Cumulant)
            else _centred(weight.atom, 0, rows, *variables)
        )
        return made * product(scalars for scalars, _ in parts)

    def _with_logits(self, variable: Atom, key: int) -> Terms:
        """The cumulant of its variables and the derivative of the logits."""
        change = self.weight.logits.at(key, *self.rows).derivative(variable, *self.added(variable))
        return _linear(change, key, lambda x: cumulant(self.weight, self.rows, [*self.variables, x]))


class Centred(_UnderWeights):
    """A variable less its mean. Slot 0 is the key."""

    def __init__(self, weight: Weight, terms: Terms) -> None:
        super().__init__(weight, [terms], 1)

    @lazy
    def definition(self) -> Terms:  # type: ignore[override]
        return self.variables[0].at(0) - cumulant(self.weight, self.rows, self.variables)

    def derivative(self, variable: Atom) -> Terms:
        change = self.variables[0].at(0).derivative(variable, *self.added(variable))
        moved = _linear(change, 0, lambda x: _centred(self.weight, 0, self.rows, x))
        return moved - self._with_logits(variable, 0)


class Cumulant(_UnderWeights):
    """Of one variable it is the mean, and of two the covariance."""

    def __init__(self, weight: Weight, products: Sequence[Terms]) -> None:
        super().__init__(weight, products, 0)

    @lazy
    def definition(self) -> Terms:  # type: ignore[override]
        weight, rows, variables, key = self.weight, self.rows, self.variables, len(self.sizes)
        is_mean = len(variables) == 1
        parts = [x.at(key) if is_mean else _centred(weight, key, rows, x) for x in variables]
        moment = product([Terms.of(weight, key, *rows), *parts]).summed({key: weight.sizes[0]})
        return (
            with_selections(moment)
            if is_mean
            else moment - (_moment(weight, rows, variables, []) - self.whole)
        )

    def derivative(self, variable: Atom) -> Terms:
        added = self.added(variable)
        parts = [self._with_logits(variable, added.stop)]
        for place, each in enumerate(self.variables):
            others = self.variables[:place] + self.variables[place + 1 :]
            change = each.at(added.stop).derivative(variable, *added)
            parts.append(self._beside(others, change, added.stop))
        return total(parts)

    def _beside(self, others: Sequence[Variable], terms: Terms, key: int) -> Terms:
        if others:
            return _linear(terms, key, lambda x: cumulant(self.weight, self.rows, [*others, x]))
        return with_cumulants(
            (Terms.of(self.weight, key, *self.rows) * terms).summed({key: self.weight.sizes[0]})
        )


def _split(logits: Terms, key: int) -> tuple[Weight | None, Order, Terms]:
    """The weights and their indices, and the part of the logits that all keys share."""
    own = Terms((factors, c) for factors, c in logits if any(key in factor.indices for factor in factors))
    definition, indices = abstracted(own, [key])
    return Weight(named(definition, "z")) if own else None, indices, logits - own


def softmax(logits: Terms, key: int, size: sympy.Expr) -> Terms:
    weight, indices, _ = _split(logits, key)
    return power(from_sympy(size), -1) if weight is None else Terms.of(weight, *indices)


def logsumexp(logits: Terms, key: int, size: sympy.Expr) -> Terms:
    weight, indices, shared = _split(logits, key)
    return shared + (
        applied("log", from_sympy(size)) if weight is None else Terms.of(LogSum(weight), *indices[1:])
    )


def cumulant(weight: Weight, rows: Sequence[int], variables: Sequence[Variable]) -> Terms:
    ordered = sorted(variables, key=lambda x: x.terms.key)
    atom = Cumulant(weight, [x.terms for x in ordered])
    is_plain = len(ordered) == 1 and not atom.definition.has_sums  # the mean of δ is a weight
    return (atom.definition if is_plain else atom.whole).at(*rows, *(i for x in ordered for i in x.indices))


def _centred(weight: Weight, key: int, rows: Sequence[int], x: Variable) -> Terms:
    return Terms.of(Centred(weight, x.terms), key, *rows, *x.indices)


def _variable(varying: Terms, key: int) -> Variable:
    terms, indices = abstracted(varying, [key])
    return Variable(terms, indices[1:])


def _linear(terms: Terms, key: int, rule: Callable[[Variable], Terms]) -> Terms:
    """A rule that is linear, and zero on what does not vary with the key, extended to any terms."""

    def in_product(factors: Product, sums: object) -> Terms:
        varying = [factor for factor in factors if key in factor.indices]
        rest = Terms.times(factor for factor in factors if key not in factor.indices)
        return rest * rule(_variable(Terms.times(varying), key)) if varying else Terms()

    return terms.mapped(in_product)


def _moment(
    weight: Weight, rows: Sequence[int], centred: Sequence[Variable], plain: Sequence[Variable]
) -> Terms:
    """The mean of a product, as a sum over partitions. A centred variable has no mean."""
    variables = [*centred, *plain]
    partitions = multiset_partitions(len(variables)) if variables else [[]]
    return total(
        product(cumulant(weight, rows, [variables[a] for a in block]) for block in blocks)
        for blocks in partitions
        if all(len(block) > 1 or block[0] >= len(centred) for block in blocks)
    )


def with_cumulants(terms: Terms) -> Terms:
    """Each sum under weights written in means and cumulants."""
    new = with_selections(terms).mapped(_under_weights)
    return terms if new == terms else with_cumulants(new)


def _under_weights(factors: Product, sums: dict[int, sympy.Expr]) -> Terms | None:
    for factor in factors:
        atom = factor.atom
        weight = (
            atom.source if isinstance(atom, Part) and set(atom.windows) == {0} and 0 in atom.kept else atom
        )
        if not isinstance(weight, Weight) or factor.power != 1:
            continue
        key, rows = factor.indices[0], factor.indices[1:]
        if key not in sums or key in rows:
            continue
        varying = [x for x in factors if key in x.indices and x is not factor]
        rest = Terms.times(x for x in factors if key not in x.indices)
        if isinstance(atom, Part):  # the other keys take part, with zeros
            offset, size = atom.windows[0]
            runs = [
                (Terms(), offset),
                (Terms.times(varying), size),
                (Terms(), weight.sizes[0] - offset - size),
            ]
            pieces, lengths = zip(*(run for run in runs if run[1] != 0))
            sums[key] = weight.sizes[0]
            return rest * Terms.of(weight, key, *rows) * joined(pieces, lengths, key)
        centred, others = [], []
        for x in varying:
            own = x.indices[len(factor.indices) :]
            is_ours = isinstance(x.atom, Centred) and x.atom.weight == weight and key not in own
            if is_ours and x.indices[: len(factor.indices)] == factor.indices and x.power in range(1, 5):
                centred += [Variable(x.atom.pieces[1], own)] * int(x.power)
            else:
                others.append(x)
        del sums[key]
        return rest * _moment(weight, rows, centred, [_variable(Terms.times(others), key)] if others else [])
    return None
