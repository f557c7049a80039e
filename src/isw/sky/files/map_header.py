"""What a map's header says, and which of a file's maps is wanted."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from isw._base.errors import InputError
from isw._base.tables.fits import row_blocks
from isw._base.types import Array
from isw.sky.frames import frame_name
from isw.sky.labels import Label

FRAME_KEYWORDS = ("COORDSYS", "COORD", "SKYCOORD")
KEYWORDS = (
    *FRAME_KEYWORDS,
    *("EQUINOX", "BUNIT", "BAD_DATA", "PIXTYPE", "INDXSCHM", "FIRSTPIX", "LASTPIX", "MOCDIM"),
    *("NSIDE", "HPXNSIDE", "ORDER", "ORDERING", "HPXNEST"),
)
"""The only ones that are read: parsing every card takes longer than reading a small map."""


class Stored(NamedTuple):
    """A whole map in its file's ordering, with the `KEYWORDS` that apply to it and notes on its reading."""

    values: Array
    header: dict[str, Any]
    notes: Sequence[str] = ()
    band_limit: int | None = None
    """The last multipole, if the file held harmonics."""
    usual_frame: str | None = None
    """The frame that files of this kind are always in."""
    has_beam: bool = False


class Choice(NamedTuple):
    """Which map of a file to read, and at what resolution if the file leaves that open."""

    label: Label
    field: int | str | None = None
    hdu: int | str | None = None
    nside: int | None = None

    def column(
        self, names: Sequence[str], *, skipped: Sequence[int] = (), unlikely: Sequence[int] = ()
    ) -> tuple[int, list[str]]:
        """The index of the field, and a note if it was not chosen. `skipped` columns do not count at all."""
        fields = [index for index in range(len(names)) if index not in skipped]
        if self.field is None and fields:
            index = next((index for index in fields if index not in unlikely), fields[0])
            return index, [f"Column {names[index]} was read, of {len(fields)}."] if len(fields) > 1 else []
        text = str(self.field or 0).strip().casefold()
        named = [index for index in fields if isinstance(self.field, str) and names[index].casefold() == text]
        if named or (text.isdecimal() and int(text) < len(fields)):
            return named[0] if named else fields[int(text)], []
        held = ", ".join(names[index] for index in fields)
        raise InputError(
            f"{self.label} has no column {self.field!r}; it has {held}. "
            f"Choose one by name or by number from 0: give {self.label.stating('field', 0)}. "
            f"Choose another of a FITS file's tables with hdu= ({self.label.option}-hdu)"
        )


def keywords_of(*units: Any) -> dict[str, Any]:
    """Later HDUs override earlier ones. A frame or ordering does so under any of its spellings."""
    header: dict[str, Any] = {}
    for unit in units:
        own = {key: unit.header[key] for key in set(unit.header).intersection(KEYWORDS)}
        own = {
            key: value
            for key, value in own.items()
            if str(value).strip().lower() not in ("", "none", "unknown")
        }
        for spellings in (FRAME_KEYWORDS, ("ORDERING", "HPXNEST"), ("NSIDE", "HPXNSIDE", "ORDER")):
            if any(key in own for key in spellings):
                header = {key: value for key, value in header.items() if key not in spellings}
        header |= own
    return header


def column_names(unit: Any) -> list[str]:
    return [name or str(index) for index, name in enumerate(unit.columns.names)]


def column_blocks(unit: Any, columns: Sequence[int], choice: Choice) -> Iterator[list[Array]]:
    """Some columns of a binary or ASCII table, a block of rows at a time."""
    if unit.header["XTENSION"] == "TABLE":
        return iter([[np.asarray(unit.data.field(index), float) for index in columns]])
    return row_blocks(unit, columns, Path(choice.label.name))


def stated_nside(header: dict[str, Any], label: Label) -> int | None:
    key = next((key for key in ("NSIDE", "HPXNSIDE") if key in header), None)
    if key is None:
        order = header.get("ORDER")
        return 2**order if type(order) is int and 0 <= order < 30 and "PIXTYPE" in header else None
    text = str(header[key]).strip().removesuffix(".0")
    if not text.isdecimal() or not int(text):
        raise InputError(f"{label} has {key} = {header[key]!r}, which is not a whole number above 0")
    return int(text)


def stated_nest(header: dict[str, Any], label: Label) -> bool | None:
    meanings = {
        "ORDERING": {"RING": False, "NEST": True, "NESTED": True},
        "HPXNEST": {"FALSE": False, "F": False, "0": False, "TRUE": True, "T": True, "1": True},
    }
    said = {key: str(header[key]).strip().upper() for key in meanings if key in header}
    found = {meanings[key].get(word) for key, word in said.items()}
    if None in found or len(found) > 1:
        raise InputError(
            f"{label} has {_cards(said)}, which is not plainly RING or NESTED. "
            f"If it is one of them, say which: give {label.stating_ordering(nest=True)}"
        )
    return found.pop() if found else None


def stated_frame(header: dict[str, Any], label: Label) -> str | None:
    said = {key: str(header[key]).strip() for key in FRAME_KEYWORDS if key in header}
    try:
        found = {frame_name(word) for word in said.values()}
    except InputError:
        found = set()
    if said and len(found) != 1:
        raise InputError(
            f"{label} has {_cards(said)}, which does not name one known frame. "
            f"State its frame: for example, give {label.stating('frame', 'galactic')}"
        )
    if found - {"galactic"} and "1950" in str(header.get("EQUINOX")):
        raise InputError(f"{label} has EQUINOX = 1950, which is 0.7° from J2000; rotate it to J2000 first")
    return found.pop() if found else None


def _cards(said: dict[str, str]) -> str:
    return " and ".join(f"{key} = {word!r}" for key, word in said.items())
