"""`from_torch` against PyTorch's own forward pass, autodiff of it, and the same maps written in NumPy."""

import copy
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import sympy
import torch
from torch import nn
from torch.nn import functional as F

import geomattn as ga
from geomattn.errors import GeomattnError
from geomattn.models import from_torch
from tests.models.autodiff import gauss_curvature
from tests.models.torch_functions import KINKED, SMOOTH, normal, ready
from tests.models.zoo import small_model

pytestmark = pytest.mark.models

FUNCTIONS = SMOOTH | KINKED
KEYS = torch.tensor([[0.0, 0], [1, 0], [0, 1]])
VALUES = torch.tensor([[1.0, 0, 2], [0, 1, 1], [2, 1, 0]])
GATE = torch.tensor([[1.0, 0], [0, 1], [1, -1]])


def head(query):
    return torch.softmax(KEYS @ query, 0) @ VALUES


def forward(function, x):
    return function(torch.tensor(x)).detach().numpy()


def curvature_by_autodiff(function, origin, directions):
    """In reverse mode twice, as nested forward mode is wrong through a layer norm."""

    def on_slice(point):
        return function(torch.tensor(origin) + point @ torch.tensor(directions)).flatten()

    def jacobian(point):
        return torch.autograd.functional.jacobian(on_slice, point, create_graph=True)

    point = torch.zeros(len(directions), dtype=torch.float64)
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):  # the fused kernel has one derivative
        first, second = jacobian(point), torch.autograd.functional.jacobian(jacobian, point)
    return gauss_curvature(first.detach().numpy(), second.numpy())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_are_those_of_the_forward_pass(name):
    x = np.random.default_rng(0).normal(size=24)
    expected = forward(FUNCTIONS[name], x)
    np.testing.assert_allclose(from_torch(FUNCTIONS[name])(x), expected, rtol=1e-12, atol=1e-13, strict=True)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "writes"])
def test_curvature_is_that_of_autodiff(name):
    random = np.random.default_rng(1)
    origin, directions = random.normal(size=24), random.normal(size=(2, 24))
    size = forward(FUNCTIONS[name], origin).size
    mixing = torch.tensor(random.normal(size=(size, 4)))

    def mixed(x):
        return FUNCTIONS[name](x).flatten() @ mixing

    M = ga.output_manifold(from_torch(mixed), "u v", origin=origin, directions=directions)
    expected = curvature_by_autodiff(mixed, origin, directions)
    assert M.lambdify("scalar_curvature")([0, 0]) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_weights_of_any_type_are_exact_and_the_arithmetic_does_not_round(dtype):
    layer = ready(nn.TransformerEncoderLayer(8, 2, 6, activation="gelu")).to(dtype)
    x, context = np.random.default_rng(0).normal(size=8), normal(2, 8).to(dtype)

    def last_token(layer, context, x):
        return layer(torch.cat([layer.norm1(context) / 7, x.float().to(x.dtype)[None]]))[-1]

    wide = copy.deepcopy(layer).double()
    expected = wide(torch.cat([wide.norm1(context.double()) / 7, torch.tensor(x)[None]]))[-1].detach()
    np.testing.assert_allclose(from_torch(lambda x: last_token(layer, context, x))(x), expected, rtol=1e-12)


def test_constants_that_follow_the_type_keep_their_values():
    x = np.array([1e-4, -2e-4])
    expected = x / np.sqrt(np.mean(x * x) + torch.finfo(torch.float32).eps)
    np.testing.assert_allclose(from_torch(nn.RMSNorm(2))(x), expected, rtol=1e-14)
    weights = torch.tensor([0.1, 0.7])
    np.testing.assert_array_equal(from_torch(lambda x: x * weights.half())([1, 1]), weights.half().double())
    np.testing.assert_array_equal(from_torch(lambda x: x + torch.arange(2) / 7)([0, 0]), [0, 1 / 7])


def test_a_function_may_read_the_numbers_of_its_weights():
    weight = nn.Parameter(torch.tensor(2.0))

    def function(x):
        factor = weight.item() * float(VALUES[0, 2]) + KEYS.tolist()[1][0] + float(KEYS.numpy()[2, 1])
        return x * factor + weight.data if weight and (KEYS > 0).any() else x

    np.testing.assert_array_equal(from_torch(function)([1, 2]), [8, 14])


def test_a_stack_may_test_its_own_mask():
    stack = ready(nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4), 2, enable_nested_tensor=False))
    mask, x = nn.Transformer.generate_square_subsequent_mask(3, dtype=torch.float64), normal(3, 4).numpy()

    def function(x):
        return stack(x, mask=mask)

    np.testing.assert_allclose(from_torch(function)(x), forward(function, x), rtol=1e-12)


