"""The reference: forward-mode autodiff through the model's own modules, sharing no code with the scan."""

import copy
from contextlib import contextmanager

import numpy as np
import torch
from torch.func import jacfwd
from torch.overrides import TorchFunctionMode


class Reference(TorchFunctionMode):
    """Turns the modules' casts to float32 into float64, and holds the operation ``frozen`` still."""

    def __init__(self, frozen=None):
        super().__init__()
        self.frozen = frozen

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.float:
            function = torch.Tensor.double
        args = [torch.float64 if value is torch.float32 else value for value in args]
        kwargs = {k: torch.float64 if v is torch.float32 else v for k, v in (kwargs or {}).items()}
        result = function(*args, **kwargs)
        return result.detach() if getattr(function, "__name__", "") == self.frozen else result


def parts(model, layer):
    """The norm, the attention module and the output projection of a layer."""
    body = getattr(model.base_model, "language_model", model.base_model)
    if hasattr(body, "h"):
        block = body.h[layer]
        return body, block, block.ln_1, block.attn, block.attn.c_proj
    if hasattr(body, "encoder"):
        block = body.encoder.layer[layer]
        return body, block, None, block.attention, block.attention.output.dense
    block = body.layers[layer]
    return body, block, block.input_layernorm, block.self_attn, block.self_attn.o_proj


def in_float64(model):
    model = copy.deepcopy(model).double().eval().requires_grad_(False)
    model.set_attn_implementation("eager")
    model.set_experts_implementation("eager")
    return model


@contextmanager
def _calls(module):
    calls = []
    with module.register_forward_pre_hook(lambda _, *call: calls.append(call), with_kwargs=True):
        yield calls


def _normed(norm, moved, frozen):
    if norm is None:
        return moved
    if isinstance(norm, torch.nn.LayerNorm):  # spelled out: nested jacfwd is wrong on the fused kernel
        centred = moved - moved.mean(-1, keepdim=True)
        scale = (centred.square().mean(-1, keepdim=True) + norm.eps).rsqrt()
        return centred * (scale.detach() if frozen else scale) * norm.weight + norm.bias
    with Reference("rsqrt" if frozen else None):
        return norm(moved)


class LayerReference:
    """One layer of a model from `in_float64`, on the token ids given."""

    def __init__(self, model, ids, layer):
        body, block, self.norm, self.attention, self.projection = parts(model, layer)
        with _calls(block) as entered, _calls(self.attention) as attended, Reference():
            body(input_ids=torch.tensor([ids]), use_cache=False)
        self.inputs = entered[0][0][0][0]
        args, kwargs = attended[0]
        self.args, self.kwargs = args[1:], {k: v for k, v in kwargs.items() if k != "hidden_states"}
        self.heads = body.config.num_attention_heads
        weight = self.projection.weight
        weight = weight.T if isinstance(self.projection, torch.nn.Linear) else weight
        self.output = weight.unflatten(0, (self.heads, -1))

    def writes(self, point, place, directions, frozen=None, projected=True):
        """What each head writes at the token where ``place`` is 1, with that token moved by ``point``."""
        moved = self.inputs + place[:, None] * (point @ directions)
        normed = _normed(self.norm, moved[None], frozen == "norm")
        with (
            _calls(self.projection) as calls,
            Reference({"pattern": "softmax", "gate": "sigmoid"}.get(frozen)),
        ):
            self.attention(normed, *self.args, **self.kwargs)
        heads = (place @ calls[0][0][0][0]).unflatten(0, (self.heads, -1))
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
