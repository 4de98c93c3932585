"""The penalty of the intervention, and the measures that would show it being cheated."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from geomattn.experiments.designs import CURVED, GATES, QUICK_BUDGET, Penalised
from geomattn.experiments.network import Network
from geomattn.experiments.network_geometry import shape, token_proxy
from geomattn.experiments.penalty import densities, log_curvature
from geomattn.experiments.tasks import Stream, generator
from geomattn.experiments.training import train

SEQUENCES = torch.from_numpy(CURVED.sample(6, generator(0, Stream.HELD_OUT))[0])


def test_the_densities_of_a_sphere():
    """The square of side 4 covers a sphere of radius 3 once, with equal areas."""

    def sphere(sequences):
        height, angle = (sequences.mean(-2) / 2).unbind(-1)
        ring = (1 - height**2).sqrt()
        return 3 * torch.stack([ring * (math.pi * angle).cos(), ring * (math.pi * angle).sin(), height], -1)

    found = torch.stack(densities(sphere, SEQUENCES / 2), 1)
    np.testing.assert_allclose(found, [[4 * math.pi, 8 * math.pi, 36 * math.pi]] * 6)
    assert log_curvature(sphere, SEQUENCES / 2).item() == pytest.approx(math.log(1 + 4 * math.pi))


def test_rescaling_changes_no_measure_of_shape(monkeypatch):
    model, represent = Network.initial(GATES[1], 1, [0]).member(0), Network.represent
    before = shape(model, 0, 2)
    monkeypatch.setattr(Network, "represent", lambda self, sequences: 10 * represent(self, sequences))
    assert before["typical_curvature"] > 0
    assert shape(model, 0, 2) == pytest.approx(before)


@pytest.mark.parametrize("kept", [1, 2])
def test_a_squash_that_the_classifier_undoes_is_seen(kept, monkeypatch):
    model, represent = Network.initial(GATES[1], 1, [0]).member(0), Network.represent
    before = shape(model, 0, 2)
    squash = torch.where(torch.arange(64) < kept, 1, 1e-4).double()
    monkeypatch.setattr(Network, "represent", lambda self, sequences: squash * represent(self, sequences))
    model.weights["hidden"] /= squash[:, None]
    after = shape(model, 0, 2)
    assert after["read_curvature"] == pytest.approx(before["read_curvature"])
    falls = "relative_area" if kept == 1 else "typical_curvature"
    assert after[falls] < before[falls] / 100


def test_the_penalty_moves_the_curvature_the_way_of_its_sign():
    budget = replace(QUICK_BUDGET, steps=12)
    down, none, up = (
        shape(train(CURVED, variant, 1, [0], budget).member(0), 0, 4)["typical_curvature"]
        for variant in (Penalised.of(GATES[1], 3), GATES[1], Penalised.of(GATES[1], -3))
    )
    assert 1.5 * down < none < up / 1.5


def test_a_penalised_seed_trains_as_it_would_alone():
    budget, variant = replace(QUICK_BUDGET, steps=2), Penalised.of(GATES[1], 3)
    together, alone = (train(CURVED, variant, 1, seeds, budget) for seeds in ([0, 7], [7]))
    logits = together.member(1).logits(SEQUENCES[None]), alone.member(0).logits(SEQUENCES[None])
    torch.testing.assert_close(*logits, atol=1e-4, rtol=0)


def test_the_token_proxy_moves_the_tokens_apart(monkeypatch):
    """Along any unit direction the second derivative of the sum of all 16 squares is 2."""
    monkeypatch.setattr(Network, "represent", lambda self, x: x.square().sum((-2, -1))[..., None])
    model = Network.initial(GATES[1], 1, [0]).member(0)
    assert token_proxy(model, 0, 2)["token_proxy"] == pytest.approx(2)
    # The tokens' variance does not change as they move together, so the latent's proxy would be 0.
    monkeypatch.setattr(Network, "represent", lambda self, x: x.var(-2))
    assert token_proxy(model, 0, 2)["token_proxy"] > 0.1
