"""The public names: each is documented, and programs written against a release keep working.

``released.txt`` holds the released signatures. Add to it with ``python -m tests.test_interface``.
"""

import doctest
import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest

from geomattn.lazy import lazy

RELEASED = Path(__file__).with_name("released.txt")
MODULES = [
    "geomattn", "geomattn.ops", "geomattn.plot", "geomattn.derive", "geomattn.theorems", "geomattn.families",
    "geomattn.bilinear", "geomattn.moments", "geomattn.attention.mobius", "geomattn.attention.transport",
    "geomattn.models", "geomattn.experiments",
]  # fmt: skip
CASES = [
    pytest.param(name, marks=[pytest.mark.models] * name.endswith(("models", "experiments")))
    for name in MODULES
]


def entries(module_name):
    """Each public function and class, and each public member of those classes."""
    module = importlib.import_module(module_name)
    for name in module.__all__:
        entry = getattr(module, name)
        if callable(entry):
            yield f"{module_name}:{name}", entry
        for owner in entry.__mro__ if inspect.isclass(entry) else ():
            for key, member in vars(owner).items() if owner.__module__.startswith("geomattn") else ():
                is_code = inspect.isroutine(member) or isinstance(member, property | lazy)
                if is_code and not key.startswith("_") and inspect.getattr_static(entry, key) is member:
                    yield f"{module_name}:{name}.{key}", getattr(entry, key)


def arguments(entry):
    """The names that may be given by position, and all names; an optional one ends in =."""
    try:
        parameters = [p for p in inspect.signature(entry).parameters.values() if p.name != "self"]
    except (TypeError, ValueError):
        return [], []
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    spelled = [p.name + "=" * (p.default is not p.empty) for p in named]
    count = sum(p.kind != p.KEYWORD_ONLY for p in named)
    return spelled[:count], spelled[count:]


def line(name, entry):
    positional, keywords = arguments(entry)
    return " ".join([name, *positional, "*", *keywords])


def accepts(entry, released):
    """Whether every call that the released signature allowed is still allowed."""
    was_positional, was_keywords = (part.split() for part in released.split("*"))
    positional, keywords = arguments(entry)
    before, now = was_positional + was_keywords, positional + keywords
    in_place = [p.rstrip("=") for p in positional[: len(was_positional)]]
    return (
        in_place == [p.rstrip("=") for p in was_positional]
        and all(p in now or f"{p}=" in now for p in before)
        and all(p.endswith("=") or p in before for p in now)
    )


@pytest.mark.parametrize("module", CASES)
def test_every_entry_has_an_example(module):
    examples = doctest.DocTestParser().get_examples
    assert [name for name, entry in entries(module) if not examples(inspect.getdoc(entry) or "")] == []


@pytest.mark.parametrize("module", CASES)
def test_released_calls_still_work(module):
    lines = [text for text in RELEASED.read_text().splitlines() if text.startswith(f"{module}:")]
    released = dict(text.split(" ", 1) for text in lines)
    assert released
    assert [name for name, was in released.items() if not accepts(pkgutil.resolve_name(name), was)] == []


def test_a_breaking_change_is_noticed():
    assert accepts(lambda a, b=1, c=2, *, d=3: None, "a b * d=")
    for changed in (lambda b, a: None, lambda a, *, b=1: None, lambda a, b: None, lambda a, b=1, *, c: None):
        assert not accepts(changed, "a b= *")


if __name__ == "__main__":
    known = RELEASED.read_text().splitlines() if RELEASED.exists() else []
    lines = {line(*item).split()[0]: line(*item) for module in MODULES for item in entries(module)}
    merged = lines | {text.split()[0]: text for text in known}
    RELEASED.write_text("".join(f"{text}\n" for text in sorted(merged.values())))
