"""Which of a catalogue's columns hold its positions, weights and redshifts, and in what units and frame."""

import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from isw._base.errors import InputError
from isw._base.tables.table import BRACKETED, SEXAGESIMAL, Column, InputTable, plain_name
from isw._base.types import Array
from isw.sky.frames import frame_name, unit_vectors

Choice: TypeAlias = str | Literal[False] | None
"""A column's name; None to look for a usual name, or False to do without."""

DEGREES = {"deg": 1.0, "rad": 180 / math.pi, "hour": 15.0}
SPEED_OF_LIGHT = 299_792.458

_ENDING = r"([jb]?(19|20)\d\d0?|icrs|fk[45])?(deg|degrees?|rad|radians?|h|hr|hours?|hms|dms)?"
_POSITIONS = {
    "equatorial": ("ra|alpha|rightascension", "dec?|decl|delta|declination"),
    "galactic": ("l|glon|gall|lgal|lii|gallon", "b|glat|galb|bgal|bii|gallat"),
    "ecliptic": ("elon|ecllon", "elat|ecllat"),
}
_NOT_A_VALUE = re.compile(r"e|d|f|n|pm|err\w*|sig\w*|std|unc\w*|ivar|var|min|max|corr|off\w*|flag|quality")
_WEIGHT = "weights?"
_REDSHIFT = "z|redshift|zspec|specz|zphot|zphoto|photoz"
_UNITS = {"deg": "deg(rees?)?|°|d:m:s|dms", "rad": "rad(ians?)?", "hour": "h|hr|hours?|hourangle|h:m:s|hms"}
_EQUINOX = re.compile(
    r"(?<![\d.])b(19\d\d)(?!\d)|(?:equinox|epoch)\W*(1950)|(fk4)|(j2000|icrs|fk5|equinox\W*2000)"
)


class Columns(NamedTuple):
    """Column numbers, and what their values mean."""

    longitude: int
    latitude: int
    weight: int | None
    redshift: int | None
    frame: str
    equinox: str | None
    """Such as B1950, for equatorial positions that are not J2000."""
    units: tuple[str | None, str | None]
    velocities: bool
    """Whether the redshifts are given as cz in km/s."""

    @property
    def used(self) -> list[int]:
        chosen = (self.longitude, self.latitude, self.weight, self.redshift)
        return [index for index in chosen if index is not None]


def is_catalogue_heading(name: str, chosen: Sequence[object] = ()) -> bool:
    """Whether a column of this name would be read."""
    usual = re.fullmatch(f"{_WEIGHT}|{_REDSHIFT}", plain_name(name))
    is_position = any(_affixes(name, part) is not None for parts in _POSITIONS.values() for part in parts)
    is_chosen = plain_name(name) in [plain_name(each) for each in chosen if isinstance(each, str)]
    return bool(usual) or (is_position and len(name.split()) <= 3) or is_chosen


def choose_columns(
    table: InputTable,
    positions: Sequence[str | int] | None,
    positions_frame: str | None,
    angle_unit: str | None,
    weight: Choice,
    redshift: Choice,
) -> Columns:
    equinox = _equinox_in(positions_frame or "") if positions_frame else None
    stated = "equatorial" if equinox else positions_frame and frame_name(positions_frame)
    pair, frame = _named_positions(table, positions, stated) if positions else _usual_positions(table, stated)
    if table.matching("ram(in)?") and re.fullmatch("rah(rs?|ours?)?", table.columns[pair[0]].plain):
        raise InputError(
            f"{table.source} has hours and minutes in separate columns; join them, as in 12:30:45"
        )
    if frame == "equatorial" and equinox is None:
        equinox = _equinox_of(table, pair[0])
    redshift_column = _redshift(table, redshift)
    columns = Columns(
        *pair,
        _optional(table, weight, table.matching(_WEIGHT), "weight"),
        redshift_column,
        frame,
        None if equinox == "J2000" else equinox,
        _angle_units(table, pair, frame, angle_unit),
        redshift_column is not None and bool(re.search(r"km\W*s", table.columns[redshift_column].unit)),
    )
    if len(set(columns.used)) < len(columns.used):
        raise InputError(f"one column of {table.source} is chosen for two purposes; check the columns' names")
    return columns


