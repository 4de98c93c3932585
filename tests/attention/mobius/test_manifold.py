from pathlib import Path

import mpmath
import numpy as np
import pytest

import geomattn as ga
from geomattn.derive import recheck
from tests.attention import variants

SPEC = Path(__file__).parents[3] / "examples" / "specs" / "mobius.toml"
CONTEXT = [[1, 1j], [1j, 2], [-1, 1 + 1j]]
SLICE = {"origin": [0, 1, 0, 1], "directions": [[1, 0, 0, 0], [0, 1, 1, 0]]}


def by_definition(score):
    def output(point):
        u, v = point
        rho = [u + 1j * v, 1 + v + 1j]
        tokens = mpmath.matrix([*CONTEXT, rho])
        scores = tokens * mpmath.matrix([(2 * z + 1j) / (z + 3) for z in rho]) / mpmath.sqrt(2)
        real, imag, modulus = (variants.softmax(map(part, scores)) for part in (mpmath.re, mpmath.im, abs))
        return tokens.T * {"real": real, "modulus": modulus, "separate": real + 1j * imag}[score]

    return output


@pytest.mark.parametrize("score", ["real", "modulus", "separate"])
def test_curvature_is_that_of_the_definition(score):
    manifold = ga.output_manifold(ga.MobiusHead(2, "i", 1, 3, context=CONTEXT, score=score), "u v", **SLICE)
    expected = variants.oracle_curvature(by_definition(score), [0.5, -0.25])
    assert manifold.flatness().status == "curved"
    assert manifold.lambdify("scalar_curvature")([0.5, -0.25]) == pytest.approx(expected, rel=1e-9)
    assert float(manifold.at([0.5, -0.25]).scalar_curvature) == pytest.approx(expected, rel=1e-9)


def test_a_manifold_is_singular_on_the_pole():
    manifold = ga.output_manifold(ga.MobiusHead(2, "i", 1, 3, context=CONTEXT), "u v", **SLICE)
    with pytest.warns(ga.SingularPointWarning, match=r"1 of 2 points, such as \[-3"):
        assert np.isnan(manifold.lambdify("scalar_curvature")([[0, 0], [-3, 0]])).tolist() == [False, True]
    with pytest.raises(ga.GeomattnError, match="singular"):
        _ = manifold.at([-3, 0]).scalar_curvature


def test_three_keys_fill_their_hull_and_their_weights_lie_on_a_sphere():
    head = ga.MobiusHead(2, "i", 1, 3, keys=[[0], [1], ["i"]], values=[[1, "i"], [2, 0], ["i", 3]])
    assert ga.output_manifold(head, "u v").flatness().status == "flat"
    assert ga.weight_manifold(head, "u v").lambdify("gaussian_curvature")([0.3, 2]) == pytest.approx(1 / 4)


def test_the_derivation_rechecks():
    manifold = ga.output_manifold(ga.MobiusHead(0, 1, 1, 3, context=CONTEXT[:2]), "u v", **SLICE)
    assert {reading.holds for reading in recheck(manifold.derivation())} == {True}


def test_the_example_spec_runs_through_every_command(tmp_path):
    assert variants.reported_curvature(SPEC, "0.3,-0.2") == pytest.approx(-7.7442648929570559, rel=1e-9)
    variants.assert_derives_and_plots(SPEC, tmp_path, "A Möbius head")


def test_a_spec_reads_complex_arrays(tmp_path):
    np.savez(tmp_path / "head.npz", context=np.array(CONTEXT), b=np.array([1j, 1j]))
    lines = ['coordinates = "u v"', *(f"{key} = {value}" for key, value in SLICE.items()), "[mobius]"]
    lines += [
        "a = 2",
        'b = "head.npz:b"',
        "c = 1",
        "d = 3",
        'context = "head.npz:context"',
        'score = "modulus"',
    ]
    (tmp_path / "head.toml").write_text("\n".join(lines))
    expected = variants.oracle_curvature(by_definition("modulus"), [0.5, -0.25])
    assert variants.reported_curvature(tmp_path / "head.toml", "0.5,-0.25") == pytest.approx(expected)


def test_a_spec_with_a_constant_map_is_bad_input(tmp_path):
    (tmp_path / "bad.toml").write_text('coordinates = "u v"\n[mobius]\na = 1\nb = "i"\nc = "i"\nd = -1')
    result = variants.run("curvature", tmp_path / "bad.toml")
    assert result.exit_code == 2
    assert "ad − bc is 0" in result.stderr


@pytest.mark.parametrize(("score", "rank"), [("real", 4), ("modulus", 3), ("separate", 4)])
def test_fixed_keys_give_the_rank(score, rank):
    keys, values = np.random.default_rng(0).normal(size=(2, 7, 4, 2)).round(1) @ [1, 1j]
    keys[:, 2:] = 0
    manifold = ga.output_manifold(
        ga.MobiusHead(2, "i", 1, 3, keys=keys, values=values, score=score), "a b c d p q r s"
    )
    assert manifold.rank() == manifold.reduced().dimension == rank
    assert manifold.flatness().status == "curved"
