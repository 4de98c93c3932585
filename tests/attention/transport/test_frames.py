import numpy as np
import pytest
import sympy
from scipy.linalg import expm

from geomattn.attention.transport import frame_metric, frame_score, frame_transport, holonomy, rotation
from geomattn.errors import GeomattnError

TURN = np.array([[0, -1], [1, 0]])


@pytest.mark.parametrize("seed", range(3))
def test_batches_follow_the_definitions(seed):
    rng = np.random.default_rng(seed)
    source, target = rng.normal(size=(5, 3, 3)), rng.normal(size=(2, 1, 3, 3))
    matrix, query, key = rng.normal(size=(5, 3, 3)), rng.normal(size=(2, 1, 3)), rng.normal(size=(5, 3))
    generator = matrix - matrix.mT
    metric, transport = frame_metric(target), frame_transport(source, target, generator=generator)
    np.testing.assert_allclose(metric, np.linalg.inv(target @ target.mT), rtol=1e-8)
    np.testing.assert_allclose(transport, target @ expm(generator) @ np.linalg.inv(source), rtol=1e-8)
    np.testing.assert_allclose((transport.mT @ metric @ transport)[1], frame_metric(source), rtol=1e-7)
    np.testing.assert_allclose(
        frame_score(query, key, source=source, target=target, generator=generator),
        np.einsum("...a,...ab,...b->...", query, metric @ transport, key),
        rtol=1e-8,
    )


def test_scaled_rotating_frames_give_a_relative_score():
    m, n = sympy.symbols("m n")
    s_m, s_n = sympy.symbols("s_m s_n", positive=True)
    source, target = rotation(TURN, n) / sympy.sqrt(s_n), rotation(TURN, m) / sympy.sqrt(s_m)
    assert frame_metric(target).tolist() == [[s_m, 0], [0, s_m]]
    score = frame_score([0, 1], [1, 0], source=source, target=target)
    assert score == sympy.sqrt(s_m * s_n) * sympy.sin(m - n)


def test_flat_transport_has_no_holonomy_and_a_sandwich_has():
    frames = [[["a", 1], [0, 2]], [[1, "b"], [3, 1]], [[2, 0], ["c", 1]]]
    assert holonomy(lambda n, m: frame_transport(frames[n], frames[m]), [0, 1, 2]).tolist() == [
        [1, 0],
        [0, 1],
    ]
    t = sympy.Symbol("t")
    found = holonomy(lambda n, m: frame_transport(frames[n], frames[m], generator=t * TURN), [0, 1, 2])
    assert (found == frame_transport(frames[0], frames[0], generator=3 * t * TURN)).all()


@pytest.mark.parametrize(
    "frame",
    [
        [[1, 2], [2, 4]],
        [[0, 0], [0, 0]],
        [[0.1, 0.3], [1, 3]],
        [["t", "t^2"], [1, "t"]],
        [["cos(t)", "1 - sin(t)"], ["1 + sin(t)", "cos(t)"]],
        [["sqrt(2)", 2], [1, "sqrt(2)"]],
    ],
)
def test_a_singular_frame_is_refused_by_name(frame):
    good = [[1, 0], [0, 1]]
    with pytest.raises(GeomattnError, match=r"^frame\[1\] is singular"):
        frame_metric([good, frame])
    with pytest.raises(GeomattnError, match=r"^source is singular"):
        frame_transport(frame, good)
    with pytest.raises(GeomattnError, match=r"^target is singular"):
        frame_transport(good, frame)


def test_a_stretched_frame_is_not_singular():
    np.testing.assert_allclose(frame_metric([[1e-20, 0], [0, 1e20]]), [[1e40, 0], [0, 1e-40]])


def test_shapes_and_generators_are_checked():
    with pytest.raises(GeomattnError, match="generator is not skew"):
        frame_transport(np.eye(2), np.eye(2), generator=np.eye(2))
    with pytest.raises(GeomattnError, match="key has shape"):
        frame_score([1, 2], [1, 2, 3], source=np.eye(2), target=np.eye(2))
