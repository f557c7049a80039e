"""What every analysis does with its result: print it, and write its files."""

import functools
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from isw._base.files import Kind, Output, as_path, check_folder, check_outputs, map_kind
from isw.cli.console import say
from isw.cli.map_options import with_options

if TYPE_CHECKING:
    from isw._base.results import Result
    from isw._base.types import FilePath


@dataclass(frozen=True)
class Outputs:
    json: str | None
    report: str | None
    tables: str | None
    figures: str | None
    details: bool
    inputs: list["FilePath | None"] = field(default_factory=list)
    failures: list[BaseException] = field(default_factory=list)
    """What went wrong in `deliver`. The first is raised once the command has written all that it can."""

    def check(
        self,
        inputs: Iterable["FilePath | None"] = (),
        *maps: "FilePath | None",
        others: Iterable[Output] = (),
    ) -> None:
        """Call before the work starts. `maps` and `others` are the command's further outputs."""
        own: list[Output] = [(self.json, Kind.JSON), (self.report, Kind.PAGE)]
        self.inputs.extend(inputs)
        for folder in {as_path(each).absolute() for each in (self.tables, self.figures) if each is not None}:
            check_folder(folder)
            own += [] if folder.exists() else [(folder, Kind.OTHER)]
        check_outputs([*own, *((path, map_kind(path)) for path in maps), *others], self.inputs)

    def deliver(self, result: "Result") -> None:
        """A closed pipe or one file that fails must not cost a long run its other files."""
        from isw.report.export import write_figures, write_tables
        from isw.report.page import write_report
        from isw.report.terminal import show

        command, written = reproducing_command(getattr(result, "seed", None)), []

        def write(path: str | None, writer: Callable[[str], object]) -> None:
            if path:
                with self.carrying_on():
                    writer(path)
                    written.append(path)

        write(self.json, result.save)
        with self.carrying_on():
            show(result, details=self.details)
        write(self.report, lambda path: write_report(result, path, command=command))
        write(self.tables, lambda path: write_tables(result, path, details=self.details, keep=self.inputs))
        write(self.figures, lambda path: write_figures(result, path))
        if written:
            with self.carrying_on():
                click.echo()
                say(f"Wrote {', '.join(dict.fromkeys(written))}.")

    @contextmanager
    def carrying_on(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:  # Rich exits when its pipe is closed.
            self.failures.append(error)


OUTPUT_OPTIONS: dict[str, dict[str, Any]] = {
    "report": {"metavar": "FILE.html", "help": "Write a self-contained page with plots."},
    "json": {"metavar": "FILE", "help": "Write the result as JSON."},
    "tables": {"metavar": "FOLDER", "help": "Write each table as ECSV and as LaTeX."},
    "figures": {"metavar": "FOLDER", "help": "Write each figure as PDF."},
    "details": {"is_flag": True, "help": "Add the rows that compare with the papers, and every assumption."},
}


def output_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --report, --json and the rest, and pass them to `command` as ``outputs``."""

    @functools.wraps(command)
    def with_outputs(**options: Any) -> None:
        outputs = Outputs(**{name: options.pop(name) for name in OUTPUT_OPTIONS})
        command(outputs=outputs, **options)
        if outputs.failures:
            raise outputs.failures[0]

    return with_options(
        with_outputs, [click.option(f"--{name}", **each) for name, each in OUTPUT_OPTIONS.items()]
    )


def reproducing_command(seed: int | None) -> str:
    """The command as it was typed, with the seed added if it was not."""
    words = sys.argv[1:]
    if seed is not None and not any(word.partition("=")[0] == "--seed" for word in words):
        words += ["--seed", str(seed)]
    return shlex.join(["isw", *words])
