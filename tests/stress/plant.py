"""Plants faults in a copy of the package, one at a time. Exits 1 unless the stress run catches each.

python -m tests.stress.plant
python -m tests.stress.plant weyl odds
"""

import argparse
import contextlib
import itertools
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.stress import run, trial


class Plant(NamedTuple):
    """The last of ``routes`` must catch it, in a case of this ``kind`` in which they all have their turn."""

    file: str
    right: str
    wrong: str
    routes: str = "closed_form"
    kind: str = "surface"


_metric, _map = partial(Plant, "geometry/curvature.py"), partial(Plant, "geometry/gauss.py")
_jets, _field = partial(Plant, "numeric/functions.py"), partial(Plant, "exact/convert.py")
_in_4d = partial(_metric, kind="four_dimensions")


def _dense(file, right, wrong, routes="shadows", kind="surface"):
    return Plant(f"numeric/dense/{file}", right, wrong, routes, kind)


PLANTS = {
    # A factor in each formula of curvature.
    "christoffel": _metric("- g(b, c, a))", "- 2 * g(b, c, a))", kind="metric"),
    "riemann_lowered": _metric("(a, b, c, d), 1),\n", "(a, b, c, d), 2),\n", "verdict", "metric"),
    "riemann": _in_4d("self.riemann_lowered(e, b, c, d))", "self.riemann_lowered(e, b, c, d) * 2)"),
    "ricci": _in_4d("(g, self.riemann_lowered(c, b, a, d))", "(g * 2, self.riemann_lowered(c, b, a, d))"),
    "scalar": _metric("(2 + 2 * (p < q))", "(6 + 6 * (p < q))", "numpy"),
    "scalar_in_derivation": _metric("(2 + 2 * (p < q))", "(6 + 6 * (p < q))", "derivation"),
    "scalar_in_4d": _in_4d("(g * (1 + (b < d)),", "(g * (2 + (b < d)),"),
    "gaussian": _metric("return self.half(self.scalar_curvature())", "return self.scalar_curvature()"),
    "sectional": _metric("divide(bending, self", "divide(bending * 2, self", "numpy"),
    "einstein": _in_4d("[(self.ricci(a, b), 1),", "[(self.ricci(a, b), 2),"),
    "schouten": _in_4d("(self.ricci(a, b), 2 * n - 2)", "(self.ricci(a, b), 2 * n)"),
    "weyl": _in_4d("(g(a, d), p(b, c))", "(g(a, d) * 2, p(b, c))"),
    "kretschmann": _in_4d("(4 + 4 * (p < q))", "(2 + 2 * (p < q))"),
    "gauss_one_normal": _map("(-h(a, d), h(b, c))", "(-h(a, d) * 2, h(b, c))", "at"),
    "gauss": _map("- self.inner(form(a, d),", "- 2 * self.inner(form(a, d),", "mpmath"),
    "gauss_in_4d": _map("(term, 2) for term", "(term, 1) for term", "numpy", "four_dimensions"),
    "second_form": _map("(a, b) * self.normal[i],", "(a, b) * self.normal[i] * 2,"),
    "mean": _map("trace / self.dimension", "trace"),
    "covariance": Plant("geometry/metric_sources.py", "+ trace / 2", "+ trace", kind="covariance"),
    # A sign in a rule for a derivative.
    "cosine_in_jets": _jets('-x.apply("sin")', 'x.apply("sin")', "numpy"),
    "atanh_in_jets": _jets("1 / (1 - x * x)", "1 / (1 + x * x)", "numpy"),
    "cosine_in_field": _field("-sine * angle.diff(index)", "sine * angle.diff(index)"),
    "softmax_in_field": _field("own[form] * -n", "own[form] * n", "generators"),
    # A wrong generator, or a wrong spelling of one.
    "generator": _field("lambda: self.forms.exponential(form)", "lambda: 1 / self.forms.exponential(form)"),
    "odds": _field("(1, logit), (-1, first)", "(-1, logit), (1, first)", "generators handover", "small_head"),
    "spelling": Plant("exact/output.py", "fmpq(-1), -polynomial", "fmpq(1), -polynomial"),
    "aliases": _field("= 1 / number, lambda", "= 2 / number, lambda", "generators handover"),
    # A bound one too low.
    "hull_bound": Plant(
        "program/structure.py", "hull = attended - ", "hull = attended - 1 - ", "verdict", "small_head"
    ),
    "rank_bound": Plant("geometry/rank.py", "upper = min(n, outputs)", "upper = min(n, outputs) - 1", "rank"),
    # A verdict or a value that reaches too far.
    "pieces": Plant("geometry/verdict.py", "or self._covers_all_regions()", "or True", "verdict", "pieces"),
    "chart": Plant("geometry/rank.py", "dropped.get(c, 0) for", "0 for", "reduced", "rank_deficient"),
    "domain": Plant("geometry/setting.py", "(*self.margins, *own)", "self.margins", "numpy", "pullback"),
    "kink": _jets("raise ZeroDivisionError  # exactly on a kink", "return arb(0)", "numpy", "kinks"),
    "choice": Plant(
        "numeric/balls.py",
        "chosen if holds > 0.5 else other if",
        "other if holds > 0.5 else chosen if",
        "numpy",
        "kinks",
    ),
    "numba": Plant("numeric/numba_loop.py", "1 / 2 + r * (1 / 6", "1 / 2 + r * (1 / 5", "numba"),
    # The float path of large maps: a rule, the frame, a kink, and an estimate that sees too little.
    "dense_gate": _dense("rules.py", "slope * (rest - gate)", "slope * (gate - rest)", kind="gated_head"),
    "dense_frame": Plant("geometry/dense_tensors.py", "* (c != d)", "* (c == d)", "shadows"),
    "dense_kink": _dense("shadows.py", "either, np.nan)", "either, 1)", kind="kinks"),
    "dense_estimate": _dense("rungs.py", "stray(results) / GAIN", "stray(results) / GAIN**2", "real_size"),
}
_CASES = 20_000
_MOST_TRIES = 300


