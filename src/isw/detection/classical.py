"""The classical estimators (Dupé et al. 2011, Section 3.2.3), in each domain of `binnings`.

With the galaxies held fixed every bin is linear in the CMB's masked harmonics. On Gaussian skies the bins
are therefore exactly Gaussian, with a covariance that needs no simulation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from isw._base.arguments import one_of
from isw._base.types import Array, Modes, Spectrum
from isw._base.workers import in_threads, slices
from isw.detection.analysis import TracerSet
from isw.detection.bin_tests import Scatter, fit_bins
from isw.detection.calibration import BATCH, Calibration
from isw.detection.reconstruction import Reconstruction
from isw.detection.results import Detection, Estimate
from isw.detection.three_step import Scale
from isw.harmonics.bands import Band
from isw.harmonics.masked.coupling import Coupling
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import multiplicity, per_mode, with_length, with_lmax
from isw.sky.masked_sky import MaskedSky
from isw.spectra.binnings import BINNINGS, Binned, Binning

COVARIANCES = ("theory", "simulations")
MODES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Estimators:
    """Which to run, and whether they weight their bins by Eq 9 or by the null skies' covariance."""

    names: tuple[str, ...] = ()
    covariance: str = "theory"

    @classmethod
    def checked(cls, names: Any, covariance: Any) -> "Estimators":
        listed = names if isinstance(names, list | tuple) else [] if names is None else [names]
        unique = dict.fromkeys(one_of("estimators", name, BINNINGS) for name in listed)
        return cls(tuple(unique), one_of("estimator_covariance", covariance, COVARIANCES))


@dataclass(frozen=True, eq=False)
class ClassicalTests:
    """What depends only on masks and spectra, so that any number of galaxy skies can share it.

    `footprints` are the tracers'. The windows are beam times pixel window, and `tracer_windows` only
    scales the bandpowers. With no `reconstruction` there is no theory, and only K0 is tested.
    """

    calibration: Calibration
    footprints: Sequence[Footprint]
    band: Band
    cmb_window: Spectrum
    reconstruction: Reconstruction | None = None
    estimators: Estimators = Estimators(tuple(BINNINGS))
    tracer_windows: Array | None = None

    def run(self, galaxies: Modes, cmb: Modes, expected: Modes | None = None) -> list[dict[str, Estimate]]:
        """Each estimator for each CMB map, from masked harmonics of shape (n, modes) and (maps, modes).

        `expected` is the ISW field given these galaxies, as the CMB map would show it, if that is at hand.
        """
        cmb, names = with_lmax(cmb, self.band.lmax), self.estimators.names
        slope = self._slope_weights(galaxies)
        weights = [self._weights(name, galaxies) for name in names]
        slope_null, *nulls = self._on_own_skies([slope, *weights])
        if slope_null is None:
            scale = Scale(float(_covariance(self._on_full_sky(slope), self.calibration.power).item() ** 0.5))
        else:
            scale = Scale(float(slope_null.std(ddof=1)), slope_null[:, 0])
        slopes = [scale.outcome(value) for value in np.vecdot(cmb, slope)]
        if self.reconstruction and expected is None:
            window = per_mode(self.cmb_window[: self.reconstruction.lmax + 1])
            expected = self.reconstruction.from_cut_sky(galaxies[None])[0] * window

        results: list[dict[str, Estimate]] = [{} for _ in cmb]
        for name, rows, null in zip(names, weights, nulls, strict=True):
            on_full_sky, values = self._on_full_sky(rows), np.vecdot(cmb[:, None], rows)
            covariance = _covariance(on_full_sky, self.calibration.power)
            binned = self._binned(name, values, covariance if null is None else np.atleast_2d(np.cov(null.T)))
            fits: Sequence[tuple[Any, ...]] = [()] * len(cmb)
            if expected is not None:
                fits = self._fits(name, values, self._scatter(on_full_sky, covariance, expected, null))
            for result, correlation, bins, fit in zip(results, slopes, binned, fits, strict=True):
                result[name] = Estimate(bins, correlation, *fit)
        return results

    def cross_spectra(self, galaxies: Modes, cmb: Modes) -> list[Binned]:
        """The bandpowers alone, with their errors on Gaussian skies."""
        rows = self._weights("spectra", galaxies)
        values = np.vecdot(with_lmax(cmb, self.band.lmax)[:, None], rows)
        return self._binned("spectra", values, _covariance(self._on_full_sky(rows), self.calibration.power))

    @cached_property
    def _lmax(self) -> int:
        """How far the spectra are known that leak into the band."""
        return min(each.lmax for each in (self.calibration.footprint, *self.footprints))

    @cached_property
    def _couplings(self) -> list[Coupling]:
        cmb, workers = self.calibration.footprint.projected_mask, self.calibration.workers
        return [Coupling.of(each.projected_mask, cmb, self._lmax, workers) for each in self.footprints]

    @cached_property
    def _binnings(self) -> dict[str, Binning]:
        length = self.band.lmax + 1
        own = np.ones((len(self.footprints), length)) if self.tracer_windows is None else self.tracer_windows
        windows = own[:, :length] * self.cmb_window[:length]
        names = self.estimators.names or ("spectra",)
        return {name: BINNINGS[name](self._couplings, windows, self.band) for name in names}

    @cached_property
    def _cross(self) -> Array:
        """Each tracer's spectrum with the CMB, as the maps show it."""
        assert self.reconstruction is not None
        length = self._lmax + 1
        cross = with_length(self.reconstruction.cross, length) * with_length(self.cmb_window, length)
        return cross * (np.arange(length) >= 2)

    @cached_property
    def _theory_covariances(self) -> dict[str, Array]:
        """Eq 9 for every two tracers, which are correlated only as far as they share the sky."""
        assert self.reconstruction is not None
        power = (
            with_length(self.reconstruction.power, self._lmax + 1) * self.calibration.power[: self._lmax + 1]
        )
        products = power + self._cross[:, None] * self._cross
        shared = np.array(
            [[first.overlap(second) for second in self.footprints] for first in self.footprints]
        )
        scale = np.sqrt(np.diag(shared) * [coupling.overlap for coupling in self._couplings])
        variance = products * (shared / np.outer(scale, scale))[..., None] / multiplicity(self._lmax)
        return {
            name: np.block(
                [
                    [first * variance[i, j] @ second.T for j, second in enumerate(rows)]
                    for i, first in enumerate(rows)
                ]
            )
            for name, (*_, rows) in self._binnings.items()
        }

    def _theory(self, name: str) -> Array:
        return np.vecdot(self._binnings[name].response, self._cross[:, None])

    def _weights(self, name: str, galaxies: Modes) -> Modes:
        """One row for each tracer and bin, whose product with a CMB map's masked harmonics is that bin."""
        lmax = self.band.lmax
        rows = per_mode(self._binnings[name].weights / multiplicity(lmax))
        rows *= with_lmax(galaxies, lmax)[:, None]
        return rows.reshape(-1, rows.shape[-1])

    def _slope_weights(self, galaxies: Modes) -> Modes:
        """Eq 12, whose sums over l a mask only scales. Each tracer is first scaled to the first one's rms."""
        within = with_lmax(galaxies, self.band.lmax) * per_mode(
            np.arange(self.band.lmax + 1) >= self.band.lmin
        )
        rms = np.sqrt(np.vecdot(within, within) / [each.sky_fraction for each in self.footprints])
        overlaps = np.array([coupling.overlap for coupling in self._couplings])
        return np.mean(within / (overlaps * rms * rms[0])[:, None], axis=0, keepdims=True)

    def _on_full_sky(self, weights: Modes) -> Modes:
        return self.calibration.on_full_sky(weights.astype(np.float32))

    def _on_own_skies(self, weights: list[Modes]) -> Sequence[Array | None]:
        """Each set of statistics on the user's own null skies, if there are any, in one pass."""
        read, count = self.calibration.own_skies, self.calibration.simulations
        if read is None:
            return [None] * len(weights)
        batches = [
            [np.inner(with_lmax(skies, self.band.lmax), rows) for rows in weights]
            for skies in in_threads(read, slices(count, BATCH), self.calibration.workers)
        ]
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    def _scatter(self, on_full_sky: Modes, covariance: Array, expected: Modes, null: Array | None) -> Scatter:
        assert self.reconstruction is not None
        lmax = self.reconstruction.lmax
        traced = self.reconstruction.traced * self.cmb_window[: lmax + 1] ** 2
        explained = _covariance(on_full_sky, np.minimum(traced, 0.999 * self.calibration.power[: lmax + 1]))
        signal = np.vecdot(with_length(on_full_sky, len(expected)), expected)
        return Scatter(covariance, signal, covariance - explained, null)

    def _fits(self, name: str, values: Array, scatter: Scatter) -> Sequence[tuple[Any, ...]]:
        if self.estimators.covariance == "theory":
            return fit_bins(values, self._theory(name).ravel(), self._theory_covariances[name], scatter)
        # This covariance gives more weight to bins where the galaxies happen to be weak. Unless the
        # template is weak there too, that biases λ low.
        return fit_bins(values, scatter.signal, None, scatter)

    def _binned(self, name: str, values: Array, covariance: Array) -> list[Binned]:
        axis, quantity, lower, upper, centres, weights, _ = self._binnings[name]
        shape, theory = weights.shape[:2], self._theory(name) if self.reconstruction else None
        errors = np.sqrt(np.diag(covariance)).reshape(shape)
        return [
            Binned(axis, quantity, lower, upper, centres, row.reshape(shape), errors, theory, covariance)
            for row in values
        ]


