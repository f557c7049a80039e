"""Whether a map is far smoother when its pixels are read in the other ordering."""

import math
from functools import lru_cache

import ducc0
import numpy as np

from isw._base.types import Array
from isw.harmonics.transforms import nside_of
from isw.sky.resampling import is_power_of_two

PAIRS = 6000
GLANCE = 8
LEAST_NSIDE = 8
"""A coarser map has too few pixels to tell."""


def smoother_if_reordered(values: Array, *, was_nested: bool = False) -> bool:
    """`values` are in RING order by the stated ordering, which was NESTED if `was_nested`."""
    nside = nside_of(values)
    if nside < LEAST_NSIDE or not is_power_of_two(nside):
        return False
    stated, other = _neighbours(nside, was_nested)
    noise = math.sqrt(1 / stated.shape[1] + 1 / other.shape[1])
    # Real maps are so much smoother as stated that a glance settles it.
    glance = _likeness(values[stated[:, ::GLANCE]]) - _likeness(values[other[:, ::GLANCE]])
    if glance > 4 * noise * math.sqrt(GLANCE):
        return False
    margin = 0.03 + 5 * noise
    likeness = _likeness(values[other])
    return bool(likeness > margin and likeness > _likeness(values[stated]) + margin)


def _likeness(pairs: Array) -> float:
    """Fisher's z of the rank correlation within pairs, or NaN if they are nearly all alike."""
    ranks, commonest = _centred_ranks(pairs.ravel())
    if pairs.size - commonest < 100:
        return np.nan
    first, second = ranks.reshape(pairs.shape)
    correlation = 2 * (first @ second) / (first @ first + second @ second)
    return math.atanh(min(max(correlation, -0.99), 0.99))


def _centred_ranks(sample: Array) -> tuple[Array, int]:
    """Ranks about their mean, in any unit, and how often the commonest value occurs."""
    if sample.dtype == bool:
        kept = int(np.count_nonzero(sample))
        return sample - kept / sample.size, max(kept, sample.size - kept)
    # Missing pixels tie with each other, so the shape of a footprint counts too. NaN would slow the sort.
    sample = np.fmin(sample, np.inf)
    order, ranks = sample.argsort(), np.empty(sample.size)
    ordered = sample[order]
    # Ties share the middle of their run.
    edges = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1], [True])))
    counts = edges[1:] - edges[:-1]
    ranks[order] = np.repeat((edges[1:] + edges[:-1] - sample.size) / 2, counts)
    return ranks, counts.max()


@lru_cache(maxsize=16)
def _neighbours(nside: int, was_nested: bool) -> tuple[Array, Array]:
    """Pairs of array positions that are about a degree apart by the stated ordering, and by the other one.

    Pixels with close numbers are close on the sky in both orderings, so each pair has distant numbers:
    it lies across rings for RING, and across the edge of a large block for NESTED.
    """
    ring, nested = (ducc0.healpix.Healpix_Base(nside, scheme) for scheme in ("RING", "NEST"))
    rng = np.random.default_rng(0)
    step, block = max(1, nside // 64), nside // 4
    x, y, face = rng.integers(0, (nside, nside, 12), (PAIRS, 3)).T
    near = np.stack([x, y, face], axis=-1)
    ring_pairs = _with_next(near, step, ring, np.zeros(PAIRS, int))
    axis = rng.integers(0, 2, PAIRS)
    near[np.arange(PAIRS), axis] = rng.integers(0, 4, PAIRS) * block + block - step
    nested_pairs = _with_next(near, step, nested, axis)
    if was_nested:
        return nested.nest2ring(nested_pairs), nested.nest2ring(ring_pairs)
    return ring_pairs, nested_pairs


def _with_next(places: Array, step: int, grid: ducc0.healpix.Healpix_Base, axis: Array) -> Array:
    """Distinct pairs of pixels that are `step` apart along a face's x or y axis."""
    coarse = ducc0.healpix.Healpix_Base(grid.nside() // step, "NEST")
    cells = coarse.xyf2pix(places // (step, step, 1))
    # The neighbours run from the south-west round by the west; 4 is the next in x, and 2 the next in y.
    beside = coarse.pix2xyf(coarse.neighbors(cells)[np.arange(len(cells)), 4 - 2 * axis])
    within = places % (step, step, 1)
    pairs = np.stack([grid.xyf2pix(places), grid.xyf2pix(beside * (step, step, 1) + within)])
    return pairs[:, np.unique(2 * pairs[0] + axis, return_index=True)[1]]
