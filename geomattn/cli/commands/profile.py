"""``geomattn profile``: a number and an interval for each head over a file of texts, and comparisons."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from geomattn.cli.commands.model_options import (
    PICTURES,
    check_output,
    file_option,
    layer_numbers,
    pool,
    quieten_downloads,
    read_texts,
    revision_option,
    save_picture,
    suffix,
)
from geomattn.cli.terminal import print_json, printable, table, unwrapped
from geomattn.errors import GeomattnError
from geomattn.files import write_atomically
from geomattn.models import Profile, load_profile, profile
from geomattn.models.profiles import tables

if TYPE_CHECKING:
    from geomattn.models.profiles.comparison import Comparison

VERSION = 1
_OUTPUTS = ("json", "csv", *PICTURES)
_HEADS_ACROSS = 4
_PATH = click.Path(path_type=Path)


@click.command("profile")
@click.argument("model")
@file_option
@revision_option
@click.option("--layers", multiple=True, help="Such as 0,3,5-7 or -1. By default, all.")
@click.option("--seed", type=int, help="Picks the slices and any random weights. [default: 0]")
@click.option("--slices", type=int, help="How many for each text and layer. [default: 4]")
@click.option("--dimension", type=int, help="Of each slice. [default: 8, or half of a small head]")
@click.option("--untrained", is_flag=True, help="Measure a random initialisation in place of the weights.")
@click.option("--against", type=_PATH, help="Compare with this saved profile.")
@click.option("--against-untrained", is_flag=True, help="Compare with a random initialisation.")
@click.option("--folder", type=_PATH, help="Keep the work so far here. To resume, repeat the command.")
@click.option("--workers", type=click.IntRange(1, 256), help="The number of processes. [default: 1]")
@click.option(
    "-o",
    "--output",
    "outputs",
    type=_PATH,
    multiple=True,
    help="The profile as .json, a table as .csv, or a figure as .png, .pdf or .svg; may be repeated.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    model: str, against: Path | None, outputs: tuple[Path, ...], as_json: bool, **options: Any
) -> None:
    """Give each attention head a number with no units and an interval, over a corpus and many slices.

    MODEL is a hub name or a folder. It may also be a saved profile, to print, draw or compare again.
    """
    given = {name: value for name, value in options.items() if value is not False and value not in (None, ())}
    if "against_untrained" in given and (against or "untrained" in given):
        raise GeomattnError("--against-untrained goes with neither --against nor --untrained. Choose one.")
    for output in outputs:
        if any(path and path.resolve() == output.resolve() for path in (against, given.get("file"))):
            raise GeomattnError(f"-o {output} would overwrite an input. Choose another name.")
        check_output(output, _OUTPUTS, " To resume, use --folder.")
    other = None if against is None else load_profile(against)

    if suffix(Path(model)) == "json" and not os.path.isdir(model):
        if given:
            flag = next(iter(given)).replace("_", "-")
            raise GeomattnError(f"{model} is a saved profile, and --{flag} goes with a model. Leave it out.")
        found = load_profile(model)
    else:
        found, other = _measured(model, other, **given)
    comparison = None
    try:
        comparison = None if other is None else found.compare(other)
    finally:  # A refused comparison must not lose the profile.
        _deliver(found, comparison, outputs, as_json)


def _measured(
    model: str,
    other: Profile | None,
    *,
    file: Path | None = None,
    folder: Path | None = None,
    workers: int = 1,
    against_untrained: bool = False,
    **options: Any,
) -> tuple[Profile, Profile | None]:
    if file is None:
        raise GeomattnError("give --file FILE, with a text on each line.")
    if "layers" in options:
        options["layers"] = layer_numbers(",".join(options["layers"]))
    if other is not None:
        options = {"layers": other.layers, "dimension": other.dimension} | options
    quieten_downloads()
    texts = read_texts(file)
    with pool(workers) as executor:
        measure = partial(profile, model, texts, executor=executor, **options)
        found = measure(folder=folder)
        if against_untrained:
            other = measure(untrained=True, dimension=found.dimension, folder=folder and folder / "untrained")
    return found, other


def _deliver(found: Profile, comparison: Comparison | None, outputs: tuple[Path, ...], as_json: bool) -> None:
    try:
        if as_json:
            compared = comparison and tables.comparison_report(comparison)
            print_json({"version": VERSION, **tables.profile_report(found), "comparison": compared})
        else:
            click.echo("\n".join(_summary(found) + (_differences(comparison) if comparison else [])))
    finally:
        for output in outputs:
            if suffix(output) == "json":
                found.save(output)
            elif suffix(output) == "csv":
                columns = (
                    tables.comparison_columns(comparison) if comparison else tables.profile_columns(found)
                )
                write_atomically(output, tables.as_csv(found.layers, columns))
            else:
                save_picture((comparison or found).plot(), output)
            click.echo(f"Wrote {printable(str(output))}", err=True)


def _summary(found: Profile) -> list[str]:
    return [
        printable(f"{found.model}: {found.texts} texts, each on {found.slices} slices, seed {found.seed}"),
        f"Mean of R/|II|^2 in {found.dimension} dimensions, from -1 (a saddle) to {found.dimension - 1} "
        "(a sphere), with its 95% interval:",
        *_grid(found.layers, found.value, found.low, found.high),
        *_losses(found),
    ]


def _differences(comparison: Comparison) -> list[str]:
    how = "paired by text" if comparison.paired else "not paired, as the texts differ"
    return [
        "",
        printable(f"Minus {comparison.second.model}, {how}:"),
        *_grid(comparison.first.layers, comparison.difference, comparison.low, comparison.high),
        *_losses(comparison.second),
        "",
        f"The interval leaves out 0 for {comparison.differs.sum()} of {comparison.differs.size} heads; "
        f"chance alone gives 1 in 20. Rank correlation: {comparison.rank_correlation:.2f}.",
    ]


def _cell(value: float, low: float, high: float) -> str:
    return f"{value:.2f}" if np.isnan(low) else f"{value:.2f} ({low:.2f}, {high:.2f})"


def _grid(layers: tuple[int, ...], *arrays: np.ndarray) -> list[str]:
    lines, shown = [], np.vectorize(_cell)(*arrays)
    for start in range(0, shown.shape[1], _HEADS_ACROSS):
        heads = range(shown.shape[1])[start : start + _HEADS_ACROSS]
        rows = ([str(layer), *row[heads]] for layer, row in zip(layers, shown))
        lines += ["", *unwrapped(table(["layer", *(f"head {head}" for head in heads)], rows, "right"))]
    return lines


def _losses(found: Profile) -> list[str]:
    lines = ["", "An interval takes two texts or more."] * bool(np.isnan(found.low).all())
    if counts := [f"{count.sum()} {reason}" for reason, count in found.reasons.items() if count.any()]:
        share = f"{found.undefined.sum()} of {found.entries * found.value.size}"
        lines += ["", printable(f"Undefined in {found.model}: {share} entries ({', '.join(counts)}).")]
    return lines
