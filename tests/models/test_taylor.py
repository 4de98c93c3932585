"""The Taylor pass against reverse-mode autodiff, and its way out where it has no rule."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.func import jacrev
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from geomattn.errors import GeomattnError
from geomattn.models import function_geometry, function_jets, own_types
from geomattn.models.function_jets import Derivatives, jets
from tests.models.test_function import POINTS, curvature, last_state_of, saddle, saddle_curvature
from tests.models.torch_functions import ADDED, FUTURE, SMOOTH, W, joined
from tests.models.zoo import small_model

RANDOM = torch.Generator().manual_seed(0)
ORIGIN, PLANE = torch.randn(3, 24, generator=RANDOM, dtype=torch.float64).split([1, 2])
PAIR = torch.from_numpy(POINTS[:2])


def entry_by_entry(x):
    names = "exp expm1 sin cos sigmoid tanh erf erfc relu abs neg square"
    positive = x * x + 0.5
    return joined(
        *(getattr(torch, name)(x) for name in names.split()),
        *(getattr(torch, name)(positive) for name in ("log", "log1p", "sqrt", "rsqrt", "reciprocal")),
        F.silu(x), F.gelu(4 * x), F.rms_norm(x, (8,)),
        F.softplus(x, 2, 1), x**3, x**1, x**0, positive**-1.5, 2 / positive, x / positive, x / 3,
        torch.sub(x, positive, alpha=3), torch.rsub(x, 1, alpha=2), x * torch.arange(8), x.mean() * W,
    )  # fmt: skip


def along_axes(x):
    rows, x = x, x.flatten()
    return joined(
        rows.sum(0), rows.mean(1), rows.sum(), rows.mean((0, 1), keepdim=True), rows.softmax(0),
        rows.amax(1), rows.amax(), rows.log_softmax(1), (rows[:, :3] + ADDED).softmax(1),
        rows[:, :3].masked_fill(FUTURE, 2.5),
        torch.where(FUTURE, rows[:, :3], rows[:, 5:].sin()), rows @ W, W @ rows.T, rows @ rows.T,
        rows @ W[0], W @ rows[2], rows[2] @ W, x @ x, torch.addmv(rows[:, 0], rows, W[0], beta=2, alpha=3),
        torch.baddbmm(ADDED, rows[None], rows.T[None], beta=0, alpha=0.5), rows.T @ rows,
    )  # fmt: skip


def moves(x):
    rows, order = x.sin().view(3, 8), torch.tensor([2, 0, 2])
    return joined(
        *rows.split([3, 5], 1), *rows.split(2), *rows.unbind(0), rows[order], rows[:, order], rows[::2],
        rows[-1, None, 1:-1:2], rows.index_select(1, order), rows.gather(1, order[:, None]),
        rows.repeat(2, 1), rows[:, None].expand(2, -1, 2, -1).movedim(0, 2), rows.diagonal(1), rows.flip(0),
        F.pad(rows, (1, -2, 0, 1)), rows.unflatten(1, (2, 4)).permute(2, 0, 1).reshape(4, 6), rows.roll(1),
        rows.tril(), rows.triu(), torch.stack([rows, W[:3]], 1), torch.cat([W, rows, torch.empty(0)]),
        rows.clone().mul_(rows).sin_(), torch.ones_like(rows) + rows[:2].sum(0),
    )  # fmt: skip


def attention(rows):
    """With the tokens on the last axis but one throughout, so that those which stay are known."""
    q, k, v = (each.view(1, 3, 4, 2).transpose(1, 2) for each in (rows, rows @ W, rows @ W.T))
    attend = F.scaled_dot_product_attention
    return joined(
        attend(q, k, v), attend(q, k, v, is_causal=True, scale=0.3), attend(q, k, v, ~FUTURE),
        attend(q, k, v, FUTURE), attend(q, k, v, ADDED), attend(q, k, v, ~FUTURE.T),
        attend(q, k[:, :2], v[:, :2], is_causal=True, enable_gqa=True), rows[:1].exp(), rows[2:].exp(),
    )  # fmt: skip


WITH_RULES = {each.__name__: each for each in (entry_by_entry, along_axes, moves, attention)}
WITH_RULES["layer"] = SMOOTH["pre-norm layer with gelu"]


@pytest.fixture
def only_taylor(monkeypatch):
    monkeypatch.setattr(function_jets, "_over_points", lambda *_: pytest.fail("the pass gave up"))


def reverse_mode(function, point):
    """Layer norm's kernel is right in reverse mode."""
    with sdpa_kernel(SDPBackend.MATH):
        return function(point), jacrev(function)(point), jacrev(jacrev(function))(point)


def sampled(function):
    ends = torch.stack([PAIR + 0.5, PAIR - 0.5])
    return Derivatives(function, torch.float64, torch.float64).around(PAIR, ends)


@pytest.mark.parametrize("name", WITH_RULES)
@pytest.mark.parametrize("moving", [slice(0, 3), slice(2, 3), slice(1, 2)], ids=["all", "last", "middle"])
def test_rules_agree_with_reverse_mode_whichever_rows_move(name, moving, only_taylor):
    plane = torch.zeros(2, 3, 8, dtype=torch.float64)
    plane[:, moving] = PLANE.view(2, 3, 8)[:, moving]

    def function(point):
        # The product with a weight is where the pass sets apart the rows that stay.
        return WITH_RULES[name]((ORIGIN + point @ plane.flatten(1)).view(3, 8) @ W)

    def on_rows(x):
        return torch.cos(torch.arange(x.numel() * 4.0, dtype=torch.float64)).view(4, -1) @ x.flatten()

    found = sampled(lambda point: on_rows(function(point)))
    expected = reverse_mode(lambda point: on_rows(function(point)), PAIR[1])
    for runs, exact in zip(found[:3], expected):
        torch.testing.assert_close(runs[:, 1], exact.expand_as(runs[:, 1]), rtol=1e-9, atol=1e-9)
        assert not torch.equal(runs[0], runs[1])
    torch.testing.assert_close(found.end_values[1, 0], on_rows(function(PAIR[0] - 0.5)))


