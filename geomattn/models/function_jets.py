"""Two derivatives of a user's PyTorch function: in one Taylor pass, or else by nested `torch.func`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.func import jacfwd, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from geomattn.errors import GeomattnError
from geomattn.models.jitter import JITTERED_RUNS, Jitter, Jittering
from geomattn.models.own_types import OwnTypes, WeightTypes
from geomattn.models.runtime import reference_kernels
from geomattn.models.substitutes import SUBSTITUTES, refuse_if_wrong
from geomattn.models.taylor_pass import Moving, TaylorPass

Function = Callable[[Tensor], Tensor]


class Samples(NamedTuple):
    """Values (runs, points, m), with their Jacobians (..., m, n) and Hessians (..., m, n, n).

    The first run is plain, and the spread of the jittered ones after it estimates its error. The runs of the
    last two fields are a step ahead of the points and a step behind.
    """

    values: Tensor
    jacobians: Tensor
    hessians: Tensor
    end_values: Tensor
    end_jacobians: Tensor


class Derivatives:
    """The derivatives of ``function`` at batches of points, in the points' dtype.

    The function is taken to be written for the type of its weights, and for ``given_type`` if it has none.
    ``likely_type`` is a guess at that, which saves a pass if it is right.
    """

    def __init__(self, function: Function, given_type: torch.dtype, likely_type: torch.dtype) -> None:
        self._function, self._given_type, self._point_type = function, given_type, likely_type
        self._settled, self._has_rules, self._batches = False, True, True

    def around(self, points: Tensor, ends: Tensor) -> Samples:
        """At ``points`` (points, n), and at ``ends`` (2, points, n)."""
        with _plain_kernels():
            if self._has_rules:
                if samples := self._in_one_pass(points, ends):
                    return samples
                self._has_rules = False
            if not self._settled:
                self._probe(points[0])
            plain = self._nested(points, 2)
            with _Kernels(Jitter()):  # The product jitters the points too.
                jittered = self._nested(points.expand(JITTERED_RUNS, -1, -1) * 1, 2)
            runs = [torch.cat([one[None], rest]) for one, rest in zip(plain, jittered)]
            return Samples(*runs, *self._nested(ends, 1))

    def _in_one_pass(self, points: Tensor, ends: Tensor) -> Samples | None:
        """One side holds the points and their ends, and the other the jittered runs, which are as many."""
        sides = torch.stack([torch.cat([points, *ends]), points.repeat(JITTERED_RUNS, 1)])
        types = OwnTypes(points.dtype, self._point_type)
        run = TaylorPass(sides, _axes(sides[0]), Jitter())
        if (found := run.through(partial(_evaluated, self._function, types, points.dtype))) is None:
            return None
        if not self._settled and self._settle(types):
            return self._in_one_pass(points, ends)
        parts = [part.unflatten(1, (JITTERED_RUNS, -1)).movedim(-1, 3) for part in found]
        runs = [torch.cat([plain[:1], jittered]) for plain, jittered in parts]
        return Samples(*runs, *(part[0, 1:] for part in parts[:2]))

    def _probe(self, point: Tensor) -> None:
        types = WeightTypes(point.dtype)
        with _refusing_failures(point):
            # Under jacfwd, which refuses random numbers before any is drawn; the step enters only at the end.
            jacfwd(lambda step: step * _evaluated(self._function, types, point.dtype, point))(
                point.new_ones(1)
            )
        self._settle(types)

    def _settle(self, types: WeightTypes) -> bool:
        """Take the type of a point from the weights that a pass saw. True if the guess was another."""
        guess, self._point_type, self._settled = self._point_type, types.found or self._given_type, True
        return guess != self._point_type

    def _nested(self, points: Tensor, order: int) -> list[Tensor]:
        def value(point: Tensor) -> tuple[Tensor]:
            return (_evaluated(self._function, OwnTypes(point.dtype, self._point_type), point.dtype, point),)

        parts, self._batches = _over_points(_with_orders(value, order), self._batches, points.flatten(0, -2))
        return [part.detach().unflatten(0, points.shape[:-1]) for part in parts]


def jets(function: Function, points: Tensor, directions: Tensor | None = None) -> list[Tensor]:
    """Values (points, m) and derivatives (points, k, m), (points, k, k, m), with their autograd graph.

    They are taken along ``directions`` (points, k, n), or else the axes. No type is converted.
    """
    along = _axes(points) if directions is None else directions
    with _plain_kernels():
        run = TaylorPass(points[None], along)
        if found := run.through(partial(_evaluated, function, _Substituting(run), None)):
            return [part[0] for part in found]

        def jet(point: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
            def value(step: Tensor) -> tuple[Tensor]:
                return (_evaluated(function, _Substituting(run), None, point + step @ rows),)

            return _with_orders(value, 2)(rows.new_zeros(len(rows)))

        with _Kernels(None):
            return [part.movedim(1, -1) for part in _over_points(jet, True, points, along)[0]]


class _Substituting(TorchFunctionMode):
    """Applies `SUBSTITUTES`, and tells ``run`` of a detach, which it cannot tell from autograd's own."""

    def __init__(self, run: TaylorPass) -> None:
        super().__init__()
        self._run = run

    def __torch_function__(
        self, func: Callable, types: object, args: tuple = (), kwargs: dict[str, object] | None = None
    ) -> object:
        if func in (torch.detach, Tensor.detach) or getattr(func, "__self__", None) is Tensor.data:
            self._run.gave_up |= isinstance(args[0], Moving)
        return SUBSTITUTES.get(func, func)(*args, **kwargs or {})


