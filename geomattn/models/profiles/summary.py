"""What a profile found, and its file. Nothing here needs PyTorch."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from geomattn.errors import GeomattnError
from geomattn.files import unreadable, write_atomically
from geomattn.models.heatmap import heat_map
from geomattn.models.profiles.comparison import LABEL, Comparison
from geomattn.models.profiles.tables import as_frame, as_lists, profile_columns, profile_report
from geomattn.models.profiles.tally import REASONS, Tally, block_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure
    from pandas import DataFrame

FORMAT_VERSION = 1


class Profile:
    r"""The result of `profile` or `load_profile`. Arrays have shape (layers, heads).

    Attributes
    ----------
    value : ndarray
        The mean of $R / \|II\|^2$: over each text's slices and its tokens after the first, and then over
        the texts. It is $-1$ on a balanced saddle, 0 on a rolled sheet, and ``dimension - 1`` on a sphere.
    low, high, standard_error : ndarray
        A 95% interval for the mean over all texts of this kind and all slices, from the spread between the
        texts. NaN where fewer than two texts have a value.
    model : str
        What was measured.
    layers : tuple of int
        The model's number for each row.
    dimension, slices, seed : int
        The settings of `profile`.
    texts, short_texts : int
        How many texts there were, and how many of them had only one token, and so no value.
    texts_used : ndarray of int
        How many texts gave the head a value.
    entries : int
        How many pairs of a slice and a token were measured for each head.
    undefined : ndarray of int
        How many of those have no ratio, and are left out of the means.
    reasons : dict of str to ndarray of int
        ``undefined`` by cause: "degenerate or unreliable", "no bending" or "fills the output".

    Examples
    --------
    >>> from geomattn.models import profile
    >>> found = profile("distilbert/distilgpt2", ["The cat sat.", "A dog ran."], layers=2, slices=1)
    >>> found
    <Profile of distilbert/distilgpt2: 1 layers, 12 heads, 2 texts, 0 of 72 entries undefined>
    """

    def __init__(
        self, model: str, layers: Sequence[int], dimension: int, slices: int, seed: int, tally: Tally
    ) -> None:
        self.model, self.layers, self._tally = model, tuple(layers), tally
        self.dimension, self.slices, self.seed = dimension, slices, seed
        self.texts, self.short_texts, self.entries = tally.texts, tally.short_texts, tally.entries
        self.texts_used, self.undefined = tally.counts.sum(0), tally.undefined.sum(0)
        self.reasons = dict(zip(REASONS, tally.undefined))
        estimate = tally.estimate()
        self.value, self.standard_error = estimate.value, np.sqrt(estimate.variance)
        self.low, self.high = estimate.interval(-1, dimension - 1)

    def __repr__(self) -> str:
        return (
            f"<Profile of {self.model}: {len(self.layers)} layers, {self.value.shape[1]} heads, {self.texts} "
            f"texts, {self.undefined.sum()} of {self.entries * self.value.size} entries undefined>"
        )

    def compare(self, other: Profile) -> Comparison:
        """This profile minus another of the same layers, heads and ``dimension``.

        >>> from geomattn.models import profile
        >>> given = "distilbert/distilgpt2", ["The cat sat.", "A dog ran."]
        >>> found, other = (profile(*given, layers=0, slices=1, seed=seed) for seed in (0, 1))
        >>> found.compare(other).difference.shape
        (1, 12)
        """
        if not isinstance(other, Profile):
            raise GeomattnError(
                f"a profile compares with another, not with {type(other).__name__}. "
                "Make one with profile, or read one with load_profile."
            )
        for what, ours, theirs in (
            ("dimension", self.dimension, other.dimension),
            ("layers", list(self.layers), list(other.layers)),
            ("heads", self.value.shape[1], other.value.shape[1]),
        ):
            if ours != theirs:
                raise GeomattnError(
                    f"the profiles differ in their {what} ({ours} and {theirs}), so they do not compare head "
                    "by head. Profile models of one shape, with the same dimension and layers."
                )
        paired = self._tally.digest == other._tally.digest
        return Comparison(self, other, self._tally.difference(other._tally), paired)

    def to_frame(self) -> DataFrame:
        """A pandas frame with a row for each head. It needs the ``pandas`` extra.

        >>> from geomattn.models import profile
        >>> frame = profile("distilbert/distilgpt2", ["The cat sat."], layers=0, slices=1).to_frame()
        >>> list(frame.columns)
        ['layer', 'head', 'value', 'low', 'high', 'standard_error', 'texts_used', 'entries', 'undefined']
        """
        return as_frame(self.layers, profile_columns(self))

    def plot(self, *, ax: Axes | None = None) -> Figure | SubFigure:
        """Draw ``value`` as a layer-by-head heat map, in ``ax`` or a new figure, and return the figure.

        >>> from geomattn.models import profile
        >>> type(profile("distilbert/distilgpt2", ["The cat sat."], layers=0, slices=1).plot()).__name__
        'Figure'
        """
        subtitle = f"{self.texts} texts, slices of {self.dimension} dimensions"
        return heat_map(self.model, self.layers, LABEL, self.value, subtitle, ax, signed=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a ``.json`` file, which `load_profile` reads. For a table, see `to_frame`.

        >>> import tempfile
        >>> from geomattn.models import profile
        >>> found = profile("distilbert/distilgpt2", ["The cat sat."], layers=0, slices=1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     found.save(f"{folder}/cats.json").name
        'cats.json'
        """
        if Path(path).suffix.lower() != ".json":
            raise GeomattnError(
                f"the name of a profile's file must end in .json, and {path} does not. "
                "For a table, use to_frame().to_csv."
            )
        document = {
            "format_version": FORMAT_VERSION,
            **profile_report(self),
            "tally": as_lists(asdict(self._tally)),
        }
        return write_atomically(path, json.dumps(document, allow_nan=False) + "\n")


