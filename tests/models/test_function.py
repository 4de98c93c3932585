"""`function_geometry` against closed forms, 100-digit references and geomattn's own heads."""

import math

import mpmath
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from geomattn.errors import GeomattnError
from geomattn.models.function import function_geometry
from tests.models.autodiff import Reference, in_float64
from tests.models.zoo import random_directions, small_model

KEYS = [[0.0, 0], [1, 0], [0, 1]]
VALUES = [[1.0, 0, 2], [0, 1, 1], [2, 1, 0]]
GATE = [[1.0, 0], [0, 1], [1, -1]]
POINTS = np.random.default_rng(0).uniform(0.2, 1.3, (6, 2))


def head(keys, values, gate=None):
    """A head with float32 weights, as a model would hold them."""
    keys, values = torch.tensor(keys), torch.tensor(values)
    if gate is None:
        return lambda q: torch.softmax(keys @ q, 0) @ values
    return lambda q: (torch.softmax(keys @ q, 0) @ values) * torch.sigmoid(torch.tensor(gate) @ q)


def saddle(x):
    return torch.stack([x[0], x[1], x[0] * x[1]])


def sphere(x):
    return torch.stack([x[0].sin() * x[1].cos(), x[0].sin() * x[1].sin(), x[0].cos()])


def saddle_curvature(points):
    return -2 / (1 + np.square(points).sum(-1)) ** 2


def curvature(function, points, **options):
    return function_geometry(function, points, **options).scalar_curvature.numpy()


def test_sphere_has_its_textbook_metric_and_curvature():
    found = function_geometry(lambda x: 3 * sphere(x), POINTS)
    sines = np.sin(POINTS[:, 0])
    np.testing.assert_allclose(found.metric, [np.diag([9, 9 * s**2]) for s in sines], atol=1e-13)
    np.testing.assert_allclose(found.scalar_curvature, 2 / 9, rtol=1e-12)
    np.testing.assert_allclose(found.condition, sines**-2, rtol=1e-12)
    assert found.rank.tolist() == [2] * 6
    assert found.reason.tolist() == [""] * 6


def test_four_sphere_from_softmax():
    points = np.random.default_rng(1).normal(size=(3, 4))
    found = curvature(lambda x: 2 * torch.softmax(functional.pad(x, (0, 1)), 0).sqrt(), points)
    np.testing.assert_allclose(found, 4 * 3 / 4, rtol=1e-10)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.stack([x[0] * x[1].cos(), x[0] * x[1].sin(), 0 * x[0]]),
        lambda x: torch.stack([x[0].cos(), x[0].sin(), x.sum()]),
        lambda x: torch.cat([x.cos(), x.sin()]),
        lambda x: x.exp() * x.sum(),
        lambda x: torch.cat([x, x.flip(0) / 3]),
        head(KEYS, VALUES),
    ],
    ids=["polar plane", "cylinder", "Clifford torus", "as many outputs as inputs", "affine", "hull"],
)
def test_flat_maps_give_exactly_zero(function):
    assert curvature(function, POINTS).tolist() == [0] * 6


def test_a_curve_is_flat():
    found = function_geometry(lambda x: torch.cat([x.cos(), x.sin()]), [0.3])
    assert (found.scalar_curvature.item(), found.metric.item()) == (0, pytest.approx(1))


def test_float32_weights_give_float64_answers():
    found = curvature(head(KEYS, VALUES, GATE), [[0, 0], [0.3, -0.2]])
    np.testing.assert_allclose(found, [-0.17492543701528192, -2.9759104295553593], rtol=1e-11)


