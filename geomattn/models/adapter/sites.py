"""Finding self-attention on a tape: softmax(q kᵀ) v, and the layer's input from which all three come."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from torch import Tensor, nn

from geomattn.models.adapter.tape import Node, Tape, ancestors

PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")
COPIES = ("reshape", "permute", "clone", "_to_copy", "expand")


class Core(NamedTuple):
    """The attention proper. ``scoring`` runs from q kᵀ to the softmax's input; a fused kernel has none."""

    query: Node
    key: Node
    value: Node
    output: Node
    scoring: list[Node]

    @property
    def tokens(self) -> int:
        return self.value.shape[-2]

    @property
    def heads(self) -> int:
        return prod(self.query.shape[:-1]) // self.tokens


@dataclass
class Site:
    """``source`` is the layer's input, and ``join`` the sum with it, if there is a skip connection.

    ``drawn_by`` names an operation that drew random numbers before the attention's output.
    """

    core: Core
    nodes: list[Node]
    before: set[Node]
    after: dict[Node, None]
    drawn_by: str | None
    source: Node = field(init=False)
    join: Node | None = None

    @property
    def path(self) -> str:
        return self.core.output.calls[-1].path


def factors(product: Node) -> tuple[Node, Node]:
    return product.args[-2:]


def core_at(node: Node) -> Core | None:
    """The attention whose output is ``node``, if it is one."""
    if node.name.startswith("_scaled_dot_product") and "[" not in node.name:
        return Core(node.args[0], node.args[1], node.args[2], node, [])
    if node.name not in ("mm", "bmm"):
        return None
    weights, value = factors(node)
    while weights.name in (*COPIES, "slice", "mul"):
        weights = max(weights.parents, key=lambda parent: parent.shape.numel())
    if weights.name in ("_softmax", "_safe_softmax") and (scoring := _from_a_product(weights.args[0])):
        return Core(*factors(scoring[0]), value, node, scoring)
    return None


def _from_a_product(node: Node) -> list[Node]:
    if node.name in PRODUCTS:
        return [node]
    for parent in node.parents:
        may_be_scores = node.name == "cat" or parent.shape.numel() == node.shape.numel()
        if may_be_scores and (path := _from_a_product(parent)):
            return [*path, node]
    return []


class SiteFinder(Tape):
    """Adds each self-attention to ``found`` as soon as the whole of it has run."""

    def __init__(self, model: nn.Module, guarded: Iterable[Tensor]) -> None:
        super().__init__(model, guarded)
        self.found: list[Site] = []
        self._open: list[Site] = []
        self._outputs: set[Node] = set()

    def noticed(self, node: Node) -> None:
        core = core_at(node)
        for site in [site for site in self._open if any(parent in site.after for parent in node.parents)]:
            if core:
                self._close(site)
                continue
            site.after[node] = None
            if node.name == "add" and (source := _carried_to(node, site)):
                site.join, site.source = node, source
                self._close(site)
                if not self._open:
                    self.forget()
                    self._outputs.clear()
        if core:
            self._outputs.add(node)
            self._open.append(Site(core, self.nodes, self._before(core.query), {node: None}, self.drawn_by))

    def finish(self) -> None:
        while self._open:
            self._close(self._open[0])

    def _before(self, node: Node) -> set[Node]:
        return ancestors(node, lambda earlier: earlier not in self._outputs)

    def _close(self, site: Site) -> None:
        self._open = [other for other in self._open if other is not site]
        core = site.core
        shared = site.before & self._before(core.key) & self._before(core.value)
        if not shared or (site.join and site.source not in shared):
            return  # cross-attention
        if not site.join:  # Then the input is what the projections take.
            products = [node for node in site.before if node.name in PRODUCTS]
            projected = set().union(*(ancestors(parent) for node in products for parent in node.parents))
            site.source = max(
                shared,
                key=lambda n: (n in projected, prod(n.shape[:-1]) == core.tokens, n.number),
            )
        site.nodes = list(site.nodes)
        self.found.append(site)


def _carried_to(total: Node, site: Site) -> Node | None:
    """The tensor that a skip connection brings to this sum from before the attention, perhaps scaled."""
    for node in total.parents:
        while node not in site.after and node.shape.numel() == total.shape.numel():
            if node in site.before:
                return node
            if node.name not in (*COPIES, "mul", "div"):
                break
            node = max(node.parents, key=lambda parent: (not parent.is_weight, parent.shape.numel()))
    return None
