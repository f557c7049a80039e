"""The Gaussian likelihood of bandpowers."""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from isw._base.arguments import numbers, one_of, real_number
from isw._base.errors import InputError
from isw._base.types import Array, FilePath
from isw.inference.fields import galaxy_mean, mean_redshift
from isw.inference.model import BandModel, Terms
from isw.inference.parameters import (
    COSMOLOGICAL,
    Prior,
    PriorLike,
    canonical_names,
    is_late_time,
    kind_of,
    prior_of,
    valid_range,
)
from isw.inference.posterior import Posterior, added_noise
from isw.spectra.results import Bandpowers, check_covariance
from isw.spectra.sacc_files import read_bandpowers
from isw.theory.cosmology import Cosmology, CosmologyLike, as_cosmology
from isw.theory.curves import HIGHEST_REDSHIFT, CurveLike
from isw.theory.predictions import PHYSICS
from isw.theory.spectra import Spectra
from isw.theory.tracers import Galaxies

NOISE_DOUBT = 0.1
"""A stated shot noise is trusted to this share of itself, since real counts are not quite Poisson."""
MOST_REDSHIFT_BINS = 20
STEP = 0.002
"""Of a late-time parameter, in finite differences."""


class Likelihood:
    """The likelihood of bandpowers, as a function of the ISW amplitude and of late-time cosmology.

    Call it with a mapping of parameters to get log L. Those left out stay at the fiducial cosmology's values,
    but each tracer's bias and shot noise are marginalised.

    Parameters
    ----------
    bandpowers : Bandpowers or path
        A path is that of a SACC file. Bands marked as having excess power are left out.
    priors : mapping, optional
        For parameters that a call leaves out, such as ``{"bias_north": (1, 3), "noise_north": 0}``. Each is
        a `Prior`, ``(low, high)``, None for the default, or a number at which to fix it.
    cosmology
        The fiducial cosmology: anything that `as_cosmology` takes.
    physics : {"full", "paper"}
        As for `joint_spectra`.
    kmax : float or None
        Bands of galaxies with galaxies or lensing are left out above l = kmax × the galaxies' distance,
        where a linear bias fails. In 1 / Mpc. None keeps them all.
    redshift_bins : sequence of float, optional
        Redshifts at which to split the ISW effect. Its parts have the amplitudes ``A_0``, ``A_1`` and so on.
    bias : mapping, optional
        b(z) by tracer name, in the forms that `Galaxies` takes, in place of what the bandpowers state.
        Its shape is kept and its amplitude is fitted.

    Attributes
    ----------
    bandpowers : Bandpowers
        The bands that are used.
    fiducial : dict
        Every parameter that can be given, with its value in the fiducial model.
    priors : dict
        The `Prior` of each parameter that is marginalised.
    fixed : dict
        The values of those that `priors` fixes, or that no band could measure.
    assumptions : tuple of str

    Examples
    --------
    >>> isw.Likelihood("bandpowers.fits")({"A": 1})  # doctest: +SKIP
    """

    def __init__(
        self,
        bandpowers: Bandpowers | FilePath,
        *,
        priors: Mapping[str, PriorLike] | None = None,
        cosmology: CosmologyLike = "planck18",
        physics: str = "full",
        kmax: float | None = 0.2,
        redshift_bins: ArrayLike | None = None,
        bias: Mapping[str, float | CurveLike] | None = None,
    ) -> None:
        self.cosmology, self.physics = as_cosmology(cosmology), one_of("physics", physics, PHYSICS)
        self.all_bandpowers = _checked(bandpowers, bias or {})
        self.used, notes = _usable(self.all_bandpowers, self.cosmology, kmax)
        self.bandpowers = self.all_bandpowers.select(self.used)
        check_covariance(self.bandpowers.covariance, "the bandpowers")
        self._edges = _redshift_edges(redshift_bins)
        self.redshift_bins = len(self._edges) - 1
        self._models: dict[frozenset[str], BandModel] = {}
        self._posteriors: dict[frozenset[str], tuple[Posterior, Array, float]] = {}

        own, defaults = _tracer_parameters(self.bandpowers, self.redshift_bins)
        self.fiducial = self._model(()).late_time.fiducial | own
        if not isinstance(priors, Mapping | None):
            raise InputError(f"priors is a {type(priors).__name__}; give a mapping from names to priors")
        chosen = self.resolved(priors or {})
        self._scaled = {name for name in defaults if kind_of(name) == "bias"}
        self._scaled -= {name for name, given in (priors or {}).items() if given is not None}
        self.priors = {name: each for name, each in (defaults | chosen).items() if isinstance(each, Prior)}
        self.fixed = {name: each for name, each in (defaults | chosen).items() if not isinstance(each, Prior)}
        for name, value in defaults.items():
            if kind_of(name) == "bias" and name not in chosen and not isinstance(value, Prior):
                notes.append(
                    f"No usable band measures {name}, so it is held at {value:.3g}. A scales as 1 / b."
                )
        self.assumptions = (*self.all_bandpowers.assumptions, *notes)

    def __repr__(self) -> str:
        return f"Likelihood(bands={len(self.bandpowers.values)}, marginalised={list(self.priors)})"

    def __call__(
        self,
        parameters: Mapping[str, float] | None = None,
        /,
        *,
        theory: Spectra | CosmologyLike | None = None,
        **named: float,
    ) -> float:
        """log L, up to a constant. It is -χ² / 2 if nothing is marginalised.

        Parameters
        ----------
        parameters : mapping
            Values by name. They may also be given as keywords.
        theory : Spectra or cosmology, optional
            In place of the fast theory: anything that `as_cosmology` takes, or the joint spectra of all
            tracers but the temperature, in their order and at their stated biases (or 1).

        Returns
        -------
        float
            Minus infinity outside the range of the theory, or where w0 + wa ≥ 0.
        """
        values = self._values(parameters, named)
        late = self.fiducial | self.fixed | values
        inside = all(valid_range(name)[0] <= value <= valid_range(name)[1] for name, value in values.items())
        if not inside or late["w0"] + late["wa"] >= 0:
            return -math.inf
        posterior, start, reference = self._marginaliser(values)
        terms = self._terms(posterior, theory)
        peak = posterior.peak(terms, start)
        # Laplace's approximation. `fit` integrates exactly.
        log_width = (reference - np.linalg.slogdet(peak.information)[1]) / 2
        return float(-peak.chi2 / 2 + log_width + posterior.log_volume(terms))

    def model(
        self, parameters: Mapping[str, float] | None = None, *, theory: Spectra | CosmologyLike | None = None
    ) -> Array:
        """The theory's value for each band of `bandpowers`. What is left out has its fiducial value."""
        values = self._values(parameters, {})
        model, held = self._model([*values, *self.fixed]), self._held(values)
        late = {name: value for name, value in held.items() if is_late_time(name)}
        terms = model.terms(late) if theory is None else _outside_terms(model, late, theory)
        noise = added_noise(self.bandpowers, {name: held[name] for name in held if kind_of(name) == "noise"})
        return model.predicted(terms, np.array([held[name] for name in model.names])) + noise

    def fisher(self, names: Sequence[str], at: Mapping[str, float] | None = None) -> Array:
        """The Fisher matrix of `names`, with all that has a prior marginalised.

        Parameters
        ----------
        names : sequence of str
            Gaussian priors on them are included, and limits are not.
        at : mapping, optional
            Where to take it. Parameters left out have their fiducial values.

        Returns
        -------
        ndarray, shape (len(names), len(names))
        """
        wanted = list(canonical_names([names] if isinstance(names, str) else names, self.fiducial).values())
        every = wanted + [name for name in self.priors if name not in wanted]
        values = self._values(at, {})
        centre = {
            name: self._held(values).get(name, self._fiducial_of(name, values)) for name in every
        } | values
        steps = [STEP * (1e-6 if kind_of(name) == "noise" else 1) for name in every]
        slopes = np.array(
            [
                (
                    self.model(centre | {name: centre[name] + step})
                    - self.model(centre | {name: centre[name] - step})
                )
                / (2 * step)
                for name, step in zip(every, steps, strict=True)
            ]
        )
        information = slopes @ np.linalg.solve(self.bandpowers.covariance, slopes.T)
        information += np.diag([(self.priors.get(name, Prior()).error or np.inf) ** -2 for name in every])
        scale = np.sqrt(np.diag(information)).clip(1e-150)
        (own, mixed), (_, rest) = (
            np.hsplit(half, [len(wanted)])
            for half in np.vsplit(information / np.outer(scale, scale), [len(wanted)])
        )
        return (own - mixed @ np.linalg.pinv(rest, hermitian=True) @ mixed.T) * np.outer(
            *[scale[: len(wanted)]] * 2
        )

    def resolved(self, priors: Mapping[str, PriorLike]) -> dict[str, Prior | float]:
        """The user's priors, checked, under this package's names."""
        names = canonical_names(priors, self.fiducial)
        return {name: prior_of(name, priors[spelling]) for spelling, name in names.items()}

    def posterior(self, priors: Mapping[str, Prior], fixed: Mapping[str, float]) -> Posterior:
        """With these parameters free and these fixed, besides the likelihood's own."""
        free = {name: prior for name, prior in (self.priors | dict(priors)).items() if name not in fixed}
        held = {name: value for name, value in self._held(fixed).items() if name not in free}
        for name, value in held.items():
            if math.isnan(value):
                raise InputError(
                    f"no usable band measures {name}, and the bandpowers state none; "
                    "give it a value or a prior, or include the tracer's auto spectrum"
                )
        scaled = self._scaled - {name for name, prior in priors.items() if prior != self.priors.get(name)}
        return Posterior(self.bandpowers, self._model([*free, *fixed, *self.fixed]), free, held, scaled)

    def _values(self, parameters: Mapping[str, float] | None, named: Mapping[str, float]) -> dict[str, float]:
        if not isinstance(parameters, Mapping | None):
            raise InputError(
                f"parameters is a {type(parameters).__name__}; give a mapping such as {{'A': 1}}"
            )
        given = {**(parameters or {}), **named}
        return {
            name: real_number(name, given[each])
            for each, name in canonical_names(given, self.fiducial).items()
        }

    def _held(self, values: Mapping[str, float]) -> dict[str, float]:
        """A value for all but the late-time parameters that are not given. A_0 and the like follow A."""
        given = self.fixed | dict(values)
        held = {name: value for name, value in self.fiducial.items() if not is_late_time(name)}
        return held | {name: given.get("A", 1.0) for name in held if kind_of(name) == "A"} | given

    def _fiducial_of(self, name: str, values: Mapping[str, float]) -> float:
        """σ8 follows the other parameters unless it is given."""
        if name != "sigma8":
            return self.fiducial[name]
        late_time = self._model(()).late_time
        given = {each: value for each, value in (self.fixed | dict(values)).items() if each in COSMOLOGICAL}
        return 1 / late_time.universe(given | {"sigma8": 1.0}).amplitude

    def _model(self, names: Collection[str]) -> BandModel:
        varied = frozenset(name for name in names if kind_of(name) in ("A", "magnification") and name != "A")
        if varied not in self._models:
            self._models[varied] = BandModel(
                self.bandpowers, self.cosmology, self.physics, self._edges, varied
            )
        return self._models[varied]

    def _marginaliser(self, values: Mapping[str, float]) -> tuple[Posterior, Array, float]:
        """The posterior of all that `values` leaves free, and its peak and width in the fiducial model."""
        if (given := frozenset(values)) not in self._posteriors:
            posterior = self.posterior({}, {name: self.fiducial[name] for name in values})
            if posterior.late.names:
                raise InputError(
                    f"{posterior.late.names[0]} can be marginalised only by isw.fit; give its value"
                )
            start = np.array([self.fiducial[name] for name in posterior.polynomial.names])
            peak = posterior.peak(posterior.model.terms({}), start)
            self._posteriors[given] = posterior, peak.values, np.linalg.slogdet(peak.information)[1]
        posterior, start, reference = self._posteriors[given]
        held = {name: value for name, value in self._held(values).items() if name not in posterior.names}
        return posterior.at(held), start, reference

    def _terms(self, posterior: Posterior, theory: Spectra | CosmologyLike | None) -> Terms:
        if theory is None:
            return posterior.terms(np.empty(0))
        return _outside_terms(posterior.model, posterior.fixed_late, theory)


