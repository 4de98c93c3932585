"""Many texts, through any executor, into a folder from which an interrupted run resumes."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from geomattn.errors import GeomattnError, suggestion
from geomattn.models.corpus_run import check_each, check_executor, claim, run_jobs
from geomattn.models.result import load_scan
from geomattn.models.scan_files import FORMATS
from geomattn.models.scanning import open_model, progress_bar, scan

if TYPE_CHECKING:
    from geomattn.models.loading import GivenModel, GivenTokenizer
    from geomattn.models.prompts import Prompt


class _Options(TypedDict):
    """The arguments of `scan` that are the same for every text."""

    layers: list[int]
    directions: np.ndarray | None
    projected: bool
    frozen: bool


def scan_texts(
    model: GivenModel,
    texts: Iterable[str],
    folder: str | os.PathLike[str],
    *,
    executor: Executor | None = None,
    format: str = "npz",
    layers: int | Iterable[int] | None = None,
    directions: ArrayLike | None = None,
    tokenizer: GivenTokenizer = None,
    revision: str | None = None,
    projected: bool = True,
    frozen: bool = True,
    progress: bool = True,
) -> list[Path]:
    """Scan each text into a file of its own, written as soon as it is ready.

    Called again, it scans only the texts that have no file yet. A folder made with another model, options or
    texts is refused; texts may be added at the end. Every text is checked before any is scanned.

    Parameters
    ----------
    model, layers, directions, tokenizer, revision, projected, frozen, progress
        As for `scan`. For workers in other processes give a hub name or a folder that they can read: each
        loads it once, whereas a loaded model is sent along with every text.
    texts : iterable of str
    folder : str or path
        Gets ``000000.npz``, ``000001.npz`` and so on, and ``run.json`` with the settings. Only the calling
        process writes to it.
    executor : concurrent.futures.Executor, optional
        A pool of threads or processes, or a Dask client's ``get_executor()``. By default, this thread.
        A forked process runs PyTorch on one thread.
    format : {"npz", "json", "csv"}

    Returns
    -------
    list of Path
        A file for each text, in order, for `load_scan`.

    Examples
    --------
    >>> import tempfile
    >>> texts = ["The cat sat on the mat.", "A dog ran far away."]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in scan_texts("distilbert/distilgpt2", texts, folder, layers=0)]
    ['000000.npz', '000001.npz']
    """
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise GeomattnError(
            f"texts must be a list of strings, not {type(texts).__name__}. For one text, use scan."
        )
    if not (texts := list(texts)):
        raise GeomattnError("texts is empty. Give at least one text.")
    if format not in FORMATS:
        raise GeomattnError(f"there is no format {format!r}. {suggestion(format, FORMATS)}")
    check_executor(executor)
    reopen = partial(open_model, model, tokenizer, revision=revision)
    opened = reopen()
    from geomattn.models.planes import checked_directions

    check_each(opened.tokenize, texts)
    opened.prompt(texts[0])  # A user's own module may need a whole text to show its layers.
    chosen = opened.checked_layers(layers)
    first = opened.layout.layers[chosen[0]]
    plane = checked_directions(directions, chosen, first.width, first.head_size)
    options: _Options = {
        "layers": chosen,
        "directions": None if plane is None else plane.numpy(),
        "projected": bool(projected),
        "frozen": bool(frozen),
    }
    paths = [Path(folder) / f"{index:06d}.{format}" for index in range(len(texts))]
    settings = {"format": format, **options}
    claim(Path(folder), opened, settings | {"directions": _digest(options["directions"])}, "[0-9]" * 6 + ".*")
    waiting = {path: text for path, text in zip(paths, texts) if not _is_done(path, opened.prompt(text))}

    work = partial(scan, progress=False, **options)
    with (
        progress_bar("texts", len(waiting), progress) as advance,
        closing(run_jobs(work, waiting.items(), opened, reopen, executor, folder)) as results,
    ):
        for path, result in results:
            result.save(path)
            advance()
    return paths


def _digest(array: np.ndarray | None) -> str | None:
    if array is None:
        return None
    # The same numbers may be one set of directions for all layers, or a smaller one for each.
    layout = b"for each layer" if array.ndim == 3 else b""
    return hashlib.sha256(layout + array.tobytes()).hexdigest()


def _is_done(path: Path, prompt: Prompt) -> bool:
    if not path.exists():
        return False
    try:
        saved = load_scan(path)
    except GeomattnError as error:
        raise GeomattnError(f"{error} To scan that text again, delete the file and resume.") from error
    if saved.text != prompt.text:
        raise GeomattnError(
            f"{path} is the scan of another text ({saved.text[:30]!r}, not {prompt.text[:30]!r}). "
            "Keep the texts in their order and add new ones at the end, or choose a new folder."
        )
    # A model that adds tokens of its own has them all labelled by position.
    if saved.tokens not in (prompt.tokens, tuple(map(str, range(len(saved.tokens))))):
        raise GeomattnError(
            f"{path} has other tokens for this text. Resume with the same tokenizer, or choose a new folder."
        )
    return True
