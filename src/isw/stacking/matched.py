"""The matched filter: the least-variance estimate of the height of a profile whose shape is known."""

import math
import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from isw._base.arguments import numbers
from isw._base.errors import InputError
from isw._base.tables.formats import open_tables
from isw._base.types import Array, FilePath, Spectrum
from isw._base.workers import slices
from isw._core.legendre import polynomials
from isw.harmonics.modes import per_mode
from isw.harmonics.points import pixels_at
from isw.harmonics.transforms import analyse, pixel_area, synthesise
from isw.harmonics.windows import pixel_window
from isw.sky.frames import angles_of
from isw.stacking.apertures import Apertures, Centres
from isw.stacking.cleaning import cleaned

Shape: TypeAlias = Callable[[Array], Array]
ShapeLike: TypeAlias = Shape | tuple[Array, Array] | FilePath

SIZE_RATIO = 1.15
"""Objects are shared between sizes this far apart, which blurs a Gaussian by 0.2%."""
POWER_FLOOR = 1e-6
"""Of the greatest power. It keeps the filter from trusting scales that the beam has erased."""


def as_shape(shape: ShapeLike | None) -> Shape:
    """The profile as a function of θ / R. A table falls to zero after its last row."""
    if shape is None:
        return lambda x: np.exp(-(x**2) / 2)
    if callable(shape):
        return shape
    given: Any = shape
    if isinstance(shape, str | os.PathLike):
        with open_tables(shape, lambda name: False) as tables:
            given = tables[0].read(tables[0].data_columns())
    table = numbers("shape", given).astype(float)
    if table.ndim != 2 or len(table) != 2 or table.shape[1] < 2 or not (np.diff(table[0]) > 0).all():
        raise InputError("shape is not a function, nor two columns of rising θ / R and the profile there")
    return lambda x: np.interp(x, table[0], table[1], right=0)


def paint_matched(
    centres: Centres,
    radii: Array,
    shape: Shape,
    power: Spectrum,
    window: Spectrum,
    components: Array,
    coverage: float,
    maps: Array,
    workers: int,
) -> Array:
    """Fill `maps` with the weights τ_l / C_l about every observed centre, and return how many those are.

    Each is divided by its response to the profile τ on all the objects, so neither the mask nor the
    neighbours bias the height.
    """
    nside, lmax = centres.nside, len(window) - 1
    pixels = pixels_at(nside, *angles_of(centres.directions), np.eye(3))
    used = centres.observed[pixels] & (centres.weights != 0)
    if coverage:
        used &= Apertures.rings(radii.max(keepdims=True)).usable(centres, coverage, workers)[0]
    if not used.any():
        return np.zeros(len(radii), int)

    place = np.log(centres.sizes / centres.sizes.min()) / math.log(SIZE_RATIO)
    nodes = np.unique([np.floor(place), np.ceil(place)])
    points = np.empty((2, len(nodes), (lmax + 1) ** 2), np.float32)
    for index, node in enumerate(nodes):
        share = np.maximum(1 - abs(place - node), 0)
        masses = share * centres.weights * used, share * np.sign(centres.weights)
        deposited = np.array([np.bincount(pixels, each, centres.observed.size) for each in masses])
        points[:, index] = analyse(deposited / pixel_area(nside), lmax, workers)

    transforms = _transforms(shape, np.outer(radii, centres.sizes.min() * SIZE_RATIO**nodes), lmax) * window
    inverse = (np.arange(lmax + 1) >= 2) / (power[: lmax + 1] + POWER_FLOOR * power.max())
    # A true centre lies anywhere in its pixel, which smooths the profile as the pixel window does.
    factors = np.stack([transforms * inverse, transforms * pixel_window(nside, lmax)], axis=1)
    for weights, own in zip(maps, factors.astype(np.float32), strict=True):
        modes = sum(per_mode(own[:, index]) * points[:, index] for index in range(len(nodes)))
        filtered, signal = synthesise(np.asarray(modes), nside, workers) * centres.observed
        response = filtered @ cleaned(signal[None].astype(float), components, workers)[0]
        if not response > 0:
            raise InputError("the matched filter sees nothing of this shape; check shape, radii and the mask")
        np.divide(filtered, response, out=weights, casting="unsafe")
    return np.full(len(radii), used.sum())


def _transforms(shape: Shape, angles: Array, lmax: int) -> Array:
    """τ_l = 2π ∫ τ(θ / R) P_l(cos θ) sin θ dθ, on a new last axis, for each R in `angles`."""
    # Two-point Gauss rules on panels that are fine at the centre, and that resolve P_lmax everywhere.
    edges = np.union1d(np.linspace(0, np.pi, 2 * lmax + 200), angles.min() * np.linspace(0, 4, 65))
    edges = edges[edges <= np.pi]
    theta = (edges[:-1] + np.outer([0.5 - 12**-0.5, 0.5 + 12**-0.5], np.diff(edges))).ravel()
    measure = np.pi * np.tile(np.diff(edges), 2) * np.sin(theta)
    x = theta / angles.reshape(-1, 1)
    profiles = numbers("shape", shape(x))
    if profiles.shape != x.shape or not np.isfinite(profiles).all():
        raise InputError("shape must give a finite value for each θ / R in an array")
    transforms = np.zeros((angles.size, lmax + 1))
    for some in slices(theta.size, 256):
        legendre = np.empty((lmax + 1, some.stop - some.start))
        polynomials(np.cos(theta[some]), legendre)
        transforms += (profiles[:, some] * measure[some]) @ legendre.T
    return transforms.reshape(*angles.shape, lmax + 1)
