"""From a site on the tape to an `AttentionLayer`: the scores' adjustments, the heads and their projection."""

from __future__ import annotations

from math import prod
from typing import Any

import torch
from torch import Tensor

from geomattn.models.adapter.attention_layer import MASKED, Adjustment, AttentionLayer
from geomattn.models.adapter.lowering import Lowering, UnreadableError, constant, in_float64, moving_from
from geomattn.models.adapter.sites import COPIES, PRODUCTS, Core, Site, factors
from geomattn.models.adapter.steps import Normed, Step
from geomattn.models.adapter.tape import Node, ancestors


class Reading:
    """``heads`` goes into the output projection, and ``total`` is the last thing that is linear in it."""

    def __init__(self, site: Site, *, fast: bool = True) -> None:
        self.site, core, source = site, site.core, site.source
        if prod(source.shape[:-1]) != core.tokens or prod(core.query.shape[:-1]) % core.tokens:
            raise UnreadableError(
                f"attends over {core.tokens} keys, but its input has shape {tuple(source.shape)}, which is "
                "not one sequence of that many tokens. If that is a batch, give one input"
            )
        self._moving = moving_from(source, site.nodes)
        self.heads, self.total, matrix = self._output()
        attended = _leaf("attended", (core.heads, core.tokens, core.value.shape[-1]), core.tokens)
        start = _leaf("input", (core.tokens, source.shape[-1]), core.tokens, Normed() if fast else None)
        lower = Lowering(
            self._moving,
            {source: start.reshape(source.shape), core.output: attended.reshape(core.output.shape)},
        )
        self._by_token = _is_by_token(lower(self.heads), attended.shape)
        if matrix is None:
            matrix = torch.eye(core.heads * attended.shape[-1], dtype=torch.float64, device="cpu")
        scale, adjustments, sinks = _scoring(core, self._moving) if core.scoring else _fused_scoring(core)
        query, key, value = by_head(core, lower(core.query), lower(core.key), lower(core.value))
        _, keys, values = by_head(core, *map(constant, core[:3]))
        output = matrix.unflatten(0, (core.heads, -1)).mT
        heads = self.split(lower(self.heads))
        self.layer = AttentionLayer(query, key, value, heads, keys, values, scale, adjustments, sinks, output)

    def split(self, heads: Any) -> Any:
        """The step or the value of `heads`, as (heads, tokens, channels)."""
        core = self.site.core
        shape = core.heads, core.tokens, core.value.shape[-1]
        if self._by_token:
            return heads.reshape((shape[1], shape[0], shape[2])).permute((1, 0, 2))
        return heads.reshape(shape)

    def _output(self) -> tuple[Node, Node, Tensor | None]:
        site = self.site
        live = ancestors(site.join, site.after.__contains__) - {site.join} if site.join else site.after
        after = sorted(live, key=lambda node: node.number)
        first = next((node for node in after if node.name in PRODUCTS and node is not after[0]), None)
        if first is None:
            heads = [node for node in after if node.shape.numel() == after[0].shape.numel()][-1]
            return heads, heads, None
        heads = factors(first)[0]
        while heads.name in COPIES and _keeps_rows(heads):
            heads = heads.args[0]
        last_use = {parent: node.number for node in after for parent in node.parents}
        # Each node that is linear in the heads has a matrix, so that a LoRA branch or a layer scale counts.
        matrices: dict[Node, Tensor | None] = {heads: None}
        total = None
        for node in after:
            if node is heads or matrices.keys().isdisjoint(node.parents):
                continue
            if (total and node.name in PRODUCTS) or not self._extend(matrices, node):
                break
            if matrices[node] is not None and all(
                last_use.get(n, 0) <= node.number for n in matrices if n is not node
            ):
                total = node
        if total is None or heads not in site.after:
            raise UnreadableError("has no linear output projection after its heads")
        return heads, total, matrices[total]

    def _extend(self, matrices: dict[Node, Tensor | None], node: Node) -> bool:
        """Add the matrix of ``node``, if it is linear in the others and treats all tokens alike."""
        linear = [parent for parent in node.parents if parent in matrices]
        others = [parent for parent in node.parents if parent not in matrices]
        before = matrices[linear[0]]
        if not self._moving.isdisjoint(others):
            return False
        if node.name in COPIES and _keeps_rows(node):
            matrices[node] = before
        elif node.name in PRODUCTS and linear == [factors(node)[0]] and not node.kwargs:
            weight = constant(factors(node)[1])
            weight = weight[0] if weight.ndim == 3 else weight
            matrices[node] = weight if before is None else before @ weight
        elif before is None or node.kwargs or any(prod(other.shape[:-1]) > 1 for other in others):
            return False
        elif node.name == "add" and (second := matrices[linear[-1]]) is not None:
            matrices[node] = before + second if len(linear) == 2 else before
        elif (
            node.name in ("mul", "div")
            and len(linear) == 1
            and (node.name == "mul" or node.args[0] in linear)
        ):
            factor = _amount(node, linear[0]).reshape(-1)
            matrices[node] = before * factor if node.name == "mul" else before / factor
        else:
            return False
        return True


