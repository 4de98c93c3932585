"""How short the formulas are, what they print as, and what a general manifold does with its arguments."""

import copy
import math
import pickle
import re
import subprocess

import numpy as np
import pytest
import sympy as sp
from scipy.special import softmax

import geomattn as ga
from geomattn.indexed import printing
from tests.indexed import variants

K, V, W = ga.symbolic_array("K", "N d"), ga.symbolic_array("V", "N m"), ga.symbolic_array("W", "m d")
VALUES = {
    "K": [[0, 0], [1, 0], [0, 1]],
    "V": [[1, 0, 2], [0, 1, 1], [2, 1, 0]],
    "W": [[1, 0], [0, 1], [1, -1]],
}


def gated():
    return ga.general_manifold(ga.Head(K, V, gate=W, scale="beta"), "d")


def first_line(formula):
    return repr(formula).split("\n")[0]


def test_the_gated_head_has_two_terms_and_four():
    G = gated()
    assert first_line(G.jacobian) == "J[i, a] = s[i]*(beta*C[i, a] + (1 - s[i])*W[i, a]*y[i])"
    gate, terms = sorted(G.second_derivative.expression.args, key=lambda factor: factor.is_Add)
    assert (str(gate), len(terms.args)) == ("s[i]", 4)
    assert [str(name.base) for name in G.jacobian.definitions].count("y") == 1


def test_the_weights_riemann_tensor_is_a_quarter_of_two_products_of_third_cumulants():
    R = ga.general_manifold(ga.Head(K, V, scale="beta"), "d", of="weights").riemann_lowered
    assert (
        first_line(R)
        == "R[a, b, c, d] = sum_ef(g_inv[e, f]*(S[a, d, e]*S[b, c, f] - S[a, c, e]*S[b, d, f]))/4"
    )
    assert {"  S[a, b, c] = beta**3*T[a, b, c]", "  g[a, b] = beta**2*C[a, b]"} <= {*repr(R).split("\n")}


def test_the_inverse_of_the_weights_own_metric_is_explicit():
    logits = ga.general_manifold(lambda q: softmax(np.append(q, 0)), "d", of="weights")
    assert first_line(logits.inverse_metric) == "g_inv[a, b] = delta[a, b]/a[a] + 1/a[d]"
    mixture = ga.general_manifold(ga.Mixture(ga.symbolic_array("V", "d+1 m")), "d", of="weights")
    assert repr(mixture.inverse_metric) == "g_inv[a, b] = q[a]*(delta[a, b] - q[b])"
    assert first_line(gated().inverse_metric) == "g_inv[a, b] = inverse(g)[a, b]"


def test_letters_do_not_depend_on_what_was_asked_before():
    one, other = gated(), gated()
    assert one.scalar_curvature.definitions and repr(one.jacobian) == repr(other.jacobian)


def test_an_index_is_never_a_letter_that_stands_for_a_number():
    assert first_line(ga.general_manifold(ga.Head(K, V), "d").riemann_lowered).startswith("R[a, b, c, e] =")


def test_users_names_are_kept_and_stay_text():
    arrays = [
        ga.symbolic_array(name, shape) for name, shape in [("J", "N d"), ("y", "N m"), ("input_q", "m d")]
    ]
    G = ga.general_manifold(ga.Head(*arrays[:2], gate=arrays[2], scale=sp.Symbol(r"\input{x}")), "d")
    assert first_line(G.jacobian).startswith("J2[i, a]")
    assert r"(\mathrm{input}_{q})_{i a}" in G.jacobian.latex() and r"\input" not in G.jacobian.latex()
    values = dict(zip(["J", "y", "input_q"], VALUES.values())) | {r"\input{x}": 1}
    expected = gated().lambdify("metric", parameters=VALUES | {"beta": 1})([1, 2])
    assert G.metric.lambdify(parameters=values)([1, 2]) == pytest.approx(expected)


