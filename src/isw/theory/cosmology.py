"""A cosmology as the tables that the spectra need, from a preset or from whatever the user has."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any, TypeAlias

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Spectrum
from isw.theory.parameters import PRESETS

CosmologyLike: TypeAlias = Any
"""A preset's name, a mapping of parameters, a pyccl or astropy cosmology, CAMB results or a `Cosmology`."""


@dataclass(frozen=True, eq=False, repr=False)
class RealSky:
    """What a Boltzmann code adds to linear, scale-independent growth and the late ISW effect."""

    z: Array
    k: Array
    nonlinear_excess: Array
    """P_nonlinear / P_linear - 1 on (z, k). It is never negative, so that it is a power spectrum too."""
    decay_z: Array
    decay_k: Array
    """The sum of their rows' products corrects the potentials' decay, D (1 - f), for what depends on scale:
    neutrinos, radiation and the perturbations of dark energy."""
    opacity: Array
    """dτ/dr, on the cosmology's own redshifts, without recombination."""
    lensing_temperature: Spectrum
    """The whole cross spectrum of the CMB's convergence and temperature, in µK."""

    def nonlinear_share(self, z: Array, log_k: Array) -> Array:
        """P_nonlinear / P_linear - 1 at each point, held at its last value beyond the table."""
        (row, up), (column, right) = _cell(z, self.z), _cell(log_k, np.log(self.k))
        table, corner = self.nonlinear_excess.ravel(), row * len(self.k) + column
        lower, upper = (
            (1 - right) * table[start] + right * table[start + 1] for start in (corner, corner + len(self.k))
        )
        return (1 - up) * lower + up * upper


@dataclass(frozen=True, eq=False, repr=False)
class Cosmology:
    """A flat universe with scale-independent linear growth. Lengths are in Mpc, with no factors of h."""

    name: str
    omega_m: float
    z: Array
    """Rising from 0 to last scattering."""
    distance: Array
    expansion: Array
    """H(z) / c."""
    growth: Array
    """D(z), with D(0) = 1."""
    growth_rate: Array
    k: Array
    power: Array
    """The linear P(k) at z = 0."""
    tt: Spectrum
    """The lensed CMB spectrum in µK²."""
    w0: float = -1.0
    wa: float = 0.0
    real_sky: RealSky | None = None
    """Needed by ``physics="full"``."""

    @classmethod
    def from_tables(cls, tables: Mapping[str, Any]) -> "Cosmology":
        """From one flat mapping, in which the keys of `real_sky` start with ``real_``."""
        own: dict[str, Any] = {
            key: np.array(item) if isinstance(item, list) else item for key, item in tables.items()
        }
        real = {key.removeprefix("real_"): own.pop(key) for key in tables if key.startswith("real_")}
        return cls(**own, real_sky=RealSky(**real))

    def __repr__(self) -> str:
        return f"Cosmology({self.name!r})"

    def matter_power(self, log_k: Array) -> Array:
        """P(k), continued beyond the table as a power law at each end."""
        x, y = np.log(self.k), np.log(self.power)
        below = np.minimum(log_k - x[0], 0) * (y[1] - y[0]) / (x[1] - x[0])
        above = np.maximum(log_k - x[-1], 0) * (y[-1] - y[-2]) / (x[-1] - x[-2])
        return np.exp(np.interp(log_k, x, y) + below + above)


def as_cosmology(cosmology: CosmologyLike) -> Cosmology:
    """Tabulate a cosmology once, to reuse it. Anything but a preset needs the ``camb`` extra.

    Parameters
    ----------
    cosmology
        ``"planck18"``, ``"wmap7"``, a mapping of parameters such as ``{"w0": -0.9, "wa": 0.1}``,
        a ``pyccl.Cosmology``, an astropy cosmology, or CAMB results or parameters. Physics that the theory
        here would drop, such as curvature, modified gravity or clustering dark energy, is refused.

    Returns
    -------
    Cosmology
        To pass as `cosmology` wherever one is taken.

    Examples
    --------
    >>> import isw
    >>> print(f"{isw.as_cosmology('planck18').omega_m:.3f}")
    0.315
    """
    if isinstance(cosmology, Cosmology):
        return cosmology
    if isinstance(cosmology, str) and cosmology.lower() in PRESETS:
        return _preset(cosmology.lower())
    from isw.theory import boltzmann

    libraries = {kind.__module__.partition(".")[0] for kind in type(cosmology).__mro__}
    if isinstance(cosmology, Mapping):
        return Cosmology.from_tables(boltzmann.tables_from_parameters(cosmology))
    if "camb" in libraries:
        return Cosmology.from_tables(boltzmann.tables_from_camb(getattr(cosmology, "Params", cosmology)))
    if "astropy" in libraries and hasattr(cosmology, "Om0"):
        return Cosmology.from_tables(boltzmann.tables_from_astropy(cosmology))
    if "pyccl" in libraries:
        return Cosmology.from_tables(boltzmann.tables_from_pyccl(cosmology))
    raise InputError(
        f"cosmology={cosmology!r} is unknown; use {' or '.join(map(repr, PRESETS))}, parameters such as "
        "{'w0': -0.9}, a pyccl or astropy cosmology, or CAMB results"
    )


@cache
def _preset(name: str) -> Cosmology:
    return Cosmology.from_tables(
        json.loads(resources.files("isw.theory").joinpath("data", f"{name}.json").read_bytes())
    )


def _cell(points: Array, grid: Array) -> tuple[Array, Array]:
    """The interval of the grid that holds each point, and how far along it the point lies."""
    position = np.interp(points, grid, np.arange(len(grid)))
    index = np.minimum(position.astype(int), len(grid) - 2)
    return index, position - index
