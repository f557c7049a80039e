"""Bilinear interpolation in maps."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import healpy
import numpy as np

from isw._base.types import Array
from isw._core import pixels
from isw.harmonics import points
from isw.harmonics.transforms.rings import as_pixels, nside_of
from isw.healpy._arguments import Quantity, rows_of
from isw.healpy._columns import columns_of, evaluated, in_doubt, operation, threads_for
from isw.healpy._dispatch import Function, accelerates, require
from isw.healpy._points import in_double_degrees

_healpy_interpolation = healpy.get_interp_val


@accelerates(healpy.get_interp_weights)
def get_interp_weights(
    nside: Any, theta: Any, phi: Any = None, nest: Any = False, lonlat: Any = False
) -> Any:
    require(phi is not None, "at a pixel's centre, rounding picks the other three")
    theta, phi, lonlat = in_double_degrees(theta, phi, lonlat)
    redo = partial(get_interp_weights.__wrapped__, nside, nest=nest, lonlat=lonlat)
    return evaluated(operation("weights", nside, nest, lonlat), redo, (theta, phi), stacks=2)


@accelerates(healpy.get_interp_val)
def get_interp_val(m: Any, theta: Any, phi: Any, nest: Any = False, lonlat: Any = False) -> Any:
    theta, phi, lonlat = in_double_degrees(theta, phi, lonlat)
    if isinstance(theta, float | int) and isinstance(phi, float | int):
        return _at_one_point(m, theta, phi, nest, lonlat)
    angles, shape = columns_of((theta, phi))
    count = math.prod(shape)
    require(count > 1, "fewer than two points")
    maps = Maps(m, count)
    require(isinstance(m, np.ndarray) or all(type(row) is np.ndarray for row in m), "a list of unusual maps")

    def fill(exact: bool, values: Array) -> Array:
        weights = operation("weights", maps.nside, nest, lonlat, exact=exact)
        return points.interpolate(weights, maps.rows, angles, values, threads_for(count))

    def redo(doubts: Array) -> Array:
        first, second = in_doubt(angles, doubts, count)
        return maps.healpys_values(first, second, nest, lonlat)

    values = maps.interpolated(count, fill, redo)
    return maps.dressed(m if isinstance(m, np.ndarray) else m[0], values.reshape(-1, *shape)).squeeze()


def _at_one_point(m: Any, theta: float, phi: float, nest: Any, lonlat: Any) -> Any:
    require(type(m) is np.ndarray and m.ndim == 1 and m.dtype.char in "fd", "one point of an unusual map")
    require(m.size == 12 * (nside := nside_of(m)) ** 2, "not the size of a map")
    found = operation("weights", nside, nest, lonlat).one(theta, phi)
    if not found:
        return _healpy_interpolation(m, theta, phi, nest, lonlat)
    return sum(m[pixel] * weight for pixel, weight in zip(found[:4], found[4:], strict=True))


class Maps:
    """Rows that the kernel can read. Masked maps count as zero there, and add rows that are 1 where seen."""

    def __init__(self, maps: Any, count: float) -> None:
        rows = self.given = rows_of(maps, "biuf", quantities=True)[0]
        self.nside, self.masked = nside_of(rows[0]), np.ma.isMaskedArray(rows[0])
        require(rows[0].size == 12 * self.nside**2 > 0 and rows[0].itemsize <= 8, "not the size of a map")
        require(all(np.ma.isMaskedArray(row) == self.masked for row in rows), "only some maps are masked")
        if self.masked or any(row.dtype.char not in "fd" for row in rows):
            require(30 * count > rows[0].size, "few points in a map that would need a copy")
            if self.masked:
                rows = _unmasked(rows)
            rows = [
                row if row.dtype.char in "fd" else row.astype("f4" if row.itemsize == 1 else "f8")
                for row in rows
            ]
        self.rows = rows

    def interpolated(self, count: int, fill: Callable[[bool, Array], Array], redo: Function) -> Array:
        """`fill(exact, values)` returns the points in doubt, and `redo` gives healpy's values at those."""
        values = np.empty((len(self.rows), count))
        doubts = fill(True, values)
        # On a boundary either side's pixels give the same value, unless one with no weight is missing.
        if 300 * doubts.size > self.rows[0].size and not self.masked and all(map(_is_whole, self.rows)):
            doubts = fill(False, values)
        if doubts.size:
            values[:, doubts] = redo(doubts)
        return values

    def healpys_values(self, theta: Array, phi: Array, nest: Any = False, lonlat: Any = False) -> Array:
        found = [np.reshape(_healpy_interpolation(row, theta, phi, nest, lonlat), -1) for row in self.given]
        return np.array(_unmasked(found) if self.masked else found)

    def dressed(self, given: Any, values: Array) -> Array:
        """Give the values the mask, unit and metadata that a weighted sum of `given` would have."""
        if self.masked:
            values, seen = np.split(values, 2)
            values = np.ma.MaskedArray(values, np.ma.nomask if given.mask is np.ma.nomask else seen == 0)
        if given.dtype.metadata:
            values = values.view((np.empty(0, given.dtype) * np.empty(0)).dtype)
        return values << given.unit if type(given) is Quantity else values


def _unmasked(rows: list[Array]) -> list[Array]:
    return [np.ma.filled(row, 0) for row in rows] + [~np.ma.getmaskarray(row) for row in rows]


def _is_whole(sky: Array) -> bool:
    return math.isfinite(sky.sum(dtype=float)) and not pixels.has_markers(as_pixels(sky))
