"""Index notation on arrays and on tensors."""

from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import geomattn as ga
from tests.geometry.tensors import spaces
from tests.geometry.tensors.spaces import a, t, x, y

DRAW = np.random.default_rng(0)
Q, G, K, T = (DRAW.integers(-5, 6, shape) for shape in ((5, 3), (3, 3), (4, 3), (3, 3, 3)))


@pytest.mark.parametrize(
    "notation",
    [
        "Q^{ia} g_{ab} K^{jb}",
        "Q^ia g_ab K^jb",
        r"Q^{i\mu}\, g_{\mu \nu} \cdot K^{j\nu}",
        "Q^{iμ} * g_{μν} * K^{jν}",
        "Q^{i1 a'} g_{a' a} K^{i2 a}",
        "S^{ij} = K^{jb} Q^{ia} g_{ab}",
        r"\frac{1}{2} \left( Q^{ia} + Q^{ia} \right) g_{ab} K^{jb}",
        "Q^{ia} (g_{(ab)} + g_{[ab]}) K^{jb}",
        "1.5 Q^{ia} g_{ab} K^{jb} − Q^{ic} g_{cd} K^{jd} / 2",
    ],
)
def test_attention_scores_however_they_are_spelled(notation):
    scores = ga.contract(notation, Q=Q, g=G, K=K)
    assert scores.dtype == float and np.array_equal(scores, Q @ G @ K.T)
    assert ga.contract(notation, Q=sp.Matrix(Q), g=G, K=K) == sp.Matrix(Q @ G @ K.T)


def test_brackets_traces_and_scalars():
    assert ga.contract("T_{(a|b|c)}", T=T) == pytest.approx((T + T.transpose(2, 1, 0)) / 2)
    rows = dict(zip("xyz", G))
    assert ga.contract("6 x_{[a} y_b z_{c]}", **rows)[0, 1, 2] == pytest.approx(np.linalg.det(G))
    assert np.array_equal(ga.contract("T^a_{ba}", T=T), np.einsum("aba->b", T))
    assert ga.contract("s A^a_b A^b_a", s=2, A=G) == 2 * np.trace(G @ G)
    assert ga.contract("z^a w_a", z=[1j, 2], w=[1j, 1]) == 1


def test_the_result_is_exact_if_any_entry_is():
    assert ga.contract("v^a w_a", v=[Fraction(1, 3), 0.1], w=[1, 1]) == sp.Rational(13, 30)
    assert ga.contract("A^a_b v^b", A=sp.Matrix([[a, 1], [0, a]]), v=sp.Matrix([x, y])) == sp.Array(
        [a * x + y, a * y]
    )
    square = sp.MatrixSymbol("A", 2, 2)
    assert ga.contract("A^a_b A^b_c", A=square).expand() == square.as_explicit() ** 2
    assert ga.contract("A^a_a", A=square) == square[0, 0] + square[1, 1]
    positive = sp.Symbol("k", positive=True)
    assert ga.contract("v^a w_a", v=[positive], w=["1/k"]) == 1


def test_written_positions_raise_and_lower_a_tensor():
    sphere = spaces.sphere()
    vector = sphere.tensor([1, 2], "u")
    assert ga.contract("X^a X_a", X=vector) == 4 * sp.sin(t) ** 2 + 1
    assert sphere.contract("g^{ab} g_{bc}") == sphere.contract(r"\delta^a_c") == sp.eye(2)
    assert sphere.contract("Γ^a_{bc}") == sphere.christoffel
    assert sphere.contract("X_{a;b}", X=vector) == sphere.covariant_derivative(vector.lowered())
    assert sphere.contract("2 ∇_{(a} X_{b)}", X=vector) == sphere.lie_derivative(sphere.metric, vector)
    assert sphere.contract(r"\partial_a X^a", X=["t^2", 0]) == 2 * t


def test_rows_of_queries_meet_a_manifolds_metric():
    scores = ga.contract("Q^{ia} g_{ab} K^{jb}", Q=Q[:, :2], g=spaces.sphere().metric, K=K[:, :2])
    assert scores.indices == "oo"
    assert scores.lambdify()([1, 0]) == pytest.approx(Q[:, :2] @ np.diag([1, np.sin(1) ** 2]) @ K[:, :2].T)


