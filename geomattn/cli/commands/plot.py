"""``geomattn plot``: a picture of the curvature of one spec file, or of several side by side."""

from __future__ import annotations

import dataclasses
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from geomattn.cli.terminal import printable
from geomattn.errors import GeomattnError, import_extra
from geomattn.files import check_writable, write_atomically

_FORMATS = (".png", ".pdf", ".svg")
_DOTS_PER_INCH = 150
_STEPS = 41
# For each kind of picture: what to call it, and the options that do not apply to it.
_UNUSED = {
    "against": ("--against", ("--range", "--surface", "--geodesic", "--signs", "--scale", "--limit")),
    "compare": ("several specs", ("--against", "--geodesic", "--signs")),
    "surface": ("--surface", ("--geodesic", "--signs")),
}


@click.command("plot")
@click.argument("spec_files", metavar="SPEC...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="FILE", help="A .png, .pdf or .svg file to write.")
@click.option("--range", multiple=True, metavar="NAME=LOW:HIGH", help="An axis, as in u=-2:2. Up to twice.")
@click.option("--at", multiple=True, metavar="POINT", help="A point of the slice, as in 0,0,0.5.")
@click.option("--set", multiple=True, metavar="NAME=VALUE", help="Give a parameter a value. Repeatable.")
@click.option("--surface", is_flag=True, help="Draw the outputs as a surface in 3-D.")
@click.option(
    "--against", metavar="NAME=LOW:HIGH", help="Draw the curvature at each --at against a parameter."
)
@click.option("--geodesic", multiple=True, metavar="POINT:POINT", help="Join two points. Repeatable.")
@click.option("--signs", is_flag=True, help="Hatch the parts on which the sign is proved.")
@click.option(
    "--quantity",
    type=click.Choice(["scalar_curvature", "gaussian_curvature", "sectional_curvature", "kretschmann"]),
    default="scalar_curvature",
    help="The curvature to draw; the scalar by default.",
)
@click.option("--resolution", type=click.IntRange(2, 2001), metavar="N", help="Samples along each axis.")
@click.option("--scale", type=click.Choice(["auto", "linear", "log"]), help="The colour scale.")
@click.option("--limit", type=float, metavar="R", help="The curvature that gets the deepest colour.")
@click.option("--title", help="Plain text. By default, the spec's own title.")
def command(spec_files: tuple[str, ...], output: str, **options: Any) -> None:
    """Draw the curvature of a map.

    SPEC is a TOML or JSON file. Several are drawn side by side, on one colour scale.

    \b
    Example:
      geomattn plot examples/specs/gated3.toml --range u=-2:2 --geodesic -1,0:1,1 -o gated3.png
    """
    suffix = Path(output).suffix.lower()
    if suffix not in _FORMATS:
        raise GeomattnError(f"cannot tell the format of {output}. End its name in {', '.join(_FORMATS)}.")
    check_writable(output)
    kind = _kind(len(spec_files), options)
    import_extra("matplotlib", "plot").use("agg")
    figure = _draw(kind, spec_files, options)
    picture = io.BytesIO()
    figure.savefig(picture, format=suffix[1:], dpi=_DOTS_PER_INCH, bbox_inches="tight")
    import_extra("matplotlib.pyplot", "plot").close(figure)
    click.echo(f"Wrote {printable(str(write_atomically(output, picture.getvalue())))}")


def _kind(count: int, options: dict[str, Any]) -> str:
    given = {f"--{name}" for name, value in options.items() if value is not False and value not in (None, ())}
    kind = "compare" if count > 1 else next((k for k in _UNUSED if f"--{k}" in given), "curvature")
    name, unused = _UNUSED.get(kind, ("", ()))
    for option in sorted(given.intersection(unused)):
        raise GeomattnError(f"{option} has no meaning with {name}. Leave one of them out.")
    if len(options["at"]) > 1 and kind != "against":
        raise GeomattnError("--at is given twice, but a slice has one. Only --against takes several.")
    return kind


def _draw(kind: str, spec_files: Sequence[str], options: dict[str, Any]) -> Any:
    # Imported here so that --help does not wait for SymPy.
    import numpy as np

    from geomattn import plot
    from geomattn.cli.commands.options import parameters_with, parse_point
    from geomattn.cli.spec import load_spec, parameter_values

    specs = [load_spec(name) for name in spec_files]
    spec, coordinates = specs[0], specs[0].manifold.coordinates
    points = [parse_point(text, coordinates) for text in options["at"]]
    title = spec.title if options["title"] is None else options["title"]
    if kind == "against":
        name, ends = _named_range(options["against"], "--against")
        parameter_values([(name, "0")], spec.manifold, "--against")
        if name in parameters_with(dataclasses.replace(spec, parameters={}), options["set"]):
            raise GeomattnError(f"--set fixes {name}, and --against varies it. Leave one of them out.")
        others = {key: x for key, x in parameters_with(spec, options["set"]).items() if key != name}
        return plot.against_parameter(
            _with_values(spec.manifold, others, but=name),
            name,
            np.linspace(*ends, options["resolution"] or _STEPS).tolist(),
            at=points or None,
            quantity=options["quantity"],
            title=title,
        )

    ranges = dict(_named_range(text, "--range") for text in options["range"])
    if len(ranges) < len(options["range"]):
        raise GeomattnError("--range names one coordinate twice. Give each axis once.")
    shared = {name: options[name] for name in ("quantity", "resolution", "limit")}
    shared |= {"at": points[0] if points else None, "scale": options["scale"] or "auto"}
    # Among several specs, --set is for those that have parameters.
    takers = [each for each in specs if each.manifold.parameters] or specs
    manifolds = [
        _with_values(each.manifold, parameters_with(each, options["set"] if each in takers else ()))
        for each in specs
    ]
    if kind == "compare":
        titles = [each.title for each in specs]
        if len(set(titles)) < len(titles):
            titles = [f"{number}: {text}" for number, text in enumerate(titles, 1)]
        figure = plot.compare(dict(zip(titles, manifolds)), ranges, surfaces=options["surface"], **shared)
        if options["title"]:
            figure.suptitle(printable(options["title"]), parse_math=False, usetex=False)
        return figure
    if kind == "surface":
        return plot.surface(manifolds[0], ranges, title=title, **shared)
    geodesics = [_two_points(text, coordinates) for text in options["geodesic"]]
    return plot.curvature(
        manifolds[0], ranges, geodesics=geodesics, signs=options["signs"], title=title, **shared
    )


def _with_values(manifold: Any, values: dict[str, Any], but: str | None = None) -> Any:
    manifold = manifold.subs(values)
    if missing := [symbol.name for symbol in manifold.parameters if symbol.name != but]:
        raise GeomattnError(
            f"a picture needs a value for {', '.join(missing[:12])}. "
            f"Add --set {missing[0]}=VALUE, or a [parameters] table to the spec."
        )
    return manifold


def _named_range(text: str, option: str) -> tuple[str, tuple[float, float]]:
    from geomattn.cli.commands.options import split_range
    from geomattn.cli.spec.values import exact_number
    from geomattn.plot.window import read_range

    name, ends = split_range(text, option)
    return name, read_range([exact_number(end, option) for end in ends], option)


def _two_points(text: str, coordinates: Sequence[Any]) -> list[Any]:
    from geomattn.cli.commands.options import parse_point
    from geomattn.parsing.tokens import excerpt

    if text.count(":") != 1:
        raise GeomattnError(f"--geodesic: expected POINT:POINT, such as 0,0:1,-1, got {excerpt(text)}.")
    try:
        return [parse_point(end, coordinates) for end in text.split(":")]
    except GeomattnError as error:
        raise GeomattnError(str(error).replace("--at", "--geodesic")) from None
