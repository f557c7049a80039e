"""From masked tracers to the ISW field that they predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from isw._base.types import Array, Modes, Spectrum
from isw.harmonics.bands import weighting_lmax
from isw.harmonics.gaussian import in_batches, numbered, unit_normals
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.masked.weighting import Weighting
from isw.harmonics.modes import lmax_of, mode_count, per_mode, times_per_multipole, with_length, with_lmax
from isw.theory.spectra import covariance_root

BATCH = 8


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """n tracers and their spectra. Their masked harmonics, `data`, have shape (skies, n, modes).

    `power`, of shape (n, n, L), is what the maps show: windows, noise and excess included. The others have
    shape (n, L). `cross` is each map's spectrum with the unsmoothed CMB, and `late` that with the late ISW
    effect alone. A tracer predicts nothing outside its `used` multipoles. For `unshunned`, see `Settled`.
    """

    footprints: Sequence[Footprint]
    power: Array
    cross: Array
    lmax: int
    workers: int
    late: Array
    used: Array
    unshunned: Array

    @cached_property
    def weighting(self) -> Weighting:
        nside = min(footprint.nside for footprint in self.footprints)
        limit = weighting_lmax(self.lmax, nside, self.power.shape[-1] - 1)
        linked = (self.used[:, None] & self.used) | np.eye(len(self.used), dtype=bool)[..., None]
        return Weighting(self.footprints, (self.power * linked)[..., : limit + 1], self.workers)

    def from_full_sky(self, modes: Modes, *, late: bool = False) -> Modes:
        """The ISW field of tracers that are known or inpainted everywhere (Dupé et al. 2011, Eq 20)."""
        return self._predicted(self.weighting.full_sky(modes), self.late if late else self.cross)

    def from_cut_sky(self, data: Modes, *, late: bool = False) -> Modes:
        """The ISW field's expectation given the observed pixels alone: C_Tg C_gg⁻¹ g."""
        return self._predicted(self.weighting.weighted(data), self.late if late else self.cross)

    def gap_errors(self, count: int, seed: int) -> Modes:
        """The late ISW field of a full sky less that of the cut sky, on `count` simulated sets of tracers."""
        weighting = replace(self, workers=1).weighting
        root = covariance_root(np.moveaxis(self.power[..., : weighting.lmax + 1], -1, 0))
        shape = (len(self.power), mode_count(weighting.lmax))

        def errors(rows: slice) -> Modes:
            tracers = times_per_multipole(root, unit_normals(shape, numbered(rows), seed, float))
            return self._predicted(weighting.full_sky(tracers) - weighting.filtered(tracers), self.late)

        return np.concatenate(
            list(in_batches(errors, count, self.workers, "Uncertainty of the ISW field", BATCH))
        )

    def from_clustering(self, probes: Modes) -> Modes:
        """C_Tg C_gg⁻¹ C_gT times each probe: how the prediction follows a CMB sky with those modes."""
        cross = per_mode(with_length(self.cross, lmax_of(probes) + 1).astype(probes.dtype))
        return self._predicted(self.weighting.filtered(cross * probes[:, None]), self.cross * self.unshunned)

    def traced(self, *, late: bool = False) -> Spectrum:
        """The part of the CMB's spectrum that the tracers predict on a full sky: C_Tg C_gg⁻¹ C_gT."""
        return self.traced_by_tracer(late=late).sum(0)

    def traced_by_tracer(self, *, late: bool = False) -> Array:
        """The same, split by whose correlation with the CMB brings it in."""
        cross = self._in_range(self.late if late else self.cross)
        return cross * self.weighting.over_spectrum(cross)

    def alone(self, tracer: int) -> "Reconstruction":
        one = slice(tracer, tracer + 1)
        own = (each[one] for each in (self.late, self.used, self.unshunned))
        return Reconstruction(
            self.footprints[one], self.power[one, one], self.cross[one], self.lmax, self.workers, *own
        )

    def _in_range(self, cross: Array) -> Array:
        return (cross * self.used)[:, : self.lmax + 1] * (np.arange(self.lmax + 1) >= 2)

    def _predicted(self, weighted: Modes, cross: Array) -> Modes:
        return np.einsum("nm,snm->sm", per_mode(self._in_range(cross)), with_lmax(weighted, self.lmax))
