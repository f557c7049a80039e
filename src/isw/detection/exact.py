"""The exact cut-sky amplitude: inverse-covariance weighting of the observed pixels, with no inpainting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes
from isw.detection.results import Outcome
from isw.detection.workspace import Workspace
from isw.harmonics.modes import lmax_of, multiplicity, with_lmax
from isw.stats.pvalues import gaussian_significance
from isw.tracers.model import TracerSet
from isw.tracers.reconstruction import Reconstruction

PROBE_SCATTER = 0.25
"""The relative error of one batch of probes, times the root of the number of modes that hold the signal."""
TRACE_ERROR, TRACE_ERROR_IN_SIGMA = 0.025, 0.08
"""Batches are added until the normalisation is this precise: relatively, and against a full sky's error."""
MOST_BATCHES = 16


class Expectation(NamedTuple):
    """For each band, what λ = 1 gives on average over clean skies with the same masks and weights.

    `signal` is ⟨u·s⟩, where s is the ISW effect of the clustering alone. `relative_variance` is that of λ
    from the signal's own cosmic variance and from the bias.
    """

    signal: Array
    relative_variance: Array


class ExactFilters(NamedTuple):
    """One row per template t. With u = C_TT⁻¹ t, the amplitude is λ = u·y / ⟨u·s⟩ = `weights` · A M̃ y.

    `error` is √(uᵀ C_TT u) / ⟨u·s⟩ with the whole spectrum, so z is N(0, 1) however well u was solved for.
    `gain` is u·t / ⟨u·s⟩, the mean of λ on skies with these very tracers.
    """

    weights: Modes
    on_full_sky: Modes
    error: Array
    gain: Array

    def outcomes(self, data: Modes) -> list[Outcome]:
        """Each filter on the masked harmonics of one CMB map."""
        return [
            Outcome.of(value, error, gaussian_significance(value / error))
            for value, error in zip(self.weights @ data, self.error, strict=True)
        ]


def exact_filters(
    workspace: Workspace, templates: Modes, *, signal: Array | None = None, gain: float = 1.0
) -> ExactFilters:
    """Normalised by the expected `signal`, or else so that each template has an amplitude of `gain`."""
    weights = workspace.weighting.solve(templates[:, None])[:, 0]
    on_full_sky = workspace.on_full_sky(weights)
    information = np.vecdot(with_lmax(on_full_sky, lmax_of(templates)), templates)
    norm = information / gain if signal is None else signal
    if not ((information > 0) & (norm > 0)).all():
        raise InputError(
            "the theory predicts no ISW signal in these maps and multipoles; check gt and the masks"
        )
    on_full_sky /= norm[:, None]
    error = np.sqrt(workspace.covariance(on_full_sky, on_full_sky))
    return ExactFilters(weights / norm[:, None], on_full_sky, error, information / norm)


def expectation(
    workspace: Workspace, tracers: TracerSet, bands: Array, alone: int | None = None
) -> Expectation:
    """Of all the tracers, or of one `alone`. `bands` has a row of selected modes for each band.

    ⟨u·s⟩ is the trace of C_TT⁻¹ C_Tg C_gg⁻¹ C_gT on the cut sky, which probes measure. A contaminant that is
    unrelated to the CMB adds nothing to it, whatever its pattern.
    """
    assert tracers.model is not None
    chosen = slice(None) if alone is None else slice(alone, alone + 1)
    reconstruction = tracers.reconstruction if alone is None else tracers.reconstruction.alone(alone)
    within = bands[:, np.arange(workspace.lmax + 1) ** 2]
    shares = signal_shares(workspace, reconstruction)
    total = np.maximum(within @ shares.sum(0), 1e-100)
    inverse_modes = within @ (shares.sum(0) ** 2 / multiplicity(workspace.lmax)) / total**2

    wanted = np.minimum(TRACE_ERROR, TRACE_ERROR_IN_SIGMA / np.sqrt(total))
    batches = np.ceil(inverse_modes * (PROBE_SCATTER / wanted) ** 2).clip(1, MOST_BATCHES).astype(int)
    traces = [within @ workspace.trace(reconstruction, batch) for batch in range(batches.max())]
    signal = np.cumsum(traces, axis=0)[batches - 1, np.arange(len(bands))] / batches

    cosmic = inverse_modes * total / np.maximum(signal, 1e-100)
    moved = within @ shares.T / total[:, None] * tracers.model.bias_doubt[chosen]
    # Biases that are fitted to correlated maps err together.
    power = reconstruction.power[..., workspace.lmax]
    together = power**2 / np.outer(np.diag(power), np.diag(power))
    return Expectation(signal, cosmic + np.vecdot(moved @ together, moved))


def signal_shares(workspace: Workspace, reconstruction: Reconstruction) -> Array:
    """The squared signal-to-noise ratio on a full sky, split by tracer and multipole."""
    ell = np.arange(workspace.lmax + 1)
    weights = multiplicity(workspace.lmax) * workspace.window[ell] ** 2 / workspace.variance[ell**2]
    return reconstruction.traced_by_tracer() * weights


def with_total_errors(outcomes: Sequence[Outcome], relative_variances: Array | float) -> list[Outcome]:
    """The relative errors apply to the predicted amplitude of 1, or to the measured one if that is larger."""
    relative = np.broadcast_to(relative_variances, len(outcomes))
    return [
        replace(each, total_error=float(np.sqrt(each.error**2 + variance * max(1, each.value**2))))
        for each, variance in zip(outcomes, relative, strict=True)
    ]
