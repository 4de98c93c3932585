"""The table of what a layer may do around its attention: for each ATen operation, the same in steps.

A rule takes the shape of its result, and then ATen's arguments, in which what moves is a `Step`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from geomattn.models.adapter.sites import PRODUCTS
from geomattn.models.adapter.steps import Part, Step, from_the_end, move
from geomattn.models.adapter.tape import Node
from geomattn.models.nested import mapped

Shape = Sequence[int]
# These take only a shape from their argument.
_BLANKS = (
    "new_empty",
    "new_zeros",
    "new_ones",
    "new_full",
    "empty_like",
    "zeros_like",
    "ones_like",
    "full_like",
)


class UnreadableError(Exception):
    """The layer does something that no rule covers. The message completes "it …"."""


def in_float64(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().double()


def constant(node: Node) -> Tensor:
    value = node.value()
    if value.is_complex():
        return value.cpu().cdouble()  # type: ignore[attr-defined]
    return in_float64(value) if value.is_floating_point() else value.cpu()


def _as_stored(weight: Node) -> Tensor:
    """A view of a weight in its own type, since a float64 copy of a whole matrix costs more than its use."""
    if weight.name == "weight":
        return weight.value().detach()
    whole = _as_stored(weight.args[0])
    return whole if weight.name == "_to_copy" else weight.compute(whole, *weight.args[1:], **weight.kwargs)


def moving_from(source: Node, nodes: Collection[Node]) -> set[Node]:
    moving = {source}
    for node in nodes:
        if node.name not in _BLANKS and not moving.isdisjoint(node.parents):
            moving.add(node)
    return moving


class Lowering:
    """Writes the ``moving`` nodes as steps, starting from those that are ``known``."""

    def __init__(self, moving: Collection[Node], known: dict[Node, Step]) -> None:
        self._moving, self._steps = moving, known

    def __call__(self, node: Node) -> Step:
        if node not in self._steps:
            self._steps[node] = self._lower(node)
        return self._steps[node]

    def _part(self, node: Node) -> Part:
        return self(node) if node in self._moving else constant(node)

    def _lower(self, node: Node) -> Step:
        if node.name == "view_as_real" and node.args[0].name == "mul":
            return self._rotation(*sorted(node.args[0].args, key=lambda n: n not in self._moving))
        match node.name, *node.args, *node.kwargs:
            case "sub", x, Node(name="mean", args=(averaged, axes, True)) if averaged is x:
                return self(x).centred(axes)
        if node.name not in RULES:
            raise UnreadableError(f"applies {node.name} to the layer's input")
        args = node.args
        if node.name in PRODUCTS and args[-1].is_weight and len(args[-1].shape) == 2:
            args = (*args[:-1], _as_stored(args[-1]).cpu())
        args, kwargs = mapped((args, node.kwargs), Node, self._part)
        try:
            return RULES[node.name](node.shape, *args, **kwargs).reshape(node.shape)
        except (TypeError, AttributeError) as error:  # an option, or a moving argument, that the rule lacks
            raise UnreadableError(f"applies {node.name} in an unusual way") from error

    def _rotation(self, vectors: Node, turn: Node) -> Step:
        """RoPE as a product of complex numbers."""
        if vectors.name != "view_as_complex" or turn in self._moving:
            raise UnreadableError("computes with complex numbers")
        pairs, (cos, sin) = self(vectors.args[0]), torch.view_as_real(constant(turn)).chunk(2, -1)
        return pairs * cos + move(lambda x: x.flip(-1), [pairs], pairs.shape) * torch.cat([-sin, sin], -1)


def _add(_: Shape, x: Any, y: Any, alpha: float = 1) -> Step:
    y = y if alpha == 1 else y * alpha
    return x + y if isinstance(x, Step) else y + x


def _multiply(_: Shape, x: Any, y: Any) -> Step:
    if x is y:
        return x.through("power", 2)
    return x * y if isinstance(x, Step) else y * x


def _divide(shape: Shape, x: Any, y: Any) -> Step:
    inverse = (
        y.through("power", -1)
        if isinstance(y, Step)
        else 1 / torch.as_tensor(y, dtype=torch.float64, device="cpu")
    )
    return _multiply(shape, x, inverse)


def _cast(_: Shape, x: Step, dtype: torch.dtype = torch.float64, **__: object) -> Step:
    if not dtype.is_floating_point:
        raise UnreadableError(f"converts the layer's input to {dtype}")
    return x


def _where(shape: Shape, mask: Tensor, x: Any, y: Any) -> Step:
    return _add(shape, x * mask.double(), y * (1 - mask.double()))


def _project(_: Shape, x: Part, matrix: Part) -> Step:
    if isinstance(matrix, Tensor) and matrix.ndim == 3 and (len(matrix) == 1 or matrix.stride(0) == 0):
        matrix = matrix[0]
    if isinstance(x, Step) and isinstance(matrix, Tensor) and matrix.ndim == 2:
        return x.project(matrix)
    raise UnreadableError("has a matrix product that is neither a projection nor the attention's own")


def _axes(x: Step, axes: Shape | None) -> Shape:
    return axes or range(len(x.shape))


def _variance(
    _: Shape, x: Step, axes: Shape | None = None, *, correction: float | None = None, keepdim: bool = False
) -> Step:
    axes = _axes(x, axes)
    count = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    return x.centred(axes).through("power", 2).sum(axes) * (1 / count)


def _length(
    _: Shape, x: Step, order: float = 2, axes: Shape | None = None, *__: bool, dtype: object = None
) -> Step:
    if order != 2:
        raise UnreadableError(f"takes a {order}-norm")
    return x.through("power", 2).sum(_axes(x, axes)).through("power", 0.5)


def _rms_norm(_: Shape, x: Step, over: Shape, gain: Tensor | None = None, eps: float | None = None) -> Step:
    variance = x.through("power", 2).mean(range(-len(over), 0))
    normed = x * (variance + (torch.finfo(torch.float64).eps if eps is None else eps)).through("power", -0.5)
    return normed if gain is None else normed * gain


def _layer_norm(
    shape: Shape, x: Step, over: Shape, gain: Tensor | None, bias: Tensor | None, eps: float
) -> Step:
    normed = _rms_norm(shape, x.centred(range(-len(over), 0)), over, gain, eps)
    return normed if bias is None else normed + bias


def _gelu(_: Shape, x: Step, approximate: str = "none") -> Step:
    if approximate == "tanh":
        return x * ((x + x.through("power", 3) * 0.044715) * math.sqrt(8 / math.pi)).through("sigmoid")
    return x * ((x * 0.5**0.5).through("erf") + 1.0) * 0.5


def _clamp(_: Shape, x: Step, low: float | None = None, high: float | None = None) -> Step:
    return x.through(
        "clamp", -math.inf if low is None else float(low), math.inf if high is None else float(high)
    )


def _along(function: Callable[..., Tensor]) -> Callable[..., Step]:
    """The rule of a move whose arguments are its parts and then an axis."""

    def rule(shape: Shape, *args: Any) -> Step:
        count = 2 if isinstance(args[1], Step | Tensor) else 1
        axis = from_the_end(args[count], args[0].shape)
        return move(lambda *parts: function(*parts, axis, *args[count + 1 :]), args[:count], shape)

    return rule


def _joined(function: Callable[..., Tensor]) -> Callable[..., Step]:
    def rule(shape: Shape, parts: list[Part], axis: int = 0) -> Step:
        parts = [part for part in parts if math.prod(part.shape)]
        return move(lambda *parts: function(parts, from_the_end(axis, shape)), parts, shape)

    return rule


def _picked(function: Callable[..., Tensor]) -> Callable[..., Step]:
    """The rule of any other move of one tensor."""

    def rule(shape: Shape, x: Step, *args: object) -> Step:
        def pick(part: Tensor) -> Tensor:
            return torch.vmap(pick)(part) if part.ndim > len(x.shape) else function(part, *args)

        return move(pick, [x], shape)

    return rule


def _function(name: str, *parameters: float) -> Callable[..., Step]:
    return lambda _, x: x.through(name, *parameters)


_aten = torch.ops.aten
RULES: dict[str, Callable[..., Step]] = {
    **dict.fromkeys(("reshape", "clone"), lambda _, x, *args, **options: x),
    "_to_copy": _cast,
    "copy": lambda shape, _, x, *args: x.expand(shape),
    "expand": lambda shape, x, *args, **options: x.expand(shape),
    "permute": lambda _, x, order: x.permute(order),
    **{
        name: _along(getattr(_aten, name))
        for name in ("slice", "select", "slice_scatter", "select_scatter", "index_select")
    },
    **{name: _joined(getattr(torch, name)) for name in ("cat", "stack")},
    **{name: _picked(getattr(_aten, name)) for name in ("flip", "roll", "index", "repeat")},
    "add": _add,
    "sub": lambda shape, x, y, alpha=1: _add(shape, x, y, -alpha),
    "rsub": lambda shape, x, y, alpha=1: _add(shape, y, x, -alpha),
    "neg": lambda _, x: x * -1.0,
    "mul": _multiply,
    "div": _divide,
    "where": _where,
    "masked_fill": lambda shape, x, mask, value: _where(shape, mask, value, x),
    **dict.fromkeys(("mm", "bmm"), _project),
    "addmm": lambda shape, bias, x, matrix: _project(shape, x, matrix) + bias,
    "sum": lambda _, x, axes=None, keepdim=False, dtype=None: x.sum(_axes(x, axes)),
    "mean": lambda _, x, axes=None, keepdim=False, dtype=None: x.mean(_axes(x, axes)),
    "var": _variance,
    "std": lambda *args, **options: _variance(*args, **options).through("power", 0.5),
    "linalg_vector_norm": _length,
    "native_layer_norm": _layer_norm,
    "_fused_rms_norm": _rms_norm,
    "pow": lambda _, x, exponent: x.through("power", float(exponent)),
    "sqrt": _function("power", 0.5),
    "rsqrt": _function("power", -0.5),
    "reciprocal": _function("power", -1),
    **{name: _function(name) for name in ("sigmoid", "tanh", "exp", "erf")},
    "silu": lambda _, x: x * x.through("sigmoid"),
    "gelu": _gelu,
    "relu": lambda shape, x: _clamp(shape, x, 0.0),
    **dict.fromkeys(("clamp", "clamp_min"), _clamp),
}
