"""What is projected on the sky, and with what weight along the line of sight."""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array
from isw._base.units import CMB_MICROKELVIN
from isw.theory.cosmology import RealSky
from isw.theory.curves import HIGHEST_REDSHIFT, Curve, CurveLike, galaxy_property, redshift_distribution
from isw.theory.shells import Shells

_LAST_SCATTERING_WIDTH = 0.02
"""In log r. Only the widest scales at last scattering correlate with galaxies, so any thin shell serves."""


class Kernel(NamedTuple):
    """Weights F(r) in W(k) = ∫ dr F(r) B(kr), one for each form B of the Bessel function."""

    density: Array | float = 0.0
    """B = j_l."""
    velocity: Array | float = 0.0
    """B = -j_l''."""
    potential: Array | float = 0.0
    """B = j_l / (kr)²."""
    lensing: Array | float = 0.0
    """B = l (l + 1) j_l / (kr)²."""


@dataclass(frozen=True, eq=False)
class Galaxies:
    """A galaxy sample as a tracer of matter. Files are read and checked at once.

    Parameters
    ----------
    nz
        ``(z, dN/dz)``, ``(bin edges, dN/dz)`` or the path of a text table, in any normalisation.
    bias
        The linear bias: a number, ``(z, b)`` or a path.
    magnification
        The slope s = d log10 N(<m) / dm in the same forms, which adds (5s - 2) κ. None leaves the effect
        out, as does s = 0.4.
    rsd
        Whether to add linear redshift-space distortions. None follows the physics: they are there with
        ``"full"``, and absent with ``"paper"`` or Limber's approximation.

    Examples
    --------
    >>> import isw
    >>> sample = isw.Galaxies(([0.4, 0.7], [1]), bias=2)
    >>> isw.joint_spectra([sample], lmax=10).gg.shape
    (1, 1, 11)
    """

    nz: CurveLike
    _: KW_ONLY
    bias: float | CurveLike = 1.0
    magnification: float | CurveLike | None = None
    rsd: bool | None = None

    def __post_init__(self) -> None:
        nz = redshift_distribution(self.nz)
        bias = galaxy_property("bias", self.bias, nz)
        if bias.values.min() < 0 or not bias.values.any():
            raise InputError(f"bias={bias.values.min():g} is not positive; use a bias above 0")
        object.__setattr__(self, "nz", nz)
        object.__setattr__(self, "bias", bias)
        if self.magnification is not None:
            object.__setattr__(
                self, "magnification", galaxy_property("magnification", self.magnification, nz)
            )

    def kernel(self, shells: Shells, *, rsd: bool = False) -> Kernel:
        """Dupé et al. 2011, Eq 5, with Θ(r) dr = p(z) dz. `rsd` decides where the sample leaves it open."""
        assert isinstance(self.bias, Curve)
        shares = self.nz.integrals(shells.z_edges)
        selection = shares / shells.thickness * shells.growth
        kernel = Kernel(density=selection * self.bias.at(shells.z))
        if rsd if self.rsd is None else self.rsd:
            kernel = kernel._replace(velocity=selection * shells.growth_rate)
        if isinstance(self.magnification, Curve):
            sources = shares * (5 * self.magnification.at(shells.z) - 2)
            efficiency = _sum_beyond(sources) - shells.r * _sum_beyond(sources / shells.r)
            kernel = kernel._replace(lensing=convergence(shells, efficiency))
        return kernel


@dataclass(frozen=True)
class CmbLensing:
    """The convergence κ of the CMB as a tracer of matter.

    Examples
    --------
    >>> import isw
    >>> spectra = isw.joint_spectra([isw.Galaxies(([0.4, 0.7], [1]), bias=2), isw.CmbLensing()], lmax=10)
    >>> spectra.gt_matrix.shape
    (2, 11)
    """

    def kernel(self, shells: Shells, *, rsd: bool = False) -> Kernel:
        return Kernel(lensing=convergence(shells, 1 - shells.r / shells.cosmology.distance[-1]))


Source: TypeAlias = Galaxies | CmbLensing


def isw_kernel(shells: Shells) -> Kernel:
    """The late ISW effect in µK (Dupé et al. 2011, Eq 6). Radiation's early effect is left to the CMB."""
    return decay_kernel(shells, shells.growth * (1 - shells.growth_rate))


def temperature_kernels(shells: Shells, sky: RealSky) -> tuple[list[Kernel], Kernel]:
    """The parts of the real temperature that correlate with matter at z < 30, in µK.

    Returns
    -------
    late
        The late ISW effect, dimmed by reionisation. The kernels after the first go with ``sky.decay_k``.
    rest
        The Doppler effect of reionisation, and the Sachs-Wolfe effect at last scattering.
    """
    opacity = np.interp(shells.z, shells.cosmology.z, sky.opacity)
    unscattered = np.exp(-np.cumsum(opacity * shells.thickness))
    decays = [shells.growth * (1 - shells.growth_rate), *(np.interp(shells.z, sky.z, y) for y in sky.decay_z)]
    # The electrons' velocity is this over k. By parts, its j_l' becomes a j_l.
    flow = opacity * unscattered * shells.expansion * shells.growth_rate * shells.growth / (1 + shells.z)
    doppler = np.gradient(flow) / shells.thickness * (shells.z < HIGHEST_REDSHIFT)
    # A third of the potential in the matter era holds the early ISW effect too, on these scales.
    matter_era = np.interp(HIGHEST_REDSHIFT / 2, shells.z, shells.growth * (1 + shells.z))
    last = np.sin(np.pi * np.minimum(np.log(shells.r[-1] / shells.r) / _LAST_SCATTERING_WIDTH, 1)) ** 2
    sachs_wolfe = -_poisson_factor(shells) * matter_era / 3 * unscattered * last / (last @ shells.thickness)
    rest = Kernel(potential=CMB_MICROKELVIN * shells.r**2 * (doppler + sachs_wolfe))
    return [decay_kernel(shells, decay * unscattered) for decay in decays], rest


def decay_kernel(shells: Shells, decay: Array) -> Kernel:
    rate = shells.expansion * decay * (shells.z < HIGHEST_REDSHIFT)
    return Kernel(potential=2 * CMB_MICROKELVIN * _poisson_factor(shells) * shells.r**2 * rate)


def convergence(shells: Shells, efficiency: Array) -> Array:
    return _poisson_factor(shells) * shells.r * (1 + shells.z) * shells.growth * efficiency


def _poisson_factor(shells: Shells) -> float:
    return 1.5 * shells.cosmology.omega_m * shells.cosmology.expansion[0] ** 2


def _sum_beyond(values: Array) -> Array:
    return np.cumsum(values[::-1])[::-1]
