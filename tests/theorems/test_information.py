from geomattn import families
from tests.theorems.breaking import assert_refuted


def test_other_connections_of_an_exponential_family_are_curved():
    assert_refuted("exponential-flat", alpha=2)


def test_a_family_that_is_not_exponential_is_not_dually_flat():
    assert_refuted("exponential-flat", example=families.logistic)


def test_the_symmetrised_divergence_has_twice_the_hessian():
    assert_refuted("kl-hessian", symmetrised=True)
