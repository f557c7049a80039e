"""A tracer's bias, noise and excess power, from the spectrum of its masked map.

The theory is fitted where it fits. Where the map has significantly more power, as real surveys have on
large scales, a staircase takes up the excess, and those multipoles say nothing about the bias.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from isw._base.types import Array, Mask, Modes, Spectrum
from isw.harmonics.bands import Band
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import cross_power, multiplicity, per_mode

MODEL_TOLERANCE = 0.05
"""No theory matches a real spectrum more closely, so a smaller excess is never significant."""
NONLINEAR_DOUBT = 0.25
"""How far non-linear bias may change the non-linear power."""
TAIL_DOUBT = 0.2
"""How much of an excess may go on, unnoticed, just past the multipoles where it is significant."""
# The gain in −2 log L that a step of the staircase must bring. Contaminants mostly start at l = 2.
FIRST_STEP, NEXT_STEP, LONE_STEP = 7.0, 5.0, 14.0
SCALES_TRIED = 1500

_couplings: WeakKeyDictionary[Footprint, Array] = WeakKeyDictionary()


class Shapes(NamedTuple):
    """A map's clustering, as `terms` in 1, s and s² of the factor s on its bias, and the `nonlinear` part."""

    terms: Array
    nonlinear: Spectrum

    def at(self, scale: float) -> Spectrum:
        return scale ** np.arange(3) @ self.terms


@dataclass(frozen=True, eq=False)
class Reading:
    """One account of a map's power. `noise` is a white level in sr, added to any noise that was known."""

    scale: float
    scale_error: float
    clustering_chi2: float
    """How much worse a map with no clustering would fit."""
    noise: float
    noise_error: float
    fitted: Spectrum
    """The masked spectrum of clustering and noise."""
    steps: tuple[Band, ...] = ()
    cost: float = 0.0
    """−2 log likelihood, up to a constant, with a penalty for each step."""


