"""What each experiment trains, and for how long."""

from __future__ import annotations

from dataclasses import dataclass

from geomattn.experiments.tasks import Task


@dataclass(frozen=True)
class Variant:
    """What follows attention: a gate 1 + α (σ(Wx + b) − 1) of strength α, or a pointwise SiLU."""

    name: str
    gate_strength: float = 0.0
    pointwise: bool = False


@dataclass(frozen=True, kw_only=True)
class Penalised(Variant):
    """The variant named ``control``, with ``penalty`` times `penalty.log_curvature` added to its loss.

    To save time the term is added once in ``interval`` steps, that many times as strongly, at ``points``
    of the batch's sequences.
    """

    control: str
    penalty: float
    interval: int = 4
    points: int = 16

    @classmethod
    def of(cls, control: Variant, penalty: float) -> Penalised:
        name = f"{control.name}, {'down' if penalty > 0 else 'up'} {abs(penalty):g}"
        return cls(name, control.gate_strength, control.pointwise, control=control.name, penalty=penalty)


@dataclass(frozen=True)
class Budget:
    """How much is trained and measured. Geometry is measured at ``grid``² latents."""

    seeds: int
    steps: int
    batch_size: int = 32
    learning_rate: float = 3e-3
    training_size: int = 8192
    held_out_size: int = 4096
    grid: int = 12


@dataclass(frozen=True)
class Design:
    """An experiment trains every combination of task, depth and variant.

    ``measures`` names the rows of `network_geometry.MEASURES` that it applies to each model.
    """

    tasks: tuple[Task, ...]
    depths: tuple[int, ...]
    variants: tuple[Variant, ...]
    budget: Budget
    measures: tuple[str, ...] = ("surface",)


CURVED = Task("curved", winding=4)  # see difficulty.py
LINEAR = Task("linear")

UNGATED = Variant("ungated")
GATES = {strength: Variant(f"gate {strength}", strength) for strength in (0.25, 0.5, 1, 1.5)}
CONTROL = Variant("SiLU control", pointwise=True)
# A pilot chose these weights by how far they moved the curvature, on a seed that no result uses.
# Upward, a weight past 0.03 moved it no further.
PUSHED_DOWN = tuple(Penalised.of(GATES[1], weight) for weight in (0.03, 0.1, 0.5))
PUSHED_UP = tuple(Penalised.of(UNGATED, weight) for weight in (-0.01, -0.03))

GATING_BUDGET = Budget(seeds=10, steps=2000)
DEPTH_BUDGET = Budget(seeds=5, steps=1000)
INTERVENTION_BUDGET = Budget(seeds=6, steps=2000, grid=16)
QUICK_BUDGET = Budget(seeds=2, steps=20, training_size=256, held_out_size=128, grid=2)

DESIGNS = {
    "gating": Design(
        (CURVED, LINEAR), (1,), (UNGATED, *GATES.values(), CONTROL), GATING_BUDGET, ("surface", "tokens")
    ),
    "depth": Design((CURVED,), (1, 2, 4, 6, 8), (UNGATED, GATES[1]), DEPTH_BUDGET),
    "intervention": Design(
        (CURVED,),
        (1,),
        (UNGATED, *PUSHED_UP, GATES[1], *PUSHED_DOWN),
        INTERVENTION_BUDGET,
        ("surface", "shape"),
    ),
}
QUICK_DEPTHS = 2
