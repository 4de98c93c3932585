import numpy as np
import pytest
import sympy
from scipy.linalg import block_diag, expm

from geomattn import ops
from geomattn.attention.transport import PaTESO, holonomy, rotation, signed_area, so4_generators
from geomattn.errors import GeomattnError, WorkLimitError
from tests.attention.transport.reference import pateso_matrix

LEFT, RIGHT = so4_generators()


@pytest.mark.parametrize("left", ["i", "k", ("i", "j"), ["k", "k"]])
@pytest.mark.parametrize("size", [4, 12])
def test_closed_form_is_the_product_of_matrix_exponentials(size, left):
    rng = np.random.default_rng(size)
    options = {"frequencies": rng.normal(size=(size // 4, 2)), "coupling": rng.normal(size=size // 4)}
    sources, target = rng.normal(size=(3, 2)), rng.normal(size=2)
    sources[0] = target
    found = PaTESO(size, left=left, right="j", **options)(sources, target)
    expected = [pateso_matrix(source, target, left=left, right="j", **options) for source in sources]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_exact_and_float_agree():
    transport = PaTESO(8, coupling=0.3, left=("i", "j"))
    exact = transport(["1/2", 1], [2, -1])
    assert not sympy.Matrix(exact).has(sympy.Float)
    np.testing.assert_allclose(exact.astype(float), transport([0.5, 1], [2, -1]), atol=1e-14)
    assert (transport(["x", 1], ["x", 1]) == np.eye(8, dtype=int)).all()


def test_one_dimension_is_rope_like_and_flat():
    transport = PaTESO(8, coupling=5)
    generator = block_diag(LEFT[0], LEFT[0] / 100)
    np.testing.assert_allclose(transport(2, 7), expm(5 * generator), atol=1e-13)
    np.testing.assert_allclose(transport([[2], [3]], 7), rotation(generator, [5, 4]), atol=1e-13)
    assert (holonomy(transport, ["a", "b", "c", 2]) == np.eye(8, dtype=int)).all()


@pytest.mark.parametrize(
    "form", ["tanh(x_m - x_n)*abs(y_m)^2/3", lambda xn, yn, xm, ym: ops.tanh(xm - xn) * ym**2 / 3]
)
def test_the_form_can_be_replaced(form):
    transport = PaTESO(4, frequencies=[0], form=form)
    np.testing.assert_allclose(transport([1, 5], [3, -2]), expm(np.tanh(2) * 4 / 3 * RIGHT[0]), atol=1e-13)
    assert transport(["1", 5], [3, -2])[0, 0] == sympy.cos(4 * sympy.tanh(2) / 3)


def test_a_form_may_use_any_function_of_the_parser():
    transport = PaTESO(4, frequencies=[0], form="tan(x_m - x_n) + max(y_m, y_n)")
    np.testing.assert_allclose(transport([1, 5], [3, -2]), expm((np.tan(2) + 5) * RIGHT[0]), atol=1e-13)
    assert transport(["1", 5], [3, -2])[0, 0] == sympy.cos(sympy.tan(2) + 5)


def test_area_law_on_a_batch_of_loops():
    loops = np.random.default_rng(0).normal(size=(2, 3, 7, 2))
    expected = expm(2 * signed_area(loops)[..., None, None] * block_diag(0.3 * RIGHT[1], -RIGHT[1]))
    np.testing.assert_allclose(
        holonomy(PaTESO(8, coupling=[0.3, -1], right="j"), loops), expected, atol=1e-12
    )


def test_area_law_with_symbols():
    triangle = np.array(sympy.symbols("x:3 y:3")).reshape(2, 3).T
    angle = sympy.expand(2 * sympy.Symbol("lambda") * signed_area(triangle))
    found = holonomy(PaTESO(4, frequencies=[["a", "b"]], coupling="lambda"), triangle)
    assert (found == rotation(RIGHT[0], angle)).all()


def test_a_left_unit_for_each_axis_has_holonomy_of_its_own():
    square = [[0, 0], ["pi/2", 0], ["pi/2", "pi/2"], [0, "pi/2"]]
    assert (holonomy(PaTESO(4, coupling=0, left=("i", "j")), square) == -np.eye(4, dtype=int)).all()
    assert (holonomy(PaTESO(4, coupling=0), square) == np.eye(4, dtype=int)).all()


def test_signed_area():
    square = np.array([[0, 0], [2, 0], [2, 2], [0, 2]])
    assert signed_area([square, square[::-1], square + 1e12]).tolist() == [4, -4, 4]


def test_an_exact_holonomy_that_swells_is_refused():
    loop = [["x", 0], [0, "y"], [0, 0]] * 6
    with pytest.raises(WorkLimitError, match="as floats"):
        holonomy(PaTESO(4, coupling=0, left=("i", "j")), loop)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PaTESO(6), "multiple of 4, but it is 6"),
        (lambda: PaTESO(8, frequencies=[1, 2, 3]), "frequencies must have shape"),
        (lambda: PaTESO(8, coupling=[1, 2, 3]), "coupling must be"),
        (lambda: PaTESO(4, left="x"), "left must name"),
        (lambda: PaTESO(4, right=["i", "j"]), "right must name"),
        (lambda: PaTESO(4, form="x_n +"), "form"),
        (lambda: PaTESO(4, form="xn*y_m"), "Write x_n"),
        (lambda: PaTESO(4, form="f(x_n)")(0, 1), "form uses f"),
        (lambda: PaTESO(4, form="1/(x_m - x_n)")(1, 1), "form is inf"),
        (lambda: PaTESO(4, form="1/(x_m - x_n)")("1", 1), "form is zoo"),
        (lambda: PaTESO(4, form=lambda *_: [1, 2])(0, 1), "one angle for each pair"),
        (lambda: PaTESO(4)([1, 2, 3], 0), "source has shape"),
        (lambda: PaTESO(4)(np.ones((3, 2)), np.ones((4, 2))), "do not broadcast"),
        (lambda: holonomy(PaTESO(4), []), "loop is empty"),
        (lambda: holonomy("pateso", [0, 1]), "transport must be"),
        (lambda: holonomy(lambda n, m: np.eye(n + 1), [0, 1]), "edge 1"),
        (lambda: signed_area([1, 2, 3]), "loop has shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(GeomattnError, match=message):
        call()


def test_exact_holonomy_of_rotations_that_do_not_commute():
    transport, loop = PaTESO(4, coupling=0.25, left=("i", "j")), [[0, 0], [2, 1], [3, 3], [-1, 2]]
    exact = holonomy(transport, np.array(loop) * sympy.S.One)
    assert float(exact[1, 2]) == pytest.approx(holonomy(transport, loop)[1, 2])