def test_casts_buffers_and_factories_inside_the_function_keep_full_precision():
    def function(x):
        out = torch.zeros(3)
        out[:2] = x.float().to(torch.bfloat16).half()
        out[2] += x.prod(dtype=torch.float32)
        return out

    np.testing.assert_allclose(curvature(function, POINTS), saddle_curvature(POINTS), rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_units_of_output_and_coordinates(scale):
    expected = saddle_curvature(POINTS)
    np.testing.assert_allclose(
        curvature(lambda x: scale * saddle(x), POINTS), expected / scale**2, rtol=1e-10
    )
    units = torch.tensor([scale, 1], dtype=torch.float64)
    np.testing.assert_allclose(
        curvature(lambda x: saddle(x * units), POINTS / [scale, 1]), expected, rtol=1e-10
    )


def reference_curvature(function, point):
    """2 (LN − M²)/(EG − F²) of a surface in three dimensions, in 150 digits."""
    with mpmath.workdps(150):
        u, v, uu, uv, vv = (
            np.array([mpmath.diff(lambda *x, i=i: function(*x)[i], point, order) for i in range(3)])
            for order in [(1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
        )
        normal = np.roll(u, -1) * np.roll(v, 1) - np.roll(u, 1) * np.roll(v, -1)
        return float(2 * ((uu @ normal) * (vv @ normal) - (uv @ normal) ** 2) / (normal @ normal) ** 2)


def gated_head_in_mpmath(u, v):
    weights = np.array([1, mpmath.exp(u), mpmath.exp(v)])
    gates = [mpmath.sigmoid(u), mpmath.sigmoid(v), mpmath.sigmoid(u - v)]
    return weights @ np.array(VALUES) / weights.sum() * gates


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-6), (torch.float32, 1e-2)])
def test_saturated_head_is_right_or_nan(dtype, tolerance):
    random = np.random.default_rng(2)
    points = (random.uniform(-1, 1, (100, 2)) * np.geomspace(1, 70, 100)[:, None]).astype(np.float32)
    found = function_geometry(head(KEYS, VALUES, GATE), points, dtype=dtype, chunk_size=100)
    known = found.reason == ""
    assert np.array_equal(known, ~found.scalar_curvature.isnan().numpy())
    assert 20 < known.sum() < 95
    assert set(found.reason[~known]) <= {"rounding", "degenerate metric"}
    expected = [reference_curvature(gated_head_in_mpmath, point) for point in points[known].tolist()]
    assert found.scalar_curvature.numpy()[known] == pytest.approx(expected, rel=tolerance, abs=tolerance)


def test_points_where_plain_autodiff_gives_noise():
    found = function_geometry(head(KEYS, VALUES, GATE), [[40, -40], [400, 1], [800, -800]])
    assert found.scalar_curvature.isnan().all()
    with mpmath.workdps(150):
        columns = [
            [mpmath.diff(lambda *x, i=i: gated_head_in_mpmath(*x)[i], [40, -40], order) for i in range(3)]
            for order in [(1, 0), (0, 1)]
        ]
    columns = np.array(columns, dtype=float)
    np.testing.assert_allclose(found.metric[0], columns @ columns.T, rtol=1e-6)
    assert "" not in found.reason


def test_a_looser_tolerance_accepts_more():
    points = np.linspace([5, -5], [35, -35], 16)
    strict, loose = (curvature(head(KEYS, VALUES, GATE), points, tolerance=t) for t in (1e-9, 1e-2))
    assert np.isnan(loose).sum() < np.isnan(strict).sum()


@pytest.mark.parametrize(
    ("function", "point", "rank"),
    [
        (lambda x: torch.softmax(x, 0), [0.1, 0.2, 0.7], 2),
        (sphere, [0, 1], 1),
        (lambda x: x.square().sum(), [1, 2], 1),
        (lambda x: torch.ones(3), [1, 2], 0),
        (lambda x: x[0] * torch.ones(3) + x[1].sin() ** 2 + x[1].cos() ** 2, [1, 2], 1),
    ],
    ids=["softmax of all logits", "pole", "one output", "constant", "column of pure rounding"],
)
def test_degenerate_metrics(function, point, rank):
    found = function_geometry(function, point)
    assert (found.rank.item(), found.reason.item()) == (rank, "degenerate metric")
    assert math.isnan(found.scalar_curvature)
    assert not found.condition.isfinite()


def test_a_bad_point_does_not_spoil_its_neighbours():
    found = function_geometry(
        lambda x: functional.pad(x, (0, 1)) + saddle(x).log(), [[1, 2], [-1, 2], [0, 2]]
    )
    assert found.reason.tolist() == ["", "not finite", "not finite"]
    assert found.metric.isnan().all(2).all(1).tolist() == [False, True, True]


