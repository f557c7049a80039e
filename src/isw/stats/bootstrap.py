"""Bootstrap tests of the slope in y = ρ x + noise (Dupé et al. 2011, Appendix B)."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtri_exp

from isw._base import progress
from isw._base.arguments import numbers, one_of, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_RESAMPLES, check_memory
from isw._base.results import Result
from isw._base.streams import root_seed, stream
from isw._base.types import Array, Seed
from isw._base.workers import in_threads, slices, worker_count
from isw._core.signs import flipped_sums
from isw.stats.pvalues import Significance, counted_significance, gaussian_significance

GAUSSIAN_CORE = 0.01
"""Within this many standard deviations of zero the formula is 0/0, and the Gaussian value replaces it."""
LOG_2 = math.log(2)
CHUNK_SIGNS = 2**29
CHUNK_RESAMPLES = 2**15
THREADED_SIGNS = 2**25
"""Less work than this is done before a thread has started."""
METHODS = ("restricted", "leverage", "parametric")
ROUNDING = 2.0**-20
"""Bounds the relative error of the kernel's sums."""


@dataclass(frozen=True, eq=False)
class Bootstrap(Result):
    """A slope and its one-sided test against zero.

    Attributes
    ----------
    value, error : float
        The least-squares slope (Eq 11) and its standard error (Eq 35).
    pvalue, z : float
        The chance of so large a statistic without a signal, and its signed Gaussian equivalent.
    extrapolated : bool
        Whether the resamples could not resolve the p-value, so that it comes from the saddlepoint.
    statistic : float
        What was tested: the slope or, for the leverage form, the slope over its error (Eq 36).
    null : ndarray
        That statistic in each resample.
    """

    kind: ClassVar[str] = "bootstrap"

    value: float
    error: float
    pvalue: float
    z: float
    extrapolated: bool
    statistic: float
    null: Array
    method: str
    seed: int


class _Fit(NamedTuple):
    x: Array
    norm: float
    slope: float
    residual: Array
    """u / (1 - h) of Eq 32, which is each mode's residual from a fit to the others."""
    top: int
    """The mode of most leverage, the only one whose 1 - h can be small."""
    norm_of_rest: float
    error: float


def wild_bootstrap(
    y: ArrayLike,
    x: ArrayLike,
    *,
    method: str = "restricted",
    resamples: int = 9999,
    variance: ArrayLike | None = None,
    rng: Seed = None,
    workers: int | None = None,
) -> Bootstrap:
    """Test whether `y` correlates positively with `x`, mode by mode (Dupé et al. 2011, Eq 30-38).

    Parameters
    ----------
    y, x : array_like, shape (n,)
        Real modes of the observed field and of its tracer. Each mode gets one random sign.
    method : {"restricted", "leverage", "parametric"}
        "restricted" flips the signs of `y` itself, and is exact for independent, symmetric noise.
        "leverage" is the paper's form: it flips leverage-corrected residuals and studentises each resample.
        "parametric" takes the noise to be Gaussian with the given `variance`.
    resamples : int
        The size of the null sample.
    variance : float or array_like, shape (n,), optional
        The noise variance of each mode of `y`, for the parametric method only.
    rng : int or numpy.random.Generator, optional
        A seed gives the same signs for any `workers` and on any processor.
    workers : int, optional
        Threads; by default the cores that this process may use.

    Returns
    -------
    Bootstrap

    Examples
    --------
    >>> import numpy as np
    >>> import isw
    >>> x, noise = np.random.default_rng(1).normal(size=(2, 500))
    >>> isw.wild_bootstrap(0.3 * x + noise, x, rng=1).pvalue < 0.001
    True
    """
    one_of("method", method, METHODS)
    resamples = whole_number("resamples", resamples, least=1, most=MAX_RESAMPLES)
    check_memory(9 * resamples, f"resamples={resamples}", "use fewer")
    (y, y_unit), (x, x_unit) = _scaled_modes("y", y), _scaled_modes("x", x)
    if x.size != y.size:
        raise InputError(f"y has {y.size} modes and x has {x.size}; give the same modes of both")
    if (variance is None) == (method == "parametric"):
        raise InputError("give variance= with method='parametric', and with no other method")
    threads, seed, fit = worker_count(workers), root_seed(rng), _fit(y, x)
    unit = y_unit / x_unit
    value, error = fit.slope * unit, fit.error * unit

    if variance is not None:
        # A weighted sum of Gaussian modes is Gaussian, so one draw is one whole resample.
        statistic, error = value, _gaussian_error(fit, variance) / x_unit
        null = error * stream(seed).standard_normal(resamples)
        significance = gaussian_significance(value / error)
    else:
        if method == "restricted":
            statistic, draw = value, _restricted(y, fit, unit, seed)
        else:
            statistic, draw = fit.slope / max(fit.error, math.ulp(fit.slope)), _studentised(fit, seed)
        null = resampled(draw, x.size, resamples, threads)
        significance = counted_significance(statistic, null) or saddlepoint_significance(x * y)
    return Bootstrap(value, error, *significance, statistic, null, method, seed)


