"""What the normal form proves, what ball arithmetic refutes, and that the two never disagree."""

import itertools
import random

import numpy as np
import pytest
import sympy as sp

import geomattn as ga
from geomattn import prove_identity
from geomattn.indexed.atoms import Given
from geomattn.indexed.normal_form import proves_zero
from geomattn.indexed.terms import Delta, Factor, Terms
from geomattn.indexed.written import Scope, substituted

K, V, W = ga.symbolic_array("K", "N d"), ga.symbolic_array("V", "N m"), ga.symbolic_array("W", "m d")
GATED = [
    "a_j = softmax_j(β Σ_a K_ja q_a)",
    "y_i = Σ_j a_j V_ji",
    "k_a = Σ_j a_j K_ja",
    "s_i = σ(Σ_a W_ia q_a)",
    "C_ia = Σ_j a_j (V_ji − y_i)(K_ja − k_a)",
    "T_iab = Σ_j a_j (V_ji − y_i)(K_ja − k_a)(K_jb − k_b)",
]
SECOND = "s_i [β^2 T_iab + β (1 − s_i)(W_ia C_ib + W_ib C_ia) + (1 − s_i)(1 − {} s_i) W_ia W_ib y_i]"


@pytest.fixture(scope="module")
def G():
    return ga.general_manifold(ga.Head(K, V, gate=W, scale="beta"), "d")


def test_the_gated_derivatives(G):
    assert prove_identity(G.jacobian, "s_i [β C_ia + (1 − s_i) W_ia y_i]", where=GATED)
    assert prove_identity(G.second_derivative, SECOND.format(2), where=GATED)


def test_a_refutation_can_be_checked(G):
    result = prove_identity(G.second_derivative, SECOND.format(3), where=GATED)
    assert not result and result.status == "refuted" and len(result.entry) == 3
    assert np.shape(result.values["K"]) == (result.sizes["N"], result.sizes["d"])
    trace = prove_identity("Σ_ij A_ij B_ji", "Σ_ij A_ij B_ij", A="n n", B="n n")
    A, B = (sp.Matrix(trace.values[name]) for name in "AB")
    assert f"{float((A * B).trace() - (A * B.T).trace()):.6g}" in trace.reason


def test_the_rule_for_cumulants_against_the_quotient_rule(G):
    raw = "∂_a ∂_b (Σ_j exp(z_j) V_ji / (Σ_k exp(z_k)) / (1 + exp(-Σ_c W_ic q_c)))"
    assert prove_identity(G.second_derivative, raw)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("Σ_c g^{ac} g_cb", "δ_ab"),
        ("Σ_i II_abi J_ic", 0),
        ("Γ_abc", "(∂_b g_ac + ∂_c g_ab - ∂_a g_bc)/2"),
        ("R^a_{bcd}", r"∂_c \Gamma^a{}_{db} - ∂_d Γ^a_{cb} + \sum_e (Γ^a_{ce} Γ^e_{db} - Γ^a_{de} Γ^e_{cb})"),
        ("R_abcd + R_acdb + R_adbc", 0),
        ("R", "sum_{a,b} g_inv[a, b]*Ric[a, b]"),
    ],
)
def test_the_identities_of_geometry(G, left, right):
    assert prove_identity(left, right, mu=G.output)


def test_a_printed_formula_reads_back(G):
    line, _, *definitions = repr(G.second_derivative).split("\n")
    assert prove_identity(G.second_derivative, line, where=definitions)
    assert prove_identity(G.riemann, repr(G.riemann).split("\n")[0])
    assert prove_identity(G.second_fundamental_form, G.second_fundamental_form.expression)


@pytest.mark.parametrize(
    "weights", [lambda q: ga.ops.softmax(np.append(q, 0)), lambda q: np.append(q, 1 - q.sum())]
)
def test_weights_have_sectional_curvature_one_quarter(weights):
    P = ga.general_manifold(weights, "d", of="weights")
    assert prove_identity(P.riemann_lowered, "(g_ac g_bd - g_ad g_bc)/4")
    assert prove_identity(P.scalar_curvature, "d (d - 1)/4")
    assert prove_identity(P.scalar_curvature, "d/4 + (d - 2)^2").status == "refuted"


