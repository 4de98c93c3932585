"""A `Formula` at a fixed size: its names as plain symbols, its LaTeX, its text and its values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import cast

import numpy as np
import sympy

from geomattn.derive import markdown
from geomattn.derive.document_parts import Equation, Label
from geomattn.derive.layout import Layout, aligned_lines
from geomattn.errors import GeomattnError
from geomattn.geometry.setting import Parameters, Setting
from geomattn.indexed.formula import Formula, Line
from geomattn.numeric.expressions import evaluate
from geomattn.numeric.floats import Floats
from geomattn.numeric.jet import Jet
from geomattn.program.constant import as_array, float_array

_WORDS = {r"\det g": "det", r"\vert \Sigma \vert": "detSigma", r"\sqrt{|g|}": "volume"}


def fixed_size_formula(
    setting: Setting, expression: sympy.Basic, lines: Sequence[Line], definitions: Mapping[Label, sympy.Expr]
) -> Formula:
    """The formula with a plain symbol for each `Label`, such as ``mu1_uv``, which LaTeX turns back."""
    everything = sympy.Tuple(*(side for line in (*lines, *definitions.items()) for side in line))
    symbols = everything.atoms(sympy.Symbol)
    taken = {x.name for x in (*symbols, *setting.symbols, *setting.coordinates) if not isinstance(x, Label)}
    plain: dict[Label, sympy.Symbol] = {}
    for label in sorted(everything.atoms(Label), key=str):
        name = plain_name(label.name)
        while name in taken:
            name += "_"
        taken.add(name)
        plain[label] = sympy.Symbol(name)
    return Formula(
        expression.xreplace(plain),
        [(left.xreplace(plain), right.xreplace(plain)) for left, right in lines],
        {plain[label]: meaning.xreplace(plain) for label, meaning in definitions.items()},
        FixedSize(setting, {symbol: label for label, symbol in plain.items()}, symbols),
    )


def plain_name(tex: str) -> str:
    r"""An identifier. As in SymPy, two underscores start a superscript.

    >>> [plain_name(tex) for tex in (r"\mu_{1,u v}", r"\Gamma^{u}_{u v}", r"\bar{z}_{u}")]
    ['mu1_uv', 'Gamma__u_uv', 'zbar_u']
    """
    tex = re.sub(r"(?<=\b[A-Za-z])\\,(?=[A-Za-z]\b)", " ", tex)  # single letters need nothing between them
    tex = re.sub(r"\\(bar|tilde)\{([^{}]*)\}", r"\2\1", _WORDS.get(tex, tex).replace(r"\,", ","))
    tex = re.sub(r"^([^_^]*)_\{(?=\d)", r"\1", re.sub(r"\\math[a-z]+", "", tex))
    return re.sub(r"\W", "", tex.replace("^", "__").replace(",", "_")) or "value"


class FixedSize:
    """The `Reading` of a formula in the coordinates and parameters of one setting."""

    def __init__(
        self, setting: Setting, labels: Mapping[sympy.Symbol, Label], symbols: Iterable[sympy.Basic]
    ) -> None:
        self._setting, self._labels, self._symbols = setting, labels, list(symbols)

    def latex(self, line: Line) -> str:
        equation = Equation(*(side.xreplace(self._labels) for side in line))
        rows = Layout(markdown.WIDTH, self._symbols).rows([equation])
        return " \\\\\n".join(aligned_lines(rows)).removesuffix(".")

    def text(self, line: Line) -> str:
        return f"{line[0]} = {line[1]}"

    def function(self, formula: Formula, parameters: object) -> Callable[[object], np.ndarray]:
        setting = self._setting.given(cast(Parameters, parameters))
        floats, whole = Floats(setting.values), formula.expression
        shape = whole.shape if isinstance(whole, sympy.NDimArray | sympy.MatrixBase) else ()
        entries = sympy.flatten(whole) if shape else [whole]
        used = sympy.Tuple(*entries, *formula.definitions.values())
        for name in (*setting.symbols, *setting.functions):
            if used.has(name):
                floats.parameter(name)

        def at(points: object) -> np.ndarray:
            array = float_array(as_array(points, "points", column_as_vector=True), "points")
            if array.shape[-1:] != (setting.dimension,):
                raise GeomattnError(
                    f"points has shape {array.shape}; expected (..., {setting.dimension}), with the "
                    "coordinates on the last axis."
                )
            setting.check_points(array.reshape(-1, setting.dimension))
            bindings = {x: Jet(floats, 0, {(): array[..., a]}) for a, x in enumerate(setting.coordinates)}
            for name, meaning in formula.definitions.items():
                bindings[name] = evaluate(meaning, bindings, floats)
            jets = [evaluate(entry.removeO(), bindings, floats) for entry in entries]
            values = np.stack([np.broadcast_to(jet.value, array.shape[:-1]) for jet in jets], axis=-1)
            return values.reshape(array.shape[:-1] + shape)[()]

        return at
