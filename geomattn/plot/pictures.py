"""Curvature over a slice: as a map of the coordinates, or on the output surface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from geomattn.arrays import require_count
from geomattn.errors import GeomattnError
from geomattn.geometry.manifold import Manifold
from geomattn.geometry.metric_sources import Gaussian, VaryingGaussian, Weights
from geomattn.geometry.setting import Parameters
from geomattn.plot.proofs import Proofs
from geomattn.plot.style import PLAIN, Colours, check_axes, new_axes, set_title, symbol_text
from geomattn.plot.values import LABELS, Sampler
from geomattn.plot.window import Window

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

MAX_PANELS = 8
# Each cell of a surface is a polygon that matplotlib sorts and draws by itself.
_SURFACE_RESOLUTION = 81
_MESH_LINES = 10
_ALONG_GEODESIC = np.linspace(0, 1, 200)


def curvature(
    manifold: Manifold,
    ranges: object = None,
    *,
    at: object = None,
    parameters: Parameters = None,
    quantity: str = "scalar_curvature",
    geodesics: Any = (),
    signs: bool = False,
    resolution: int | None = None,
    scale: str = "auto",
    limit: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the curvature $R$ over two coordinates: red above zero, blue below. This is ``M.plot()``.

    With more coordinates it is the whole manifold's curvature at the points of a slice. For a
    rank-deficient map it is the curvature of the image.

    Parameters
    ----------
    manifold
    ranges
        ``{"u": (-1, 1), "w": (0, 2)}``, names alone as in ``"u w"``, or one pair for both axes. By default,
        the first two coordinates, over their domains if those are finite and else within 3 of ``at``.
    at
        A point of the slice, or values for some coordinates by name; the origin if the domain allows.
    parameters
        A value for each parameter.
    quantity
        ``"scalar_curvature"``, ``"gaussian_curvature"``, ``"kretschmann"``, or ``"sectional_curvature"``
        for the plane of the two axes.
    geodesics
        Results of ``M.geodesic``, or pairs of points to join. One that leaves the slice is dashed.
    signs
        Hatch the parts on which the sign is proved. Isolated singular points of a surface are always marked.
    resolution
        Cells along each side; by default 201, and fewer as points get dearer.
    scale
        ``"linear"``; ``"log"``, which is linear near zero; or ``"auto"``, log if the values span decades.
    limit
        The curvature that gets the deepest colour.
    title
        Plain text.
    ax
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> saddle = Manifold([["1 + v^2", "u*v"], ["u*v", "1 + u^2"]], "u v")
    >>> figure = curvature(saddle, (-2, 2))
    >>> float(figure.axes[0].images[0].get_array().min())
    -2.0
    """
    check_axes(ax)
    colours, sampler = Colours(scale, limit), Sampler(manifold, quantity, parameters)
    return _draw([_Heatmap(sampler, ranges, at, resolution, geodesics, signs)], [title], colours, ax)


