"""Many points on the sphere at once, through the vector kernels of `isw._core.points`.

The kernels answer only where rounding cannot change a pixel. They leave the rare other points, and invalid
ones, in doubt, for the caller to settle with a scalar library.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from isw._base.types import Array
from isw._base.workers import run_all, slices
from isw._core.points import Operation

FEW_POINTS = 2**16
"""Fewer than this are not worth a second thread."""
_BETWEEN_INTERRUPTS = 2**22
_MAPS_AT_ONCE = 8
_NO_DOUBTS = np.empty(0, np.intp)


def evaluate(
    operation: Operation, columns: Sequence[Array], rows: Sequence[Array] | Array, workers: int = 1
) -> Array:
    """Fill a row for each output of the operation, and return the indices of the points in doubt."""
    return _in_pieces(partial(operation.many, columns, rows), rows[0], workers)


def interpolate(
    weights: Operation, maps: Sequence[Array], angles: Sequence[Array], rows: Array, workers: int = 1
) -> Array:
    """As `evaluate`, with a row of bilinear interpolations for each map."""
    for some in slices(len(maps), _MAPS_AT_ONCE):
        doubts = _in_pieces(
            partial(weights.interpolate, maps[some], angles, rows[some]), rows[some][0], workers
        )
    return doubts


def pixels_at(nside: int, longitudes: Array, latitudes: Array, rotation: Array) -> Array:
    """The RING pixels of finite points in degrees, after a rotation of their unit vectors."""
    turns = not np.array_equal(rotation, np.eye(3))
    name = "turn_to_pixels" if turns else "ang2pix"
    pixels = np.empty(longitudes.size, np.int64)
    doubts = evaluate(Operation(name, nside, False, True, None, rotation), [longitudes, latitudes], [pixels])
    if doubts.size:
        import healpy

        longitude, latitude = longitudes[doubts].astype(float), latitudes[doubts].astype(float).clip(-90, 90)
        if not turns:
            pixels[doubts] = healpy.ang2pix(nside, longitude, latitude, lonlat=True)
        else:
            pixels[doubts] = healpy.vec2pix(
                nside, *rotation @ healpy.ang2vec(longitude, latitude, lonlat=True).T
            )
    return pixels


def _in_pieces(work: Callable[[int, int], bool], marks: Array, workers: int) -> Array:
    def doubts_in(piece: slice) -> Array:
        if not work(piece.start, piece.stop):
            return _NO_DOUBTS
        return piece.start + np.flatnonzero(marks[piece].view(np.int64) == -1)

    if marks.size < FEW_POINTS:
        return doubts_in(slice(0, marks.size)) if marks.size else _NO_DOUBTS
    length = min(max(marks.size // workers + 1, FEW_POINTS), _BETWEEN_INTERRUPTS)
    return np.concatenate(run_all(doubts_in, slices(marks.size, length), workers))
