"""What the low multipoles can be, given a map (Slosar & Seljak 2004, Section II)."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from isw._base.arguments import one_of, whole_number
from isw._base.errors import ConvergenceError, InputError
from isw._base.limits import MAX_SAMPLED_VALUES, check_memory
from isw._base.results import Result
from isw._base.streams import root_seed, stream
from isw._base.types import Array, Seed, Spectrum
from isw._base.workers import run_all, slices, worker_count
from isw.multipoles.chain import Chain, run_chains
from isw.stats.chains import diagnose

DRAWS_PER_STREAM = 16384
MOMENT_DRAWS = 2**16
PILOT_CHAINS = 64
MISFIT_FACTOR = 1.5
INDEPENDENT_SHARE = 0.9
"""Positive amplitudes are thinned until their effective sample size is this share of their draws."""


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result):
    """A Gaussian in the real modes and the templates' amplitudes, cut where an amplitude must be positive.

    Attributes
    ----------
    mean, covariance : ndarray
        Of the Galactic real modes of `ells`, in µK, free of beam and pixel window.
    amplitudes, amplitude_errors : ndarray
        Of the fitted `templates`, in µK per unit of each.
    location, scale : ndarray
        The mean and covariance of the modes and then the amplitudes, before any cut.
    cl : ndarray
        The spectrum of the isotropic skies that this one is compared with.
    misfit : float
        χ² per pixel of what the fit leaves on its `pixels`. It is near 1 if the spectrum, beam and noise
        describe the map.
    isw_subtracted : bool
    notes, doubts : tuple of str
        What was assumed or done, and the checks that failed without stopping the run.
    """

    kind: ClassVar[str] = "posterior"

    location: Array
    scale: Array
    _: KW_ONLY
    ells: tuple[int, ...]
    cl: Spectrum
    templates: tuple[str, ...] = ()
    positive: tuple[str, ...] = ()
    sky_fraction: float = 1.0
    misfit: float = 1.0
    pixels: int | None = None
    isw_subtracted: bool = False
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """Of the parameters: a2_0, a2_1re, a2_1im and so on, then the templates."""
        parts = [(ell, k) for ell in self.ells for k in range(2 * ell + 1)]
        modes = (f"a{ell}_{(k + 1) // 2}{('im', 're')[k % 2] if k else ''}" for ell, k in parts)
        return (*modes, *self.templates)

    @property
    def mode_count(self) -> int:
        return self.location.size - len(self.templates)

    @property
    def mean(self) -> Array:
        return self._moments[0][: self.mode_count]

    @property
    def covariance(self) -> Array:
        return self._moments[1][: self.mode_count, : self.mode_count]

    @property
    def amplitudes(self) -> Array:
        return self._moments[0][self.mode_count :]

    @property
    def amplitude_errors(self) -> Array:
        return np.sqrt(np.diag(self._moments[1])[self.mode_count :])

    @property
    def underestimates_errors(self) -> bool:
        """Whether the map holds so much more than the model that `covariance` is too small."""
        return misfit_sign(self.misfit, self.pixels) > 0

    def __repr__(self) -> str:
        return (
            f"Posterior(ells={self.ells}, templates={self.templates}, sky_fraction={self.sky_fraction:.3f})"
        )

    def columns(self, ell: int) -> slice:
        """Where one multipole lies in `mean` and in a sample."""
        if ell not in self.ells:
            raise InputError(f"ell={ell!r} was not fitted; use one of {self.ells}, or add it to ells")
        start = sum(2 * lower + 1 for lower in self.ells[: self.ells.index(ell)])
        return slice(start, start + 2 * ell + 1)

    def sample(self, count: int, *, rng: Seed = None, workers: int | None = None) -> Array:
        """Independent draws of the modes, of shape (count, modes).

        They are exact. Positive amplitudes come from thinned Metropolis chains, and the modes given those.
        """
        count = self._checked_count("count", count)
        seed, threads, modes = root_seed(rng), worker_count(workers), slice(self.mode_count)
        gain, remainder = self._given_positive
        draws = gaussian_draws(self.location[modes], remainder[modes, modes], count, seed, threads)
        if self.positive:
            draws += self._positive_offsets(count, self._pilot[1], seed, threads) @ gain[modes].T
        return draws

    def mixture(self, ell: int) -> tuple[Array, Array]:
        """One multipole as an equal mixture of Gaussians: their means, in rows, and their covariance."""
        modes, (gain, remainder) = self.columns(ell), self._given_positive
        return self.location[modes] + self._pilot[0][::32] @ gain[modes].T, remainder[modes, modes]

    def metropolis(
        self,
        steps: int,
        *,
        chains: int | None = None,
        burn_in: int | None = None,
        thin: int = 1,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        rng: Seed = None,
        workers: int | None = None,
    ) -> Chain:
        """Random-walk Metropolis on the modes and amplitudes (Sections II.1 and II.5).

        Parameters
        ----------
        steps : int
            The states to keep, over all chains.
        chains : int, optional
            The default is 16, and more for over half a million steps.
        burn_in : int, optional
            Steps of each chain that tune the proposal and are discarded. The default is 50 a parameter.
        thin : int
            Steps taken for each one kept.
        bounds : mapping, optional
            (lower, upper) for any of `names`, besides the amplitudes that are already positive.
        rng : int or Generator, optional
        workers : int, optional

        Returns
        -------
        Chain
            Print it for its acceptance, effective sample size and R-hat, and whether it has converged.
        """
        steps, size = self._checked_count("steps", steps), self.location.size
        chains = 16 * math.ceil(math.sqrt(steps / 2**19)) if chains is None else chains
        chains = min(whole_number("chains", chains, least=1, most=2**16), steps)
        length, limits = math.ceil(steps / chains), self._bounds(bounds or {})
        states, acceptance = run_chains(
            self.location,
            self.scale,
            limits,
            chains=chains,
            length=length,
            burn_in=whole_number("burn_in", 50 * size if burn_in is None else burn_in, least=0, most=10**8),
            thin=whole_number("thin", thin, least=1, most=10**5),
            seed=(seed := root_seed(rng)),
            workers=worker_count(workers),
        )
        kept = states.reshape(-1, size)[:steps]
        finite = {
            name: [float(limit) if math.isfinite(limit) else None for limit in pair]
            for name, pair in zip(self.names, limits, strict=True)
        }
        return Chain(kept, finite, self.mode_count, length, acceptance, self.location, self.scale, seed)

    def _checked_count(self, name: str, count: int) -> int:
        count = whole_number(name, count, least=1, most=MAX_SAMPLED_VALUES // self.location.size)
        check_memory(8 * count * self.location.size, f"{name}={count}", "use fewer")
        return count

    def _bounds(self, given: Mapping[str, tuple[float, float]]) -> Array:
        names = self.names
        bounds = np.array([(0 if name in self.positive else -np.inf, np.inf) for name in names])
        for name, pair in given.items():
            row = bounds[names.index(one_of("bounds", name, names))]
            if np.shape(pair) != (2,) or not all(isinstance(limit, numbers.Real) for limit in pair):
                raise InputError(f"bounds[{name!r}]={pair!r} is not two numbers; use math.inf for no limit")
            row[:] = np.maximum(row[0], pair[0]), pair[1]
            if not row[0] < row[1]:
                raise InputError(f"bounds[{name!r}]={pair!r} leaves no room; give (lower, upper)")
        return bounds

    @property
    def _positive_columns(self) -> list[int]:
        return [self.mode_count + self.templates.index(name) for name in self.positive]

    @cached_property
    def _given_positive(self) -> tuple[Array, Array]:
        """How every parameter's mean follows the positive amplitudes, and the covariance that they leave."""
        rows = self.scale[self._positive_columns]
        gain = np.linalg.solve(rows[:, self._positive_columns], rows).T
        return gain, self.scale - gain @ rows

    def _positive_offsets(self, count: int, thin: int, seed: int, workers: int) -> Array:
        """Draws of the positive amplitudes, less their `location`."""
        columns = self._positive_columns
        location = self.location[columns]
        states, _ = run_chains(
            location,
            self.scale[np.ix_(columns, columns)],
            self._bounds({})[columns],
            chains=PILOT_CHAINS,
            length=math.ceil(count / PILOT_CHAINS),
            burn_in=40 * thin,
            thin=thin,
            seed=seed,
            workers=workers,
        )
        return states.reshape(-1, len(columns))[:count] - location

    @cached_property
    def _pilot(self) -> tuple[Array, int]:
        """A fixed sample of the offsets, so that the moments never vary, and the thinning that it took."""
        if not self.positive:
            return np.empty((1, 0)), 1
        for thin in 24 * len(self.positive) * 2 ** np.arange(6):
            offsets = self._positive_offsets(MOMENT_DRAWS, int(thin), 0, 1)
            effective = min(diagnose(column.reshape(PILOT_CHAINS, -1))[1] for column in offsets.T)
            if effective > INDEPENDENT_SHARE * MOMENT_DRAWS:
                return offsets, int(thin)
        raise ConvergenceError(
            f"the chains of the positive amplitudes have not converged: {MOMENT_DRAWS * thin:,} steps gave "
            f"an effective sample size of {effective:,.0f}. Make fewer templates positive"
        )

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if not self.positive:
            return self.location, self.scale
        (gain, remainder), offsets = self._given_positive, self._pilot[0]
        spread = np.atleast_2d(np.cov(offsets.T))
        return self.location + gain @ offsets.mean(axis=0), remainder + gain @ spread @ gain.T


def misfit_sign(misfit: float, pixels: int | None) -> int:
    """1 if a χ² per pixel is far above 1, −1 if it is far below, and else 0."""
    significant = pixels is None or abs(misfit - 1) >= 5 * math.sqrt(2 / pixels)
    return int(misfit >= MISFIT_FACTOR) - int(misfit <= 1 / MISFIT_FACTOR) if significant else 0


def gaussian_draws(mean: Array, covariance: Array, count: int, seed: int, workers: int) -> Array:
    """Rows from N(mean, covariance). A larger count begins with the same rows."""
    root = np.linalg.cholesky(covariance)
    draws = np.empty((count, mean.size))

    def draw(rows: slice) -> None:
        generator = stream(seed, 1, rows.start)
        # Products this small stay on one BLAS thread, which leaves the cores to our own.
        for part in np.split(draws[rows], range(1024, rows.stop - rows.start, 1024)):
            np.add(generator.standard_normal(part.shape) @ root.T, mean, out=part)

    run_all(draw, slices(count, DRAWS_PER_STREAM), workers)
    return draws
