"""NumPy and SciPy code means in a manifold what it means on floats."""

import pickle

import numpy as np
import pytest
import sympy

import geomattn as ga
from geomattn import ops
from geomattn.geometry.manifold import setting_of
from geomattn.numeric.direct import on_any_input
from geomattn.numeric.floats import Floats
from geomattn.numeric.jet import Jet
from geomattn.numeric.run import run
from geomattn.program.recognition import without_masked_entries
from geomattn.program.steps import Primitive
from geomattn.program.structure import Structure
from geomattn.program.tracing import trace
from tests.program import written
from tests.program.written import EVERY, SMOOTH, K, V

POINTS = np.random.default_rng(5).normal(size=(16, 2)).round(2)
u, v = sympy.symbols("u v")
every = pytest.mark.parametrize("function", EVERY.values(), ids=EVERY)


def forward(function, point):
    with np.errstate(all="ignore"):
        return np.ravel(function(np.array(point, dtype=float)))


def differences(function, point, step=1e-4):
    """The Jacobian, and the Christoffel symbols of the first kind."""

    def first(at):
        return np.array([forward(function, at + e) - forward(function, at - e) for e in step * np.eye(2)]) / (
            2 * step
        )

    second = np.array([first(point + e) - first(point - e) for e in step * np.eye(2)]) / (2 * step)
    return first(point).T, np.einsum("ai,bci->abc", first(point), second)


@every
def test_numbers_are_numpys(function):
    manifold = ga.output_manifold(function, "u v")
    expected = np.array([forward(function, point) for point in POINTS])
    assert manifold.lambdify("output")(POINTS) == pytest.approx(expected, rel=1e-9, abs=1e-12)
    symbols = np.array([differences(function, point)[1] for point in POINTS])
    # Many points run in floats, and one in balls.
    for rows in (slice(None), 0):
        found = manifold.lambdify("christoffel_first_kind")(POINTS[rows])
        assert found == pytest.approx(symbols[rows], rel=1e-3, abs=1e-5 * (1 + np.abs(symbols[rows]).max()))


@every
def test_formulas_and_exact_values_are_numpys(function):
    manifold = ga.output_manifold(function, "u v")
    for point in POINTS[:3]:
        expected = pytest.approx(differences(function, point)[0], rel=1e-5, abs=1e-6)
        assert np.array(manifold.at(point).jacobian, dtype=float) == expected
    entry, values = (
        manifold.jacobian[0, 1],
        dict(zip(manifold.coordinates, map(sympy.Rational, map(str, point)))),
    )
    assert float(entry.xreplace(values)) == pytest.approx(
        differences(function, point)[0][0, 1], rel=1e-5, abs=1e-6
    )


@every
def test_a_plain_call_is_numpys(function):
    @on_any_input
    def wrapped(q):
        return function(q)

    with np.errstate(all="ignore"):
        assert np.ravel(wrapped(POINTS[0])) == pytest.approx(
            forward(function, POINTS[0]), rel=1e-11, abs=1e-14
        )


@pytest.mark.parametrize("function", SMOOTH.values(), ids=SMOOTH)
def test_a_maximum_that_cancels_leaves_no_kink(function):
    assert not setting_of(ga.output_manifold(function, "u v")).regularity.has_kinks


@pytest.mark.parametrize(
    "name", [name for name in SMOOTH if "mask" in name or name.startswith(("stable", "mixed"))]
)
def test_a_softmax_by_hand_is_kept_whole(name):
    steps = trace(SMOOTH[name], (2,)).steps
    assert sum(step.primitive is Primitive.SOFTMAX for step in steps) == 1
    assert not any(step.primitive is Primitive.FUNCTION for step in steps)


def test_a_head_by_hand_is_the_head_where_all_logits_tie_and_far_away():
    def by_hand(q):
        powers = np.exp(K @ q - (K @ q).max())
        return powers / powers.sum() @ V

    ours, theirs = (ga.output_manifold(f, "u v") for f in (by_hand, ga.Head(K, V, scale=1)))
    assert ours.at([0, 0]).scalar_curvature == theirs.at([0, 0]).scalar_curvature
    assert ours.lambdify("scalar_curvature")([900, 7]) == theirs.lambdify("scalar_curvature")([900, 7])


@pytest.mark.parametrize("count", range(1, 10))
def test_sort_and_sparsemax_at_every_length(count):
    rows = np.random.default_rng(count).normal(size=(40, count))
    assert (on_any_input(lambda x: np.sort(x))(rows) == np.sort(rows)).all()
    weights = ops.sparsemax(rows)
    # The conditions for the nearest point of the simplex.
    gaps = rows - weights
    assert weights.sum(1) == pytest.approx(1) and weights.min() >= 0
    assert (gaps.max(1, keepdims=True) - gaps)[weights > 0] == pytest.approx(0, abs=1e-12)


