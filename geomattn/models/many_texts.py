"""Many texts, through any executor, into a folder from which an interrupted run resumes."""

from __future__ import annotations

import hashlib
import json
import os
import threading
import uuid
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from geomattn.errors import GeomattnError, suggestion
from geomattn.files import write_atomically
from geomattn.models.result import Scan, load_scan
from geomattn.models.scan_files import FORMATS
from geomattn.models.scanning import open_model, progress_bar, scan

if TYPE_CHECKING:
    from geomattn.models.loading import GivenModel, GivenTokenizer, OpenModel

_RUN_VERSION = 1  # of run.json; each scan in the folder has a version of its own
_IN_FLIGHT = 256
# A worker keeps the model of the run that it last served, so that it loads it once and not for each text.
_MODEL_OF_RUN: dict[str, OpenModel] = {}
_LOADING = threading.Lock()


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

    Called again, it scans only the texts that have no file yet. A folder made with other weights, options or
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
    if executor is not None and not isinstance(executor, Executor):
        raise GeomattnError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor()."
        )
    opened = open_model(model, tokenizer, revision=revision)
    from geomattn.models.planes import checked_directions

    _check_texts(opened, texts)
    chosen = opened.checked_layers(layers)
    plane = checked_directions(directions, chosen, opened.width, opened.head_size)
    options: _Options = {
        "layers": chosen,
        "directions": None if plane is None else plane.numpy(),
        "projected": bool(projected),
        "frozen": bool(frozen),
    }
    paths = [Path(folder) / f"{index:06d}.{format}" for index in range(len(texts))]
    settings = {"format": format, "model": opened.fingerprint(), **options}
    _claim(Path(folder), settings | {"directions": _digest(options["directions"])})
    waiting = {path: text for path, text in zip(paths, texts) if not _is_done(path, text)}

    run = uuid.uuid4().hex
    _MODEL_OF_RUN[run] = opened
    try:
        task = partial(_scan_in_worker, run, model, tokenizer, revision, options)
        with (
            progress_bar("texts", len(waiting), progress) as advance,
            closing(_as_they_come(task, waiting, executor)) as results,
        ):
            for path, result in results:
                result.save(path)
                advance()
    except BrokenExecutor as error:
        raise GeomattnError(
            f"a worker stopped, perhaps for lack of memory ({error}). The finished scans are in {folder}; "
            "run again, with fewer workers, to resume."
        ) from error
    finally:
        _MODEL_OF_RUN.pop(run, None)
    return paths


def _check_texts(model: OpenModel, texts: list[str]) -> None:
    faults = {}
    for index, text in enumerate(texts):
        try:
            model.tokenize(text)
        except GeomattnError as error:
            faults[index] = error
    if faults:
        first, *others = faults
        more = f" So are {len(others)} more, starting with {others[:10]}." if others else ""
        raise GeomattnError(f"text {first} ({str(texts[first])[:30]!r}) is refused: {faults[first]}{more}")


def _digest(array: np.ndarray | None) -> str | None:
    if array is None:
        return None
    # The same numbers may be one set of directions for all layers, or a smaller one for each.
    layout = b"for each layer" if array.ndim == 3 else b""
    return hashlib.sha256(layout + array.tobytes()).hexdigest()


def _claim(folder: Path, settings: dict[str, object]) -> None:
    """Record the settings in a new folder, or check them against those of the run being resumed."""
    settings = {"format_version": _RUN_VERSION} | settings
    record = folder / "run.json"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.glob("[0-9]" * 6 + ".*")) and not record.exists():
            write_atomically(record, json.dumps(settings, indent=2) + "\n")
        before = dict(json.loads(record.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise GeomattnError(
            f"cannot start or resume a run in {folder} ({error}). Choose a new folder."
        ) from error
    if changed := [name for name in settings if before.get(name) != settings[name]]:
        raise GeomattnError(
            f"{folder} holds a run with other settings ({', '.join(changed)}). "
            "Resume it with those in its run.json, or choose a new folder."
        )


def _is_done(path: Path, text: str) -> bool:
    if not path.exists():
        return False
    try:
        saved = load_scan(path).text
    except GeomattnError as error:
        raise GeomattnError(f"{error} To scan that text again, delete the file and resume.") from error
    if saved != text:
        raise GeomattnError(
            f"{path} is the scan of another text ({saved[:30]!r}, not {text[:30]!r}). "
            "Keep the texts in their order and add new ones at the end, or choose a new folder."
        )
    return True


def _scan_in_worker(
    run: str, model: GivenModel, tokenizer: GivenTokenizer, revision: str | None, options: _Options, text: str
) -> Scan:
    with _LOADING:
        if (opened := _MODEL_OF_RUN.get(run)) is None:
            _MODEL_OF_RUN.clear()
            opened = _MODEL_OF_RUN[run] = open_model(model, tokenizer, revision=revision)
    return scan(opened, text, progress=False, **options)


def _as_they_come(
    task: Callable[[str], Scan], texts: dict[Path, str], executor: Executor | None
) -> Generator[tuple[Path, Scan]]:
    if executor is None:
        yield from ((path, task(text)) for path, text in texts.items())
        return
    queue = iter(texts.items())
    running: dict[Future[Scan], Path] = {}
    try:
        while True:
            for path, text in islice(queue, _IN_FLIGHT - len(running)):
                running[executor.submit(task, text)] = path
            if not running:
                return
            finished, _ = wait(running, return_when=FIRST_COMPLETED)
            # Results first, so that a failure loses nothing that was ready.
            for future in sorted(finished, key=lambda done: done.cancelled() or done.exception() is not None):
                yield running.pop(future), future.result()
    finally:
        for future in running:
            future.cancel()