def test_constant_indices_and_masks_are_those_of_a_plain_call():
    def function(x):
        tenths = torch.arange(100, dtype=x.dtype) / 10
        return x * (tenths * 3 * 10).long() + (tenths * 0.7 * 100).floor() + (tenths + 0.1 == 0.3)

    expected = function(torch.ones(100))
    assert (expected != function(torch.ones(100, dtype=torch.float64))).any()
    np.testing.assert_array_equal(from_torch(function)(np.ones(100)), expected)


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_a_whole_language_model(architecture):
    model = small_model(architecture).base_model
    context, x = normal(2, model.config.hidden_size).float(), normal(model.config.hidden_size).float()

    def last_state(x):
        return model(inputs_embeds=torch.cat([context, x[None]])[None], use_cache=False)[0][0, -1]

    np.testing.assert_allclose(from_torch(last_state)(x), last_state(x).detach(), atol=1e-5)


def test_a_module_takes_the_shape_that_it_is_called_with():
    layer, x = ready(nn.TransformerEncoderLayer(8, 2, 6, batch_first=True)), normal(2, 3, 8).numpy()
    with torch.inference_mode():  # in which PyTorch would take its fused path
        np.testing.assert_allclose(from_torch(layer)(x), forward(layer, x), rtol=1e-12)


# Verdicts, closed forms and derivations


def test_a_head_of_real_size_that_fills_its_hull_is_flat_by_its_structure():
    keys, values, output = normal(1, 1, 100, 64), normal(1, 1, 100, 64), ready(nn.Linear(64, 768))

    def real_head(query):
        return output(F.scaled_dot_product_attention(query.view(1, 1, 1, 64), keys, values))

    M = ga.output_manifold(from_torch(real_head), [f"q{i}" for i in range(64)], work_limit=1)
    assert (M.flatness().status, M.flatness().rank) == ("flat", 64)


@pytest.mark.parametrize(
    ("function", "dimension", "status"),
    [
        (nn.LayerNorm(8), 8, "flat"),
        (nn.Softmax(-1), 16, "flat"),
        (head, 2, "flat"),
        (lambda q: F.scaled_dot_product_attention(q[None, None], KEYS[None], VALUES[None]), 2, "flat"),
        (lambda q: head(q) * torch.sigmoid(GATE @ q), 2, "curved"),
        (lambda q: F.normalize(F.pad(q, (0, 1), value=1.0), dim=0), 2, "curved"),
        (lambda q: F.relu(GATE @ q) @ VALUES, 2, "flat"),
    ],
)
def test_verdicts(function, dimension, status):
    M = ga.output_manifold(from_torch(function), [f"x{i}" for i in range(dimension)])
    assert M.flatness().status == status


def test_closed_form_and_derivation_of_a_tiny_module():
    class Saddle(nn.Module):
        def __init__(self):
            super().__init__()
            self.height = nn.Parameter(torch.tensor(0.5))

        def forward(self, x):
            return torch.stack([x[0], x[1], self.height * x[0] * x[1]])

    M = ga.output_manifold(from_torch(Saddle()), "u v")
    u, v = M.coordinates
    assert sympy.cancel(M.gaussian_curvature + 4 / (4 + u**2 + v**2) ** 2) == 0
    by_formulas = ga.output_manifold(["u", "v", "u*v/2"], "u v").derivation()
    assert M.derivation().steps[-1] == by_formulas.steps[-1]


def test_symbols_give_formulas():
    u, v = sympy.symbols("u v")
    linear = nn.Linear(2, 1)
    linear.weight.data, linear.bias.data = torch.tensor([[2, -0.25]]), torch.tensor([1.0])
    (formula,) = from_torch(nn.Sequential(linear, nn.Tanh()))([u, v])
    assert formula == sympy.tanh(2 * u - v / 4 + 1)


def test_it_is_a_map_like_any_other():
    gate, mixing, point = GATE.numpy(), np.arange(12).reshape(6, 2) / 10 - 0.4, [0.3, -0.2]

    def curvatures(inner):
        stack = ga.ResidualStack([ga.MultiHead([ga.Gated(inner, gate), inner], W_O=mixing)])
        M = ga.output_manifold(lambda x: np.concatenate([stack(x), inner(2 * x)]), "u v")
        return M.lambdify("scalar_curvature")(point)

    expected = curvatures(ga.Head(KEYS, VALUES, scale=1))
    assert curvatures(from_torch(head)) == pytest.approx(expected, rel=1e-12)


# The user's module


