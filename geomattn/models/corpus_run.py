"""What runs over many texts share: a model for each worker, a bounded queue, and a folder to resume from."""

from __future__ import annotations

import json
import os
import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from geomattn.errors import GeomattnError
from geomattn.files import write_atomically

if TYPE_CHECKING:
    from geomattn.models.loading import OpenModel

Key = TypeVar("Key")
Job = TypeVar("Job")
Result = TypeVar("Result")

_RUN_VERSION = 1  # of run.json; each result in the folder has a version of its own
_IN_FLIGHT = 256
# A worker keeps the model of the run that it last served, so that it loads it once and not for each text.
_MODEL_OF_RUN: dict[str, OpenModel] = {}
_LOADING = threading.Lock()


def check_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor):
        raise GeomattnError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor()."
        )


def check_each(check: Callable[[Job], object], texts: Iterable[Job]) -> None:
    """Refuse all the faulty texts at once, before any work."""
    faults = {}
    for index, text in enumerate(texts):
        try:
            check(text)
        except GeomattnError as error:
            faults[index] = refusal(index, text, error)
    if faults:
        first, *others = faults
        more = f" So are {len(others)} more, starting with {others[:10]}." if others else ""
        raise GeomattnError(faults[first] + more)


def refusal(index: int, text: object, error: GeomattnError) -> str:
    return f"text {index} ({str(text)[:30]!r}) is refused: {error}"


def claim(folder: Path, model: OpenModel, settings: dict[str, object], results: str) -> None:
    """Record the settings in a new folder, or check them against those of the run being resumed.

    A folder is not new if it has a file that matches the pattern ``results``.
    """
    settings = {"format_version": _RUN_VERSION, "model": model.fingerprint()} | settings
    configuration = model.configuration()
    record = folder / "run.json"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.glob(results)) and not record.exists():
            write_atomically(record, json.dumps(settings | {"configuration": configuration}, indent=2) + "\n")
        before = dict(json.loads(record.read_bytes()))
        recorded = dict(before.get("configuration", {}))
    except (OSError, ValueError, TypeError) as error:
        raise GeomattnError(
            f"cannot start or resume a run in {folder} ({error}). Choose a new folder."
        ) from error
    if changed := [name for name in settings if before.get(name) != settings[name]]:
        raise GeomattnError(
            f"{folder} holds a run with other settings ({', '.join(changed)}). "
            "Resume it with those in its run.json, or choose a new folder."
        )
    # A name that only one side has comes with another version of this package or of transformers.
    if changed := [name for name, digest in configuration.items() if recorded.get(name, digest) != digest]:
        raise GeomattnError(
            f"{folder} holds a run of these weights with another configuration ({', '.join(changed)}). "
            "Resume it with the model as it was, or choose a new folder."
        )


def run_jobs(
    work: Callable[[OpenModel, Job], Result],
    jobs: Iterable[tuple[Key, Job]],
    opened: OpenModel,
    reopen: Callable[[], OpenModel],
    executor: Executor | None,
    folder: str | os.PathLike[str] | None,
    *,
    in_order: bool = False,
) -> Generator[tuple[Key, Result]]:
    """Each key with the result of its job. A worker in another process gets its model from ``reopen``."""
    if executor is None:
        yield from ((key, work(opened, job)) for key, job in jobs)
        return
    run = uuid.uuid4().hex
    _MODEL_OF_RUN[run] = opened
    try:
        yield from _as_they_come(partial(_in_worker, run, reopen, work), iter(jobs), executor, in_order)
    except BrokenExecutor as error:
        kept = "" if folder is None else f" What was finished is in {folder}, and the run resumes from there."
        raise GeomattnError(
            f"a worker stopped, perhaps for lack of memory ({error}). Run again with fewer workers.{kept}"
        ) from error
    finally:
        _MODEL_OF_RUN.pop(run, None)


def _in_worker(
    run: str, reopen: Callable[[], OpenModel], work: Callable[[OpenModel, Job], Result], job: Job
) -> Result:
    with _LOADING:
        if (opened := _MODEL_OF_RUN.get(run)) is None:
            _MODEL_OF_RUN.clear()
            opened = _MODEL_OF_RUN[run] = reopen()
    return work(opened, job)


def _as_they_come(
    task: Callable[[Job], Result], queue: Iterator[tuple[Key, Job]], executor: Executor, in_order: bool
) -> Generator[tuple[Key, Result]]:
    running: dict[Future[Result], Key] = {}
    try:
        while True:
            for key, job in islice(queue, _IN_FLIGHT - len(running)):
                running[executor.submit(task, job)] = key
            if not running:
                return
            finished, _ = wait([next(iter(running))] if in_order else running, return_when=FIRST_COMPLETED)
            # Results first, so that a failure loses nothing that was ready.
            for future in sorted(finished, key=lambda done: done.cancelled() or done.exception() is not None):
                yield running.pop(future), future.result()
    finally:
        for future in running:
            future.cancel()
