"""Metropolis chains, their diagnostics and their files."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from isw._base.progress import task
from isw._base.results import Result
from isw._base.streams import stream
from isw._base.types import Array, FilePath
from isw._base.workers import run_all, slices
from isw._core.metropolis import Target
from isw.stats.chains import diagnose, write_getdist

LARGEST_RHAT = 1.01
FEWEST_EFFECTIVE = 400
TUNING_ROUNDS = 4
NEWTON_STEPS = 500
OVERDISPERSION = 2.0
"""Chains start this much more widely spread than the target, so that R-hat shows too short a burn-in."""
CHAINS_PER_JOB = 8
JOB_WORK = 4e8
"""Multiply-adds between returns to Python."""


@dataclass(frozen=True, eq=False, repr=False)
class Chain(Result):
    """The states of several chains after burn-in, one chain after another.

    Attributes
    ----------
    parameters : ndarray, shape (steps, len(names))
        The real modes, then the templates' amplitudes. `samples` and `amplitudes` are the two parts.
    limits : dict
        Each parameter's lower and upper bound by name, or None where it has none.
    length : int
        The states in each chain. Those left over form a shorter last chain, which the diagnostics leave out.
    acceptance : float
        The fraction of proposals accepted after burn-in.
    """

    kind: ClassVar[str] = "chain"

    parameters: Array
    limits: dict[str, list[float | None]]
    mode_count: int
    length: int
    acceptance: float
    location: Array
    scale: Array
    seed: int

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.limits)

    @property
    def samples(self) -> Array:
        return self.parameters[:, : self.mode_count]

    @property
    def amplitudes(self) -> Array:
        return self.parameters[:, self.mode_count :]

    @property
    def rhat(self) -> Array:
        """Each parameter's split R-hat: near 1 when the halves of all the chains agree."""
        return self._diagnostics[0]

    @property
    def effective_size(self) -> Array:
        """How many independent draws would fix each parameter's mean as well."""
        return self._diagnostics[1]

    @property
    def converged(self) -> bool:
        return bool(self.rhat.max() <= LARGEST_RHAT and self.effective_size.min() >= FEWEST_EFFECTIVE)

    def __repr__(self) -> str:
        verdict = "converged" if self.converged else "NOT CONVERGED: take more steps"
        return (
            f"{len(self.parameters):,} Metropolis states, {self.acceptance:.0%} accepted, "
            f"effective sample size {self.effective_size.min():,.0f}, "
            f"R-hat {self.rhat.max():.3f}; {verdict}"
        )

    def save_getdist(self, root: FilePath) -> None:
        """Write ROOT.txt, ROOT.paramnames and ROOT.ranges, which ``getdist.loadMCSamples(root)`` reads."""
        moved = np.flatnonzero(np.r_[True, (self.parameters[1:] != self.parameters[:-1]).any(axis=1)])
        weights = np.diff(moved, append=len(self.parameters))
        precision = np.linalg.inv(self.scale)

        def block(rows: slice) -> Array:
            states = self.parameters[moved[rows]]
            offsets = states - self.location
            energy = np.einsum("ij,ij->i", offsets @ precision, offsets) / 2
            return np.column_stack([weights[rows], energy, states])

        limits = {name: np.array(pair, float) for name, pair in self.limits.items()}
        write_getdist(root, map(block, slices(len(moved), 8192)), limits)

    @cached_property
    def _diagnostics(self) -> Array:
        whole = len(self.parameters) // self.length * self.length
        return np.transpose(
            [diagnose(column[:whole].reshape(-1, self.length)) for column in self.parameters.T]
        )


