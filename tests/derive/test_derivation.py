import os
import shutil

import pytest
import sympy as sp

from geomattn.derive import Definition, Derivation, Equation, Label, Step, Table, prose, residual_bound
from geomattn.errors import GeomattnError

x = sp.Symbol("x")
TITLE = r"50% of head_3 & #4 <b> $5 and $6 \input{x}"
SAMPLE = Derivation(
    TITLE,
    [
        Step(
            prose("1. The size of {name} is {size}.", name="a|b *c*", size=abs(x)),
            formula=r"y = \sqrt{x}",
            equations=[Equation(Label("y"), sp.sqrt(2), decimal=True)],
            table=Table(["a|b", "bound"], [[abs(x), residual_bound(1e-12, 1e-9)]]),
            heading="Size",
        )
    ],
)


def test_markdown_keeps_text_as_text():
    lines = SAMPLE.markdown().splitlines()
    assert (
        lines[0] == r"# 50% of head\_3 &amp; \#4 &lt;b&gt; <span>\$</span>5 and <span>\$</span>6 \\input{x}"
    )
    assert lines[4].startswith(r"1\. The size of a\|b \*c\* is $`")
    assert r"y = \sqrt{x}. \qquad (1)" in lines and r"y &= \sqrt{2} \approx 1.41421." in lines
    assert lines[-1].count("|") == 3


def test_a_notebook_gets_dollar_signs():
    shown = SAMPLE._repr_markdown_()
    assert shown.count("$$") == 4 and "```" not in shown


def test_markdown_replaces_the_macro_that_github_refuses():
    text = Derivation("", [Step("", formula=r"\operatorname{tr} A < 1")]).markdown()
    assert r"\mathop{\mathrm{tr}}\nolimits  A \lt 1" in text


def test_a_bound_reports_a_failure():
    assert residual_bound(2e-9, 1e-9).name == residual_bound(float("nan"), 1e-9).name == r"\geq 10^{-9}"


@pytest.mark.tex
def test_each_suffix_gives_its_format(tmp_path):
    assert SAMPLE.save(tmp_path / "a.tex").read_text() == SAMPLE.latex()
    assert SAMPLE.save(tmp_path / "a.MD").read_text() == SAMPLE.markdown()
    assert SAMPLE.save(tmp_path / "-a b%.pdf").read_bytes().startswith(b"%PDF")
    assert "documentclass" not in SAMPLE.save(tmp_path / "b.tex", fragment=True).read_text()
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.tex
def test_latexmk_serves_when_it_is_the_one_found(tmp_path, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: which(name) if name == "latexmk" else None)
    assert SAMPLE.save(tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


def test_tectonic_is_told_not_to_trust_the_source(tmp_path, monkeypatch):
    program = tmp_path / "tectonic"
    program.write_text('#!/bin/sh\necho "$@" > derivation.pdf\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "--untrusted" in SAMPLE.save(tmp_path / "a.pdf").read_text()


def test_without_tex_the_source_is_left_and_nothing_is_lost(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(GeomattnError, match=r"Install TeX Live.*a\.tex"):
        SAMPLE.save(tmp_path / "a.pdf")
    assert (tmp_path / "a.tex").read_text() == SAMPLE.latex()
    (tmp_path / "a.tex").write_text("my paper")
    with pytest.raises(GeomattnError, match=r"a-2\.tex"):
        SAMPLE.save(tmp_path / "a.pdf")
    assert (tmp_path / "a.tex").read_text() == "my paper"


@pytest.mark.tex
def test_a_failed_compilation_keeps_the_old_pdf(tmp_path):
    (tmp_path / "a.pdf").write_text("old")
    with pytest.raises(GeomattnError, match="Undefined control sequence"):
        Derivation("", [Step("", formula=r"\nosuchcommand")]).save(tmp_path / "a.pdf")
    assert (tmp_path / "a.pdf").read_text() == "old"


@pytest.mark.tex
def test_shell_escape_is_off(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "shell_escape", "t")
    probe = r"\ifnum\pdfshellescape>0 \nosuchcommand\fi x"
    assert Derivation("", [Step("", formula=probe)]).save(tmp_path / "a.pdf").exists()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SAMPLE.save("a.docx"), r"\.tex, \.md or \.pdf"),
        (lambda: SAMPLE.save("a.md", fragment=True), "fragment is LaTeX"),
        (lambda: SAMPLE.save("a.md", line_width=300), "line_width is for"),
        (lambda: SAMPLE.latex(line_width=5), "line_width is 5"),
        (lambda: SAMPLE.append("text"), "type Step"),
        (lambda: Derivation(None), "title"),
        (lambda: Equation("x", 1), "Label"),
        (lambda: Equation(x, 1, relation="=="), "unknown relation"),
        (lambda: Equation(x, 1, at={"x": 1}), "expected SymPy symbols"),
        (lambda: Definition(x + 1, 1), "cannot define"),
        (lambda: Table(["a"], [[1, 2]]), "row 1"),
        (lambda: prose("{rank}", rnak=1), "Did you mean 'rnak'"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(GeomattnError, match=message):
        build()


def test_markdown_spares_braces_and_warns_past_githubs_limit():
    def powers(count):
        equations = [Equation(Label(f"p_{{{n}}}"), x**n) for n in range(count)]
        return Derivation("Powers", [Step("", equations=equations)])

    text = powers(13).markdown()
    assert "p_2 &= x^2" in text and "p_{12} &= x^{12}" in text
    with pytest.warns(UserWarning, match="GitHub will not render"):
        powers(1001).markdown()
