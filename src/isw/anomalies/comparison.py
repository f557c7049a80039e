"""A named statistic over the posterior and over isotropic skies."""

import math
from dataclasses import dataclass

import numpy as np

from isw._base.types import Array
from isw.stats.pvalues import counted_pvalues

LEVELS = (0.025, 0.16, 0.5, 0.84, 0.975)
BINS = 100
CLIPPED = 1e-3
"""The share at each end of a sample that a histogram's range may leave out."""
UPPER_LIMIT_COUNT = 3.0
"""With no draw in a region, the expected number is below this at 95% confidence."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """A sample in brief: its quantiles at `LEVELS`, and a histogram as a density between `edges`."""

    mean: float
    deviation: float
    median: float
    quantiles: Array
    edges: Array
    density: Array

    @property
    def interval(self) -> tuple[float, float]:
        """The central 68%."""
        return float(self.quantiles[1]), float(self.quantiles[3])


@dataclass(frozen=True, eq=False)
class Comparison:
    """One statistic, over the posterior and over isotropic skies.

    Attributes
    ----------
    at_mean : float
        Its value at the posterior mean, or on the filled map.
    pvalue : float
        The chance that an isotropic sky lies farther into `tail`, averaged over the posterior.
    pvalue_quantiles : ndarray
        That chance's posterior quantiles at `LEVELS`.
    anomalous : float
        The posterior's share in the most extreme 5% of isotropic skies. Without data it would be 5%.
    """

    label: str
    tail: str
    at_mean: float
    posterior: Distribution
    isotropic: Distribution
    pvalue: float
    pvalue_quantiles: Array
    anomalous: float


@dataclass(frozen=True)
class Evidence:
    """A region's probability given the data, over its probability for isotropic skies (Table 3).

    `error` is the Monte Carlo error of `bayes_factor`. If no posterior draw fell in the region, `limit` is
    "upper" and the factor is a 95% limit; if no isotropic one did, "lower"; if neither, the factor is None.
    """

    label: str
    posterior: float
    isotropic: float
    bayes_factor: float | None
    error: float | None
    limit: str = ""


def distribution(ordered: Array, weights: Array | None = None) -> Distribution:
    """Of a sorted sample, with optional weights that sum to 1."""
    below = None if weights is None else np.concatenate([[0], np.cumsum(weights)])
    levels = np.array([CLIPPED, *LEVELS, 1 - CLIPPED])
    places = (levels * ordered.size).astype(int) if below is None else np.searchsorted(below[1:-1], levels)
    low, *quantiles, high = ordered[places]
    margin = 0.1 * (high - low)
    low, high = max(low - margin, ordered[0]), min(high + margin, ordered[-1])
    # A statistic may be constant, or so nearly so that its bins would have no width.
    edges = np.linspace(low, max(high, low + 1e-9 * (abs(low) or 1)), BINS + 1)
    counted = np.searchsorted(ordered, edges, side="right")
    counted[0] = np.searchsorted(ordered, low)
    mean = float(np.average(ordered, weights=weights))
    deviation = math.sqrt(np.average((ordered - mean) ** 2, weights=weights))
    density = np.diff(counted / ordered.size if below is None else below[counted]) / np.diff(edges)
    return Distribution(mean, deviation, float(quantiles[2]), np.array(quantiles), edges, density)


def compare(label: str, tail: str, at_mean: float, posterior: Array, null: Array) -> Comparison:
    """From a statistic's values on the posterior's draws and on isotropic skies, however those were made."""
    posterior, null = np.sort(posterior), np.sort(null)
    # Evenly spaced quantiles of a large sample stand for all of it.
    stride = posterior.size // 2**16 | 1
    chances = counted_pvalues(posterior[stride // 2 :: stride], null, tail, ordered=True)
    ascending = chances if tail == "low" else chances[::-1]
    quantiles = ascending[(np.array(LEVELS) * ascending.size).astype(int)]
    summaries = distribution(posterior), distribution(null)
    anomalous = np.count_nonzero(chances <= 0.05) / chances.size
    return Comparison(label, tail, float(at_mean), *summaries, float(chances.mean()), quantiles, anomalous)


def evidence(label: str, posterior: Array, null: Array, *, null_factor: float = 1.0) -> Evidence:
    """From whether each independent draw lies in a region. `null_factor` is a further, known, chance."""
    hits, null_hits = np.count_nonzero(posterior), np.count_nonzero(null)
    chance, null_chance = hits / posterior.size, null_factor * null_hits / null.size
    if not hits and not null_hits:
        return Evidence(label, 0.0, 0.0, None, None)
    factor = (
        (hits or UPPER_LIMIT_COUNT)
        / (null_hits or UPPER_LIMIT_COUNT)
        * null.size
        / posterior.size
        / null_factor
    )
    if not hits or not null_hits:
        return Evidence(label, chance, null_chance, factor, None, "lower" if hits else "upper")
    variance = 1 / hits - 1 / posterior.size + 1 / null_hits - 1 / null.size
    return Evidence(label, chance, null_chance, factor, factor * math.sqrt(max(variance, 0)))
