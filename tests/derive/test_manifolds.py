import functools
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp
from scipy.special import logsumexp, softmax

import geomattn as ga
from geomattn import families
from geomattn.cli.spec import load_spec
from geomattn.derive import Definition, Derivation, Label, Step, derive_manifold, recheck
from geomattn.derive.layout import Layout
from geomattn.derive.manifolds import manifold_derivation
from geomattn.derive.manifolds.named_expressions import Glossary, size
from tests import cases
from tests.derive.reader import compiled_pages, github_faults, read

u, v = sp.symbols("u v")
f = sp.Function("f")
EYE = np.eye(3, dtype=int)


def self_attention(**options):
    return ga.SelfAttention(EYE, EYE, EYE, [[1, 0, 1], [0, 1, -1]], **options)


def on_a_plane(layer):
    return ga.output_manifold(layer, "u v", origin=[0, 0, 1], directions=EYE[:2])


def wide_gated_head():
    draw = np.random.default_rng(0).normal
    head = ga.Head(draw(size=(30, 16)), draw(size=(30, 16)), gate=draw(size=(16, 16)), gate_strength=0.5)
    return ga.output_manifold(head, "u v w", directions=draw(size=(3, 16)))


def schwarzschild():
    diagonal = ["-(1 - 2*M/r)", "1/(1 - 2*M/r)", "r^2", "r^2*sin(theta)^2"]
    metric = [[entry if a == b else 0 for b in range(4)] for a, entry in enumerate(diagonal)]
    domain = {"r": ("2*M", None), "M": (0, None), "theta": (0, "pi")}
    return ga.Manifold(metric, "t r theta phi", domain=domain)


A = np.array([[1, 2], [1, 0], [0, 1]])
SELECTIONS = {
    "where": lambda x: np.where(A @ x > 0.5, (A @ x) ** 2, np.sin(A @ x)),
    "maximum": lambda x: np.maximum((A @ x) ** 2, A @ x / 3),
    "a tie at the origin": lambda x: np.append(x, np.max((A @ x) ** 2)),
    "sort": lambda x: np.sort((A @ x) ** 2),
    "clip": lambda x: np.clip(A @ x, -5, 5) ** 3,
    "logsumexp": lambda x: np.append(x, logsumexp(A @ x)),
    "solve": lambda x: np.linalg.solve(np.diag(A @ x + 2) + EYE[::-1], [1, 2, 3]),
    "mask": lambda x: softmax(np.where([1, 0, 1], A @ x, -np.inf)) + A @ x,
    "elu": lambda x: ga.ops.elu(A @ x - 1),
    "sparsemax": lambda x: ga.ops.sparsemax(A @ x / 8) * (A @ x),
    "piecewise": [
        u,
        v,
        sp.Piecewise((u * v, (u > 0) & (v < 3)), (v * sp.exp(u), u < -1), (u**2 + v**2, True)),
    ],
}
SPECS = ["gated3", "gated_param", "distilgpt2_head", "mobius", "rank_drop", "sphere", "transport", "weights3"]
MANIFOLDS = {
    "hull": cases.FLAT["ungated3, all symbols"],
    "flat weights": cases.FLAT["weights of K4"],
    **{
        name: cases.CURVED[name][0]
        for name in ("bowl", "decimal", "varying covariance", "depth 64", "gated_3d")
    },
    "affine": lambda: ga.output_manifold(
        ["a*u + b*v", "c*u + v", "u"], "u v", covariance=[["p + 1", "r", 0], ["r", 2, 0], [0, 0, 1]]
    ),
    "polar": lambda: ga.output_manifold(["r*cos(t)", "r*sin(t)"], "r t", domain={"r": (0, None)}),
    "cylinder": lambda: ga.output_manifold(["cos(u)", "sin(u)", "v"], "u v"),
    "curve": lambda: ga.output_manifold(["cos(t)", "t^2"], "t"),
    "graph": lambda: ga.output_manifold([u, v, f(u, v)], [u, v]),
    "composed": lambda: ga.output_manifold([u, v, f(u * v)], [u, v]),
    "warped": lambda: ga.Manifold([[1, 0], [0, f(u) ** 2]], [u, v]),
    "kinks": lambda: ga.output_manifold(["u", "v", "relu(u)^3 + abs(v)*u"], "u v"),
    **{
        name: functools.partial(ga.output_manifold, function, [u, v]) for name, function in SELECTIONS.items()
    },
    "schwarzschild": schwarzschild,
    "symbolic head": lambda: cases.head(
        [[f"k{i}{j}" for j in range(2)] for i in range(3)], cases.V3, gate=[["W_Q_1", "c"]]
    ),
    "taken letters": lambda: ga.output_manifold(["g*sigmoid(K*mu)", "mu", "a*g*mu + s*Delta"], "g mu"),
    "long names": lambda: ga.output_manifold(["x1*x_1", "x1", "learning_rate*x_1^2"], "x1 x_1"),
    "self-attention": lambda: on_a_plane(self_attention()),
    "normed": lambda: on_a_plane(self_attention(norm=ga.RMSNorm(), gate=EYE)),
    "stack": lambda: on_a_plane(ga.ResidualStack([self_attention(gate=EYE)] * 6)),
    "two heads": lambda: on_a_plane(
        ga.MultiHead([self_attention(), ga.FixedPattern([1, 2], EYE, [[1, 0, 0]])])
    ),
    "mixture": lambda: ga.output_manifold(ga.Mixture(cases.V3), "p q"),
    "wide gated head": wide_gated_head,
    "gamma": families.gamma,
    "dirichlet": lambda: families.dirichlet(3),
    "laplace": families.laplace,
    "categorical": lambda: families.categorical(3),
    "decoder": lambda: families.normal().pullback(["u*v", "exp(u)"], "u v"),
}
NAMES = [*SPECS, *MANIFOLDS]


