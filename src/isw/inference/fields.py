"""Each tracer as a sum of fields whose coefficients are parameters, and the fields' spectra in any universe.

A galaxy map is b × density + distortions + (5s - 2) × magnification, and the temperature is A × ISW.
"""

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from isw._base.types import Array
from isw.inference.late_time import LateTime, Universe
from isw.spectra.results import TracerRecord
from isw.theory import projection
from isw.theory.cosmology import Cosmology
from isw.theory.curves import HIGHEST_REDSHIFT, Curve
from isw.theory.predictions import spectra_by_bias
from isw.theory.shells import Shells, equal_shells
from isw.theory.tracers import CmbLensing, Galaxies, Source, decay_kernel

Part = Literal["density", "velocity", "magnification", "convergence"]
_LOW_RATIO, _HIGH_RATIO, _OSCILLATIONS_FROM = 1.4, 1.2, 25
"""Multipoles are this far apart below and above the one at which baryon oscillations start to show."""
_UNIT_MAGNIFICATION = 0.6
"""The slope s at which 5s - 2 is 1."""
_FEWEST_SHELLS, _SHELLS_ACROSS = 2048, 16
_NEAREST_MPC = 2.0
_NONLINEAR_STRIDE = 8
_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True)
class Field:
    """One part of the tracer at place `tracer`, whose theory is `source`."""

    tracer: int
    part: Part
    source: Source


def galaxy_mean(curve: Curve, nz: Curve) -> float:
    """The mean of a function of redshift over the galaxies."""
    return float(curve.at(nz.quantiles(_QUANTILES)).mean())


def mean_redshift(nz: Curve | None) -> float:
    """With no n(z), as for CMB lensing, it is the highest redshift."""
    return HIGHEST_REDSHIFT if nz is None else float(nz.quantiles(_QUANTILES).mean())


def fields_of(tracers: Mapping[int, TracerRecord], free_slopes: Collection[int], rsd: bool) -> list[Field]:
    """The fields of all but the temperature. Each density has a mean bias of 1."""
    fields = []
    for place, tracer in tracers.items():
        if tracer.kind == "lensing":
            fields.append(Field(place, "convergence", CmbLensing()))
        elif tracer.nz is not None:
            shape = tracer.bias and Curve(
                tracer.bias.z, tracer.bias.values / galaxy_mean(tracer.bias, tracer.nz)
            )
            galaxies = Galaxies(tracer.nz, bias=shape or 1.0, rsd=rsd if tracer.rsd is None else tracer.rsd)
            fields.append(Field(place, "density", galaxies))
            if galaxies.rsd:
                fields.append(Field(place, "velocity", galaxies))
            slope = _UNIT_MAGNIFICATION if place in free_slopes else tracer.magnification
            if slope is not None:
                fields.append(
                    Field(place, "magnification", Galaxies(tracer.nz, magnification=slope, rsd=False))
                )
    return fields


def exact_spectra(fields: Sequence[Field], lmax: int, cosmology: Cosmology, physics: str) -> Array:
    """The spectra of the fields and then the temperature, by the package's full theory: (n + 1, n + 1, L)."""
    sources = list(dict.fromkeys(field.source for field in fields))
    parts, count = spectra_by_bias(sources, lmax=lmax, cosmology=cosmology, physics=physics), len(sources)
    mixing = np.zeros((len(fields) + 1, parts.matrices.shape[-1]))
    for row, field in zip(mixing, fields, strict=False):
        row[sources.index(field.source) + count * (field.part != "density")] = 1
    mixing[-1, 2 * count :] = 1
    spectra = projection.interpolated(parts.nodes, mixing @ parts.matrices @ mixing.T, lmax)
    for index, field in enumerate(fields):
        if field.part == "convergence" and parts.lensing_temperature is not None:
            spectra[index, -1] = spectra[-1, index] = parts.lensing_temperature
    spectra[-1, :, :2] = spectra[:, -1, :2] = 0
    return spectra


