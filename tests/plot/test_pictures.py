import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import geomattn as ga
from geomattn import plot
from tests import cases

SADDLE = ga.output_manifold(["u", "v", "u*v"], "u v")


def drawn(figure, panel=0):
    """The coordinates of the cells' centres, as the axes place them, and the cells' values."""
    (image,) = figure.axes[panel].images
    values, (left, right, bottom, top) = image.get_array().filled(np.nan), image.get_extent()
    shares = (np.arange(len(values)) + 0.5) / len(values)
    assert image.origin == "lower"
    return *np.meshgrid(left + (right - left) * shares, bottom + (top - bottom) * shares), values


def notes(figure, panel=0):
    return " ".join(text.get_text().replace("\n", " ") for text in figure.axes[panel].texts)


def corners(figure):
    """The points of a drawn surface, as matplotlib holds them."""
    (polygons,) = figure.axes[0].collections
    stored = polygons._faces if hasattr(polygons, "_faces") else polygons._vec[:3].T
    return np.asarray(stored).reshape(-1, 3).T


def test_each_cell_has_the_curvature_of_its_place():
    manifold = ga.output_manifold(["u", "v", "u^2*v"], "u v")
    figure = manifold.plot({"v": (-1, 2), "u": (0, "pi")}, quantity="gaussian_curvature", resolution=7)
    v, u, values = drawn(figure)
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("v", "u")
    assert_allclose(values, -4 * u**2 / (1 + 4 * u**2 * v**2 + u**4) ** 2)


def test_the_scale_is_centred_on_zero_with_red_above():
    (image,) = SADDLE.plot((-1, 1), resolution=9).axes[0].images
    assert (image.norm.vmin, image.norm.vmax) == (-2, 2)
    below, zero, above = image.to_rgba(np.array([-1.0, 0.0, 1.0]))
    assert below[2] > below[0] and above[0] > above[2] and np.ptp(zero[:3]) < 0.01


def test_values_over_many_decades_get_a_log_scale_unless_told_otherwise():
    manifold = cases.gated3()
    assert isinstance(manifold.plot(resolution=41).axes[0].images[0].norm, SymLogNorm)
    (image,) = manifold.plot(resolution=41, scale="linear", limit=3).axes[0].images
    assert image.norm(1.5) == 0.75 and image.norm.vmin == -3


def test_a_flat_map_is_exactly_blank():
    figure = cases.FLAT["no gate on the grid"]().plot(resolution=9)
    assert not drawn(figure)[2].any() and "proved flat" in notes(figure)


def test_rounding_noise_is_not_drawn_where_a_curved_manifold_has_no_scalar_curvature():
    product = np.diag(np.array([1, "sin(t)^2", "1/y^2", "1/y^2"], dtype=object))
    manifold = ga.Manifold(product, "t p x y", domain={"t": (0, "pi"), "y": (0, None)})
    figure = manifold.plot("t y", resolution=15)
    t, y, values = drawn(figure)
    assert manifold.lambdify("scalar_curvature")(np.stack([t, 0 * t, 0 * t, y], axis=-1)).any()
    assert not values.any() and "within rounding" in notes(figure)
    assert_allclose(drawn(manifold.plot("x y", quantity="sectional_curvature", resolution=3))[2], -1)


def test_a_tiny_curvature_is_not_taken_for_noise():
    small = cases.head(cases.K3, np.array(cases.V3) * 1e5, gate=cases.W3).plot(resolution=21)
    usual = cases.gated3().plot(resolution=21)
    assert_allclose(drawn(small)[2], 1e-10 * drawn(usual)[2], rtol=1e-6)
    assert_allclose(small.axes[0].images[0].norm.vmax, 1e-10 * usual.axes[0].images[0].norm.vmax)


