"""A PyTorch module or function as a map: its exported graph, replayed on traced arrays."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from geomattn.errors import GeomattnError, import_extra
from geomattn.numeric.direct import on_any_input
from geomattn.program.constant import as_array
from geomattn.program.moves import is_symbolic
from geomattn.program.traced import Traced

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "models")

from torch.fx import Node
from torch.utils._pytree import tree_map_only

from geomattn.models.aten_rules import COMPLEX_RULES, RULES, Complex, Result
from geomattn.models.exporting import Exported, TorchFunction, export, line_of
from geomattn.models.precision import Precision, is_inexact, tensors_in

Nested = TypeVar("Nested")
Options = dict[str, object]

# Options that change neither the values nor the shape. A ``dtype`` is checked on the result.
_HARMLESS = (
    "dtype", "device", "layout", "pin_memory", "memory_format", "non_blocking", "implicit", "cudnn_enable",
    "cudnn_enabled", "half_to_float", "momentum", "stable", "sorted", "sparse_grad", "path",
)  # fmt: skip
_READING_ONLY_SHAPES = ("full_like", "empty_like", "sym_size")
_STEPS = ("floor", "ceil", "round", "trunc", "sign", "remainder", "fmod", "nextafter")


def from_torch(module_or_function: TorchFunction) -> TorchMap:
    """A PyTorch module or function of one tensor, as a map with verdicts, closed forms and derivations.

    The map is exported at each call, for the shape of that call's input and the weights of that moment. A
    manifold calls it once, with a vector, and needs no PyTorch afterwards. Reshape the vector in a function
    if a module wants more axes: ``from_torch(lambda x: layer(x.view(1, tokens, width)))``.

    Weights of any type are copied exactly, and the arithmetic is that of real numbers, without the rounding
    of their type. What does not depend on the input is computed once, in float64.

    >>> import torch
    >>> import geomattn as ga
    >>> saddle = from_torch(lambda x: torch.cat([x, x.prod(0, keepdim=True)]))
    >>> saddle([2, 3])
    array([2., 3., 6.])
    >>> ga.output_manifold(saddle, "u v").gaussian_curvature
    -1/(u**2 + v**2 + 1)**2
    """
    if isinstance(module_or_function, type) or not callable(module_or_function):
        raise GeomattnError(
            f"from_torch takes a module or a function of one tensor, but got {module_or_function!r:.60}."
        )
    if isinstance(module_or_function, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise GeomattnError("TorchScript cannot be exported. Give the module or function that it came from.")
    return TorchMap(module_or_function)


class TorchMap:
    """The map that `from_torch` makes. It takes numbers, symbols or a traced array."""

    def __init__(self, function: TorchFunction) -> None:
        self._function = function

    @on_any_input
    def __call__(self, x: Traced) -> Traced:
        if is_symbolic(x.shape):
            raise GeomattnError(f"PyTorch code is exported for known sizes, not {x.shape}. Give numbers.")
        return _Replay(export(self._function, x.shape, RULES), x).output()

    def __repr__(self) -> str:
        return f"from_torch({getattr(self._function, '__name__', type(self._function).__name__)})"


class _Replay:
    """One pass through a graph. A node's value is traced if it depends on the input, and else a tensor."""

    def __init__(self, exported: Exported, x: Traced) -> None:
        self._graph, self._input_type, self._input = exported.graph, exported.input_type, x
        self._fixed: dict[Node, object] = {}
        self._varying: dict[Node, Result] = {}
        for node in self._graph.find_nodes(op="placeholder"):
            if node.name in exported.weights:
                self._fixed[node] = exported.weights[node.name]
            else:
                self._varying[node] = x
        self._plain = dict(self._fixed)

    def output(self) -> Traced:
        (last,) = self._graph.output_node().all_input_nodes
        node = last
        try:
            for node in self._steps_to(last, lambda _: False):
                self._call(node)
            if not isinstance(result := self._operand(last), Traced):
                raise GeomattnError("the function returns complex numbers. End it with torch.view_as_real.")
        except GeomattnError as error:
            raise GeomattnError(f"{error}{line_of(node)}") from None
        return result

    def _call(self, node: Node) -> None:
        options, varying = _options(node), [each for each in node.all_input_nodes if each in self._varying]
        if any(each.op == "get_attr" for each in node.all_input_nodes):
            raise GeomattnError(
                f"from_torch cannot trace {_name(node)}, which takes a function. Write it with torch.where "
                "or scaled_dot_product_attention."
            )
        _refuse_randomness(node, options)
        if not varying or (_name(node) in _READING_ONLY_SHAPES and varying == [node.args[0]]):
            self._fixed[node] = self._folded(node, options)
        elif node.target is operator.getitem:
            self._varying[node] = self._part(varying[0], node.args[1])
        else:
            self._refuse_rounding(node, options)
            self._varying[node] = self._by_rule(node, options)

    def _part(self, whole: Node, place: object) -> Result:
        """Of values and their indices, a rule gives only the values."""
        if isinstance(parts := self._varying[whole], list) and isinstance(place, int):
            return parts[place]
        if place:
            raise GeomattnError(
                f"from_torch cannot use the indices that {_name(whole)} returns, as they depend on the "
                "input. Use its values, or compare with them."
            )
        return parts

    def _folded(self, node: Node, options: Options) -> object:
        """By PyTorch, in float64. Only a cast to less than the input's precision rounds."""
        if _is_stepwise(node, options):
            return self._as_in_a_plain_call(node)
        with Precision(torch.float64):
            result = self._run(node, self._fixed)
        if isinstance(result, torch.Tensor) and self._narrows(node, options):
            return result.to(_type(node))
        return result

    def _as_in_a_plain_call(self, node: Node) -> object:
        """With the rounding of each tensor's own type, which can decide an index or a mask."""
        for each in self._steps_to(node, lambda known: known in self._plain or known in self._varying):
            self._plain[each] = self._run(each, self._plain)
        return self._plain[node]

    def _steps_to(self, last: Node, is_known: Callable[[Node], bool]) -> list[Node]:
        """The nodes that one needs and that are not known yet, in order."""
        needed = {last}
        for node in reversed(self._graph.nodes):
            if node in needed:
                needed.update(each for each in node.all_input_nodes if not is_known(each))
        return [node for node in self._graph.nodes if node in needed and node.op == "call_function"]

    def _run(self, node: Node, values: dict[Node, object]) -> object:
        def value(operand: Node) -> object:
            if isinstance(varying := self._varying.get(operand), Traced | Complex):  # only its shape is read
                return torch.zeros(varying.shape, dtype=_type(operand))
            return values[operand]

        assert callable(node.target)
        with torch.no_grad():
            result = node.target(*_mapped(node.args, value), **_mapped(node.kwargs, value))
        return result.zero_() if _name(node).startswith("empty") else result

    def _by_rule(self, node: Node, options: Options) -> Result:
        name, dtype = _name(node), _type(node)
        is_complex = any(_type(each).is_complex for each in (node, *node.all_input_nodes))
        rule = (COMPLEX_RULES if is_complex else RULES).get(name)
        taken = list(inspect.signature(rule).parameters.values())[1:] if rule else []
        if rule is None or any(each.default is each.empty and each.name not in options for each in taken):
            raise GeomattnError(
                f"from_torch cannot trace PyTorch's {name}{' on complex numbers' if is_complex else ''}. "
                "Write it with the operations that the manual lists, or use models.function_geometry."
            )
        if name == "rms_norm" and options["eps"] is None:  # PyTorch computes the half types in float32.
            options["eps"] = torch.finfo(torch.promote_types(dtype, torch.float32)).eps
        (_, first), *others = _mapped(options, self._operand).items()
        names, defaults = {each.name for each in taken}, _defaults(node)
        for key, given in others:
            if key not in names and key not in _HARMLESS and options[key] != defaults[key]:
                raise GeomattnError(f"from_torch cannot trace {name} with {key}={given!r}. Leave that out.")
        first = self._input.like(first) if isinstance(first, int | float) else first
        result = rule(first, **{key: given for key, given in others if key in names})
        if isinstance(result, Traced):
            result = result.copy()
            result.is_boolean = dtype is torch.bool
        return result

    def _refuse_rounding(self, node: Node, options: Options) -> None:
        dtype, source = _type(node), _cast_from(options)
        if source is not None and not (dtype.is_floating_point or dtype.is_complex or dtype is torch.bool):
            raise GeomattnError(f"the function casts to {dtype}, which rounds to whole numbers. Remove that.")
        if self._narrows(node, options):
            raise GeomattnError(
                f"the function casts to {dtype}, which rounds more than its input's {self._input_type}. "
                f"Remove the cast, or convert the weights with .to({dtype})."
            )

    def _narrows(self, node: Node, options: Options) -> bool:
        """Whether this is a cast to less precision than both its operand and the map's input have."""
        if (source := _cast_from(options)) is None or not _type(node).is_floating_point:
            return False
        return torch.finfo(_type(node)).eps > max(
            torch.finfo(each).eps for each in (source, self._input_type)
        )

    def _operand(self, node: Node) -> object:
        if node in self._varying:
            return self._varying[node]
        if not isinstance(value := self._fixed[node], torch.Tensor):
            return value
        array = as_array(value, "a tensor in the function")
        if value.is_complex():
            return Complex(self._input.like(array.real), self._input.like(array.imag))
        if _type(node).is_floating_point:  # The least number of a type is how code spells a mask.
            array = np.where(array <= torch.finfo(_type(node)).min, -math.inf, array)
        return self._input.like(array)


