"""FITS, Parquet and text catalogues behind one interface that yields blocks of rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array
from isw.sky.files.catalogue_text import open_text
from isw.sky.files.fits_tables import first_data_unit, row_blocks

BLOCK_ROWS = 1 << 16


class Rows(NamedTuple):
    """An open catalogue. `blocks` takes column numbers; `total` is an estimate for a text file."""

    names: Sequence[str]
    units: Sequence[str]
    total: int
    blocks: Callable[[Sequence[int]], Iterator[list[Array]]]


def open_catalogue(path: Path, positions: Sequence[str] | None) -> AbstractContextManager[Rows]:
    """By the file's name. `positions` helps to find a text file's header."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".fits", ".fit", ".fts"):
        return _open_fits(path)
    return _open_parquet(path) if suffix in (".parquet", ".parq", ".pq") else _open_text(path, positions)


@contextmanager
def _open_fits(path: Path) -> Iterator[Rows]:
    with first_data_unit(path) as (table, header):
        if table.is_image:
            raise InputError(f"{path} holds an image; a catalogue is a binary table")

        def blocks(columns: Sequence[int]) -> Iterator[list[Array]]:
            for column in (table.columns[index] for index in columns):
                if column.format.format != "A" and column.format.repeat != 1:
                    raise InputError(f"column {column.name} of {path} has several values in each row")
            return row_blocks(table, columns, path)

        yield Rows(
            table.columns.names, [unit or "" for unit in table.columns.units], header["NAXIS2"], blocks
        )


@contextmanager
def _open_parquet(path: Path) -> Iterator[Rows]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(f"reading {path} needs pyarrow: pip install 'isw[parquet]'") from error

    try:
        # Buffered, so that a file written as one huge row group is still read piece by piece.
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            names = file.schema_arrow.names

            def blocks(columns: Sequence[int]) -> Iterator[list[Array]]:
                wanted = [names[index] for index in columns]
                for batch in file.iter_batches(BLOCK_ROWS, columns=wanted, use_threads=False):
                    numbers = (batch[name].cast(pyarrow.float64()) for name in wanted)
                    yield [np.asarray(column) for column in numbers]

            yield Rows(names, [""] * len(names), file.metadata.num_rows, blocks)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as a Parquet table of numbers: {error}") from error


@contextmanager
def _open_text(path: Path, positions: Sequence[str] | None) -> Iterator[Rows]:
    with open_text(path, positions) as table:
        yield Rows(table.names, [""] * len(table.names), table.estimated_rows, table.blocks)
