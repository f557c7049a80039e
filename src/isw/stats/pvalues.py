"""p-values and signed z-scores: counted, matched to a χ², or for the most extreme of several statistics."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, log_ndtr, ndtr, ndtri, ndtri_exp, stdtr

from isw._base.streams import stream
from isw._base.types import Array

RESOLVED_TAIL = 10
"""A sample resolves a p-value when at least this many of its members lie on each side of the data."""
CONTROLLED_REACH = 3
TAILS = ("both", "cold", "hot")
SCAN_DRAWS = 10_000


class Significance(NamedTuple):
    pvalue: float
    z: float
    extrapolated: bool = False


def gaussian_significance(z: float, *, extrapolated: bool = False) -> Significance:
    return Significance(float(ndtr(-z)), float(z), extrapolated)


def counted_pvalues(
    values: Array | float, null: Array, tail: str = "high", *, ordered: bool = False
) -> Array:
    """For each value, (1 + the null draws at least as far into `tail`) / (1 + all of them).

    `ordered` says that `null` is sorted already.
    """
    beyond: Array | np.integer
    if np.ndim(values) == 0:
        beyond = np.count_nonzero(null <= values if tail == "low" else null >= values)
    elif tail == "low":
        beyond = np.searchsorted(null if ordered else np.sort(null), values, side="right")
    else:
        beyond = null.size - np.searchsorted(null if ordered else np.sort(null), values)
    return np.divide(1 + beyond, 1 + null.size)


def least_pvalues(observed: Array, null: Array) -> Iterator[tuple[Array, Array]]:
    """For each row of `observed`: its counted p-value in each column, and the least of each row of `null`.

    High values are extreme. Every row, the observed one too, is ranked among all of them, so under the null
    hypothesis that one is like any other. Counting its least p-value among theirs then gives one p-value for
    all the columns, whatever their correlations (Westfall & Young 1993).
    """
    count, columns = len(null), np.ascontiguousarray(null.T)
    beyond = np.empty(columns.shape, np.int32)
    for column, ranks in zip(columns, beyond, strict=True):
        order = np.argsort(column)
        ranks[order] = count - np.searchsorted(column[order], column[order])
    for row in observed:
        pvalues = np.array([counted_pvalues(*pair) for pair in zip(row, columns, strict=True)])
        yield pvalues, (beyond + (row[:, None] >= columns)).min(axis=0) / (1 + count)


def counted_significance(observed: float, null: Array) -> Significance | None:
    """The counted p-value and its z, or None where the sample does not resolve it."""
    pvalue = float(counted_pvalues(observed, null))
    exceedances = round(pvalue * (1 + null.size)) - 1
    if min(exceedances, null.size - exceedances) < RESOLVED_TAIL:
        return None
    return Significance(pvalue, float(-ndtri(pvalue)))


def simulated_significance(observed: float, null: Array) -> Significance:
    """The counted p-value or, beyond its reach, the tail of a Gaussian with the null's mean and spread.

    Those two are only estimates, so the tail is Student's, which few draws make much heavier.
    """
    if counted := counted_significance(observed, null):
        return counted
    degrees = null.size - 1
    score = (observed - null.mean()) / (null.std(ddof=1) * np.sqrt(1 + 1 / null.size))
    tail = stdtr(degrees, -abs(score))
    # Where the tail underflows, its logarithm is that of the density.
    log_tail = np.log(tail) if tail > 1e-300 else -degrees * np.log(np.hypot(1, score / degrees**0.5))
    return gaussian_significance(-np.sign(score) * ndtri_exp(log_tail), extrapolated=True)


def controlled_significance(observed: float, null: Array, control: Array) -> Significance:
    """The p-value of a statistic that closely follows a standard normal `control`, drawn along with `null`.

    The control's tail is known exactly, so only the small remainder is averaged over the draws.
    """
    slope = null @ control / (control @ control)
    remainder = null - slope * control
    # A sky and its negative are equally likely.
    scores = (abs(observed) + np.r_[remainder, -remainder]) / abs(slope)
    z = -np.sign(observed) * ndtri_exp(np.logaddexp.reduce(log_ndtr(-scores)) - np.log(scores.size))
    spread = np.sqrt(slope**2 + np.mean(remainder**2))
    # Far out, the largest remainder would decide alone, so a Gaussian of the whole spread does better.
    far = abs(observed) > CONTROLLED_REACH * spread
    return gaussian_significance(observed / spread if far else z, extrapolated=bool(far))


def matched_chi2_pvalue(value: float, mean: float, variance: float, shape: float | None = None) -> float:
    """The upper tail of a χ² of `shape` degrees, moved and scaled to this mean and variance.

    The default shape needs no moving (Satterthwaite 1946). 8 variance³ / (third cumulant)² matches the skew.
    """
    shape = 2 * mean**2 / variance if shape is None else shape
    return float(chdtrc(shape, max(0, shape + (value - mean) * np.sqrt(2 * shape / variance))))


def paper_sigma(z: Array | float) -> Array:
    """Dupé et al. (2011), Eq 25: a one-sided p in a two-sided formula, so that noise scores 0.80 ± 0.60."""
    return -ndtri_exp(log_ndtr(-np.asarray(z)) - np.log(2))


def extremeness(z: Array, tail: str) -> Array:
    return abs(z) if tail == "both" else -z if tail == "cold" else z


def single_pvalues(z: Array, tail: str) -> Array:
    return ndtr(-extremeness(z, tail)) * (2 if tail == "both" else 1)


@dataclass(frozen=True, eq=False)
class Scan:
    """Draws in which one statistic, in turn, is made to pass the threshold (Owen, Maximov & Chertkov 2019).

    The chance that any passes is the sum of their single chances, times the mean of 1 / (how many pass).
    Its relative error is about 1% however small it is, where counting plain draws would reach a floor.
    """

    normals: Array
    log_uniforms: Array
    tail: str

    @classmethod
    def of(cls, count: int, tail: str, seed: int) -> "Scan":
        rng, each = stream(seed, 0), -(-SCAN_DRAWS // count)
        strata = (np.arange(each) + 1 - rng.random(each)) / each
        return cls(rng.standard_normal((count, count * each)), np.log(strata), tail)

    def pvalue(self, z: Array, covariance: Array) -> float:
        errors, count = np.sqrt(np.diag(covariance)), len(z)
        correlation = covariance / np.outer(errors, errors)
        values, vectors = np.linalg.eigh(correlation)
        draws = ((vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T @ self.normals).reshape(
            count, count, -1
        )
        threshold = extremeness(z, self.tail).max()
        beyond = -ndtri_exp(self.log_uniforms + log_ndtr(-threshold))
        own = np.arange(count)
        draws += correlation[:, :, None] * (beyond - draws[own, own])
        passed = (abs(draws) if self.tail == "both" else draws) >= threshold
        passed[own, own] = True
        return min(1.0, float(count * single_pvalues(z, self.tail).min() * np.mean(1 / passed.sum(0))))
