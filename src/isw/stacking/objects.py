"""The objects to stack on: their positions, angular radii and weights, from arrays or any table."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from isw._base.arguments import numbers, one_of
from isw._base.errors import InputError
from isw._base.limits import MAX_TABLE_ROWS
from isw._base.tables.table import Column, InputTable
from isw._base.types import Array, FilePath
from isw.sky.files import catalogue
from isw.sky.files.catalogue_columns import (
    DEGREES,
    SPEED_OF_LIGHT,
    Choice,
    Columns,
    choose_columns,
    precession,
)
from isw.sky.files.catalogue_redshifts import MOST_REDSHIFT, without_placeholders
from isw.sky.frames import angles_of, frame_name, frame_rotation, unit_vectors
from isw.theory.cosmology import CosmologyLike, as_cosmology

MOST_OBJECTS = MAX_TABLE_ROWS
_ANGLES = {"deg": 1.0, "arcmin": 1 / 60, "arcsec": 1 / 3600, "rad": DEGREES["rad"]}
RADIUS_UNITS = {
    "Mpc/h": r"mpc ?h( 1)?|h 1 ?mpc|h?mpc (over |per )?(little)?h(100)?|hmpc",
    "Mpc": "mpc",
    "deg": "deg(rees?)?|°",
    "arcmin": "arcmin(utes?)?",
    "arcsec": "arcsec(onds?)?",
    "rad": "rad(ians?)?",
}
"""Each with its spellings, once all else has become spaces. The first that fits is taken."""
_RADIUS = r"(r|theta)(v|void|eff|e)?(mpch?|deg|arcmin|arcsec)?|rad|\w*radius\w*"
_UNCERTAINTY = r"\b(e|d|err\w*|std|sig\w*|unc\w*|var|min|max)\b"


@dataclass(frozen=True, eq=False)
class Objects:
    """Voids, superclusters or any other places to stack on. `read_objects` makes them from a table.

    Parameters
    ----------
    lon, lat : array
        In degrees.
    radius : array, optional
        Each object's angular radius in degrees, for ``stack(..., scaled=True)``.
    weight : array, optional
        A negative weight turns an object's sign, so that voids and superclusters can share a stack.
    frame : {"galactic", "equatorial", "ecliptic"}

    Examples
    --------
    >>> import isw
    >>> len(isw.Objects([150.1, 201.4], [2.2, -43.0], radius=[1.5, 2.0], frame="equatorial"))
    2
    """

    lon: Array = field(repr=False)
    lat: Array = field(repr=False)
    _: KW_ONLY
    radius: Array | None = field(default=None, repr=False)
    weight: Array | None = field(default=None, repr=False)
    frame: str = "galactic"
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "frame", frame_name(self.frame))
        for name in ("lon", "lat", "radius", "weight"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, _column(name, given, np.size(self.lon)))
        if not 0 < len(self) <= MOST_OBJECTS:
            raise InputError(f"there are {len(self):,} objects; a stack takes from 1 to {MOST_OBJECTS:,}")
        if abs(self.lat).max() > 90.0001:
            raise InputError(f"the latitudes reach {abs(self.lat).max():g}°; give (lon, lat) in degrees")
        if self.radius is not None and self.radius.min() <= 0:
            raise InputError(f"an object has a radius of {self.radius.min():g}; remove such objects")
        if self.weight is not None and not self.weight.any():
            raise InputError("every object has a weight of zero; leave the weights out")

    def __len__(self) -> int:
        return len(self.lon)

    def directions(self, frame: str) -> Array:
        """Unit vectors in `frame`, of shape (objects, 3)."""
        return unit_vectors(self.lon, self.lat) @ frame_rotation(self.frame, frame).T


ObjectsLike: TypeAlias = Objects | FilePath | catalogue.Catalogue | Sequence[Any] | Array | Any


def read_objects(
    source: FilePath | Any,
    *,
    table: str | None = None,
    positions: Sequence[str | int] | None = None,
    positions_frame: str | None = None,
    angle_unit: str | None = None,
    weight: Choice = None,
    redshift: Choice = None,
    z_range: tuple[float, float] | None = None,
    radius: Choice = None,
    radius_unit: str | None = None,
    cosmology: CosmologyLike = "planck18",
) -> Objects:
    """Read a catalogue of objects to stack on. Its headings decide the columns.

    Parameters
    ----------
    source : path, or columns by name
        Any file that `read_catalogue` takes, or a dict, DataFrame, astropy table or structured array.
    table, positions, positions_frame, angle_unit, weight, redshift, z_range : optional
        As in `read_catalogue`.
    radius : str or False, optional
        The column of radii. By default one called radius, R_eff or the like is used if it is there.
    radius_unit : {"deg", "arcmin", "arcsec", "rad", "Mpc", "Mpc/h"}, optional
        By default the unit that the column or its heading states. Lengths are comoving, and need redshifts.
    cosmology : optional
        Gives the comoving distances that turn lengths into angles.

    Returns
    -------
    Objects
        Rows that lack a value that is needed are skipped, and its `notes` say how many.

    Examples
    --------
    >>> import isw
    >>> voids = isw.read_objects({"ra": [150.1], "dec": [32.2], "z": [0.5], "radius [Mpc/h]": [46.0]})
    >>> voids.radius.round(1)
    array([2.])
    """
    catalogue.check_options(positions, angle_unit, z_range)
    with _opened(source, table, [*(positions or ()), weight, redshift, radius]) as rows:
        # A redshift that nothing needs is not looked for, so it cannot be ambiguous.
        sizes = _radius_column(rows, radius)
        unit = None if sizes is None else _radius_unit(rows, sizes, radius_unit)
        needs_redshift = z_range is not None or unit not in (None, *_ANGLES)
        columns = choose_columns(
            rows, positions, positions_frame, angle_unit, weight, redshift if needs_redshift else False
        )
        if needs_redshift and columns.redshift is None:
            raise InputError(
                f"{'z_range' if z_range else 'a radius in ' + str(unit)} needs redshifts; name one of "
                f"{rows.source}'s columns with redshift= (--catalogue-redshift): {rows.listing}"
            )
        values = _read(rows, [*columns.used, *([] if sizes is None else [sizes])])
    redshifts = None if columns.redshift is None else _redshifts(values[columns.redshift], columns, rows)
    lon = values[columns.longitude] * DEGREES[columns.units[0] or "deg"]
    lat = values[columns.latitude] * DEGREES[columns.units[1] or "deg"]
    weights = np.ones(lon.size) if columns.weight is None else values[columns.weight]
    radii = np.ones(lon.size) if sizes is None else _in_degrees(values[sizes], unit, redshifts, cosmology)

    complete = np.isfinite(lon + lat + weights + radii) & (radii > 0)
    kept = complete.copy()
    if z_range is not None and redshifts is not None:
        kept &= (redshifts >= z_range[0]) & (redshifts < z_range[1])
    if not kept.any():
        raise InputError(
            f"{rows.source} has no usable rows" + (f" with z_range={z_range}" if z_range else "")
        )
    reach = abs(lon[complete]).max(), abs(lat[complete]).max()
    catalogue.check_reach(*reach, rows.source)
    if columns.units[0] is None:
        catalogue.check_degrees(*reach, rows.source)
    if columns.equinox:
        lon, lat = angles_of(unit_vectors(lon, lat) @ precession(columns.equinox).T)

    said = [
        f"{kept.sum():,} objects"
        + (f" with {z_range[0]:g} ≤ z < {z_range[1]:g}" if z_range else "")
        + f" were read from {rows.source} by {rows.label(columns.longitude)} and "
        + f"{rows.label(columns.latitude)} ({columns.equinox or columns.frame})"
        + ("." if columns.weight is None else f", weighted by {rows.label(columns.weight)}."),
        *rows.notes,
    ]
    if sizes is not None:
        distances = "" if unit in _ANGLES else f", comoving, in the {as_cosmology(cosmology).name} cosmology"
        said.append(f"Their radii are {rows.label(sizes)}, in {unit}{distances}.")
    if not complete.all():
        said.append(f"{np.count_nonzero(~complete):,} rows that lack a value were skipped.")
    return Objects(
        lon[kept],
        lat[kept],
        radius=None if sizes is None else radii[kept],
        weight=None if columns.weight is None else weights[kept],
        frame=columns.frame,
        notes=tuple(said),
    )


def as_objects(given: ObjectsLike, scaled: bool, cosmology: CosmologyLike = "planck18") -> Objects:
    """Objects in any form that `stack` takes. They have radii if they are to be `scaled`, and else none."""
    if isinstance(given, Objects):
        objects = given
    elif isinstance(given, catalogue.Catalogue):
        objects = _pixel_centres(given)
    elif isinstance(given, str | os.PathLike) or _names_in(given):
        objects = read_objects(given, radius=None if scaled else False, cosmology=cosmology)
    elif hasattr(given, "galactic"):  # An astropy SkyCoord.
        objects = Objects(given.galactic.l.deg, given.galactic.b.deg)
    else:
        objects = Objects(*_two_columns(given))
    if scaled and objects.radius is None:
        raise InputError(
            "scaled=True (--scaled) needs each object's radius; name its column with "
            "isw.read_objects(..., radius=) (--catalogue-radius), or give isw.Objects(lon, lat, radius=)"
        )
    return objects if scaled or objects.radius is None else replace(objects, radius=None)


def _column(name: str, given: Any, count: int) -> Array:
    if name != "weight" and hasattr(given, "to_value"):  # An astropy Quantity.
        if not given.unit.is_equivalent("deg"):
            raise InputError(f"{name} is in {given.unit}; give an angle, or use isw.read_objects for lengths")
        given = given.to_value("deg")
    values = np.atleast_1d(numbers(name, given)).astype(float)
    if values.shape != (count,):
        raise InputError(f"{name} has shape {values.shape}; give one value for each of the {count} objects")
    if not np.isfinite(values).all():
        raise InputError(f"{name} is not finite for object {np.isfinite(values).argmin()}; remove it")
    return values


def _two_columns(given: Any) -> Sequence[Any]:
    if isinstance(given, tuple) and len(given) == 2:
        return given
    array = numbers("objects", given)
    if array.shape == (2, 2):
        raise InputError("objects of shape (2, 2) could be rows or columns; give a tuple (lon, lat)")
    if array.ndim not in (1, 2) or 2 not in array.shape:
        raise InputError(f"objects has shape {array.shape}; give (lon, lat) in degrees, or a catalogue")
    return list(given if len(array) == 2 else array.T)


def _pixel_centres(binned: catalogue.Catalogue) -> Objects:
    import healpy

    counts = binned.counts
    pixels = np.flatnonzero(counts.values > 0)
    note = "The objects stand at the centres of those pixels. isw.read_objects keeps their own positions."
    lon, lat = healpy.pix2ang(counts.nside, pixels, lonlat=True)
    return Objects(lon, lat, weight=counts.values[pixels], frame=counts.frame, notes=(*binned.notes, note))


def _names_in(columns: Any) -> Sequence[Any]:
    if hasattr(columns, "keys"):
        return list(columns.keys())
    return getattr(getattr(columns, "dtype", None), "names", None) or ()


def _opened(source: Any, table: str | None, chosen: Sequence[object]) -> AbstractContextManager[InputTable]:
    if not (names := _names_in(source)):
        return catalogue.open_catalogue(source, table, chosen)

    def blocks(indices: Sequence[int], _: int) -> Iterator[list[Array]]:
        columns = [np.atleast_1d(numbers(str(names[index]), source[names[index]])) for index in indices]
        if {column.shape for column in columns} != {(columns[0].size,)}:
            raise InputError("the table's columns differ in length; give each one value for each object")
        yield columns

    columns = [Column(str(name), str(getattr(source[name], "unit", None) or "")) for name in names]
    return nullcontext(InputTable("the table", columns, np.size(source[names[0]]), blocks))


def _read(rows: InputTable, indices: list[int]) -> dict[int, Array]:
    """Whole columns, with NaN in their gaps."""
    blocks, count = [np.empty((len(indices), 0))], 0
    for block in rows.blocks(indices, 1):
        if (count := count + len(block[0])) > MOST_OBJECTS:
            raise InputError(f"{rows.source} has over {MOST_OBJECTS:,} rows, the limit for a stack")
        blocks.append(np.array(block, float))
    return dict(zip(indices, np.hstack(blocks), strict=True))


def _words(text: str) -> str:
    return " ".join(re.findall(r"[a-z]+|\d+|°", text.lower()))


def _radius_column(rows: InputTable, choice: Choice) -> int | None:
    if choice is not None:
        return None if choice is False else rows.find(choice)
    found = [
        index
        for index in rows.matching(_RADIUS)
        if not re.search(_UNCERTAINTY, re.sub(r"^r e\b", "", _words(rows.columns[index].name)))
        and "mag" not in rows.columns[index].unit
    ]
    if len(found) > 1:
        raise InputError(
            f"{rows.source} has both {rows.label(found[0])} and {rows.label(found[1])}; "
            "choose with radius= (--catalogue-radius)"
        )
    return next(iter(found), None)


def _radius_unit(rows: InputTable, index: int, stated: str | None) -> str:
    if stated is not None:
        return one_of("radius_unit", stated, RADIUS_UNITS)
    column = rows.columns[index]
    # A heading's first word names the quantity: "rad" alone is a radius, and not in radians.
    words = _words(column.unit) or _words(column.name).partition(" ")[2]
    for unit, pattern in RADIUS_UNITS.items():
        if re.search(rf"(^| )({pattern})$", words) and not re.search(r"phys|proper", words):
            return unit
    raise InputError(
        f"{rows.source} states no usual unit for {rows.label(index)}; give radius_unit= "
        f"(--catalogue-radius-unit), one of {', '.join(RADIUS_UNITS)}, or ignore the column with radius=False"
    )


def _redshifts(values: Array, columns: Columns, rows: InputTable) -> Array:
    redshifts = without_placeholders(values / (SPEED_OF_LIGHT if columns.velocities else 1), np.empty(0))
    if (redshifts > MOST_REDSHIFT).any():
        raise InputError(
            f"{rows.source} has a redshift of {np.nanmax(redshifts):g}; choose another column with "
            "redshift= (--catalogue-redshift)"
        )
    return redshifts


def _in_degrees(radii: Array, unit: str | None, redshifts: Array | None, cosmology: CosmologyLike) -> Array:
    if unit in _ANGLES:
        return radii * _ANGLES[unit]
    assert redshifts is not None
    universe = as_cosmology(cosmology)
    h = universe.expansion[0] * SPEED_OF_LIGHT / 100 if unit == "Mpc/h" else 1
    return radii / h / np.interp(redshifts, universe.z, universe.distance) * 180 / math.pi
