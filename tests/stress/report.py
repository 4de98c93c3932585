"""The records of a run, in words."""

from collections import Counter

from tests.stress import trial
from tests.stress.routes import ROUTES

FAULTS = ("wrong values", "wrong verdicts", "crashes", "answers that depend on the hash seed")
_GAPS = ("refused", "work limit", "time limit")


def describe(record, *, gaps=True, in_full=True):
    """Its faults and gaps, after the call that builds the case: all, or the first of each route."""
    lines = [f"  FAULT {line}" for line in dict.fromkeys(record["faults"])]
    lines += [f"  gap {line}" for line in dict.fromkeys(record["gaps"]) if gaps or "stopped after" in line]
    if not in_full:
        lines = {line.partition(":")[0]: line for line in reversed(lines)}.values()
    return "\n".join([heading(record), *lines]) if lines else ""


def heading(record):
    seed, case = record["seed"], trial.draw(record["seed"])
    values = {name: str(value) for name, value in case.values.items()}
    source = case.source or f"tests.stress.trial.draw({seed}).manifold()"
    place = f"case {seed} ({trial.kind_of(seed).__name__}), hash seed {record['hash_seed']}"
    return f"{place}: {source}{f' with {values}' * bool(values)}"


def _added(found):
    counts = Counter()
    for record in found:
        counts.update(record["counts"])
    return counts


def gap_share(found, routes=("build", *ROUTES)):
    """Of the answers asked for where the map is regular, the share undecided, refused or past a limit.

    The handover asks for none: it looks at answers that other routes have counted.
    """
    counts, routes = _added(found), [route for route in routes if route != "handover"]
    gaps = sum(counts[f"{route}/{name}"] for route in routes for name in _GAPS)
    return gaps / max(1, gaps + sum(counts[f"{route}/compared"] for route in routes))


def _table(found):
    counts, columns = _added(found), ("compared", *_GAPS, "irregular")
    yield f"{'route':12}" + "".join(f"{name:>12}" for name in (*columns, "gaps", "seconds"))
    for route in ("build", *ROUTES):
        row = "".join(f"{counts[f'{route}/{name}']:12}" for name in columns)
        yield f"{route:12}{row}{gap_share(found, [route]):12.2%}{counts[f'{route}/seconds']:12.0f}"


def totals(found):
    def listed(names, prefix=""):
        return ", ".join(f"{counts[prefix + name]} {name}" for name in names)

    def cases_with(key):
        return sum(bool(record[key]) for record in found)

    counts, seconds = _added(found), sum(record["seconds"] for record in found)
    return "\n".join([
        f"{len(found)} cases under {len({record['hash_seed'] for record in found})} hash seeds, "
        f"{seconds / len(found):.3f} CPU-seconds each; {counts['repeated']} were repeated under another",
        f"verdicts: {listed(['flat', 'curved', 'undecided'])}",
        f"points: {listed(['smooth', 'kink', 'outside'], 'points/')}",
        *_table(found),
        f"{counts['second looks']} cases had a second look, and {counts['beyond the oracle']} checks were "
        "beyond the oracle",
        f"{counts['points of real size left to balls']} points of real size were left to balls",
        f"largest error of a float: {max(record['worst_share'] for record in found):.2g} of the promise",
        f"undecided, refused or past a limit at regular points: {gap_share(found):.2%} of the answers, "
        f"in {cases_with('gaps')} cases",
        f"{listed(FAULTS)}, in {cases_with('faults')} cases",
    ])  # fmt: skip
