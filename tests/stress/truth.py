"""What is true of a case at a point: whether it is smooth there, and each quantity."""

import itertools
import math
from fractions import Fraction
from functools import cache, cached_property

import mpmath
import numpy as np

from tests.oracle import Tensors
from tests.stress.elementary import Trace
from tests.stress.taylor import ZERO, Undefined, lifted, variables

# Each quantity's axes (x of coordinates, o of outputs), and how many derivatives of the metric it holds.
QUANTITIES = {
    "output": ("o", -1), "jacobian": ("ox", -1), "metric": ("xx", 0), "determinant": ("", 0),
    "inverse_metric": ("xx", 0), "christoffel_first_kind": ("xxx", 1), "christoffel": ("xxx", 1),
    "second_fundamental_form": ("xxo", 1), "mean_curvature": ("o", 1), "riemann_lowered": ("xxxx", 2),
    "riemann": ("xxxx", 2), "ricci": ("xx", 2), "einstein": ("xx", 2), "schouten": ("xx", 2),
    "weyl": ("xxxx", 2), "scalar_curvature": ("", 2), "gaussian_curvature": ("", 2),
    "sectional_curvature": ("", 2), "kretschmann": ("", 2),
}  # fmt: skip
_NEED_NO_INVERSE = ("output", "jacobian", "metric", "determinant", "christoffel_first_kind")
_EXTRA_DIGITS = 40
# Limits are taken at a short distance, and agree to this.
LIMIT_TOLERANCE = 1e-10


def plane(dimension):
    """The one whose sectional curvature is compared."""
    return (7, 3, -2, 5)[:dimension], (-4, 11, 6, 1)[:dimension]


class NoDistribution(Undefined):
    """The map exists here, but its covariance or its log-partition function belongs to no distribution."""


class _Jets:
    """One evaluation of a case, to a fixed number of digits."""

    def __init__(self, case, point, degree, digits, keeps_to_domain=True):
        self.case, self.digits = case, digits
        Trace.start(keeps_to_domain)
        with mpmath.workdps(digits):
            self.metric, parts = case.metric(variables(point, degree), **case.values)
            self.parts = [lifted(part) for part in parts]
        self.signs, self.largest_exponent = tuple(Trace.signs), Trace.largest_exponent
        self.tensors = cache(self._tensors)

    def _tensors(self, axes):
        def entry(a, b, *by):
            return lifted(self.metric[axes[a]][axes[b]]).derivative(*(axes[c] for c in by))

        return Tensors(len(axes), entry)

    def array(self, name, axes):
        outputs, tensors = self.parts[: self.case.outputs], self.tensors(axes)

        def second_form(a, b, i):
            along = [(tensors.christoffel(c, a, b), outputs[i].derivative(axes[c])) for c in tensors.axes]
            return outputs[i].derivative(axes[a], axes[b]) - mpmath.fdot(along)

        def mean_curvature(i):
            return mpmath.fdot((tensors.inverse_metric(*p), second_form(*p, i)) for p in tensors.pairs) / len(
                axes
            )

        component = {
            "output": lambda i: outputs[i].value,
            "jacobian": lambda i, a: outputs[i].derivative(axes[a]),
            "second_fundamental_form": second_form,
            "mean_curvature": mean_curvature,
            "sectional_curvature": lambda: tensors.sectional_curvature(*plane(len(axes))),
        }.get(name) or getattr(tensors, name)
        shape = tuple(len(outputs if kind == "o" else axes) for kind in QUANTITIES[name][0])
        with mpmath.workdps(self.digits):
            return np.array([component(*index) for index in np.ndindex(shape)]).reshape(shape)

    def derivatives(self, functions, order):
        axes = range(self.case.dimension)
        keys = [by for k in range(order + 1) for by in itertools.combinations_with_replacement(axes, k)]
        with mpmath.workdps(self.digits):
            return np.array([lifted(function).derivative(*by) for function in functions for by in keys])


def _first_look(case, point):
    try:
        return _Jets(case, point, 0, case.digits)
    except Undefined:
        if Trace.largest_exponent < _EXTRA_DIGITS:
            raise
    # A sum may only have lost all its digits, as 1 + erf(−30) does.
    return _Jets(case, point, 0, case.digits + math.ceil(Trace.largest_exponent))


def _settled(rough, fine):
    """A true value keeps its digits as the precision rises, and noise does not."""
    return fine if abs(rough - fine) <= abs(fine) * 1e-15 else ZERO


def _agree(arrays):
    first, *others = (np.ravel(array) for array in arrays)
    return all(
        abs(x - y) <= LIMIT_TOLERANCE * max(1, abs(x)) for other in others for x, y in zip(first, other)
    )


@cache
def _directions(dimension):
    """One into each orthant and more, of unequal lengths: a value that diverges differs among them."""
    random = np.random.default_rng(0)
    orthants = list(itertools.product((1, -1), repeat=dimension))
    sizes = [np.roll(np.arange(dimension) * 40 + 20, k) for k in range(dimension)]
    return [
        (np.array(signs) * (size + random.integers(15, size=dimension))).tolist()
        for signs in orthants
        for size in sizes
    ]


