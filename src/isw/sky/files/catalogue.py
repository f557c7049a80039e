"""A catalogue of any length as a counts map and n(z)."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import ducc0
import numpy as np

from isw._base import progress
from isw._base.arguments import one_of, whole_number
from isw._base.errors import InputError
from isw._base.files import existing_file
from isw._base.limits import MAX_NSIDE
from isw._base.types import Array, FilePath
from isw._base.workers import in_threads, worker_count
from isw.sky.files.catalogue_columns import Choice, Columns, angle_unit_of, choose_columns
from isw.sky.files.catalogue_files import Rows, open_catalogue
from isw.sky.frames import angles_in, frame_name
from isw.sky.skymap import SkyMap

DEGREES = {"deg": 1.0, "rad": 180 / math.pi, "hour": 15.0}
MOST_REDSHIFT = 12.0
FINE_BINS_PER_UNIT = 2000
NZ_BINS = 40
"""About this many bins of n(z) span all but the outer 1% of the objects on each side."""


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
    positions: Sequence[str] | None = None,
    positions_frame: str | None = None,
    angle_unit: str | None = None,
    weight: Choice = None,
    redshift: Choice = None,
    z_range: tuple[float, float] | None = None,
    workers: int | None = None,
) -> Catalogue:
    """Bin a FITS, Parquet or text catalogue into a counts map and n(z), a block of rows at a time.

    Parameters
    ----------
    path : path
        Its name gives the format. FITS and text may be gzipped.
    nside, frame : optional
        The grid of the map. The points are rotated into `frame` before they are binned.
    positions : (str, str), optional
        The longitude and latitude columns, if they are not RA and Dec, or l and b, in a usual spelling.
    positions_frame : str, optional
        Their frame, if their names do not say.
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
        Rows that lack a position or weight are skipped. Those with a missing or negative redshift are left
        out of n(z) only. ``counts.notes`` says how many there were.
    """
    grid = ducc0.healpix.Healpix_Base(whole_number("nside", nside, least=1, most=MAX_NSIDE), "RING")
    frame, source = frame_name(frame), os.fspath(path)
    _check_options(positions, angle_unit, z_range)
    with open_catalogue(existing_file(path), positions) as rows:
        columns = choose_columns(rows.names, source, positions, positions_frame, weight, redshift)
        if z_range is not None and columns.redshift is None:
            raise InputError(
                f"z_range needs redshifts; name a column of {source} with redshift= (--catalogue-redshift)"
            )
        units = _angle_units(rows, columns, angle_unit)
        binning = _Binning(source, columns, units, frame, grid, z_range)
        counts, fine, tally = _accumulate(rows, binning, worker_count(workers))
    if not counts.any():
        raise InputError(f"{source} has no usable rows" + (f" with z_range={z_range}" if z_range else ""))
    if units[0] is None:
        _check_degrees(tally, source)
    notes = _notes(rows.names, columns, tally, nside, z_range)
    skymap = SkyMap(counts, frame=frame, unit="counts", source=source, notes=notes)
    nz = _histogram(fine) if fine.any() else None
    return Catalogue(skymap, nz, tally.used, tally.squared_weights / float(counts.sum()))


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
    units: tuple[str | None, str | None]
    frame: str
    grid: ducc0.healpix.Healpix_Base
    z_range: tuple[float, float] | None

    def __call__(self, block: list[Array]) -> tuple[Array, Array, Array, _Tally]:
        """The pixels and weights of a block's usable rows, their fine histogram of redshifts, and a tally."""
        given = (np.asarray(column, np.float64) for column in block)
        longitude, latitude = (next(given) * DEGREES[unit or "deg"] for unit in self.units)
        weights = np.ones(longitude.size) if self.columns.weight is None else next(given)
        redshifts = np.full(longitude.size, np.nan) if self.columns.redshift is None else next(given)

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

        pixels = self.grid.ang2pix(angles_in(self.frame, longitude, latitude, self.columns.frame))
        known = redshifts >= 0
        fine = np.bincount((redshifts[known] * FINE_BINS_PER_UNIT).astype(np.intp), weights[known])
        used = _Tally(0, 0, pixels.size, int(known.sum()), float(weights @ weights), *reach)
        return pixels, weights, fine, tally.plus(used)

    def _check(self, reach: list[float], weights: Array, redshifts: Array) -> None:
        if reach[0] > 720 or reach[1] > 90.0001:
            raise InputError(
                f"{self.source} has longitudes up to {reach[0]:g}° and latitudes up to {reach[1]:g}°; "
                "check positions= (--catalogue-positions) and angle_unit= (--catalogue-angle-unit), and "
                "remove rows with placeholders"
            )
        if (weights < 0).any():
            raise InputError(
                f"{self.source} has a negative weight, {weights.min():g}; remove such rows, or ignore the "
                "column with weight=False (--catalogue-weight none)"
            )
        if (redshifts > MOST_REDSHIFT).any():
            raise InputError(
                f"{self.source} has a redshift of {np.nanmax(redshifts):g}. If that is a magnitude or a "
                "velocity, choose another column with redshift= (--catalogue-redshift NAME, or none); if it "
                "is a placeholder, cut it with z_range= (--catalogue-z-range)"
            )


