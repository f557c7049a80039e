"""Every statistic of filled skies. The map and each null sky go through the same steps."""

import math
from collections.abc import Mapping

import ducc0
import numpy as np

from isw._base.types import Array, Modes, Spectrum
from isw.anomalies import formulae
from isw.anomalies.alignment import octopole_planarity
from isw.anomalies.filled_skies import FilledSkies
from isw.anomalies.statistics import AnomalyChoices, ByStatistic, Statistic, low_multipole_table
from isw.harmonics.gaussian import gaussian_skies
from isw.harmonics.masked.footprint import LOW_MODES
from isw.harmonics.modes import cross_power, per_mode, with_lmax
from isw.harmonics.transforms import nside_of, synthesise
from isw.harmonics.windows import gaussian_beam

CORRELATION_FUNCTION = "C(θ)"
ANGLES = np.arange(0.0, 181, 2)
LEAST_NORTH = 0.02
"""The share of the sky that must be observed north of the ecliptic, for its variance to be measured."""
SPOT_COVERAGE = 0.7
"""A cold spot is sought where this much of the sky is observed, weighted by the wavelet's Gaussian."""
SPOT_GRID_ARCMIN = 9600
"""The search grid's nside times the wavelet's scale. Its pixels miss a spot's depth by about 1%."""
RESPONSE_SKIES = 64
DIPOLE_MODES = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])
"""The rows are x, y and z, in the real modes of l = 1."""