def _outside_terms(model: BandModel, late: Collection[str], theory: Spectra | CosmologyLike) -> Terms:
    if late:
        raise InputError(f"{', '.join(late)} cannot be given with theory=, which sets the cosmology and n(z)")
    return model.outside_terms(theory if isinstance(theory, Spectra) else as_cosmology(theory))


def _checked(given: Bandpowers | FilePath, biases: Mapping[str, float | CurveLike]) -> Bandpowers:
    if not isinstance(given, Bandpowers | str | os.PathLike):
        raise InputError(
            f"bandpowers is a {type(given).__name__}; give isw.Bandpowers or the path of a SACC file"
        )
    bandpowers = given if isinstance(given, Bandpowers) else read_bandpowers(given)
    samples = {tracer.name: tracer for tracer in bandpowers.tracers if tracer.kind == "galaxies"}
    for name, tracer in samples.items():
        if tracer.nz is None:
            raise InputError(f"the tracer {name!r} has no n(z), so it has no theory; give it one")
    if not isinstance(biases, Mapping) or not biases.keys() <= samples.keys():
        raise InputError(f"bias must map names of galaxy samples to b(z); these are {', '.join(samples)}")
    if not np.isfinite(bandpowers.values).all():
        raise InputError("some bandpowers are not numbers; leave those bands out with Bandpowers.select")
    for name, bias in biases.items():
        samples[name] = replace(samples[name], bias=Galaxies(samples[name].nz, bias=bias).bias)  # type: ignore[arg-type]
    return replace(bandpowers, tracers=tuple(samples.get(each.name, each) for each in bandpowers.tracers))


