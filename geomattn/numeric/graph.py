"""A small map traced into straight-line scalar code, with each subexpression computed once."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import sympy

from geomattn.numeric.expressions import Numeric
from geomattn.numeric.functions import Pace, function, is_elementary
from geomattn.program.constant import Constant, object_array

_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
}
_LEAVES = ("input", "rational", "irrational")
# Past these sizes whole-array operations beat one operation for each scalar.
_MAX_NODES = 40_000
_MAX_WEIGHTS = 400
# Constants are folded exactly, and a power such as (1 + 1/a)^a doubles their length with each step.
_MAX_BITS = 2**16


class TooLargeToTrace(Exception):
    """The map is better run on array jets."""


class Node:
    """One scalar. Zeros, ones, signs and rational constants are folded exactly as it is built."""

    __slots__ = ("arguments", "graph", "index", "operation", "rational")

    def __init__(self, graph: Graph, index: int, operation: str, arguments: tuple[Any, ...]) -> None:
        self.graph = graph
        self.index = index
        self.operation = operation
        self.arguments = arguments
        self.rational: Fraction | None = arguments[0] if operation == "rational" else None

    def __add__(self, other: Any) -> Node:
        if not isinstance(other, Node | int | float):
            return NotImplemented
        left, right = _ordered(self, self.graph.like(other))
        if left.rational is not None and right.rational is not None:
            return self.graph.like(left.rational + right.rational)
        if left.rational == 0:
            return right
        if right.operation == "neg":
            left, right = right, left
        if left.operation != "neg":
            return self.graph.node("add", left, right)
        if right.operation == "neg":
            return -(left.arguments[0] + right.arguments[0])
        return self.graph.like(0) if right is -left else self.graph.node("sub", right, -left)

    def __mul__(self, other: Any) -> Node:
        if not isinstance(other, Node | int | float):
            return NotImplemented
        left, right = _ordered(self, self.graph.like(other))
        if left.rational is not None:
            if right.rational is not None:
                return self.graph.like(left.rational * right.rational)
            if left.rational in (0, 1):
                return right if left.rational else left
            if right.operation == "mul" and right.arguments[0].rational is not None:
                return (left * right.arguments[0]) * right.arguments[1]
        if left.operation == "neg" or (left.rational or 0) < 0:
            return -(-left * right)
        return -(left * -right) if right.operation == "neg" else self.graph.node("mul", left, right)

    def __neg__(self) -> Node:
        if self.rational is not None:
            return self.graph.like(-self.rational)
        return self.arguments[0] if self.operation == "neg" else self.graph.node("neg", self)

    def apply(self, name: str) -> Node:
        if self.rational is not None:
            if name == "abs" or (name == "reciprocal" and self.rational):
                return self.graph.like(abs(self.rational) if name == "abs" else 1 / self.rational)
            if name == "exp" and not self.rational:
                return self.graph.like(1)
        return (
            (-self).apply(name) if (name, self.operation) == ("abs", "neg") else self.graph.node(name, self)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Any) -> Node:
        return self + -other

    def __rsub__(self, other: Any) -> Node:
        return -self + other

    def __truediv__(self, other: Any) -> Node:
        return self * self.graph.like(other).apply("reciprocal")

    def __rtruediv__(self, other: Any) -> Node:
        return self.apply("reciprocal") * other

    def __abs__(self) -> Node:
        return self.apply("abs")


def _ordered(left: Node, right: Node) -> tuple[Node, Node]:
    """A constant first, else the older node: a + b and b + a are then one node."""
    swap = (right.rational is None, right.index) < (left.rational is None, left.index)
    return (right, left) if swap else (left, right)


class Graph(Numeric):
    """The arithmetic that records what is done with it."""

    def __init__(self, parameters: Any = None, limit: float = _MAX_NODES) -> None:
        super().__init__(parameters)
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._limit = limit

    def node(self, operation: str, *arguments: Any) -> Node:
        key = (operation, *arguments)
        if key not in self._nodes:
            if len(self._nodes) > self._limit:
                raise TooLargeToTrace
            self._nodes[key] = Node(self, len(self._nodes), operation, arguments)
        return self._nodes[key]

    def like(self, value: Any) -> Node:
        if isinstance(value, Node):
            return value
        number = Fraction(value)
        if max(number.numerator.bit_length(), number.denominator.bit_length()) > _MAX_BITS:
            raise TooLargeToTrace
        return self.node("rational", number)

    def inputs(self, count: int) -> Any:
        return object_array((self.node("input", index) for index in range(count)), (count,))

    def rational(self, number: sympy.Rational) -> Node:
        return self.like(Fraction(number.numerator, number.denominator))

    def rationals(self, constant: Constant) -> Any:
        if constant.entries.size > _MAX_WEIGHTS:
            raise TooLargeToTrace
        return super().rationals(constant)

    def irrational(self, number: sympy.Expr) -> Any:
        return self.array(self.node("irrational", number))

    def scalar_function(self, name: str) -> Callable[..., Any]:
        special: dict[str, Callable[..., Node]] = {"side": self._side, "choose": self._choose}
        return special.get(name) or (lambda node: node.apply(name))

    def _choose(self, holds: Node, chosen: Node, other: Node) -> Node:
        if holds.rational is None:
            return self.node("choose", holds, chosen, other)
        return chosen if holds.rational else other

    def _side(self, x: Node, *derivatives: Node) -> Node:
        if x.rational is not None:
            return self.like(-1 if x.rational < 0 else 1)
        return self.node("side", x, *(each for each in derivatives if each.rational != 0))

    def peak(self, logits: Any) -> Any:
        peaks = (self.node("peak", *row) for row in logits.reshape(-1, logits.shape[-1]))
        return object_array(peaks, (*logits.shape[:-1], 1))


class ScalarCode:
    """The nodes that some outputs need, in order, each with a slot that is reused once it is dead."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        needed: set[Node] = set()
        waiting = list(outputs)
        while waiting:
            node = waiting.pop()
            if node not in needed:
                needed.add(node)
                waiting.extend(() if node.operation in _LEAVES else node.arguments)
        nodes = sorted(needed, key=lambda node: node.index)
        leaves = [node for node in nodes if node.operation in _LEAVES]
        inner = [node for node in nodes if node.operation not in _LEAVES]
        last_use = {argument: node for node in inner for argument in node.arguments}
        kept = {*leaves, *outputs}
        slots = {node: slot for slot, node in enumerate(leaves)}
        free: list[int] = []
        self.slots = len(leaves)
        self.leaves = [(node.operation, node.arguments[0]) for node in leaves]
        self.steps: list[tuple[str, int, list[int]]] = []
        for node in inner:
            dead = [a for a in dict.fromkeys(node.arguments) if last_use[a] is node and a not in kept]
            free.extend(slots[argument] for argument in dead)
            if not free:
                free.append(self.slots)
                self.slots += 1
            slots[node] = free.pop()
            self.steps.append((node.operation, slots[node], [slots[a] for a in node.arguments]))
        self.outputs = [slots[node] for node in outputs]
        self.exponents = list(dict.fromkeys(n.arguments[0] for n in inner if _is_exponential(n.operation)))

    def bind(self, arithmetic: Any) -> Callable[[Sequence[Any]], list[Any]]:
        """The program as a function from scalars of an arithmetic to such scalars."""
        start: list[Any] = [None] * self.slots
        inputs = []
        for slot, (kind, value) in enumerate(self.leaves):
            if kind == "input":
                inputs.append((slot, value))
            else:
                start[slot] = (
                    arithmetic.rational(value) if kind == "rational" else arithmetic.irrational(value)[()]
                )
        steps = [
            (_OPERATORS.get(name) or arithmetic.scalar_function(name), target, *_unpacked(name, sources))
            for name, target, sources in self.steps
        ]

        def run(point: Sequence[Any]) -> list[Any]:
            slots = start.copy()
            for slot, coordinate in inputs:
                slots[slot] = point[coordinate]
            for call, target, first, second in steps:
                if second is not None:
                    slots[target] = call(slots[first], slots[second])
                else:
                    slots[target] = call(*[slots[source] for source in first])
            return [slots[slot] for slot in self.outputs]

        return run


def _is_exponential(operation: str) -> bool:
    return is_elementary(operation) and function(operation).pace is Pace.EXPONENTIAL


def _unpacked(name: str, sources: list[int]) -> tuple[Any, int | None]:
    return (sources[0], sources[1]) if len(sources) == 2 else (sources, None)
