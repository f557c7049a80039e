"""Where a map's Galactic plane lies: as a gap in a mask, or as a ridge or trough in a map's values.

Each frame puts the plane along its own great circle. These functions sample a fixed grid of Galactic
coordinates as each frame would place it, so their cost does not depend on nside.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import ducc0
import numpy as np

from isw._base.types import Array, Mask
from isw.harmonics.transforms import nside_of
from isw.sky.frames import frame_rotation, unit_vectors

GAP_LATITUDES = np.arange(-56.0, 57.0, 2.0)
ON_PLANE = GAP_LATITUDES.size // 2
GAP_SECTORS = 24
LEAST_COVER = 0.9
MOST_OFFSET = 4.0
"""Degrees. Real Galactic masks are lopsided by up to 3°, by the measure of `Gap.offset`."""

STRIP_LATITUDES = np.array([0.0, -20.0, 20.0, -35.0, 35.0])
STRIP_SECTORS = 12
LEAST_CONTRAST = 3.5
"""How far the plane must stand out, in units of the scatter between strips away from it."""


class Gap(NamedTuple):
    """The share of the plane that is masked, and how far the gap's middle typically is from it, in degrees.

    `offset` is infinite unless most of the gap has observed sky on both sides.
    """

    cover: float
    offset: float

    @property
    def is_plane(self) -> bool:
        return self.cover >= LEAST_COVER and self.offset <= MOST_OFFSET


def gap_pixels(nside: int, frame: str) -> Array:
    """Pixel numbers by latitude, sector of longitude and sample."""
    return _pixels(nside, frame, strips=False)


def cover(kept: Mask) -> float:
    """The masked share of a sample."""
    return 1 - np.count_nonzero(kept) / kept.size


def gap(kept: Mask) -> Gap:
    """The gap in a mask that was sampled at `gap_pixels`."""
    covered = cover(kept[ON_PLANE])
    if covered < 0.5:
        return Gap(covered, math.inf)
    is_open = kept.mean(axis=-1) >= 0.5
    north, south = is_open[ON_PLANE:], is_open[ON_PLANE::-1]
    # Beyond each edge there must be more sky than mask, which the chance gaps of a ragged footprint lack.
    bounded = _opens_out(north) & _opens_out(south)
    step = GAP_LATITUDES[1] - GAP_LATITUDES[0]
    offsets = np.where(bounded, step * abs(north.argmax(axis=0) - south.argmax(axis=0)) / 2, math.inf)
    closest = np.sort(offsets)[: 3 * GAP_SECTORS // 4]
    return Gap(covered, float(closest.mean()))


def _opens_out(is_open: Mask) -> Mask:
    return 2 * is_open.sum(axis=0) > len(is_open) - is_open.argmax(axis=0)


def contrast(values: Array, frame: str, kept: Mask | None = None) -> Array:
    """How far each sector of the plane lies above (+) or below (−) both its flanks. NaN where unknown."""
    pixels = _pixels(nside_of(values), frame, strips=True)
    sample = values.take(pixels) if kept is None else np.where(kept.take(pixels), values.take(pixels), np.nan)
    strips = sample.sum(axis=-1, dtype=np.float64) / pixels.shape[-1]
    if (partial := np.isnan(strips)).any():
        counts = np.count_nonzero(~np.isnan(sample[partial]), axis=-1)
        sums = np.nansum(sample[partial], axis=-1, dtype=np.float64)
        strips[partial] = sums / np.where(4 * counts >= pixels.shape[-1], counts, np.nan)
    away = strips[1:][~np.isnan(strips[1:])]
    if away.size < STRIP_SECTORS // 2:
        return np.full(STRIP_SECTORS, np.nan)
    # The floor keeps rounding in a flat map from counting as contrast.
    scatter = away.std() + 1e-6 * abs(away).max() + 1e-30
    above, below = strips[0] - np.fmax(strips[1], strips[2]), strips[0] - np.fmin(strips[1], strips[2])
    return (np.maximum(above, 0) + np.minimum(below, 0)) / scatter


def stands_out(contrasts: Array) -> bool:
    """Whether half of the plane is a ridge, or half of it a trough."""
    return any(2 * np.count_nonzero(sign * contrasts > LEAST_CONTRAST) >= STRIP_SECTORS for sign in (1, -1))


@lru_cache(maxsize=48)
def _pixels(nside: int, frame: str, *, strips: bool) -> Array:
    sectors, samples = (STRIP_SECTORS, 256) if strips else (GAP_SECTORS, 4)
    longitude = (np.arange(sectors * samples).reshape(sectors, samples) + 0.5) * 360 / (sectors * samples)
    latitude = (STRIP_LATITUDES if strips else GAP_LATITUDES)[:, None, None]
    if strips:
        latitude = latitude + (np.arange(samples) % 8 - 3.5) / 2  # a strip is 4° wide
    directions = unit_vectors(longitude, latitude) @ frame_rotation("galactic", frame).T
    return ducc0.healpix.Healpix_Base(nside, "RING").vec2pix(directions)
