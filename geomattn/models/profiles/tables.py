"""A profile or a comparison as columns with a row for each head: a frame, CSV, or lists for JSON."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from geomattn.errors import import_extra
from geomattn.models.profiles.tally import CONFIDENCE

if TYPE_CHECKING:
    from pandas import DataFrame

    from geomattn.models.profiles.comparison import Comparison
    from geomattn.models.profiles.summary import Profile

Columns: TypeAlias = Mapping[str, np.ndarray | int]


def profile_columns(profile: Profile) -> Columns:
    names = ("value", "low", "high", "standard_error", "texts_used", "entries", "undefined")
    return {name: getattr(profile, name) for name in names}


def comparison_columns(comparison: Comparison) -> Columns:
    values = {"first": comparison.first.value, "second": comparison.second.value}
    return values | {name: getattr(comparison, name) for name in ("difference", "low", "high", "differs")}


def profile_report(profile: Profile) -> dict[str, object]:
    names = ("model", "layers", "dimension", "slices", "seed", "texts", "short_texts")
    header = {name: getattr(profile, name) for name in names} | {"confidence": CONFIDENCE}
    return header | as_lists(profile_columns(profile)) | {"reasons": as_lists(profile.reasons)}


def comparison_report(comparison: Comparison) -> dict[str, object]:
    names = ("paired", "rank_correlation", "difference", "low", "high", "differs")
    fields = as_lists({name: getattr(comparison, name) for name in names})
    return {"against": profile_report(comparison.second)} | fields


def as_lists(fields: Mapping[str, object]) -> dict[str, object]:
    """Plain lists and numbers, with None for NaN."""
    return {
        name: np.where(part != part, np.array(None), np.array(part)).tolist() for name, part in fields.items()
    }


def as_frame(layers: Sequence[int], columns: Columns) -> DataFrame:
    return import_extra("pandas", "pandas").DataFrame(_by_head(layers, columns))


def as_csv(layers: Sequence[int], columns: Columns) -> str:
    """NaN is an empty cell."""
    flat = _by_head(layers, columns)
    rows = zip(*as_lists(flat).values())  # type: ignore[call-overload]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([list(flat), *rows])
    return text.getvalue()


def _by_head(layers: Sequence[int], columns: Columns) -> dict[str, np.ndarray]:
    heads = np.shape(next(iter(columns.values())))[1]
    whole = {"layer": np.array(layers)[:, None], "head": np.arange(heads), **columns}
    return {name: np.broadcast_to(column, (len(layers), heads)).flatten() for name, column in whole.items()}
