"""The exponential kernel of attention, and whether it is a Mercer kernel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geomattn.arrays import EPSILON, Array, apply, as_arrays, as_floats, is_exact, over_batch, require_shapes
from geomattn.bilinear.pairing import bilinear_form_batch
from geomattn.bilinear.validity import (
    ValidityReport,
    default_tolerance,
    has_negative_witness,
    report_on,
    show,
)
from geomattn.errors import GeomattnError
from geomattn.exact.linear import identity
from geomattn.program.constant import entry_name, first_index

_LARGEST_EXPONENT = float(np.log(np.finfo(float).max))


def exponential_kernel(Q: object, K: object, g: object) -> Array:
    r"""The kernel $\exp(q^T g k)$ of every query with every key. Shapes are as in `bilinear_form_batch`.

    Examples
    --------
    >>> exponential_kernel([["x"]], [[0], [2]], [[1]]).tolist()
    [[1, exp(2*x)]]
    """
    return _exponentiate(bilinear_form_batch(Q, K, g))


def _exponentiate(scores: Array) -> Array:
    if not is_exact(scores) and (index := first_index(scores > _LARGEST_EXPONENT)) is not None:
        raise GeomattnError(
            f"{entry_name('score', index)} is {scores[index]:.6g}, whose exponential overflows a float; "
            "scale g down, or normalise the scores with attention_weights."
        )
    return apply("exp", scores)


@dataclass(frozen=True, eq=False)
class MercerReport:
    """What `mercer_check` found. It is true only if the kernel is shown to be a Mercer kernel.

    That means that every Gram matrix $G_{ij} = k(x_i, x_j)$ is symmetric and positive semi-definite.

    Attributes
    ----------
    holds : bool or None
        None if it depends on the values of symbols.
    reason : str
    counterexample : array of shape (2, d), or None
        Two points whose Gram matrix is asymmetric or has a negative eigenvalue.
    gram : ValidityReport or None
        On the Gram matrix of the given points, scaled to a unit diagonal, in floats.

    Examples
    --------
    >>> mercer_check([["1", "0"], ["0", "-1"]]).counterexample.tolist()
    [[0, 0], [0, 1]]
    """

    holds: bool | None
    reason: str
    counterexample: Array | None = None
    gram: ValidityReport | None = None

    def __bool__(self) -> bool:
        return self.holds is True

    def __str__(self) -> str:
        return self.reason


def mercer_check(g: object, *, points: object = None) -> Any:
    r"""Decide whether every Gram matrix of $\exp(q^T g k)$ is symmetric and positive semi-definite.

    That is so exactly when g is. Then each term of the exponential series is semi-definite by Schur's
    product theorem. If $v^T g v < 0$, the points 0 and v have the Gram determinant $e^{v^T g v} - 1 < 0$.

    Parameters
    ----------
    g : array, shape (..., d, d)
    points : array of numbers, shape (..., n, d), optional
        Also report on the Gram matrix of these points.

    Returns
    -------
    MercerReport, or an object array of them with shape (...)

    Examples
    --------
    >>> report = mercer_check([[2, 1], [1, 2]], points=[[0, 0], [1, 0], [0, 1]])
    >>> report.holds, report.gram.definiteness
    (True, 'positive definite')
    """
    (form,) = as_arrays(g=g)
    batch = require_shapes(g=(form, "d d"))
    tolerance = default_tolerance(g, form)
    if points is None:
        return over_batch(batch, lambda index: _decide(form[index], tolerance))
    numbers, points = as_floats("g", form), as_floats("points", points)
    batch = require_shapes(g=(form, "d d"), points=(points, "n d"))
    form, numbers, points = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (form, numbers, points))
    return over_batch(
        batch, lambda i: replace(_decide(form[i], tolerance), gram=_gram_report(numbers[i], points[i]))
    )


def _decide(form: Array, tolerance: float) -> MercerReport:
    report = report_on(form, tolerance)
    if report.asymmetric_entry is not None:
        axes = identity(len(form)) if is_exact(form) else np.eye(len(form))
        points = axes[list(report.asymmetric_entry)]
        reason = f"the kernel changes when {show(points[0])} and {show(points[1])} are swapped"
        return MercerReport(False, f"not a Mercer kernel: g is asymmetric, so {reason}", points)
    if report.witness is not None and has_negative_witness(report, form):
        reason = f"the Gram matrix of 0 and {show(report.witness)} has a negative determinant"
        points = np.stack([report.witness - report.witness, report.witness])
        return MercerReport(False, f"not a Mercer kernel: {reason}", points)
    if report.definiteness == "undecided":
        return MercerReport(
            None, "a Mercer kernel for the symbols' values that make g positive semi-definite"
        )
    return MercerReport(True, f"a Mercer kernel: g is symmetric and {report.definiteness}")


def _gram_report(form: Array, points: Array) -> ValidityReport:
    scores = points @ form @ points.T
    own = np.diagonal(scores)
    # Scaling to a unit diagonal keeps the signature, and cannot overflow if g is semi-definite.
    gram = _exponentiate(scores - (own[:, None] + own[None, :]) / 2)
    score_error = 8 * EPSILON * (np.abs(points) @ np.abs(form) @ np.abs(points).T).max()
    return report_on(gram, default_tolerance(gram, gram) + score_error)
