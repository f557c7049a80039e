"""A catalogue's redshifts: its placeholders, and n(z) from a fine histogram."""

import numpy as np

from isw._base.types import Array

MOST_REDSHIFT = 12.0
STEPS_PER_UNIT = 2000
FINE_BINS = int(MOST_REDSHIFT * STEPS_PER_UNIT) + 1

_NINES = np.array([9.9, 9.99, 9.999, 9.9999, 99, 99.9, 99.99, 99.999, 99.9999, 999, 999.9, 999.99, 999.999])
_BINS_PER_CORE = 5.5
"""Bins across the narrowest range that holds a quarter of the objects. A Gaussian gets 9 to its σ."""


def fine_bins(redshifts: Array) -> Array:
    """Centred on round numbers, so that redshifts of a few decimals do not straddle their edges."""
    return (redshifts * STEPS_PER_UNIT + 0.5).astype(np.intp)


def without_placeholders(redshifts: Array, spikes: Array) -> Array:
    """NaN for zero, negative values, runs of nines, huge fill values, and the fine bins in `spikes`."""
    known = redshifts > 0
    if (far := np.flatnonzero(redshifts > 9.8)).size:
        values = redshifts[far]
        is_nines = np.isclose(values[:, None], _NINES, rtol=1e-6).any(axis=1)
        known[far] = ~(is_nines | np.isin(np.floor(values), (100, 1000, 9999, 99_999)) | (values >= 999_999))
    for spike in spikes:
        known &= abs(redshifts * STEPS_PER_UNIT - spike) > 0.5
    return np.where(known, redshifts, np.nan)


def find_spikes(fine: Array, objects: int) -> Array:
    """Single values that stand far above all others near them, in an otherwise continuous distribution."""
    total, reach = fine.sum(), STEPS_PER_UNIT // 4
    if np.count_nonzero(fine) < 50:
        return np.empty(0, np.intp)
    suspects = np.flatnonzero(fine > total * max(0.002, 10 / objects))
    nearby = (np.partition(fine[max(0, index - reach) : index + reach], -2)[-2] for index in suspects)
    return suspects[fine[suspects] > 5 * np.fromiter(nearby, float)]


def median_redshift(fine: Array) -> float:
    return float(np.searchsorted(np.cumsum(fine), fine.sum() / 2) / STEPS_PER_UNIT)


def histogram(fine: Array) -> tuple[Array, Array]:
    """Centres and dN/dz of equal bins, from z = 0 to one beyond the last object.

    The densest part of the sample sets their width, so a tail cannot. Rounded redshifts would beat against
    bins of another width, so it is a multiple of their step.
    """
    filled, below = np.flatnonzero(fine), np.cumsum(fine) / fine.sum()
    ends = np.searchsorted(below, below[filled] - fine[filled] / fine.sum() + 0.25)
    core = (ends - filled)[ends < fine.size].min()
    step = int(np.gcd.reduce(np.diff(filled)))
    step = step if 0 < step <= STEPS_PER_UNIT // 10 else 1
    group = step * max(1, round(core / _BINS_PER_CORE / step))
    bins = filled[-1] // group + 2
    totals = np.bincount(filled // group, fine[filled], minlength=bins)
    centres = np.arange(bins) * group + filled[0] % step + (group - step) / 2
    return centres / STEPS_PER_UNIT, totals * STEPS_PER_UNIT / group