def test_the_paraboloid_in_every_dimension():
    R = ga.general_manifold(lambda q: np.append(q, q @ q / 2), "d").scalar_curvature
    assert prove_identity(R, "(d - 1)(d + (d - 2) t)/(1 + t)^2", where="t = Σ_a q_a^2")


def test_scale_is_a_change_of_chart():
    scaled, unit = (
        ga.general_manifold(ga.Head(K, V, scale=scale), "d").scalar_curvature for scale in ("beta", 1)
    )
    scope = Scope()
    assert prove_identity(scaled, substituted(scope, scope.read(unit), {"q": "beta q_a"}))
    assert prove_identity(scaled, unit, at={"beta": 1})
    assert prove_identity(scaled, unit).status == "refuted"


def test_a_weak_gate_starts_at_second_order():
    R = ga.general_manifold(ga.Head(K, V, gate=W, gate_strength="alpha", scale=1), "d").riemann_lowered
    options = {"R": R, "at": {"alpha": 0}, "assuming": "II_abi = 0", "where": "P_abi = ∂_alpha II_abi"}
    assert prove_identity("∂_alpha R_abcd", 0, **options)
    assert prove_identity("∂_α ∂_α R_abcd", "2 Σ_i (P_aci P_bdi - P_adi P_bci)", **options)
    assert prove_identity("∂_alpha R_abcd", 0, R=R, at={"alpha": 0}).status == "refuted"


n, m = sp.symbols("n m", integer=True, positive=True)
X, Y, B, S = (
    sp.MatrixSymbol("X", n, n),
    sp.MatrixSymbol("Y", n, n),
    sp.MatrixSymbol("B", m, n),
    sp.MatrixSymbol("S", m, m),
)
J = B * X


@pytest.mark.parametrize(
    ("left", "right", "status"),
    [
        (J * sp.Inverse(J.T * S.I * J) * J.T * S.I * B, B, "proved"),
        (sp.Trace(B * B.T), sp.Trace(B.T * B), "proved"),
        (sp.Transpose(sp.Inverse(X * Y)), X.T.I * Y.T.I, "proved"),
        (X.I - sp.Inverse(X + Y), X.I * Y * sp.Inverse(X + Y), "proved"),
        (B * sp.Inverse(sp.Identity(n) + B.T * B), sp.Inverse(sp.Identity(m) + B * B.T) * B, "proved"),
        ((X + Y) ** 2, X**2 + 2 * X * Y + Y**2, "refuted"),
        (sp.Inverse(X * Y), X.I * Y.I, "refuted"),
        # True where B is square, which a test at one size might take for the rule.
        (B * sp.Inverse(B.T * B) * B.T, sp.Identity(m), "refuted"),
        (sp.Trace(sp.Identity(n)), 2, "refuted"),
        (ga.ops.softmax(K).sum(-1), 1, "proved"),
        (np.einsum("ja,jb->ab", K, K), K.T @ K, "proved"),
        (K.var(0), (K**2).mean(0) - K.mean(0) ** 2, "proved"),
        ("∂_alpha (alpha^3)", "3 α^2", "proved"),
        ("σ(x) + σ(-x)", 1, "proved"),
        ("tanh(x)", "2 σ(2 x) - 1", "proved"),
        ("sin(x)^2 + cos(-x)^2", 1, "proved"),
        ("1/(x + 1) - 1/(x + 2)", "1/((x + 1)(x + 2))", "proved"),
        ("sqrt(x^2)", "x", "refuted"),
        ("sqrt(x y)", "sqrt(-x) sqrt(-y)", "undecided"),
        ("sin(2 x)", "2 sin(x) cos(x)", "undecided"),
    ],
)
def test_matrices_arrays_and_scalars(left, right, status):
    assert prove_identity(left, right).status == status


def test_symmetry_is_used_only_where_it_is_declared():
    assert prove_identity(
        "Σ_ij A_ij (x_i y_j - x_j y_i)", A=ga.symbolic_array("A", "n n", symmetric=True), x="n", y="n"
    )
    assert not prove_identity("Σ_ij A_ij (x_i y_j - x_j y_i)", A="n n", x="n", y="n")


