"""The derivation of each result on a region states its box, its method and its enclosure."""

import re

import pytest

import geomattn as ga
from geomattn.derive.pdf import compile_pdf
from geomattn.theorems import Theorem
from tests.cases import CURVED, gated3

K = "gaussian_curvature"
BOX = {"u": (-1, "pi/4"), "v": (-0.5, 2)}


@pytest.fixture(scope="module")
def results():
    saddle, umbrella = (
        ga.output_manifold(["u", "v", "a*u*v"], "u v"),
        ga.output_manifold(["u", "u*v", "v^2"], "u v"),
    )
    one = saddle.subs({"a": 1})
    return {
        "bounds": one.bounds(f"{K}/3 + christoffel[u, u, v]^2", over=BOX),
        "infinite": umbrella.bounds(K, over=BOX),
        "proved": saddle.prove(f"-5 < {K} < 0", over=BOX | {"a": (1, 2)}),
        "refuted": one.prove(f"{K} < -1/2", over=BOX),
        "undecided": one.prove(f"{K} < 0", over=BOX, max_boxes=3),
        "plane": CURVED["xor"][0]().prove(f"{K} < 0"),
        "sample": one.prove(f"{K} < -1/2"),
        "integral": one.integral(one.laplacian("u^2", lazy=True), over=BOX, tolerance=1e-3),
        "singular": umbrella.singular_points(over=BOX),
    }


def test_each_states_its_box_method_and_status(results):
    for name, result in results.items():
        text = result.derivation().markdown()
        assert f"The result is {result.status}" in text
        if name not in ("plane", "sample"):
            assert r"\frac{\pi}{4}" in text and "Taylor models" in text and f"is {result.boxes:,}." in text
    assert "Exact algebra" in results["plane"].derivation().markdown()
    assert "Krawczyk" in results["singular"].derivation().markdown()
    assert r"-\infty" in results["infinite"].derivation().markdown()


def test_printed_ends_are_rounded_outward(results):
    found = results["bounds"]
    rows = next(step.table.rows for step in found.derivation().steps if step.heading == "The result")
    for (_, (low,), (high,)), enclosure in zip(rows, (found.minimum, found.maximum), strict=True):
        assert 0 <= enclosure[0] - float(low.name) < 1e-9 and 0 <= float(high.name) - enclosure[1] < 1e-9


@pytest.mark.tex
def test_they_compile_without_an_overfull_line(results):
    steps = [step for result in results.values() for step in result.derivation().steps]
    _, log = compile_pdf(ga.derive.Derivation("All", steps).latex())
    assert not re.search(r"Overfull|Missing character", log)


@pytest.mark.parametrize(
    ("strengths", "limit", "status"),
    [((0.1, 1), None, "proved"), ((0, 1), None, "refuted"), ((0.1, 1), 2, "undecided")],
)
def test_curved_for_every_strength_is_a_theorem(strengths, limit, status):
    def argument(proof):
        over = {"u": (0.2, 0.4), "v": (-0.3, -0.1), "alpha": strengths}
        proof.inequality("curved", gated3(gate_strength="alpha"), f"{K} < 0", over=over, max_boxes=limit)

    result = Theorem("strength", "It is curved for every α.", argument).verify()
    (check,) = result.checks
    assert (result.status, check.symbols, check.sampled) == (status, ("u", "v", "alpha"), {})
    assert check.point.get("alpha") == ("0" if status == "refuted" else None)
