"""The covariance of a stack, in closed form.

A stack is w·y for a map of weights w, so two stacks have the covariance Σ P_l w_lm w'_lm, where P_l is the
map's power. The mask, the templates and overlapping discs are all in w. Past some multipole the power is
taken as white, and what the harmonics leave of w·w' then stands for all the smaller scales.
"""

import math
from dataclasses import dataclass

import numpy as np

from isw._base.limits import MAX_LMAX
from isw._base.types import Array, Spectrum
from isw.harmonics.masked.coupling import coupling_matrix
from isw.harmonics.modes import cross_power, mode_count, multiplicity
from isw.harmonics.transforms import analyse, nside_of, pixel_area
from isw.sky.map_power import power_in_maps
from isw.sky.observed import SkyView
from isw.stacking.cleaning import products

LEAST_LMAX = 256
"""Past the first acoustic peak, so that the power beyond it falls."""
LMAX_TIMES_ANGLE = 8
"""The errors are then within 1% of those from every multipole."""
WHOLE_MASK_LMAX = 768
"""Up to here the mask's harmonics are cheap, and show how a coarse map's pixels alias its power."""
FIRST_MEASURED = 16
BAND_RATIO = 1.25
LEAKAGE_SCATTER = 0.3
NOISE_SIGMA = 3
TOLERATED_SIGMA = 4
WELL_MEASURED = 0.05
"""The relative error of a band that is better measured than predicted, once the theory has failed."""


def harmonic_limit(angle: float, nside: int) -> int:
    """The multipole beyond which a filter with no finer detail than `angle`, in radians, has little power."""
    return min(max(LEAST_LMAX, math.ceil(LMAX_TIMES_ANGLE / angle)), 3 * nside - 1, MAX_LMAX)


