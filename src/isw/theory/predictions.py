"""Theory spectra of galaxies, lensing and the CMB."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isw._base.arguments import one_of, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_NSIDE, MAX_SPECTRA_VALUES, MAX_TRACERS
from isw._base.types import Array, Mask, Spectrum
from isw.theory.cmb import cmb_spectrum
from isw.theory.cosmology import CosmologyLike, as_cosmology
from isw.theory.curves import CurveLike
from isw.theory.projection import (
    interpolated,
    interpolated_parts,
    linear_spectra,
    multipole_nodes,
    nonlinear_spectra,
)
from isw.theory.shells import shells_resolving
from isw.theory.spectra import Spectra
from isw.theory.tracers import CmbLensing, Galaxies, Kernel, Source, isw_kernel, temperature_kernels

PHYSICS = ("full", "paper")


def theory_spectra(
    nz: CurveLike,
    *,
    bias: float | CurveLike,
    lmax: int = 400,
    cosmology: CosmologyLike = "planck18",
    physics: str = "full",
    limber: bool = False,
    magnification: float | CurveLike | None = None,
    rsd: bool | None = None,
) -> Spectra:
    """The spectra of one galaxy sample and the CMB.

    Parameters
    ----------
    nz, bias, magnification, rsd
        As for `Galaxies`.
    lmax, cosmology, physics, limber
        As for `joint_spectra`.

    Returns
    -------
    Spectra
        With gg and gt of shape (lmax + 1,).

    Examples
    --------
    >>> import isw
    >>> spectra = isw.theory_spectra(([0.4, 0.7], [1]), bias=2, lmax=30)
    >>> print(f"{spectra.gt[10]:.4f} µK")
    0.0059 µK
    """
    galaxies = Galaxies(nz, bias=bias, magnification=magnification, rsd=rsd)
    return joint_spectra([galaxies], lmax=lmax, cosmology=cosmology, physics=physics, limber=limber).tracer(0)


def joint_spectra(
    tracers: Sequence[Source],
    *,
    lmax: int = 400,
    cosmology: CosmologyLike = "planck18",
    physics: str = "full",
    limber: bool = False,
) -> Spectra:
    """The spectra of several tracers, with each other and with the CMB.

    Parameters
    ----------
    tracers
        `Galaxies` and `CmbLensing`, in the order of the result's axes.
    lmax
        The last multipole of each spectrum.
    cosmology
        ``"planck18"``, ``"wmap7"``, or anything else that `as_cosmology` takes.
    physics
        ``"full"`` has redshift-space distortions, non-linear power and the whole correlation with the
        temperature. ``"paper"`` is Eq 4-10 of Dupé et al. (2011): linear, and the late ISW effect alone.
    limber
        Use Limber's approximation (Dupé et al. 2011, Eq 26-27), which is off by several per cent at l = 2
        and has no redshift-space distortions.

    Returns
    -------
    Spectra
        With gg of shape (tracers, tracers, lmax + 1) and gt of shape (tracers, lmax + 1).

    Examples
    --------
    >>> import isw
    >>> isw.joint_spectra([isw.Galaxies(([0.4, 0.7], [1]), bias=2), isw.CmbLensing()], lmax=30)
    Spectra(tracers=2, lmax=30)
    """
    return _projected(tracers, lmax, cosmology, physics, limber, by_bias=False).at(np.ones(len(tracers)))


@dataclass(frozen=True, eq=False, repr=False)
class SpectraByBias:
    """The spectra of n tracers as polynomials in the factor that scales each one's b(z)."""

    nodes: Array
    matrices: Array
    """At each node, over the n fields that scale, the n that do not, the late ISW effect and, with the full
    physics, the rest of the temperature."""
    excess: Array
    """The non-linear part of the first 2n diagonal elements."""
    lensing: Mask
    tt: Spectrum
    lensing_temperature: Spectrum | None

    def at(self, scales: Sequence[float] | Array) -> Spectra:
        """The joint spectra with each b(z) multiplied by its scale. CMB lensing has none."""
        count = len(self.lensing)
        mixing = np.eye(self.matrices.shape[-1])[count:]
        mixing[:count, :count] = np.diag(scales)
        spectra = interpolated(self.nodes, mixing @ self.matrices @ mixing.T, len(self.tt) - 1)
        spectra[count:, :, :2] = 0
        gg, late, isw = spectra[:count, :count], spectra[count, :count], spectra[count, count]
        if self.lensing_temperature is None:
            return Spectra(self.tt, gg, late, isw=isw, check_units=False)
        gt = np.where(self.lensing[:, None], self.lensing_temperature, late + spectra[-1, :count])
        return Spectra(self.tt, gg, gt, isw=isw, gt_late=late, check_units=False)

    @cached_property
    def auto_terms(self) -> Array:
        """The coefficients of scale⁰, scale¹ and scale² in each tracer's own gg, with shape (n, 3, L)."""
        return self._interpolated(self._auto_terms, self._envelope[..., None])

    @cached_property
    def cross_terms(self) -> Array:
        """The coefficients of scale⁰ and scale¹ in gt, with shape (n, 2, L)."""
        count = len(self.lensing)
        temperature = self.matrices[:, 2 * count :]
        envelope = np.sqrt(self._envelope * temperature[:, :1, 2 * count])[..., None]
        terms = self._interpolated(temperature.sum(axis=1)[:, : 2 * count].reshape(-1, 2, count).mT, envelope)
        terms = terms[:, ::-1]
        if self.lensing_temperature is not None:
            terms[self.lensing, 0] = self.lensing_temperature
        terms[..., :2] = 0
        return terms

    @cached_property
    def nonlinear(self) -> Array:
        """The non-linear power within the scale² term, or within gg for lensing, with shape (n, L)."""
        scaled, fixed = np.split(self.excess, 2, axis=1)
        return np.maximum(self._interpolated(np.where(self.lensing, fixed, scaled), self._envelope), 0)

    @cached_property
    def _auto_terms(self) -> Array:
        scaled, fixed = np.arange(2 * len(self.lensing)).reshape(2, -1)
        pairs = ((fixed, fixed), (scaled, fixed), (scaled, scaled))
        return np.stack([self.matrices[:, first, second] for first, second in pairs], axis=-1) * [1, 2, 1]

    @property
    def _envelope(self) -> Array:
        return self._auto_terms.sum(axis=-1)

    def _interpolated(self, parts: Array, envelope: Array) -> Array:
        return interpolated_parts(self.nodes, parts, envelope, len(self.tt) - 1)


