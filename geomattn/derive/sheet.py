"""A worksheet: it names the pieces of long expressions, and differentiates through the names."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Sequence

import sympy as sp
from sympy.core.function import AppliedUndef

from geomattn.derive.notation import Notation
from geomattn.derive.steps import Definition, Label
from geomattn.exact.atoms import Sigmoid, SoftmaxWeight

_SHORT_ARGUMENT = 5
_SHORTEST_NAMED = 4
_LONGEST_UNNAMED = 40


def size(expr: sp.Basic) -> int:
    """About how many symbols and numbers a reader sees. Long numbers count as several."""
    if expr.is_Rational:
        return 0 if expr == -1 else 1 + (abs(expr.p) * expr.q).bit_length() // 12
    if isinstance(expr, AppliedUndef | sp.Derivative) or not expr.args:
        return 1
    if expr.is_Pow and expr.exp.is_Rational:
        return size(expr.base) + (not expr.exp.is_Integer)
    return sum(map(size, expr.args)) + isinstance(expr, sp.Function)


class Sheet:
    """Names and their meanings, in an order in which each uses only earlier ones.

    Attributes
    ----------
    meanings : dict
        What each name stands for, in terms of earlier names.
    """

    def __init__(self, coordinates: Sequence[sp.Symbol], notation: Notation) -> None:
        self.coordinates, self.notation = tuple(coordinates), notation
        self.meanings: dict[Label, sp.Expr] = {}
        self.roles: dict[Label, str] = {}
        self._names: dict[sp.Basic, sp.Expr] = {}
        self._shown: set[Label] = set()
        self._counts: Counter[str] = Counter()
        self._softmaxes: dict[Label, tuple[tuple[Label, ...], tuple[sp.Expr, ...]]] = {}
        # A derivative's name, as the name that was differentiated and the coordinates that it was along.
        self._origins: dict[Label, tuple[Label, tuple[int, ...]]] = {}
        self._derivatives: dict[tuple[Label, tuple[int, ...]], sp.Expr] = {}

    def fork(self) -> Sheet:
        """A copy to try something on."""
        twin = copy.copy(self)
        for field, value in vars(self).items():
            if isinstance(value, dict | set):
                setattr(twin, field, value.copy())
        return twin

    def define(self, label: Label, meaning: sp.Expr, role: str = "") -> Label:
        self.meanings[label], self.roles[label] = meaning, role
        return label

    def unshown(self, expressions: Iterable[sp.Expr]) -> list[Definition]:
        """The definitions that these expressions need and the reader has not seen. They count as seen now."""
        needed: set[Label] = set()
        pending = [label for expr in expressions for label in expr.atoms(Label)]
        while pending:
            label = pending.pop()
            if label not in needed and label not in self._shown:
                needed.add(label)
                pending += self.meanings[label].atoms(Label)
        self._shown |= needed
        return [Definition(label, meaning) for label, meaning in self.meanings.items() if label in needed]

    def named(self, expressions: Sequence[sp.Expr]) -> list[sp.Expr]:
        """The expressions with weights, gates and repeated pieces replaced by names."""
        uses: Counter[sp.Basic] = Counter()
        pending = list(dict.fromkeys(expressions))
        while pending:
            node = pending.pop()
            uses[node] += 1
            if uses[node] == 1 and node not in self._names:
                # The weights of one softmax share their logits, which is not repetition on the page.
                pending += [sp.Tuple(*node.logits)] if isinstance(node, SoftmaxWeight) else node.args
        done: dict[sp.Basic, sp.Expr] = {}
        return [self._name(expr, uses, done, top=True) for expr in expressions]

    def _name(self, node: sp.Expr, uses: Counter, done: dict, top: bool = False) -> sp.Expr:
        if node in self._names:
            return self._names[node]
        if not node.args or isinstance(node, AppliedUndef | sp.Derivative | sp.Subs | sp.Piecewise):
            return node
        if node in done:
            return done[node]
        arguments = [self._name(argument, uses, done) for argument in node.args]
        if isinstance(node, SoftmaxWeight):
            self._name_softmax(node.logits, arguments[1:])
            return self._names[node]
        if isinstance(node, Sigmoid):
            result = self._fresh("s", Sigmoid(self._argument("h", arguments[0])))
        else:
            result = node.func(*arguments)
            length = size(result)
            repeated = length >= _SHORTEST_NAMED and (uses[node] - 1) * (length - 1) >= 5
            if top or not result.free_symbols or not (result.is_Add or isinstance(result, sp.Function)):
                return done.setdefault(node, result)
            if result.is_Add and self._is_weighted_sum(result) and not self._shown:
                result = self._fresh("y", result)
            elif repeated or (length > _LONGEST_UNNAMED and not self._shown):
                result = self._fresh("t", result)
            else:
                return done.setdefault(node, result)
        self._names[node] = result
        return result

    def _fresh(self, role: str, meaning: sp.Expr) -> Label:
        self._counts[role] += 1
        return self.define(self.notation.label(role, row=self._counts[role] - 1), meaning, role)

    def _argument(self, role: str, argument: sp.Expr) -> sp.Expr:
        return argument if size(argument) <= _SHORT_ARGUMENT else self._fresh(role, argument)

    def _name_softmax(self, logits: Sequence[sp.Expr], named_logits: Sequence[sp.Expr]) -> None:
        if any(size(logit) > _SHORT_ARGUMENT for logit in named_logits):
            named_logits = [logit if logit.is_Atom else self._fresh("z", logit) for logit in named_logits]
        self._counts["Z"] += 1
        mark = f"^{{({self._counts['Z']})}}" if self._counts["Z"] > 1 else ""
        total = self.define(Label(self.notation.write("Z") + mark), sp.Add(*map(sp.exp, named_logits)), "Z")
        weights = tuple(Label(f"{self.notation.write('w')}{mark}_{{{i + 1}}}") for i in range(len(logits)))
        for i, (weight, logit) in enumerate(zip(weights, named_logits)):
            self._names[SoftmaxWeight(i, *logits)] = self.define(weight, sp.exp(logit) / total, "w")
            self._softmaxes[weight] = (weights, tuple(named_logits))

    def _is_weighted_sum(self, expr: sp.Expr) -> bool:
        weights = [[factor for factor in sp.Mul.make_args(term) if factor in self._softmaxes] for term in expr.args]
        return all(len(found) == 1 for found in weights)

    def derivative(self, expr: sp.Expr, *places: int) -> sp.Expr:
        """The derivative along the coordinates at ``places``. A name's derivative gets a name, unless short."""
        for place in sorted(places):
            if isinstance(expr, Label):
                expr = self._named_derivative(expr, place)
            else:
                expr = self._chain_rule(expr, place)
        return expr

    def _chain_rule(self, expr: sp.Expr, place: int) -> sp.Expr:
        labels = sorted(expr.atoms(Label), key=str)
        # Real stand-ins: SymPy differentiates abs(x) of a complex x into re and im.
        real = {x: sp.Dummy(real=True) for x in [*labels, self.coordinates[place]] if expr.has(sp.Abs, sp.sign)}
        back = {dummy: x for x, dummy in real.items()}

        def partial(x: sp.Symbol) -> sp.Expr:
            return expr.xreplace(real).diff(real.get(x, x)).xreplace(back)

        terms = [partial(label) * self._named_derivative(label, place) for label in labels]
        return sp.Add(partial(self.coordinates[place]), *terms)

    def _named_derivative(self, label: Label, place: int) -> sp.Expr:
        base, places = self._origins.get(label, (label, ()))
        key = (base, tuple(sorted((*places, place))))
        if key not in self._derivatives:
            result = tidy(self._rule(label, place))
            if not result.as_coeff_Mul()[1].is_Atom:
                stem, index = base.name, self.notation.index(key[1])
                name = f"{stem[:-1]},{index}}}" if "_{" in stem and stem.endswith("}") else f"{stem}_{{,{index}}}"
                result = self.define(Label(name), result, self.roles[base] + "'")
                self._origins[result] = key
            self._derivatives[key] = result
        return self._derivatives[key]

    def _rule(self, label: Label, place: int) -> sp.Expr:
        meaning = self.meanings[label]
        if isinstance(meaning, Sigmoid):
            return sp.Mul(label, 1 - label, self.derivative(meaning.args[0], place))
        if label not in self._softmaxes:
            return self._chain_rule(meaning, place)
        weights, logits = self._softmaxes[label]
        slopes = [self.derivative(logit, place) for logit in logits]
        mean = sp.Add(*(weight * slope for weight, slope in zip(weights, slopes)))
        if size(mean) > _SHORTEST_NAMED - 1:
            mark = weights[0].name.partition("^")[2].partition("_")[0]
            name = rf"\bar{{{self.notation.write('z')}}}{'^' + mark if mark else ''}_{{{self.notation.index([place])}}}"
            mean = self.define(Label(name), mean, "mean")
        return label * (slopes[weights.index(label)] - mean)


def tidy(expr: sp.Expr) -> sp.Expr:
    """The shorter of an expression and its factored form, where factoring is cheap."""
    if expr.is_Add and size(expr) <= 16 and expr.is_polynomial() is True and not expr.has(sp.Function):
        expr = min(expr, sp.expand(expr), sp.factor(expr), key=size)
    return complements(expr)


def complements(expr: sp.Expr) -> sp.Expr:
    """A product with s − 1 turned into 1 − s, as a person writes it for a name s."""
    factors, sign = [], 1
    for factor in sp.Mul.make_args(expr):
        base, power = factor.as_base_exp()
        if power.is_Integer and base.is_Add and isinstance(base + 1, Label):
            factor, sign = (-base) ** power, -sign if power % 2 else sign
        factors.append(factor)
    return sp.Mul(sign, *factors)
