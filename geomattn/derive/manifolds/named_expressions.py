"""Names for the pieces of long expressions, and derivatives in terms of those names."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import sympy
from sympy.core.function import AppliedUndef
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

from geomattn.derive.document_parts import Definition, Label
from geomattn.derive.layout import kind_of
from geomattn.derive.manifolds.letters import Notation
from geomattn.exact.atoms import Sigmoid, SoftmaxWeight

_SHORT_ARGUMENT = 6
_SHORTEST_NAMED = 4
_WORTH_A_NAME = 6  # symbols saved
_LONGEST_UNNAMED = 40
_LONGEST_TIDIED = 24
_MOST_FACTORED = 6  # unknowns; in more, SymPy takes long to find that there is no factor


def size(expr: sympy.Basic) -> int:
    """About how many symbols and numbers a reader sees. Long numbers count as several."""
    if expr.is_Rational:
        return 0 if expr == -1 else 1 + (abs(expr.p) * expr.q).bit_length() // 16
    if isinstance(expr, AppliedUndef | sympy.Derivative) or not expr.args:
        return 1
    if expr.is_Pow and expr.exp.is_Rational:
        return size(expr.base) + (not expr.exp.is_Integer)
    return sum(map(size, expr.args)) + isinstance(expr, sympy.Function)


def is_trivial(expr: sympy.Expr) -> bool:
    """Whether a name for this would be no shorter than it is."""
    rest = expr.as_coeff_Mul()[1]
    return (
        rest.is_Atom
        or isinstance(rest, AppliedUndef | sympy.Derivative)
        or (expr.is_number and size(expr) < 5)
    )


def _is_plain(expr: sympy.Expr) -> bool:
    """Whether it is a number, or a short sum of products."""
    return expr.is_number or (size(expr) <= _SHORT_ARGUMENT and not expr.has(sympy.Pow, sympy.Function))


class Glossary:
    """Names and their meanings, in an order in which each uses only earlier ones.

    Attributes
    ----------
    meanings : dict
        What each name stands for, in terms of earlier names.
    roles : dict
        For the names that the glossary chose, the letter of their role in `Notation`.
    """

    def __init__(self, coordinates: Sequence[sympy.Symbol], notation: Notation) -> None:
        self.coordinates, self.notation = tuple(coordinates), notation
        self.meanings: dict[Label, sympy.Expr] = {}
        self.roles: dict[Label, str] = {}
        self.shown: set[Label] = set()
        self.is_naming_the_map = False
        self._names: dict[sympy.Basic, sympy.Expr] = {}
        self._counts: Counter[str] = Counter()
        self._softmaxes: dict[Label, tuple[tuple[Label, ...], tuple[sympy.Expr, ...], str]] = {}
        # A derivative's name, as the name that was differentiated and the coordinates that it was along.
        self._origins: dict[Label, tuple[Label, tuple[int, ...]]] = {}
        self._derivatives: dict[tuple[Label, tuple[int, ...]], sympy.Expr] = {}

    def define(self, label: Label, meaning: sympy.Expr, role: str = "") -> Label:
        self.meanings.pop(label, None)  # a new meaning may use later names
        self.meanings[label], self.roles[label] = meaning, role
        return label

    def set_derivative(self, label: Label, places: tuple[int, ...], value: sympy.Expr) -> Label:
        """Name a derivative, given its value."""
        name = self.define(self.notation.derivative(label, places), value, self.roles[label])
        self._origins[name] = label, places
        self._derivatives[label, places] = value if is_trivial(value) else name
        return name

    def definition(self, label: Label) -> Definition:
        base, places = self._origins.get(label, (label, ()))
        derivative = sympy.Derivative(base, *(self.coordinates[a] for a in places)) if places else None
        return Definition(label, self.meanings[label], stands_for=derivative)

    def order(self, label: Label) -> int:
        """How many derivatives a name stands for."""
        return len(self._origins.get(label, (label, ()))[1]) + (self.roles[label] == "mean")

    def unshown(self, expressions: Iterable[sympy.Expr]) -> list[Label]:
        """The names that these expressions need, and that the reader has not seen."""
        needed: set[Label] = set()
        pending = [label for expr in expressions for label in expr.atoms(Label)]
        while pending:
            label = pending.pop()
            if label not in needed and label not in self.shown:
                needed.add(label)
                pending += self.meanings[label].atoms(Label)
        return [label for label in self.meanings if label in needed]

    def stand_for(self, expr: sympy.Expr, label: Label | None) -> None:
        """Let a name replace an expression from now on or, with None, no longer."""
        self._names.pop(expr, None)
        if label is not None:
            self._names[expr] = label

    def abbreviated(self, expr: sympy.Expr) -> sympy.Expr:
        """The expression in the names that exist already."""
        return complements(expr.xreplace(self._names))

    def named(self, expressions: Sequence[sympy.Expr]) -> list[sympy.Expr]:
        """The expressions with weights, gates and repeated pieces replaced by names."""
        uses: Counter[sympy.Basic] = Counter()
        pending = list(expressions)
        while pending:
            node = pending.pop()
            uses[node] += 1
            if node.is_Pow and node.exp.is_negative and self.is_naming_the_map:
                uses[node.base] += _WORTH_A_NAME  # a denominator recurs in every derivative
            # A product or a power gets no name, so its parts are on the page each time that it is.
            if (uses[node] == 1 or node.is_Pow or node.is_Mul) and node not in self._names:
                # The weights of one softmax share their logits, which is not repetition on the page.
                pending += [sympy.Tuple(*node.logits)] if isinstance(node, SoftmaxWeight) else node.args
        return [complements(self._name(expr, uses, top=True)) for expr in expressions]

    def _name(self, node: sympy.Expr, uses: Counter[sympy.Basic], top: bool = False) -> sympy.Expr:
        if node in self._names:
            return self._names[node]
        if not node.args or isinstance(node, AppliedUndef | sympy.Derivative | sympy.Subs | sympy.Piecewise):
            return node
        if isinstance(node, SoftmaxWeight):
            self._name_softmax(node.logits, uses)
            return self._names[node]
        if isinstance(node, Sigmoid):
            logit = self._name(node.args[0], uses, top=True)
            result = self.fresh(
                "s", Sigmoid(logit if size(logit) <= _SHORT_ARGUMENT else self.fresh("h", logit))
            )
        else:
            arguments = [self._name(argument, uses) for argument in node.args]
            if isinstance(node, HyperbolicFunction) and not _is_plain(arguments[0]):
                # To learn whether a tanh is real, SymPy expands its argument, which can take minutes.
                arguments = [self.fresh("t", arguments[0])]
            result = node.func(*arguments)
            if isinstance(node, HyperbolicFunction):
                self._names[node] = result
            if top or not result.free_symbols or not (result.is_Add or isinstance(result, sympy.Function)):
                return result
            length, in_the_map = size(result), self.is_naming_the_map
            saved = (uses[node] - 1) * (length - 1)
            recurs = length >= _SHORTEST_NAMED - in_the_map and saved >= _WORTH_A_NAME
            if in_the_map and result.is_Add and self._is_weighted_sum(result):
                result = self.fresh("y", result)
            elif recurs or (in_the_map and length > _LONGEST_UNNAMED):
                result = self.fresh("t", result)
            else:
                return result
        self._names[node] = result
        return result

    def fresh(self, role: str, meaning: sympy.Expr) -> Label:
        """Give something the next name of a role."""
        self._counts[role] += 1
        return self.define(self.notation.entry(role, self._counts[role] - 1), meaning, role)

    def piece(self, meaning: sympy.Expr) -> sympy.Expr:
        """A name for this, the same each time."""
        if meaning not in self._names:
            is_weighted = meaning.is_Add and self._is_weighted_sum(meaning)
            self._names[meaning] = self.fresh("y" if is_weighted else "t", meaning)
        return self._names[meaning]

    def _name_softmax(self, logits: Sequence[sympy.Expr], uses: Counter[sympy.Basic]) -> None:
        named = [self._name(logit, uses, top=True) for logit in logits]
        self._counts["Z"] += 1
        mark = f"^{{({self._counts['Z']})}}" if self._counts["Z"] > 1 else ""

        def label(role: str, row: int) -> Label:
            return Label(f"{self.notation.write(role)}{mark}_{{{row + 1}}}")

        if any(size(logit) > _SHORT_ARGUMENT // 2 for logit in named):
            earlier: dict[sympy.Expr, Label] = {}
            for j, z in enumerate(named):
                if not z.is_Atom:
                    named[j] = self.define(label("z", j), z.xreplace(earlier), "z")
                    earlier |= {} if is_trivial(z) else {z: named[j]}
        total = self.define(Label(self.notation.write("Z") + mark), sympy.Add(*map(sympy.exp, named)), "w")
        weights = tuple(label("w", j) for j in range(len(logits)))
        for j, (weight, logit) in enumerate(zip(weights, named)):
            self._names[SoftmaxWeight(j, *logits)] = self.define(weight, sympy.exp(logit) / total, "w")
            self._softmaxes[weight] = weights, tuple(named), mark

    def _is_weighted_sum(self, expr: sympy.Expr) -> bool:
        return all(sum(x in self._softmaxes for x in sympy.Mul.make_args(term)) == 1 for term in expr.args)

    def derivative(self, expr: sympy.Expr, *places: int) -> sympy.Expr:
        """The derivative along the coordinates at ``places``. A name's derivative gets a name."""
        for place in sorted(places):
            expr = (
                self._named_derivative(expr, place)
                if isinstance(expr, Label)
                else self._chain_rule(expr, place)
            )
        return expr

    def worked_derivative(self, label: Label, places: Sequence[int]) -> sympy.Expr:
        """What the name of a derivative stands for."""
        result = self.derivative(label, *places)
        return self.meanings[result] if self._origins.get(result) == (label, tuple(places)) else result

    def _chain_rule(self, expr: sympy.Expr, place: int) -> sympy.Expr:
        labels = sorted(expr.atoms(Label), key=str)
        # Real stand-ins: SymPy differentiates abs(x) of a complex x into re and im.
        has_kinks = expr.has(sympy.Abs, sympy.sign)
        real = {x: sympy.Dummy(real=True) for x in expr.free_symbols if has_kinks}
        back = {dummy: x for x, dummy in real.items()}

        def partial(x: sympy.Symbol) -> sympy.Expr:
            slope = expr.xreplace(real).diff(real.get(x, x)).xreplace(back)
            return slope.replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)  # kinks are left out

        terms = [partial(label) * self._named_derivative(label, place) for label in labels]
        return sympy.Add(partial(self.coordinates[place]), *terms)

    def _named_derivative(self, label: Label, place: int) -> sympy.Expr:
        base, places = self._origins.get(label, (label, ()))
        key = base, tuple(sorted((*places, place)))
        if key not in self._derivatives:
            self.set_derivative(*key, shortest_form(self._rule(label, place)))
        return self._derivatives[key]

    def _rule(self, label: Label, place: int) -> sympy.Expr:
        meaning = self.meanings[label]
        if isinstance(meaning, Sigmoid):
            return sympy.Mul(label, 1 - label, self.derivative(meaning.args[0], place))
        for factor in meaning.args if meaning.is_Mul else ():
            base, power = factor.as_base_exp()
            if self.roles.get(base) == "t" and power.is_negative and size(meaning) > _SHORTEST_NAMED:
                # The quotient rule in terms of the quotient, which keeps the denominator's power low.
                top, bottom = self.derivative(meaning / factor, place), self.derivative(base, place)
                return shortest_form(top) * factor + power * label * bottom / base
        if label in self._softmaxes:
            slope, mean = self._logit_slope(label, place)
            return label * (slope - mean)
        weights = sorted(meaning.atoms(Label), key=str) if self.roles[label] == "y" else []
        softmaxes = {self._softmaxes.get(weight) for weight in weights}
        if label not in self._origins and len(softmaxes) == 1 and None not in softmaxes:
            # A weighted sum's slope is a covariance, which needs no derivatives of the weights.
            slopes = {weight: self._logit_slope(weight, place) for weight in weights}
            moment = meaning.xreplace({weight: weight * slope for weight, (slope, _) in slopes.items()})
            factors = (x for term in sympy.Add.make_args(meaning) for x in sympy.Mul.make_args(term))
            is_linear = not any(x.has(Label, *self.coordinates) for x in factors if x not in slopes)
            if is_linear and size(moment) <= size(meaning):
                return moment - label * slopes[weights[0]][1]
        return self._chain_rule(meaning, place)

    def _logit_slope(self, weight: Label, place: int) -> tuple[sympy.Expr, sympy.Expr]:
        """The derivative of a weight's logit, and the mean of those of its softmax."""
        weights, logits, mark = self._softmaxes[weight]
        slopes = [self.derivative(logit, place) for logit in logits]
        mean = sympy.Add(*(each * slope for each, slope in zip(weights, slopes)))
        if not is_trivial(mean):
            bar = rf"\bar{{{self.notation.write('z')}}}{mark}_{{{self.notation.index([place])}}}"
            mean = Label(bar) if Label(bar) in self.meanings else self.define(Label(bar), mean, "mean")
        return slopes[weights.index(weight)], mean


