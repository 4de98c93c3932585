"""What ``geomattn prove`` and ``geomattn bounds`` share: their options, and how a result is printed."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from geomattn.cli import terminal
from geomattn.errors import GeomattnError

if TYPE_CHECKING:
    from geomattn.geometry.manifold import Manifold
    from geomattn.geometry.regions import Bounds, Decision

VERSION = 1

spec_argument = click.argument("spec_file", metavar="SPEC", type=click.Path(path_type=Path, readable=False))
_OPTIONS = (
    click.option(
        "--range", "ranges", multiple=True, metavar="NAME=LOW:HIGH", help="A closed range. Repeatable."
    ),
    click.option(
        "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Give a parameter a value. Repeatable."
    ),
    click.option(
        "--max-boxes", type=click.IntRange(min=1), metavar="N", help="Examine at most this many boxes."
    ),
    click.option("-o", "--output", metavar="FILE", help="Also write the derivation, as .tex, .md or .pdf."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
)


def region_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def run(
    compute: Callable[[Manifold, dict[str, tuple[str, str]], int | None], Bounds | Decision],
    *,
    spec_file: Path,
    ranges: tuple[str, ...],
    settings: tuple[str, ...],
    max_boxes: int | None,
    output: str | None,
    as_json: bool,
) -> None:
    """Print the result, and exit with status 1 unless it is proved. A range overrides the spec's value."""
    # Imported here so that --help does not wait for SymPy.
    from geomattn.cli.commands.options import parameters_with, parse_ranges
    from geomattn.cli.spec import load_spec
    from geomattn.derive.derivation import output_format
    from geomattn.files import check_writable

    if output is not None:
        output_format(output)
        check_writable(output)
    spec, over = load_spec(spec_file), parse_ranges(ranges)
    if both := sorted(over.keys() & parameters_with(dataclasses.replace(spec, parameters={}), settings)):
        raise GeomattnError(f"{both[0]} has both a --set and a --range. Give only one.")
    values = {name: value for name, value in parameters_with(spec, settings).items() if name not in over}
    names = [x.name for x in (*spec.manifold.coordinates, *spec.manifold.parameters)]
    for name in names if over.keys() <= set(names) else ():  # an unknown name has its own error
        if over and name not in over and name not in values:
            raise GeomattnError(f"{name} has no range. Add --range {name}=LOW:HIGH.")
    result = compute(spec.manifold.subs(values), over, max_boxes)
    if as_json:
        terminal.print_json({"version": VERSION, "title": spec.title, **_as_json(result)})
    else:
        console = terminal.console()
        console.print(terminal.printable(spec.title), style="bold")
        console.print(terminal.printable(str(result)))
    if output is not None:
        click.echo(
            f"Wrote {terminal.printable(str(result.derivation(title=spec.title).save(output)))}", err=as_json
        )
    if result.status != "proved":
        click.get_current_context().exit(1)


def _as_json(value: Any) -> Any:
    """A result's fields by name. A point or a box is an object by variable, and an exact number is text."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "names"):
        value = dict(zip(value.names, value))
    if isinstance(value, dict):
        return {name: _as_json(entry) for name, entry in value.items()}
    if isinstance(value, tuple):
        return [_as_json(entry) for entry in value]
    return value if value is None or isinstance(value, int | float) else str(value)