@dataclass(frozen=True, eq=False)
class MapPower:
    """The power that a map should show, and the bands in which its own is compared with that.

    `theory` runs to l = 3 nside − 1, and has one more entry for the modes that the pixels hold beyond.
    `counts` are the modes in each entry. `bands` has a row that marks each band's entries: the last is all
    that lies beyond `lmax`. `expected` is each band's sum of squares on the masked sky, and `scatter` its
    error, of which `leakage` is common to all the bands.
    """

    theory: Array
    counts: Array
    bands: Array
    expected: Array
    scatter: Array
    leakage: Array
    sky_fraction: float
    lmax: int

    @classmethod
    def of(cls, cl: Spectrum, view: SkyView, lmax: int, workers: int) -> "MapPower":
        top, fraction = 3 * view.nside - 1, view.sky_fraction
        counts = np.r_[multiplicity(top), view.observed.size - mode_count(top)]
        theory = np.r_[power_in_maps(cl, view, view, top), 0]
        if view.pixel_window:
            # Averaging keeps the variance of every multipole within the pixels' modes.
            total = (multiplicity(len(cl) - 1) * cl * view.window(len(cl) - 1) ** 2)[2:].sum()
            theory[-1] = max(0, total - counts @ theory) / counts[-1]

        first = min(FIRST_MEASURED, (lmax + 1) // 2)
        steps = math.ceil(math.log((lmax + 1) / first, BAND_RATIO))
        edges = np.r_[np.unique(np.geomspace(first, lmax + 1, steps + 1).round()), len(theory)]
        entry = np.arange(len(theory))
        bands = (edges[:-1, None] <= entry) & (entry < edges[1:, None])

        reach = min(top, 3 * lmax // 2)
        white = np.average(theory[reach + 1 :], weights=counts[reach + 1 :])
        mask = analyse(view.observed, min(lmax + reach, max(reach, WHOLE_MASK_LMAX)), workers, dtype=float)
        binning = np.vstack([bands[:-1], entry <= lmax])[:, : lmax + 1] * counts[: lmax + 1]
        expected = coupling_matrix(cross_power(mask, mask), lmax, reach, binning) @ (
            theory[: reach + 1] - white
        )
        expected += white * fraction * binning.sum(1)
        expected[-1] = fraction * counts @ theory - expected[-1]
        expected = np.maximum(expected, 1e-12 * counts @ theory + 1e-300)

        chance = np.sqrt(2 * fraction * bands @ (counts * theory**2))
        # Power that leaks from larger scales comes from the few modes along the mask's edge.
        leakage = LEAKAGE_SCATTER * np.maximum(expected - fraction * bands @ (counts * theory), 0)
        # Sums over pixels are not exact integrals.
        quadrature = 0.01 * expected + (3e-5 + 0.02 / view.nside**2) * fraction * counts @ theory
        scatter = np.linalg.norm([chance, leakage, quadrature], axis=0)
        return cls(theory, counts, bands, expected, scatter, leakage, fraction, lmax)

    def fitted(self, maps: Array, workers: int) -> tuple[Array, Array]:
        """For each cleaned map its power, shaped like `theory`, and whether its own has replaced that.

        Noise, an unstated beam and aliasing all show on small scales, where the map has modes enough to
        measure them. A map that agrees with the theory keeps it.
        """
        modes = analyse(maps, self.lmax, workers)
        squares = cross_power(modes, modes) * multiplicity(self.lmax)
        total = np.vecdot(maps, maps) * pixel_area(nside_of(maps))
        measured = squares @ self.bands[:, : self.lmax + 1].T
        measured[:, -1] = np.maximum(total - squares.sum(1), 0)

        # White noise comes first, since all the bands together show it where no single one would.
        observed_modes = self.sky_fraction * self.bands @ self.counts
        fit = observed_modes / self.scatter**2 / np.sum((observed_modes / self.scatter) ** 2)
        noise = ((measured - self.expected) @ fit)[:, None]
        noise *= noise > NOISE_SIGMA * np.hypot(np.linalg.norm(fit * self.scatter), fit @ self.leakage)
        expected = self.expected + noise * observed_modes
        ratio, scatter = measured / expected, (self.scatter + noise * np.sqrt(2 * observed_modes)) / expected

        # The cube root of a χ² is close to Gaussian, but not where the expectation is next to nothing.
        distance = np.where(scatter < 1, 3 * abs(np.cbrt(ratio) - 1), abs(ratio - 1))
        off = distance > TOLERATED_SIGMA * scatter
        replaced = off.any(axis=1) | (noise[:, 0] > 0)
        ratio = np.where(off | (replaced[:, None] & (scatter < WELL_MEASURED)), ratio, 1)
        # An excess adds to the power, as noise does, and a deficit scales it, as a beam does.
        excess, kept = np.maximum(ratio - 1, 0) * expected / observed_modes, np.minimum(ratio - 1, 0)
        return (self.theory + noise) * (1 + kept @ self.bands) + excess @ self.bands, replaced


@dataclass(frozen=True, eq=False)
class PowerResponse:
    """What unit power at each multipole, and on all smaller scales, adds to the covariance of some stacks."""

    by_multipole: Array

    @classmethod
    def of(cls, weights: Array, lmax: int, workers: int) -> "PowerResponse":
        modes, area = analyse(weights, lmax, workers), pixel_area(nside_of(weights))
        parts = np.empty((lmax + 2, len(weights), len(weights)))
        for ell in range(lmax + 1):
            own = modes[:, ell**2 : (ell + 1) ** 2].astype(float)
            parts[ell] = own @ own.T
        parts[-1] = products(weights, weights, workers) * area - parts[:-1].sum(0)
        return cls(parts / area**2)

    def covariance(self, power: Array) -> Array:
        """For one row of `MapPower.fitted`."""
        beyond = len(self.by_multipole) - 1
        # The sharp edges of discs and masks put 1 / l of a stack's weight above each l.
        shares = -np.diff(1 / np.arange(beyond, len(power)), append=0) * beyond
        values, vectors = np.linalg.eigh(
            np.tensordot(np.r_[power[:beyond], shares @ power[beyond:]], self.by_multipole, 1)
        )
        root = vectors * np.sqrt(np.maximum(values, 0))
        return root @ root.T
