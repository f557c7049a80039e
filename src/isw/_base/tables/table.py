"""An open table of any format, and how its columns are found by name."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np

from isw._base.errors import InputError
from isw._base.limits import MAX_TABLE_ROWS
from isw._base.types import Array

Blocks: TypeAlias = Callable[[Sequence[int], int], Iterator[list[Array]]]
"""From column numbers and a count of threads to those columns, some rows at a time, with NaN in gaps."""

SEXAGESIMAL = "sexagesimal"
"""The unit of a column such as 12:30:45, where nothing says whether it counts hours or degrees."""

BRACKETED = r"\[[^][]*\]|\((?:[^()]|\([^()]*\))*+\)"

_ROW_NUMBER = r"|index|idx|i|id|row|no|unnamed\d*|indexlevel\d*"


class Column(NamedTuple):
    """`name` is empty where the file gives none."""

    name: str
    unit: str = ""
    numeric: bool = True
    description: str = ""

    @property
    def plain(self) -> str:
        return plain_name(self.name)


@dataclass(frozen=True)
class InputTable:
    source: str
    columns: Sequence[Column]
    rows: int
    """An estimate, for text."""
    blocks: Blocks
    name: str = ""
    """Which of its file's tables this is."""
    remarks: str = ""
    """The file's comments or keywords."""
    commented: bool = False
    """Whether the headings come from a comment, which might be a title that has as many words."""
    notes: list[str] = field(default_factory=list)
    """What reading skipped or had to interpret. It is filled in as the rows are read."""

    @property
    def headed(self) -> bool:
        return any(column.name for column in self.columns)

    @property
    def numeric(self) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.numeric]

    @property
    def listing(self) -> str:
        return ", ".join(column.name for column in self.columns if column.name)

    def label(self, index: int) -> str:
        return self.columns[index].name or f"column {index}"

    def matching(self, pattern: str) -> list[int]:
        """The columns whose plain names match a regular expression."""
        return [index for index, column in enumerate(self.columns) if re.fullmatch(pattern, column.plain)]

    def find(self, choice: str | int) -> int:
        """A column by its name, in any letter case, or else by its number from 0."""
        names, text = [column.name for column in self.columns], str(choice)
        found = [index for index, name in enumerate(names) if name == text]
        found = found or (self.matching(re.escape(plain_name(text))) if plain_name(text) else [])
        if (isinstance(choice, Integral) or not found) and text.isdecimal() and int(text) < len(names):
            return int(text)
        if len(found) != 1:
            has = self.listing or f"{len(names)} without headings, numbered from 0"
            raise InputError(f"{self.source} has no single column {choice!r}; it has {has}")
        return found[0]

    def read(self, indices: Sequence[int]) -> list[Array]:
        """Whole columns of a small table, in which a gap is an error."""
        if self.rows > MAX_TABLE_ROWS:
            raise InputError(f"{self.source} has over {MAX_TABLE_ROWS:,} rows, the limit for such a table")
        blocks = [np.array(block, float) for block in self.blocks(indices, 1)]
        values = np.hstack([np.empty((len(indices), 0)), *blocks])
        if not values.size:
            raise InputError(f"{self.source} has no rows of numbers")
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values.T))[0]
            raise InputError(
                f"{self.source} has no finite value under {self.label(indices[column])} in row {row + 1}; "
                "fill it in or remove the row"
            )
        return list(values)

    def data_columns(self) -> list[int]:
        """The columns of numbers, less any that only counts the rows, as pandas and R write it."""
        counters = [index for index in self.matching(_ROW_NUMBER) if index == 0 or self.columns[index].plain]
        return [
            index
            for index in self.numeric
            if not (self.headed and index in counters and self.is_whole(index))
        ]

    def is_whole(self, index: int) -> bool:
        """Whether a column of a small table holds only whole numbers."""
        return not (self.read([index])[0] % 1).any()

    def with_names(self, names: Sequence[str]) -> "InputTable":
        return replace(
            self, columns=[old._replace(name=name) for old, name in zip(self.columns, names, strict=True)]
        )


def plain_name(name: str) -> str:
    """Lower-case letters and digits, without whatever is in brackets."""
    return re.sub(rf"{BRACKETED}|[\W_]", "", name.lower().replace("ℓ", "l"))
