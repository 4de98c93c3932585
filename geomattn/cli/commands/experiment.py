"""``geomattn experiment``: train small models, and report what came out."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import click

from geomattn.cli.terminal import print_json, printable, with_nulls
from geomattn.errors import GeomattnError, import_extra
from geomattn.experiments.markdown_tables import tables
from geomattn.experiments.run import design_of, run_experiment
from geomattn.files import check_writable, write_atomically

_SUFFIXES = (".json", ".png", ".pdf", ".svg")


@click.command("experiment")
@click.argument("name")
@click.option(
    "--quick", is_flag=True, help="Two seeds and a few steps: checks that it runs, measures nothing."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="The first seed.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON instead of tables.")
@click.option(
    "-o",
    "--output",
    "outputs",
    type=click.Path(path_type=Path),
    multiple=True,
    help="A folder for the results and the figure, or one .json, .png, .pdf or .svg file. May be repeated.",
)
def command(name: str, quick: bool, seed: int, as_json: bool, outputs: tuple[Path, ...]) -> None:
    """Train small attention models, and compare accuracy, a finite-difference proxy and intrinsic curvature.

    NAME is "gating" (five gate strengths and a control, on a curved and a linear task), "depth" (1 to 8
    layers, with and without a gate) or "intervention" (a penalty that pushes the gated model's curvature
    down, and the ungated model's up). Each takes minutes on one CPU core.
    """
    design_of(name)
    # Whatever can be refused is refused before the training, and the results are printed before any write.
    import_extra("torch", "models")
    if any(output.suffix.lower() != ".json" for output in outputs):
        import_extra("matplotlib", "plot")
    files = [file for output in outputs for file in _files(output, name)]
    results = run_experiment(name, quick=quick, seed=seed, progress=True)
    try:
        if as_json:
            print_json(results)
        else:
            click.echo(_report(results))
    finally:
        for file in files:
            write_atomically(file, _content(results, file.suffix.lower()))
            click.echo(f"Wrote {printable(str(file))}", err=True)


def _files(output: Path, name: str) -> list[Path]:
    if os.path.isdir(output) or not output.suffix:
        folder, files = output, [output / f"experiment_{name}{suffix}" for suffix in (".json", ".png")]
    elif output.suffix.lower() in _SUFFIXES:
        folder, files = output.parent, [output]
    else:
        raise GeomattnError(
            f"cannot write {output}: expected a folder, or a name ending in {', '.join(_SUFFIXES)}."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GeomattnError(f"cannot make the folder {folder}: {error.strerror}. Choose another.") from error
    for file in files:
        check_writable(file)
    return files


def _content(results: dict[str, Any], suffix: str) -> str | bytes:
    if suffix == ".json":
        return json.dumps(with_nulls(results), indent=1) + "\n"
    from geomattn.experiments.figure import render

    return render(results, suffix[1:])


def _report(results: dict[str, Any]) -> str:
    setup, runs = results["setup"], results["runs"]
    ceilings = ", ".join(f"{task['name']} {task['ceiling']:.1%}" for task in setup["tasks"])
    unreliable = sum(run["unreliable_points"] for run in runs)
    notes = [
        f"{len(setup['seeds'])} seeds, {setup['steps']} steps; 95% intervals in brackets.",
        f"Accuracy of the true rule on the mean token: {ceilings}.",
        f"Points left out as degenerate or unreliable: {unreliable} of {len(runs) * setup['grid'] ** 2}.",
    ]
    if results["quick"]:
        notes.append("Quick form: the models are barely trained, so draw no conclusion from these numbers.")
    return "\n\n".join(
        [*(f"{title}\n\n{table}" for title, table in tables(results).items()), "\n".join(notes)]
    )
