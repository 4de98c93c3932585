"""What the exact engine hands to SymPy must still be the same function there."""

import contextlib
from unittest import mock

import mpmath
import numpy as np

import geomattn as ga
from geomattn.exact import Element
from geomattn.exact.work import QUICK_WORK
from geomattn.geometry.closed_form import closed_form
from geomattn.geometry.manifold import setting_of
from tests.oracle import in_mpmath
from tests.stress.routes.exact import Known, judge_formulas

_DIGITS = 60


@contextlib.contextmanager
def watching(handed):
    """Adds each element that goes to SymPy, on any route, to ``handed``, with what it became."""
    to_sympy = Element.to_sympy

    def watched(element, named=False):
        handed.append((element, expression := to_sympy(element, named)))
        return expression

    with mock.patch.object(Element, "to_sympy", watched):
        yield


def handover(trial):
    """Each expression against its element's polynomials, with numbers put in for the generators."""
    for truth in trial.ordinary[:1]:
        knowns = {digits: Known(trial.values_at(truth)) for digits in (_DIGITS, truth.digits + 4 * _DIGITS)}
        for element, expression in trial.handed:
            if expression.is_Rational and element.size <= 1 and element.numerator.is_constant():
                continue
            found = _disagreement(element, expression, knowns)
            trial.count("irregular" if found is None else "compared")
            if found:
                trial.fault(f"{str(expression)[:120]} at {truth} is {found}")


def _disagreement(element, expression, knowns):
    """Empty if they agree at some precision. None if the element has no real value here."""
    shown = []
    for digits, known in knowns.items():
        with mpmath.workdps(digits):
            try:
                right, value = _value(element, known), in_mpmath(expression, known)
            except (ZeroDivisionError, ValueError):
                return None
            if not (isinstance(right, mpmath.mpf) and mpmath.isfinite(right)):
                return None
            if abs(value - right) <= abs(right) * 1e-30 + mpmath.mpf(10) ** (-digits * 3 // 4):
                return ""
            shown.append(f"{mpmath.nstr(value, 12)}, not {mpmath.nstr(right, 12)}")
    return shown[-1]


def _value(element, known):
    ring = element.ring

    def of(polynomial):
        slots = [slot for slot, degree in enumerate(polynomial.degrees()) if degree > 0]
        values = {slot: in_mpmath(ring.generators[slot].named, known) for slot in slots}
        return mpmath.fsum(
            mpmath.fprod(values[slot] ** int(powers[slot]) for slot in slots if powers[slot])
            * (mpmath.mpf(int(number.p)) / int(number.q))
            for powers, number in polynomial.terms()
        )

    below = mpmath.fprod(of(ring.factors[factor]) ** count for factor, count in element.denominator.items())
    return of(element.numerator) / below


def generators(trial):
    """The choices of generators, and the spelling, that only verdicts and derivations ask for."""
    choice, named, name = (
        trial.pick(["exponentials", "weights"]),
        trial.pick([True, False]),
        "christoffel_first_kind",
    )
    for truth in trial.ordinary[:1]:
        formulas = np.zeros((trial.case.dimension,) * 3, dtype=object)
        try:
            closed = closed_form(setting_of(trial.with_values), generators=choice, work_limit=QUICK_WORK)
            for index in np.ndindex(formulas.shape):
                element = closed.field.element(closed.geometry.christoffel_first_kind(*index))
                formulas[index] = element.to_sympy(named)
        except ga.GeomattnError as error:
            return trial.refused(name, truth, error)
        judge_formulas(trial, name, truth, formulas, must_be_finite=False)
