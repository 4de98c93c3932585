import json

import numpy as np
import pytest
from click.testing import CliRunner

from geomattn.cli import main
from geomattn.models import load_scan, scan
from tests.models.zoo import TEXT, random_directions, save_small

OTHER = "a dog ran far away"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(save_small("afmoe", tmp_path_factory.mktemp("model")))


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(main, ["scan", *arguments], catch_exceptions=False)


def test_one_text(model, tmp_path):
    outcome = run(model, "--text", TEXT, "-o", "scan.csv", "-o", "scan.png")
    expected = scan(model, TEXT)
    assert outcome.exit_code == 0 and "2 layers, 4 heads, 8 tokens" in outcome.stdout
    printed = [line.split()[1:] for line in outcome.stdout.splitlines()[4:6]]
    np.testing.assert_allclose(
        np.array(printed, float), np.median(abs(expected.curvature[..., 1:]), -1), rtol=1e-2
    )
    np.testing.assert_allclose(load_scan("scan.csv").curvature, expected.curvature)
    assert (tmp_path / "scan.png").read_bytes().startswith(b"\x89PNG")


def test_options_reach_the_scan(model):
    np.savetxt("plane.csv", random_directions(), delimiter=",")
    options = ["--layers", "-1,0-0", "--directions", "plane.csv", "--unprojected", "--no-frozen", "--json"]
    printed = json.loads(run(model, "--text", TEXT, *options).stdout)
    expected = scan(model, TEXT, layers=[1, 0], directions=random_directions(), projected=False)
    np.testing.assert_allclose(np.array(printed["curvature"], float), expected.curvature)
    assert printed["frozen_gate"][0][0][0] is None


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("texts.txt", f"{TEXT}\r\n\r\n{OTHER} \r\n".encode("utf-16")),
        ("texts.jsonl", f'{{"text": "{TEXT}", "id": 1}}\n"{OTHER}"\n'.encode()),
        ("texts.json", json.dumps([TEXT, OTHER], indent=2).encode("utf-8-sig")),
    ],
)
def test_a_file_of_texts_resumes(model, name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    arguments = model, "--file", name, "-o", "run", "--format", "json"
    assert run(*arguments).exit_code == 0
    first, second = sorted((tmp_path / "run").glob("0*.json"))
    written = first.stat().st_ino
    second.unlink()
    assert run(*arguments).exit_code == 0
    assert first.stat().st_ino == written and [load_scan(path).text for path in (first, second)] == [
        TEXT,
        OTHER,
    ]


def test_directions_from_a_saved_scan(model):
    first = scan(model, OTHER)
    first.save("first.npz")
    printed = json.loads(run(model, "--text", TEXT, "--directions", "first.npz:directions", "--json").stdout)
    np.testing.assert_array_equal(printed["directions"], first.directions)


def test_complex_directions_are_refused(model):
    np.save("plane.npy", random_directions() + 1j)
    outcome = run(model, "--text", TEXT, "--directions", "plane.npy")
    assert outcome.exit_code == 2 and "complex" in outcome.stderr


def test_workers(model, tmp_path):
    (tmp_path / "texts.txt").write_text(OTHER)
    assert run(model, "--file", "texts.txt", "-o", "run", "--workers", "2").exit_code == 0
    np.testing.assert_allclose(load_scan("run/000000.npz").curvature, scan(model, OTHER).curvature, rtol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either one --text"),
        (["--text", TEXT, "--text", OTHER], "either one --text"),
        (["--text", ""], "empty"),
        (["--text", "cat " * 40], "too long"),
        (["--text", TEXT, "--layers", "7"], "out of range"),
        (["--text", TEXT, "--layers", "3-1"], "rising ranges"),
        (["--text", TEXT, "-o", "scan.xlsx"], "ending in"),
        (["--text", TEXT, "-o", "absent/scan.csv"], "folder does not exist"),
        (["--text", TEXT, "--workers", "2"], "go with --file"),
        (["--text", TEXT, "--directions", "absent.npy"], "absent.npy"),
        (["--text", TEXT, "--directions", "complex.npy"], "expected real numbers"),
        (["--file", "texts.jsonl"], "-o FOLDER"),
        (["--file", "texts.jsonl", "-o", "scan.csv"], "-o FOLDER"),
        (["--file", "texts.jsonl", "-o", "run"], "line 2"),
        (["--file", "absent.txt", "-o", "run"], "no file"),
    ],
)
def test_bad_input(model, arguments, message, tmp_path):
    (tmp_path / "texts.jsonl").write_text('"the cat"\n{"body": "a dog"}')
    np.save("complex.npy", random_directions() * (1 + 1j))
    outcome = run(model, *arguments)
    assert outcome.exit_code == 2 and message in outcome.stderr and not outcome.stdout
