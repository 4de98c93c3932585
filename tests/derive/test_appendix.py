"""A derivation as a paper's appendix: its proposition, labels, sections and letters."""

import functools
import re

import numpy as np
import pytest
import sympy as sp

import geomattn as ga
from geomattn.derive import Definition, Derivation, Equation, Label, Step, recheck
from geomattn.derive.formula_breaks import broken
from geomattn.derive.pdf import compile_pdf
from geomattn.derive.tex_widths import math_width
from tests import cases
from tests.derive.reader import read
from tests.derive.test_manifolds import derived

KEYS, VALUES = np.array(cases.K3), np.array(cases.V3)
SADDLE = ga.output_manifold(["u", "v", "k*u*v"], "u v")


def damped(q):
    powers = np.exp(KEYS @ q) / (1 + q @ q)
    mixed = powers / (1 + powers.sum()) @ VALUES
    return mixed / np.sqrt(1 + mixed @ mixed)


@functools.cache
def own_map():
    return ga.output_manifold(damped, "u v").derivation(title="A damped head", notation="index")


def stated(derivation):
    return {equation.left.name: equation.right for equation in derivation.proposition.equations}


def labels(tex):
    return re.findall(r"\\label\{(.*?)\}", tex)


def assert_self_contained(derivation):
    """A name on the page is printed earlier, or is an entry or a derivative of the map or of such a name."""
    known = set()
    for equation in (x for step in derivation.steps for x in step.printed):
        for name in equation.right.atoms(Label):
            base = re.sub(r",[^,]*\}", "}", name.name)
            assert {name.name, base} & known or name.name.startswith(r"\mu_"), name
        known.add(equation.left.name)
    assert all(reading.holds for reading in recheck(derivation))


def test_a_short_closed_form_is_the_proposition_and_keeps_its_parameters():
    derivation = SADDLE.derivation(parameters={"k": 2})
    assert stated(derivation)["K"] == SADDLE.gaussian_curvature
    assert stated(derivation)["g_{u v}"] == SADDLE.metric[0, 1]
    text = derivation.markdown()
    assert (
        text.index("**Proposition.**")
        < text.index("is curved, for instance with $`k = 2`$")
        < text.index("##")
    )
    assert derivation.steps[0].heading == "The map"


def test_a_long_one_is_stated_in_names_and_at_a_point():
    derivation = derived("gated3")
    assert {x.name[0] for x in stated(derivation)["K"].atoms(Label)} == {"L", "\\"}
    assert 2 * stated(derivation)["K(0, 0)"] == sp.Rational(-894240, 5112121)
    assert re.search(
        r"names in~\\eqref\{p:inverse\} and~\\eqref\{p:connection\}", derivation.latex(prefix="p")
    )


def test_the_value_at_a_point_keeps_the_parameters():
    value = stated(derived("gated_param"))["K(0, 0)"]
    assert {x.name for x in value.free_symbols} == {"a", "b"}
    assert value.subs({"a": 2, "b": 3}) == sp.Rational(176, 441)


def test_a_reduced_chart_keeps_parameters_that_leave_the_rank_alone():
    manifold = ga.output_manifold(["u + w", "v", "k*(u + w)*v"], "u v w")
    assert stated(manifold.derivation(parameters={"k": 2}))["K"] == SADDLE.gaussian_curvature


def test_the_proposition_claims_what_was_proved():
    assert stated(derived("polar"))["R_{abcd}"] == 0 and "is flat, wherever" in derived("polar").markdown()
    assert "is flat with $`k = 0`$, wherever" in SADDLE.derivation(parameters={"k": 0}).markdown()
    bending = [value for name, value in stated(derived("schwarzschild")).items() if name.startswith("R_")]
    assert stated(derived("schwarzschild"))["R"] == 0 and len(bending) == 1 and bending[0] != 0


def test_recheck_reads_the_proposition():
    false = Step("", equations=[Equation(Label("K"), 1)])
    derivation = Derivation("", derived("sphere").steps, proposition=false)
    assert [x.equation for x in recheck(derivation) if not x.holds] == [*false.equations]
    assert derivation.append(Step("More.")).proposition == false


def test_labels_have_the_prefix_and_do_not_depend_on_the_width():
    wide, narrow = (derived("gated3").latex(fragment=True, prefix="app:g", line_width=x) for x in (500, 220))
    assert labels(wide) == labels(narrow) and len(set(labels(wide))) == len(labels(wide))
    assert {"app:g:prop", "app:g:result", "app:g:metric", "app:g:riemann-formula"} <= set(labels(wide))
    assert all(label.startswith("app:g:") for label in labels(wide))


def test_fragments_with_one_title_get_different_labels():
    first, second = (set(labels(derived(name).latex(fragment=True))) for name in ("polar", "cylinder"))
    assert derived("polar").title == derived("cylinder").title and first and first.isdisjoint(second)


def test_markdown_numbers_its_equations_and_cites_them():
    text = derived("gated3").markdown(prefix="A", heading_level=2)
    numbers = re.findall(r"\\qquad \\text\{\(A\.(\d+)\)\}", text)
    assert numbers == [str(n + 1) for n in range(len(labels(derived("gated3").latex())) - 1)]
    assert "in (A.2) to (A.4)" in text and text.startswith("## gated3") and "\n### 1. The map" in text


@pytest.mark.parametrize(
    ("level", "title", "section"), [(1, "section", "subsection"), (3, "subsubsection", "paragraph")]
)
def test_heading_levels(level, title, section):
    tex = derived("sphere").latex(fragment=True, prefix="s", heading_level=level)
    assert rf"\{title}{{Sphere of radius r}}\label{{s:sec}}" in tex
    assert re.search(rf"\\{section}\{{Verdict\.?\}}\\label\{{s:sec:verdict\}}", tex)


