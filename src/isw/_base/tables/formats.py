"""A file's tables, whatever its format. The content shows the format, and the name any compression."""

import bz2
import csv
import gzip
import lzma
import os
import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.files import existing_file
from isw._base.limits import MAX_TABLE_BYTES
from isw._base.sacc_files import load_sacc
from isw._base.tables.cells import angle_unit, text_numbers
from isw._base.tables.fits import decoded, each_unit, open_fits, stored_rows
from isw._base.tables.layout import Expected, head_of
from isw._base.tables.table import Column, InputTable
from isw._base.tables.text import arrow_numbers, text_table
from isw._base.types import Array, FilePath

BLOCK_ROWS = 1 << 16

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_CDS_MARK = "Byte-by-byte Description"


@contextmanager
def open_tables(path: FilePath, expected: Expected, *, bulk: bool = False) -> Iterator[list[InputTable]]:
    """At least one table. In `bulk`, text may be of any length and have gaps."""
    file, source = existing_file(path), os.fspath(path)
    opener = _OPENERS.get(file.suffix.lower(), open)
    try:
        with opener(file, "rt", encoding="utf-8-sig", errors="replace") as text:
            start = text.read(256)
            text.seek(0)
            if start.startswith("SIMPLE  ="):
                with open_fits(file) as units:
                    yield _fits_tables(units, file, source)
            elif start.startswith("PAR1"):
                with _open_parquet(file, source) as table:
                    yield [table]
            elif start[1:4] == "HDF":
                yield _sacc_tables(source)
            elif "\0" in start[:8] or start.startswith("PK\x03\x04"):
                raise InputError(f"{source} is binary or UTF-16; save it as FITS, Parquet, or text in UTF-8")
            elif not bulk and len(text.read(MAX_TABLE_BYTES + 1)) > MAX_TABLE_BYTES:
                raise InputError(f"{source} is above {MAX_TABLE_BYTES >> 20} MB, the limit for a text table")
            else:
                text.seek(0)
                yield _text_tables(text, file, source, expected, bulk=bulk)
    except (EOFError, OSError, zlib.error, lzma.LZMAError, csv.Error) as error:
        raise InputError(f"{source} is truncated, damaged or unreadable: {error}") from error


def chosen_table(tables: Sequence[InputTable], name: str, source: str) -> InputTable:
    """By its name in any letter case."""
    found = [table for table in tables if table.name.lower() == str(name).lower()]
    if not found:
        names = ", ".join(table.name for table in tables if table.name)
        raise InputError(f"{source} has no table {name!r}; it has {names or 'one, without a name'}")
    return found[0]


def _text_tables(text: Any, file: Path, source: str, expected: Expected, *, bulk: bool) -> list[InputTable]:
    head = head_of(text, source)
    top, readme = "".join(head), file.with_name("ReadMe")
    if re.match(r"\s*<(\?xml|VOTABLE)", top):
        return _votables(file, source)
    if _CDS_MARK in top:
        return [_read_by_astropy(file, source, format="ascii.cds")]
    if _is_ipac(head):
        return [_read_by_astropy(file, source, format="ascii.ipac")]
    if file.suffix != ".csv" and _describes(readme, file.name.removesuffix(".gz")):
        return [_read_by_astropy(file, source, format="ascii.cds", readme=str(readme))]
    size = file.stat().st_size
    if not top.startswith("# %ECSV"):
        return [text_table(text, head, source, size, expected, bulk=bulk)]
    if ".mask" in top:
        return [_read_by_astropy(file, source, format="ascii.ecsv")]
    # ECSV's rows are plain text, which streams. Only its header needs astropy.
    names_line = next((place for place, line in enumerate(head) if not line.startswith("#")), 0)
    columns = _read_by_astropy(head[: names_line + 1], source, format="ascii.ecsv").columns
    names = {column.name for column in columns}
    table = text_table(text, head, source, size, names.__contains__, bulk=bulk)
    if len(table.columns) != len(columns):
        raise InputError(f"{source} is damaged: its rows do not have the columns that its header lists")
    pairs = zip(columns, table.columns, strict=True)
    return [
        replace(table, columns=[stated._replace(unit=stated.unit or seen.unit) for stated, seen in pairs])
    ]


