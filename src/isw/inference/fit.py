"""From bandpowers to a posterior."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from isw._base.arguments import whole_number
from isw._base.errors import InputError
from isw._base.streams import root_seed, stream
from isw._base.types import Array, FilePath, Seed
from isw._base.workers import serial_blas, slices
from isw.inference.likelihood import STEP, Likelihood
from isw.inference.model import Terms
from isw.inference.parameters import COSMOLOGICAL, Prior, PriorLike, canonical_names, kind_of
from isw.inference.posterior import Peak, Posterior
from isw.inference.results import Fit, FittedSpectrum
from isw.inference.sampling import Proposal, Samples, normalised, resampled, sample, stratified
from isw.spectra.results import Bandpowers

MOST_SAMPLES = 1_000_000
_INNER_DRAWS = 48
"""Of the amplitudes and biases, for each cosmology."""
_CHAIN_ROWS = 4000
_AT_A_LIMIT = math.exp(-2)
"""A posterior that is still this high at a limit, beside its peak, would reach past it at 95%."""
_SIGMAS = np.array([0.158655, 0.841345, 0.02275, 0.97725])


def fit(
    bandpowers: Bandpowers | FilePath | Likelihood,
    parameters: Sequence[str] | Mapping[str, PriorLike] | None = None,
    *,
    samples: int | None = None,
    rng: Seed = None,
    **options: Any,
) -> Fit:
    """Fit the ISW amplitude or late-time cosmology to bandpowers, with biases and shot noises marginalised.

    Parameters
    ----------
    bandpowers : Bandpowers, path of a SACC file, or Likelihood
    parameters : sequence of str, or mapping from names to priors
        Of ``A``, ``Omega_m`` or ``Omega_Lambda``, ``sigma8``, ``w0``, ``wa``, ``mu0`` and ``Sigma0``, or a
        tracer's ``A_NAME``, ``bias_NAME``, ``noise_NAME``, ``magnification_NAME`` and ``shift_NAME``.
        A prior is ``(low, high)``, a `Prior`, None for the default, or a number at which to fix it.
        The default is A, or only the nuisance parameters if no band has the temperature.
    samples : int, optional
        Effective samples. The default knows each mean to about 0.03 of its error or better.
    rng : int, Generator or None
    **options
        `priors`, `cosmology`, `physics`, `kmax`, `redshift_bins` and `bias`, as for `Likelihood`.

    Returns
    -------
    Fit

    Examples
    --------
    >>> isw.fit("bandpowers.fits", ["A"]).mean["A"]  # doctest: +SKIP
    """
    if isinstance(bandpowers, Likelihood) and options:
        raise InputError(f"give {', '.join(options)} to the Likelihood, and not to fit")
    seed = root_seed(rng)
    likelihood = bandpowers if isinstance(bandpowers, Likelihood) else Likelihood(bandpowers, **options)
    given = _requested(parameters, likelihood)
    chosen = likelihood.resolved(given)
    # A nuisance parameter that is merely named keeps the prior that it has.
    names = canonical_names(given, likelihood.fiducial)
    chosen |= {
        name: likelihood.priors[name]
        for each, name in names.items()
        if given[each] is None and name in likelihood.priors
    }
    priors = {name: prior for name, prior in chosen.items() if isinstance(prior, Prior)}
    fixed = {name: value for name, value in chosen.items() if not isinstance(value, Prior)}
    posterior = likelihood.posterior(priors, fixed)
    every = {
        name: prior for name, prior in (priors | likelihood.priors | priors).items() if name not in fixed
    }
    _check_free(posterior, every, likelihood.fiducial | likelihood.fixed | fixed)
    wanted = (
        _default_samples(posterior)
        if samples is None
        else whole_number("samples", samples, least=200, most=MOST_SAMPLES)
    )

    with serial_blas():
        search = _Search(posterior, likelihood.fiducial)
        late = search.best()
        drawn = search.samples(late, wanted, stream(seed, 0))
        # The samples may have met a better valley than the one nearest the fiducial model.
        late = min(late, search.best(drawn.rows[drawn.rows[:, -1].argmin()]), key=lambda peak: peak.chi2)
        best = search.completed(late)
        delta_chi2 = (
            _without_isw(likelihood, every, fixed, best) - late.chi2 if "A" in likelihood.fiducial else None
        )

    spelt = {name: name for name in every} | {name: each for each, name in names.items() if name in every}
    columns = {name: drawn.rows[:, posterior.names.index(name)] for name in every}
    weights, held = drawn.weights, likelihood.fixed | fixed
    mean = {name: float(weights @ column) for name, column in columns.items()}
    error = {name: math.sqrt(weights @ (column - mean[name]) ** 2) for name, column in columns.items()}
    quantiles = {spelt[name]: _quantiles(column, weights).tolist() for name, column in columns.items()}
    kept = resampled(weights, min(len(weights), max(_CHAIN_ROWS, samples or 0)), stream(seed, 1))
    freedom = len(likelihood.bandpowers.values) - sum(prior.error is None for prior in every.values())
    is_one_amplitude = [name for name in every if kind_of(name) == "A"] == ["A"]
    return Fit(
        parameters=tuple(spelt[name] for name in priors),
        mean={spelt[name]: value for name, value in mean.items()},
        error={spelt[name]: value for name, value in error.items()},
        interval={name: (low, high) for name, (low, high, _, _) in quantiles.items()},
        interval95={name: (low, high) for name, (_, _, low, high) in quantiles.items()},
        best={spelt[name]: best[name] for name in every},
        priors={spelt[name]: prior for name, prior in every.items()},
        prior_limited={
            spelt[name]: side
            for name, side in _prior_limited(columns, weights, every, likelihood.fiducial | held).items()
        },
        chain={spelt[name]: column[kept] for name, column in columns.items()},
        chain_chi2=drawn.rows[kept, -1],
        chi2=late.chi2,
        degrees_of_freedom=freedom,
        pvalue=_chi2_tail(late.chi2, freedom),
        delta_chi2=delta_chi2,
        significance=math.copysign(max(delta_chi2 or 0, 0) ** 0.5, best["A"]) if is_one_amplitude else None,
        convergence=drawn.convergence,
        spectra=_spectra(likelihood, likelihood.model(fixed | best)),
        seed=seed,
        assumptions=_assumptions(likelihood, every, held),
    )


class _Search:
    """The best fit and the samples of one posterior. Its polynomial parameters follow its late-time ones."""

    def __init__(self, posterior: Posterior, start: Mapping[str, float]) -> None:
        self._posterior = posterior
        self._late = np.clip(
            [start[name] for name in posterior.late.names], posterior.late.low, posterior.late.high
        )
        if not posterior.allows(self._late):
            self._late = np.where(
                [name in ("w0", "wa") for name in posterior.late.names], posterior.late.low, self._late
            )
        if not posterior.allows(self._late):
            raise InputError(
                "w0 + wa >= 0 everywhere in the priors, so dark energy rules the early universe; lower wa"
            )
        terms = posterior.terms(self._late)
        self._start = np.array([start[name] for name in posterior.polynomial.names]) * posterior.clustering(
            terms
        )
        self._follow(terms)

    def best(self, start: Array | None = None) -> Peak:
        """Over the late-time parameters, with the others at their best for each."""
        posterior = self._posterior

        def profiled(late: Array) -> Array:
            return posterior.peak(posterior.terms(late), self._start).residuals

        def residuals(late: Array) -> Array:
            return profiled(late) + (0 if posterior.allows(late) else np.inf)

        def slopes(late: Array) -> Array:
            changes = [profiled(late - step) - profiled(late + step) for step in STEP * np.eye(len(late))]
            return np.reshape(changes, (len(late), -1 if changes else self._size)).T / (2 * STEP)

        peak = posterior.late.peak(
            residuals, slopes, self._late if start is None else start[: len(self._late)], 1e-4
        )
        self._follow(posterior.terms(peak.values))
        return peak

    def completed(self, late: Peak) -> dict[str, float]:
        posterior = self._posterior
        terms = posterior.terms(late.values)
        values = posterior.peak(terms, self._start).values
        noises = posterior.noise(terms, values, np.zeros(len(posterior.noises.names)))
        return dict(zip(posterior.names, np.r_[late.values, values, noises].tolist(), strict=True))

    def samples(self, late: Peak, wanted: int, rng: np.random.Generator) -> Samples:
        """Each row has the posterior's parameters, and then χ²."""
        posterior = self._posterior
        if posterior.late.names:
            space, peak = posterior.late, late

            def density(points: Array) -> tuple[Array, Array]:
                log_densities, rows = zip(*(self._marginal(point, rng) for point in points), strict=True)
                return np.array(log_densities), np.array(rows)
        else:
            terms = posterior.terms(late.values)
            space, peak = posterior.polynomial, posterior.peak(terms, self._start)

            def density(points: Array) -> tuple[Array, Array]:
                parts = [points[part] for part in slices(len(points), 250)]
                rows = np.vstack(
                    [self._rows(terms, part, posterior.chi2(terms, part), rng) for part in parts]
                )
                return -rows[:, -1] / 2, rows

        return sample(density, space, peak.values, np.linalg.inv(peak.information), wanted, rng)

    def _marginal(self, late: Array, rng: np.random.Generator) -> tuple[float, Array]:
        """An unbiased estimate of the integral over the polynomial parameters, and one draw of them.

        A sampler that uses such an estimate still has the exact posterior (Andrieu & Roberts 2009).
        """
        posterior = self._posterior
        nothing = -math.inf, np.zeros(len(posterior.names) + 1)
        if not posterior.allows(late):
            return nothing
        terms = posterior.terms(late)
        peak = posterior.peak(terms, self._start, tolerance=0.03)
        proposal = Proposal(peak.values, np.linalg.inv(peak.information))
        points, log_proposal = proposal.draw(stratified(rng, _INNER_DRAWS, len(peak.values)))
        chi2 = posterior.chi2(terms, points) + np.sum(posterior.late.pulls(late) ** 2)
        if not np.isfinite(chi2).any():
            return nothing
        log_weights = -chi2 / 2 - log_proposal
        drawn = resampled(normalised(log_weights), 1, rng)
        row = np.append(late, self._rows(terms, points[drawn], chi2[drawn], rng))
        return np.logaddexp.reduce(log_weights) + posterior.log_volume(terms), row

    def _rows(self, terms: Terms, points: Array, chi2: Array, rng: np.random.Generator) -> Array:
        normals = rng.standard_normal((len(points), len(self._posterior.noises.names)))
        return np.column_stack([points, self._posterior.noise(terms, points, normals), chi2])

    def _follow(self, terms: Terms) -> None:
        """Start later searches from this cosmology's peak."""
        peak = self._posterior.peak(terms, self._start)
        self._start, self._size = peak.values * self._posterior.clustering(terms), len(peak.residuals)


