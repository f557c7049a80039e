"""Rotation of a_lm in healpy's layout, with mmax = lmax."""

import math
from functools import partial

import numpy as np

from isw._base.types import Array
from isw._core import sht
from isw.harmonics.transforms.crew import Crew


def euler_angles(matrix: Array) -> tuple[float, float, float]:
    """The turns ψ about z, θ about y and φ about z that, in this order, make up a rotation matrix."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = matrix.tolist()
    theta, phi = math.atan2(math.hypot(zx, zy), zz), math.atan2(yz, xz)
    # Near a pole φ is ill defined, but the sum or difference of φ and ψ is not.
    if zz > 0:
        return math.atan2(yx - xy, xx + yy) - phi, theta, phi
    return phi - math.atan2(-yx - xy, yy - xx), theta, phi


def rotate_alm(alm: Array, lmax: int, psi: float, theta: float, phi: float, workers: int = 1) -> None:
    """Turn the rows of a contiguous complex128 array in place."""
    # A turn about y is a turn about z between two quarter turns.
    angles = np.array([-1j * (psi + math.pi / 2), -1j * (theta + math.pi), -1j * (phi + math.pi / 2)])
    phases = np.exp(angles[:, None] * np.arange(lmax + 1))

    def edges(pieces: int) -> Array:
        return np.rint((lmax + 1) * np.cbrt(np.arange(pieces + 1) / pieces)).astype(int)

    with Crew(workers) as crew:
        crew.share(partial(sht.rotate, alm, phases), lmax + 1, len(alm) * lmax**3 / 1.5, edges)
