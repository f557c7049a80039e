"""The three tests of Dupé et al. (2011), Section 4.2, calibrated on the mask that the data have."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from isw._base.errors import InputError
from isw._base.streams import stream
from isw._base.types import Array, Modes, Spectrum
from isw.detection.calibration import Calibration, Skies
from isw.detection.exact import exact_filters
from isw.detection.results import Detection, GoodnessOfFit, Outcome
from isw.harmonics.modes import per_mode
from isw.stats.bootstrap import wild_bootstrap
from isw.stats.pvalues import Significance, gaussian_significance, simulated_significance

BOOTSTRAP_STREAM = 1


@dataclass(frozen=True)
class Templates:
    """The ISW field as the CMB map would show it, one row per probe.

    `inpainted` is Eq 20 on the inpainted galaxies, `expected` is its expectation given the observed galaxies
    alone, and `traced` is its spectrum on a full sky.
    """

    inpainted: Modes
    expected: Modes
    traced: Spectrum


@dataclass(frozen=True)
class Probes:
    """What CMB maps are tested against: one row for each galaxy sky or band, zero outside its `band`."""

    band: Array
    galaxies: Modes
    templates: Templates | None = None
    filled: Modes | None = None
    """The inpainted tracers that `galaxies` was made from."""


@dataclass(frozen=True)
class Resampling:
    """The bootstrap that is reported beside the calibrated p-values. No `resamples` turns it off."""

    method: str = "restricted"
    resamples: int = 9999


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


def run_tests(
    calibration: Calibration,
    probes: Probes,
    cmb: list[Skies],
    resampling: Resampling,
    response: Response | None = None,
) -> list[list[Detection]]:
    """Test each probe against its own stack of CMB maps. `response`, if given, stands for every probe's."""
    slope_weights = probes.galaxies / np.vecdot(probes.galaxies, probes.galaxies)[:, None]
    if probes.templates is None:
        (slope_scales,) = _null_scales(calibration, [slope_weights])
    else:
        templates, variance = probes.templates, mode_variance(calibration)
        exact = exact_filters(calibration, templates.expected)
        weights = amplitude_weights(templates.inpainted, variance)
        own = [exact.weights] if calibration.own_skies else []
        slope_scales, scales, *own_scales = _null_scales(calibration, [slope_weights, weights], own)
        exact_scales = own_scales[0] if own else [Scale(error) for error in exact.error]

    detections = []
    for probe, (data, filled) in enumerate(cmb):
        band = probes.band[probe]
        slopes = [slope_scales[probe].outcome(value) for value in np.vecdot(filled, slope_weights[probe])]
        slopes = _with_bootstrap(slopes, filled, probes.galaxies[probe], band, calibration, resampling)
        if probes.templates is None:
            detections.append([Detection(slope) for slope in slopes])
            continue
        gain = response or measure_response(calibration, probes, probe, scales[probe].null)
        scale, template = scales[probe].over(gain.amplitude), templates.inpainted[probe]
        amplitudes = [scale.outcome(value) for value in np.vecdot(filled, weights[probe]) / gain.amplitude]
        amplitudes = _with_bootstrap(amplitudes, filled, template, band, calibration, resampling, whiten=True)
        models = [model_comparison(amplitude) for amplitude in amplitudes]
        misfits, exact_values = (
            _misfit(filled, template, band, variance),
            np.vecdot(data, exact.weights[probe]),
        )
        detections.append(
            [
                Detection(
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


def mode_variance(calibration: Calibration) -> Modes:
    power = calibration.power[: calibration.lmax + 1].copy()
    power[:2] = np.inf
    return per_mode(power)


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
    calibration: Calibration, probes: Probes, probe: int | slice, null: Array | None = None
) -> Response:
    """Inpainting shrinks what lies in the gaps, so the raw amplitude of a true signal is below 1.

    On a cut sky, a slice of the probes gives their mean response, from one pair of skies each.
    The probe's raw amplitudes on the `null` skies save inpainting those again.
    """
    assert probes.templates is not None
    band, variance = probes.band[probe], mode_variance(calibration)
    template, signal = probes.templates.inpainted[probe], probes.templates.expected[probe]
    weights = amplitude_weights(template, variance)
    if calibration.footprint.full:
        seen = calibration.footprint.apply(signal)
        untraced = np.clip(1 - per_mode(probes.templates.traced) / variance, 0, 1)[band]
        offset = _misfit(seen, template, band, variance)
        gain = Response(float(weights @ seen), untraced.sum() + offset, 2 * untraced @ untraced + 4 * offset)
    else:
        traced = probes.templates.traced
        amplitudes, misfits = np.hstack(
            [
                [np.vecdot(skies, weights), _misfit(skies, template, band, variance)]
                for skies in calibration.with_signal(signal, traced)
            ]
        )
        if null is None or calibration.own_skies or len(null) < len(amplitudes):
            without = calibration.with_signal(0 * signal, 0 * traced)
            null = np.hstack([np.vecdot(skies, weights) for skies in without])
        change = amplitudes - null[: len(amplitudes)]
        gain = Response(float(change.mean()), misfits.mean(), misfits.var(ddof=1))
    if not gain.amplitude > 0:
        raise InputError("the inpainted maps do not respond to an ISW signal: the masks leave too little sky")
    return gain


def _null_scales(
    calibration: Calibration, on_filled: list[Modes], on_data: list[Modes] | tuple[()] = ()
) -> list[list[Scale]]:
    """For each set of weights, on inpainted or on masked skies, a scale per probe; all in one pass."""
    if calibration.analytic:
        spreads = map(calibration.on_full_sky, on_filled)
        return [[Scale(error) for error in np.sqrt(calibration.covariance(each, each))] for each in spreads]
    values = np.empty((len(on_filled) + len(on_data), len(on_filled[0]), calibration.simulations))
    start = 0
    for data, filled in calibration.null_skies():
        pairs = [(weights, filled) for weights in on_filled] + [(weights, data) for weights in on_data]
        values[..., start : start + len(data)] = [np.inner(weights, skies) for weights, skies in pairs]
        start += len(data)
    if not np.ptp(values, axis=-1).all():
        raise InputError("the null simulations are all the same map; give independent ones")
    return [[Scale(float(null.std(ddof=1)), null) for null in statistic] for statistic in values]


def _with_bootstrap(
    outcomes: list[Outcome],
    filled: Modes,
    regressor: Modes,
    band: Array,
    calibration: Calibration,
    resampling: Resampling,
    *,
    whiten: bool = False,
) -> list[Outcome]:
    if not resampling.resamples:
        return outcomes
    variance = mode_variance(calibration)[band]
    scale = variance**-0.5 if whiten else 1.0
    results = [
        wild_bootstrap(
            sky[band] * scale,
            regressor[band] * scale,
            method=resampling.method,
            resamples=resampling.resamples,
            variance=variance * scale**2 if resampling.method == "parametric" else None,
            rng=stream(calibration.seed, BOOTSTRAP_STREAM),
            workers=calibration.workers,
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
    scale = variance / (2 * mean)
    return GoodnessOfFit(
        float(misfit), mean, variance**0.5, modes, float(chdtrc(mean / scale, misfit / scale))
    )
