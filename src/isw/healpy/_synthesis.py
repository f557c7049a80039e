"""From a_lm to maps."""

from collections.abc import Sequence
from typing import Any

import healpy
import numpy as np

from isw._base.limits import MAX_NSIDE
from isw._base.types import Array
from isw._core import alms as kernel
from isw.harmonics.transforms.rings import MAX_SPIN, Layout, Rows, alm_to_maps, highest_lmax
from isw.healpy._alms import beam_windows, window_of
from isw.healpy._arguments import alm_rows, by_spin, integral, is_writable_in_place, layout_of, rows_of, whole
from isw.healpy._dispatch import Unsupported, accelerates, get_threads, require
from isw.healpy._tables import downloaded_or_computed


@accelerates(healpy.alm2map)
def alm2map(
    alms: Any,
    nside: Any,
    lmax: Any = None,
    mmax: Any = None,
    pixwin: Any = False,
    fwhm: Any = 0.0,
    sigma: Any = None,
    pol: Any = True,
    inplace: Any = False,
    verbose: Any = True,
) -> Array:
    rows, single = alm_rows(alms)
    layout = _stated_layout(rows[0].size, lmax, mmax)
    nside = checked_nside(nside, layout)
    require(single or not pol or len(rows) == 3, "polarisation needs three fields")
    require(single or not (pixwin and inplace), "a pixel window on a stack, in place")
    windows = sky_windows(len(rows), nside, layout, pixwin, fwhm, sigma, pol)
    if windows is not None:
        require(layout.mmax == layout.lmax, "a window with mmax < lmax")
        require(not inplace or is_writable_in_place(rows_of(alms, "fc")[0]), "not writable complex128")
        rows = filtered(rows, windows, layout, inplace=inplace)
    maps = synthesised(rows, nside, layout, pol)
    return maps[0] if single else maps


@accelerates(healpy.alm2map_spin)
def alm2map_spin(alms: Any, nside: Any, spin: Any, lmax: Any, mmax: Any = None) -> list[Array]:
    rows, _ = alm_rows(alms)
    require(len(rows) == 2, "not two fields")
    layout = _stated_layout(rows[0].size, whole(integral(lmax)), integral(mmax))
    maps = [np.empty(12 * checked_nside(nside, layout) ** 2) for _ in rows]
    alm_to_maps(rows, maps, with_spin(layout, spin), get_threads())
    return maps


@accelerates(healpy.alm2map_der1)
def alm2map_der1(alm: Any, nside: Any, lmax: Any = None, mmax: Any = None) -> Array:
    (row, *_), single = alm_rows(alm)
    require(single, "not one set of a_lm")
    layout = _stated_layout(row.size, lmax, mmax)
    maps, ell = np.empty((3, 12 * checked_nside(nside, layout) ** 2)), np.arange(layout.lmax + 1.0)
    # The gradient is the field of spin 1 whose E modes are √(l(l + 1)) a_lm.
    (modes,) = filtered([row], [np.sqrt(ell * (ell + 1))], layout, inplace=False)
    alm_to_maps([modes, np.zeros(row.size, complex)], maps[1:], with_spin(layout, 1), get_threads())
    alm_to_maps([row], maps[:1], layout, get_threads())
    return maps


def _stated_layout(size: int, lmax: Any, mmax: Any) -> Layout:
    """Unlike the filters, the transforms do not work out lmax from mmax."""
    layout = layout_of(size, lmax, mmax)
    if layout is None or (lmax is None and layout.mmax < layout.lmax):
        raise Unsupported("the size does not fit lmax and mmax")
    return layout


def with_spin(layout: Layout, spin: Any) -> Layout:
    return Layout(layout.lmax, layout.mmax, whole(integral(spin), 1, min(MAX_SPIN, layout.lmax)))


def checked_nside(nside: Any, layout: Layout) -> int:
    nside = whole(nside, 1, MAX_NSIDE)
    require(layout.lmax <= highest_lmax(nside), "lmax is far beyond nside")
    return nside


def sky_windows(
    fields: int, nside: int, layout: Layout, pixwin: Any, fwhm: Any, sigma: Any, pol: Any
) -> list[Array] | None:
    """The beam times the pixel window for each field, or None without either."""
    beams = beam_windows(fields, layout.lmax, fwhm, sigma, None, pol)
    if not pixwin:
        return beams
    tables = downloaded_or_computed(healpy.sphtfunc.pixwin, nside, True)
    pixels = [window_of(np.asarray(tables[bool(pol and field)]), layout.lmax) for field in range(fields)]
    return pixels if beams is None else [beam * pixel for beam, pixel in zip(beams, pixels, strict=True)]


def filtered(rows: Rows, windows: Sequence[Array], layout: Layout, *, inplace: bool) -> list[Array]:
    results = [row if inplace else np.empty_like(row) for row in rows]
    for row, window, result in zip(rows, windows, results, strict=True):
        kernel.scale(row, window, layout.mmax, result)
    return results


def synthesised(rows: Rows, nside: int, layout: Layout, pol: Any) -> Array:
    maps = np.empty((len(rows), 12 * nside**2))
    for sky, sky_layout in by_spin(len(rows), layout, pol):
        alm_to_maps(rows[sky], maps[sky], sky_layout, get_threads())
    return maps
