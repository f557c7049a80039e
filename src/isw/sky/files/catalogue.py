"""A catalogue of any length as a counts map and n(z)."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from isw._base import progress
from isw._base.arguments import one_of, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_NSIDE, check_memory
from isw._base.tables.formats import chosen_table, open_tables
from isw._base.tables.table import InputTable
from isw._base.types import Array, FilePath
from isw._base.workers import in_threads, worker_count
from isw.harmonics.points import pixels_at
from isw.sky.files import catalogue_redshifts as redshifts_of
from isw.sky.files.catalogue_columns import (
    DEGREES,
    SPEED_OF_LIGHT,
    Choice,
    Columns,
    choose_columns,
    is_catalogue_heading,
    precession,
)
from isw.sky.frames import frame_name, frame_rotation
from isw.sky.skymap import SkyMap


@dataclass(frozen=True, eq=False)
class Catalogue:
    """What `read_catalogue` found. It can be given wherever a map is taken.

    Attributes
    ----------
    counts : SkyMap
        The summed weights in each pixel.
    nz : (z, dN/dz) or None
        The weighted histogram of redshifts, at bin centres.
    objects : int
        The rows that went into the map.
    noise_factor : float
        Σw² / Σw, by which the weights multiply the shot noise 1/n̄ of `counts`. It is 1 without weights.
    notes : tuple of str
        What was read: the columns, the rows kept and the median redshift.
    """

    counts: SkyMap
    nz: tuple[Array, Array] | None
    objects: int
    noise_factor: float = 1.0

    @property
    def notes(self) -> tuple[str, ...]:
        return self.counts.notes


def read_catalogue(
    path: FilePath,
    *,
    nside: int = 128,
    frame: str = "galactic",
    table: str | None = None,
    positions: Sequence[str | int] | None = None,
    positions_frame: str | None = None,
    angle_unit: str | None = None,
    weight: Choice = None,
    redshift: Choice = None,
    z_range: tuple[float, float] | None = None,
    workers: int | None = None,
) -> Catalogue:
    """Bin a catalogue into a counts map and n(z), a block of rows at a time.

    Parameters
    ----------
    path : path
        A table in FITS, Parquet, text, ECSV, IPAC, CDS or VOTable format. All but Parquet may be compressed.
    nside, frame : optional
        The grid of the map. The points are rotated into `frame` before they are binned.
    table : str, optional
        The name of a FITS extension or of a VOTable's table. By default it is the first that has positions.
    positions : (str, str), optional
        The longitude and latitude columns, if they are not RA and Dec, or l and b, in a usual spelling.
        Numbers from 0 serve for a file without headings.
    positions_frame : str, optional
        Their frame, if the file does not say. "B1950" is equatorial at that equinox.
    angle_unit : {"deg", "rad", "hour"}, optional
        By default the columns' own unit, or degrees. "hour" is for the longitude, with latitudes in degrees.
    weight, redshift : str or False, optional
        Columns by name. By default one called weight, and one called z or redshift, is used if it is there.
        False ignores it.
    z_range : (float, float), optional
        Keep only the objects with ``z_range[0] <= z < z_range[1]``.
    workers : int, optional
        Threads.

    Returns
    -------
    Catalogue
        Rows that lack a position or weight are skipped. Those whose redshift is missing or a placeholder are
        left out of n(z) only. Its `notes` say how many there were.

    Examples
    --------
    >>> import pathlib, tempfile, isw
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "galaxies.csv")
    ...     _ = path.write_text("RA,Dec,z\\n150.1,2.2,0.31\\n201.4,-43.0,0.52\\n")
    ...     isw.read_catalogue(path, nside=16).objects
    2
    """
    nside = whole_number("nside", nside, least=1, most=MAX_NSIDE)
    check_memory(96 * nside**2, f"a map of counts at nside={nside}", "lower nside")
    frame, workers = frame_name(frame), worker_count(workers)
    check_options(positions, angle_unit, z_range)
    opened = partial(open_catalogue, path, table, [*(positions or ()), weight, redshift])
    with opened() as rows:
        columns = choose_columns(rows, positions, positions_frame, angle_unit, weight, redshift)
        if z_range is not None and columns.redshift is None:
            raise InputError(
                f"z_range needs redshifts; name a column of {rows.source} with redshift= "
                "(--catalogue-redshift)"
            )
        rotation = frame_rotation(columns.frame, frame)
        if columns.equinox:
            rotation = rotation @ precession(columns.equinox)
        binning = _Binning(rows.source, columns, rotation, nside, z_range, np.empty(0, np.intp))
        counts, fine, tally = _accumulate(rows, binning, workers)
    if not counts.any():
        raise InputError(
            f"{rows.source} has no usable rows" + (f" with z_range={z_range}" if z_range else "")
        )
    # A placeholder of the catalogue's own shows only once every row has been seen.
    if (spikes := redshifts_of.find_spikes(fine, tally.with_redshift)).size:
        binning = replace(binning, spikes=spikes)
        with opened() as rows:
            counts, fine, tally = _accumulate(rows, binning, workers)
    if columns.units[0] is None:
        check_degrees(tally.longitude, tally.latitude, rows.source)
    notes = _notes(rows, binning, tally, fine, nside)
    skymap = SkyMap(counts, frame=frame, unit="counts", source=rows.source, notes=notes)
    nz = redshifts_of.histogram(fine) if fine.any() else None
    return Catalogue(skymap, nz, tally.used, tally.squared_weights / float(counts.sum()))


@contextmanager
def open_catalogue(path: FilePath, name: str | None, chosen: Sequence[object]) -> Iterator[InputTable]:
    expected = partial(is_catalogue_heading, chosen=chosen)
    with open_tables(path, expected, bulk=True) as tables:
        likely = (table for table in tables if sum(expected(column.name) for column in table.columns) > 1)
        yield next(likely, tables[0]) if name is None else chosen_table(tables, name, str(path))


class _Tally(NamedTuple):
    """Counts of rows, and the largest absolute coordinates."""

    rows: int = 0
    incomplete: int = 0
    used: int = 0
    with_redshift: int = 0
    squared_weights: float = 0.0
    longitude: float = 0.0
    latitude: float = 0.0

    def plus(self, other: "_Tally") -> "_Tally":
        sums = [mine + theirs for mine, theirs in zip(self[:5], other[:5], strict=True)]
        return _Tally._make([*sums, *map(max, self[5:], other[5:])])


@dataclass(frozen=True)
class _Binning:
    source: str
    columns: Columns
    rotation: Array
    nside: int
    z_range: tuple[float, float] | None
    spikes: Array

    def __call__(self, block: list[Array]) -> tuple[Array, Array, Array, _Tally]:
        """The pixels and weights of a block's usable rows, their fine histogram of redshifts, and a tally."""
        given = (np.asarray(column, np.float64) for column in block)
        longitude, latitude = (next(given) * DEGREES[unit or "deg"] for unit in self.columns.units)
        weights = np.ones(longitude.size) if self.columns.weight is None else next(given)
        redshifts = np.full(longitude.size, np.nan) if self.columns.redshift is None else next(given)
        if self.columns.velocities:
            redshifts = redshifts / SPEED_OF_LIGHT
        redshifts = redshifts_of.without_placeholders(redshifts, self.spikes)

        keep = np.isfinite(longitude) & np.isfinite(latitude) & np.isfinite(weights)
        tally = _Tally(keep.size, keep.size - int(np.count_nonzero(keep)))
        reach = [float(abs(angle).max(where=keep, initial=0)) for angle in (longitude, latitude)]
        if self.z_range is not None:
            keep &= (redshifts >= self.z_range[0]) & (redshifts < self.z_range[1])
        if not keep.all():
            longitude, latitude, weights, redshifts = (
                column[keep] for column in (longitude, latitude, weights, redshifts)
            )
        self._check(reach, weights, redshifts)

        pixels = pixels_at(self.nside, longitude, latitude, self.rotation)
        weights, known = np.maximum(weights, 0), redshifts > 0
        fine = np.bincount(redshifts_of.fine_bins(redshifts[known]), weights[known])
        # After a product, BLAS's threads would spin on the cores that parse the next block.
        squares = float(np.einsum("i,i", weights, weights))
        used = _Tally(0, 0, pixels.size, int(np.count_nonzero(known)), squares, *reach)
        return pixels, weights, fine, tally.plus(used)

    def _check(self, reach: list[float], weights: Array, redshifts: Array) -> None:
        check_reach(reach[0], reach[1], self.source)
        if weights.min(initial=0) < -1e-9 * weights.max(initial=0):
            raise InputError(
                f"{self.source} has a negative weight, {weights.min():g}; remove such rows, or ignore the "
                "column with weight=False (--catalogue-weight none)"
            )
        if (redshifts > redshifts_of.MOST_REDSHIFT).any():
            raise InputError(
                f"{self.source} has a redshift of {np.nanmax(redshifts):g}. If that is a magnitude or a "
                "velocity, choose another column with redshift= (--catalogue-redshift NAME, or none); if it "
                "is a placeholder, cut it with z_range= (--catalogue-z-range)"
            )


