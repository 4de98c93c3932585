"""``pytest @tests/quick.txt`` stays usable, and reaches each package."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
LISTED = [ROOT / line for line in (ROOT / "tests/quick.txt").read_text().splitlines()]


def test_every_entry_exists():
    assert [path for path in LISTED if not path.exists()] == []


def test_every_package_has_examples_or_a_listed_test():
    packages = {path.parent.name for path in ROOT.glob("geomattn/*/__init__.py")}
    sources = (source for path in LISTED if path.is_dir() for source in path.glob("*/*.py"))
    with_examples = {source.parent.name for source in sources if ">>>" in source.read_text("utf-8")}
    with_tests = {path.relative_to(ROOT / "tests").parts[0] for path in LISTED if path.is_file()}
    # It has no public names, and every number of the geometry tests comes from it.
    assert packages - with_examples - with_tests <= {"numeric"}
