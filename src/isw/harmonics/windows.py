"""What a beam and a pixel do to each multipole."""

import math
from functools import lru_cache

import numpy as np

from isw._base.types import Array, Spectrum

LATTICE_PER_NSIDE = 6
"""The pixel lattice repeats at about this multipole per nside, so power from there aliases to low l."""
ALIASED_SHARE = 0.6
"""Measured on nside-64 skies averaged to nside 8, for red and for flat spectra."""
SERIES_REACH = 16
"""The pixel window's series is summed up to this many times nside; rounding would spoil it beyond."""
SERIES_TERMS = 56


def gaussian_beam(fwhm_arcmin: float, lmax: int) -> Spectrum:
    """b_l = exp(−l(l+1)σ²/2), for l = 0…lmax."""
    sigma = math.radians(fwhm_arcmin / 60) / math.sqrt(8 * math.log(2))
    ell = np.arange(lmax + 1.0)
    return np.exp(-0.5 * ell * (ell + 1) * sigma**2)


def pixel_window(nside: int, lmax: int, spin: int = 0) -> Spectrum:
    """w_l for l = 0…lmax, where w_l² is the mean of d^l_ss(γ) over pairs of points within a pixel.

    Spin 0, where that is P_l(cos γ), serves temperature, and spin 2 polarisation. It is a polynomial in
    sin²(γ/2), so the moments of that one quantity give every multipole. Above 16 nside, w_l² falls as l⁻³,
    as the power of any shape with sharp edges does.
    """
    return _summed_window(int(nside), int(lmax), spin).copy()


@lru_cache(maxsize=32)
def _summed_window(nside: int, lmax: int, spin: int) -> Spectrum:
    ell = np.arange(lmax + 1.0)
    summed = np.minimum(ell, SERIES_REACH * nside)
    moments = _separation_moments(nside, spin)
    square = np.zeros(lmax + 1)
    for k in range(SERIES_TERMS, 0, -1):
        square = (
            (moments[k] + square) * ((k + spin) * (k + spin - 1) - summed * (summed + 1)) / (k * nside) ** 2
        )
    return np.sqrt((ell >= spin) * (moments[0] + square) * ((summed + 0.5) / (ell + 0.5)) ** 3)


@lru_cache(maxsize=32)
def _separation_moments(nside: int, spin: int) -> Array:
    """The mean of cos(γ/2)^2s (nside sin(γ/2))^2k over pairs of points in a pixel, for k = 0…SERIES_TERMS."""
    # A face is a unit square with pixels on a grid. Up to 16 × 16 of them stand for all, halved by symmetry.
    side = min(nside, 16)
    row, column = np.triu_indices(side)
    x, y = ((index[:, None, None] + 0.5) / side for index in (row, column))
    first, second, weight = _pairs_in_unit_interval(places=1 if nside > 8 else 2 if nside > 2 else 4)
    # Swapping the two points leaves γ alone, so the pairs in x need only one sign.
    half = slice(weight.size // 2)
    weights = np.where(row == column, 1, 2)[:, None, None] * weight[half, None] * weight

    squares = []
    for centre_ring in (1, 2):
        start, end = (
            _face_point(x + offset[half, None] / nside, y + offset / nside, centre_ring)
            for offset in (first, second)
        )
        squares.append(((start - end) ** 2).sum(axis=0).ravel() * nside**2 / 4)
    square = np.concatenate(squares)
    term = np.concatenate([2 * weights.ravel(), weights.ravel()])  # eight polar faces, four equatorial
    total = term.sum()
    term *= (1 - square / nside**2) ** spin
    moments = np.empty(SERIES_TERMS + 1)
    for k in range(SERIES_TERMS + 1):
        moments[k] = term.sum()
        term *= square
    return moments / total


def _pairs_in_unit_interval(places: int) -> tuple[Array, Array, Array]:
    """Gauss quadrature over two points of [−½, ½], by their separation and `places` midpoints."""
    nodes, node_weights = np.polynomial.legendre.leggauss(10)
    gap = np.concatenate([nodes + 1, -nodes - 1])[:, None] / 2
    place, place_weights = np.polynomial.legendre.leggauss(places)
    middle = (1 - abs(gap)) * place / 2
    weight = np.tile(node_weights, 2)[:, None] * (1 - abs(gap)) * place_weights
    return (middle - gap / 2).ravel(), (middle + gap / 2).ravel(), weight.ravel()


def _face_point(x: Array, y: Array, centre_ring: int) -> Array:
    """Unit vectors on a northern (1) or equatorial (2) face (Górski et al. 2005, section 4.4)."""
    depth = centre_ring + 1 - x - y
    drop = np.where(depth < 1, depth**2 / 3, (2 * depth - 1) / 3)  # 1 − z, which keeps its digits at the pole
    longitude = math.pi / 4 * (x - y) / np.minimum(depth, 1)
    radius = np.sqrt(drop * (2 - drop))
    return np.stack([radius * np.cos(longitude), radius * np.sin(longitude), -drop])


def aliased_power(cl: Spectrum, nside: int, lmax: int) -> Spectrum:
    """What multipoles above 4 nside add to l = 0…lmax, on the last axis. `cl` counts as zero past its end.

    Averaging white noise over pixels leaves it white, so the aliases have the shape of what the pixel
    window removes.
    """
    ell, lattice = np.arange(lmax + 1), LATTICE_PER_NSIDE * nside
    level = ALIASED_SHARE * cl[..., lattice : lattice + 1].sum(-1)
    return np.multiply.outer(level, (1 - pixel_window(nside, lmax) ** 2) * ((ell >= 2) & (ell <= 3 * nside)))
