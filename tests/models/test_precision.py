"""Running a function in float64 removes its rounding, and changes nothing else about it."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from geomattn.errors import GeomattnError
from geomattn.models import function_geometry
from tests.models.test_function import POINTS, curvature, reverse_mode_curvature, saddle, saddle_curvature

EPSILON = torch.finfo(torch.float32).eps


class HandWrittenNorm(nn.Module):
    def __init__(self, cast=lambda x: x, eps=None):
        super().__init__()
        self.cast, self.eps = cast, eps

    def forward(self, x):
        x = self.cast(x)
        return x * (x.square().mean() + (self.eps or torch.finfo(x.dtype).eps)).rsqrt()


def linear(dtype):
    layer = nn.Linear(2, 4, dtype=dtype)
    weights = torch.from_numpy(np.random.default_rng(0).normal(size=(4, 3)))
    layer.load_state_dict({"weight": weights[:, :2] / 1000, "bias": weights[:, 2] / 1000})
    return layer


def with_epsilon(layer, eps):
    model = nn.Sequential(copy.deepcopy(layer).double(), HandWrittenNorm(eps=eps))
    return reverse_mode_curvature(model, POINTS[0])


@pytest.mark.parametrize(
    ("dtype", "norm", "eps"),
    [
        (torch.float32, nn.RMSNorm(4), EPSILON),
        (torch.float32, nn.RMSNorm(4, elementwise_affine=False), EPSILON),
        (torch.float32, nn.RMSNorm(4, eps=1e-6), 1e-6),
        (torch.bfloat16, nn.RMSNorm(4), EPSILON),
        (torch.float64, nn.RMSNorm(4), 2.0**-52),
        (torch.float32, HandWrittenNorm(), EPSILON),
        (torch.float16, HandWrittenNorm(), 2.0**-10),
        (torch.float16, HandWrittenNorm(lambda x: x * torch.tensor(1, dtype=torch.float32)), 2.0**-10),
        (torch.float16, HandWrittenNorm(lambda x: x.float()), EPSILON),
        (torch.float16, HandWrittenNorm(lambda x: x.float().type_as(x)), 2.0**-10),
        (torch.float16, HandWrittenNorm(lambda x: torch.cat(x[None].mT.chunk(2))[:, 0]), 2.0**-10),
        (torch.float64, HandWrittenNorm(lambda x: x * torch.ones(4)), 2.0**-52),
        (torch.float32, HandWrittenNorm(lambda x: x.double()), 2.0**-52),
    ],
)
def test_a_norm_keeps_the_epsilon_of_its_own_type(dtype, norm, eps):
    model = nn.Sequential(linear(dtype), copy.deepcopy(norm).to(dtype))
    expected = with_epsilon(model[0], eps)
    assert curvature(model, POINTS[0]) == pytest.approx(expected, rel=1e-8)
    # The ε of the table is the one that the module uses in a plain call.
    point = torch.tensor(POINTS[0], dtype=dtype)
    by_hand = HandWrittenNorm(eps=eps)(model[0](point).double())
    torch.testing.assert_close(model(point).double(), by_hand, rtol=1e-2, atol=0)


def test_a_point_has_the_type_of_the_weights_or_else_its_own():
    def normed(x):
        return functional.rms_norm(saddle(x) / 1000, (3,))

    def expected(eps):
        return reverse_mode_curvature(lambda x: HandWrittenNorm(eps=eps)(saddle(x) / 1000), np.ones(2))

    gain = torch.ones(3)
    assert curvature(lambda x: gain * normed(x), [1, 1]) == pytest.approx(expected(EPSILON), rel=1e-8)
    assert curvature(normed, torch.ones(2)) == pytest.approx(expected(EPSILON), rel=1e-8)
    assert curvature(normed, np.ones(2)) == pytest.approx(expected(2.0**-52), rel=1e-8)


def test_an_exported_module_keeps_its_epsilon():
    model = nn.Sequential(linear(torch.float32), nn.RMSNorm(4))
    exported = torch.export.export(model, (torch.ones(2),)).module()
    assert curvature(exported, POINTS[0]) == pytest.approx(with_epsilon(model[0], EPSILON), rel=1e-8)


@pytest.mark.parametrize(
    "constant",
    [
        lambda: torch.distributions.Bernoulli(probs=torch.tensor(0.0)).logits,
        lambda: torch.tensor(torch.inf).nan_to_num().log(),
        lambda: torch.tensor(-torch.inf).half().nan_to_num(),
        lambda: torch.tensor(torch.inf).nan_to_num(posinf=3),
        lambda: torch.tensor([1.0, 3.0]).view(torch.complex64).imag,
        lambda: torch.finfo((torch.arange(2) / 2).dtype).bits,
        lambda: torch.finfo(torch.tensor(np.ones(2)).dtype).bits,
        lambda: torch.finfo(torch.result_type(torch.ones(2).half(), 1.0)).bits,
    ],
)
def test_a_constant_that_follows_a_type_is_that_of_a_plain_call(constant):
    expected = -2 / float(constant()) ** 2
    assert curvature(lambda x: constant() * saddle(x), [0, 0]) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "bits",
    [
        lambda: torch.ones(1).view(torch.int32)[0],
        lambda: torch.ones(2, dtype=torch.int32).view(torch.float32)[0],
        lambda: torch.ones(1).nextafter(torch.zeros(1)),
    ],
)
def test_operations_on_the_bits_of_another_type_are_refused(bits):
    with pytest.raises(GeomattnError, match=r"bits of torch\.float32"):
        function_geometry(lambda x: bits() * saddle(x), [0, 0])


def test_a_float64_mask_in_float32_arithmetic():
    def masked(x):
        logits = x.masked_fill(torch.tensor([False, True]), torch.finfo(x.dtype).min)
        return logits.softmax(0)[0] * saddle(x)

    origin = torch.zeros(2, dtype=torch.float64)
    assert curvature(masked, origin, dtype=torch.float32) == pytest.approx(-2)


def test_a_float64_norm_keeps_its_epsilon_in_float32_arithmetic():
    model = nn.Sequential(linear(torch.float64), nn.RMSNorm(4, dtype=torch.float64))
    assert curvature(model, POINTS[0], dtype=torch.float32) == pytest.approx(2 / 4, rel=1e-2)


@pytest.mark.parametrize(
    "rank_of",
    [
        lambda matrix: (torch.linalg.pinv(matrix) @ matrix).trace(),
        lambda matrix: torch.linalg.matrix_rank(matrix),
        lambda matrix: torch.linalg.lstsq(matrix, matrix, driver="gelsd").solution.trace(),
    ],
)
def test_a_matrix_keeps_the_rank_that_it_has_in_its_own_type(rank_of):
    matrix = torch.tensor([1, 1e-9]).diag()
    assert rank_of(matrix) == 1 and rank_of(matrix.double()) == 2
    assert curvature(lambda x: rank_of(matrix) * saddle(x), [0, 0]) == pytest.approx(-2)


@pytest.mark.parametrize(
    "tenth",
    [
        lambda: torch.tensor([100.1]) - 100,
        lambda: torch.tensor([0.1 + 1j]).real,
        lambda: torch.as_tensor(0.1),
        lambda: torch.full((1,), 0.1),
        lambda: torch.linspace(0, 1, 11)[1],
        lambda: torch.arange(0, 1, 0.1)[1],
        lambda: torch.arange(2)[1] / 10,
        lambda: 10.0 ** -torch.arange(2)[1],
        lambda: torch.tensor(100).rsqrt(),
        lambda: torch.tensor(True) * 0.1,
        lambda: torch.where(torch.tensor(True), 0.1, 0),
    ],
)
def test_constants_written_in_the_function_are_not_rounded(tenth):
    assert curvature(lambda x: tenth() * saddle(x), [0, 0]) == pytest.approx(-200, rel=1e-11)


@pytest.mark.parametrize(
    "cast",
    [
        lambda x: x.cfloat().real,
        lambda x: (x.to(torch.complex64) * torch.tensor(1j)).imag,
        lambda x: torch.fft.ifft(torch.fft.fft(x.cfloat())).real,
        lambda x: x.type(torch.FloatTensor),
    ],
)
def test_casts_do_not_round(cast):
    np.testing.assert_allclose(curvature(lambda x: saddle(cast(x)), POINTS), saddle_curvature(POINTS), 1e-12)


def test_rounding_in_complex_arithmetic_is_counted():
    def cancelling(x):
        return ((saddle(x).cfloat() * (1 + 1e12) - saddle(x).cfloat() * 1e12) * 1j).imag

    assert "" not in function_geometry(cancelling, POINTS).reason


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize(
    "kind", [nn.GRU, nn.LSTM, nn.RNN, nn.GRUCell, partial(nn.GRU, num_layers=2, bidirectional=True)]
)
def test_recurrent_layers_in_float32(kind, batch):
    torch.manual_seed(0)
    layer = kind(2, 4)

    def last_state(x):
        steps = torch.stack([x, x.flip(0)]).expand(*batch, 2, 2).movedim(-2, 0)
        if kind is nn.GRUCell:
            return layer(steps[1], layer(steps[0])).flatten()
        return layer(steps)[0][-1].flatten()

    found = curvature(last_state, POINTS[0])
    layer.double()
    assert found == pytest.approx(reverse_mode_curvature(last_state, POINTS[0]), rel=1e-9)


@pytest.mark.parametrize(
    "use",
    [
        lambda weight: weight[:, :],
        lambda weight: weight.T,
        lambda weight: weight.float(),
        lambda weight: functional.embedding(torch.arange(3), weight),
    ],
)
@pytest.mark.parametrize("as_parameter", [True, False])
def test_no_graph_is_kept_for_weights_that_require_gradients(use, as_parameter):
    weight = nn.Parameter(torch.eye(3)) if as_parameter else torch.eye(3, requires_grad=True) * 1
    tracked = []

    def function(x):
        value = use(weight) @ saddle(x)
        tracked.append(torch.func.debug_unwrap(value).requires_grad)
        return value

    assert curvature(function, [0, 0]) == pytest.approx(-2)
    assert tracked and not any(tracked) and weight.requires_grad


def test_a_gradient_taken_inside_the_function_is_kept():
    gradient = torch.func.grad(lambda x: x[0] * x[1] ** 2 / 2)
    found = curvature(lambda x: torch.cat([x, gradient(x)[1:]]), POINTS)
    np.testing.assert_allclose(found, saddle_curvature(POINTS), rtol=1e-12)


def test_an_unknown_option_of_a_replaced_kernel_is_refused():
    with pytest.raises(GeomattnError, match="approximate"):
        function_geometry(lambda x: functional.gelu(x, approximate="sigmoid"), POINTS)
