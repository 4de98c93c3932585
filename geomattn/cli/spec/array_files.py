"""Arrays that a spec file names, such as ``keys.csv`` or ``model.safetensors:weight[:, :64]``."""

from __future__ import annotations

import re
import tokenize
import zipfile
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO, TypeGuard

import numpy as np

from geomattn.cli.spec.csv_matrix import read_csv
from geomattn.cli.spec.slices import Part, check_size, split_part
from geomattn.errors import GeomattnError, import_extra, suggestion
from geomattn.files import unreadable
from geomattn.parsing.tokens import excerpt

_REFERENCE = re.compile(
    r"(?P<file>.+\.(?P<kind>npy|npz|safetensors|csv|tsv|txt))(?::(?P<array>.*)|\s*(?P<part>\[.*|(?-i:\.T)))?",
    re.IGNORECASE,
)
_OTHER_FORMAT = re.compile(r".+\.(?:pt|pth|bin|ckpt|pkl|pickle|h5|mat|xlsx?|json)(?:[:\[].*)?", re.IGNORECASE)
_WITH_NAMES = ("npz", "safetensors")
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


def names_a_file(value: object) -> TypeGuard[str]:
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
        raise GeomattnError(
            f"cannot read {excerpt(reference)}. Save the array as .npy, .npz, .safetensors or .csv."
        )
    path, kind = folder / match["file"].replace("\\", "/"), match["kind"].lower()
    if match["array"] is not None and kind not in _WITH_NAMES:
        raise GeomattnError(
            f"only an .npz or .safetensors file holds named arrays. Write {excerpt(match['file'])} alone."
        )
    request = (match["array"] or match["part"] or "").strip()
    left_over, part = split_part(request)
    if left_over and match["array"] is None:
        raise GeomattnError(
            f"{excerpt(request)} is not a slice. Write one such as [0, :, 64:128] or [:64].T."
        )
    try:
        path.stat()
        if not path.is_file():
            raise GeomattnError(f"{path} is not a regular file.")
        if kind in _WITH_NAMES:
            return (_from_archive if kind == "npz" else _from_safetensors)(path, request)
        if kind == "npy":
            return _from_npy(path, part)
    except GeomattnError:
        raise
    except OSError as error:
        raise unreadable(path, error) from None
    except _DAMAGED:
        raise GeomattnError(f"{path} is damaged, or is not a .{kind} file. Save it again.") from None
    matrix = _part_of(read_csv(path, names), part, str(path))
    return matrix.ravel() if vector and 1 in matrix.shape else matrix


def _part_of(array: np.ndarray, part: Part, label: str) -> np.ndarray:
    return part.cut(np.asarray(array[part.box(array.shape, label)]), array.shape, label)


def _chosen(request: str, names: Collection[str], path: Path) -> tuple[str, Part]:
    # An array's own name may end in what looks like a slice.
    name, part = (request, Part()) if request in names else split_part(request)
    if not name and len(names) == 1:
        (name,) = names
    if name not in names:
        problem = f"has no array {excerpt(name)}" if name else f"needs an array's name, as {path.name}:NAME"
        raise GeomattnError(f"{path} {problem}. {suggestion(name, names)[:300]}")
    return name, part


def _from_npy(path: Path, part: Part) -> np.ndarray:
    with path.open("rb") as file:
        part.box(_declared_shape(file, str(path)), str(path))
    return _part_of(np.load(path, mmap_mode="r", allow_pickle=False), part, str(path))


def _from_archive(path: Path, request: str) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        name, part = _chosen(request, members, path)
        label = f"{path}:{name}"
        with archive.open(members[name]) as file:
            check_size(_declared_shape(file, label), label)
            file.seek(0)
            return _part_of(np.lib.format.read_array(file, allow_pickle=False), part, label)


def _from_safetensors(path: Path, request: str) -> np.ndarray:
    safetensors = import_extra("safetensors", "safetensors")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            name, part = _chosen(request, file.keys(), path)
            stored, label = file.get_slice(name), f"{path}:{name}"
            shape, kind = stored.get_shape(), stored.get_dtype()
            if not re.fullmatch(r"BOOL|[IU]\d+|B?F(16|32|64)|C64", kind):
                raise GeomattnError(f"{label} holds quantised entries of type {kind}. Save it in float32.")
            if kind == "BF16":
                import_extra("ml_dtypes", "safetensors")  # Importing it teaches NumPy the type.
            box = part.box(shape, label)
            block = stored[box] if all(shape) else np.empty(shape)  # The library cannot slice an empty array.
    except safetensors.SafetensorError as error:
        raise ValueError from error
    return part.cut(block.astype(np.float32) if kind == "BF16" else block, shape, label)


def _declared_shape(file: IO[bytes], label: str) -> tuple[int, ...]:
    """From the header alone, which must be checked first: NumPy allocates whatever size it declares."""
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
    return shape
