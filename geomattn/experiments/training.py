"""Training the seeds of one variant together, and scoring them on held-out sequences."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from geomattn.experiments.designs import Budget, Penalised, Variant
from geomattn.experiments.network import Network
from geomattn.experiments.penalty import log_curvature
from geomattn.experiments.tasks import Stream, Task, generator


def train(
    task: Task,
    variant: Variant,
    layers: int,
    seeds: Sequence[int],
    budget: Budget,
    after_step: Callable[[], None] = lambda: None,
) -> Network:
    """Adam on the logistic loss, with a linear warm-up over a tenth of the steps and a cosine decay."""
    network = Network.initial(variant, layers, seeds)
    sequences, labels = _data(task, seeds, Stream.TRAINING, budget.training_size)
    shape = (budget.steps, budget.batch_size)
    batches = np.stack(
        [generator(seed, Stream.BATCHES).integers(budget.training_size, size=shape) for seed in seeds]
    )
    members = torch.arange(len(seeds), device=sequences.device)[:, None]
    optimizer = torch.optim.Adam([weight.requires_grad_() for weight in network.weights.values()], fused=True)
    for step, batch in enumerate(torch.from_numpy(batches).unbind(1)):
        warm_up = min(1, 10 * (step + 1) / budget.steps)
        decay = (1 + math.cos(math.pi * step / budget.steps)) / 2
        optimizer.param_groups[0]["lr"] = budget.learning_rate * warm_up * decay
        optimizer.zero_grad()
        with torch.enable_grad():
            logits = network.logits(sequences[members, batch])
            # A sum over seeds: Adam works entry by entry, so each seed trains as it would alone.
            loss = functional.binary_cross_entropy_with_logits(
                logits, labels[members, batch], reduction="sum"
            )
            (loss / budget.batch_size).backward()
            if isinstance(variant, Penalised) and step % variant.interval == 0:
                chosen = sequences[members, batch[:, : variant.points]]
                terms = [log_curvature(one.represent, own) for one, own in zip(network.members(), chosen)]
                (variant.penalty * variant.interval * torch.stack(terms).sum()).backward()
        optimizer.step()
        after_step()
    return network


def held_out_accuracy(network: Network, task: Task, seeds: Sequence[int], budget: Budget) -> list[float]:
    sequences, labels = _data(task, seeds, Stream.HELD_OUT, budget.held_out_size)
    with torch.no_grad():
        logits = torch.cat([network.logits(chunk) for chunk in sequences.split(64, dim=1)], dim=1)
    return ((logits > 0) == labels.bool()).double().mean(dim=1).tolist()


def _data(task: Task, seeds: Sequence[int], stream: Stream, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    sequences, labels = zip(*(task.sample(count, generator(seed, stream)) for seed in seeds))
    return torch.from_numpy(np.stack(sequences)).float(), torch.from_numpy(np.stack(labels)).float()
