"""A zero in disguise counts as zero in forms, moments, Möbius maps and transports."""

import numpy as np
import pytest
import scipy.linalg
import sympy

import geomattn as ga
from geomattn import bilinear, moments
from geomattn.attention import mobius, transport
from geomattn.derive import rounded

EYE = np.eye(2, dtype=int)
NUMBER = "(log(6) - log(2) - log(3))"
pytestmark = pytest.mark.parametrize(
    "zero", ["(cosh(a)^2 - sinh(a)^2 - 1)", NUMBER], ids=["symbol", "number"]
)

REFUSED = {
    "frame": (lambda z: transport.frame_metric([[z, 0], [0, 1]]), "frame is singular"),
    "dependent columns": (lambda z: transport.frame_metric([[f"1 + {z}", 1], [1, 1]]), "frame is singular"),
    "target": (lambda z: transport.frame_transport(EYE, [[z, 0], [0, 1]]), "target is singular"),
    "head": (lambda z: transport.TransportHead(EYE, EYE, EYE, EYE[:1], frames=[1, z]), "is singular"),
    "base": (lambda z: transport.rope_generator(4, base=z), "base must be one positive"),
    "denominator": (lambda z: bilinear.length([f"1/{z}"], [[1]]), "expected a finite"),
    "logarithm": (lambda z: moments.mean([f"log({z})", 1]), "expected a finite"),
    "pair": (lambda z: mobius.MobiusMap(2, 1, 1, 3).homogeneous([z, 0]), "no point"),
    "radius": (lambda z: mobius.Circle(0, z), "radius must be a positive"),
    "pole": (lambda z: mobius.MobiusHead(1, 0, 1, -1)([f"1 + {z}", 0]), "lies on the pole"),
}


def numbers(array):
    """At a = 1/3 and t = 7/10. A quotient of disguised zeros gives noise or NaN."""
    return np.array(sympy.lambdify(sympy.symbols("a t"), array.tolist(), "math")(1 / 3, 0.7), dtype=float)


@pytest.mark.parametrize("case", REFUSED)
def test_it_is_never_divided_by(zero, case):
    call, reason = REFUSED[case]
    with pytest.raises(ga.GeomattnError, match=reason):
        call(zero)


def test_a_generator_may_hold_it(zero):
    assert transport.rotation([[0, zero], [f"-{zero}", 0]], "t").tolist() == EYE.tolist()
    turn = transport.rotation([[zero, -1], [f"1 + {zero}", 0]], "t")
    np.testing.assert_allclose(numbers(turn), scipy.linalg.expm([[0, -0.7], [0.7, 0]]), atol=1e-12)


def test_two_rates_of_a_generator_may_differ_by_it(zero):
    rate = f"(1 + {zero})"
    generator = [[0, 1, 0, 1], [-1, 0, rate, 0], [0, f"-{rate}", 0, 1], [-1, 0, -1, 0]]
    plain = np.array([[0, 1, 0, 1], [-1, 0, 1, 0], [0, -1, 0, 1], [-1, 0, -1, 0]])
    found = numbers(transport.rotation(generator, "t"))
    np.testing.assert_allclose(found, scipy.linalg.expm(0.7 * plain), atol=1e-12)


def test_a_step_of_that_length_carries_nothing(zero):
    carry = transport.PaTESO(4, left=("i", "j"))
    np.testing.assert_allclose(numbers(carry([zero, 0], [0, 0])), np.eye(4), atol=1e-12)
    assert carry(["1/10", 1], [0.1, 1]).tolist() == sympy.eye(4).tolist()


def test_it_does_not_lift_a_position_off_the_line(zero):
    heads = [
        transport.TransportHead(EYE, EYE, EYE, EYE[:1], positions=[[0, height], [1, 0]], transport="rope")
        for height in (zero, 0)
    ]
    np.testing.assert_allclose(heads[0]([1, 2]).astype(float), heads[1]([1, 2]))


def test_a_mobius_map_with_it_for_c_fixes_infinity(zero):
    assert mobius.MobiusMap(2, 1, zero, 3)(np.inf) in (np.inf, sympy.zoo)


def test_as_a_key_it_has_a_smooth_modulus(zero):
    head = mobius.MobiusHead(1, 0, 1, 3, keys=[[zero], [1], ["i"]], values=[[0], [1], ["i"]], score="modulus")
    assert ga.output_manifold(head, "u v").flatness().rank == 1


def test_as_a_weight_it_has_no_entropy(zero):
    assert bilinear.entropy([zero, 1]) == 0


def test_two_variances_may_differ_by_it(zero):
    variances, directions = moments.principal_axes([[1, 0], [0, f"1 + {zero}"]])
    np.testing.assert_allclose(numbers(variances), [1, 1])
    assert directions.tolist() == EYE.tolist()


def test_it_does_not_hide_a_removable_singularity(zero):
    uniform = moments.cumulant_from_generating_function(f"(exp(t) - 1)/(t + {zero})", "t", 2)
    np.testing.assert_allclose(numbers(uniform), [[1 / 12]])


def test_it_is_not_rounded_to_noise(zero):
    assert rounded(moments.mean([zero]).subs("a", 2)) == 0
