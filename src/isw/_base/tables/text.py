"""The rows of a text table of any length. pyarrow parses plain blocks, and the rest go cell by cell."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np

from isw._base.errors import InputError
from isw._base.tables.cells import MISSING, Notation, decimal_marks, is_number, sexagesimal
from isw._base.tables.layout import Expected, Row, TextLayout, find_layout
from isw._base.tables.table import InputTable
from isw._base.types import Array
from isw._base.workers import in_threads

BLOCK_CHARACTERS = 1 << 20
BULK_CHARACTERS = 1 << 15
"""A shorter block of a catalogue is parsed in less time than pyarrow takes to load."""
_QUOTED_LINES = 100


def text_table(
    file: IO[str], head: list[str], source: str, size: int, expected: Expected, *, bulk: bool
) -> InputTable:
    """`head` has been read from `file` already. Unless in `bulk`, a gap is an error that names its line."""
    layout = find_layout(head, expected, source)
    first = "".join(head[layout.start :])
    first += "" if bulk else file.read()
    may_hold_commas = "," in first and (layout.dialect.separator != "," or '"' in first)
    notes: list[str] = []

    def blocks(indices: Sequence[int], workers: int) -> Iterator[list[Array]]:
        rows = layout.dialect.rows(first.split("\n")) if may_hold_commas and not bulk else layout.sample
        notation = _notation(list(rows), layout, indices, source, bulk=bulk)
        parser = _Parser(source, layout, indices, notation, bulk, notes)
        hidden = 0
        for columns, comments in in_threads(parser, _pieces(first, file, layout.start), workers):
            hidden += comments
            yield columns
        if hidden:
            notes.extend({f"{hidden:,} rows are commented out, and were skipped."} - set(notes))

    estimate = size * len(head) // max(1, len("".join(head))) if bulk else first.count("\n")
    remarks = "".join(head[: layout.start])
    return InputTable(
        source, layout.columns, estimate, blocks, remarks=remarks, commented=layout.commented, notes=notes
    )


def _pieces(text: str, file: IO[str], line: int) -> Iterator[tuple[str, int]]:
    """Whole rows at a time, and how many lines come before them."""
    while text := text + file.read(BLOCK_CHARACTERS) + file.readline():
        quotes = text.count('"') if '"' in text else 0
        more: list[str] = []
        while quotes % 2 and len(more) < _QUOTED_LINES:
            more.append(file.readline())
            quotes += more[-1].count('"')
        text += "".join(more)
        yield text, line
        text, line = "", line + _line_count(text.encode())


def _line_count(raw: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n")))


def _notation(
    rows: list[Row], layout: TextLayout, indices: Sequence[int], source: str, *, bulk: bool
) -> Notation:
    """A comma is a decimal mark or sets thousands apart, and the other cells must show which."""
    numeric = indices if bulk else [index for index, column in enumerate(layout.columns) if column.numeric]
    cells = [(row.start, cell) for row in rows for index in numeric for cell in row.cells[index : index + 1]]
    commas = [(line, cell) for line, cell in cells if "," in cell and is_number(cell)]
    if bulk or not commas:
        return Notation("," if commas else ".", thousands=not bulk)
    marks = decimal_marks(cell for _, cell in cells)
    if len(marks) != 1:
        line, cell = commas[0]
        raise InputError(
            f"{source}, line {layout.start + line + 1}: the comma in {cell!r} could mark decimals or "
            "thousands; save the table with one kind of decimal mark and no thousands separators"
        )
    return Notation(marks.pop(), thousands=True)


@dataclass(frozen=True)
class _Parser:
    source: str
    layout: TextLayout
    indices: Sequence[int]
    notation: Notation
    bulk: bool
    notes: list[str]

    def __call__(self, piece: tuple[str, int]) -> tuple[list[Array], int]:
        """The wanted columns, and how many rows are commented out."""
        text, before = piece
        dialect, hidden = self.layout.dialect, 0
        if any(mark in text for mark in "#%!\\`="):
            comment = re.compile(rf"\n{dialect.comment}(.*)")
            hidden = sum(self._is_whole(dialect.cells(line)) for line in comment.findall(f"\n{text}"))
            text = comment.sub("\n", f"\n{text}")[1:]
        columns = self._by_arrow(text) if len(text) > BULK_CHARACTERS * (1 if self.bulk else 16) else None
        if columns and not self.bulk and not np.isfinite(columns).all():
            columns = None
        return columns or self._by_cell(text.split("\n"), before), hidden

    def _by_arrow(self, text: str) -> list[Array] | None:
        """None if the block has anything but plain numbers and gaps in rows of one length."""
        import pyarrow
        from pyarrow import csv

        raw, separator = text.encode(), self.layout.dialect.separator
        if separator == " ":
            raw = _single_spaced(raw)
        width = max(len(self.layout.columns), *(index + 1 for index in self.indices))
        names, wanted = [str(index) for index in range(width)], [str(index) for index in self.indices]
        try:
            table = csv.read_csv(
                pyarrow.BufferReader(raw),
                csv.ReadOptions(use_threads=False, block_size=len(raw) + 1, column_names=names),
                csv.ParseOptions(delimiter=separator),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pyarrow.float64()),
                    null_values=list(MISSING),
                    decimal_point=self.notation.mark,
                    include_columns=wanted,
                ),
            )
        except pyarrow.ArrowInvalid:
            return None
        # A stray quote joins rows, and a row of bare separators is not a row with gaps.
        if '"' in text and table.num_rows < _filled_lines(raw):
            return None
        if table[0].null_count and re.search(rf"\n[{separator} ]+\n", f"\n{text}\n"):
            return None
        return arrow_numbers(table.combine_chunks().to_batches()[0]) if table.num_rows else None

    def _by_cell(self, lines: list[str], before: int) -> list[Array]:
        columns = self.layout.columns
        heading = [column.name for column in columns]
        least = 1 + max(*self.indices, *(index for index, column in enumerate(columns) if column.numeric), 0)
        rows = []
        for row in self.layout.dialect.rows(lines, len(columns)):
            where = before + row.start + 1
            if len(row.cells) != len(columns) and not self._ends_in_text(row.cells, least):
                raise InputError(
                    f"{self.source}, line {where}: expected {len(columns)} values, found {len(row.cells)}"
                )
            if row.end > row.start + 1 and self._swallows_rows(lines[row.start : row.end]):
                raise InputError(f"{self.source}, line {where}: a quote is opened and not closed")
            if row.cells[0].lower() in ("total", "totals", "sum"):
                self._note(f"Line {where} holds totals, and was skipped.")
            # Files that were joined end to end repeat their heading.
            elif row.cells != heading:
                rows.append(row)
        return [self._numbers(rows, index, before) for index in self.indices]

    def _ends_in_text(self, cells: list[str], least: int) -> bool:
        """Remarks after the last number may be left out, or run to several words."""
        columns = self.layout.columns
        has_remarks = any(column.name for column in columns[least:]) or not any(
            column.name for column in columns
        )
        return len(cells) >= least and not any(map(is_number if has_remarks else bool, cells[least:]))

    def _swallows_rows(self, lines: list[str]) -> bool:
        unquoted = (self.layout.dialect.cells(line.replace('"', "x")) for line in lines)
        return sum(map(self._is_whole, unquoted)) > 1

    def _is_whole(self, cells: list[str]) -> bool:
        return len(cells) == len(self.layout.columns) and all(is_number(cells[i]) for i in self.indices)

    def _numbers(self, rows: list[Row], index: int, before: int) -> Array:
        cells, is_angle = [row.cells[index] for row in rows], self.bulk and index in self.layout.angles
        if self.notation.mark == "." and not is_angle and "_" not in "".join(cells):
            with suppress(ValueError):
                plain = np.array(list(map(float, cells)))
                if self.bulk or np.isfinite(plain).all():
                    return plain
        name = self.layout.columns[index].name or f"column {index}"
        if grouped := next(filter(self.notation.is_grouped, cells), None):
            self._note(
                f"{name} has thousands separators: {grouped} was read as {self.notation.number(grouped):g}."
            )
        convert = partial(self._number, sexagesimal if is_angle else self.notation.number, name)
        return np.array(
            [convert(cell, before + row.start + 1) for cell, row in zip(cells, rows, strict=True)]
        )

    def _note(self, note: str) -> None:
        self.notes.extend({note} - set(self.notes))

    def _number(self, convert: Callable[[str], float], name: str, cell: str, line: int) -> float:
        with suppress(ValueError):
            value = convert(cell)
            if self.bulk or np.isfinite(value):
                return value
        remedy = "Correct it or remove the row"
        if is_number(cell) and re.search("[.,]", cell):
            remedy = "Use one kind of decimal mark and no thousands separators"
        raise InputError(
            f"{self.source}, line {line}: {cell[:40]!r} under {name} is not a plain number. {remedy}"
        )


def _filled_lines(raw: bytes) -> int:
    ends = np.frombuffer(raw + b"\n", np.uint8) == ord("\n")
    return int(np.count_nonzero(ends[1:] > ends[:-1]))


def _single_spaced(raw: bytes) -> bytes:
    """One space between cells and none around them, since pyarrow takes each space for a separator."""
    codes = np.frombuffer(b"\n%b\n" % raw.replace(b"\t", b" "), np.uint8)
    trailing = (codes[:-1] == ord(" ")) & (codes[1:] <= ord(" "))
    if trailing.any():
        codes = codes.take(np.flatnonzero(~trailing))
    leading = (codes[1:] == ord(" ")) & (codes[:-1] == ord("\n"))
    return (codes[1:][~leading] if leading.any() else codes).tobytes()


def arrow_numbers(batch: Any) -> list[Array]:
    """A pyarrow batch of doubles, with NaN for nulls. A column's own conversion would import pandas."""
    return list(np.asarray(batch.to_tensor(null_to_nan=True, row_major=False)).T)