@functools.cache
def derived(name):
    if name in MANIFOLDS:
        return MANIFOLDS[name]().derivation()
    spec = load_spec(cases.SPECS / f"{name}.toml")
    return spec.manifold.derivation(title=spec.title, parameters=spec.parameters)


def section(derivation, heading):
    """The steps from a heading up to the next one."""
    start = [step.heading for step in derivation.steps].index(heading)
    end = next((i for i, step in enumerate(derivation.steps) if i > start and step.heading), None)
    return Derivation("", derivation.steps[start:end])


def sides(derivation):
    return {equation.left.name: equation.right for equation in derivation.equations}


@pytest.mark.parametrize("name", NAMES)
def test_every_equation_is_true(name):
    readings = recheck(derived(name))
    assert len(readings) >= 5
    assert [reading.equation for reading in readings if not reading.holds] == []
    residuals = [row[-1] for row in derived(name).steps[-1].table.rows]
    assert residuals and set(residuals) == {(Label("< 10^{-9}"),)}


@pytest.mark.parametrize("name", NAMES)
def test_names_are_defined_once_before_use_and_nothing_is_dumped(name):
    defined, printed = {}, set()
    for step in derived(name).steps:
        for equation in step.equations:
            assert equation.right.atoms(Label) <= defined.keys()
            assert defined.setdefault(equation.left, equation.right) == equation.right
        for equation in step.printed:
            assert equation.left not in printed
            printed.add(equation.left)
            assert equation.right.is_Matrix or size(equation.right) <= 80


@pytest.mark.parametrize("name", NAMES)
def test_github_can_render_it(name):
    assert github_faults(derived(name).markdown()) == []


@pytest.mark.tex
def test_all_compile_as_fragments_of_one_paper():
    body = "".join(derived(name).latex(fragment=True) for name in NAMES)
    host = r"\documentclass{article}\usepackage{amsmath,amssymb,graphicx}\begin{document}"
    assert compiled_pages(f"{host}\n{body}\\end{{document}}") <= 4 * len(NAMES)


@pytest.mark.tex
def test_all_compile_as_a_document():
    steps = [step for name in NAMES for step in derived(name).steps]
    assert compiled_pages(Derivation("50% of head_3 & #4", steps).latex()) <= 3 * len(NAMES)


