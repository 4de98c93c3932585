"""``geomattn prove``: prove or refute an inequality on a region of one spec file."""

from __future__ import annotations

import re
from typing import Any

import click

from geomattn.cli.commands.region_options import region_options, run, spec_argument

_NEGATIVE_CLAIM = re.compile(r"-(?!-).*[<>≤≥]")


class _Prove(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A space keeps a claim such as ``-1 < u`` from being taken for an option."""
        return super().parse_args(ctx, [" " + x if _NEGATIVE_CLAIM.match(x) else x for x in args])


@click.command("prove", cls=_Prove)
@spec_argument
@click.argument("claim")
@region_options
def command(claim: str, **options: Any) -> None:
    """Prove or refute an inequality on a region.

    CLAIM compares formulas in quantities, coordinates and parameters. Without any --range it is about the
    whole domain. The exit status is 1 if it is refuted or undecided.

    \b
    Example:
      geomattn prove examples/specs/gated3.toml "gaussian_curvature < 1/2" --range u=-1:1 --range v=-1:1
    """
    run(lambda manifold, over, limit: manifold.prove(claim, over=over or None, max_boxes=limit), **options)
