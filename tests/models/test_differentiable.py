"""`curvature` against closed forms, the exact engine, finite differences and reverse mode."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd import gradcheck
from torch.func import functional_call
from torch.nn import functional

import geomattn as ga
from geomattn.errors import GeomattnError, SingularPointWarning
from geomattn.models import curvature, from_torch

ALL = ("scalar_curvature", "second_form_squared", "area_element")


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def saddle(x):
    return torch.stack([x[0], x[1], x[0] * x[1]])


def network(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 4), *middle).double()


class Block(nn.Module):
    """Three tokens of width 4, all moved by a point of the plane."""

    def __init__(self, **options):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Linear(2, 12)
        self.layer = nn.TransformerEncoderLayer(4, 2, 4, 0.0, "gelu", batch_first=True, **options)

    def forward(self, x):
        future = torch.ones(3, 3, dtype=torch.bool, device=x.device).triu(1)
        return self.layer(self.embed(x).view(1, 3, 4), src_mask=future)


def test_a_sphere_and_the_derivatives_in_its_radius_and_latitude():
    radius = torch.tensor(3.0, dtype=torch.float64, requires_grad=True)
    point = torch.tensor([0.7, 0.2], dtype=torch.float64, requires_grad=True)

    def sphere(x):
        return radius * torch.stack([x[0].sin() * x[1].cos(), x[0].sin() * x[1].sin(), x[0].cos()])

    sine, cosine = math.sin(0.7), math.cos(0.7)
    expected = [(2 / 9, -4 / 27, 0, 0), (2 / 9, -4 / 27, 0, 0), (9 * sine, 6 * sine, 9 * cosine, 0)]
    for found, right in zip(curvature(sphere, point, ALL), expected):
        by_radius, by_point = torch.autograd.grad(found, (radius, point), retain_graph=True)
        assert [found.item(), by_radius.item(), *by_point.tolist()] == pytest.approx(right, abs=1e-12)


def test_a_cylinder_bends_and_is_flat():
    found = curvature(lambda x: torch.stack([2 * x[0].cos(), 2 * x[0].sin(), x[1]]), normal(3, 2), ALL)
    np.testing.assert_allclose(torch.stack(found, 1), [[0, 1 / 4, 2]] * 3, atol=1e-14)


@pytest.mark.parametrize("n", [1, 3, 4])
def test_spheres_of_other_dimensions(n):
    found = curvature(lambda x: 2 * functional.pad(x, (0, 1)).softmax(0).sqrt(), normal(2, n), ALL[:2])
    np.testing.assert_allclose(torch.stack(found, 1), [[n * (n - 1) / 4, n / 4]] * 2, atol=1e-12)


def test_a_gated_head_and_its_slope_against_the_exact_engine():
    keys, values, gate = normal(3, 2), normal(3, 4, seed=1), normal(4, 2, seed=2)

    def head(query):
        return functional.layer_norm((keys @ query).softmax(0) @ values, (4,)) * (gate @ query).sigmoid()

    exact = ga.output_manifold(from_torch(head), "u v").lambdify("scalar_curvature")
    points = (normal(3, 2, seed=3) / 2).requires_grad_()
    found = curvature(head, points)
    found.sum().backward()
    at = points.detach().numpy()
    np.testing.assert_allclose(found.detach(), exact(at), rtol=1e-8)
    slopes = [(exact(at + step) - exact(at - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(points.grad.T, slopes, rtol=1e-4)


MODULES = {
    "layer norm": lambda: network(nn.Tanh(), nn.LayerNorm(4), nn.Linear(4, 4), nn.GELU()),
    "other norms": lambda: network(nn.RMSNorm(4), nn.SiLU(), nn.Unflatten(0, (1, 4)), nn.GroupNorm(1, 4)),
    "kinks": lambda: network(nn.Softplus(), nn.Linear(4, 5), nn.LeakyReLU(0.3), nn.LogSoftmax(0)),
    "rarer operations": lambda: network(nn.Mish(), nn.Linear(4, 8), nn.GLU(), nn.LogSigmoid()),
    "pre-norm block": lambda: Block(norm_first=True).double(),
    "post-norm block in eval mode": lambda: Block().double().eval(),
}


@pytest.mark.parametrize("name", MODULES)
def test_gradcheck_in_the_points_and_every_weight(name):
    module = MODULES[name]()
    weights = dict(module.named_parameters())

    def measured(points, *values):
        given = dict(zip(weights, values))
        return torch.stack(curvature(lambda x: functional_call(module, given, x), points, ALL))

    inputs = [tensor.detach().clone().requires_grad_() for tensor in (normal(2, 2), *weights.values())]
    assert gradcheck(measured, inputs, fast_mode=True)


def test_layer_norm_agrees_with_its_formula():
    """gradcheck alone would pass a wrong value with a consistent gradient."""
    module, points = network(nn.Tanh(), nn.LayerNorm(4, eps=0.1)), normal(3, 2)

    def by_hand(x):
        hidden = module[:2](x)
        return (hidden - hidden.mean()) / (hidden.var(correction=0) + 0.1).sqrt() * module[2].weight

    found, expected = (curvature(function, points) for function in (module, by_hand))
    torch.testing.assert_close(found, expected)
    weights = module[0].weight, module[2].weight
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), weights) for each in (found, expected)))


def test_directions_slice_through_each_point():
    points, planes = normal(2, 3, 5), normal(2, 3, 2, 5, seed=1).requires_grad_()
    found = curvature(torch.sin, points, directions=planes)
    alone = curvature(lambda t: (points[1, 2] + t @ planes[1, 2]).sin(), torch.zeros(2, dtype=torch.float64))
    assert found.shape == (2, 3)
    torch.testing.assert_close(found[1, 2], alone)
    torch.testing.assert_close(found[1, 2], curvature(torch.sin, points, directions=planes[1, 2])[1, 2])
    assert gradcheck(lambda d: curvature(torch.sin, points, directions=d), [planes], fast_mode=True)


DEGENERATE = {
    "the rank falls": lambda x: torch.stack([x[0], x[0] * x[1], x[0] * x[1] ** 2]),
    "the Jacobian vanishes": lambda x: saddle(x) * x[0] ** 2,
    "an infinite slope": lambda x: torch.cat([saddle(x), x.square().sum(0, keepdim=True).sqrt()]),
    "a value that is NaN": lambda x: torch.cat([saddle(x), (x[:1] - 0.1).log()]),
    "a gradient that would overflow": lambda x: saddle(x) * (1e-120 + x[0] ** 4),
}


@pytest.mark.parametrize("name", DEGENERATE)
def test_a_degenerate_point_adds_nothing_to_the_gradient(name):
    def gradients(points, **options):
        scale = torch.tensor([1.5, 0.5], dtype=torch.float64, requires_grad=True)
        points = torch.tensor(points, dtype=torch.float64, requires_grad=True)
        found = curvature(lambda x: DEGENERATE[name](scale * x), points, **options)
        found.square().sum().backward()
        return found.detach(), scale.grad, points.grad

    expected = gradients([[1, 2], [0.5, -1]])
    with pytest.warns(SingularPointWarning, match="value 0 and no gradient"):
        values, by_scale, by_points = gradients([[1, 2], [0, 0], [0.5, -1]])
    torch.testing.assert_close((values[::2], by_scale, by_points[::2]), expected)
    assert [values[1], *by_points[1]] == [0, 0, 0]
    values, by_scale, _ = gradients([[1, 2], [0, 0], [0.5, -1]], degenerate=math.nan)
    assert values.isnan().tolist() == [False, True, False]
    torch.testing.assert_close(by_scale, expected[1])


def test_a_batch_with_no_regular_point_can_still_go_backward():
    module = network(nn.LayerNorm(4))
    found = curvature(lambda x: module(x.sum().expand(2)), normal(3, 2), degenerate=7)
    found.sum().backward()
    assert found.tolist() == [7, 7, 7]
    assert all(weight.grad is None for weight in module.parameters())


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 3e-2), (torch.bfloat16, 2e-1)]
)
def test_the_type_is_that_of_the_weights(dtype, tolerance):
    module, points = network(nn.Tanh()), [[0.5, 1], [-1, 0.25]]
    expected = curvature(module, points, "second_form_squared")
    found = curvature(module.to(dtype), points, "second_form_squared")
    found.sum().backward()
    assert (expected.dtype, found.dtype, module[0].weight.grad.dtype) == (torch.float64, dtype, dtype)
    torch.testing.assert_close(found.double(), expected, rtol=tolerance, atol=0)


def test_under_autocast():
    module, points = network(nn.Tanh()).float(), torch.tensor([[0.5, 1], [-1, 0.25]])
    with torch.autocast("cpu"):
        found = curvature(module, points, "second_form_squared")
    found.sum().backward()
    assert module[0].weight.grad.isfinite().all()
    torch.testing.assert_close(found, curvature(module, points, "second_form_squared"), rtol=0.2, atol=0)


def test_everything_stays_on_the_device_of_the_weights():
    module = Block().to("meta")
    found = curvature(module, [[0, 1]] * 3, directions=[[1, 1], [0, 1]])
    found.sum().backward()
    assert (found.device.type, found.shape, module.embed.weight.grad.device.type) == ("meta", (3,), "meta")


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(mode):
    module = network(nn.SiLU(), nn.LayerNorm(4))
    with mode():
        found = curvature(module, normal(3, 2))
    assert not found.requires_grad
    torch.testing.assert_close(found, curvature(module, normal(3, 2)))


def test_a_branch_on_the_point():
    found = curvature(lambda x: saddle(x) * (1 if x[0] > 0 else 2), [[1, 0], [-1, 0]])
    assert found.tolist() == pytest.approx([-1 / 2, -1 / 8])


@pytest.mark.parametrize(
    ("function", "points", "options", "message"),
    [
        ([0, 0], saddle, {}, "must be callable"),
        (saddle, [0, 0], {"quantity": "scalar"}, "no quantity 'scalar'"),
        (saddle, [0, 0], {"quantity": []}, "no quantity"),
        (saddle, [0, 0], {"degenerate": "skip"}, "expected a number"),
        (saddle, [0, 0], {"degenerate": False}, "expected a number"),
        (saddle, torch.tensor(1.0), {}, r"expected \(..., n\)"),
        (saddle, torch.zeros(0, 2), {}, "not empty"),
        (saddle, torch.zeros(2, dtype=torch.complex64), {}, "points"),
        (saddle, [0, 0], {"directions": [1, 0]}, r"expected \(k, 2\)"),
        (saddle, torch.zeros(3, 2), {"directions": torch.ones(4, 2, 2)}, "for each point"),
        (torch.sin, torch.zeros(33), {}, "Choose a plane"),
        (torch.sum, [0, 0], {}, "1 outputs for 2 coordinates"),
        (lambda x: (x, x), [0, 0], {}, "returned tuple"),
        (nn.Sequential(nn.Linear(2, 4), nn.Dropout()), [0, 0], {}, "eval"),
        (lambda x: functional.instance_norm(saddle(x)[None, None]), [1, 2], {}, "group norm"),
    ],
)
def test_bad_input(function, points, options, message):
    with pytest.raises(GeomattnError, match=message):
        curvature(function, points, **options)
