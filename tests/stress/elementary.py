"""The oracle's functions, on Taylor polynomials and arrays of them. Each raises Undefined off its domain."""

import functools
import math
import operator

import mpmath
import numpy as np

from tests.stress.taylor import Undefined, lifted, number, variables

MAX_EXPONENT = 2500
_LARGEST_GAMMA_ARGUMENT = 200


class Trace:
    """What an evaluation met: the sign at each kink and edge, and the largest exponent.

    The signs name the piece that a point lies in. The exponent tells how many digits a sum may have lost.
    """

    signs: list
    largest_exponent: float
    keeps_to_domain: bool

    @classmethod
    def start(cls, keeps_to_domain=True):
        cls.signs, cls.largest_exponent, cls.keeps_to_domain = [], 0, keeps_to_domain


Trace.start()


def _side(x):
    Trace.signs.append(int(mpmath.sign(x.value)))
    return Trace.signs[-1]


def _note_exponent(size):
    Trace.largest_exponent = max(Trace.largest_exponent, abs(float(size)))
    if Trace.largest_exponent > MAX_EXPONENT:
        raise OverflowError("the oracle would need too many digits")


def is_inside(margin):
    """Whether a margin is positive, and not zero as on the edge of a domain. It may not be negative."""
    if (side := _side(lifted(margin))) < 0:
        raise Undefined
    return bool(side)


def _entrywise(function):
    return np.frompyfunc(lambda *xs: function(*map(lifted, xs)), function.__code__.co_argcount, 1)


def _integral(x, value, slope):
    """The function with this value at x, and this derivative."""
    series = functools.cache(lambda: slope(variables([x.value], x.degree - 1)[0]).terms)
    return x.composed(lambda k: series().get((0,) * (k - 1), number(0)) / k if k else value)


@_entrywise
def exp(x):
    _note_exponent(x.value)
    value = mpmath.exp(x.value)
    return x.composed(lambda k: value / math.factorial(k))


@_entrywise
def log(x):
    if x.value <= 0:
        raise Undefined
    return x.composed(lambda k: -((-x.value) ** -k) / k if k else mpmath.log(x.value))


def _wave(x, quarter_turns):
    cosine, sine = mpmath.cos_sin(x.value)
    return x.composed(lambda k: (sine, cosine, -sine, -cosine)[(k + quarter_turns) % 4] / math.factorial(k))


@_entrywise
def power(base, exponent):
    is_whole = mpmath.isint(exponent.value)
    if exponent.degree == math.inf and is_whole:
        return base ** int(exponent.value)
    side = _side(base)
    if side > 0:
        return base**exponent.value if exponent.degree == math.inf else exp(log(base) * exponent)
    if side == 0 and exponent.value > 0:
        return base * 0
    if not is_whole:
        raise Undefined
    Trace.signs.append(0)  # The least move of the exponent would leave the domain.
    return base ** int(exponent.value)


@_entrywise
def asin(x):
    if not is_inside(1 - x * x):
        return lifted(mpmath.pi / 2 * mpmath.sign(x.value))
    return _integral(x, mpmath.asin(x.value), lambda t: (1 - t * t) ** -0.5)


@_entrywise
def acosh(x):
    return _integral(x, mpmath.acosh(x.value), lambda t: (t * t - 1) ** -0.5) if is_inside(x - 1) else x * 0


@_entrywise
def erf(x):
    _note_exponent(x.value**2)
    return _integral(x, mpmath.erf(x.value), lambda t: exp(-t * t) * (2 / mpmath.sqrt(mpmath.pi)))


def _check_gamma_argument(x):
    if abs(x.value) > _LARGEST_GAMMA_ARGUMENT:
        raise OverflowError("the oracle would need too many digits")
    if x.value < 0.5 and not (x - mpmath.nint(x.value)).value:
        raise Undefined


@_entrywise
def polygamma(order, x):
    _check_gamma_argument(x)
    return x.composed(lambda k: mpmath.psi(int(order.value) + k, x.value) / math.factorial(k))


@_entrywise
def gamma(x):
    _check_gamma_argument(x)
    value = mpmath.gamma(x.value)
    _note_exponent(mpmath.log(abs(value)))
    return (
        exp(x.composed(lambda k: mpmath.psi(k - 1, x.value) / math.factorial(k) if k else number(0))) * value
    )


@_entrywise
def loggamma(x):
    if x.value <= 0:
        raise Undefined
    return log(gamma(x))


sin = _entrywise(lambda x: _wave(x, 0))
cos = _entrywise(lambda x: _wave(x, 1))
atan = _entrywise(lambda x: _integral(x, mpmath.atan(x.value), lambda t: 1 / (1 + t * t)))
asinh = _entrywise(lambda x: _integral(x, mpmath.asinh(x.value), lambda t: (1 + t * t) ** -0.5))
sign = _entrywise(lambda x: x * 0 + _side(x))
absolute = _entrywise(lambda x: x * _side(x))
relu = _entrywise(lambda x: x * int(_side(x) > 0))
_larger = _entrywise(lambda x, y: x if _side(x - y) > 0 else y)


