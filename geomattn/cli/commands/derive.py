"""``geomattn derive``: write the derivation of a spec file's curvature, or of a theorem."""

from __future__ import annotations

import dataclasses
import importlib
import os
from pathlib import Path

import click

from geomattn.cli.commands.options import parameters_with, parse_point
from geomattn.cli.spec import load_spec
from geomattn.cli.terminal import printable
from geomattn.derive import Derivation, derive_manifold
from geomattn.derive.derivation import output_format
from geomattn.errors import GeomattnError, suggestion
from geomattn.files import check_writable


@click.command("derive")
@click.argument("source", metavar="SPEC|THEOREM")
@click.option("-o", "--output", required=True, metavar="FILE", help="A .tex, .md or .pdf file to write.")
@click.option("--fragment", is_flag=True, help="Write LaTeX for \\input, with no preamble.")
@click.option("--title", help="Plain text. By default, the spec's or the theorem's own title.")
@click.option("--at", "point", metavar="POINT", help="Where to give numbers, such as 0.3,-0.2.")
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="A parameter's value in numbers."
)
def command(
    source: str, output: str, fragment: bool, title: str | None, point: str | None, settings: tuple[str, ...]
) -> None:
    """Write a derivation as LaTeX, Markdown or PDF.

    SPEC is a TOML or JSON file. THEOREM is a name from `geomattn verify --list`.
    """
    # Before the work, which may take a while.
    output_format(output, fragment=fragment)
    check_writable(output)
    if os.path.isfile(source) or Path(source).suffix or Path(source).name != source:
        spec = load_spec(source)
        at = None if point is None else parse_point(point, spec.manifold.coordinates)
        parameters = parameters_with(spec, settings)
        derivation = derive_manifold(spec.manifold, title=spec.title, at=at, parameters=parameters)
    else:
        derivation = _theorem_derivation(source, with_values=point is not None or bool(settings))
    if title is not None:
        derivation = dataclasses.replace(derivation, title=title)
    click.echo(f"Wrote {printable(str(derivation.save(output, fragment=fragment)))}")


def _theorem_derivation(name: str, *, with_values: bool) -> Derivation:
    theorems = importlib.import_module("geomattn.theorems")
    if name not in theorems.names():
        raise GeomattnError(f"{name!r} is neither a file nor a theorem. {suggestion(name, theorems.names())}")
    if with_values:
        raise GeomattnError(f"--at and --set are for spec files, and {name} is a theorem. Leave them out.")
    return theorems.get(name).derivation()