def _requested(parameters: Any, likelihood: Likelihood) -> dict[str, PriorLike]:
    if parameters is None:
        bins = [f"A_{index}" for index in range(likelihood.redshift_bins) if likelihood.redshift_bins > 1]
        return dict.fromkeys(bins or ["A"]) if "A" in likelihood.fiducial else {}
    if isinstance(parameters, Mapping):
        return dict(parameters)
    names = [parameters] if isinstance(parameters, str) else parameters
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise InputError(
            f"parameters={parameters!r}; give a list of names, or a mapping from names to priors"
        )
    return dict.fromkeys(names)


def _check_free(posterior: Posterior, priors: Mapping[str, Prior], values: Mapping[str, float]) -> None:
    if not (posterior.late.names or posterior.polynomial.names):
        raise InputError("there is nothing to fit; name a parameter, such as A or sigma8")
    if idle := [name for name in priors if name not in posterior.names]:
        raise InputError(f"{idle[0]} changes no band, since each has its own amplitude; leave it out")


def _default_samples(posterior: Posterior) -> int:
    """Stratified draws of one parameter are worth far more than their number."""
    return {0: 8000, 1: 300}.get(len(posterior.late.names), 1000)


def _without_isw(
    likelihood: Likelihood, priors: Mapping[str, Prior], fixed: Mapping[str, float], best: Mapping[str, float]
) -> float:
    """The least χ² with no correlation with the temperature, and all else free as before."""
    none = {name: 0.0 for name in ("A", *priors, *fixed, *likelihood.fixed) if kind_of(name) == "A"}
    posterior = likelihood.posterior(priors, dict(fixed) | none)
    return _Search(posterior, best).best().chi2


