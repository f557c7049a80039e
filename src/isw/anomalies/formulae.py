"""The large-angle statistics in closed form, on stacks of spectra or of real modes that start at l = 0."""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander
from scipy import sparse

from isw._base.types import Array, Modes, Spectrum
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.masked.operator import MaskedOperator
from isw.harmonics.modes import lmax_of, mode_count, multiplicity, per_mode, with_lmax
from isw.harmonics.transforms import analyse, nside_of, rotate, synthesise
from isw.harmonics.windows import gaussian_beam, pixel_window
from isw.sky.frames import frame_rotation

VARIANCE_NSIDE, VARIANCE_FWHM_ARCMIN = 16, 640.0
VARIANCE_LMAX = 2 * VARIANCE_NSIDE
FEWEST_PAIRS = 0.02
"""A cut sky's C(θ) counts only at angles with this share of the pairs of pixels that it has at θ = 0."""
LEAST_DISC_COVERAGE = 0.2
FULL_SKY_MODE = math.sqrt(4 * math.pi)
"""The monopole of a mask that hides nothing."""


def correlation_matrix(cosines: Array, lmax: int) -> Array:
    """The matrix from C_l to C(θ)."""
    return (legvander(cosines, lmax) * multiplicity(lmax)).T / (4 * math.pi)


def over_pairs(matrix: Array, mask_spectrum: Spectrum | None) -> Array:
    """That matrix for masked maps: C(θ) is the mean over observed pairs of pixels, or 0 if they are few."""
    if mask_spectrum is None:
        return matrix
    pairs = mask_spectrum[: len(matrix)] @ matrix
    enough = pairs > FEWEST_PAIRS * math.sqrt(mask_spectrum[0]) / FULL_SKY_MODE
    return np.divide(matrix, pairs, out=np.zeros_like(matrix), where=enough)


def large_angle_correlation(
    spectra: Spectrum, mask_spectrum: Spectrum | None = None, degrees: float = 60.0
) -> Array:
    """The integral of C(θ)² over cos θ, beyond `degrees`. At 60° it is S_1/2 (Spergel et al. 2003)."""
    weights, matrix = _beyond(degrees, spectra.shape[-1] - 1)
    return (spectra @ over_pairs(matrix, mask_spectrum)) ** 2 @ weights


def antipodal_correlation(spectra: Spectrum) -> Array:
    """C(180°)."""
    ell = np.arange(spectra.shape[-1])
    return spectra @ ((2 * ell + 1) * (-1.0) ** ell) / (4 * math.pi)


def point_parity(spectra: Spectrum, last: Array) -> Array:
    """R, the mean l(l + 1) C_l of the even multipoles over that of the odd, from 2 to each of `last`."""
    ell = np.arange(spectra.shape[-1])[:, None]
    even, odd = ((ell >= 2) & (ell <= last) & (ell % 2 == parity) for parity in (0, 1))
    scaled = spectra * (ell * (ell + 1)).T[0]
    return (scaled @ (even / even.sum(axis=0))) / (scaled @ (odd / odd.sum(axis=0)))


def smoothed_variance(spectra: Spectrum) -> Array:
    """The variance of the sky at Planck's low resolution: nside 16, with a 640′ beam."""
    lmax = spectra.shape[-1] - 1
    return spectra @ (multiplicity(lmax) * _low_resolution(lmax) ** 2) / (4 * math.pi)


def cut_sky_variance(modes: Modes, footprint: Footprint) -> Array:
    """That variance over the observed pixels alone, once their monopole and dipole are removed."""
    smoothed = _smoothed(modes)
    area = 4 * math.pi * footprint.sky_fraction
    return np.vecdot(smoothed, footprint.apply(smoothed)).astype(float) / area


def region_variance(modes: Modes, region: MaskedOperator) -> Array:
    """That variance within a region, about the region's own mean."""
    smoothed, area = _smoothed(modes), region.mask_modes[0] * FULL_SKY_MODE
    masked = region.apply(smoothed, lmax_out=lmax_of(smoothed))
    return np.vecdot(smoothed, masked).astype(float) / area - (masked[..., 0] * FULL_SKY_MODE / area) ** 2


