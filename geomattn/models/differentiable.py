"""Curvature as a term of a loss: a tensor that carries gradients to a function's weights and points."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from numbers import Real
from typing import TYPE_CHECKING, overload

from numpy.typing import ArrayLike

from geomattn.arrays import as_floats
from geomattn.errors import GeomattnError, SingularPointWarning, import_extra, suggestion

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "models")

from geomattn.models.function import MAX_COORDINATES
from geomattn.models.function_jets import jets
from geomattn.models.runtime import survive_fork
from geomattn.models.torch_curvature import Bending, bending

__all__ = ["curvature"]

Function = Callable[[torch.Tensor], torch.Tensor]

# Each name, and its attribute of `Bending`.
_QUANTITIES = {
    "scalar_curvature": "scalar",
    "second_form_squared": "second_form_squared",
    "area_element": "area_element",
}


@overload
def curvature(
    function: Function,
    points: ArrayLike | torch.Tensor,
    quantity: str = ...,
    *,
    directions: ArrayLike | torch.Tensor | None = ...,
    degenerate: float | None = ...,
) -> torch.Tensor: ...
@overload
def curvature(
    function: Function,
    points: ArrayLike | torch.Tensor,
    quantity: list[str] | tuple[str, ...],
    *,
    directions: ArrayLike | torch.Tensor | None = ...,
    degenerate: float | None = ...,
) -> tuple[torch.Tensor, ...]: ...
def curvature(
    function: Function,
    points: ArrayLike | torch.Tensor,
    quantity: str | Sequence[str] = "scalar_curvature",
    *,
    directions: ArrayLike | torch.Tensor | None = None,
    degenerate: float | None = None,
) -> torch.Tensor | tuple[torch.Tensor, ...]:
    r"""The curvature of the image of a PyTorch function, with gradients to its weights and to the points.

    With $J$ the Jacobian, $g = J^\top J$, and $II$ the normal part of the second derivatives in an
    orthonormal frame, $R = \|\operatorname{tr} II\|^2 - \|II\|^2$.

    The arithmetic is the function's own, and its rounding is not checked. For a value to report, use
    `function_geometry`.

    Parameters
    ----------
    function : callable or torch.nn.Module
        From one point, of shape (n,), to a real tensor of any shape, which is read as a vector.
    points : Tensor or array_like, shape (..., n)
        Anything but a floating-point tensor takes the type and device of a module's weights, or else
        PyTorch's defaults.
    quantity : str, or a list or tuple of them
        "scalar_curvature" is $R$, "second_form_squared" is $\|II\|^2$ and "area_element" is
        $\sqrt{\det g}$. Several cost no more than one.
    directions : Tensor or array_like, shape (k, n) or (..., k, n), optional
        Measure the slice $t \mapsto f(x + t D)$ through each point $x$. By default every coordinate moves.
        At most 32 may.
    degenerate : float, optional
        The value at a point where the metric is singular to rounding, or something is not finite. Such a
        point adds nothing to any gradient. By default it gets 0, with a `SingularPointWarning`.

    Returns
    -------
    Tensor of shape (...), or a tuple with one for each quantity
        On the device and in the type of the points.

    Examples
    --------
    The saddle $z = a u v$ has $R = -2 a^2$ at the origin.

    >>> import torch
    >>> a = torch.tensor(3.0, requires_grad=True)
    >>> R = curvature(lambda x: torch.stack([x[0], x[1], a * x[0] * x[1]]), torch.zeros(2))
    >>> R.backward()
    >>> R.item(), a.grad.item()
    (-18.0, -12.0)
    """
    names = _names(quantity)
    if not callable(function):
        raise GeomattnError(
            f"function must be callable, got {type(function).__name__}. Pass it before points."
        )
    if isinstance(degenerate, bool) or not isinstance(degenerate, Real | None):
        raise GeomattnError(f"degenerate is {degenerate!r}; expected a number, such as 0 or math.nan.")
    survive_fork()
    weights = function.parameters() if isinstance(function, torch.nn.Module) else ()
    located = _as_tensor("points", points, next((w for w in weights if w.is_floating_point()), None))
    steps = _directions(directions, located)
    rows = located.reshape(-1, located.shape[-1])

    values, regular = _measured(function, rows, steps, names)
    if not regular.is_meta and not regular.all():
        if degenerate is None:
            warnings.warn(
                "some points are degenerate, so they get the value 0 and no gradient. To accept that, pass "
                "degenerate=0; to find them, pass degenerate=math.nan.",
                SingularPointWarning,
                stacklevel=2,
            )
        # An empty sum keeps backward() working even if no point is regular.
        blank = rows[:, :0].sum(1, keepdim=True) + rows.new_full((len(names),), float(degenerate or 0))
        values = blank.requires_grad_() if values.requires_grad else blank
        if regular.any():
            # Masking would not do: on the way back, 0 times an infinite derivative is NaN in every weight.
            values = values.index_put(
                (regular,), _measured(function, rows[regular], steps[regular], names)[0]
            )
    columns = values.reshape(*located.shape[:-1], len(names)).unbind(-1)
    return columns[0] if isinstance(quantity, str) else columns


def _measured(
    function: Function, points: torch.Tensor, directions: torch.Tensor, names: Sequence[str]
) -> tuple[torch.Tensor, torch.Tensor]:
    """A column for each quantity, and whether each point is regular."""
    value, first, second = jets(function, points, directions)
    moving, outputs = first.shape[1:]
    if outputs < moving:
        raise GeomattnError(
            f"function has {outputs} outputs for {moving} coordinates, so its metric is singular everywhere. "
            "Return more, or pass fewer directions."
        )
    device = points.device.type
    working = torch.promote_types(first.dtype, torch.float32)  # QR has no half types.
    with torch.autocast(device, enabled=False) if torch.amp.is_autocast_available(device) else nullcontext():
        found = bending(first.to(working), second.to(working))
    values = torch.stack([getattr(found, _QUANTITIES[name]) for name in names], 1).to(points.dtype)
    with torch.no_grad():
        finite = value.isfinite().all(1) & values.isfinite().all(1)
        return values, finite & _invertible(found, torch.finfo(first.dtype).eps)


def _invertible(found: Bending, rounding: float) -> torch.Tensor:
    """Whether the metric has an inverse in this precision, and one that leaves the gradient room to grow."""
    precision = torch.finfo(found.triangle.dtype)
    stretches = torch.linalg.svdvals(found.triangle.nan_to_num(0.0, 0.0, 0.0))
    most, least = stretches[:, 0], stretches[:, -1]
    gradient = (torch.linalg.vector_norm(found.second, dim=(1, 2, 3)) ** 2 + least**-2) / least
    resolved = least > max(math.sqrt(precision.eps), 2 * rounding) * most
    return resolved & (gradient < precision.max * precision.eps)


def _names(quantity: object) -> list[str]:
    names = list(quantity) if isinstance(quantity, list | tuple) and quantity else [quantity]
    for name in names:
        if not isinstance(name, str) or name not in _QUANTITIES:
            raise GeomattnError(f"there is no quantity {name!r}. {suggestion(name, _QUANTITIES)}")
    return list(map(str, names))


def _as_tensor(name: str, array: ArrayLike | torch.Tensor, like: torch.Tensor | None) -> torch.Tensor:
    if isinstance(array, torch.Tensor) and array.is_floating_point():
        return array
    if like is None:
        like = torch.empty(0, device=array.device if isinstance(array, torch.Tensor) else None)
    return like.new_tensor(as_floats(name, array).copy())


def _directions(directions: ArrayLike | torch.Tensor | None, points: torch.Tensor) -> torch.Tensor:
    """Shape (points, k, n)."""
    if not points.ndim or not points.numel():
        raise GeomattnError(f"points has shape {tuple(points.shape)}; expected (..., n), and not empty.")
    *batch, size = points.shape
    given = None if directions is None else _as_tensor("directions", directions, points).to(points)
    shape = (size, size) if given is None else tuple(given.shape)
    if len(shape) < 2 or shape[-1] != size or not shape[-2] or list(shape[:-2]) not in ([], batch):
        raise GeomattnError(
            f"directions has shape {shape}; expected (k, {size}), or one such matrix for each point."
        )
    if shape[-2] > MAX_COORDINATES:
        raise GeomattnError(
            f"{shape[-2]} coordinates would move; the limit is {MAX_COORDINATES}. "
            f"Choose a plane through each point with directions, of shape (2, {size})."
        )
    steps = torch.eye(size, dtype=points.dtype, device=points.device) if given is None else given
    return steps.expand(*batch, *shape[-2:]).reshape(-1, *shape[-2:])
