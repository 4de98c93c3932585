"""A check is proved, sampled, refuted or undecided, and claims no more than it computed."""

import numpy as np
import pytest
import sympy as sp

import geomattn as ga
from geomattn.theorems import Theorem
from tests.cases import gated3

x, y = sp.symbols("x y", real=True)
z, imaginary, f = sp.Symbol("z"), sp.Symbol("j", imaginary=True), sp.Function("f")
size = sp.Symbol("d", positive=True, integer=True)
A, B = sp.MatrixSymbol("A", size, size), sp.MatrixSymbol("B", size, size)
LABELS = ["checked on samples", "proved for its example", "proved for these sizes", "proved for all sizes"]


def outcome(argument):
    return Theorem("mine", "A claim.", argument).verify()


def compared(left, right, **options):
    return outcome(lambda proof: proof.equal("claim", left, right, **options))


def gated(low):
    """Flat at α = 0."""
    head = ga.Head(
        [[0, 0], [1, 0], [0, 1]], [[1, 0, 2], [0, 1, 1], [2, 1, 0]], gate=[[1, -1]], gate_strength="alpha"
    )
    return ga.output_manifold(head, "u v", domain={"alpha": (low, 1)})


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (sp.sign(x) ** 2, 1),
        (sp.sign(z) ** 2, 1),
        (sp.sign(sp.Symbol("p", nonnegative=True)), 1),
        (sp.Heaviside(x - 3) ** 2, sp.Heaviside(x - 3)),
        (sp.sign(x**2 - 2) ** 2, 1),
        (sp.sign(sp.sqrt(2) * x - sp.pi) ** 2, 1),
        (sp.sign(x - y - 7) ** 2, 1),
        ((1 - sp.sign(x - 2) ** 2) * (1 - sp.sign(y - 3) ** 2), 0),
        (sp.sqrt(z**2), z),
        (abs(x * y), x * y),
        (sp.Max(x, 0), x),
        (sp.Max(x - 1000, 0), 0),
        (abs(x + y + 1000), x + y + 1000),
        (sp.Piecewise((1, sp.Ne(x, 500)), (0, True)), 1),
        (sp.asin(sp.sin(x)), x),
        (sp.floor(x), x),
        (sp.log(x**2), sp.log(x)),
        ((x + y) ** 2, x**2 + y**2),
    ],
    ids=str,
)
def test_a_false_identity_is_refuted_at_a_point_with_both_values(left, right):
    result = compared(left, right)
    (check,) = result.failures
    assert (result.status, check.status, result.holds) == ("refuted", "refuted", False)
    point = {symbol: sp.S(check.point[symbol.name]) for symbol in sp.Tuple(left, right).free_symbols}
    got, expected = (float(sp.S(side).subs(point)) for side in (left, right))
    assert [float(sp.S(value)) for value in check.values] == pytest.approx([got, expected])
    assert abs(got - expected) > 1e-3


@pytest.mark.parametrize(
    ("left", "right", "left_out"),
    [
        (abs(z), z * sp.sign(z), ()),
        (sp.sign(x * y), sp.sign(x) * sp.sign(y), ()),
        (sp.Heaviside(x) + sp.Heaviside(-x), 1, ()),
        (sp.Heaviside(x, 1) ** 2, sp.Heaviside(x, 1), ()),
        (abs(sp.exp(x) - 5), (sp.exp(x) - 5) * sp.sign(sp.exp(x) - 5), ()),
        (sp.Max(x, y) + sp.Min(x, y), x + y, ()),
        (sp.sqrt(z**2), abs(z), ()),
        (sp.tanh(z), sp.sinh(z) / sp.cosh(z), ()),
        (sp.sqrt(3 + 2 * sp.sqrt(2)), 1 + sp.sqrt(2), ()),
        (sp.sign(x), x / abs(x), ("Abs(x) = 0",)),
        ((x**2 - 1) / (x - 1), x + 1, ("x - 1 = 0",)),
        (1 / x, 1 / x, ("x = 0",)),
        (sp.tan(x) * sp.cos(x), sp.sin(x), ("cos(x) = 0",)),
        (sp.log(2 * x), sp.log(2) + sp.log(x), ("2*x ≤ 0", "x ≤ 0")),
        ((sp.sqrt(x) + 1) * (sp.sqrt(x) - 1), x - 1, ("x ≤ 0",)),
        (sp.DiracDelta(x), 0, ("x = 0",)),
        (sp.asin(x), sp.asin(x), ("asin(x) has no real value",)),
    ],
    ids=str,
)
def test_a_true_identity_names_what_it_leaves_out(left, right, left_out):
    theorem = Theorem("mine", "A claim.", lambda proof: proof.equal("claim", left, right))
    result = theorem.verify()
    assert (result.status, result.left_out) == ("proved", left_out)
    assert all(condition in repr(result) for condition in left_out)
    assert ("say nothing where" in theorem.derivation().markdown()) == bool(left_out)


