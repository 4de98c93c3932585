"""Families pickle, display and appear in derivations."""

import pickle

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import geomattn as ga
from geomattn.derive import recheck
from geomattn.derive.pdf import compile_pdf
from tests.families.oracle import LINE, NORMAL, family

STANDARD = [
    "normal",
    "cauchy",
    "laplace",
    "weibull",
    "gamma",
    "beta",
    "poisson",
    "categorical",
    "multinomial",
]


def restored(value):
    return pickle.loads(pickle.dumps(value))


def estimated():
    return ga.fisher_rao(NORMAL, "m s", support={"x": LINE}, method="quadrature")


@pytest.mark.parametrize("name", STANDARD)
def test_a_used_family_pickles(name):
    original = family(name)
    p, q = [0.2, 0.3][: original.dimension], [0.4, 0.1][: original.dimension]

    def results(manifold):
        connection = manifold.alpha_connection(1)
        return (
            manifold.metric,
            manifold.amari_chentsov,
            manifold.kl_divergence(p, q).expand(),
            connection.ricci,
        )

    expected = results(original)
    assert results(restored(original)) == expected == restored(expected)
    assert restored(original.alpha_connection(1)).ricci == expected[-1]


@pytest.mark.parametrize(
    "make",
    [
        estimated,
        lambda: estimated().pullback(["u", "v"], "u v"),
        lambda: ga.fisher_rao(stats.norm(), "loc scale"),
        lambda: family("normal").pullback(["u", "v"], "u v"),
    ],
)
def test_families_and_their_functions_pickle(make):
    manifold = make()
    for function in (restored(manifold).lambdify("metric"), restored(manifold.lambdify("metric"))):
        np.testing.assert_allclose(function([0, 1]), np.diag([1, 2]), atol=1e-10)


def test_display():
    assert repr(family("student_t")) == "<Family in mu, sigma; parameters nu>"
    assert (
        r"T_{\sigma\,\sigma\,\sigma} &= \frac{8}{\sigma^{3}}"
        in family("normal").amari_chentsov._repr_latex_()
    )
    assert "quadrature" in repr(estimated())


@pytest.mark.parametrize("name", STANDARD)
def test_a_derivation_starts_from_the_expectation(name):
    derivation = family(name).derivation()
    assert r"\mathbb{E}" in derivation.latex()
    readings = recheck(derivation)
    assert readings and all(reading.holds for reading in readings)


def test_a_derivation_by_quadrature_shows_errors():
    derivation = estimated().derivation(at=[50, 1])
    assert [row[1] for row in derivation.steps[-1].table.rows] == [
        pytest.approx((value,), abs=1e-5) for value in (1, 0, 2, -1)
    ]
    assert "nothing is proved" in derivation.markdown() and derivation.equations[0].right.has(sp.log)
    with pytest.raises(ga.GeomattnError, match="at="):
        estimated().derivation()


@pytest.mark.tex
@pytest.mark.parametrize(
    "make", [lambda: family("beta").derivation(), lambda: estimated().derivation(at=[0, 1])]
)
def test_no_line_of_a_derivation_is_overfull(make):
    assert "Overfull" not in compile_pdf(make().latex())[1]
