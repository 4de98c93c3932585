"""Taylor models hold what Arb computes, for every function and operation, and planted faults break that."""

import operator

import numpy as np
import pytest
import sympy
from flint import arb

from geomattn.numeric import functions, series, taylor_model
from geomattn.numeric.balls import Balls, precision
from geomattn.numeric.boxes import Boxes
from geomattn.numeric.jet import Jet
from geomattn.numeric.softmax import softmax_of_rows
from geomattn.numeric.taylor_model import Batch, Model
from geomattn.program.constant import Constant, object_array

RANGES = {
    **dict.fromkeys(["log", "sqrt", "gamma", "loggamma", "polygamma0", "polygamma2"], (0.01, 9)),
    **dict.fromkeys(["asin", "acos", "atanh", "log1p"], (-0.99, 0.99)),
    **dict.fromkeys(["exp", "sigmoid", "tanh", "softplus", "sinh", "cosh"], (-40, 40)),
    "acosh": (1.01, 9),
}


@pytest.fixture(autouse=True)
def quiet_and_precise():
    with precision(300):
        yield


def variables(random, centres, order, widest=0):
    """Models of len(centres) variables on boxes of every size, down to where only rounding is left."""
    count, boxes = centres.shape
    radii = 10.0 ** random.uniform(-17, widest, boxes) * np.ones((count, 1))
    batch = Batch(count, order, boxes)
    return Model.lines(centres[:, None], np.eye(count)[:, :, None] * radii, batch), radii


def misses(model, centres, radii, truth, random):
    """How many boxes have a finite model, and at how many points, corners among them, it misses the truth."""
    powers = model.batch.monomials.powers.astype(int).T.tolist()
    count = int(np.prod(model.shape))
    coefficients = model.coefficients.reshape(count, *model.coefficients.shape[-2:])
    radius, finite, missed = model.radius.reshape(count, -1), 0, 0
    for box in np.flatnonzero(np.isfinite(radius).all(axis=0)):
        finite += 1
        for t in (random.choice([-1.0, 1.0], len(centres)), random.uniform(-1, 1, len(centres))):
            point = [arb(c) + arb(r) * s for c, r, s in zip(centres[:, box], radii[:, box], t.tolist())]
            terms = [np.prod([arb(s) ** k for s, k in zip(t.tolist(), row)]) for row in powers]
            for entry, value in enumerate(np.ravel(truth(point))):
                polynomial = sum(term * c for term, c in zip(terms, coefficients[entry, :, box].tolist()))
                missed += not abs(value - polynomial) <= float(radius[entry, box])
    return finite, missed


def function_misses(name, order):
    random = np.random.default_rng(order)
    centres = random.uniform(*RANGES.get(name, (-3, 3)), (1, 40))
    x, radii = variables(random, centres, order)
    model = Boxes().apply(name, x) + x * 0
    return misses(model, centres, radii, lambda point: functions.function(name).ball(point[0]), random)


@pytest.mark.parametrize("name", [*sorted(set(functions._FUNCTIONS) - {"step"}), "polygamma0", "polygamma2"])
@pytest.mark.parametrize("order", [1, 4])
def test_every_function_holds_arbs_values(name, order):
    finite, missed = function_misses(name, order)
    assert finite >= 30 and not missed


@pytest.mark.parametrize(
    "name", ["exp", "sigmoid", "tanh", "abs", "relu", "sign", "sin", "erf", "reciprocal"]
)
def test_wide_boxes_hold_too(name):
    random = np.random.default_rng(1)
    centres, radii = random.uniform(-9, 9, (1, 60)), random.uniform(0, 3, (1, 60)) ** 2
    x = Model.lines(centres[:, None], radii[:, None], Batch(1, 3, 60))
    finite, missed = misses(
        Boxes().apply(name, x) + x * 0, centres, radii, lambda p: functions.function(name).ball(p[0]), random
    )
    assert finite >= 20 and not missed


def test_the_exponential_is_as_accurate_as_its_proof_says():
    x = np.concatenate(
        [np.random.default_rng(0).uniform(-700, 709, 2000), (np.arange(-20, 20) + 0.5) * np.log(2)]
    )
    errors = [abs(arb(y) / arb(a).exp() - 1) for a, y in zip(x.tolist(), series.exponential(x).tolist())]
    assert all(error < 64 * series.UNIT for error in errors)
    assert abs(arb(series._LOG2_HIGH) + series._LOG2_LOW - arb(2).log()) < 2.0**-86