def test_riemann_written_out_from_its_definition():
    manifold = spaces.lumpy()
    formula = "R^a_{bcd} = ∂_c Γ^a_{db} - ∂_d Γ^a_{cb} + Γ^a_{ce} Γ^e_{db} - Γ^a_{de} Γ^e_{cb}"
    assert manifold.contract(formula) == manifold.riemann


@pytest.mark.parametrize(
    ("notation", "operands", "message"),
    [
        ("Q^{ia} K^{ja}", {"Q": Q, "K": K}, "summed twice as an upper index.*metric to be the identity"),
        ("g_{aa}", {"g": G}, "summed twice as a lower index"),
        ("Q^{ia} Q_{ia}", {"Q": Q}, "differ by a metric"),
        ("Q^{ai} g_{ab}", {"Q": Q, "g": G}, "5 values in one place and 3"),
        ("v^a g_{ab}", {"v": [1], "g": G}, "1 values in one place and 3"),
        ("Q^{ia} + K^{ia}", {"Q": Q, "K": K}, "must agree"),
        ("g_{mu nu}", {"g": G}, "backslash"),
        ("g_{abc}", {"g": G}, "2 axes.*3 indices"),
        ("G_{ab}", {"g": G}, "no value is given for G"),
        ("g_{ab}", {"g": G, "h": G}, "does not use"),
        ("∂_c g_{ab}", {"g": G}, "needs coordinates"),
        ("∂_a v_b", {"v": [x]}, "needs coordinates"),
        ("v^a", {"v": [[1], [2, 3]]}, "different lengths"),
        ("v^a", {"v": []}, "no entries"),
        ("v^a", {"v": None}, "axes"),
        ("v^a", {"v": [None]}, "is None; expected a finite real number"),
        ("v^a", {"v": [10**400]}, "too large"),
        ("v^a", {"v": ["__import__('os')"]}, "v"),
        ("v^a v^b v^c", {"v": np.ones(1000)}, "limit"),
        ("v^a v^b v^c", {"v": [x] * 200}, "limit"),
    ],
)
def test_operands_that_do_not_fit_are_refused(notation, operands, message):
    with pytest.raises(ga.GeomattnError, match=message):
        ga.contract(notation, **operands)


PIECES = [
    *"g R x A s Γ δ ∇ ∂ ^ _ { } ( ) [ ] | ; , + - = / * 0 2 .5 a b c μ ' \\ \\frac \\mu".split(),  # noqa: SIM905
    *[
        "^a",
        "_a",
        "^b",
        "_b",
        "_{ab}",
        "^{ab}",
        "^a_b",
        "_{(a",
        "b)}",
        "_{[ab]}",
        " ",
        " x^a",
        " g_{ab}",
        " A^a_b",
    ],
]
ARRAYS = {"g": np.eye(2), "x": np.ones(2), "A": np.ones((2, 2)), "s": 2.0}


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.one_of(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.text(max_size=20)))
def test_any_text_gives_a_result_or_a_geomattn_error(notation):
    used = {name: array for name, array in ARRAYS.items() if name in notation}
    for attempt in (ga.contract, SPHERE.contract):
        try:
            assert np.asarray(attempt(notation, **used)).size
        except ga.GeomattnError as error:
            assert len(str(error)) < 600


SPHERE = spaces.sphere()


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 10**6))
def test_random_products_agree_with_einsum(seed):
    draw = np.random.default_rng(seed)
    summed, free = "abcd"[: draw.integers(0, 5)], "ijk"[: draw.integers(0, 4)]
    sizes = dict(zip(summed + free, draw.integers(1, 4, 7)))
    slots = [side + name for name in summed for side in "^_"] + [
        draw.choice(["^", "_"]) + name for name in free
    ]
    factors = np.split(draw.permutation(slots), np.sort(draw.integers(0, len(slots) + 1, 3)))
    labels = ["".join(slot[1] for slot in factor) for factor in factors]
    arrays = {f"T{k}": draw.integers(-3, 4, [sizes[name] for name in own]) for k, own in enumerate(labels)}
    notation = " ".join(name + "".join(factor) for name, factor in zip(arrays, factors))
    order = "".join(name for name in "".join(labels) if name in free)
    known = np.einsum(",".join(labels) + "->" + order, *arrays.values())
    assert np.array_equal(ga.contract(notation, **arrays), known)
    exact = ga.contract("s " + notation, s=sp.S.One, **arrays)
    assert np.array_equal(np.array(exact.tolist() if order else exact), known)
