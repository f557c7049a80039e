"""What a report says, apart from how it is shown.

Each package has a module of its name here, whose ``describe_KIND(result)`` gives a `Report`.
It writes each number as a `Cell`, and marks as a `Detail` what few readers need. The terminal, the page,
astropy's tables and LaTeX all follow from that.
"""

import importlib
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from isw._base.errors import InputError
from isw._base.results import Result

LONGEST_NAME = 60


class Cell(str):
    """Rounded text, with the numbers behind it. Each of `others`, such as ``error=``, gets its own column."""

    numbers: dict[str, float | None]

    def __new__(cls, text: str, value: float | None = None, **others: float | None) -> Self:
        cell = super().__new__(cls, text)
        cell.numbers = {"": value} | others
        return cell

    def reworded(self, text: str, **more: float | None) -> "Cell":
        cell = Cell(text)
        cell.numbers = self.numbers | more
        return cell


class Detail(str):
    """Shown only on request. As a title, a heading or a first cell, it hides its table, column or row."""


class Misleading(Detail):
    """A detail that is not valid for this result, and so is kept off its page as well."""


def number(value: float | None, form: str = "") -> Cell:
    """`value` in this format, or an empty cell."""
    return Cell("" if value is None else format(value, form), value)


def rounded(value: float, error: float) -> Cell:
    """To the error's second digit."""
    place = math.floor(math.log10(error)) - 1 if 0 < error < math.inf else -3
    if place >= -5 or not math.isfinite(value):
        return number(value, f"z.{max(-place, 0)}f")
    return number(value, f".{max(math.floor(math.log10(abs(value) or error)) - place, 0)}e")


def with_error(value: float, error: float) -> Cell:
    return Cell(f"{rounded(value, error)} ± {rounded(error, error)}", value, error=error)


def span(first: int, last: int) -> Cell:
    return Cell(f"{first} to {last}", first=first, last=last)


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    name: str = ""
    """Its key and its files' name, where the title would make a poor one."""
    columns: Sequence[str] = ()
    """The columns' names as data, where the headings repeat."""


@dataclass(frozen=True)
class Report:
    """Plain text throughout: each renderer does its own escaping."""

    title: str
    verdict: str
    tables: Sequence[Table]
    assumptions: Sequence[str] = ()
    quote: str = ""
    """Which number to quote, where the tables offer several."""


def report_of(result: Result, details: bool = True, *, misleading: bool = True) -> Report:
    if not isinstance(result, Result):
        advice = "give one of its items" if isinstance(result, list) else "give a result, such as a Detection"
        raise InputError(f"result is a {type(result).__name__}; {advice}")
    package = next(each for each in type(result).__mro__ if "kind" in vars(each)).__module__.split(".")[1]
    report = getattr(importlib.import_module(f"isw.report.{package}"), f"describe_{result.kind}")(result)
    # A check that failed leads the verdict of every kind, and is not listed as a mere assumption.
    doubts = getattr(result, "doubts", ())
    verdict = " ".join([*(doubt for doubt in doubts if doubt not in report.verdict), report.verdict])
    hidden = Detail if not details else None if misleading else Misleading
    tables = [_without(table, hidden) if hidden else table for table in report.tables]
    return replace(
        report,
        verdict=verdict,
        tables=[table for table in tables if table.rows],
        assumptions=[line for line in report.assumptions if line not in verdict],
    )


def _without(table: Table, hidden: type[Detail]) -> Table:
    def shown(cells: Sequence[str]) -> list[str]:
        return [cell for cell, name in zip(cells, table.header, strict=False) if not isinstance(name, hidden)]

    rows = [] if isinstance(table.title, hidden) else table.rows
    return replace(
        table,
        header=shown(table.header),
        columns=shown(table.columns),
        rows=[shown(row) for row in rows if not isinstance(row[0], hidden)],
        notes=[note for note in table.notes if not isinstance(note, hidden)],
    )


def file_names(titles: Iterable[str]) -> list[str]:
    """Distinct names that are safe in a path and a LaTeX label, whatever a user called a tracer."""
    words = ("_".join(re.findall("[a-z0-9]+", title.lower().replace("'", ""))) for title in titles)
    return distinct((name[:LONGEST_NAME] or "summary" for name in words), "_")


def distinct(names: Iterable[str], separator: str) -> list[str]:
    """The names, with a number after each repeat."""
    taken: dict[str, None] = {}
    for name in names:
        chosen, count = name, 1
        while chosen in taken:
            count += 1
            chosen = f"{name}{separator}{count}"
        taken[chosen] = None
    return list(taken)
