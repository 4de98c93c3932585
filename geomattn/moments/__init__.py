"""Moments and cumulants as tensors, on symbols and on NumPy arrays with batches.

A call is exact if any argument holds a SymPy object, a `Fraction` or a string; its result is then a SymPy
expression or an object array of them. Any other call runs in float64. Leading axes broadcast.
"""

from geomattn.moments.axes import PrincipalAxes, mahalanobis_ellipse, principal_axes
from geomattn.moments.dependence import IndependenceReport, independence
from geomattn.moments.examples import anscombe_quartet, circle_points, xor_points
from geomattn.moments.generating import (
    central_moment_from_generating_function,
    cumulant_from_generating_function,
)
from geomattn.moments.head import head_hessian, head_jacobian
from geomattn.moments.kinds import KindReport, matrix_kinds
from geomattn.moments.outer_products import CPDecomposition, RankOneReport, cp_decomposition, rank_one_test
from geomattn.moments.tensors import (
    central_moment,
    cokurtosis,
    coskewness,
    covariance,
    cumulant,
    joint_cumulant,
    mean,
)

__all__ = [
    "CPDecomposition",
    "IndependenceReport",
    "KindReport",
    "PrincipalAxes",
    "RankOneReport",
    "anscombe_quartet",
    "central_moment",
    "central_moment_from_generating_function",
    "circle_points",
    "cokurtosis",
    "coskewness",
    "covariance",
    "cp_decomposition",
    "cumulant",
    "cumulant_from_generating_function",
    "head_hessian",
    "head_jacobian",
    "independence",
    "joint_cumulant",
    "mahalanobis_ellipse",
    "matrix_kinds",
    "mean",
    "principal_axes",
    "rank_one_test",
    "xor_points",
]
