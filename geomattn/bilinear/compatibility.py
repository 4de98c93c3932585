"""Two more functions that code written for `attn_tensors.bilinear` calls."""

from __future__ import annotations

from typing import Any

import numpy as np

from geomattn.arrays import as_arrays, as_floats, is_exact, require_shapes, vector
from geomattn.bilinear.metrics import scaled_euclidean_metric, symmetric_part
from geomattn.bilinear.pairing import bilinear_form
from geomattn.bilinear.validity import validity_report
from geomattn.errors import GeomattnError, suggestion

_SCALES = {"euclidean": 1, "scaled": None}


def inner_product(u: object, v: object, metric_type: str = "scaled") -> Any:
    r"""The product $u \cdot v / \sqrt d$, or $u \cdot v$ if `metric_type` is ``"euclidean"``.

    Examples
    --------
    >>> inner_product(["1", "2", "1"], [2, 1, 0])
    4*sqrt(3)/3
    """
    if metric_type not in list(_SCALES):
        raise GeomattnError(f"unknown metric_type {metric_type!r}. {suggestion(metric_type, _SCALES)}")
    u, v = as_arrays(u=vector(u), v=vector(v))
    require_shapes(u=(u, "d"), v=(v, "d"))
    return bilinear_form(u, v, scaled_euclidean_metric(u.shape[-1], _SCALES[metric_type], exact=is_exact(u)))


def verify_metric_properties(g: object, tol: float = 1e-6) -> dict[str, bool | float]:
    r"""The findings of `validity_report` on one numeric matrix, under `attn_tensors`' keys.

    A valid metric has $g = g^T$ and $\lambda_{\min}(g) > 0$.

    Unlike there, a singular matrix is not positive definite, and `tol` is relative.

    Returns
    -------
    dict
        ``symmetric``, ``positive_definite``, ``min_eigenvalue`` and ``valid_metric``.

    Examples
    --------
    >>> verify_metric_properties([[1, 0], [0, 0]])["valid_metric"]
    False
    """
    numbers = as_floats("g", g)
    if numbers.ndim != 2:
        raise GeomattnError(f"g has shape {numbers.shape}; expected (d, d). validity_report takes batches.")
    report = validity_report(g, tolerance=tol)
    return {
        "symmetric": report.symmetric,
        "positive_definite": report.definiteness == "positive definite",
        "min_eigenvalue": float(np.linalg.eigvalsh(symmetric_part(numbers))[0]),
        "valid_metric": bool(report),
    }
