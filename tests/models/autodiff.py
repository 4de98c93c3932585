"""The reference: forward-mode autodiff through the model's own modules, sharing no code with the scan."""

import copy
import re
from contextlib import suppress

import numpy as np
import torch
from torch.func import jacfwd
from torch.overrides import TorchFunctionMode

PROJECTION = re.compile(r"(?i:attn|attention)\.(c_proj|o_proj|out_proj|output\.dense|dense|out_lin|o|Wo)$")


class Reference(TorchFunctionMode):
    """Turns the modules' casts to float32 into float64, and holds the first call of ``frozen`` still."""

    def __init__(self, frozen=None):
        super().__init__()
        self.frozen = frozen

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.float:
            function = torch.Tensor.double
        args = [torch.float64 if value is torch.float32 else value for value in args]
        args = [value.double() if getattr(value, "dtype", None) is torch.float32 else value for value in args]
        kwargs = {k: torch.float64 if v is torch.float32 else v for k, v in (kwargs or {}).items()}
        if function is torch.full and isinstance(args[-1], float):
            kwargs["dtype"] = torch.float64
        if function is torch.nn.functional.layer_norm:
            with self:
                return layer_norm(*args, **kwargs)
        result = function(*args, **kwargs)
        if getattr(function, "__name__", "") == self.frozen:
            self.frozen, result = None, result.detach()
        return result


def layer_norm(x, shape, weight=None, bias=None, eps=1e-5):
    """Spelled out, since nested jacfwd is wrong on the fused kernel."""
    centred = x - x.mean(-1, keepdim=True)
    normed = centred * (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
    return normed * (1 if weight is None else weight) + (0 if bias is None else bias)


def in_float64(model):
    model = copy.deepcopy(model).double().eval().requires_grad_(False)
    model.set_attn_implementation("eager")
    model.set_experts_implementation("eager")
    return model


class _ReachedError(Exception):
    pass


def call_of(module, run, frozen=None):
    """The arguments with which ``run`` first calls ``module``."""
    calls = []

    def stop(_, *call):
        calls.append(call)
        raise _ReachedError

    with module.register_forward_pre_hook(stop, with_kwargs=True), suppress(_ReachedError), Reference(frozen):
        run()
    return calls[0]


class LayerReference:
    """One layer of a model from `in_float64`, on token ids or on the arguments of its forward method."""

    def __init__(self, model, given, layer):
        body = getattr(model.base_model, "language_model", model.base_model)
        body = body.encoder if model.config.is_encoder_decoder else body
        body = model if "pixel_values" in given else body
        path = next(p for p, _ in body.named_modules() if PROJECTION.search(p) and _block(p)[2] == str(layer))
        self.block, self.projection = body.get_submodule(_block(path)[1]), body.get_submodule(path)
        arguments = given if isinstance(given, dict) else {"input_ids": torch.tensor([given])}
        body.config.use_cache = False
        (inputs, *self.args), self.kwargs = call_of(self.block, lambda: body(**arguments))
        self.inputs, self.heads = inputs[0], body.config.num_attention_heads
        weight = self.projection.weight
        weight = weight.T if isinstance(self.projection, torch.nn.Linear) else weight
        if hasattr(self.block, "layer_scale1"):
            weight = weight * self.block.layer_scale1.lambda1
        self.output = weight.unflatten(0, (self.heads, -1))

    def writes(self, point, place, directions, frozen=None, projected=True):
        """What each head writes at the token where ``place`` is 1, with that token moved by ``point``."""
        moved = self.inputs + place[:, None] * (point @ directions)
        frozen = {"pattern": "softmax", "gate": "sigmoid", "norm": "rsqrt"}.get(frozen)
        args, _ = call_of(self.projection, lambda: self.block(moved[None], *self.args, **self.kwargs), frozen)
        heads = (place @ args[0].flatten(0, -2)).unflatten(0, (self.heads, -1))
        return torch.einsum("hd,hdw->hw", heads, self.output) if projected else heads

    def jets(self, directions, tokens=None, *, frozen=None, projected=True):
        """Jacobians (heads, tokens, outputs, k) and Hessians (heads, tokens, outputs, k, k)."""
        directions = torch.as_tensor(directions)
        places = torch.eye(len(self.inputs), dtype=torch.float64)[tokens or slice(None)]

        def twice(point, place):
            jacobian = jacfwd(self.writes)(point, place, directions, frozen, projected)
            return jacobian, jacobian

        both = torch.vmap(jacfwd(twice, has_aux=True), in_dims=(None, 0), out_dims=1)
        hessian, jacobian = both(directions.new_zeros(len(directions)), places)
        return jacobian.numpy(), hessian.numpy()

    def curvature(self, directions, tokens=None, **options):
        return gauss_curvature(*self.jets(directions, tokens, **options))


def _block(path):
    return re.match(r"(.*?(\d+))\.", path)


def gauss_curvature(jacobian, hessian):
    """g^ac g^bd R_abcd in the coordinates given, in extended precision where the platform has it."""
    jacobian, hessian = jacobian.astype(np.longdouble), hessian.astype(np.longdouble)
    metric = np.einsum("...ia,...ib->...ab", jacobian, jacobian)
    inverse = np.linalg.pinv(metric.astype(float), hermitian=True).astype(np.longdouble)
    for _ in range(2):
        inverse = 2 * inverse - inverse @ metric @ inverse
    christoffel = np.einsum(
        "...cd,...dab->...cab", inverse, np.einsum("...id,...iab->...dab", jacobian, hessian)
    )
    form = hessian - np.einsum("...ic,...cab->...iab", jacobian, christoffel)
    riemann = np.einsum("...iac,...ibd->...abcd", form, form)
    riemann = riemann - riemann.swapaxes(-1, -2)
    return np.einsum("...ac,...bd,...abcd->...", inverse, inverse, riemann).astype(float)