def northern_region(footprint: Footprint) -> MaskedOperator:
    """The part of a Galactic footprint that lies north of the ecliptic."""
    hemisphere = np.zeros(mode_count(footprint.lmax))
    zonal = np.sqrt(math.pi * multiplicity(footprint.lmax)) * disc_window(90, footprint.lmax)
    hemisphere[np.arange(footprint.lmax + 1) ** 2] = zonal
    hemisphere = rotate(hemisphere, frame_rotation("ecliptic", "galactic"))
    return MaskedOperator(footprint.operator(footprint.lmax).apply(hemisphere), VARIANCE_LMAX)


@lru_cache(maxsize=16)
def disc_window(degrees: float, lmax: int) -> Spectrum:
    """What taking the mean over a disc of this radius does to each multipole."""
    edge = math.cos(math.radians(degrees))
    legendre = np.r_[1, legvander(edge, lmax + 1)[0]]
    return (legendre[:-2] - legendre[2:]) / (multiplicity(lmax) * (1 - edge))


def mean_local_variance(spectrum: Spectrum, degrees: float) -> float:
    """The variance within a disc, about its own mean, averaged over all discs."""
    lmax = len(spectrum) - 1
    return float(multiplicity(lmax) * (1 - disc_window(degrees, lmax) ** 2) @ spectrum / (4 * math.pi))


def local_variance_map(modes: Modes, mask_modes: Modes, degrees: float) -> Array:
    """The variance of the observed part of the disc about each pixel of nside 16, or 0 if that is little."""
    lmax = lmax_of(modes)
    sky, mask = synthesise(modes.astype(float), lmax), synthesise(with_lmax(mask_modes, 2 * lmax), lmax)
    moments = analyse(np.array([mask, mask * sky, mask * sky**2]), 2 * lmax)
    coverage, total, squares = synthesise(moments * per_mode(disc_window(degrees, 2 * lmax)), VARIANCE_NSIDE)
    kept = coverage > LEAST_DISC_COVERAGE
    coverage = np.where(kept, coverage, 1)
    return kept * np.maximum(squares / coverage - (total / coverage) ** 2, 0)


def dipole_couplings(modes: Modes) -> Array:
    """∫ n T_l T_(l+1) dΩ for each sky and l, of shape (skies, 3, lmax + 1).

    The dipole of any product of two filtered copies of a sky is a weighted sum of these, so no map is needed.
    """
    columns = np.ascontiguousarray(modes.T)
    lowering, to_multipoles = _neighbours(lmax_of(modes), modes.dtype)
    return np.array([to_multipoles @ (each @ columns * columns) for each in lowering]).transpose(2, 0, 1)


def times_direction(modes: Modes) -> Array:
    """The modes of x T, y T and z T, on a new first axis."""
    return np.array([modes @ (each + each.T) for each in _neighbours(lmax_of(modes), modes.dtype)[0]])


def local_variance_dipole(couplings: Array, degrees: float) -> Array:
    """The vector v in V(n) = V₀ + v · n + …, where V is the variance within the disc about n.

    V is the disc's mean of T², less the square of its mean of T (Akrami et al. 2014).
    """
    disc = disc_window(degrees, couplings.shape[-1])
    return couplings @ (3 / (2 * math.pi) * (disc[1] - disc[:-1] * disc[1:]))


def mexican_hat(arcmin: float, lmax: int) -> Spectrum:
    """The window of the spherical Mexican hat of scale R (Martínez-González et al. 2002), with a peak of 1.

    Its profile is (1 + y²/4)² (2 − y²/R²) exp(−y²/2R²), where y = 2 tan(θ/2). It is integrated over y/R.
    """
    ratio, weights = _nodes(256, 8.0, 0.0)
    square = (ratio * math.radians(arcmin / 60)) ** 2 / 4
    # The area element, y dy / (1 + y²/4)², cancels the profile's first factor.
    window = (weights * ratio * (2 - ratio**2) * np.exp(-(ratio**2) / 2)) @ legvander(
        (1 - square) / (1 + square), lmax
    )
    return window / window.max()