def _mapped(arguments: Nested, value: Callable[[Node], object]) -> Nested:
    """The same arguments with a value in place of each node."""
    return tree_map_only(Node, value, arguments)


def _name(node: Node) -> str:
    """An operation from outside ATen keeps its prefix, and so has no rule."""
    packet = getattr(node.target, "overloadpacket", None)
    return str(packet).removeprefix("aten.") if packet else f"{getattr(node.target, '__name__', '')}()"


def _type(node: Node) -> torch.dtype:
    """The type of the first result, in a plain call."""
    return next((tensor.dtype for tensor in tensors_in(node.meta.get("val"))), torch.float64)


def _defaults(node: Node) -> Options:
    declared = node.target._schema.arguments if isinstance(node.target, torch._ops.OpOverload) else []
    return {argument.name: argument.default_value for argument in declared}


def _options(node: Node) -> Options:
    """Every argument under ATen's name for it, in order, with the defaults filled in."""
    defaults = _defaults(node)
    return defaults | dict(zip(defaults, node.args)) | dict(node.kwargs)


def _cast_from(options: Options) -> torch.dtype | None:
    """The floating-point type that an operation converts from, if it has a ``dtype`` or writes a tensor."""
    source = options.get("src", options.get("self") if options.get("dtype") else None)
    return _type(source) if isinstance(source, Node) and _type(source).is_floating_point else None


def _is_stepwise(node: Node, options: Options) -> bool:
    """Whether the last digit of an operand can change the result by a whole step."""
    if (
        _name(node) in _STEPS
        or options.get("rounding_mode")
        or (_name(node) == "view" and "dtype" in options)
    ):
        return True
    return not is_inexact(_type(node)) and any(is_inexact(_type(each)) for each in node.all_input_nodes)


def _refuse_randomness(node: Node, options: Options) -> None:
    if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()) and options.get("dropout_p", 1):
        raise GeomattnError(
            f"the function draws random numbers ({_name(node)}), so it is another map at each call. Call "
            ".eval() on the module to turn dropout off, pass dropout_p=0, or draw them outside the function."
        )
