"""Write the theorems' derivations into this folder: ``python -m derivations.rebuild [NAME ...]``."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from geomattn import theorems
from geomattn.derive import Derivation
from geomattn.files import write_atomically
from geomattn.progress import progress

FOLDER = Path(__file__).parent

_INDEX = """\
# Derivations

Each theorem's statement, proof and checks, as Markdown and as a LaTeX document. Do not edit these files:
`python -m derivations.rebuild`, in the repository's root, writes them again.
`geomattn derive NAME -o FILE` makes a PDF, or with `--fragment` LaTeX for `\\input`.

| theorem | claim | LaTeX |
|---|---|---|
"""


def files(name: str, derivation: Derivation) -> dict[str, str]:
    """The text of a theorem's files, by file name."""
    return {f"{name}.tex": derivation.latex(), f"{name}.md": derivation.markdown()}


def index() -> str:
    rows = (f"| [{n}]({n}.md) | {theorems.get(n).title} | [{n}.tex]({n}.tex) |\n" for n in theorems.names())
    return _INDEX + "".join(rows)


def strays(folder: Path = FOLDER) -> list[str]:
    """Derivations that belong to no theorem."""
    known = {"README", *theorems.names()}
    return sorted(x.name for x in folder.iterdir() if x.suffix in (".tex", ".md") and x.stem not in known)


def rebuild(folder: Path = FOLDER, names: Sequence[str] = ()) -> None:
    """The named theorems' files, by default those of all, and the index."""
    names = names or theorems.names()
    for name in progress(names, "Deriving"):
        for file_name, text in files(name, theorems.get(name).derivation()).items():
            write_atomically(folder / file_name, text)
    write_atomically(folder / "README.md", index())
    print(f"Wrote the derivations of {len(names)} theorems to {folder}.")
    for file_name in strays(folder):
        print(f"{file_name} belongs to no theorem: delete it.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the theorems' derivations.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these theorems; by default all")
    chosen = parser.parse_args().names
    if unknown := [name for name in chosen if name not in theorems.names()]:
        parser.error(f"there is no theorem {unknown[0]!r}; `geomattn verify --list` names them")
    rebuild(names=chosen)
