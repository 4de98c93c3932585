"""The first pass: find the transcendental pieces of the expressions, and choose generators for them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NoReturn

import sympy
from sympy.core.function import AppliedUndef, ArgumentIndexError

from geomattn.errors import GeomattnError
from geomattn.exact.atoms import Sigmoid, SoftmaxWeight
from geomattn.exact.exponent_forms import ONE, Form, Forms, Monomial, combine, scaled
from geomattn.exact.lattice import SMALL, Coordinates, full_lattice, related, short_relations
from geomattn.exact.work import Work

HYPERBOLIC = (sympy.sinh, sympy.cosh, sympy.sech, sympy.csch, sympy.coth)
CIRCULAR = (sympy.sin, sympy.cos, sympy.tan, sympy.cot, sympy.sec, sympy.csc)
KINKED = (sympy.Abs, sympy.sign, sympy.Heaviside, sympy.Max, sympy.Min)
UNDEFINED = (AppliedUndef, sympy.Derivative, sympy.Subs)
REAL_PARTS = (sympy.re, sympy.im, sympy.conjugate, sympy.UnevaluatedExpr)


@dataclass(eq=False)
class Softmax:
    """The weights of one softmax. A sigmoid is a softmax of two."""

    logits: dict[Form, int]  # each distinct logit, less the least of them, and how often it occurs
    atoms: dict[Form, tuple[sympy.Expr, int]]  # where each logit was first met: a node, and its place there
    through_exponentials: bool = True


class Survey:
    """Everything in the expressions, and in their derivatives up to ``order``, that needs a generator."""

    def __init__(
        self, coordinates: Sequence[sympy.Symbol], expressions: Iterable[sympy.Expr], order: int, work: Work
    ) -> None:
        self.coordinates = tuple(coordinates)
        self.work = work
        self.forms = Forms(coordinates)
        self.parameters: set[sympy.Symbol] = set()
        self.exponents: dict[sympy.Expr, Form] = {}
        self.angles: dict[sympy.Expr, Form] = {}
        self.weights: dict[sympy.Expr, tuple[Softmax, Form]] = {}
        self.partials: dict[
            sympy.Expr, list[tuple[sympy.Expr, sympy.Expr]]
        ] = {}  # inner function, outer derivative
        self.rewritten: dict[sympy.Expr, sympy.Expr] = {}
        self.varying: set[sympy.Expr] = set(coordinates)
        self.opaque: set[sympy.Expr] = set()  # may vanish on a region without the ring seeing it
        self.exponent_lattice: Coordinates = {}
        self.angle_lattice: Coordinates = {}
        self.complete = True
        self._softmaxes: dict[frozenset, Softmax] = {}
        self._shifted: dict[tuple[sympy.Expr, ...], list[Form]] = {}
        self.free: set[sympy.Expr] = set()
        self._orders: dict[sympy.Expr, int] = dict.fromkeys(coordinates, order)
        self._depths: dict[sympy.Expr, int] = {}
        for expr in expressions:
            self.visit(expr, order)

    def visit(self, node: sympy.Expr, order: int) -> None:
        if node.is_Rational or self._orders.get(node, -1) >= order:
            return
        self._orders[node] = order
        if node.is_Symbol and node.is_commutative and isinstance(node, sympy.Symbol):
            if node not in self.varying:
                self.parameters.add(node)
            return
        if isinstance(node, UNDEFINED):
            self._visit_undefined(node, order)
            return
        if not (node.is_Add or node.is_Mul or node.is_Pow or _is_known_kind(node)):
            _refuse(node)
        depth = 0
        for arg in node.args:
            self.visit(arg, order)
            depth = max(depth, self._depths.get(arg, 0))
            if arg in self.varying:
                self.varying.add(node)
            if arg in self.opaque:
                self.opaque.add(node)
        if not (node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer)):
            self._classify(node, order)
            periodic = node in self.exponents or node in self.angles or node in self.weights
            depth += periodic
            if not periodic or node.is_Pow:
                self.opaque.add(node)
        self._depths[node] = depth

    def _classify(self, node: sympy.Expr, order: int) -> None:
        form = self.forms.of
        if node is sympy.E:
            self.exponents[node] = ONE
        elif isinstance(node, (sympy.exp, *HYPERBOLIC)):
            self.exponents[node] = form(node.args[0])
        elif node.is_Pow and isinstance(node.base, sympy.exp):
            self.exponents[node] = form(node.base.args[0] * node.exp)
        elif node.is_Pow and not node.exp.is_Rational:
            logarithm = sympy.log(node.base)
            self.visit(logarithm, order)
            self.exponents[node] = form(node.exp * logarithm)
        elif isinstance(node, CIRCULAR):
            self.angles[node] = form(node.args[0])
        elif isinstance(node, Sigmoid | SoftmaxWeight | sympy.tanh):
            self._add_weight(node)
        elif not isinstance(node, (*REAL_PARTS, sympy.DiracDelta)):
            self.free.add(node)
            if order and node in self.varying and not isinstance(node, (*KINKED, sympy.Pow, sympy.log)):
                self._close(node, order, [(arg, _partial(node, i)) for i, arg in self._varying_args(node)])

    def _varying_args(self, node: sympy.Expr) -> list[tuple[int, sympy.Expr]]:
        return [(index, arg) for index, arg in enumerate(node.args) if arg in self.varying]

    def _close(self, node: sympy.Expr, order: int, partials: list[tuple[sympy.Expr, sympy.Expr]]) -> None:
        self.partials[node] = partials
        for _, partial in partials:
            self.visit(partial, order - 1)

    def _visit_undefined(self, node: sympy.Expr, order: int) -> None:
        if node.has(sympy.Float):
            _refuse(next(iter(node.atoms(sympy.Float))))
        # One spelling for each derivative: SymPy sorts the variables only when it evaluates.
        evaluated = node if isinstance(node, AppliedUndef) else node.doit()
        self.opaque.add(node)
        symbols = node.free_symbols
        inner = [coordinate for coordinate in self.coordinates if coordinate in symbols]
        if inner:
            self.varying.add(node)
        if evaluated != node:
            self.rewritten[node] = evaluated
            self.visit(evaluated, order)
            self._depths[node] = self._depths.get(evaluated, 0)
            return
        self.free.add(node)
        if order and inner:
            self._close(node, order, [(coordinate, node.diff(coordinate)) for coordinate in inner])

    def _add_weight(self, node: sympy.Expr) -> None:
        if isinstance(node, SoftmaxWeight):
            index, key = node.index, node.logits
            if not 0 <= index < len(key):
                raise GeomattnError(f"SoftmaxWeight {index} does not exist: there are {len(key)} logits.")
            if key not in self._shifted:
                self.work.check_generators(len(key) // 4)
                self._shifted[key] = _less_the_least([self.forms.of(logit) for logit in key])
            logits = self._shifted[key]
        else:
            logit = scaled(self.forms.of(node.args[0]), 2 if isinstance(node, sympy.tanh) else 1)
            index, logits = 1, _less_the_least([(), logit])
        counts = Counter(logits)
        identity = frozenset(counts.items())
        if identity not in self._softmaxes:
            self._softmaxes[identity] = Softmax(counts, {form: (node, i) for i, form in enumerate(logits)})
        self.weights[node] = self._softmaxes[identity], logits[index]

    def _depth(self, monomial: Monomial) -> int:
        return max((self._depths.get(self.forms.atoms[index], 0) for index, _ in monomial), default=0)

    def _lattice_part(self, form: Form) -> Form:
        return self.forms.split_logarithms(form)[0]

    def choose(self, generators: str) -> int:
        """Choose the bases, and which softmaxes keep their weights. Returns how many generators to expect."""
        bound = math.inf if generators == "exponentials" else SMALL
        bare = [self._lattice_part(form) for form in self.exponents.values()]
        vectors = {
            softmax: [part for part in map(self._lattice_part, softmax.logits) if part]
            for softmax in self._softmaxes.values()
        }
        everything = bare + [vector for own in vectors.values() for vector in own]
        # A softmax that is related to nothing loses nothing by keeping its weights.
        entangled = set(everything) if generators == "exponentials" else related(everything)

        def expand(those: set[Form]) -> list[Form]:
            for softmax, own in vectors.items():
                softmax.through_exponentials = not own or not those.isdisjoint(own)
            return bare + [v for softmax, own in vectors.items() if softmax.through_exponentials for v in own]

        lattice = None if generators == "weights" else full_lattice(expand(entangled), self._depth, bound)
        if lattice is None:
            shortly = set() if generators == "weights" else self._shortly_related(everything)
            lattice = self._basis(expand(shortly), bound)
            kept = (own for softmax, own in vectors.items() if not softmax.through_exponentials)
            self.complete = self.complete and all(entangled.isdisjoint(own) for own in kept)
        self.exponent_lattice = lattice
        angles = [self.forms.split_turns(form)[0] for form in self.angles.values()]
        self.angle_lattice = self._basis(angles, bound)
        return (
            len(self.coordinates)
            + len(self.parameters)
            + len(self.free)
            + len(_bases(self.exponent_lattice))
            + 2 * len(_bases(self.angle_lattice))
            + sum(len(softmax.logits) - 1 for softmax in vectors if not softmax.through_exponentials)
        )

    def _basis(self, vectors: list[Form], bound: float) -> Coordinates:
        lattice = full_lattice(vectors, self._depth, bound)
        if lattice is None:
            self.complete = False
            return short_relations(vectors, self._depth)
        return lattice

    def _shortly_related(self, vectors: list[Form]) -> set[Form]:
        """The vectors that take part in a short relation."""
        lattice = short_relations(vectors, self._depth)
        uses = Counter(base for vector in vectors if vector for base in lattice[vector])
        return {vector for vector, row in lattice.items() if any(uses[base] > 1 for base in row)}


def _bases(lattice: Coordinates) -> set[Form]:
    return {base for row in lattice.values() for base in row}


def _less_the_least(logits: list[Form]) -> list[Form]:
    """Shift the logits so that softmaxes which differ by a shift or by their order look the same."""
    least = logits[0]
    for logit in logits[1:]:
        difference = combine([(1, logit), (-1, least)])
        if difference and difference[0][1] < 0:
            least = logit
    return [combine([(1, logit), (-1, least)]) for logit in logits]


def _is_known_kind(node: sympy.Basic) -> bool:
    if isinstance(node, sympy.Function):
        return not isinstance(node, sympy.Piecewise)
    return isinstance(node, sympy.NumberSymbol | sympy.Max | sympy.Min | sympy.UnevaluatedExpr)


def _partial(node: sympy.Expr, index: int) -> sympy.Expr:
    try:
        partial = node.fdiff(index + 1)
    except (ArgumentIndexError, NotImplementedError):
        partial = None
    if partial is None or type(node).fdiff is sympy.Function.fdiff:
        raise GeomattnError(
            f"{type(node).__name__} has no known derivative in its argument {index + 1}, which depends on "
            "a coordinate. Write the expression with differentiable functions."
        )
    return partial


def _refuse(node: sympy.Basic) -> NoReturn:
    if node.is_Float:
        raise GeomattnError(f"exact arithmetic got the float {node}. Write it as a fraction.")
    if node.is_Atom and node.is_number:
        raise GeomattnError(f"the expression holds {node}, but only finite real numbers are supported.")
    raise GeomattnError(
        f"exact arithmetic does not support {type(node).__name__}. Use arithmetic, powers and "
        "differentiable functions, with Abs, sign, Heaviside, Max or Min for kinks."
    )