def spectra_by_bias(
    tracers: Sequence[Source],
    *,
    lmax: int = 400,
    cosmology: CosmologyLike = "planck18",
    limber: bool = False,
    physics: str = "full",
) -> SpectraByBias:
    """Project once, for fits of the bias. The arguments are those of `joint_spectra`."""
    return _projected(tracers, lmax, cosmology, physics, limber, by_bias=True)


def _projected(
    tracers: Sequence[Source],
    lmax: int,
    cosmology: CosmologyLike,
    physics: str,
    limber: bool,
    *,
    by_bias: bool,
) -> SpectraByBias:
    """Without `by_bias` no part of a tracer scales, which halves the transforms."""
    _check_tracers(tracers, limber)
    count, is_full = len(tracers), one_of("physics", physics, PHYSICS) == "full"
    lmax = whole_number("lmax", lmax, least=2, most=min(4 * MAX_NSIDE, MAX_SPECTRA_VALUES // count**2))
    cosmology = as_cosmology(cosmology)
    sky = cosmology.real_sky if is_full else None
    if is_full and sky is None:
        raise InputError(f"{cosmology!r} has only linear tables; use physics='paper', or isw.as_cosmology")
    shells = shells_resolving(cosmology, [tracer.nz for tracer in tracers if isinstance(tracer, Galaxies)])
    whole = [tracer.kernel(shells, rsd=is_full and not limber) for tracer in tracers]
    parts = [Kernel(kernel.density) if by_bias else Kernel() for kernel in whole]
    parts += [kernel._replace(density=0.0) if by_bias else kernel for kernel in whole]
    fields = [index for index, part in enumerate(parts) if any(np.any(form) for form in part)]
    kernels, nodes = [parts[index] for index in fields], multipole_nodes(lmax)

    temperature, places, transfers = [isw_kernel(shells)], [2 * count], None
    if sky is not None:
        late, rest = temperature_kernels(shells, sky)
        temperature, transfers = ([rest, late[0]], None) if limber else ([rest, *late], sky.decay_k)
        places = [2 * count + 1] + [2 * count] * (len(temperature) - 1)
    spectra = linear_spectra(kernels + temperature, shells, nodes, limber=limber, transfers=transfers)
    excess, lensing_temperature = np.zeros((len(nodes), 2 * count)), None
    if sky is not None:
        added = nonlinear_spectra(kernels, shells, nodes, sky)
        spectra[:, : len(fields), : len(fields)] += added
        excess[:, fields] = np.einsum("lii->li", added)
        lensing_temperature = np.pad(sky.lensing_temperature, (0, lmax))[: lmax + 1]
    gather = np.eye(max(places) + 1)[fields + places]
    lensing = np.array([isinstance(tracer, CmbLensing) for tracer in tracers])
    return SpectraByBias(
        nodes,
        gather.T @ spectra @ gather,
        excess,
        lensing,
        cmb_spectrum(cosmology, lmax),
        lensing_temperature,
    )


def _check_tracers(tracers: Sequence[Source], limber: bool) -> None:
    if not isinstance(tracers, Sequence) or not all(isinstance(item, Source) for item in tracers):
        raise InputError("tracers must be a list of isw.Galaxies and isw.CmbLensing")
    whole_number("len(tracers)", len(tracers), least=1, most=MAX_TRACERS)
    if limber and any(isinstance(tracer, Galaxies) and tracer.rsd for tracer in tracers):
        raise InputError("redshift-space distortions vanish in Limber's approximation; drop limber or rsd")