def test_rows_without_derivatives_still_move_if_their_values_differ(only_taylor):
    """At the first point the last row is at a saddle of third order."""

    def function(point):
        rows = torch.stack([saddle(point), (point - PAIR[0]).sum() ** 3 * torch.ones(3)])
        return (rows @ W[:3]).flatten()

    ends = torch.stack([PAIR[:1] + 0.5, PAIR[:1] - 0.5])
    found = Derivatives(function, torch.float64, torch.float64).around(PAIR[:1], ends)
    torch.testing.assert_close(found.end_values[0, 0], function(ends[0, 0]))


@pytest.mark.parametrize("name", ["gpt2", "bert", "llama"])
def test_a_model_takes_one_call_and_its_error_estimate_holds(name, only_taylor):
    model, calls = small_model(name).base_model, []
    model.register_forward_hook(lambda *_: calls.append(1))
    exact = function_geometry(last_state_of(model), POINTS)
    assert len(calls) == 1
    rough = function_geometry(last_state_of(model), POINTS, dtype=torch.float32)
    actual = (rough.scalar_curvature - exact.scalar_curvature).abs()
    assert (actual <= rough.error).all() and (rough.error < 1e-2 * exact.scalar_curvature.abs()).all()


def written_through_a_view(x):
    out = torch.cat([x, x[:1]])
    out[2:].mul_(x[1])
    return out


def read_through_an_older_view(x):
    out = x[:1].exp().log()
    view = out.view(1)
    out *= x[1]
    return torch.cat([x, view])


@pytest.mark.parametrize(
    "function",
    [written_through_a_view, read_through_an_older_view, lambda x: torch.cat([x, x.cumprod(0)[1:]])],
)
def test_without_a_rule_the_answer_is_the_same(function):
    np.testing.assert_allclose(curvature(function, POINTS), saddle_curvature(POINTS), rtol=1e-12)
    for found, expected in zip(jets(function, PAIR), reverse_mode(saddle, PAIR[1])):
        torch.testing.assert_close(found[1], expected.movedim(0, -1))


def test_a_function_that_has_no_rule_still_runs_to_its_end():
    layer = nn.Identity()

    def function(x):
        hook = layer.register_forward_hook(lambda *call: torch.cat([x, x.cumprod(0)[1:]]))
        value = layer(x)
        hook.remove()
        return value

    assert curvature(function, [1, 1]) == pytest.approx(-2 / 9) and not layer._forward_hooks


@pytest.mark.parametrize(
    "number", [lambda x: x[1].item(), lambda x: x.tolist()[1], lambda x: torch.tensor([x[0], x[1]])[1]]
)
def test_a_number_taken_out_of_the_point_is_not_mistaken_for_a_constant(number):
    try:
        found = function_geometry(lambda x: torch.cat([x, x[:1] * number(x)]), POINTS[0])
    except GeomattnError:
        return
    assert found.reason == "not smooth"


def test_rounding_in_a_constant_is_counted(only_taylor):
    found = function_geometry(lambda x: (torch.tensor(1e12) + 0.1 - 1e12) * saddle(x), POINTS)
    assert "" not in found.reason


def test_a_sharp_bend_gets_a_shorter_step(only_taylor):
    found = curvature(lambda x: torch.cat([x, (1e5 * x[:1]).sin() / 1e5 + x[1:] ** 2]), [1e-5, 0])
    assert found == pytest.approx(-4e5 * math.sin(1) / (1 + math.cos(1) ** 2) ** 2, rel=1e-9)


def test_a_large_weight_is_converted_in_blocks(monkeypatch):
    layer = nn.Linear(3, 11)
    whole = curvature(lambda x: layer(saddle(x)).tanh(), POINTS)
    monkeypatch.setattr(own_types, "_BLOCK", 12)
    np.testing.assert_allclose(curvature(lambda x: layer(saddle(x)).tanh(), POINTS), whole, rtol=1e-10)


def test_jets_carry_gradients_to_weights_and_points(only_taylor):
    def derivatives(weight, points):
        def function(x):
            return F.layer_norm(F.linear(x[None], weight).tanh(), (4,)).softmax(1)[0] @ weight

        return tuple(jets(function, points, PLANE[None, :, :2].expand(2, 2, 2)))

    given = W[:4, :2].clone().requires_grad_(), PAIR.clone().requires_grad_()
    assert all(part.requires_grad for part in derivatives(*given))
    assert torch.autograd.gradcheck(derivatives, given, fast_mode=True)


def test_jets_honour_a_detach():
    assert not jets(lambda x: x * x.detach(), PAIR)[2].any()


def test_a_result_made_of_rows_that_stay_has_rank_zero(only_taylor):
    found = function_geometry(lambda x: torch.cat([W[:2], (x @ W[:2])[None]])[0], POINTS[0])
    assert (found.rank.item(), found.reason.item()) == (0, "degenerate metric")
