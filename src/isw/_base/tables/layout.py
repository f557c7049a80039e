"""How a text table is laid out: its separator, its heading and the line on which its rows start."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import IO, NamedTuple, TypeAlias

from isw._base.errors import InputError
from isw._base.limits import MAX_TABLE_LINE
from isw._base.tables.cells import MISSING, SPREADSHEET_ERRORS, angle_notation, angle_unit, is_number
from isw._base.tables.table import BRACKETED, Column

Expected: TypeAlias = Callable[[str], bool]
"""Whether a word is a heading that the caller knows. It tells the heading from titles and comments."""

_SEPARATORS = ";\t|, "
_SAMPLED_ROWS = 50
_LONGEST_NAME = 200
_HEAD_CHARACTERS = 1 << 20
# A spreadsheet's error values also start with #, and must not hide their rows.
_HASH = "#(?!" + "|".join(re.escape(word[1:]) for word in SPREADSHEET_ERRORS) + ")"
_COMMENT_MARK = rf"{_HASH}|[%!]|\\(?!N\b)|```|==="
_IDENTIFIER = r"#\d+[;\t|, ]"


class Row(NamedTuple):
    """Lines `start` to `end` - 1, counted from 0. Only a quoted line break makes that more than one."""

    start: int
    end: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    """A space stands for any run of spaces and tabs."""
    identifiers: bool = False
    """Whether #12 at the start of a line names its row, and is not a comment."""

    @property
    def comment(self) -> str:
        """A regular expression for the start of a comment line."""
        return rf"[ \t]*(?!{_IDENTIFIER if self.identifiers else '(?!)'})(?:{_COMMENT_MARK})"

    def cells(self, line: str) -> list[str]:
        return next((row.cells for row in self._split([line], [0])), [])

    def rows(self, lines: Sequence[str], width: int = 1) -> Iterator[Row]:
        """The rows that are not comments or empty. A comment after `width` cells is cut off."""
        comment = re.compile(self.comment)
        places = [place for place, line in enumerate(lines) if not comment.match(line)]
        for row in self._split((lines[place] for place in places), places):
            if "#" in lines[row.end - 1]:
                row = row._replace(cells=_without_comment(row.cells, width))
            if any(row.cells):
                yield row

    def _split(self, lines: Iterable[str], places: Sequence[int]) -> Iterator[Row]:
        if self.separator == " ":
            lines = (" ".join(filter(None, line.rstrip().replace("\t", " ").split(" "))) for line in lines)
        reader, start = csv.reader(lines, delimiter=self.separator, skipinitialspace=True), 0
        for cells in reader:
            yield Row(places[start], places[reader.line_num - 1] + 1, [cell.strip() for cell in cells])
            start = reader.line_num


def _without_comment(cells: list[str], width: int) -> list[str]:
    """A # starts a comment after a number, or in a cell of its own unless that is like #12."""
    for index, cell in enumerate(cells):
        if index >= width - 1 and (found := re.search(rf"{_HASH}(\d?)", cell)):
            before = cell[: found.start()].strip()
            if before and (_is_value(before.strip('"')) or before in MISSING):
                return [*cells[:index], before]
            if not before and index >= width and (width > 1 or not found[1]):
                return cells[:index]
    return cells


class TextLayout(NamedTuple):
    dialect: Dialect
    columns: list[Column]
    start: int
    """The first line of data, counted from 0."""
    sample: list[Row]
    angles: frozenset[int]
    """The columns that are written as 12:30:45."""
    commented: bool


class _Heading(NamedTuple):
    """In order of merit: the most known names, then not a comment, then nearest to the rows,
    then split as the rows are.
    """

    known: int
    uncommented: bool
    line: int
    like_rows: bool
    names: list[str]


def head_of(file: IO[str], source: str) -> list[str]:
    """The lines that show the layout: all above the rows, and a sample of those."""
    head: list[str] = []
    rows = size = 0
    while size < _HEAD_CHARACTERS and (line := file.readline(MAX_TABLE_LINE)):
        if len(line) == MAX_TABLE_LINE:
            raise InputError(f"{source} has a line of over {MAX_TABLE_LINE:,} characters; is it a table?")
        head.append(line)
        size += len(line)
        rows += bool(re.match(rf"(?:{_IDENTIFIER}|(?!\s*(?:{_COMMENT_MARK}))).*\d", line))
        if rows == 4 * _SAMPLED_ROWS:
            break
    return head


