"""The compensated top hat and the radial profile: means over discs and rings about each object."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Mask
from isw._base.workers import run_all, slices
from isw._core.discs import RINGS, Discs
from isw.harmonics.transforms.rings import nside_of, ring_angles, ring_lengths
from isw.stacking.objects import Objects

LARGEST_DEGREES = 90.0
OBJECTS_AT_ONCE = 1280


@dataclass(frozen=True, eq=False)
class Centres:
    """Objects on one map's observed pixels, from north to south. `order` is their place in the catalogue.

    `sizes` are the radians in one unit of radius: a degree, or each object's own radius.
    """

    observed: Mask
    directions: Array
    sizes: Array
    weights: Array
    order: Array

    @classmethod
    def of(cls, objects: Objects, observed: Mask, frame: str) -> "Centres":
        directions, ones = objects.directions(frame), np.ones(len(objects))
        order = np.argsort(_colatitudes(directions), kind="stable")
        sizes, weights = (ones if each is None else each for each in (objects.radius, objects.weight))
        pixels = np.ascontiguousarray(observed)
        return cls(pixels, directions[order], np.radians(sizes[order]), weights[order], order)

    @property
    def nside(self) -> int:
        return nside_of(self.observed)

    @property
    def small_size(self) -> float:
        """What sets the resolution that a stack needs. A few smaller objects hardly matter."""
        return float(np.quantile(self.sizes, 0.25))

    @cached_property
    def angles(self) -> Array:
        """Colatitudes and longitudes."""
        return np.array([_colatitudes(self.directions), np.arctan2(*self.directions.T[1::-1])])

    def check_fit(self, radius: float) -> None:
        if (largest := math.degrees(radius * self.sizes.max())) > LARGEST_DEGREES:
            raise InputError(
                f"the largest radius is {largest:.4g}° on the sky, and the limit is {LARGEST_DEGREES:g}°; "
                "lower radii, and check their unit"
            )

    def discs(self, radii: Array, chosen: slice = slice(None)) -> Discs:
        """Of each of `radii` about each chosen centre."""
        observed, scaled = self.observed.view(np.uint8), np.outer(radii, self.sizes[chosen])
        return Discs(_rings(self.nside), observed, self.angles[0, chosen], self.angles[1, chosen], scaled)

    def sums(self, radii: Array, values: Array | None, workers: int) -> Array:
        """Shape (2, radii, objects): the count of observed pixels in each disc, and their sum of `values`."""
        pieces = slices(len(self.sizes), OBJECTS_AT_ONCE)
        sums = run_all(lambda chosen: self.discs(radii, chosen).sums(values), pieces, workers)
        return np.moveaxis(np.concatenate(sums, axis=1), -1, 0)


@dataclass(frozen=True, eq=False)
class Apertures:
    """Filters that add up the means over adjoining rings, each with its sign.

    `edges` has a row of rising radii for each filter, and `signs` an entry for each ring between them.
    """

    edges: Array
    signs: Array

    @classmethod
    def top_hats(cls, radii: Array) -> "Apertures":
        """The mean inside R less the mean between R and √2 R (Granett, Neyrinck & Szapudi 2008)."""
        return cls(np.outer(radii, [0, 1, math.sqrt(2)]), np.array([1.0, -1.0]))

    @classmethod
    def rings(cls, radii: Array) -> "Apertures":
        """The mean between each radius and the one before."""
        if (np.diff(radii) <= 0).any():
            raise InputError("the radii of a profile are the outer edges of its rings; give rising radii")
        return cls(np.column_stack([np.r_[0, radii[:-1]], radii]), np.ones(1))

    def of_each_object(self, centres: Centres, values: Array, coverage: float, workers: int) -> Array:
        """Shape (filters, objects), with NaN where an object is left out."""
        inverse_counts, sums = self._in_rings(centres, values, coverage, workers)
        return np.where(inverse_counts[:, 0] > 0, self.signs @ (sums * inverse_counts), np.nan)

    def paint(self, centres: Centres, coverage: float, maps: Array, workers: int) -> Array:
        """Fill `maps` with each filter's weight on each pixel, and return how many objects each one uses."""
        inverse_counts, _ = self._in_rings(centres, None, coverage, workers)
        weights = centres.weights * (inverse_counts[:, 0] > 0)

        def paint_one(index: int) -> None:
            shares = weights[index] / (abs(weights[index]).sum() or 1)
            levels = self.signs[:, None] * inverse_counts[index] * shares
            # A ring is its outer disc less its inner one.
            heights = -np.diff(levels, axis=0, prepend=0, append=0)
            drawn = self.edges[index] > 0
            centres.discs(self.edges[index, drawn]).paint(heights[drawn], maps[index])

        run_all(paint_one, range(len(maps)), workers)
        return np.count_nonzero(weights, axis=1)

    def usable(self, centres: Centres, coverage: float, workers: int) -> Mask:
        """Shape (filters, objects): whether enough of each of an object's rings is observed."""
        return self._in_rings(centres, None, coverage, workers)[0][:, 0] > 0

    def _in_rings(
        self, centres: Centres, values: Array | None, coverage: float, workers: int
    ) -> tuple[Array, Array]:
        """1 / (observed pixels), or 0 for an object that is left out, and the sum of `values`.

        Both have shape (filters, rings, objects).
        """
        radii, places = np.unique(self.edges, return_inverse=True)
        places = places.reshape(self.edges.shape)
        counts, sums = np.diff(centres.sums(radii, values, workers)[:, places], axis=2)
        usable = counts > 0
        if coverage:
            whole = replace(centres, observed=np.ones_like(centres.observed))
            usable &= counts >= coverage * np.diff(whole.sums(radii, None, workers)[0, places], axis=1)
        return usable.all(axis=1, keepdims=True) / np.maximum(counts, 1), sums


def _colatitudes(directions: Array) -> Array:
    return np.arctan2(np.hypot(directions[:, 0], directions[:, 1]), directions[:, 2])


@lru_cache(maxsize=4)
def _rings(nside: int) -> Array:
    """The colatitude, length and shift of each ring, padded with empty ones as the kernel wants."""
    northern = np.arctan2(*ring_angles(nside)[::-1])
    lengths, ring = ring_lengths(nside), np.arange(1, 4 * nside)
    shifts = np.where((lengths == 4 * nside) & ((ring - nside) % 2 == 1), 0, 0.5)
    table = np.array([np.r_[northern, np.pi - northern[-2::-1]], lengths, shifts])
    return np.hstack([table, np.tile([[table[0, -1]], [0], [0]], -len(ring) % RINGS)])
