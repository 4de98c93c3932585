"""Users' own claims."""

import numpy as np
import pytest
import sympy as sp

import geomattn as ga
from geomattn.derive import Step
from geomattn.theorems import Proof, Theorem, assert_curved, assert_flat
from tests.cases import gated3

x = sp.Symbol("x", real=True)


def claim(argument, **options):
    return Theorem("mine", "A claim.", argument, **options)


def undecided():
    """Flat, but with too little work allowed to prove it."""
    return ga.output_manifold(["cos(u + v^3)", "sin(u + v^3)", "v"], "u v", work_limit=1)


@pytest.mark.parametrize(
    ("left", "right", "holds"),
    [
        (sp.cosh(x) ** 2 - sp.sinh(x) ** 2, 1, True),
        (sp.log(6), sp.log(2) + sp.log(3), True),
        ([[x, 0.1]], [[x, sp.Rational(1, 10)]], True),
        (sp.sqrt(x**2), x, False),
        (sp.Rational(1, 10**400), 0, False),
        (sp.exp(-(10**4) - x**2), 0, False),
        ([0, 0, x], 0, False),
    ],
)
def test_equal_is_exact(left, right, holds):
    assert Proof().equal("claim", left, right) is holds


@pytest.mark.parametrize(
    ("computed", "expected", "holds"),
    [
        ([1e-10, 0], 0, True),
        (1e12 + 1, 1e12, True),
        ([0, 1e-8], 0, False),
        ([0, np.nan], 0, False),
        (np.inf, np.inf, False),
        (1j, 0, False),
    ],
)
def test_close_is_relative_with_a_floor(computed, expected, holds):
    assert Proof().close("claim", computed, expected) is holds


@pytest.mark.parametrize(
    ("checks", "evidence"),
    [
        ([{"covers": "all sizes"}], "proved for all sizes"),
        ([{"covers": "all sizes"}, {"covers": "3 keys"}], "proved for these sizes"),
        ([{"covers": "all sizes"}, {"covers": "3 keys", "cross_check": True}], "proved for all sizes"),
        ([{"arithmetic": "ball"}], "proved for its example"),
        ([{}, {"arithmetic": "float", "covers": "all sizes"}], "checked on samples"),
    ],
)
def test_the_evidence_is_that_of_the_weakest_part(checks, evidence):
    result = claim(lambda proof: [proof.require("part", True, **check) for check in checks]).verify()
    assert result.evidence == evidence


def test_floats_alone_prove_nothing():
    result = claim(lambda proof: [proof.close("", 1e-12, 0), proof.close("", 1e-11, 0)]).verify()
    assert (result.holds, result.evidence, result.residual) == (True, "checked on samples", 1e-11)


@pytest.mark.parametrize(
    ("argument", "reason"),
    [
        (lambda proof: None, "checks nothing"),
        (lambda proof: True, "checks nothing"),
        (lambda proof: proof.require("true", True) and False, "return False"),
        (lambda proof: proof.require("open", x > 0), "at x = 0, got 0, expected > 0"),
        (lambda proof: proof.require("text", "yes"), "expected True or False"),
        (lambda proof: proof.flat("flat", gated3()), "the verdict is curved"),
        (lambda proof: proof.flat("flat", undecided()), "the verdict is undecided"),
        (lambda proof: proof.curved("curved", undecided()), "the verdict is undecided"),
        (
            lambda proof: proof.equal("K = 0", gated3().gaussian_curvature, 0),
            "got -447120/5112121, expected 0",
        ),
        (lambda proof: assert_flat(gated3()), "to be flat"),
        (lambda proof: proof.close("empty", [], 0), "not empty"),
        (lambda proof: proof.equal("column", [[1], [1]], [1, 1]), "shapes"),
        (lambda proof: proof.close("loose", 1, 2, tolerance=np.inf), "positive number"),
        (lambda proof: proof.equal("code", "__import__('os').getcwd()", 0), "runs to its end"),
    ],
)
def test_what_is_not_established_fails_with_its_reason(argument, reason):
    theorem = claim(argument)
    result = theorem.verify()
    assert not result and result.evidence == "none" and reason in repr(result)
    assert "NOT established" in theorem.derivation().markdown()


def test_a_bug_in_the_argument_is_not_hidden():
    with pytest.raises(ZeroDivisionError):
        claim(lambda proof: 1 / 0).verify()


def test_the_seed_chooses_the_instances_and_nothing_is_remembered():
    drawn = []
    theorem = claim(lambda proof: drawn.append(proof.random.normal()))
    for seed in (5, 5, 6):
        theorem.verify(seed=seed)
    assert drawn[0] == drawn[1] != drawn[2]


def test_included_steps_are_worked_out_only_for_a_derivation():
    calls = []

    def argument(proof):
        proof.explain("First.")
        proof.include(lambda: calls.append(1) or [Step("Second.")])
        proof.close("50% of head_3", 3.21e-13, 0)

    theorem = claim(argument, hypotheses="It is small.", source="Mine.")
    assert theorem.verify() and not calls
    text = theorem.derivation().latex()
    parts = ["A claim.", "It is small.", "Mine.", "First.", "Second.", r"50\% of head\_3", "< 10^{-9}"]
    assert sorted(parts, key=text.index) == parts and "3.2" not in text


@pytest.mark.parametrize(
    "call",
    [
        lambda: Theorem("", "A claim.", print),
        lambda: Theorem("mine", None, print),
        lambda: Theorem("mine", "A claim.", "proof"),
        lambda: claim(print, hypotheses=[1]),
        lambda: claim(print).verify(seed=-1),
        lambda: claim(print).verify(seed=0.5),
        lambda: assert_flat(ga.Head([[0]], [[1]])),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(ga.GeomattnError):
        call()


def test_assertions_follow_the_parameters():
    saddle = ga.output_manifold(["u", "v", "a*u*v"], "u v")
    assert assert_flat(saddle, parameters={"a": 0}).status == "flat"
    assert assert_curved(saddle).enclosure[1] < 0
    with pytest.raises(AssertionError, match="excludes zero"):
        assert_flat(saddle, parameters={"a": 1e-30})
    with pytest.raises(AssertionError, match="to be curved, but it is flat"):
        assert_curved(saddle, parameters={"a": 0})


@pytest.mark.parametrize("assertion", [assert_flat, assert_curved])
def test_an_undecided_verdict_fails_both_assertions(assertion):
    with pytest.raises(AssertionError, match="undecided"):
        assertion(undecided())
