"""The fourth cumulant of 100,000 samples in 16 dimensions, beside `numpy.einsum`.

Run: python benchmarks/cumulants.py
"""

from __future__ import annotations

import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

from geomattn.moments import cumulant

SAMPLES, DIMENSION, REPEATS = 100_000, 16, 3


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


def measure(compute: Callable[[], np.ndarray], repeats: int) -> tuple[np.ndarray, float, float]:
    """The result, the best time in seconds and the peak of allocated memory in MB."""
    times = []
    tracemalloc.start()
    for _ in range(repeats):
        start = time.perf_counter()
        result = compute()
        times.append(time.perf_counter() - start)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, min(times), peak / 1e6


def main() -> None:
    samples = np.random.default_rng(0).exponential(size=(SAMPLES, DIMENSION))
    methods = {
        "`geomattn.moments.cumulant`": (partial(cumulant, samples, 4), REPEATS),
        "one matrix product of all pairs": (partial(pair_product_cumulant, samples), REPEATS),
        "plain `numpy.einsum`": (partial(einsum_cumulant, samples), 1),
    }
    print(f"Fourth cumulant of {SAMPLES:,} samples in {DIMENSION} dimensions\n")
    print("| method | seconds | times geomattn's | peak MB | largest difference |\n|---|---|---|---|---|")
    ours = None
    for name, (compute, repeats) in methods.items():
        result, seconds, peak = measure(compute, repeats)
        ours = ours or (result, seconds)
        difference = np.abs(result - ours[0]).max()
        print(
            f"| {name} | {seconds:.3g} | {seconds / ours[1]:.1f} | {peak:.0f} | {difference:.0e} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