def _accumulate(rows: Rows, binning: _Binning, workers: int) -> tuple[Array, Array, _Tally]:
    counts, tally = np.zeros(binning.grid.npix()), _Tally()
    fine = np.zeros(int(MOST_REDSHIFT * FINE_BINS_PER_UNIT) + 1)
    blocks = rows.blocks(binning.columns.used)
    with progress.task("Catalogue", rows.total) as advance:
        # Reading is serial, so a few threads keep up with it, and more would only hold more blocks.
        for pixels, weights, histogram, found in in_threads(binning, blocks, min(workers, 4)):
            np.add.at(counts, pixels, weights)
            fine[: histogram.size] += histogram
            tally = tally.plus(found)
            advance(found.rows)
    return counts, fine, tally


def _check_options(
    positions: Sequence[str] | None, angle_unit: str | None, z_range: Sequence[float] | None
) -> None:
    if positions is not None and (isinstance(positions, str) or len(positions) != 2):
        raise InputError(f"positions={positions!r} is not two column names, as in ('RA', 'DEC')")
    if angle_unit is not None:
        one_of("angle_unit", angle_unit, DEGREES)
    if z_range is not None and not (np.shape(z_range) == (2,) and z_range[0] < z_range[1]):
        raise InputError(f"z_range={z_range!r} is not a lower and a higher redshift")


def _angle_units(rows: Rows, columns: Columns, stated: str | None) -> tuple[str | None, str | None]:
    longitude, latitude = (angle_unit_of(rows.names[index], rows.units[index]) for index in columns[:2])
    if stated is not None:
        longitude, latitude = stated, None
    return longitude, latitude or ("deg" if longitude == "hour" else longitude)


def _check_degrees(tally: _Tally, source: str) -> None:
    """Positions that just fit the range of radians or hours are more likely those than a tiny field."""
    if tally.longitude <= 2 * math.pi + 1e-4 and tally.latitude <= math.pi / 2 + 1e-4:
        unit = "rad"
    elif tally.longitude <= 24 < tally.latitude:
        unit = "hour"
    else:
        return
    raise InputError(
        f"{source} states no unit for its positions, and its longitudes reach only {tally.longitude:.4g}; "
        f"give angle_unit={unit!r} or 'deg' (--catalogue-angle-unit)"
    )


def _histogram(fine: Array) -> tuple[Array, Array]:
    """Wider bins from z = 0 to one beyond the last object."""
    low, high = np.searchsorted(np.cumsum(fine) / fine.sum(), (0.01, 0.99))
    group = max(1, int(high - low) // NZ_BINS)
    bins = int(np.flatnonzero(fine)[-1]) // group + 2
    totals = np.bincount(np.arange(fine.size) // group, fine, minlength=bins)[:bins]
    width = group / FINE_BINS_PER_UNIT
    return (np.arange(bins) + 0.5) * width, totals / width


def _notes(
    names: Sequence[str], columns: Columns, tally: _Tally, nside: int, z_range: tuple[float, float] | None
) -> tuple[str, ...]:
    cut = f" with {z_range[0]:g} ≤ z < {z_range[1]:g}" if z_range else ""
    weighted = "" if columns.weight is None else f", weighted by {names[columns.weight]}"
    notes = [
        f"{tally.used:,} objects{cut} were binned at nside {nside} by {names[columns.longitude]} and "
        f"{names[columns.latitude]} ({columns.frame}){weighted}."
    ]
    if tally.incomplete:
        notes.append(f"{tally.incomplete:,} rows without a position or weight were skipped.")
    if columns.redshift is not None and tally.with_redshift < tally.used:
        notes.append(
            f"{tally.used - tally.with_redshift:,} objects have a missing or negative "
            f"{names[columns.redshift]}; they are in the map but not in the catalogue's n(z)."
        )
    return tuple(notes)