def _axes(points: Tensor) -> Tensor:
    return torch.eye(points.shape[1], dtype=points.dtype, device=points.device).expand(len(points), -1, -1)


def _over_points(jet: Callable, batches: bool, points: Tensor, *more: Tensor) -> tuple[list[Tensor], bool]:
    """The results of ``jet`` for each point, and whether it took them all at once."""
    jet = partial(_allowing_writes, jet)
    if batches:
        with suppress(RuntimeError, IndexError):  # A branch on the point's value works one point at a time.
            return list(vmap(jet)(points, *more)), True
    with _refusing_failures(points[0]):
        each = (jet(point.clone(), *rest) for point, *rest in zip(points, *more))
        return [torch.stack(parts) for parts in zip(*each)], False


def _evaluated(
    function: Function, mode: AbstractContextManager, dtype: torch.dtype | None, point: Tensor
) -> Tensor:
    with mode:
        value = function(point.clone())
    if not isinstance(value, Tensor) or not value.is_floating_point() or value.numel() == 0:
        came = type(value).__name__
        if isinstance(value, Tensor):
            came = f"a {value.dtype} tensor of shape {tuple(value.shape)}"
        raise GeomattnError(
            f"function returned {came}; expected one real floating-point tensor with at least one entry. "
            "Join parts with torch.stack or torch.cat, and split complex ones with torch.view_as_real."
        )
    return value.reshape(-1).to(dtype or value.dtype)


@contextmanager
def _plain_kernels() -> Iterator[None]:
    """Fused and compiled kernels have no forward derivative, nor has SiLU a second one under no_grad."""
    with (
        torch.enable_grad(),
        sdpa_kernel(SDPBackend.MATH),
        torch.compiler.set_stance("force_eager"),
        torch.jit.optimized_execution(False),
        reference_kernels(),
    ):
        yield


@contextmanager
def _refusing_failures(point: Tensor) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, IndexError) as error:
        cause = str(error).partition("\n")[0]
        raise GeomattnError(
            f"function failed under torch.func on a point of shape {tuple(point.shape)} on "
            f"{point.device}: {cause.rstrip('.')}. It must take one point, stay in PyTorch operations "
            "with forward derivatives, and draw no random numbers: call .eval() on modules."
        ) from error


def _with_orders(jet: Callable, orders: int) -> Callable:
    """A function that gives a tuple, with as many more derivatives of the tuple's last part."""

    def highest_and_all(point: Tensor) -> tuple:
        parts = jet(point)
        return parts[-1], parts

    def higher(point: Tensor) -> tuple[Tensor, ...]:
        derivative, parts = jacfwd(highest_and_all, has_aux=True)(point)
        return (*parts, derivative)

    return _with_orders(higher, orders - 1) if orders else jet


class _Kernels(Jittering):
    """Sees every kernel under `torch.func`, and refuses the faulty ones."""

    def __torch_dispatch__(
        self, func: torch._ops.OpOverload, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        refuse_if_wrong(func.overloadpacket.__name__, args)
        return super().__torch_dispatch__(func, types, args, kwargs)


class _StoredZeros(TorchDispatchMode):
    """Forward mode keeps a derivative of zero in a tensor with no memory, which no write can go into."""

    def __torch_dispatch__(
        self, func: torch._ops.OpOverload, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        stored = torch.ops.aten.zeros.default if func is torch.ops.aten._efficientzerotensor.default else func
        with torch._C.DisableTorchFunction():
            return stored(*args, **kwargs or {})


def _allowing_writes(jet: Callable, *args: Tensor) -> tuple[Tensor, ...]:
    """Stored zeros come second: they cost time, and give NaN where they meet a mask's infinity."""
    try:
        return jet(*args)
    except RuntimeError as error:
        if "ZeroTensors are immutable" not in str(error):
            raise
    with _StoredZeros():
        return jet(*args)
