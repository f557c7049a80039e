"""healpy's pixel windows and quadrature weights, and what happens when it cannot download them.

Its files hold each weight less 1.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path
from typing import Any

import healpy
import numpy as np
from astropy.utils import data

from isw._base.types import Array
from isw.harmonics.transforms.rings import nside_of
from isw.harmonics.windows import pixel_window
from isw.healpy._arguments import is_unseen
from isw.healpy._dispatch import Function, Unsupported, accelerates, require, warn

_FAILURES = (OSError, HTTPException)
_TABULATED = [2**order for order in range(14)]
_PATIENCE_SECONDS = 10
_timed_out = False


@contextmanager
def _downloading() -> Iterator[None]:
    """Behind a firewall each attempt takes a minute to fail. After one, look only in astropy's cache."""
    global _timed_out
    start = time.monotonic()
    try:
        with data.conf.set_temp("allow_internet", data.conf.allow_internet and not _timed_out):
            yield
    except _FAILURES:
        _timed_out |= time.monotonic() - start > _PATIENCE_SECONDS
        raise


@accelerates(healpy.pixwin)
def pixwin(nside: Any, pol: Any = False, lmax: Any = None, datapath: Any = None) -> Any:
    if datapath is not None:
        return pixwin.__wrapped__(nside, pol, lmax, datapath)
    return downloaded_or_computed(pixwin.__wrapped__, nside, pol, lmax)


def downloaded_or_computed(tabulated: Function, nside: Any, pol: Any, lmax: Any = None) -> Any:
    """The pixel window from healpy's function `tabulated`, or else from the shapes of the pixels."""
    try:
        with _downloading():
            return tabulated(nside, pol) if lmax is None else tabulated(nside, pol, lmax)
    except _FAILURES:
        if nside not in _TABULATED:
            raise
    warn(
        f"healpy could not download the pixel window for nside {nside}, so isw computed it. "
        "The two agree to 0.05%"
    )
    stop = 3 * nside if lmax is None else lmax + 1
    windows = tuple(pixel_window(nside, 4 * nside, spin)[:stop] for spin in (0, 2)[: 1 + bool(pol)])
    return windows if pol else windows[0]


def downloaded_weights(name: str) -> str | None:
    """The file that healpy would fetch, or find in astropy's cache. Like healpy, log a failure and go on."""
    try:
        with (
            _downloading(),
            data.conf.set_temp("dataurl", healpy.sphtfunc.DATAURL),
            data.conf.set_temp("dataurl_mirror", healpy.sphtfunc.DATAURL_MIRROR),
            data.conf.set_temp("remote_timeout", 30),
        ):
            return data.get_pkg_data_filename(name, package="healpy")
    except _FAILURES as error:
        message = "Could not download pixel weights %s: %s. Proceeding without pixel weights."
        logging.getLogger("healpy").warning(message, name, error)
        return None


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
