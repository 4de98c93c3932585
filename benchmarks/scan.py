"""A scan against nested forward-mode autodiff, and the memory of a scan and of function_geometry.

Run as ``python benchmarks/scan.py``. It downloads distilgpt2, GPT-2 and dinov2-small.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
import transformers
from timing import Target, best_of, duration, print_setup, print_table, print_targets, speedup
from torch.func import jacfwd

from geomattn.models import function_geometry, scan
from geomattn.models.checkpoint import local_folder, safetensors_files
from geomattn.models.forward_pass import follow, read
from geomattn.models.layer_scan import measure_layer
from geomattn.models.loading import open_model

PROSE = (
    "A surveyor who never leaves the ground can still tell that the earth is round. She measures a large "
    "triangle, adds up its three angles, and finds a little more than two right angles. "
)
LAYER = 2
LENGTHS = (22, 64)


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
    """Nested jacfwd over all tokens and heads at once. Only the moved token is recomputed.

    Nested jacfwd is wrong for PyTorch's layer norm and solve, so the norm is spelled out and the solve is
    outside the derivatives.
    """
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
    """A row of the table, and the speed-ups of the fast path and of the general one."""
    text = text_of(model.tokenizer, length)
    directions = torch.from_numpy(scan(model, text, layers=LAYER, frozen=False).directions[0])
    sites = []
    follow(
        model,
        model.prompt(text).arguments,
        torch.float64,
        lambda site: sites.append(site) or len(sites) <= LAYER,
    )
    inputs = read(model, LAYER, sites[LAYER]).inputs

    def ours(fast=True, frozen=False, moved=False):
        # Both sides start after the model's forward pass, from the layer's inputs and its float32 weights.
        seen = read(model, LAYER, sites[LAYER], fast=fast)
        return measure_layer(seen, directions, frozen=frozen, moved=moved)["curvature"]

    def theirs():
        return autodiff_curvature(model.body.h[LAYER], inputs, directions).numpy()

    gap = max(np.nanmax(np.abs(ours(fast) / theirs() - 1)) for fast in (True, False))
    if not gap < 1e-6:
        raise SystemExit(f"The scan and the baseline differ by {gap:.0e}, so their times cannot be compared.")
    baseline, fast, general, *others = best_times(
        theirs, ours, lambda: ours(fast=False), lambda: ours(frozen=True), lambda: ours(moved=True)
    )
    whole = best_of(lambda: scan(model, text, frozen=False, progress=False), repeats=3)
    compared = [
        cell for seconds in (fast, general) for cell in (duration(seconds), speedup(baseline, seconds))
    ]
    row = [length, duration(baseline), *compared, *map(duration, (*others, whole)), f"{gap:.0e}"]
    return row, baseline / fast, baseline / general


def peak_gigabytes():
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def memory_row():
    """A row of the table, and the peak beyond the model."""
    transformers.logging.disable_progress_bar()
    model = open_model("openai-community/gpt2")
    for weight in model.body.parameters():
        weight.sum()  # Weights are mapped from their file, and count only once they are read.
    text = text_of(model.tokenizer, 1024)
    before, start = peak_gigabytes(), time.perf_counter()
    result = scan(model, text)
    seconds, beyond = time.perf_counter() - start, peak_gigabytes() - before
    shape, missing = " × ".join(map(str, result.curvature.shape)), np.isnan(result.curvature).mean()
    return [shape, duration(seconds), f"{before:.2f} GB", f"{beyond:.2f} GB", f"{missing:.2%}"], beyond


def function_memory_row(requires_grad):
    transformers.logging.disable_progress_bar()
    name = "facebook/dinov2-small"
    safetensors_files(name, None)
    model = transformers.AutoModel.from_pretrained(local_folder(name)).requires_grad_(requires_grad)
    image, plane = torch.randn(3, 3, 224, 224, generator=torch.Generator().manual_seed(0)).split([1, 2])
    found = function_geometry(lambda x: model(image + torch.tensordot(x, plane, 1)).pooler_output, [0, 0])
    weights = "require gradients" if requires_grad else "frozen"
    return [weights, f"{found.scalar_curvature:.6f}", f"{peak_gigabytes():.2f} GB"]


def in_a_fresh_process(function, *arguments):
    """A peak of memory is never forgotten."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()


def main():
    print_setup("torch", "transformers")
    # These come first, because a process starts with its parent's peak.
    memory, gigabytes = in_a_fresh_process(memory_row)
    function_rows = [in_a_fresh_process(function_memory_row, wanted) for wanted in (False, True)]
    transformers.logging.disable_progress_bar()
    model = open_model("distilbert/distilgpt2")
    rows, fast, general = zip(*(speed_row(model, length) for length in LENGTHS))
    print_table(
        f"Scan of one layer of distilgpt2, in float64 on {torch.get_num_threads()} thread(s)",
        [
            "tokens",
            "nested jacfwd",
            "fast path",
            "speed-up",
            "general adapter",
            "speed-up",
            "fast path, with frozen curvatures",
            "fast path, with two reruns of the model's layer",
            "all 6 layers, with the forward pass and the reruns",
            "largest relative difference",
        ],
        rows,
    )
    print_table(
        "Scan of all of GPT-2, with the frozen curvatures",
        ["layers × heads × tokens", "time", "memory with the model loaded", "peak beyond that", "NaN"],
        [memory],
    )
    print_table(
        "function_geometry of dinov2-small, at one point of a plane of 224 × 224 images",
        ["weights", "scalar curvature", "peak memory of the process"],
        function_rows,
    )
    speed = [
        Target(f"Scan of a layer at {length} tokens, {path}, against nested jacfwd", ratio, at_least=least)
        for path, ratios, least in (("fast path", fast, 5), ("general adapter", general, 1))
        for length, ratio in zip(LENGTHS, ratios)
    ]
    peak = Target("Scan of GPT-2 at 1,024 tokens, memory beyond the model", gigabytes, at_most=2, unit=" GB")
    print_targets([*speed, peak])


if __name__ == "__main__":
    main()