def find_layout(head: Sequence[str], expected: Expected, source: str) -> TextLayout:
    """Try each separator, and keep the one under which the heading and the rows agree best."""
    text = "".join(head)
    trials = []
    for mark in (mark for mark in _SEPARATORS if mark in text or mark == " "):
        # Under the wrong separator, a quote can open a cell that never ends.
        with suppress(csv.Error):
            trials.append(_trial(head, mark, expected))
    best = max(filter(None, trials), key=lambda trial: trial[0], default=None)
    if best is None:
        raise InputError(f"{source} has no usable rows of numbers")
    return best[1]


def _trial(head: Sequence[str], mark: str, expected: Expected) -> tuple[tuple[float, ...], TextLayout] | None:
    dialect = Dialect(mark)
    if any(re.match(_IDENTIFIER, line) for line in head):
        firsts = [row.cells[0] for row in dialect.rows(head) if sum(map(_is_value, row.cells)) > 1]
        dialect = Dialect(mark, identifiers=not any(map(is_number, firsts)))
    everything = list(dialect.rows(head))
    filled = [row for row in everything if any(map(_is_value, row.cells))]
    if not filled:
        return None
    sample = filled[-_SAMPLED_ROWS:]
    # A row's vote is its share of numbers, so that a title with a year in it counts for little.
    votes: defaultdict[int, float] = defaultdict(float)
    for row in sample:
        votes[len(row.cells)] += sum(map(_is_value, row.cells)) / len(row.cells)
    width = max(votes, key=votes.__getitem__)
    sample = [row for row in sample if len(row.cells) == width]
    cells = list(zip(*(row.cells for row in sample), strict=True))
    numeric = [_is_numeric(column) for column in cells]
    sound = next((row for row in filled if _is_sound(row.cells, numeric)), sample[-1])

    heading = max(_headings(head[: sound.start], dialect, cells, expected), default=None)
    above = [row for row in everything if (heading.line if heading else -1) < row.start < sound.start]
    start = _first_row(above, sound, dialect, titled=not (heading and heading.uncommented))
    if heading and not heading.known and not heading.uncommented:
        heading = None
    names = heading.names if heading else [""] * width
    units = _units(head[heading.line + 1 : start], dialect, cells) if heading else []
    angles = {index: unit for index, column in enumerate(cells) if (unit := angle_unit(column))}
    columns = [
        Column(name, _unit(name, unit, angles.get(index)), bool(kind))
        for index, (name, unit, kind) in enumerate(islice(zip_longest(names, units, numeric), len(names)))
    ]
    known = heading.known if heading and len(names) >= _used_width(cells) else 0
    # Splitting at decimal commas leaves scraps that look like angles. A known heading settles the matter.
    agreement = len(sample) if known else votes[width] - len(sample) * len(angles) / width / 2
    merit = min(sum(map(_is_numeric, cells)), 2), known, agreement
    rows, commented = [row for row in filled if row.start >= start], bool(heading and not heading.uncommented)
    return merit, TextLayout(dialect, columns, start, rows, frozenset(angles), commented)


def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(angle_notation(cell))


def _is_numeric(column: Sequence[str]) -> bool:
    given = [cell for cell in column if cell not in MISSING]
    return bool(given) and 2 * sum(map(_is_value, given)) >= len(given)


def _is_sound(cells: list[str], numeric: list[bool]) -> bool:
    """Whether a row has numbers where the others do. pandas heads unnamed columns ,0,1."""
    if len(cells) != len(numeric) or cells == ["", *map(str, range(len(cells) - 1))]:
        return False
    return all(_is_value(cell) or cell in MISSING for cell, kind in zip(cells, numeric, strict=True) if kind)


def _used_width(cells: Sequence[Sequence[str]]) -> int:
    """Up to the last column of numbers."""
    return max((index + 1 for index, column in enumerate(cells) if _is_numeric(column)), default=0)