@pytest.mark.tex
def test_gated3_is_short_and_in_named_weights_and_gates():
    derivation = derived("gated3")
    assert compiled_pages(derivation.latex()) <= 4
    assert sides(derivation)[r"\mu_{1}"] == Label("s_{1}") * Label("y_{1}")
    assert sides(derivation)["y_{1}"] == Label("a_{1}") + 2 * Label("a_{3}")
    assert r"\mu_{1,v}" in sides(derivation) and "s_{1,v}" not in sides(derivation)
    assert "g_{u v}" in sides(derivation) and "g_{v u}" not in sides(derivation)


@pytest.mark.parametrize(("name", "case"), [("gated3", "gated3"), ("mobius", "mobius")])
def test_the_printed_latex_leads_to_the_known_curvature(name, case):
    values, layout = dict(zip("uv", cases.P)), Layout(300)
    for equation in derived(name).equations:
        if isinstance(equation, Definition) and not equation.right.is_Matrix:
            values[layout.latex(equation.left)] = read(" ".join(layout.lines(equation.right, 300)), values)
    assert 2 * values["K"] == pytest.approx(cases.CURVED[case][1][cases.P], rel=1e-9)


def test_a_wrong_rule_is_caught(monkeypatch):
    rule = Glossary._rule
    monkeypatch.setattr(
        Glossary, "_rule", lambda self, label, place: rule(self, label, place) * (1 + (label.name == "s_{3}"))
    )
    with pytest.raises(ga.GeomattnError, match="fails its numerical check"):
        cases.gated3().derivation()
    monkeypatch.setattr(manifold_derivation, "check_step", lambda *_: Step("Unchecked."))
    derivation = cases.gated3().derivation()
    wrong = {reading.equation.left.name for reading in recheck(derivation) if not reading.holds}
    assert {"s_{3,u}", "K"} <= wrong and "s_{1,u}" not in wrong


def test_the_real_heads_tables_follow_from_its_matrix_formulas():
    arrays, derivation = (
        {name: x.astype(float) for name, x in cases.real_arrays().items()},
        derived("distilgpt2_head"),
    )
    weights = np.exp(arrays["keys"] @ arrays["query"] / 8)
    weights /= weights.sum()
    slopes = arrays["directions"] @ arrays["keys"].T / 8
    centred = slopes - (slopes @ weights)[:, None]
    tangents = (weights * centred) @ arrays["values"]
    products = np.array([centred[a] * centred[b] for a, b in [(0, 0), (0, 1), (1, 1)]])
    bends = (weights * (products - (products @ weights)[:, None])) @ arrays["values"]
    normals = bends - bends @ np.linalg.pinv(tangents) @ tangents

    largest, gram, _ = (step.table for step in derivation.steps if step.table)
    keys = [int(cell[0]) - 1 for cell in largest.header[1:]]
    assert set(keys) == set(np.argsort(-weights)[: len(keys)])
    assert [float(cell[0]) for cell in largest.rows[0][1:]] == pytest.approx(weights[keys], rel=1e-3)
    printed = [[float(cell[0]) for cell in row[1:]] for row in gram.rows]
    assert printed == pytest.approx(normals @ normals.T, rel=1e-5)
    assert 2 * sides(derivation)["K"] == pytest.approx(cases.CURVED["real head"][1][0, 0], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "curvature"),
    [
        ("sphere", sp.Symbol("r") ** -2),
        ("weights3", sp.Rational(1, 4)),
        ("bowl", sp.Rational(1, 4)),
        ("hull", 0),
    ],
)
def test_short_results_are_exact(name, curvature):
    assert sides(derived(name))["K"] == curvature


@pytest.mark.parametrize("point", [cases.P, (40, -40), (800, -800)])
@pytest.mark.parametrize(
    "build",
    [
        cases.gated3,
        lambda: ga.output_manifold(ga.Head(cases.K3 * 3, cases.V3 * 3, gate=cases.W3, scale=1), "u v"),
    ],
)
def test_numbers_are_at_the_given_point(build, point):
    known = cases.CURVED["gated3"][1] | cases.CURVED["gated3, saturated"][1]
    derivation = build().derivation(at=point)
    shown = sides(derivation)
    assert 2 * shown.get("K(x_0)", shown["K"]) == pytest.approx(known[point], rel=1e-5)
    assert shown[r"\Delta"] != 0
    assert "not checked" not in derivation.latex()


