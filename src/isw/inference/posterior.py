"""χ² and priors over one choice of free parameters, and the integral over those that cost no projection.

Parameters are of three kinds. The late-time ones need a new projection. Amplitudes, biases and magnifications
are coefficients of a polynomial, and their peak takes a few Gauss-Newton steps. Shot noises are linear, and
are integrated out exactly, once for all.
"""

import copy
import itertools
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, Self

import numpy as np

from isw._base.types import Array
from isw.inference.model import BandModel, Terms
from isw.inference.parameters import Prior, is_late_time, kind_of
from isw.spectra.results import Bandpowers

_MOST_STEPS = 60


class Peak(NamedTuple):
    """A minimum of χ², where its curvature is twice `information`."""

    values: Array
    residuals: Array
    information: Array

    @property
    def chi2(self) -> float:
        return float(self.residuals @ self.residuals)


class Space:
    """Some parameters in a fixed order, with their priors as arrays."""

    def __init__(self, priors: Mapping[str, Prior]) -> None:
        self.names = tuple(priors)
        self.low, self.high = np.reshape([prior.limits for prior in priors.values()], (-1, 2)).T
        self.mean = np.array([prior.mean or 0.0 for prior in priors.values()])
        self.precision = np.array([1 / (prior.error or np.inf) for prior in priors.values()])
        # The width of a flat prior keeps a direction that the data leave free from running away.
        self.floor = np.diag(self.precision**2 + 12 / (self.high - self.low) ** 2)
        self._priors = priors

    def part(self, chosen: Array) -> "Space":
        return Space(dict(itertools.compress(self._priors.items(), chosen)))

    def holds(self, values: Array) -> Array:
        return ((values >= self.low) & (values <= self.high)).all(-1)

    def pulls(self, values: Array) -> Array:
        return (self.mean - values) * self.precision

    def peak(
        self,
        residuals: Callable[[Array], Array],
        slopes: Callable[[Array], Array],
        start: Array,
        tolerance: float,
    ) -> Peak:
        """Gauss-Newton within the limits. `slopes` are those of the model, so they lower the residuals.

        A general optimiser's overhead is several times the cost of these steps, which each sample repeats.
        """
        values = np.clip(start, self.low, self.high)
        left = np.append(residuals(values), self.pulls(values))
        for _ in range(_MOST_STEPS):
            jacobian = slopes(values)
            information = jacobian.T @ jacobian + self.floor
            pull = left[: len(jacobian)] @ jacobian + left[len(jacobian) :] * self.precision
            free = np.where(pull < 0, values > self.low, values < self.high)
            step = np.zeros(len(values))
            step[free] = np.linalg.solve(information[free][:, free], pull[free])
            while step @ pull > tolerance:
                trial = np.clip(values + step, self.low, self.high)
                if (moved := np.append(residuals(trial), self.pulls(trial))) @ moved < left @ left:
                    values, left = trial, moved
                    break
                step /= 3
            else:
                break
        return Peak(values, left, information)