def by_head(core: Core, query: Any, key: Any, value: Any) -> tuple[Any, Any, Any]:
    """The steps or the values of a core's parts, as (heads, tokens, channels), with grouped keys repeated."""

    def repeated(part: Any) -> Any:
        *leading, size = part.shape
        groups, tokens = prod(leading) // core.tokens, core.tokens
        if groups != core.heads:
            part = part.reshape((groups, 1, tokens, size)).expand(
                (groups, core.heads // groups, tokens, size)
            )
        return part.reshape((core.heads, tokens, size))

    if core.scoring:
        key = key.reshape((prod(key.shape[:-2]), *key.shape[-2:])).permute((0, 2, 1))
    return repeated(query), repeated(key), repeated(value)


def _leaf(kind: str, shape: tuple[int, ...], tokens: int, normed: Normed | None = None) -> Step:
    return Step(kind, (), shape, -2 if tokens > 1 else None, normed=normed)


def _keeps_order(node: Node) -> bool:
    """Whether a copy or a view has the same entries in the same order."""
    before = node.args[0].shape
    order = [axis for axis in node.args[1] if before[axis] > 1] if node.name == "permute" else []
    return order == sorted(order) and before.numel() == node.shape.numel()


def _keeps_rows(node: Node) -> bool:
    return _keeps_order(node) and node.args[0].shape[-1] == node.shape[-1]


def _is_by_token(heads: Step, shape: tuple[int, ...]) -> bool:
    """Whether ``heads`` holds one token after another, and not one head after another."""
    numbers = torch.arange(shape[0], device="cpu")[:, None, None].expand(shape)

    def owners(step: Step | Tensor) -> Tensor:
        """The head to which each entry belongs, or −1."""
        if isinstance(step, Tensor) or not step.is_attended or step.kind in ("sum", "project"):
            return numbers.new_full((), -1).expand(step.shape)
        parts = [owners(part) for part in step.parts] or [numbers]
        if step.kind == "move":
            return step.detail(*parts)
        if step.kind == "reshape":
            return parts[0].reshape(step.shape)
        return (torch.maximum(*parts) if len(parts) == 2 else parts[0]).expand(step.shape)

    found = owners(heads).flatten()
    for by_token, expected in ((True, numbers.transpose(0, 1)), (False, numbers)):
        if torch.equal(found, expected.flatten()):
            return by_token
    raise UnreadableError("merges its heads, or interleaves them, before the output projection")


def _amount(node: Node, main: Node) -> Tensor:
    """The other argument of an operation on ``main`` and a constant."""
    other = node.args[1] if node.args[0] is main else node.args[0]
    return _as_tensor(other)


def _as_tensor(value: Node | float) -> Tensor:
    return (
        in_float64(value.value())
        if isinstance(value, Node)
        else torch.tensor(value, dtype=torch.float64, device="cpu")
    )


def _by_row(core: Core, tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    return tensor.expand(shape).reshape(core.heads, core.tokens, -1)


def _fused_scoring(core: Core) -> tuple[float, list[Adjustment], None]:
    kernel, adjustments = core.output, []
    named = dict(zip((argument.name for argument in kernel.compute._schema.arguments), kernel.args))  # type: ignore[attr-defined]
    named |= kernel.kwargs
    shape = (*core.query.shape[:-1], core.tokens)
    if bias := named.get("attn_mask") or named.get("attn_bias"):
        adjustments.append(Adjustment("plus", _by_row(core, _as_tensor(bias), shape)))
    if named.get("is_causal"):
        later = torch.ones(shape[-2:], dtype=torch.bool, device="cpu").triu(1)
        adjustments.append(Adjustment("fill", _as_tensor(-torch.inf), _by_row(core, later, shape)))
    scale = named.get("scale")
    return core.query.shape[-1] ** -0.5 if scale is None else scale, adjustments, None


def _scoring(core: Core, moving: set[Node]) -> tuple[float, list[Adjustment], Tensor | None]:
    """What happens between q kᵀ and the softmax."""
    product, sinks = core.scoring[0], None
    scale, adjustments = product.kwargs.get("alpha", 1.0), []

    def still(value: Node | float) -> Tensor:
        if value in moving:
            raise UnreadableError("has scores with a second term that depends on the layer's input")
        return _as_tensor(value)

    def adjust(kind: str, amount: Tensor, node: Node, mask: Tensor | None = None) -> None:
        is_one = amount.numel() == 1 and kind != "plus"
        amount = amount.reshape(()) if is_one else _by_row(core, amount, node.shape)
        adjustments.append(
            Adjustment(kind, amount, None if mask is None else _by_row(core, mask, node.shape))
        )

    if len(product.args) == 3 and (beta := product.kwargs.get("beta", 1)):
        adjust("plus", beta * still(product.args[0]), product)
    for main, node in zip(core.scoring, core.scoring[1:]):
        name, args = node.name, node.args
        other = args[1 if args[0] is main else 0] if len(args) > 1 else main
        if name in ("reshape", "clone", "_to_copy", "expand") or (name == "permute" and _keeps_order(node)):
            continue
        if name == "sub" and other in moving and other.shape[-1] == 1:  # the row's maximum, which cancels
            continue
        if sinks is not None or (node.kwargs and name != "cat"):
            name = f"{name}, in an unusual way,"
        if name == "mul" or (name == "div" and args[0] is main):
            factor = still(other) ** (1 if name == "mul" else -1)
            if factor.numel() == 1 and not adjustments:
                scale *= float(factor)
            else:
                adjust("times", factor, node)
        elif name == "add" or (name == "sub" and args[0] is main):
            adjust("plus", still(other) if name == "add" else -still(other), node)
        elif name == "masked_fill":
            adjust("fill", still(args[2]), node, still(args[1]) != 0)
        elif name == "where":
            kept = args[1] is main
            adjust("fill", still(args[1 + kept]), node, (still(args[0]) == 0) == kept)
        elif name == "tanh":
            adjust("tanh", _as_tensor(0.0), node)
        elif name == "cat" and args[0][:-1] == [main] and node.shape[:-1] == main.shape[:-1]:
            sinks = _by_row(core, still(args[0][-1]), args[0][-1].shape)
        elif name not in ("maximum", "clamp_min") or (still(other) > MASKED).any():
            raise UnreadableError(f"applies {name} to its scores")
    return scale, adjustments, sinks
