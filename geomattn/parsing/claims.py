"""Inequalities such as ``0 < metric[u, v] <= a``, split into formulas that the parser can read."""

from __future__ import annotations

import re

from geomattn.errors import GeomattnError
from geomattn.parsing.tokens import excerpt, plain_signs

_RELATION = re.compile(r"(<=|>=|==|!=|[<>=≤≥≠⩽⩾＜＞])")
_SPELLINGS = {"≤": "<=", "⩽": "<=", "≥": ">=", "⩾": ">=", "＜": "<", "＞": ">"}
_INDICES = re.compile(r"\[([\w\s,]*)\]")
# What joins a name and its indices into one name.
JOINER = "__"


def joined(text: str) -> str:
    """With ``metric[u, v]`` written as the one name ``metric__u__v``."""
    return _INDICES.sub(lambda match: "".join(JOINER + x.strip() for x in match[1].split(",")), text)


def split_claim(text: str) -> list[tuple[str, str, str]]:
    """Each link of a chain of inequalities, as its left side, a sign such as ``<=``, and its right side."""
    pieces = _RELATION.split(plain_signs(text))
    sides, relations = [x.strip() for x in pieces[::2]], [_SPELLINGS.get(x, x) for x in pieces[1::2]]
    if not relations or not set(relations) <= {"<", "<=", ">", ">="}:
        raise not_an_inequality(text)
    return list(zip(sides, relations, sides[1:]))


def not_an_inequality(claim: object) -> GeomattnError:
    return GeomattnError(
        f"the claim {excerpt(claim)} is no inequality. Compare formulas with <, <=, > or >=, as in "
        "'gaussian_curvature < 0'. For x ≠ 0 write abs(x) > 0."
    )
