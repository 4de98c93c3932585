"""The work limit."""

import pytest
import sympy as sp

from geomattn.errors import WorkLimitError
from geomattn.exact import Field
from geomattn.exact.atoms import SoftmaxWeight

x, y, z = sp.symbols("x y z", real=True)


@pytest.mark.parametrize(
    "expr",
    [
        (1 + x) ** 100000,
        sp.exp(1000000 * x) + sp.exp(x),
        sp.sin(1000000 * x) + sp.sin(x),
        sp.Add(*sp.symbols("a:30")) ** 40,
        (1 + x + y + z) ** 1000,
        x ** sp.Rational(1, 10**9),
        SoftmaxWeight(0, *(sp.Symbol(f"k{i}") * x for i in range(500))),
    ],
    ids=range(7),
)
def test_huge_expansions_are_refused(expr):
    with pytest.raises(WorkLimitError, match="conversion"):
        Field([x], [expr], generators="exponentials")


def test_the_error_names_the_stage_and_the_remedies():
    field = Field([x, y], [], work_limit=10_000)
    element = field.element((1 + x + y) ** 10)
    field.stage = "Riemann tensor"
    with pytest.raises(WorkLimitError) as caught:
        element * element * element
    for word in ("Riemann tensor", "work_limit=", "`at`", "`lambdify`", "`flatness`", "`derivation`"):
        assert word in str(caught.value)


def test_a_new_stage_starts_a_new_count():
    field = Field([x, y], [], work_limit=10_000)
    element = field.element((1 + x + y) ** 10)
    for _ in range(5):
        field.stage = "again"
        assert (element * element).size == 231
    with pytest.raises(WorkLimitError):
        field.dot([element] * 5, [element] * 5)


def test_a_long_sum_is_refused_before_its_first_product():
    field = Field([x, y], [], work_limit=10_000)
    element = field.element((1 + x + y) ** 10)
    field.stage = "sum"
    with pytest.raises(WorkLimitError, match=r"2\.18e\+05"):  # 50 products of 66 terms by 66
        field.dot([element] * 50, [element] * 50)
    assert (element * element).size == 231


def test_a_larger_limit_allows_more():
    expr = x**3000 + 1
    with pytest.raises(WorkLimitError):
        Field([x], [expr])
    assert Field([x], [expr], work_limit=1e10).element(expr).diff(0).to_sympy() == 3000 * x**2999


def test_a_failing_division_of_high_degree_builds_no_quotient():
    expr = (x**1900 + 1) / (x + y + z + 1)
    assert Field([x, y, z], [expr]).element(expr).to_sympy() == expr


def test_deep_nesting_is_refused():
    expr = x
    for _ in range(3000):
        expr = sp.Expr.__new__(sp.sin, expr)
        hash(expr)
    with pytest.raises(WorkLimitError, match="nested"):
        Field([x], [expr])
