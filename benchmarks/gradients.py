"""The cost of a curvature penalty with its backward pass, against the function's own two passes.

Run as ``python benchmarks/gradients.py``.
"""

import time

import torch
from timing import Target, best_of, duration, print_setup, print_table, print_targets, speedup
from torch import nn

from geomattn.models import curvature


def block(width):
    return nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)


def perceptron(width):
    layers = [nn.Linear(2, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, width)]
    return nn.Sequential(*layers)


# Each name, module and shape of the batch.
CASES = [
    ("perceptron, width 512", lambda: perceptron(512), (256, 2)),
    ("transformer block, width 256", lambda: block(256), (16, 16, 256)),
    ("transformer block, width 768", lambda: block(768), (8, 16, 768)),
    ("transformer block, width 64", lambda: block(64), (32, 8, 64)),
]


def times(module, batch):
    plane = torch.randn(2, batch[0].numel())

    def own():
        module(batch).square().mean().backward()

    def penalty():
        found = curvature(lambda x: module(x.view(1, *batch.shape[1:])), batch.flatten(1), directions=plane)
        found.square().mean().backward()

    return [
        best_of(work, repeats=7, budget=4, before=module.zero_grad, clock=time.process_time)
        for work in (own, penalty)
    ]


def main():
    print_setup("torch")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rows, targets = [], []
    for name, make, shape in CASES:
        own, penalty = times(make(), torch.randn(shape))
        rows.append(
            [name, " × ".join(map(str, shape)), duration(own), duration(penalty), speedup(penalty, own)]
        )
        targets.append(Target(f"Curvature and its gradient, {name}", penalty / own, at_most=10))
    print_table(
        "Scalar curvature on a plane through each input, in float32 on one thread",
        ["function", "batch", "its forward and backward passes", "curvature and its backward pass", "ratio"],
        rows,
    )
    print_targets(targets)


if __name__ == "__main__":
    main()
