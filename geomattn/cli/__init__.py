"""The ``geomattn`` command. Each subcommand is imported only when it runs, so help is instant."""

from __future__ import annotations

import importlib
import io
import os
import sys
import warnings
from typing import Any

import click

from geomattn.cli.terminal import printable
from geomattn.errors import GeomattnError, suggestion

__all__ = ["main"]

# Each name is a module of `commands` that defines `command`.
_COMMANDS = {
    "curvature": "Prove a map flat or curved, and print its curvature.",
    "prove": "Prove or refute an inequality on a region.",
    "bounds": "Enclose the least and greatest curvature on a region.",
    "derive": "Write a derivation as LaTeX, Markdown or PDF.",
    "verify": "Check the theorems by computing them.",
    "plot": "Draw the curvature of a map.",
    "scan": "Measure the curvature of a trained model's heads.",
    "profile": "Summarise each head's curvature over a corpus.",
    "experiment": "Run an experiment and report what came out.",
}
_BAD_INPUT = 2
# What a shell reports for a program that these signals ended. Status 1 is kept for a claim that failed.
_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _LazyGroup(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # Escape what the stream cannot encode, as Python does on standard error.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            return importlib.import_module(f"{__name__}.commands.{cmd_name}").command
        if ctx.resilient_parsing or cmd_name.startswith("-"):
            return None
        ctx.fail(f"No such command {cmd_name!r}. {suggestion(cmd_name, _COMMANDS)}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: _complain("Warning", message)
                return super().invoke(ctx)
        except GeomattnError as error:
            _complain("Error", error)
            ctx.exit(_BAD_INPUT)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            ctx.exit(_BROKEN_PIPE)


def _complain(kind: str, message: object) -> None:
    click.echo(f"{kind}: {printable(str(message))}", err=True)


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the closed pipe again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="geomattn", prog_name="geomattn")
def main() -> None:
    """The geometry of attention: is a map flat, and how curved is it?

    Exit status: 0 done, 1 a claim failed, 2 bad input.
    """
