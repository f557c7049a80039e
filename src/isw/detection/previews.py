"""Enough of an inpainted map and its mask to plot them, in a few kilobytes."""

from dataclasses import dataclass

import ducc0
import numpy as np

from isw._base.types import Array, Mask, Modes
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import lmax_of, with_lmax
from isw.sky.resampling import values_at

PREVIEW_LMAX = 64
PREVIEW_NSIDE = 64


@dataclass(frozen=True, eq=False)
class Preview:
    """An inpainted map up to l = 64 and its mask at nside 64 at most, in the frame of the analysis.

    The modes are 16-bit multiples of `step`. The mask is the RING pixels at which it switches off and on.
    """

    levels: Array
    step: float
    nside: int
    switches: Array

    @property
    def modes(self) -> Modes:
        return self.levels * self.step

    @property
    def observed(self) -> Mask:
        return np.searchsorted(self.switches, np.arange(12 * self.nside**2), side="right") % 2 == 0


def previews_of(filled: Modes, footprint: Footprint) -> list[Preview]:
    """One for each row of inpainted modes. They share the mask."""
    nside, observed = footprint.nside, footprint.observed
    if nside > PREVIEW_NSIDE or footprint.rotation is not None:
        nside = PREVIEW_NSIDE
        centres = ducc0.healpix.Healpix_Base(nside, "RING").pix2vec(np.arange(12 * nside**2))
        if footprint.rotation is not None:
            centres = np.einsum("pi,ij->pj", centres, footprint.rotation)
        observed = values_at(observed, centres)
    switches = np.flatnonzero(np.diff(observed, prepend=True))
    modes = with_lmax(filled, min(lmax_of(filled), PREVIEW_LMAX))
    steps = np.abs(modes).max(axis=1) / np.iinfo(np.int16).max
    return [
        Preview(np.rint(row / (step or 1)).astype(np.int16), float(step), nside, switches)
        for row, step in zip(modes, steps, strict=True)
    ]