def test_a_tiny_curvature_that_floats_lose_is_recomputed():
    u, v, values = drawn(
        ga.output_manifold(["u + v^2", "sinh(v)", "sin(u + v^2) + 1e-16*v^2"], "u v").plot(
            (0.2, 1), resolution=4
        )
    )
    # In the chart x = u + v², y = sinh v it is a graph z(x, y).
    x, bend = u + v**2, 2e-16 * (1 - v * np.tanh(v)) / np.cosh(v) ** 2
    assert_allclose(values, -2 * np.sin(x) * bend / (1 + np.cos(x) ** 2) ** 2, rtol=1e-4)


def test_a_slice_shows_the_whole_manifolds_curvature():
    figure = cases.CURVED["gated_3d"][0]().plot({"u": (0, 0.6), "w": (0, 1)}, at={"v": -0.2}, resolution=3)
    assert_allclose(drawn(figure)[2][1, 1], -46.714116382797921)
    assert "v = -0.2" in notes(figure)


@pytest.mark.parametrize("axes", [None, "w v", "u w"])
def test_a_rank_deficient_map_shows_its_images_curvature(axes):
    manifold = ga.output_manifold(["u + w", "v", "(u + w)*v"], "u v w")
    figure = manifold.plot(axes, at=[0.5, 1, 0.25], resolution=4)
    across, up, values = drawn(figure)
    x = {"u": 0.5, "v": 1, "w": 0.25, figure.axes[0].get_xlabel(): across, figure.axes[0].get_ylabel(): up}
    assert_allclose(values, -2 / (1 + (x["u"] + x["w"]) ** 2 + x["v"] ** 2) ** 2)
    assert "rank 2" in notes(figure)


def test_the_domain_sets_the_ranges_and_what_is_outside_it_is_grey():
    figure = ga.families.categorical(3).plot(resolution=10)
    p, q, values = drawn(figure)
    assert_allclose(figure.axes[0].images[0].get_extent(), [0, 1, 0, 1])
    assert np.isnan(values[p + q > 1.01]).all() and np.allclose(values[p + q < 0.99], 0.5)
    assert "0.5 throughout" in notes(figure) and "grey" in notes(figure)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("manifold", "missing"),
    [
        (ga.output_manifold(["u", "v", "sqrt(5 - u^2 - v^2)"], "u v"), lambda u, v: u * u + v * v > 5),
        (ga.output_manifold(["u", "log(v)"], "u v"), lambda u, v: v < 0),
        (ga.output_manifold(["relu(u)", "v", "relu(u)*v"], "u v"), lambda u, v: u < 0),
        (ga.output_manifold(["u", "v"], "u v", covariance="v"), lambda u, v: v < 0),
        (ga.families.normal().pullback(["u", "u + v/7"], "u v"), lambda u, v: u + v / 7 < 0),
    ],
)
def test_points_without_a_curvature_are_grey(manifold, missing):
    u, v, values = drawn(manifold.plot(resolution=6))
    assert (np.isnan(values) == missing(u, v)).all()


def test_parameters_are_needed_and_shown():
    manifold = ga.output_manifold(["theta", "v", "alpha*theta*v"], "theta v")
    with pytest.raises(ga.GeomattnError, match="alpha has no value"):
        manifold.plot()
    figure = manifold.plot(parameters={"alpha": 2}, resolution=3)
    assert (drawn(figure)[2][1, 1], notes(figure), figure.axes[0].get_xlabel()) == (-8, "α = 2", "θ")


@pytest.mark.parametrize("draw", [plot.curvature, plot.surface])
def test_a_title_stays_text(draw):
    title = r"50% of $\frac{ head_3 & #4 $"
    figure = draw(SADDLE, title=title, resolution=3)
    figure.savefig(io.BytesIO())
    assert figure.axes[0].get_title() == title