def _usable(bandpowers: Bandpowers, cosmology: Cosmology, kmax: float | None) -> tuple[Array, list[str]]:
    limit = math.inf if kmax in (None, math.inf) else real_number("kmax", kmax, least=1e-4)
    depths = np.array([mean_redshift(tracer.nz) for tracer in bandpowers.tracers])
    is_galaxies, is_cmb = (
        np.array([tracer.kind == kind for tracer in bandpowers.tracers])
        for kind in ("galaxies", "temperature")
    )
    highest = np.where(is_galaxies, limit * np.interp(depths, cosmology.z, cosmology.distance), math.inf)
    excess = bandpowers.excess.astype(bool)
    small = (bandpowers.ell > highest[bandpowers.pairs].min(1)) & ~is_cmb[bandpowers.pairs].any(1) & ~excess
    used = ~(excess | small | is_cmb[bandpowers.pairs].all(1))
    if not used.any():
        raise InputError("no band is left to fit: all have excess power or lie beyond kmax")
    notes = [f"{excess.sum()} bands with excess power are left out."] if excess.any() else []
    return used, notes + [f"{small.sum()} bands beyond k = {limit:g} / Mpc are left out."] * bool(small.any())


def _redshift_edges(given: ArrayLike | None) -> Array:
    """0 and the highest redshift are edges whether or not they are given."""
    inner = np.zeros(0) if given is None else np.atleast_1d(numbers("redshift_bins", given))
    if (
        inner.ndim > 1
        or len(inner) > MOST_REDSHIFT_BINS
        or not (np.diff(inner) > 0).all()
        or not (inner >= 0).all()
    ):
        raise InputError(
            f"redshift_bins must be at most {MOST_REDSHIFT_BINS} rising redshifts, such as [0.5, 1]"
        )
    return np.r_[0.0, inner[(inner > 0) & (inner < HIGHEST_REDSHIFT)], HIGHEST_REDSHIFT]


