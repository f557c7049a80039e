"""The monopole, dipole and templates, removed from maps or from a stack's weights in pixel space."""

import numpy as np

from isw._base.types import Array
from isw._base.workers import run_all, slices
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.transforms import pixel_area

VALUES_IN_CACHE = 2**17
PIECES = 16
"""A fixed number, so that sums do not depend on the threads."""


def removed_components(footprint: Footprint, workers: int) -> Array:
    """Orthonormal maps that are zero where nothing is observed."""
    components = np.empty((len(footprint.removed), footprint.observed.size))
    for row, component in zip(components, footprint.removed_maps(workers), strict=True):
        np.multiply(component, np.sqrt(pixel_area(footprint.nside)), out=row)
    return components


def cleaned(maps: Array, components: Array, workers: int) -> Array:
    """In place. The projection is symmetric, so cleaning a stack's weights cleans every map for it."""
    amplitudes = products(maps, components, workers)

    def subtract(blocks: list[slice]) -> None:
        for block in blocks:
            maps[:, block] -= amplitudes @ components[:, block]

    run_all(subtract, _pieces(len(maps), maps.shape[1]), workers)
    return maps


def products(first: Array, second: Array, workers: int) -> Array:
    """``first @ second.T`` for two stacks of maps, summed in double precision."""

    def summed(blocks: list[slice]) -> Array:
        total = np.zeros((len(first), len(second)))
        for block in blocks:
            left = first[:, block].astype(float, copy=False)
            total += left @ (left if second is first else second[:, block].astype(float, copy=False)).T
        return total

    return np.sum(run_all(summed, _pieces(len(first), first.shape[1]), workers), axis=0)


def _pieces(maps: int, pixels: int) -> list[list[slice]]:
    blocks = slices(pixels, max(1024, VALUES_IN_CACHE // maps))
    return [blocks[some] for some in slices(len(blocks), max(8, -(-len(blocks) // PIECES)))]
