"""The data, the network, training and the measures."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from geomattn.experiments import difficulty, network
from geomattn.experiments.designs import CONTROL, CURVED, GATES, LINEAR, QUICK_BUDGET, UNGATED
from geomattn.experiments.network import Network
from geomattn.experiments.network_geometry import curvature_measures, measure
from geomattn.experiments.tasks import Stream, generator
from geomattn.experiments.training import held_out_accuracy, train


@pytest.mark.parametrize(("task", "separable"), [(CURVED, False), (LINEAR, True)])
def test_classes_are_balanced_and_only_one_task_is_linear(task, separable):
    sequences, labels = task.sample(4000, generator(0, Stream.TRAINING))
    assert sequences.shape == (4000, 8, 2)
    assert labels.mean() == pytest.approx(0.5, abs=0.04)
    features = np.c_[sequences.mean(axis=1), np.ones(4000)]
    fitted = features @ np.linalg.lstsq(features, 2.0 * labels - 1)[0] > 0
    assert np.mean(fitted == labels) == pytest.approx(0.98 if separable else 0.5, abs=0.06)


def test_held_out_sequences_are_in_no_seeds_training_set():
    drawn = [CURVED.sample(100, generator(seed, stream))[0] for seed in (0, 1, 2) for stream in Stream]
    assert len(np.unique(drawn)) == np.size(drawn)


@pytest.mark.parametrize("variant", [UNGATED, *GATES.values(), CONTROL], ids=lambda variant: variant.name)
def test_the_network_agrees_with_pytorchs_attention(variant):
    together = Network.initial(variant, 2, [3, 4])
    weights = together.member(1).weights
    tokens = torch.from_numpy(CURVED.sample(5, generator(0, Stream.TRAINING))[0])

    def linear(name, x):
        return functional.linear(x, weights[name].T, weights[f"{name}.bias"][0])

    stream = linear("embed", tokens)
    for layer in range(2):
        x = functional.layer_norm(stream, (64,))
        y = functional.scaled_dot_product_attention(
            *(linear(f"{p}{layer}", x) for p in ("query", "key", "value"))
        )
        alpha = variant.gate_strength
        gate = y.sigmoid() if variant.pointwise else 1 - alpha + alpha * linear(f"gate{layer}", x).sigmoid()
        stream = stream + linear(f"out{layer}", gate * y)
    found = together.represent(tokens.float().expand(2, -1, -1, -1))[1]
    np.testing.assert_allclose(found, stream.mean(1), atol=1e-5)


def test_a_seed_trains_as_it_would_alone():
    budget = replace(QUICK_BUDGET, steps=5)
    together, alone = (train(CURVED, GATES[1], 1, seeds, budget) for seeds in ([0, 7], [7]))
    tokens = torch.from_numpy(CURVED.sample(5, generator(0, Stream.HELD_OUT))[0])[None]
    torch.testing.assert_close(
        together.member(1).logits(tokens), alone.member(0).logits(tokens), atol=1e-4, rtol=0
    )


def test_training_learns_the_linear_task():
    trained = train(LINEAR, GATES[1], 1, [0, 1], replace(QUICK_BUDGET, steps=40))
    assert min(held_out_accuracy(trained, LINEAR, [0, 1], QUICK_BUDGET)) > 0.9
    assert max(held_out_accuracy(trained, CURVED, [0, 1], QUICK_BUDGET)) < 0.7


def test_a_network_built_to_be_flat_measures_flat(monkeypatch):
    """With values in the embedding's plane the image is that plane, yet the proxy is positive."""
    monkeypatch.setattr(network.functional, "layer_norm", lambda x, shape: x)
    ungated, gated = (Network.initial(variant, 1, [0]).member(0) for variant in (UNGATED, GATES[1]))
    for model in (ungated, gated):
        model.weights["query0"] *= 100
        model.weights["value0"] = model.weights["out0"] = torch.eye(64, dtype=torch.float64)
    flat = measure(ungated, 0, 2)
    assert flat["proxy"] > 0.01
    assert flat["curvature"] == flat["total_curvature"] == 0
    assert measure(gated, 0, 2)["total_curvature"] > 1e-3


def test_scaling_the_representation_moves_only_the_measures_that_have_units(monkeypatch):
    model = Network.initial(GATES[1], 1, [0]).member(0)
    before, represent = measure(model, 0, 2), Network.represent
    monkeypatch.setattr(Network, "represent", lambda self, sequences: 10 * represent(self, sequences))
    factors = {"proxy": 10, "size": 10, "curvature": 0.01}
    assert before["total_curvature"] > 0
    assert measure(model, 0, 2) == pytest.approx({key: before[key] * factors.get(key, 1) for key in before})


def test_total_curvature_of_a_whole_sphere_is_four_pi():
    polar_angle = (np.arange(200) + 0.5) * math.pi / 200
    # The square of side 4 covers a sphere of radius 3 once.
    metric = np.array(
        [9 * np.diag([(math.pi / 4) ** 2, (math.pi / 2 * math.sin(t)) ** 2]) for t in polar_angle]
    )
    found = curvature_measures(np.full(200, 2 / 9), metric)
    expected = {
        "curvature": 2 / 9,
        "total_curvature": 4 * math.pi,
        "positive_share": 1,
        "unreliable_points": 0,
    }
    assert found == pytest.approx(expected, rel=1e-4)


def test_unreliable_points_are_counted_and_left_out():
    metric = np.array([np.eye(2)] * 3)
    found = curvature_measures(np.array([-2, math.nan, 4]), metric)
    assert found == {"curvature": 3, "total_curvature": 24, "positive_share": 0.5, "unreliable_points": 1}
    assert math.isnan(curvature_measures(np.full(3, math.nan), metric)["curvature"])


def test_the_pilot_chooses_the_headroom_nearest_five_points(capsys):
    difficulty.main(replace(QUICK_BUDGET, steps=3))
    lines = capsys.readouterr().out.splitlines()
    rows = [[float(entry.strip(" %")) for entry in line.strip("|").split("|")] for line in lines[2:-2]]
    best = min(rows, key=lambda row: abs(row[2] - row[1] - 5))
    assert (len(rows), lines[-1]) == (5, f"Chosen winding: {best[0]:.0f}")
