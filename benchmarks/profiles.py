"""Whether a profile ranks distilgpt2's heads alike on other texts and slices, and what a text costs.

Run as ``python benchmarks/profiles.py``. It downloads distilgpt2. With ``--candidates`` it repeats the choice
of the statistic, on other texts. All the texts are model-written.
"""

import argparse
import time
import warnings

import numpy as np
import transformers
from scipy.stats import spearmanr
from timing import BENCHMARKS, Target, duration, print_setup, print_table, print_targets

from geomattn.errors import SingularPointWarning
from geomattn.models import Profile, profile
from geomattn.models.profiles.tally import Tally, summarise
from geomattn.models.scanning import open_model
from geomattn.models.slices import scan_slices

TEXTS, TRIAL_TEXTS = (
    (BENCHMARKS / name).read_text("utf-8").splitlines()
    for name in ("profile_texts.txt", "profile_trial_texts.txt")
)
DIMENSIONS, SPLITS = (2, 4, 8), 500
# Each takes R and ‖II‖² of one text, as (layers, slices, heads, tokens).
CANDIDATES = {
    "mean of R/‖II‖²": lambda scalar, size: np.nanmean(scalar / size, (1, 3)),
    "the same, on one slice": lambda scalar, size: np.nanmean((scalar / size)[:, 0], -1),
    "median of R/‖II‖²": lambda scalar, size: np.nanmedian(scalar / size, (1, 3)),
    "mean of abs(R)/‖II‖²": lambda scalar, size: np.nanmean(abs(scalar) / size, (1, 3)),
    "sum of R over sum of ‖II‖²": lambda scalar, size: np.nansum(scalar, (1, 3)) / np.nansum(size, (1, 3)),
    "share with R > 0": lambda scalar, _: np.nanmean(np.heaviside(scalar, 0), (1, 3)),
    "median of R, which has units": lambda scalar, _: np.nanmedian(scalar, (1, 3)),
}


def choose(model):
    """Every candidate from one set of values, over random ways to take two disjoint sets of texts."""
    measured = {
        k: [
            scan_slices(model, text, seed=[100, n], slices=4, dimension=k)
            for n, text in enumerate(TRIAL_TEXTS)
        ]
        for k in DIMENSIONS
    }
    random = np.random.default_rng(0)
    orders = [random.permutation(len(TRIAL_TEXTS)) for _ in range(SPLITS)]

    def stability(statistic, texts):
        values = np.array(
            [statistic(t.curvature[..., 1:], t.second_form_squared[..., 1:]).ravel() for t in texts]
        )
        found = [spearmanr(values[o[:4]].mean(0), values[o[4:8]].mean(0)).statistic for o in orders]
        return f"{np.median(found):.2f} ({min(found):.2f})"

    rows = [[name, *(stability(one, measured[k]) for k in DIMENSIONS)] for name, one in CANDIDATES.items()]
    print_table("Rank correlation: median (worst)", ["statistic", *(f"k = {k}" for k in DIMENSIONS)], rows)

    summaries = [summarise(t.curvature, t.second_form_squared, t.output_dimension <= 8) for t in measured[8]]

    def profile_of(numbers):
        tally = Tally.empty(*summaries[0].mean.shape)
        for number in numbers:
            tally.add(summaries[number], str(numbers))
        return Profile(model.name, measured[8][0].layers, 8, 4, 100, tally)

    def coverage(size):
        pairs = (profile_of(o[:size]).compare(profile_of(o[size : 2 * size])) for o in orders)
        return f"{1 - np.mean([compared.differs for compared in pairs]):.1%}"

    rows = [[size, coverage(size)] for size in (2, 4, 6)]
    print_table("Intervals of the difference between two sets", ["texts in each", "hold zero"], rows)


def confirm(model):
    profiles, rows, seconds = [], [], []
    for seed, texts in ((1, TEXTS[:4]), (2, TEXTS[4:])):
        start, processor = time.perf_counter(), time.process_time()
        profiles.append(found := profile(model, texts, seed=seed, progress=False))
        elapsed = (time.perf_counter() - start) / len(texts)
        seconds.append((time.process_time() - processor) / len(texts))
        tokens = sum(len(model.tokenize(text)) for text in texts) / len(texts)
        undefined = f"{found.undefined.sum()} of {found.entries * found.value.size}"
        rows.append([seed, f"{tokens:.0f}", duration(elapsed), duration(seconds[-1]), undefined])
    headings = ["seed", "tokens in a text", "time for a text", "processor time", "undefined entries"]
    print_table("Two disjoint sets of four texts", headings, rows)
    compared = profiles[0].compare(profiles[1])
    print(
        f"Both sets measure the same thing, so about 5% of the intervals of their difference should leave "
        f"out zero: {compared.differs.sum()} of {compared.differs.size} do.\n"
    )
    within = np.mean([spearmanr(*rows).statistic for rows in zip(*(found.value for found in profiles))])
    print(f"Within a layer, the rank correlation is {within:.2f} in the mean.\n")
    print_targets(
        [
            Target("rank correlation of the heads", compared.rank_correlation, at_least=0.9, unit=""),
            Target("processor time for a text", max(seconds), at_most=10, unit=" s"),
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", action="store_true", help="compare statistics, on the trial texts")
    part = choose if parser.parse_args().candidates else confirm
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore", SingularPointWarning)  # The table gives the count.
    print_setup("torch", "transformers")
    part(open_model("distilbert/distilgpt2", None))