def test_geodesics_are_drawn_in_a_window_that_holds_them():
    half_plane = ga.Manifold([["1/y^2", 0], [0, "1/y^2"]], "x y", domain={"y": (0, None)})
    given = [([0, 4], [6, 4]), half_plane.geodesic([3, 5], [1, 0])]
    ax = half_plane.plot(geodesics=given, resolution=3).axes[0]
    for line in ax.lines:
        assert_allclose(np.hypot(line.get_xdata() - 3, line.get_ydata()), 5)
    assert len(ax.lines) == 4 and ax.get_xlim()[1] > 6 and ax.get_ylim()[1] > 5 and ax.get_ylim()[0] == 0


def test_a_geodesic_that_leaves_the_slice_is_dashed():
    space = ga.Manifold(np.eye(3), "x y z")
    figure = space.plot(geodesics=[space.geodesic([0, 0, 0], [1, 1, z]) for z in (0, 1)], resolution=3)
    assert [line.get_linestyle() for line in figure.axes[0].lines[1::2]] == ["-", "--"]


def test_a_surface_lies_on_the_outputs_and_has_their_colours():
    figure = plot.surface(SADDLE, (-1, 1), resolution=5, outputs=[2, 0, 1])
    z, u, v = corners(figure)
    assert_allclose(z, u * v, atol=1e-15)
    colours = figure.axes[0].collections[0].get_facecolor()
    assert (colours[:, 2] > colours[:, 0]).all()


def test_the_weights_are_drawn_on_a_sphere_of_radius_two():
    figure = plot.surface(ga.weight_manifold(ga.Head(cases.K3, cases.V3), "u v"), resolution=5)
    assert_allclose(np.linalg.norm(corners(figure), axis=0), 2)


def test_many_outputs_are_projected_without_loss_if_they_span_three_dimensions():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 3)))[0].T
    turned = ga.output_manifold(lambda x: ga.ops.stack([x[0], x[1], x[0] * x[1]]) @ rotation, "u v")
    figure, plain = plot.surface(turned, resolution=4), plot.surface(SADDLE, resolution=4)
    assert_allclose(
        *(np.linalg.norm(corners(f) - corners(f)[:, :1], axis=0) for f in (figure, plain)), atol=1e-12
    )
    assert "100.0%" in notes(figure)


@pytest.mark.parametrize("formulas", [["u", "v"], ["u + v"], [1, 2, 3, 4]])
def test_a_surface_of_few_outputs_or_low_rank_is_drawn(formulas):
    figure = plot.surface(ga.output_manifold(formulas, "u v"), resolution=3)
    figure.savefig(io.BytesIO())
    assert not corners(figure)[2].any() and "proved flat" in notes(figure)


def test_ungated_and_gated_share_one_scale():
    figure = plot.compare({"ungated": cases.head(cases.K3, cases.V3), "gated": cases.gated3()}, resolution=3)
    assert [ax.get_title() for ax in figure.axes[:2]] == ["ungated", "gated"]
    assert figure.axes[0].images[0].norm is figure.axes[1].images[0].norm
    assert not drawn(figure, 0)[2].any()
    assert_allclose(drawn(figure, 1)[2][1, 1], -0.17492543701528192)


def test_given_axes_are_used():
    figure = Figure()
    assert SADDLE.plot(ax=figure.add_subplot(), resolution=3) is figure and figure.axes[0].images


def test_curvature_against_gate_strength():
    figure = plot.against_parameter(cases.gated_affine("alpha"), "alpha", [0, 0.5, 1], at=[[0, 0], {"u": 1}])
    at_origin, elsewhere = figure.axes[0].lines[:2]
    assert_allclose(at_origin.get_xydata(), [[0, 0], [0.5, 0.012929292929292929], [1, 24 / 49]])
    assert elsewhere.get_label() == "at (1, 0)"


def test_a_sweep_survives_a_value_that_drops_the_rank():
    line = plot.against_parameter(ga.Manifold([["r^2", 0], [0, "r^2*cos(t)^2"]], "t p"), "r", [0, 1, 2])
    assert_allclose(line.axes[0].lines[0].get_ydata(), [np.nan, 2, 0.5])
    assert "singular" in notes(line)


