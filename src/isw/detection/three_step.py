"""The three tests of Dupé et al. (2011), Section 4.2, calibrated on the mask that the data have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes, Spectrum
from isw._base.workers import batches_alike
from isw.detection.exact import Expectation, exact_filters, expectation, with_total_errors
from isw.detection.results import GoodnessOfFit, Outcome
from isw.detection.workspace import Skies, Workspace
from isw.harmonics.modes import per_mode, with_length
from isw.sky.simulations import COMPARED_MODES, MOST_COMPARED
from isw.stats.bootstrap import wild_bootstrap
from isw.stats.pvalues import (
    Significance,
    controlled_significance,
    gaussian_significance,
    simulated_significance,
)
from isw.tracers.model import TracerSet

Fields = dict[str, Sequence[Any]]
"""Fields of a `Detection`, each with a value for every CMB map."""


@dataclass(frozen=True)
class Signal:
    """The ISW field as the CMB map would show it, one row per probe.

    `inpainted` is Eq 20 on the inpainted galaxies, `expected` is its expectation given the observed galaxies
    alone, and `traced` is its spectrum on a full sky.
    """

    inpainted: Modes
    expected: Modes
    traced: Spectrum
    expectation: Expectation


@dataclass(frozen=True)
class Probes:
    """What CMB maps are tested against: one row for each galaxy sky or band, zero outside its `band`."""

    band: Array
    galaxies: Modes
    filled: Modes
    """The inpainted tracers that `galaxies` was made from."""
    signal: Signal | None = None


class Response(NamedTuple):
    """What the expected ISW field adds to the raw amplitude, and the mean and variance of K5 with it."""

    amplitude: float
    misfit_mean: float
    misfit_variance: float


class Scale(NamedTuple):
    """How a statistic scatters under the null: simulated values, or else a Gaussian of this `error`.

    `control` holds, for the same skies, a standard normal that the statistic follows closely.
    """

    error: float
    null: Array | None = None
    control: Array | None = None

    @classmethod
    def of(cls, null: Array, control: Array | None = None) -> "Scale":
        if control is None:
            return cls(float(null.std(ddof=1)), null)
        slope = null @ control / (control @ control)
        return cls(float(np.hypot(slope, np.std(null - slope * control, ddof=1))), null, control)

    def outcome(self, value: float) -> Outcome:
        if self.null is None:
            significance = gaussian_significance(value / self.error)
        elif self.control is None:
            significance = simulated_significance(value, self.null)
        else:
            significance = controlled_significance(value, self.null, self.control)
        return Outcome.of(value, self.error, significance, self.null)

    def over(self, response: float) -> "Scale":
        return Scale(self.error / response, None if self.null is None else self.null / response, self.control)


def probes_of(workspace: Workspace, skies: Sequence[TracerSet], band: Array) -> Probes:
    """What the tests need of each sky's tracers. The skies broadcast against the rows of `band`."""
    batches = batches_alike(skies, TracerSet.modelled_like)
    order = np.argsort(np.concatenate(batches))
    stacks = [(skies[batch[0]], np.array([skies[index].data for index in batch])) for batch in batches]
    by_batch = [_inpainted(workspace, *stack) for stack in stacks]
    filled = np.vstack(by_batch)[order]
    # With no help from theory, each tracer is scaled to the first one's rms.
    norms = np.linalg.norm(filled[..., 4:], axis=-1, keepdims=True)
    used = per_mode(skies[0].used[:, : workspace.lmax + 1])
    galaxies = np.mean(filled * used * (norms[:, :1] / norms), axis=1) * band
    if skies[0].model is None:
        return Probes(np.broadcast_to(band, galaxies.shape), galaxies, filled)

    parts = []
    for (like, data), modes in zip(stacks, by_batch, strict=True):
        reconstruction, each_sky = like.reconstruction, np.ones((len(data), 1))
        mean = [np.ravel(each_sky * each) for each in expectation(workspace, like, band)]
        predicted = like.predicted[None] if len(data) == 1 else reconstruction.from_cut_sky(data)
        fields = reconstruction.from_full_sky(modes), predicted
        traced = each_sky * reconstruction.traced() * workspace.window[: workspace.lmax + 1] ** 2
        parts.append(
            [*(workspace.smoothed(each * band) for each in fields), traced.repeat(len(band), 0), *mean]
        )
    rows = order if len(skies) > 1 else slice(None)
    inpainted, expected, traced, *mean = (np.concatenate(each)[rows] for each in zip(*parts, strict=True))
    signal = Signal(inpainted, expected, traced, Expectation(*mean))
    return Probes(np.broadcast_to(band, galaxies.shape), galaxies, filled, signal)


def _inpainted(workspace: Workspace, like: TracerSet, data: Modes) -> Modes:
    """Each tracer of skies with one model, inpainted on its own mask."""
    powers = np.einsum("iil->il", like.model.power) if like.model else [None] * len(like.footprints)
    filled = [
        workspace.methods.inpaint(data[:, index], footprint, like.lmax, power, like.workers)
        for index, (footprint, power) in enumerate(zip(like.footprints, powers, strict=True))
    ]
    return np.stack(filled, axis=1)


