"""Closed forms, values at a point and derivations, compared with the oracle."""

from fractions import Fraction

import mpmath
import numpy as np
import sympy

import geomattn as ga
from geomattn.derive import recheck
from geomattn.derive.manifolds.sample_point import FailedCheckError
from tests.oracle import in_mpmath
from tests.stress.comparison import EXACT_TOLERANCE
from tests.stress.taylor import number
from tests.stress.truth import Truth, plane


def judge_formulas(trial, name, truth, formulas, *, must_be_finite):
    """SymPy's reading of the formulas, at a precision that is raised before they are called wrong."""
    right, names = truth.value(name), trial.values_at(truth)
    digits = trial.case.digits if truth.status == "outside" else truth.digits
    values = _evaluated(formulas, names, digits + 40)
    if values is not None and right is not None and not _are_close(values, right, digits):
        rough, values = values, _evaluated(formulas, names, 2 * digits + 120)
        if values is not None and not (
            _are_close(values, right, digits) or _are_close(values, rough, digits)
        ):
            values = None  # rounding noise over rounding noise
    if values is not None:
        trial.judge(name, truth, values, lambda right: _exact_bounds(right, digits))
    elif must_be_finite and truth.value(name) is None:
        trial.fault(f"{name} at {truth} is {str(formulas)[:80]}, and not a refusal")
    else:
        trial.refused(name, truth, "the formula has no value there")


def _formulas(owner, name):
    found = getattr(owner, name)
    return np.array(found(*plane(owner.dimension)) if name == "sectional_curvature" else found, dtype=object)


def closed_form(trial):
    truths = [truth for truth in trial.ordinary + trial.special if truth.status == "smooth"]
    for name in dict.fromkeys(
        ["output"] * ("output" in trial.known) + ["metric", "scalar_curvature", *trial.guests]
    ):
        try:
            formulas = _formulas(trial.manifold, name)
        except ga.GeomattnError as error:
            for truth in truths:
                trial.refused(name, truth, error)
            continue
        for truth in truths:
            if truth.is_regular(name):
                judge_formulas(trial, name, truth, formulas, must_be_finite=False)


def at(trial):
    truths = trial.ordinary[:1] + trial.special
    for truth in [trial.pick(truths), *(t for t in trial.special if t.status == "kink")] if truths else ():
        point = None
        for name in ("scalar_curvature", trial.pick(["metric", *trial.guests])):
            try:
                point = point or trial.manifold.at(truth.point, **trial.given)
                formulas = _formulas(point, name)
            except ga.GeomattnError as error:
                trial.refused(name, truth, error)
            else:
                judge_formulas(trial, name, truth, formulas, must_be_finite=True)


def derivation(trial):
    for truth in [truth for truth in trial.ordinary if truth.is_regular("scalar_curvature")][:1]:
        manifold = trial.with_values
        try:
            derivation = manifold.derivation(at=truth.point)
            values = {
                x.name: sympy.Rational(str(value)) for x, value in zip(manifold.coordinates, truth.point)
            }
            readings = recheck(derivation, values=values)
        except FailedCheckError as error:  # then the derivation is wrong, or its check is
            return trial.fault(str(error)[:250])
        except ga.GeomattnError as error:
            return trial.gap(f"at {truth}", error)
        for reading in readings:
            if reading.holds is False:
                trial.fault(f"{str(reading.equation)[:200]} does not hold at {truth}")
            elif (
                reading.equation.quantity and reading.equation.quantity.name in trial.known and reading.right
            ):
                _check_reading(trial, reading, truth, manifold.coordinates)


def _check_reading(trial, reading, truth, coordinates):
    _, name, position = reading.equation.quantity
    point = [Fraction(str(reading.point[x])) for x in coordinates]
    there = truth if point == [Fraction(str(x)) for x in truth.point] else Truth(trial.case, point)
    if there.is_regular(name):
        right = np.ravel(there.value(name)[position])
        values = np.broadcast_to([in_mpmath(x, {}) for x in reading.right], right.shape)
        is_rounded = reading.equation.relation == "≈" or reading.equation.right.has(sympy.Float)
        trial.count("compared")
        bounds = abs(right) * (1e-5 if is_rounded else 1e-14) + 1e-60
        trial.compare(f"{name}{list(position)}{{}} at {there}", values, right, bounds)


def _evaluated(formulas, names, digits):
    """None if one of them has no finite value."""
    known = Known(names)
    with mpmath.workdps(digits):
        try:
            values = [in_mpmath(sympy.sympify(formula), known) for formula in formulas.flat]
        except (ZeroDivisionError, ValueError):
            return None
    return np.array(values).reshape(formulas.shape) if all(map(mpmath.isfinite, values)) else None


class Known(dict):
    """Finds a symbol by its name, whatever its assumptions."""

    def __init__(self, by_name):
        self._by_name = by_name

    def __contains__(self, expression):
        if expression.is_Symbol:
            self[expression] = number(self._by_name[expression.name])
        return super().__contains__(expression)


def _exact_bounds(right, digits):
    return np.array([abs(x) * EXACT_TOLERANCE or mpmath.mpf(10) ** -digits for x in right.flat])


def _are_close(values, right, digits):
    return values.shape == right.shape and all(
        abs(values.ravel() - right.ravel()) <= _exact_bounds(right, digits)
    )
