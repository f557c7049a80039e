"""From maps to a_lm, and what is built on that."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import healpy
import numpy as np

from isw._base.types import Array
from isw.harmonics.transforms.iteration import refine
from isw.harmonics.transforms.resampling import UNSEEN, reorder
from isw.harmonics.transforms.rings import Layout, add_maps_to_alm, as_pixels, nside_of, ring_lengths
from isw.healpy._alms import beam_windows, cross_spectra
from isw.healpy._arguments import by_spin, has_mask, integral, is_unseen, map_rows, masked, real, whole
from isw.healpy._dispatch import accelerates, get_threads, require
from isw.healpy._synthesis import filtered, synthesised, with_spin
from isw.healpy._tables import pixel_weights, ring_weights, weigh_pixels


@dataclass(frozen=True)
class Quadrature:
    """The options of `map2alm` that say how the pixels are summed, under healpy's names."""

    iter: Any = 3
    use_weights: Any = False
    use_pixel_weights: Any = False
    datapath: Any = None
    gal_cut: Any = 0


@accelerates(healpy.map2alm, fills_masks=True)
def map2alm(
    maps: Any,
    lmax: Any = None,
    mmax: Any = None,
    iter: Any = 3,
    pol: Any = True,
    use_weights: Any = False,
    datapath: Any = None,
    gal_cut: Any = 0,
    use_pixel_weights: Any = False,
    verbose: Any = True,
) -> Array:
    rows, _, nside = map_rows(maps)
    quadrature = Quadrature(iter, use_weights, use_pixel_weights, datapath, gal_cut)
    alm = analysed(rows, layout_for(nside, integral(lmax), integral(mmax)), pol, quadrature)
    return alm[0] if len(alm) == 1 else alm


@accelerates(healpy.map2alm_spin, fills_masks=True)
def map2alm_spin(maps: Any, spin: Any, lmax: Any = None, mmax: Any = None) -> list[Array]:
    rows, _, nside = map_rows(maps)
    require(len(rows) == 2, "not two maps")
    layout = with_spin(layout_for(nside, integral(lmax), integral(mmax)), spin)
    alm = np.zeros((2, layout.size), complex)
    _analyse_sky([as_pixels(row) for row in rows], alm, layout, 0, None)
    return list(alm)


@accelerates(healpy.anafast, fills_masks=True)
def anafast(
    map1: Any,
    map2: Any = None,
    nspec: Any = None,
    lmax: Any = None,
    mmax: Any = None,
    iter: Any = 3,
    alm: Any = False,
    pol: Any = True,
    use_weights: Any = False,
    datapath: Any = None,
    gal_cut: Any = 0,
    use_pixel_weights: Any = False,
) -> Any:
    skies = [map_rows(maps)[0] for maps in (map1, map2) if maps is not None]
    require(map1 is not None and len(skies[0]) == len(skies[-1]), "the two sets of maps differ in number")
    layout = layout_for(nside_of(skies[0][0]), lmax, mmax)
    require(layout == layout_for(nside_of(skies[-1][0]), lmax, mmax), "the two sets of maps differ in lmax")
    quadrature = Quadrature(iter, use_weights, use_pixel_weights, datapath, gal_cut)
    alms = [analysed(rows, layout, pol, quadrature) for rows in skies]
    spectra = cross_spectra(list(alms[0]), list(alms[-1]), layout, layout.lmax + 1)
    if len(spectra) == 1:
        spectra, alms = spectra[0], [stack[0] for stack in alms]
    return (spectra[:nspec], *alms) if alm else spectra[:nspec]


