"""A derivation gives 0 only for what is proved zero, or says that it is not."""

import dataclasses

import pytest
import sympy as sp

import geomattn as ga
from geomattn.derive import Derivation, Step, recheck

DOUBT = "need not be zero"
R = sp.Symbol("r", real=True)
SQUARED_RADIUS = R**2 * (1 + sp.exp(-(R**2)))


def nearly_polar(r):
    return ga.Manifold([[1, 0], [0, SQUARED_RADIUS]], [R, "t"]).derivation(at=[r, 0])


def curvature_at_the_point(derivation):
    return next(equation for equation in derivation.equations if equation.left.name == "K(x_0)")


@pytest.mark.parametrize("r", [40, 100])
def test_a_tiny_curvature_keeps_its_digits(r):
    radius = sp.sqrt(SQUARED_RADIUS)
    right = (-radius.diff(R, 2) / radius).subs(R, r).evalf(10, maxn=10_000)
    derivation = nearly_polar(r)
    assert abs(curvature_at_the_point(derivation).right / right - 1) < 1e-5
    assert DOUBT not in derivation.markdown()


def test_a_number_that_is_not_told_from_zero_gets_a_bound():
    derivation = nearly_polar(200)
    equation = curvature_at_the_point(derivation)
    assert equation.relation == "≈"
    assert (
        f"{DOUBT}: all that is proved is that it is smaller in size than $`10^{{-9" in derivation.markdown()
    )
    assert all(reading.holds for reading in recheck(derivation))


def test_recheck_finds_no_value_at_a_singular_point():
    equation = curvature_at_the_point(nearly_polar(200))
    moved = dataclasses.replace(equation, at=dict.fromkeys(equation.at, 0))
    assert [reading.holds for reading in recheck(Derivation("", [Step("", equations=moved)]))] == [False]


def test_a_zero_by_cancellation_is_proved():
    derivation = ga.output_manifold(["u", "v", "(u - 1/3)^2 * (v - 1/7)^2"], "u v").derivation(
        at=["1/3", "1/7"]
    )
    equation = curvature_at_the_point(derivation)
    assert (equation.relation, equation.right) == ("=", 0) and DOUBT not in derivation.markdown()


@pytest.mark.parametrize(("factor", "holds"), [(1, True), (0, False), (2, False)])
def test_recheck_compares_tiny_numbers(factor, holds):
    equation = curvature_at_the_point(nearly_polar(40))
    changed = dataclasses.replace(equation, right=equation.right * factor)
    assert [reading.holds for reading in recheck(Derivation("", [Step("", equations=changed)]))] == [holds]
