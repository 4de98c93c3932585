"""LaTeX to PDF through whichever TeX is installed, never with shell escape."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from geomattn.errors import GeomattnError

_TEX_OPTIONS = ("-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error")
# -norc: latexmk's start-up files are Perl.
ENGINES = {
    "pdflatex": _TEX_OPTIONS,
    "latexmk": ("-norc", "-pdf", *_TEX_OPTIONS),
    "tectonic": ("--untrusted", "--keep-logs"),
}
TIME_LIMIT = 300


def compile_pdf(source: str) -> tuple[bytes, str]:
    """The PDF of a LaTeX document, and TeX's log."""
    for engine in ENGINES:
        if program := shutil.which(engine):
            break
    else:
        raise GeomattnError(
            "a PDF needs pdflatex, latexmk or tectonic, and none is on the PATH. Install TeX Live "
            "(on Debian or Ubuntu: apt install texlive-latex-recommended lmodern), MacTeX, MiKTeX "
            "or Tectonic."
        )
    # A fixed date makes the same source give the same bytes; TeX may read and write only in its folder.
    environment = {"SOURCE_DATE_EPOCH": "0", **os.environ, "openin_any": "p", "openout_any": "p"}
    with tempfile.TemporaryDirectory() as folder:
        tex = Path(folder, "derivation.tex")
        tex.write_text(source, encoding="utf-8")
        try:
            # The other engines make a second pass themselves, where references need one.
            for _ in range(2 if engine == "pdflatex" and r"\eqref" in source else 1):
                run = subprocess.run(
                    [os.path.abspath(program), *ENGINES[engine], tex.name],
                    cwd=folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    timeout=TIME_LIMIT,
                )
                if run.returncode:
                    break
        except subprocess.TimeoutExpired:
            raise GeomattnError(f"{engine} did not finish in {TIME_LIMIT} seconds.") from None
        except OSError as error:
            raise GeomattnError(f"cannot run {program}: {error.strerror}.") from error
        log_file, pdf = tex.with_suffix(".log"), tex.with_suffix(".pdf")
        log = (log_file.read_bytes() if log_file.exists() else run.stdout).decode(errors="replace")
        if run.returncode or not pdf.exists():
            raise GeomattnError(f"{engine} failed: {_first_error(log)}")
        return pdf.read_bytes(), log


def _first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()] or ["it gave no message."]
    start = next(
        (place for place, line in enumerate(lines) if line.startswith(("!", "error"))), len(lines) - 1
    )
    return " ".join(lines[start : start + 3]).removeprefix("! ")
