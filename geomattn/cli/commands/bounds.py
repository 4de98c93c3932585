"""``geomattn bounds``: enclose the least and the greatest value of a scalar on a box of one spec file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from geomattn.cli.commands.region_options import region_options, run, spec_argument
from geomattn.errors import GeomattnError

if TYPE_CHECKING:
    from geomattn.geometry.manifold import Manifold
    from geomattn.geometry.regions import Bounds, Ranges


@click.command("bounds")
@spec_argument
@click.argument("quantity", required=False)
@click.option("--tolerance", type=float, default=1e-6, show_default=True, help="The width of each enclosure.")
@region_options
def command(quantity: str | None, tolerance: float, **options: Any) -> None:
    """Enclose the least and greatest curvature on a region.

    QUANTITY is a name, a component such as "metric[u, v]", or a formula. It is gaussian_curvature for a
    surface, and otherwise scalar_curvature. The exit status is 1 if the tolerance is not met.

    \b
    Example:
      geomattn bounds examples/specs/gated3.toml --range u=-1:1 --range v=-1:1
    """

    def compute(manifold: Manifold, over: Ranges, limit: int | None) -> Bounds:
        if not over:
            example = " ".join(f"--range {x}=-1:1" for x in manifold.coordinates[:3])
            raise GeomattnError(f"bounds need a range for each coordinate, as in {example}.")
        default = "gaussian_curvature" if manifold.dimension == 2 else "scalar_curvature"
        return manifold.bounds(
            default if quantity is None else quantity, over=over, tolerance=tolerance, max_boxes=limit
        )

    run(compute, **options)
