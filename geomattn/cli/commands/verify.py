"""``geomattn verify``: compute the theorems, and say on what evidence each rests."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from geomattn.cli.terminal import console, print_json, table

if TYPE_CHECKING:
    from geomattn.theorems import Check, Result, Theorem

_FORMAT_VERSION = 1
_CLAIM_FAILED = 1
_OUTCOME_FIELDS = ("holds", "status", "evidence", "left_out", "residual", "seed")


@click.command("verify")
@click.argument("names", metavar="[THEOREM]...", nargs=-1)
@click.option("--list", "list_only", is_flag=True, help="List the theorems, and verify none.")
@click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Seed the random instances; 0 by default."
)
@click.option("--details", is_flag=True, help="Print statements and checks, as for theorems that you name.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with every detail.")
def command(names: tuple[str, ...], list_only: bool, seed: int | None, details: bool, as_json: bool) -> None:
    """Check the theorems by computing them: exactly or in balls, and again in floats.

    Without a name it checks them all. The exit status is 1 if one is refuted or undecided.

    \b
    Example:
      geomattn verify hull depth --seed 7
    """
    if list_only and seed is not None:
        raise click.UsageError("--list verifies nothing, so it has no use for --seed. Leave one of them out.")
    # Imported here so that --help does not wait for SymPy.
    from geomattn import theorems

    chosen = [theorems.get(name) for name in dict.fromkeys(names or theorems.names())]
    details = details or bool(names)
    if list_only:
        _list(chosen, details=details, as_json=as_json)
        return
    results = theorems.verify(chosen, seed=seed or 0)
    if as_json:
        print_json([_described(theorem) | _outcome(result) for theorem, result in zip(chosen, results)])
    else:
        _report(chosen, results, details=details)
    if not results:
        raise click.exceptions.Exit(_CLAIM_FAILED)


def _described(theorem: Theorem) -> dict[str, Any]:
    fields = ("name", "title", "statement", "hypotheses", "source")
    return {"version": _FORMAT_VERSION} | {field: getattr(theorem, field) for field in fields}


def _outcome(result: Result) -> dict[str, Any]:
    fields = {field: getattr(result, field) for field in _OUTCOME_FIELDS}
    return fields | {"checks": [dataclasses.asdict(check) for check in result.checks]}


def _list(chosen: Sequence[Theorem], *, details: bool, as_json: bool) -> None:
    if as_json:
        print_json([_described(theorem) for theorem in chosen])
    elif details:
        for theorem in chosen:
            _print_statement(theorem)
    else:
        _print_table(["theorem", "claim"], ([theorem.name, theorem.title] for theorem in chosen))


def _report(chosen: Sequence[Theorem], results: Sequence[Result], *, details: bool) -> None:
    from geomattn.theorems.result import failure_line, sample_lines

    for theorem, result in zip(chosen, results):
        if details or not result.holds:
            _print_statement(theorem)
            _print_table(["check", "arithmetic", "covers", "result"], map(_check_row, result.checks))
            exceptions = [f"Left out: where {condition}" for condition in result.left_out]
            for line in (*exceptions, *sample_lines(result), *map(failure_line, result.failures)):
                console().print(line)
            click.echo()
    _print_table(
        ["theorem", "result", "evidence", "residual"],
        ([r.name, _word(r), r.evidence, _residual(r.residual)] for r in results),
    )
    held = sum(result.holds for result in results)
    counts = Counter(result.status for result in results if result.status != "proved")
    others = "".join(f" {status.capitalize()}: {count}." for status, count in sorted(counts.items()))
    click.echo(
        f"\n{held} of {len(results)} hold{'s' if held == 1 else ''}, with seed {results[0].seed}.{others}"
    )


def _check_row(check: Check) -> list[str]:
    outcome = (_residual(check.residual) or check.status) if check.holds else check.status.upper()
    return [check.claim, check.arithmetic, check.covers, outcome]


def _word(result: Result) -> str:
    return "holds" if result.holds else result.status.upper()


def _residual(residual: float | None) -> str:
    return "" if residual is None else f"{residual:.1e}"


def _print_statement(theorem: Theorem) -> None:
    out = console()
    out.print(f"{theorem.name}: {theorem.title}", style="bold")
    out.print(theorem.statement)
    for hypothesis in theorem.hypotheses:
        out.print(f"Hypothesis: {hypothesis}")
    out.print(f"Source: {theorem.source}\n")


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    rows = list(rows)
    aligned = table(headings, rows)
    for row, cells in zip(aligned.rows, rows):
        row.style = "bold red" if {"REFUTED", "UNDECIDED"} & set(cells) else None
    console().print(aligned)
