"""Families of distributions as manifolds, under the Fisher-Rao metric."""

from geomattn.errors import NoClosedFormError, QuadratureWarning
from geomattn.families.alpha_connection import AlphaConnection
from geomattn.families.construct import fisher_rao
from geomattn.families.family import Family
from geomattn.families.quadrature import Estimate
from geomattn.families.standard_families import (
    bernoulli,
    beta,
    categorical,
    cauchy,
    dirichlet,
    exponential,
    gamma,
    laplace,
    logistic,
    multinomial,
    multivariate_normal,
    normal,
    poisson,
    student_t,
    weibull,
)

__all__ = [
    "AlphaConnection", "Estimate", "Family", "NoClosedFormError", "QuadratureWarning", "bernoulli", "beta",
    "categorical", "cauchy", "dirichlet", "exponential", "fisher_rao", "gamma", "laplace", "logistic",
    "multinomial", "multivariate_normal", "normal", "poisson", "student_t", "weibull",
]  # fmt: skip
