"""The two metrics that benchmarks/tensors.py times, as plain SymPy that any environment can import."""

from __future__ import annotations

import gc
import itertools
from collections.abc import Callable
from typing import Any

import sympy as sp
from workloads import WORKLOADS, clock


def kerr() -> tuple[sp.Matrix, tuple[sp.Symbol, ...], sp.Expr]:
    """The metric, its coordinates, and the textbook Kretschmann scalar."""
    coordinates = _, r, theta, _ = sp.symbols("t r theta phi", real=True)
    m, a = sp.symbols("m a", real=True)
    c = (a * sp.cos(theta)) ** 2
    known = 48 * m**2 * (r**6 - 15 * r**4 * c + 15 * r**2 * c**2 - c**3) / (r**2 + c) ** 6
    return WORKLOADS["kerr"].metric(sp, *coordinates), coordinates, known


def normal(size: int = 3) -> tuple[sp.Matrix, tuple[sp.Symbol, ...], sp.Expr]:
    """The Fisher-Rao metric in the mean and the covariance's entries, those, and −n(n + 1)²/4."""
    means = sp.symbols(f"m:{size}", real=True)
    pairs = itertools.combinations_with_replacement(range(size), 2)
    spreads = {(i, j): sp.Symbol(f"s{i}{j}", real=True) for i, j in pairs}
    covariance = sp.Matrix(size, size, lambda i, j: spreads[min(i, j), max(i, j)])
    adjugate, determinant = covariance.adjugate(), covariance.det()
    slopes = [adjugate * covariance.diff(spread) for spread in spreads.values()]
    block = sp.Matrix([[(x * y).trace() / (2 * determinant**2) for x in slopes] for y in slopes])
    metric = sp.diag(adjugate / determinant, block).applyfunc(sp.factor)
    return metric, (*means, *spreads.values()), -sp.Rational(size * (size + 1) ** 2, 4)


CASES = {
    "kerr": ("Kretschmann scalar of Kerr", kerr, "kretschmann"),
    "normal": ("scalar curvature of the 3-D normal", normal, "scalar_curvature"),
}


def time_case(name: str, compute: Callable[[sp.Matrix, Any, str], sp.Expr]) -> dict[str, Any]:
    """Time one cold run from the metric's entries to a SymPy expression, and check that expression."""
    _, build, quantity = CASES[name]
    p, q = sp.symbols("p q", real=True)
    compute(sp.diag(1, sp.cos(p) ** 2), (p, q), quantity)  # modules that load on first use are not timed
    metric, coordinates, known = build()
    sp.core.cache.clear_cache()
    gc.collect()
    start = clock()
    result = compute(metric, coordinates, quantity)
    seconds = clock() - start

    symbols = sorted(metric.free_symbols, key=str)
    point = {symbol: sp.Float(sp.Rational(3 + k * k, 7), 50) for k, symbol in enumerate(symbols)}
    if abs(result.xreplace(point) / known.xreplace(point) - 1) > 1e-25:
        raise AssertionError(f"{name}: the closed form is not {known}")
    return {"seconds": seconds}
