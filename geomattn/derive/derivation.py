"""A derivation, and the files it can become."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import sympy

from geomattn.derive import markdown, tex
from geomattn.derive.document_parts import Equation, Step, checked, printed_expressions
from geomattn.derive.layout import Layout
from geomattn.derive.pdf import compile_pdf
from geomattn.errors import GeomattnError
from geomattn.files import write_atomically

SUFFIXES = (".tex", ".md", ".pdf")
_NARROWEST = 200


def output_format(path: str | os.PathLike[str], *, fragment: bool = False) -> str:
    """The suffix that decides what ``path`` will hold."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise GeomattnError(f"cannot tell the format of {str(path)!r}: end its name in .tex, .md or .pdf.")
    if fragment and suffix != ".tex":
        raise GeomattnError(f"a fragment is LaTeX, but the file is {str(path)!r}: end its name in .tex.")
    return suffix


@dataclass(frozen=True, repr=False)
class Derivation:
    """A title and a sequence of steps. It is immutable, and displays itself in a notebook.

    Parameters
    ----------
    title
        Plain text.
    steps
        Each a `Step`.

    Examples
    --------
    >>> Derivation("A plane", [Step("It is flat.", heading="Verdict")])
    <Derivation 'A plane': 1 step, 0 equations>
    """

    title: str
    steps: Sequence[Step] = ()

    def __post_init__(self) -> None:
        checked([self.title], str, "title")
        object.__setattr__(self, "steps", checked(self.steps, Step, "steps"))

    def __repr__(self) -> str:
        counts = ((len(self.steps), "step"), (len(self.equations), "equation"))
        sizes = ", ".join(f"1 {noun}" if n == 1 else f"{n} {noun}s" for n, noun in counts)
        return f"<Derivation {self.title!r}: {sizes}>"

    def _repr_markdown_(self) -> str:
        return markdown.render(self.title, self.steps, self._layout(markdown.WIDTH), notebook=True)

    @property
    def equations(self) -> tuple[Equation, ...]:
        """Every computed instance, in reading order.

        >>> bound = Equation(sympy.pi, 4, relation="<")
        >>> Derivation("Bounds", [Step("", equations=[bound])]).equations[0].left
        pi
        """
        return tuple(equation for step in self.steps for equation in step.equations)

    def append(self, *steps: Step) -> Derivation:
        """A new derivation with these steps at the end.

        >>> Derivation("A plane").append(Step("It is flat."))
        <Derivation 'A plane': 1 step, 0 equations>
        """
        return Derivation(self.title, (*self.steps, *steps))

    def latex(self, *, fragment: bool = False, line_width: float | None = None) -> str:
        r"""A LaTeX document, or with ``fragment`` its body alone, for ``\input``.

        Lines are broken to ``line_width``, in points at 10 pt type: by default 455 for the document and
        345, the ``article`` class's width, for a fragment.

        >>> "It is 100\\% flat." in Derivation("A plane", [Step("It is 100% flat.")]).latex(fragment=True)
        True
        """
        if line_width is None:
            line_width = tex.FRAGMENT_WIDTH if fragment else tex.DOCUMENT_WIDTH
        widest = 2000 if fragment else tex.DOCUMENT_WIDTH
        if not isinstance(line_width, Real) or not _NARROWEST <= line_width <= widest:
            raise GeomattnError(
                f"line_width is {line_width!r}; expected {_NARROWEST} to {widest:.0f} points."
            )
        return tex.render(self.title, self.steps, self._layout(float(line_width)), fragment=fragment)

    def markdown(self) -> str:
        """Markdown that GitHub renders.

        >>> Derivation("A plane", [Step("It is flat.")]).markdown().splitlines()
        ['# A plane', '', 'It is flat.']
        """
        return markdown.render(self.title, self.steps, self._layout(markdown.WIDTH))

    def save(
        self, path: str | os.PathLike[str], *, fragment: bool = False, line_width: float | None = None
    ) -> Path:
        """Write a ``.tex``, ``.md`` or ``.pdf`` file. A failure leaves an existing file whole.

        If a PDF cannot be made, its LaTeX is left beside it, and the error says where.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Derivation("A plane").save(Path(folder, "plane.md")).read_text().strip()
        '# A plane'
        """
        suffix = output_format(path, fragment=fragment)
        if suffix == ".md":
            if line_width is not None:
                raise GeomattnError("line_width is for .tex and .pdf files; leave it out for Markdown.")
            return write_atomically(path, self.markdown())
        source = self.latex(fragment=fragment, line_width=line_width)
        if suffix == ".tex":
            return write_atomically(path, source)
        try:
            document, _ = compile_pdf(source)
        except GeomattnError as error:
            raise GeomattnError(f"{error} The LaTeX is in {_leave_source(Path(path), source)}.") from error
        return write_atomically(path, document)

    def _layout(self, width: float) -> Layout:
        printed = (expr for step in self.steps for expr in printed_expressions(step))
        return Layout(width, set().union(*(expr.atoms(sympy.Symbol) for expr in printed)))


def _leave_source(pdf: Path, source: str) -> Path:
    """Write the LaTeX beside the PDF's place, but never over a different file: it may be the user's paper."""
    path, copy = pdf.with_suffix(".tex"), 1
    while path.exists() and not (path.is_file() and path.read_bytes() == source.encode()):
        copy += 1
        path = pdf.with_name(f"{pdf.stem}-{copy}.tex")
    return write_atomically(path, source)
