"""How a notebook shows a head: its formula, and its weights where they are few."""

from __future__ import annotations

from typing import TYPE_CHECKING

import sympy

from geomattn.program.constant import Constant
from geomattn.program.traced import Traced
from geomattn.typeset import SHOWN_ROWS, latex, notebook_display, short_matrix, verbatim_name

if TYPE_CHECKING:
    from geomattn.attention.base_head import BaseHead

# What a variant is shown with, if it has it.
_OPTIONS = ("score", "transport")


def head_latex(head: BaseHead) -> str:
    """A subclass may compute anything, so it gets only its name and its sizes."""
    kind = type(head)
    spaces = rf"\mathbb{{R}}^{{{latex(head._inputs)}}} \to \mathbb{{R}}^{{{latex(head._outputs)}}}"
    rows = [rf"{verbatim_name(kind.__name__)} \colon {spaces}"]
    if kind.__module__.startswith("geomattn."):
        formulas, arrays = _formulas(head)
        rows += formulas
        shown = [_array(letter, array) for letter, array in arrays.items() if array is not None]
        rows += [r", \quad ".join(shown[start : start + 3]) for start in range(0, len(shown), 3)]
    return notebook_display(rows)


def _formulas(head: BaseHead) -> tuple[list[str], dict[str, Constant | Traced | None]]:
    own, gate = vars(head), head._gate
    x = "x" if head._norm is None else r"\hat{x}"
    arrays: dict[str, Constant | Traced | None] = {}
    mixed, weights, notes = r"\mathrm{Attention}" + f"({x})", "", []
    if type(head).__name__ == "Head":
        arrays = {"K": own["_keys"], "V": own["_values"], "g": own["_metric"]}
        form = "" if arrays["g"] is None else "g"
        mixed, weights = r"V^{\top} a", rf"a = \mathrm{{softmax}}(s \, K {form} {x})"
    elif type(head).__name__ == "SelfAttention":
        terms = {}
        for letter, name in zip("QKV", ("_query", "_key", "_value")):
            arrays |= {f"W_{letter}": own[name].matrix, f"b_{letter}": own[name].bias}
            bias = "" if own[name].bias is None else f" + b_{letter}"
            terms[letter] = f"{x}{'' if letter == 'Q' else '_j'} W_{letter}{bias}"
        arrays[r"\text{context}"] = head._context
        score = r"\langle R q, R_j k_j \rangle" if own["_has_rope"] else r"\langle q, k_j \rangle"
        mixed, weights = r"\textstyle\sum_j a_j v_j", rf"a_j = \mathrm{{softmax}}_j(s {score})"
        notes = [rf"q = {terms['Q']}, \quad k_j = {terms['K']}, \quad v_j = {terms['V']}"]
        notes += [r"R, R_j \text{ turn by position}"] if own["_has_rope"] else []
    else:
        notes = [
            rf"\text{{{word} }} {verbatim_name(str(own[word])[:60])}" for word in _OPTIONS if word in own
        ]
    arrays["s"] = head._scale
    if gate is not None:
        factor = rf"\sigma(W {x}{'' if gate.bias is None else ' + b'})"
        arrays |= {"W": gate.weights, "b": gate.bias}
        if gate.strength.exact.item() != 1:
            factor, arrays[r"\alpha"] = rf"\left(1 + \alpha ({factor} - 1)\right)", gate.strength
        mixed = rf"\left({mixed}\right) \odot {factor}"
    if head._norm is not None:
        notes.append(
            rf"\hat{{x}} = {verbatim_name(getattr(head._norm, '__name__', type(head._norm).__name__))}(x)"
        )
    if head._has_mask:
        notes.append(r"\text{masked keys are left out}")
    return [r", \quad ".join(filter(None, [f"y = {mixed}", weights])), *notes], arrays


def _array(letter: str, array: Constant | Traced) -> str:
    is_small = all(isinstance(size, int) and size <= SHOWN_ROWS for size in array.shape)
    if is_small and isinstance(array, Constant) and (shown := short_matrix(array.exact)):
        return letter if shown == letter else f"{letter} = {shown}"
    sizes = r" \times ".join(latex(sympy.S(size)) for size in array.shape)
    return rf"{letter} \in \mathbb{{R}}^{{{sizes}}}"
