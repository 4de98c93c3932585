"""A forward pass of the Möbius and transport heads at 1,024 tokens and size 64, beside standard attention.

Run: python benchmarks/variants.py
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import softmax
from timing import Target, best_of, duration, peak_memory, print_setup, print_table, print_targets, progress

from geomattn import MobiusHead, TransportHead
from geomattn.attention.transport import rope_generator

SIDE, SIZE = 32, 64
TOKENS = SIDE**2


def standard_attention(tokens: np.ndarray, weights: np.ndarray) -> np.ndarray:
    queries, keys, values = tokens @ weights
    return softmax(queries @ keys.T / np.sqrt(SIZE), axis=-1) @ values


def passes() -> dict[str, dict[str, Callable[[], object]]]:
    """The forward passes of each family of heads."""
    random = np.random.default_rng(0)
    tokens, embeddings = random.normal(size=(2, TOKENS, SIZE))
    weights = random.normal(size=(3, SIZE, SIZE)) / np.sqrt(SIZE)
    coefficients = random.normal(size=(4, SIZE)) + 1j * random.normal(size=(4, SIZE))
    grid, dense = np.argwhere(np.ones((SIDE, SIDE))), weights[0] - weights[0].T
    frames = np.eye(SIZE) + random.normal(size=(TOKENS, SIZE, SIZE)) / SIZE

    def transport(positions: np.ndarray | None = None, **options: object) -> Callable[..., object]:
        return partial(TransportHead(*weights, **options).forward, tokens, positions)

    return {
        "standard": {"plain NumPy": partial(standard_attention, tokens, weights)},
        "Möbius": {
            rule: partial(MobiusHead(*coefficients, score=rule).forward, tokens, embeddings)
            for rule in ("real", "modulus", "separate")
        },
        "transport": {
            "RoPE": transport(transport="rope"),
            "RoPE, causal": partial(transport(transport="rope"), causal=True),
            "dense generator, frames and gate": partial(
                transport(generator=dense, metric_gate=weights[0, 0]), frames=frames
            ),
            "PaTESO": transport(grid, transport="pateso"),
            "PaTESO, a left unit for each axis": transport(grid, transport="pateso", left=("i", "j")),
            "sandwich, RoPE's generator": transport(
                grid, transport="sandwich", generator=rope_generator(SIZE)
            ),
            "sandwich, dense generator": transport(grid, transport="sandwich", generator=dense),
        },
    }


def main() -> None:
    print_setup("numpy", "scipy")
    rows, peaks = [], {}
    for family, forwards in passes().items():
        for name, forward in forwards.items():
            progress(f"{family}: {name}")
            peak = peak_memory(forward) / 1e6
            peaks[family] = max(peak, peaks.get(family, 0))
            rows.append([family, name, duration(best_of(forward, repeats=3, budget=1)), f"{peak:.0f}"])
    print_table(
        f"A forward pass, {TOKENS:,} tokens of size {SIZE}", ["head", "kind", "time", "peak MB"], rows
    )
    print(f"A matrix for each pair of tokens would take {8 * (TOKENS * SIZE) ** 2 / 1e6:,.0f} MB.\n")
    print_targets(
        Target(f"{family} forward pass, largest peak memory", peaks[family], at_most=500, unit=" MB")
        for family in ("Möbius", "transport")
    )


if __name__ == "__main__":
    main()
