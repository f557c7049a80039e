"""The unweighted least-squares monopole and dipole of a contiguous float32 or float64 map."""

import math
from functools import reduce

import numpy as np

from isw._base.types import Array
from isw._base.workers import run_all, slices
from isw._core import pixels
from isw.harmonics.transforms.rings import nside_of, ring_angles


def normal_equations(
    sky: Array, *, nest: bool = False, bad: float = math.nan, least_z: float = 0.0, workers: int = 1
) -> Array:
    """The 4 × 5 sums of (1, x, y, z) times (1, x, y, z, value).

    They run over the finite pixels that are not `bad` and have |z| ≥ `least_z`.
    """
    fitted = fitted_rings(nside_of(sky), least_z).view(np.uint8)

    def partial_sums(faces: slice) -> Array:
        sums = np.zeros((4, 5))
        pixels.dipole_sums(sky, nest, bad, fitted, faces.start, faces.stop, sums)
        return sums

    return reduce(np.add, run_all(partial_sums, _face_ranges(sky), workers))


def fitted_rings(nside: int, least_z: float) -> Array:
    """Which northern rings have z ≥ `least_z`. One on the edge counts, however z was rounded."""
    return ring_angles(nside)[0] >= least_z - 1e-15


def subtract_dipole(
    sky: Array, fit: Array, *, nest: bool = False, bad: float = math.nan, workers: int = 1
) -> None:
    """Remove these multiples of 1, x, y and z, in place, from the finite pixels that are not `bad`."""
    run_all(
        lambda faces: pixels.subtract_dipole(sky, nest, bad, faces.start, faces.stop, fit),
        _face_ranges(sky),
        workers,
    )


def _face_ranges(sky: Array) -> list[slice]:
    return slices(12, 1 if sky.size > 500_000 else 12)
