"""``geomattn scan``: the curvature of a trained model's heads, on one text or on a file of them."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

import click
import numpy as np

from geomattn.arrays import as_floats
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
from geomattn.cli.spec.array_files import load_array
from geomattn.cli.terminal import printable, table, unwrapped
from geomattn.errors import GeomattnError
from geomattn.models import Scan, scan, scan_texts
from geomattn.models.result import median_magnitude
from geomattn.models.scan_files import FORMATS, as_json


@click.command("scan")
@click.argument("model")
@click.option("--text", "texts", multiple=True, help="The text to scan.")
@file_option
@revision_option
@click.option(
    "--layers", multiple=True, help="Such as 0,3,5-7 or -1. By default, all with softmax attention."
)
@click.option(
    "--directions",
    help="A .npy, .csv or file.npz:array of shape (k, d_model) or (layers, k, d_model), such as "
    "scan.npz:directions. By default, two principal directions.",
)
@click.option(
    "--projected/--unprojected", default=True, help="Measure after the output projection, or before."
)
@click.option(
    "--frozen/--no-frozen", default=True, help="Also measure with the pattern, gate and norm frozen."
)
@click.option(
    "-o",
    "--output",
    "outputs",
    type=click.Path(path_type=Path),
    multiple=True,
    help="With --text: a .csv, .json or .npz file, or a .png, .pdf or .svg heat map; may be repeated. "
    "With --file: a folder.",
)
@click.option("--json", "print_scan", is_flag=True, help="With --text: print the whole scan as JSON.")
@click.option(
    "--format", "kind", type=click.Choice(FORMATS), help="With --file: the files' format. [default: npz]"
)
@click.option(
    "--workers", type=click.IntRange(1, 256), help="With --file: the number of processes. [default: 1]"
)
def command(
    model: str,
    texts: tuple[str, ...],
    file: Path | None,
    layers: tuple[str, ...],
    directions: str | None,
    outputs: tuple[Path, ...],
    print_scan: bool,
    kind: str | None,
    workers: int | None,
    **options: Any,
) -> None:
    """Measure the curvature of what each attention head writes, at each token.

    MODEL is a hub name or a folder. A run over a file of texts writes each result as it comes; to resume
    it, repeat the command.
    """
    if len(texts) + (file is not None) != 1:
        raise GeomattnError("give either one --text TEXT, or --file FILE with a text on each line.")
    options["layers"] = layer_numbers(",".join(layers)) if layers else None
    if directions is not None:
        stored = load_array(directions, Path(), field="--directions")
        options["directions"] = as_floats("--directions", stored)
    quieten_downloads()

    if file is None:
        if kind or workers:
            raise GeomattnError("--format and --workers go with --file. With --text, name a file with -o.")
        _scan_one(model, texts[0], outputs, print_scan, options)
        return
    if (
        print_scan
        or len(outputs) != 1
        or (suffix(outputs[0]) in FORMATS + PICTURES and not outputs[0].is_dir())
    ):
        raise GeomattnError(
            "--file writes a scan for each text, so it needs one -o FOLDER, and no --json. "
            "Choose the kind of file with --format."
        )
    many = read_texts(file)
    with pool(workers or 1) as executor:
        paths = scan_texts(model, many, outputs[0], executor=executor, format=kind or "npz", **options)
    click.echo(printable(f"{outputs[0]} holds the scans of {len(paths)} texts, from {paths[0].name} on."))


def _scan_one(
    model: str, text: str, outputs: tuple[Path, ...], print_scan: bool, options: dict[str, Any]
) -> None:
    for output in outputs:
        check_output(output, FORMATS + PICTURES)
    result = scan(model, text, **options)
    try:
        click.echo(as_json(result) if print_scan else _summary(result))
    finally:
        for output in outputs:
            if suffix(output) in FORMATS:
                result.save(output)
            else:
                save_picture(result.plot(), output)
            click.echo(f"Wrote {printable(str(output))}", err=True)


def _summary(result: Scan) -> str:
    layers, heads, tokens = result.curvature.shape
    where = "after" if result.projected else "before"
    medians, over = median_magnitude(result.curvature)
    lines = [
        printable(f"{result.model}: {layers} layers, {heads} heads, {tokens} tokens"),
        f"Absolute scalar curvature {where} the output projection, median over {over}:",
    ]
    for start in range(0, heads, 8):
        shown = range(start, min(start + 8, heads))
        rows = ([str(layer), *(f"{row[h]:.3g}" for h in shown)] for layer, row in zip(result.layers, medians))
        lines += ["", *unwrapped(table(["layer", *(f"head {head}" for head in shown)], rows, "right"))]
    reasons = Counter(result.reason[np.isnan(result.curvature)].tolist())
    if reasons:
        counts = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
        lines += ["", f"NaN at {reasons.total()} of {result.curvature.size} entries: {counts}."]
    if filled := result.fills_output.sum():
        lines += ["", f"Trivially 0 at {filled} entries, where the slice fills the head's output space."]
    return "\n".join(lines)
