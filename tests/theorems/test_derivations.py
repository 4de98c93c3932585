"""The files in derivations/ are current, true and fit their pages."""

import functools

import pytest

from derivations import rebuild
from geomattn import theorems
from geomattn.derive import recheck
from tests.derive.reader import compiled_pages, github_faults

STALE = "is stale. Run: python -m derivations.rebuild"
every_theorem = pytest.mark.parametrize("name", theorems.names())


@functools.cache
def derivation(name):
    return theorems.get(name).derivation()


def stored(file_name):
    path = rebuild.FOLDER / file_name
    return path.read_text(encoding="utf-8") if path.exists() else None


@every_theorem
def test_the_files_are_not_stale(name):
    for file_name, text in rebuild.files(name, derivation(name)).items():
        assert "Every check holds" in text
        assert stored(file_name) == text, f"derivations/{file_name} {STALE}"


def test_the_folder_holds_its_index_and_no_other_derivation():
    assert stored("README.md") == rebuild.index(), f"derivations/README.md {STALE}"
    assert rebuild.strays() == []


@every_theorem
def test_every_displayed_equation_is_true(name):
    readings = recheck(derivation(name))
    assert readings
    assert [reading.equation for reading in readings if reading.holds is not True] == []


@every_theorem
def test_github_can_render_it(name):
    assert not github_faults(stored(f"{name}.md"))


@pytest.mark.tex
@every_theorem
def test_it_compiles_with_no_overfull_line(name):
    assert compiled_pages(stored(f"{name}.tex")) <= 4


def test_rebuilding_some_theorems_still_lists_all(tmp_path):
    rebuild.rebuild(tmp_path, ["sphere"])
    assert {path.name for path in tmp_path.iterdir()} == {"README.md", "sphere.md", "sphere.tex"}
    assert (tmp_path / "README.md").read_text(encoding="utf-8") == stored("README.md")


def test_rebuilding_replaces_stale_files_and_deletes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(theorems, "names", lambda: ("sphere",))
    for file_name in ("sphere.tex", "notes.md"):
        (tmp_path / file_name).write_text("old")
    rebuild.rebuild(tmp_path)
    assert (tmp_path / "sphere.tex").read_text() == derivation("sphere").latex()
    assert {path.name for path in tmp_path.iterdir()} == {"README.md", "notes.md", "sphere.md", "sphere.tex"}
    assert "notes.md belongs to no theorem" in capsys.readouterr().out