def _fit(y: Array, x: Array) -> _Fit:
    power, cross = x * x, x * y
    top = int(power.argmax())
    top_power, top_cross = float(power[top]), float(cross[top])
    power[top] = cross[top] = 0
    norm_of_rest, cross_of_rest = float(power.sum()), float(cross.sum())
    if norm_of_rest < 1e-100:
        raise InputError("x has fewer than two modes that are not zero; a slope's error needs at least two")
    norm = norm_of_rest + top_power
    slope = (cross_of_rest + top_cross) / norm
    residual = (y - slope * x) * (norm / (norm - power))
    residual[top] = y[top] - cross_of_rest / norm_of_rest * x[top]
    # Eq 35 in the limit of many resamples.
    terms = x * residual
    return _Fit(x, norm, slope, residual, top, norm_of_rest, math.sqrt(dot(terms, terms)) / norm)


def _restricted(y: Array, fit: _Fit, unit: float, seed: int) -> Callable[[slice], Array]:
    """Slopes of y under random signs."""
    terms = fit.x * y
    flipped = flipped_sampler(terms[None], sign_keys(seed)[0])
    # Discrete data tie with their resamples, and rounding must not break those ties.
    count = np.count_nonzero(terms)
    middle = terms.size - 1 - count // 2
    tie = ROUNDING * math.sqrt(count) * np.partition(np.abs(terms), middle)[middle]

    def draw(chunk: slice) -> Array:
        sums = flipped(chunk)[0]
        sums[np.abs(sums) < tie] = 0
        return fit.slope * unit - (2 * unit / fit.norm) * sums

    return draw


def _studentised(fit: _Fit, seed: int) -> Callable[[slice], Array]:
    """Eq 37. Each resample's own variance is a quadratic in two signed sums, so no bootstrap is nested.

    That quadratic cancels for a mode whose leverage is near 1, so the top mode is kept out of it.
    """
    x, top_x, top_term = fit.x.copy(), fit.x[fit.top], fit.x[fit.top] * fit.residual[fit.top]
    x[fit.top] = 0
    power, terms = x * x, x * fit.residual
    inflation = (fit.norm / (fit.norm - power)) ** 2
    rows = np.array([terms, inflation * power * terms])
    totals = rows.sum(axis=1, keepdims=True)
    constant, quadratic = dot(inflation * terms, terms), dot(inflation * power, power)
    floor = max((ROUNDING * fit.error * fit.norm) ** 2, 1e-300)
    key, top_key = sign_keys(seed)
    flipped, top_flipped = flipped_sampler(rows, key), flipped_sampler(np.array([[top_term]]), top_key)

    def draw(chunk: slice) -> Array:
        rest, cross = totals - 2 * flipped(chunk)
        top = top_term - 2 * top_flipped(chunk)[0]
        total = rest + top
        slope = total / fit.norm
        spread = constant + slope * (slope * quadratic - 2 * cross)
        spread += (top - top_x**2 / fit.norm_of_rest * rest) ** 2
        return total / np.sqrt(np.maximum(spread, floor))

    return draw


def _gaussian_error(fit: _Fit, variance: ArrayLike) -> float:
    noise = numbers("variance", variance)
    if noise.shape not in ((), fit.x.shape):
        raise InputError(f"variance has shape {noise.shape}; give one number or {fit.x.size}, one a mode")
    if not 0 <= noise.min() <= noise.max() < math.inf:
        raise InputError(f"variance runs from {noise.min()} to {noise.max()}; use finite values >= 0")
    error = math.sqrt(dot(fit.x**2, noise)) / fit.norm
    if error == 0:
        raise InputError("variance is zero wherever x is not; give the noise variance of y")
    return error


def _scaled_modes(name: str, value: ArrayLike) -> tuple[Array, float]:
    """The modes in a unit in which their products neither overflow nor vanish, and that unit."""
    given = numbers(name, value, kinds="iufc")
    if given.dtype.kind == "c":
        raise InputError(f"{name} is complex; convert a_lm to real modes with isw.modes_from_alm(alm, lmax)")
    modes = given.astype(float, copy=False)
    if modes.ndim != 1 or modes.size < 2:
        raise InputError(f"{name} has shape {modes.shape}; give one row of at least two real modes")
    largest = np.abs(modes).max()
    if not math.isfinite(largest):
        raise InputError(f"{name} holds {largest}; leave such modes out of both y and x")
    unit = unit_of(largest)
    return modes / unit, unit


