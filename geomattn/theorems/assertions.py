"""Verdicts as assertions, for a user's own tests."""

from __future__ import annotations

from geomattn.errors import GeomattnError
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.setting import Parameters
from geomattn.geometry.verdict import Verdict


def assert_flat(manifold: Manifold, *, parameters: Parameters = None) -> Verdict:
    """Raise ``AssertionError`` unless $R_{abcd} = 0$ is proved. An undecided verdict fails.

    Parameters that get no value here stay symbols: the proof is for all values that keep the rank.

    Examples
    --------
    >>> import geomattn as ga
    >>> assert_flat(ga.output_manifold(["cos(u)", "sin(u)", "v"], "u v")).status
    'flat'
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    return _asserted("flat", manifold, parameters)


def assert_curved(manifold: Manifold, *, parameters: Parameters = None) -> Verdict:
    r"""Raise ``AssertionError`` unless $R_{abcd} \neq 0$ is proved at some point. An undecided verdict fails.

    For parameters that get no value here, the proof is for the values that the verdict names.

    Examples
    --------
    >>> import geomattn as ga
    >>> assert_curved(ga.output_manifold(["u", "v", "a*u*v"], "u v"), parameters={"a": 2}).point
    (0, 0)
    """
    __tracebackhide__ = True
    return _asserted("curved", manifold, parameters)


def checked_manifold(manifold: Manifold) -> Manifold:
    if not isinstance(manifold, Manifold):
        raise GeomattnError(
            f"manifold is {manifold!r:.60}; expected a Manifold. For a head or a function, pass "
            'output_manifold(map, "u v").'
        )
    return manifold


def verdict_of(manifold: Manifold, parameters: Parameters) -> Verdict:
    return checked_manifold(manifold).flatness(parameters=parameters)


def _asserted(status: str, manifold: Manifold, parameters: Parameters) -> Verdict:
    __tracebackhide__ = True
    verdict = verdict_of(manifold, parameters)
    if verdict.status != status:
        raise AssertionError(f"expected {manifold!r} to be {status}, but it is {verdict}")
    return verdict