def _describes(readme: Path, name: str) -> bool:
    """The CDS keeps the layout of a bare table in a ReadMe beside it."""
    pattern = rf"{_CDS_MARK} of file:.*\b{re.escape(name)}"
    return readme.is_file() and bool(re.search(pattern, readme.read_text(errors="replace")))


def _is_ipac(head: list[str]) -> bool:
    """Names between bars, over rows that keep to those places. Other rows are read as plain text."""
    lines = [line.rstrip() for line in head if line.strip() and not line.startswith("\\")]
    rows = [line for line in lines if not line.startswith("|")]
    if not rows or not lines[0].startswith("|"):
        return False
    bars = [place for place, character in enumerate(lines[0]) if character == "|"]
    return not any(row[bar : bar + 1].strip() or row[bars[-1] :] for row in rows for bar in bars)


@contextmanager
def _astropy_errors(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:  # A damaged file fails anywhere in astropy's readers, YAML's or expat's.
        raise InputError(f"{source} is damaged: {str(error).partition(chr(10))[0]}") from error


def _read_by_astropy(given: Path | list[str], source: str, **options: Any) -> InputTable:
    from astropy import table

    with _astropy_errors(source):
        return _from_astropy(table.Table.read(given, guess=False, **options), source)


def _votables(file: Path, source: str) -> list[InputTable]:
    from astropy.io import votable

    with _astropy_errors(source):
        document = votable.parse(str(file))
        systems = {each.ID: f"{each.system} {each.equinox or ''}" for each in document.iter_coosys()}
        tables = []
        for each in document.iter_tables():
            table = each.to_table(use_names_over_ids=True)
            for column, field in zip(table.itercols(), each.fields, strict=True):
                column.description = f"{systems.get(field.ref, '')} {column.description or ''}"
            tables.append(_from_astropy(table, source, each.name or "", " ".join(systems.values())))
    if not tables:
        raise InputError(f"{source} holds no table")
    return tables


def _from_astropy(table: Any, source: str, name: str = "", remarks: str = "") -> InputTable:
    from astropy.table import represent_mixins_as_columns

    table = represent_mixins_as_columns(table)
    _join_angles(table)
    stored = list(table.itercols())
    columns = [
        Column(
            column.name,
            str(column.unit or "") or _angle_unit(column),
            column.dtype.kind in "iuf",
            column.description or "",
        )
        for column in stored
    ]

    def numbers(column: Any) -> Array:
        _check_single(column, source, column.name, len(table))
        if column.dtype.kind in "biuf":
            return np.ma.filled(np.ma.asarray(column.data).astype(float), np.nan).reshape(-1)
        return text_numbers(_cells(column), f"{column.name} of {source}")

    def blocks(indices: Sequence[int], _: int) -> Iterator[list[Array]]:
        yield [numbers(stored[index]) for index in indices]

    return InputTable(source, columns, len(table), blocks, name, remarks or str(dict(table.meta)))


def _join_angles(table: Any) -> None:
    """The CDS splits a position into RAh, RAm, RAs, and DE-, DEd, DEm, DEs."""
    for name, whole, unit in (("RA", "RAh", "hourangle"), ("DE", "DEd", "deg")):
        if {whole, f"{name}m"} <= set(table.colnames) and name not in table.colnames:
            parts = [table[part] for part in (whole, f"{name}m", f"{name}s") if part in table.colnames]
            angle = sum(np.ma.asarray(part.data) / 60**power for power, part in enumerate(parts))
            is_south = np.array(_cells(table[f"{name}-"])) == "-" if f"{name}-" in table.colnames else False
            table[name] = np.where(is_south, -1, 1) * angle
            table[name].unit, table[name].description = unit, parts[0].description
            table.remove_columns({f"{name}-", *(part.name for part in parts)} & set(table.colnames))


def _cells(column: Array) -> list[str]:
    cells = np.ma.filled(np.ma.asarray(column), "").reshape(-1).tolist()
    return [
        (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip() for cell in cells
    ]


def _angle_unit(column: Array) -> str:
    """A column of text may hold angles such as 12:30:45."""
    return angle_unit(_cells(column[:50])) if column.dtype.kind in "SUO" else ""


def _check_single(values: Array, source: str, name: str, rows: int) -> None:
    """IDL writes whole arrays into one row."""
    if values.size != len(values) and rows > 1:
        raise InputError(f"column {name} of {source} has several values in each row")


def _fits_tables(units: Any, file: Path, source: str) -> list[InputTable]:
    from astropy import table
    from astropy.io import fits

    found = [unit for unit in each_unit(units) if isinstance(unit, fits.BinTableHDU | fits.TableHDU)]
    if not found:
        raise InputError(f"{source} holds no table, only images; if it should, it may be truncated")
    if any("SACCTYPE" in unit.header for unit in found):
        return _sacc_tables(source)
    tables = []
    for unit in found:
        keywords = {**_frame_keywords(units[0].header), **_frame_keywords(unit.header)}
        remarks = " ".join(f"{key}={value}" for key, value in keywords.items())
        # Astropy records a SkyCoord's frame in comments.
        remarks = remarks or str(unit.header.get("COMMENT", ""))
        where = f"{source}[{unit.name}]" if len(found) > 1 and unit.name else source
        if isinstance(unit, fits.TableHDU):
            tables.append(_from_astropy(table.Table.read(unit), where, unit.name, remarks))
        else:
            tables.append(_binary_table(unit, file, where, remarks))
    return tables


def _frame_keywords(header: Any) -> dict[str, Any]:
    return {key: header[key] for key in ("RADECSYS", "RADESYS", "EQUINOX") if key in header}


def _binary_table(unit: Any, file: Path, source: str, remarks: str) -> InputTable:
    rows, stored = unit.header["NAXIS2"], list(unit.columns)
    first = next(stored_rows(unit, file), None) if any(each.format.format == "A" for each in stored) else None
    columns = []
    for index, column in enumerate(stored):
        stated = column.unit or ("" if first is None else _angle_unit(first[f"f{index}"]))
        description = str(unit.header.get(f"TCOMM{index + 1}", ""))
        columns.append(Column(column.name or "", stated, column.format.format in "BIJKED", description))

    def numbers(values: Array, column: Any) -> Array:
        _check_single(values, source, column.name, rows)
        if column.format.format == "A":
            return text_numbers(_cells(values), f"{column.name} of {source}")
        return decoded(values, column, file)

    def blocks(indices: Sequence[int], _: int) -> Iterator[list[Array]]:
        for block in stored_rows(unit, file):
            yield [numbers(block[f"f{index}"], stored[index]) for index in indices]

    return InputTable(source, columns, rows, blocks, unit.name, remarks)


def _sacc_tables(source: str) -> list[InputTable]:
    """The n(z) of each tracer that has one."""
    from astropy import table

    tables = [
        _from_astropy(table.Table({"z": tracer.z, "nz": tracer.nz}), f"{source}[{name}]", name)
        for name, tracer in load_sacc(source).tracers.items()
        if hasattr(tracer, "nz")
    ]
    if not tables:
        raise InputError(f"{source} is a SACC file in which no tracer has an n(z)")
    return tables


@contextmanager
def _open_parquet(path: Path, source: str) -> Iterator[InputTable]:
    import pyarrow
    import pyarrow.parquet

    try:
        # Buffered, so that a file written as one huge row group is still read piece by piece.
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            schema = file.schema_arrow
            units = _parquet_units((schema.metadata or {}).get(b"table_meta_yaml", b"").decode(), source)
            kinds = pyarrow.types.is_floating, pyarrow.types.is_integer
            columns = [
                Column(field.name, units.get(field.name, ""), any(kind(field.type) for kind in kinds))
                for field in schema
            ]

            def blocks(indices: Sequence[int], _: int) -> Iterator[list[Array]]:
                wanted = [columns[index].name for index in indices]
                for batch in file.iter_batches(BLOCK_ROWS, columns=wanted, use_threads=False):
                    numbers = [batch[name].cast(pyarrow.float64()) for name in wanted]
                    yield arrow_numbers(pyarrow.RecordBatch.from_arrays(numbers, wanted))

            yield InputTable(source, columns, file.metadata.num_rows, blocks)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{source} cannot be read as a Parquet table of numbers: {error}") from error


def _parquet_units(yaml: str, source: str) -> dict[str, str]:
    """Parquet has no units of its own, but astropy stores them."""
    if not yaml:
        return {}
    from astropy.table.meta import get_header_from_yaml

    with _astropy_errors(source):
        return {
            each["name"]: each.get("unit", "") for each in get_header_from_yaml(yaml.splitlines())["datatype"]
        }
