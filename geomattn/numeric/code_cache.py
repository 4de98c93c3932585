"""Machine code kept between processes. It only saves time, so whatever goes wrong with it is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from numba.misc.appdirs import user_cache_dir

from geomattn.errors import GeomattnError
from geomattn.files.writing import write_atomically

VARIABLE = "GEOMATTN_CACHE"
MAX_BYTES = 32 * 2**20
# A file is a checksum and then the code. The suffix is the version of that format.
_SUFFIX = ".kernel1"
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.kernel\d+")
_CHECKSUM_BYTES = 32


def cached(description: str, build: Callable[[], bytes]) -> bytes:
    """What ``build`` gives. The description must hold all that this depends on."""
    folder = _folder()
    if folder is None:
        return build()
    key = hashlib.sha256(description.encode())
    path = folder / (key.hexdigest() + _SUFFIX)

    def checksum(code: bytes) -> bytes:
        return hashlib.sha256(key.digest() + code).digest()

    with contextlib.suppress(OSError):
        content = path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_BYTES else b""
        if content[:_CHECKSUM_BYTES] == checksum(content[_CHECKSUM_BYTES:]):
            with contextlib.suppress(OSError):
                os.utime(path)
            return content[_CHECKSUM_BYTES:]
    code = build()
    with contextlib.suppress(OSError, GeomattnError):
        path.unlink(missing_ok=True)  # a link would be written through
        write_atomically(path, checksum(code) + code)
        _trim(folder)
    return code


def _folder() -> Path | None:
    """None if the cache is turned off, cannot be made, or is open to other users, whose code would be run."""
    chosen = os.environ.get(VARIABLE)
    if chosen and chosen.lower() == "off":
        return None
    try:
        folder = Path(chosen or user_cache_dir("geomattn", False)).expanduser()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    is_shared = hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022)
    return None if is_shared else folder


def _trim(folder: Path) -> None:
    """Delete the files that were used longest ago, until the rest fit."""
    files = []
    for path in folder.iterdir():
        if _OWN_NAME.fullmatch(path.name):
            with contextlib.suppress(FileNotFoundError):  # another process is trimming too
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
