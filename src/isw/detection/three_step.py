"""The three tests of Dupé et al. (2011), Section 4.2, calibrated on the mask that the data have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from isw._base.errors import InputError
from isw._base.streams import stream
from isw._base.types import Array, Modes, Spectrum
from isw.detection.exact import exact_filters
from isw.detection.results import GoodnessOfFit, Outcome
from isw.detection.workspace import Skies, Workspace
from isw.harmonics.modes import per_mode
from isw.stats.bootstrap import wild_bootstrap
from isw.stats.pvalues import Significance, gaussian_significance, matched_chi2_pvalue, simulated_significance
from isw.tracers.model import TracerSet

BOOTSTRAP_STREAM = 1


@dataclass(frozen=True)
class Signal:
    """The ISW field as the CMB map would show it, one row per probe.

    `inpainted` is Eq 20 on the inpainted galaxies, `expected` is its expectation given the observed galaxies
    alone, and `traced` is its spectrum on a full sky.
    """

    inpainted: Modes
    expected: Modes
    traced: Spectrum
    unsmoothed: Modes


@dataclass(frozen=True)
class Probes:
    """What CMB maps are tested against: one row for each galaxy sky or band, zero outside its `band`."""

    band: Array
    galaxies: Modes
    filled: Modes
    """The inpainted tracers that `galaxies` was made from."""
    signal: Signal | None = None


class Tests(NamedTuple):
    """The first fields of a `Detection`."""

    correlation: Outcome
    amplitude: Outcome | None = None
    model: Outcome | None = None
    exact: Outcome | None = None
    goodness_of_fit: GoodnessOfFit | None = None
    log_likelihood_ratio: float | None = None
    response: float | None = None


class Response(NamedTuple):
    """What an ISW signal with λ = 1 adds to the raw amplitude, and the mean and variance of K5 with it."""

    amplitude: float
    misfit_mean: float
    misfit_variance: float


class Scale(NamedTuple):
    """How a statistic scatters under the null: simulated values, or else a Gaussian of this `error`."""

    error: float
    null: Array | None = None

    def outcome(self, value: float) -> Outcome:
        if self.null is None:
            return Outcome.of(value, self.error, gaussian_significance(value / self.error))
        return Outcome.of(value, self.error, simulated_significance(value, self.null), self.null)

    def over(self, response: float) -> "Scale":
        return Scale(self.error / response, None if self.null is None else self.null / response)


def probes_of(workspace: Workspace, skies: Sequence[TracerSet], band: Array) -> Probes:
    """What the tests need of each sky's tracers. The skies broadcast against the rows of `band`."""
    batches: list[list[TracerSet]] = []
    for tracers in skies:
        if not batches or not tracers.modelled_like(batches[-1][0]):
            batches.append([])
        batches[-1].append(tracers)
    filled = np.vstack([_inpainted(workspace, batch) for batch in batches])
    # With no help from theory, each tracer is scaled to the first one's rms.
    norms = np.linalg.norm(filled[..., 4:], axis=-1, keepdims=True)
    galaxies = np.mean(filled * (norms[:, :1] / norms), axis=1) * band
    band = np.broadcast_to(band, galaxies.shape)
    if skies[0].model is None:
        return Probes(band, galaxies, filled)
    isw = band * np.vstack(
        [sky.reconstruction.from_full_sky(modes[None]) for sky, modes in zip(skies, filled, strict=True)]
    )
    expected = band * np.vstack(
        [batch[0].reconstruction.from_cut_sky(np.array([sky.data for sky in batch])) for batch in batches]
    )
    traced = skies[0].reconstruction.traced * workspace.window[: workspace.lmax + 1] ** 2
    return Probes(
        band, galaxies, filled, Signal(workspace.smoothed(isw), workspace.smoothed(expected), traced, isw)
    )


