"""``geomattn scan``: the curvature of a trained model's heads, on one text or on a file of them."""

from __future__ import annotations

import io
import json
import multiprocessing
import os
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
import numpy as np

from geomattn.arrays import as_floats
from geomattn.cli.spec.array_files import load_array
from geomattn.cli.terminal import printable, table, unwrapped
from geomattn.errors import GeomattnError, import_extra
from geomattn.files import check_writable, read_text, write_atomically
from geomattn.models import Scan, scan, scan_texts
from geomattn.models.result import median_magnitude
from geomattn.models.scan_files import FORMATS, as_json

_PICTURES = ("png", "pdf", "svg")
_LAYERS = re.compile(r"(-?[0-9]{1,4})|([0-9]{1,4})[-–]([0-9]{1,4})")


@click.command("scan")
@click.argument("model")
@click.option("--text", "texts", multiple=True, help="The text to scan.")
@click.option(
    "--file",
    "--texts",
    "file",
    type=click.Path(path_type=Path),
    help='A file with one text to a line, or .jsonl or a .json list of strings or {"text": ...}.',
)
@click.option("--revision", help="With a hub name: a branch, a tag or a commit.")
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
    options["layers"] = _layer_numbers(",".join(layers)) if layers else None
    if directions is not None:
        stored = load_array(directions, Path(), field="--directions")
        options["directions"] = as_floats("--directions", stored)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    if file is None:
        if kind or workers:
            raise GeomattnError("--format and --workers go with --file. With --text, name a file with -o.")
        _scan_one(model, texts[0], outputs, print_scan, options)
        return
    if (
        print_scan
        or len(outputs) != 1
        or (_suffix(outputs[0]) in FORMATS + _PICTURES and not outputs[0].is_dir())
    ):
        raise GeomattnError(
            "--file writes a scan for each text, so it needs one -o FOLDER, and no --json. "
            "Choose the kind of file with --format."
        )
    many = _read_texts(file)
    with _pool(workers) if workers and workers > 1 else nullcontext() as executor:
        paths = scan_texts(model, many, outputs[0], executor=executor, format=kind or "npz", **options)
    click.echo(printable(f"{outputs[0]} holds the scans of {len(paths)} texts, from {paths[0].name} on."))


def _scan_one(
    model: str, text: str, outputs: tuple[Path, ...], print_scan: bool, options: dict[str, Any]
) -> None:
    # Whatever can be refused is refused before the model is loaded.
    for output in outputs:
        if _suffix(output) not in FORMATS + _PICTURES:
            raise GeomattnError(f"-o {output}: expected a file ending in .{', .'.join(FORMATS + _PICTURES)}.")
        check_writable(output)
        if _suffix(output) in _PICTURES:
            import_extra("matplotlib", "plot").use("Agg")
    result = scan(model, text, **options)
    try:
        click.echo(as_json(result) if print_scan else _summary(result))
    finally:
        for output in outputs:
            if _suffix(output) in FORMATS:
                result.save(output)
            else:
                result.plot().savefig(picture := io.BytesIO(), format=_suffix(output), dpi=150)
                write_atomically(output, picture.getvalue())
            click.echo(f"Wrote {printable(str(output))}", err=True)


def _suffix(path: Path) -> str:
    return path.suffix.lower()[1:]


def _layer_numbers(text: str) -> list[int]:
    numbers: list[int] = []
    for entry in re.split(r"[,;\s]+", re.sub(r"(?<=\d) ([-–]) (?=\d)", r"\1", text.strip("[](), "))):
        match = _LAYERS.fullmatch(entry)
        if match is None or (match[2] and int(match[2]) > int(match[3])):
            raise GeomattnError(
                f"--layers: expected numbers or rising ranges, such as 0,3,5-7, got {entry!r}."
            )
        numbers += [int(match[1])] if match[1] else range(int(match[2]), int(match[3]) + 1)
    return numbers


def _read_texts(file: Path) -> list[str]:
    if _suffix(file) in ("csv", "tsv", "xlsx"):
        raise GeomattnError(f"{file} is a table. Save the column of texts alone as .txt, one to a line.")
    content = read_text(file)
    lines = {number: line for number, line in enumerate(content.split("\n"), 1) if line.strip()}
    if _suffix(file) == "json" and lines:
        entries = _decoded(content, str(file))
        if not isinstance(entries, list):
            raise GeomattnError(f"{file} must hold a list of texts. For an entry to a line, name it .jsonl.")
        texts = [_text_of(entry, f"{file}, entry {index}") for index, entry in enumerate(entries)]
    elif _suffix(file) in ("jsonl", "ndjson"):
        places = {f"{file}, line {number}": line for number, line in lines.items()}
        texts = [_text_of(_decoded(line, place), place) for place, line in places.items()]
    else:
        texts = [line.strip() for line in lines.values()]
    if not texts:
        raise GeomattnError(f"{file} is empty. Put one text on each line.")
    return texts


def _decoded(text: str, place: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise GeomattnError(f"{place} is not valid JSON: {error}.") from None


def _text_of(entry: object, place: str) -> str:
    text = entry.get("text") if isinstance(entry, dict) else entry
    if not isinstance(text, str):
        raise GeomattnError(f'{place}: expected a string or {{"text": "..."}}, got {str(entry)[:40]}.')
    return text


def _pool(workers: int) -> ProcessPoolExecutor:
    """Fresh processes, since PyTorch's threads do not survive a fork, which share the cores between them."""
    torch = import_extra("torch", "models")
    threads = max(1, torch.get_num_threads() // workers)
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _use_threads, (threads,))


def _use_threads(count: int) -> None:
    import_extra("torch", "models").set_num_threads(count)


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
