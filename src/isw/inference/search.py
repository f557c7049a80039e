"""The best fit and the samples of a posterior, whose polynomial parameters follow its late-time ones."""

import math
from collections.abc import Mapping

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array
from isw._base.workers import slices
from isw.inference.model import Terms
from isw.inference.parameters import kind_of
from isw.inference.posterior import ParameterPosterior, Peak
from isw.inference.sampling import Proposal, Samples, normalised, resampled, sample, stratified

STEP = 0.002
"""Of a late-time parameter, in finite differences."""
_INNER_DRAWS = 48
"""Of the amplitudes and biases, for each cosmology."""
_BATCH = 250


class Search:
    """Searches begin at `start`, which has a value for each free parameter."""

    def __init__(self, posterior: ParameterPosterior, start: Mapping[str, float]) -> None:
        self._posterior, space = posterior, posterior.late
        self._late = np.clip([start[name] for name in space.names], space.low, space.high)
        if not posterior.allows(self._late):
            self._late = np.where([name in ("w0", "wa") for name in space.names], space.low, self._late)
        if not posterior.allows(self._late):
            raise InputError(
                "w0 + wa >= 0 everywhere in the priors, so dark energy rules the early universe; lower wa"
            )
        self._start = np.array([start[name] for name in posterior.polynomial.names])
        self._follow(self._late)

    def best(self, late: Array | None = None) -> Peak:
        """The peak over the late-time parameters, with the others at their best for each."""
        posterior = self._posterior
        if not posterior.late.names:
            return Peak(self._late, self._inner.residuals, np.empty((0, 0)))

        def profiled(late: Array) -> Array:
            return posterior.peak(posterior.terms(late), self._start).residuals

        def slopes(late: Array) -> Array:
            steps = STEP * np.eye(len(late))
            return np.transpose([profiled(late - step) - profiled(late + step) for step in steps]) / (
                2 * STEP
            )

        peak = posterior.late.peak(
            lambda late: profiled(late) + (0 if posterior.allows(late) else np.inf),
            slopes,
            self._late if late is None else late,
            tolerance=1e-4,
        )
        self._follow(peak.values)
        return peak

    def log_evidence(self) -> float:
        """The integral over all free parameters, by Laplace's approximation and up to a constant."""
        late = self.best()
        widths = -sum(np.linalg.slogdet(peak.information)[1] for peak in (late, self._inner)) / 2
        return float(-late.chi2 / 2 + widths + self._posterior.log_volume(self._terms))

    def values(self, late: Peak) -> dict[str, float]:
        """Every free parameter at this peak."""
        posterior = self._posterior
        self._follow(late.values)
        noises = posterior.noise(self._terms, self._inner.values, np.zeros(len(posterior.noises.names)))
        return dict(
            zip(posterior.names, np.r_[late.values, self._inner.values, noises].tolist(), strict=True)
        )

    def samples(self, late: Peak, wanted: int, rng: np.random.Generator) -> Samples:
        """Around the peak that `best` last found. Each row has the posterior's parameters, and then χ²."""
        posterior, terms = self._posterior, self._terms

        def of_cosmologies(points: Array) -> tuple[Array, Array]:
            log_densities, rows = zip(*(self._marginal(point, rng) for point in points), strict=True)
            return np.array(log_densities), np.array(rows)

        def of_coefficients(points: Array) -> tuple[Array, Array]:
            parts = [points[part] for part in slices(len(points), _BATCH)]
            rows = np.vstack([self._rows(terms, part, posterior.chi2(terms, part), rng) for part in parts])
            return -rows[:, -1] / 2, rows

        def of_biases(points: Array) -> tuple[Array, Array]:
            parts = [self._with_amplitudes(points[part], linear, rng) for part in slices(len(points), _BATCH)]
            complete, log_proposal = map(np.concatenate, zip(*parts, strict=True))
            log_density, rows = of_coefficients(complete)
            return log_density - log_proposal, rows

        space = posterior.polynomial
        linear = np.array([kind_of(name) == "A" for name in space.names], bool)
        if posterior.late.names:
            return sample(of_cosmologies, posterior.late, late, wanted, rng)
        if linear.sum() < 2 or linear.all():
            return sample(of_coefficients, space, self._inner, wanted, rng)
        # Each weak bias makes a funnel with its amplitude. A few of those defeat any sampler.
        covariance = np.linalg.inv(self._inner.information)[np.ix_(~linear, ~linear)]
        peak = Peak(self._inner.values[~linear], self._inner.residuals, np.linalg.inv(covariance))
        return sample(of_biases, space.part(~linear), peak, wanted, rng)

    def _with_amplitudes(self, others: Array, linear: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Complete points, with amplitudes drawn from their Gaussian given the rest, and its log density."""
        posterior, space = self._posterior, self._posterior.polynomial.part(linear)
        points = np.zeros((len(others), len(linear)))
        points[:, ~linear] = others
        bare = posterior.residuals(self._terms, points)
        design = posterior.amplitude_slopes(self._terms, points, linear)
        information = design @ design.mT + space.floor
        pull = np.vecdot(design, bare[:, None]) + space.mean * space.precision**2
        centre = np.clip(np.linalg.solve(information, pull[..., None])[..., 0], space.low, space.high)
        root, normals = np.linalg.cholesky(information), rng.standard_normal(centre.shape)
        points[:, linear] = centre + np.linalg.solve(root.mT, normals[..., None])[..., 0]
        return points, np.log(np.einsum("kii->ki", root)).sum(1) - np.vecdot(normals, normals) / 2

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

    def _follow(self, late: Array) -> None:
        """Move to this cosmology's peak, from which later searches start."""
        self._terms = self._posterior.terms(late)
        self._inner = self._posterior.peak(self._terms, self._start)
        self._start = self._inner.values * self._posterior.clustering(self._terms)