def test_sympy_itself_evaluates_a_formula():
    F = ga.general_manifold(lambda q: (W @ q) ** 2, "d").subs({"m": 1}).output
    ((name, meaning),) = F.definitions.items()
    explicit = F.expression.subs(name, meaning).subs(sp.Symbol("d"), 2).doit()
    assert str(explicit) == "(W[i, 0]*q[0] + W[i, 1]*q[1])**2"


def test_a_matrix_symbol_stands_for_an_array():
    N, d, m = sp.symbols("N d m", integer=True, positive=True)
    keys, values, gate = sp.MatrixSymbol("K", N, d), sp.MatrixSymbol("V", N, m), sp.MatrixSymbol("W", m, d)
    G = ga.general_manifold(ga.Head(keys, values, gate=gate, scale="beta"), d)
    assert repr(G.jacobian) == repr(gated().jacobian)
    own = ga.general_manifold(lambda q: values.T @ softmax(keys @ q / math.sqrt(q.shape[0])), d)
    assert ga.prove_identity(own.jacobian, ga.general_manifold(ga.Head(K, V), "d").jacobian)
    assert own.subs({keys: VALUES["K"], V: VALUES["V"]}).dimension == 2


def test_subs_gives_the_ordinary_manifold():
    M = gated().subs(VALUES, coordinates="u v")
    same = ga.output_manifold(ga.Head(VALUES["K"], VALUES["V"], gate=VALUES["W"], scale="beta"), "u v")
    assert M.at([0, 0]).gaussian_curvature == same.at([0, 0]).gaussian_curvature
    assert len(gated().subs({"N": 2, "d": 2, "m": 1}).parameters) == 4 + 2 + 2 + 1


def test_values_may_come_in_parts():
    part = gated().subs({"beta": 2, "K": VALUES["K"]})
    assert first_line(part.jacobian) == "J[i, a] = s[i]*(2*C[i, a] + (1 - s[i])*W[i, a]*y[i])"
    rest = {name: VALUES[name] for name in "VW"}
    expected = gated().lambdify("scalar_curvature", parameters=VALUES | {"beta": 2})([0.1, 0.2])
    assert part.scalar_curvature.lambdify(parameters=rest)([0.1, 0.2]) == pytest.approx(expected)
    assert part.lambdify("scalar_curvature", parameters=rest)([0.1, 0.2]) == pytest.approx(expected)


def test_a_batch_of_points_and_a_singular_one():
    f = ga.general_manifold(lambda q: np.append(q**2, q @ q**2), "d").inverse_metric.lambdify(
        parameters={"d": 2}
    )
    values = f([[[0, 0]], [[1, 2]]])
    assert values.shape == (2, 1, 2, 2) and not np.isfinite(values[0]).all() and np.isfinite(values[1]).all()


def test_a_metric_without_an_inverse_gives_no_curvature():
    for G in (ga.general_manifold(softmax, "d", of="weights"), ga.general_manifold(lambda q: q @ q, "d")):
        with pytest.raises(ga.DegenerateMetricError):
            G.formula("scalar_curvature")
    # Two keys leave a rank of 1, which only the sizes show.
    values = {"K": [[0.3, 0.1], [0.7, -0.9]], "V": VALUES["V"][:2]}
    assert np.isnan(
        ga.general_manifold(ga.Head(K, V), "d").scalar_curvature.lambdify(parameters=values)([0.1, 0.2])
    )


def test_it_can_be_copied_and_pickled():
    G = gated()
    assert repr(pickle.loads(pickle.dumps(G)).metric) == repr(copy.deepcopy(G).metric) == repr(G.metric)
    assert repr(pickle.loads(pickle.dumps(G.metric))) == repr(G.metric)


