"""Two weighted maps, or one twice: their masked spectrum's white noise and its covariance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from isw._base.types import Array, Modes, Spectrum
from isw.harmonics.gaussian import in_batches, numbered, unit_normals
from isw.harmonics.masked.coupling import MOST_PROJECTED_LMAX, Coupling
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import cross_power, mode_count, multiplicity, per_mode, with_length, with_lmax
from isw.harmonics.transforms import nside_of
from isw.sky.resampling import resample

MODES_AT_ONCE = 2**19


class MaskedMaps(NamedTuple):
    """A stack's masked harmonics, with the footprint that made them and the frame of its pixels."""

    data: Modes
    footprint: Footprint
    frame: str

    def regridded(self, values: Array, source: "MaskedMaps") -> Array:
        """A map on the pixels of `source`, averaged over these."""
        if (self.frame, self.footprint.nside) == (source.frame, nside_of(values)):
            return values
        return resample(values.astype(float, copy=False), source.frame, self.footprint.nside, self.frame)


@dataclass(frozen=True, eq=False)
class MapPair:
    """Wherever there are three spectra, they are the first map's, the second's and the two together."""

    first: MaskedMaps
    second: MaskedMaps
    workers: int

    @property
    def lmax(self) -> int:
        return self.first.footprint.lmax

    @property
    def one_footprint(self) -> bool:
        return self.first.footprint is self.second.footprint

    @cached_property
    def common(self) -> Array:
        """The product of the two maps' weights, on the coarser of their grids."""
        coarse, fine = sorted([self.first, self.second], key=lambda maps: maps.footprint.nside)
        return coarse.footprint.weights * coarse.regridded(fine.footprint.weights, fine)

    @cached_property
    def overlaps(self) -> Array:
        """The three means of a product of weights."""
        own = (maps.footprint for maps in (self.first, self.second))
        squares = [np.mean(each.weights**2) if each.weighted else each.sky_fraction for each in own]
        return np.array([*squares, squares[0] if self.one_footprint else self.common.mean()])

    @property
    def sky_fraction(self) -> float:
        """Of the common sky, allowing for its weights."""
        if self.common.dtype == bool:
            return self.overlaps[2]
        return self.overlaps[2] ** 2 / np.mean(self.common**2)

    @cached_property
    def coupling(self) -> Coupling:
        return self._coupling(self.first.footprint, self.second.footprint)

    @cached_property
    def kept_shares(self) -> Array:
        """About how much of each multipole the projections leave, in the three spectra."""
        length, kept = min(self.lmax, MOST_PROJECTED_LMAX) + 1, []
        for footprint in self.first.footprint, self.second.footprint:
            removed = with_lmax(footprint.removed, length - 1)
            kept.append(
                1 - cross_power(removed, removed).sum(0) * np.sqrt(4 * np.pi) / footprint.mask_modes[0]
            )
        shares = np.ones((3, self.lmax + 1))
        shares[:, :length] = np.clip([*kept, np.minimum(*kept)], 1e-6, 1)
        return shares

    def masked_spectra(self) -> Array:
        """Of shape (maps, 3, multipoles)."""
        first, second = self.first.data, self.second.data
        if first is second:
            return np.stack(3 * [cross_power(first, first)], axis=1)
        spectra = cross_power(first, first), cross_power(second, second), cross_power(first, second)
        return np.stack(np.broadcast_arrays(*spectra), axis=1)

    def white_noise(self) -> Spectrum:
        """The mean masked spectrum of a unit of noise that is white from pixel to pixel, in both maps.

        A spectrum that is flat up to some multipole is not the same thing: rough weights and small holes
        draw on every scale down to the pixel.
        """
        first, second = self.first.footprint, self.second.footprint
        removed = first.removed, second.removed
        if self.one_footprint and not first.weighted:
            return self.overlaps[2] - cross_power(removed[0], removed[0]).sum(0)
        power = np.full(self.lmax + 1, self.overlaps[2])
        for row, values in zip(removed[0], first.removed_maps(self.workers), strict=True):
            seen = self.second.regridded(values, self.first) * second.observed
            power -= cross_power(row, second.analyse(seen[None], self.lmax, self.workers)[0])
        for row, values in zip(removed[1], second.removed_maps(self.workers), strict=True):
            seen = self.first.regridded(values, self.second) * first.observed
            power -= cross_power(row, first.harmonics(seen, self.lmax, self.workers))
        return power

    def gaussian_covariance(self, masked: Array, binning: Array) -> Array:
        """Eq 9 of Dupé et al. (2011), with f_sky spread over neighbouring multipoles as the masks spread it.

        Its first term comes from each map's own weights, and so counts the modes that only one of them
        sees. Its second comes from the sky that they share.
        """
        spectra = self._true_spectra(masked)
        terms = [spectra[0] * spectra[1], spectra[2] ** 2]
        if self.one_footprint:
            terms = [terms[0] + terms[1]]
        covariance = np.zeros((len(binning), len(binning)))
        for term, coupling in zip(terms, self._variance_couplings, strict=True):
            rows = binning * np.sqrt(term)
            covariance += coupling.response(rows) / multiplicity(self.lmax) @ rows.T
        return (covariance + covariance.T) / 2

    def simulated_covariance(self, masked: Array, binning: Array, count: int, seed: int) -> Array:
        """From Gaussian skies through both footprints."""
        sides = [self.first] if self.first is self.second else [self.first, self.second]
        spectra = self._true_spectra(masked)
        deviations = np.sqrt(spectra[:2].clip(0))
        correlation = per_mode(np.clip(spectra[2] / deviations.prod(0).clip(1e-300), -1, 1))

        def bandpowers(rows: slice) -> Array:
            skies = unit_normals((len(sides), mode_count(self.lmax)), numbered(rows), seed, float).swapaxes(
                0, 1
            )
            skies[1:] = correlation * skies[0] + np.sqrt(1 - correlation**2) * skies[1:]
            seen = [
                side.footprint.apply(sky * per_mode(deviation))
                for side, sky, deviation in zip(sides, skies, deviations, strict=False)
            ]
            return np.vecdot(cross_power(seen[0], seen[-1])[:, None], binning)

        size = max(1, MODES_AT_ONCE // mode_count(self.lmax))
        values = np.concatenate(list(in_batches(bandpowers, count, self.workers, "Simulated spectra", size)))
        return np.atleast_2d(np.cov(values.T))

    def _true_spectra(self, masked: Array) -> Array:
        return smoothed(masked, self.kept_shares * self.overlaps[:, None])

    @cached_property
    def _variance_couplings(self) -> list[Coupling]:
        """Between the two squared weights and, for two footprints, of their product with itself.

        Half the band limit gives these weights' harmonics as far as they matter to an error.
        """
        first, second, lmax = self.first.footprint, self.second.footprint, (self.lmax + 1) // 2
        squares = {
            each: each.squared(lmax, self.workers) if each.weighted else each for each in {first, second}
        }
        own = (
            self._coupling(squares[first], squares[second])
            if first.weighted or second.weighted
            else self.coupling
        )
        own = replace(own, mask_power=own.mask_power[: self.lmax + 1])
        if self.one_footprint:
            return [own]
        common = Footprint(
            self.common > 0, lmax, weights=self.common, dipole=first.dipole, workers=self.workers
        )
        return [own, self._coupling(common, common)]

    def _coupling(self, first: Footprint, second: Footprint) -> Coupling:
        rough = bool(first.templates or second.templates)
        return Coupling.of(first, second, self.lmax, self.workers, rough=rough)


def smoothed(spectra: Array, responses: Array) -> Array:
    """Their ratio over l ± √l / 2 from l = 2, since the square of a noisy spectrum is biased high."""
    ell = np.arange(spectra.shape[-1])
    reach = (np.sqrt(ell) / 2).astype(int)
    start, stop = np.clip([ell - reach, ell + reach + 1], 2, len(ell))

    def sums(values: Array) -> Array:
        # Summed from the top, so that a falling spectrum keeps its digits.
        above = with_length(np.cumsum(values[..., ::-1], axis=-1)[..., ::-1], len(ell) + 1)
        return above[..., start] - above[..., stop]

    modes = multiplicity(len(ell) - 1)
    return sums(spectra * modes) / sums(responses * modes).clip(1e-300)