def reading_order(labels: Sequence[Label], glossary: Glossary) -> list[Label]:
    """Names of one kind together and by number, as far as each can still follow those that it uses."""
    kind = {label: (kind_of(label), glossary.order(label)) for label in glossary.meanings}
    # The most derivatives of the map that a kind of name rests on.
    depths = {each: each[1] for each in kind.values()}
    for label, meaning in glossary.meanings.items():
        used = [depths[kind[x]] for x in meaning.atoms(Label) if x in kind]
        depths[kind[label]] = max([depths[kind[label]], *used])
    places = {each: place for place, each in enumerate(sorted(depths, key=depths.__getitem__))}

    def rank(label: Label) -> tuple[int, int]:
        number = re.match(r"\{(\d+)", label.name.partition("_")[2])
        return places[kind[label]], int(number[1]) if number else 0

    # Each name that is still to come, with its kind.
    waiting, order = {label: kind[label] for label in sorted(labels, key=rank)}, []
    uses = {label: glossary.meanings[label].atoms(Label) for label in labels}

    def first_ready(group: Iterable[Label]) -> Label | None:
        return next((x for x in group if x in waiting and not any(y in waiting for y in uses[x])), None)

    while waiting:
        groups = [dict.fromkeys(run) for _, run in itertools.groupby(waiting, waiting.get)]
        # A kind that can be listed whole comes before one that would be interrupted.
        whole = next((g for g in groups if all(y in g or y not in waiting for x in g for y in uses[x])), None)
        while (ready := first_ready(whole or waiting)) is not None:
            order.append(ready)
            del waiting[ready]
            if not whole:
                break
    return order