def test_curved_comes_with_sizes_and_values_that_can_be_checked():
    G = ga.general_manifold(ga.Head(K, V), "d")
    verdict = G.flatness()
    assert verdict.status == "curved" and "d = 2, N = 4, m = 3" in verdict.reason
    assert "N - 1 ≤ d" in verdict.reason
    component = G.riemann_lowered.lambdify(parameters=verdict.parameters)(verdict.point)[verdict.component]
    assert component == pytest.approx(float(verdict.enclosure[0]))


@pytest.mark.parametrize(
    ("function", "status", "method"),
    [
        (lambda q: W @ q + 1, "flat", "affine"),
        (
            lambda q: softmax(ga.symbolic_array("K", "d+1 d") @ q) @ ga.symbolic_array("V", "d+1 m"),
            "flat",
            "hull",
        ),
        (lambda q: np.concatenate([np.cos(q), np.sin(q)]), "flat", "exact"),
        (lambda q: np.append(q, np.sin(q.sum())), "flat", "exact"),
        (lambda q: np.maximum(q, 0) ** 2, "undecided", None),
        # It lies in a hull of d dimensions, but does not fill it.
        (lambda q: q / np.sqrt(q @ q), "curved", "ball"),
    ],
)
def test_verdicts(function, status, method):
    verdict = ga.general_manifold(function, "d").flatness()
    assert (verdict.status, verdict.method) == (status, method)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda q: q * q[3], "the index 3 picks entries"),
        (lambda q: q[1:], "picks entries"),
        (lambda q: q[::-1], "picks entries"),
        (np.sort, "to sort needs known sizes"),
        (np.cumsum, "a running sum needs known sizes"),
        (lambda q: q / q.max(), "picks the largest entry"),
        (lambda q: np.roll(q, 1), "needs known sizes"),
        (lambda q: np.outer(q, q), "merges or splits axes"),
        (lambda q: sum(q), "a loop or len needs a known size"),
        (lambda q: q + np.zeros(q.shape), "cannot count a loop or make an array"),
        (lambda q: np.linalg.inv(np.outer(q, q)) @ q, "an inverse or a determinant needs known sizes"),
        (lambda q: V @ q, "the inner sizes differ"),
        (lambda q: K @ q + ga.symbolic_array("K", "N"), "K names two different arrays"),
        (lambda q: K @ q * sp.Symbol("K"), "K names both an array and a number"),
        (lambda q: q * sp.Function("f")(sp.Symbol("t")), "no rule for f"),
        (["u", "v"], "has a fixed size"),
    ],
)
def test_a_map_without_a_formula_is_refused_with_the_reason(function, reason):
    with pytest.raises(ga.GeomattnError, match=reason):
        ga.general_manifold(function, "d")


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: ga.symbolic_array("K", "N-1 d"), "a size is a name"),
        (lambda: ga.symbolic_array("K", "0 d"), "a size is a name"),
        (lambda: ga.symbolic_array("K", ""), "from 1 to 8 axes"),
        (lambda: ga.symbolic_array("a b", "N"), "is not a name"),
        (lambda: ga.symbolic_array("K", "N d", symmetric=True), "square matrix"),
        (lambda: ga.Head(K, W), "values has m rows, but keys has N"),
        (lambda: ga.Head(K, V, mask=[True]), "a mask needs known sizes"),
        (lambda: ga.SelfAttention(W, W, W, rope=True), "RoPE needs known sizes"),
        (lambda: ga.TransportHead(W, W, W, V), "symbolic array"),
        (lambda: ga.Head(ga.symbolic_array("K", "N 2"), V)([0, 0]), "Give the map to general_manifold"),
        (lambda: ga.output_manifold(lambda q: ga.symbolic_array("A", "3 2") @ q, "u v"), "general_manifold"),
        (lambda: ga.general_manifold(np.exp, 1), "a curve"),
        (lambda: ga.general_manifold(np.exp, "d", of="weights"), "must sum to 1"),
        (lambda: ga.general_manifold(np.exp, "d", of="values"), "'outputs' or 'weights'"),
        (lambda: ga.general_manifold(np.exp, "d", covariance=K), "covariance must be"),
        (lambda: ga.general_manifold(np.exp, "d", covariance=-1), "covariance must be"),
        (lambda: ga.general_manifold(softmax, "d", of="weights").mean_curvature, "a flat space"),
        (lambda: gated().formula("jacobean"), "Did you mean 'jacobian'"),
        (lambda: gated().subs({"Beta": 1}), "Did you mean 'beta'"),
        (lambda: gated().subs({"N": 2.5}), "positive whole number"),
        (lambda: gated().subs({"N": 4, "K": VALUES["K"]}), r"must have shape \(N, d\), with N = 4"),
        (lambda: gated().subs({"K": [1, 2]}), r"must have shape \(N, d\)"),
        (lambda: gated().subs({"beta": 1}).subs({"beta": 2}), "already 1"),
        (lambda: gated().subs({"N": 3}, coordinates="u v"), "no value for d, m"),
        (lambda: gated().subs(VALUES, coordinates="u v w"), "the map takes 2"),
        (lambda: gated().lambdify("metric", parameters={"K": VALUES["K"]}), "no value for .*V"),
        (lambda: gated().metric.lambdify(parameters=VALUES), "no value for beta"),
        (lambda: gated().metric.lambdify(parameters=VALUES | {"beta": 1})([0, 0, 0]), r"\(\.\.\., 2\)"),
    ],
)
def test_bad_input(call, reason):
    with pytest.raises(ga.GeomattnError, match=reason):
        call()


