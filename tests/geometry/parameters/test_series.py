"""Series and limits, against SymPy on small cases and against 120-digit values near the parameter's value."""

import numpy as np
import pytest
import sympy
from sympy import O, Rational, oo

import geomattn as ga
from geomattn.geometry.quantity_table import QUANTITIES
from tests.cases import K3, K4, V3, gated3, gated_affine, head

K = "gaussian_curvature"
a, alpha, beta, u, v = sympy.symbols("a alpha beta u v")
TINY = Rational(7, 10**12)


def value(manifold, name, point, parameters, **options):
    function = manifold.lambdify(name, parameters=parameters, backend="mpmath", digits=120, **options)
    return np.ravel(function(point))


def assert_series(manifold, name, point, at=0, order=3, step=TINY, **options):
    """The remainder is below step^(order − ½), which a wrong or missing term would exceed."""
    found = manifold.at(point).series(name, "a", at, order, **options)
    near = 1 / step if at == "inf" else at + step
    options.pop("side", None)
    expected = value(manifold, name, point, {"a": near}, **options)
    for entry, number in zip(sympy.flatten(found) if isinstance(found, sympy.Array) else [found], expected):
        remainder = entry.removeO().xreplace({a: near}).evalf(120) - sympy.Float(number, 120)
        assert abs(remainder) < abs(step) ** (order - 0.5)
    return found


def function(formula, **options):
    """A point at which the determinant is this formula."""
    return ga.Manifold([[formula]], "x", **options).at([1])


def test_the_reference_series():
    expected = -3159 * alpha**2 / 3136 - 368631 * alpha**3 / 87808 + O(alpha**4)
    assert gated3(gate_strength="alpha").at([0, 0]).series(K, "alpha") == expected
    assert gated_affine("alpha").at([0, 0]).series(K, alpha, at=0, order=4) == alpha**3 / 72 + O(alpha**4)


def test_the_reference_limits():
    M = head(K4, np.eye(4), scale="beta")
    assert M.at([1, 2]).limit(K, "beta", to=0) == M.limit(K, "beta", to=0) == -4
    for point in ([1, 2], [1, "sqrt(2)"]):
        assert M.at(point).limit(K, "beta") == M.at(point).limit(K, "beta", to="-inf") == Rational(-4, 9)


def test_a_general_point_in_named_pieces():
    M = gated3(gate_strength="alpha")
    formula = M.series(K, "alpha")
    assert len(repr(formula)) < 3000 and formula.expression.getO() == O(alpha**4)
    assert r"O\left(\alpha^{4}\right)" in formula.latex()
    point, values = [Rational(3, 10), Rational(-1, 5)], {}
    values |= dict(zip(M.coordinates, point))
    for name, meaning in formula.definitions.items():
        values[name] = meaning.xreplace(values).evalf(120)
    found = formula.expression.removeO().xreplace(values | {alpha: TINY})
    assert abs(found - sympy.Float(value(M, K, point, {"alpha": TINY})[0], 120)) < 100 * TINY**4
    assert formula.lambdify(parameters={"alpha": TINY})(point) == pytest.approx(float(found), rel=1e-9, abs=0)


def test_a_short_series_has_no_definitions():
    formula = head(K4, np.eye(4), scale="beta").series(K, "beta")
    assert not formula.definitions
    assert formula.expression.removeO().expand() == -4 + 2 * beta**2 * u**2 + 2 * beta**2 * v**2


@pytest.mark.parametrize("seed", range(6))
def test_random_heads(seed):
    random = np.random.default_rng(seed)
    keys, values, gate = (random.integers(-3, 4, size=shape) for shape in ((4, 2), (4, 3), (3, 2)))
    point = [Rational(int(x), 2) for x in random.choice([-3, -1, 1, 2, 5], size=2, replace=False)]
    assert_series(head(keys, values, gate=gate, gate_strength="a"), K, point, at=seed % 2)
    assert_series(head(keys, values, scale="a"), "christoffel", point, step=-TINY)
    for M in (head(keys, np.eye(4), scale="a"), head(keys, values, gate=gate, scale="a")):
        limit, (far,) = M.at(point).limit(K, "a"), value(M, K, point, {"a": 200})
        assert far / sympy.sign(limit) > 1e10 if limit.is_infinite else abs(far - limit.evalf(30)) < 1e-10


@pytest.mark.parametrize("name", [name for name in QUANTITIES if name != K])
def test_every_quantity(name):
    M = ga.output_manifold(["u", "v", "a*w + u^2", "sin(a*u*v) + w^2/2", "exp(a*v)*w"], "u v w")
    options = {"plane": ([1, "a", 0], [0, 1, 2])} if name == "sectional_curvature" else {}
    assert_series(M, name, [1, 2, "1/2"], order=2, **options)