def test_curvature_against_depth():
    ax = plot.against_depth(cases.depth, [4, 1, 2], at=[[0, 0], [3, 0]]).axes[0]
    assert_allclose(ax.lines[0].get_xydata(), [[1, 0.5], [2, 2], [4, 8]])
    assert ax.get_yscale() == "log" and ax.lines[0].get_label().endswith("slope 2.00")
    assert [len(hollow.get_offsets()) for hollow in ax.collections] == [0, 3]


def test_a_stack_that_stays_flat_is_drawn_on_a_linear_axis():
    ax = plot.against_depth(lambda layers: ga.output_manifold(["u", "v", f"{layers}*u"], "u v"), [1, 2]).axes[
        0
    ]
    assert ax.get_yscale() == "linear" and not ax.lines[0].get_ydata().any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.curvature(ga.Head(cases.K3, cases.V3)), "output_manifold"),
        (lambda: ga.Manifold([[1]], "x").plot(), "two coordinates"),
        (lambda: SADDLE.plot({"x": (0, 1)}), "unknown here"),
        (lambda: SADDLE.plot((1, 0)), "low < high"),
        (lambda: SADDLE.plot((0, np.inf)), "ranges"),
        (lambda: SADDLE.plot("u v u w"), "has two"),
        (lambda: SADDLE.plot(at=[1]), "one number for each"),
        (lambda: SADDLE.plot(at={"u": 0, SADDLE.coordinates[0]: 1}), "twice"),
        (lambda: SADDLE.plot(quantity="scalar"), "scalar_curvature"),
        (lambda: SADDLE.plot(resolution=10**6), "2001"),
        (lambda: SADDLE.plot(scale="logs"), "'log'"),
        (lambda: SADDLE.plot(limit=0), "positive"),
        (lambda: SADDLE.plot(geodesics=[[0, 0], [1, 1]]), "pairs of points"),
        (lambda: SADDLE.plot(ax="left"), "matplotlib axes"),
        (lambda: ga.families.normal().plot((-2, -1)), "no curvature anywhere"),
        (lambda: ga.families.normal().plot(at=[0, -1]), "outside the domain"),
        (lambda: ga.Manifold(np.eye(3), "x y z").plot(quantity="gaussian_curvature"), "surface"),
        (lambda: plot.surface(ga.families.normal()), "only a metric"),
        (lambda: plot.surface(SADDLE, outputs=[0, 1, 3]), "from 0 to 2"),
        (lambda: plot.surface(SADDLE, ax=Figure().add_subplot()), "3d"),
        (lambda: plot.compare([SADDLE]), "titles to manifolds"),
        (lambda: plot.against_parameter(SADDLE, "alpha"), "alpha"),
        (lambda: plot.against_depth(SADDLE), "function from a depth"),
        (lambda: plot.against_depth(cases.depth, [0]), "at least 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ga.GeomattnError, match=message):
        call()


def test_matplotlib_is_needed_only_to_draw():
    code = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "import geomattn as ga, geomattn.plot\n"
        "try: ga.Manifold([[1, 0], [0, 1]], 'u v').plot()\n"
        "except ga.GeomattnError as error: print(error)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "Install the 'plot' extra" in printed


def test_an_overflow_is_not_drawn_as_a_hole_where_long_double_is_float64(monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)
    manifold = ga.output_manifold(["u", "v", "v*sinh(u)/cosh(u)"], "u v")
    *_, values = drawn(manifold.plot({"u": (600, 1000), "v": (-1, 1)}, resolution=8))
    assert_allclose(values, 0, atol=1e-300)


def test_a_curved_region_of_lower_rank_is_not_drawn_as_flat():
    manifold = ga.output_manifold(["u", "v", "u*v + relu(w)"], "u v w")
    with pytest.raises(ga.GeomattnError, match="each point is singular"):
        manifold.plot({"u": (-1, 1), "v": (-1, 1)}, at={"w": -1}, resolution=4)
