"""The classical estimators (Dupé et al. 2011, Section 3.2.3), in each domain of `binnings`.

With the galaxies held fixed every bin is linear in the CMB's masked harmonics. On Gaussian skies the bins
are therefore exactly Gaussian, with a covariance that needs no simulation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes, Spectrum
from isw._base.workers import in_threads, slices
from isw.detection.results import Estimate, GoodnessOfFit, Outcome
from isw.detection.three_step import Scale, model_comparison
from isw.detection.workspace import Workspace
from isw.harmonics.bands import Band
from isw.harmonics.gaussian import BATCH
from isw.harmonics.masked.coupling import Coupling
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import multiplicity, per_mode, with_length, with_lmax
from isw.spectra.binnings import BINNINGS, Binned, Binning
from isw.stats.pvalues import RESOLVED_TAIL
from isw.theory.spectra import covariance_root
from isw.tracers.model import TracerSet
from isw.tracers.reconstruction import Reconstruction

MODES_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Scatter:
    """The bins' distribution with the galaxies held fixed: Gaussian, unless there are `null` skies.

    Without the ISW effect they have zero mean and `covariance`. With λ = 1 they have the mean `signal` and
    the smaller covariance `untraced`.
    """

    covariance: Array
    signal: Array
    untraced: Array
    null: Array | None = None


@dataclass(frozen=True, eq=False)
class ClassicalTests:
    """What depends only on masks and spectra, so that any number of galaxy skies can share it.

    `footprints` are the tracers'. `tracer_windows`, their beams times pixel windows, only
    scale the bandpowers. With no `reconstruction` there is no theory, and only K0 is tested.
    """

    workspace: Workspace
    footprints: Sequence[Footprint]
    band: Band
    reconstruction: Reconstruction | None = None
    tracer_windows: Array | None = None

    @classmethod
    def of(cls, workspace: Workspace, tracers: TracerSet, band: Band) -> "ClassicalTests":
        windows = np.array([tracer.sky.window(band.lmax) for tracer in tracers.tracers])
        return cls(
            workspace, tracers.footprints, band, tracers.reconstruction if tracers.model else None, windows
        )

    def run(self, galaxies: Modes, cmb: Modes, expected: Modes | None = None) -> list[dict[str, Estimate]]:
        """Each estimator for each CMB map, from masked harmonics of shape (n, modes) and (maps, modes).

        `expected` is the ISW field given these galaxies, as the CMB map would show it, if that is at hand.
        """
        cmb, names = with_lmax(cmb, self.band.lmax), self.workspace.methods.estimators
        if not names:
            return [{} for _ in cmb]
        slope = self._slope_weights(galaxies)
        weights = [self._weights(name, galaxies) for name in names]
        slope_null, *nulls = self._on_own_skies([slope, *weights])
        if slope_null is None:
            scale = Scale(float(_covariance(self._on_full_sky(slope), self.workspace.power).item() ** 0.5))
        else:
            scale = Scale.of(slope_null[:, 0])
        slopes = [scale.outcome(value) for value in np.vecdot(cmb, slope)]
        if expected is None:
            expected = self._expected(galaxies)

        results: list[dict[str, Estimate]] = [{} for _ in cmb]
        for name, rows, null in zip(names, weights, nulls, strict=True):
            on_full_sky, values = self._on_full_sky(rows), np.vecdot(cmb[:, None], rows)
            covariance = _covariance(on_full_sky, self.workspace.power)
            stated = covariance if null is None else np.atleast_2d(np.cov(null.T))
            binned = self._binned(name, values, stated, _signal(on_full_sky, expected))
            fits: Sequence[tuple[Any, ...]] = [()] * len(cmb)
            if expected is not None:
                fits = self._fits(name, values, self._scatter(on_full_sky, covariance, expected, null))
            for result, correlation, bins, fit in zip(results, slopes, binned, fits, strict=True):
                result[name] = Estimate(bins, correlation, *fit)
        return results

    def cross_spectra(self, galaxies: Modes, cmb: Modes, expected: Modes | None) -> list[Binned]:
        """The bandpowers alone, with their errors on Gaussian skies."""
        rows = self._weights("spectra", galaxies)
        values = np.vecdot(with_lmax(cmb, self.band.lmax)[:, None], rows)
        on_full_sky = self._on_full_sky(rows)
        covariance = _covariance(on_full_sky, self.workspace.power)
        return self._binned("spectra", values, covariance, _signal(on_full_sky, expected))

    def _expected(self, galaxies: Modes) -> Modes | None:
        if self.reconstruction is None:
            return None
        return self.workspace.smoothed(self.reconstruction.from_cut_sky(galaxies[None])[0])

    @cached_property
    def _lmax(self) -> int:
        """How far the spectra are known that leak into the band."""
        return min(each.lmax for each in (self.workspace.footprint, *self.footprints))

    @cached_property
    def _couplings(self) -> list[Coupling]:
        return [self.workspace.coupling(each, self._lmax) for each in self.footprints]

    @cached_property
    def _binnings(self) -> dict[str, Binning]:
        length = self.band.lmax + 1
        own = np.ones((len(self.footprints), length)) if self.tracer_windows is None else self.tracer_windows
        windows = own[:, :length] * self.workspace.window[:length]
        names = {*self.workspace.methods.estimators, "spectra"}
        return {name: BINNINGS[name](self._couplings, windows, self.band) for name in names}

    @cached_property
    def _cross(self) -> Array:
        """Each tracer's spectrum with the CMB, as the maps show it."""
        assert self.reconstruction is not None
        length = self._lmax + 1
        cross = with_length(self.reconstruction.cross, length) * with_length(self.workspace.window, length)
        return cross * (np.arange(length) >= 2)

    @cached_property
    def _theory_covariances(self) -> dict[str, Array]:
        """Eq 9 for every two tracers, which are correlated only as far as they share the sky."""
        assert self.reconstruction is not None
        power = (
            with_length(self.reconstruction.power, self._lmax + 1) * self.workspace.power[: self._lmax + 1]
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
        return self.workspace.on_full_sky(weights.astype(np.float32))

    def _on_own_skies(self, weights: list[Modes]) -> Sequence[Array | None]:
        """Each set of statistics on the user's own null skies, if there are any, in one pass."""
        read, count = self.workspace.own_skies, self.workspace.methods.simulations
        if read is None:
            return [None] * len(weights)
        batches = [
            [np.inner(with_lmax(skies, self.band.lmax), rows) for rows in weights]
            for skies in in_threads(read, slices(count, BATCH), self.workspace.workers)
        ]
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    def _scatter(self, on_full_sky: Modes, covariance: Array, expected: Modes, null: Array | None) -> Scatter:
        assert self.reconstruction is not None
        lmax = self.reconstruction.lmax
        traced = self.reconstruction.traced() * self.workspace.window[: lmax + 1] ** 2
        explained = _covariance(on_full_sky, np.minimum(traced, 0.999 * self.workspace.power[: lmax + 1]))
        signal = _signal(on_full_sky, expected)
        assert signal is not None
        return Scatter(covariance, signal, covariance - explained, null)

    def _fits(self, name: str, values: Array, scatter: Scatter) -> Sequence[tuple[Any, ...]]:
        if self.workspace.methods.estimator_covariance == "theory":
            return fit_bins(values, self._theory(name).ravel(), self._theory_covariances[name], scatter)
        # This covariance gives more weight to bins where the galaxies happen to be weak. Unless the
        # template is weak there too, that biases λ low.
        return fit_bins(values, scatter.signal, None, scatter)

    def _binned(self, name: str, values: Array, covariance: Array, signal: Array | None) -> list[Binned]:
        axis, quantity, lower, upper, centres, weights, _ = self._binnings[name]
        shape, theory = weights.shape[:2], self._theory(name) if self.reconstruction else None
        errors = np.sqrt(np.diag(covariance)).reshape(shape)
        expected = None if signal is None else signal.reshape(shape)
        return [
            Binned(
                axis,
                quantity,
                lower,
                upper,
                centres,
                row.reshape(shape),
                errors,
                theory,
                covariance,
                expected,
            )
            for row in values
        ]


def _signal(on_full_sky: Modes, expected: Modes | None) -> Array | None:
    """The mean of statistics with these weights, for λ = 1 and the tracers as they are."""
    return None if expected is None else np.vecdot(with_length(on_full_sky, len(expected)), expected)


def _covariance(on_full_sky: Modes, power: Spectrum) -> Array:
    """Of statistics with these weights on a sky with this spectrum, summed in double precision."""
    deviation = per_mode(np.sqrt(power))
    scaled = (on_full_sky[:, modes] * deviation[modes] for modes in slices(len(deviation), MODES_AT_ONCE))
    return np.sum([part @ part.T for part in scaled], axis=0)


def fit_bins(
    values: Array, theory: Array, assumed: Array | None, scatter: Scatter
) -> list[tuple[Outcome, GoodnessOfFit, Outcome]]:
    """K1, K2 and K3 for each row of `values`. They weight by `assumed`, or else by the null's covariance."""
    null, sampled = scatter.null, assumed is None and scatter.null is not None
    if assumed is None:
        assumed = scatter.covariance if null is None else _sample_covariance(null)
    whitening = _root(assumed, inverse=True)
    template, offset = whitening @ theory, whitening @ (scatter.signal - theory)
    information, degrees = template @ template, round(np.sum(whitening @ assumed * whitening))
    data = np.vecdot(values[:, None], whitening)
    misfits = np.vecdot(data - template, data - template)

    if null is None:
        weights = template @ whitening / information
        scale = Scale(float(np.sqrt(weights @ scatter.covariance @ weights)))
        moments = _quadratic_moments(offset, whitening @ scatter.untraced @ whitening.T)
        fits = [GoodnessOfFit.of(misfit, degrees, *moments) for misfit in misfits]
    else:
        shrinking = _root(scatter.untraced) @ _root(scatter.covariance, inverse=True)
        residuals = null @ (whitening @ shrinking).T + offset
        slopes, null_misfits = _on_null_skies(null @ whitening.T, residuals, template, leave_out=sampled)
        scale = Scale.of(slopes)
        mean, variance = null_misfits.mean(), null_misfits.var(ddof=1)
        fits = [
            GoodnessOfFit.of(misfit, degrees, mean, variance, 2 * mean**2 / variance, null_misfits)
            for misfit in misfits
        ]
    amplitudes = [scale.outcome(value) for value in np.vecdot(data, template) / information]
    return [
        (each, fit, model_comparison(each, information)) for each, fit in zip(amplitudes, fits, strict=True)
    ]


def _root(covariance: Array, *, inverse: bool = False) -> Array:
    """Redundant bins, as from two copies of a tracer or from few multipoles, are dropped."""
    return covariance_root(covariance[None], inverse=inverse)[0]


def _sample_covariance(null: Array) -> Array:
    skies, bins = null.shape
    if skies < bins + RESOLVED_TAIL:
        raise InputError(
            f"{skies} simulations cannot give the covariance of {bins} bins; give {bins + RESOLVED_TAIL} or "
            "more, or use estimator_covariance='theory' (--estimator-covariance)"
        )
    return null.T @ null / skies


def _on_null_skies(null: Array, residuals: Array, template: Array, *, leave_out: bool) -> tuple[Array, Array]:
    """λ and K2 of each whitened sky.

    Skies look too good under a covariance that they helped to measure, so with `leave_out` each is taken
    out of it, by the Sherman-Morrison formula.
    """
    size, along = np.vecdot(null, null), null @ template
    update = 1 / (len(null) - size) if leave_out else 0
    slopes = along * (1 + update * size) / (template @ template + update * along**2)
    misfits = np.vecdot(residuals, residuals) + update * np.vecdot(residuals, null) ** 2
    return slopes, misfits * (1 - leave_out / len(null))


def _quadratic_moments(mean: Array, covariance: Array) -> tuple[float, float, float]:
    """For the square of a Gaussian vector: its mean, its variance and the degrees of a χ² as skewed."""
    square, pushed = covariance @ covariance, covariance @ mean
    variance = 2 * np.trace(square) + 4 * mean @ pushed
    third = 8 * np.sum(square * covariance) + 24 * pushed @ pushed
    return np.trace(covariance) + mean @ mean, variance, 8 * variance**3 / third**2
