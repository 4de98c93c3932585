"""Every ```python block of the README and the manual runs, page by page, as a reader would paste it.

The values in its comments are compared too: ``value_comments.py`` says how to write them.
"""

import re
import shutil
import textwrap
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

from tests.value_comments import run_example

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\b[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
NEEDS_MODELS = re.compile(r"\b(torch|transformers)\b|\b(geomattn|ga)(\.| import .*)(models|experiments)\b")


def blocks(text):
    """Each block, after enough blank lines for a traceback to give its line in the page."""
    return ["\n" * text.count("\n", 0, m.start(2)) + textwrap.dedent(m[2]) for m in BLOCK.finditer(text)]


def run(text, name):
    scope = {"__name__": "__main__"}
    for block in blocks(text):
        run_example(block, name, scope)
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


def run_lines(lines):
    return run(f"```python\nimport numpy as np\n{lines}\n```\n", "page.md")


@pytest.mark.parametrize(
    ("lines", "right", "wrong"),
    [
        ("2 + 2  # {}", "4", "5"),
        ("x = 2 / 3  # {}", "0.667", "0.666"),
        ("2 / 3  # {}", "0.7", "1"),
        ("-2e-9 / 3  # {}", "-6.7e-10", "6.7e-10"),
        ("10**40 + 1  # {}", 10**40 + 1, 10**40),
        ("np.float64(0.5), np.ones(2)  # {}", "(0.5, [1, 1])", "(0.5, [1, 1, 1])"),
        ("np.array([0.5, -8])  # {}", "array([ 0.5, -8. ])", "array([ 0.5, 8. ])"),
        ("x = 'curved'  # {}; with a proof", "'curved'", "'flat'"),
        ("1 < 2  # {}", "True", "False"),
        ("1 + 1  # 2; {}", "as a sum", "or 3"),
        ("'known integrals'  # {}", "known integrals", "unknown integrals"),
        ("print('not a', 'metric')\n# not\n# {}", "a metric", "a kernel"),
        ("print('it is summed twice, here')  # {}", "... summed twice ...", "... summed once ..."),
        ("print('anything')  # {}", "anything", "..."),
        ("if True:\n    max(1,\n        2)  # {}", "2", "1"),
    ],
)
def test_a_value_in_a_comment_is_compared(lines, right, wrong):
    run_lines(lines.format(right))
    with pytest.raises(AssertionError, match=r"page\.md:\d+ gives"):
        run_lines(lines.format(wrong))


@pytest.mark.parametrize(
    "lines",
    [
        "x = 2 / 3  # about 0.7",
        "x = np.ones(2)  # (2,)",
        "assert 2 + 2  # 4",
        "2 + 2\n\n# 4",
        "max(1,  # 2\n    2)",
        "if False:\n    2 + 2  # 4",
    ],
)
def test_a_value_that_cannot_be_compared_is_refused(lines):
    with pytest.raises(AssertionError, match=r"page\.md"):
        run_lines(lines)


def test_remarks_are_free():
    lines = (
        "# Kept in float64.\nx = '# 5'  # not a comment inside\nlen(x)  # its length\nassert x  # of course"
    )
    assert run_lines(lines)["x"] == "# 5"
