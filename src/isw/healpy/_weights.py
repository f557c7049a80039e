"""healpy's quadrature weights. Its files hold each weight less 1."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import healpy
import numpy as np

from isw._base.types import Array
from isw.harmonics.transforms.rings import nside_of
from isw.healpy._arguments import is_unseen
from isw.healpy._dispatch import Unsupported, require
from isw.healpy._downloads import downloaded_weights


@lru_cache(maxsize=16)
def ring_weights(nside: int) -> tuple[float, ...]:
    """The weights of the northern rings, from the tables that healpy ships."""
    file = Path(healpy.sphtfunc.DATAPATH, f"weight_ring_n{nside:05d}.fits")
    require(file.is_file(), "healpy has no ring weights at this nside")
    return tuple((1 + _first_column(file)).tolist())


def pixel_weights(nside: int, datapath: Any) -> list[Array] | None:
    """The weights along one quadrant of each northern ring, or None if their download fails."""
    name = f"full_weights/healpix_full_weights_nside_{nside:04d}.fits"
    file = downloaded_weights(name) if datapath is None else Path(datapath, name)
    if file is None:
        return None
    try:
        return _unfolded(Path(file), Path(file).stat().st_mtime_ns, nside)
    except OSError:
        raise Unsupported("the pixel weights cannot be read") from None


@lru_cache(maxsize=1)
def _unfolded(file: Path, modified: int, nside: int) -> list[Array]:
    """The file lists the first half of each quadrant, of which the second is the mirror image."""
    stored = 1 + _first_column(file)
    places = list(_places_in_half_quadrant(nside))
    ends = np.cumsum([place.max() + 1 for place in places])
    require(ends[-1] == stored.size, "the pixel weights are for another nside")
    return [half[place] for half, place in zip(np.split(stored, ends[:-1]), places, strict=True)]


def _places_in_half_quadrant(nside: int) -> Iterator[Array]:
    for ring in range(1, 2 * nside + 1):
        place = np.arange(min(ring, nside), dtype=np.int16)
        shifted = ring < nside or (ring - nside) % 2 == 0
        yield np.minimum(place, place.size - shifted - place)


def weigh_pixels(sky: Array, quadrants: list[Array]) -> None:
    """Apply `pixel_weights` to a float64 map in place, with UNSEEN as zero."""
    sky[is_unseen(sky)] = 0
    start = 0
    for weights in quadrants:
        stop = start + 4 * weights.size
        sky[start:stop].reshape(4, -1)[...] *= weights
        if stop < sky.size / 2 + 2 * nside_of(sky):
            sky[sky.size - stop : sky.size - start].reshape(4, -1)[...] *= weights
        start = stop


def _first_column(file: Path) -> Array:
    from astropy.io import fits

    return np.array(fits.getdata(file, 1, memmap=False).field(0), float).ravel()
