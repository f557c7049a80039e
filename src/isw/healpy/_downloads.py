"""The tables that healpy downloads, and what happens when it cannot."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import Any

import healpy
from astropy.utils import data

from isw.harmonics.windows import pixel_window
from isw.healpy._dispatch import Function, accelerates, warn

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
