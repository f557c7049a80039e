"""Which of a catalogue's columns hold its positions, weights and redshifts."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from isw._base.errors import InputError
from isw.sky.frames import frame_name

Choice: TypeAlias = str | Literal[False] | None
"""A column's name; None to look for a usual name, or False to do without."""

_EPOCH = "(j?2000|icrs)?(deg|degrees?|rad|radians?)?"
_POSITIONS = {
    "equatorial": (f"(ra|alpha|rightascension){_EPOCH}", f"(dec?|decl|delta|declination){_EPOCH}"),
    "galactic": (f"(l|glon|gall|lgal|lii){_EPOCH}", f"(b|glat|galb|bgal|bii){_EPOCH}"),
    "ecliptic": (f"(elon|ecllon){_EPOCH}", f"(elat|ecllat){_EPOCH}"),
}
_WEIGHT = "weights?"
_REDSHIFT = "z|redshift|zspec|specz|zphot|zphoto|photoz"


class Columns(NamedTuple):
    """Column numbers, and the frame of the positions."""

    longitude: int
    latitude: int
    weight: int | None
    redshift: int | None
    frame: str

    @property
    def used(self) -> list[int]:
        return [
            index
            for index in (self.longitude, self.latitude, self.weight, self.redshift)
            if index is not None
        ]


def plain_name(name: str) -> str:
    """Lower-case letters and digits, without a unit in brackets."""
    return re.sub(r"\[.*?\]|\(.*?\)|[^a-z0-9]", "", name.lower().replace("ℓ", "l"))


def names_positions(names: Sequence[str], positions: Sequence[str] | None) -> bool:
    """Whether these could be the column names of a catalogue."""
    pairs = [[re.escape(plain_name(name)) for name in positions]] if positions else _POSITIONS.values()
    return any(all(_matching(names, pattern) for pattern in pair) for pair in pairs)


def choose_columns(
    names: Sequence[str],
    source: str,
    positions: Sequence[str] | None,
    positions_frame: str | None,
    weight: Choice,
    redshift: Choice,
) -> Columns:
    frames = [frame_name(positions_frame)] if positions_frame else list(_POSITIONS)
    candidates = [names[_named(names, name, source)] for name in positions] if positions else names
    frame = next((f for f in frames if all(_matching(candidates, part) for part in _POSITIONS[f])), None)
    if positions:
        longitude, latitude = (_named(names, name, source) for name in positions)
        if frame and not _matching(candidates[:1], _POSITIONS[frame][0]):
            raise InputError(f"positions={tuple(positions)} is the wrong way round; name the longitude first")
        if not (frame or positions_frame):
            raise InputError(
                f"the names {' and '.join(positions)} do not say which frame {source} uses; "
                "give positions_frame= (--catalogue-frame)"
            )
    elif frame:
        longitude, latitude = (_only(names, part, source, "positions")[0] for part in _POSITIONS[frame])
    else:
        raise InputError(
            f"{source} has no columns RA and Dec, or l and b; it has {', '.join(names)}. "
            "Name its positions with positions= (--catalogue-positions)"
        )
    columns = Columns(
        longitude,
        latitude,
        _optional(names, weight, _WEIGHT, source, "weight"),
        _optional(names, redshift, _REDSHIFT, source, "redshift"),
        frame or frames[0],
    )
    if len(set(columns.used)) < len(columns.used):
        raise InputError(f"one column of {source} is chosen for two purposes; check the columns' names")
    return columns


def angle_unit_of(name: str, unit: str) -> str | None:
    """ "deg", "rad" or "hour", if a column's unit or the end of its name says which."""
    text = unit.lower() or name.lower()
    for found, pattern in {
        "deg": "deg(rees?)?|°",
        "rad": "rad(ians?)?",
        "hour": "h|hr|hours?|hourangle",
    }.items():
        if re.search(rf"(^|[\s_(\[])({pattern})[)\]\s]*$", text):
            return found
    return None


def _optional(names: Sequence[str], choice: Choice, pattern: str, source: str, argument: str) -> int | None:
    if choice is False:
        return None
    if choice is not None:
        return _named(names, choice, source)
    return next(iter(_only(names, pattern, source, argument)), None)


def _only(names: Sequence[str], pattern: str, source: str, argument: str) -> list[int]:
    found = _matching(names, pattern)
    if len(found) > 1:
        raise InputError(
            f"{source} has both {names[found[0]]} and {names[found[1]]}; "
            f"choose with {argument}= (--catalogue-{argument})"
        )
    return found


def _named(names: Sequence[str], name: str, source: str) -> int:
    found = [names.index(name)] if name in names else _matching(names, re.escape(plain_name(str(name))))
    if len(found) != 1:
        raise InputError(f"{source} has no single column {name!r}; it has {', '.join(names)}")
    return found[0]


def _matching(names: Sequence[str], pattern: str) -> list[int]:
    return [index for index, name in enumerate(names) if re.fullmatch(pattern, plain_name(name))]
