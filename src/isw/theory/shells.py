"""The line of sight, cut into shells of equal width in log r."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from isw._base.types import Array
from isw.theory.cosmology import Cosmology
from isw.theory.curves import Curve

LOG_SPAN = 21.0
"""The range of log r, and of log k. The shells below NEAREST are the FFT's padding."""
NEAREST = 0.3
"""In Mpc. Linear theory puts no power in anything closer."""

_FEWEST, _MOST = 4096, 65536
_THIN_MPC = 3.0


@dataclass(frozen=True, eq=False)
class Shells:
    """Shells out to last scattering, with the background at their centres."""

    cosmology: Cosmology
    r: Array
    z: Array
    z_edges: Array
    expansion: Array
    growth: Array
    growth_rate: Array

    @property
    def step(self) -> float:
        return LOG_SPAN / len(self.r)

    @property
    def thickness(self) -> Array:
        return self.r * self.step


def shells_resolving(cosmology: Cosmology, distributions: Iterable[Curve]) -> Shells:
    """Enough shells for the narrowest n(z), so that sharp edges cost no accuracy."""
    coarse = equal_shells(cosmology, _FEWEST)
    refinement = max([1.0, *(_refinement(coarse, nz) for nz in distributions)])
    count = min(_FEWEST << math.ceil(math.log2(refinement)), _MOST)
    return coarse if count == _FEWEST else equal_shells(cosmology, count)


def _refinement(shells: Shells, nz: Curve) -> float:
    """Aim at 64 shells across the sample. Fewer do once they are so thin that P(k) has died away."""
    shares = nz.integrals(shells.z_edges)
    filled = 1 / np.sum(shares**2)
    return float(np.clip(shares @ shells.thickness / _THIN_MPC, 24 / filled, 64 / filled))


def equal_shells(cosmology: Cosmology, count: int) -> Shells:
    # Edges and centres alternate.
    r = cosmology.distance[-1] * np.exp(np.linspace(-LOG_SPAN, 0, 2 * count + 1))
    z = _redshift_at(cosmology, r)
    background = (cosmology.expansion, cosmology.growth, cosmology.growth_rate)
    return Shells(
        cosmology, r[1::2], z[1::2], z[::2], *(np.interp(z[1::2], cosmology.z, y) for y in background)
    )


def _redshift_at(cosmology: Cosmology, r: Array) -> Array:
    """Cubic Hermite interpolation with dz/dr = H: straight lines would put steps in every shell's share."""
    distance, z, slope = cosmology.distance, cosmology.z, cosmology.expansion
    left = np.clip(np.searchsorted(distance, r) - 1, 0, len(z) - 2)
    width, rise = np.diff(distance)[left], np.diff(z)[left]
    t = (r - distance[left]) / width
    bend = (1 - t) * (slope[left] * width - rise) - t * (slope[left + 1] * width - rise)
    return z[left] + t * rise + t * (1 - t) * bend