def planted(plant):
    """The text of its file, with the fault in it."""
    text = (run.ROOT / "geomattn" / plant.file).read_text(encoding="utf-8")
    if text.count(plant.right) != 1:
        raise ValueError(f"{plant.file} holds {plant.right!r} {text.count(plant.right)} times, not once")
    return text.replace(plant.right, plant.wrong)


def _seeds(plant):
    """Cases of the long run."""
    for seed in range(_CASES):
        if trial.kind_of(seed).__name__ == plant.kind:
            turns = trial.routes_of(seed, trial.draw(seed), has_points=True)
            if set(turns) >= set(plant.routes.split()):
                yield seed


def first_catch(plant):
    """The first case with a wrong answer that has no fault without the plant. A crash does not count."""
    seeds, routes = itertools.islice(_seeds(plant), _MOST_TRIES), plant.routes.split()
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(run.ROOT / "geomattn", Path(folder, "geomattn"))
        (copy / plant.file).write_text(planted(plant), encoding="utf-8")
        with contextlib.closing(run.records(seeds, 0, routes=routes, package=folder)) as records:
            for record in records:
                faults = [line for line in record["faults"] if line.startswith(routes[-1])]
                if faults and "crashes" not in record["counts"]:
                    (control,) = run.records([record["seed"]], 0, routes=routes)
                    if control["is_done"] and not control["faults"]:
                        return f"case {record['seed']}, {faults[0][:130]}"
    return None


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all, or some of: {', '.join(PLANTS)}")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(PLANTS):
        parser.error(f"no such fault: {', '.join(sorted(unknown))}")
    names, caught = options.names or list(PLANTS), 0
    with ThreadPoolExecutor(options.workers) as pool:
        for name, catch in zip(names, pool.map(first_catch, map(PLANTS.get, names))):
            caught += bool(catch)
            print(f"{name:22}{f'caught by {catch}' if catch else 'MISSED'}", flush=True)
    print(f"{caught} of {len(names)} planted faults were caught")
    return caught < len(names)


if __name__ == "__main__":
    sys.exit(main())