def test_writes_through_random_views_are_numpys():
    moves = [
        lambda a: a.T,
        lambda a: a[::-1],
        lambda a: a[1:],
        lambda a: a.reshape(-1),
        lambda a: a[[0]],
        np.copy,
    ]
    moves += [lambda a: a[None], lambda a: a[0] if a.ndim > 1 else a, lambda a: a]
    for seed in range(150):

        def function(q, seed=seed):
            random, arrays = np.random.default_rng(seed), [np.outer(V[:, :2] @ q, [1, 2, 3])]
            for _ in range(8):
                array = arrays[random.integers(len(arrays))]
                if random.random() < 0.6 and len(array) > 1:
                    move = moves[random.integers(len(moves))]
                    arrays.append(array.copy() if move is np.copy else move(array))
                elif random.random() < 0.5:
                    array *= q[0]
                else:
                    array[-1] = q[1]
            return np.concatenate([array.flatten() for array in arrays])

        assert on_any_input(function)([2, 5]) == pytest.approx(forward(function, [2, 5])), seed


def test_a_branch_says_nothing_of_the_other_side():
    def half_curved(x):
        return [x[0], x[1], np.where(x[0] > 0, np.log(x[0]), x[0] * x[1])]

    formulas = [u, v, sympy.Piecewise((sympy.log(u), u > 0), (u * v, True))]
    for given in (
        half_curved,
        formulas,
        lambda x: [e.xreplace({u: x[0], v: x[1]}) for e in sympy.Matrix(formulas)],
    ):
        manifold = ga.output_manifold(given, "u v")
        assert manifold.flatness().status == "curved"
        assert [manifold.gaussian_curvature.subs({u: a, v: 1}) for a in (-1, 2)] == [sympy.Rational(-1, 9), 0]
        assert manifold.at([-1, 1]).gaussian_curvature == sympy.Rational(-1, 9)
        with pytest.warns(ga.SingularPointWarning):
            found = manifold.lambdify("gaussian_curvature")([[-1, 1], [2, 1], [0, 1]] * 9)
        assert found[:3] == pytest.approx([-1 / 9, 0, np.nan], nan_ok=True)


def test_pieces_that_are_all_flat_and_one_that_no_sample_meets():
    flat = [u, v, sympy.Piecewise((sympy.sqrt(u), u > 1), (v**2, (u < 0) & (v >= 0)), (0, True))]
    assert ga.output_manifold(flat, "u v").flatness().status == "flat"
    small = [u, v, sympy.Piecewise((u * v, (u > 1000) & (u < 1000.001)), (0, True))]
    assert ga.output_manifold(small, "u v").flatness().status == "curved"


def test_a_map_runs_once_and_keeps_its_own_arrays():
    keys, calls = K.copy(), []

    def head(q):
        calls.append(q)
        return ops.softmax(keys @ q) @ V

    manifold = ga.output_manifold(head, "u v")
    expected = ga.output_manifold(ga.Head(K, V, scale=1), "u v").lambdify("scalar_curvature")([1, 2])
    keys[:] = 0
    for each in (manifold, pickle.loads(pickle.dumps(manifold))):
        assert each.lambdify("scalar_curvature")([1, 2]) == pytest.approx(expected)
        assert each.flatness().status == "curved"
    assert len(calls) == 1


def test_a_deep_map_pickles():
    def deep(x):
        for _ in range(1500):
            x = x + np.sin(x[::-1]) / 1000
        return x

    copy = pickle.loads(pickle.dumps(ga.output_manifold(deep, "u v")))
    assert copy.lambdify("output")([1, 2]) == pytest.approx(forward(deep, [1, 2]))


def test_sizes_may_be_symbols():
    count, size, outputs = sympy.symbols("N d m", positive=True, integer=True)

    def head(q, keys, values):
        scores = np.einsum("nd,d->n", keys, (q - q.mean()) / np.sqrt(q.var() + 1))
        powers = np.exp(scores - scores.max())
        return np.concatenate([(powers / powers.sum())[None, :] @ values, q.reshape(1, -1)], axis=1)

    program = trace(head, (size,), (count, size), (count, outputs))
    assert program.output.shape == (1, outputs + size)
    assert Primitive.LARGEST not in {step.primitive for step in program.steps}
    for sizes in ((2, 3, 4), (5, 2, 1)):
        n, d, m = sizes
        arrays = [np.random.default_rng(n).normal(size=shape) for shape in (d, (n, d), (n, m))]
        floats = Floats(dict(zip((count, size, outputs), map(sympy.Integer, sizes))))
        assert run(program, *(Jet(floats, 0, {(): a}) for a in arrays)).value == pytest.approx(head(*arrays))
    with pytest.raises(ga.GeomattnError, match="picks entries"):
        trace(lambda q: q[3], (size,))


