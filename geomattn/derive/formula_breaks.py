"""Where a formula that is already LaTeX may be broken, so that it need not be scaled down."""

from __future__ import annotations

import re
from collections.abc import Collection

from geomattn.derive.tex_widths import math_width

_TOKEN = re.compile(r"\\(?:left|right)(?![a-z])\s*(?:\\[A-Za-z]+|\\?.)|\\[A-Za-z]+|\\.|\S")
_OPENING = ("{", "(", "[", r"\{", r"\langle", r"\begin")
_CLOSING = ("}", ")", "]", r"\}", r"\rangle", r"\end")
_RELATIONS = ("=", "<", ">", r"\approx", r"\leq", r"\geq", r"\implies", r"\iff")
# Brackets that a line may end between, until the lines are known.
_OPEN, _SHUT = r"\bigl\lparen ", r"\bigr\rparen "
_INDENT = r"\quad {}"


def _split(tex: str, before: Collection[str]) -> list[str]:
    """Cut before each of these signs that stands outside all brackets."""
    cuts, depth, previous = [0], 0, "="
    for match in _TOKEN.finditer(tex):
        token = match[0]
        if not depth and token in before and previous not in (*_RELATIONS, "^", "_"):
            cuts.append(match.start())
        depth += token in _OPENING or bool(re.match(r"\\left(?![a-z])", token))
        depth -= token in _CLOSING or bool(re.match(r"\\right(?![a-z])", token))
        previous = token
    # Brackets such as those of ]0, 1] do not pair, and then nothing is known to be safe.
    return [tex] if depth else [tex[start:end].strip() for start, end in zip(cuts, [*cuts[1:], None])]


def side_by_side(tex: str, room: float) -> list[str]:
    """The formulas that a wide line holds, with space between them."""
    if math_width(tex) <= room:
        return [tex]
    return [re.sub(r"^\\q?quad\s*", "", part) for part in _split(tex, (r"\qquad", r"\quad"))]


def _opened(tex: str) -> str:
    r"""With brackets of a fixed size in place of the outermost ``\left(``, which cannot span lines."""
    depth, pieces, done = 0, [], 0
    for match in _TOKEN.finditer(tex):
        depth -= match[0] == "}" or bool(re.match(r"\\right(?![a-z])", match[0]))
        if not depth and match[0] in (r"\left(", r"\right)"):
            pieces += [tex[done : match.start()], _OPEN if "(" in match[0] else _SHUT]
            done = match.end()
        depth += match[0] == "{" or bool(re.match(r"\\left(?![a-z])", match[0]))
    return "".join([*pieces, tex[done:]])


def _slashed(tex: str, room: float) -> str:
    """With the first fraction that is too wide, and stands in no braces, as two brackets and a slash."""
    depth, marks = 0, list[tuple[int, int]]()
    for match in _TOKEN.finditer(tex):
        depth += (match[0] == "{") - (match[0] == "}")
        if not depth and (match[0] == r"\frac" or (marks and match[0] == "}")):
            marks.append(match.span())
        if len(marks) == 3:
            (start, opening), (middle, bottom), (closing, end) = marks
            if math_width(tex[start:end]) > room:
                top, divisor = tex[opening + 1 : middle], tex[bottom + 1 : closing]
                divisor = (
                    rf"\left({divisor}\right)"
                    if _split(divisor, ("+", "-", r"\,", r"\odot"))[1:]
                    else divisor
                )
                quotient = rf"\left({top}\right) \big/ {divisor}"
                is_last = tex[end:].strip(" ,.") in ("", _SHUT.strip())
                return tex[:start] + (quotient if is_last else rf"\left({quotient}\right)") + tex[end:]
            marks = []
    return tex


def _pieces(tex: str, room: float, whole_factors: bool) -> list[str]:
    if math_width(tex) <= room:
        return [tex]
    for before in (_RELATIONS, ("+", "-")):
        if (parts := _split(tex, before))[1:]:
            return [piece for part in parts for piece in _pieces(part, room, whole_factors)]
    if whole_factors and max(map(math_width, factors := _split(tex, (r"\,",)))) <= room:
        return factors
    for changed in (_opened(tex), _slashed(tex, room)):
        if changed != tex:
            return _pieces(changed, room, whole_factors)
    return _split(tex, (r"\odot", r"\,", r"\big"))


def pieces(tex: str, room: float, *, whole_factors: bool = False) -> list[str]:
    """Parts within ``room`` if they can be. ``whole_factors`` opens only a bracket that is too wide."""
    return [
        x.replace(_OPEN.strip(), r"\bigl(").replace(_SHUT.strip(), r"\bigr)")
        for x in _pieces(tex, room, whole_factors)
    ]


def broken(tex: str, room: float) -> str:
    """A formula as an ``aligned`` block, if one line is too short for it."""
    if math_width(tex) <= room:
        return tex
    left, *rest = _split(tex, _RELATIONS)
    if not rest or math_width(left) > room / 4:
        left, rest = "", [tex]
    room -= math_width(left)
    lines: list[str] = []
    for piece in pieces(" ".join(rest), room - 12):
        is_relation = bool(left) and piece.startswith(_RELATIONS)
        if lines and not is_relation and math_width(f"{lines[-1]} {piece}") <= room:
            lines[-1] += f" {piece}"
        else:
            lines.append(piece if is_relation or not lines else _INDENT + re.sub(r"^\\,", r"\\times", piece))
    return rf"\begin{{aligned}} {left} &" + r" \\ &".join(lines) + r" \end{aligned}" if lines[1:] else tex
