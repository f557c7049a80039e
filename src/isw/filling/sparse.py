"""Sparse inpainting in harmonic space, and its threshold operator (Dupé et al. 2011, Eq 28-29)."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from isw._base.arguments import numbers, one_of
from isw._base.errors import InputError
from isw._base.types import Array, Modes, Spectrum
from isw._base.workers import run_all, share_skies, slices, worker_count
from isw._core.threshold import threshold_rows
from isw.harmonics.masked.operator import MaskedOperator, kernel_rows, product_seconds, run_job
from isw.harmonics.modes import per_mode

RULES = ("soft", "hard")
CHUNK_COEFFICIENTS = 2**20


def sparsity_weights(lmax: int, cl: Spectrum | None = None, flat: bool = False) -> Spectrum:
    """w_l: 1 if `flat`, else C_l^-1/2, or l + 1 without a spectrum. The monopole and dipole are free."""
    weights = np.zeros(lmax + 1)
    if flat:
        weights[2:] = 1
    else:
        weights[2:] = np.arange(3, lmax + 2) if cl is None else cl[2 : lmax + 1] ** -0.5
    return weights


def inpaint_modes(
    operator: MaskedOperator,
    data: Modes,
    *,
    weights: Spectrum,
    iterations: int = 50,
    threshold: str = "soft",
    completed: bool = False,
    workers: int = 1,
) -> Modes:
    """From α = 0, repeat α ← shrink(α + b - Gα, t_i w_l) for falling levels t_i (Eq 29).

    `data` is b = A M y up to ``operator.lmax``, for one sky or a stack, in float32 or float64. Returns α, or
    with `completed` the modes of the filled map, b + α - Gα. Each sky's result is the same to the last bit
    in any stack and for any `workers`.
    """
    skies = kernel_rows(data)
    out = np.empty_like(skies)
    plan = operator.plan(skies.dtype, workers)
    seconds = iterations * product_seconds(plan)
    # Only ratios of weights matter, and centred on 1 they stay within the range of float32.
    weights = weights[: plan.lmax + 1]
    weights = weights / np.sqrt(weights[2:].max()) / np.sqrt(weights[2:].min())

    def fill(rows: slice, threads: int) -> None:
        levels = threshold_levels(skies[rows], weights, iterations).astype(skies.dtype)
        recipe = levels, weights, threshold == "hard", completed
        run_job(plan, skies[rows], out[rows], *recipe, seconds=seconds * len(levels), workers=threads)

    share_skies(fill, len(skies), seconds, plan.lmax, workers)
    return out.reshape(data.shape)


def threshold_levels(data: Modes, weights: Spectrum, iterations: int) -> Array:
    """t_1 … t_n, which fall geometrically from t_0, the largest |b_lm| / w_l with l >= 2, to the median."""
    first, second, ell = _coefficients(len(weights) - 1)
    power = (np.take(data, first, -1) ** 2 + np.take(data, second, -1) ** 2) * (0.5 / weights[2:] ** 2)[
        ell - 2
    ]
    middle = power.shape[-1] // 2
    power.partition(middle, -1)
    upper = power[:, middle:]
    lower = upper[:, 0] if power.shape[-1] % 2 else power[:, :middle].max(-1)
    top, lower, upper = np.sqrt(np.array([upper.max(-1), lower, upper[:, 0]]))[..., None]
    fallen = np.arange(1, iterations + 1) / iterations
    return top ** (1 - fallen) * ((lower + upper) / 2) ** fallen


@lru_cache(maxsize=2)
def _coefficients(lmax: int) -> tuple[Array, Array, Array]:
    """For each a_lm with l >= 2 and m >= 0, two real modes whose squares sum to 2 |a_lm|², and its l."""
    ell = per_mode(np.arange(lmax + 1))
    offset = np.arange(ell.size) - ell**2
    second = np.flatnonzero((ell >= 2) & (offset % 2 == 0))
    return second - (offset[second] > 0), second, ell[second]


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
