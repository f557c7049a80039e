"""Beams as tables of b_l: Planck's FITS files and extensions, and text such as WMAP's."""

import os
import re
from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.tables.formats import open_tables
from isw._base.tables.table import InputTable, plain_name
from isw._base.types import FilePath, Spectrum

_MULTIPOLE = r"l|ell|multipole"
_AMPLITUDE = r"b|bl|bell|blt|t|tt|temperature|(int)?beam(tf|t)?|transfer(function)?|nominal"
_SQUARED = r"tt2tt|wl|bl2"
"""Planck's W_l files hold the square."""
MOST_MULTIPOLE = 100_000


def holds_beam(unit: Any) -> bool:
    """Whether a FITS unit is the beam that Planck's CMB files carry after their maps."""
    return not unit.is_image and plain_name(unit.name) in ("beamtf", "beam", "beamwf")


def read_beam(path: FilePath) -> Spectrum:
    """b_l from l = 0. Between the multipoles that the table lists it is interpolated."""
    # A comment that names l is a heading. One that only says "beam" is a title.
    with open_tables(path, lambda name: bool(re.fullmatch(_MULTIPOLE, plain_name(name)))) as tables:
        table = next((each for each in tables if "beam" in each.name.lower()), tables[0])
        ell, column = _columns(table)
        *listed, values = table.read([*ell, column])
        squared = column in table.matching(_SQUARED)
    multipoles = listed[0] if listed else np.arange(len(values))
    if not (0 <= multipoles[0] <= 2 and np.all(np.diff(multipoles) > 0) and multipoles[-1] <= MOST_MULTIPOLE):
        raise InputError(f"the multipoles in {os.fspath(path)} must rise from 0, 1 or 2, as a beam's do")
    values = np.sqrt(values.clip(0)) if squared else values
    return np.interp(np.arange(int(multipoles[-1]) + 1), multipoles, values)


def _columns(table: InputTable) -> tuple[list[int], int]:
    """The column of l, if there is one, and that of the temperature's beam."""
    if not table.headed:
        return ([0], 1) if len(table.columns) > 1 else ([], 0)
    ell = table.matching(_MULTIPOLE)[:1]
    others = [index for index in table.data_columns() if index not in ell]
    found = table.matching(f"{_AMPLITUDE}|{_SQUARED}") or (others if len(others) == 1 else [])
    if not found:
        raise InputError(f"{table.source} has no column of b_l; it has {table.listing}. Head one as b_l")
    return ell, found[0]