def load_profile(path: str | os.PathLike[str]) -> Profile:
    """Read a file of `Profile.save`, or the ``profile.json`` in a run's folder. PyTorch is not needed.

    Examples
    --------
    >>> import tempfile
    >>> from geomattn.models import profile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = profile("distilbert/distilgpt2", ["The cat sat."], layers=0, slices=1, folder=folder)
    ...     load_profile(f"{folder}/profile.json").texts
    1
    """
    try:
        content = Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise unreadable(Path(path), error) from None
    try:
        return _from_document(json.loads(content))
    except GeomattnError as error:
        raise GeomattnError(f"{path} {error}") from None
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise GeomattnError(
            f"{path} is damaged, or is not a saved profile ({cause}). Give a file of Profile.save, or of "
            "geomattn profile -o."
        ) from error


def _from_document(document: dict) -> Profile:
    """The estimates are computed again from the tally; the file holds them for other programs."""
    stored, version = document["tally"], document["format_version"]
    if version != FORMAT_VERSION:
        raise GeomattnError(
            f"has the format version {version!r}, and this release reads {FORMAT_VERSION}. Upgrade geomattn."
        )
    settings = [document[name] for name in ("dimension", "slices", "seed")]
    numbers = [stored[name] for name in ("texts", "short_texts", "entries")]
    if not all(type(number) is int and number >= 0 for number in (*settings, *numbers, *document["layers"])):
        raise ValueError("a setting or a count is not a whole number")
    sums = np.array(stored["sums"], float)
    counts, undefined = (np.array(stored[name], np.int64) for name in ("counts", "undefined"))
    texts, heads = numbers[0], (len(document["layers"]), *sums.shape[-1:])
    blocks = (-(-texts // block_size(texts)), *heads)
    if (sums.shape, counts.shape, undefined.shape) != (blocks, blocks, (len(REASONS), *heads)):
        raise ValueError("its arrays do not fit its layers and texts")
    if not (np.abs(sums) <= counts * settings[0]).all():
        raise ValueError("a sum is out of range")
    tally = Tally(sums, counts, undefined, texts, numbers[1], numbers[2], str(stored["digest"]))
    return Profile(str(document["model"]), document["layers"], settings[0], settings[1], settings[2], tally)