@accelerates(healpy.smoothing, fills_masks=True)
def smoothing(
    map_in: Any,
    fwhm: Any = 0.0,
    sigma: Any = None,
    beam_window: Any = None,
    pol: Any = True,
    iter: Any = 3,
    lmax: Any = None,
    mmax: Any = None,
    use_weights: Any = False,
    use_pixel_weights: Any = False,
    datapath: Any = None,
    verbose: Any = True,
    nest: Any = False,
) -> Array:
    rows, single, nside = map_rows(map_in)
    require(single or len(rows) > 1, "a stack of one map")
    require(not nest or nside.bit_count() == 1, "NESTED needs a power of 2")
    layout, threads = layout_for(nside, lmax, mmax), get_threads()
    require(single or pol or layout.mmax == layout.lmax, "a stack of scalars with mmax < lmax")
    windows = beam_windows(len(rows), layout.lmax, fwhm, sigma, beam_window, pol)
    rings = [reorder(row, to_nest=False, workers=threads) for row in rows] if nest else rows
    alm = analysed(rings, layout, pol, Quadrature(iter, use_weights, use_pixel_weights, datapath))
    del rings
    if windows is not None:
        filtered(alm, windows, layout, inplace=True)
    maps = synthesised(alm, nside, layout, pol)
    del alm
    for smoothed, row in zip(maps, rows, strict=True):
        if nest:
            smoothed[:] = reorder(smoothed, to_nest=True, workers=threads)
        smoothed[is_unseen(row)] = UNSEEN
    maps = maps[0] if single else maps
    return masked(maps) if has_mask(map_in) else maps


def layout_for(nside: int, lmax: Any, mmax: Any) -> Layout:
    """healpy prints a warning for lmax above 4 nside, so those calls stay its own."""
    lmax = 3 * nside - 1 if lmax is None else whole(lmax, 0, 4 * nside)
    return Layout(lmax, lmax if mmax is None else whole(mmax, 0, lmax))


def analysed(rows: list[Array], layout: Layout, pol: Any, quadrature: Quadrature) -> Array:
    """A row of a_lm for each map."""
    nside, skies = nside_of(rows[0]), by_spin(len(rows), layout, pol)
    iterations, cut = whole(integral(quadrature.iter)), _strip(nside, real(quadrature.gal_cut))
    per_ring = per_pixel = None
    if quadrature.use_weights:
        require(quadrature.datapath is None and not quadrature.use_pixel_weights, "weights from elsewhere")
        per_ring = ring_weights(nside)
    elif quadrature.use_pixel_weights:
        per_pixel = pixel_weights(nside, quadrature.datapath)
        iterations = iterations if per_pixel is None else 0

    def prepared(row: Array) -> Array:
        if cut is None and per_pixel is None:
            return as_pixels(row)
        sky = np.array(row, float)
        sky[cut or slice(0)] = 0
        if per_pixel is not None:
            weigh_pixels(sky, per_pixel)
        return sky

    alm = np.zeros((len(rows), layout.size), complex)
    for sky, sky_layout in skies:
        _analyse_sky([prepared(row) for row in rows[sky]], alm[sky], sky_layout, iterations, per_ring)
    return alm


def _analyse_sky(
    maps: list[Array], alm: Array, layout: Layout, iterations: int, weights: tuple[float, ...] | None
) -> None:
    """Fill `alm`, which arrives as zeros. `maps` is emptied, so that copies are freed before iterating."""
    nside, threads = nside_of(maps[0]), get_threads()
    add_maps_to_alm(maps, alm, layout, threads, ring_weights=weights, unseen_is_zero=True)
    maps.clear()
    skies = alm.reshape(-1, layout.fields, layout.size)
    spoilt = [sky for sky in skies if not np.isfinite(sky[:, layout.lmax]).all()]
    for sky in spoilt:
        sky[:] = 0
    refine(alm, nside, layout, iterations, threads, weights)
    # High orders skip the polar rings, and would otherwise hide a NaN there.
    for sky in spoilt:
        sky[:] = complex(math.nan, math.nan)
        sky[:, : layout.lmax + 1].imag = 0
        for m in range(min(layout.spin, layout.mmax + 1)):
            start = m * (2 * layout.lmax + 3 - m) // 2
            sky[:, start : start + layout.spin - m] = 0


@lru_cache(maxsize=16)
def _strip(nside: int, latitude: float) -> slice | None:
    """The pixels that `gal_cut` zeroes. healpy's own latitudes settle the rings that lie on its edges."""
    if latitude <= 0:
        return None
    edges = np.append(0, np.cumsum(ring_lengths(nside)))
    inside = np.flatnonzero(np.abs(healpy.pix2ang(nside, edges[:-1], lonlat=True)[1]) < latitude)
    return slice(edges[inside[0]], edges[inside[-1] + 1]) if inside.size else None