WEIGHTS = Constant(np.random.default_rng(0).normal(size=(3, 4)).round(3), "weights")
PROGRAMS = {
    "sums": lambda x: (x + x[0] - 0.1).sum() + sympy.Rational(1, 3) * x - sympy.pi,
    "products": lambda x: x * x[1] * (x + 0.3) * x[2] * x[0],
    "quotients": lambda x: x / (4 + x[0] * x[1]),
    "matrices": lambda x: (x @ WEIGHTS) @ (WEIGHTS.T @ x)[:, None].broadcast_to((4, 2)) + x @ x,
    "stacks": lambda x: ((x[:, None] * x)[None] @ WEIGHTS)[0, 1],
    "softmax": lambda x: softmax_of_rows(x @ WEIGHTS * 9),
}


def program_misses(name, order=3):
    """Of the value, and of a second derivative."""
    random, program = np.random.default_rng(2), PROGRAMS[name]
    centres = random.uniform(-1, 1, (3, 12))
    x, radii = variables(random, centres, order, widest=-0.5)

    def parts(arithmetic, point):
        jet = program(Jet.variables(arithmetic, 2, point))
        return arithmetic.rearrange(lambda *arrays: np.stack(arrays), jet.value, jet.derivative(0, 1))

    return misses(
        parts(Boxes(), x), centres, radii, lambda point: parts(Balls(), object_array(point, (3,))), random
    )


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("order", [1, 3])
def test_jets_of_models_hold_jets_of_balls(name, order):
    finite, missed = program_misses(name, order)
    assert finite >= 10 and not missed


def test_planted_faults_are_caught(monkeypatch):
    with monkeypatch.context() as patch:  # no rounding errors
        patch.setattr(taylor_model, "UNIT", 0.0)
        assert program_misses("products")[1] and program_misses("matrices")[1]
    with monkeypatch.context() as patch:  # no dropped terms
        patch.setattr(Model, "_grades", property(lambda self: np.zeros((2 * self.order, 1))))
        assert program_misses("products", order=1)[1]
    with monkeypatch.context() as patch:  # an exponential that is off in its thirteenth digit
        patch.setattr(series, "_EXP_COEFFICIENTS", [*series._EXP_COEFFICIENTS[:-1], 1 + 1e-12])
        assert function_misses("exp", 4)[1]


@pytest.mark.parametrize("operation", [operator.mul, operator.add, operator.truediv])
@pytest.mark.parametrize(("left", "right"), [(1e-200, 1e-200), (1e200, 1e200), (1e308, 1e308), (5e-324, 0.3)])
def test_underflow_is_enclosed_and_overflow_says_nothing(operation, left, right):
    x, y = (Model.lines(np.full((1, 1), c), np.full((1, 1), c / 8), Batch(1, 2, 1)) for c in (left, right))
    low, high = (end.item() for end in operation(x, y).interval())
    assert arb(low) <= operation(arb(left), arb(right)) <= arb(high) or (low, high) == (-np.inf, np.inf)


@pytest.mark.parametrize(("name", "centre"), [("sqrt", -2), ("log", 0.4), ("reciprocal", 0.2), ("asin", 0.7)])
def test_a_box_where_a_function_has_no_value_has_no_enclosure(name, centre):
    boxes, x = Boxes(), Model.lines(np.full((1, 1), centre * 1.0), np.full((1, 1), 0.5), Batch(1, 3, 1))
    lost = boxes.apply(name, x)
    for later in (lost * 0, *(boxes.apply(each, lost) for each in ("exp", "sin", "sign", "relu", "tanh"))):
        assert [end.item() for end in later.interval()] == [-np.inf, np.inf]


@pytest.mark.parametrize(("count", "order"), [(1, 4), (2, 1), (2, 4), (4, 2)])
def test_the_range_and_the_mean_of_a_polynomial(count, order):
    random, batch = np.random.default_rng(3), Batch(count, order, 50)
    model = Model(random.normal(size=(batch.monomials.count, 50)), np.full((1, 50), 1e-9), batch)

    def values(points):
        return np.prod(points[:, :, None] ** batch.monomials.powers, axis=1) @ model.coefficients

    above, point, reached = model.greatest()
    assert (values(np.clip(random.normal(size=(3000, count)), -1, 1)) <= above).all()
    assert (np.abs(point) <= 1).all() and np.allclose(np.diag(values(point.T)) - 1e-9, reached, atol=1e-12)
    nodes, weights = np.polynomial.legendre.leggauss(3)
    grid = np.array(list(np.ndindex((3,) * count)))
    assert np.allclose(np.prod(weights[grid] / 2, axis=1) @ values(nodes[grid]), model.mean()[0])
