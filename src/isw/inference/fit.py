"""From bandpowers to a posterior."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from isw._base.arguments import whole_number
from isw._base.errors import InputError
from isw._base.streams import root_seed, stream
from isw._base.types import Array, FilePath, Seed
from isw._base.workers import serial_blas
from isw.inference.likelihood import Likelihood
from isw.inference.parameters import COSMOLOGICAL, Prior, PriorLike, canonical_names, free_and_fixed, kind_of
from isw.inference.posterior import ParameterPosterior
from isw.inference.results import Fit, FittedSpectrum
from isw.inference.sampling import resampled
from isw.inference.search import Search
from isw.spectra.results import Bandpowers

MOST_SAMPLES = 1_000_000
_DEFAULT_SAMPLES = (4000, 300, 1500)
"""With no late-time parameter, one, and more. Stratified draws of one are worth more than their number."""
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
    >>> import isw
    >>> survey = isw.survey_preset("euclid")
    >>> sky = isw.simulate(survey, 8, rng=1)
    >>> bands = isw.bandpowers(sky.cmb, isw.Tracer(sky.galaxies, nz=survey.nz, name="g"))
    >>> list(isw.fit(bands, ["A"], rng=1).mean)
    ['A', 'bias_g', 'noise_g']
    """
    if isinstance(bandpowers, Likelihood) and options:
        raise InputError(f"give {', '.join(options)} to the Likelihood, and not to fit")
    seed = root_seed(rng)
    likelihood = bandpowers if isinstance(bandpowers, Likelihood) else Likelihood(bandpowers, **options)
    given = _requested(parameters, likelihood)
    names = canonical_names(given, likelihood.fiducial)
    priors, fixed = free_and_fixed(likelihood.resolved(given))
    posterior = likelihood.posterior(priors, fixed)
    # The same priors with the nuisance parameters', after those that were asked for.
    every = priors | {name: each for name, each in likelihood.priors.items() if name not in names.values()}
    _check_free(posterior, every)
    wanted = _DEFAULT_SAMPLES[min(len(posterior.late.names), 2)] if samples is None else samples
    whole_number("samples", wanted, least=200, most=MOST_SAMPLES)

    with serial_blas():
        search = Search(posterior, likelihood.fiducial)
        late = search.best()
        drawn = search.samples(late, wanted, stream(seed, 0))
        # The samples may have met a better valley than the one nearest the fiducial model.
        lowest = drawn.rows[drawn.rows[:, -1].argmin(), : len(late.values)]
        late = min(late, search.best(lowest), key=lambda peak: peak.chi2)
        best, delta_chi2 = search.values(late), None
        if "A" in likelihood.fiducial:
            delta_chi2 = _without_isw(likelihood, every, fixed, best) - late.chi2

    spelt = {name: name for name in every} | {name: each for each, name in names.items() if name in every}
    columns = {name: drawn.rows[:, posterior.names.index(name)] for name in every}
    weights = drawn.weights
    held = {name: value for name, value in (likelihood.fixed | fixed).items() if name not in every}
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
        doubts=(*likelihood.bandpowers.doubts, *_unit_doubts(mean, error)),
    )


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


def _check_free(posterior: ParameterPosterior, priors: Mapping[str, Prior]) -> None:
    if not (posterior.late.names or posterior.polynomial.names):
        raise InputError("there is nothing to fit; name a parameter, such as A or sigma8")
    if idle := [name for name in priors if name not in posterior.names]:
        raise InputError(f"{idle[0]} changes no band, since each has its own amplitude; leave it out")


def _without_isw(
    likelihood: Likelihood, priors: Mapping[str, Prior], fixed: Mapping[str, float], best: Mapping[str, float]
) -> float:
    """The least χ² with no correlation with the temperature, and all else free as before."""
    none = {name: 0.0 for name in ("A", *priors, *fixed, *likelihood.fixed) if kind_of(name) == "A"}
    posterior = likelihood.posterior(priors, dict(fixed) | none)
    return Search(posterior, best).best().chi2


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


def _unit_doubts(mean: Mapping[str, float], error: Mapping[str, float]) -> list[str]:
    """The CMB's own variance keeps any real error on A above 0.1."""
    if any(kind_of(name) == "A" and abs(mean[name]) + error[name] < 0.01 for name in mean):
        return [
            "The spectra with the temperature are far too small for µK. Check whether they are in K or mK."
        ]
    return []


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
    if "A" in free and any(kind_of(name) == "bias" for name in held):
        notes.append("A scales as 1 / b, and its error has nothing for a bias that is fixed.")
    samples = [each for each in likelihood.bandpowers.tracers if f"bias_{each.name}" in likelihood.fiducial]
    if constant := [each.name for each in samples if each.bias is None or not np.ptp(each.bias.values)]:
        notes.append(f"The bias is constant in redshift for {', '.join(constant)}.")
    if plain := [
        each.name for each in samples if not each.magnification and f"magnification_{each.name}" not in varied
    ]:
        notes.append(f"No magnification for {', '.join(plain)}. It matters for samples beyond z = 1.")
    return (*notes, *likelihood.assumptions)
