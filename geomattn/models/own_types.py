"""Constants that follow a tensor's type, kept at their values while the arithmetic runs in another type.

A tensor's *own type* is the one that it has in a plain call of the function. The default ε of an RMS norm,
and any ``torch.finfo(x.dtype).eps``, belong to the function, and would be another number in float64.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary

from geomattn.errors import GeomattnError
from geomattn.models.nested import tensors_in
from geomattn.models.precision import CASTS, Precision, is_inexact, writes_in_place
from geomattn.models.substitutes import SUBSTITUTES, WITH_TYPE

_BLOCK = 2**21  # entries of a weight


class WeightTypes(Precision):
    """Notes the type of the weights that a function uses, which is the type that it expects of a point."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__(dtype, SUBSTITUTES)
        self._of_parameters: torch.dtype | None = None
        self._of_others: torch.dtype | None = None

    @property
    def found(self) -> torch.dtype | None:
        """The type of the first parameter, or else of the first tensor that had to be converted."""
        return self._of_parameters or self._of_others

    def _call(self, func: Callable, args: tuple, kwargs: dict[str, object]) -> object:
        unseen = () if self._of_parameters else tensors_in((*args, *kwargs.values()))
        for tensor in filter(is_inexact, unseen):
            dtype = tensor.dtype.to_real()
            if isinstance(tensor, torch.nn.Parameter):
                self._of_parameters = self._of_parameters or dtype
            elif dtype != self._dtype:
                self._of_others = self._of_others or dtype
        return super()._call(func, args, kwargs)


class OwnTypes(WeightTypes):
    """Follows each tensor's own type through the function, and lets the function see only that.

    A tensor of unknown origin, such as the point, counts as ``point_type``.
    """

    def __init__(self, dtype: torch.dtype, point_type: torch.dtype) -> None:
        super().__init__(dtype)
        self._point_type = point_type
        self._own = WeakTensorKeyDictionary()

    def _reported_type(self, tensor: Tensor) -> torch.dtype:
        own = self._own_type(tensor)
        return own.to_complex() if tensor.is_complex() else own

    def _call(self, func: Callable, args: tuple, kwargs: dict[str, object]) -> object:
        own = self._result_type(func, (*args, *kwargs.values()))
        self._refuse_bitwise(func, (*args, *kwargs.values()), own)
        if own and func in WITH_TYPE:
            func = partial(WITH_TYPE[func], own)
        if func is functional.linear and len(args) > 1 and args[1].ndim == 2 and args[1].numel() > 2 * _BLOCK:
            result = self._linear_in_blocks(args[0], args[1], *args[2:], *kwargs.values())
        else:
            result = super()._call(func, args, kwargs)
        if own is None or writes_in_place(func):
            return result
        if func is torch.result_type:
            return own.to_complex() if isinstance(result, torch.dtype) and result.is_complex else own
        if args and result is args[0] and is_inexact(result) and self._own_type(result) != own:
            result = result.view_as(result)  # A cast that had nothing to do must not relabel its input.
        for tensor in filter(is_inexact, tensors_in(result)):
            self._own[tensor] = own
        return result

    def _linear_in_blocks(self, input: Tensor, weight: Tensor, bias: object = None) -> object:
        """A matrix as large as a vocabulary's takes less time, and far less memory, converted in parts."""
        call = super()._call
        blocks = weight.split(max(1, _BLOCK // weight.shape[1]))
        products = [call(functional.linear, (input, block), {}) for block in blocks]
        product = call(torch.cat, (products, -1), {})
        return product if bias is None else call(torch.add, (product, bias), {})

    def _converted_result(
        self, func: Callable, args: tuple, kwargs: dict[str, object], result: Tensor
    ) -> Tensor:
        converted = super()._converted_result(func, args, kwargs, result)
        if not any(map(is_inexact, tensors_in((*args, *kwargs.values())))):  # PyTorch chose the type
            self._own[converted] = result.dtype.to_real()
        return converted

    def _refuse_bitwise(self, func: Callable, arguments: tuple, own: torch.dtype | None) -> None:
        """The bits of a number mean something else once it is held in another type."""
        name = getattr(func, "__name__", "").partition(".")[0].rstrip("_")
        if name == "view" and isinstance(arguments[-1], torch.dtype):
            before = self._own_type(arguments[0]) if is_inexact(arguments[0]) else arguments[0].dtype
            after = arguments[-1].to_real()
            types = set() if before == after else {before, after}
        else:
            types = {own} if name == "nextafter" else set()
        if changed := sorted(str(dtype) for dtype in types if is_inexact(dtype) and dtype != self._dtype):
            raise GeomattnError(
                f"function applies {name} to the bits of {changed[0]} numbers, but the arithmetic is in "
                f"{self._dtype}. Compute that tensor outside the function."
            )

    def _own_type(self, tensor: Tensor) -> torch.dtype:
        dtype = tensor.dtype.to_real()
        if isinstance(tensor, torch.nn.Parameter) or dtype != self._dtype:
            return dtype
        return self._own.get(tensor, self._point_type)

    def _result_type(self, func: Callable, arguments: tuple) -> torch.dtype | None:
        """PyTorch's rule: a type that is named, or else the widest, in which scalars give way to arrays."""
        for named in (CASTS.get(func), *arguments):
            if isinstance(named, torch.dtype) and is_inexact(named):
                return named.to_real()
        tensors = list(filter(is_inexact, tensors_in(arguments)))
        if func in (Tensor.to, Tensor.type_as):
            tensors = tensors[-1:]
        deciding = [tensor for tensor in tensors if tensor.ndim] or tensors
        return reduce(torch.promote_types, map(self._own_type, deciding)) if deciding else None
