"""Cases from the grammar. Each is a line of Python that builds the manifold, and formulas for the oracle."""

import ast
import re
from functools import lru_cache, partial

import numpy as np

import geomattn as ga
from tests.oracle import inverse, minors
from tests.stress.case import Case, tangents
from tests.stress.elementary import Trace, is_inside
from tests.stress.grammar import Grammar
from tests.stress.notation import InOracle, InOracleIfUsed, as_function, in_sympy
from tests.stress.taylor import Undefined, lifted
from tests.stress.truth import NoDistribution


class Regated(ga.Head):
    """A user's subclass, for which the bounds of a head do not hold."""

    def __call__(self, query):
        return super().__call__(query) * ga.ops.sigmoid(query @ np.array([[1, 0, 1], [0, 1, -1]]))


def build(source):
    return eval(source, {"ga": ga, "in_sympy": in_sympy, "as_function": as_function, "Regated": Regated})


def _tidied(formulas):
    """Without the brackets that the grammar puts around everything."""
    if isinstance(formulas, str):
        return ast.unparse(ast.parse(formulas.replace("^", "**"))).replace(" ** ", "^").replace(" * ", "*")
    return [_tidied(entry) for entry in formulas]


def _listed(formulas):
    return formulas if isinstance(formulas, str) else f"[{', '.join(map(_listed, formulas))}]"


def _given(grammar, formulas):
    """The formulas as the package gets them."""
    formulas = _tidied(formulas)
    if grammar.form == "python":
        return f"as_function({_listed(formulas)!r}, {' '.join(grammar.coordinates)!r})"
    if grammar.form == "sympy":
        return f"in_sympy({_listed(formulas)!r}{', real=True' * grammar.is_real})"
    return repr(formulas)


def _call(function, first, grammar, **options):
    named = "".join(f", {name}={value}" for name, value in options.items() if value)
    return f"{function}({first}, {' '.join(grammar.coordinates)!r}{named})"


def _domain(grammar, share=0.15):
    if not grammar.chance(share):
        return {}
    first, last = grammar.coordinates[0], grammar.coordinates[-1]
    ends = grammar.pick((0, None), (0, None), (None, 0), (-1, 1), (1, None), ("1/2", 3), (0, "pi"))
    return {grammar.x(): ends} if grammar.chance(0.85) else {first: (last, None)}


@lru_cache(maxsize=64)
def _after_sympy(text):
    """A choice stays as it was written: the oracle does not read SymPy's conditions."""
    return text if "where(" in text else str(in_sympy(text, real=True))


class _Place:
    """Reads formulas at Taylor coordinates, which must lie in the domain."""

    def __init__(self, grammar, domain, x, values, rewrites):
        self.x, self._values, self._rewrites = x, values, rewrites
        reader = InOracleIfUsed if rewrites else InOracle
        self._grammar, self._reading = grammar, reader(values | dict(zip(grammar.coordinates, x)))
        for name, ends in domain.items():
            for side, end in zip((1, -1), ends):
                if end is not None and Trace.keeps_to_domain:
                    is_inside((self._reading(name) - self._reading(str(end))) * side)

    def __call__(self, formulas):
        text = _listed(formulas)
        zeros = [name for name, value in self._values.items() if value == 0 and self._rewrites]
        for name in zeros:  # a factor or an exponent of zero takes its whole term away
            text = re.sub(rf"\b{name}\b", "(0)", text)
        rewrites = zeros or (self._rewrites and self._grammar.form in ("text", "sympy"))
        return np.array(self._reading(_after_sympy(text) if rewrites else text)) + 0 * self.x[0]

    def moved(self, grammar, domain, x):
        return _Place(grammar, domain, x, self._values, self._rewrites)


def _case(grammar, source, domain, metric_at, **facts):
    def metric(x, rewrites=False, **values):
        return metric_at(_Place(grammar, domain, x, values, rewrites))

    return Case(
        partial(build, source), metric, len(grammar.coordinates), values=grammar.values, source=source,
        metric_in_sympy=partial(metric, rewrites=True),
        **{"reach": 20, "digits": 50, "largest_exponent": 60} | facts,
    )  # fmt: skip


def _induced(mean, dimension):
    moves = tangents(mean, dimension)
    return moves @ moves.T, mean


