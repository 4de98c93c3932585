"""Where a case is looked at: in each piece, far away, on a kink, outside, at the origin."""

import contextlib
import re

import numpy as np

from tests.stress.truth import Truth

_LATTICE = (0, 0, 0, 1, 1, -1, -1, 0.5, -0.5, 2, -2, 3)
_MOST_PIECES = 8
# At a singular point balls rise to their highest precision, where these take seconds.
_GAMMA_AND_KIN = re.compile("gamma|beta|binom|comb|factorial")


def _within_reach(case, point):
    short = [float(f"{x:.4g}") for x in point]
    for _ in range(40):
        with contextlib.suppress(OverflowError):
            return [Truth(case, short, case.largest_exponent)]
        short = [float(f"{x / 2:.4g}") for x in short]
    return []


def _scattered(case, random, count):
    for _ in range(count):
        point = random.normal(size=case.dimension) * random.choice([0.7, 1.5, 4])
        # Many domains hold only positive numbers.
        yield from _within_reach(
            case, np.abs(point) / random.choice([1, 4]) if random.random() < 0.3 else point
        )


def _first(truths, status):
    return [truth] if (truth := next((t for t in truths if t.status == status), None)) else []


def draw(case, random):
    """Ordinary points, where nothing special happens by chance, and special ones."""
    far = random.normal(size=case.dimension) * case.unit * case.reach ** random.uniform(0.3, 1)
    if case.source is None:
        near = random.normal(size=case.dimension) * case.unit
        return _within_reach(case, near) + _within_reach(case, far), []
    ordinary = _first(_scattered(case, random, 40), "smooth") + _within_reach(case, far)
    special = _first(_scattered(case, random, 4), "outside")
    lattice = (
        truth
        for point in random.choice(_LATTICE, (8, case.dimension))
        for truth in _within_reach(case, point)
    )
    if ordinary and ordinary[0].status == "smooth" and ordinary[0].signs:
        special += _first(lattice, "kink")
    if random.random() < 0.4:
        special += _within_reach(case, np.zeros(case.dimension))
    special += [truth for truth in ordinary if truth.status != "smooth"]
    is_spared = _GAMMA_AND_KIN.search(case.source) and random.random() < 0.9
    return [truth for truth in ordinary if truth.status == "smooth"], [] if is_spared else special


def in_each_piece(case, known, random):
    """The known ordinary points, and one more for each other piece between kinks that is found."""
    if known and not known[0].signs:
        return known
    pieces = {truth.signs: None for truth in known}
    for truth in _scattered(case, random, 20):
        if truth.status == "smooth" and len(pieces) < _MOST_PIECES:
            pieces.setdefault(truth.signs, truth)
    return known + [truth for truth in pieces.values() if truth]
