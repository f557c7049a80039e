"""Real modes: each l is (a_l0, √2 Re a_l1, √2 Im a_l1, √2 Re a_l2, …), 2l + 1 numbers of variance C_l."""

import math

import numpy as np
from numpy.typing import DTypeLike

from isw._base.arguments import numbers, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_LMAX
from isw._base.types import Array, Modes, Spectrum
from isw._base.workers import slices
from isw._core import alms

MODES_IN_CACHE = 2**16


def mode_count(lmax: int) -> int:
    return (lmax + 1) ** 2


def lmax_of(modes: Modes) -> int:
    return math.isqrt(modes.shape[-1]) - 1


def multiplicity(lmax: int) -> Array:
    return 2 * np.arange(lmax + 1) + 1


def per_mode(spectrum: Spectrum) -> Modes:
    """Repeat each multipole's value for its 2l + 1 modes."""
    return np.repeat(spectrum, multiplicity(spectrum.shape[-1] - 1), axis=-1)


def times_per_multipole(matrices: Array, modes: Modes) -> Modes:
    """Matrices of shape (L, n, n), one for each multipole, times n fields of shape (..., n, modes)."""
    product = np.empty_like(modes)
    for ell, matrix in enumerate(matrices):
        own = np.s_[..., ell**2 : (ell + 1) ** 2]
        np.matmul(matrix, modes[own], out=product[own])
    return product


def sum_per_multipole(modes: Modes) -> Spectrum:
    return np.add.reduceat(modes, np.arange(lmax_of(modes) + 1) ** 2, axis=-1)


def cross_power(first: Modes, second: Modes) -> Spectrum:
    """The measured spectrum of two fields (Dupé et al. 2011, Eq 3)."""
    lmax = lmax_of(first)
    if first.shape[-1] <= MODES_IN_CACHE:
        return sum_per_multipole(first * second) / multiplicity(lmax)
    sums = []
    for ells in slices(lmax + 1, max(1, MODES_IN_CACHE // (2 * lmax))):
        modes, starts = slice(ells.start**2, ells.stop**2), np.arange(ells.start, ells.stop) ** 2
        sums.append(np.add.reduceat(first[..., modes] * second[..., modes], starts - starts[0], axis=-1))
    return np.concatenate(sums, axis=-1) / multiplicity(lmax)


def with_length(values: Array, length: int) -> Array:
    """Cut the last axis, or pad it with zeros. A cut is a view."""
    missing = length - values.shape[-1]
    if missing <= 0:
        return values[..., :length]
    return np.concatenate([values, np.zeros((*values.shape[:-1], missing), values.dtype)], axis=-1)


def with_lmax(modes: Modes, lmax: int) -> Modes:
    return with_length(modes, mode_count(lmax))


def modes_from_alm(alm: Array, lmax: int) -> Modes:
    """Real modes from a_lm in healpy's layout with mmax = lmax.

    Parameters
    ----------
    alm : complex array, shape (..., (lmax + 1)(lmax + 2)/2)
    lmax : int

    Returns
    -------
    ndarray, shape (..., (lmax + 1)²)
        The real modes of each l in turn: a_l0, √2 Re a_l1, √2 Im a_l1, and so on.

    Examples
    --------
    >>> import numpy as np
    >>> import isw
    >>> isw.modes_from_alm(np.array([1, 2, 3 + 4j]), lmax=1).round(2).tolist()
    [1.0, 2.0, 4.24, 5.66]
    """
    precision, count = precision_of(alm), (lmax + 1) * (lmax + 2) // 2
    if alm.shape[-1] != count:
        raise InputError(
            f"alm has {alm.shape[-1]} coefficients, but lmax={lmax} with mmax = lmax needs {count}"
        )
    rows = np.ascontiguousarray(alm, np.result_type(precision, np.complex64)).reshape(-1, alm.shape[-1])
    modes = np.empty((len(rows), mode_count(lmax)), precision)
    alms.to_modes(rows.view(precision), lmax, modes)
    return modes.reshape(*alm.shape[:-1], mode_count(lmax))


def alm_from_modes(modes: Modes, dtype: DTypeLike | None = None, *, lmin: int = 0) -> Array:
    """From real modes to healpy's a_lm: the inverse of `modes_from_alm`.

    Parameters
    ----------
    modes : array, shape (..., modes)
        Every mode from `lmin` to some lmax.
    dtype : complex dtype, optional
        The default has the modes' precision.
    lmin : int
        The a_lm below it are zero. A posterior's modes, and those that a `Statistic` gets, start at 2.

    Returns
    -------
    ndarray, shape (..., (lmax + 1)(lmax + 2) / 2)

    Examples
    --------
    >>> import isw
    >>> isw.alm_from_modes([7, 0, 0, 0, 0], lmin=2).real.tolist()
    [0.0, 0.0, 7.0, 0.0, 0.0, 0.0]
    """
    modes, skipped = numbers("modes", modes), whole_number("lmin", lmin, least=0, most=MAX_LMAX) ** 2
    count = skipped + (modes.shape[-1] if modes.ndim else 0)
    if count == skipped or math.isqrt(count) ** 2 != count:
        raise InputError(
            f"modes has shape {modes.shape}; its last axis must hold whole multipoles from lmin={lmin}"
        )
    if skipped:
        modes = np.pad(modes, [(0, 0)] * (modes.ndim - 1) + [(skipped, 0)])
    lmax, precision = lmax_of(modes), precision_of(modes)
    rows = np.ascontiguousarray(modes, precision).reshape(-1, modes.shape[-1])
    alm = np.empty(
        (len(rows), (lmax + 1) * (lmax + 2) // 2), dtype or np.result_type(precision, np.complex64)
    )
    alms.from_modes(rows, lmax, alm.view(alm.real.dtype))
    return alm.reshape(*modes.shape[:-1], alm.shape[-1])


def precision_of(values: Array) -> type[np.floating]:
    """float32 for single-precision values, and float64 for all others."""
    return np.float32 if values.dtype.char in "fF" else np.float64


def gaussian_modes(spectrum: Spectrum, rng: np.random.Generator) -> Modes:
    """One isotropic Gaussian sky. A shorter spectrum gives the same sky's lower multipoles."""
    deviation = per_mode(np.sqrt(spectrum))
    return deviation * rng.standard_normal(deviation.size)