def test_a_manifold_keeps_its_weights_and_needs_no_pytorch():
    network = ready(nn.Sequential(nn.Linear(2, 3), nn.Tanh()))
    function = from_torch(network)
    M = ga.output_manifold(function, "u v")
    expected = curvature_by_autodiff(network, np.zeros(2), np.eye(2))
    network[0].weight.data.mul_(2)
    np.testing.assert_allclose(function([1, 2]), forward(network, [1.0, 2.0] * np.ones(2)))
    code = (
        "import pickle, sys; sys.modules['torch'] = None; "
        "print(pickle.load(sys.stdin.buffer).lambdify('scalar_curvature')([0, 0]))"
    )
    run = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(M), capture_output=True, check=True)
    assert float(run.stdout) == pytest.approx(expected, rel=1e-9)


class Caching(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.table, self.by_size = nn.Parameter(torch.tensor(2.0)), None, {}

    def forward(self, x):
        if self.table is None:
            self.table = self.by_size[len(x)] = torch.arange(len(x)) * self.scale
            self.register_buffer("late", self.table)
        return x * self.table


def test_a_module_that_fills_a_cache_is_left_as_it_was():
    module = Caching()
    scale = module.scale
    np.testing.assert_array_equal(from_torch(lambda x: module(x))([1, 2, 3]), [0, 4, 12])
    assert (module.table, module.by_size, list(module.buffers())) == (None, {}, [])
    assert module.training
    assert module.scale is scale
    assert scale.requires_grad


def test_a_batch_norm_in_training_is_refused_and_left_as_it_was():
    norm = nn.BatchNorm1d(2)
    before = copy.deepcopy(norm.state_dict())
    for function in (norm, lambda x: F.batch_norm(x, norm.running_mean, norm.running_var, training=True)):
        with pytest.raises(GeomattnError, match=r"\.eval\(\)"):
            from_torch(function)([[1, 2], [3, 5]])
    torch.testing.assert_close(norm.state_dict(), before, rtol=0, atol=0)


# Refusals


def branching(x):
    return x if x.sum() > 0 else -x


def after_a_write(x):
    flags = torch.zeros(2)
    flags[:1].add_(x[0])
    return x if flags.any() else -x


KEPT = torch.zeros(2, 2)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (branching, r"(?s)branches.*torch\.where.*In branching.*x if x\.sum\(\) > 0"),
        (lambda x: x * math.exp(x[0]), r"(?s)plain numbers.*math\.exp"),
        (lambda x: torch.tensor([x[0], x[1]]), r"plain numbers.*torch\.stack"),
        (lambda x: x.cumprod(0), r"(?s)cannot trace PyTorch's cumprod.*test_torch_map\.py, line.*x\.cumprod"),
        (lambda x: torch.cond(x[0] > 0, torch.sin, torch.cos, (x,)), "cond"),
        (lambda x: x[x > 0], "index by its input"),
        (lambda x: x[x.sort().indices], "indices that sort returns"),
        (lambda x: x.masked_fill(x < 0, -math.inf).softmax(0), "must be the same at every point"),
        (lambda x: F.dropout(x, 0.1), r"(?s)random.*\.eval\(\).*F\.dropout"),
        (lambda x: x + torch.randn(2), "random"),
        (lambda x: F.scaled_dot_product_attention(x[None], KEYS, VALUES, dropout_p=0.1), "random"),
        (lambda x: x.long() * 1.0, "casts to torch.int64"),
        (lambda x: x.half().float(), "casts to torch.float16"),
        (lambda x: x.softmax(0, dtype=torch.bfloat16), "casts to torch.bfloat16"),
        (lambda x: torch.zeros(2, dtype=torch.int32).copy_(x), "casts to torch.int32"),
        (lambda x: x.view(torch.int32), "casts to torch.int32"),
        (lambda x: x if torch.rand(()) < 0.5 else -x, "is random"),
        (after_a_write, "written into"),
        (lambda x: torch.div(x, 2, rounding_mode="floor"), "rounding_mode='floor'"),
        (lambda x: x.index_put((torch.tensor([0, 0]),), x, accumulate=True), "accumulate=True"),
        (lambda x: KEPT.add_(x), "exists outside it"),
        (lambda x: KEPT[0].add_(x), "exists outside it"),
        (lambda x: torch.complex(x, x), "returns complex"),
        (lambda x: (x, x), "must return one tensor"),
        (nn.Linear(3, 1), r"shape \(2,\).*x\.view"),
        (nn.Linear, "takes a module or a function"),
    ],
)
def test_what_cannot_be_traced_is_named(function, message, capfd):
    with pytest.raises(GeomattnError, match=message):
        ga.output_manifold(from_torch(function), "u v")
    assert capfd.readouterr() == ("", "")
    assert not KEPT.any()


def test_a_layer_in_training_is_refused_and_stays_in_training():
    layer = nn.TransformerEncoderLayer(2, 1, 2)
    with pytest.raises(GeomattnError, match=r"\.eval\(\)"):
        from_torch(layer)(np.ones((3, 2)))
    assert layer.training
