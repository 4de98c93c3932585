"""Derivatives of a user's PyTorch function, in a chosen precision and, on request, with coarser rounding."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch.func import jacfwd, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from geomattn.errors import GeomattnError
from geomattn.models.own_types import OwnTypes, WeightTypes
from geomattn.models.precision import Precision, is_inexact
from geomattn.models.runtime import reference_kernels
from geomattn.models.substitutes import refuse_if_wrong

JITTER = 16  # in machine epsilons; true rounding is at most a half


class Derivatives:
    """The value and derivatives of ``function`` at a batch of points, in the points' dtype.

    The function is called once at ``sample``, to see the type of its weights. If it has none, it is taken
    to be written for ``given_type``.
    """

    def __init__(
        self, function: Callable[[torch.Tensor], torch.Tensor], sample: torch.Tensor, given_type: torch.dtype
    ) -> None:
        self._function = function
        self._batches = True
        weights = WeightTypes(sample.dtype)
        with _plain_kernels(), _refusing_failures(sample):
            # Under jacfwd, which refuses random numbers before any is drawn; the step enters only at the end.
            jacfwd(lambda step: step * _evaluated(function, sample, weights))(sample.new_ones(1))
        self._point_type = weights.found or given_type

    def at(self, points: torch.Tensor, order: int, *, jitter: bool = False) -> list[torch.Tensor]:
        """Shapes (..., m), (..., m, n) and so on. ``jitter`` adds a random error to each operation."""
        jet = self._value
        for _ in range(order):
            jet = _one_order_higher(jet)
        rounding = _Jitter() if jitter else nullcontext()
        with _plain_kernels(), rounding:
            parts = self._over_points(jet, points.flatten(0, -2) * 1)  # the product jitters the points too
        return [part.detach().unflatten(0, points.shape[:-1]) for part in parts]

    def _over_points(self, jet: Callable, points: torch.Tensor) -> list[torch.Tensor]:
        if self._batches:
            try:
                return list(vmap(jet)(points))
            except (RuntimeError, IndexError):  # a branch on the point's value works one point at a time
                self._batches = False
        with _refusing_failures(points[0]):
            return [torch.stack(parts) for parts in zip(*(jet(point.clone()) for point in points))]

    def _value(self, point: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return (_evaluated(self._function, point, OwnTypes(point.dtype, self._point_type)),)


def _evaluated(function: Callable, point: torch.Tensor, precision: Precision) -> torch.Tensor:
    with precision:
        value = function(point.clone())
    if not isinstance(value, torch.Tensor) or not value.is_floating_point() or value.numel() == 0:
        came = type(value).__name__
        if isinstance(value, torch.Tensor):
            came = f"a {value.dtype} tensor of shape {tuple(value.shape)}"
        raise GeomattnError(
            f"function returned {came}; expected one real floating-point tensor with at least one entry. "
            "Join parts with torch.stack or torch.cat, and split complex ones with torch.view_as_real."
        )
    return value.reshape(-1).to(point.dtype)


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
def _refusing_failures(point: torch.Tensor) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, IndexError) as error:
        cause = str(error).partition("\n")[0]
        raise GeomattnError(
            f"function failed under torch.func on a point of shape {tuple(point.shape)} on "
            f"{point.device}: {cause.rstrip('.')}. It must take one point, stay in PyTorch operations "
            "with forward derivatives, and draw no random numbers: call .eval() on modules."
        ) from error


def _one_order_higher(jet: Callable) -> Callable:
    def highest_and_all(point: torch.Tensor) -> tuple:
        parts = jet(point)
        return parts[-1], parts

    def higher(point: torch.Tensor) -> tuple[torch.Tensor, ...]:
        derivative, parts = jacfwd(highest_and_all, has_aux=True)(point)
        return (*parts, derivative)

    return higher


# These select, move or count, and later steps may test their results for equality.
_EXACT = {
    "_to_copy", "_unsafe_view", "abs", "amax", "amin", "cat", "ceil", "clamp", "clamp_max", "clamp_min",
    "clone", "copy", "embedding", "fill", "floor", "full_like", "gather", "histc", "index", "index_select",
    "masked_fill", "max", "maximum", "median", "min", "minimum", "neg", "new_full", "new_ones", "ones_like",
    "relu", "round", "sgn", "sign", "stack", "trunc", "where",
}  # fmt: skip


class _Jitter(TorchDispatchMode):
    """Stochastic arithmetic: a small random relative error on the result of every operation that rounds.

    It acts below autodiff, so it reaches the 1 − s of a saturated sigmoid's derivative. Moving the input
    would not: there s rounds to the same number every time.
    """

    def __init__(self) -> None:
        super().__init__()
        self._random = random.Random(0)
        self._factors: dict[tuple, torch.Tensor] = {}

    def __torch_dispatch__(
        self,
        func: torch._ops.OpOverload,
        types: object,
        args: tuple = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        # TorchScript gets here with `Precision` still active, which must not touch autograd's own tensors.
        with torch._C.DisableTorchFunction():
            return self._jittered(func, args, kwargs or {})

    def _jittered(self, func: torch._ops.OpOverload, args: tuple, kwargs: dict[str, object]) -> object:
        name = func.overloadpacket.__name__
        refuse_if_wrong(name, args)  # This is the one place that sees every kernel.
        result = func(*args, **kwargs)
        rounds = (
            isinstance(result, torch.Tensor)
            and is_inexact(result)
            and result.layout == torch.strided
            and not result._is_zerotensor()
            and any(isinstance(argument, torch.Tensor) for argument in args)
            and not func.is_view
            and torch.Tag.inplace_view not in func.tags
            and name.rstrip("_") not in _EXACT
            # Forward mode asks this for a tangent with its primal's layout, which a copy would lose.
            and name != "_new_zeros_with_same_feature_meta"
        )
        if not rounds:
            return result
        target = result if name.endswith("_") else torch.empty_like(result)
        return torch.mul(result, self._factors_like(result), out=target)

    def _factors_like(self, result: torch.Tensor) -> torch.Tensor:
        """A random window on one pool of factors: drawing new ones would cost more than the function."""
        count, kind = result.numel(), (result.dtype, result.device)
        if len(self._factors.get(kind, ())) < 2 * count + 1:
            generator = torch.Generator().manual_seed(self._random.getrandbits(32))
            uniform = torch.rand(3 * count + 4096, generator=generator, device="cpu").to(result)
            self._factors[kind] = 1 + JITTER * torch.finfo(result.dtype).eps * (2 * uniform - 1)
        start = self._random.randrange(len(self._factors[kind]) - count)
        return self._factors[kind][start : start + count].view(result.shape)
