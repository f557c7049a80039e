"""Transforms between real modes and HEALPix RING maps."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from isw._base.types import Array, Modes
from isw._base.workers import share_skies, slices
from isw._core import alms
from isw.harmonics.modes import alm_from_modes, lmax_of, mode_count, precision_of
from isw.harmonics.transforms.rings import (
    FIELDS_AT_ONCE,
    Layout,
    add_maps_to_alm,
    alm_to_maps,
    as_pixels,
    nside_of,
    pixel_area,
    transform_seconds,
)
from isw.harmonics.transforms.rotation import euler_angles, rotate_alm, rotation_seconds

__all__ = ["analyse", "nside_of", "pixel_area", "rotate", "synthesise"]

_BATCH_MODES = 2**23
"""Bounds the copies of a_lm and the rings' sums that a batch of large skies holds."""


def synthesise(modes: Modes, nside: int, workers: int = 1, *, out: Array | None = None) -> Array:
    """S: the field at the pixel centres, for one sky or a stack, in the modes' precision or that of `out`."""
    skies, layout = modes.reshape(-1, modes.shape[-1]), Layout(lmax_of(modes), lmax_of(modes))
    maps = np.empty((len(skies), 12 * nside**2), precision_of(modes)) if out is None else out

    def transform(batch: slice, workers: int) -> None:
        alm_to_maps(alm_from_modes(skies[batch], complex), maps[batch], layout, workers)

    _in_batches(transform, len(skies), transform_seconds(nside, layout), layout.lmax, workers)
    return maps.reshape(*modes.shape[:-1], maps.shape[1])


def analyse(maps: Array, lmax: int, workers: int = 1, *, dtype: DTypeLike | None = None) -> Modes:
    """A = (4π / npix) Sᵀ: one pass with no weights, for one map or a stack.

    The sums are in double precision, and the result in `dtype` or the maps' precision. Contiguous bool,
    float32 and float64 maps are read without a copy.
    """
    skies, layout = maps.reshape(-1, maps.shape[-1]), Layout(lmax, lmax)
    modes = np.empty((len(skies), mode_count(lmax)), dtype or precision_of(maps))

    def transform(batch: slice, workers: int) -> None:
        alm = np.zeros((batch.stop - batch.start, layout.size), complex)
        add_maps_to_alm(as_pixels(skies[batch]), alm, layout, workers)
        alms.to_modes(alm.view(float), lmax, modes[batch])

    _in_batches(transform, len(skies), transform_seconds(nside_of(maps), layout), lmax, workers)
    return modes.reshape(*maps.shape[:-1], modes.shape[1])


def rotate(modes: Modes, matrix: Array, workers: int = 1) -> Modes:
    """The field after the sky turns, so that what lay at the unit vector n now lies at ``matrix @ n``."""
    skies, lmax, angles = modes.reshape(-1, modes.shape[-1]), lmax_of(modes), euler_angles(matrix)
    turned = np.empty(skies.shape, precision_of(modes))

    def transform(batch: slice, workers: int) -> None:
        alm = alm_from_modes(skies[batch], complex)
        rotate_alm(alm, lmax, *angles, workers)
        alms.to_modes(alm.view(float), lmax, turned[batch])

    _in_batches(transform, len(skies), rotation_seconds(lmax), lmax, workers)
    return turned.reshape(modes.shape)


def _in_batches(
    transform: Callable[[slice, int], None], count: int, seconds: float, lmax: int, workers: int
) -> None:
    """Call ``transform(skies, threads)`` on batches of skies, each of which takes about `seconds`."""
    modes = mode_count(lmax)
    # Small skies come many at a time, to spread the cost of a call.
    size = FIELDS_AT_ONCE * math.ceil(1e-3 / FIELDS_AT_ONCE / (seconds + 1e-6))
    size = max(1, min(size, _BATCH_MODES // modes))
    batches = slices(count, size)

    def in_turn(some: slice, threads: int) -> None:
        for batch in batches[some]:
            transform(batch, threads)

    share_skies(in_turn, len(batches), seconds * min(size, count), lmax, workers)