def _headings(
    lines: Sequence[str], dialect: Dialect, cells: Sequence[Sequence[str]], expected: Expected
) -> Iterator[_Heading]:
    """Every reading of the lines above the rows that could name the columns."""
    listed = [found for line in lines if (found := re.match(r"#\s*(\d+)\s+(\w+)[^[]*(\[.*\])?", line))]
    if len(listed) > 1:
        # SExtractor gives each column a line.
        by_number = {int(found[1]) - 1: f"{found[2]} {found[3] or ''}".strip() for found in listed}
        names = [by_number.get(index, "") for index in range(len(cells))]
        yield _Heading(sum(map(expected, names)), False, len(lines) - 1, True, names)
    for place, line in enumerate(lines):
        uncommented = not re.match(dialect.comment, line)
        for attempt, names in enumerate(_readings(line, dialect, cells)):
            if not _fits(names, cells) or any(len(name) > _LONGEST_NAME for name in names):
                continue
            if (known := sum(map(expected, names))) or (attempt == 0 and _could_head(names)):
                yield _Heading(known, uncommented, place, attempt == 0, names)
        # A heading that the rows do not fit is kept, so that the first of them is reported.
        names = dialect.cells(line) if uncommented else []
        if len(names) > 1 and all(len(name) <= _LONGEST_NAME and expected(name) for name in names):
            yield _Heading(1, False, place, True, names)


def _readings(line: str, dialect: Dialect, cells: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    """A heading need not use the separator of its rows."""
    bare = re.sub(r"^[#%! ]+(\w+:\s+)?", "", line.rstrip("\n"))
    for mark in dict.fromkeys([dialect.separator, *(mark for mark in _SEPARATORS if mark in bare)]):
        if mark == " ":
            # Brackets stay with the name before them, as in RA (deg).
            names = re.findall(rf'"[^"]*"|(?:(?<!\s)\s*+(?:{BRACKETED})|\S)++', bare)
            readings = [[name.strip('" ,') for name in names], re.split(r"\s{2,}", bare.strip())]
        elif mark == dialect.separator:
            readings = [Dialect(mark).cells(bare)]
        else:
            readings = [Dialect(mark).cells(bare.strip(" |"))]
        for names in readings:
            # CLASS numbers its headings, as in 1:l 2:TT. R leaves out that of the row numbers.
            names = [re.sub(r"^\d+:", "", name) for name in names]
            yield ["", *names] if len(names) == len(cells) - 1 and _counts_rows(cells[0]) else names


def _could_head(names: list[str]) -> bool:
    """Unknown words can, unlike a title in one cell, a rule of dashes or a damaged row."""
    words = [name for name in names if re.search(r"\w", name)]
    return len(words) > min(1, len(names) - 1) and (names[:2] == ["", "0"] or not any(map(is_number, names)))


def _counts_rows(column: Sequence[str]) -> bool:
    numbers = [int(cell) for cell in column if cell.isdecimal() and len(cell) < 10]
    return len(numbers) == len(column) > 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _fits(names: list[str], cells: Sequence[Sequence[str]]) -> bool:
    """A name for each column, apart from empty ones at the end."""
    pairs = list(zip_longest(names, cells))
    return all(name is not None or not any(column) for name, column in pairs) and not any(names[len(cells) :])


def _first_row(above: list[Row], sound: Row, dialect: Dialect, *, titled: bool) -> int:
    """The first sound row, or a damaged one above it, which must be reported and not taken for a title."""
    start = sound.start
    for row in reversed(above):
        numbers = sum(map(_is_value, row.cells))
        is_sentence = dialect.separator == " " and len(row.cells) > max(len(sound.cells), numbers + 1)
        if numbers and not (titled and is_sentence):
            start = row.start
        elif titled:
            break
    return start


def _units(lines: Sequence[str], dialect: Dialect, cells: Sequence[Sequence[str]]) -> list[str]:
    """Whatever stands under each heading: a unit, a type or a rule of dashes."""
    fitting = (
        next((names for names in _readings(line, dialect, cells) if _fits(names, cells)), [])
        for line in lines
    )
    return [" ".join(filter(None, parts)).strip("-= ") for parts in zip_longest(*fitting)]


def _unit(name: str, *others: str | None) -> str:
    """All that could say: the heading's brackets, the rows below it, and the form of the cells."""
    bracketed = [part[1:-1] for part in re.findall(BRACKETED, name) if part != "(z)"]
    return " ".join(filter(None, [*bracketed, *others]))
