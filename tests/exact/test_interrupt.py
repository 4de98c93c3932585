"""Ctrl-C, wherever it falls in a closed form, leaves the manifold usable."""

import sys

import pytest

import geomattn as ga

HEAD = ga.Head([[0, 0], [1, 0], [0, 1], [1, 1]], [[1, 0, 2], [0, 1, 1], [2, 1, 0], [0, 0, 1]], scale=1)
MANIFOLDS = {
    "head": lambda: ga.output_manifold(HEAD, "u v"),
    "relations": lambda: ga.Manifold([["2 + sin(u)", "v"], ["v", "sqrt(9 + u^2)"]], "u v"),
}


def interrupt(manifold, after):
    """Ask for the curvature, and press Ctrl-C after so many lines of the engine. Returns the lines run."""
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        lines += event == "line"
        if lines == after:
            raise KeyboardInterrupt
        # Python ignores an exception in a generator that is being discarded.
        is_engine = frame.f_globals["__name__"].startswith("geomattn.exact")
        return trace if is_engine and frame.f_code.co_name != "<genexpr>" else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        assert manifold.scalar_curvature != 0
    finally:
        sys.settrace(before)
    return lines


@pytest.mark.parametrize("name", MANIFOLDS)
def test_an_interrupted_manifold_gives_the_same_results(name):
    fresh = MANIFOLDS[name]()
    lines = interrupt(fresh, after=-1)
    for after in range(1, lines * 9 // 10, lines // 30):
        manifold = MANIFOLDS[name]()
        with pytest.raises(KeyboardInterrupt):
            interrupt(manifold, after)
        assert manifold.scalar_curvature == fresh.scalar_curvature
        assert manifold.christoffel[0, 0, 1] == fresh.christoffel[0, 0, 1]
