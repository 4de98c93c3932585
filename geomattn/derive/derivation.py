"""A derivation, and the files it can become."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import Path

import sympy

from geomattn.derive import markdown, tex
from geomattn.derive.document_parts import Equation, Step, checked, printed_expressions, read_label
from geomattn.derive.layout import Layout
from geomattn.derive.numbering import RESULT, Numbering, section_names
from geomattn.derive.pdf import compile_pdf
from geomattn.derive.selection import read_sections, selected
from geomattn.errors import GeomattnError
from geomattn.files import write_atomically

SUFFIXES = (".tex", ".md", ".pdf")
_NARROWEST = 200
_DEEPEST = 4


def output_format(path: str | os.PathLike[str], *, fragment: bool = False) -> str:
    """The suffix that decides what ``path`` will hold."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise GeomattnError(f"cannot tell the format of {str(path)!r}: end its name in .tex, .md or .pdf.")
    if fragment and suffix != ".tex":
        raise GeomattnError(f"a fragment is LaTeX, but the file is {str(path)!r}: end its name in .tex.")
    return suffix


def check_style(prefix: str | None, heading_level: int | None) -> None:
    if prefix is not None:
        read_label(prefix, "prefix")
    is_whole = isinstance(heading_level, Integral) and not isinstance(heading_level, bool)
    if heading_level is not None and not (is_whole and 1 <= heading_level <= _DEEPEST):
        raise GeomattnError(f"heading_level is {heading_level!r:.60}; expected 1 (a section) to {_DEEPEST}.")


@dataclass(frozen=True, repr=False)
class Derivation:
    """A title and a sequence of steps. It is immutable, and displays itself in a notebook.

    Parameters
    ----------
    title
        Plain text.
    steps
        Each a `Step`.
    proposition
        A `Step` that states the result, and is printed before the others. It may use their names.

    Examples
    --------
    >>> Derivation("A plane", [Step("It is flat.", heading="Verdict")])
    <Derivation 'A plane': 1 step, 0 equations>
    """

    title: str
    steps: Sequence[Step] = ()
    proposition: Step | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        checked([self.title], str, "title")
        object.__setattr__(self, "steps", checked(self.steps, Step, "steps"))
        checked([] if self.proposition is None else [self.proposition], Step, "proposition")

    def __repr__(self) -> str:
        counts = ((len(self.steps), "step"), (len(self.equations), "equation"))
        sizes = ", ".join(f"1 {noun}" if n == 1 else f"{n} {noun}s" for n, noun in counts)
        return f"<Derivation {self.title!r}: {sizes}>"

    def _repr_markdown_(self) -> str:
        return markdown.render(self.title, *self._set(markdown.WIDTH), notebook=True)

    @property
    def equations(self) -> tuple[Equation, ...]:
        """Every computed instance of the steps, in reading order.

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
        return replace(self, steps=(*self.steps, *steps))

    @property
    def sections(self) -> tuple[str, ...]:
        """The names of the sections, which `only` and the labels use. The proposition is ``"result"``.

        >>> Derivation("A plane", [Step("It is flat.", heading="The verdict")]).sections
        ('verdict',)
        """
        return tuple(dict.fromkeys([RESULT] * bool(self.proposition) + section_names(self.steps)))

    def only(self, sections: str | Sequence[str]) -> Derivation:
        """A new derivation with these sections, and the definitions that they need from the others.

        >>> Derivation("", [Step("", heading="Map"), Step("", heading="Verdict")]).only("verdict").sections
        ('verdict',)
        """
        names = read_sections(sections, self.sections)
        proposition = self.proposition if RESULT in names else None
        return replace(self, steps=selected(proposition, self.steps, names), proposition=proposition)

    def latex(
        self,
        *,
        fragment: bool = False,
        line_width: float | None = None,
        prefix: str | None = None,
        heading_level: int | None = None,
    ) -> str:
        r"""A LaTeX document, or with ``fragment`` its body alone, for ``\input``.

        Parameters
        ----------
        line_width
            In points at 10 pt type. By default 455 for the document and 345, the ``article`` class's
            width, for a fragment.
        prefix
            What each label starts with, as in ``prefix:metric``. By default it comes from the title and,
            in a fragment, a checksum.
        heading_level
            From 1, for a title that is a ``\section``, to 4. Sections are one level lower. By default the
            title has no number, and headings run into their text.

        Examples
        --------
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
        check_style(prefix, heading_level)
        return tex.render(
            self.title, *self._set(float(line_width)), fragment=fragment, prefix=prefix, level=heading_level
        )

    def markdown(self, *, prefix: str | None = None, heading_level: int | None = None) -> str:
        """Markdown that GitHub renders. The ``prefix`` "A" numbers equations (A.1), (A.2) and so on.

        >>> Derivation("A plane", [Step("It is flat.")]).markdown().splitlines()
        ['# A plane', '', 'It is flat.']
        """
        check_style(prefix, heading_level)
        return markdown.render(self.title, *self._set(markdown.WIDTH), prefix=prefix, level=heading_level)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        fragment: bool = False,
        line_width: float | None = None,
        prefix: str | None = None,
        heading_level: int | None = None,
    ) -> Path:
        """Write a ``.tex``, ``.md`` or ``.pdf`` file. A failure leaves an existing file whole.

        The options are those of `latex`. If a PDF cannot be made, its LaTeX is left beside it, and
        the error says where.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Derivation("A plane").save(Path(folder, "plane.md")).read_text().strip()
        '# A plane'
        """
        suffix = output_format(path, fragment=fragment)
        if suffix == ".md":
            if line_width is not None:
                raise GeomattnError("line_width is for .tex and .pdf files; leave it out for Markdown.")
            return write_atomically(path, self.markdown(prefix=prefix, heading_level=heading_level))
        source = self.latex(
            fragment=fragment, line_width=line_width, prefix=prefix, heading_level=heading_level
        )
        if suffix == ".tex":
            return write_atomically(path, source)
        try:
            document, _ = compile_pdf(source)
        except GeomattnError as error:
            raise GeomattnError(f"{error} The LaTeX is in {_leave_source(Path(path), source)}.") from error
        return write_atomically(path, document)

    def _set(self, width: float) -> tuple[Numbering, Layout]:
        steps = filter(None, (self.proposition, *self.steps))
        printed = (expr for step in steps for expr in printed_expressions(step))
        symbols = set().union(*(expr.atoms(sympy.Symbol) for expr in printed))
        return Numbering(self.proposition, self.steps), Layout(width, symbols)


def _leave_source(pdf: Path, source: str) -> Path:
    """Write the LaTeX beside the PDF's place, but never over a different file: it may be the user's paper."""
    path, copy = pdf.with_suffix(".tex"), 1
    while path.exists() and not (path.is_file() and path.read_bytes() == source.encode()):
        copy += 1
        path = pdf.with_name(f"{pdf.stem}-{copy}.tex")
    return write_atomically(path, source)
