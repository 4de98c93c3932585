"""Manifolds whose geometry is in the textbooks."""

import sympy as sp

import geomattn as ga

t, r, theta, phi, m, a, x, y, z, u, v, p = sp.symbols("t r theta phi m a x y z u v p")


def sphere():
    return ga.Manifold([[1, 0], [0, "sin(t)^2"]], "t p", domain={"t": (0, "pi")})


def plane():
    return ga.Manifold(sp.eye(2), "x y")


def schwarzschild():
    f = 1 - 2 * m / r
    return ga.Manifold(sp.diag(-f, 1 / f, r**2, r**2 * sp.sin(theta) ** 2), [t, r, theta, phi])


def kerr():
    rho2, delta, sin2 = r**2 + a**2 * sp.cos(theta) ** 2, r**2 - 2 * m * r + a**2, sp.sin(theta) ** 2
    g = sp.diag(
        2 * m * r / rho2 - 1, rho2 / delta, rho2, (r**2 + a**2 + 2 * m * r * a**2 * sin2 / rho2) * sin2
    )
    g[0, 3] = g[3, 0] = -2 * m * r * a * sin2 / rho2
    return ga.Manifold(g, [t, r, theta, phi])


def lumpy(dimension=3):
    """No symmetry, and no diagonal metric."""
    rows = [[1 + y**2, z, 0, 0], [z, 2 + x**2, 0, 0], [0, 0, sp.exp(x), 0], [0, 0, 0, 1 + z**2]]
    return ga.Manifold(sp.Matrix(rows)[:dimension, :dimension], [x, y, z, u][:dimension])


def same(left, right):
    """At two fixed points, in SymPy's own numbers, so that the exact engine is not its own judge."""
    difference = sp.Array([left]) - sp.Array([right])
    symbols = sorted(difference.free_symbols, key=str)
    points = [{s: sp.Float(shift + k / 7, 40) for k, s in enumerate(symbols)} for shift in (0.3, 0.55)]
    entries = sp.flatten(difference)
    return all(abs(entry.xreplace(point).evalf(40)) < 1e-25 for entry in entries for point in points)
