"""Every statistic of Slosar & Seljak (2004), for one treatment of the sky or several side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from isw._base.arguments import whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_SAMPLED_VALUES, MAX_SIMULATIONS, check_memory
from isw._base.progress import task
from isw._base.streams import root_seed, stream
from isw._base.types import Array, Seed
from isw._base.workers import run_all, worker_count
from isw.anomalies.alignment import pole_vector
from isw.anomalies.comparison import Comparison, Evidence, compare, distribution, evidence
from isw.anomalies.results import Amplitude, Anomalies, Multipole, Treatment
from isw.anomalies.statistics import (
    ByStatistic,
    Statistic,
    StatisticsLike,
    as_statistics,
    label_and_tail,
    low_multipole_names,
    low_multipole_table,
)
from isw.anomalies.vectors import angular_momentum_axis, multipole_vectors
from isw.multipoles.posterior import Posterior, gaussian_draws
from isw.multipoles.power import implied_prior_weights, low_power

ALIGNED = 0.02
"""Section IV.4: the models ALIGN1 and ALIGN2 hold B below this."""


def multipole_anomalies(
    posteriors: Posterior | Mapping[str, Posterior],
    *,
    statistics: StatisticsLike = None,
    samples: int = 500_000,
    pole: Any = None,
    rng: Seed = None,
    workers: int | None = None,
) -> Anomalies:
    """Compare each statistic's posterior with its distribution over isotropic skies.

    Parameters
    ----------
    posteriors : Posterior, or a mapping of names to them
        Several are set side by side. Each is compared with isotropic skies of its own `cl`.
    statistics : mapping of names to `Statistic` or functions, optional
        Added to the paper's: ``power2`` and so on for each multipole and, if l = 2 and 3 were fitted,
        ``axes``, ``area1`` to ``area3``, ``mean_area``, ``features``,
        ``pole2`` and ``pole31`` to ``pole33``.
    samples : int
        Draws from each posterior, and isotropic skies.
    pole : (longitude, latitude) in degrees, or (x, y, z), optional
        The Galactic direction that B is measured against. The default is the ecliptic pole.
    rng : int or Generator, optional
    workers : int, optional

    Returns
    -------
    Anomalies

    Examples
    --------
    >>> import isw
    >>> posterior = isw.multipole_posterior(isw.simulate("2mass", 8, rng=1).cmb, isw.galactic_mask(8))
    >>> result = isw.multipole_anomalies(posterior, samples=1000, rng=1)
    >>> result.treatments["map"].statistics["axes"].tail
    'high'
    """
    named = _named(posteriors)
    most = min(MAX_SIMULATIONS, MAX_SAMPLED_VALUES // max(each.location.size for each in named.values()))
    samples = whole_number("samples", samples, least=100, most=most)
    check_memory(250 * samples, f"samples={samples}", "use fewer")
    own = as_statistics(
        statistics, [name for each in named.values() for name in low_multipole_names(each.ells)]
    )
    if any(each.masked_map for each in own.values()):
        raise InputError(
            "a posterior has no map for a statistic with masked_map=True; use large_angle_anomalies"
        )
    axis, seed, threads = pole_vector(pole), root_seed(rng), worker_count(workers)
    # Every treatment has the same random numbers, so that their differences carry little Monte Carlo noise.
    posterior_seed, null_seed = map(int, stream(seed).integers(2**53, size=2))

    def measure(modes: Array, ells: tuple[int, ...]) -> ByStatistic:
        table = low_multipole_table(modes, ells, axis, threads)
        return table | {name: each.values(name, modes) for name, each in own.items()}

    treatments, null, null_spectrum = {}, {}, None
    with task("Statistics", 2 * len(named)) as advance:
        for name, posterior in named.items():
            at_mean = measure(posterior.mean[None], posterior.ells)
            spectrum = {ell: posterior.cl[ell] for ell in posterior.ells}
            if spectrum != null_spectrum:
                null = measure(_isotropic_draws(posterior, samples, null_seed, threads), posterior.ells)
                null_spectrum = spectrum
            advance(1)
            drawn = measure(posterior.sample(samples, rng=posterior_seed, workers=threads), posterior.ells)
            treatments[name] = _treatment(posterior, own, at_mean, drawn, null, threads)
            advance(1)
    return Anomalies(treatments, axis, samples, seed)


def _isotropic_draws(posterior: Posterior, count: int, seed: int, workers: int) -> Array:
    ells = np.array(posterior.ells)
    variances = np.repeat(posterior.cl[ells], 2 * ells + 1)
    return gaussian_draws(np.zeros(variances.size), np.diag(variances), count, seed, workers)


def _named(posteriors: Any) -> dict[str, Posterior]:
    named = dict(posteriors) if isinstance(posteriors, Mapping) else {"map": posteriors}
    if not named or not all(isinstance(each, Posterior) for each in named.values()):
        raise InputError(
            "posteriors must be one result of multipole_posterior, or a dictionary of them by name"
        )
    if not all((each.cl[list(each.ells)] > 0).all() for each in named.values()):
        raise InputError("cl is zero at a fitted multipole; fit with the whole spectrum, which sets the null")
    return {str(name): each for name, each in named.items()}


def _treatment(
    posterior: Posterior,
    own: Mapping[str, Statistic],
    at_mean: ByStatistic,
    drawn: ByStatistic,
    null: ByStatistic,
    workers: int,
) -> Treatment:
    def comparison(name: str) -> Comparison:
        return compare(*label_and_tail(name, own), at_mean[name][0], drawn[name], null[name])

    amplitudes = zip(posterior.templates, posterior.amplitudes, posterior.amplitude_errors, strict=True)
    return Treatment(
        mean=posterior.mean,
        covariance=posterior.covariance,
        amplitudes={name: Amplitude(float(value), float(error)) for name, value, error in amplitudes},
        sky_fraction=posterior.sky_fraction,
        misfit=posterior.misfit,
        multipoles={ell: _multipole(posterior, ell, drawn[f"power{ell}"]) for ell in posterior.ells},
        statistics=dict(zip(drawn, run_all(comparison, drawn, workers), strict=True)),
        regions=_regions(drawn, null) if posterior.ells[:2] == (2, 3) else {},
        notes=posterior.notes,
        doubts=posterior.doubts,
        pixels=posterior.pixels,
        posterior=posterior,
    )


def _multipole(posterior: Posterior, ell: int, powers: Array) -> Multipole:
    modes, ordered = posterior.mean[posterior.columns(ell)], np.sort(powers)
    corrected = distribution(ordered, implied_prior_weights(ordered, ell))
    return Multipole(
        multipole_vectors(modes), angular_momentum_axis(modes), low_power(posterior, ell), corrected
    )


def _regions(drawn: ByStatistic, null: ByStatistic) -> dict[str, Evidence]:
    regions = {
        f"{name}>{edge}": evidence(
            f"{label_and_tail(name, {})[0]} > {edge}", drawn[name] > edge, null[name] > edge
        )
        for name, edge in (("axes", 0.95), ("axes", 0.98), ("area3", 0.7))
    }
    octopole, null_octopole = drawn["pole32"] < ALIGNED, null["pole32"] < ALIGNED
    regions["align1"] = evidence("ALIGN1", octopole, null_octopole)
    # An isotropic B2 is uniform and independent of the octopole, so its share need not be counted.
    both = octopole & (drawn["pole2"] < ALIGNED)
    regions["align2"] = evidence("ALIGN2", both, null_octopole, null_factor=ALIGNED)
    return regions