class Truth:
    """A point is ``smooth``, on a ``kink`` or an edge, or ``outside`` where the map exists.

    OverflowError says that the point is beyond the oracle.
    """

    def __init__(self, case, point, largest_exponent=math.inf):
        self.case, self.point, self.axes = case, tuple(point), tuple(range(case.dimension))
        self.value = cache(self._value)
        self.may_have_output, self._keeps_to_domain = False, True
        try:
            self._plain = _first_look(case, point)
            if self._plain.largest_exponent > largest_exponent:
                raise OverflowError("the oracle would need too many digits")
            if self.digits > case.digits:
                self._plain = _Jets(case, point, 0, self.digits)
            self.signs = self._plain.signs
            # A kink whose argument is zero all around the point is none.
            is_smooth = 0 not in self.signs or all(signs == self.signs for signs, _ in self._around)
            self.status = "smooth" if is_smooth else "kink"
            if is_smooth and case.order == 2:
                _Jets(case, point, 2, case.digits)
        except Undefined as error:
            self.status, self.may_have_output = "outside", isinstance(error, NoDistribution)

    def __str__(self):
        return f"[{', '.join(repr(float(x)) for x in self.point)}]"

    @property
    def digits(self):
        # A determinant holds up to n squared weights, each as small as e^−x, beside terms near 1.
        lost = self._plain.largest_exponent * (self.case.dimension + 1)
        return self.case.digits + _EXTRA_DIGITS * math.floor(lost / _EXTRA_DIGITS)

    @cached_property
    def _around(self):
        """Points very near this one, each after its signs, which are None where the map does not exist."""
        step = Fraction(1, 10 ** (self.case.digits * 3 // 5))
        moves = [[step * d for d in direction] for direction in _directions(self.case.dimension)]
        found = list(map(self._beside, moves))
        if all(signs is None for signs, _ in found):
            # Each condition of a domain allows its edge, also where no line enters them all: 0 < v < u² at 0.
            self._keeps_to_domain = False
            found = list(map(self._beside, moves))
        return found

    def _near(self, point, degree):
        return _Jets(self.case, point, degree, self.digits + 3 * self.case.digits, self._keeps_to_domain)

    def _beside(self, move):
        near = [Fraction(str(x)) + d for x, d in zip(self.point, move)]
        try:
            return self._near(near, 0).signs, near
        except Undefined:
            return None, near

    @cached_property
    def _sides(self):
        pieces = {}
        for signs, near in self._around:
            pieces.setdefault(signs, []).append(near)
        points = [near for signs, found in pieces.items() if signs is not None for near in found]
        return [self._near(near, self.case.order + 2) for near in points]

    @cached_property
    def _jets(self):
        degree = self.case.order + 2
        return [_Jets(self.case, self.point, degree, self.digits + extra) for extra in (0, _EXTRA_DIGITS)]

    def is_regular(self, name):
        """Whether the quantity must be given here."""
        return self.status == "smooth" and (name in _NEED_NO_INVERSE or bool(self.value("determinant")))

    def _value(self, name, axes=None):
        """A quantity on the slice along some axes. None where it has no value."""
        axes = axes or self.axes
        if self.status == "outside":
            return None
        if self.status == "kink":
            return self._limit(name, axes)
        if name not in _NEED_NO_INVERSE and not self.value("determinant", axes):
            return None
        return np.asarray(np.frompyfunc(_settled, 2, 1)(*(jets.array(name, axes) for jets in self._jets)))

    def _limit(self, name, axes):
        """The value from every side, if there is one and no jump is differentiated on the way to it."""
        order = QUANTITIES[name][1]
        if name == "output" or (self.case.order == order == 0 and name in _NEED_NO_INVERSE):
            return self._plain.array(name, axes)
        try:
            sides = self._sides
            needed = [
                [jets.derivatives(jets.parts, 0) for jets in (self._plain, *sides)],
                [jets.derivatives(jets.parts, self.case.order) for jets in sides],
                [jets.derivatives(np.ravel(jets.metric), order - 1) for jets in sides],
                [jets.array("inverse_metric", axes) for jets in sides if name not in _NEED_NO_INVERSE] or [0],
                values := [jets.array(name, axes) for jets in sides],
            ]
        except (ZeroDivisionError, Undefined):
            return None
        return values[0] if sides and all(map(_agree, needed)) else None

    def charts(self):
        """The largest sets of axes on which the metric is invertible. Their size is its rank."""
        for size in reversed(range(1, self.case.dimension + 1)):
            found = [axes for axes in itertools.combinations(self.axes, size) if self._is_invertible(axes)]
            if found:
                return found
        return [()]

    def _is_invertible(self, axes):
        return self.value(
            "inverse_metric" if self.status == "kink" else "determinant", axes
        ) is not None and (self.status == "kink" or bool(self.value("determinant", axes)))

    @cached_property
    def rank(self):
        return len(self.charts()[0])
