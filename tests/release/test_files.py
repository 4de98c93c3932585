"""What each release wrote opens whole, and each command's JSON keeps its keys and their types."""

import json
import shutil
from collections import defaultdict

import numpy as np
import pytest

from geomattn.models import load_scan
from tests.release.stored import COMMANDS, RELEASES, SCAN_FOLDER, run, spec_commands

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
SPECS = [
    pytest.param(release, name, id=f"{release.name}-{name}")
    for release in RELEASES
    for name in spec_commands(release)
]
# Where the keys are a spec's own names, and no part of the format.
NAMED_BY_THE_SPEC = ("parameters", "frozen", "metric", "scalar_curvature", "riemann_lowered")


def printed(release, name):
    return json.loads((release / "printed" / f"{name}.json").read_bytes())


def by_path(value, path="", found=None):
    """Every value in a JSON document, under paths such as ``.points[].at[]``."""
    found = defaultdict(list) if found is None else found
    found[path].append(value)
    for entry in value if isinstance(value, list) else ():
        by_path(entry, f"{path}[]", found)
    for key, entry in value.items() if isinstance(value, dict) else ():
        by_path(entry, f"{path}.{'*' if path.endswith(NAMED_BY_THE_SPEC) else key}", found)
    return found


def changes(released, current, others=()):
    """Where a program that reads ``released`` would miss a key, or meet a type that no release printed."""
    was, now, known = by_path(released), by_path(current), by_path([released, *others])
    for path, values in was.items():
        types = {type(value) for value in known[f"[]{path}"]}
        if path not in now:
            # Nothing lies below a null, which is a change of type unless it is a known one.
            if not any(None in now[x] for x in now if path.startswith((f"{x}.", f"{x}["))):
                yield f"{path} is missing"
        elif types != {type(None)} and (new := {type(value) for value in now[path]} - types):
            yield f"{path} has the new type {new.pop().__name__}"
        elif (tables := [set(x) for x in values if isinstance(x, dict)]) and not path.endswith(
            NAMED_BY_THE_SPEC
        ):
            always = set.intersection(*tables)
            if any(always - set(x) for x in now[path] if isinstance(x, dict)):
                yield f"{path} lacks a key"


@pytest.mark.parametrize(("release", "name"), SPECS)
def test_a_spec_gives_what_it_gave(release, name):
    was, now = printed(release, name), json.loads(run(release, *spec_commands(release)[name], "--json"))
    assert list(changes(was, now, [printed(release, other) for other in spec_commands(release)])) == []
    for key in ("version", "title", "verdict", "coordinates", "dimension", "rank", "reduced", "parameters"):
        assert now[key] == was[key]
    for quantity, components in was["formulas"].items():
        assert components is None or now["formulas"][quantity].keys() == components.keys()
    (old,), (new,) = was["points"], now["points"]
    for key, value in old.items():
        np.testing.assert_allclose(new[key], value, rtol=1e-12, atol=1e-30, err_msg=key)


@each_release
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.models] * (x[0] != "verify")) for name, x in COMMANDS.items()],
)
def test_a_command_keeps_its_keys_and_types(release, name):
    now = json.loads(run(release, *COMMANDS[name], "--json"))
    assert list(changes(printed(release, name), now)) == []


@each_release
def test_every_theorem_keeps_its_name(release):
    now = json.loads(run(release, *COMMANDS["verify-list"], "--json"))
    assert {row["name"] for row in printed(release, "verify-list")} <= {row["name"] for row in now}


@each_release
@pytest.mark.parametrize("kind", ["csv", "json", "npz"])
def test_a_scan_opens_whole(release, kind):
    scan, expected = load_scan(release / "scans" / f"scan.{kind}"), printed(release, "scan")
    del expected["format_version"]
    if kind == "csv":
        expected["directions"] = None  # A table does not hold them.
    for key, value in expected.items():
        found = getattr(scan, key)
        is_float = isinstance(found, np.ndarray) and found.dtype.kind == "f"
        np.testing.assert_array_equal(found, np.array(value, float) if is_float else value, err_msg=key)


@pytest.mark.models
@each_release
def test_a_folder_of_scans_resumes(release, tmp_path):
    copy = shutil.copytree(release, tmp_path / "copy")
    kept, removed = sorted((copy / "scans" / "folder").glob("*.npz"))
    before, expected = kept.stat().st_mtime_ns, load_scan(removed)
    removed.unlink()
    run(copy, *SCAN_FOLDER)
    assert kept.stat().st_mtime_ns == before
    np.testing.assert_allclose(load_scan(removed).curvature, expected.curvature, rtol=1e-4)


DOCUMENT = {"rank": 2, "witness": None, "points": [{"at": [0.5], "ok": True}, {"at": [1.5], "ok": False}]}


@pytest.mark.parametrize(
    ("change", "first_complaint"),
    [
        ({"rank": "2"}, ".rank has the new type str"),
        ({"rank": 2.0}, ".rank has the new type float"),
        ({"rank": None}, ".rank has the new type NoneType"),
        ({"points": []}, ".points[] is missing"),
        ({"points": [{"at": [0.5], "ok": True}, {"at": [1.5]}]}, ".points[] lacks a key"),
        ({"points": [{"at": ["1/2"], "ok": True}]}, ".points[].at[] has the new type str"),
        ({"witness": {"at": []}, "more": 1}, None),
    ],
)
def test_a_change_to_json_is_noticed_unless_it_adds(change, first_complaint):
    assert next(changes(DOCUMENT, DOCUMENT | change), None) == first_complaint
