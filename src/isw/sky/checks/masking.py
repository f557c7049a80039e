"""Slips between a map and its mask: one given for the other, or the mask applied already."""

from functools import lru_cache

import ducc0
import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Mask
from isw.harmonics.transforms import nside_of
from isw.sky.labels import Doubt, Label

PAIRS = 4000
FEWEST_SAMPLES = 30
FAINT_EDGE = 0.3
"""The typical size of values at the footprint's edge, over that inside, below which a map is tapered."""
MANY_ZEROS = 0.02


def check_against_mask(values: Array, kept: Mask, label: Label) -> list[str]:
    """Of one map as it was given, before the pixels outside `kept` are dropped."""
    pairs = _neighbours(nside_of(values))
    sample, inside = values[pairs], kept[pairs]
    if _is_mask(sample):
        raise InputError(
            f"{label} holds regions of 0 and of 1, so it seems to be a mask and not a map. Check the order "
            f"of the arguments, and which column is read. {label.overruling()}"
        )
    zero = sample == 0
    if not zero.any():
        return []
    if inside.any() and zero[inside].all() and np.any(abs(sample) > 0) and not np.any(abs(values[kept]) > 0):
        raise InputError(
            f"{label} is zero wherever its mask keeps it, and not elsewhere, so the mask seems inverted. "
            "A mask is 1 or True where the sky is observed, which is the opposite of np.ma's"
        )
    held = inside & (abs(sample) > 0)
    edge = sample[held & (zero & ~inside)[::-1]]
    if edge.size < FEWEST_SAMPLES or np.median(abs(edge)) > FAINT_EDGE * np.median(abs(sample[held])):
        return []
    return [
        Doubt(
            f"{label} fades to zero at the edge of its mask, as if it had been multiplied by an apodised "
            "one, so its power will be too low. Give the map as it was before that."
        )
    ]


def check_zeros(values: Array, observed: Mask, label: Label) -> None:
    """Refuse a field of both signs that is exactly 0 too often, as under the holes of a mask."""
    pixels = _neighbours(nside_of(values))[0]
    sample = values[pixels][observed[pixels]]
    zeros = np.count_nonzero(sample == 0)
    if zeros < max(FEWEST_SAMPLES, MANY_ZEROS * sample.size) or not sample.min() < 0 < sample.max():
        return
    # A map of rounded values has as many of its other values.
    if zeros > 5 * np.unique(sample[sample != 0], return_counts=True)[1].max():
        raise InputError(
            f"{label} is exactly 0 on {zeros / sample.size:.0%} of the unmasked sky, as if it had been "
            f"multiplied by a mask. Give that mask, or {label.stating('missing', 0)}. {label.overruling()}"
        )


def check_weighted_once(values: Array, weights: Array, label: Label) -> list[str]:
    """Doubt a map whose size follows the weights that are about to be applied to it."""
    pairs = _neighbours(nside_of(values))
    both = weights[pairs].min(axis=0)
    top = np.max(both, initial=0)
    low, high = (both > 0) & (both < 0.8 * top), both > 0.95 * top
    fewest = min(np.count_nonzero(low), np.count_nonzero(high))
    if fewest < FEWEST_SAMPLES:
        return []
    # Differences between neighbours are nearly independent, and hold no large-scale structure.
    steps = abs(values[pairs[0]] - values[pairs[1]])
    if not (typical := np.median(steps[high])):
        return []
    found, if_weighted = np.median(steps[low]) / typical, np.median(weights[pairs[:, low]]) / top
    if found > min(0.25 + 0.75 * if_weighted, 1 - 3.5 / np.sqrt(fewest)):
        return []
    return [
        Doubt(
            f"{label} is only {found:.2f} times as strong where its weights are low, as if it had been "
            "multiplied by them already. Its power will then be too low: give the map as it was before that."
        )
    ]


def _is_mask(sample: Array) -> bool:
    """Mostly 0 and 1, and in regions, unlike the occupied pixels of a sparse catalogue."""
    if not (np.fmin.reduce(sample, axis=None) > -0.05 and 0.99 < np.fmax.reduce(sample, axis=None) < 1.05):
        return False
    on, off = np.mean(sample > 0.99), np.mean(~(sample > 0.01))
    upper = sample > 0.5
    by_chance = 2 * upper.mean() * (1 - upper.mean())
    return bool(min(on, off) > 0.01 and on + off > 0.5 and np.mean(upper[0] != upper[1]) < 0.5 * by_chance)


@lru_cache(maxsize=16)
def _neighbours(nside: int) -> Array:
    """A fixed sample of pixels, each with one that is a pixel or about a degree away, of shape (2, pairs)."""
    grid, rng = ducc0.healpix.Healpix_Base(nside, "RING"), np.random.default_rng(0)
    pixels = np.sort(rng.choice(grid.npix(), min(PAIRS, grid.npix()), replace=False))
    centres = grid.pix2vec(pixels)
    aside = np.cross(centres, rng.standard_normal(centres.shape))
    aside *= max(1 / nside, np.radians(1)) / np.linalg.norm(aside, axis=1, keepdims=True)
    return np.stack([pixels, grid.vec2pix(centres + aside)])
