from fractions import Fraction

import numpy as np
import pytest
import sympy
from sympy import I, Rational, zoo

from geomattn.attention.mobius import Circle, Line, MobiusMap, cross_ratio
from geomattn.errors import GeomattnError

IDENTITY = MobiusMap(1, 0, 0, 1)
EXAMPLE = MobiusMap(2, "i", 1, 3)


def random_map(rng):
    return MobiusMap(*np.round(rng.normal(size=4) + 1j * rng.normal(size=4), 2))


def random_points(rng, shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("2+3i", 2 + 3 * I),
        ("2 - 3 i", 2 - 3 * I),
        ("(2+3j)", 2 + 3 * I),
        ("-i", -I),
        ("1e-2i", I / 100),
        (".5i", I / 2),
        ("exp(i*pi/2)", I),
        ("sqrt(2)*i", sympy.sqrt(2) * I),
        (0.1 + 0.2j, Rational(1, 10) + I / 5),
        (np.complex128(0.1j), I / 10),
        (np.int32(3), 3),
        (Fraction(1, 3), Rational(1, 3)),
        (sympy.Float(0.1) * I, I / 10),
    ],
)
def test_entries_are_exact(entry, expected):
    assert MobiusMap(1, entry, 0, 1).b == expected


def test_only_lower_case_i_is_the_unit():
    entry = MobiusMap(1, "I + w2i + j*i", 0, 1).b
    assert {symbol.name for symbol in entry.free_symbols} == {"I", "w2i", "j"}
    assert str(entry.coeff(I)) == "j"


@pytest.mark.parametrize("entry", [float("nan"), complex(0, np.inf), None, True, [1, 2], "2 +", "1/0"])
def test_bad_entries_are_refused_by_name(entry):
    with pytest.raises(GeomattnError, match=r"^c\b"):
        MobiusMap(1, 0, entry, 1)


@pytest.mark.parametrize(
    "coefficients",
    [
        (1, 2, 2, 4),
        (0, 0, 0, 0),
        (0.1, 0.3, 1, 3),
        ("i", 1, -1, "i"),
        ("t", "t^2", 1, "t"),
        ("cos(t)", "1 - sin(t)", "1 + sin(t)", "cos(t)"),
        ("cos(1)", "1 - sin(1)", "1 + sin(1)", "cos(1)"),
        ("sqrt(3 + 2*sqrt(2))", 1, "1 + sqrt(2)", 1),
    ],
)
def test_a_zero_determinant_is_refused(coefficients):
    with pytest.raises(GeomattnError, match="ad − bc is 0"):
        MobiusMap(*coefficients)


def test_a_tiny_determinant_is_not_zero():
    assert MobiusMap(1, 1, 1, "1 + 10^(-400)").determinant == Rational(1, 10**400)


@pytest.mark.parametrize("seed", range(4))
def test_group_laws_and_the_formula_on_batches(seed):
    rng = np.random.default_rng(seed)
    f, g, z = random_map(rng), random_map(rng), random_points(rng, (3, 4))
    a, b, c, d = map(complex, f.matrix)
    np.testing.assert_allclose(f(z), (a * z + b) / (c * z + d))
    np.testing.assert_allclose((f @ g)(z), f(g(z)))
    np.testing.assert_allclose(f.inverse()(f(z)), z)
    np.testing.assert_allclose(f.derivative(z), (f(z + 1e-6) - f(z - 1e-6)) / 2e-6, rtol=1e-6)
    assert f @ f.inverse() == IDENTITY
    assert f @ g != g @ f
    for point in f.fixed_points():
        assert f(complex(point)) == pytest.approx(complex(point))


def test_infinity_is_a_point():
    assert (EXAMPLE.pole, EXAMPLE(EXAMPLE.pole), EXAMPLE(zoo)) == (-3, zoo, 2)
    assert EXAMPLE([-3, np.inf, -np.inf, 1e308 + 1e308j]).tolist() == pytest.approx([np.inf, 2, 2, 2])
    affine = MobiusMap(2, 1, 0, 4)
    assert (affine.pole, affine("inf"), affine(np.inf)) == (zoo, zoo, np.inf)
    assert (affine.derivative(np.inf), EXAMPLE.derivative(np.inf), EXAMPLE.derivative("-3")) == (0.5, 0, zoo)
    assert affine.is_affine and not EXAMPLE.is_affine


def test_symbols():
    a, b, c, d, z = sympy.symbols("a b c d z")
    f = MobiusMap(a, b, c, d)
    assert f(z) == (a * z + b) / (c * z + d)
    assert f([0, np.inf]).tolist() == [b / d, a / c]
    assert sympy.cancel(f.derivative(z) - f(z).diff(z)) == 0
    assert all(sympy.expand(c * p**2 + (d - a) * p - b) == 0 for p in f.fixed_points())
    with pytest.raises(GeomattnError, match="depends on the symbols"):
        f.classify()


def test_homogeneous_coordinates():
    pairs = random_points(np.random.default_rng(0), (5, 2))
    image = EXAMPLE.homogeneous(pairs)
    np.testing.assert_allclose(image[:, 0] / image[:, 1], EXAMPLE(pairs[:, 0] / pairs[:, 1]))
    assert EXAMPLE.homogeneous([1, 0]).tolist() == [2, 1]
    with pytest.raises(GeomattnError, match="no point"):
        EXAMPLE.homogeneous([0, 0])
    with pytest.raises(GeomattnError, match="shape"):
        EXAMPLE.homogeneous([1, 2, 3])


