"""``geomattn curvature``: the verdict, the formulas and the values of one spec file."""

from __future__ import annotations

from pathlib import Path

import click


@click.command("curvature")
@click.argument("spec_file", metavar="SPEC", type=click.Path(path_type=Path, readable=False))
@click.option(
    "--at", "points", multiple=True, metavar="POINT", help="Evaluate here, as in 0.3,-0.2. Repeatable."
)
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Give a parameter a value. Repeatable."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--full", is_flag=True, help="Compute and print formulas however long they are.")
@click.option(
    "--work-limit", type=click.FloatRange(min=1), metavar="N", help="Allow this much exact algebra."
)
def command(
    spec_file: Path,
    points: tuple[str, ...],
    settings: tuple[str, ...],
    as_json: bool,
    full: bool,
    work_limit: float | None,
) -> None:
    """Prove a map flat or curved, and print its curvature.

    SPEC is a TOML or JSON file with coordinates and a map, a metric or a [head] table.

    \b
    Example:
      geomattn curvature examples/specs/gated3.toml --at 0.3,-0.2 --at 40,-40
    """
    # Imported here so that --help does not wait for SymPy.
    from geomattn.cli import terminal
    from geomattn.cli.commands import curvature_report, curvature_results, options
    from geomattn.cli.spec import load_spec

    spec = load_spec(spec_file, work_limit=work_limit)
    parameters = options.parameters_with(spec, settings)
    exact_points = [options.parse_point(text, spec.manifold.coordinates) for text in points]
    with terminal.activity("Computing"):
        found = curvature_results.examine(spec, exact_points, parameters, full=full, work_limit=work_limit)
    if as_json:
        terminal.print_json(curvature_report.as_json(found))
    else:
        curvature_report.show(found)