def _map_case(grammar, formulas, given=None, **facts):
    domain, n = _domain(grammar), len(grammar.coordinates)
    source = _call("ga.output_manifold", given or _given(grammar, formulas), grammar, domain=domain)
    return _case(grammar, source, domain, lambda read: _induced(read(formulas), n), **facts)


def surface(random):
    grammar = Grammar(random, "u v")
    shapes = (
        ["u", "v", "{term}"], ["u", "v", "{term}"], ["u", "v", "{term}"], ["u", "v", "{piece} + {piece}"],
        ["u", "{piece} + v", "{polynomial}"], ["{piece}", "{piece} + v"],
        ["u", "v", "{piece}", "{polynomial}"],
    )  # fmt: skip
    return _map_case(grammar, [grammar.one_of(entry) for entry in grammar.pick(*shapes)])


def solid(random):
    grammar = Grammar(random, "u v w")
    return _map_case(grammar, ["u", "v", "w", grammar.one_of("{piece} + {polynomial}", "{x}*{piece}")])


def four_dimensions(random):
    """Here the Weyl tensor is not zero, and the scalar and sectional curvatures have their own formulas."""
    grammar = _without_python(random, "u v w t")
    if grammar.chance(0.5):
        return _map_case(grammar, [*"uvwt", grammar.one_of("u*v + w^2 + {piece}")])
    lengths = [grammar.pick("1", "-1"), "1 + u^2", grammar.size(), "1"]
    return _metric_case(grammar, [[lengths[a] if a == b else "0" for b in range(4)] for a in range(4)])


def powers(random):
    grammar = Grammar(random, "u v")
    height = grammar.one_of("{power} + {polynomial}", "{power} + {power}", "{x}*{power}")
    return _map_case(grammar, ["u", "v", height])


def kinks(random):
    grammar = Grammar(random, "u v")
    height = grammar.one_of("{kinked} + u*v", "{kinked} + u^2 + v^2", "{kinked}", "{kinked} + {polynomial}")
    return _map_case(grammar, ["u", grammar.one_of("v", "v", "v", "v + {kink}"), height])


def pieces(random):
    """The rank, or the curvature, differs from one side of a kink to the other."""
    grammar = Grammar(random, "u v w")
    cut = grammar.one_of("relu({affine})", "relu(w)", "relu(w - 3)", "relu(-w)^2", "{kink}")
    moved = grammar.one_of("u + w", "sigmoid(u) + w", "u + relu(w)", "relu(u) + w")
    shapes = (
        ["u", "v", f"u*v + {cut}"], ["u", "v", f"u*v*{cut}"], ["u", "v", cut, "u^2"], ["u", cut, "v", "u*v"],
        [moved, "v", f"relu({moved} - 2)^2*v^2"], ["relu(u)", "relu(v)", "relu(w)", "relu(u + v + w)^2"],
        ["relu(u) + relu(-u)*w", "v", "relu(-u)*w*v"],
    )  # fmt: skip
    return _map_case(grammar, grammar.pick(*shapes))


def _in_terms_of(formulas, **meanings):
    return [re.sub(r"\b[ST]\b", lambda name: f"({meanings[name[0]]})", formula) for formula in formulas]


def rank_deficient(random):
    grammar = Grammar(random, "S T")
    shape = ["S", "T", grammar.term()]
    grammar.coordinates = ["u", "v", "w"]
    s, t = grammar.pick(("u + w", "v"), ("u", "v - 2*w"), ("u*w", "v"), ("w", "u"), ("exp(u) + w", "v"))
    if grammar.chance(0.15):
        grammar.coordinates, s, t = ["u", "v"], "u + v", "(u + v)^2"
    return _map_case(grammar, _in_terms_of(shape, S=s, T=t))


def cylinder(random):
    """Flat, which only the exact engine can prove."""
    grammar = Grammar(random, "S")
    profile = grammar.piece()
    grammar.coordinates = ["u", "v"]
    shape = grammar.pick(["S", profile, "T"], ["T*S", f"T*{profile}", "T"])
    s, t = grammar.pick(("u", "v"), ("u + v", "v"), ("u", "v + u^2"), ("u - v", "u + v"))
    return _map_case(grammar, _in_terms_of(shape, S=s, T=t), is_flat=True)


