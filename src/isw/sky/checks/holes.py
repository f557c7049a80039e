"""Regions of a map that are blank, but that its mask leaves in."""

from functools import lru_cache

import ducc0
import numpy as np

from isw._base.types import Array, Mask
from isw.harmonics.transforms import nside_of

FINEST_SAMPLE = 128
FINEST_CELL = 16
LEAST_TALLY = 10
"""Cells grow until a typical one holds this many objects, so that an empty one is no accident."""


def blank_share(values: Array, observed: Mask, blank: float, *, whole_counts: bool = False) -> float:
    """The share of the observed sky in cells, 3.7° across or more, where every pixel equals `blank`."""
    glance = slice(None, None, values.size // 4096 | 1)
    if not np.any(observed[glance] & (values[glance] == blank)):
        return 0.0
    nside = nside_of(values)
    pixels = _nested_sample(nside)
    sample, area = values[pixels], observed[pixels]
    tally = np.where(area, sample if whole_counts else sample != blank, 0)
    total = np.count_nonzero(area)

    cells = min(pixels.size, 12 * FINEST_CELL**2)
    while cells >= 12:
        tally, area = (part.reshape(cells, -1).sum(axis=1) for part in (tally, area))
        judged = area >= max(1, area.max() / 2)
        if (found := are_blank(tally[judged])) is not None:
            return float(area[judged][tally[judged] == 0].sum() / total) if found else 0.0
        cells //= 4
    return 0.0


def are_blank(tallies: Array, *, lone: bool = False) -> bool | None:
    """Whether the empty cells among these are unobserved, or None if the cells hold too little to tell.

    With `lone`, a few suffice where the other cells are all far from empty.
    """
    held = tallies[tallies > 0]
    if not held.size or (typical := np.median(held)) < LEAST_TALLY:
        return None
    # Clustering empties a few cells too, but it leaves more of them nearly empty.
    empty, nearly = tallies.size - held.size, np.count_nonzero(held <= 2)
    stands_apart = lone and typical > 1.5 * LEAST_TALLY and np.count_nonzero(held <= typical / 3) < 2 * empty
    return bool(empty > 2 * nearly + 3 or stands_apart)


@lru_cache(maxsize=8)
def _nested_sample(nside: int) -> Array:
    """RING pixel numbers under the pixels of a NESTED grid that is no finer than the map."""
    grid = ducc0.healpix.Healpix_Base(min(FINEST_SAMPLE, 1 << nside.bit_length() - 1), "NEST")
    return ducc0.healpix.Healpix_Base(nside, "RING").vec2pix(grid.pix2vec(np.arange(grid.npix())))
