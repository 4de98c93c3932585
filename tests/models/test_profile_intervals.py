"""The tally against SciPy's t tests, and the coverage of its intervals on simulated texts."""

import numpy as np
import pytest
from scipy import stats

from geomattn.models import Profile
from geomattn.models.profiles.tally import MOST_BLOCKS, OneText, Tally, summarise


def profile_of(values, corpus="one"):
    """``values`` is (texts, heads). The wide dimension keeps the intervals from being cut."""
    tally = Tally.empty(1, values.shape[1])
    for row in values:
        tally.add(OneText(row[None] + 100, np.zeros_like(tally.undefined), 1), corpus)
    return Profile("simulated", [0], 200, 1, 0, tally)


def assert_interval(found, expected, shift=0):
    np.testing.assert_allclose([found.low[0] - shift, found.high[0] - shift], expected.confidence_interval())


@pytest.mark.parametrize("texts", [2, 5, MOST_BLOCKS])
def test_the_intervals_are_students_and_welchs(texts):
    first, second, third = np.split(
        np.random.default_rng(texts).normal(size=(3 * texts + 2, 6)), [texts, 2 * texts]
    )
    found, third = profile_of(first), 2 * third[:MOST_BLOCKS]
    assert_interval(found, stats.ttest_1samp(first, 0), 100)
    assert_interval(found.compare(profile_of(second)), stats.ttest_rel(first, second))
    assert_interval(found.compare(profile_of(third, "other")), stats.ttest_ind(first, third, equal_var=False))


@pytest.mark.parametrize("texts", [65, 128, 129, 1000])
def test_a_long_corpus_keeps_its_mean_in_few_blocks(texts):
    values = np.random.default_rng(texts).normal(size=(texts, 3))
    values[::3, 0] = np.nan
    found = profile_of(values)
    assert MOST_BLOCKS / 2 < len(found._tally.sums) <= MOST_BLOCKS
    np.testing.assert_allclose(found.value[0] - 100, np.nanmean(values, 0))
    np.testing.assert_array_equal(found.texts_used[0], np.isfinite(values).sum(0))
    if texts == 128:
        pairs = values[:, 1].reshape(-1, 2).mean(1)
        assert found.standard_error[0, 1] == pytest.approx(stats.sem(pairs))


@pytest.mark.parametrize("texts", [2, 4, 70])
def test_coverage_when_tokens_share_their_text_and_their_slice(texts):
    """Each simulated head is one trial. The ratios are skewed, and 0.5 in the mean."""
    random, heads = np.random.default_rng(0), 2000
    tally = Tally.empty(1, heads)
    for _ in range(texts):
        shapes = (1, 1, heads, 1), (1, 4, heads, 1), (1, 4, heads, random.integers(4, 12))
        ratios = sum(random.beta(2, 10, shape) for shape in shapes)
        tally.add(summarise(ratios, np.ones_like(ratios), np.zeros(ratios.shape, bool)), "")
    found = Profile("simulated", [0], 200, 4, 0, tally)
    assert 0.925 < np.mean((found.low < 0.5) & (found.high > 0.5)) < 0.97


def test_blocks_absorb_runs_of_like_texts():
    documents = np.random.default_rng(0).normal(size=(64, 2000))
    found = profile_of(documents.repeat(8, 0))
    assert 0.925 < np.mean((found.low < 100) & (found.high > 100)) < 0.97


def test_each_undefined_entry_has_one_reason():
    scalar = np.array([9, 1, 3, np.nan, 1, 0, 0, np.nan]).reshape(1, 1, 1, -1)
    size = np.array([1, 2, 2, 1, np.nan, 0, 0, np.nan]).reshape(scalar.shape)
    found = summarise(scalar, size, np.arange(8).reshape(scalar.shape) >= 6)
    assert (found.mean.item(), found.undefined.ravel().tolist(), found.entries) == (1, [2, 1, 2], 7)
