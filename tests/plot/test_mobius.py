import matplotlib.pyplot as plt
import numpy as np
import pytest

from geomattn.attention.mobius import Circle, Line, MobiusMap
from geomattn.errors import GeomattnError
from geomattn.plot.mobius import plot_mobius

EXAMPLE = MobiusMap(2, "i", 1, 3)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def points(pairs):
    return np.asarray(pairs) @ [1, 1j]


def test_the_second_plane_shows_the_images():
    before, after = plot_mobius(EXAMPLE, [Circle("1+i", 0.5), Line(0, 1)]).axes
    np.testing.assert_allclose(abs(points(before.lines[0].get_xydata()) - (1 + 1j)), 0.5)
    np.testing.assert_allclose(abs(EXAMPLE.inverse()(points(after.lines[0].get_xydata())) - (1 + 1j)), 0.5)
    on_line = points([after.lines[1].get_xy1(), after.lines[1].get_xy2()])
    np.testing.assert_allclose(EXAMPLE.inverse()(on_line).imag, 0, atol=1e-12)
    assert [line.get_color() for line in before.lines] == [line.get_color() for line in after.lines]


def test_marks_and_extent():
    before, after = plot_mobius(EXAMPLE, extent=4).axes
    fixed, pole = (points(marks.get_offsets()) for marks in before.collections)
    np.testing.assert_allclose(EXAMPLE(fixed), fixed)
    assert (pole.tolist(), points(after.collections[1].get_offsets()).tolist()) == ([-3], [2])
    assert (len(after.lines), after.get_xlim()) == (10, (-4, 4))


def test_maps_with_nothing_finite_to_mark():
    for f in (MobiusMap(1, 0, 0, 1), MobiusMap(1, 1, 0, 1)):
        assert not plot_mobius(f, Line(0, 1)).axes[1].collections


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((MobiusMap("t", 0, 0, 1),), {}, "holds t"),
        ((EXAMPLE, Circle(0, "r")), {}, "holds r"),
        ((EXAMPLE, [1]), {}, "Circle or a Line"),
        ((np.eye(2),), {}, "must be a MobiusMap"),
        ((EXAMPLE,), {"extent": 0}, "extent"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(GeomattnError, match=message):
        plot_mobius(*arguments, **options)
