"""The mean of the patches of sky about the objects."""

import numpy as np
from scipy.special import zeta

from isw._base.types import Array
from isw._base.workers import in_threads, slices
from isw._core.points import Operation
from isw.harmonics.points import evaluate
from isw.stacking.apertures import Centres

SIDE = 35
OBJECTS_AT_ONCE = 96
_ORDERS = 2 * np.arange(8)
_COTANGENT = -2 * zeta(_ORDERS) / np.pi**_ORDERS
"""The series of θ cot θ."""


def stacked_images(centres: Centres, maps: Array, reach: float, workers: int) -> Array:
    """Shape (maps, SIDE, SIDE): rows run north and columns east, out to `reach` units of radius.

    The projection keeps distances from the centre. Points that no object observes are NaN.
    """
    east, north = np.meshgrid(*2 * [np.linspace(-1, 1, SIDE)])
    distance = np.hypot(east, north)
    inside = distance <= 1 + 1 / SIDE
    # A point lies along θ cot θ times the centre plus its offset: one matrix product for all objects.
    grid = np.vstack(
        [_COTANGENT[:, None] * distance[inside] ** _ORDERS[:, None], east[inside], north[inside]]
    )
    longitude, angle = centres.angles[1], reach * centres.sizes[:, None]
    eastward = np.column_stack([-np.sin(longitude), np.cos(longitude), 0 * longitude])
    offsets = np.stack([eastward * angle, np.cross(centres.directions, eastward) * angle], axis=-1)
    to_pixels = Operation("vec2pix", centres.nside, exact=False)

    def summed(some: slice) -> Array:
        along = centres.directions[some, :, None] * angle[some, None] ** _ORDERS
        vectors = np.moveaxis(np.concatenate([along, offsets[some]], axis=-1), 1, 0) @ grid
        pixels = np.empty(vectors.shape[1:], np.int64)
        evaluate(to_pixels, list(vectors.reshape(3, -1)), [pixels.ravel()])
        weights = centres.weights[some]
        seen = abs(weights) @ centres.observed.take(pixels)
        return np.array([seen, *(weights @ each.take(pixels) for each in maps)])

    total = sum(in_threads(summed, slices(len(angle), OBJECTS_AT_ONCE), workers), np.zeros((1, 1)))
    images = np.full((len(maps), SIDE, SIDE), np.nan)
    images[:, inside] = total[1:] / np.where(total[0] > 0, total[0], np.nan)
    return images
