"""Running an experiment from start to finish."""

from __future__ import annotations

import itertools
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from typing import Any

from geomattn.arrays import require_count
from geomattn.errors import GeomattnError, import_extra, suggestion
from geomattn.experiments.designs import DESIGNS, QUICK_BUDGET, QUICK_DEPTHS, Design, Penalised

FORMAT_VERSION = 1


def run_experiment(
    name: str, *, quick: bool = False, seed: int = 0, progress: bool = False
) -> dict[str, Any]:
    r"""Train small attention models, and measure their accuracy, proxy and intrinsic curvature.

    Each model maps a 2-D latent $z$ to its mean token $\mu(z)$. The proxy is the size of the second
    differences of $\mu$. The curvature is the median $|R|$ of $g = J^\top J$, and the total curvature is
    $\int |K|\, dA$, which has no units.

    Parameters
    ----------
    name : {"gating", "depth", "intervention"}
        "gating" compares gate strengths in one layer; "depth" compares 1 to 8 layers with and without a gate.
        "intervention" pushes the gated model's curvature down and the ungated model's up, with a penalty.
    quick : bool
        Two seeds and a few steps: a check that everything runs, whose numbers mean nothing.
    seed : int
        The first seed. The others follow it.
    progress : bool
        Show a progress bar on standard error.

    Returns
    -------
    dict
        Plain data: ``setup``, one entry of ``runs`` for each model, and their ``summary``, ``correlations``
        and ``growth`` with depth, each with 95% intervals. In the summary, ``change`` is paired with the
        ungated model, and ``effect`` with a penalised model's own control.

    Examples
    --------
    >>> results = run_experiment("depth", quick=True)
    >>> [(cell["layers"], cell["variant"]) for cell in results["summary"]]
    [(1, 'ungated'), (1, 'gate 1'), (2, 'ungated'), (2, 'gate 1')]
    """
    design = design_of(name)
    if quick:
        design = replace(design, depths=design.depths[:QUICK_DEPTHS], budget=QUICK_BUDGET)
    first = require_count("seed", seed, least=0)
    seeds = list(range(first, first + design.budget.seeds))
    import_extra("torch", "models")
    from geomattn.experiments import summary
    from geomattn.models.runtime import survive_fork

    survive_fork()
    runs = _train_and_measure(design, seeds, progress)
    return {
        "format_version": FORMAT_VERSION,
        "experiment": name,
        "quick": bool(quick),
        "versions": {package: version(package) for package in ("geomattn", "torch", "numpy")},
        "setup": {
            **asdict(design.budget),
            "seeds": seeds,
            "tasks": [asdict(task) | {"ceiling": task.ceiling()} for task in design.tasks],
            "variants": [asdict(variant) for variant in design.variants],
            "depths": list(design.depths),
        },
        "summary": summary.summarize(runs),
        "correlations": summary.correlations(runs),
        "growth": summary.growth(runs),
        "runs": runs,
    }


def design_of(name: str) -> Design:
    if not isinstance(name, str) or name not in DESIGNS:
        raise GeomattnError(f"there is no experiment named {name!r}. {suggestion(name, DESIGNS)}")
    return DESIGNS[name]


def _train_and_measure(design: Design, seeds: list[int], progress: bool) -> list[dict[str, Any]]:
    from rich.console import Console
    from rich.progress import Progress

    from geomattn.experiments.network_geometry import MEASURES
    from geomattn.experiments.training import held_out_accuracy, train

    cells = list(itertools.product(design.tasks, design.depths, design.variants))
    budget, console, runs = design.budget, Console(stderr=True, highlight=False), []
    with Progress(console=console, transient=True, disable=not (progress and console.is_terminal)) as bar:
        work = bar.add_task("training", total=budget.steps * sum(layers for _, layers, _ in cells))
        for number, (task, layers, variant) in enumerate(cells, 1):
            if progress:
                console.print(f"{number}/{len(cells)}: {task.name} task, depth {layers}, {variant.name}")
            network = train(task, variant, layers, seeds, budget, partial(bar.advance, work, layers))
            accuracies = held_out_accuracy(network, task, seeds, budget)
            for index, (seed, accuracy) in enumerate(zip(seeds, accuracies)):
                run = {"task": task.name, "layers": layers, "variant": variant.name, "seed": seed}
                run |= {"control": variant.control} if isinstance(variant, Penalised) else {}
                run["accuracy"] = accuracy
                for name in design.measures:
                    run |= MEASURES[name](network.member(index), seed, budget.grid)
                runs.append(run)
    return runs