def _tracer_parameters(
    bandpowers: Bandpowers, bins: int
) -> tuple[dict[str, float], dict[str, Prior | float]]:
    """The fiducial values of the amplitudes and nuisance parameters, and the nuisances' default priors."""
    is_cmb = np.array([tracer.kind == "temperature" for tracer in bandpowers.tracers])
    with_cmb = is_cmb[bandpowers.pairs].any(1)
    fiducial: dict[str, float] = {}
    defaults: dict[str, Prior | float] = {}
    if with_cmb.any():
        fiducial = {"A": 1.0} | {f"A_{index}": 1.0 for index in range(bins) if bins > 1}
    for place, tracer in enumerate(bandpowers.tracers):
        involved, name = (bandpowers.pairs == place).any(1), tracer.name
        own = (bandpowers.pairs == place).all(1)
        if is_cmb[place] or not involved.any():
            continue
        if (involved & with_cmb).any() and bins == 1:
            fiducial[f"A_{name}"] = 1.0
        if tracer.nz is not None:
            stated = galaxy_mean(tracer.bias, tracer.nz) if tracer.bias else math.nan
            slope = galaxy_mean(tracer.magnification, tracer.nz) if tracer.magnification else 0.4
            fiducial[f"bias_{name}"] = stated if tracer.bias else 1.0
            fiducial |= {f"magnification_{name}": slope, f"shift_{name}": 0.0}
            defaults[f"bias_{name}"] = prior_of("bias", None) if (involved & ~with_cmb).any() else stated
        if own.any():
            fiducial[f"noise_{name}"] = noise = tracer.noise or 0.0
            level = noise or abs(np.median(bandpowers.noise[own] / bandpowers.noise_shape[own]))
            if level:
                error = math.hypot(NOISE_DOUBT * level, tracer.noise_error or 0)
                defaults[f"noise_{name}"] = Prior(mean=noise, error=error)
            elif own.sum() > 1:
                defaults[f"noise_{name}"] = Prior()
    return fiducial, defaults
