"""The table of what can be traced of NumPy and SciPy. A name that starts with a dot is a method."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy

from geomattn.errors import GeomattnError
from geomattn.program import contractions, operations
from geomattn.program.by_entries import by_entries
from geomattn.program.moves import broadcast, read_axes
from geomattn.program.operations import lifted
from geomattn.program.traced import Axes, Traced, find_traced

Rule = Callable[..., Any]

# NumPy's and SciPy's names for the functions of numeric/functions.py.
_FUNCTIONS = {name: name for name in ("exp", "expm1", "log", "log1p", "sqrt", "sign", "erf", "erfc", "gamma")}
_FUNCTIONS |= {name: name for name in ("sin", "cos", "sinh", "cosh", "tanh")}
_FUNCTIONS |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_FUNCTIONS |= {"fabs": "abs", "expit": "sigmoid", "psi": "polygamma0"}

# Options that change neither the values nor the shape.
_HARMLESS: dict[str, Sequence[object]] = {
    "dtype": (None, float, np.float64, np.dtype(float), "float64", "float", object),
    "optimize": (True, False, "greedy", "optimal"),
    "kind": (None, "quicksort", "mergesort", "heapsort", "stable"),
    "order": ("C",),
}


class _NoRuleError(GeomattnError):
    """A function, or an option of one, that the table lacks."""


def _stacked(arrays: Sequence[object], axis: int, kind: str) -> Traced:
    parts = lifted(*arrays)
    return parts[0].joined(kind, parts, axis)


def _concatenate(arrays: Sequence[object], axis: int | None = 0) -> Traced:
    parts = [x.reshape(-1) for x in lifted(*arrays)] if axis is None else arrays
    return _stacked(parts, axis or 0, "concatenate")


def _at_least(ndim: int, x: Traced) -> Traced:
    return x.reshape((1,) * (ndim - x.ndim) + x.shape)


def _hstack(arrays: Sequence[object]) -> Traced:
    parts = [_at_least(1, x) for x in lifted(*arrays)]
    return _concatenate(parts, min(1, parts[0].ndim - 1))


def _expand_dims(x: Traced, axis: Axes) -> Traced:
    ndim = x.ndim + np.size(axis)  # type: ignore[arg-type]
    new, sizes = read_axes(axis, ndim), iter(x.shape)
    return x.reshape([1 if a in new else next(sizes) for a in range(ndim)])


def _squeeze(x: Traced, axis: Axes = None) -> Traced:
    gone = [a for a in read_axes(axis, x.ndim) if axis is not None or x.shape[a] == 1]
    return x.reshape([size for a, size in enumerate(x.shape) if a not in gone])


def _split(function: Rule) -> Rule:
    def parts(x: Traced, sections: object, axis: int = 0) -> list[Traced]:
        runs = function(np.arange(x.shape[axis]), sections)
        lead = (slice(None),) * (axis % x.ndim)
        return [x[(*lead, slice(run[0], run[-1] + 1) if len(run) else slice(0))] for run in runs]

    return parts


def _picking(function: Rule) -> Rule:
    def rule(x: Traced, *more: object, **options: object) -> Traced:
        if find_traced([more, list(options.values())]) is not None:
            raise GeomattnError(
                f"in a map, what numpy.{function.__name__} picks cannot depend on the input. Use numpy.where."
            )
        return operations.rearranged(x, lambda a: function(a, *more, **options))

    return rule


def _pad(x: Traced, pad_width: Any, mode: Any = "constant") -> Traced:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise GeomattnError(
            f"in a map, numpy.pad does not take mode={mode!r}. Pad with zeros or with copies."
        )
    return operations.rearranged(x, lambda a: np.pad(a, pad_width, mode))


def _filled(x: Traced, fill_value: object, *, shape: object = None) -> Traced:
    fill = x.like(fill_value).truth() if x.is_boolean else _astype(x.like(fill_value), float)
    return fill.broadcast_to(x.shape if shape is None else shape).copy()


def _astype(x: Traced, dtype: object) -> Traced:
    if dtype in (bool, np.bool_, "bool"):
        return x.truth().copy()
    _without_harmless("astype", lambda: None, {"dtype": dtype})
    return Traced(x.tracer, x.unmasked.step, x.masked)


def _clip(
    x: object, a_min: object = None, a_max: object = None, *, min: object = None, max: object = None
) -> Traced:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    return operations.clip(lifted(x, *(end for end in (low, high) if isinstance(end, Traced)))[0], low, high)


def _sort_in_place(x: Traced, axis: int = -1) -> None:
    x[...] = operations.sort(x, axis)


def _fill_diagonal(x: Traced, val: object) -> None:
    x[(np.arange(min(x.shape)),) * x.ndim] = val


def _logaddexp(x: Traced, y: object) -> Traced:
    shape = broadcast(x.shape, x.like(y).shape)
    return _stacked([x.broadcast_to(shape), x.like(y).broadcast_to(shape)], -1, "stack").logsumexp(-1)


def _cross(a: Traced, b: Traced) -> Traced:
    if (a.shape[-1:], b.shape[-1:]) != ((3,), (3,)):
        raise GeomattnError(f"a cross product needs vectors of size 3, not shapes {a.shape} and {b.shape}.")
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def _diff(x: Traced, n: int = 1, axis: int = -1) -> Traced:
    rows = x.swapaxes(axis, -1)
    for _ in range(n):
        rows = (operator.ne if x.is_boolean else operator.sub)(rows[..., 1:], rows[..., :-1])
    return rows.swapaxes(axis, -1)


def _average(a: object, axis: int | None = None, weights: object = None) -> Traced:
    if weights is None:
        return operations.mean(lifted(a)[0], axis)
    x, shares = lifted(a, weights)
    if shares.shape == x.shape:
        return operations.total(x * shares, axis) / operations.total(shares, axis)
    return contractions.tensordot(shares / shares.sum(), x, (0, axis))


def _scipy_logsumexp(a: Traced, axis: Axes = None, b: object = None, keepdims: bool = False) -> Traced:
    if b is None:
        return operations.logsumexp(a, axis, keepdims=keepdims)
    return operations.total(a.apply("exp") * b, axis, keepdims=keepdims).apply("log")


def _of_two(function: Callable[..., Traced]) -> Rule:
    @functools.wraps(function)
    def rule(left: object, right: object, *more: object, **options: object) -> Traced:
        return function(*lifted(left, right), *more, **options)

    return rule


# These are methods too. NumPy also calls such as `exp` on the entries of an array of objects.
_METHODS: dict[str, Rule] = {
    **{name: functools.partial(Traced.apply, name=ours) for name, ours in _FUNCTIONS.items()},
    "sum": operations.total,
    "mean": operations.mean,
    "var": operations.variance,
    "std": functools.wraps(operations.variance)(lambda *x, **y: operations.variance(*x, **y).apply("sqrt")),
    "max": operations.largest,
    "min": operations.smallest,
    "prod": functools.wraps(operations.product)(lambda *x, **y: _astype(operations.product(*x, **y), float)),
    "cumsum": operations.cumsum,
    "clip": _clip,
    "dot": _of_two(contractions.dot),
    "ravel": lambda x: x.reshape(-1).taken_from(x, np.ravel),
    "squeeze": _squeeze,
    "astype": _astype,
    "trace": lambda x, offset=0, axis1=0, axis2=1: x.diagonal(offset, axis1, axis2).sum(-1),
    "any": lambda x, axis=None, *, keepdims=False: x.where(1, 0).sum(axis, keepdims=keepdims) > 0.5,
    "all": lambda x, axis=None, *, keepdims=False: ~(~x).any(axis, keepdims=keepdims),
    **{function.__name__: _picking(function) for function in (np.diagonal, np.repeat, np.take)},
}

_OTHERS: dict[str, Rule] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "matmul": operator.matmul,
    "power": operator.pow,
    "float_power": operator.pow,
    "negative": operator.neg,
    "positive": operator.pos,
    "absolute": operator.abs,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    **dict.fromkeys(("logical_and", "bitwise_and"), operator.and_),
    **dict.fromkeys(("logical_or", "bitwise_or"), operator.or_),
    **dict.fromkeys(("logical_not", "invert"), operator.invert),
    "square": lambda x: _astype(x * x, float),
    "reciprocal": lambda x: 1 / x,
    "tan": lambda x: x.apply("sin") / x.apply("cos"),
    "exp2": lambda x: 2**x,
    "log2": lambda x: x.apply("log") / sympy.log(2),
    "log10": lambda x: x.apply("log") / sympy.log(10),
    "hypot": lambda x, y: (x * x + x.like(y) ** 2).apply("sqrt"),
    "logaddexp": _logaddexp,
    "heaviside": lambda x, at_zero: (x == 0).where(at_zero, _astype(x > 0, float)),
    "maximum": Traced.maximum,
    "minimum": operations.minimum,
    "amax": operations.largest,
    "amin": operations.smallest,
    "where": lambda condition, x, y: Traced.where(*lifted(condition, x, y)),
    "sort": operations.sort,
    "diff": _diff,
    "average": _average,
    "einsum": lambda subscripts, *operands: contractions.einsum(subscripts, lifted(*operands)),
    "tensordot": _of_two(contractions.tensordot),
    "inner": _of_two(lambda a, b: contractions.tensordot(a, b, (-1, -1) if a.ndim and b.ndim else 0)),
    "outer": _of_two(lambda a, b: a.reshape(-1, 1) * b.reshape(-1)),
    "vdot": _of_two(lambda a, b: a.reshape(-1) @ b.reshape(-1)),
    "vecdot": _of_two(
        lambda a, b, *, axis=-1: contractions.einsum(
            "...i,...i", [operations.moveaxis(x, axis, -1) for x in (a, b)]
        )
    ),
    "cross": _of_two(_cross),
    "linalg.norm": operations.norm,
    "linalg.solve": _of_two(contractions.solve),
    "linalg.inv": contractions.inverse,
    "linalg.det": lambda a: contractions.adjugate_and_determinant(a)[1],
    "stack": lambda arrays, axis=0: _stacked(arrays, axis, "stack"),
    "concatenate": _concatenate,
    "hstack": _hstack,
    "vstack": lambda arrays: _concatenate([_at_least(2, x) for x in lifted(*arrays)]),
    "column_stack": lambda arrays: _concatenate(
        [x if x.ndim > 1 else x.reshape(-1, 1) for x in lifted(*arrays)], 1
    ),
    "append": lambda arr, values, axis=None: _concatenate([arr, values], axis),
    "split": _split(np.split),
    "array_split": _split(np.array_split),
    "reshape": lambda a, shape: a.reshape(shape),
    "transpose": lambda a, axes=None: a.transpose(axes),
    "swapaxes": lambda a, axis1, axis2: a.swapaxes(axis1, axis2),
    "moveaxis": operations.moveaxis,
    "expand_dims": _expand_dims,
    "broadcast_to": Traced.broadcast_to,
    "atleast_1d": functools.partial(_at_least, 1),
    "atleast_2d": functools.partial(_at_least, 2),
    "pad": _pad,
    **{f.__name__: _picking(f) for f in (np.diag, np.triu, np.tril, np.tile, np.roll, np.flip, np.delete)},
    "take_along_axis": _picking(np.take_along_axis),
    "fill_diagonal": _fill_diagonal,
    "copy": Traced.copy,
    "full_like": _filled,
    **dict.fromkeys(("zeros_like", "empty_like"), functools.partial(_filled, fill_value=0)),
    "ones_like": functools.partial(_filled, fill_value=1),
    "shape": operator.attrgetter("shape"),
    "ndim": operator.attrgetter("ndim"),
    "size": lambda a, axis=None: a.size if axis is None else a.shape[axis],
    ".flatten": lambda x: x.reshape(-1).copy(),
    ".item": lambda x: _astype(x.reshape(()), float),
    ".sort": _sort_in_place,
    ".tolist": lambda x: [row.tolist() for row in x] if x.ndim else x,
    # SciPy
    "ndtr": operations.normal_cdf,
    "log_expit": lambda x: -(-x).apply("softplus"),
    "logit": lambda x: (x / (1 - x)).apply("log"),
    "softmax": lambda x, axis=None: operations.softmax(x, axis),
    "log_softmax": lambda x, axis=None: x - operations.logsumexp(x, axis, keepdims=True),
    "logsumexp": _scipy_logsumexp,
    "softplus": lambda x: x.apply("softplus"),
}


def _without_harmless(name: str, rule: Rule, options: dict[str, Any]) -> dict[str, Any]:
    """The options that the rule must see. One that it cannot honour is refused."""
    kept = {
        key: x
        for key, x in options.items()
        if not any(x is y or str(x) == str(y) for y in _HARMLESS.get(key, ()))
    }
    parameters = inspect.signature(rule).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in kept.keys() - parameters.keys():
            spelling = {"dim": "axis", "keepdim": "keepdims"}.get(key)
            remedy = f"Write {spelling}=, as in NumPy" if spelling else "Leave it out"
            raise _NoRuleError(f"in a map, {name} does not take {key}={kept[key]!r:.40}. {remedy}.")
    return kept


def _checked(name: str, rule: Rule) -> Rule:
    @functools.wraps(rule)
    def call(*arguments: object, **options: Any) -> Any:
        (out,) = options.pop("out") if isinstance(options.get("out"), tuple) else [options.pop("out", None)]
        if options.get("dtype") is not None:
            arguments = tuple(_astype(x, float) if isinstance(x, Traced) else x for x in arguments)
        result = rule(*arguments, **(options and _without_harmless(name, rule, options)))
        if out is None:
            return result
        if not (isinstance(out, Traced) or out.dtype == object):
            result.refuse_conversion()
        out[...] = result
        return out

    return call


def _in_numpy(name: str, function: Rule | None, arguments: Sequence[object], options: dict[str, Any]) -> Any:
    """``function`` is None for a ufunc."""
    try:
        if name not in RULES:
            raise _NoRuleError(
                f"a map cannot use numpy.{name}. Write it with the operations in the manual's table of what "
                "can be traced, such as arithmetic, @, numpy.where and geomattn.ops."
            )
        return RULES[name](*arguments, **options)
    except _NoRuleError:
        if function is None or (result := by_entries(function, arguments, options)) is None:
            raise
        return result


RULES = {name: _checked(name, rule) for name, rule in (_METHODS | _OTHERS).items()}
Traced.in_numpy = _in_numpy
for _name in [*_METHODS, *(name for name in _OTHERS if name.startswith("."))]:
    setattr(Traced, _name.lstrip("."), RULES[_name])
