"""The scalar curvature of a model of real size in JAX: the Gauss equation under jit and vmap, in float64."""

from __future__ import annotations

import json
import os
import sys

import jax
import jax.numpy as jnp
import numpy as np
from real_workloads import MODELS
from timing import best_of, versions
from workloads import clock

jax.config.update("jax_enable_x64", True)
# Unrolled, 50 layers take minutes to compile.
MOST_UNROLLED = 12


def scalar_curvature(function, point):
    jacobian, hessian = jax.jacfwd(function)(point), jax.jacfwd(jax.jacfwd(function))(point)
    metric = jacobian.T @ jacobian
    if len(point) == 2:  # Written out, so that XLA can fuse it.
        (e, f), (_, g) = metric
        inverse = jnp.array([[g, -f], [-f, e]]) / (e * g - f * f)
    else:
        inverse = jnp.linalg.inv(metric)
    christoffel = jnp.einsum("ci,iab->cab", inverse @ jacobian.T, hessian)
    shape = (hessian - jnp.einsum("ic,cab->iab", jacobian, christoffel)) @ inverse
    trace = jnp.einsum("iaa->i", shape)
    return trace @ trace - jnp.sum(shape * shape.swapaxes(1, 2))


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # XLA starts a thread for each core that it may use.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    model = MODELS[sys.argv[1]]
    scan = jax.lax.scan if model.layers > MOST_UNROLLED else None
    function, points = model.function(jax.nn.softmax, jax.nn.sigmoid, scan), model.sample()
    jnp.zeros(1).block_until_ready()  # Starting the runtime counts as importing.
    start = clock()
    curvature = jax.jit(jax.vmap(lambda point: scalar_curvature(function, point)))
    values = np.asarray(curvature(points))
    whole = clock() - start
    later = best_of(lambda: curvature(points).block_until_ready(), repeats=3, budget=1, clock=clock)
    # The first result is that of one point: the time to compile, and one point's share of the batch.
    first = whole - later + later / len(points)
    print(
        json.dumps({"first": first, "later": later, "values": values.tolist(), "versions": versions("jax")})
    )
