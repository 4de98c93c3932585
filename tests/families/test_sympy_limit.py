"""The search for a closed form is bounded, and disturbs neither Python's hooks nor SymPy."""

import cProfile
import pstats
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sympy as sp
from sympy.polys import densearith
from sympy.polys.rings import PolyElement

import geomattn as ga
from geomattn.families.sympy_limit import Exhausted, within_steps
from tests.families.oracle import POSITIVE

a, b, c, d = sp.symbols("a b c d")


def too_large():
    rate = "((a + b + c + d)^60 + 1)"
    with pytest.raises(ga.WorkLimitError, match="work_limit"):
        ga.fisher_rao(f"log{rate} - x*{rate}", "a b c d", support={"x": POSITIVE}, work_limit=1e7)


def test_a_trace_function_sees_the_search_and_is_never_replaced(monkeypatch):
    modules, tracers, replacements = set(), set(), []

    def trace(frame, event, argument):
        modules.add(frame.f_globals.get("__name__"))
        tracers.add(sys.gettrace())

    before, settrace = sys.gettrace(), sys.settrace
    monkeypatch.setattr(sys, "settrace", replacements.append)
    monkeypatch.setattr(sys, "setprofile", replacements.append)
    settrace(trace)
    try:
        too_large()
        assert sys.gettrace() is trace
    finally:
        settrace(before)
    assert {"geomattn.families.density", "sympy.polys.polytools"} <= modules
    assert (tracers, replacements) == ({trace}, [])


def test_a_profiler_sees_the_search():
    with cProfile.Profile() as profile:
        too_large()
    assert {"prepare", "factor"} <= {name for _, _, name in pstats.Stats(profile).stats}


def shared_tree():
    tree = a
    for _ in range(60):
        tree = sp.Basic(tree, tree)
    return lambda: tree.has(b)


def dense_product():
    factor = sp.Poly(a + b + c + d + 1) ** 6
    return lambda: factor**50


def sparse_product():
    _, *generators = sp.ring("p q r s", sp.QQ)
    factor = (sum(generators) + 1) ** 15
    return lambda: factor * factor * factor * factor


@pytest.mark.parametrize("endless", [shared_tree, dense_product, sparse_product])
def test_work_that_makes_no_expression_is_bounded(endless):
    with pytest.raises(Exhausted):
        within_steps(1e5, endless())


def test_each_thread_has_its_own_limit_and_sympy_is_left_as_it_was():
    def functions():
        return [dict(vars(owner)) for owner in (sp.Basic, PolyElement, densearith)]

    def waiting():
        started.set()
        assert finished.wait(60)
        return shared_tree()()

    before, started, finished = functions(), threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        limited = pool.submit(within_steps, 1000, waiting)
        assert started.wait(60)
        try:
            assert len(sp.expand((a + b + c) ** 10).args) == 66
            assert within_steps(1e7, lambda: sp.factor(a**2 - b**2)) == (a - b) * (a + b)
        finally:
            finished.set()
        with pytest.raises(Exhausted):
            limited.result(60)
    assert functions() == before


def test_a_search_that_is_cut_short_leaves_sympy_able_to_integrate():
    """In a new process, since SymPy fills its table of integrals only once."""
    script = """
import contextlib, geomattn as ga, sympy as sp
from sympy.integrals import meijerint
from geomattn.families import NoClosedFormError, sympy_integrals
sympy_integrals._MOST_STEPS = 30_000
with contextlib.suppress(NoClosedFormError):
    mixture = "log(w*exp(-x) + 2*(1 - w)*exp(-2*x))"
    ga.fisher_rao(mixture, "w", support={"x": (0, "inf")}, domain={"w": (0, 1)}, method="exact")
whole = {}
meijerint._create_lookup_table(whole)
assert list(map(len, meijerint._lookup_table.values())) == list(map(len, whole.values()))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
