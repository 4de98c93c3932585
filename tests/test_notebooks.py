"""Every notebook in examples/ runs from top to bottom in a fresh kernel, and is stored without outputs."""

import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.test_docs import NEEDS_MODELS

EXAMPLES = Path(__file__).parents[1] / "examples"
NOTEBOOKS = sorted(EXAMPLES.glob("*.ipynb"))


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def marked(path):
    code = "\n".join(cell.source for cell in code_cells(nbformat.read(path, 4)))
    return pytest.param(path, id=path.stem, marks=[pytest.mark.models] * bool(NEEDS_MODELS.search(code)))


@pytest.mark.parametrize("path", [marked(path) for path in NOTEBOOKS])
def test_the_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel draws inline, as it does for a reader
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples")
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=600, startup_timeout=180).execute(cwd=str(folder))
    assert any(cell.outputs for cell in code_cells(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_notebook_is_valid_and_stored_without_outputs(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(notebook))
