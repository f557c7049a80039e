"""The large-angle statistics in closed form, on stacks of real modes that start at l = 0."""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander

from isw._base.types import Array, Modes, Spectrum
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import alm_from_modes, lmax_of, multiplicity, per_mode, with_lmax
from isw.harmonics.windows import gaussian_beam, pixel_window

PARITY_LMAX = 27
VARIANCE_NSIDE, VARIANCE_FWHM_ARCMIN = 16, 640.0
DISC_DEGREES = 8.0
FEWEST_PAIRS = 0.02
"""A cut sky's C(θ) counts only at angles with this share of the pairs of pixels that it has at θ = 0."""


def large_angle_correlation(spectra: Spectrum, mask_spectrum: Spectrum | None = None) -> Array:
    """S_1/2, the integral of C(θ)² over cos θ from −1 to ½.

    With `mask_spectrum` the spectra are of masked maps, and C(θ) is the mean over observed pairs of pixels.
    """
    weights, to_angles = _angles(spectra.shape[-1] - 1)
    if mask_spectrum is not None:
        pairs = mask_spectrum[: len(to_angles)] @ to_angles
        enough = pairs > FEWEST_PAIRS * math.sqrt(mask_spectrum[0] / (4 * math.pi))
        weights = np.divide(weights, pairs**2, out=np.zeros_like(weights), where=enough)
    return (spectra @ to_angles) ** 2 @ weights


def point_parity(spectra: Spectrum) -> Array:
    """R, the mean l(l + 1) C_l of the even multipoles over that of the odd, from 2 to `PARITY_LMAX`."""
    ell = np.arange(2, min(spectra.shape[-1] - 1, PARITY_LMAX) + 1)
    scaled = spectra[..., ell] * ell * (ell + 1)
    return scaled[..., ::2].mean(axis=-1) / scaled[..., 1::2].mean(axis=-1)


def smoothed_variance(spectra: Spectrum) -> Array:
    """The variance of the sky at Planck's low resolution: nside 16, with a 640′ beam."""
    lmax = spectra.shape[-1] - 1
    return spectra @ (multiplicity(lmax) * _low_resolution(lmax) ** 2) / (4 * math.pi)


def cut_sky_variance(modes: Modes, footprint: Footprint) -> Array:
    """That variance over the observed pixels alone, once their monopole and dipole are removed."""
    lmax = min(lmax_of(modes), 2 * VARIANCE_NSIDE)
    smoothed = with_lmax(modes, lmax) * per_mode(_low_resolution(lmax)).astype(modes.dtype)
    return np.vecdot(smoothed, footprint.apply(smoothed)).astype(float) / (
        4 * math.pi * footprint.sky_fraction
    )


def mean_local_variance(spectrum: Spectrum) -> float:
    """The variance within a disc, about its own mean, averaged over all discs."""
    lmax = len(spectrum) - 1
    return float(multiplicity(lmax) * (1 - _disc(lmax) ** 2) @ spectrum / (4 * math.pi))


def local_variance_dipole(modes: Modes) -> Array:
    """The vector v in V(n) = V₀ + v · n + …, where V is the variance within the disc about n.

    V is the disc's mean of T², less the square of its mean of T. The dipole of a square couples only
    neighbouring multipoles, so no map is needed.
    """
    alm = alm_from_modes(modes)
    same, raised, lowered = (
        np.vecdot(alm * weights.astype(modes.dtype), np.take(alm, partners, axis=-1))
        for partners, weights in _neighbours(lmax_of(modes))
    )
    across = lowered - raised.conj()
    return np.stack([across.real, across.imag, 2 * same.real], axis=-1).astype(float)


@lru_cache(maxsize=8)
def _angles(lmax: int) -> tuple[Array, Array]:
    """Gauss weights beyond 60°, which are exact for C(θ)², and the matrix from C_l to C(θ) at their nodes."""
    nodes, weights = leggauss(lmax + 1)
    return 0.75 * weights, (legvander(0.75 * nodes - 0.25, lmax) * multiplicity(lmax)).T / (4 * math.pi)


@lru_cache(maxsize=8)
def _low_resolution(lmax: int) -> Spectrum:
    return gaussian_beam(VARIANCE_FWHM_ARCMIN, lmax) * pixel_window(VARIANCE_NSIDE, lmax)


def _disc(lmax: int) -> Spectrum:
    """What taking the mean over a disc does to each multipole."""
    edge = math.cos(math.radians(DISC_DEGREES))
    legendre = np.r_[1, legvander(edge, lmax + 1)[0]]
    return (legendre[:-2] - legendre[2:]) / (multiplicity(lmax) * (1 - edge))


@lru_cache(maxsize=8)
def _neighbours(lmax: int) -> list[tuple[Array, Array]]:
    """For each a_lm in healpy's layout: the place and weight of a_(l+1)m′, for m′ = m, m + 1 and m − 1."""
    m, ell = np.triu_indices(lmax + 1)
    disc = _disc(lmax + 1)
    common = 3 / (4 * math.pi) * (disc[1] - disc[ell] * disc[ell + 1]) * (ell < lmax)
    common /= np.sqrt((2 * ell + 1) * (2 * ell + 3))
    # Each m > 0 stands for −m too.
    factors = {
        0: np.sqrt((ell + 1) ** 2 - m**2) * np.where(m > 0, 2, 1),
        1: np.sqrt((ell + m + 1) * (ell + m + 2)) * 2,
        -1: np.sqrt((ell - m + 1) * (ell - m + 2)) * np.where(m > 0, 2, 0),
    }
    return [
        (((m + step) * (2 * lmax + 1 - m - step) // 2 + ell + 1).clip(0, ell.size - 1), common * factor)
        for step, factor in factors.items()
    ]