def _chi2_tail(chi2: float, freedom: int) -> float | None:
    from scipy.special import chdtrc

    return float(chdtrc(freedom, chi2)) if freedom > 0 else None


def _quantiles(values: Array, weights: Array) -> Array:
    order = np.argsort(values)
    return np.interp(_SIGMAS, np.cumsum(weights[order]) - weights[order] / 2, values[order])


def _prior_limited(
    columns: Mapping[str, Array], weights: Array, priors: Mapping[str, Prior], held: Mapping[str, float]
) -> dict[str, str]:
    """A limit counts if the posterior is still high there, and a Gaussian if the data narrow it little."""

    def reaches(values: Array, limit: float) -> bool:
        distance, deviation = np.abs(values - limit), np.sqrt(np.cov(values, aweights=weights, ddof=0))
        if not distance.min() < deviation:
            return False
        heights = np.bincount((3 * distance / deviation).astype(int), weights)
        return bool(heights[0] > _AT_A_LIMIT * heights.max())

    values = dict(held) | dict(columns)
    is_early = bool({"w0", "wa"} & columns.keys()) and reaches(np.add(values["w0"], values["wa"]), 0)
    found = {}
    for name, column in columns.items():
        lower, upper = (reaches(column, limit) for limit in priors[name].limits)
        upper |= is_early and name == ("wa" if "wa" in columns else "w0")
        if (error := priors[name].error) and np.cov(column, aweights=weights, ddof=0) > error**2 / 2:
            lower = upper = True
        if lower or upper:
            found[name] = "both" if lower and upper else "lower" if lower else "upper"
    return found