def coldest_spot(modes: Modes, window: Spectrum, allowed: Array) -> tuple[Array, Array]:
    """The lowest wavelet coefficient on the `allowed` pixels, in units of their rms, and its pixel."""
    depths, pixels = np.empty(len(modes)), np.empty(len(modes), int)
    nside, weights = nside_of(allowed), allowed.astype(modes.dtype)
    filtered = with_lmax(modes, len(window) - 1) * per_mode(window).astype(modes.dtype)
    # A few maps at a time stay in the cache.
    for start in range(0, len(modes), 8):
        rows = slice(start, start + 8)
        maps = synthesise(filtered[rows], nside)
        maps *= weights
        pixels[rows] = maps.argmin(axis=1)
        depths[rows] = maps[np.arange(len(maps)), pixels[rows]] / np.sqrt(np.vecdot(maps, maps), dtype=float)
    return depths * math.sqrt(np.count_nonzero(allowed)), pixels


@lru_cache(maxsize=8)
def _beyond(degrees: float, lmax: int) -> tuple[Array, Array]:
    """Gauss weights beyond an angle, which are exact for C(θ)², and the matrix to C(θ) at their nodes."""
    cosines, weights = _nodes(lmax + 1, math.cos(math.radians(degrees)))
    return weights, correlation_matrix(cosines, lmax)


@lru_cache(maxsize=8)
def _nodes(count: int, high: float, low: float = -1.0) -> tuple[Array, Array]:
    """Gauss–Legendre nodes and weights from `low` to `high`."""
    nodes, weights = leggauss(count)
    return low + (high - low) * (1 + nodes) / 2, (high - low) / 2 * weights


@lru_cache(maxsize=8)
def _low_resolution(lmax: int) -> Spectrum:
    return gaussian_beam(VARIANCE_FWHM_ARCMIN, lmax) * pixel_window(VARIANCE_NSIDE, lmax)


def _smoothed(modes: Modes) -> Modes:
    lmax = min(lmax_of(modes), VARIANCE_LMAX)
    return with_lmax(modes, lmax) * per_mode(_low_resolution(lmax)).astype(modes.dtype)


@lru_cache(maxsize=8)
def _neighbours(lmax: int, dtype: np.dtype) -> tuple[list[sparse.csr_array], sparse.csr_array]:
    """The matrices of x, y and z from the real modes of l + 1 to those of l, and the one that sums each l."""
    size, ell = mode_count(lmax), per_mode(np.arange(lmax + 1))
    index = np.arange(size)
    # Complex a_lm, for m from −l to l, lie at l² + l + m.
    m = index - ell * (ell + 1)
    real_part, phase = ell**2 + np.maximum(2 * abs(m) - 1, 0), np.where(m < 0, (-1.0) ** m, 1)
    to_complex = sparse.coo_array((phase * np.where(m, 0.5**0.5, 1), (index, real_part)), (size, size))
    to_complex += sparse.coo_array((1j * np.sign(m) * phase * 0.5**0.5, (index, ell**2 + 2 * abs(m))))

    def raising(step: int, square: Array) -> sparse.coo_array:
        weights, below = np.sqrt(square / ((2 * ell + 1) * (2 * ell + 3))), index[: lmax**2]
        return sparse.coo_array((weights[below], (below + 2 * ell[below] + 2 + step, below)), (size, size))

    up, down = -raising(1, (ell + m + 1) * (ell + m + 2)), raising(-1, (ell - m + 1) * (ell - m + 2))
    axes = (up + down) / 2, (up - down) / 2j, raising(0, (ell + 1) ** 2 - m**2)
    lowering = [
        sparse.csr_array((to_complex.T.conj() @ each @ to_complex).real.T, dtype=dtype) for each in axes
    ]
    for each in lowering:
        each.eliminate_zeros()
    return lowering, sparse.csr_array((np.ones(size, dtype), (ell, index)))
