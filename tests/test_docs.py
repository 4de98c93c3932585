"""Every ```python block of the README and the manual runs, page by page, as a reader would paste it."""

import re
import shutil
import textwrap
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\b[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
NEEDS_MODELS = re.compile(r"\b(torch|transformers)\b|\b(geomattn|ga)(\.| import .*)(models|experiments)\b")


def blocks(text):
    """Each block, after enough blank lines for a traceback to give its line in the page."""
    return ["\n" * text.count("\n", 0, m.start(2)) + textwrap.dedent(m[2]) for m in BLOCK.finditer(text)]


def run(text, name):
    scope = {"__name__": "__main__"}
    for block in blocks(text):
        exec(compile(block, name, "exec"), scope)
    return scope


def pages():
    for path in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        if code := "".join(blocks(path.read_text(encoding="utf-8"))):
            marks = [pytest.mark.models] * bool(NEEDS_MODELS.search(code))
            marks += [pytest.mark.tex] * bool(re.search(r"""\.save\([^)]*\.pdf["']""", code))
            yield pytest.param(path, id=path.relative_to(ROOT).as_posix(), marks=marks)


@pytest.mark.parametrize("page", list(pages()))
def test_the_page_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    try:
        run(page.read_text(encoding="utf-8"), str(page))
    finally:
        plt.close("all")


def test_blocks_share_their_names_and_only_python_ones_run():
    page = "```python\nx = 1\n```\n```py\nx = 0\n```\n- A list:\n\n  ```python\n  x += 1\n  ```\n"
    assert run(page, "page.md")["x"] == 2


def test_a_broken_block_fails_at_its_line_in_the_page():
    with pytest.raises(ZeroDivisionError) as failure:
        run("# Title\n\n```python\nx = 0\n1 / x\n```\n", "page.md")
    assert failure.traceback[-1].lineno + 1 == 5
