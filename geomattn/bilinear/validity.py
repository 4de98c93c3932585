"""Whether a form is a metric, with a vector that shows why not."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from geomattn.arrays import (
    EPSILON,
    Array,
    as_arrays,
    is_exact,
    over_batch,
    require_shapes,
    require_tolerance,
    rounding_unit,
)
from geomattn.bilinear.signs import generic_signs, nonzero, signs
from geomattn.errors import DegenerateMetricError, GeomattnError
from geomattn.exact.definite import diagonalize_form
from geomattn.exact.linear import null_space
from geomattn.exact.tidying import tidy
from geomattn.exact.zero import vanishes
from geomattn.numeric.balancing import balance_form, float_null_space, unit_rows
from geomattn.program.constant import entry_name, first_index


@dataclass(frozen=True, eq=False)
class ValidityReport:
    """What `validity_report` found. It is true only if the form is shown to be a metric.

    Attributes
    ----------
    is_metric : bool or None
        Symmetric and positive definite; None if that depends on the values of symbols.
    asymmetric_entry : tuple of int or None
        The first ``(a, b)`` with $g_{ab} \\ne g_{ba}$.
    definiteness : str
        Of $v^T g v$: ``"positive definite"``, ``"positive semi-definite"``, ``"indefinite"``,
        ``"negative semi-definite"``, ``"negative definite"`` or ``"undecided"``.
    signature : tuple of int or None
        The numbers of positive, zero and negative directions of the symmetric part, if decided.
    rank : int
        The rank of g itself; with symbols, at generic values.
    witness : array or None
        A vector with $v^T g v < 0$ if one is known, or else a nonzero one with $v^T g v = 0$.
    reason : str
        The finding in words.

    Examples
    --------
    >>> validity_report([[1, 0], [0, -1]]).signature
    (1, 0, 1)
    """

    is_metric: bool | None
    asymmetric_entry: tuple[int, ...] | None
    definiteness: str
    signature: tuple[int, int, int] | None
    rank: int
    witness: Array | None
    reason: str

    @property
    def symmetric(self) -> bool:
        """Whether $g = g^T$.

        >>> validity_report([[1, 2], [0, 1]]).symmetric
        False
        """
        return self.asymmetric_entry is None

    def __bool__(self) -> bool:
        return self.is_metric is True

    def __str__(self) -> str:
        return self.reason


def validity_report(g: object, *, tolerance: float | None = None) -> Any:
    r"""Tell a metric from a semi-definite, indefinite or asymmetric form, with a witness vector.

    A metric has $g = g^T$, and $v^T g v > 0$ for every $v \ne 0$.

    Exact input is reduced to a sum of squares, so the answer is a proof. Floats are first scaled to a
    unit diagonal, so that ``diag(1, 1e-30)`` is definite, and then judged by their eigenvalues.

    Parameters
    ----------
    g : array, shape (..., d, d)
    tolerance : float, optional
        For floats, the fraction of the largest scaled eigenvalue that counts as zero. The default is
        the rounding error of g's own dtype.

    Returns
    -------
    ValidityReport, or an object array of them with shape (...)

    Examples
    --------
    >>> print(validity_report([["1", "2"], ["2", "4"]]))
    not a metric: positive semi-definite, since v = (-2, 1) has v^T g v = 0
    """
    (form,) = as_arrays(g=g)
    batch = require_shapes(g=(form, "d d"))
    tolerance = require_tolerance(tolerance, default_tolerance(g, form))
    return over_batch(batch, lambda index: report_on(form[index], tolerance))


def default_tolerance(original: object, form: Array) -> float:
    """Rounding of the entries in their own dtype, plus that of the eigenvalue solver."""
    return 2 * rounding_unit(original) + 8 * form.shape[-1] * EPSILON


def show(vector: Array) -> str:
    entries = [str(x) if is_exact(vector) else f"{x:.6g}" for x in vector[:8]]
    return f"({', '.join(entries)}{', ...' if len(vector) > 8 else ''})"


def asymmetric_entries(form: Array, tolerance: float) -> Array:
    if is_exact(form):
        return nonzero(form - form.mT)
    balanced = balance_form(form)[0]
    # Inverses and long products are asymmetric by many roundings.
    return np.abs(balanced - balanced.mT) > max(tolerance, 1e-12)


def null_directions(form: Array, tolerance: float) -> Array:
    """Rows that span the null space of one form."""
    return null_space(form) if is_exact(form) else float_null_space(form, tolerance)


def _directions(form: Array, tolerance: float) -> tuple[Array, Array, Array]:
    """Values, signs and rows of a basis that makes the symmetric part diagonal."""
    symmetric = form / 2 + form.mT / 2
    if is_exact(form):
        values, basis = diagonalize_form(symmetric)
        return values, generic_signs(values), basis
    balanced, scale = balance_form(symmetric)
    values, vectors = np.linalg.eigh(balanced)
    slack = tolerance * np.abs(values).max(axis=-1, keepdims=True)
    return values, signs(values, slack), unit_rows(vectors.mT / scale[..., None, :])


def _definiteness(positive: int, zero: int, negative: int, unknown: int) -> str:
    if positive and negative:
        return "indefinite"
    if unknown:
        return "undecided"
    return f"{'negative' if negative else 'positive'} {'semi-definite' if zero else 'definite'}"


def report_on(form: Array, tolerance: float) -> ValidityReport:
    """The report on one converted matrix."""
    entry = first_index(asymmetric_entries(form, tolerance))
    values, found, basis = _directions(form, tolerance)
    positive, zero, negative = (int((found == s).sum()) for s in (1, 0, -1))
    unknown = np.isnan(found)
    definiteness = _definiteness(positive, zero, negative, int(unknown.sum()))
    witness = basis[np.nanargmin(found)] if zero or negative else None

    faults = []
    if entry is not None:
        mirror = entry[::-1]
        faults.append(
            f"asymmetric, since {entry_name('g', entry)} = {form[entry]} "
            f"and {entry_name('g', mirror)} = {form[mirror]}"
        )
    if witness is not None:
        value = witness @ form @ witness
        shown = "0" if not negative else tidy(value) if is_exact(form) else f"{value:.6g}"
        kind = "not positive definite" if definiteness == "undecided" else definiteness
        faults.append(f"{kind}, since v = {show(witness)} has v^T g v = {shown}")

    is_metric: bool | None
    if faults:
        is_metric, reason = False, "not a metric: " + "; ".join(faults)
    elif unknown.any():
        is_metric, reason = None, "a metric where " + " and ".join(f"{x} > 0" for x in values[unknown])
    else:
        is_metric, reason = True, "a metric: symmetric and positive definite"
    nullity = zero if entry is None else len(null_directions(form, tolerance))
    signature = None if unknown.any() else (positive, zero, negative)
    return ValidityReport(is_metric, entry, definiteness, signature, len(form) - nullity, witness, reason)


def require_metric(name: str, original: object, form: Array, *, singular: bool = False) -> None:
    """Refuse a form known not to be symmetric and definite, or semi-definite if `singular`."""
    tolerance = default_tolerance(original, form)
    suspects = np.ones(form.shape[:-2], dtype=bool)
    if not is_exact(form):
        lowest = _directions(form, tolerance)[1].min(axis=-1)
        suspects = (lowest < (0 if singular else 1)) | asymmetric_entries(form, tolerance).any(axis=(-2, -1))
    for index in map(tuple, np.argwhere(suspects)):
        report = report_on(form[index], tolerance)
        only_singular = report.symmetric and not has_negative_witness(report, form[index])
        if report.is_metric is False and not (singular and only_singular):
            raise (DegenerateMetricError if only_singular else GeomattnError)(
                f"{entry_name(name, index)} is {report.reason}. "
                f"Pass a symmetric positive {'semi-' if singular else ''}definite matrix."
            )


def has_negative_witness(report: ValidityReport, form: Array) -> bool:
    if report.signature is not None:
        return report.signature[2] > 0
    return report.witness is not None and not vanishes(report.witness @ form @ report.witness)