def precession(equinox: str) -> Array:
    """The matrix from FK4 at an equinox to the ICRS. It leaves out FK4's elliptic aberration, of 0.3″."""
    from astropy.coordinates import FK4NoETerms, SkyCoord

    axes = SkyCoord([0, 90, 0], [0, 0, 90], unit="deg", frame=FK4NoETerms(equinox=equinox)).icrs
    return np.transpose(unit_vectors(axes.ra.deg, axes.dec.deg))


def _named_positions(
    table: InputTable, positions: Sequence[str | int], stated: str | None
) -> tuple[tuple[int, int], str]:
    longitude, latitude = map(table.find, positions)
    first, second = (table.columns[index].name for index in (longitude, latitude))
    for frame, parts in _POSITIONS.items():
        if None not in (_affixes(second, parts[0]), _affixes(first, parts[1])):
            raise InputError(f"positions={tuple(positions)} is the wrong way round; name the longitude first")
        if not stated and None not in (_affixes(first, parts[0]), _affixes(second, parts[1])):
            stated = frame
    if not stated:
        raise InputError(
            f"the names {' and '.join(map(str, positions))} do not say which frame {table.source} uses; "
            "give positions_frame= (--catalogue-frame)"
        )
    return (longitude, latitude), stated


def _usual_positions(table: InputTable, stated: str | None) -> tuple[tuple[int, int], str]:
    """Bare names come before the likes of TARGET_RA. Several spellings of one position are all as good."""
    pairs = [
        (bool(affixes), order, affixes, longitude, latitude, frame)
        for order, (frame, parts) in enumerate(_POSITIONS.items())
        if stated in (None, frame)
        for longitude, affixes in _having(table, parts[0])
        for latitude, others in _having(table, parts[1])
        if affixes == others
    ]
    if not pairs:
        raise InputError(
            f"{table.source} has no header line with the columns RA and Dec, or l and b"
            + (f"; it has {table.listing}" if table.headed else "")
            + ". Name or number its positions with positions= (--catalogue-positions)"
        )
    best = [pair for pair in pairs if pair[:2] == min(pairs)[:2]]
    longitudes = [table.columns[index].name.lower() for index in {pair[3] for pair in best}]
    if len({pair[2] for pair in best}) > 1 or len(set(longitudes)) < len(longitudes):
        raise InputError(
            f"{table.source} has both {table.label(best[0][3])} and {table.label(best[-1][3])}; "
            "choose with positions= (--catalogue-positions)"
        )

    def inconvenience(pair: tuple[int, int]) -> tuple[bool, ...]:
        equinoxes = [_equinox_of(table, index) or "J2000" for index in pair]
        in_degrees = [_angle_unit(table.columns[index]) in ("deg", None) for index in pair]
        return equinoxes[0] != equinoxes[1], equinoxes[0] != "J2000", not in_degrees[0], not in_degrees[1]

    return min(((pair[3], pair[4]) for pair in best), key=inconvenience), best[0][5]


def _having(table: InputTable, coordinate: str) -> list[tuple[int, tuple[str, ...]]]:
    found = [(index, _affixes(column.name, coordinate)) for index, column in enumerate(table.columns)]
    return [(index, affixes) for index, affixes in found if affixes is not None]


