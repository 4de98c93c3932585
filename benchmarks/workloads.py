"""The maps and metrics that are timed, as plain data that any environment can import."""

from __future__ import annotations

import gc
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# For work on one thread, processor time is the steadier measure. Windows counts it too coarsely.
clock = time.perf_counter if os.name == "nt" else time.process_time

K3 = [[0, 0], [1, 0], [0, 1]]
V3 = [[1, 0, 2], [0, 1, 1], [2, 1, 0]]
W3 = [[1, 0], [0, 1], [1, -1]]
K4 = [[0, 0], [1, 0], [0, 1], [1, 1]]
I4 = [[int(i == j) for j in range(4)] for i in range(4)]
K43 = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
V44 = [[1, 0, 2, 1], [0, 1, 1, -1], [2, 1, 0, 0], [1, -1, 1, 2]]
W43 = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, -1, 1]]

GATED3 = {"keys": K3, "values": V3, "gate": W3}
# gated3's scalar curvature where its softmax and gates saturate, from the Christoffel formula at 100+ digits.
SATURATED = {(20, 5): -0.51359900961899771, (40, -40): -8.0, (400, 1): -1.6377960612400133, (800, -800): -8.0}


@dataclass(frozen=True)
class Workload:
    """A head (at scale 1), a map or a metric. A map or metric is a function of SymPy and the coordinates."""

    coordinates: str
    head: dict[str, Any] | None = None
    map: Callable[..., list[Any]] | None = None
    metric: Callable[..., Any] | None = None


def sigmoid(sp: Any, x: Any) -> Any:
    return 1 / (1 + sp.exp(-x))


def _schwarzschild(sp: Any, t: Any, r: Any, theta: Any, phi: Any) -> Any:
    f = 1 - 2 * sp.Symbol("m", real=True) / r
    return sp.diag(-f, 1 / f, r**2, r**2 * sp.sin(theta) ** 2)


def _kerr(sp: Any, t: Any, r: Any, theta: Any, phi: Any) -> Any:
    m, a = sp.symbols("m a", real=True)
    rho2, delta, sin2 = r**2 + a**2 * sp.cos(theta) ** 2, r**2 - 2 * m * r + a**2, sp.sin(theta) ** 2
    g = sp.diag(
        2 * m * r / rho2 - 1, rho2 / delta, rho2, (r**2 + a**2 + 2 * m * r * a**2 * sin2 / rho2) * sin2
    )
    g[0, 3] = g[3, 0] = -2 * m * r * a * sin2 / rho2
    return g


def _gated_plane(sp: Any, u: Any, v: Any, a: Any = 1, b: Any = 1) -> list[Any]:
    return [u * sigmoid(sp, a * u), v * sigmoid(sp, b * v), (1 + u + v) * sigmoid(sp, a * u - b * v)]


WORKLOADS = {
    "schwarzschild": Workload("t r theta phi", metric=_schwarzschild),
    "kerr": Workload("t r theta phi", metric=_kerr),
    "ungated3": Workload("u v", head={"keys": K3, "values": V3}),
    "ungated4": Workload("u v", head={"keys": K4, "values": I4}),
    "gated_affine": Workload("u v", map=_gated_plane),
    "gated3": Workload("u v", head=GATED3),
    "ungated_3d": Workload("u v w", head={"keys": K43, "values": V44}),
    "gated_param": Workload(
        "u v", map=lambda sp, u, v: _gated_plane(sp, u, v, *sp.symbols("a b", real=True))
    ),
    "gated_3d": Workload("u v w", head={"keys": K43, "values": V44, "gate": W43}),
}

# Every closed form is evaluated at one point, and must give these scalar curvatures there.
CHECK_POINT = {"u": "3/10", "v": "-1/5", "w": "1/2", "r": "5", "theta": "1", "m": "1", "a": "2", "b": "3"}
CHECK_VALUES = {
    "schwarzschild": 0.0,
    "kerr": 0.0,
    "ungated3": 0.0,
    "ungated4": -7.510105566615167,
    "gated_affine": 0.5147997332182666,
    "gated3": -2.9759104295553593,
    "ungated_3d": 0.0,
    "gated_param": 12.288225784344939,
    "gated_3d": -46.714116382797921,
}

# Run before the clock starts, so that modules which a library imports on first use are not timed.
WARM_UP = (
    Workload("p q", metric=lambda sp, p, q: sp.diag(1, sp.cos(p) ** 2)),
    Workload("p q", map=lambda sp, p, q: [p, q, sp.exp(p)]),
    Workload("p", head={"keys": [[0], [2]], "values": [[1], [3]]}),
)


def time_closed_form(name: str, scalar_curvature: Callable[..., Any]) -> dict[str, Any]:
    """Time one cold run to a SymPy expression, and check that expression.

    The clock starts from a head's weights, or from the SymPy expressions of a map or metric, which
    ``scalar_curvature(coordinates, head=, map=, metric=)`` is given.
    """
    import sympy

    def given(workload: Workload) -> dict[str, Any]:
        coordinates = sympy.symbols(workload.coordinates, real=True, seq=True)
        formulas = {"map": workload.map, "metric": workload.metric}
        built = {key: build and build(sympy, *coordinates) for key, build in formulas.items()}
        return {"coordinates": coordinates, "head": workload.head, **built}

    for workload in WARM_UP:
        scalar_curvature(**given(workload))
    arguments = given(WORKLOADS[name])
    sympy.core.cache.clear_cache()
    gc.collect()  # What the imports left would otherwise be collected on someone's clock.
    start = clock()
    curvature = scalar_curvature(**arguments)
    seconds = clock() - start

    point = {
        symbol: sympy.Float(sympy.Rational(CHECK_POINT[symbol.name]), 50) for symbol in curvature.free_symbols
    }
    value = float(curvature.xreplace(point))
    if abs(value - CHECK_VALUES[name]) > 1e-12 * max(1, abs(value)):
        raise AssertionError(f"{name}: the closed form gives {value}, not {CHECK_VALUES[name]}")
    return {"seconds": seconds, "unreduced_zero": CHECK_VALUES[name] == 0 and curvature != 0}
