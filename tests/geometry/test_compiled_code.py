"""Compiled loops, and the cache that keeps them between processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding
import mpmath
import numpy as np
import pytest

import geomattn as ga
from geomattn.numeric import code_cache
from geomattn.numeric.code_cache import cached
from geomattn.numeric.native import LANES, Routine
from geomattn.numeric.numba_loop import exp


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GEOMATTN_CACHE", str(tmp_path / "code"))
    return tmp_path / "code"


def _saddle(count=50):
    points = np.random.default_rng(0).normal(size=(count, 2))
    values = ga.output_manifold(["u", "v", "u*v"], "u v").lambdify("gaussian_curvature", backend="numba")(
        points
    )
    assert values == pytest.approx(-1 / (1 + (points**2).sum(axis=1)) ** 2, rel=1e-12)


def test_the_exponential_is_within_two_ulps():
    routine = Routine(2, 1)
    for i in routine.range(0, routine.integers[0], LANES):
        routine.arrays[1][i] = exp(routine.arrays[0][i])
    x = np.concatenate([np.random.default_rng(0).uniform(-699, 699, 996), [700, -1e300, np.inf, np.nan]])
    routine.compile()([x, y := np.empty(1000)], 1000)
    with mpmath.workdps(30):
        assert max(abs(mpmath.exp(a) - b) / np.spacing(b) for a, b in zip(x[:996], y)) < 2
    assert np.isnan(y[996:]).all()


@pytest.mark.parametrize("count", [13, 14, 15, 16, 31_001])
def test_any_number_of_points_fills_the_lanes(count):
    _saddle(count)


def test_each_function_of_the_c_library_is_found():
    height = "sin(u) + cos(v)*tanh(u) + log(2 + u) + sqrt(3 + v) + sinh(u*v) + softplus(v)"
    manifold = ga.output_manifold(["u", "v", height], "u v")
    points = np.asfortranarray(np.random.default_rng(0).uniform(-1, 1, (21, 2)))
    evaluator = manifold.lambdify("output", backend="numba")._evaluator
    assert evaluator._kernel(points, values := np.empty((21, 3))).all()
    assert values == pytest.approx(manifold.lambdify("output", backend="mpmath")(points).astype(float))


def test_a_second_process_compiles_nothing(folder, monkeypatch):
    script = "from tests.geometry.test_compiled_code import _saddle; _saddle()"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
    monkeypatch.setattr(llvmlite.binding.TargetMachine, "emit_object", None)
    _saddle()
    assert len(list(folder.iterdir())) == 1


def test_code_is_found_by_its_description(folder):
    found = [cached(key, lambda code=code: code) for key, code in [("a", b"1"), ("b", b"2"), ("a", b"3")]]
    assert found == [b"1", b"2", b"1"]


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-9], lambda old: old[:-1] + b"\xff"])
def test_a_damaged_file_is_replaced(folder, damage):
    _saddle()
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    _saddle()
    assert file.read_bytes() == whole


def test_a_file_under_another_name_is_not_used(folder):
    cached("a", lambda: b"1"), cached("b", lambda: b"2")
    first, second = folder.iterdir()
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1]), second.write_bytes(contents[0])
    assert cached("a", lambda: b"3") == b"3"


def test_a_folder_that_cannot_be_written_only_costs_time(folder, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError(13, "Read-only file system")

    cached("a", lambda: b"1")
    for name in ("write_bytes", "unlink"):
        monkeypatch.setattr(type(folder), name, refuse)
    monkeypatch.setattr(os, "utime", refuse)
    assert [cached("a", lambda: b"2"), cached("b", lambda: b"3")] == [b"1", b"3"]


def test_a_file_in_the_place_of_the_folder_only_costs_time(folder):
    folder.write_text("mine")
    _saddle()
    assert folder.read_text() == "mine"


def test_a_folder_that_others_can_write_is_not_read(folder):
    cached("a", lambda: b"1")
    folder.chmod(0o777)
    assert cached("a", lambda: b"2") == (b"2" if hasattr(os, "getuid") else b"1")


def test_the_cache_can_be_turned_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GEOMATTN_CACHE", "off")
    assert [cached("a", lambda: b"1"), cached("a", lambda: b"2")] == [b"1", b"2"]
    assert not list(tmp_path.iterdir())


def test_the_cache_drops_what_was_used_longest_ago_and_nothing_foreign(folder, monkeypatch):
    monkeypatch.setattr(code_cache, "MAX_BYTES", 2500)
    cached("a", lambda: b"a" * 1000), cached("b", lambda: b"b" * 1000)
    (folder / "notes.txt").write_text("x" * 9000)
    for file in folder.iterdir():
        os.utime(file, (1, 1))
    cached("a", bytes), cached("c", lambda: b"c" * 1000)
    assert [cached(key, bytes)[:1] for key in "acb"] == [b"a", b"c", b""]
    assert (folder / "notes.txt").exists()


def test_writers_that_race_and_evict_each_other_get_their_own_code(folder, monkeypatch):
    monkeypatch.setattr(code_cache, "MAX_BYTES", 30_000)
    keys = [str(k % 7) for k in range(200)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda key: cached(key, lambda: key.encode() * 9000), keys))
    assert found == [key.encode() * 9000 for key in keys]