SOURCES = {
    "weights": lambda: ga.weight_manifold(
        ga.Head(K4, np.eye(4), scale="a", metric=[[1, "a"], [0, 2]]), "u v"
    ),
    "covariance": lambda: ga.output_manifold(["u", "v"], "u v", covariance=[["1 + u^2", "a*v"], ["a*v", 2]]),
    "pullback": lambda: ga.Manifold([[1, 0], [0, "a + x^2"]], "x y").pullback(["u + a*v^2", "v"], "u v"),
    "laurent": lambda: ga.output_manifold(["a*u", "a*v", "a*u*v + a^2*u^3"], "u v"),
    "kinks": lambda: ga.output_manifold(["u", "v", "abs(u - a)^3 + Max(v, a)*u*v + relu(a - u)"], "u v"),
    "norm": lambda: head(K4, np.eye(4), scale="a", norm=ga.RMSNorm(), gate=[[1, 2]]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source(source):
    assert_series(SOURCES[source](), K, [1, 2], order=2)


def test_five_dimensions_where_the_first_pivot_is_small():
    metric = sympy.diag(a, 1, 2, 1 + u**2, 3) + (sympy.ones(5) - sympy.eye(5)) * u / 7
    assert_series(ga.Manifold(metric, "u v w x y"), "scalar_curvature", [1, 0, 0, 0, 0], order=2)


def test_tensors_and_the_volume_element():
    M = ga.output_manifold(["u", "v", "a*u*v"], "u v")
    assert_series(M, M.gradient(M.quantity(K)), [1, 2])
    assert M.at([1, 0]).series("volume_element", a) == 1 + a**2 / 2 + O(a**4)
    assert M.series("metric", a, order=2).expression == sympy.Array(sympy.eye(2)).applyfunc(
        lambda x: x + O(a**2)
    )
    assert M.limit("inverse_metric", a, to=0) == sympy.Array(sympy.eye(2))


def test_a_head_too_large_for_algebra_gives_computed_numbers():
    keys, values, gate = (np.random.default_rng(0).normal(size=s).round(3) for s in ((8, 2), (8, 8), (8, 2)))
    found = assert_series(head(keys, values, gate=gate, gate_strength="a"), K, ["3/10", "1/7"], order=2)
    assert "…" in str(found)


@pytest.mark.parametrize(
    ("formula", "at"),
    [
        *((f"{f}(a + 1/2)", 0) for f in ("asin", "atanh", "erf", "asinh", "tanh", "log", "sqrt", "tan")),
        ("sin(a)/a^3 + a^(1/3)", 0),
        ("a^a + exp(-1/a)", 0),
        ("log(1 + exp(a))/(1 - cos(a))", 0),
        ("acosh(a)*gamma(a)", 2),
        ("gamma(a - 1) + loggamma(a) + polygamma(1, a)", 0),
        ("polygamma(0, a) + a*polygamma(1, a) + a^2*polygamma(2, 2*a)", "inf"),
        ("(1 + 1/a)^a", "inf"),
        ("atan(a) + asinh(a) + acosh(a) + tanh(a)", "inf"),
        ("sqrt(a^2 + a) - log(1 + exp(a)) + sin(a)/a^5", "inf"),
    ],
)
def test_functions(formula, at):
    assert_series(ga.Manifold([[formula]], "x"), "determinant", [1], at, side=None if at else "+")


@pytest.mark.parametrize("formula", ["exp(sin(a))/a^2", "1/(1 - a) + log(cos(a))", "sqrt(1 + a)*atan(a)"])
def test_against_sympy(formula):
    assert function(formula).series("determinant", a, order=5) == sympy.series(sympy.S(formula), a, 0, 5)


@pytest.mark.parametrize(
    ("formula", "to", "side", "expected"),
    [
        ("1/a^2", 0, None, oo),
        ("1/a", 0, "-", -oo),
        ("exp(1/a)", 0, "-", 0),
        ("abs(a)/a", 0, "-", -1),
        ("a*log(a)", 0, None, 0),  # it is real on one side only
        ("a*exp(a^2)*(1 - erf(a))", "inf", None, 1 / sympy.sqrt(sympy.pi)),
        ("a^9*exp(-exp(a)) + sin(a)/a", "inf", None, 0),
        ("a^30/exp(a/1000) - a^2 + a*sqrt(a^2 + 1)", "inf", None, Rational(1, 2)),
        ("a + sqrt(a^2 + a)", "-inf", None, Rational(-1, 2)),
        ("(log(6) - log(2) - log(3))/a + 5", 0, None, 5),
        ("a/(sqrt(3 + 2*sqrt(2)) - 1 - sqrt(2) + a)", 0, None, 1),
        ("sin(a - b)/(a - b)", "b", None, 1),
    ],
)
def test_limits(formula, to, side, expected):
    assert function(formula).limit("determinant", a, to, side=side) == expected


def test_the_domain_gives_the_side_and_the_signs():
    assert function("1/a", domain={"a": (0, None)}).limit("determinant", a, 0) == oo
    assert function("b*a", domain={"b": (None, 0)}).limit("determinant", a) == -oo
    assert ga.Manifold([["sigmoid(a*x)"]], "x", domain={"x": (0, None)}).limit("determinant", a) == 1
    assert ga.output_manifold(["u", "v"], "u v", covariance=[1, "a"]).limit("determinant", a, 0) == oo


def test_the_gamma_family_at_both_ends():
    gamma = ga.families.gamma()
    assert (gamma.limit(K, "k", to=0), gamma.limit(K, "k")) == (Rational(-1, 4), Rational(-1, 2))


def test_exponentials_behind_an_endless_series_that_cancels():
    assert function("exp(a)*(1/(1 + a) + a/(1 + a) - 1) + 3").limit("determinant", a) == 3
    keys = [[2, 0], [0, -2], [2, -2], [2, 0], [-1, 2], [2, -2]]
    values = [[1, -2, 2, 2], [-1, 0, 0, 0], [2, -2, 0, 0], [2, 2, -1, 0], [0, 2, -2, 2], [0, 0, 2, 0]]
    M = head(keys, values, gate=[[-2, 0]], scale="a")
    near, far = (value(M, K, [0, -2], {"a": scale})[0] for scale in (20, 2000))
    limit = float(M.at([0, -2]).limit(K, a))
    assert abs(far - limit) < abs(near - limit) / 50


def test_a_flat_head_has_a_limit_in_every_region():
    assert head(K3, V3, scale="beta").limit(K, "beta") == 0


def test_undefined_functions_stay_in_the_coefficients():
    M = ga.Manifold([[1, 0], [0, "1 + a*f(u)"]], "u v")
    assert M.series(K, a, order=2).expression.removeO() == -a * sympy.Function("f")(u).diff(u, 2) / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: function("1/a").limit("metric", a, 0), "oo from above and -oo from below"),
        (lambda: function("abs(a)").series("metric", a), "differs between the two sides"),
        (lambda: function("exp(-1/a)").series("metric", a), "differs"),
        (lambda: function("2 + sin(a)").limit("metric", a), "oscillates"),
        (lambda: function("a*b").limit("metric", a), "infinite, and it depends on the sign of b"),
        (lambda: head(K4, np.eye(4), scale="a").limit(K, a), "depends on the sign of"),
        (lambda: ga.Manifold([["a/(relu(x) + a)"]], "x").limit("metric", a, 0), "depends on the sign of x"),
        (lambda: function("sqrt(a)").limit("metric", a, -1), "no manifold"),
        (lambda: function("a", domain={"a": (0, 1)}).limit("metric", a), "the domain has 0 < a < 1"),
        (lambda: function("relu(a)").limit("inverse_metric", a, -1), "degenerate"),
        (lambda: function("asin(a)").series("metric", a, 1), "no Taylor series"),
        (lambda: function("a/(1 + log(a))").series("metric", a, "inf"), "infinitely many"),
        (lambda: function("exp(a^3)").limit("metric", a), "grows otherwise"),
        (lambda: function("f(a)").limit("metric", a, 0), "Give f a formula"),
        (lambda: function("a").limit("metric", "b"), "unknown here"),
        (lambda: ga.Manifold([["a"]], "x").subs({"a": 1}).limit("metric", a), "already 1"),
        (lambda: function("a").limit("metric", a, side="+"), "only one side"),
        (lambda: function("a").limit("metric", a, 0, side="up"), "side must be"),
        (lambda: function("a").limit("metric", a, "2*a"), "depends on a itself"),
        (lambda: function("a").limit("metric", a, plane=([1], [2])), "plane applies"),
        (lambda: function("a").series("metric", a, order=2.5), "whole number"),
        (lambda: function("a").series("metrik", a), "Did you mean"),
        (lambda: ga.output_manifold(["a*(u + v)", "u + v"], "u v").limit(K, a), "degenerate"),
        (lambda: ga.Manifold([["exp(a)/cos(a)"]], "x", work_limit=2000).series("metric", a), "work limit"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ga.GeomattnError, match=message):
        call()