def test_kinks_are_named_and_points_beside_them_measured():
    found = function_geometry(lambda x: torch.cat([x, x[1:] * x[0].relu()]), [[0, 1], [0.01, 1], [-0.01, 1]])
    assert found.reason.tolist() == ["not smooth", "", ""]
    assert found.scalar_curvature[1:].tolist() == pytest.approx([saddle_curvature([0.01, 1]), 0])


def test_a_cut_in_the_graph_is_caught():
    found = function_geometry(lambda x: torch.cat([x, x[1:] * x[0].detach()]), POINTS)
    assert set(found.reason) == {"not smooth"}


def matrix(x):
    """Far from singular, with a positive determinant, and in need of a row swap."""
    return torch.stack([0.1 * x[0], -2 - x[1].sin(), 3 + x[0] * x[1], x[0].cos()]).view(2, 2)


def determinant(x):
    (a, b), (c, d) = matrix(x)
    return a * d - b * c


def solution(x):
    (a, b), (c, d) = matrix(x)
    return torch.stack([d * x[0] - b * x[1], a * x[1] - c * x[0]]) / determinant(x)


@pytest.mark.parametrize(
    ("kernel", "by_hand"),
    [
        (lambda x: torch.linalg.solve(matrix(x), x), solution),
        (lambda x: torch.linalg.solve(matrix(x)[None], x[None, :, None]), solution),
        (lambda x: torch.linalg.solve(matrix(x)[None], x[None]), solution),
        (lambda x: torch.linalg.solve(matrix(x).T, x[None], left=False), solution),
        (lambda x: torch.linalg.det(matrix(x)), determinant),
        (lambda x: matrix(x).logdet(), lambda x: determinant(x).log()),
        (lambda x: torch.linalg.slogdet(matrix(x)).logabsdet, lambda x: determinant(x).log()),
        (lambda x: math.prod(matrix(x).flip(0).slogdet()), lambda x: -determinant(x).log()),
        (nn.GLU(), lambda x: x[0] * x[1].sigmoid()),
        (nn.Sequential(nn.Unflatten(0, (1, 2)), nn.BatchNorm1d(2, eps=3)).eval(), lambda x: x / 2),
    ],
)
def test_kernels_that_nested_forward_mode_gets_wrong(kernel, by_hand):
    """With a small share of the output, where a wrong derivative is hardest to notice."""

    def with_a_trace_of(part):
        return lambda x: saddle(x) + 1e-5 * part(x).sum()

    expected = curvature(with_a_trace_of(by_hand), POINTS)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(curvature(with_a_trace_of(kernel), POINTS), expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("kernel", "remedy"),
    [
        (lambda x: torch.linalg.solve_ex(matrix(x), x).result, "torch.linalg.solve"),
        (lambda x: torch.native_layer_norm(matrix(x), (2,), None, None, 0.1)[0], "functional.layer_norm"),
        (lambda x: functional.instance_norm(matrix(x)[None]), "group norm"),
        (lambda x: functional.batch_norm(matrix(x), None, None, training=True), "eval"),
    ],
)
def test_other_ways_to_those_kernels_are_refused(kernel, remedy):
    with pytest.raises(GeomattnError, match=f"can be wrong.*{remedy}"):
        function_geometry(kernel, POINTS)


def test_layer_norm_maps_onto_a_sphere():
    found = curvature(lambda x: functional.layer_norm(functional.pad(saddle(x), (0, 1)), (4,), eps=0), POINTS)
    np.testing.assert_allclose(found, 2 / 4, rtol=1e-9)


def reverse_mode_curvature(function, point):
    point = torch.tensor(point)
    jacobian = torch.func.jacrev(function)(point)
    hessian = torch.func.jacrev(torch.func.jacrev(function))(point).flatten(1)
    uu, uv, _, vv = (hessian - jacobian @ torch.linalg.lstsq(jacobian, hessian).solution).T
    return (2 * (uu @ vv - uv @ uv) / torch.det(jacobian.T @ jacobian)).item()


