"""How tightly the spiral winds, chosen on the ungated model alone and on seeds that no result uses.

Run it with ``python -m geomattn.experiments.difficulty``.
"""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean

from geomattn.experiments.designs import GATING_BUDGET, UNGATED, Budget
from geomattn.experiments.tasks import Task
from geomattn.experiments.training import held_out_accuracy, train

WINDINGS = (1, 2, 3, 4, 5)
SEEDS = (1000, 1001, 1002)
HEADROOM = 0.05


def pilot(budget: Budget) -> Iterator[tuple[float, float, float]]:
    """The winding, the ungated model's held-out accuracy and the task's ceiling, for each candidate."""
    for winding in WINDINGS:
        task = Task("curved", winding)
        network = train(task, UNGATED, 1, SEEDS, budget)
        yield winding, fmean(held_out_accuracy(network, task, SEEDS, budget)), task.ceiling()


def main(budget: Budget = GATING_BUDGET) -> None:
    """Print the pilot, and the winding that leaves a gate most nearly ``HEADROOM`` to gain."""
    print("| winding | ungated accuracy | ceiling |\n|---|---|---|")
    misses = {}
    for winding, accuracy, ceiling in pilot(budget):
        print(f"| {winding} | {accuracy:.1%} | {ceiling:.1%} |", flush=True)
        misses[winding] = abs(ceiling - accuracy - HEADROOM)
    print(f"\nChosen winding: {min(misses, key=misses.__getitem__)}")


if __name__ == "__main__":
    main()
