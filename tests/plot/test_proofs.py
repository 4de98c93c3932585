import numpy as np
import pytest

import geomattn as ga


def test_a_singular_point_is_marked_on_the_right_axes():
    umbrella = ga.output_manifold(["u", "(u - 1)*(v + 1/2)", "(v + 1/2)^2"], "u v")
    (marks,) = umbrella.plot({"v": (-2, 2), "u": (-2, 2)}, resolution=4).axes[0].collections
    assert np.allclose(marks.get_offsets(), [[-0.5, 1]])
    assert not umbrella.plot((2, 3), resolution=4).axes[0].collections


@pytest.mark.parametrize("more", [[], ["w"]], ids=["surface", "slice"])
def test_hatches_lie_where_the_sign_is_and_leave_little_out(more):
    """K has the sign of u − 1/3."""
    manifold = ga.output_manifold(["u", "v", "(u - 1/3)^3 + v^2", *more], ["u", "v", *more])
    areas = 0
    for collection in manifold.plot((-1, 1), signs=True, resolution=4).axes[0].collections:
        corners = np.array([path.vertices[:4] for path in collection.get_paths()])
        assert (np.sign(corners[..., 0] - 1 / 3) == {"++": 1, "--": -1}[collection.get_hatch()]).all()
        areas += np.ptp(corners, axis=1).prod(axis=1).sum()
    assert 3.9 < areas < 4


def test_signs_is_a_flag():
    with pytest.raises(ga.GeomattnError, match="True or False"):
        ga.output_manifold(["u", "v", "u*v"], "u v").plot(signs="yes", resolution=4)
