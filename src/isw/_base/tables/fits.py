"""FITS tables, read a block of rows at a time so that memory does not grow with the file."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from isw._base.errors import InputError, IswError
from isw._base.types import Array

BLOCK_BYTES = 1 << 20


@contextmanager
def open_fits(path: Path) -> Iterator[Any]:
    """The file's list of units. Damage that shows while it is open becomes an InputError."""
    from astropy.io import fits

    try:
        # Astropy warns of short files and odd cards. A short file becomes an error when its rows are read.
        with warnings.catch_warnings(action="ignore"), fits.open(path, memmap=False) as units:
            yield units
    except (IswError, MemoryError):
        raise
    except Exception as error:  # Astropy parses lazily, and a bad card fails anywhere inside it.
        reason = str(error).split(". ")[0]
        raise InputError(f"{path} is truncated, damaged or not a FITS file: {reason}") from error


def each_unit(units: Any) -> Iterator[Any]:
    """In place of iterating over them, which never ends if a damaged size leads back to the same header."""
    for unit in units:
        if unit.fileinfo()["datSpan"] < 0:
            raise ValueError("a header gives its data a negative size")
        yield unit


def stored_rows(table: Any, path: Path) -> Iterator[Array]:
    """Blocks of a binary table's rows, as records with the fields f0, f1, ..."""
    layout = np.dtype([(f"f{index}", column.dtype) for index, column in enumerate(table.columns)])
    layout = layout.newbyteorder(">")
    if layout.itemsize != table.header["NAXIS1"]:
        raise InputError(f"{path} is damaged: the formats of its columns do not add up to its rows' length")
    rows = table.header["NAXIS2"]
    place = table.fileinfo()
    place["file"].seek(place["datLoc"])
    step = max(1, BLOCK_BYTES // max(1, layout.itemsize))
    for start in range(0, rows, step):
        size = min(step, rows - start) * layout.itemsize
        raw = place["file"].read(size)
        if len(raw) < size:
            raise InputError(f"{path} is truncated: it ends before its {rows} rows do; copy it again")
        yield np.frombuffer(raw, layout)


def row_blocks(table: Any, columns: Sequence[int], path: Path) -> Iterator[list[Array]]:
    """The chosen columns of each block of rows, flattened, scaled, and with NaN for null integers."""
    for block in stored_rows(table, path):
        yield [decoded(block[f"f{index}"], table.columns[index], path) for index in columns]


def decoded(stored: Array, column: Any, path: Path) -> Array:
    kind = column.format.format
    if kind not in "LBIJKED":
        raise InputError(f"column {column.name} of {path} has format {column.format}, not real numbers")
    values = stored.reshape(-1)
    if kind == "L":
        return values == ord("T")
    if kind in "BIJK" and column.null is not None:
        values = np.where(values == column.null, np.nan, values)
    if column.bscale not in (None, 1) or column.bzero not in (None, 0):
        values = values.astype(np.float64) * (column.bscale or 1) + (column.bzero or 0)
    return values
