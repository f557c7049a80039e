"""Maps brought to another nside or frame."""

import ducc0
import numpy as np

from isw._base import progress
from isw._base.types import Array
from isw._base.workers import slices
from isw.harmonics.transforms import nside_of
from isw.harmonics.transforms.resampling import degrade, upgrade
from isw.sky.frames import frame_rotation

BLOCK = 1 << 16


def is_power_of_two(nside: int) -> bool:
    return nside & (nside - 1) == 0


def resample(values: Array, frame: str, nside: int, target_frame: str) -> Array:
    """The mean of a RING map over each pixel of another grid. NaN spreads to every pixel that it touches.

    Within one frame, and between powers of two, the mean is exact. Otherwise it is taken over 4 × 4 points
    in each pixel, or 2 × 2 above nside 256, or at the centre above nside 1024.
    """
    own = nside_of(values)
    if frame == target_frame and (own == nside or (is_power_of_two(own) and is_power_of_two(nside))):
        return _rescaled(values, nside)
    side = 4 if nside <= 256 else 2 if nside <= 1024 else 1
    if own > side * nside and is_power_of_two(own):
        values = _rescaled(values, 1 << (side * nside).bit_length() - 1)
    elif own > side * nside:
        side = -(-own // nside)
    return _sampled(values, frame_rotation(target_frame, frame), nside, side)


def values_at(values: Array, directions: Array) -> Array:
    """A RING map's pixel in each direction."""
    return values[ducc0.healpix.Healpix_Base(nside_of(values), "RING").vec2pix(directions)]


def heights(nside: int, frame: str, above: str) -> Array:
    """For each RING pixel of a map in `frame`, the sine of its latitude in the frame `above`."""
    pole, grid = frame_rotation(above, frame)[:, 2], ducc0.healpix.Healpix_Base(nside, "RING")
    parts = [grid.pix2vec(np.arange(part.start, part.stop)) @ pole for part in slices(grid.npix(), BLOCK)]
    return np.clip(np.concatenate(parts), -1, 1)


def _rescaled(values: Array, nside: int) -> Array:
    pixels = 12 * nside**2
    if pixels >= values.size:
        return values if pixels == values.size else upgrade(values, pixels // values.size)
    children = values.size // pixels
    return degrade(
        values, children, lambda sums, counts: np.where(counts == children, sums / children, np.nan)
    )


def _sampled(values: Array, rotation: Array, nside: int, side: int) -> Array:
    """The mean over side × side points in each pixel, each looked up at ``rotation @ point``."""
    target, fine = (ducc0.healpix.Healpix_Base(n, "RING") for n in (nside, nside * side))
    offsets = np.array([(x, y, 0) for x in range(side) for y in range(side)])[:, None]
    result = np.empty(target.npix(), np.result_type(values, np.float32))
    with progress.task("Resampling", result.size) as advance:
        for block in slices(result.size, max(1, BLOCK // side**2)):
            pixels = np.arange(block.start, block.stop)[None]
            if side > 1:
                pixels = fine.xyf2pix(target.pix2xyf(pixels) * (side, side, 1) + offsets)
            result[block] = values_at(values, fine.pix2vec(pixels) @ rotation.T).mean(axis=0)
            advance(block.stop - block.start)
    return result
