import pytest
import sympy as sp

from geomattn.derive import Definition, Derivation, Equation, Label, Step, recheck, rounded
from geomattn.errors import GeomattnError

x, y = sp.symbols("x y")
n, k = sp.symbols("n k", integer=True, positive=True)
s, f = Label("s"), sp.Function("f")
B, C = sp.MatrixSymbol("B", 3, 2), sp.MatrixSymbol("C", 2, 2)
a = sp.IndexedBase("a")


def holds(*equations, **options):
    return [r.holds for r in recheck(Derivation("", [Step("", equations=equations)]), **options)]


@pytest.mark.parametrize(
    ("definitions", "left", "right"),
    [
        ([Definition(s, sp.tanh(x))], sp.Derivative(s, x), 1 - s**2),
        ([Definition(s, x), Definition(s, s + y)], s, x + y),
        ([Definition(f(x), x**3)], sp.Derivative(f(y), y, y), 6 * y),
        ([], sp.Derivative(f(x) ** 2, x), 2 * f(x) * f(x).diff(x)),
        ([Definition(C, B.T * B)], sp.Trace(C), sp.Trace(B * B.T)),
        ([Definition(C, sp.Matrix([[1, x], [0, 1]]))], C.I, sp.Matrix([[1, -x], [0, 1]])),
        ([], sp.Sum(k, (k, 1, n)), n * (n + 1) / 2),
        ([], sp.Sum(x * a[k], (k, 1, n)), x * sp.Sum(a[k], (k, 1, n))),
        ([], sp.Integral(sp.exp(-x * y), (y, 0, 1)), (1 - sp.exp(-x)) / x),
    ],
)
def test_a_true_equation_holds_and_a_nearby_one_does_not(definitions, left, right):
    wrong = right * (1 + sp.Rational(1, 10**15))
    assert holds(*definitions, Equation(left, right), Equation(left, wrong)) == [True, False]


def test_a_decimal_must_be_right_to_its_last_digit():
    near, far = rounded(sp.pi), rounded(sp.pi + 1e-4)
    assert holds(Equation(sp.pi, near, relation="≈"), Equation(sp.pi, far, relation="≈")) == [True, False]


def test_points_and_values():
    assert holds(Equation(x, 2, at={x: 2}), Equation(x, 2)) == [True, False]
    assert holds(Equation(x, 2), Equation(x, 2, relation="<"), values={"x": 2}) == [True, False]
    with pytest.raises(GeomattnError, match="no symbol 'z'"):
        holds(Equation(x, 2), values={"z": 2})


def test_a_name_without_a_meaning_is_not_passed():
    assert holds(Equation(s, s), Equation(sp.Derivative(s, x), 0)) == [None, None]


def test_a_name_is_compared_with_what_it_stands_for():
    slope = sp.Derivative(s, x, y)
    right, wrong = (Definition(Label("t"), c * sp.exp(x * y) * (1 + x * y), stands_for=slope) for c in (1, 2))
    assert holds(Definition(s, sp.exp(x * y)), right, wrong) == [True, False]
