"""Forks, default devices, compilers and kernels from other packages change no result."""

import inspect
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers.integrations import hub_kernels
from transformers.models.qwen3_next import modeling_qwen3_next

from geomattn.models import function_geometry, head_manifold, load_scan, scan, step_jets, torch_jet
from tests.models.autodiff import Reference, in_float64
from tests.models.test_function import POINTS, curvature, last_state_of, reverse_mode_curvature, saddle
from tests.models.test_scanning import PLANE, assert_same
from tests.models.zoo import TEXT, save_small, small_model, small_pair

FORKING = """
import multiprocessing, sys, torch
from concurrent.futures import ProcessPoolExecutor
from geomattn.models import function_geometry, scan, scan_texts

def wide(x):
    return x.sin().repeat(50_000)

def rank():
    return function_geometry(wide, [0.0, 0.0]).rank.item()

def pool():
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))

model, text, folder = sys.argv[1:]
torch.set_num_threads(2)
scan(model, text), rank()
with pool() as executor:
    scan_texts(model, [text], folder, executor=executor)
with pool() as executor:
    print(executor.submit(rank).result(), torch.get_num_threads())
"""


def test_forked_workers_finish_after_the_parent_has_used_two_threads(tmp_path):
    model = save_small("llama", tmp_path / "model", intermediate_size=4096)
    command = [sys.executable, "-c", FORKING, model, TEXT, tmp_path / "run"]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, start_new_session=True) as program:
        try:
            assert program.communicate(timeout=180)[0].split() == [b"2", b"2"]
        finally:
            with suppress(ProcessLookupError):  # A worker that hangs would outlive its parent.
                os.killpg(program.pid, signal.SIGKILL)
    assert_same(load_scan(tmp_path / "run" / "000000.npz"), scan(model, TEXT))


@pytest.mark.filterwarnings("ignore::geomattn.errors.SingularPointWarning")
@pytest.mark.parametrize(("name", "text"), [("gpt2", "the cat"), ("bert", TEXT), ("afmoe", TEXT)])
def test_a_scan_does_not_use_the_default_device(name, text):
    pair = small_pair(name)
    step_jets._probes.cache_clear()
    torch_jet.pairs.cache_clear()
    with torch.device("meta"):
        found = scan(pair, text)
        surface = head_manifold(pair, text, layer=1, head=0, token=1, directions=PLANE)
    assert_same(found, scan(pair, text))
    expected = scan(pair, text, layers=1, directions=PLANE).curvature[0, 0, 1]
    assert surface.lambdify("scalar_curvature")([0, 0]) == pytest.approx(expected)


def test_a_function_runs_on_the_device_of_its_points_or_weights():
    torch.manual_seed(0)
    points, model = torch.tensor(POINTS), torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Tanh())
    with torch.device("meta"):
        found = function_geometry(saddle, points), function_geometry(model, POINTS)
    for result, function in zip(found, (saddle, model)):
        np.testing.assert_array_equal(result.scalar_curvature, curvature(function, POINTS))


def never_compile(graph, inputs):
    raise AssertionError("a measurement must not start the compiler")


def compiled(model, how):
    if how == "model":
        return torch.compile(model, backend=never_compile)
    if how == "in place":
        model.compile(backend=never_compile)
    elif how == "forward":
        model.forward = torch.compile(model.forward, backend=never_compile)
    else:
        model.layers[0] = torch.compile(model.layers[0], backend=never_compile)
    return model


@pytest.mark.parametrize("how", ["model", "in place", "forward", "block"])
def test_a_compiled_model(how):
    plain, tokenizer = small_pair("llama")
    model = compiled(small_model("llama").model, how)
    assert_same(scan(model, TEXT, tokenizer=tokenizer), scan(plain, TEXT, tokenizer=tokenizer))
    assert curvature(last_state_of(model), POINTS[0]) == curvature(last_state_of(plain.model), POINTS[0])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("traced", [True, False])
def test_torchscript_whose_weights_require_gradients(traced):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Tanh()).double()
    scripted = torch.jit.trace(model, torch.tensor(POINTS[0])) if traced else torch.jit.script(model)
    expected = reverse_mode_curvature(model, POINTS[0])
    assert curvature(scripted, POINTS[0]) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("implementation", ["grouped_mm", "batched_mm", "eager"])
def test_a_mixture_of_experts_agrees_with_reverse_mode(implementation):
    model = small_model("afmoe").model
    model.set_experts_implementation(implementation)
    found = curvature(last_state_of(model), POINTS[0])
    with Reference():
        expected = reverse_mode_curvature(last_state_of(in_float64(model)), POINTS[0])
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("package", "kernel", "name"),
    [
        ("causal_conv1d", "causal_conv1d_fn", "causal_conv1d_fn"),
        ("fla", "chunk_gated_delta_rule", "torch_chunk_gated_delta_rule"),
    ],
)
def test_kernels_without_float64_are_off_while_measuring(package, kernel, name, monkeypatch):
    model, tokenizer = small_pair("qwen3_next")
    expected = scan((model, tokenizer), TEXT)

    def installed(*args):
        raise RuntimeError("the installed kernel ran")

    stub = SimpleNamespace(**{kernel: installed})
    stub.ops = stub.gated_delta_rule = stub
    monkeypatch.setitem(sys.modules, package, stub)
    monkeypatch.setitem(hub_kernels._PACKAGE_SUPPORTED_DEVICES, package, ("cpu",))
    choose = hub_kernels.use_kernel_func_from_hub_with_fallback(kernel, package)
    monkeypatch.setattr(modeling_qwen3_next, name, choose(inspect.unwrap(getattr(modeling_qwen3_next, name))))
    assert_same(scan((model, tokenizer), TEXT), expected)
    assert function_geometry(last_state_of(model.model), POINTS[0]).reason == ""
    with pytest.raises(RuntimeError, match="the installed kernel ran"):
        model(torch.tensor([[1, 2]]))