def _accumulate(rows: InputTable, binning: _Binning, workers: int) -> tuple[Array, Array, _Tally]:
    counts, tally = np.zeros(12 * binning.nside**2), _Tally()
    fine = np.zeros(redshifts_of.FINE_BINS)
    # Reading is serial, so a few threads keep up with it, and more would only hold more blocks.
    workers = min(workers, 4)
    blocks = rows.blocks(binning.columns.used, workers)
    with progress.task("Catalogue", rows.rows) as advance:
        for pixels, weights, histogram, found in in_threads(binning, blocks, workers):
            np.add.at(counts, pixels, weights)
            fine[: histogram.size] += histogram
            tally = tally.plus(found)
            advance(found.rows)
    return counts, fine, tally


def check_options(
    positions: Sequence[str | int] | None, angle_unit: str | None, z_range: Sequence[float] | None
) -> None:
    if positions is not None and np.shape(positions) != (2,):
        raise InputError(f"positions={positions!r} is not two column names, as in ('RA', 'DEC')")
    if angle_unit is not None:
        one_of("angle_unit", angle_unit, DEGREES)
    if z_range is not None and not (np.shape(z_range) == (2,) and z_range[0] < z_range[1]):
        raise InputError(f"z_range={z_range!r} is not a lower and a higher redshift")


