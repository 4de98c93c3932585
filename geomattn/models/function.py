"""The metric and intrinsic curvature of any PyTorch function of a few coordinates."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from geomattn.arrays import require_count, require_shapes
from geomattn.errors import GeomattnError, import_extra
from geomattn.numeric.accuracy import allowed_error
from geomattn.progress import progress as shown

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "models")

from geomattn.arrays import as_floats
from geomattn.models.function_jets import Derivatives, Samples
from geomattn.models.runtime import survive_fork
from geomattn.models.torch_curvature import bending, over_planes

__all__ = ["FunctionGeometry", "function_geometry"]

MAX_COORDINATES = 32
_TOLERANCES = {torch.float64: 1e-6, torch.float32: 1e-2}
_REASONS = np.array(["", "not finite", "not smooth", "degenerate metric", "rounding"])


@dataclass(frozen=True, eq=False)
class FunctionGeometry:
    """What `function_geometry` found. The tensors are on the function's device, and carry no gradient.

    Attributes
    ----------
    metric : Tensor, shape (..., n, n)
        g = JᵀJ. NaN where it is not known to the tolerance.
    rank : Tensor, shape (...)
        How many directions move the output by more than rounding does; 0 where J is unknown.
    condition : Tensor, shape (...)
        The metric's largest eigenvalue over its smallest: infinite where the rank is below n, and NaN
        where the metric is.
    scalar_curvature : Tensor, shape (...)
        R, which is 2K on a surface. NaN where ``reason`` is not empty.
    error : Tensor, shape (...)
        An estimate of the absolute rounding error of R.
    reason : ndarray of str, shape (...)
        Empty, or why R is NaN: "not finite", "not smooth", "degenerate metric" or "rounding".

    Examples
    --------
    >>> import torch
    >>> line = function_geometry(lambda x: x.sum() * torch.ones(3), [0.0, 0.0])
    >>> line.rank.item(), line.scalar_curvature.item(), line.reason.item()
    (1, nan, 'degenerate metric')
    """

    metric: torch.Tensor
    rank: torch.Tensor
    condition: torch.Tensor
    scalar_curvature: torch.Tensor
    error: torch.Tensor
    reason: np.ndarray


def function_geometry(
    function: Callable[[torch.Tensor], torch.Tensor],
    points: ArrayLike | torch.Tensor,
    *,
    dtype: torch.dtype = torch.float64,
    tolerance: float | None = None,
    chunk_size: int = 32,
    progress: bool = True,
) -> FunctionGeometry:
    r"""The metric and scalar curvature of the image of a PyTorch function.

    With $J$ the Jacobian and $II$ the normal part of the second derivatives in an orthonormal frame,
    $g = J^\top J$ and, by the Gauss equation, $R = \|\operatorname{tr} II\|^2 - \|II\|^2$. Derivatives
    come from forward-mode autodiff.

    No gradient flows from the result to the weights or the points, so as a term of a loss it trains nothing:
    for that, use `curvature`.

    Parameters
    ----------
    function : callable or torch.nn.Module
        From one point, of shape (n,), to a real tensor of any shape, which is read as a vector μ.
    points : array_like or Tensor, shape (..., n)
        With n at most 32. The work runs on a module's device, or else on that of ``points``.
    dtype : torch.float64 or torch.float32
        The precision of the arithmetic, whatever that of the weights, which are left as they are.
        Constants that follow a type, such as the default ε of an RMS norm, keep the function's own values.
    tolerance : float, optional
        R is given where its estimated error is at most ``tolerance`` · max(|R|, 1/ℓ²), with
        ℓ² = max(1, ‖g‖, ‖μ‖²). The default is 1e-6 in float64 and 1e-2 in float32.
    chunk_size : int
        How many points are evaluated together. Lower it to save memory; raise it for a cheap function.
    progress : bool
        Show a progress bar on a terminal or in a notebook, if the work is slow.

    Returns
    -------
    FunctionGeometry

    Examples
    --------
    >>> import torch
    >>> saddle = lambda x: torch.stack([x[0], x[1], x[0] * x[1]])
    >>> function_geometry(saddle, [[0, 0], [1, 0]]).scalar_curvature
    tensor([-2.0000, -0.5000], dtype=torch.float64)
    """
    check_options(dtype, tolerance, chunk_size)
    if not callable(function):
        raise GeomattnError(
            f"function must be callable, got {type(function).__name__}. Pass it before points."
        )
    device = points.device if isinstance(points, torch.Tensor) else torch.get_default_device()
    given_type = points.dtype if isinstance(points, torch.Tensor) and points.is_floating_point() else dtype
    likely_type = torch.get_default_dtype()
    if isinstance(function, torch.nn.Module):
        for weight in itertools.islice(itertools.chain(function.parameters(), function.buffers()), 1):
            device, likely_type = weight.device, weight.dtype if weight.is_floating_point() else likely_type
    derivatives = Derivatives(function, given_type, likely_type)
    return measure(derivatives, as_points(points, device, dtype), tolerance, chunk_size, progress)[0]


def measure(
    derivatives: Derivatives,
    points: torch.Tensor,
    tolerance: float | None,
    chunk_size: int,
    progress: bool,
    maps: int | None = None,
) -> tuple[FunctionGeometry, torch.Tensor]:
    """The geometry at ``points``, and the function's value at the first of them.

    If the value is that of several ``maps``, end to end, each field gets a first axis for them.
    """
    limit = _TOLERANCES[points.dtype] if tolerance is None else tolerance
    survive_fork()
    found, value = [], None
    with torch.inference_mode(False):
        chunks = points.reshape(-1, points.shape[-1]).clone().split(int(chunk_size))
        for chunk in shown(chunks, "Measuring points") if progress else chunks:
            samples, smooth = _sampled(derivatives, chunk, maps or 1)
            value = samples.values[0, : maps or 1] if value is None else value
            found.append(_geometry(samples, smooth, limit))
    shape = (*([maps] if maps else []), *points.shape[:-1])
    metric, rank, condition, curvature, error, codes = (
        column.unflatten(0, (-1, maps or 1)).transpose(0, 1).reshape(shape + column.shape[1:])
        for column in map(torch.cat, zip(*found))
    )
    reason = np.asarray(_REASONS[codes.cpu().numpy()])
    assert value is not None
    return FunctionGeometry(metric, rank, condition, curvature, error, reason), value


def _sampled(derivatives: Derivatives, points: torch.Tensor, maps: int) -> tuple[Samples, torch.Tensor]:
    """The samples of each map at each point, with the two on one axis, and whether the map is smooth there.

    The step that suits the test of smoothness depends on the derivatives. So that one pass will mostly do,
    the longest step is tried first, with no more slack than the right one would get.
    """
    epsilon = torch.finfo(points.dtype).eps
    # Irrational ratios keep the step off the axes and diagonals, where kinks tend to lie.
    direction = torch.arange(1, points.shape[1] + 1, dtype=points.dtype, device=points.device).cos()
    shortest = epsilon**0.5 * _largest(points)
    tried = shortest.clamp(min=1)
    passed = torch.zeros(len(points) * maps, dtype=torch.bool, device=points.device)
    for _ in range(2):
        step = epsilon ** (1 / 3) * tried[:, None] * direction
        ends = torch.stack([points + step, points - step])
        parts = derivatives.around(points, ends)
        samples = Samples(*(part.unflatten(2, (maps, -1)).flatten(1, 2) for part in parts))
        slope, bend = _largest(samples.jacobians[0]), _largest(samples.hessians[0])
        reach = torch.fmin(slope / bend, torch.ones_like(slope)).maximum(shortest.repeat_interleave(maps))
        chord = (ends[0] - ends[1]).repeat_interleave(maps, 0)
        share = (reach / tried.repeat_interleave(maps)).clamp(max=1)
        # Where J vanishes there is no scale to compare with, and the rank has the last word.
        passed |= _matches_differences(samples, chord, reach, share) | (slope == 0)
        if (passed | (share == 1)).all():
            break
        tried = reach.where(~passed, tried.repeat_interleave(maps)).view(-1, maps).amin(1)
    return samples, passed


def _geometry(samples: Samples, smooth: torch.Tensor, tolerance: float) -> tuple[torch.Tensor, ...]:
    """The fields of `FunctionGeometry` for one chunk, with each reason as an index into ``_REASONS``."""
    values, jacobians, hessians = samples[:3]
    finite = torch.cat([part.flatten(2) for part in (values, jacobians, hessians)], 2)
    finite = finite.isfinite().all(2).all(0)
    jacobians = jacobians.where(finite[:, None, None], 0)

    metrics = jacobians.mT @ jacobians
    lengths = metrics[0].diagonal(dim1=1, dim2=2).sqrt()
    resolved = (_spread(metrics) <= tolerance * lengths[:, :, None] * lengths[:, None]).all(2).all(1)
    metric_known = finite & smooth & resolved
    rank = _rank(jacobians).where(smooth, 0)
    full_rank = rank == jacobians.shape[-1]
    stretches = torch.linalg.svdvals(jacobians[0])
    condition = ((stretches[:, 0] / stretches[:, -1]) ** 2).where(full_rank, math.inf)

    curvatures, roundings = _scalar_curvature(jacobians, hessians)
    curvature, error = curvatures[0], _spread(curvatures) + roundings[0]
    squared_length = torch.maximum(stretches[:, 0] ** 2, values[0].square().sum(1)).clamp(min=1)
    allowed = allowed_error(curvature.abs(), 1 / squared_length, tolerance, torch.maximum)
    accurate = resolved & (error <= allowed)
    passed = torch.stack([finite, smooth, full_rank, accurate & error.isfinite()])
    known = passed.all(0)
    return (
        metrics[0].where(metric_known[:, None, None], math.nan),
        rank,
        condition.where(metric_known, math.nan),
        curvature.where(curvature.abs() > error, 0).where(known, math.nan),
        error.where(known, math.nan),
        (1 + passed.int().argmin(0)).where(~known, 0),
    )


def _scalar_curvature(jacobian: torch.Tensor, hessian: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """R by the Gauss equation in an orthonormal frame, and the rounding error of this step alone."""
    outputs, coordinates = jacobian.shape[-2:]
    if outputs <= coordinates:
        return (jacobian.new_zeros(jacobian.shape[:-2]),) * 2
    found = bending(jacobian.mT, hessian.movedim(-3, -1))
    slack = 8 * torch.finfo(jacobian.dtype).eps * found.second.norm(dim=-1)
    bends = found.form.norm(dim=-1) + slack
    products = bends.diagonal(0, -2, -1)[..., :, None] * slack.diagonal(0, -2, -1)[..., None, :]
    return found.scalar, over_planes(products + bends * slack)


def _spread(runs: torch.Tensor) -> torch.Tensor:
    return (runs[1:] - runs[0]).abs().amax(0)


def _rank(jacobians: torch.Tensor) -> torch.Tensor:
    """Each column is measured in units of its own noise, so the coordinates' units do not matter."""
    precision = torch.finfo(jacobians.dtype)
    noise = torch.maximum(_spread(jacobians), precision.eps * jacobians[0].abs()).amax(1, keepdim=True)
    signal = torch.linalg.svdvals(jacobians[0] / noise.clamp(min=precision.tiny))
    return (signal > 4 * math.sqrt(jacobians[0, 0].numel())).sum(1)


