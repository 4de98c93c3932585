"""Plants faults in a copy of the package, one at a time. Exits 1 unless the stress run catches each.

python -m tests.stress.plant
python -m tests.stress.plant weyl odds
"""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.stress import run


class Plant(NamedTuple):
    """With ``routes``, those alone must catch it."""

    file: str
    right: str
    wrong: str
    routes: list | None = None


_METRIC, _MAP, _CONVERT = "geometry/curvature.py", "geometry/gauss.py", "exact/convert.py"
_FUNCTIONS, _SOURCES = "numeric/functions.py", "geometry/sources.py"
PLANTS = {
    # A factor in each formula of curvature.
    "christoffel": Plant(_METRIC, "g(a, b, c) - g(b, c, a))", "g(a, b, c) - 2 * g(b, c, a))"),
    "riemann_lowered": Plant(_METRIC, "_derivatives(a, b, c, d), 1)", "_derivatives(a, b, c, d), 2)"),
    "riemann": Plant(_METRIC, "self.riemann_lowered(e, b, c, d))", "self.riemann_lowered(e, b, c, d) * 2)"),
    "ricci": Plant(
        _METRIC, "(g, self.riemann_lowered(c, b, a, d))", "(g * 2, self.riemann_lowered(c, b, a, d))"
    ),
    "scalar": Plant(_METRIC, "(2 + 2 * (p < q))", "(6 + 6 * (p < q))"),
    "scalar_in_derivation": Plant(_METRIC, "(2 + 2 * (p < q))", "(6 + 6 * (p < q))", ["derivation"]),
    "scalar_in_4d": Plant(_METRIC, "(g * (1 + (b < d)),", "(g * (2 + (b < d)),"),
    "gaussian": Plant(
        _METRIC, "return self._half(self.scalar_curvature())", "return self.scalar_curvature()"
    ),
    "sectional": Plant(_METRIC, "divide(bending, self", "divide(bending * 2, self"),
    "einstein": Plant(_METRIC, "[(self.ricci(a, b), 1),", "[(self.ricci(a, b), 2),"),
    "schouten": Plant(_METRIC, "(self.ricci(a, b), 2 * n - 2)", "(self.ricci(a, b), 2 * n)"),
    "weyl": Plant(_METRIC, "(g(a, d), p(b, c))", "(g(a, d) * 2, p(b, c))"),
    "kretschmann": Plant(_METRIC, "(4 + 4 * (p < q))", "(2 + 2 * (p < q))"),
    "gauss_one_normal": Plant(_MAP, "(-h(a, d), h(b, c))", "(-h(a, d) * 2, h(b, c))"),
    "gauss": Plant(
        _MAP, "- self._inner(form(a, d), form(b, c))", "- 2 * self._inner(form(a, d), form(b, c))"
    ),
    "gauss_in_4d": Plant(_MAP, "(term, 2) for term", "(term, 1) for term"),
    "second_form": Plant(_MAP, "(a, b) * self._normal[i],", "(a, b) * self._normal[i] * 2,"),
    "mean": Plant(_MAP, "trace / self.dimension", "trace"),
    "covariance": Plant(_SOURCES, "+ trace / 2", "+ trace"),
    # A sign in a rule for a derivative.
    "cosine_in_jets": Plant(_FUNCTIONS, 'lambda x, y: -x.apply("sin")', 'lambda x, y: x.apply("sin")'),
    "atanh_in_jets": Plant(_FUNCTIONS, "lambda x, y: 1 / (1 - x * x)", "lambda x, y: 1 / (1 + x * x)"),
    "cosine_in_field": Plant(_CONVERT, "-sine * angle.diff(index)", "sine * angle.diff(index)"),
    "softmax_in_field": Plant(_CONVERT, ".diff(i) - mean_slope(i)", ".diff(i) + mean_slope(i)"),
    # A wrong generator, or a wrong spelling of one.
    "generator": Plant(
        _CONVERT, "lambda: self.forms.exponential(form)", "lambda: 1 / self.forms.exponential(form)"
    ),
    "odds": Plant(_CONVERT, "if others and prints_in_odds:", "if others:", ["closed_form", "handover"]),
    "spelling": Plant(
        "exact/output.py", "fmpq(-1), -polynomial", "fmpq(1), -polynomial", ["generators", "handover"]
    ),
    # A bound one too low.
    "hull_bound": Plant(
        "attention/head.py",
        "return self._values.rank_bound(parameters, affine=True)",
        "return self._values.rank_bound(parameters, affine=True) - 1",
    ),
    "rank_bound": Plant("geometry/rank.py", "upper = min(n, outputs)", "upper = min(n, outputs) - 1"),
    # A verdict or a value that reaches too far.
    "pieces": Plant("geometry/verdict.py", "or self._covers_all_regions()", "or True"),
    "domain": Plant("geometry/setting.py", "for each in (*self.margins, *own)]", "for each in self.margins]"),
    "kink": Plant(_FUNCTIONS, "raise ZeroDivisionError  # exactly on a kink", "return arb(0)"),
    "numba": Plant(
        "numeric/compiled.py", "series = 1 / 2 + r * (1 / 6", "series = 1 / 2 + r * (1 / 5", ["numba"]
    ),
}


def planted(plant):
    """The text of its file, with the fault in it."""
    text = (run.ROOT / "geomattn" / plant.file).read_text(encoding="utf-8")
    if text.count(plant.right) != 1:
        raise ValueError(f"{plant.file} holds {plant.right!r} {text.count(plant.right)} times, not once")
    return text.replace(plant.right, plant.wrong)


def first_catch(plant, cases):
    """The first case with a wrong answer that has no fault without the plant. A crash does not count."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(run.ROOT / "geomattn", Path(folder, "geomattn"))
        (copy / plant.file).write_text(planted(plant), encoding="utf-8")
        with contextlib.closing(run.records(range(cases), 0, routes=plant.routes, package=folder)) as records:
            for record in records:
                if record["counts"].keys() & {"wrong values", "wrong verdicts"}:
                    (control,) = run.records([record["seed"]], 0, routes=plant.routes)
                    if control["is_done"] and not control["faults"]:
                        return record
    return None


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all, or some of: {', '.join(PLANTS)}")
    parser.add_argument("--cases", type=int, default=2000, help="how many cases a fault may survive")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(PLANTS):
        parser.error(f"no such fault: {', '.join(sorted(unknown))}")
    names, caught = options.names or list(PLANTS), 0
    with ThreadPoolExecutor(options.workers) as pool:
        for name, record in zip(names, pool.map(lambda n: first_catch(PLANTS[n], options.cases), names)):
            caught += bool(record)
            how = f"caught by case {record['seed']}: {record['faults'][0][:130]}" if record else "MISSED"
            print(f"{name:22}{how}", flush=True)
    print(f"{caught} of {len(names)} planted faults were caught")
    return caught < len(names)


if __name__ == "__main__":
    sys.exit(main())