def test_stand_ins_are_gone_afterwards_even_on_failure():
    before = np.zeros, np.asarray, written.softmax, written.scipy.special.softmax
    keys = K

    def failing(q):
        out = np.zeros(4)
        out[:] = written.softmax(written.z(q))
        return np.fft.fft(out)

    with pytest.raises(ga.GeomattnError, match=r"fft"):
        ga.output_manifold(failing, "u v")
    assert before == (np.zeros, np.asarray, written.softmax, written.scipy.special.softmax)
    assert K is keys and written.K is keys


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda q: np.floor(q), "numpy.floor"),
        (lambda q: np.linalg.eigh(np.outer(q, q)), "numpy.linalg.eigh"),
        (lambda q: q[np.argmax(q)], "numpy.argmax"),
        (lambda q: np.put(q, 0, q[1]), "numpy.put"),
        (lambda q: np.median(q), "numpy.median"),
        (lambda q: np.argmax(np.outer(q, q), 0), "numpy.argmax"),
        (lambda q: np.delete(q, q > 0), "numpy.delete"),
        (lambda q: np.cumprod(q, out=q), "numpy.cumprod"),
        (lambda q: np.ravel(np.outer(q, q).T, order="K"), "order"),
        (lambda q: q[q > 0], "cannot index by its input"),
        (lambda q: max(q[0], 0), "cannot branch"),
        (lambda q: float(q[0]), "plain numbers"),
        (lambda q: q.astype(np.float32), "dtype"),
        (lambda q: q.round(), "no attribute 'round'"),
        (lambda q: np.sum(q, 0, np.float16), "by name"),
        (lambda q: np.sin(q + np.array([0, -np.inf])), "is a mask"),
        (lambda q: ops.softmax(np.where(q > 0, q, -np.inf)), "same at every point"),
        (lambda q: ops.softmax(q, mask=[False, False]), "fully masked"),
        (lambda q: ops.softmax(q, mask=[0, -np.inf]), "not added to scores"),
        (lambda q: np.linalg.norm(np.outer(q, q), 2), "ord=2"),
        (lambda q: np.linalg.solve(np.ones((2, 2)), q), "singular"),
        (lambda q: q + V, "cannot combine shapes"),
        (lambda q: np.einsum("i,j->k", q, q), "one of its own"),
    ],
)
def test_a_refusal_names_the_operation_and_the_users_line(function, cause):
    with pytest.raises(ga.GeomattnError, match=cause) as caught:
        ga.output_manifold(function, "u v")
    assert f"test_numpy_code.py, line {function.__code__.co_firstlineno}: (lambda q" in str(caught.value)


def test_a_condition_may_hold_a_choice_whose_other_side_has_no_value():
    inner = sympy.Piecewise((sympy.sqrt(v), v > 0), (u + v, True))
    manifold = ga.output_manifold([u, v, sympy.Piecewise((v, inner > 0), (u * v, True))], "u v")
    assert manifold.lambdify("gaussian_curvature")([0, -1]) == pytest.approx(-1 / 4)
    assert manifold.gaussian_curvature.subs({u: 0, v: -1}) == sympy.Rational(-1, 4)


@pytest.mark.parametrize("function", written.SUBTLE.values(), ids=written.SUBTLE)
def test_views_truth_values_and_masks_are_numpys(function):
    program = trace(function, (2,))
    for point in POINTS:
        found = run(program, Jet(Floats(), 0, {(): point})).value
        assert np.ravel(found) == pytest.approx(forward(function, point))


def test_a_map_may_make_its_layers_anew_in_each_run():
    class Filling:
        def __call__(self, q):
            out = np.zeros(2)
            out[:] = q**2
            return out

    class Refused:
        def __call__(self, q):
            return float(q[0])

    assert ga.output_manifold(lambda q: Filling()(q), "u v").lambdify("output")([2, 3]) == pytest.approx(
        [4, 9]
    )
    with pytest.raises(ga.GeomattnError, match="plain numbers"):
        ga.output_manifold(lambda q: Refused()(q), "u v")


def test_long_chains_need_no_recursion():
    def filled(q):
        out = np.zeros_like(np.tile(q, 2))
        out[:2] = q
        for _ in range(400):
            out[0], out[1] = out[1], out[0]
        return out

    def shifted(q):
        for _ in range(1200):
            q = q + 1
        y = np.ones((3, 2)) @ q
        for _ in range(1200):
            y = y[::-1]
        return np.tanh(y)

    assert without_masked_entries(trace(filled, (2,))).output.shape == (2,)
    assert Structure(trace(shifted, (2,)), {}).rank() == 1


def test_an_array_that_a_map_stores_stays_numpys():
    class Layer:
        mask = None

        def __call__(self, q):
            out = np.zeros(4)
            out[:] = K @ q
            if self.mask is None:
                self.mask, self.doubled = np.triu(np.full((4, 4), -np.inf), 1), K * 2
            return ops.softmax(out + self.mask)

    layer = Layer()
    found = ga.output_manifold(layer, "u v").lambdify("output")([1, 2])
    assert type(layer.mask) is type(layer.doubled) is np.ndarray
    assert np.array_equal(layer.mask, written.CAUSAL)
    assert found == pytest.approx(forward(layer, [1, 2]))


def test_an_exponent_never_loses_the_negative_bases():
    def filling(q):
        out = np.zeros(2)
        out[:] = q ** (np.ones(2) * 2)
        return out

    with pytest.raises(ga.GeomattnError, match="exponents"):
        ga.output_manifold(filling, "u v")
