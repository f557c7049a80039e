"""The entry point: finds the subcommand, shows its progress and turns errors into one line."""

import atexit
import gc
import importlib
import io
import sys
import warnings
from collections import Counter
from contextlib import suppress

import click

from isw._base.errors import InputError, IswError, printable
from isw._base.progress import shown_by
from isw._base.version import VERSION
from isw.cli.console import progress_bar, warning_line
from isw.cli.help import GroupedHelp

# Each is a module of this package with a click command named `command`. They import NumPy only when run.
COMMANDS = ("campaign", "demo", "detect", "fit", "forecast", "info", "inpaint", "multipoles", "stack")


class _Commands(click.Group):
    def resolve_command(
        self, context: click.Context, words: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(context, words)
        if command:
            _refuse_repeats(command, click.Context(command, context, name), rest)
        return name, command, rest


def _refuse_repeats(command: click.Command, context: click.Context, words: list[str]) -> None:
    """Click would keep only the last value of an option that takes one."""
    typed: list[click.Parameter] = []
    with suppress(click.UsageError):  # The command's own parsing reports these.
        *_, typed = command.make_parser(context).parse_args(list(words))
    for option, times in Counter(typed).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            several = option.name in ("galaxies", "catalogue")
            advice = (
                "For several tracers, put [[tracer]] tables in a --config file" if several else "Give it once"
            )
            raise click.UsageError(
                f"{option.opts[0]} is given {times} times, but takes one value. {advice}", context
            )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(VERSION, prog_name="isw")
def isw() -> None:
    """Detect the ISW effect and study the lowest CMB multipoles in masked maps."""


for name in COMMANDS:
    isw.add_command(GroupedHelp.of(importlib.import_module(f"isw.cli.{name}").command, name))


def _choose_vector_path() -> None:
    try:
        importlib.import_module("isw._core.cpu")
    except ValueError as error:  # ISW_VECTOR_PATH names one that cannot run here.
        raise InputError(str(error)) from error


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Reports hold λ and µ, which an ASCII locale or a Windows code page cannot encode.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = warning_line
    # Python's last searches for garbage, among all that the libraries define, take a tenth of a second.
    atexit.register(gc.freeze)
    try:
        _choose_vector_path()
        with shown_by(progress_bar):
            isw(prog_name="isw")
    except (IswError, OSError, MemoryError) as error:
        sys.exit(f"Error: {printable(str(error)) or 'out of memory'}")
