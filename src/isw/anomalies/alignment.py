"""The quadrupole's and octopole's alignments (Slosar & Seljak 2004) and planarity, over a batch of skies."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import ducc0
import numpy as np
from numpy.polynomial.polynomial import polyder, polyval

from isw._base.errors import InputError
from isw._base.types import Array
from isw._core import alignment
from isw.anomalies.vectors import as_rows, check_directions_exist, fill_vectors, in_chunks
from isw.harmonics.modes import alm_from_modes
from isw.sky.frames import frame_rotation, unit_vectors

SECTORS, RINGS, SPOKES = 4, 8, 7
STEPS = 3
LONGEST_STEP = 0.15


@dataclass(frozen=True, eq=False)
class Alignments:
    """One value for each sky, or three on a last axis for `areas` and `ecliptic3`.

    Attributes
    ----------
    power2, power3
        l(l + 1)/2π times the mean square of the modes (Eq 6 and 9).
    axes
        d, the absolute cosine between the two angular-momentum axes (Eq 15).
    areas
        A₁ ≥ A₂ ≥ A₃, the unsigned products of the quadrupole's area vector with the octopole's (Eq 17).
    features
        I, the integral of the squared product of the two maps, each scaled to unit power (Eq 20).
    ecliptic2, ecliptic3
        B₂ and B₃₁ ≤ B₃₂ ≤ B₃₃, the absolute cosines between each area vector and the pole (Section IV.4).
        Two equal multipole vectors span no area, and give 0.
    """

    power2: Array
    power3: Array
    axes: Array
    areas: Array
    features: Array
    ecliptic2: Array
    ecliptic3: Array


def alignments(modes: Array, *, pole: Any = None, workers: int | None = None) -> Alignments:
    """Every quadrupole and octopole statistic of Slosar & Seljak (2004), for each sky.

    Parameters
    ----------
    modes : array, shape (..., 12)
        Galactic real modes: five for l = 2, then seven for l = 3.
    pole : (longitude, latitude) in degrees, or (x, y, z), optional
        The axis that B is measured against. The default is the ecliptic pole.
    workers : int, optional

    Returns
    -------
    Alignments

    Examples
    --------
    >>> import isw
    >>> both_in_the_plane = [0, 0, 0, 1, 0] + [0, 0, 0, 0, 0, 1, 0]
    >>> round(float(isw.alignments(both_in_the_plane).axes), 6)
    1.0
    """
    rows, batch = as_rows(modes)
    if rows.shape[1] != 12:
        raise InputError(
            f"modes has {rows.shape[1]} values on its last axis; give 5 for l = 2, then 7 for l = 3"
        )
    axis, nodes = pole_vector(pole), _feature_nodes()
    table = np.empty((alignment.STATISTICS, len(rows)))

    def measure(chunk: slice) -> None:
        skies = rows[chunk]
        vectors2 = fill_vectors(skies[:, :5], np.empty((len(skies), 2, 3)))
        vectors3 = fill_vectors(skies[:, 5:], np.empty((len(skies), 3, 3)))
        alignment.statistics(skies, vectors2, vectors3, axis, nodes, table[:, chunk])

    in_chunks(measure, len(rows), 2048, workers)
    found = table.reshape(len(table), *batch)
    areas, ecliptic3 = np.moveaxis(found[3:6], 0, -1), np.moveaxis(found[8:], 0, -1)
    return Alignments(found[0], found[1], found[2], areas, found[6], found[7], ecliptic3)


def pole_vector(pole: Any) -> Array:
    if pole is None:
        return frame_rotation("ecliptic", "galactic")[:, 2].copy()
    given = np.asarray(pole)
    if given.dtype.kind in "iuf" and np.isfinite(given).all():
        if given.shape == (2,) and abs(given[1]) <= 90:
            return unit_vectors(*given.astype(np.float64))
        if given.shape == (3,) and given.any():
            return given.astype(np.float64) / math.hypot(*given)
    raise InputError(f"pole={pole!r} is not a direction; give (longitude, latitude) in degrees, or (x, y, z)")


@cache
def _feature_nodes() -> Array:
    """The 12 harmonics on a grid that integrates degree 10 exactly. T₂²T₃² is even, so its north will do."""
    rings, longitudes = 6, 11
    grid = {"lmax": 3, "spin": 0, "geometry": "GL", "ntheta": rings, "nphi": longitudes}
    harmonics = [ducc0.sht.synthesis_2d(alm=alm[None], **grid)[0] for alm in alm_from_modes(np.eye(16)[4:])]
    weights = 2 * ducc0.sht.get_gridweights("GL", rings) / longitudes
    return (np.stack(harmonics, axis=-1) * weights[:, None, None] ** 0.25)[: rings // 2].reshape(-1, 12)


def octopole_planarity(modes: Array, *, workers: int | None = None) -> Array:
    """t, the largest share of the octopole's power that m = ±3 holds about any axis.

    It is that of de Oliveira-Costa et al. (2004).

    Parameters
    ----------
    modes : array, shape (..., 7)
        The real modes of l = 3, in any frame.
    workers : int, optional

    Returns
    -------
    ndarray, shape (...)
        1 for a wholly planar octopole.

    Examples
    --------
    >>> import isw
    >>> round(float(isw.octopole_planarity([0, 0, 0, 0, 0, 1, 0])), 6)
    1.0
    """
    rows, batch = as_rows(modes)
    if rows.shape[1] != 7:
        raise InputError(f"modes has {rows.shape[1]} values on its last axis; give the 7 of l = 3")
    check_directions_exist(rows)
    shares = np.empty(len(rows))
    in_chunks(lambda chunk: np.copyto(shares[chunk], _planarity(rows[chunk])), len(rows), 256, workers)
    return shares.reshape(batch)


def _planarity(rows: Array) -> Array:
    """About the axis whose stereographic coordinate is z, |a_33|² is |Q(z)|² / (1 + |z|²)⁶.

    Q is the polynomial whose roots are the multipole vectors. That has several peaks, so Newton's method
    climbs from the best grid point in each sector of a hemisphere.
    """
    rows = rows / abs(rows).max(axis=1, keepdims=True)
    positive = (rows[:, 1::2] + 1j * rows[:, 2::2]).T / math.sqrt(2)
    harmonics = np.vstack([(positive.conj() * [[-1], [1], [-1]])[::-1], rows[:, 0], positive])
    polynomial = harmonics * np.sqrt([[math.comb(6, power)] for power in range(7)])

    points, basis = _grid()
    on_grid = abs(polynomial.T @ basis).reshape(len(rows), *points.shape)
    z = points[np.arange(SECTORS), on_grid.argmax(axis=2)].T
    derivatives = polyder(polynomial), polyder(polynomial, 2)
    value = polyval(z, polynomial, tensor=False)
    best = on_grid.max(axis=(1, 2))
    for _ in range(STEPS):
        first, second = (polyval(z, each, tensor=False) / value for each in derivatives)
        z = z + _newton_step(z, first, second)
        value = polyval(z, polynomial, tensor=False)
        best = np.fmax(best, np.fmax.reduce(abs(value) / (1 + abs(z) ** 2) ** 3))
    return 2 * best**2 / np.vecdot(rows, rows)


def _newton_step(z: Array, first: Array, second: Array) -> Array:
    """Towards the peak of log |Q|² − 6 log(1 + |z|²), given Q′/Q and Q″/Q."""
    inverse = 1 / (1 + abs(z) ** 2)
    slope = first - 6 * z.conj() * inverse
    bend, mixed = second - first**2 + 6 * (z.conj() * inverse) ** 2, -6 * inverse**2
    # Where the surface is a saddle or a ridge, it is taken to curve down a little.
    mixed = np.minimum(mixed, -1.001 * abs(bend))
    step = (slope.conj() * mixed - slope * bend.conj()) / (abs(bend) ** 2 - mixed**2)
    return step / np.maximum(1, abs(step) / LONGEST_STEP)


@cache
def _grid() -> tuple[Array, Array]:
    """Points of a hemisphere, one sector to a row, and the matrix from Q's coefficients to a_33 on them."""
    radii = np.tan((np.arange(RINGS) + 0.5) * math.pi / 4 / RINGS)
    spokes = np.exp(2j * math.pi * np.arange(SECTORS * SPOKES) / (SECTORS * SPOKES))
    points = np.outer(spokes, radii).ravel()
    return points.reshape(SECTORS, -1), points ** np.arange(7)[:, None] / (1 + abs(points) ** 2) ** 3
