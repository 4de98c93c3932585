"""From the keys of a spec file to its manifold, parameters and title."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sympy

import geomattn
from geomattn.cli.spec.map_tables import MAP_TABLES, build_map
from geomattn.cli.spec.toml_json import match_keys, read_document
from geomattn.cli.spec.typos import check_names
from geomattn.cli.spec.values import Entries, exact_number
from geomattn.errors import GeomattnError, suggestion
from geomattn.parsing import parse_bound, parse_names
from geomattn.parsing.tokens import excerpt, plain_name

if TYPE_CHECKING:
    from geomattn.geometry.manifold import Manifold

VERSION = 1
MAX_COORDINATES = 256

_SOURCES = ("map", "metric", *MAP_TABLES)
# The options that each geometry takes.
_GEOMETRIES = {"output": ("covariance", "origin", "directions"), "weights": ("origin", "directions")}
_OPTIONS = ("geometry", *_GEOMETRIES["output"])
_KEYS = ("version", "title", "coordinates", *_SOURCES, *_OPTIONS, "domain", "parameters")


@dataclass(frozen=True)
class Spec:
    """What a spec file describes.

    Attributes
    ----------
    manifold
        The manifold, with its parameters still symbols.
    parameters
        The exact values that the file gives them, by name.
    title
        The file's ``title``, or else its name without the extension.
    build
        ``build(work_limit=...)`` makes the same manifold under another work limit.
    """

    manifold: Manifold
    parameters: dict[str, sympy.Expr]
    title: str
    build: Callable[..., Manifold] = field(repr=False)


def load_spec(path: str | os.PathLike[str], *, work_limit: float | None = None) -> Spec:
    """Read a spec file. Every fault in it, or in the arrays that it names, is a `GeomattnError`."""
    path = Path(path)
    document = read_document(path)
    try:
        return _spec(document, path, work_limit)
    except GeomattnError as error:
        raise type(error)(f"{path}: {error}") from None


def parameter_values(
    given: Iterable[tuple[str, object]], manifold: Manifold, where: str
) -> dict[str, sympy.Expr]:
    """Exact values by name, each checked to be for one of the manifold's parameters."""
    known = [symbol.name for symbol in manifold.parameters]
    values = {}
    for written, value in given:
        name = plain_name(written.strip())
        if name in (symbol.name for symbol in manifold.coordinates):
            raise GeomattnError(f"{where}: {name} is a coordinate, not a parameter.")
        if name not in known:
            hint = suggestion(name.swapcase() if name.swapcase() in known else name, known)
            raise GeomattnError(f"{where}: no parameter is called {excerpt(name)}. {hint}")
        if name in values:
            raise GeomattnError(f"{where}: {name} is given twice. Keep one value.")
        values[name] = exact_number(value, f"{where} {name}")
    return values


def _spec(document: dict[str, Any], path: Path, work_limit: float | None) -> Spec:
    _check_version(document)
    if {"keys", "values"} <= document.keys():
        raise GeomattnError("keys and values belong to a table. Add a line [head] above them.")
    keys = match_keys(document, _KEYS, "top level")
    title = keys.get("title") or path.stem
    if not isinstance(title, str):
        raise GeomattnError(f"title: expected text in quotes, got {excerpt(title)}.")
    _check_misplaced_keys(keys)
    coordinates = _coordinates(keys.get("coordinates"))
    given = _table(keys, "parameters", "a = 2")
    symbols = coordinates + (parse_names(list(given), "parameters") if given else ())
    domain = {
        plain_name(name.strip()): _range(bounds, symbols, f"domain {excerpt(name)}")
        for name, bounds in _table(keys, "domain", 't = [0, "pi"]').items()
    }
    declared = {*map(str, symbols), *domain}
    entries = Entries(path.parent, symbols, [x.name for x in coordinates], declared)
    constructor, source, options = _recipe(keys, entries)
    if isinstance(source, list | sympy.Expr):
        check_names([source, *options.values()], coordinates, declared, is_map="map" in keys)
    build = functools.partial(constructor, source, coordinates, domain=domain or None, **options)
    manifold = build(work_limit=work_limit)
    return Spec(manifold, parameter_values(given.items(), manifold, "parameters"), title, build)


