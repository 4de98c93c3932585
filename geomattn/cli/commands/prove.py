"""``geomattn prove``: prove or refute an inequality on a region of one spec file."""

from __future__ import annotations

from typing import Any

import click

from geomattn.cli.commands.region_options import region_options, run, spec_argument


@click.command("prove")
@spec_argument
@click.argument("claim")
@region_options
def command(claim: str, **options: Any) -> None:
    """Prove or refute an inequality on a region.

    CLAIM compares formulas in quantities, coordinates and parameters. Without any --range it is about the
    whole domain. The exit status is 1 if it is refuted or undecided. Put -- before a CLAIM that starts with
    a minus sign, and the options before that.

    \b
    Example:
      geomattn prove examples/specs/gated3.toml "gaussian_curvature < 1/2" --range u=-1:1 --range v=-1:1
    """
    run(lambda manifold, over, limit: manifold.prove(claim, over=over or None, max_boxes=limit), **options)
