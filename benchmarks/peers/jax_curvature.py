"""gated3's scalar curvature in JAX: jit, vmap and nested jacfwd, in float64.

Two formulas are timed: the Christoffel formula on the metric, which works for any metric, and the
Gauss equation, which needs one derivative fewer.
"""

from __future__ import annotations

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
from timing import best_of, versions
from workloads import K3, SATURATED, V3, W3, clock

jax.config.update("jax_enable_x64", True)


def head(query):
    keys, values, gate = (jnp.array(matrix, dtype=float) for matrix in (K3, V3, W3))
    return (jax.nn.softmax(keys @ query) @ values) * jax.nn.sigmoid(gate @ query)


def metric(query):
    jacobian = jax.jacfwd(head)(query)
    return jacobian.T @ jacobian


def inverse_metric(query):
    """Written out, so that XLA can fuse it: jnp.linalg.inv is one LAPACK call for each point."""
    (e, f), (_, g) = metric(query)
    return jnp.array([[g, -f], [-f, e]]) / (e * g - f * f)


def christoffel(query):
    dg = jax.jacfwd(metric)(query)
    lowered = (dg + jnp.einsum("dcb->dbc", dg) - jnp.einsum("bcd->dbc", dg)) / 2
    return jnp.einsum("ad,dbc->abc", inverse_metric(query), lowered)


def by_christoffel(query):
    gamma, dgamma = christoffel(query), jax.jacfwd(christoffel)(query)
    ricci = (
        jnp.einsum("adba->bd", dgamma)
        - jnp.einsum("aabd->bd", dgamma)
        + jnp.einsum("aae,edb->bd", gamma, gamma)
        - jnp.einsum("ade,eab->bd", gamma, gamma)
    )
    return jnp.sum(inverse_metric(query) * ricci)


def by_gauss(query):
    jacobian, hessian = jax.jacfwd(head)(query), jax.jacfwd(jax.jacfwd(head))(query)
    normal = jnp.cross(jacobian[:, 0], jacobian[:, 1])
    form = jnp.einsum("i,iab->ab", normal, hessian)
    return 2 * (form[0, 0] * form[1, 1] - form[0, 1] ** 2) / (normal @ normal) ** 2


if __name__ == "__main__":
    formula, points_file, values_file = sys.argv[1:]
    points = np.load(points_file)
    jnp.zeros(1).block_until_ready()  # Starting the runtime counts as importing.
    start = clock()
    curvature = jax.jit(jax.vmap({"christoffel": by_christoffel, "gauss": by_gauss}[formula]))
    np.save(values_file, np.asarray(curvature(points)))
    first = clock() - start
    later = best_of(lambda: curvature(points).block_until_ready(), repeats=10, clock=clock)
    saturated = curvature(np.resize(np.array(list(SATURATED), dtype=float), points.shape))[: len(SATURATED)]
    print(
        json.dumps(
            {"first": first, "later": later, "saturated": saturated.tolist(), "versions": versions("jax")}
        )
    )