@pytest.mark.parametrize("name", ["gated3", "weights3", "warped"])
def test_any_section_can_stand_alone(name):
    assert_self_contained(derived(name))
    for section in ("result", "metric", "curvature"):
        derivation = derived(name).only(section)
        assert set(derivation.sections) - {"names"} == {section}
        assert_self_contained(derivation)


def test_sections_that_give_numbers_say_where():
    text = SADDLE.derivation(sections=["verdict"], at=[0, 0], parameters={"k": 3}).markdown()
    assert text.index(r"x_0 = \left(0, 0\right)`$ with $`k = 3`$") < text.index("Verdict")
    assert "Proposition" not in text and "Jacobian" not in text


@pytest.mark.parametrize("name", ["gated3", "weights3", "sphere"])
def test_one_alphabet_whether_or_not_there_are_weights(name):
    tex = derived(name).latex()
    assert "R_{abcd}" in tex and r"\alpha" not in tex and not re.search(r"\ba_\{\w?,a", tex)


def test_letters_replace_the_alphabet_and_the_other_indices_give_way():
    tex = cases.gated3().derivation(letters="ijklm", notation="index").latex()
    assert "R_{ijkl}" in tex and r"\mu_{r,i}" in tex and not re.search(r"_\{?(\w,)?(ab|bc|b\b)", tex)
    assert r"R_{\mu \nu \rho \lambda}" in SADDLE.derivation(letters="mu nu rho lambda tau").latex()


def test_a_users_map_goes_step_by_step_in_place_of_its_entries():
    jacobian = own_map().only("jacobian").steps[-1]
    assert len(jacobian.formula) == 7 and not jacobian.printed and len(jacobian.equations) > 7
    assert_self_contained(own_map())
    assert "K" in stated(own_map())


@pytest.mark.parametrize("name", ["mobius", "transport"])
def test_other_heads_are_written_from_their_first_step(name):
    text = derived(name).only("map jacobian").markdown()
    assert "steps of arithmetic" not in text and "Step by step" in text


def test_a_letter_of_the_lines_is_not_reused_for_other_entries():
    head = ga.Head(cases.K3, [[1, 1, 2], [0, 1, 1], [0, 2, 0]], gate=[[1, 0], [1, 0], [0, 1]], scale=1)
    step = ga.output_manifold(head, "u v").derivation(sections="map").steps[0]
    assert step.formula[-1] == r"\mu = \mathbf{s} \odot \mathbf{y}"


def test_a_broken_formula_says_the_same():
    values = {letter: 1.1 + place for place, letter in enumerate("abcfgh")}
    long = r"a \, b - c \, \left(f + g \, h - a \, a \, b\right) + \exp\left(a - b\right) \, f \, g - h \, h"
    for right in (long, rf"a + \frac{{{long}}}{{b + c}} \, h", rf"- c \, \frac{{{long}}}{{2 \, b}}"):
        text = broken(f"y = {right}", 120)
        assert math_width(text) <= 125
        plain = re.sub(r"\\(begin|end)\{aligned\}|\\\\|&", " ", text).partition("=")[2]
        assert read(plain, values) == pytest.approx(read(right, values))


@pytest.mark.tex
@pytest.mark.parametrize("own_environment", ["", r"\usepackage{amsthm}\newtheorem{proposition}{Claim}"])
def test_three_fragments_in_a_paper_of_two_columns(own_environment):
    fragments = {
        "gated": derived("gated3"),
        "own": own_map(),
        "mob": derived("mobius").only("result map jacobian"),
    }
    body = "".join(
        x.latex(fragment=True, line_width=229, prefix=p, heading_level=1) for p, x in fragments.items()
    )
    citing = r"By Proposition~\ref{own:prop}, \eqref{gated:metric}, \eqref{mob:result} and \ref{own:sec:map}."
    _, log = compile_pdf(
        rf"\documentclass[twocolumn]{{article}}\usepackage{{amsmath,amssymb,graphicx}}{own_environment}"
        rf"\begin{{document}}{citing}\appendix{body}\end{{document}}"
    )
    assert re.findall(r"Overfull.*|.*multiply.*|.*undefined.*|Missing character.*", log) == []
    assert int(re.search(r"\((\d+) pages?,", log.replace("\n", ""))[1]) <= 7


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SADDLE.derivation(sections="metrik"), "Did you mean 'metric'"),
        (lambda: SADDLE.derivation(sections=[]), "Choose from: result"),
        (lambda: derived("sphere").only("jacobian"), "no section 'jacobian'"),
        (lambda: SADDLE.derivation(sections=3), "sections"),
        (lambda: SADDLE.derivation(notation="tensor"), "no notation"),
        (lambda: SADDLE.derivation(letters="abc"), "five different letters"),
        (lambda: SADDLE.derivation(letters=[r"\input", *"abcd"]), "five different letters"),
        (lambda: SADDLE.derivation(letters="ijklm"), "holds k"),
        (lambda: derived("sphere").latex(prefix="a}b"), "prefix is"),
        (lambda: derived("sphere").markdown(heading_level=0), "heading_level is 0"),
        (lambda: derived("sphere").latex(heading_level=True), "heading_level"),
        (lambda: Step("", name="a b"), "name is"),
        (lambda: Derivation("", proposition=Definition(Label("K"), 1)), "proposition"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ga.GeomattnError, match=message):
        build()
