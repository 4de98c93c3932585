"""One case under test: its manifold, the oracle's points, and a count of the answers."""

import dataclasses
import re
import zlib
from collections import Counter
from fractions import Fraction
from functools import cached_property

import mpmath
import numpy as np

import geomattn as ga
from tests.stress import points
from tests.stress.case import NAMES
from tests.stress.truth import LIMIT_TOLERANCE, QUANTITIES, Truth

EXACT_TOLERANCE = mpmath.mpf("1e-30")


@dataclasses.dataclass
class Outcome:
    """A fault is a wrong answer. A gap is a missing one, where the map is regular."""

    counts: Counter = dataclasses.field(default_factory=Counter)
    faults: list = dataclasses.field(default_factory=list)
    gaps: list = dataclasses.field(default_factory=list)
    # The largest error of a float, as a share of the promise.
    worst_share: float = 0.0
    # A checksum of every answer.
    digest: int = 0
    route: str = "oracle"


def _has(case, name):
    axes, order = QUANTITIES[name]
    if "o" in axes:
        return case.outputs != 0 and not (order > 0 and case.covariance_varies)
    return name not in (("schouten", "weyl") if case.dimension == 2 else ("gaussian_curvature",))


class Comparison:
    """``ordinary`` and ``special`` are the oracle's points. ``handed`` is what the engine gave SymPy."""

    def __init__(self, case, ordinary, special, random, outcome):
        self.case, self.ordinary, self.special = case, ordinary, special
        self.random, self.outcome, self.handed = random, outcome, []
        self.by_subs, self.decides_freely = random.random() < 0.5, random.random() < 0.5
        self.known = [name for name in QUANTITIES if _has(case, name)]
        # The metric and the scalar curvature are always compared, and the others take turns.
        others = [name for name in self.known if name not in ("metric", "scalar_curvature")]
        self.guests = random.permutation(others)[: (case.dimension - 1) ** 2].tolist()

    def pick(self, options):
        return options[self.random.integers(len(options))]

    # Keeping count

    def fault(self, line, kind="wrong values"):
        self.outcome.counts[kind] += 1
        self.outcome.faults.append(f"{self.outcome.route}: {line}")

    def count(self, what):
        self.outcome.counts[f"{self.outcome.route}/{what}"] += 1

    def gap(self, what, reason):
        self.count("work limit" if isinstance(reason, ga.WorkLimitError) else "refused")
        self.outcome.gaps.append(f"{self.outcome.route}: {what}: {str(reason)[:200]}")

    def note(self, answer):
        self.outcome.digest = zlib.crc32(str(answer).encode(), self.outcome.digest)

    def refused(self, name, truth, reason):
        if truth.is_regular(name):
            self.gap(f"{name} at {truth}", reason)
        else:
            self.count("irregular")

    def judge(self, name, truth, computed, allowed):
        """``allowed(right)`` bounds the error of each entry."""
        if truth.may_have_output and (name in ("output", "jacobian") or self.case.order == 2):
            return
        right = truth.value(name)
        self.count("compared" if truth.is_regular(name) else "irregular")
        self.note([mpmath.nstr(x, 10) if abs(x) > 1e-20 else 0 for x in np.ravel(computed)])
        if right is None:
            where = {"smooth": "the metric is singular", "kink": "a kink leaves it without a value"}
            shown = [mpmath.nstr(x, 8) for x in np.ravel(computed)[:4]]
            self.fault(
                f"{name} at {truth} is {shown}, where {where.get(truth.status, 'the map does not exist')}"
            )
        elif np.shape(computed) != right.shape:
            self.fault(f"{name} has shape {np.shape(computed)}")
        else:
            on_kink = truth.status == "kink"
            bounds = np.maximum(abs(right), 1) * LIMIT_TOLERANCE * 10 if on_kink else allowed(right)
            self.compare(f"{name}{{}} at {truth}{' on a kink' * on_kink}", computed, right, bounds)

    def compare(self, what, computed, right, bounds):
        for index, value, true, bound in zip(
            np.ndindex(right.shape), *map(np.ravel, (computed, right, bounds))
        ):
            is_float = isinstance(value, float)
            # Past the range of floats, the nearest float is all that can be asked for.
            error = 0 if is_float and value == float(true) else abs(value - true)
            if is_float and error <= max(bound, 5e-324):
                self.outcome.worst_share = max(self.outcome.worst_share, float(error / max(bound, 5e-324)))
            elif not error <= bound:
                shown = f"{mpmath.nstr(value, 17)}, not {mpmath.nstr(true, 17)}"
                self.fault(f"{what.format(list(index) or '')} is {shown}")
                return

    # The manifold

    def build(self):
        """False if the case is refused."""
        try:
            self.free = self.case.manifold()
            names = {symbol.name for symbol in self.free.parameters}
            values = {name: value for name, value in self.case.values.items() if name in names}
            self.manifold = self.free.subs(values) if self.by_subs and values else self.free
            self.given = {"parameters": values} if values and not self.by_subs else {}
        except ga.GeomattnError as error:
            self.refused_whole(error)
            return False
        self.count("compared")
        return True

    def refused_whole(self, reason):
        """A refusal is in order where the oracle finds no regular point, or a distribution that is none."""
        needed = "inverse_metric" if isinstance(reason, ga.DegenerateMetricError) else "metric"
        if any(truth.is_regular(needed) for truth in self.ordinary) and not self._is_not_convex(reason):
            self.gap("no answer", reason)
        else:
            self.count("irregular")

    def _is_not_convex(self, reason):
        """Whether a log-partition function is refused at a point where the oracle refuses it too."""
        named = re.search(r"not convex at (.*?), and", str(reason))
        if not named:
            return False
        values = {name: Fraction(x) for name, x in re.findall(r"(\w+) = ([-\d./]+)", named[1])}
        point = [values.pop(name) for name in NAMES[: self.case.dimension]]
        return Truth(dataclasses.replace(self.case, values=self.case.values | values), point).may_have_output

    @cached_property
    def with_values(self):
        return self.manifold.subs(self.given.get("parameters"))

    def values_at(self, truth):
        """The value of each parameter and coordinate, by name."""
        return self.case.values | dict(zip(map(str, self.free.coordinates), truth.point))

    @cached_property
    def pieces(self):
        return points.in_each_piece(self.case, self.ordinary, self.random)
