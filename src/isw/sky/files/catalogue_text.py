"""Text catalogues of any length: CSV and its relatives, as spreadsheets and archives save them."""

import csv
import gzip
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array
from isw._core.text import parse_rows
from isw.sky.files.catalogue_columns import names_positions

BLOCK_CHARACTERS = 1 << 20
HEADER_LINES = 2000

_SEPARATORS = (";", "\t", "|", ",", " ")
_MISSING = {"", "--", "na", "n/a", "#n/a", "null", "none"}
_SWAP_MARKS = str.maketrans(",.", ".,")


@contextmanager
def open_text(path: Path, positions: Sequence[str] | None) -> Iterator["TextCatalogue"]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            yield TextCatalogue(file, path, positions)
    except (EOFError, gzip.BadGzipFile, zlib.error, csv.Error) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from error


class TextCatalogue:
    """The header is the last line above the data that names the positions. Anything above it is skipped."""

    def __init__(self, file: IO[str], path: Path, positions: Sequence[str] | None) -> None:
        self._file, self._path = file, path
        self._line, self._separator, self.names, self._first = _find_header(file, path, positions)
        self.estimated_rows = path.stat().st_size * len(self._first) // max(1, len("".join(self._first)))

    def blocks(self, columns: Sequence[int]) -> Iterator[list[Array]]:
        """The first two of `columns` are the positions, which show the decimal mark."""
        sample = [_cells(line, self._separator) for line in self._first[:200]]
        commas = any(
            "," in row[index] for row in sample if len(row) == len(self.names) for index in columns[:2]
        )
        slots = np.full(len(self.names), -1, np.intp)
        slots[list(columns)] = range(len(columns))
        text, before = "".join(self._first) + self._file.readline(), self._line
        while text:
            raw = f"{text}\n".encode()
            lines = int(np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n")))
            values = np.empty((len(columns), lines))
            marks = ord(self._separator), ord("," if commas else ".")
            rows = parse_rows(raw, *marks, slots, values)
            yield list(values[:, :rows]) if rows >= 0 else self._parse_by_cell(text, columns, commas, before)
            before += lines - 1
            text = self._file.read(BLOCK_CHARACTERS) + self._file.readline()

    def _parse_by_cell(self, text: str, columns: Sequence[int], commas: bool, before: int) -> list[Array]:
        """For blocks with comments or words for missing values, and to name the line of an error."""
        rows = []
        for number, line in enumerate(text.split("\n"), before + 1):
            cells = _cells(line, self._separator)
            if not any(cells) or line.lstrip().startswith("#"):
                continue
            if len(cells) < len(self.names) - self.names.count("") or any(cells[len(self.names) :]):
                raise InputError(
                    f"{self._path}, line {number}: expected {len(self.names)} values, found {len(cells)}"
                )
            cells += [""] * (len(self.names) - len(cells))
            rows.append([self._number(cells[index], commas, number, index) for index in columns])
        return list(np.array(rows, float).reshape(-1, len(columns)).T)

    def _number(self, cell: str, commas: bool, line: int, column: int) -> float:
        if cell.lower() in _MISSING:
            return math.nan
        try:
            return float((cell.translate(_SWAP_MARKS) if commas else cell).replace("−", "-"))
        except ValueError:
            raise InputError(
                f"{self._path}, line {line}: {cell[:40]!r} under {self.names[column]} is not a plain number. "
                "Use decimal degrees, one kind of decimal mark and no thousands separators"
            ) from None


def _find_header(
    file: IO[str], path: Path, positions: Sequence[str] | None
) -> tuple[int, str, list[str], list[str]]:
    """The header's line number, separator and names, and the lines already read beyond it."""
    lines = list(islice(file, HEADER_LINES))
    if any("\0" in line for line in lines[:2]):
        raise InputError(f"{path} is binary or UTF-16; use .fits, .parquet, or text in UTF-8")
    found = None
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            bare = line.lstrip("#% ")
            # Between spaces, a unit in brackets belongs to the name before it.
            names = _cells(re.sub(r"\s+(?=[\[(])", "", bare) if separator == " " else bare, separator)
            if names_positions(names, positions):
                found = number, separator, names, lines[number:]
                break
        else:
            if found and re.match(r"[^#].*\d", line):
                break
    if found is None:
        wanted = " and ".join(positions) if positions else "RA and Dec, or l and b"
        raise InputError(
            f"{path} has no header line with the columns {wanted}; "
            "add one, or name its positions with positions= (--catalogue-positions)"
        )
    return found


def _cells(line: str, separator: str) -> list[str]:
    text = " ".join(line.split()) if separator == " " else line.rstrip("\n")
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