def check_reach(longitude: float, latitude: float, source: str) -> None:
    if longitude > 720 or latitude > 90.0001:
        raise InputError(
            f"{source} has longitudes up to {longitude:g}° and latitudes up to {latitude:g}°; "
            "check positions= (--catalogue-positions) and angle_unit= (--catalogue-angle-unit), and "
            "remove rows with placeholders"
        )


def check_degrees(longitude: float, latitude: float, source: str) -> None:
    """Positions that just fit the range of radians or hours are more likely those than a tiny field."""
    if longitude <= 2 * math.pi + 1e-4 and latitude <= math.pi / 2 + 1e-4:
        unit = "rad"
    elif longitude <= 24 and (latitude > 24 or longitude > 23.5):
        unit = "hour"
    else:
        return
    raise InputError(
        f"{source} states no unit for its positions, and its longitudes reach only {longitude:.4g}; "
        f"give angle_unit={unit!r} or 'deg' (--catalogue-angle-unit)"
    )


def _notes(rows: InputTable, binning: _Binning, tally: _Tally, fine: Array, nside: int) -> tuple[str, ...]:
    columns, z_range = binning.columns, binning.z_range
    cut = f" with {z_range[0]:g} ≤ z < {z_range[1]:g}" if z_range else ""
    frame = f"converted from {columns.equinox}" if columns.equinox else columns.frame
    unit = {"hour": ", in hours and degrees", "rad": ", in radians"}.get(columns.units[0] or "", "")
    weighted = "" if columns.weight is None else f", weighted by {rows.label(columns.weight)}"
    redshift = "" if columns.redshift is None else rows.label(columns.redshift)
    median = (
        f" By {redshift}, their median redshift is {redshifts_of.median_redshift(fine):.3g}."
        if fine.any()
        else ""
    )
    notes = [
        f"{tally.used:,} objects{cut}, of {tally.rows:,} rows, were binned at nside {nside} by "
        f"{rows.label(columns.longitude)} and {rows.label(columns.latitude)} ({frame}{unit})"
        f"{weighted}.{median}",
        *rows.notes,
    ]
    if tally.incomplete:
        notes.append(f"{tally.incomplete:,} rows without a position or weight were skipped.")
    if redshift and tally.with_redshift < tally.used:
        notes.append(
            f"{tally.used - tally.with_redshift:,} objects have a {redshift} that is missing, not above "
            "zero, or a placeholder such as 9.99; they are in the map but not in the catalogue's n(z)."
        )
    if binning.spikes.size:
        values = " and ".join(f"{spike / redshifts_of.STEPS_PER_UNIT:g}" for spike in binning.spikes)
        notes.append(
            f"{redshift} = {values} is far more common than any value near it, and counts as missing."
        )
    return tuple(notes)
