"""A scan against nested forward-mode autodiff, and the memory that all of GPT-2 takes at 1,024 tokens.

Run as ``python benchmarks/scan.py``. It downloads distilgpt2 and GPT-2.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
import transformers
from torch.func import jacfwd

from geomattn.models import scan
from geomattn.models.forward import observe
from geomattn.models.loading import open_model
from geomattn.models.measure import measure_layer

PROSE = (
    "A surveyor who never leaves the ground can still tell that the earth is round. She measures a large "
    "triangle, adds up its three angles, and finds a little more than two right angles. "
)
LAYER = 2


def text_of(tokenizer, length):
    return tokenizer.decode(tokenizer(PROSE * (length // 20 + 1), verbose=False)["input_ids"][:length])


def best_times(*runs, repeats=9):
    """The best time of each, taken in turns so that a busy machine slows them alike."""
    times = np.empty((repeats + 1, len(runs)))
    for repeat, index in np.ndindex(times.shape):
        start = time.perf_counter()
        runs[index]()
        times[repeat, index] = time.perf_counter() - start
    return times[1:].min(0)


@torch.no_grad()
def autodiff_curvature(block, inputs, directions):
    """Nested jacfwd over all tokens and heads at once. Only the moved token is recomputed."""
    norm, attention = block.ln_1, block.attn
    gain, shift, weight, bias, output = (
        part.double()
        for part in (
            norm.weight,
            norm.bias,
            attention.c_attn.weight,
            attention.c_attn.bias,
            attention.c_proj.weight,
        )
    )
    heads, length = attention.num_heads, len(inputs)
    output = output.unflatten(0, (heads, -1))

    def project(x):
        x = x - x.mean(-1, keepdim=True)
        x = x * (x.square().mean(-1, keepdim=True) + norm.eps).rsqrt() * gain + shift
        return (x @ weight + bias).unflatten(-1, (3, heads, -1)).unbind(-3)

    _, keys, values = project(inputs)

    def head_outputs(point, x, position):
        query, key, value = project(x + point @ directions)
        own, later = torch.arange(length) == position, torch.arange(length) > position
        scores = torch.where(
            own, (query * key).sum(-1, keepdim=True), torch.einsum("hd,shd->hs", query, keys)
        )
        weights = (scores / query.shape[-1] ** 0.5).masked_fill(later, -torch.inf).softmax(-1)
        return (
            torch.einsum("hs,shd->hd", weights * ~own, values) + (weights * own).sum(-1, keepdim=True) * value
        )

    def twice(*arguments):
        return (jacfwd(head_outputs)(*arguments),) * 2

    hessian, jacobian = torch.vmap(jacfwd(twice, has_aux=True), (None, 0, 0), 1)(
        inputs.new_zeros(2), inputs, torch.arange(length)
    )
    # The output projection is linear, so it is cheaper outside the derivatives.
    factor = torch.linalg.cholesky(output @ output.mT)
    jacobian = torch.einsum("htda,hde->htea", jacobian, factor)
    hessian = torch.einsum("htdab,hde->hteab", hessian, factor).flatten(-2)
    metric = jacobian.mT @ jacobian
    form = hessian - jacobian @ torch.linalg.solve_ex(metric, jacobian.mT @ hessian).result
    return 2 * (form[..., 0] * form[..., 3] - form[..., 1] ** 2).sum(-1) / torch.linalg.det(metric)


def speed_row(model, length):
    text = text_of(model.tokenizer, length)
    directions = torch.from_numpy(scan(model, text, layers=LAYER, frozen=False).directions[0])
    seen, block = [], model.body.h[LAYER]
    observe(model, model.tokenize(text), [LAYER], seen.append)

    def ours(frozen):
        # Both sides start from the layer's inputs and its float32 weights.
        observed = seen[0]._replace(layer=model.architecture.read(block, None))
        return measure_layer(observed, directions, frozen=frozen)["curvature"]

    def theirs():
        return autodiff_curvature(block, seen[0].inputs, directions).numpy()

    gap = np.nanmedian(np.abs(ours(False) / theirs() - 1))
    baseline, alone, everything = best_times(theirs, lambda: ours(False), lambda: ours(True))
    (whole,) = best_times(lambda: scan(model, text, frozen=False, progress=False), repeats=2)
    return (
        f"| {length} | {baseline:.3f} | {alone:.3f} | {baseline / alone:.1f}× | {everything:.3f} "
        f"| {whole:.2f} | {gap:.0e} |"
    )


def peak_gigabytes():
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def memory_row():
    transformers.logging.disable_progress_bar()
    model = open_model("openai-community/gpt2")
    for weight in model.body.parameters():
        weight.sum()  # Weights are mapped from their file, and count only once they are read.
    text = text_of(model.tokenizer, 1024)
    before, start = peak_gigabytes(), time.perf_counter()
    result = scan(model, text)
    return (
        f"| {' × '.join(map(str, result.curvature.shape))} | {time.perf_counter() - start:.0f} "
        f"| {before:.2f} | {peak_gigabytes() - before:.2f} | {np.isnan(result.curvature).mean():.2%} |"
    )


def main():
    # First, and in a process of its own, because a peak is never forgotten.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        memory = fresh.submit(memory_row).result()
    transformers.logging.disable_progress_bar()
    model = open_model("distilbert/distilgpt2")
    print(f"One layer of distilgpt2, in seconds, in float64 on {torch.get_num_threads()} thread(s).\n")
    print(
        "| tokens | nested jacfwd | scan, curvature alone | speed-up | with frozen curvatures "
        "| all 6 layers and forward pass, curvature alone | median relative difference |"
    )
    print("|---" * 7 + "|")
    for length in (22, 64):
        print(speed_row(model, length), flush=True)
    print("\nAll of GPT-2, with the frozen curvatures.\n")
    print("| layers × heads × tokens | seconds | GB with the model loaded | peak GB beyond that | NaN |")
    print("|---" * 5 + "|")
    print(memory)


if __name__ == "__main__":
    main()
