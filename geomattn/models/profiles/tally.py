"""The running sums behind a profile, in bounded memory, and the intervals that follow from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95
MOST_BLOCKS = 64
REASONS = ("degenerate or unreliable", "no bending", "fills the output")


class OneText(NamedTuple):
    """``mean`` is (layers, heads) and ``undefined`` (reasons, layers, heads), out of ``entries`` for each."""

    mean: np.ndarray
    undefined: np.ndarray
    entries: int


def summarise(curvature: np.ndarray, second_form_squared: np.ndarray, fills: np.ndarray) -> OneText:
    """The mean of R/‖II‖² over slices and tokens, from arrays (layers, slices, heads, tokens)."""
    # The first token attends only to itself in a causal model, and is a marker such as [CLS] in most others.
    scalar, size, fills = curvature[..., 1:], second_form_squared[..., 1:], fills[..., 1:]
    lost = np.isnan(scalar + size) & ~fills
    reasons = np.array([lost, (size == 0) & ~lost & ~fills, fills])
    defined = ~reasons.any(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(defined, scalar / size, 0).sum((1, 3)) / defined.sum((1, 3))
    return OneText(mean, reasons.sum((2, 4)), scalar.shape[1] * scalar.shape[3])


class Estimate(NamedTuple):
    """Each field is (layers, heads). ``freedom`` counts the degrees of freedom of ``variance``."""

    value: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray

    def interval(self, least: float, most: float) -> tuple[np.ndarray, np.ndarray]:
        """Student's interval, cut to the range of the quantity."""
        reach = stdtrit(self.freedom, (1 + CONFIDENCE) / 2) * np.sqrt(self.variance)
        return np.maximum(self.value - reach, least), np.minimum(self.value + reach, most)


@dataclass
class Tally:
    """Consecutive texts form a block. ``sums`` of their means and ``counts`` are (blocks, layers, heads).

    A block is one text until there are `MOST_BLOCKS`, and then neighbours merge, again and again. Blocks and
    not one running variance, since they let two profiles be paired, and absorb the likeness of neighbours.
    ``digest`` stands for all the texts so far, and ``short_texts`` counts those of one token.
    """

    sums: np.ndarray
    counts: np.ndarray
    undefined: np.ndarray
    texts: int = 0
    short_texts: int = 0
    entries: int = 0
    digest: str = ""

    @classmethod
    def empty(cls, layers: int, heads: int) -> Tally:
        sums = np.zeros((0, layers, heads))
        return cls(sums, sums.astype(np.int64), np.zeros((len(REASONS), layers, heads), np.int64))

    def add(self, text: OneText, digest: str) -> None:
        size = block_size(self.texts + 1)
        if size > block_size(self.texts):
            self.sums, self.counts = (part[::2] + part[1::2] for part in (self.sums, self.counts))
        if self.texts % size == 0:
            one_more = ((0, 1), (0, 0), (0, 0))
            self.sums, self.counts = np.pad(self.sums, one_more), np.pad(self.counts, one_more)
        self.sums[-1] += np.nan_to_num(text.mean)
        self.counts[-1] += ~np.isnan(text.mean)
        self.undefined += text.undefined
        self.texts += 1
        self.short_texts += not text.entries
        self.entries += text.entries
        self.digest = digest

    def estimate(self) -> Estimate:
        value, errors = self._block_errors()
        return _from_blocks(value, errors, (self.counts > 0).sum(0))

    def difference(self, other: Tally) -> Estimate:
        """Block by block if the texts are the same, and otherwise by Welch's rule."""
        ours, theirs = self.estimate(), other.estimate()
        value, variance = ours.value - theirs.value, ours.variance + theirs.variance
        if self.digest == other.digest:
            errors = self._block_errors()[1] - other._block_errors()[1]
            return _from_blocks(value, errors, np.minimum(ours.freedom, theirs.freedom) + 1)
        with np.errstate(invalid="ignore", divide="ignore"):
            freedom = variance**2 / sum(one.variance**2 / one.freedom for one in (ours, theirs))
        return Estimate(value, variance, freedom)

    def _block_errors(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean over texts, and each block's share of its error."""
        with np.errstate(invalid="ignore"):
            value = self.sums.sum(0) / self.counts.sum(0)
            return value, (self.sums - value * self.counts) / self.counts.sum(0)


def block_size(texts: int) -> int:
    """The least power of two that puts this many texts in `MOST_BLOCKS`."""
    return 1 << (max(texts - 1, 0) // MOST_BLOCKS).bit_length()


def _from_blocks(value: np.ndarray, errors: np.ndarray, blocks: np.ndarray) -> Estimate:
    freedom = np.where(blocks > 1, blocks - 1, np.nan)
    return Estimate(value, blocks / freedom * np.square(errors).sum(0), freedom)
