"""Splitting text into numbers, names and operators, however it was typed or pasted."""

from __future__ import annotations

import re
import unicodedata
from typing import Literal, NamedTuple

_LOOKALIKES = str.maketrans(
    dict.fromkeys("−–‐‑﹣－", "-")
    | dict.fromkeys("×·⋅∙∗", "*")
    | dict.fromkeys("÷∕⁄", "/")
    | dict.fromkeys("\ufeff\u200b\u2060", " ")
    | dict(zip("＋（），．／０１２３４５６７８９", "+(),./0123456789"))
)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "
    "sigma sigma tau upsilon phi chi psi omega"
)
_GREEK = str.maketrans(
    {chr(ord("α") + i): name for i, name in enumerate(_GREEK_NAMES.split())}
    | {chr(ord("Α") + i): name.title() for i, name in enumerate(_GREEK_NAMES.split())}
)

_NAME = r"[^\W\d⁰¹²³⁴⁵⁶⁷⁸⁹](?:[^\W⁰¹²³⁴⁵⁶⁷⁸⁹]|[\u0300-\u036f])*"
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<superscript>[⁻⁺]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)"
    rf"|(?P<name>{_NAME})"
    r"|(?P<operator>\*\*|[-+*/^(),√])"
    r"|(?P<unknown>\S)"
)


class Token(NamedTuple):
    """A piece of text in its plain spelling, and the character at which it starts."""

    kind: Literal["number", "superscript", "name", "operator", "unknown", "end"]
    text: str
    position: int


def plain_signs(text: str) -> str:
    """Replace typographic signs by the ASCII ones that they stand for, one for one."""
    return text.translate(_LOOKALIKES)


def plain_name(name: str) -> str:
    """The one spelling of a name: ``θ₁`` and ``theta1`` are the same."""
    return unicodedata.normalize("NFKC", name).translate(_GREEK)


def is_name(text: str) -> bool:
    """Whether the text is a single name."""
    return re.fullmatch(_NAME, text) is not None and plain_name(text).isidentifier()


def tokenize(text: str) -> list[Token]:
    """The tokens of the text, closed by an ``end`` token."""
    tokens = []
    for match in _TOKEN.finditer(plain_signs(text)):
        piece, start = match.group(), match.start()
        if match.lastgroup == "number":
            tokens.append(Token("number", piece, start))
        elif match.lastgroup == "superscript":
            tokens.append(Token("superscript", piece.translate(_SUPERSCRIPTS), start))
        elif match.lastgroup == "operator":
            tokens.append(Token("operator", "^" if piece == "**" else piece, start))
        elif is_name(piece):
            tokens.append(Token("name", plain_name(piece), start))
        else:
            tokens.append(Token("unknown", piece, start))
    return [*tokens, Token("end", "", len(text))]


def excerpt(value: object, width: int = 60) -> str:
    """Input quoted for a message: one short line, with control characters escaped."""
    if isinstance(value, str):
        return repr(value if len(value) <= width else value[: width - 3] + "...")
    try:
        shown = " ".join(repr(value).split())
    except (ValueError, RecursionError):  # Python refuses to print huge integers and very deep lists.
        return f"a very large {type(value).__name__}"
    return shown if len(shown) <= width else shown[: width - 3] + "..."