def with_estimators(
    detections: list[Detection],
    estimators: Estimators,
    cmb: MaskedSky,
    data: Modes,
    calibration: Calibration,
    tracers: TracerSet,
    band: Band,
) -> list[Detection]:
    """Add the estimators that were asked for and, with those or with a theory, the cross spectrum."""
    if not estimators.names and not tracers.model:
        return detections
    reconstruction = tracers.reconstruction() if tracers.model else None
    windows = np.array([tracer.sky.window(band.lmax) for tracer in tracers.seen])
    cmb_window, galaxies = cmb.window(calibration.footprint.lmax), tracers.data[0]
    tests = ClassicalTests(
        calibration, tracers.footprints, band, cmb_window, reconstruction, estimators, windows
    )
    estimates = tests.run(galaxies, data) if estimators.names else [{} for _ in data]
    if "spectra" in estimators.names:
        spectra = [each["spectra"].binned for each in estimates]
    else:
        spectra = replace(tests, estimators=Estimators()).cross_spectra(galaxies, data)
    return [
        replace(detection, estimators=estimate, cross_spectrum=spectrum)
        for detection, estimate, spectrum in zip(detections, estimates, spectra, strict=True)
    ]


def _covariance(on_full_sky: Modes, power: Spectrum) -> Array:
    """Of statistics with these weights on a sky with this spectrum, summed in double precision."""
    deviation = per_mode(np.sqrt(power))
    scaled = (on_full_sky[:, modes] * deviation[modes] for modes in slices(len(deviation), MODES_AT_ONCE))
    return np.sum([part @ part.T for part in scaled], axis=0)
