"""Arrays that a spec file names: ``file.npy``, ``file.npz:array`` or ``file.csv``."""

from __future__ import annotations

import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from geomattn.cli.csvfile import read_csv
from geomattn.cli.textfile import unreadable
from geomattn.errors import GeomattnError, suggestion
from geomattn.parsing.tokens import excerpt

MAX_ENTRIES = 2**24

_REFERENCE = re.compile(r"(?P<file>.+\.(?P<kind>npy|npz|csv|tsv|txt))(?::(?P<array>.*))?", re.IGNORECASE)
_OTHER_FORMAT = re.compile(r".+\.(?:pt|pth|pkl|pickle|safetensors|h5|mat|xlsx?|json)(?::.*)?", re.IGNORECASE)
# What NumPy and zipfile raise on a damaged or encrypted file.
_DAMAGED = (
    ValueError,
    TypeError,
    EOFError,
    SyntaxError,
    RuntimeError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def names_a_file(value: object) -> bool:
    """Whether a value in a spec is the name of an array file. No formula ends in an extension."""
    if not isinstance(value, str) or len(value) > 4096:
        return False
    return bool(_REFERENCE.fullmatch(value.strip()) or _OTHER_FORMAT.fullmatch(value.strip()))


def load_array(
    reference: str, folder: Path, *, field: str, vector: bool = False, names: Sequence[str] = ()
) -> np.ndarray:
    """Load the array, from a file relative to ``folder``.

    Text cannot tell a vector from a matrix with one row or column; ``vector`` says which is wanted.
    A header that holds the ``names`` must have them in this order.
    """
    try:
        return _load(reference, folder, vector, names)
    except GeomattnError as error:
        raise GeomattnError(f"{field}: {error}") from None


def _load(reference: str, folder: Path, vector: bool, names: Sequence[str]) -> np.ndarray:
    match = _REFERENCE.fullmatch(reference.strip())
    if match is None:
        raise GeomattnError(f"cannot read {excerpt(reference)}. Save the array as .npy, .npz or .csv.")
    path, kind = folder / match["file"].replace("\\", "/"), match["kind"].lower()
    if match["array"] is not None and kind != "npz":
        raise GeomattnError(f"only an .npz file holds named arrays. Write {excerpt(match['file'])} alone.")
    try:
        path.stat()
        if not path.is_file():
            raise GeomattnError(f"{path} is not a regular file.")
        if kind == "npz":
            return _from_archive(path, (match["array"] or "").strip())
        if kind == "npy":
            with path.open("rb") as file:
                return _from_npy(file, str(path))
    except GeomattnError:
        raise
    except OSError as error:
        raise unreadable(path, error) from None
    except _DAMAGED:
        raise GeomattnError(f"{path} is damaged, or is not a .{kind} file. Save it again.") from None
    matrix = read_csv(path, names)
    return matrix.ravel() if vector and 1 in matrix.shape else matrix


def _from_archive(path: Path, name: str) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        if not name and len(members) == 1:
            (name,) = members
        if name not in members:
            problem = (
                f"has no array {excerpt(name)}" if name else f"needs an array's name, as {path.name}:NAME"
            )
            raise GeomattnError(f"{path} {problem}. {suggestion(name, members)[:300]}")
        with archive.open(members[name]) as file:
            return _from_npy(file, f"{path}:{name}")


def _from_npy(file: IO[bytes], label: str) -> np.ndarray:
    """Check the header first: NumPy allocates whatever size it declares."""
    major, _ = np.lib.format.read_magic(file)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.kind not in "biufc":
        held = (
            "pickled Python objects, which are never loaded"
            if dtype.hasobject
            else f"entries of type {dtype}"
        )
        raise GeomattnError(f"{label} holds {held}. Save it as an array of floats.")
    if math.prod(max(abs(size), 1) for size in shape) > MAX_ENTRIES:
        raise GeomattnError(f"{label} has shape {shape}, beyond the limit of {MAX_ENTRIES:,} entries.")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)
