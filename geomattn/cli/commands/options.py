"""Points and parameter values as they are typed on a command line."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence

import sympy

from geomattn.cli.spec import Spec, parameter_values
from geomattn.cli.spec.values import exact_number
from geomattn.errors import GeomattnError
from geomattn.parsing.tokens import excerpt, plain_name, plain_signs


def parse_point(text: str, coordinates: Sequence[sympy.Symbol]) -> tuple[sympy.Expr, ...]:
    """An exact point from ``0.3,-0.2``, ``(pi/2, 0)``, ``v=-0.2,u=0.3`` or ``0,3;-0,2``."""
    names = [symbol.name for symbol in coordinates]
    listed = ", ".join(names if len(names) <= 6 else [names[0], "...", names[-1]])
    entries = _split(text)
    if len(entries) != len(names):
        raise GeomattnError(
            f"--at: got {len(entries)} in {excerpt(text)}, but expected {len(names)}: "
            f"a value for each of {listed}, separated by commas, with a point for decimals."
        )
    if any("=" in entry for entry in entries):
        by_name = {plain_name(name.strip()): value for name, value in _assignments(entries, "--at")}
        if set(by_name) != set(names):
            raise GeomattnError(f"--at: {excerpt(text)} must name each of {listed} once.")
        entries = [by_name[name] for name in names]
    return tuple(exact_number(entry, "--at") for entry in entries)


def parameters_with(spec: Spec, settings: Iterable[str]) -> dict[str, sympy.Expr]:
    """The spec's parameter values, overridden by ``--set`` options such as ``a=2`` or ``a=2,b=1/3``."""
    entries = [entry for text in settings for entry in _split(text)]
    return spec.parameters | parameter_values(_assignments(entries, "--set"), spec.manifold, "--set")


def split_range(text: str, option: str) -> tuple[str, tuple[str, str]]:
    """The name in ``u=-1:1``, and its two ends, still as text."""
    name, _, ends = text.partition("=")
    low, *high = ends.split(":")
    if len(high) != 1:
        raise GeomattnError(f"{option}: expected NAME=LOW:HIGH, such as u=-2:2, got {excerpt(text)}.")
    return plain_name(name.strip()), (low, high[0])


def parse_ranges(texts: Iterable[str]) -> dict[str, tuple[str, str]]:
    """From ``--range`` options such as ``u=-1:1`` or ``u=0:pi,v=0:1``."""
    ranges = {}
    for name, ends in (split_range(entry, "--range") for text in texts for entry in _split(text)):
        if name in ranges:
            raise GeomattnError(f"--range: {excerpt(name)} has two ranges. Give it one.")
        ranges[name] = ends
    return ranges


def _assignments(entries: Iterable[str], option: str) -> list[tuple[str, str]]:
    pairs = []
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not equals:
            raise GeomattnError(f"{option}: expected NAME=VALUE, such as a=0.5, got {excerpt(entry)}.")
        pairs.append((name, value))
    return pairs


def _split(text: str) -> list[str]:
    text = plain_signs(text).strip()
    if text[:1] + text[-1:] in ("()", "[]") and all(_depths(text)[:-1]):
        text = text[1:-1]
    if ";" in text:
        return [re.sub(r"(?<=\d),(?=\d)", ".", entry) for entry in text.split(";")]
    if re.fullmatch(r"(?:\s*+[-+]?[0-9.][-+0-9.eE/]*+)++", text):
        return text.split()
    cuts = [i for i, depth in enumerate(_depths(text)) if text[i] == "," and depth == 0]
    return [text[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(text)])]


def _depths(text: str) -> list[int]:
    """The number of open brackets after each character."""
    return list(itertools.accumulate((character in "([") - (character in ")]") for character in text))
