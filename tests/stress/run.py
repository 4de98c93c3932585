"""Random cases against the oracle. Exits 1 on a fault.

python -m tests.stress.run --cases 20000 --log stress.jsonl   # the same again resumes
python -m tests.stress.run --replay 1234
"""

import argparse
import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.stress import report, trial
from tests.stress.routes import ROUTES

ROOT = Path(__file__).parents[2]
# Consecutive cases share a process, and with it a hash seed.
_BLOCK = 250
_CPU_LIMIT = 10.0
_REPEAT_EVERY = 37
_PROGRESS_EVERY = 100


def hash_seed_of(seed):
    return seed // _BLOCK


def work(seeds, limit, routes):
    """The worker. It writes a line before each route and after each case, and dies at the time limit."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    gc.set_threshold(50_000)
    for seed in seeds:
        start = time.process_time()

        def write(outcome, is_done=False, seed=seed, start=start):
            facts = {"seed": seed, "is_done": is_done, "seconds": time.process_time() - start}
            print(json.dumps(vars(outcome) | facts), flush=True)

        # The signal is left unhandled, as Python cannot interrupt a call into FLINT.
        signal.setitimer(signal.ITIMER_PROF, limit)
        write(trial.Outcome())
        write(trial.run_case(seed, routes=routes, before_route=write), True)


def records(seeds, hash_seed, *, limit=_CPU_LIMIT, routes=None, package=ROOT):
    """What came of each case, from workers that import geomattn from the folder ``package``."""
    seeds = list(seeds)
    paths = os.pathsep.join(map(str, (package, ROOT)))
    environment = os.environ | {
        "PYTHONHASHSEED": str(hash_seed),
        "PYTHONPATH": paths,
        "GEOMATTN_CACHE": "off",
        "NUMBA_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
    }
    while seeds:
        code = f"from tests.stress.run import work; work({seeds}, {limit}, {routes})"
        command = [sys.executable, "-P", "-c", code]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as worker:
            record = None
            try:
                for line in worker.stdout:
                    record = json.loads(line) | {"hash_seed": hash_seed}
                    if record["is_done"]:
                        seeds.remove(record["seed"])
                        yield record
                worker.wait()
            finally:
                worker.kill()
        if seeds and (record is None or record["is_done"]):
            raise RuntimeError(f"a worker ended with {worker.returncode} before case {seeds[0]}")
        if seeds:
            seeds.remove(record["seed"])
            yield _cut_short(record, worker.returncode, limit)


def _with_fault(record, kind, line):
    return record | {"faults": [*record["faults"], line], "counts": record["counts"] | {kind: 1}}


def _cut_short(record, status, limit):
    route = record["route"]
    if status != -signal.SIGPROF:
        return _with_fault(record, "crashes", f"{route}: the process ended with {status}")
    gaps, counts = [*record["gaps"], f"{route}: stopped after {limit:g} s"], {f"{route}/time limit": 1}
    return record | {"gaps": gaps, "counts": record["counts"] | counts, "seconds": limit}


def with_repeats(seeds, repeated, hash_seed, **settings):
    """As ``records``. The ``repeated`` cases must give the same answers under the next hash seed."""
    twins = {twin["seed"]: twin for twin in records(repeated, hash_seed + 1, **settings)}
    for record in records(seeds, hash_seed, **settings):
        if (twin := twins.get(record["seed"])) and twin["is_done"] and record["is_done"]:
            record["counts"]["repeated"] = 1
            if (twin["digest"], twin["faults"]) != (record["digest"], record["faults"]):
                line = f"hash seed: the answers are others under {hash_seed + 1}"
                record = _with_fault(record, "answers that depend on the hash seed", line)
        yield record


def _logged(path):
    """A run that was killed may have left half a line, which is dropped."""
    if not path.is_file():
        return {}
    whole = path.read_bytes().rpartition(b"\n")
    os.truncate(path, len(whole[0] + whole[1]))
    return {record["seed"]: record for record in map(json.loads, whole[0].splitlines())}


def _run(options):
    seeds, found, blocks = range(options.first, options.first + options.cases), _logged(options.log), {}
    for seed in seeds:
        if seed not in found:
            blocks.setdefault(hash_seed_of(seed), []).append(seed)
    lock, is_stopped = threading.Lock(), threading.Event()
    start, known, left = time.monotonic(), len(found), sum(map(len, blocks.values()))

    def run_block(hash_seed):
        block = blocks[hash_seed]
        repeated = [seed for seed in block if seed % _REPEAT_EVERY == 0]
        for record in with_repeats(block, repeated, hash_seed + options.hash_seed, **_settings(options)):
            with lock:
                if is_stopped.is_set():
                    return
                found[record["seed"]] = record
                print(json.dumps(record), file=log, flush=True)
                if text := report.describe(record, gaps=options.gaps, in_full=False):
                    print(text, flush=True)
                if (done := len(found) - known) % _PROGRESS_EVERY == 0:
                    minutes = (time.monotonic() - start) / done * (left - done) / 60
                    faulty = sum(bool(each["faults"]) for each in found.values())
                    line = f"{done} of {left} cases, {faulty} with a fault, {minutes:.0f} min left"
                    print(line, file=sys.stderr)

    with options.log.open("a") as log, ThreadPoolExecutor(options.workers) as pool:
        try:
            list(pool.map(run_block, blocks))
        finally:
            is_stopped.set()
    print(report.totals(found.values()))
    return any(record["faults"] for record in found.values())


def _settings(options):
    return {"limit": options.limit, "routes": options.routes, "package": options.package.resolve()}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument(
        "--log", type=Path, default=Path(os.devnull), help="a line for each case; totals cover all"
    )
    parser.add_argument("--replay", type=int, metavar="SEED", help="run one case, and print it")
    parser.add_argument("--hash-seed", type=int, default=0, help="is added to each case's hash seed")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, help="these alone, on every case")
    parser.add_argument("--gaps", action="store_true", help="print each refusal at a regular point")
    parser.add_argument("--limit", type=float, default=_CPU_LIMIT, help="CPU-seconds for one case")
    parser.add_argument("--package", type=Path, default=ROOT, help="the folder that holds geomattn")
    options = parser.parse_args(arguments)
    if options.replay is None:
        return _run(options)
    seeds, hash_seed = [options.replay], hash_seed_of(options.replay) + options.hash_seed
    (record,) = with_repeats(seeds, seeds, hash_seed, **_settings(options))
    print(report.describe(record) or f"{report.heading(record)}\n  no fault")
    return bool(record["faults"])


if __name__ == "__main__":
    sys.exit(main())
