import json
import math
from pathlib import Path

import numpy as np
import pytest
import sympy
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from geomattn.cli import main
from geomattn.parsing import parse_expression
from geomattn.parsing.functions import FUNCTIONS

SPECS = Path(__file__).parents[2] / "examples" / "specs"


def run(spec, *options):
    return CliRunner().invoke(main, ["curvature", str(SPECS / spec), *options], catch_exceptions=False)


def text(spec, *options):
    result = run(spec, *options)
    assert result.exit_code == 0, result.stderr
    return " ".join(result.stdout.split())


def report(spec, *options):
    return json.loads(text(spec, "--json", *options), parse_constant=pytest.fail)


def curvatures(found):
    return [point["scalar_curvature"] for point in found["points"]]


@pytest.fixture
def write(tmp_path):
    def write(**spec):
        (tmp_path / "spec.json").write_text(json.dumps(spec))
        return tmp_path / "spec.json"

    return write


# Each example, with its verdict and its scalar curvature at some points.
EXAMPLES = {
    "gated3.toml": ("curved", {"0.3,-0.2": -2.9759104295553593, "40,-40": -8, "400,1": -1.6377960612400133}),
    "gated_param.toml": ("curved", {"0.3,-0.2": 12.288225784344939}),
    "distilgpt2_head.toml": ("curved", {"0,0": -2.6580952122022942, "0.5,0.25": 0.12884023694248725}),
    "rank_drop.toml": ("curved", {"0,0,0": -8, "0.3,-0.2,7": -7.510105566615167}),
    "sphere.toml": ("curved", {"pi/3,1": 0.5}),
    "normal_family.json": ("curved", {"-0.3,2": -1}),
    "weights3.toml": ("curved", {"-1,2": 0.5}),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(name):
    verdict, expected = EXAMPLES[name]
    options = [word for point in expected for word in ("--at", point)]
    found = report(name, *options)
    assert found["verdict"] == verdict and found["reason"]
    assert curvatures(found) == pytest.approx(list(expected.values()), rel=1e-12)
    shown = text(name, *options)
    assert f"Verdict: {verdict}" in shown and found["reason"] in shown
    assert all(f"{value:.12g}" in shown for value in expected.values())


def test_short_formulas_are_printed_and_keep_their_parameters():
    shown = text("sphere.toml")
    assert "g[theta, theta] = r^2 g[phi, phi] = r^2*sin(theta)^2" in shown
    assert "R = 2/r^2" in shown and "r = 2" in shown and "Left out" not in shown


def test_long_formulas_are_left_out_and_the_output_says_so():
    assert text("distilgpt2_head.toml").count("Left out") == 2
    assert report("distilgpt2_head.toml")["formulas"] == {"metric": None, "scalar_curvature": None}


def test_full_formulas_read_back():
    formula = report("gated3.toml", "--full")["formulas"]["metric"]["g[u, v]"]
    expected = report("gated3.toml", "--at", "0.3,-0.2")["points"][0]["metric"][0][1]
    assert float(parse_expression(formula).subs({"u": 0.3, "v": -0.2})) == pytest.approx(expected)


def test_the_work_limit_stops_formulas_but_not_the_rest():
    shown = text("gated3.toml", "--full", "--work-limit", "1e2", "--at", "40,-40")
    assert "g_uu = mu1_u^2" in shown and "Verdict: curved" in shown and " -8 " in shown
    assert "past the work limit" in text("distilgpt2_head.toml", "--full", "--work-limit", "1e2")


def test_long_formulas_come_in_named_pieces_that_read_back():
    found = report("gated3.toml", "--at", "0.3,-0.2")
    assert found["formulas"] == {"metric": None, "scalar_curvature": None}
    named, values = found["named_formulas"]["scalar_curvature"], {"u": 0.3, "v": -0.2}
    shown = text("gated3.toml")
    for name, formula in (named["definitions"] | named["components"]).items():
        assert shown.count(f" {name} = {formula}") == 1
        values[name] = float(parse_expression(formula).subs(values))
    assert values["R"] == pytest.approx(found["points"][0]["scalar_curvature"])


def test_the_witness_encloses_the_component(write):
    witness = report(write(coordinates="u v", map=["u", "v", "u*v/3"]))["witness"]
    low, high = map(sympy.Rational, witness["enclosure"])
    assert (witness["at"], witness["component"]) == (["0", "0"], [0, 1, 0, 1])
    assert low <= sympy.Rational(-1, 9) <= high < low + 1e-12


def test_set_decides_again():
    dropped, generic = report("rank_drop.toml"), report("rank_drop.toml", "--set", "t=1/2", "--at", "1,2,3")
    assert (dropped["dimension"], dropped["rank"], dropped["reduced"]) == (3, 2, True)
    assert (generic["verdict"], generic["rank"], generic["reduced"]) == ("flat", 3, False)
    assert curvatures(generic) == pytest.approx([0], abs=1e-15)
    assert "reduced to rank 2" in text("rank_drop.toml")


def test_a_formula_is_general_even_where_the_given_values_are_flat(write):
    found = report(write(coordinates="u v", map=["u", "v", "a*u*v"], parameters={"a": 0}))
    formula = parse_expression(found["formulas"]["scalar_curvature"]["R"])
    assert found["verdict"] == "flat" and formula.subs({"u": 0, "v": 0, "a": 3}) == -18


def test_a_reduced_map_is_evaluated_at_the_specs_own_point(write):
    found = report(write(coordinates="u v w", map=["u + w", "v", "(u + w)*v"]), "--at", "1,2,3")
    assert found["points"][0]["at"] == [1, 2, 3] and found["frozen"] == {"w": "0"}
    assert curvatures(found) == pytest.approx([-2 / (1 + 4**2 + 2**2) ** 2])


def test_a_real_head_is_flat_over_its_whole_query_space(write):
    arrays = {name: f"{SPECS / 'distilgpt2_head.npz'}:{name}" for name in ("keys", "values")}
    found = report(write(coordinates=64, head=arrays))
    assert (found["verdict"], found["dimension"], found["rank"]) == ("flat", 64, 21)


@pytest.mark.parametrize(("outputs", "rank"), [(["1", "2"], 0), (["u + v", "(u + v)^2"], 1)])
def test_points_and_curves(write, outputs, rank):
    found = report(write(coordinates="u v", map=outputs), "--at", "1,2")
    assert (found["verdict"], found["rank"], curvatures(found)) == ("flat", rank, [0])


def test_a_singular_point_is_null_with_one_warning():
    result = run("sphere.toml", "--json", "--at", "pi,0", "--at", "0,0", "--at", "1,0")
    found = json.loads(result.stdout, parse_constant=pytest.fail)
    assert result.exit_code == 0 and curvatures(found) == [None, None, 0.5]
    assert result.stderr.count("Warning") == 1 and "2 of 3 points" in result.stderr
    assert np.allclose(found["points"][2]["metric"], [[4, 0], [0, 4 * math.sin(1) ** 2]])


def test_a_tiny_curvature_keeps_its_digits(write):
    found = report(write(coordinates="u v", map=["u", "v", "1e-15*u*v"]), "--at", "0,0")
    assert curvatures(found) == pytest.approx([-2e-30], rel=1e-12, abs=0)


def test_riemann_is_shown_where_the_scalar_hides_the_curvature(write):
    diagonal = ["2/r - 1", "1/(1 - 2/r)", "r^2", "r^2*sin(h)^2"]
    metric = [[diagonal[a] if a == b else 0 for b in range(4)] for a in range(4)]
    formulas = report(write(coordinates="t r h p", metric=metric))["formulas"]
    assert formulas["scalar_curvature"] == {"R": "0"}
    assert formulas["riemann_lowered"]["R[t, r, t, r]"] == "-2/r^3"


def test_a_title_stays_text(write):
    spec = write(title="[/red] :smile: \x1b[2J", coordinates="u", map=["u"])
    assert text(spec).startswith("[/red] :smile: \\x1b[2J")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gated4.toml"], "Did you mean 'gated3.toml'?"),
        (["."], "cannot read"),
        (["distilgpt2_head.npz"], "not a text file"),
        (["gated3.toml", "--at", "1,2,3"], "expected 2"),
        (["gated_param.toml", "--set", "c=1"], "no parameter is called 'c'"),
        (["gated_param.toml", "--set", "a"], "NAME=VALUE"),
        (["normal_family.json", "--at", "0,-1"], "outside the domain"),
    ],
)
def test_bad_input_is_one_line_and_status_2(arguments, cause):
    result = run(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_values_need_parameters_and_an_invertible_metric(write):
    assert "--set a=VALUE" in run(write(coordinates="u", map=["a*u"]), "--at", "0").stderr
    result = run(write(coordinates="u v", metric=[[1, 1], [1, 1]]))
    assert result.exit_code == 2 and "rank 1" in result.stderr


def test_an_undefined_function_has_no_values(write):
    result = run(write(coordinates="u v", map=["u", "v", "f(u, v)"]), "--at", "0,0")
    assert result.exit_code == 2 and "f is an undefined function" in result.stderr


def test_a_map_that_is_singular_at_the_origin_is_charted_elsewhere(write):
    found = report(write(coordinates="u v", map="u*v"))
    assert found["frozen"] == {"v": "1"} and found["formulas"]["metric"] == {"g[u, u]": "1"}


FORMULAS = st.recursive(
    st.sampled_from(["u", "v", "u*v", "0", "-1", "pi"]),
    lambda inner: (
        st.builds("({}) {} ({})".format, inner, st.sampled_from("+*/^"), inner)
        | st.builds("{}({})".format, st.sampled_from(["f", *FUNCTIONS]), inner)
    ),
    max_leaves=3,
)


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(FORMULAS)
def test_any_map_gets_a_verdict_or_one_message(write, formula):
    result = run(write(coordinates="u v", map=["u", "v", formula]), "--at", "0.3,0.7")
    assert "Verdict" in result.stdout or (result.exit_code == 2 and result.stderr.count("\n") == 1)
