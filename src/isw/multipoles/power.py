"""How low a multipole's power is (Slosar & Seljak 2004, Eq 6 to 13 and Tables 1 and 2).

Every power here is l(l + 1)/2π times the raw one: D for a sky's own, and C for the theory's.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from isw._base.arguments import real_number, whole_number
from isw._base.errors import InputError
from isw._base.types import Array
from isw.multipoles.posterior import Posterior

NARROW_PRIOR, WIDE_PRIOR = 2000.0, 10_000.0
"""Table 1's flat priors on C run from zero to these, in µK²."""
LOG_REACH = 30
"""The integrals over C run this many e-folds each way from the theory."""
CURVE_POINTS = 200


@dataclass(frozen=True, eq=False)
class LowPower:
    """The evidence that one multipole's power is low.

    Attributes
    ----------
    theory : float
        The C that it is compared with, in µK².
    frequentist : float
        The chance of a D as low, averaged over p(D) without its implied prior (Table 2).
    bayesian_narrow, bayesian_wide : float
        The chance that C exceeds `theory`, for flat priors up to 2,000 and 10,000 µK² (Table 1).
    grid, density : ndarray
        p(C) under the wide prior (Eq 12 and Figure 1).
    """

    ell: int
    theory: float
    frequentist: float
    bayesian_narrow: float
    bayesian_wide: float
    grid: Array
    density: Array


def band_power(modes: Array) -> Array:
    """D of one multipole, whose modes lie on the last axis (Eq 6 and 9)."""
    return np.einsum("...i,...i->...", modes, modes) * band_factor(modes.shape[-1] // 2) / modes.shape[-1]


def band_factor(ell: int) -> float:
    return ell * (ell + 1) / (2 * math.pi)


def implied_prior_weights(power: Array, ell: int) -> Array:
    """Weights, summing to 1, that turn a flat prior on the modes into a flat prior on D (Eq 7)."""
    weights = (power / power.min()) ** (0.5 - ell)
    return weights / weights.sum()


def low_power(measured: Posterior | float, ell: int = 2, *, theory: float | None = None) -> LowPower:
    """p(C), and the probabilities of Slosar & Seljak's (2004) Tables 1 and 2, by quadrature.

    Removing the implied prior from p(D) and then applying Eq 12 gives L(C) = N(mean; 0, Σ + C).

    Parameters
    ----------
    measured : Posterior or float
        The posterior, or a value of D = l(l + 1)/2π × the mean square mode that is known exactly, in µK².
    ell : int
    theory : float, optional
        l(l + 1) C_l / 2π, in µK². The default is from the posterior's spectrum; the paper's is 1150 at l = 2.

    Returns
    -------
    LowPower

    Examples
    --------
    >>> import isw
    >>> round(isw.low_power(123, theory=1150).frequentist, 4)
    0.0092
    """
    ell = whole_number("ell", ell, least=2, most=1000)
    if isinstance(measured, Posterior):
        means, covariance = measured.mixture(ell)
        variances, axes = np.linalg.eigh(covariance * band_factor(ell))
        squares = (means @ axes) ** 2 * band_factor(ell)
        theory = measured.cl[ell] * band_factor(ell) if theory is None else theory
    elif theory is None:
        raise InputError("theory is needed with a single value of the power; give l(l + 1) C_l / 2π in µK²")
    else:
        variances = np.zeros(2 * ell + 1)
        squares = np.full((1, 2 * ell + 1), real_number("measured", measured, least=1e-6))
    theory = real_number("theory", theory, least=1e-3, most=1e9)

    nodes, weights = _quadrature(theory, ell)
    grid = (np.arange(CURVE_POINTS) + 0.5) ** 2 * (WIDE_PRIOR / CURVE_POINTS**2)
    log_likelihood, log_mean_power = _likelihood(np.concatenate([nodes, grid]), squares, variances)
    log_likelihood -= log_likelihood[np.concatenate([nodes, grid]) < WIDE_PRIOR].max()
    log_mass = log_likelihood[: nodes.size] + np.log(weights)

    def fraction_above(log_terms: Array, limit: float) -> float:
        within = nodes < limit
        terms = np.exp(log_terms[within] - log_terms[within].max())
        return float(terms[nodes[within] > theory].sum() / terms.sum())

    # The chance of a lower D, times the weight of Eq 7, is itself an integral over C above the theory.
    frequentist = fraction_above(log_mass + log_mean_power[: nodes.size] - np.log(nodes), math.inf)
    density = np.exp(log_likelihood[nodes.size :]) / np.exp(log_mass[nodes < WIDE_PRIOR]).sum()
    narrow, wide = fraction_above(log_mass, NARROW_PRIOR), fraction_above(log_mass, WIDE_PRIOR)
    return LowPower(ell, theory, frequentist, narrow, wide, grid, density)


def _likelihood(spectra: Array, squares: Array, variances: Array) -> tuple[Array, Array]:
    """At each C: log L, and the log of the mean D given C.

    The rows of `squares` are a mixture's squared means, along the axes whose `variances` are given.
    """
    inverse = 1 / (variances[:, None] + spectra)
    exponents = -0.5 * squares @ inverse
    peak = exponents.max(axis=0)
    shares, shrink = np.exp(exponents - peak), spectra * inverse
    total = shares.sum(axis=0)
    mean_power = ((squares.T @ shares / total * shrink + variances[:, None]) * shrink).mean(axis=0)
    return peak + np.log(total) + 0.5 * np.log(inverse).sum(axis=0), np.log(mean_power)


def _quadrature(theory: float, ell: int) -> tuple[Array, Array]:
    """Gauss–Legendre panels in log C that break at the theory and at each prior's limit."""
    centre = math.log(theory)
    breaks = sorted(
        {centre - LOG_REACH, centre, math.log(NARROW_PRIOR), math.log(WIDE_PRIOR), centre + LOG_REACH}
    )
    # The likelihood's peak is about 1/√l wide.
    runs = (
        np.linspace(a, b, math.ceil((b - a) * math.sqrt(ell)), False) for a, b in itertools.pairwise(breaks)
    )
    edges = np.concatenate([*runs, breaks[-1:]])
    points, weights = np.polynomial.legendre.leggauss(8)
    half = np.diff(edges)[:, None] / 2
    nodes = np.exp(edges[:-1, None] + half * (1 + points))
    return nodes.ravel(), (nodes * half * weights).ravel()
