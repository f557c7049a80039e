"""A result's tables as data and as LaTeX, and its figures as PDF."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isw._base.errors import InputError
from isw._base.files import Kind, as_path, atomic_output, check_folder, check_outputs
from isw._base.results import Result
from isw._base.types import FilePath
from isw._base.version import VERSION
from isw.report.content import Cell, Report, Table, distinct, file_names, report_of
from isw.report.latex import table_as_latex

if TYPE_CHECKING:
    import astropy.table


def write_tables(
    result: Result, folder: FilePath, *, details: bool = False, keep: Iterable[FilePath | None] = ()
) -> list[Path]:
    """Write each of a result's tables twice: its numbers as NAME.ecsv, and as LaTeX in NAME.tex.

    Parameters
    ----------
    result : any result, such as a `Detection`, `Fit` or `Forecast`
    folder : path
        It is made if need be. Tables that isw wrote there under these names are replaced.
    details : bool
        Add what ``isw.show(result, details=True)`` adds.
    keep : paths
        Files that must not be replaced, such as the run's inputs.

    Returns
    -------
    list of Path
        The files written.

    Examples
    --------
    >>> import isw, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in isw.write_tables(isw.forecast("2mass", lmax=10), folder)][:2]
    ['summary.ecsv', 'summary.tex']
    """
    tables, texts = astropy_tables(result, details), latex_tables(result, details)
    paths = _paths(folder, tables, {".ecsv": Kind.TABLE, ".tex": Kind.LATEX}, keep)
    for path in paths:
        with atomic_output(path) as scratch:
            if path.suffix == ".tex":
                scratch.write_text(texts[path.stem], encoding="ascii")
            else:
                with scratch.open("w", encoding="utf-8", errors="replace", newline="") as file:
                    tables[path.stem].write(file, format="ascii.ecsv")
    return paths


def write_figures(result: Result, folder: FilePath) -> list[Path]:
    """Write each figure of a result's report as NAME.pdf, in your own matplotlib style.

    Parameters
    ----------
    result : any result, such as a `Detection`, `Fit` or `Forecast`
    folder : path
        It is made if need be. PDF files of the same names are replaced.

    Returns
    -------
    list of Path
        The files written. Lines and text are vectors, and maps are images at 300 dots an inch.

    Examples
    --------
    >>> import isw, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in isw.write_figures(isw.forecast("2mass", lmax=10), folder)]
    ['signal_to_noise.pdf']
    """
    from isw.report.figures import drawing, figures_of

    report_of(result)  # Refuses what is not a result.
    # Journals refuse Type 3 fonts, and TeX would run a tracer's name as code.
    with drawing({"pdf.fonttype": 42, "text.usetex": False}):
        figures = list(figures_of(result))
        paths = _paths(folder, file_names(each.title for each in figures), {".pdf": Kind.PDF})
        for path, (title, figure, caption) in zip(paths, figures, strict=True):
            about = {"Title": title, "Subject": caption, "Creator": f"isw {VERSION}", "CreationDate": None}
            with atomic_output(path) as scratch:
                figure.savefig(scratch, format="pdf", dpi=300, metadata=about)
    return paths


def astropy_tables(result: Result, details: bool) -> "dict[str, astropy.table.Table]":
    import astropy.table

    report = report_of(result, details)

    def converted(table: Table) -> astropy.table.Table:
        names, columns = [], []
        for heading, *cells in zip(table.columns or table.header, *table.rows, strict=True):
            for part, values in _parts(cells).items():
                names.append(f"{heading.strip() or 'Name'} {part}".strip())
                missing = [value is None for value in values]
                filler = type(next((value for value in values if value is not None), 0.0))()
                filled = [filler if value is None else value for value in values]
                columns.append(astropy.table.MaskedColumn(filled, mask=missing) if any(missing) else filled)
        about = {"title": str(table.title or report.title), "notes": [str(note) for note in table.notes]}
        return astropy.table.Table(
            columns, names=distinct(names, " "), meta=about | {"verdict": report.verdict}
        )

    return {name: converted(table) for name, table in _by_name(report).items()}


def latex_tables(result: Result, details: bool) -> dict[str, str]:
    report = report_of(result, details)
    return {
        name: table_as_latex(table, name, table.title or report.title)
        for name, table in _by_name(report).items()
    }


def _by_name(report: Report) -> dict[str, Table]:
    return dict(
        zip(file_names(each.name or each.title for each in report.tables), report.tables, strict=True)
    )


def _parts(cells: Sequence[str]) -> dict[str, list[Any]]:
    """A printed column's values, errors and so on. Words among numbers become a column of their own."""
    if not any(isinstance(cell, Cell) for cell in cells):
        return {"": [cell.strip() for cell in cells]}
    rows: list[Mapping[str, Any]] = [
        cell.numbers if isinstance(cell, Cell) else {"text": cell.strip() or None} for cell in cells
    ]
    parts = dict.fromkeys(part for row in rows for part, value in row.items() if value is not None)
    return {part: [row.get(part) for row in rows] for part in sorted(parts, key=bool) or [""]}


def _paths(
    folder: FilePath, names: Iterable[str], kinds: dict[str, Kind], keep: Iterable[FilePath | None] = ()
) -> list[Path]:
    """The files to write, all checked before the first is written."""
    check_folder(folder)
    try:
        as_path(folder).mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}") from error
    outputs = [(as_path(folder) / f"{name}{end}", kind) for name in names for end, kind in kinds.items()]
    check_outputs(outputs, keep)
    return [path for path, _ in outputs]
