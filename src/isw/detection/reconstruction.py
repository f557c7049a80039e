"""The galaxy side of a detection: from masked tracers to the ISW field that they predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isw._base.types import Array, Modes, Spectrum
from isw.detection.inpainting import Inpainting
from isw.detection.three_step import Probes, Templates
from isw.harmonics.bands import weighting_lmax
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.masked.weighting import Weighting
from isw.harmonics.modes import per_mode, with_lmax


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """n tracers and their spectra. Their masked harmonics, `data`, have shape (skies, n, modes).

    `power`, of shape (n, n, L), is what the maps show: windows and noise included. `cross`, of shape
    (n, L), is each map's spectrum with the unsmoothed CMB.
    """

    footprints: Sequence[Footprint]
    power: Array
    cross: Array
    lmax: int
    workers: int = 1

    @cached_property
    def weighting(self) -> Weighting:
        nside = min(footprint.nside for footprint in self.footprints)
        limit = weighting_lmax(self.lmax, nside, self.power.shape[-1] - 1)
        return Weighting(self.footprints, self.power[..., : limit + 1], self.workers)

    def from_full_sky(self, modes: Modes) -> Modes:
        """The ISW field of tracers that are known or inpainted everywhere (Dupé et al. 2011, Eq 20)."""
        return self._isw(self.weighting.full_sky(modes))

    def from_cut_sky(self, data: Modes) -> Modes:
        """The ISW field's expectation given the observed pixels alone: C_Tg C_gg⁻¹ g."""
        return self._isw(self.weighting.weighted(data))

    @cached_property
    def traced(self) -> Spectrum:
        """The part of the CMB's spectrum that the tracers predict on a full sky: C_Tg C_gg⁻¹ C_gT."""
        return self.from_full_sky(self._cross_modes[None])[0, np.arange(self.lmax + 1) ** 2]

    def alone(self, tracer: int) -> "Reconstruction":
        one = slice(tracer, tracer + 1)
        return Reconstruction(
            self.footprints[one], self.power[one, one], self.cross[one], self.lmax, self.workers
        )

    @cached_property
    def _cross_modes(self) -> Modes:
        cross = self.cross[:, : self.lmax + 1].copy()
        cross[:, :2] = 0
        return per_mode(cross)

    def _isw(self, weighted: Modes) -> Modes:
        return np.einsum("nm,snm->sm", self._cross_modes, with_lmax(weighted, self.lmax))


def probes_of(
    data: Modes,
    reconstruction: Reconstruction,
    inpainting: Inpainting,
    band: Array,
    cmb_window: Spectrum,
) -> tuple[Probes, Modes]:
    """What the tests need of a stack of galaxy skies, and the unsmoothed ISW fields of Eq 20.

    The skies and the rows of `band` broadcast against each other.
    """
    lmax, workers = reconstruction.lmax, reconstruction.workers
    filled = filled_tracers(data, reconstruction.footprints, lmax, reconstruction.power, inpainting, workers)
    isw = reconstruction.from_full_sky(filled) * band
    window = per_mode(cmb_window)
    templates = Templates(
        isw * window, reconstruction.from_cut_sky(data) * band * window, reconstruction.traced * cmb_window**2
    )
    return Probes(np.broadcast_to(band, isw.shape), equal_power_sum(filled) * band, templates, filled), isw


def filled_tracers(
    data: Modes,
    footprints: Sequence[Footprint],
    lmax: int,
    power: Array | None,
    inpainting: Inpainting,
    workers: int,
) -> Modes:
    """Each tracer inpainted on its own mask."""
    filled = [
        inpainting.fill(
            data[:, index], footprint, lmax, None if power is None else power[index, index], workers
        )
        for index, footprint in enumerate(footprints)
    ]
    return np.stack(filled, axis=1)


def equal_power_sum(filled: Modes) -> Modes:
    """One map from several tracers with no help from theory: each scaled to the first one's rms."""
    norms = np.linalg.norm(filled[..., 4:], axis=-1, keepdims=True)
    return np.mean(filled * (norms[:, :1] / norms), axis=1)
