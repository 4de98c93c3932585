import pytest
from click.testing import CliRunner

from geomattn import theorems
from geomattn.cli import main
from tests.cases import SPECS

SPHERE = str(SPECS / "sphere.toml")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(main, ["derive", *arguments], catch_exceptions=False)


def test_a_spec_gives_its_title_and_values(tmp_path):
    result = run(SPHERE, "-o", "a.md")
    assert (result.exit_code, result.stdout) == (0, "Wrote a.md\n")
    text = (tmp_path / "a.md").read_text()
    assert text.startswith("# Sphere of radius r") and r"K &= \frac{1}{r^2}" in text and "r = 2" in text


def test_the_point_the_values_and_the_title_can_be_set(tmp_path):
    run(SPHERE, "-o", "a.tex", "--fragment", "--at", "pi/2,0", "--set", "r=3", "--title", "50% & #4")
    text = (tmp_path / "a.tex").read_text()
    assert r"50\% \& \#4" in text and "documentclass" not in text
    assert r"\left(\frac{\pi}{2}, 0\right)" in text and r"K(x_0) &= \frac{1}{9}" in text


def test_an_appendix_can_be_shaped(tmp_path):
    style = ["--prefix", "app", "--heading-level", "2", "--line-width", "229", "--fragment"]
    content = ["--sections", "result,map,metric", "--notation", "index", "--letters", "greek"]
    assert run(str(SPECS / "weights3.toml"), "-o", "a.tex", *style, *content).exit_code == 0
    text = (tmp_path / "a.tex").read_text()
    assert r"\subsubsection{The map}\label{app:sec:map}" in text and r"\label{app:metric}" in text
    assert r"\sum_{\alpha} \mathbf{K}_{j \alpha}" in text and "Riemann" not in text
    assert run("sphere", "-o", "a.md", "--sections", "statement").exit_code == 0
    assert "Checks" not in (tmp_path / "a.md").read_text()


@pytest.mark.tex
def test_a_pdf(tmp_path):
    assert run(SPHERE, "-o", "a.pdf").exit_code == 0
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [b"%PDF"]


def test_without_tex_the_latex_is_left(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run(SPHERE, "-o", "a.pdf")
    assert result.exit_code == 2 and "Install TeX Live" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.tex"]


def test_a_theorem(tmp_path):
    assert run("sphere", "-o", "a.tex").exit_code == 0
    assert (tmp_path / "a.tex").read_text() == theorems.get("sphere").derivation().latex()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["shpere", "-o", "a.tex"], "Did you mean 'sphere'"),
        (["sphere", "-o", "a.tex", "--at", "0,0"], "is a theorem"),
        (["sphere", "-o", "a.tex", "--notation", "index"], "--notation is for spec files"),
        ([SPHERE, "-o", "a.tex", "--prefix", "a b"], "prefix is"),
        ([SPHERE, "-o", "a.tex", "--sections", "mapp"], "no section"),
        (["missing.toml", "-o", "a.tex"], "missing.toml"),
        ([SPHERE, "-o", "a.docx"], ".tex, .md or .pdf"),
        ([SPHERE, "-o", "a.md", "--fragment"], "fragment is LaTeX"),
        ([SPHERE, "-o", "nowhere/a.tex"], "folder does not exist"),
        ([SPHERE, "-o", "a.tex", "--at", "0,0"], "degenerate"),
        ([SPHERE, "-o", "a.tex", "--set", "q=1"], "no parameter"),
    ],
)
def test_bad_input_keeps_an_existing_file(tmp_path, arguments, message):
    (tmp_path / "a.tex").write_text("old")
    result = run(*arguments)
    assert result.exit_code == 2 and message in " ".join(result.stderr.split())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
