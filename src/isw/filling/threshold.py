"""The threshold operator of sparse inpainting, on a_lm in healpy's layout."""

import math

import numpy as np
from numpy.typing import ArrayLike

from isw._base.arguments import numbers, one_of
from isw._base.errors import InputError
from isw._base.types import Array
from isw._base.workers import run_all, slices, worker_count
from isw._core.threshold import threshold_rows

RULES = ("soft", "hard")
CHUNK_COEFFICIENTS = 2**20


def threshold(alm: ArrayLike, level: ArrayLike, *, rule: str = "soft", workers: int | None = None) -> Array:
    """Threshold coefficients on their complex modulus (Dupé et al. 2011, Appendix A).

    Parameters
    ----------
    alm : array_like, shape (..., (lmax + 1)(lmax + 2)/2)
        One set of coefficients in healpy's layout with mmax = lmax, or a stack of them.
    level : float or array_like, shape (lmax + 1,)
        A non-negative threshold, or one for each l. Coefficients at or below it become zero.
    rule : {"soft", "hard"}
        "soft" shortens the other coefficients by `level` and keeps their phase; "hard" leaves them alone.
    workers : int, optional
        Threads for a large stack.

    Returns
    -------
    ndarray
        A new array, complex64 for single-precision input and otherwise complex128. NaN stays NaN.

    Examples
    --------
    >>> import isw
    >>> isw.threshold([0.5, -3, 2j], 1).round(6).tolist() == [0, -2, 1j]
    True
    """
    hard = one_of("rule", rule, RULES) == "hard"
    given = numbers("alm", alm, kinds="iufc")
    real, complex_ = (np.float32, np.complex64) if given.dtype.char in "fF" else (np.float64, np.complex128)
    levels = _levels(level, _lmax(given), real)
    coefficients = np.ascontiguousarray(given, complex_).reshape(-1, given.shape[-1])
    parts = coefficients.view(real)
    out = np.empty(parts.shape, real)
    if workers is None and 0 < given.size <= CHUNK_COEFFICIENTS:
        threshold_rows(parts, levels, hard, out)
    else:
        chunks = slices(len(parts), max(1, CHUNK_COEFFICIENTS // given.shape[-1]))
        run_all(
            lambda rows: threshold_rows(parts[rows], levels, hard, out[rows]), chunks, worker_count(workers)
        )
    return out.view(complex_).reshape(given.shape)


def _lmax(alm: Array) -> int:
    size = alm.shape[-1] if alm.ndim else 0
    lmax = math.isqrt(2 * size) - 1
    if size == 0 or (lmax + 1) * (lmax + 2) != 2 * size:
        raise InputError(
            f"alm has shape {alm.shape}; its last axis must hold (lmax + 1)(lmax + 2)/2 coefficients"
        )
    return lmax


def _levels(level: ArrayLike, lmax: int, real: type) -> Array:
    given = numbers("level", level)
    if given.shape not in ((), (lmax + 1,)):
        raise InputError(f"level has shape {given.shape}; give one number, or {lmax + 1} for l = 0 to {lmax}")
    levels: Array = np.empty(lmax + 1, real)
    levels[:] = given
    least = levels[levels.argmin()]
    if not least >= 0:
        raise InputError(f"level holds {least}; use levels >= 0")
    return levels