def run_tests(
    workspace: Workspace, probes: Probes, cmb: list[Skies], response: Response | None = None
) -> list[Fields]:
    """Test each probe against its own stack of CMB maps. Any `response` stands for every probe's."""
    signal, variance = probes.signal, workspace.variance
    on_filled = [probes.galaxies / np.vecdot(probes.galaxies, probes.galaxies)[:, None]]
    on_data = on_filled[0]
    if signal is not None:
        exact = exact_filters(workspace, signal.expected, signal=signal.expectation.signal)
        on_filled.append(amplitude_weights(signal.inpainted, variance))
        on_data = exact.weights
    scales = _null_scales(workspace, on_filled, on_data) if workspace.methods.simulations else []

    tests = []
    for probe, (data, filled) in enumerate(cmb):
        band = probes.band[probe]
        columns: Fields = {"correlation": [None] * len(data)}
        if scales:
            slopes = [scales[0][probe].outcome(value) for value in np.vecdot(filled, on_filled[0][probe])]
            columns["correlation"] = _with_bootstrap(slopes, filled, probes.galaxies[probe], band, workspace)
        if signal is not None:
            scale = scales[2][probe] if workspace.own_skies else Scale(exact.error[probe])
            outcomes = [scale.outcome(value) for value in np.vecdot(data, exact.weights[probe])]
            columns["exact"] = with_total_errors(outcomes, signal.expectation.relative_variance[probe])
        if signal is not None and scales:
            own = response or measure_response(workspace, probes, probe, scales[1][probe].null)
            # On these tracers it then has the exact amplitude's mean, and so 1 over all clean skies.
            own = own._replace(amplitude=own.amplitude / exact.gain[probe])
            raw = np.vecdot(filled, on_filled[1][probe])
            columns |= _inpainted_tests(workspace, probes, probe, filled, raw, scales[1][probe], own)
        tests.append(columns)
    return tests


def _inpainted_tests(
    workspace: Workspace,
    probes: Probes,
    probe: int,
    filled: Modes,
    raw: Array,
    scale: Scale,
    response: Response,
) -> Fields:
    """Tests 2 and 3, and the goodness of fit, for each sky with these `raw` amplitudes."""
    assert probes.signal is not None
    band, template = probes.band[probe], probes.signal.inpainted[probe]
    amplitudes = [scale.over(response.amplitude).outcome(value) for value in raw / response.amplitude]
    amplitudes = _with_bootstrap(amplitudes, filled, template, band, workspace, whiten=True)
    models = [model_comparison(amplitude) for amplitude in amplitudes]
    misfits = _misfit(filled, template, band, workspace.variance)
    return {
        "amplitude": with_total_errors(amplitudes, probes.signal.expectation.relative_variance[probe]),
        "model": models,
        "goodness_of_fit": [GoodnessOfFit.of(misfit, int(band.sum()), *response[1:]) for misfit in misfits],
        "log_likelihood_ratio": [model.value / 2 for model in models],
        "response": [float(response.amplitude)] * len(filled),
    }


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
    weights, traced = amplitude_weights(template, variance), probes.signal.traced[probe]
    if workspace.footprint.full:
        seen = workspace.footprint.apply(signal)
        untraced = np.clip(1 - per_mode(traced) / variance, 0, 1)[band]
        offset = _misfit(seen, template, band, variance)
        gain = Response(float(weights @ seen), untraced.sum() + offset, 2 * untraced @ untraced + 4 * offset)
    else:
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


def _null_scales(workspace: Workspace, on_filled: list[Modes], on_data: Modes) -> list[list[Scale]]:
    """For each set of weights on inpainted skies, a scale per probe, all in one pass.

    With the user's own skies, the weights `on_data` get scales too, and serve to check those skies.
    """
    if workspace.analytic:
        spreads = map(workspace.on_full_sky, on_filled)
        return [[Scale(error) for error in np.sqrt(workspace.covariance(each, each))] for each in spreads]
    linear = [on_data] if workspace.own_skies else []
    if workspace.methods.controlled:
        linear = [workspace.wiener_weights(weights) for weights in on_filled]
    values = np.empty((len(on_filled) + len(linear), len(on_filled[0]), workspace.methods.simulations))
    start, largest = 0, []
    for data, filled in workspace.null_skies():
        pairs = [(weights, filled) for weights in on_filled] + [(weights, data) for weights in linear]
        values[..., start : start + len(data)] = [
            np.inner(weights, with_length(skies, weights.shape[1])) for weights, skies in pairs
        ]
        start += len(data)
        if workspace.own_skies and start <= MOST_COMPARED:
            largest.append(data[:, 4:COMPARED_MODES])
    errors = [np.sqrt(workspace.covariance(*2 * [workspace.on_full_sky(weights)])) for weights in linear]
    if workspace.own_skies:
        workspace.check_own_skies(values[-1] / errors[0][:, None], np.vstack(largest))
    if not workspace.methods.controlled:
        return [list(map(Scale.of, statistic)) for statistic in values]
    nulls, controls = np.split(values, 2)
    return [
        list(map(Scale.of, *pair)) for pair in zip(nulls, controls / np.array(errors)[..., None], strict=True)
    ]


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
            rng=workspace.methods.bootstrap_seed,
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