def sqrt(x):
    return power(x, 0.5)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def tanh(x):
    return 2 * sigmoid(2 * x) - 1


def softplus(x):
    return log(1 + exp(x))


def softmax(logits):
    powers = exp(np.array(logits) - max(lifted(x).value for x in logits))
    return powers * (1 / powers.sum())


def choose(gap, chosen, other):
    """The branches are functions, as only one need have a value."""
    return (chosen if _side(lifted(gap)) > 0 else other)() + gap * 0


def _sorted(xs):
    return np.array(sorted(xs, key=functools.cmp_to_key(lambda x, y: _side(lifted(x - y)))))


def _sparsemax(logits):
    falling = _sorted(logits)[::-1]
    thresholds = [(falling[:count].sum() - 1) / count for count in range(1, len(logits) + 1)]
    return relu(logits - [t for t, x in zip(thresholds, falling) if lifted(x - t).value > 0][-1])


def _variance(x):
    return (x - x.sum() / len(x)) @ (x - x.sum() / len(x)) / len(x)


def _rms_norm(x, eps=1e-6):
    return x / sqrt(x @ x / len(x) + eps)


# The rest are written with those above, so the same lines serve for SymPy.
def compounds(f):
    def sigmoid(x):
        return 1 / (1 + f["exp"](-x))

    def ndtr(x):
        return (1 + f["erf"](x / f["sqrt"](2))) / 2

    return {
        "square": lambda x: x * x,
        "rsqrt": lambda x: 1 / f["sqrt"](x),
        "logit": lambda x: f["log"](x / (1 - x)),
        "logsigmoid": lambda x: f["log"](sigmoid(x)),
        "logaddexp": lambda x, y: f["log"](f["exp"](x) + f["exp"](y)),
        "ndtr": ndtr,
        "log_ndtr": lambda x: f["log"](ndtr(x)),
        "betaln": lambda x, y: f["loggamma"](x) + f["loggamma"](y) - f["loggamma"](x + y),
        "expm1": lambda x: f["exp"](x) - 1,
        "log1p": lambda x: f["log"](1 + x),
        "log2": lambda x: f["log"](x) / f["log"](2),
        "log10": lambda x: f["log"](x) / f["log"](10),
        "erfc": lambda x: 1 - f["erf"](x),
        "sigmoid": sigmoid,
        "softplus": lambda x: f["log"](1 + f["exp"](x)),
        "silu": lambda x: x * sigmoid(x),
        "gelu": lambda x: x * ndtr(x),
        "digamma": lambda x: f["polygamma"](0, x),
        "trigamma": lambda x: f["polygamma"](1, x),
    }


FUNCTIONS = {
    "exp": exp, "log": log, "sqrt": sqrt, "power": power, "sin": sin, "cos": cos, "tanh": tanh, "asin": asin,
    "atan": atan, "asinh": asinh, "acosh": acosh, "erf": erf, "gamma": gamma, "loggamma": loggamma,
    "polygamma": polygamma, "sign": sign, "abs": absolute, "relu": relu, "softmax": softmax,
    "tan": lambda x: sin(x) / cos(x),
    "cot": lambda x: cos(x) / sin(x),
    "sec": lambda x: 1 / cos(x),
    "csc": lambda x: 1 / sin(x),
    "sinh": lambda x: (exp(x) - exp(-x)) / 2,
    "cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "coth": lambda x: 1 / tanh(x),
    "sech": lambda x: 2 / (exp(x) + exp(-x)),
    "csch": lambda x: 2 / (exp(x) - exp(-x)),
    "acos": lambda x: -asin(x) + mpmath.pi / 2,
    "atanh": lambda x: log((1 + x) / (1 - x)) / 2,
    "beta": lambda x, y: gamma(x) * gamma(y) / gamma(x + y),
    "binomial": lambda n, k: gamma(n + 1) / gamma(k + 1) / gamma(n - k + 1),
    "factorial": lambda x: gamma(x + 1),
    "max": lambda *xs: functools.reduce(_larger, xs),
    "min": lambda *xs: -functools.reduce(_larger, (-x for x in xs)),
    "rms_norm": _rms_norm,
    "layer_norm": lambda x: _rms_norm(x - x.sum() / len(x), 1e-5),
    "by_hand": softmax, "sparsemax": _sparsemax, "sort": _sorted, "var": _variance, "dot": operator.matmul,
    "std": lambda x: sqrt(_variance(x)),
    "largest": lambda x: functools.reduce(_larger, x),
    "clip": lambda x, low, high: -_larger(-_larger(x, low), -high),
    "elu": lambda x: choose(x, lambda: x, lambda: exp(x) - 1),
    "logsumexp": lambda x: log(exp(x).sum()),
    "array": np.array,
    "stack": np.array,
    "concatenate": np.concatenate,
    "sum": np.sum, "negative": operator.neg, "positive": lambda x: x, "add": operator.add,
    "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "matmul": operator.matmul,
    "mean": lambda x: x.sum() / len(x),
}  # fmt: skip
FUNCTIONS |= compounds(FUNCTIONS)
