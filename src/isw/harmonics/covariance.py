"""The covariance between the pixels of an isotropic field."""

import math
from typing import Any

import ducc0
import numpy as np

from isw._base.arguments import numbers, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_COVARIANCE_PIXELS, MAX_NSIDE, check_memory
from isw._base.types import Array, Spectrum
from isw._base.workers import run_all, slices, worker_count
from isw._core import legendre
from isw.harmonics.modes import multiplicity

ROWS_PER_JOB = 128
CELLS_PER_TERM = 7
"""Interpolation on this many cells is as exact as the recurrence itself, whatever the spectrum."""
ENTRIES_PER_THREAD = 500_000
"""Fewer than this do not repay starting a thread."""


def pixel_covariance(
    cl: Spectrum, nside: int, mask: Array | None = None, *, workers: int | None = None
) -> Array:
    """C_ij = Σ (2l + 1)/4π C_l P_l(cos θ_ij), over every l of `cl` (Slosar & Seljak 2004, Eq 4).

    Parameters
    ----------
    cl : array
        Raw C_l from l = 0. No beam or pixel window is applied: multiply by their squares first.
    nside : int
    mask : array, optional
        A RING map at this nside. Pixels at 0.9 or above are kept.
    workers : int, optional

    Returns
    -------
    ndarray, shape (n, n)
        Between the centres of the n kept pixels, in RING order. It is exactly symmetric.

    Examples
    --------
    >>> import numpy as np
    >>> import isw
    >>> covariance = isw.pixel_covariance(np.array([0, 0, 4 * np.pi]), nside=2)  # a quadrupole alone
    >>> print(covariance.shape, covariance[0, 0].round(6))
    (48, 48) 5.0
    """
    spectrum = _checked_spectrum(cl)
    nside = whole_number("nside", nside, least=1, most=MAX_NSIDE)
    pixels = _kept_pixels(mask, nside)
    threads = min(worker_count(workers), math.ceil(pixels.size**2 / ENTRIES_PER_THREAD))
    directions = ducc0.healpix.Healpix_Base(nside, "RING").pix2vec(pixels)
    pairs = legendre.Pairs(directions.T, _pieces(spectrum, threads))
    covariance = np.empty((pixels.size, pixels.size))
    jobs = slices(pixels.size, ROWS_PER_JOB)[::-1]
    run_all(lambda rows: legendre.triangle_rows(pairs, rows.start, rows.stop, covariance), jobs, threads)
    return covariance


def _checked_spectrum(cl: Any) -> Spectrum:
    spectrum = numbers("cl", cl)
    if spectrum.ndim != 1 or not spectrum.size:
        raise InputError(f"cl has shape {spectrum.shape}; give one C_l for each l from 0")
    if not np.isfinite(spectrum).all():
        raise InputError(
            f"cl is not finite at l = {np.isfinite(spectrum).argmin()}; give a number for each l"
        )
    if spectrum.size > 4 * MAX_NSIDE + 1:
        raise InputError(f"cl reaches l = {spectrum.size - 1}, above the limit; cut it at {4 * MAX_NSIDE}")
    return spectrum.astype(np.float64)


def check_matrix_size(pixels: int, nside: int) -> None:
    if pixels > MAX_COVARIANCE_PIXELS:
        raise InputError(
            f"nside={nside} keeps {pixels} pixels, whose covariance would need {8e-9 * pixels**2:,.1f} GB of "
            f"memory; use nside <= 32, or keep at most {MAX_COVARIANCE_PIXELS} pixels"
        )
    check_memory(8 * pixels**2, f"the covariance of {pixels:,} pixels", f"use an nside below {nside}")


def _kept_pixels(mask: Any, nside: int) -> Array:
    count = 12 * nside**2
    if mask is None:
        check_matrix_size(count, nside)
        return np.arange(count)
    values = numbers("mask", mask, kinds="biuf")
    if values.shape != (count,):
        raise InputError(f"mask has shape {values.shape}; nside={nside} needs {count} numbers")
    kept = values if values.dtype == bool else values >= np.float32(0.9)
    if not kept.any():
        raise InputError("mask keeps no pixel; a mask is 1 where the sky is observed")
    check_matrix_size(int(np.count_nonzero(kept)), nside)
    return np.flatnonzero(kept)


def _pieces(spectrum: Spectrum, threads: int) -> Array:
    """Eq 4 as polynomials through Chebyshev points, on short steps of the chord and the antipodal chord."""
    series = legendre.Series(spectrum * multiplicity(spectrum.size - 1) / (4 * math.pi))
    cells = CELLS_PER_TERM * spectrum.size
    points = np.polynomial.chebyshev.chebpts1(legendre.PIECE)
    squares = 2 * ((np.arange(cells)[:, None] + (points + 1) / 2) / cells) ** 2
    values = np.stack([squares, 4 - squares], axis=1)
    flat = values.ravel()
    run_all(lambda part: legendre.sum_at(series, flat[part]), slices(flat.size, 2**13), threads)
    return np.einsum("...k,pk->...p", values, np.linalg.inv(np.vander(points, increasing=True)))