def run_chains(
    location: Array,
    scale: Array,
    bounds: Array,
    *,
    chains: int,
    length: int,
    burn_in: int,
    thin: int,
    seed: int,
    workers: int,
) -> tuple[Array, float]:
    """States of shape (chains, length, parameters) from N(location, scale) within `bounds`; the acceptance.

    The proposal's width is tuned during burn-in and then held, so the kept states have detailed balance.
    """
    size = location.size
    target, states = _prepare(location, scale, bounds, chains, stream(seed, 0))
    kept = np.empty((chains, length, size))
    # Roberts, Gelman & Gilks (1997): the best width, and the best acceptance, which is 0.44 in one dimension.
    width, best_rate = 2.38 / math.sqrt(size), 0.234 + 0.2 / size
    step = 0

    def advance(count: int, thin: int, out: Array | None) -> int:
        nonlocal step

        def walk(group: slice) -> int:
            rows = None if out is None else out[group]
            return target.walk(width, group.start, step, states[group], count, thin, rows)

        threads = workers if chains * count * thin * size > 500_000 else 1
        accepted = sum(run_all(walk, slices(chains, CHAINS_PER_JOB), threads))
        step += count * thin
        return accepted

    per_job = math.ceil(JOB_WORK / (CHAINS_PER_JOB * size * (size + 20)))
    for rounds in slices(burn_in, min(per_job, burn_in // TUNING_ROUNDS + 1)):
        count = rounds.stop - rounds.start
        rate = (advance(count, 1, None) + 20 * best_rate) / (chains * count + 20)
        # In many dimensions the acceptance is 2 Φ(−width √size / 2).
        width *= NormalDist().inv_cdf(best_rate / 2) / NormalDist().inv_cdf(min(rate, 0.8) / 2)

    accepted = 0
    with task("Metropolis", length) as report:
        for rows in slices(length, math.ceil(per_job / thin)):
            accepted += advance(rows.stop - rows.start, thin, kept[:, rows])
            report(rows.stop - rows.start)
    return kept, accepted / (chains * length * thin)


def _prepare(
    location: Array, scale: Array, bounds: Array, chains: int, rng: np.random.Generator
) -> tuple[Target, Array]:
    """The kernel's target, with the bounded parameters first, and whitened starting points."""
    free = np.isinf(bounds).all(axis=1)
    order, bounded = np.argsort(free, kind="stable"), np.count_nonzero(~free)
    mean, (lower, upper) = location[order], bounds[order].T
    root = np.linalg.cholesky(scale[np.ix_(order, order)])
    states = OVERDISPERSION * rng.standard_normal((chains, location.size))
    shape = np.empty((0, 0))
    if bounded:
        part = slice(bounded)
        offsets = (lower - mean)[part], (upper - mean)[part]
        shape, states[:, part] = _within_bounds(root[part, part], *offsets, states[:, part])
    return Target(mean, root, lower, upper, shape, order, int(rng.integers(2**63))), states


def _within_bounds(root: Array, lower: Array, upper: Array, scatter: Array) -> tuple[Array, Array]:
    """A proposal's shape and starting points, both whitened, for N(0, root rootᵀ) between bounds.

    Newton's method finds the peak of the density times the distance to every bound. The curvature there
    matches the cut Gaussian even far in its tail or in a thin wedge, and its unit ellipsoid is in bounds.
    """
    deviation = np.linalg.norm(root, axis=1)
    whiten = np.linalg.inv(root / deviation[:, None])
    lower, upper, precision = lower / deviation, upper / deviation, whiten.T @ whiten
    margin = np.minimum(1, (upper - lower) / 2)
    centre = np.clip(0, lower + margin, upper - margin)
    for _ in range(NEWTON_STEPS):
        below, above = 1 / (centre - lower), 1 / (upper - centre)
        spread = np.linalg.cholesky(np.linalg.inv(precision + np.diag(below**2 + above**2)))
        downhill = spread.T @ (below - above - precision @ centre)
        if downhill @ downhill < 1e-4:
            break
        step = spread @ downhill
        centre += step / max(1, 2 * np.maximum(-step * below, step * above).max())
    starts = centre + scatter / np.hypot(1, np.linalg.norm(scatter, axis=1, keepdims=True)) @ spread.T
    return whiten @ spread, starts @ whiten.T