@pytest.mark.parametrize("seed", range(30))
def test_the_canonical_form_keeps_the_value_and_forgets_the_names(seed):
    draw, size = random.Random(seed), sp.Symbol("n")
    arrays = {
        Given("A", (size,) * 2): None,
        Given("S", (size,) * 2, is_symmetric=True): None,
        Given("x", (size,)): None,
    }
    A, S, x = np.random.default_rng(seed).integers(-3, 4, (3, 3, 3))
    values = dict(zip([*arrays, Delta(size)], [A, S + S.T, x[0], np.eye(3, dtype=int)]))
    factors = [
        Factor(atom, tuple(draw.choices(range(-4, 2), k=len(atom.sizes))))
        for atom in draw.choices([*values], k=6)
    ]

    def value(factors):
        ones = [np.ones(3, int), [4], np.ones(3, int), [5]]
        operands = [
            item
            for f in factors
            if f.indices
            for item in (values[f.atom] ** f.power, [i + 4 for i in f.indices])
        ]
        return np.einsum(*operands, *ones, [4, 5]) * 3 ** sum(f.power for f in factors if not f.indices)

    ((canonical, _),) = terms = Terms.times(factors)
    assert np.array_equal(value(canonical), value(factors))
    names = dict(zip(range(-4, 0), draw.sample(range(-4, 0), 4)))
    assert Terms.times(draw.sample([factor.renamed(names) for factor in factors], 6)) == terms


def test_rings_that_look_alike_from_each_index_are_told_apart():
    ring = "Σ_abcdef A_ab A_bc A_cd A_de A_ef A_fa"
    assert prove_identity(ring, "Σ_abcdef A_ac A_ce A_eb A_bd A_df A_fa", A="n n")
    assert prove_identity(ring, "Σ_abcdef A_ab A_bc A_ca A_de A_ef A_fd", A="n n").status == "refuted"


def test_the_normal_form_alone_proves_nothing_false():
    """`prove_identity` refutes first, which would hide a wrong rule."""
    parts = [
        "Σ_j a_j",
        "Σ_j a_j^2",
        "Σ_j a_j x_j",
        "Σ_j x_j^2 / r",
        "Σ_j x_j^2 / sqrt(r)",
        "Σ_jk inverse(A)[j, k] A_kj",
    ]
    parts += [
        "Σ_jk inverse(A)[j, k] A_jk",
        "Σ_j σ(x_j) + Σ_j σ(-x_j)",
        "n",
        "1",
        "1 - 1/r",
        "sqrt(r)",
        "Σ_j step(x_j)^2",
    ]
    scope = Scope()
    scope.name("x", "n")
    scope.name("A", "n n")
    scope.define("a_j = softmax_j(x_j)")
    scope.define("r = 1 + Σ_j x_j^2")
    terms = [scope.read(part).terms for part in parts]
    equal = [
        (a, b)
        for a, b in itertools.combinations(range(len(parts)), 2)
        if proves_zero(terms[a] - terms[b], ())
    ]
    assert equal == [(0, 9), (3, 10), (5, 7), (5, 8), (7, 8)]


@pytest.mark.parametrize(
    ("left", "right", "reason"),
    [
        ("A_ij x_j", "x_i", "A repeated index is not summed"),
        ("y_i = A_ij x_j", 0, "A repeated index is not summed"),
        ("B_ij", 0, "there is no array 'B'"),
        ("A_i", 0, "A has 2 indices"),
        ("A", 0, "A has 2 indices"),
        ("Σ_i K_ij K_ji", 0, "runs over"),
        ("δ_ij", 0, "its size is not known"),
        ("x_i +", 0, "expected a name"),
        ("(x_i", 0, r"expected '\)'"),
        ("1/0", 0, "divides by zero"),
        ("((9^9)^9)^9", 0, "past the limit"),
        ("(" * 30 + "1" + ")" * 30, 0, "nested past"),
        ("__import__('os')", 0, "expected a name"),
        ("∂_i x_i", 0, "needs a scalar"),
        (K, V, "the two sides have the shapes"),
        (sp.Determinant(X), 0, "no rule"),
        (ga.Manifold([[1]], "x").formula("metric"), 0, "a fixed size"),
    ],
)
def test_bad_input(left, right, reason):
    with pytest.raises(ga.GeomattnError, match=reason):
        prove_identity(left, right, A="n n", x="n", K="N d")
