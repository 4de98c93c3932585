"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import os
import shutil
import uuid
from pathlib import Path

from geomattn.errors import GeomattnError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse, before long work, a file that `write_atomically` could not write after it."""
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):
        raise GeomattnError(f"cannot write {path}: it is a folder. Choose another name.")
    if not os.path.isdir(target.parent):
        raise GeomattnError(f"cannot write {path}: its folder does not exist. Make it, or choose another.")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise GeomattnError(f"cannot write {path}: its folder is read-only. Choose another.")


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> Path:
    """Write beside ``path``, then rename over it. Text is UTF-8, with its line ends as given."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        try:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
            if target.is_file():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise GeomattnError(
            f"cannot write {path}: {error.strerror}. Choose a file in a folder that exists and is writable."
        ) from error
    return Path(path)
