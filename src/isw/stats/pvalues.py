"""One-sided p-values and signed z-scores from a sample of the null distribution."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from isw._base.types import Array

RESOLVED_TAIL = 10
"""A sample resolves a p-value when at least this many of its members lie on each side of the data."""


class Significance(NamedTuple):
    pvalue: float
    z: float
    extrapolated: bool = False


def gaussian_significance(z: float, *, extrapolated: bool = False) -> Significance:
    return Significance(float(ndtr(-z)), float(z), extrapolated)


def counted_significance(observed: float, null: Array) -> Significance | None:
    """p = (1 + exceedances) / (1 + draws), or None where the sample does not resolve it."""
    exceedances = np.count_nonzero(null >= observed)
    if min(exceedances, null.size - exceedances) < RESOLVED_TAIL:
        return None
    pvalue = (1 + exceedances) / (1 + null.size)
    return Significance(float(pvalue), float(-ndtri(pvalue)))


def simulated_significance(observed: float, null: Array) -> Significance:
    """The counted p-value or, beyond its reach, a Gaussian tail with the null's mean and spread."""
    return counted_significance(observed, null) or gaussian_significance(
        (observed - null.mean()) / null.std(ddof=1), extrapolated=True
    )


def paper_sigma(z: Array | float) -> Array:
    """Dupé et al. (2011), Eq 25: a one-sided p in a two-sided formula, so that noise scores 0.80 ± 0.60."""
    return -ndtri_exp(log_ndtr(-np.asarray(z)) - np.log(2))
