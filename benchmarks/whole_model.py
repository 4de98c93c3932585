"""The cost of one point through all of distilgpt2, in the model's own forward passes."""

from __future__ import annotations

import time
from collections.abc import Callable

import torch
from timing import Target, best_of, duration, figure, print_setup, print_table, print_targets
from transformers import AutoModelForCausalLM

from geomattn.models import function_geometry, next_token_geometry, residual_geometry

NAME = "distilbert/distilgpt2"
LENGTHS = (5, 22, 128)
MOST_PASSES = 15
Work = Callable[[], object]


def seconds(work: Work) -> float:
    return best_of(work, repeats=5, budget=2, clock=time.process_time)


def workloads(model: torch.nn.Module, length: int) -> dict[str, tuple[Work, Work]]:
    """Each measurement, with the float32 forward pass that gives the same output: no graph and no cache."""
    body, ids = model.base_model, torch.arange(1000, 1000 + length)
    start, plane = (body.wte(each).detach() for each in (ids, torch.tensor([4966, 21256])))
    prompts = torch.stack([ids, ids + 200, ids + 400])

    def last_state(point: torch.Tensor) -> torch.Tensor:
        moved = torch.cat([start[:-1], start[-1:] + point @ plane])
        return body(inputs_embeds=moved[None], use_cache=False).last_hidden_state[0, -1]

    states = torch.no_grad()(lambda: body(ids[None], use_cache=False))
    logits = torch.no_grad()(lambda: model(ids[None], use_cache=False, logits_to_keep=1))
    moving_one = {
        "`function_geometry`": (lambda: function_geometry(last_state, [0, 0]), states),
        "`residual_geometry`": (lambda: residual_geometry(model, inputs=ids, directions=plane), states),
        "`next_token_geometry`": (lambda: next_token_geometry(model, inputs=ids, directions=plane), logits),
    }
    between = {"between prompts": (lambda: next_token_geometry(model, inputs=prompts), logits)}
    return moving_one | (between if length < LENGTHS[-1] else {})


def main() -> None:
    torch.set_num_threads(1)
    print_setup("torch", "transformers")
    model = AutoModelForCausalLM.from_pretrained(NAME).eval()
    rows, targets = [], []
    for length in LENGTHS:
        for name, works in workloads(model, length).items():
            ours, forward = map(seconds, works)
            rows.append([name, length, duration(forward), duration(ours), figure(ours / forward)])
            if name != "between prompts":
                what = f"{name} through distilgpt2 at {length} tokens, in forward passes"
                targets.append(Target(what, ours / forward, at_most=MOST_PASSES, unit=""))
    print_table(
        "One point through distilgpt2: processor time on one thread",
        ("measurement", "tokens", "float32 forward pass", "one point", "in forward passes"),
        rows,
    )
    print_targets(targets)


if __name__ == "__main__":
    main()
