"""Saving a scan as JSON, NumPy arrays or CSV, and loading it again."""

from __future__ import annotations

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.files import write_atomically
from geomattn.models.scan_csv import read_table, write_table
from geomattn.models.scan_schema import ARRAYS, CURVATURES, FORMAT_VERSION, REASONS, arrays_in

if TYPE_CHECKING:
    from geomattn.models.result import Scan

FORMATS = ("npz", "json", "csv")
_HEADER = {"model": str, "text": str, "tokens": list, "layers": list, "projected": bool}


def format_of(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in FORMATS:
        raise GeomattnError(
            f"the name of a scan's file must end in .csv, .json or .npz, and {path} does not."
        )
    return suffix


def save_scan(scan: Scan, path: str | os.PathLike[str]) -> Path:
    writers: dict[str, Callable[[Scan], str | bytes]] = {
        "npz": _as_archive,
        "json": as_json,
        "csv": write_table,
    }
    return write_atomically(path, writers[format_of(path)](scan))


def _fields(scan: Scan) -> tuple[dict[str, object], dict[str, Any]]:
    header = {"format_version": FORMAT_VERSION} | {name: getattr(scan, name) for name in _HEADER}
    return header, {
        name: array for name in (*ARRAYS, "directions") if (array := getattr(scan, name)) is not None
    }


def as_json(scan: Scan) -> str:
    """Strict JSON, in which NaN is null."""
    header, arrays = _fields(scan)
    lists = {name: np.where(array != array, np.array(None), array).tolist() for name, array in arrays.items()}
    return json.dumps(header | lists, allow_nan=False)


def _as_archive(scan: Scan) -> bytes:
    header, arrays = _fields(scan)
    # Text goes in as JSON, because NumPy's strings lose trailing null characters.
    np.savez_compressed(
        archive := io.BytesIO(), format_version=FORMAT_VERSION, header=json.dumps(header), **arrays
    )
    return archive.getvalue()


def read_fields(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of the scan in a file, checked."""
    readers: dict[str, Callable[[bytes], object]] = {
        "npz": _read_archive,
        "json": json.loads,
        "csv": read_table,
    }
    read = readers[format_of(path)]
    try:
        return _checked(read(Path(path).read_bytes()))
    except OSError as error:
        raise GeomattnError(f"cannot read {path}: {error.strerror or error}. Check the path.") from error
    except GeomattnError as error:
        raise GeomattnError(f"{path}: {error}") from None
    except (ValueError, TypeError, EOFError, RecursionError, zipfile.BadZipFile, zlib.error) as error:
        raise GeomattnError(f"{path} is damaged, or is not a saved scan ({error}). Save it again.") from error


def _read_archive(content: bytes) -> object:
    if not zipfile.is_zipfile(io.BytesIO(content)):
        raise ValueError("not a whole .npz archive")
    fields = dict(np.load(io.BytesIO(content), allow_pickle=False))
    return json.loads(str(fields.pop("header", "{}"))) | fields


def _checked(fields: object) -> dict[str, Any]:
    if not isinstance(fields, dict) or "format_version" not in fields:
        raise GeomattnError("there is no format_version, so this is not a saved scan.")
    held = arrays_in(fields["format_version"])
    if missing := [name for name in (*_HEADER, *held) if name not in fields]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    for name, kind in _HEADER.items():
        if not isinstance(fields[name], kind):
            raise ValueError(f"{name} is not a {kind.__name__}")
    layers, tokens = tuple(fields["layers"]), tuple(fields["tokens"])
    if {*map(type, layers)} != {int} or {*map(type, tokens)} != {str}:
        raise ValueError("layers must be whole numbers, and tokens strings")

    arrays = {name: np.array(fields[name], str if name in CURVATURES.values() else float) for name in held}
    expected = (len(layers), *arrays["curvature"].shape[1:2], len(tokens))
    for name, array in arrays.items():
        if array.ndim != 3 or array.shape != expected:
            raise ValueError(
                f"{name} has shape {array.shape}, for {len(layers)} layers and {len(tokens)} tokens"
            )
    if not np.isin(arrays["rank"], np.arange(2**12)).all():
        raise ValueError("a rank is not a whole number")
    arrays["rank"] = arrays["rank"].astype(np.int64)
    if (largest := arrays["entropy"].max()) > np.log(len(tokens) + 1) + 0.5:
        raise GeomattnError(
            f"an entropy of {largest:g} is impossible with {len(tokens)} tokens. A spreadsheet may have "
            "taken decimal points for thousands separators: import the original with a decimal point."
        )
    for name, reason in CURVATURES.items():
        faulty = np.where(np.isfinite(arrays[name]), arrays[reason] != "", ~np.isin(arrays[reason], REASONS))
        if faulty.any():
            layer, head, token = np.argwhere(faulty)[0]
            raise GeomattnError(
                f"layer {layers[layer]}, head {head}, position {token} must have either a {name} or a "
                f"{reason} ({', '.join(REASONS)}). Restore it, or save the scan again."
            )
    directions = fields.get("directions")
    if directions is not None:
        directions = np.array(directions, float)
        if directions.ndim != 3 or len(directions) != len(layers):
            raise ValueError(f"directions has shape {directions.shape}, for {len(layers)} layers")
    checked: dict[str, Any] = {name: fields[name] for name in _HEADER} | arrays
    checked.update(layers=layers, tokens=tokens, directions=directions)
    return checked
