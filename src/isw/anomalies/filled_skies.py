"""The Wiener filter and constrained realisations of `filling`, as modes, for thousands of skies at once.

One simulated sky serves three ends: it is an isotropic sky; masked and filled, it is what the map would be
under the null hypothesis; and what that filling got wrong, added to the filled map, is a realisation.
"""

from dataclasses import dataclass

import numpy as np

from isw._base.types import Array, Modes, Spectrum
from isw.filling.wiener import WienerSolver
from isw.harmonics.gaussian import gaussian_skies
from isw.harmonics.masked.footprint import LOW_MODES, Footprint
from isw.harmonics.masked.operator import MaskedOperator
from isw.harmonics.modes import cross_power, lmax_of, mode_count, per_mode, with_lmax
from isw.harmonics.transforms import analyse, rotate, synthesise
from isw.sky.map_power import mean_variance
from isw.sky.observed import SkyView

FILLED_LMAX = 32
"""The data constrain the gaps up to here. Going on to 48 would cut their mean square error by under 5%."""
NOISE_LMAX = 32
"""A noise map's variance is followed up to here, and counts as its local mean on smaller scales."""
SKY_STREAM, NOISE_STREAM = 2, 3


@dataclass(frozen=True, eq=False)
class FilledSkies:
    """Maps whose spectrum is `power`, of which `signal` is the CMB's, up to the footprint's band limit.

    The rest is noise, which `noise` makes uneven. `errors` are what a subtraction may have left in a map.
    `gain` shrinks the filled modes for `errors`. `cleaned` is the footprint less any templates.
    """

    footprint: Footprint
    cleaned: Footprint
    signal: Spectrum
    power: Spectrum
    noise: MaskedOperator | None
    errors: Modes
    wiener: WienerSolver | None
    gain: Modes

    @classmethod
    def of(
        cls,
        footprint: Footprint,
        cleaned: Footprint,
        signal: Spectrum,
        power: Spectrum,
        noise: MaskedOperator | None,
        errors: Modes,
        workers: int,
    ) -> "FilledSkies":
        """The filled skies end where `errors` do."""
        lmax = lmax_of(errors)
        operator = footprint.operator(min(lmax, FILLED_LMAX))
        wiener = None if footprint.full else WienerSolver.direct(operator, power, footprint.nside, workers)
        errors, gain = errors.astype(np.float32), np.ones(mode_count(lmax), np.float32)
        skies = cls(footprint, cleaned, signal, power, noise, errors, wiener, gain)
        left = cross_power(*2 * [skies.fill(skies.masked(errors))]).mean(axis=0)
        gain[LOW_MODES:] = per_mode(power[: lmax + 1] / (power[: lmax + 1] + left + 1e-300))[LOW_MODES:]
        return skies

    @property
    def lmax(self) -> int:
        return lmax_of(self.errors)

    def masked(self, modes: Modes) -> Modes:
        """The harmonics of these skies' observed pixels, less a monopole, a dipole and the templates."""
        return self.cleaned.apply(modes, lmax_out=self.lmax)

    def fill(self, masked: Modes) -> Modes:
        """The modes of maps that keep their data, and hold the Wiener filter in their gaps."""
        filled = masked.astype(np.float32)
        if self.wiener:
            field = self.wiener.solve(filled)
            filled[:, : field.shape[1]] += field
            filled -= self.footprint.operator(self.lmax).apply(field, lmax_out=self.lmax)
        filled[:, :LOW_MODES] = 0
        return filled * self.gain

    def simulate(self, rows: slice, seed: int) -> tuple[Modes, Modes]:
        """Isotropic skies, and the masked harmonics of their maps."""
        skies = gaussian_skies(self.power if self.noise is None else self.signal, rows, seed, SKY_STREAM)
        if self.noise is not None:
            skies += self.noise.apply(gaussian_skies(self.power - self.signal, rows, seed, NOISE_STREAM))
        isotropic = with_lmax(skies, self.lmax).copy()
        skies[:, : self.errors.shape[1]] += self.errors[np.arange(rows.start, rows.stop) % len(self.errors)]
        return isotropic, self.masked(skies)


def noise_operator(variance: Array, view: SkyView, footprint: Footprint) -> MaskedOperator | None:
    """What multiplies even noise by each pixel's rms over the observed sky's. None if the noise is even."""
    if not variance.ndim or not (mean := mean_variance(variance, view)):
        return None
    modes = analyse(np.where(view.observed, variance / mean, 1), min(NOISE_LMAX, 2 * view.nside), dtype=float)
    if footprint.rotation is not None:
        modes = rotate(modes, footprint.rotation)
    rms = np.sqrt(synthesise(modes, 2 * NOISE_LMAX).clip(0))
    return MaskedOperator(analyse(rms, 2 * NOISE_LMAX), footprint.lmax)
