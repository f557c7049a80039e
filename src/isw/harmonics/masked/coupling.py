"""How masks mix the multipoles of a spectrum (Hivon et al. 2002)."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import ducc0
import numpy as np

from isw._base.types import Array, Spectrum
from isw._base.workers import slices
from isw._core.legendre import polynomials
from isw.harmonics.masked.operator import MaskedOperator
from isw.harmonics.modes import cross_power, lmax_of, multiplicity, per_mode, with_length, with_lmax

if TYPE_CHECKING:
    from isw.harmonics.masked.footprint import Footprint

NODES_AT_ONCE = 128
"""Enough for fast matrix products, and few enough for their Legendre values to stay in cache."""
MOST_PROJECTED_LMAX = 64
RESOLVED_SHARE = 0.75
FEWEST_PAIRS = 0.2
"""Of those at zero separation. With fewer, undoing the masks mostly amplifies noise."""


@dataclass(frozen=True, eq=False)
class Coupling:
    """From two fields' spectrum, up to `lmax`, to the mean spectrum of their masked and projected maps.

    `loss` is what the projections take from the lowest multipoles. `shape_power` is as much of the masks'
    cross spectrum as their pixels resolve.
    """

    mask_power: Spectrum
    shape_power: Spectrum
    lmax: int
    loss: Array
    overlap: float

    @classmethod
    def of(
        cls, first: "Footprint", second: "Footprint", lmax: int, workers: int = 1, *, rough: bool = False
    ) -> "Coupling":
        """`rough` says that the removed components have small scales of their own, as templates do."""
        shared = min(lmax_of(first.mask_modes), lmax_of(second.mask_modes))
        power = cross_power(with_lmax(first.mask_modes, shared), with_lmax(second.mask_modes, shared))
        overlap = first.harmonic_overlap(second)
        # A monopole and a dipole resemble higher multipoles on a smaller patch.
        reach = MOST_PROJECTED_LMAX if rough else math.ceil(16 / max(overlap, 1e-6) ** 0.5)
        loss = _projection_loss(first, second, min(reach, shared // 2, MOST_PROJECTED_LMAX, lmax), workers)
        return cls(power, power[: first.resolved_lmax(second) + 1], lmax, loss, overlap)

    def resolution(self, sky_fraction: float) -> int:
        """The narrowest useful bin: the multipoles that hold most of the masks' power.

        Scattered holes spread theirs too thinly to matter, so it is never much more than 1 / f_sky.
        """
        held = np.cumsum(multiplicity(len(self.shape_power) - 1) * self.shape_power)
        return max(
            1,
            min(int(np.argmax(held >= RESOLVED_SHARE * held[-1])), math.ceil(RESOLVED_SHARE / sky_fraction)),
        )

    def response(self, binning: Array) -> Array:
        """For rows of weights on the masked spectrum, their weights on the true one."""
        response = coupling_matrix(self.mask_power, binning.shape[1] - 1, self.lmax, binning)
        response[:, : len(self.loss)] -= with_length(binning, len(self.loss)) @ self.loss
        return response


def separable_width(mask_power: Spectrum, sky_fraction: float) -> int:
    """The narrowest bins that two masks with this cross spectrum can tell apart.

    Bins of width Δl differ at separations of π / Δl, so the masks must leave pairs of points that far apart.
    """
    widths = np.arange(1, min(len(mask_power), math.ceil(1 / sky_fraction)) + 1)
    # The fine steps find the gap between two opposite caps.
    theta = np.union1d(np.pi / widths, np.linspace(0, np.pi, 33))
    pairs = _correlation(mask_power, theta)
    reach = theta[np.logical_and.accumulate(pairs >= FEWEST_PAIRS * pairs[0])].max(initial=0)
    return int(widths[np.pi / widths <= reach].min(initial=widths[-1]))


def _correlation(power: Spectrum, theta: Array) -> Array:
    """Σ (2l + 1) C_l P_l(cos θ) / 4π."""
    lmax, order = len(power) - 1, np.zeros(1, np.uintp)
    zonal = np.sqrt(multiplicity(lmax) / (4 * np.pi)) * power + 0j
    return ducc0.sht.alm2leg(alm=zonal[None], lmax=lmax, theta=theta, mval=order, mstart=order).real.ravel()


def coupling_matrix(mask_power: Spectrum, lmax_out: int, lmax_in: int, binning: Array | None = None) -> Array:
    """M (Eq A31), such that the masked field's spectrum averages ``M @ C``; or ``binning @ M``.

    Masking multiplies the correlation functions of field and mask. That product is a polynomial,
    which Gauss-Legendre quadrature integrates exactly.
    """
    mask_lmax, lmax = min(lmax_out + lmax_in, len(mask_power) - 1), max(lmax_out, lmax_in)
    northern = (lmax_out + lmax_in + mask_lmax) // 4 + 1
    theta = ducc0.misc.GL_thetas(2 * northern)
    weights = (
        ducc0.misc.GL_weights(len(theta), 1) * _correlation(mask_power[: mask_lmax + 1], theta) / (4 * np.pi)
    )
    # A southern node is a northern one with the odd multipoles negated.
    by_parity = weights + weights[::-1], weights - weights[::-1]

    matrix = np.zeros((lmax_out + 1 if binning is None else len(binning), lmax_in + 1))
    for nodes in slices(northern, NODES_AT_ONCE):
        legendre = np.empty((lmax + 1, nodes.stop - nodes.start))
        polynomials(np.cos(theta[nodes]), legendre)
        even, odd = (
            legendre[parity : lmax_out + 1 : 2]
            if binning is None
            else np.ascontiguousarray(binning[:, parity::2]) @ legendre[parity : lmax_out + 1 : 2]
            for parity in (0, 1)
        )
        for parity in (0, 1):
            columns = legendre[parity : lmax_in + 1 : 2].T
            first, second = even * by_parity[parity][nodes], odd * by_parity[1 - parity][nodes]
            if binning is None:
                matrix[0::2, parity::2] += first @ columns
                matrix[1::2, parity::2] += second @ columns
            else:
                matrix[:, parity::2] += (first + second) @ columns
    return matrix * multiplicity(lmax_in)


def _projection_loss(first: "Footprint", second: "Footprint", lmax: int, workers: int) -> Array:
    """G₁ C G₂ − G̃₁ C G̃₂ = G̃₁ C U₂ᵀU₂ + U₁ᵀU₁ C G₂, as a spectrum, for a unit C at each multipole."""
    each_multipole = per_mode(np.eye(lmax + 1))
    loss = np.zeros((lmax + 1, lmax + 1))
    own = with_lmax(first.removed, lmax)
    for mask, projected, other in ((first, own, second), (second, own[:0], first)):
        operator = MaskedOperator(mask.mask_modes, lmax)
        for component in with_lmax(other.removed, lmax):
            parts = each_multipole * component
            masked = operator.apply(parts, workers=workers) - parts @ projected.T @ projected
            loss += cross_power(masked, component).T
    return loss
