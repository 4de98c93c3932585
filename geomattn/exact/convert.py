"""The second pass: expressions become elements, and generators are made as they are met."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import NoReturn

import sympy

from geomattn.errors import GeomattnError
from geomattn.exact.atoms import SoftmaxWeight
from geomattn.exact.branches import Branches
from geomattn.exact.element import Element, constant, dot, from_powers, total
from geomattn.exact.exponent_forms import Form, combine
from geomattn.exact.generator_choice import KINKED, REAL_PARTS, Softmax, Survey
from geomattn.exact.ring import Generator, GeneratorMissing, Ring

# Each function from the cosine and the sine of its argument, circular or hyperbolic.
_FROM_COSINE_AND_SINE: dict[type, Callable[[Element, Element], Element]] = {
    sympy.sin: lambda c, s: s,
    sympy.cos: lambda c, s: c,
    sympy.tan: lambda c, s: s / c,
    sympy.cot: lambda c, s: c / s,
    sympy.sec: lambda c, s: 1 / c,
    sympy.csc: lambda c, s: 1 / s,
    sympy.sinh: lambda c, s: s,
    sympy.cosh: lambda c, s: c,
    sympy.coth: lambda c, s: c / s,
    sympy.sech: lambda c, s: 1 / c,
    sympy.csch: lambda c, s: 1 / s,
}


class Converter:
    """Turns the surveyed expressions into elements of one ring."""

    def __init__(self, survey: Survey, branches: Branches) -> None:
        self.survey, self.forms = survey, survey.forms
        self.branches = branches
        self.ring: Ring = branches.ring
        self.zero, self.one = constant(self.ring, 0), constant(self.ring, 1)
        self._elements: dict[sympy.Expr, Element] = {}
        self._exponentials: dict[Form, Generator] = {}
        self._rotations: dict[Form, tuple[Element, Element]] = {}
        self._softmaxes: dict[Softmax, dict[Form, Element]] = {}
        # Later generators lead, so factors read r - 2*m and x - y, not the other way round.
        for parameter in sorted(survey.parameters, key=lambda symbol: symbol.name, reverse=True):
            self._symbol(parameter)
        for index, coordinate in reversed(list(enumerate(survey.coordinates))):
            self._symbol(coordinate).differentiate = self._unit_vector(index)

    def _unit_vector(self, own: int) -> Callable[[int], Element]:
        return lambda index: self.one if index == own else self.zero

    def _symbol(self, symbol: sympy.Symbol) -> Generator:
        positive = symbol.assumptions0.get("nonnegative", False)
        generator = self.ring.add_generator(lambda: symbol, positive=positive)
        self._elements[symbol] = Element(self.ring, generator.polynomial)
        return generator

    def convert(self, node: sympy.Expr) -> Element:
        element = self._elements.get(node)
        if element is None:
            element = self._elements[node] = self._convert(node)
        return element

    def _convert(self, node: sympy.Expr) -> Element:
        survey = self.survey
        if node.is_Rational:
            return constant(self.ring, node)
        if node.is_Add:
            return total(self.ring, [self.convert(term) for term in node.args])
        if node.is_Mul:
            if len(node.args) == 2 and node.args[0].is_Integer:
                return self.convert(node.args[1]) * node.args[0].p
            first, *others = [self.convert(factor) for factor in node.args]
            return math.prod(others, start=first)
        if node in survey.exponents:
            form = survey.exponents[node]
            if type(node) not in _FROM_COSINE_AND_SINE:
                return self._exponential(form)
            growing = self._exponential(form)
            cosh = (growing + 1 / growing) / 2
            return _FROM_COSINE_AND_SINE[type(node)](cosh, growing - cosh)
        if node.is_Pow and node.exp.is_Rational:
            return self.branches.power(self.convert(node.base), Fraction(node.exp.p, node.exp.q))
        if node in survey.weights:
            softmax, logit = survey.weights[node]
            if softmax not in self._softmaxes:
                self._softmaxes[softmax] = self._weights(softmax)
            weight = self._softmaxes[softmax][logit]
            return 2 * weight - 1 if isinstance(node, sympy.tanh) else weight
        if node in survey.angles:
            return _FROM_COSINE_AND_SINE[type(node)](*self._rotation(survey.angles[node]))
        if node in survey.rewritten:
            return self.convert(survey.rewritten[node])
        if isinstance(node, sympy.log):
            logarithm, *base = [self.branches.logarithm(self.convert(arg)) for arg in node.args]
            return logarithm / base[0] if base else logarithm
        if isinstance(node, KINKED):
            return self._kinked(node)
        if isinstance(node, sympy.DiracDelta | sympy.im):
            return self.zero
        if isinstance(node, REAL_PARTS):
            return self.convert(node.args[0])
        return self._free(node)

    def _value(self, form: Form) -> Element:
        terms = []
        for monomial, coefficient in form:
            factors = [self.convert(self.forms.atoms[index]) ** power for index, power in monomial]
            terms.append(math.prod(factors[1:], start=factors[0] if factors else self.one) * coefficient)
        return total(self.ring, terms)

    def _varying_part(self, form: Form) -> Element:
        """The form less its constant terms, which no derivative needs."""
        atoms, varying = self.forms.atoms, self.survey.varying
        return self._value(tuple(term for term in form if any(atoms[i] in varying for i, _ in term[0])))

    def _exponential(self, form: Form) -> Element:
        vector, logarithms = self.forms.split_logarithms(form)
        powers = {}
        for base, count in self.survey.exponent_lattice[vector].items() if vector else ():
            self.ring.work.check_degree(abs(count))
            if base not in self._exponentials:
                self._exponentials[base] = self._exponential_generator(base)
            powers[self.ring.factor_of(self._exponentials[base])] = count
        factors = (self.branches.power(self.convert(base), exponent) for base, exponent in logarithms)
        return math.prod(factors, start=from_powers(self.ring, 1, powers))

    def _exponential_generator(self, form: Form) -> Generator:
        exponent = self._varying_part(form)
        # x**n is an exponential too, but for a negative x it may be negative.
        genuine = not any(isinstance(self.forms.atoms[i], sympy.log) for term in form for i, _ in term[0])
        generator = self.ring.add_generator(lambda: self.forms.exponential(form), positive=genuine)
        if genuine:
            generator.logarithm = lambda: self._value(form)
        if exponent:
            value = Element(self.ring, generator.polynomial)
            generator.differentiate = lambda index: value * exponent.diff(index)
        return generator

    def _weights(self, softmax: Softmax) -> dict[Form, Element]:
        if softmax.through_exponentials:
            return self._quotients(softmax)
        node, _ = softmax.atoms[()]
        return (
            self._tanh_generator(softmax, node)
            if isinstance(node, sympy.tanh)
            else self._weight_generators(softmax)
        )

    def _tanh_generator(self, softmax: Softmax, node: sympy.tanh) -> dict[Form, Element]:
        """The two weights (1 ∓ t) / 2, with the generator t = tanh(x) and ∂t = (1 − t²) ∂x."""
        argument = self._varying_part(self.forms.of(node.args[0]))
        generator = self.ring.add_generator(lambda: node, bounded=True)
        tanh = Element(self.ring, generator.polynomial)
        generator.differentiate = lambda index: (1 - tanh**2) * argument.diff(index)
        return dict(zip(softmax.logits, [(1 - tanh) / 2, (1 + tanh) / 2]))

    def _quotients(self, softmax: Softmax) -> dict[Form, Element]:
        exponentials = {logit: self._exponential(logit) for logit in softmax.logits}
        partition = total(self.ring, [exponentials[logit] * n for logit, n in softmax.logits.items()])
        return {logit: exponential / partition for logit, exponential in exponentials.items()}

    def _weight_generators(self, softmax: Softmax) -> dict[Form, Element]:
        """All weights but the first are generators, with ∂a_i = a_i (∂l_i − Σ a_j ∂l_j)."""
        ring, counts = self.ring, softmax.logits
        logits = {logit: self._varying_part(logit) for logit in counts}
        weights: dict[Form, Element] = {}
        slots: list[int] = []
        first, *others = counts
        # With a logarithm in a logit the odds are no plain exponential, and the weights print as they are.
        prints_in_odds = not any(self.forms.split_logarithms(logit)[1] for logit in counts)

        @cache
        def slopes(index: int) -> dict[Form, Element]:
            """∂l_i − Σ a_j ∂l_j"""
            own = {form: logit.diff(index) for form, logit in logits.items()}
            mean = dot(ring, [(weights[form], own[form] * -n) for form, n in counts.items()])
            return {form: total(ring, [own[form], mean]) for form in others}

        def add(logit: Form) -> None:
            generator = ring.add_generator(
                lambda: _weight(*softmax.atoms[logit]), positive=True, bounded=True
            )
            weights[logit] = Element(ring, generator.polynomial)
            if prints_in_odds:
                generator.odds = lambda: self.forms.exponential(combine([(1, logit), (-1, first)]))
            slots.append(generator.slot)
            if any(logits.values()):
                generator.differentiate = lambda i: weights[logit] * slopes(i)[logit]

        for logit in reversed(others):
            add(logit)
        taken = total(ring, [weights[form] * counts[form] for form in others])
        weights[first] = (1 - taken) / counts[first]
        if others and prints_in_odds:
            ring.softmaxes.append((slots, (counts[first] + taken).numerator))
        if others:
            number, (factor,) = ring.factorise(weights[first].numerator)
            ring.aliases[factor] = 1 / number, lambda: _weight(*softmax.atoms[first])
        return weights

    def _rotation(self, form: Form) -> tuple[Element, Element]:
        """The cosine and the sine of an angle."""
        vector, turns = self.forms.split_turns(form)
        result = (
            (self.convert(sympy.cos(turns)), self.convert(sympy.sin(turns)))
            if turns
            else (self.one, self.zero)
        )
        for base, count in self.survey.angle_lattice[vector].items() if vector else ():
            self.ring.work.check_degree(abs(count))
            if base not in self._rotations:
                self._rotations[base] = self._rotation_generators(base)
            cosine, sine = self._rotations[base]
            step = cosine, sine if count > 0 else -sine
            for bit in reversed(bin(abs(count))[3:]):
                result = _add_angles(result, step) if bit == "1" else result
                step = _add_angles(step, step)
            result = _add_angles(result, step)
        return result

    def _rotation_generators(self, form: Form) -> tuple[Element, Element]:
        ring, angle = self.ring, self._varying_part(form)
        first = ring.add_generator(lambda: sympy.cos(self.forms.to_sympy(form)), bounded=True)
        second = ring.add_generator(lambda: sympy.sin(self.forms.to_sympy(form)), bounded=True)
        second.kind = "sine"
        ring.add_relation(second, 2, 1 - first.polynomial**2)
        cosine, sine = Element(ring, first.polynomial), Element(ring, second.polynomial)
        if angle:
            first.differentiate = lambda index: -sine * angle.diff(index)
            second.differentiate = lambda index: cosine * angle.diff(index)
        return cosine, sine

    def _kinked(self, node: sympy.Expr) -> Element:
        value, *others = [self.convert(arg) for arg in node.args]
        if isinstance(node, sympy.Abs):
            return value * self.branches.orientation(value)
        if isinstance(node, sympy.sign | sympy.Heaviside):
            analytic = self.survey.complete and node.args[0] not in self.survey.opaque
            sign = self.branches.sign(value, analytic=analytic)
            if isinstance(node, sympy.sign):
                return sign
            return (sign + sign**2) / 2 + (1 - sign**2) * (others[0] if others else Fraction(1, 2))
        for other in others:
            gap = (other - value) * self.branches.orientation(other - value)
            value = (value + other + (gap if isinstance(node, sympy.Max) else -gap)) / 2
        return value

    def _free(self, node: sympy.Expr) -> Element:
        if node not in self.survey.free:
            raise GeneratorMissing
        generator = self.ring.add_generator(lambda: node, positive=isinstance(node, sympy.NumberSymbol))
        # Its derivatives may hold the function itself, as those of gamma do.
        element = self._elements[node] = Element(self.ring, generator.polynomial)
        if node in self.survey.partials:
            pairs = [
                (self.convert(inner), self.convert(outer)) for inner, outer in self.survey.partials[node]
            ]
            generator.differentiate = lambda i: dot(self.ring, [(a.diff(i), b) for a, b in pairs])
        elif node in self.survey.varying:
            generator.differentiate = lambda index: _refuse_derivative(node)
        return element


def _refuse_derivative(node: sympy.Expr) -> NoReturn:
    raise GeomattnError(
        f"the derivative of {node} is beyond the order that this field was built for. Pass a larger `order=`."
    )


def _add_angles(left: tuple[Element, Element], right: tuple[Element, Element]) -> tuple[Element, Element]:
    return left[0] * right[0] - left[1] * right[1], left[1] * right[0] + left[0] * right[1]


def _weight(node: sympy.Expr, place: int) -> sympy.Expr:
    """The weight at a place of the softmax that a node belongs to."""
    if isinstance(node, SoftmaxWeight):
        return SoftmaxWeight(place, *node.logits)
    return node if place else 1 - node