def small_head(random):
    """Small enough for a closed form, with logarithms in its gate's bias or among its keys."""
    grammar = Grammar(random, "u v", form="head")
    keys, values = [[0, 0], [1, 0], [0, 1]], random.integers(-1, 3, size=(3, grammar.pick(2, 3, 3))).tolist()
    style = grammar.pick("gate", "gate", "gate", "keys", "keys", "relu", "subclass")
    if style == "keys" or grammar.chance(0.2):
        keys[grammar.pick(1, 2)][grammar.pick(0, 1)] = grammar.one_of("{logarithm}", "{number}", "{number}")
    if style == "keys":
        keys, values = [*keys, [grammar.pick(1, -1, 2), 1]], [*values, [1] * len(values[0])]
    if style == "subclass":
        values = [[1, 0, 2], [0, 1, 1], [2, 1, grammar.pick(0, 1, 3)]]
    logits, mix = (f"np.array({_listed(np.array(rows, dtype=str).tolist())})" for rows in (keys, values))
    logits += " @ stack([u, v])"
    if style == "relu":
        grammar.form = "python"
        return _map_case(grammar, f"relu({logits})^2 @ {mix}")
    formula, options = f"softmax({logits}) @ {mix}", ""
    if style == "gate":
        row, bias = (
            grammar.pick([1, -1], [1, 0], [0, 2], [1, 1]),
            grammar.one_of("{logarithm}", "{logarithm}", "{number}"),
        )
        formula += f" * sigmoid({row[0]}*u + {row[1]}*v + {bias})"
        options = f", gate={[row]}, gate_bias={bias!r}"
    elif style == "subclass":
        formula += " * sigmoid(stack([u, v, u - v]))"
    head = f"{'Regated' if style == 'subclass' else 'ga.Head'}({keys}, {values}, scale=1{options})"
    return _map_case(grammar, formula, head)


def _matrix(grammar):
    shapes = {
        2: ([["1", "0"], ["0", "{size}"]], [["{size}", "0"], ["0", "{positive}"]],
            [["2", "{x}"], ["", "{size}"]], [["-1", "0"], ["0", "{size}"]],
            [["1", "0"], ["0", "2 + {kinked}"]]),
        3: ([["1", "0", "0"], ["0", "{size}", "0"], ["0", "0", "{positive}"]],
            [["2", "1", "0"], ["", "1 + {x}^2", "0"], ["0", "0", "{size}"]]),
    }  # fmt: skip
    rows = [
        [grammar.one_of(entry) for entry in row] for row in grammar.pick(*shapes[len(grammar.coordinates)])
    ]
    return [[rows[min(a, b)][max(a, b)] for b in range(len(rows))] for a in range(len(rows))]


def _metric_case(grammar, rows, **facts):
    domain = _domain(grammar)
    source = _call("ga.Manifold", _given(grammar, rows), grammar, domain=domain)
    return _case(grammar, source, domain, lambda read: (g := read(rows), g.flat), order=0, outputs=0, **facts)


def _without_python(random, coordinates):
    return Grammar(random, coordinates, form="text" if random.random() < 0.7 else "sympy")


def metric(random):
    grammar = _without_python(random, "u v w" if random.random() < 0.15 else "u v")
    return _metric_case(grammar, _matrix(grammar))


def faint(random):
    """A flat metric but for a bump, whose curvature at a far point is too small for a float."""
    grammar = _without_python(random, "u v")
    plain, bump = (
        grammar.pick("1", "u^2", "(u + 1)^2"),
        grammar.pick("exp(-u^2)", "exp(-u^2 - v)", "sech(u^2)"),
    )
    rows = [["1", "0"], ["0", f"{plain}*(1 + {bump})"]]
    return _metric_case(grammar, rows, reach=120, largest_exponent=1700)


def _gaussian(mean, covariance, dimension):
    size = len(mean)
    matrix = covariance if covariance.ndim == 2 else np.eye(size, dtype=int).astype(object) * covariance
    minor = minors(lambda i, j: matrix[i, j])
    if any(lifted(minor(*[tuple(range(k + 1))] * 2)).value <= 0 for k in range(size)):
        raise Undefined
    entry = inverse(size, minor)
    precision = np.array([[entry(*sorted((i, j))) for j in range(size)] for i in range(size)])
    moves = tangents(mean, dimension)
    spreads = [precision @ slope.reshape(size, size) for slope in tangents(matrix.ravel(), dimension)]
    traces = np.array([[(left * right.T).sum() / 2 for right in spreads] for left in spreads])
    return moves @ precision @ moves.T + traces, [*mean, *matrix.flat]


