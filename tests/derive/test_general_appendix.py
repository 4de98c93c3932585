"""The appendix for all sizes: what it prints is true, complete, and fits a paper."""

import dataclasses
import functools
import re

import numpy as np
import pytest
import sympy as sp

import geomattn as ga
from geomattn.derive import Derivation, Step, recheck
from geomattn.derive.pdf import compile_pdf
from geomattn.geometry.general.quantities import OutputGeometry
from tests.derive.reader import compiled_pages, github_faults

K, V, W = ga.symbolic_array("K", "N d"), ga.symbolic_array("V", "N m"), ga.symbolic_array("W", "m d")
SIGMA = ga.symbolic_array("Sigma", "m m", symmetric=True)
MANIFOLDS = {
    "gated": lambda: ga.general_manifold(ga.Head(K, V, gate=W, scale="beta"), "d"),
    "weights": lambda: ga.general_manifold(ga.Head(K, V, scale="beta"), "d", of="weights"),
    "free": lambda: ga.general_manifold(lambda q: ga.ops.softmax(np.append(q, 0)), "d", of="weights"),
    "kinks": lambda: ga.general_manifold(lambda q: np.maximum(W @ q, 0) ** 2 + W @ q, "d", covariance=SIGMA),
    "affine": lambda: ga.general_manifold(lambda q: W @ q, "d", covariance="v"),
    "positive": lambda: ga.general_manifold(lambda q: np.log(W @ q), "d"),
    "fixed": lambda: ga.general_manifold(lambda q: np.tanh(np.array([[1, 2], [0, 1], [3, 1]]) @ q), 2),
}


@functools.cache
def derived(name, **options):
    return MANIFOLDS[name]().derivation(**options)


@pytest.mark.parametrize("name", MANIFOLDS)
def test_every_quantity_is_true_at_other_sizes(name):
    readings = recheck(derived(name), seed=2)
    assert len(readings) >= 10 and all(reading.holds for reading in readings)
    assert not github_faults(derived(name).markdown())


def test_the_proposition_states_the_result():
    jacobian, *_, riemann = derived("gated").proposition.equations
    G = MANIFOLDS["gated"]()
    assert (jacobian.right, riemann.right) == (G.jacobian.expression, G.riemann_lowered.expression)
    text = derived("gated").markdown()
    assert "be the map in (2)" in text and "is curved for some sizes" in text
    assert "is flat wherever" in derived("affine").markdown()
    assert "off the map's kinks" in derived("kinks").markdown()


def test_recheck_reads_what_is_printed():
    def slipped(equation):
        is_cumulant = str(equation.left).startswith("T[")
        return dataclasses.replace(equation, right=2 * equation.right) if is_cumulant else equation

    changed = Derivation("", [Step("", equations=[*map(slipped, derived("gated").equations[:-1])])])
    readings = recheck(changed, values={"d": 3, "N": 4, "beta": 2})
    holds = {reading.equation.gives: reading.holds for reading in readings}
    assert holds["metric"] and holds["second_derivative"] is holds["scalar_curvature"] is False
    assert readings[0].point[sp.Symbol("K")].shape == (4, 3)


def test_a_wrong_formula_is_not_written(monkeypatch):
    monkeypatch.setattr(
        OutputGeometry, "scalar_curvature", property(lambda self: self.output.summed({0: self.outputs}))
    )
    with pytest.raises(ga.GeomattnError, match="scalar_curvature fails its numerical check"):
        ga.general_manifold(lambda q: (W @ q) ** 2, "d").derivation()


def test_a_singular_metric_is_said():
    text = ga.general_manifold(lambda q: ga.ops.softmax(q), "d").derivation().markdown()
    assert "No numerical trial found a point" in text and "had no value" in text
    single = ga.general_manifold(lambda q: q @ q, "d").derivation()
    assert "is singular. For all sizes" in single.markdown() and "riemann" not in single.sections


def test_some_sections_bring_the_names_that_they_need():
    short = derived("gated").only("jacobian")
    assert [str(x.left).partition("[")[0] for x in short.equations] == [*"szay", "Kbar", "C", "J"]
    assert [reading.holds for reading in recheck(derived("gated").only("result"))][-5:] == [True] * 5


def test_other_letters():
    derivation = derived("weights", letters="ijklm", title="Weights")
    text = derivation.latex()
    assert "R_{i j k l}" in text and "K_{j a}" not in text and "{abcd}" not in text
    assert derivation.title == "Weights" and all(reading.holds for reading in recheck(derivation))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"letters": "greek"}, "holds beta"),
        ({"sections": "metrik"}, "Did you mean 'metric'"),
        ({"title": 3}, "title"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ga.GeomattnError, match=message):
        derived("gated", **options)


@pytest.mark.tex
def test_the_gated_head_takes_two_pages():
    assert compiled_pages(derived("gated").latex()) == 2


@pytest.mark.tex
def test_three_fragments_in_a_paper_of_two_columns():
    body = "".join(
        derived(name).latex(fragment=True, line_width=229, prefix=name, heading_level=1)
        for name in ("gated", "free", "kinks")
    )
    _, log = compile_pdf(
        r"\documentclass[twocolumn]{article}\usepackage{amsmath,amssymb,graphicx}\begin{document}"
        rf"By Proposition~\ref{{gated:prop}} and \eqref{{free:metric}}.\appendix{body}\end{{document}}"
    )
    assert re.findall(r"Overfull.*|.*multiply.*|.*undefined.*|Missing character.*", log) == []