@pytest.mark.parametrize("width", [10, 30, 45])
def test_breaking_a_line_keeps_its_brackets(width, monkeypatch):
    def brackets(formula):
        """Each array's name, with how many brackets are open around it."""
        source = re.sub(r"\\Big\[|\\left\(", "<", re.sub(r"\\Big\]|\\right\)", ">", formula.latex()))
        places = re.finditer(r"[A-Za-z]_\{", source.replace(r"\sum_", ""))
        return sorted(
            (x[0], x.string.count("<", 0, x.start()) - x.string.count(">", 0, x.start())) for x in places
        )

    formula = variants.general(variants.rms_normed).second_derivative
    monkeypatch.setattr(printing, "_WIDTH", 10**6)
    whole, rows = brackets(formula), formula.latex().count("\n")
    monkeypatch.setattr(printing, "_WIDTH", width)
    assert brackets(formula) == whole and formula.latex().count("\n") > rows


def test_a_deep_stack_stays_short():
    layers = [ga.Head(ga.symbolic_array(f"K{depth}", "N d"), K) for depth in range(30)]
    assert len(ga.general_manifold(ga.ResidualStack(layers), "d").second_derivative.definitions) < 10 * 30


def test_the_weights_of_self_attention_have_a_named_metric():
    attention = ga.SelfAttention(W.T, W.T, W.T, K)
    P = ga.general_manifold(attention, "d", of="weights")
    assert first_line(P.inverse_metric) == "g_inv[a, b] = inverse(g)[a, b]"
    values = {"K": VALUES["K"], "W": VALUES["W"]}
    own = ga.weight_manifold(ga.SelfAttention(*[np.transpose(VALUES["W"])] * 3, VALUES["K"]), "u v")
    expected = own.lambdify("scalar_curvature")([0.3, 0.1])
    assert P.scalar_curvature.lambdify(parameters=values)([0.3, 0.1]) == pytest.approx(expected)


@pytest.mark.tex
def test_formulas_compile(tmp_path):
    formulas = [
        variants.general(each).scalar_curvature
        for each in (variants.normed_self_attention, variants.functions)
    ]
    formulas += [variants.general(variants.two_heads).riemann, ga.general_manifold(ga.ops.relu, "d").metric]
    body = "".join(rf"\[{formula.latex()}\]" for formula in formulas)
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "a.pdf").stat().st_size
