"""A manifold under threads, processes and interrupts."""

import itertools
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import flint
import pytest

import geomattn as ga
from geomattn.numeric.run import run
from tests import cases


def test_threads_and_processes():
    manifold = cases.gated3()
    curvature = manifold.lambdify("scalar_curvature")
    expected = curvature([(40, -40), cases.P] * 10)
    with ThreadPoolExecutor(4) as pool:
        formulas = set(pool.map(getattr, [manifold] * 4, ["scalar_curvature"] * 4))
        results = list(pool.map(curvature, [[(40, -40), cases.P] * 10] * 8))
    copy = pickle.loads(pickle.dumps(manifold))
    assert formulas == {copy.scalar_curvature} and pickle.loads(pickle.dumps(manifold.metric)) == copy.metric
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        results.append(pool.submit(curvature, [(40, -40), cases.P] * 10).result())
    assert all((result == expected).all() for result in results)


def test_an_interrupt_leaves_the_manifold_usable(monkeypatch):
    calls = itertools.count()

    def interrupted(program, x):
        if x.order and next(calls) < 2:
            raise KeyboardInterrupt
        return run(program, x)

    monkeypatch.setattr("geomattn.geometry.maps.run", interrupted)
    manifold = ga.output_manifold(lambda x: [x[0], x[1], x[0] * x[1]], "u v")
    for ask in (manifold.flatness, lambda: manifold.scalar_curvature):
        with pytest.raises(KeyboardInterrupt):
            ask()
    assert flint.ctx.prec == 53
    assert manifold.flatness().status == "curved" and manifold.scalar_curvature.subs({"u": 0, "v": 0}) == -2
