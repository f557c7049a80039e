"""What a fit found."""

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from isw._base.results import Result
from isw._base.types import Array, FilePath
from isw.inference.parameters import Prior, latex
from isw.inference.sampling import Convergence
from isw.stats.chains import write_getdist


@dataclass(frozen=True, eq=False)
class FittedSpectrum:
    """One pair's bands beside the best fit. `model` is for the bands that were `used` alone."""

    names: tuple[str, ...]
    with_temperature: bool
    ell: Array
    values: Array
    errors: Array
    used: Array
    model: Array


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """The posterior of some parameters, given bandpowers.

    The dictionaries have an entry for each of `parameters`, and then for each nuisance parameter.

    Attributes
    ----------
    parameters : tuple of str
        Those that were asked for.
    mean, error : dict of float
        The posterior's mean and standard deviation.
    interval, interval95 : dict of (float, float)
        The central 68.3% and 95.4% of the posterior.
    best : dict of float
        The best fit, at which χ² is least.
    priors : dict of Prior
    prior_limited : dict of str
        The parameters of which a prior, and not the data, sets the "lower" limit, the "upper", or "both".
    chain : dict of ndarray
        Samples of equal weight.
    chain_chi2 : ndarray
        χ² of each sample, with its shot noises at their best values.
    chi2, degrees_of_freedom, pvalue
        The goodness of the best fit. χ² includes the Gaussian priors.
    delta_chi2 : float or None
        χ² of the best fit with no ISW effect, less `chi2`. None if no band has the temperature.
    significance : float or None
        √Δχ² with the sign of A, if A is the only amplitude that is fitted.
    convergence : Convergence
    spectra : tuple of FittedSpectrum
    seed : int
        As `rng`, it repeats the fit.
    assumptions, doubts : tuple of str
        The doubts are the checks that failed.
    """

    kind: ClassVar[str] = "fit"

    parameters: tuple[str, ...]
    mean: dict[str, float]
    error: dict[str, float]
    interval: dict[str, tuple[float, float]]
    interval95: dict[str, tuple[float, float]]
    best: dict[str, float]
    priors: dict[str, Prior]
    prior_limited: dict[str, str]
    chain: dict[str, Array]
    chain_chi2: Array
    chi2: float
    degrees_of_freedom: int
    pvalue: float | None
    delta_chi2: float | None
    significance: float | None
    convergence: Convergence
    spectra: tuple[FittedSpectrum, ...]
    seed: int
    assumptions: tuple[str, ...]
    doubts: tuple[str, ...] = ()

    __eq__ = Result.__eq__

    def __repr__(self) -> str:
        shown = (
            f"{name}={self.mean[name]:.3g} ± {self.error[name]:.2g}" for name in self.parameters or self.mean
        )
        return f"Fit({', '.join(shown)})"

    def save_getdist(self, root: FilePath) -> None:
        """Write the chain as ROOT.txt, ROOT.paramnames and ROOT.ranges, for ``getdist.loadMCSamples(root)``.

        Characters that GetDist does not allow in a name become underscores.
        """
        names: list[str] = []
        for name in self.chain:
            names.append(plain := re.sub(r"\W", "_", name, flags=re.ASCII))
            if plain in names[:-1]:
                names[-1] += f"_{len(names)}"
        columns = [np.ones(len(self.chain_chi2)), self.chain_chi2 / 2, *self.chain.values()]
        limits = {name: self.priors[own].limits for name, own in zip(names, self.chain, strict=True)}
        labels = dict(zip(names, map(latex, self.chain), strict=True))
        write_getdist(root, [np.column_stack(columns)], limits, labels)