class CoarseSpectra:
    """The same projection on few shells and few multipoles, with the Bessel transforms tabulated.

    It is good to about a per cent. `BandModel` takes from it only how the spectra change with parameters.
    """

    def __init__(
        self, fields: Sequence[Field], lmax: int, late_time: LateTime, edges: Array, *, nonlinear: bool
    ) -> None:
        """The ISW effect is split into the redshift bins `edges`. They follow the fields in the result."""
        self._fields, self._late_time, self._edges = fields, late_time, edges
        self._cosmology = cosmology = late_time.cosmology
        self._real_sky = cosmology.real_sky if nonlinear else None
        self.nodes = _nodes(lmax)
        self._count = count = _shell_count(cosmology, fields)
        shells = equal_shells(cosmology, count)
        # Sharp edges need thin shells so as not to alias, but their top frequencies hold little power.
        self._length = length = max(count // 4, _FEWEST_SHELLS // 2)
        margin, thinning = round(projection.LOG_K_MARGIN / shells.step), count // length
        # A window's place j has k = (l + 1/2) / r of shell j + margin. The nearest shells hold no power.
        places = np.arange(0, count, thinning) + margin
        places = places[places >= np.searchsorted(shells.r, _NEAREST_MPC)]
        self._places = places[len(places) % _NONLINEAR_STRIDE :]
        self._log_kr = np.log(self.nodes + 0.5)[:, None] + shells.step * (count - 1 - self._places)
        factors = [projection.mellin_factors(int(ell), count, margin) for ell in self.nodes]
        phases, inverse_square = np.stack(factors, axis=1)[..., : length // 2 + 1]
        averaging = np.linspace(0, 0.5, length // 2 + 1)
        fade = projection.shell_filter(length) * np.sinc(averaging) / np.sinc(averaging / thinning)
        phases = phases * fade * math.sqrt(thinning * shells.step) / count
        s, potential = 1.5 + 1j * projection.frequencies(length), phases * inverse_square
        lensing = (self.nodes * (self.nodes + 1))[:, None] * potential
        forms = {"density": phases, "velocity": -(s - 1) * (s - 2) * potential}
        self._transforms = np.stack(
            [*(forms.get(field.part, lensing) for field in fields), potential], axis=1
        )

    def __call__(self, universe: Universe, shifts: Mapping[int, float]) -> Array:
        """All auto and cross spectra but the ISW effect's own, with shape (nodes, fields, fields)."""
        from ducc0.fft import c2r

        shells, count = equal_shells(universe.cosmology, self._count), len(self._fields)
        kernels = np.vstack([self._kernels(universe, shells, shifts), self._isw_kernels(universe, shells)])
        modes = np.fft.rfft(kernels * projection.radial_weight(shells.r))[:, : self._length // 2 + 1]
        log_k = self._log_kr - math.log(shells.r[-1])
        root = universe.amplitude * np.sqrt(self._cosmology.matter_power(log_k))
        boost = np.sqrt(1 + self._nonlinear_share(universe, shells, log_k))
        # Non-linear power adds to the spectra of matter, and not to its correlation with the CMB.
        of_matter, of_isw = root * boost, (root / boost)[None]
        if len(universe.decay) > 1:
            of_isw = of_isw * self._late_time.scale_weights(np.exp(log_k))

        size, kept = count + len(self._edges) - 1, len(self._places)
        spectra, product = np.empty((len(self.nodes), size, size)), np.empty(modes.shape, complex)
        for node, transforms in enumerate(self._transforms):
            np.multiply(modes[:count], transforms[:count], out=product[:count])
            np.multiply(modes[count:], transforms[count], out=product[count:])
            transformed = c2r(product, axes=(1,), lastsize=self._length, forward=False)[:, -kept:]
            window = transformed[:size]
            window[count:] = np.einsum(
                "bsk,sk->bk", transformed[count:].reshape(size - count, -1, kept), of_isw[:, node]
            )
            window[:count] *= of_matter[node]
            np.matmul(window, window.T, out=spectra[node])
        return spectra

    def _kernels(self, universe: Universe, shells: Shells, shifts: Mapping[int, float]) -> Array:
        strength = np.interp(shells.z, self._cosmology.z, universe.lensing_strength)
        sources = {field.source: shifts.get(field.tracer) for field in self._fields}
        kernels = {source: _shifted(source, shift).kernel(shells) for source, shift in sources.items()}
        rows = []
        for field in self._fields:
            kernel = kernels[field.source]
            is_lensing = field.part in ("magnification", "convergence")
            rows.append(kernel.lensing * strength if is_lensing else getattr(kernel, field.part))
        return np.array(rows)

    def _isw_kernels(self, universe: Universe, shells: Shells) -> Array:
        decay = np.array([np.interp(shells.z, self._cosmology.z, row) for row in universe.decay])
        inside = np.diff(np.clip(shells.z_edges, self._edges[:-1, None], self._edges[1:, None]))
        shares = inside / np.diff(shells.z_edges)
        return (shares[:, None] * decay_kernel(shells, decay).potential).reshape(-1, self._count)

    def _nonlinear_share(self, universe: Universe, shells: Shells, log_k: Array) -> Array | float:
        """That of the fiducial cosmology at the time when its linear power was the same."""
        fiducial = self._cosmology
        if self._real_sky is None:
            return 0.0
        few = slice(_NONLINEAR_STRIDE // 2, None, _NONLINEAR_STRIDE)
        growth = universe.amplitude * shells.growth.take(self._places[few], mode="clip")
        z = np.interp(growth, fiducial.growth[::-1], fiducial.z[::-1])
        share = self._real_sky.nonlinear_share(z, log_k[:, few]) * np.maximum(growth, 1) ** 2
        return np.repeat(share, _NONLINEAR_STRIDE, axis=1)


def _nodes(lmax: int) -> Array:
    nodes = [2]
    while nodes[-1] < max(lmax, 11):
        ratio = _LOW_RATIO if nodes[-1] < _OSCILLATIONS_FROM else _HIGH_RATIO
        nodes.append(round(nodes[-1] * ratio))
    return np.array(nodes)


def _shell_count(cosmology: Cosmology, fields: Sequence[Field]) -> int:
    count = _FEWEST_SHELLS
    edges = equal_shells(cosmology, count).z_edges
    samples = [field.source.nz for field in fields if isinstance(field.source, Galaxies)]
    across = min((1 / np.sum(nz.integrals(edges) ** 2) for nz in samples), default=math.inf)
    return count << int(np.clip(np.ceil(np.log2(_SHELLS_ACROSS / min(across, _SHELLS_ACROSS))), 0, 3))


def _shifted(source: Source, shift: float | None) -> Source:
    """The galaxies at z + shift. Those that would have a negative redshift are lost."""
    if not shift or not isinstance(source, Galaxies):
        return source
    z = np.maximum(source.nz.z + shift, 0)
    values = np.where(z > 0, source.nz.values, source.nz.at(z - shift))
    moved = copy.copy(source)
    # Past the constructor, whose checks of a user's table are slow and do not apply.
    object.__setattr__(moved, "nz", Curve(z, values / (np.trapezoid(values, z) or 1)))
    return moved
