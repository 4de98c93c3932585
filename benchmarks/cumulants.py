"""The fourth cumulant of 100,000 samples in 16 dimensions, beside `numpy.einsum`.

Run: python benchmarks/cumulants.py
"""

from __future__ import annotations

from functools import partial

import numpy as np
from timing import (
    Target,
    best_of,
    duration,
    peak_memory,
    print_setup,
    print_table,
    print_targets,
    progress,
    speedup,
)

from geomattn.moments import cumulant

SAMPLES, DIMENSION = 100_000, 16


def einsum_cumulant(samples: np.ndarray) -> np.ndarray:
    x = samples - samples.mean(axis=0)
    second = x.T @ x / len(x)
    fourth = np.einsum("na,nb,nc,nd->abcd", x, x, x, x) / len(x)
    pairings = ("ab,cd->abcd", "ac,bd->abcd", "ad,bc->abcd")
    return fourth - sum(np.einsum(pairing, second, second) for pairing in pairings)


def pair_product_cumulant(samples: np.ndarray) -> np.ndarray:
    """What one would write by hand for speed: a single product of all the pairs."""
    x = samples - samples.mean(axis=0)
    pairs = (x[:, :, None] * x[:, None, :]).reshape(len(x), -1)
    second = pairs.mean(axis=0).reshape(DIMENSION, DIMENSION)
    outer = np.multiply.outer(second, second)
    return (
        (pairs.T @ pairs / len(x)).reshape(outer.shape) - outer - outer.swapaxes(1, 2) - outer.swapaxes(1, 3)
    )


def main() -> None:
    print_setup("numpy")
    samples = np.random.default_rng(0).exponential(size=(SAMPLES, DIMENSION))
    methods = {
        "`geomattn.moments.cumulant`": partial(cumulant, order=4),
        "one matrix product of all pairs": pair_product_cumulant,
        "plain `numpy.einsum`": einsum_cumulant,
    }
    expected, rows, times = cumulant(samples, 4), [], []
    for name, method in methods.items():
        progress(name)
        found: list[np.ndarray] = []
        times.append(
            best_of(lambda method=method, found=found: found.append(method(samples)), repeats=3, budget=2)
        )
        # einsum takes many seconds and holds one centred copy, so it is not run again for its memory.
        peak = "–" if method is einsum_cumulant else f"{peak_memory(partial(method, samples)) / 1e6:.0f}"
        difference = np.abs(found[0] - expected).max()
        rows.append([name, duration(times[-1]), speedup(times[-1], times[0]), peak, f"{difference:.0e}"])
    print_table(
        f"The fourth cumulant of {SAMPLES:,} samples in {DIMENSION} dimensions",
        ["method", "time", "times geomattn's", "peak MB", "largest difference"],
        rows,
    )
    print_targets([Target("fourth cumulant, against plain `numpy.einsum`", times[-1] / times[0], at_least=5)])


if __name__ == "__main__":
    main()
