"""Masks, signs, sets and extreme sizes in forms, moments, Möbius maps, transports and steps."""

import os
import subprocess
import sys

import mpmath
import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn import bilinear, derive, moments
from geomattn.attention import mobius, transport

MASKED = np.ma.array([1.0, 2.0], mask=[False, True])
MAP = mobius.MobiusMap(2, 1, 1, 3)
EYE = np.eye(2)


@pytest.mark.parametrize(
    "call",
    [
        MAP,
        MAP.derivative,
        MAP.homogeneous,
        lambda x: mobius.cross_ratio(3, 4, 5, x),
        lambda x: mobius.MobiusHead(x, 0, 0, 1),
        lambda x: mobius.MobiusHead(2, 1, 1, 3).forward([[1], [2]], x[:, None]),
        lambda x: transport.TransportHead(EYE, EYE, EYE, EYE[:1], frames=x),
        lambda x: transport.PaTESO(4)(x, [0, 0]),
        lambda x: transport.holonomy(transport.PaTESO(4), [[0, 0], x, [2, 0]]),
        lambda x: bilinear.length(x, EYE),
        lambda x: moments.mean([1, 2], weights=x),
        derive.rounded,
    ],
)
def test_masked_entries_are_refused(call):
    with pytest.raises(ga.GeomattnError, match="masked entries"):
        call(MASKED)


@pytest.mark.parametrize("negative", ["-a^2", "-exp(a)", "-1 - a^2", "2*a - a^2 - 1"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: bilinear.length([1], [[x]]),
        lambda x: bilinear.mahalanobis_distance([1], [0], [[x]]),
        lambda x: bilinear.attention_weights([0, 1], temperature=x),
        lambda x: moments.mean([0, 1], weights=[x, 1]),
        lambda x: moments.principal_axes([[x, 0], [0, 1]]),
        lambda x: moments.mahalanobis_ellipse([0, 0], EYE, radius=x, angles=[0]),
        lambda x: moments.cumulant_from_generating_function(f"({x})*t^2", "t", 2, kind="cumulant"),
        lambda x: transport.rope_generator(4, base=x),
        lambda x: mobius.Circle(0, x),
    ],
)
def test_what_no_real_values_make_positive_is_refused(call, negative):
    call("a")
    with pytest.raises(ga.GeomattnError, match=r"positive|zero|negative"):
        call(negative)


def test_a_report_takes_symbols_for_real():
    assert [bilinear.validity_report([[x]]).is_metric for x in ("exp(a)", "a^2", "-a^2")] == [
        True,
        None,
        False,
    ]


@pytest.mark.parametrize(
    ("function", "kind"),
    [("exp(-t^2/2)", "moment"), ("exp(t^2/2)", "characteristic"), ("s^2 + t^2 + 3*s*t", "cumulant")],
)
def test_a_generating_function_with_a_negative_variance_is_refused(function, kind):
    with pytest.raises(ga.GeomattnError, match="negative variance"):
        moments.central_moment_from_generating_function(function, "s t", 4, kind=kind)


@pytest.mark.parametrize("t", [sympy.Symbol("λ"), sympy.IndexedBase("t")[0]])
def test_a_generating_functions_variable_may_have_any_name(t):
    assert moments.cumulant_from_generating_function(sympy.exp(3 * t), [t], 1).tolist() == [3]
    assert moments.cumulant_from_generating_function("exp(3*λ)", "λ", 1).tolist() == [3]


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: moments.cumulant_from_generating_function("exp(s + t)", {"s", "t"}, 1), "order matters"),
        (lambda: derive.Table({"a", "b"}, [[1, 2]]), "order matters"),
        (lambda: derive.Table(["a", "b"], [{1, 2}]), "order matters"),
        (lambda: derive.Step("", formula={"a", "b"}), "order matters"),
        (lambda: derive.Derivation("", {derive.Step("a"), derive.Step("b")}), "order matters"),
        (lambda: derive.Table(["a", "b"], [1]), "row 1 of the table has 1 cells"),
        (lambda: derive.Equation(1, 2, at=[0]), "type Mapping"),
        (lambda: derive.rounded(1.5, digits=0), "digits is 0"),
        (lambda: derive.residual_bound(-1, 1e-9), "expected a size"),
        (lambda: derive.residual_bound(1, np.inf), "a positive number"),
        (lambda: mobius.attention_cost(sympy.Integer(-3), 4), "tokens is -3"),
        (lambda: mobius.attention_cost(3, -sympy.Symbol("d", positive=True)), "size is -d"),
        (lambda: bilinear.validity_report([[10**400]]), "too large for a float"),
        (lambda: moments.cp_decomposition([["1e400", 1], [1, 1]], 1), "too large for a float"),
        (lambda: mobius.MobiusMap("1e400", 0, 0, "1e400")(1), "range of a float"),
        (lambda: mobius.MobiusMap("1e-200", 0, 0, "1e-200").derivative(1), "range of a float"),
    ],
)
def test_the_error_names_the_cause(call, reason):
    with pytest.raises(ga.GeomattnError, match=reason):
        call()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_cross_ratio_does_not_depend_on_the_unit(unit):
    assert mobius.cross_ratio(*unit * np.arange(1, 5)) == pytest.approx(4 / 3)


@pytest.mark.parametrize("number", [sympy.Float, mpmath.mpf])
def test_a_tiny_coefficient_is_not_zero(number):
    assert not mobius.MobiusMap(1, 0, number("1e-400"), 1).is_affine


def test_a_map_near_the_identity_keeps_its_class():
    assert mobius.MobiusMap("exp(1e-70)", 0, 0, 1).classify() == "hyperbolic"


def test_a_title_from_an_undecodable_file_name_is_saved(tmp_path):
    for suffix in (".md", ".tex"):
        assert "plane" in derive.Derivation("plane\udcff").save(tmp_path / f"a{suffix}").read_text("utf-8")


PROGRAM = """
import sympy
import geomattn as ga
from geomattn import bilinear, moments
from geomattn.attention import mobius, transport

p, q = sympy.symbols("p q", imaginary=True)
for call in (
    lambda: transport.PaTESO(4, form="xn*ym - yn*xm"),
    lambda: mobius.MobiusHead(p + q, 0, 0, 1),
    lambda: moments.cumulant_from_generating_function("abs(t) + sign(t) + max(t, 1)", "t", 2),
    lambda: moments.principal_axes([["a", 0, 0], [0, "b", 0], [0, 0, "c"]]),
    lambda: transport.rotation([[0, "a", 0], ["-a", 0, "b"], [0, "-b", 0]], "t"),
    lambda: mobius.MobiusMap("a", "b", "c", "d").fixed_points(),
    lambda: bilinear.validity_report([["a", "b"], ["b", "c"]]),
    lambda: ga.output_manifold(["u", "v", "a*sigmoid(u)*exp(b*v)"], "u v").derivation().markdown(),
):
    try:
        print(ascii(call()))
    except ga.GeomattnError as error:
        print(ascii(error))
"""


def test_results_and_errors_do_not_depend_on_the_hash_seed():
    printed = {
        subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "123"
    }
    assert len(printed) == 1