@pytest.mark.parametrize(
    "argument",
    [
        lambda proof: proof.equal("true", sp.asin(x) + sp.acos(x), sp.pi / 2),
        lambda proof: proof.equal("true", f(sp.asin(x) + sp.acos(x)), f(sp.pi / 2)),
        lambda proof: proof.equal("true where real", sp.sqrt(x * y), sp.sqrt(x) * sp.sqrt(y)),
        lambda proof: proof.equal("false on a circle", sp.sign(x**2 + y**2 - 3) ** 2, 1),
        lambda proof: proof.equal("never real", sp.log(-1 - x**2), sp.log(-1 - x**2)),
        lambda proof: proof.equal("no value", sp.Integral(x, x), y),
        lambda proof: proof.require("true", sp.exp(x) >= 1 + x),
        lambda proof: proof.require("unknown", None),
        lambda proof: proof.close("no number", [1, np.nan], [1, 2]),
        lambda proof: proof.flat(
            "", ga.output_manifold(["cos(u + v^3)", "sin(u + v^3)", "v"], "u v", work_limit=1)
        ),
        lambda proof: ga.output_manifold(["u", "v", "exp(u*v)"], "u v", work_limit=10).gaussian_curvature,
        lambda proof: None,
    ],
)
def test_what_is_not_decided_is_not_called_false(argument):
    theorem = Theorem("mine", "A claim.", argument)
    result = theorem.verify()
    assert (result.status, result.holds, result.evidence) == ("undecided", False, "none")
    assert "UNDECIDED" in repr(result) and "REFUTED" not in repr(result)
    assert "it is undecided" in theorem.derivation().markdown()


@pytest.mark.parametrize(
    ("argument", "reason"),
    [
        (lambda proof: proof.equal("", np.ma.array([1, 2], mask=[0, 1]), [1, 2]), "masked entries"),
        (lambda proof: proof.close("", [1, 2], np.ma.array([1, 2], mask=[0, 1])), "masked entries"),
        (lambda proof: proof.equal("", abs(imaginary) ** 2, imaginary**2), "declared not to be real"),
        (lambda proof: proof.equal("", x, sp.Symbol("x")), "two different symbols are named x"),
        (lambda proof: proof.equal("", sp.Trace(A * B), sp.Trace(B * A)), "could not be decided"),
        (lambda proof: proof.require("", sp.Ne(A, B)), "is a matrix"),
    ],
)
def test_input_that_a_check_cannot_read_is_undecided_with_its_reason(argument, reason):
    result = outcome(argument)
    assert result.status == "undecided" and reason in result.failures[0].detail


def test_a_refutation_outweighs_what_is_undecided():
    result = compared([sp.asin(x) + sp.acos(x), sp.sign(x) ** 2], [sp.pi / 2, 1])
    assert result.failures[0].point == {"the entry": "[1]", "x": "0"}
    theorem = Theorem("mine", "A claim.", lambda proof: [proof.require("", None), proof.equal("", x + 1, 2)])
    assert [check.status for check in theorem.verify().checks] == ["undecided", "refuted"]
    assert theorem.verify().status == "refuted"
    assert (
        "it is refuted" in theorem.derivation().latex()
        and "got 1, expected 2" in theorem.derivation().latex()
    )


def test_a_counterexample_obeys_the_assumptions():
    whole, negative = sp.Symbol("n", integer=True), sp.Symbol("m", negative=True)
    assert compared(sp.sign(sp.sqrt(2) * whole - 1) ** 2, 1).status != "refuted"
    assert compared(negative, 0).failures[0].point == {"m": "-1"}


def test_a_counterexample_names_the_function_that_it_chose():
    (check,) = compared(f(x).diff(x), f(2 * x)).failures
    chosen, at = sp.S(check.point["f"]), sp.S(check.point["x"])
    assert [sp.S(value) for value in check.values] == [chosen(y).diff(y).subs(y, at), chosen(2 * at)]


def test_a_counterexample_names_the_values_of_a_function_and_its_derivatives():
    (check,) = compared(f(x).diff(x), f(x) ** 3).failures
    slope, value = (sp.S(check.point[str(part)]) for part in (f(x).diff(x), f(x)))
    assert [sp.S(side) for side in check.values] == [slope, value**3] and slope != value**3
    assert compared(sp.sign(f(x)) ** 2, 1).failures[0].point["f(x)"] == "0"


@pytest.mark.parametrize(
    ("condition", "status", "point"),
    [
        (z**2 + 2 * z + 1 >= 0, "proved", {}),
        (x**2 + 1 > x, "proved", {}),
        (x**2 + 1 < x, "refuted", {"x": "0"}),
        (x < 1000, "refuted", {"x": "1000"}),
        (x <= 1000, "refuted", {"x": "1001"}),
        (sp.Eq(A * (A + B), A**2 + A * B), "proved", {}),
        (z**2 > 0, "refuted", {"z": "0"}),
        (sp.Ne(x, 1), "refuted", {"x": "1"}),
        (sp.Eq(sp.sign(x - 4) ** 2, 1), "refuted", {"x": "4"}),
        (sp.Lt(sp.pi, sp.Rational(22, 7), evaluate=False), "proved", {}),
        (sp.Gt(sp.log(6), sp.log(2) + sp.log(3), evaluate=False), "refuted", {}),
    ],
)
def test_a_relation_is_about_all_real_values(condition, status, point):
    (check,) = outcome(lambda proof: proof.require("claim", condition)).checks
    assert (check.status, check.point) == (status, point)


