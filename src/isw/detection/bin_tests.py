"""K1 to K3 (Dupé et al. 2011, Eq 14-17) on a vector of bins, with p-values that hold for any weighting."""

from dataclasses import dataclass

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array
from isw.detection.results import GoodnessOfFit, Outcome
from isw.detection.three_step import Scale, model_comparison
from isw.stats.pvalues import RESOLVED_TAIL
from isw.theory.spectra import covariance_root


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