def _spectra(likelihood: Likelihood, model: Array) -> tuple[FittedSpectrum, ...]:
    bands, used = likelihood.all_bandpowers, likelihood.used
    kinds, places = {tracer.name: tracer.kind for tracer in bands.tracers}, np.cumsum(used) - 1
    return tuple(
        FittedSpectrum(
            names,
            "temperature" in (kinds[name] for name in names),
            bands.ell[rows],
            bands.values[rows],
            bands.errors[rows],
            used[rows],
            model[places[rows[used[rows]]]],
        )
        for names, rows in bands.spectra.items()
    )


def _assumptions(
    likelihood: Likelihood, free: Mapping[str, Prior], held: Mapping[str, float]
) -> tuple[str, ...]:
    varied = {*free, *held}
    notes = [f"Fiducial cosmology: {likelihood.cosmology.name}, with the {likelihood.physics} physics."]
    if varied & set(COSMOLOGICAL):
        kept = ["Ω_b h²", "Ω_c h²", "n_s"] + ["h"] * (not varied & {"Omega_m", "Omega_Lambda"})
        kept += ["A_s"] * ("sigma8" not in varied)
        notes.append(
            f"Space is flat, and {', '.join(kept)} keep their fiducial values. So does the covariance."
        )
    if held:
        notes.append(f"Fixed: {', '.join(f'{name} = {value:.4g}' for name, value in held.items())}.")
    samples = [each for each in likelihood.bandpowers.tracers if f"bias_{each.name}" in likelihood.fiducial]
    if constant := [each.name for each in samples if each.bias is None or not np.ptp(each.bias.values)]:
        notes.append(f"The bias is constant in redshift for {', '.join(constant)}.")
    if plain := [
        each.name for each in samples if not each.magnification and f"magnification_{each.name}" not in varied
    ]:
        notes.append(f"No magnification for {', '.join(plain)}. It matters for samples beyond z = 1.")
    return (*notes, *likelihood.assumptions)
