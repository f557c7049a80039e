"""The least-squares monopole and dipole of the observed pixels, from harmonics alone."""

import math
from dataclasses import dataclass

import numpy as np

from isw._base.types import Array, Modes
from isw._base.workers import slices
from isw.harmonics.modes import with_lmax

TABLE_ENTRIES = 8000
"""Few enough for the intermediate tables to stay in cache."""


@dataclass(frozen=True, eq=False)
class DipoleFit:
    """`columns` are G times each of the four modes with l <= 1, and `inverse` inverts their first entries."""

    columns: Modes
    inverse: Array

    @classmethod
    def of_mask_modes(cls, mask_modes: Modes, lmax: int) -> "DipoleFit":
        columns = np.empty((4, (lmax + 1) ** 2))
        mask_modes = with_lmax(mask_modes, lmax + 1)
        columns[0] = with_lmax(mask_modes, lmax) / math.sqrt(4 * math.pi)
        for ells in slices(lmax + 1, math.ceil(TABLE_ENTRIES / (lmax + 1))):
            columns[1:, ells.start**2 : ells.stop**2] = _times_dipoles(mask_modes, ells.start, ells.stop)
        # A footprint such as a single ring cannot tell all four apart.
        return cls(columns, np.linalg.pinv(columns[:, :4], 1e-13, hermitian=True))

    def remove(self, data: Modes) -> Modes:
        """Take the fit out of b = A M y, in place, and return its four modes."""
        # Sums in a fixed order, which BLAS does not promise for stacks of different heights.
        fitted = (data[..., None, :4] * self.inverse).sum(-1)
        for mode, column in enumerate(self.columns):
            data -= fitted[..., mode, None] * column
        return fitted


def _within(first: int, stop: int) -> Array:
    """Where the real modes of first <= l < stop lie in a table [l, m] of complex numbers viewed as real."""
    within = np.arange(2 * stop) < 2 * np.arange(first + 1, stop + 1)[:, None]
    within[:, 1] = False
    return within


def _times_dipoles(modes: Modes, first: int, stop: int) -> Modes:
    """Multipoles first <= l < stop of the field times each real dipole mode.

    These are the recurrences of cos θ Y_lm and sin θ exp(±iφ) Y_lm, on a table of √2 a_lm.
    """
    table = np.zeros((stop - first + 2, stop + 1), complex)
    table.view(float)[_within(first - 1, stop + 1)] = modes[max(first - 1, 0) ** 2 : (stop + 1) ** 2]
    table[:, 0] *= math.sqrt(2)
    ell, m = np.ogrid[first:stop, :stop]
    norm = math.sqrt(3 / (4 * math.pi))
    below = table[:-2] * (norm / np.sqrt(abs(4 * ell**2 - 1)))
    above = table[2:] * (norm / np.sqrt(4 * (ell + 1) ** 2 - 1))
    total, gap = ell + m, np.maximum(ell - m, 0)

    same = np.sqrt(total * gap) * below[:, :-1] + np.sqrt((total + 1) * (gap + 1)) * above[:, :-1]
    lowered = np.sqrt(gap * (gap - 1)) * below[:, 1:] - np.sqrt((total + 1) * (total + 2)) * above[:, 1:]
    total, gap = total[:, 1:], gap[:, 1:]
    raised = np.sqrt((gap + 1) * (gap + 2)) * above[:, :-2] - np.sqrt(total * (total - 1)) * below[:, :-2]
    raised = np.hstack([lowered[:, :1].conj(), raised])

    products = np.array([same, (raised + lowered) * -0.5, (raised - lowered) * -0.5j])
    products[..., 0] /= math.sqrt(2)
    within = _within(first, stop)
    return np.array([product.view(float)[within] for product in products])
