"""A report as terminal text."""

import textwrap

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from isw._base.errors import printable
from isw._base.results import Result
from isw.report.content import Report, Table, report_of

WIDEST_PROSE = 100


def show(result: Result) -> None:
    """Print a result's tables, verdict and assumptions, as its command does.

    Parameters
    ----------
    result : any result, such as a `Detection`, `Anomalies`, `Campaign` or `Forecast`
        Control characters in its names are shown as escapes.

    Examples
    --------
    >>> import isw
    >>> isw.show(isw.forecast("2mass", lmax=10))  # doctest: +ELLIPSIS
    Forecast...
    """
    print_report(report_of(result))


def print_report(report: Report) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    prose = min(console.width, WIDEST_PROSE) if console.is_terminal else WIDEST_PROSE
    # Tables keep their natural width: a wrapped or shortened number would be misread.
    console.width = 10_000
    console.print(printable(report.title), style="bold")
    for table in report.tables:
        console.print()
        if table.title:
            console.print(printable(table.title), style="bold")
        console.print(_grid(table))
        for note in table.notes:
            console.print(_paragraph(note, prose), style="dim")
    console.print()
    console.print(_paragraph(report.verdict, prose), style="bold")
    if report.assumptions:
        console.print("\nAssumed:")
        for assumption in report.assumptions:
            console.print(_paragraph(assumption, prose, bullet="- "))


def _paragraph(text: str, width: int, bullet: str = "") -> str:
    return textwrap.fill(
        printable(text),
        width,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
        break_long_words=False,
    )


def _grid(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(table.header):
        grid.add_column(printable(name), justify="right" if position else "left")
    for row in table.rows:
        grid.add_row(*map(printable, row))
    return grid