def sign_keys(seed: int) -> list[int]:
    """Keys of two independent sets of signs."""
    digest = hashlib.blake2b(b"%x" % seed, digest_size=16).digest()
    return [int.from_bytes(digest[:8]), int.from_bytes(digest[8:])]


def dot(first: Array, second: Array) -> float:
    """Without BLAS, whose threads would change the last digits and then spin on the kernel's cores."""
    return float(np.add.reduce(first * second))


def unit_of(largest: float) -> float:
    """A power of two near `largest`, by which division is exact."""
    return math.ldexp(0.5, math.frexp(largest)[1])


def flipped_sampler(rows: Array, key: int) -> Callable[[slice], Array]:
    """A function that gives, for a range of resamples, each row's sum over the terms whose sign flips.

    The signed sum is the plain sum minus twice that. One or two rows share their signs.
    """
    units = np.array([[unit_of(largest)] for largest in np.abs(rows).max(axis=1).tolist()])
    single = (rows / units).astype(np.float32)
    return lambda chunk: units * flipped_sums(single, key, chunk.start, chunk.stop - chunk.start)


def resampled(statistic: Callable[[slice], Array], modes: int, resamples: int, workers: int) -> Array:
    """`statistic` of every resample, in equal chunks that take a small part of a second."""
    signs = modes * resamples
    threads = workers if signs >= THREADED_SIGNS or resamples > CHUNK_RESAMPLES else 1
    rounds = math.ceil(max(signs / CHUNK_SIGNS, resamples / CHUNK_RESAMPLES) / threads)
    chunks = slices(resamples, 256 * math.ceil(resamples / (256 * rounds * threads)))
    null = np.empty(resamples)
    with progress.task("Resamples", resamples) as advance:
        for chunk, values in zip(chunks, in_threads(statistic, chunks, threads), strict=True):
            null[chunk] = values
            advance(values.size)
    return null


def saddlepoint_significance(terms: Array) -> Significance:
    """P(Σ ε_i c_i >= Σ c_i) over random signs ε, by Barndorff-Nielsen's form of the saddlepoint."""
    terms = terms[terms != 0]
    if terms.size == 0:
        return Significance(1.0, 0.0, True)
    terms = terms / np.abs(terms).max()
    score = terms.sum() / math.sqrt(dot(terms, terms))
    if abs(score) < GAUSSIAN_CORE:
        return gaussian_significance(score, extrapolated=True)
    log_tail = _log_upper_tail(terms if score > 0 else -terms)
    z = -float(ndtri_exp(log_tail))
    if score > 0:
        return Significance(math.exp(log_tail), z, True)
    # The least possible sum has p = 1. Its z mirrors that of the greatest, and so stays finite.
    return Significance(-math.expm1(log_tail) if terms.max() > 0 else 1.0, -z, True)


def _log_upper_tail(terms: Array) -> float:
    """With K(s) = Σ log cosh(s c_i) and K'(s) = t: w = √(2(st - K)), u = s√K'', z = w + log(u/w)/w."""
    sizes, opposed = np.abs(terms), -terms[terms < 0].sum()
    no_positive_term_flipped = -LOG_2 * np.count_nonzero(terms > 0)
    if opposed == 0:
        return no_positive_term_flipped

    # K' = t is solved as Σ |c| P(flip) = opposed, which keeps its digits when nearly all terms agree.
    # The left side is convex and falling, so Newton's method climbs to the root without overshooting.
    s = terms.sum() / dot(terms, terms)
    while True:
        odds = np.exp(-2 * s * sizes)
        flipped = sizes * odds / (1 + odds)
        curvature = 4 * dot(flipped, sizes / (1 + odds))
        step = 2 * (flipped.sum() - opposed) / curvature if curvature > 0 else 0
        if not step > 1e-10 * s:
            break
        s += step

    rate = (LOG_2 - np.log1p(odds)).sum() - 2 * s * opposed
    w, u = math.sqrt(2 * rate), s * math.sqrt(curvature)
    log_tail = log_ndtr(-w - math.log(u / w) / w) if u > 0 else 0.0
    # Next to the greatest possible sum the formula diverges, but these two bounds close in on the truth.
    return float(max(no_positive_term_flipped, min(log_tail, -rate)))