@pytest.mark.parametrize(
    "activation", [nn.GELU(), nn.GELU("tanh"), nn.SiLU(inplace=True), nn.ReLU()], ids=repr
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_transformer_stack_agrees_with_reverse_mode_and_is_left_alone(activation, mode):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation=activation, batch_first=True)
    for gain in layer.norm1.parameters():
        nn.init.normal_(gain)
    model = nn.Sequential(nn.Linear(2, 24), nn.Unflatten(0, (1, 3, 8)), layer, nn.Flatten(0)).eval()
    before, random_state = {k: w.clone() for k, w in model.state_dict().items()}, torch.get_rng_state()
    with mode():
        found = curvature(model, torch.tensor(POINTS[:2]))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        expected = [reverse_mode_curvature(model.double(), point) for point in POINTS[:2]]
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def last_state_of(model):
    start, plane = torch.from_numpy(random_directions(5)).split([3, 2])

    def last_state(point):
        moved = torch.cat([start[:-1], start[-1:] + point @ plane])
        return model(inputs_embeds=moved[None], use_cache=False).last_hidden_state[0, -1]

    return last_state


@pytest.mark.parametrize("name", ["gpt2", "bert", "llama", "qwen3_5_text"])
def test_a_whole_language_model_in_float32_agrees_with_reverse_mode(name):
    model = small_model(name).base_model
    found = function_geometry(last_state_of(model), POINTS[0])
    last_state = last_state_of(in_float64(model))
    with Reference():
        assert found.scalar_curvature == pytest.approx(
            reverse_mode_curvature(last_state, POINTS[0]), rel=1e-8
        )
    assert found.error < 1e-10 * found.scalar_curvature.abs()


def test_the_result_carries_no_gradient_and_says_so():
    weight = torch.ones(3, requires_grad=True)
    found = function_geometry(lambda x: weight * saddle(x), torch.zeros(2, requires_grad=True))
    assert not (found.scalar_curvature.requires_grad or found.metric.requires_grad)
    assert "No gradient flows" in function_geometry.__doc__


def test_branches_on_the_point():
    found = curvature(lambda x: saddle(x) if x[0] > 0 else sphere(x), [[1, 0], [-1, 0]])
    np.testing.assert_allclose(found, [-0.5, 2])


def test_batch_axes_and_chunks(capsys):
    found = function_geometry(saddle, POINTS[::-1].reshape(3, 2, 2), chunk_size=4, progress=True)
    assert (found.metric.shape, found.reason.shape, found.rank.shape) == ((3, 2, 2, 2), (3, 2), (3, 2))
    np.testing.assert_allclose(found.scalar_curvature.flatten(), saddle_curvature(POINTS[::-1]))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("function", "points", "options", "message"),
    [
        (POINTS, saddle, {}, "must be callable"),
        (saddle, [], {}, "points is empty"),
        (saddle, 1.0, {}, "points has shape"),
        (saddle, [0, math.nan], {}, r"points\[1\] is nan"),
        (saddle, [[0, 1], [2]], {}, "different lengths"),
        (saddle, np.zeros(768), {}, "the limit is 32"),
        (saddle, [1], {}, r"on a point of shape \(1,\)"),
        (lambda x: (x, x), POINTS, {}, "returned tuple"),
        (lambda x: x * 1j, POINTS, {}, "view_as_real"),
        (lambda x: np.sin(x.numpy()), POINTS, {}, "stay in PyTorch"),
        (nn.Dropout(), POINTS, {}, r"\.eval\(\)"),
        (saddle, POINTS, {"dtype": torch.float16}, "dtype must be"),
        (saddle, POINTS, {"tolerance": 0}, "tolerance must be"),
        (saddle, POINTS, {"chunk_size": 0}, "chunk_size"),
    ],
)
def test_bad_input(function, points, options, message):
    with pytest.raises(GeomattnError, match=message):
        function_geometry(function, points, **options)


def test_a_write_into_a_multiple_of_the_point():
    def saddle(x):
        written = torch.cat([x, x[:1]]) * 1.0  # Forward mode stores no second derivative for this.
        written[2] = x[0] * x[1]
        return written

    found = function_geometry(saddle, POINTS).scalar_curvature
    np.testing.assert_allclose(found, -2 / (1 + (POINTS**2).sum(1)) ** 2, rtol=1e-12)
