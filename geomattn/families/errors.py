"""What a family says when it has no closed form."""

from geomattn.errors import GeomattnError


class NoClosedFormError(GeomattnError):
    """No closed form was found. The message names the numerical way to the same quantity.

    Examples
    --------
    >>> from geomattn.families import gamma
    >>> try:
    ...     gamma().closed_form_distance([1, 1], [2, 1])
    ... except NoClosedFormError:
    ...     print("use distance")
    use distance
    """


class UnconfirmedMassError(GeomattnError):
    """Quadrature did not find a mass of 1, and the fault need not be the density's."""


class QuadratureWarning(RuntimeWarning):
    """A result comes from quadrature, so it has an estimated error in place of the accuracy promise.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", QuadratureWarning)  # refuse all such results
    """
