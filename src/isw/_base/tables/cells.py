"""Numbers as people write them in the cells of a table."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from isw._base.errors import InputError
from isw._base.tables.table import SEXAGESIMAL
from isw._base.types import Array

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
_WORDS = ("NaN", "NA", "N/A", "NULL", "None", "<NA>", r"\N")
_SPELLINGS = [form(word) for word in _WORDS for form in (str, str.lower, str.upper)]
MISSING = frozenset(["", "-", "--", "---", "...", "?", *SPREADSHEET_ERRORS, *_SPELLINGS])

_NUMBER = re.compile(r"[+\-−]?((\d+([.,'\xa0\u202f\u2009]\d+)*\.?|[.,]\d+)([ed][+\-−]?\d+)?|inf|nan)", re.I)
_GROUPED = {
    mark: re.compile(rf"[+\-−]?[1-9]\d{{0,2}}([{other}' \xa0\u202f\u2009]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_ANGLE = re.compile(
    r"([+\-−]?)\s*(\d{1,3})([:hd°\s])\s*([0-5]?\d(?:\.\d*)?)"
    r"(?:[:m'′\s]\s*((?:[0-5]?\d|60)(?:\.\d*)?)[s\"″]?|[m'′])?"
)
_AS_PYTHON = {".": str.maketrans("−dD_", "-ee?"), ",": str.maketrans("−dD_,.", "-ee?.?")}


def is_number(cell: str) -> bool:
    """In any notation."""
    return bool(_NUMBER.fullmatch(cell))


def angle_notation(cell: str) -> str:
    """The unit that a cell such as 12:30:45 or 12h30m45s implies, or nothing if it is not of that form."""
    found = _ANGLE.fullmatch(cell)
    return {"h": "hour", "d": "deg", "°": "deg"}.get(found[3], SEXAGESIMAL) if found else ""


def angle_unit(cells: Sequence[str]) -> str:
    """The `angle_notation` of most of a column's cells."""
    units = Counter(angle_notation(cell) for cell in cells if cell not in MISSING)
    return max(units, key=lambda unit: (units[unit], not unit), default="")


def sexagesimal(cell: str) -> float:
    if cell in MISSING:
        return math.nan
    found = _ANGLE.fullmatch(cell)
    if not found:
        raise ValueError(cell)
    value = int(found[2]) + float(found[4]) / 60 + float(found[5] or 0) / 3600
    return value if found[1] in "+" else -value


@dataclass(frozen=True)
class Notation:
    """The decimal mark, and whether thousands may be set apart."""

    mark: str = "."
    thousands: bool = False

    def number(self, cell: str) -> float:
        """NaN for a gap. ValueError for anything else that is not a number."""
        if cell in MISSING:
            return math.nan
        if self.is_grouped(cell):
            cell = re.sub(rf"[^\d+\-−{self.mark}]", "", cell)
        return float(cell.translate(_AS_PYTHON[self.mark]))

    def is_grouped(self, cell: str) -> bool:
        return self.thousands and bool(_GROUPED[self.mark].fullmatch(cell))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell shows beyond doubt: 0,5 does, and 1,234 does not."""
    marks = set()
    for cell in filter(is_number, cells):
        for mark, other in (".,", ",."):
            if mark in cell and not _GROUPED[other].fullmatch(cell):
                marks.add(mark)
    return marks


def text_numbers(cells: Sequence[str], column: str) -> Array:
    """A column of numbers or angles that a file stores as text."""
    convert = sexagesimal if angle_unit(cells[:50]) else Notation().number
    try:
        return np.array(list(map(convert, cells)), float)
    except ValueError as error:
        raise InputError(f"column {column} holds text that is not a number: {error}") from error
