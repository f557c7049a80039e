"""A report as terminal text."""

import textwrap

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from isw._base.errors import printable
from isw._base.results import Result
from isw.report.content import Report, Table, report_of

WIDEST_PROSE = 100
MOST_ASSUMPTIONS = 20
"""More than these would push the verdict off the screen, so they come on request."""


def show(result: Result, *, details: bool = False) -> None:
    """Print a result's verdict, tables and assumptions, as its command does.

    Parameters
    ----------
    result : any result, such as a `Detection`, `Anomalies`, `Campaign` or `Forecast`
        Control characters in its names are shown as escapes.
    details : bool
        Add the rows that serve to compare with the papers, such as the σ scale of Dupé et al. (2011), and
        list the assumptions even if there are more than 20.

    Returns
    -------
    None

    Examples
    --------
    >>> import isw
    >>> isw.show(isw.forecast("2mass", lmax=10))  # doctest: +ELLIPSIS
    ISW forecast for ℓ = 2–10
    <BLANKLINE>
    This survey cannot detect the ISW effect...
    """
    report = report_of(result, details)
    console = Console(markup=False, emoji=False, highlight=False)
    prose = min(console.width, WIDEST_PROSE) if console.is_terminal else WIDEST_PROSE
    # Tables keep their natural width: a wrapped or shortened number would be misread.
    console.width = 10_000
    console.print(printable(report.title))
    for text in filter(None, (report.verdict, report.quote)):
        console.print(f"\n{_paragraph(text, prose)}", style="bold")
    for table in report.tables:
        console.print()
        if table.title:
            console.print(printable(table.title), style="bold")
        console.print(_grid(table))
        for note in table.notes:
            console.print(_paragraph(note, prose), style="dim")
    left_out = [] if details or _size(report) == _size(report_of(result)) else ["further rows and notes"]
    if len(report.assumptions) > MOST_ASSUMPTIONS and not details:
        left_out.append(f"the {len(report.assumptions)} assumptions")
        if (seed := getattr(result, "seed", None)) is not None:
            console.print(f"\nThe seed is {seed}.")
    elif report.assumptions:
        console.print("\nAssumed:")
        for assumption in report.assumptions:
            console.print(_paragraph(assumption, prose, bullet="- "))
    if left_out:
        hint = f"--details (details=True) shows {', and '.join(left_out)}."
        console.print(f"\n{_paragraph(hint, prose)}", style="dim")


def _size(report: Report) -> int:
    return sum(len(table.header) * len(table.rows) + len(table.notes) for table in report.tables)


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
