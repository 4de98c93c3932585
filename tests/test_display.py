"""What a notebook shows: typeset, short, without any computation, and with users' text kept as text."""

import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn.geometry import site
from geomattn.theorems import Theorem
from geomattn.theorems.result import Results
from tests.cases import K3, V3, W3, gated3

HOSTILE = r"<script>$x$ *y* | \input{z}"


def head_latex(head):
    return head._repr_latex_()


@pytest.fixture
def nothing_is_computed(monkeypatch):
    def fail(*arguments, **options):
        raise AssertionError("a display must compute nothing")

    for name in ("Analysis", "closed_form"):
        monkeypatch.setattr(site, name, fail)


def test_a_manifold_shows_what_defines_it(nothing_is_computed):
    sphere = ga.Manifold([["r^2", 0], [0, "r^2*sin(theta)^2"]], "theta p", domain={"theta": (0, "pi")})
    shown = sphere._repr_latex_()
    for part in (r"(\theta, \; p)", r"r^{2} \sin^{2}", r"\theta \in \left(0, \pi\right)", "parameters } r"):
        assert part in shown
    at_point = sphere.at([1, "1/2"], parameters={"r": 2})._repr_latex_()
    assert r"\left(1, \; \frac{1}{2}\right)" in at_point and "r = 2" in at_point
    assert r"\mu \in \mathbb{R}^{3}" in gated3()._repr_latex_()
    assert r"\Sigma" in ga.output_manifold(["u", "v"], "u v", covariance=["1 + u^2", 1])._repr_latex_()
    assert "p_i" in ga.weight_manifold(ga.Head(K3, V3), "u v")._repr_latex_()
    assert r"\phi" in sphere.pullback(["x", "x*y"], "x y")._repr_latex_()


def test_a_family_by_quadrature_shows_too():
    family = ga.fisher_rao(
        "log(k) - k*x", "k", support={"x": (0, None)}, domain={"k": (0, None)}, method="quadrature"
    )
    assert "by quadrature" in family._repr_latex_()


def test_a_small_head_shows_its_weights():
    shown = head_latex(ga.Head(K3, V3, gate=W3, gate_strength="alpha", scale="beta"))
    assert r"K = \left[\begin{matrix}0 & 0\\1 & 0\\0 & 1\end{matrix}\right]" in shown
    assert r"1 + \alpha (\sigma(W x) - 1)" in shown and r"s = \beta" in shown


def test_the_variants_show_their_options():
    assert "score" in head_latex(ga.MobiusHead(1, 0, 1, 1, context=[[1j]]))
    assert "rope" in head_latex(ga.TransportHead(*[np.eye(2)] * 3, context=[[1, 0]], transport="rope"))


def test_real_sizes_stay_short(nothing_is_computed):
    keys, values, gate = np.random.default_rng(0).normal(size=(3, 64, 64))
    head = ga.Head(keys, values, gate=gate)
    manifold = ga.output_manifold(head, [f"x{i}" for i in range(64)])
    attention = ga.SelfAttention(keys, values, gate, context=keys, rope=True, norm=ga.RMSNorm())
    assert r"K \in \mathbb{R}^{64 \times 64}" in head_latex(head)
    displays = [head_latex(head), head_latex(attention), manifold._repr_latex_()]
    assert max(map(len, [*displays, manifold.at(keys[0])._repr_latex_()])) < 900


def test_a_subclass_is_not_given_a_formula_that_it_may_not_obey():
    class My_Head(ga.Head):
        def __call__(self, query):
            return super().__call__(query) ** 2

    shown = head_latex(My_Head(K3, V3))
    assert r"My{\_}Head" in shown and "softmax" not in shown


def test_names_stay_text():
    name = sympy.Symbol(r"\input{z}$")
    for shown in (ga.Manifold([[name]], "x")._repr_latex_(), head_latex(ga.Head(K3, V3, scale=name))):
        assert r"\input" not in shown and shown.replace(r"\$", "").count("$") == 2


def test_verdicts():
    curved = ga.output_manifold(["u", "v", "u*v"], "u v").flatness()._repr_markdown_()
    assert curved.startswith(r"**Curved:** $R_{0,1,0,1} \approx -1.0 \neq 0$")
    assert ga.Manifold([[1]], "x").flatness()._repr_markdown_().startswith("**Flat:** $R_{abcd} = 0$")
    assert "<script>" not in ga.Verdict("undecided", HOSTILE)._repr_markdown_()


def test_a_theorem_shows_its_statement_without_running():
    runs = []

    def argument(proof):
        runs.append(proof.equal(HOSTILE, 1, 2))

    theorem = Theorem(HOSTILE, HOSTILE, argument, hypotheses=["It is real."], formula="K = 0")
    shown = theorem._repr_markdown_()
    assert not runs and "$$\nK = 0" in shown and "It is real." in shown
    result = theorem.verify()
    assert (
        "is REFUTED**" in result._repr_markdown_()
        and "got 1, expected 2" in Results([result])._repr_markdown_()
    )
    for text in (shown, result._repr_markdown_(), Results([result])._repr_markdown_()):
        assert r"&lt;script&gt;<span>\$</span>x<span>\$</span> \*y\* \| \\input{z}" in text
        assert "<script>" not in text
