"""What every analysis does with its result: print it, and write --json and --report."""

import functools
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from isw._base.files import Kind, Output, check_outputs, map_kind

if TYPE_CHECKING:
    from isw._base.results import Result
    from isw._base.types import FilePath


@dataclass(frozen=True)
class Outputs:
    json: str | None
    report: str | None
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
        check_outputs([*own, *((path, map_kind(path)) for path in maps), *others], inputs)

    def deliver(self, result: "Result") -> None:
        """A closed pipe or one file that fails must not cost a long run its other files."""
        from isw.report.page import write_report
        from isw.report.terminal import show

        if self.json:
            with self.carrying_on():
                result.save(self.json)
        with self.carrying_on():
            show(result)
        if self.report:
            with self.carrying_on():
                write_report(result, self.report, command=reproducing_command(getattr(result, "seed", None)))

    @contextmanager
    def carrying_on(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:  # Rich exits when its pipe is closed.
            self.failures.append(error)


def output_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --json and --report, and pass them to `command` as ``outputs``."""

    @functools.wraps(command)
    def with_outputs(json: str | None, report: str | None, **options: Any) -> None:
        outputs = Outputs(json, report)
        command(outputs=outputs, **options)
        if outputs.failures:
            raise outputs.failures[0]

    as_json = click.option("--json", metavar="FILE", help="Write the result as JSON.")
    as_page = click.option("--report", metavar="FILE.html", help="Write a self-contained page with plots.")
    return as_json(as_page(with_outputs))


def reproducing_command(seed: int | None) -> str:
    """The command as it was typed, with the seed added if it was not."""
    words = sys.argv[1:]
    if seed is not None and not any(word.partition("=")[0] == "--seed" for word in words):
        words += ["--seed", str(seed)]
    return shlex.join(["isw", *words])
