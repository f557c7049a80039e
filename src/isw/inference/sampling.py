"""Samples of a posterior: independent draws where it is near a Gaussian, and emcee where it is not."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from isw._base.errors import ConvergenceError
from isw._base.progress import task
from isw._base.types import Array
from isw.inference.posterior import Peak, Space
from isw.stats.chains import diagnose

Density: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""From points (n, dimensions) to their log densities, and a row of values to keep for each."""

_LOGISTIC_SCALE = 0.6
"""The logistic distribution of this scale is the best proposal of its family for a unit Gaussian."""
_FROM_PRIOR = 0.15
"""The share of draws from the whole prior, which finds far modes and long tails in few dimensions."""
_FEW = 4
_FEWEST_BATCHES = 5
_FEWEST_STEPS, _STEPS_PER_DIMENSION = 20, 1500
_MOST_GELMAN_RUBIN = 1.02
"""Between single walkers, this takes about 50 autocorrelation times."""


@dataclass(frozen=True)
class Convergence:
    """How well the samples know the posterior.

    Attributes
    ----------
    method : {"importance", "emcee"}
        Independent draws with exact weights, or emcee's ensemble of Markov chains.
    converged : bool
    evaluations : int
    effective_samples : float
        Means are good to about 1 / √(this) of an error.
    autocorrelation_time, gelman_rubin : float or None
        Of the worst parameter, for emcee. The second is split R-hat between the walkers.
    """

    method: str
    converged: bool
    evaluations: int
    effective_samples: float
    autocorrelation_time: float | None = None
    gelman_rubin: float | None = None


class Samples(NamedTuple):
    rows: Array
    weights: Array
    convergence: Convergence


class _Draws(NamedTuple):
    points: Array
    log_densities: Array
    log_weights: Array
    rows: Array


def stratified(rng: np.random.Generator, count: int, dimensions: int) -> Array:
    """A Latin hypercube in (0, 1), which makes each coordinate's mean nearly exact."""
    cells = rng.permuted(np.broadcast_to(np.arange(count), (dimensions, count)), axis=1).T
    return ((cells + rng.random((count, dimensions))) / count).clip(1e-12, 1 - 1e-12)


class Proposal:
    """A distribution like the Gaussian of this covariance, but with exponential tails."""

    def __init__(self, centre: Array, covariance: Array) -> None:
        self._centre, self._root = centre, np.linalg.cholesky(covariance) * _LOGISTIC_SCALE
        self._log_volume = np.log(np.diag(self._root)).sum()

    def draw(self, uniforms: Array) -> tuple[Array, Array]:
        """Points and their log densities."""
        log_up, log_down = np.log(uniforms), np.log1p(-uniforms)
        return self._centre + (log_up - log_down) @ self._root.T, (log_up + log_down).sum(
            -1
        ) - self._log_volume

    def log_density(self, points: Array) -> Array:
        distance = np.abs(np.linalg.solve(self._root, (points - self._centre).T))
        return -(distance + 2 * np.log1p(np.exp(-distance))).sum(0) - self._log_volume


def normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def resampled(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """The places of `count` equal samples. Systematic resampling adds the least noise."""
    cumulative = np.cumsum(weights)
    return rng.permutation(
        np.searchsorted(cumulative, (np.arange(count) + rng.random()) / count * cumulative[-1])
    )


def sample(density: Density, space: Space, peak: Peak, wanted: int, rng: np.random.Generator) -> Samples:
    """At least `wanted` effective samples, starting from the Gaussian of the `peak`."""
    with task("Sampling", 100) as advance:
        shown = 0

        def report(share: float) -> None:
            nonlocal shown
            advance(step := max(min(int(100 * share), 100) - shown, 0))
            shown += step

        draws = _weighted_draws(density, space, peak, wanted, rng, report)
        weights = normalised(draws.log_weights)
        if (effective := float(1 / (weights @ weights))) >= wanted:
            samples = Samples(draws.rows, weights, Convergence("importance", True, len(weights), effective))
        else:
            samples = _ensemble(density, draws, wanted, rng, report)
        report(1)
    return samples


def _weighted_draws(
    density: Density,
    space: Space,
    peak: Peak,
    wanted: int,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> _Draws:
    """Draw until there are enough or the weights prove too uneven.

    Each batch is drawn from the moments of those before, and all are weighted against the mixture of all the
    proposals: the adaptive multiple importance sampling of Cornuet et al. 2012.
    """
    dimensions, widths = len(peak.values), space.high - space.low
    prior_share = _FROM_PRIOR if dimensions <= _FEW and np.isfinite(widths).all() else 0
    # Below this share of effective samples a chain does better. One dimension is a mere quadrature.
    enough = 0.1 if dimensions == 1 else max(0.6 * 0.8**dimensions, 0.04)
    centre, covariance = peak.values, np.linalg.inv(peak.information)
    proposals: dict[Proposal, int] = {}
    batches: list[tuple[Array, Array, Array]] = []
    anywhere = 0
    while True:
        count, proposal = max(wanted, sum(proposals.values())) // 3, Proposal(centre, covariance)
        from_prior = round(prior_share * count)
        proposals[proposal], anywhere = count - from_prior, anywhere + from_prior
        near = proposal.draw(stratified(rng, count - from_prior, dimensions))[0]
        drawn = np.vstack(
            [near, space.low + widths * stratified(rng, from_prior, dimensions)] if from_prior else [near]
        )
        log_density, rows = density(drawn)
        kept = np.isfinite(log_density)
        batches.append((drawn[kept], log_density[kept], rows[kept]))
        points, log_density, rows = map(np.concatenate, zip(*batches, strict=True))
        if not len(points):
            raise ConvergenceError("no draw near the best fit is allowed by the priors; widen them")

        mixture = [each.log_density(points) + math.log(count) for each, count in proposals.items()]
        if anywhere:
            mixture.append(np.full(len(points), math.log(anywhere / widths.prod())))
        log_weights = log_density - np.logaddexp.reduce(mixture)
        weights = normalised(log_weights)
        effective = 1 / (weights @ weights)
        # The first batch only finds its way.
        is_uneven = effective < enough * (len(points) - len(batches[0][0]))
        if effective >= wanted or (is_uneven and len(batches) >= _FEWEST_BATCHES):
            return _Draws(points, log_density, log_weights, rows)
        report(0.9 * effective / wanted)
        centre = weights @ points
        spread = (weights * (points - centre).T) @ (points - centre)
        covariance = (effective * spread + dimensions * covariance) / (effective + dimensions)


def _ensemble(
    density: Density,
    draws: _Draws,
    wanted: int,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> Samples:
    """emcee (Foreman-Mackey et al. 2013), from walkers that the weighted `draws` already spread well."""
    import emcee

    points, log_weights = draws.points, draws.log_weights
    dimensions = points.shape[1]
    walkers = max(64, 4 * dimensions) if dimensions > _FEW else 32 * max(dimensions, 2)
    if len(points) < walkers:
        raise ConvergenceError(
            f"too few draws lie within the priors to start {walkers} walkers; raise samples"
        )
    # Gumbel noise draws in proportion to the weights, without repeats.
    start = np.argsort(log_weights + rng.gumbel(size=len(points)))[-walkers:]
    # In few dimensions the other walkers' density is a good proposal, which follows any curved shape.
    # Short steps lead a walker along a thin tail, where that density has nothing.
    moves = [
        (emcee.moves.KDEMove(), 0.6 if dimensions <= 2 * _FEW else 0),
        (emcee.moves.DEMove(), 0.15),
        (emcee.moves.DEMove(gamma0=0.4 / math.sqrt(dimensions)), 0.25 if dimensions <= 2 * _FEW else 0.03),
    ]

    def with_rows(positions: Array) -> list[tuple[float, Array]]:
        return list(zip(*density(positions), strict=True))

    sampler = emcee.EnsembleSampler(walkers, dimensions, with_rows, moves=moves, vectorize=True)
    legacy = np.random.RandomState(rng.integers(2**32)).get_state()
    state = emcee.State(points[start], draws.log_densities[start], draws.rows[start], legacy)
    # In many dimensions successive steps are nearly the same, and would only fill the memory.
    thinning, converged = max(1, dimensions // _FEW), False
    most_steps = _STEPS_PER_DIMENSION * dimensions // thinning * max(1, wanted // (100 * walkers))
    while not converged and sampler.iteration < most_steps:
        steps = max(_FEWEST_STEPS, sampler.iteration // 8)
        state = sampler.run_mcmc(state, steps, thin_by=thinning, skip_initial_state_check=True)
        burn_in = sampler.iteration // 6
        chain = sampler.get_chain(discard=burn_in)
        ratios, sizes = np.transpose([diagnose(values) for values in chain.T])
        ratio, effective = float(ratios.max()), max(float(sizes.min()), 1)
        time = walkers * len(chain) / effective
        share = min(effective / wanted, (_MOST_GELMAN_RUBIN - 1) / max(ratio - 1, 1e-9))
        converged = share >= 1
        report(0.1 + 0.85 * min(share, 1))
    rows = sampler.get_blobs(discard=burn_in, thin=max(1, int(time / 4)), flat=True)
    spent = len(points) + walkers * sampler.iteration * thinning
    convergence = Convergence("emcee", converged, spent, effective, time * thinning, ratio)
    return Samples(rows, np.full(len(rows), 1 / len(rows)), convergence)
