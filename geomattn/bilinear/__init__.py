"""Attention scores as bilinear forms, on symbols and on NumPy arrays with batches.

A call is exact if any argument holds a SymPy object, a `Fraction` or a string; its result is then a SymPy
expression or an object array of them. Any other call runs in float64. Leading axes broadcast.
"""

from geomattn.bilinear.compatibility import inner_product, verify_metric_properties
from geomattn.bilinear.lengths import angle, length, mahalanobis_distance
from geomattn.bilinear.mercer import MercerReport, exponential_kernel, mercer_check
from geomattn.bilinear.metrics import (
    antisymmetric_part,
    diagonal_metric,
    euclidean_metric,
    head_form,
    learned_metric,
    metric_inverse,
    scaled_euclidean_metric,
    symmetric_part,
)
from geomattn.bilinear.pairing import (
    bilinear_form,
    bilinear_form_batch,
    flat,
    lower_index,
    quadratic_form,
    raise_index,
    sharp,
)
from geomattn.bilinear.validity import ValidityReport, validity_report
from geomattn.bilinear.weights import attention_weights, entropy, free_energy, softmax_jacobian
from geomattn.bilinear.worked_score import WorkedScore, worked_example

__all__ = [
    "MercerReport",
    "ValidityReport",
    "WorkedScore",
    "angle",
    "antisymmetric_part",
    "attention_weights",
    "bilinear_form",
    "bilinear_form_batch",
    "diagonal_metric",
    "entropy",
    "euclidean_metric",
    "exponential_kernel",
    "flat",
    "free_energy",
    "head_form",
    "inner_product",
    "learned_metric",
    "length",
    "lower_index",
    "mahalanobis_distance",
    "mercer_check",
    "metric_inverse",
    "quadratic_form",
    "raise_index",
    "scaled_euclidean_metric",
    "sharp",
    "softmax_jacobian",
    "symmetric_part",
    "validity_report",
    "verify_metric_properties",
    "worked_example",
]
