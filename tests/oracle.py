"""Curvature by the textbook Christoffel formula in mpmath. It shares no code with the package."""

import itertools
from functools import cache

import mpmath

# SymPy's functions that mpmath spells in another way.
_SPELLINGS = {
    "Add": lambda *terms: mpmath.fsum(terms),
    "Mul": lambda *factors: mpmath.fprod(factors),
    "Pow": mpmath.power,
    "Abs": mpmath.fabs,
    "Max": max,
    "Min": min,
    "Heaviside": lambda x, at_zero=0.5: mpmath.mpf(x > 0 if x else at_zero),
    "polygamma": lambda order, x: mpmath.psi(int(order), x),
    "Sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "SoftmaxWeight": lambda i, *logits: 1 / mpmath.fsum(mpmath.exp(x - logits[int(i)]) for x in logits),
}


def in_mpmath(expression, known):
    """A SymPy expression's value. ``known`` maps symbols to numbers, and collects subexpressions."""
    if expression not in known:
        arguments = [in_mpmath(argument, known) for argument in expression.args]
        name = type(expression).__name__
        if not arguments:
            known[expression] = expression._to_mpmath(mpmath.mp.prec, allow_ints=False)
        else:
            known[expression] = (_SPELLINGS.get(name) or getattr(mpmath, name))(*arguments)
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
    g = metric(point)
    found = Tensors(len(point), lambda a, b, *by: (g if not by else ddg[by] if by[1:] else dg[by[0]])[a, b])
    riemann = {index: found.riemann(*index) for index in itertools.product(axes, repeat=4)}
    return found.scalar_curvature(), riemann, g


def minors(entry):
    """The determinant on some rows and columns, as a function of both, by Laplace's expansion."""

    @cache
    def minor(rows, columns):
        if len(rows) < 2:
            return entry(rows[0], columns[0]) if rows else 1
        terms = [entry(rows[0], c) * minor(rows[1:], _without(columns, c)) for c in columns]
        return sum(terms[::2]) - sum(terms[1::2])

    return minor


def inverse(size, minor):
    """An entry of the inverse as a function of its place, by Cramer's rule."""
    axes = tuple(range(size))
    return cache(
        lambda a, b: minor(_without(axes, b), _without(axes, a)) * (-1) ** (a + b) / minor(axes, axes)
    )


def _without(items, item):
    return tuple(other for other in items if other != item)


class Tensors:
    """Components at one point. ``metric(a, b, *by)`` is g_ab, differentiated by the sorted axes ``by``."""

    def __init__(self, dimension, metric):
        self.axes = tuple(range(dimension))
        self.pairs = list(itertools.product(self.axes, repeat=2))
        self.metric = cache(metric)
        self.minor = minors(self.metric)
        self.inverse_metric = inverse(dimension, self.minor)
        for name in (
            "christoffel_first_kind",
            "christoffel",
            "_lowered_slope",
            "riemann",
            "ricci",
            "schouten",
        ):
            setattr(self, name, cache(getattr(self, name)))

    def determinant(self):
        return self.minor(self.axes, self.axes)

    def christoffel_first_kind(self, a, b, c, *by):
        def slope(i, j, k):
            return self.metric(min(i, j), max(i, j), *sorted((k, *by)))

        return (slope(a, c, b) + slope(a, b, c) - slope(b, c, a)) / 2

    def christoffel(self, a, b, c):
        return mpmath.fdot(
            (self.inverse_metric(a, e), self.christoffel_first_kind(e, *sorted((b, c)))) for e in self.axes
        )

    def _lowered_slope(self, a, b, c, by):
        """g_ae ∂Γ^e_bc, by the product rule on Γ_abc = g_ae Γ^e_bc."""
        moved = mpmath.fdot((self.metric(a, e, by), self.christoffel(e, b, c)) for e in self.axes)
        return self.christoffel_first_kind(a, b, c, by) - moved

    def riemann(self, a, b, c, d):
        """R^a_bcd = ∂_c Γ^a_db − ∂_d Γ^a_cb + Γ^a_ce Γ^e_db − Γ^a_de Γ^e_cb"""
        if c >= d:
            return -self.riemann(a, b, d, c) if c > d else mpmath.mpf(0)

        def half(c, d):
            slopes = [(self.inverse_metric(a, e), self._lowered_slope(e, d, b, c)) for e in self.axes]
            return mpmath.fdot(
                slopes + [(self.christoffel(a, c, e), self.christoffel(e, d, b)) for e in self.axes]
            )

        return half(c, d) - half(d, c)

    def riemann_lowered(self, a, b, c, d):
        return mpmath.fdot((self.metric(a, e), self.riemann(e, b, c, d)) for e in self.axes)

    def ricci(self, b, d):
        return mpmath.fsum(self.riemann(a, b, a, d) for a in self.axes)

    def scalar_curvature(self):
        return mpmath.fdot((self.inverse_metric(b, d), self.ricci(b, d)) for b, d in self.pairs)

    def gaussian_curvature(self):
        return self.riemann_lowered(0, 1, 0, 1) / self.determinant()

    def sectional_curvature(self, x, y):
        def along(form):
            return mpmath.fdot(
                (x[a] * y[b] * x[c] * y[d], form(a, b, c, d)) for a, b in self.pairs for c, d in self.pairs
            )

        g = self.metric
        return along(self.riemann_lowered) / along(lambda a, b, c, d: g(a, c) * g(b, d) - g(a, d) * g(b, c))

    def einstein(self, a, b):
        return self.ricci(a, b) - self.scalar_curvature() * self.metric(a, b) / 2

    def schouten(self, a, b):
        n = len(self.axes)
        return (self.ricci(a, b) - self.scalar_curvature() * self.metric(a, b) / (2 * n - 2)) / (n - 2)

    def weyl(self, a, b, c, d):
        def half(c, d):
            raised = mpmath.fdot((self.inverse_metric(a, e), self.schouten(e, c)) for e in self.axes)
            return (a == c) * self.schouten(b, d) + raised * self.metric(b, d)

        return self.riemann(a, b, c, d) - half(c, d) + half(d, c)

    def kretschmann(self):
        @cache
        def raised(a, b, c, d):
            return mpmath.fdot((self.inverse_metric(b, e), self.riemann(a, e, c, d)) for e in self.axes)

        return mpmath.fdot((raised(*p, *q), raised(*q, *p)) for p in self.pairs for q in self.pairs)
