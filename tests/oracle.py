"""Curvature by the textbook Christoffel formula in mpmath. It shares no code with the package."""

import itertools

import mpmath


def in_mpmath(expression, known):
    """A SymPy expression's value. ``known`` maps symbols to numbers, and collects subexpressions."""
    if expression not in known:
        arguments = [in_mpmath(argument, known) for argument in expression.args]
        name = type(expression).__name__
        if not arguments:
            known[expression] = expression._to_mpmath(mpmath.mp.prec, allow_ints=False)
        elif name in ("Add", "Mul"):
            known[expression] = (mpmath.fsum if name == "Add" else mpmath.fprod)(arguments)
        else:
            known[expression] = getattr(mpmath, {"Pow": "power", "Abs": "fabs"}.get(name, name))(*arguments)
    return known[expression]


def partial(function, axis, step):
    """A central difference: at high precision and with a tiny step, as good as the derivative."""

    def derivative(point):
        ahead, behind = ([x + s * step * (a == axis) for a, x in enumerate(point)] for s in (1, -1))
        return (function(ahead) - function(behind)) / (2 * step)

    return derivative


def curvature(metric, point, step):
    """The scalar curvature and R^a_bcd of a function from a point to an mpmath matrix."""
    axes = range(len(point))
    dg = [partial(metric, a, step)(point) for a in axes]
    ddg = {(a, b): partial(partial(metric, a, step), b, step)(point) for a in axes for b in axes if a <= b}
    return christoffel_formula(metric(point), dg, ddg)


def christoffel_formula(g, dg, ddg):
    """The same from a metric's first derivatives dg[a], and its second derivatives ddg[a, b] with a ≤ b."""
    axes, inverse = range(len(dg)), g**-1
    d_inverse = [-inverse * dg[a] * inverse for a in axes]

    def gamma(a, b, c, upper, first):
        return sum(upper[a, e] * (first[b][e, c] + first[c][e, b] - first[e][b, c]) for e in axes) / 2

    triples = list(itertools.product(axes, repeat=3))
    G = {abc: gamma(*abc, inverse, dg) for abc in triples}
    dG = {
        (d, *abc): gamma(*abc, d_inverse[d], dg)
        + gamma(*abc, inverse, [ddg[min(d, e), max(d, e)] for e in axes])
        for d in axes
        for abc in triples
    }
    riemann = {
        (a, b, c, d): dG[c, a, d, b] - dG[d, a, c, b]
        + sum(G[a, c, e] * G[e, d, b] - G[a, d, e] * G[e, c, b] for e in axes)
        for a, b, c, d in itertools.product(axes, repeat=4)
    }  # fmt: skip
    return sum(inverse[b, d] * riemann[a, b, a, d] for a, b, d in triples), riemann, g