def test_matrices_of_any_size():
    assert compared((A * B).I, B.I * A.I, covers="all sizes").evidence == "proved for all sizes"
    (check,) = compared(A * B, B * A).failures
    one, other = (np.array(sp.S(check.point[name])) for name in "AB")
    assert check.values == (str((one @ other).tolist()), str((other @ one).tolist()))


def test_floats_name_the_entry_that_differs():
    (check,) = outcome(lambda proof: proof.close("claim", [1, np.nan, 3], [1, 2, 4])).checks
    assert (check.status, check.point, check.values) == ("refuted", {"the entry": "[2]"}, ("3.0", "4.0"))


def test_a_curved_manifold_refutes_flatness_at_a_point():
    (check,) = outcome(lambda proof: proof.flat("claim", gated3())).failures
    there = gated3().at([check.point["u"], check.point["v"]]).riemann_lowered[0, 1, 0, 1]
    assert [float(value) for value in check.values] == pytest.approx([float(there), 0], rel=1e-6)


def test_curved_is_refuted_by_a_value_at_which_the_head_is_flat():
    (check,) = outcome(lambda proof: proof.curved("claim", gated(-1))).failures
    assert (check.status, check.point, check.values) == ("refuted", {"alpha": "0"}, ("flat", "curved"))


def test_curved_records_its_sample_and_proves_nothing_of_other_values():
    theorem = Theorem("mine", "A claim.", lambda proof: proof.curved("claim", gated(0), covers="all sizes"))
    result = theorem.verify()
    assert (result.holds, result.status, result.evidence) == (True, "sampled", "checked on samples")
    alpha = result.checks[0].sampled["alpha"]
    assert gated(0).flatness({"alpha": alpha}).status == "curved"
    assert f"alpha = {alpha}" in theorem.derivation().markdown() and f"alpha = {alpha}" in repr(result)
    assert outcome(lambda proof: proof.curved("claim", gated(-1).subs({"alpha": alpha}))).status == "proved"


def test_curved_records_the_stand_in_of_an_undefined_function():
    (check,) = outcome(
        lambda proof: proof.curved("claim", ga.output_manifold([x, y, f(x, y)], [x, y]))
    ).checks
    assert check.status == "sampled" and list(check.sampled) == ["f"]


def test_flat_leaves_out_the_parameters_at_which_the_rank_falls():
    keys = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, "t"]]
    family = ga.output_manifold(ga.Head(keys, np.eye(4), scale=1), "u v w")
    result = outcome(lambda proof: proof.flat("claim", family))
    assert result.checks[0].symbols == ("t",)
    assert "rank falls below 3, as it may for some values of t" in repr(result)
    assert family.flatness({"t": 0}).status == "curved"


def test_an_exact_check_on_a_random_number_is_a_sample():
    def argument(proof):
        n = int(proof.random.choice([2, 3, 4]))
        proof.close("in floats", 0.5**n * 2**n, 1)
        proof.equal("for every n", sp.diff(x**n, x), n * x ** (n - 1), covers="all sizes")

    result = outcome(argument)
    assert (result.status, result.evidence) == ("sampled", "checked on samples")
    assert result.checks[1].sampled == {"draw 1": str(np.random.default_rng(0).choice([2, 3, 4]))}


def test_draws_before_a_block_aside_still_count():
    def argument(proof):
        proof.equal("first", x, x)
        proof.random.normal(size=100)
        with proof.aside():
            proof.random.normal()
        proof.equal("second", x, x)

    assert [check.sampled for check in outcome(argument).checks] == [{}, {"draw 1": "100 values"}]


@pytest.mark.parametrize("other", ["all sizes", "3 keys", "this example", "a case that settles it"])
@pytest.mark.parametrize("covers", ["all sizes", "3 keys", "a case that settles it"])
def test_omitting_covers_never_gives_the_stronger_label(covers, other):
    def strength(**options):
        result = outcome(
            lambda proof: [proof.equal("", x, x, **options), proof.equal("", y, y, covers=other)]
        )
        return LABELS.index(result.evidence)

    assert strength() == 1 <= strength(covers=covers)


def test_the_extent_is_limited_by_the_symbols():
    assert compared(1, 1, covers="all sizes").evidence == "proved for its example"
    assert compared(x + f(y), f(y) + x, covers="all sizes").checks[0].symbols == ("f", "x", "y")
    for height, evidence in (("u^2", "proved for its example"), ("a*u^2", "proved for these sizes")):
        surface = ga.output_manifold(["u", "v", height], "u v")
        assert outcome(lambda proof, M=surface: proof.flat("", M, covers="3 outputs")).evidence == evidence
