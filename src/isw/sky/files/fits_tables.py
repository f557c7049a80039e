"""FITS binary tables, read a block of rows at a time so that memory does not grow with the file."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array

BLOCK_BYTES = 1 << 20
KEYWORDS = ("BAD_DATA", "BUNIT", "COORDSYS", "INDXSCHM", "NAXIS2", "NSIDE", "ORDERING", "SKYCOORD")
"""The only ones that are read: parsing every card takes longer than reading a small map."""


@contextmanager
def first_data_unit(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The file's first binary table, or else its first image, and the `KEYWORDS` that apply to it."""
    from astropy.io import fits

    try:
        # Astropy warns of short files and odd cards. A short file becomes an error when its rows are read.
        with warnings.catch_warnings(action="ignore"), fits.open(path, memmap=False) as units:
            unit = next((unit for unit in units if isinstance(unit, fits.BinTableHDU)), None)
            if unit is None:
                unit = next((unit for unit in units if unit.is_image and unit.size), None)
            if unit is None:
                raise InputError(f"{path} holds no binary table or image; it may be truncated")
            headers = units[0].header, unit.header
            yield unit, {key: header[key] for header in headers for key in KEYWORDS if key in header}
    except InputError:
        raise
    except (OSError, EOFError, ValueError, TypeError, KeyError, zlib.error, fits.VerifyError) as error:
        reason = str(error).split(". ")[0]
        raise InputError(f"{path} is truncated, damaged or not a FITS file: {reason}") from error


def row_blocks(table: Any, columns: Sequence[int], path: Path) -> Iterator[list[Array]]:
    """The chosen columns of each block of rows, flattened, scaled, and with NaN for null integers."""
    layout = table.columns.dtype.newbyteorder(">")
    rows = table.header["NAXIS2"]
    place = table.fileinfo()
    place["file"].seek(place["datLoc"])
    step = max(1, BLOCK_BYTES // layout.itemsize)
    for start in range(0, rows, step):
        size = min(step, rows - start) * layout.itemsize
        raw = place["file"].read(size)
        if len(raw) < size:
            raise InputError(f"{path} is truncated: it ends before its {rows} rows do; copy it again")
        block = np.frombuffer(raw, layout)
        yield [_decoded(block[layout.names[index]], table.columns[index], path) for index in columns]


def _decoded(stored: Array, column: Any, path: Path) -> Array:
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