def _inpainted(workspace: Workspace, batch: list[TracerSet]) -> Modes:
    """Each tracer of skies with one model, inpainted on its own mask."""
    like, data = batch[0], np.array([sky.data for sky in batch])
    filled = [
        workspace.methods.inpaint(
            data[:, index],
            footprint,
            like.lmax,
            like.model.power[index, index] if like.model else None,
            like.workers,
        )
        for index, footprint in enumerate(like.footprints)
    ]
    return np.stack(filled, axis=1)


def run_tests(
    workspace: Workspace,
    probes: Probes,
    cmb: list[Skies],
    response: Response | None = None,
) -> list[list[Tests]]:
    """Test each probe against its own stack of CMB maps. `response`, if given, stands for every probe's."""
    slope_weights = probes.galaxies / np.vecdot(probes.galaxies, probes.galaxies)[:, None]
    if probes.signal is None:
        (slope_scales,) = _null_scales(workspace, [slope_weights])
    else:
        signal, variance = probes.signal, workspace.variance
        exact = exact_filters(workspace, signal.expected)
        weights = amplitude_weights(signal.inpainted, variance)
        own = [exact.weights] if workspace.own_skies else []
        slope_scales, scales, *own_scales = _null_scales(workspace, [slope_weights, weights], own)
        exact_scales = own_scales[0] if own else [Scale(error) for error in exact.error]

    detections = []
    for probe, (data, filled) in enumerate(cmb):
        band = probes.band[probe]
        slopes = [slope_scales[probe].outcome(value) for value in np.vecdot(filled, slope_weights[probe])]
        slopes = _with_bootstrap(slopes, filled, probes.galaxies[probe], band, workspace)
        if probes.signal is None:
            detections.append([Tests(slope) for slope in slopes])
            continue
        gain = response or measure_response(workspace, probes, probe, scales[probe].null)
        scale, template = scales[probe].over(gain.amplitude), signal.inpainted[probe]
        amplitudes = [scale.outcome(value) for value in np.vecdot(filled, weights[probe]) / gain.amplitude]
        amplitudes = _with_bootstrap(amplitudes, filled, template, band, workspace, whiten=True)
        models = [model_comparison(amplitude) for amplitude in amplitudes]
        misfits, exact_values = (
            _misfit(filled, template, band, variance),
            np.vecdot(data, exact.weights[probe]),
        )
        detections.append(
            [
                Tests(
                    slopes[sky],
                    amplitudes[sky],
                    models[sky],
                    exact_scales[probe].outcome(exact_values[sky]),
                    _goodness_of_fit(misfits[sky], gain, int(band.sum())),
                    log_likelihood_ratio=models[sky].value / 2,
                    response=gain.amplitude,
                )
                for sky in range(len(data))
            ]
        )
    return detections


def amplitude_weights(template: Modes, variance: Modes) -> Modes:
    """Weights whose product with a sky is the maximum-likelihood amplitude of `template` (Eq 21)."""
    weighted = template / variance
    return weighted / np.vecdot(weighted, template)[..., None]


def model_comparison(amplitude: Outcome, information: float | None = None) -> Outcome:
    """K6 (Eq 24) is (2λ − 1) / σ², which rises with λ and so has the same p-value.

    K3 (Eq 17) is the same with an assumed `information` in place of 1 / σ².
    """
    information = information or amplitude.error**-2
    null = None if amplitude.null is None else (2 * amplitude.null - 1) * information
    significance = Significance(amplitude.pvalue, amplitude.z, amplitude.extrapolated)
    return Outcome.of(
        (2 * amplitude.value - 1) * information, 2 * amplitude.error * information, significance, null
    )