class Measurement:
    """The statistics of maps that `skies` describes, whose spectrum is `cl` before their `window`.

    `observed` is the mask on which a user's statistic sees the maps, or None if none asks for them.
    """

    def __init__(
        self,
        skies: FilledSkies,
        cl: Spectrum,
        window: Spectrum,
        choices: AnomalyChoices,
        own: Mapping[str, Statistic],
        pole: Array,
        observed: Array | None,
    ) -> None:
        self.skies, self.choices, self.own, self.pole, self.observed = skies, choices, own, pole, observed
        footprint, lmax = skies.footprint, skies.lmax
        self._divisor = window if choices.remove_beam else np.ones(lmax + 1)
        self._sharpening = per_mode(1 / self._divisor).astype(np.float32)
        self._mean_variance = formulae.mean_local_variance(
            cl * (window / self._divisor) ** 2, choices.disc_degrees
        )
        self._mask_modes = footprint.mask_modes
        self._mask_spectrum = None if footprint.full else cross_power(self._mask_modes, self._mask_modes)
        to_angles = formulae.over_pairs(
            formulae.correlation_matrix(np.cos(np.radians(ANGLES)), lmax), self._mask_spectrum
        )
        self.angles, self._to_angles = ANGLES[to_angles[0] != 0], to_angles[:, to_angles[0] != 0]
        self._north = formulae.northern_region(footprint)
        searches = {scale: _spot_search(scale, self._mask_modes, lmax) for scale in choices.spot_arcmin}
        self._searches = {scale: search for scale, search in searches.items() if search[1].sum() > 1}
        self._scan = np.array(choices.scan, int)
        self._modulation_weights, self._modulation_inverse = self._modulation_estimator()

    def of_whole(self, seen: Modes) -> ByStatistic:
        """The statistics that describe a whole sky, from modes that carry the map's window."""
        modes = seen * self._sharpening
        table = self._of_modes(modes, cross_power(modes, modes), formulae.dipole_couplings(modes))
        return table | {"asymmetry": np.linalg.norm(table["asymmetry"], axis=1)}

    def of_filled(self, seen: Modes, masked: Modes) -> ByStatistic:
        """Those statistics of filled maps, and those of their observed parts. `finish` completes them.

        Until then the dipoles are vectors, and a scan has a column for each lmax.
        """
        modes, footprint = seen * self._sharpening, self.skies.footprint
        spectra, couplings = cross_power(modes, modes), formulae.dipole_couplings(modes)
        table = self._of_modes(modes, spectra, couplings)
        table["parity_scan"] = formulae.point_parity(spectra, self._scan).astype(np.float32)
        table["modulation"] = (couplings @ self._modulation_weights).astype(np.float32).transpose(0, 2, 1)
        if not footprint.full:
            spectra = cross_power(masked, masked) / self._divisor**2
            if self.angles[-1] > (degrees := self.choices.correlation_degrees):
                table["cut_correlation"] = formulae.large_angle_correlation(
                    spectra, self._mask_spectrum, degrees
                )
            table["cut_variance"] = formulae.cut_sky_variance(modes, footprint)
        if self._north.mask_modes[0] > LEAST_NORTH * formulae.FULL_SKY_MODE:
            table["northern_variance"] = formulae.region_variance(modes, self._north)
        if self._searches:
            depths = [formulae.coldest_spot(modes, *search)[0] for search in self._searches.values()]
            table["cold_spot"] = np.min(depths, axis=0)
        if self.observed is not None:
            maps = np.where(self.observed, synthesise(modes, nside_of(self.observed)), np.nan)
            rows, maps = modes[:, LOW_MODES:].astype(float), maps.astype(float)
            table |= {
                name: each.values(name, rows, maps) for name, each in self.own.items() if each.masked_map
            }
        return table | {CORRELATION_FUNCTION: (spectra @ self._to_angles).astype(np.float32)}

    def finish(self, observed: ByStatistic, null: ByStatistic, *, isotropic: bool) -> dict[str, Array]:
        """Turn the dipoles into amplitudes, in place, and return the observed ones' vectors.

        Unless the null skies are whole and `isotropic`, the mean dipole that gaps or noise give them is taken
        out. Each null sky is set against the mean of the others, as the map is.
        """
        coupling = self.skies.footprint.operator(1).apply(np.eye(LOW_MODES))[1:, 1:]
        responses = {
            "asymmetry": np.linalg.inv(DIPOLE_MODES @ coupling @ DIPOLE_MODES.T),
            "modulation": self._modulation_inverse,
        }
        vectors = {}
        for name, inverse in responses.items():
            count = len(null[name])
            mean, spread = (
                (0, 1) if isotropic else (null[name].mean(axis=0, dtype=float), count / (count - 1))
            )
            vectors[name] = np.einsum("...ij,s...j->s...i", inverse, observed[name] - mean)
            observed[name] = np.linalg.norm(vectors[name], axis=-1)
            null[name] = spread * np.concatenate(
                [
                    np.linalg.norm((part - mean).swapaxes(0, -2) @ inverse.mT, axis=-1).T
                    for part in np.array_split(null[name], count // 4096 + 1)
                ]
            )
        for table in (observed, null):
            amplitudes = table["modulation"]
            table["modulation"], table["modulation_scan"] = amplitudes[:, 0].copy(), amplitudes[:, 1:]
        return vectors | {"modulation": vectors["modulation"][:, 0]}

    def cold_spot(self, seen: Modes) -> tuple[float, Array] | None:
        """The scale at which one filled map's coldest spot is deepest, and its unit vector."""
        modes, found = seen[None] * self._sharpening, []
        for scale, (window, allowed) in self._searches.items():
            (depth,), pixel = formulae.coldest_spot(modes, window, allowed)
            found.append(
                (depth, scale, ducc0.healpix.Healpix_Base(nside_of(allowed), "RING").pix2vec(pixel)[0])
            )
        return min(found)[1:] if found else None

    def local_variance(self, seen: Modes) -> Array:
        variance = formulae.local_variance_map(
            seen * self._sharpening, self._mask_modes, self.choices.disc_degrees
        )
        return variance / self._mean_variance

    def _of_modes(self, modes: Modes, spectra: Spectrum, couplings: Array) -> ByStatistic:
        choices, rows = self.choices, modes[:, LOW_MODES : None if self.own else 16].astype(float)
        return {
            "correlation": formulae.large_angle_correlation(spectra, degrees=choices.correlation_degrees),
            "antipodal": formulae.antipodal_correlation(spectra),
            "parity": formulae.point_parity(spectra, np.array([choices.parity_lmax]))[:, 0],
            "variance": formulae.smoothed_variance(spectra),
            "planarity": octopole_planarity(rows[:, 5:12], workers=1),
            "asymmetry": formulae.local_variance_dipole(couplings, choices.disc_degrees)
            / self._mean_variance,
            **low_multipole_table(rows, (2, 3), self.pole, 1),
            **{name: each.values(name, rows) for name, each in self.own.items() if not each.masked_map},
        }

    def _modulation_estimator(self) -> tuple[Array, Array]:
        """The quadratic estimator of A in T (1 + A · n), after Hanson & Lewis (2009), for each lmax.

        Returned are the weights of `dipole_couplings`, and the inverse of their sum's response to A. The
        filled map over its spectrum stands for the inverse-variance filtered one. The response, with the gaps
        and templates in it, is measured on a fixed set of modulated skies.
        """
        skies, lmax = self.skies, self.skies.lmax
        signal, seen = skies.signal[: lmax + 1], skies.power[2 : lmax + 1] / self._divisor[2:]
        weights = np.r_[0, 0, (signal[2:-1] + signal[3:]) / (seen[:-1] * seen[1:]), 0]
        last = np.r_[self.choices.modulation_lmax or lmax, self._scan]
        weights = weights[:, None] * (np.arange(lmax + 1)[:, None] < last)

        plain = gaussian_skies(skies.signal, slice(0, RESPONSE_SKIES), 0)
        base, *changes = (
            skies.fill(skies.masked(each)) * self._sharpening
            for each in (plain, *formulae.times_direction(plain))
        )
        slopes = [
            (formulae.dipole_couplings(base + change) - formulae.dipole_couplings(base - change)).mean(axis=0)
            / 2
            for change in changes
        ]
        return weights, np.linalg.inv((np.array(slopes) @ weights).T)


def _spot_search(arcmin: float, mask_modes: Modes, lmax: int) -> tuple[Spectrum, Array]:
    """The wavelet's window, as far as it matters, and the pixels on which a spot may be centred."""
    window = formulae.mexican_hat(arcmin, lmax)
    window = window[: np.flatnonzero(window > 1e-3)[-1] + 1]
    nside = min(8 * math.ceil(SPOT_GRID_ARCMIN / arcmin / 8), lmax)
    smoothing = gaussian_beam(arcmin * math.sqrt(8 * math.log(2)), 2 * lmax)
    return window, synthesise(with_lmax(mask_modes, 2 * lmax) * per_mode(smoothing), nside) > SPOT_COVERAGE