class ParameterPosterior:
    """The parameters with `priors` are free, and the others have the values in `fixed`.

    A bias in `scaled` has a prior that is flat in the clustering that it gives, and not in the bias itself.
    Otherwise each tracer would favour cosmologies with less growth, merely for leaving its bias more room.
    """

    def __init__(
        self,
        bandpowers: Bandpowers,
        model: BandModel,
        priors: Mapping[str, Prior],
        fixed: Mapping[str, float],
        scaled: Collection[str],
    ) -> None:
        self.model = model
        self.late = Space({name: prior for name, prior in priors.items() if is_late_time(name)})
        self.polynomial = Space({name: priors[name] for name in model.names if name in priors})
        self.noises = Space({name: prior for name, prior in priors.items() if kind_of(name) == "noise"})
        self.names = (*self.late.names, *self.polynomial.names, *self.noises.names)
        self._free = np.array([model.names.index(name) for name in self.polynomial.names], int)
        self._scaled = np.array([name in scaled for name in self.polynomial.names], bool)
        self._bandpowers = bandpowers
        self._outside: Terms | None = None

        whiten = np.linalg.inv(np.linalg.cholesky(bandpowers.covariance / np.outer(*[bandpowers.errors] * 2)))
        whiten /= bandpowers.errors
        shapes = whiten @ noise_shapes(bandpowers, self.noises.names).T
        scale = np.sqrt(np.sum(shapes**2, axis=0) + self.noises.precision**2)
        shapes, precision = shapes / scale, self.noises.precision / scale
        inverse = np.linalg.inv(shapes.T @ shapes + np.diag(precision**2))
        fitted = inverse @ shapes.T @ whiten
        self._to_noise, self._noise_root = (
            fitted / scale[:, None],
            np.linalg.cholesky(inverse) / scale[:, None],
        )
        # What is left of a residual once the noises fit it, and their distance from their priors.
        self._whiten = np.vstack([whiten - shapes @ fitted, (precision[:, None] * fitted)[precision > 0]])
        self._hold(fixed)

    def at(self, fixed: Mapping[str, float], outside: Terms | None) -> Self:
        """The same with other values for the parameters that are not free, and perhaps an outside theory."""
        moved = copy.copy(self)
        moved._hold(fixed)
        moved._outside = outside
        return moved

    def _hold(self, fixed: Mapping[str, float]) -> None:
        self.fixed_late = {name: value for name, value in fixed.items() if is_late_time(name)}
        self._held = np.array([fixed.get(name, np.nan) for name in self.model.names])
        noises = {name: value for name, value in fixed.items() if kind_of(name) == "noise"}
        noises |= dict(zip(self.noises.names, self.noises.mean, strict=True))
        self._data = self._bandpowers.values - added_noise(self._bandpowers, noises)

    def allows(self, late: Array) -> bool:
        values = (
            self.model.late_time.fiducial | self.fixed_late | dict(zip(self.late.names, late, strict=True))
        )
        return bool(self.late.holds(late)) and values["w0"] + values["wa"] < 0

    def terms(self, late: Array) -> Terms:
        return self.model.terms(
            self.fixed_late | dict(zip(self.late.names, late, strict=True)), self._outside
        )

    def difference(self, terms: Terms, values: Array) -> Array:
        """The data less the model, with the free noises at their priors' means."""
        return self._data - self.model.predicted(terms, self._complete(values))

    def residuals(self, terms: Terms, values: Array) -> Array:
        return self.difference(terms, values) @ self._whiten.T

    def slopes(self, terms: Terms, values: Array) -> Array:
        return self._whiten @ self.model.slopes(terms, self._complete(values))[:, self._free]

    def amplitude_slopes(self, terms: Terms, values: Array, chosen: Array) -> Array:
        return self.model.amplitude_slopes(terms, self._complete(values), self._free[chosen], self._whiten)

    def peak(self, terms: Terms, start: Array, tolerance: float = 1e-9) -> Peak:
        """Over the polynomial parameters, from where they would be in the fiducial cosmology."""
        return self.polynomial.peak(
            lambda values: self.residuals(terms, values),
            lambda values: self.slopes(terms, values),
            start / self.clustering(terms),
            tolerance,
        )

    def clustering(self, terms: Terms) -> Array:
        return terms.clustering[self._free]

    def log_volume(self, terms: Terms) -> float:
        return float(np.log(self.clustering(terms)[self._scaled]).sum())

    def chi2(self, terms: Terms, values: Array) -> Array:
        """With the Gaussian priors, and infinite outside the limits."""
        residuals, pulls = self.residuals(terms, values), self.polynomial.pulls(values)
        chi2 = np.vecdot(residuals, residuals) + np.vecdot(pulls, pulls)
        return np.where(self.polynomial.holds(values), chi2, np.inf)

    def noise(self, terms: Terms, values: Array, normals: Array) -> Array:
        """The free noises, at this many standard deviations from their best values."""
        return (
            self.noises.mean
            + self.difference(terms, values) @ self._to_noise.T
            + normals @ self._noise_root.T
        )

    def _complete(self, values: Array) -> Array:
        complete = np.empty((*values.shape[:-1], len(self._held)))
        complete[...] = self._held
        complete[..., self._free] = values
        return complete


def noise_shapes(bandpowers: Bandpowers, names: Collection[str]) -> Array:
    """What one steradian of each of these white noises adds to the bands."""
    places = np.array([bandpowers.names.index(name.removeprefix("noise_")) for name in names], int)
    return (bandpowers.pairs == places[:, None, None]).all(-1) * bandpowers.noise_shape


def added_noise(bandpowers: Bandpowers, noises: Mapping[str, float]) -> Array:
    """What these noises add to bands from which each tracer's stated noise has been subtracted."""
    stated = {f"noise_{tracer.name}": tracer.noise or 0.0 for tracer in bandpowers.tracers}
    return np.array([value - stated[name] for name, value in noises.items()]) @ noise_shapes(
        bandpowers, noises
    )