def measure_response(
    workspace: Workspace, probes: Probes, probe: int | slice, null: Array | None = None
) -> Response:
    """Inpainting shrinks what lies in the gaps, so the raw amplitude of a true signal is below 1.

    On a cut sky, a slice of the probes gives their mean response, from one pair of skies each.
    The probe's raw amplitudes on the `null` skies save inpainting those again.
    """
    assert probes.signal is not None
    band, variance = probes.band[probe], workspace.variance
    template, signal = probes.signal.inpainted[probe], probes.signal.expected[probe]
    weights = amplitude_weights(template, variance)
    if workspace.footprint.full:
        seen = workspace.footprint.apply(signal)
        untraced = np.clip(1 - per_mode(probes.signal.traced) / variance, 0, 1)[band]
        offset = _misfit(seen, template, band, variance)
        gain = Response(float(weights @ seen), untraced.sum() + offset, 2 * untraced @ untraced + 4 * offset)
    else:
        traced = probes.signal.traced
        amplitudes, misfits = np.hstack(
            [
                [np.vecdot(skies, weights), _misfit(skies, template, band, variance)]
                for skies in workspace.with_signal(signal, traced)
            ]
        )
        if null is None or workspace.own_skies or len(null) < len(amplitudes):
            without = workspace.with_signal(0 * signal, 0 * traced)
            null = np.hstack([np.vecdot(skies, weights) for skies in without])
        change = amplitudes - null[: len(amplitudes)]
        gain = Response(float(change.mean()), misfits.mean(), misfits.var(ddof=1))
    if not gain.amplitude > 0:
        raise InputError("the inpainted maps do not respond to an ISW signal: the masks leave too little sky")
    return gain


def _null_scales(
    workspace: Workspace, on_filled: list[Modes], on_data: list[Modes] | tuple[()] = ()
) -> list[list[Scale]]:
    """For each set of weights, on inpainted or on masked skies, a scale per probe; all in one pass."""
    if workspace.analytic:
        spreads = map(workspace.on_full_sky, on_filled)
        return [[Scale(error) for error in np.sqrt(workspace.covariance(each, each))] for each in spreads]
    values = np.empty((len(on_filled) + len(on_data), len(on_filled[0]), workspace.methods.simulations))
    start = 0
    for data, filled in workspace.null_skies():
        pairs = [(weights, filled) for weights in on_filled] + [(weights, data) for weights in on_data]
        values[..., start : start + len(data)] = [np.inner(weights, skies) for weights, skies in pairs]
        start += len(data)
    if (np.ptp(values, axis=-1) <= 1e-12 * np.abs(values).max(axis=-1)).any():
        raise InputError("the null simulations are all the same map; give independent ones")
    return [[Scale(float(null.std(ddof=1)), null) for null in statistic] for statistic in values]


def _with_bootstrap(
    outcomes: list[Outcome],
    filled: Modes,
    regressor: Modes,
    band: Array,
    workspace: Workspace,
    *,
    whiten: bool = False,
) -> list[Outcome]:
    if not workspace.methods.resamples:
        return outcomes
    variance = workspace.variance[band]
    scale = variance**-0.5 if whiten else 1.0
    results = [
        wild_bootstrap(
            sky[band] * scale,
            regressor[band] * scale,
            method=workspace.methods.bootstrap,
            resamples=workspace.methods.resamples,
            variance=variance * scale**2 if workspace.methods.bootstrap == "parametric" else None,
            rng=stream(workspace.methods.seed, BOOTSTRAP_STREAM),
            workers=workspace.workers,
        )
        for sky in filled
    ]
    return [
        replace(outcome, bootstrap_pvalue=float(result.pvalue), bootstrap_z=float(result.z))
        for outcome, result in zip(outcomes, results, strict=True)
    ]


def _misfit(filled: Modes, template: Modes, band: Array, variance: Modes) -> Array:
    """K5 (Eq 23)."""
    return np.vecdot((filled - template) ** 2, band / variance)


def _goodness_of_fit(misfit: float, response: Response, modes: int) -> GoodnessOfFit:
    """The tail of a scaled χ² with the mean and variance that K5 has under the model."""
    _, mean, variance = map(float, response)
    return GoodnessOfFit(
        float(misfit), mean, variance**0.5, modes, matched_chi2_pvalue(misfit, mean, variance)
    )