def shortest_form(expr: sympy.Expr) -> sympy.Expr:
    """The shortest of an expression and its expanded and factored forms, where those are cheap."""
    is_small = size(expr) <= _LONGEST_TIDIED and expr.has(sympy.Add) and not expr.has(sympy.Function)
    is_small = is_small and len(expr.free_symbols) <= _MOST_FACTORED
    if is_small and expr.is_polynomial() is True and all(power.exp < 4 for power in expr.atoms(sympy.Pow)):
        expr = min(
            expr, sympy.expand(expr), sympy.factor(expr), key=lambda form: size(form) + form.count(sympy.Pow)
        )
    return complements(expr)


def complements(expr: sympy.Expr) -> sympy.Expr:
    """A product with s − 1 turned into 1 − s, as a person writes it for a weight or a gate."""
    if not expr.is_Mul:
        return expr
    factors, sign = [], 1
    for factor in expr.args:
        base, power = factor.as_base_exp()
        if power.is_Integer and base.is_Add and base.as_coeff_Add()[0] == -1:
            terms = [term.as_coeff_Mul() for term in base.as_coeff_add()[1]]
            if all(number > 0 and isinstance(name, Label) for number, name in terms):
                factor, sign = (-base) ** power, -sign if power % 2 else sign
        factors.append(factor)
    return sympy.Mul(sign, *factors)
