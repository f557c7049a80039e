"""Bandpowers of several tracers, with all that a likelihood needs of them."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from isw._base.arguments import numbers
from isw._base.errors import InputError
from isw._base.results import Result
from isw._base.types import Array, FilePath
from isw.harmonics.modes import with_length
from isw.theory.curves import Curve

TracerKind = Literal["temperature", "galaxies", "lensing"]
REMEDY = "leave out repeated bands, or estimate it from more simulations than there are bands"
SINGULAR = 1e-12
"""A band is redundant if the others fix all but this share of its variance."""


@dataclass(frozen=True, eq=False)
class TracerRecord:
    """What is known of one map behind a set of bandpowers.

    Attributes
    ----------
    name : str
    kind : {"temperature", "galaxies", "lensing"}
        The CMB in µK, an overdensity, or the CMB's convergence κ.
    nz : Curve or None
        The galaxies' dN/dz, with unit area. A curve has the arrays ``z`` and ``values``.
    bias, magnification : Curve or None
        b(z) and the slope s(z), where they are known.
    bias_fitted : bool
        Whether the amplitude of `bias` came from the map itself, so that it is no prior knowledge.
    bias_prior : float or None
        The relative error of `bias`, where that was given as prior knowledge.
    rsd : bool or None
        Whether redshift-space distortions were asked for. None leaves that to the theory.
    noise, noise_error : float or None
        The white noise, in sr, that was subtracted from its auto spectrum, and how well it is known.
    """

    name: str
    kind: TracerKind
    nz: Curve | None = field(default=None, repr=False)
    bias: Curve | None = field(default=None, repr=False)
    magnification: Curve | None = field(default=None, repr=False)
    bias_fitted: bool = False
    rsd: bool | None = None
    noise: float | None = None
    noise_error: float | None = None
    bias_prior: float | None = None


@dataclass(frozen=True, eq=False)
class Bandpowers(Result):
    """Auto and cross spectra in bands of multipoles, with one joint covariance.

    The mean of ``values[i]`` is ``windows[i] @ cl``, where `cl` is the true spectrum of the tracers
    ``pairs[i]``: raw C_l from l = 0, with temperature in µK and with no beam, pixel window or noise.

    Attributes
    ----------
    tracers : tuple of TracerRecord
    pairs : ndarray of int, shape (bands, 2)
        Each band's two tracers, as places in `tracers`, the lower first.
    ell : ndarray, shape (bands,)
        Each band's typical multipole.
    values : ndarray, shape (bands,)
    covariance : ndarray, shape (bands, bands)
    windows : ndarray, shape (bands, multipoles)
    noise : ndarray, shape (bands,)
        The noise that is known to have been subtracted from `values`.
    noise_shape : ndarray, shape (bands,)
        What one more steradian of white noise, common to the band's two maps, would add to its value.
    excess : ndarray of bool, shape (bands,)
        True where the maps have power that no clustering explains. Leave those bands out of a fit.
    doubts : tuple of str
        Checks of the maps that failed without stopping the measurement.
    """

    kind: ClassVar[str] = "bandpowers"

    tracers: tuple[TracerRecord, ...]
    pairs: Array = field(repr=False)
    ell: Array = field(repr=False)
    values: Array = field(repr=False)
    covariance: Array = field(repr=False)
    windows: Array = field(repr=False)
    noise: Array = field(repr=False)
    noise_shape: Array = field(repr=False)
    excess: Array = field(repr=False)
    assumptions: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    @property
    def errors(self) -> Array:
        return np.sqrt(np.diag(self.covariance))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(tracer.name for tracer in self.tracers)

    @property
    def spectra(self) -> dict[tuple[str, str], Array]:
        """The places of each measured pair's bands."""
        pairs = dict.fromkeys(map(tuple, self.pairs.tolist()))
        names = self.names
        return {(names[a], names[b]): np.flatnonzero((self.pairs == (a, b)).all(1)) for a, b in pairs}

    def select(self, bands: ArrayLike) -> Self:
        """Some of the bands, given by their places or as one True or False each. The tracers all stay."""
        try:
            rows = np.arange(len(self.values))[numbers("bands", bands, kinds="biu")].ravel()
        except IndexError as error:
            raise InputError(f"bands does not pick from these {len(self.values)} bands: {error}") from error
        by_band = "pairs", "ell", "values", "windows", "noise", "noise_shape", "excess"
        chosen = {name: getattr(self, name)[rows] for name in by_band}
        return replace(self, covariance=self.covariance[np.ix_(rows, rows)], **chosen)

    def binned(self, cl: ArrayLike) -> Array:
        """What `values` would average for the true spectra `cl`, of shape (tracers, tracers, multipoles)."""
        spectra, count = numbers("cl", cl), len(self.tracers)
        if spectra.ndim != 3 or spectra.shape[:2] != (count, count):
            raise InputError(f"cl has shape {spectra.shape}; give ({count}, {count}, multipoles), from l = 0")
        weights = np.abs(self.windows)
        if (weights[:, spectra.shape[2] :].sum(1) > 0.01 * weights.sum(1)).any():
            raise InputError(
                f"cl ends at l={spectra.shape[2] - 1}, inside the bands' windows; "
                f"give it to l={weights.shape[1] - 1}"
            )
        return np.vecdot(self.windows, with_length(spectra[*self.pairs.T], self.windows.shape[1]))

    def save_sacc(self, path: FilePath) -> None:
        """Write a SACC file in FITS, whole or not at all. This needs the ``sacc`` extra."""
        from isw.spectra.sacc_files import write_sacc

        write_sacc(self, path)


def check_covariance(covariance: Array, label: str, remedy: str = REMEDY) -> None:
    """Refuse a covariance that a likelihood could not invert."""
    variance = np.diag(covariance)
    if not np.isfinite(covariance).all() or not (variance > 0).all():
        raise InputError(
            f"the covariance of {label} is singular: some of its variances are zero, negative or not numbers"
        )
    correlation = covariance / np.sqrt(variance) / np.sqrt(variance)[:, None]
    if not np.allclose(correlation, correlation.T, atol=1e-4):
        raise InputError(f"the covariance of {label} is not symmetric")
    try:
        independent = np.diag(np.linalg.cholesky(correlation)).min() ** 2
    except np.linalg.LinAlgError:
        independent = 0.0
    if independent < SINGULAR:
        raise InputError(f"the covariance of {label} is singular, or not positive definite; {remedy}")
