"""A series in a parameter as a `Formula`, whose long coefficients are in named pieces."""

from __future__ import annotations

from collections.abc import Mapping

import sympy

from geomattn.derive.document_parts import Label
from geomattn.derive.manifolds.fixed_size import fixed_size_formula
from geomattn.derive.manifolds.letters import Notation
from geomattn.derive.manifolds.named_expressions import Glossary
from geomattn.geometry.parameters.expansion import Question
from geomattn.geometry.symmetry import Index
from geomattn.indexed.formula import Formula


def series_formula(
    question: Question, series: sympy.Basic, pieces: Mapping[sympy.Symbol, sympy.Expr]
) -> Formula:
    """``series`` may use the symbols of ``pieces``, each of which may use the earlier ones."""
    setting, quantity = question.setting, question.quantity
    names = [x.name for x in (*setting.symbols, *question.symbols, *setting.functions)]
    notation = Notation(setting.coordinates, names)
    glossary, labels = Glossary(setting.coordinates, notation), dict[sympy.Symbol, Label]()
    for symbol, meaning in pieces.items():
        labels[symbol] = glossary.fresh("t", glossary.named([meaning.xreplace(labels)])[0])
    whole = series.xreplace(labels)

    def label(index: Index) -> Label:
        if question.takes_root:
            return Label(r"\sqrt{|g|}")
        rows = [a for a, kind in zip(index, quantity.indices) if kind == "o"]
        upper, lower = ([a for a, kind in zip(index, quantity.indices) if kind == own] for own in "ul")
        if rows:
            places = [*(str(i + 1) for i in rows), *(notation.indices[a] for a in lower)]
            return Label(f"{quantity.letter}_{{{','.join(places)}}}")
        return notation.component(quantity.letter, lower, upper) if index else Label(quantity.letter)

    lines = [(label(index), whole[index] if index else whole) for index in quantity.independent(setting)]
    needed = glossary.unshown(value for _, value in lines)
    definitions = {name: glossary.meanings[name] for name in needed}
    return fixed_size_formula(setting, whole, lines or [(label(()), sympy.S.Zero)], definitions)