def surface(
    manifold: Manifold,
    ranges: object = None,
    *,
    at: object = None,
    parameters: Parameters = None,
    quantity: str = "scalar_curvature",
    outputs: Sequence[int] | None = None,
    resolution: int | None = None,
    scale: str = "auto",
    limit: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    r"""Draw the outputs $\mu$ of a slice as a surface in 3-D, coloured by curvature.

    For a weight manifold the surface is $2\sqrt{a}$, which has the weights' metric. ``outputs`` numbers
    three outputs to draw; by default more than three are projected on their principal components.
    The other arguments are those of `curvature`, and ``ax`` must be 3-D.

    Examples
    --------
    >>> import geomattn as ga
    >>> figure = surface(ga.output_manifold(["u", "v", "u*v"], "u v"), (-1, 1))
    >>> figure.axes[0].get_zlabel()
    'output 2'
    """
    check_axes(ax, solid=True)
    colours, sampler = Colours(scale, limit), Sampler(manifold, quantity, parameters)
    return _draw([_Surface(sampler, ranges, at, resolution, outputs)], [title], colours, ax)


def compare(
    manifolds: Mapping[str, Manifold],
    ranges: object = None,
    *,
    at: object = None,
    quantity: str = "scalar_curvature",
    surfaces: bool = False,
    resolution: int | None = None,
    scale: str = "auto",
    limit: float | None = None,
) -> Figure:
    """Draw the curvature $R$ of several manifolds side by side on one scale, such as ungated beside gated.

    ``manifolds`` maps each panel's title to its manifold. With ``surfaces`` the panels are those of
    `surface`. The other arguments are those of `curvature`.

    Examples
    --------
    >>> import geomattn as ga
    >>> head = ga.Gated(lambda x: [x[0], x[1], 1], [[1, 0], [0, 1], [1, -1]], gate_strength="alpha")
    >>> M = ga.output_manifold(head, "u v")
    >>> figure = compare({"ungated": M.subs({"alpha": 0}), "gated": M.subs({"alpha": 1})}, resolution=21)
    >>> [bool(ax.images[0].get_array().any()) for ax in figure.axes[:2]]
    [False, True]
    """
    check_axes(None)
    if not isinstance(manifolds, Mapping) or not 1 <= len(manifolds) <= MAX_PANELS:
        raise GeomattnError(
            f"manifolds must map from 1 to {MAX_PANELS} titles to manifolds, as in "
            f'{{"ungated": M0, "gated": M1}}, but got {manifolds!r:.60}.'
        )
    colours, kind = Colours(scale, limit), _Surface if surfaces else _Heatmap
    panels = [kind(Sampler(each, quantity, None), ranges, at, resolution) for each in manifolds.values()]
    return _draw(panels, list(manifolds), colours, None)


def _draw(panels: Sequence[Any], titles: Sequence[Any], colours: Colours, ax: Any) -> Figure:
    solid = isinstance(panels[0], _Surface)
    colours.fit(np.concatenate([panel.values.ravel() for panel in panels]))
    axes = new_axes(len(panels), solid=solid) if ax is None else [ax]
    for panel, title, each in zip(panels, titles, axes):
        panel.draw(each, colours.mappable)
        set_title(each, title, panel.notes)
        if solid and ax is None:
            each.view_init(*_viewpoint(panel.image))
    layout = {"shrink": 0.7, "pad": 0.1 / len(axes)} if solid else {"pad": 0.04 / len(axes)}
    colours.add_bar(axes, LABELS[panels[0].window.sampler.quantity], **layout)
    return axes[0].figure


class _Heatmap:
    """A curvature sampled over a window, to draw as colours with any geodesics on top."""

    def __init__(
        self,
        sampler: Sampler,
        ranges: object,
        at: object,
        resolution: int | None,
        geodesics: Any = (),
        signs: bool = False,
    ) -> None:
        self.paths = _read_geodesics(sampler.manifold, geodesics)
        self.window = Window(sampler, ranges, at, np.concatenate(self.paths) if self.paths else None)
        self.values = self.window.sample(resolution)[1]
        self.proofs = Proofs(self.window, signs)
        self.notes = self.window.notes(self.values) + self.proofs.notes
        if not all(map(self._in_slice, self.paths)):
            self.notes.append("dashed: projected on the slice")

    def _in_slice(self, path: np.ndarray) -> bool:
        offsets = np.delete(path - self.window.centre, self.window.axes, axis=1)
        return bool((np.abs(offsets) <= 1e-6 * np.ptp(path, axis=0).max()).all())

    def draw(self, ax: Any, colours: ScalarMappable) -> None:
        window = self.window
        ax.imshow(
            np.nan_to_num(self.values, nan=np.nan, posinf=1e300, neginf=-1e300),
            cmap=colours.cmap,
            norm=colours.norm,
            origin="lower",
            extent=np.ravel(window.limits),
            aspect="auto",
            interpolation="nearest",
        )
        self.proofs.draw(ax)
        for path in self.paths:
            x, y = path[:, window.axes].T
            ax.plot(x, y, color="white", linewidth=2.8, alpha=0.7)
            dashes = "-" if self._in_slice(path) else "--"
            ax.plot(x, y, dashes, color="black", linewidth=1.2, marker="o", ms=3.5, markevery=[0, -1])
        ax.set(xlim=window.limits[0], ylim=window.limits[1])
        ax.set_xlabel(symbol_text(window.coordinates[window.axes[0]]), **PLAIN)
        ax.set_ylabel(symbol_text(window.coordinates[window.axes[1]]), **PLAIN)


def _read_geodesics(manifold: Manifold, geodesics: Any) -> list[np.ndarray]:
    paths = []
    for given in geodesics if np.iterable(geodesics) else [geodesics]:
        is_pair = bool(np.iterable(given)) and len(given) == 2 and np.iterable(given[0])
        curve = manifold.geodesic(given[0], to=given[1]) if is_pair else given
        if getattr(curve, "coordinates", None) != manifold.coordinates or not callable(curve):
            raise GeomattnError(
                "geodesics must list results of this manifold's geodesic method, or pairs of points as in "
                f"[([0, 0], [1, 1])], but it holds {given!r:.60}."
            )
        paths.append(curve(_ALONG_GEODESIC))
    return paths


class _Surface:
    """The image of a window in three dimensions, to draw in the colours of its curvature."""

    def __init__(
        self, sampler: Sampler, ranges: object, at: object, resolution: int | None, outputs: object = None
    ) -> None:
        source = sampler.setting.source
        if not isinstance(source, Gaussian | VaryingGaussian | Weights):
            raise GeomattnError(
                "a surface needs a map, and this manifold has only a metric. Draw it with curvature, or "
                "make it with output_manifold or weight_manifold."
            )
        size = sampler.setting.shapes[0][0]
        if outputs is not None:
            if not np.iterable(outputs) or len(list(outputs)) != 3:
                raise GeomattnError(f"outputs must number three of the outputs, but got {outputs!r:.60}.")
            outputs = [require_count("an entry of outputs", i, least=0, most=size - 1) for i in outputs]
        self.window = Window(sampler, ranges, at)
        points, self.values = self.window.sample(resolution, _SURFACE_RESOLUTION)
        self.notes = self.window.notes(self.values)

        rows = points.reshape(self.values.size, -1)
        image = sampler.image(rows)
        image[~(sampler.bounds.inside(rows).all(axis=1) & np.isfinite(image).all(axis=1))] = np.nan
        name = "2√weight" if isinstance(source, Weights) else "output"
        image = 2 * np.sqrt(image) if isinstance(source, Weights) else image
        if outputs is None and size > 3:
            image, share = _principal_components(image)
            self.labels = [f"component {i}" for i in (1, 2, 3)]
            self.notes.append(f"3 principal components of {size} hold {share:.1%} of the variance")
        else:
            outputs = outputs or [0, 1, 2]
            image = np.pad(image, [(0, 0), (0, max(0, 3 - size))])[:, outputs]
            self.labels = [f"{name} {i}" if i < size else "" for i in outputs]
        self.image = image.T.reshape(3, *self.values.shape)

    def draw(self, ax: Any, colours: ScalarMappable) -> None:
        values, image = self.values, self.image
        cells = (values[1:, 1:] + values[1:, :-1] + values[:-1, 1:] + values[:-1, :-1]) / 4
        faces = colours.to_rgba(np.ma.masked_invalid(cells))
        # Darker rows of cells make the mesh: lines drawn over the surface would show through its folds.
        step = (len(cells) + _MESH_LINES - 1) // _MESH_LINES
        lines = np.zeros(cells.shape, dtype=bool)
        if step >= 4:
            lines[::step] = lines[:, ::step] = lines[-1] = lines[:, -1] = True
        faces[..., :3] *= np.where(lines, 0.8, 0.97)[..., None]
        ax.plot_surface(*image, facecolors=faces, rstride=1, cstride=1, shade=False, linewidth=0.3)
        # One unit is equally long on each axis, or the picture would misstate the bending.
        low, high = np.nanmin(image, axis=(1, 2)), np.nanmax(image, axis=(1, 2))
        sides = np.maximum(high - low, 0.4 * (high - low).max() or 1)
        for axis, middle, side, label in zip("xyz", (low + high) / 2, sides, self.labels):
            ax.set(**{f"{axis}lim": (middle - side / 2, middle + side / 2), f"{axis}label": label})
            getattr(ax, f"{axis}axis").pane.set_visible(False)
            ax.locator_params(axis, nbins=2 + round(3 * side / sides.max()), steps=[1, 2, 5], min_n_ticks=1)
        ax.set_box_aspect(sides, zoom=0.82)


def _viewpoint(image: np.ndarray) -> tuple[float, float]:
    """An elevation and an azimuth, in degrees, from which the surface is not seen edge on."""
    rows = image.reshape(3, -1).T
    normal = np.linalg.svd(np.nan_to_num(rows - np.nanmean(rows, axis=0)), full_matrices=False)[2][-1]
    x, y, z = normal * np.copysign(1, normal[2])
    if z > 0.9:
        return 30, -60
    quadrant = np.degrees(np.arctan2(y, x)) // 90
    return 25, 90 * quadrant + 30


def _principal_components(image: np.ndarray) -> tuple[np.ndarray, float]:
    centred = image - np.nanmean(image, axis=0)
    _, sizes, directions = np.linalg.svd(np.nan_to_num(centred), full_matrices=False)
    return centred @ directions[:3].T, float(np.sum(sizes[:3] ** 2) / np.sum(sizes**2)) if sizes.any() else 1
