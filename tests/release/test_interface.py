"""The public names: each is documented, and programs written against a release keep working.

``tests/released.txt`` is the record of the releases. Only ``record.py`` adds to it, and no line may leave it.
"""

import doctest
import importlib
import inspect
import types

import click
import pytest

from geomattn.lazy import lazy
from tests.release.interface import MODULES, NEED_TORCH, SECTIONS, broken, command_facts, facts, module_facts
from tests.release.stored import INTERFACE

RELEASED = INTERFACE.read_text(encoding="utf-8").splitlines()


def cases(names):
    return [pytest.param(name, marks=[pytest.mark.models] * (name in NEED_TORCH)) for name in names]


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


@pytest.mark.parametrize("module", cases(MODULES))
def test_every_entry_has_an_example(module):
    examples = doctest.DocTestParser().get_examples
    assert [name for name, entry in entries(module) if not examples(inspect.getdoc(entry) or "")] == []


@pytest.mark.parametrize("section", cases(SECTIONS))
def test_released_programs_still_work(section):
    released = [fact for fact in RELEASED if fact.startswith(f"{section}:")]
    assert released
    assert broken(released, facts(section)) == []


def test_every_released_fact_is_in_a_section():
    assert {fact.partition(":")[0] for fact in RELEASED} == set(SECTIONS)


LIBRARY = """
import dataclasses, functools, typing
__all__ = ["Refusal", "Pair", "Report", "Shape", "area"]
class Refusal(ValueError): ...
class Pair(typing.NamedTuple):
    low: int
    high: int = 1
@dataclasses.dataclass
class Report:
    holds: bool
    notes: list = dataclasses.field(default_factory=list)
class Shape:
    def __init__(self, size=1): self.size = size
    @property
    def rank(self): ...
    def at(self, point): ...
    @staticmethod
    def unit(): ...
    def __add__(self, other): ...
    def __call__(self, x): ...
def area(shape, /, scale, order=2, *, exact=False, **options): ...
"""


def library_facts(source):
    module = types.ModuleType("library")
    exec(source, vars(module))
    samples = {"Pair": lambda: module.Pair(0), "Report": lambda: module.Report(True), "Shape": module.Shape}
    return set(module_facts(module, {f"library:{name}": make for name, make in samples.items()}))


def broken_by(source, read, old, new):
    assert source.count(old) == 1
    return {
        fact.split()[0].partition(":")[2] for fact in broken(read(source), read(source.replace(old, new)))
    }


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        (', "area"]', "]", "area"),
        ("scale, order=2", "size, order=2", "area"),
        ("scale, order=2", "order=2, scale=1", "area"),
        ("scale, order=2", "scale, first=0, order=2", "area"),
        ("scale, order=2", "scale", "area"),
        ("order=2", "order=3", "area"),
        ("order=2", "order=2.0", "area"),
        ("order=2", "order", "area"),
        ("order=2, *", "*, order=2", "area"),
        ("/, scale", "scale, /", "area"),
        ("exact=False", "exact=None", "area"),
        ("exact=False", "exact=False, unit", "area"),
        (", **options", "", "area"),
        ("Refusal(ValueError)", "Refusal(Exception)", "Refusal"),
        ("high: int = 1", "high: int = 1\n    step: int = 1", "Pair"),
        ("default_factory=list", "default_factory=tuple", "Report"),
        ("size=1", "size=2", "Shape"),
        ("self.size = size", "self._size = size", "Shape.size"),
        ("    @property\n", "", "Shape.rank"),
        ("def at(self, point)", "@property\n    def at(self)", "Shape.at"),
        ("def at(self, point)", "def at(self, where)", "Shape.at"),
        ("def at(", "def near(", "Shape.at"),
        ("@staticmethod\n    def unit()", "def unit(self)", "Shape.unit"),
        ("def __add__(self, other): ...", "", "Shape.__add__"),
        ("def __add__(self, other): ...", "__add__ = None", "Shape.__add__"),
        ("def __add__", "def __eq__(self, other): ...\n    def __add__", "Shape"),
        ("__call__(self, x)", "__call__(self, x, y)", "Shape.__call__"),
    ],
)
def test_a_break_in_a_library_is_noticed(old, new, name):
    assert broken_by(LIBRARY, library_facts, old, new) == {name}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("order=2", "order=2, digits=None"),
        ("exact=False", "digits=None, exact=False"),
        ("*, exact=False", "exact=False"),
        ("scale,", "scale=1,"),
        ("shape, /", "figure"),
        ("Refusal(ValueError)", "Refusal(UnicodeError)"),
        ("default_factory=list)", "default_factory=list)\n    reason: str = ''"),
        ("@property", "@functools.cached_property"),
        ("self.size = size", "pass\n    size = property(lambda self: 1)"),
        ("@staticmethod\n    def unit()", "@classmethod\n    def unit(cls)"),
        ("def at(", "def __neg__(self): ...\n    def near(self): ...\n    def at("),
    ],
)
def test_an_addition_to_a_library_is_no_break(old, new):
    assert broken_by(LIBRARY, library_facts, old, new) == set()


TOOL = """
@click.group()
def main(): ...
@main.command("draw")
@click.argument("spec")
@click.option("-o", "--output")
@click.option("--at", multiple=True)
@click.option("--seed", type=click.IntRange(0, 9), default=0)
@click.option("--scale", type=click.Choice(["linear", "log"]))
@click.option("--frozen/--no-frozen", default=True)
@click.option("--json", is_flag=True)
def draw(**options): ...
"""


def tool_facts(source):
    exec(source, scope := {"click": click})
    return set(command_facts("command", scope["main"]))


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ('"draw"', '"paint"', "draw:"),
        ('@click.argument("spec")', "", "draw:"),
        ('("spec")', '("spec")\n@click.argument("name")', "draw:"),
        ('"-o", ', "", "draw:-o"),
        ('"--output")', '"--output", required=True)', "draw:"),
        ('"--output")', '"--output", type=int)', "draw:--output"),
        ("multiple=True", "", "draw:--at"),
        ("default=0", "default=1", "draw:--seed"),
        ("(0, 9)", "(0, 8)", "draw:--seed"),
        (', "log"', "", "draw:--scale"),
        ("default=True", "default=False", "draw:--frozen"),
        ("/--no-frozen", "/--moving", "draw:--no-frozen"),
        ("is_flag=True", "", "draw:--json"),
    ],
)
def test_a_break_in_a_command_is_noticed(old, new, name):
    assert name in broken_by(TOOL, tool_facts, old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('("spec")', '("file")\n@click.argument("name", required=False)\n@click.option("--new")'),
        ('"--at"', '"-a", "--at"'),
        ('"--output")', '"--output", multiple=True)'),
        ("click.IntRange(0, 9)", "int"),
        ('"log"', '"log", "auto"'),
    ],
)
def test_an_addition_to_a_command_is_no_break(old, new):
    assert broken_by(TOOL, tool_facts, old, new) == set()
