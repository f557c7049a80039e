"""Every statistic of Slosar & Seljak (2004), for one treatment of the sky or several side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from isw._base.arguments import whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_SAMPLED_VALUES, MAX_SIMULATIONS
from isw._base.progress import task
from isw._base.results import Result
from isw._base.streams import root_seed, stream
from isw._base.types import Array, Seed
from isw._base.workers import run_all, worker_count
from isw.anomalies.alignment import alignments, pole_vector
from isw.anomalies.comparison import (
    Comparison,
    Distribution,
    Evidence,
    Statistic,
    as_statistics,
    compare,
    distribution,
    evidence,
)
from isw.anomalies.results import LargeAngles
from isw.anomalies.vectors import angular_momentum_axis, multipole_vectors
from isw.multipoles.posterior import Posterior, gaussian_draws
from isw.multipoles.power import LowPower, band_power, implied_prior_weights, low_power

ALIGNED = 0.02
"""Section IV.4: the models ALIGN1 and ALIGN2 hold B below this."""


@dataclass(frozen=True, eq=False)
class Multipole:
    """One multipole: its Galactic `vectors` and `axis` at the posterior mean, and how low its power is.

    `corrected_power` is p(D) without the implied prior (Section II.3).
    """

    vectors: Array
    axis: Array
    low_power: LowPower
    corrected_power: Distribution


@dataclass(frozen=True)
class Amplitude:
    value: float
    error: float


@dataclass(frozen=True, eq=False)
class Treatment:
    """What one posterior implies. `mean` and `covariance` are of its real modes."""

    mean: Array
    covariance: Array
    amplitudes: dict[str, Amplitude]
    sky_fraction: float
    misfit: float
    multipoles: dict[int, Multipole]
    statistics: dict[str, Comparison]
    regions: dict[str, Evidence]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Anomalies(Result):
    """The `treatments` by name. `pole` is the Galactic unit vector that B is measured against."""

    kind: ClassVar[str] = "multipoles"

    treatments: dict[str, Treatment]
    pole: Array
    samples: int
    seed: int
    large_angles: LargeAngles | None = None
    """What ``--anomalies`` adds."""


class Measured(NamedTuple):
    label: str
    tail: str
    values: Array


def multipole_anomalies(
    posteriors: Posterior | Mapping[str, Posterior],
    *,
    statistics: Mapping[str, Statistic | Callable[[Array], Array]] | None = None,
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
        ``axes``, ``area1`` to ``area3``, ``features``, ``pole2`` and ``pole31`` to ``pole33``.
    samples : int
        Draws from each posterior, and isotropic skies.
    pole : (longitude, latitude) in degrees, or (x, y, z), optional
        The Galactic direction that B is measured against. The default is the ecliptic pole.
    rng : int or Generator, optional
    workers : int, optional

    Returns
    -------
    Anomalies
    """
    named = _named(posteriors)
    most = min(MAX_SIMULATIONS, MAX_SAMPLED_VALUES // max(each.location.size for each in named.values()))
    samples = whole_number("samples", samples, least=100, most=most)
    extra = as_statistics(statistics)
    axis, seed, threads = pole_vector(pole), root_seed(rng), worker_count(workers)
    # Every treatment has the same random numbers, so that their differences carry little Monte Carlo noise.
    posterior_seed, null_seed = map(int, stream(seed).integers(2**53, size=2))

    treatments, null, null_spectrum = {}, {}, None
    with task("Statistics", 2 * len(named)) as advance:
        for name, posterior in named.items():
            at_mean = measure(posterior.mean[None], posterior, extra, axis, threads)
            spectrum = {ell: posterior.cl[ell] for ell in posterior.ells}
            if spectrum != null_spectrum:
                null = measure(
                    isotropic_draws(posterior, samples, null_seed, threads), posterior, extra, axis, threads
                )
                null_spectrum = spectrum
            advance(1)
            draws = posterior.sample(samples, rng=posterior_seed, workers=threads)
            treatments[name] = _treatment(
                posterior, at_mean, measure(draws, posterior, extra, axis, threads), null, threads
            )
            advance(1)
    return Anomalies(treatments, axis, samples, seed)


def isotropic_draws(posterior: Posterior, count: int, seed: int, workers: int) -> Array:
    ells = np.array(posterior.ells)
    variances = np.repeat(posterior.cl[ells], 2 * ells + 1)
    return gaussian_draws(np.zeros(variances.size), np.diag(variances), count, seed, workers)


def measure(
    modes: Array, posterior: Posterior, extra: Mapping[str, Statistic], pole: Array, workers: int
) -> dict[str, Measured]:
    """Every statistic on rows of modes that are laid out like the posterior's."""
    modes.flags.writeable = False
    found = {
        f"power{ell}": Measured(f"D{ell} (µK²)", "low", band_power(modes[:, posterior.columns(ell)]))
        for ell in posterior.ells
    }
    if posterior.ells[:2] == (2, 3):
        aligned = alignments(modes[:, :12], pole=pole, workers=workers)
        found["axes"] = Measured("d", "high", aligned.axes)
        found |= {f"area{i + 1}": Measured(f"A{i + 1}", "high", aligned.areas[:, i]) for i in range(3)}
        found["features"] = Measured("I", "high", aligned.features)
        found["pole2"] = Measured("B2", "low", aligned.ecliptic2)
        found |= {f"pole3{i + 1}": Measured(f"B3{i + 1}", "low", aligned.ecliptic3[:, i]) for i in range(3)}
    for name, statistic in extra.items():
        if name in found or not isinstance(name, str):
            raise InputError(
                f"statistics has the name {name!r}; use a string that is none of {', '.join(found)}"
            )
        found[name] = Measured(statistic.label or name, statistic.tail, statistic.values(modes, name))
    return found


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
    at_mean: dict[str, Measured],
    drawn: dict[str, Measured],
    null: dict[str, Measured],
    workers: int,
) -> Treatment:
    def comparison(name: str) -> Comparison:
        label, tail, values = drawn[name]
        return compare(label, tail, at_mean[name].values[0], values, null[name].values)

    amplitudes = zip(posterior.templates, posterior.amplitudes, posterior.amplitude_errors, strict=True)
    return Treatment(
        mean=posterior.mean,
        covariance=posterior.covariance,
        amplitudes={name: Amplitude(float(value), float(error)) for name, value, error in amplitudes},
        sky_fraction=posterior.sky_fraction,
        misfit=posterior.misfit,
        multipoles={ell: _multipole(posterior, ell, drawn[f"power{ell}"].values) for ell in posterior.ells},
        statistics=dict(zip(drawn, run_all(comparison, drawn, workers), strict=True)),
        regions=_regions(drawn, null) if posterior.ells[:2] == (2, 3) else {},
        notes=posterior.notes,
    )


def _multipole(posterior: Posterior, ell: int, powers: Array) -> Multipole:
    modes, ordered = posterior.mean[posterior.columns(ell)], np.sort(powers)
    corrected = distribution(ordered, implied_prior_weights(ordered, ell))
    return Multipole(
        multipole_vectors(modes), angular_momentum_axis(modes), low_power(posterior, ell), corrected
    )


def _regions(drawn: dict[str, Measured], null: dict[str, Measured]) -> dict[str, Evidence]:
    regions = {
        f"{name}>{edge}": evidence(
            f"{drawn[name].label} > {edge}", drawn[name].values > edge, null[name].values > edge
        )
        for name, edge in (("axes", 0.95), ("axes", 0.98), ("area3", 0.7))
    }
    octopole, null_octopole = drawn["pole32"].values < ALIGNED, null["pole32"].values < ALIGNED
    regions["align1"] = evidence("ALIGN1", octopole, null_octopole)
    # An isotropic B2 is uniform and independent of the octopole, so its share need not be counted.
    both = octopole & (drawn["pole2"].values < ALIGNED)
    regions["align2"] = evidence("ALIGN2", both, null_octopole, null_factor=ALIGNED)
    return regions
