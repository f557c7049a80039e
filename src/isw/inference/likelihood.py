"""The Gaussian likelihood of bandpowers."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from isw._base.arguments import one_of, real_number
from isw._base.errors import InputError
from isw._base.types import Array, FilePath
from isw.inference.model import BandModel
from isw.inference.parameters import (
    COSMOLOGICAL,
    Prior,
    PriorLike,
    canonical_names,
    free_and_fixed,
    is_late_time,
    kind_of,
    prior_of,
    valid_range,
)
from isw.inference.posterior import ParameterPosterior, added_noise
from isw.inference.search import STEP, Search
from isw.inference.selection import (
    checked_bandpowers,
    redshift_edges,
    tracer_parameters,
    unmarked_excess,
    usable_bands,
)
from isw.spectra.results import Bandpowers, check_covariance
from isw.theory.cosmology import CosmologyLike, as_cosmology
from isw.theory.curves import CurveLike
from isw.theory.predictions import PHYSICS
from isw.theory.spectra import Spectra


class Likelihood:
    """The likelihood of bandpowers, as a function of the ISW amplitude and of late-time cosmology.

    Call it with a mapping of parameters to get log L. Those left out stay at the fiducial cosmology's values,
    but each tracer's bias and shot noise, and all else that has a prior, are marginalised. That takes
    Laplace's approximation here, and is exact in `fit`.

    Parameters
    ----------
    bandpowers : Bandpowers or path
        A path is that of a SACC file. Bands with excess power are left out, whether or not they are marked.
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
    >>> import isw
    >>> survey = isw.survey_preset("euclid")
    >>> sky = isw.simulate(survey, 8, rng=1)
    >>> likelihood = isw.Likelihood(isw.bandpowers(sky.cmb, isw.Tracer(sky.galaxies, nz=survey.nz)))
    >>> likelihood({"A": 1, "w0": -1}) > likelihood({"A": 5, "w0": -1})
    True
    """

    priors: dict[str, Prior]
    fixed: dict[str, float]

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
        self.all_bandpowers = checked_bandpowers(bandpowers, bias or {})
        self._edges = redshift_edges(redshift_bins)
        self.redshift_bins = len(self._edges) - 1
        used, notes = usable_bands(self.all_bandpowers, self.cosmology, kmax)
        check_covariance(self.all_bandpowers.select(used).covariance, "the bandpowers")
        self._use(used)
        while (excess := unmarked_excess(self.bandpowers, self._best_bands())).any() and not excess.all():
            spectra = [
                " × ".join(pair) for pair, rows in self.bandpowers.spectra.items() if excess[rows].any()
            ]
            notes.append(f"Bands of {', '.join(spectra)} left out for their excess power: {excess.sum()}.")
            used[used] = ~excess
            self._use(used)

        defaults = self.priors | self.fixed
        if not isinstance(priors, Mapping | None):
            raise InputError(f"priors is a {type(priors).__name__}; give a mapping from names to priors")
        chosen = self.resolved(priors or {})
        self.priors, self.fixed = free_and_fixed(defaults | chosen)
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
        posterior, start, reference = self._marginaliser(frozenset(values))
        held = {name: value for name, value in self._held(values).items() if name not in posterior.names}
        outside = None if theory is None else posterior.model.outside_terms(theory)
        return Search(posterior.at(held, outside), start).log_evidence() - reference

    def model(
        self, parameters: Mapping[str, float] | None = None, *, theory: Spectra | CosmologyLike | None = None
    ) -> Array:
        """The theory's value for each band of `bandpowers`. What is left out has its fiducial value."""
        values = self._values(parameters, {})
        model, held = self._model([*values, *self.fixed]), self._held(values)
        late = {name: value for name, value in held.items() if is_late_time(name)}
        _check_known(held)
        terms = model.terms(late, None if theory is None else model.outside_terms(theory))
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
        """The user's priors, checked, under this package's names. None keeps a prior that is already set."""
        names = canonical_names(priors, self.fiducial)
        return {
            name: self.priors[name]
            if priors[each] is None and name in self.priors
            else prior_of(name, priors[each])
            for each, name in names.items()
        }

    def posterior(self, priors: Mapping[str, Prior], fixed: Mapping[str, float]) -> ParameterPosterior:
        """With these parameters free and these fixed, besides the likelihood's own."""
        free = {name: prior for name, prior in (self.priors | dict(priors)).items() if name not in fixed}
        held = {name: value for name, value in self._held(fixed).items() if name not in free}
        _check_known(held)
        scaled = [
            name for name, prior in free.items() if kind_of(name) == "bias" and prior == prior_of(name, None)
        ]
        return ParameterPosterior(
            self.bandpowers, self._model([*free, *fixed, *self.fixed]), free, held, scaled
        )

    def _use(self, used: Array) -> None:
        """Take these bands, with the default priors of their nuisance parameters."""
        self.used, self.bandpowers = used, self.all_bandpowers.select(used)
        self._models: dict[frozenset[str], BandModel] = {}
        self._posteriors: dict[frozenset[str], tuple[ParameterPosterior, dict[str, float], float]] = {}
        own, defaults = tracer_parameters(self.bandpowers, self.redshift_bins)
        self.fiducial = self._model(()).late_time.fiducial | own
        self.priors, self.fixed = free_and_fixed(defaults)

    def _best_bands(self) -> Array:
        """The fiducial model at the nuisance parameters that fit best."""
        held = {
            name: value
            for name, value in self.fiducial.items()
            if name not in self.priors and not is_late_time(name)
        }
        search = Search(
            ParameterPosterior(self.bandpowers, self._model(()), self.priors, held, ()), self.fiducial
        )
        return self.model(dict.fromkeys(self.fixed, 1.0) | search.values(search.best()))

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

    def _marginaliser(self, given: frozenset[str]) -> tuple[ParameterPosterior, dict[str, float], float]:
        """The posterior of all that is not given, with its peak and log width in the fiducial model."""
        if given not in self._posteriors:
            posterior = self.posterior({}, {name: self.fiducial[name] for name in given})
            search = Search(posterior, self.fiducial)
            peak = search.best()
            self._posteriors[given] = posterior, search.values(peak), search.log_evidence() + peak.chi2 / 2
        return self._posteriors[given]


def _check_known(values: Mapping[str, float]) -> None:
    for name in (name for name, value in values.items() if math.isnan(value)):
        raise InputError(
            f"no usable band measures {name}, and the bandpowers state none; "
            "give it a value or a prior, or include the tracer's auto spectrum"
        )
