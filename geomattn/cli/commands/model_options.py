"""What the commands that measure a trained model share: texts, layers, workers and output files."""

from __future__ import annotations

import io
import json
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from geomattn.errors import GeomattnError, import_extra
from geomattn.files import check_writable, read_text, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

PICTURES = ("png", "pdf", "svg")
_LAYERS = re.compile(r"(-?[0-9]{1,4})|([0-9]{1,4})[-–]([0-9]{1,4})")

file_option = click.option(
    "--file",
    "--texts",
    "file",
    type=click.Path(path_type=Path),
    help='A file with one text to a line, or .jsonl or a .json list of strings or {"text": ...}.',
)
revision_option = click.option("--revision", help="With a hub name: a branch, a tag or a commit.")


def check_output(output: Path, kinds: tuple[str, ...], remedy: str = "") -> None:
    """Whatever can be refused is refused before the model is loaded."""
    if suffix(output) not in kinds:
        raise GeomattnError(f"-o {output}: expected a file ending in .{', .'.join(kinds)}.{remedy}")
    check_writable(output)
    if suffix(output) in PICTURES:
        import_extra("matplotlib", "plot").use("Agg")


def save_picture(figure: Figure | SubFigure, output: Path) -> None:
    figure.figure.savefig(picture := io.BytesIO(), format=suffix(output), dpi=150)
    write_atomically(output, picture.getvalue())


def quieten_downloads() -> None:
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def suffix(path: Path) -> str:
    return path.suffix.lower()[1:]


def layer_numbers(text: str) -> list[int]:
    numbers: list[int] = []
    for entry in re.split(r"[,;\s]+", re.sub(r"(?<=\d) ([-–]) (?=\d)", r"\1", text.strip("[](), "))):
        match = _LAYERS.fullmatch(entry)
        if match is None or (match[2] and int(match[2]) > int(match[3])):
            raise GeomattnError(
                f"--layers: expected numbers or rising ranges, such as 0,3,5-7, got {entry!r}."
            )
        numbers += [int(match[1])] if match[1] else range(int(match[2]), int(match[3]) + 1)
    return numbers


def read_texts(file: Path) -> list[str]:
    if suffix(file) in ("csv", "tsv", "xlsx"):
        raise GeomattnError(f"{file} is a table. Save the column of texts alone as .txt, one to a line.")
    content = read_text(file)
    lines = {number: line for number, line in enumerate(content.split("\n"), 1) if line.strip()}
    if suffix(file) == "json" and lines:
        entries = _decoded(content, str(file))
        if not isinstance(entries, list):
            raise GeomattnError(f"{file} must hold a list of texts. For an entry to a line, name it .jsonl.")
        texts = [_text_of(entry, f"{file}, entry {index}") for index, entry in enumerate(entries)]
    elif suffix(file) in ("jsonl", "ndjson"):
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


def pool(workers: int) -> AbstractContextManager[ProcessPoolExecutor | None]:
    """Fresh processes, since PyTorch's threads do not survive a fork, which share the cores between them."""
    if workers == 1:
        return nullcontext()
    torch = import_extra("torch", "models")
    threads = max(1, torch.get_num_threads() // workers)
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _use_threads, (threads,))


def _use_threads(count: int) -> None:
    import_extra("torch", "models").set_num_threads(count)
