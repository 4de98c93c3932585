"""A series' long coefficients in pieces: the sums of products that made them, with each shared one named."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import sympy

from geomattn.exact import Element
from geomattn.exact.size import is_short
from geomattn.geometry.parameters.coefficients import Coefficient, FieldCoefficients

# Only an element of at most so many terms is written out, to see whether it is short.
_FEW_TERMS = 60
# In nodes: a whole coefficient that needs no names, a piece that needs no recipe, and one that needs no name.
_SHORT_COEFFICIENT, _SHORT_PIECE, _TRIVIAL = 60, 40, 3


class Pieces:
    """Writes coefficients. Each of its ``definitions`` uses only earlier ones."""

    def __init__(self) -> None:
        self.definitions: dict[sympy.Symbol, sympy.Expr] = {}

    def __call__(self, field: FieldCoefficients, coefficients: Sequence[Coefficient]) -> list[sympy.Expr]:
        if all(not isinstance(x, Element) or x.size <= _FEW_TERMS for x in coefficients):
            plain = [*map(field.written, coefficients)]
            if all(is_short(x, _SHORT_COEFFICIENT) for x in plain):
                return plain
        recipes = field.recipes or {}
        made: dict[int, sympy.Expr] = {}
        names: dict[sympy.Expr, sympy.Symbol] = {}

        def piece(x: Coefficient) -> sympy.Expr:
            if not isinstance(x, Element):
                return field.written(x)
            if id(x) not in made:
                number, rest = meaning(x).as_content_primitive(clear=False)
                if rest.could_extract_minus_sign():
                    number, rest = -number, -rest
                if not is_short(rest, _TRIVIAL):
                    rest = names.setdefault(rest, sympy.Dummy())
                made[id(x)] = number * rest
            return made[id(x)]

        def meaning(x: Element) -> sympy.Expr:
            own = field.written(x, named=True) if x.size <= _FEW_TERMS or id(x) not in recipes else None
            if own is not None and (id(x) not in recipes or _has_few_symbols(own)):
                return own
            recipe = recipes[id(x)][1]
            if isinstance(recipe, Element):
                return 1 / piece(recipe)
            return sympy.Add(*(piece(a) * piece(b) for a, b in recipe))

        results = [*map(piece, coefficients)]
        kept = sympy.Tuple(*results).free_symbols
        uses = Counter(node for rest in names for node in sympy.preorder_traversal(rest) if node.is_Dummy)
        put_in: dict[sympy.Symbol, sympy.Expr] = {}
        for rest, name in names.items():
            rest = rest.xreplace(put_in)
            is_put_in = name not in kept and uses[name] <= 1 and _has_few_symbols(rest)
            (put_in if is_put_in else self.definitions)[name] = rest
        return results


def _has_few_symbols(expression: sympy.Expr) -> bool:
    """A weight or a gate counts as one, as it will get a name."""
    return is_short(
        expression.xreplace({x: sympy.Dummy() for x in expression.atoms(sympy.Function)}), _SHORT_PIECE
    )
