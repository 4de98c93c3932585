"""Every route to a value or a verdict. Each is a function of a ``Comparison``."""

from collections.abc import Callable
from typing import NamedTuple

from tests.stress.routes import backends, engine, exact, large, verdicts


class Route(NamedTuple):
    """The shares of the cases that it gets: of those from the grammar, and of the large ones."""

    check: Callable
    share: float = 1
    share_of_large: float = 1


ROUTES = {
    "verdict": Route(verdicts.verdict),
    "rank": Route(verdicts.rank),
    "reduced": Route(verdicts.reduced),
    "numpy": Route(backends.in_floats, 1, 0.6),
    "mpmath": Route(backends.in_digits, 0.5, 0.2),
    "numba": Route(backends.compiled, 0.005, 0.005),
    "closed_form": Route(exact.closed_form, 1, 0),
    "at": Route(exact.at, 0.5, 0.05),
    "derivation": Route(exact.derivation, 0.015, 0.005),
    "generators": Route(engine.generators, 0.2, 0),
    "shadows": Route(large.in_shadows, 0.5, 1),
    "real_size": Route(large.at_real_size, 0.01, 0.01),
    # Last, since it looks at what the others left.
    "handover": Route(engine.handover),
}