def _largest(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.flatten(1).abs().amax(1)


def _matches_differences(
    samples: Samples, chord: torch.Tensor, reach: torch.Tensor, share: torch.Tensor
) -> torch.Tensor:
    """Whether autodiff predicts how μ and J change along ``chord``, with the slack due to a ``share`` of it.

    It does not at a kink, past a ``detach``, or where a derivative rule is wrong.
    """
    values, jacobians, hessians, (value_ahead, value_behind), (jacobian_ahead, jacobian_behind) = samples
    epsilon = torch.finfo(chord.dtype).eps
    slack = 20 * epsilon ** (1 / 3) * _largest(chord) * share

    def matches(
        change: torch.Tensor, rate: torch.Tensor, scale: torch.Tensor, runs: torch.Tensor
    ) -> torch.Tensor:
        predicted = torch.einsum("p...a,pa->p...", rate, chord)
        rounding = _largest(_spread(runs)) + epsilon * _largest(runs[0])
        return _largest(change - predicted) <= slack * scale + 10 * rounding

    simpson = (jacobian_ahead + 4 * jacobians[0] + jacobian_behind) / 6
    bend = torch.fmax(_largest(hessians[0]), _largest(jacobians[0]) / reach)
    first = matches(value_ahead - value_behind, simpson, _largest(simpson), values)
    return first & matches(jacobian_ahead - jacobian_behind, hessians[0], bend, jacobians)


def check_options(dtype: object, tolerance: object, chunk_size: object) -> None:
    if not isinstance(dtype, torch.dtype) or dtype not in _TOLERANCES:
        raise GeomattnError(f"dtype must be torch.float64 or torch.float32, got {dtype!r}.")
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 < float(tolerance) <= 0.1):
        raise GeomattnError(f"tolerance must be a number above 0 and at most 0.1, got {tolerance!r}.")
    require_count("chunk_size", chunk_size)


def as_points(points: ArrayLike | torch.Tensor, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    if device.type == "mps" and dtype == torch.float64:
        raise GeomattnError("the mps device has no float64. Pass dtype=torch.float32, or move to the CPU.")
    array = as_floats("points", points)
    require_shapes(points=(array, "n"))
    if array.shape[-1] > MAX_COORDINATES:
        raise GeomattnError(
            f"points have {array.shape[-1]} coordinates; the limit is {MAX_COORDINATES}. "
            "Take a slice: lambda x: function(origin + x @ directions)."
        )
    return torch.tensor(array.copy(), dtype=dtype, device=device)