@dataclass(frozen=True, eq=False)
class MaskedPower:
    """A masked spectrum, and what the mask does to a true spectrum."""

    measured: Spectrum
    coupling: Array
    data: Modes
    footprint: Footprint

    @classmethod
    def of(cls, data: Modes, footprint: Footprint) -> "MaskedPower":
        lmax = finest_multipole(footprint)
        if footprint not in _couplings:
            _couplings[footprint] = footprint.coupling(lmax)
        return cls(cross_power(data, data)[: lmax + 1], _couplings[footprint], data, footprint)

    def without_leakage(self, ratios: Spectrum, start: int) -> "MaskedPower":
        """From multipole `start` on, less the Wiener fit of lower ones with `ratios` times the usual power.

        A few strong modes leak through a mask in a pattern of their own, which no mean coupling describes.
        """
        prior = per_mode(1 / ratios)
        gram = self.footprint.apply(np.eye(len(prior)))
        fit = np.linalg.solve(gram + np.diag(prior), self.data[: len(prior)])
        rest = self.data - self.footprint.apply(fit, lmax_out=self.footprint.lmax)
        measured = np.r_[self.measured[:start], cross_power(rest, rest)[start : self.lmax + 1]]
        coupling = self.coupling.copy()
        coupling[start:, : len(ratios)] = 0
        return replace(self, measured=measured, coupling=coupling)

    @property
    def sky_fraction(self) -> float:
        return self.footprint.sky_fraction

    @property
    def lmax(self) -> int:
        return len(self.measured) - 1

    @cached_property
    def modes(self) -> Array:
        """How many independent modes each multipole holds."""
        return self.sky_fraction * multiplicity(self.lmax) * (np.arange(self.lmax + 1) >= 2)

    def ratio(self, model: Spectrum, band: Band) -> float:
        """The mean of the measured spectrum over a masked `model`."""
        ell = slice(band.lmin, band.lmax + 1)
        return float(np.average(self.measured[ell] / model[ell], weights=self.modes[ell]))

    def read(self, shapes: Shapes, noise: Spectrum | None, band: Band, prior: float) -> Reading:
        """The best account. `noise` is masked, or None to fit it. The bias is fitted within `band`.

        `prior` is the width of the Gaussian prior on the bias's factor: 0 fixes it, and infinity frees it.
        """
        masked = Shapes(shapes.terms @ self.coupling.T, self.coupling @ shapes.nonlinear)
        ell = np.arange(self.lmax + 1)
        allowed = (ell >= band.lmin) & (ell <= band.lmax)
        readings = [self._settled(masked, noise, prior, allowed, allowed)]
        if (readings[0].steps and (prior or noise is None)) or (prior and noise is None):
            # A strong excess can drag the first fit up with it, so start again from smaller scales.
            starts = (band.lmax // 4, band.lmax // 2)
            readings += [
                self._settled(masked, noise, prior, allowed, allowed & (ell >= start)) for start in starts
            ]
        return min(readings, key=lambda each: each.cost)

    def excess(self, reading: Reading, power: Spectrum) -> Spectrum:
        """What must be added to the unmasked model `power`, less what only leaks into each step."""
        excess = np.zeros_like(power)
        for _ in range(4):
            predicted = reading.fitted + self.coupling @ excess
            for step in reading.steps:
                ell = slice(step.lmin, None if step.lmax == self.lmax else step.lmax + 1)
                excess[ell] = np.maximum((power + excess)[ell] * self.ratio(predicted, step) - power[ell], 0)
        return excess

    def _settled(
        self, masked: Shapes, noise: Spectrum | None, prior: float, allowed: Mask, clean: Mask
    ) -> Reading:
        """Fit the `clean` multipoles and look for steps above the fit, in turn, until the two agree."""
        ell = np.arange(self.lmax + 1)
        steps: tuple[Band, ...] = ()
        always = allowed & (ell >= 0.75 * ell[allowed].max())
        for _ in range(6):
            reading = self._fit(masked, noise, prior, clean, steps)
            steps, penalty = self.staircase(reading.fitted)
            stepped = reading.fitted.copy()
            before, clean = clean, allowed.copy()
            for step in steps:
                stepped[step.lmin : step.lmax + 1] *= self.ratio(reading.fitted, step)
                clean[step.lmin : step.lmax + 1] = False
            clean |= always
            if np.array_equal(before, clean):
                break
        ratio = np.maximum(self.measured[2:] / stepped[2:], 1e-12)
        return replace(
            reading, steps=steps, cost=penalty + float(self.modes[2:] @ (ratio - 1 - np.log(ratio)))
        )

    def _fit(
        self, masked: Shapes, noise: Spectrum | None, prior: float, clean: Mask, steps: tuple[Band, ...]
    ) -> Reading:
        """Weighted least squares for all but the bias, whose posterior is then found on a grid."""
        ell, white = np.arange(self.lmax + 1), np.full(self.lmax + 1, self.sky_fraction)
        if noise is not None and not prior and not masked.nonlinear.any():
            return Reading(1.0, 0.0, math.inf, 0.0, 0.0, np.maximum(masked.at(1) + noise, 1e-300))
        known, mean = 0 * white if noise is None else noise, self.measured[clean].mean()
        largest = np.sqrt(self.ratio(np.maximum(masked.terms[2], 1e-300), _span(clean))) if prior else 1.0
        scales = (
            np.linspace(0, max(1.5 * largest, 1 + 4 * prior * (prior < 1)), SCALES_TRIED)[1:]
            if prior
            else np.ones(1)
        )
        powers = np.array([scales**0, -scales, -(scales**2)])
        edge = max((step.lmax for step in steps if step.lmax < self.lmax), default=0)
        tail = TAIL_DOUBT * np.where(ell > edge, edge / np.maximum(ell, 1), 0) ** 3

        scale, fitted = largest, (masked.at(largest) + np.maximum(known, mean)) / 2
        for _ in range(4):
            weights = np.sqrt(self.modes / 2)[clean] / fitted[clean]
            doubts = np.array([NONLINEAR_DOUBT * scale**2 * masked.nonlinear, tail * fitted])
            nuisances = doubts if noise is not None else np.vstack([doubts, mean * white])
            # The two doubts have unit Gaussian priors, each as one more row of data.
            design = np.vstack([(nuisances[:, clean] * weights).T, np.eye(2, len(nuisances))])
            targets = (
                np.vstack([self.measured - known - masked.terms[0], masked.terms[1:]])[:, clean] * weights
            )
            targets = np.vstack([targets.T, np.zeros((2, 3))])
            covariance = np.linalg.inv(design.T @ design)
            solution = covariance @ design.T @ targets
            residuals = targets - design @ solution
            chi2, amounts = (powers * (residuals.T @ residuals @ powers)).sum(0), solution @ powers
            if noise is None:
                negative = np.minimum(amounts[2], 0) / covariance[2, 2]
                chi2, amounts = chi2 + negative**2 * covariance[2, 2], amounts - covariance[:, 2:] * negative
            chi2 = chi2 - chi2.min()
            detected = float(chi2[0]) if prior else math.inf
            chi2 = chi2 + (((scales - 1) / prior) ** 2 if prior else 0)
            posterior = _normalised(chi2, scales)
            # The best fit, which gives way to the posterior's mean where it could be a bias of zero.
            peak = _normalised(chi2 * np.clip(detected / 4, 1, 16), scales)
            scale, amount = float(peak @ scales), amounts @ peak
            fitted = masked.at(scale) + known + amount[0] * doubts[0]
            fitted = np.maximum(
                fitted if noise is not None else fitted + amount[2] * mean * white, 1e-6 * mean
            )

        level, level_error = 0.0, 0.0
        if noise is None:
            level = float(amount[2] * mean) if amount[2] > 1e-9 else 0.0
            level_error = mean * math.sqrt(covariance[2, 2] + posterior @ (amounts[2] - amount[2]) ** 2)
        error = math.sqrt(posterior @ (scales - scale) ** 2)
        return Reading(scale, error, detected, level, level_error, fitted)

    def staircase(self, model: Spectrum) -> tuple[tuple[Band, ...], float]:
        """The steps that best explain the power above `model`, by dynamic programming, and their penalty."""
        edges = _edges(self.lmax)
        sums = np.cumsum([self.modes, self.modes * self.measured / model], axis=1)[:, edges - 1]
        # [end, start] of each step.
        modes, power = sums[:, :, None] - sums[:, None]
        modes = np.maximum(modes, 1e-9)
        ratio = np.maximum(power / modes / (1 + MODEL_TOLERANCE), 1)
        gain = np.where(ratio > 1, modes * (ratio - 1 - np.log(ratio)), -np.inf)
        if gain.max() < NEXT_STEP:
            return (), 0.0

        # At each edge, the best score and steps so far: of all paths, and of those from which a step starts.
        Path = tuple[float, tuple[Band, ...], float]
        best: Path = (0.0, (), 0.0)
        starts: list[Path] = [(-FIRST_STEP, (), FIRST_STEP)]
        scores = np.full(len(edges), -FIRST_STEP)
        for end in range(1, len(edges)):
            start = int(np.argmax(scores[:end] + gain[end, :end]))
            score, steps, penalty = starts[start]
            ending = (
                score + gain[end, start],
                (*steps, Band(int(edges[start]), int(edges[end]) - 1)),
                penalty,
            )
            best = max(best, ending, key=lambda path: path[0])
            going_on = [
                (path[0] - cost, path[1], path[2] + cost)
                for path, cost in ((best, LONE_STEP), (ending, NEXT_STEP))
            ]
            starts.append(max(going_on, key=lambda path: path[0]))
            scores[end] = starts[end][0]
        return best[1], best[2]


def finest_multipole(footprint: Footprint) -> int:
    """The highest multipole that the pixels resolve and into which the model's power has all leaked."""
    return min(2 * footprint.nside, int(0.9 * footprint.lmax))


@cache
def _edges(lmax: int) -> Array:
    """Where a step may start or end: at every low multipole, and then in strides of 6%."""
    count = max(2, math.ceil(math.log(lmax) / 0.06))
    return np.unique(np.rint(np.geomspace(2, lmax + 1, count)).astype(int))


def _span(multipoles: Mask) -> Band:
    where = np.flatnonzero(multipoles)
    return Band(int(where[0]), int(where[-1]))


def _normalised(chi2: Array, scales: Array) -> Array:
    """The posterior, for a prior that is flat in the power."""
    weights = scales * np.exp((chi2.min() - chi2) / 2)
    return weights / weights.sum()
