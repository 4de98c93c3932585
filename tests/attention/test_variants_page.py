"""The curvature of each variant in docs/variants.md, against differences of the page's own NumPy function."""

import numpy as np
import pytest

import geomattn as ga
from tests.attention.differences import scalar_curvature
from tests.test_docs import ROOT, blocks

POINT = np.array([0.4, 0.7, 0.9])
CURVED = [
    "standard",
    "sigmoid",
    "relu_squared",
    "sink",
    "differential",
    "soft_capped",
    "alibi",
    "rope",
    "swiglu",
]


@pytest.fixture(scope="module")
def page():
    """The page's names. Its own test computes the verdicts."""
    scope = {}
    for block in blocks((ROOT / "docs" / "variants.md").read_text(encoding="utf-8")):
        exec("\n".join(line for line in block.split("\n") if not line.startswith("verdicts(")), scope)
    return scope


def with_keys(page, name, count):
    return lambda q: page[name](q, page["keys"][:count], page["values"][:count])


def both(function, point):
    manifold = ga.output_manifold(function, ["u", "v", "w"][: len(point)])
    return manifold.lambdify("scalar_curvature")(point), scalar_curvature(function, point, step=1e-2)


@pytest.mark.parametrize("name", CURVED)
def test_a_curved_variant(page, name):
    found, expected = both(with_keys(page, name, 5), POINT)
    assert abs(expected) > 1e-3
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "count"),
    [("sparsemax", 5), ("sigmoid", 3), ("relu_squared", 3), ("sink", 3)]
    + [(name, 4) for name in ("standard", "differential", "soft_capped", "alibi", "rope")],
)
def test_a_flat_variant(page, name, count):
    assert both(with_keys(page, name, count), POINT) == pytest.approx((0, 0), abs=1e-6)


@pytest.mark.parametrize(("name", "is_flat"), [("linear", True), ("latent", True), ("qk_normed", False)])
def test_a_variant_of_rank_two_on_a_chart_of_its_image(page, name, is_flat):
    found, expected = both(lambda p: with_keys(page, name, 5)(np.append(p, 0.9)), np.array([0.4, -0.7]))
    assert (abs(expected) < 1e-6) == is_flat
    assert found == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_the_block_on_its_plane(page):
    found, expected = both(lambda p: page["block"](page["origin"] + p @ page["directions"]), POINT[:2])
    assert found == pytest.approx(expected, rel=1e-4)