def covariance(random):
    grammar = Grammar(random, "u v")
    style = grammar.pick("constant", "parameter", "varying", "varying")
    if style == "varying":
        mean = grammar.pick(["u"], ["u", "v"], ["u + v"], ["u", "v"])
        spread = grammar.pick(["{size}"] + ["1"] * (len(mean) - 1), ["{positive}"] * len(mean))
        spread = [["{size}", "1/2"], ["1/2", "1"]] if len(mean) == 2 and grammar.chance(0.3) else spread
    else:
        mean = ["u", "v", grammar.term()]
        entry = grammar.parameter("c", 2, "1/2", 3, 1, -1, 0) if style == "parameter" else None
        entry = entry or grammar.pick("2", "1/3", "sqrt(2)", "log(3)", "exp(1)")
        spread = grammar.pick(
            [entry] * 3, ["1", "2", entry], [["2", "0", "1"], ["0", "1", "0"], ["1", "0", entry]]
        )
    spread = np.vectorize(grammar.one_of, otypes=[object])(spread).tolist()
    given = repr(spread) if grammar.form == "python" and style != "varying" else _given(grammar, spread)
    domain = _domain(grammar)

    def metric_at(read):
        output = read(mean)
        try:
            return _gaussian(output, read(spread), 2)
        except Undefined:
            raise NoDistribution from None

    source = _call("ga.output_manifold", _given(grammar, mean), grammar, covariance=given, domain=domain)
    return _case(grammar, source, domain, metric_at, outputs=len(mean), covariance_varies=style == "varying")


def log_partition(random):
    grammar = _without_python(random, "u v")
    convex = (
        "log(2 + exp({affine}))", "log(1 + exp(u) + 3*exp(v))", "exp({affine})", "cosh({affine})",
        "softplus({x} + {logarithm})", "sqrt(1 + {affine}^2)", "{affine}^4", "-log({x})", "loggamma({x})",
    )  # fmt: skip
    formula, domain = (
        grammar.one_of("u^2 + v^2", "log(2 + exp(u)) + exp(v)") + " + " + grammar.one_of(*convex),
        {},
    )
    if grammar.chance(0.5):
        formula, domain = grammar.one_of("4*u^2 + 4*v^2 + {piece}/16"), dict.fromkeys("uv", ("1/4", "3/4"))

    def metric_at(read):
        potential = read([formula])
        hessian = tangents(tangents(potential, 2).ravel(), 2)
        if hessian[0, 0].value < 0 or (hessian[0, 0] * hessian[1, 1] - hessian[0, 1] ** 2).value < 0:
            raise NoDistribution
        return hessian, potential

    source = _call("ga.fisher_rao", _given(grammar, formula), grammar, log_partition=True, domain=domain)
    return _case(grammar, source, domain, metric_at, order=2, outputs=0)


def pullback(random):
    base, is_map = _without_python(random, "x y"), random.random() < 0.5
    formulas = ["x", "y", base.one_of("{term}", "{kinked}")] if is_map else [["1", "0"], ["0", base.size()]]
    base_domain = _domain(base, 0.5)
    grammar = Grammar(random, "u v", form=base.pick(base.form, base.form, "python"))
    grammar.values, grammar.is_real = base.values, base.is_real
    charts = (
        ["u", "v"],
        ["v", "u"],
        ["-u", "v"],
        ["u + v", "v"],
        ["u*v", "v"],
        ["u", "v + {piece}"],
        ["u^2", "v"],
    )
    chart, domain = [grammar.one_of(entry) for entry in grammar.pick(*charts)], _domain(grammar)

    def metric_at(read):
        image = read(chart)
        there = read.moved(base, base_domain, image)(formulas)
        if is_map:
            return _induced(there, 2)
        moves = tangents(image, 2)
        return moves @ there @ moves.T, image

    first = _call(
        "ga.output_manifold" if is_map else "ga.Manifold", _given(base, formulas), base, domain=base_domain
    )
    source = _call(f"{first}.pullback", _given(grammar, chart), grammar, domain=domain)
    return _case(grammar, source, domain, metric_at, outputs=3 * is_map)
