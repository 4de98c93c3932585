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
from geomattn.derive.derivation import check_style, output_format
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
@click.option("--sections", metavar="NAMES", help="Keep only these, such as result,metric,verdict.")
@click.option(
    "--notation", type=click.Choice(["matrix", "index"]), help="For the map's steps.  [default: matrix]"
)
@click.option("--letters", help="The coordinate indices: latin, greek, or five letters such as ijklm.")
@click.option("--prefix", help="What labels start with, or in Markdown the equations' numbers.")
@click.option("--heading-level", type=int, metavar="N", help="1 makes the title a section, and so on to 4.")
@click.option("--line-width", type=float, metavar="POINTS", help="The width of a line or column of LaTeX.")
def command(
    source: str,
    output: str,
    fragment: bool,
    title: str | None,
    point: str | None,
    settings: tuple[str, ...],
    sections: str | None,
    notation: str | None,
    letters: str | None,
    prefix: str | None,
    heading_level: int | None,
    line_width: float | None,
) -> None:
    """Write a derivation as LaTeX, Markdown or PDF.

    SPEC is a TOML or JSON file. THEOREM is a name from `geomattn verify --list`.
    """
    # Before the work, which may take a while.
    output_format(output, fragment=fragment)
    check_style(prefix, heading_level)
    check_writable(output)
    if os.path.isfile(source) or Path(source).suffix or Path(source).name != source:
        spec = load_spec(source)
        at = None if point is None else parse_point(point, spec.manifold.coordinates)
        parameters = parameters_with(spec, settings)
        derivation = derive_manifold(
            spec.manifold,
            title=spec.title,
            at=at,
            parameters=parameters,
            sections=sections,
            notation=notation or "matrix",
            letters=letters,
        )
    else:
        given = {"--at": point, "--set": settings or None, "--notation": notation, "--letters": letters}
        derivation = _theorem_derivation(source, [flag for flag, value in given.items() if value is not None])
        derivation = derivation if sections is None else derivation.only(sections)
    if title is not None:
        derivation = dataclasses.replace(derivation, title=title)
    path = derivation.save(
        output, fragment=fragment, line_width=line_width, prefix=prefix, heading_level=heading_level
    )
    click.echo(f"Wrote {printable(str(path))}")


def _theorem_derivation(name: str, spec_flags: list[str]) -> Derivation:
    theorems = importlib.import_module("geomattn.theorems")
    if name not in theorems.names():
        raise GeomattnError(f"{name!r} is neither a file nor a theorem. {suggestion(name, theorems.names())}")
    if spec_flags:
        raise GeomattnError(f"{spec_flags[0]} is for spec files, and {name} is a theorem. Leave it out.")
    return theorems.get(name).derivation()
