"""A preconditioner for G + N / D whose iterations hardly grow with the band limit.

The slow modes lie inside the gaps, where N / D acts as an elliptic operator. As in multilevel diagonal
scaling (Bramble, Pasciak & Xu 1990; Zhang 1992), the inverse is approximated by a sum over bumps φ of every
width and position, of φ φᵀ / φᵀ(G + N / D)φ. A bump that touches observed pixels counts for little, so no
level needs to know the mask's shape. Each costs one pair of transforms, on a grid as coarse as its bumps.
"""

import math
from dataclasses import dataclass

import ducc0
import numpy as np
from numpy.typing import DTypeLike

from isw._base.types import Array, Modes, Spectrum
from isw.harmonics.modes import lmax_of, multiplicity, per_mode, with_lmax
from isw.harmonics.transforms import analyse, synthesise

FIRST_STIFFNESS = 0.1
"""A bump that is stiffer than this is served well enough by the diagonal."""
STIFFNESS_STEP, BAND_STEP = 16.0, 1.65
"""A new level starts where the stiffness or the band limit has fallen by this factor."""
TAPER = 1.5
GRID = 0.85
"""A level's nside times its bumps' σ in radians. Coarser grids miss the edges of the gaps."""


@dataclass(frozen=True, eq=False)
class Bump:
    """A Kaiser window in l, which of all band-limited shapes is nearly the most compact on the sky.

    `stiffness` is its mean N / D. Its tails fall to about that share of its weight.
    """

    window: Spectrum
    stiffness: float
    nside: int

    @classmethod
    def of(cls, prior: Spectrum) -> "Bump":
        """The narrowest within the band of `prior`. Taper and stiffness depend on each other."""
        lmax, stiffness = len(prior) - 1, 1e-3
        for _ in range(3):
            taper = TAPER + 0.5 * math.log1p(1 / stiffness)
            window = np.kaiser(2 * lmax + 3, taper)[lmax + 1 : -1]
            stiffness = float(np.average(prior, weights=multiplicity(lmax) * window**2))
        return cls(window, stiffness, math.ceil(GRID * lmax / math.sqrt(taper + 1)))

    @property
    def lmax(self) -> int:
        return len(self.window) - 1

    def observed_share(self, mask_modes: Modes, workers: int) -> Array:
        """φᵀGφ / φᵀφ at each pixel: the mask, smoothed by the square of the bump."""
        band = 2 * self.lmax
        zonal = {"spin": 0, "mmax": 0, "geometry": "GL"}
        norms = np.sqrt(multiplicity(band))
        alm = (self.window * norms[: self.lmax + 1] + 0j)[None]
        profile = ducc0.sht.synthesis_2d(alm=alm, lmax=self.lmax, ntheta=band + 1, nphi=1, **zonal)
        squared = ducc0.sht.analysis_2d(map=profile**2, lmax=band, **zonal)[0].real / norms
        smoothed = with_lmax(mask_modes, band) * per_mode(squared / squared[0])
        return synthesise(smoothed, self.nside, workers).clip(0)


def bumps_for(prior: Spectrum, lowest: int) -> list[Bump]:
    """From narrow to wide, down to the band limit `lowest`. `prior` is N / D for each multipole."""
    bumps: list[Bump] = []
    lmax = len(prior) - 1
    while lmax > lowest:
        bump = Bump.of(prior[: lmax + 1])
        if not bumps:
            wanted = bump.stiffness < FIRST_STIFFNESS
        else:
            gain = bumps[-1].stiffness / bump.stiffness
            wanted = gain > STIFFNESS_STEP or (gain > 1.2 and bumps[-1].lmax > BAND_STEP * lmax)
        if wanted:
            bumps.append(bump)
        lmax = int(lmax / 1.11)
    return bumps


@dataclass(frozen=True, eq=False)
class Level:
    """One width of bump, with a weight for each position."""

    window: Modes
    weights: Array
    nside: int

    def add_correction(self, residual: Modes, corrected: Modes, workers: int) -> None:
        maps = synthesise(residual[:, : self.window.size] * self.window, self.nside, workers)
        maps *= self.weights
        modes = analyse(maps, lmax_of(self.window), workers)
        modes *= self.window
        corrected[:, : self.window.size] += modes


def levels_of(bumps: list[Bump], mask_modes: Modes, dtype: DTypeLike, workers: int) -> list[Level]:
    """Each level adds only what the narrower one before it lacks, so deep in a gap they sum to D / N."""
    levels, narrower = [], math.inf
    for bump in bumps:
        share = bump.observed_share(mask_modes, workers)
        weights = 1 / (share + bump.stiffness) - 1 / (share + narrower)
        levels.append(Level(per_mode(bump.window.astype(dtype)), weights.astype(dtype), bump.nside))
        narrower = bump.stiffness
    return levels