def test_equality_is_of_maps():
    scaled = MobiusMap("2i", -1, "i", "3i")
    assert len({EXAMPLE, scaled, EXAMPLE.normalized()}) == 1
    assert EXAMPLE.normalized().determinant == 1
    assert MobiusMap(2, "i", 1, 4) != EXAMPLE


@pytest.mark.parametrize(
    ("coefficients", "kind", "fixed"),
    [
        ((-1, 0, 0, 1), "circular", 2),
        (("i", 0, 0, 1), "elliptic", 2),
        (("cos(1) + i*sin(1)", 0, 0, 1), "elliptic", 2),
        ((1, 1, 0, 1), "parabolic", 1),
        ((2, 0, 0, 1), "hyperbolic", 2),
        (("1 + 10^(-40)", 0, 0, 1), "hyperbolic", 2),
        ((-2, 0, 0, 1), "loxodromic", 2),
        (("2i", 0, 0, 1), "loxodromic", 2),
    ],
)
def test_class_survives_conjugation(coefficients, kind, fixed):
    f = MobiusMap(*coefficients)
    conjugate = EXAMPLE @ f @ EXAMPLE.inverse()
    assert f.classify() == conjugate.classify() == kind
    assert len(f.fixed_points()) == len(conjugate.fixed_points()) == fixed


def test_identity_and_tolerance():
    assert MobiusMap("3i", 0, 0, "3i").classify() == "identity"
    assert MobiusMap(1, 1e-12, 0, 1).classify(tolerance=1e-9) == "identity"
    rounded = MobiusMap(np.exp(0.3j), 0, 0, 1)
    assert (rounded.classify(), rounded.classify(tolerance=1e-12)) == ("loxodromic", "elliptic")
    with pytest.raises(GeomattnError, match="every point"):
        IDENTITY.fixed_points()
    with pytest.raises(GeomattnError, match="tolerance"):
        rounded.classify(tolerance=-1)


def test_cross_ratio():
    rng = np.random.default_rng(1)
    z = random_points(rng, (4, 6))
    expected = (z[0] - z[2]) * (z[1] - z[3]) / ((z[1] - z[2]) * (z[0] - z[3]))
    np.testing.assert_allclose(cross_ratio(*z), expected)
    np.testing.assert_allclose(cross_ratio(*random_map(rng)(z)), expected)
    points = ["-3", 0.5, "i", "inf"]
    assert cross_ratio(*EXAMPLE(points)) == cross_ratio(*points) == (-2 - 14 * I) / 5
    assert cross_ratio(1, 2, 2, 3) == np.inf
    for same in (1, "1"):
        with pytest.raises(GeomattnError, match="coincide"):
            cross_ratio(same, 1, 1, 2)
    with pytest.raises(GeomattnError, match="broadcast"):
        cross_ratio([1, 2], [1, 2, 3], 0, 5)


def sample(curve):
    t = np.linspace(-2.9, 3, 12)
    if isinstance(curve, Circle):
        return complex(curve.center) + float(curve.radius) * np.exp(1j * t)
    return complex(curve.point) + t * complex(curve.direction)


@pytest.mark.parametrize(
    ("curve", "kind"),
    [
        (Circle("1+i", 0.5), Circle),
        (Circle(0, 4), Circle),
        (Circle("4i", 5), Line),
        (Line("i", "1+2i"), Circle),
        (Line("-2+i", "1+i"), Line),
    ],
)
def test_images_of_curves(curve, kind):
    image, points = EXAMPLE.image(curve), EXAMPLE(sample(curve))
    assert isinstance(image, kind)
    if kind is Circle:
        np.testing.assert_allclose(abs(points - complex(image.center)), float(image.radius))
    else:
        offsets = (points - complex(image.point)) / complex(image.direction)
        np.testing.assert_allclose(offsets.imag, 0, atol=1e-10)
    assert EXAMPLE.inverse().image(image) == curve


def test_image_of_a_symbolic_circle():
    r = sympy.Symbol("r", positive=True)
    assert MobiusMap(0, 1, 1, 0).image(Circle(0, r)) == Circle(0, 1 / r)


@pytest.mark.parametrize(
    "build", [lambda: Circle(0, 0), lambda: Circle(0, "i"), lambda: Line(1, 0), lambda: EXAMPLE.image(1)]
)
def test_bad_curves(build):
    with pytest.raises(GeomattnError, match=r"radius|direction|curve"):
        build()


def test_a_determinant_that_is_zero_in_disguise_is_refused():
    for entries in [("exp(i*p)", "cos(p) + i*sin(p)", 1, 1), ("z*(sin(p)^2 + cos(p)^2)", "i*z", 1, "i")]:
        with pytest.raises(GeomattnError, match="ad − bc is 0"):
            MobiusMap(*entries)


def test_a_symbol_is_complex_unless_declared_real():
    z, x = sympy.Symbol("z"), sympy.Symbol("x", real=True)
    assert MobiusMap(z, 0, 0, 1) != MobiusMap(z.conjugate(), 0, 0, 1)
    assert MobiusMap(z * z.conjugate(), 0, 0, 1) == MobiusMap(abs(z) ** 2, 0, 0, 1)
    assert Line(0, sympy.I * z) != Line(0, sympy.I * x) == Line(0, "i")