def test_the_verdicts_interval_holds_the_component_and_not_zero():
    manifold = cases.gated3()
    low, high = (
        part for part in section(derived("gated3"), "Verdict").steps[0].sentence if isinstance(part, sp.Float)
    )
    assert low < manifold.at(manifold.flatness().point).riemann_lowered[0, 1, 0, 1] < high < 0


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("hull", "affine space of dimension 2"),
        ("affine", "map is affine"),
        ("cylinder", "reduces to zero"),
        ("curve", "A curve has no"),
        ("schwarzschild", "is curved"),
    ],
)
def test_the_verdict_gives_its_proof(name, words):
    assert words in section(derived(name), "Verdict").markdown()


def test_values_that_flatten_leave_the_formulas_general():
    manifold = ga.output_manifold(["u", "v", "c*u*v"], "u v")
    derivation = manifold.derivation(parameters={"c": 0})
    assert sides(derivation)["K"].has(sp.Symbol("c")) and sides(derivation)["K(x_0)"] == 0
    assert "flat with $`c = 0`$" in derivation.markdown()
    assert sides(manifold.subs({"c": 0}).derivation())["K"] == 0


def test_a_rank_deficient_map_is_reduced_at_the_point():
    derivation = ga.output_manifold(["u + w", "v", "(u + w)*v"], "u v w").derivation(at=[1, 0, 2])
    assert "rank 2 in 3 coordinates" in derivation.markdown() and "w = 2" in derivation.markdown()
    assert sides(derivation)["K(x_0)"] == sp.Rational(-1, 100)


def test_an_undecided_verdict_is_not_called_flat():
    manifold = ga.output_manifold(["u*cos(v)", "u*sin(v)", "u"], "u v", domain={"u": (0, None)}, work_limit=1)
    derivation = manifold.derivation()
    assert "undecided" in section(derivation, "Verdict").markdown()
    assert all(reading.holds for reading in recheck(derivation))


def test_a_step_is_explained_once_and_a_sort_is_not_written_entry_by_entry():
    assert derived("where").markdown().count("is 1 at positive numbers") == 1
    assert "is 1 at positive" not in derived("gated3").markdown()
    steps = section(derived("sort"), "The map").steps
    assert r"\max" in "".join(steps[0].formula) and not any(
        x.right.has(sp.Max) for y in steps for x in y.printed
    )


def test_a_constant_map_has_only_a_verdict():
    (step,) = ga.output_manifold([1, 2], "u v").derivation().steps
    assert "single point" in step.sentence[0]


@pytest.mark.tex
def test_many_coordinates_leave_the_components_out():
    draw = np.random.default_rng(1).normal
    head = ga.Head(draw(size=(11, 16)), draw(size=(11, 16)))
    derivation = ga.output_manifold(head, sp.symbols("q:16")).derivation()
    assert (
        "too many to list" in derivation.markdown()
        and "affine space of dimension 10" in derivation.markdown()
    )
    assert compiled_pages(derivation.latex()) <= 2


def test_the_users_letters_are_not_reused():
    names = {re.split("[_(^]", name)[0] for name in sides(derived("taken letters"))}
    assert names.isdisjoint(["g", "K", r"\mu", "a", "s", r"\Delta"])


def test_a_later_derivation_does_not_inherit_names():
    both = Derivation("", [*derived("gated3").steps, Step("Then."), *derived("distilgpt2_head").steps])
    assert all(reading.holds for reading in recheck(both))


def test_the_text_does_not_depend_on_the_hash_seed():
    script = "from tests.derive.test_manifolds import derived; print(derived('transport').latex(), end='')"
    run = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONHASHSEED": "1"},
        cwd=cases.SPECS.parents[1],
        capture_output=True,
        text=True,
    )
    assert run.stdout == derived("transport").latex()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": [0, 1]}, "degenerate"),
        ({"at": [1]}, "needs 2"),
        ({"at": ["s", 1]}, "only numbers"),
        ({"parameters": {"k": 1}}, "unknown here"),
        ({"title": 3}, "title"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ga.GeomattnError, match=message):
        ga.Manifold([[1, 0], [0, "r^2"]], "r t").derivation(**options)


def test_only_a_manifold_is_derived():
    with pytest.raises(ga.GeomattnError, match="type Manifold"):
        derive_manifold(ga.Head(cases.K3, cases.V3))
