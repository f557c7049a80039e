"""From masked tracers to the ISW field that they predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isw._base.types import Array, Modes, Spectrum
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
