"""What the linters cannot see: private names that cross packages, and misspelt names of untyped libraries."""

import ast
import importlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "geomattn"
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}
# mypy does not follow these, so it accepts any name in them.
UNTYPED = ("sympy", "mpmath")


def _package(path):
    return path.partition("/")[0].removesuffix(".py")


def _is_private(name):
    # SymPy's printers are extended through methods whose names only look private.
    return name.startswith("_") and not name.endswith("_") and not name.startswith("_print")


def _defined(tree):
    """The names of methods, class attributes and instance attributes."""
    for owner in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        yield from (node.name for node in owner.body if isinstance(node, ast.FunctionDef))
        for statement in (node for node in owner.body if isinstance(node, ast.Assign | ast.AnnAssign)):
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    yield node.id
        for node in ast.walk(owner):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                yield node.attr


def _attribute(node):
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("getattr", "hasattr", "setattr"):
        return getattr(node.args[1], "value", "") if isinstance(node.args[1], ast.Constant) else ""
    return node.attr if isinstance(node, ast.Attribute) else ""


def trespasses(sources):
    """Each file and private name that it takes from another top-level package.

    An attribute is known by its name: it is foreign if only other packages define one of that name.
    """
    trees = {path: ast.parse(source) for path, source in sources.items()}
    owners = {}
    for path, tree in trees.items():
        module_names = (node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef))
        for name in filter(_is_private, (*_defined(tree), *module_names)):
            owners.setdefault(name, set()).add(_package(path))
    found = set()
    for path, tree in trees.items():
        own = _package(path)
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                root, package, *_ = (*(node.module or "").split("."), own)
                if root == "geomattn" and package != own:
                    found |= {(path, alias.name) for alias in node.names if _is_private(alias.name)}
            elif own not in owners.get(name := _attribute(node), {own}):
                found.add((path, name))
    return found


def test_no_package_uses_the_private_names_of_another():
    assert sorted(trespasses(SOURCES)) == []


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("manifold._site", "_site"),
        ("manifold._site = None", "_site"),
        ("getattr(manifold, '_site')", "_site"),
        ("class Heir(Manifold):\n    def size(self): return self._site", "_site"),
        ("def f():\n    from geomattn.geometry.site import _NoMetric", "_NoMetric"),
        ("site._NoMetric", "_NoMetric"),
    ],
)
def test_a_planted_trespass_is_found(source, name):
    sources = {"geometry/site.py": SOURCES["geometry/site.py"]}
    assert trespasses(sources | {"plot/planted.py": source}) == {("plot/planted.py", name)}
    assert trespasses(sources | {"geometry/planted.py": source}) == set()


def unknown_names(source):
    """The names such as ``sympy.cancel`` that their library lacks."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = (alias for node in nodes if isinstance(node, ast.Import) for alias in node.names)
    libraries = {alias.asname or alias.name: alias.name for alias in imported if alias.name in UNTYPED}
    used = {
        (libraries[node.value.id], node.attr)
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in libraries
    }
    return {f"{module}.{name}" for module, name in used if not hasattr(importlib.import_module(module), name)}


def test_every_name_of_an_untyped_library_exists():
    assert {path: names for path, source in SOURCES.items() if (names := unknown_names(source))} == {}


def test_a_planted_misspelling_is_found():
    assert unknown_names("import sympy as sp\ndef f(x): return sp.cancle(sp.expand(x))") == {"sympy.cancle"}