def _check_version(document: dict[str, Any]) -> None:
    """First of all checks, because a newer file may have keys that are unknown here."""
    for key, version in document.items():
        if key.strip().lower() != "version" or (version in (VERSION, str(VERSION)) and version is not True):
            continue
        if isinstance(version, int | float) and version > VERSION:
            raise GeomattnError(
                f"version: the file is in format {excerpt(version)}, and this geomattn reads {VERSION}. "
                "Upgrade geomattn."
            )
        raise GeomattnError(f"version: expected {VERSION}, got {excerpt(version)}.")


def _check_misplaced_keys(keys: dict[str, Any]) -> None:
    """In TOML a key belongs to the last [table] above it, which is easy to forget."""
    for table in (*MAP_TABLES, "domain", "parameters"):
        for key in keys[table] if isinstance(keys.get(table), dict) else ():
            if key in ("coordinates", "map", "title", "domain", "parameters", *_OPTIONS):
                raise GeomattnError(
                    f"{key} is inside [{table}], but is a top-level key. Move it above the first [table]."
                )


def _coordinates(value: object) -> tuple[sympy.Symbol, ...]:
    if value is None:
        raise GeomattnError('coordinates are missing. Add a line such as coordinates = ["u", "v"].')
    if type(value) is int:
        value = [f"x{i}" for i in range(min(value, MAX_COORDINATES + 1))]
    coordinates = parse_names(value)
    if len(coordinates) > MAX_COORDINATES:
        raise GeomattnError(
            f"coordinates: more than the limit of {MAX_COORDINATES}. Take a slice with origin and directions."
        )
    return coordinates


def _table(keys: dict[str, Any], name: str, example: str) -> dict[str, Any]:
    table = keys.get(name, {})
    if not isinstance(table, dict):
        raise GeomattnError(f"{name}: expected a table with entries such as {example}, got {excerpt(table)}.")
    return table


def _range(bounds: object, symbols: tuple[sympy.Symbol, ...], where: str) -> tuple[sympy.Expr, ...]:
    if not isinstance(bounds, list) or len(bounds) != 2:
        raise GeomattnError(f'{where}: expected [low, high], such as [0, "inf"], got {excerpt(bounds)}.')
    return tuple(
        parse_bound(str(bound), symbols, field=where)
        if isinstance(bound, str | float)
        else exact_number(bound, where)
        for bound in bounds
    )


def _recipe(keys: dict[str, Any], entries: Entries) -> tuple[Callable[..., Manifold], Any, dict[str, Any]]:
    """The function that makes the manifold, its first argument, and its options."""
    sources = [name for name in _SOURCES if name in keys]
    if len(sources) != 1:
        raise GeomattnError(
            f"expected exactly one of {', '.join(_SOURCES)}, got {' and '.join(sources) or 'none'}."
        )
    (name,) = sources
    geometry = str(keys.get("geometry", "output")).strip().lower()
    if geometry not in _GEOMETRIES:
        raise GeomattnError(f"geometry: got {excerpt(geometry)}. {suggestion(geometry[:80], _GEOMETRIES)}")
    allowed = () if name == "metric" else ("geometry", *_GEOMETRIES[geometry])
    for option in _OPTIONS:
        if option in keys and option not in allowed:
            other = "a metric" if name == "metric" else f'geometry = "{geometry}"'
            raise GeomattnError(f"{option} has no meaning with {other}. Remove it.")
    if name == "map" and geometry == "weights":
        raise GeomattnError('geometry = "weights" needs attention weights. Give a [head] in place of map.')

    if name in MAP_TABLES:
        source = build_map(name, keys[name], entries)
    else:
        source = entries.formulas(keys[name], name)
    if name == "metric":
        return geomattn.Manifold, source, {}
    options = {key: entries.formulas(keys[key], key) for key in _GEOMETRIES[geometry] if key in keys}
    return geomattn.weight_manifold if geometry == "weights" else geomattn.output_manifold, source, options
