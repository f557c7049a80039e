"""Rotation of a_lm in healpy's layout, with mmax = lmax."""

import math
from itertools import pairwise

import numpy as np

from isw._base.types import Array
from isw._base.workers import piece_count, run_all, useful_threads
from isw._core import sht


def euler_angles(matrix: Array) -> tuple[float, float, float]:
    """The turns ψ about z, θ about y and φ about z that, in this order, make up a rotation matrix."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = matrix.tolist()
    theta, phi = math.atan2(math.hypot(zx, zy), zz), math.atan2(yz, xz)
    # Near a pole φ is ill defined, but the sum or difference of φ and ψ is not.
    if zz > 0:
        return math.atan2(yx - xy, xx + yy) - phi, theta, phi
    return phi - math.atan2(-yx - xy, yy - xx), theta, phi


def rotation_seconds(lmax: int) -> float:
    """About how long one core takes over one field."""
    return 1e-10 * lmax**3


def rotate_alm(alm: Array, lmax: int, psi: float, theta: float, phi: float, workers: int = 1) -> None:
    """Turn the rows of a contiguous complex128 array in place."""
    # A turn about y is a turn about z between two quarter turns.
    angles = np.array([-1j * (psi + math.pi / 2), -1j * (theta + math.pi), -1j * (phi + math.pi / 2)])
    phases = np.exp(angles[:, None] * np.arange(lmax + 1))
    seconds = len(alm) * rotation_seconds(lmax)
    threads = useful_threads(workers, seconds)
    # The cost of a degree grows as its square.
    pieces = piece_count(seconds, threads, least=4)
    edges = [round((lmax + 1) * math.cbrt(piece / pieces)) for piece in range(pieces + 1)]
    run_all(lambda degrees: sht.rotate(alm, phases, *degrees), pairwise(edges), threads)
