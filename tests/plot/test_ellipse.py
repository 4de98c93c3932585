import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from geomattn.errors import GeomattnError
from geomattn.moments import anscombe_quartet
from geomattn.plot.ellipse import plot_ellipse


def test_the_drawn_lines_lie_at_their_mahalanobis_distances():
    points, weights = anscombe_quartet()[0], np.arange(1, 12)
    ax = plot_ellipse(
        anscombe_quartet(exact=True)[0], weights=weights, radii=[1, 3], ax=Figure().add_subplot()
    )
    precision = np.linalg.inv(np.cov(points.T, aweights=weights, bias=True))
    inner, outer, axes = (
        line.get_xydata() - np.average(points, axis=0, weights=weights) for line in ax.lines
    )
    for offsets, squared in ((inner, 1), (outer, 9), (axes, [1, 0, 1])):
        assert_allclose(np.einsum("na,ab,nb->n", offsets, precision, offsets), squared, atol=1e-12)
    assert abs(axes[0] @ axes[2]) < 1e-12


@pytest.mark.parametrize("samples", [np.eye(3), anscombe_quartet(), 1.0])
def test_only_one_planar_set_is_drawn(samples):
    with pytest.raises(GeomattnError, match=r"expected \(n, 2\)"):
        plot_ellipse(samples)
