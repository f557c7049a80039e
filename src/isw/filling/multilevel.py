"""A preconditioner for G + N / D whose iterations hardly grow with the band limit.

The slow modes lie inside the gaps, where N / D acts as an elliptic operator. As in additive multilevel
methods (Bramble, Pasciak & Xu 1990), the inverse is approximated by a sum over bumps φ of every width and
position, of φ φᵀ / φᵀ(G + N / D)φ. A bump that touches observed pixels counts for little, so no level needs
to know the mask's shape. Each level costs one product like G's, at the band limit of its bumps.
"""

import math
from dataclasses import dataclass

import ducc0
import numpy as np

from isw._base.types import Array, Modes, Spectrum
from isw.harmonics.masked.operator import MaskedOperator
from isw.harmonics.modes import multiplicity, per_mode, with_lmax
from isw.harmonics.transforms import analyse, synthesise

FIRST_STIFFNESS = 0.1
"""A bump that is stiffer than this is served well enough by the diagonal."""
STIFFNESS_STEP, BAND_STEP = 16.0, 1.65
"""A new level starts where the stiffness or the band limit has fallen by this factor."""
LEAST_SINGLE_STIFFNESS = 3e-6
"""Below this, float32 would spill a gap's large weights onto the observed sky."""
TAPER = 1.0
"""Added to the taper that would bring a bump's tails down to its stiffness."""
GRID = 0.9
"""A level's nside times its bumps' σ in radians. Coarser grids miss the edges of the gaps."""


@dataclass(frozen=True, eq=False)
class Bump:
    """The exponential of a semicircle in l, which is nearly the most compact band-limited shape on the sky.

    `stiffness` is its mean N / D. Its tails fall to about that share of its weight.
    """

    window: Spectrum
    stiffness: float
    nside: int

    @classmethod
    def of(cls, prior: Spectrum) -> "Bump":
        """The narrowest within the band of `prior`. Taper and stiffness depend on each other."""
        lmax, stiffness = len(prior) - 1, 1e-3
        semicircle = np.sqrt(1 - (np.arange(lmax + 1) / (lmax + 1)) ** 2)
        for _ in range(3):
            taper = TAPER + 0.5 * math.log1p(1 / stiffness)
            window = np.exp(taper * (semicircle - 1))
            stiffness = float(np.average(prior, weights=multiplicity(lmax) * window**2))
        return cls(window, stiffness, math.ceil(GRID * lmax / math.sqrt(taper + 1.5)))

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
    """One width of bump. `weights` multiplies a sky by a weight for each position."""

    window: Modes
    weights: MaskedOperator

    def add_correction(self, residual: Modes, corrected: Modes, workers: int) -> None:
        modes = np.multiply(residual[:, : self.window.size], self.window, dtype=self.window.dtype)
        modes = self.weights.apply(modes, workers=workers)
        modes *= self.window
        corrected[:, : self.window.size] += modes


def levels_of(bumps: list[Bump], mask_modes: Modes, workers: int) -> list[Level]:
    """Each level adds only what the narrower one before it lacks, so deep in a gap they sum to D / N."""
    levels: list[Level] = []
    narrower = math.inf
    for bump in bumps:
        share = bump.observed_share(mask_modes, workers)
        weights = 1 / (share + bump.stiffness) - 1 / (share + narrower)
        # By trial, the edges and the widest modes are the last to converge, and gain from more weight.
        weights *= (bumps[0].lmax / bump.lmax) ** 0.4 if levels else 1.8
        window = bump.window.astype(np.float32 if bump.stiffness > LEAST_SINGLE_STIFFNESS else np.float64)
        operator = MaskedOperator(analyse(weights, 2 * bump.lmax, workers), bump.lmax)
        levels.append(Level(per_mode(window), operator))
        narrower = bump.stiffness
    return levels