def _affixes(name: str, coordinate: str) -> tuple[str, ...] | None:
    """The other words of a name that holds a coordinate: none for RAJ2000, and "target" for TARGET_RA."""
    pattern = f"({coordinate}){_ENDING}"
    if re.fullmatch(pattern, plain_name(name)):
        return ()
    words = _words(name)
    others = tuple(word for word in words if not re.fullmatch(f"{pattern}|{_ENDING}", word))
    # A lone l or b within a longer name is as likely to be a band or a limit, but for astropy's coord.l.
    is_coordinate = any(
        (len(word) > 1 or name.endswith(f".{word}")) and re.fullmatch(pattern, word) for word in words
    )
    return others if is_coordinate and not any(map(_NOT_A_VALUE.fullmatch, others)) else None


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(BRACKETED, "", name.lower()))


def _equinox_of(table: InputTable, index: int) -> str | None:
    """What the column says, or else a comment that names it, or else the file as a whole."""
    column = table.columns[index]
    name = re.sub(r"[bj]?(19\d\d)0?", r" b\1 ", column.name.lower()).replace("2000", " j2000")
    mentions = re.findall(rf"(?m)^#Column\s+{re.escape(column.name)}\s.*", table.remarks)
    statements = (f"{name} {column.unit}", column.description, " ".join(mentions), table.remarks)
    return next(filter(None, map(_equinox_in, statements)), None)


def _equinox_in(text: str) -> str | None:
    """Text that speaks of J2000 as well has most likely been converted to it."""
    found = _EQUINOX.findall(text.lower())
    if not found or any(groups[3] for groups in found):
        return "J2000" if found else None
    return "B" + next((year for groups in found for year in groups[:2] if year), "1950")


def _angle_units(
    table: InputTable, pair: tuple[int, int], frame: str, stated: str | None
) -> tuple[str | None, str | None]:
    longitude, latitude = (_angle_unit(table.columns[index]) for index in pair)
    if longitude == SEXAGESIMAL:
        longitude = "hour" if frame == "equatorial" else "deg"
    if stated is not None:
        longitude, latitude = stated, None
    if latitude == SEXAGESIMAL or (latitude is None and longitude == "hour"):
        latitude = "deg"
    return longitude, latitude or longitude


def _angle_unit(column: Column) -> str | None:
    """One of `DEGREES`, if the column's unit or the end of its name says which."""
    for unit, pattern in _UNITS.items():
        is_in_name = re.fullmatch(rf"(ra|dec?)(\w?\d{{4}})?({pattern})", column.plain)
        if re.search(rf"(^|[\s_\"'])({pattern})($|[\s\"'])", column.unit.lower()) or (
            is_in_name or re.search(rf"[\s_]({pattern})$", column.name.lower())
        ):
            return unit
    if re.search("arcmin|arcsec|mas", column.unit):
        raise InputError(
            f"column {column.name} is in {column.unit}; give positions in degrees, radians or hours"
        )
    return SEXAGESIMAL if SEXAGESIMAL in column.unit else None


def _redshift(table: InputTable, choice: Choice) -> int | None:
    """A z beside x and y is a length, and one beside r and i a magnitude."""
    names = {column.plain for column in table.columns}
    found = [
        index
        for index in table.matching(_REDSHIFT)
        if not re.search("mag|pc", table.columns[index].unit)
        and not (
            table.columns[index].plain == "z" and len(table.matching(_REDSHIFT)) > 1 and _z_is_taken(names)
        )
    ]
    qualified = [
        index
        for index, words in enumerate(_words(column.name) for column in table.columns)
        if "redshift" in words
        and not any(map(_NOT_A_VALUE.fullmatch, words))
        and table.columns[index].numeric
    ]
    return _optional(table, choice, found or (qualified if len(qualified) == 1 else []), "redshift")


def _z_is_taken(names: set[str]) -> bool:
    return {"x", "y"} <= names or {"r", "i"} <= names


def _optional(table: InputTable, choice: Choice, usual: list[int], argument: str) -> int | None:
    if choice is False:
        return None
    if choice is not None:
        return table.find(choice)
    if len(usual) > 1:
        raise InputError(
            f"{table.source} has both {table.label(usual[0])} and {table.label(usual[1])}; "
            f"choose with {argument}= (--catalogue-{argument})"
        )
    return next(iter(usual), None)
