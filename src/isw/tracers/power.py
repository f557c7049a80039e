"""Bias and shot noise from a galaxy map's power, with the mask applied to the model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes, Spectrum
from isw.harmonics.bands import Band
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import cross_power, multiplicity
from isw.sky.observed import ObservedSky

SIGNIFICANT = 3


class ShotNoise(NamedTuple):
    """In sr, with words for where it came from. `error` is zero unless it was measured."""

    level: float
    origin: str
    error: float = 0.0


@dataclass(frozen=True)
class MaskedPower:
    """A masked spectrum, and what the mask does to a true spectrum and to white noise."""

    measured: Spectrum
    coupling: Array
    sky_fraction: float

    @classmethod
    def of(cls, data: Modes, footprint: Footprint) -> "MaskedPower":
        lmax = finest_multipole(footprint)
        return cls(cross_power(data, data)[: lmax + 1], footprint.coupling(lmax), footprint.sky_fraction)

    @property
    def small_scales(self) -> Band:
        lmax = len(self.measured) - 1
        return Band(max(2, lmax // 2), lmax)

    def within(self, band: Band) -> Band:
        """As much of `band` as is measured."""
        return Band(min(band.lmin, self.small_scales.lmin), min(band.lmax, self.small_scales.lmax))

    def white(self, level: float = 1.0) -> Spectrum:
        return np.full(len(self.measured), level * self.sky_fraction)

    def fit(self, shapes: list[Spectrum], known: Spectrum, band: Band) -> tuple[Array, Array]:
        """Amplitudes of masked `shapes`, on top of the masked spectrum `known`, and their errors."""
        ell = slice(band.lmin, band.lmax + 1)
        design, measured = np.array(shapes)[:, ell], self.measured[ell]
        modes = self.sky_fraction * multiplicity(band.lmax)[ell]
        model = measured
        for _ in range(6):
            # Weights from the measured spectrum alone would bias the fit low.
            weighted = design * modes / (2 * model**2)
            covariance = np.linalg.inv(weighted @ design.T)
            amplitudes = covariance @ weighted @ (measured - known[ell])
            model = np.maximum(amplitudes @ design + known[ell], 1e-2 * measured)
        return amplitudes, np.sqrt(np.abs(np.diag(covariance)))

    def misfit(self, shapes: list[Spectrum], known: Spectrum) -> float:
        """−2 log likelihood of the best such fit to all that is measured, up to a constant."""
        band = Band(2, self.small_scales.lmax)
        model = known + self.fit(shapes, known, band)[0] @ shapes if shapes else known
        ratio = self.measured[2:] / np.maximum(model, 1e-2 * self.measured)[2:]
        return float(self.sky_fraction * multiplicity(band.lmax)[2:] @ (ratio - np.log(ratio)))


def finest_multipole(footprint: Footprint) -> int:
    """The highest multipole that the pixels resolve and into which the model's power has all leaked."""
    return min(2 * footprint.nside, int(0.9 * footprint.lmax))


def settle_shot_noise(
    power: MaskedPower, clustering: Spectrum, sky: ObservedSky, *, bias_known: bool
) -> ShotNoise:
    """1/n̄ where the small-scale power bears it out, else what that power shows."""
    signal, small = power.coupling @ clustering, power.small_scales
    if bias_known:
        (*_, noise), (*_, error) = power.fit([power.white()], signal, small)
    else:
        (*_, noise), (*_, error) = power.fit([signal, power.white()], 0 * signal, Band(2, small.lmax))

    poisson = sky.shot_noise
    if poisson is not None:
        (total,), (total_error,) = power.fit([power.white()], 0 * signal, small)
        # True counts may show more, from non-linear clustering, but cannot show less than 1/n̄.
        plausible = sky.whole_counts and (noise - 4 * error) / 3 < poisson < 1.1 * total + 4 * total_error
        # Expected counts, n̄ (1 + δ), have an n̄ but no noise.
        noiseless = (poisson - noise) ** 2 - noise**2 > (2 * error) ** 2
        if plausible or (abs(poisson - noise) < 4 * error + 0.1 * abs(noise) and not noiseless):
            return ShotNoise(poisson, "1/n̄ of the counts")
    if noise < SIGNIFICANT * error:
        return ShotNoise(0.0, "the map's small-scale power shows none", float(np.hypot(error, max(noise, 0))))
    return ShotNoise(float(noise), "estimated from the map's small-scale power", float(error))


def lacks_window(power: MaskedPower, clustering: Spectrum, sampled: Spectrum, *, bias_known: bool) -> bool:
    """Whether `sampled`, which is `clustering` with no pixel window, fits as well as added noise does."""
    signal, plain = power.coupling @ clustering, power.coupling @ sampled
    if bias_known:
        worse = power.misfit([], plain) - power.misfit([power.white()], signal)
    else:
        worse = power.misfit([plain], 0 * plain) - power.misfit([signal, power.white()], 0 * signal)
    return worse < 4  # What the noise's free level gains by chance, at 2σ.


def fit_bias(
    power: MaskedPower, clustering: Spectrum, noise: Spectrum, noise_error: float, band: Band, name: str
) -> tuple[float, float]:
    """The factor on the bias that `clustering` was computed with, and its error. `noise` is masked."""
    shapes, band = [power.coupling @ clustering], power.within(band)
    (square,), (error,) = power.fit(shapes, noise, band)
    if square < error:
        raise InputError(
            f"{name} shows no clustering above its shot noise, so its bias cannot be fitted; "
            "give bias= (--bias)"
        )
    (shifted,), _ = power.fit(shapes, noise + power.white(noise_error), band)
    return float(np.sqrt(square)), float(np.hypot(error, square - shifted) / (2 * np.sqrt(square)))


def shared_noise(
    data: tuple[Modes, Modes], footprints: tuple[Footprint, Footprint], power: Array, most: float
) -> float:
    """The white noise common to two tracers, which is there when they count the same galaxies.

    `power` is their (2, 2, L) total spectrum without it, and `most` is what copies of one map would share.
    """
    first, second = footprints
    overlap, lmax = first.overlap(second), min(map(finest_multipole, footprints))
    if overlap < 0.01:
        return 0.0
    ell = slice(lmax // 2, lmax + 1)
    excess = cross_power(*data)[ell] - (first.coupling(lmax, second) @ power[0, 1])[ell]
    weights = multiplicity(lmax)[ell] * overlap / (power[0, 0] * power[1, 1] + power[0, 1] ** 2)[ell]
    noise = weights @ excess / weights.sum() / overlap
    error = weights.sum() ** -0.5
    if noise < SIGNIFICANT * error:
        return 0.0
    return float(noise if noise < most - SIGNIFICANT * error else most)
