"""Maps times their masks and weights, as harmonics: what a masked spectrum is measured from."""

from dataclasses import dataclass

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes
from isw._base.workers import slices
from isw.harmonics.masked.coupling import ProjectedMask
from isw.harmonics.masked.dipoles import DipoleFit
from isw.harmonics.masked.footprint import PIXELS_AT_ONCE
from isw.harmonics.modes import mode_count
from isw.harmonics.transforms import analyse, rotate
from isw.sky.frames import frame_rotation
from isw.sky.observed import FEWEST_PIXELS, ObservedSky
from isw.sky.resampling import resample


@dataclass(frozen=True, eq=False)
class WeightedMaps:
    """A stack of maps y on pixels of weight w. `data` holds A w y, less any fitted monopole and dipole."""

    sky: ObservedSky
    weights: Array
    mask: ProjectedMask
    data: Modes

    def times(self, other: "WeightedMaps") -> Array:
        """The product of the two maps' weights, on the coarser of their grids."""
        coarse, fine = sorted([self, other], key=lambda maps: maps.sky.nside)
        return coarse.weights * resample(fine.weights, fine.sky.frame, coarse.sky.nside, coarse.sky.frame)


def weighted_maps(
    sky: ObservedSky,
    weights: Array | None,
    name: str,
    *,
    lmax: int,
    frame: str,
    remove_dipole: bool,
    workers: int,
    like: WeightedMaps | None = None,
) -> WeightedMaps:
    """Harmonics in `frame`. Those of the mask are taken from `like` if it has the same one."""
    weights = sky.observed.astype(float) if weights is None else weights.astype(float)
    if weights.min() < 0:
        raise InputError(f"the weights of {name} have negative values; give weights of zero or more")
    if (pixels := np.count_nonzero(weights)) < FEWEST_PIXELS:
        raise InputError(f"{name} has only {pixels} observed pixels; it needs {FEWEST_PIXELS} or more")

    def harmonics(maps: Array, lmax: int) -> Modes:
        modes = analyse(maps, lmax, workers)
        return modes if sky.frame == frame else rotate(modes, frame_rotation(sky.frame, frame), workers)

    if like and like.sky.frame == sky.frame and np.array_equal(like.weights, weights):
        mask = like.mask
    else:
        modes = harmonics(weights, 2 * lmax)
        removed = _dipole_components(modes, lmax) if remove_dipole else np.zeros((0, mode_count(lmax)))
        mask = ProjectedMask(modes, removed, sky.nside)

    maps = np.atleast_2d(sky.values)
    data = np.empty((len(maps), mode_count(lmax)))
    for rows in slices(len(maps), max(1, PIXELS_AT_ONCE // weights.size)):
        data[rows] = harmonics(maps[rows] * weights, lmax)
    return WeightedMaps(sky, weights, mask, without_dipoles(data, mask))


def without_dipoles(data: Modes, mask: ProjectedMask) -> Modes:
    """Take the least-squares monopole and dipole out of masked harmonics in place, if `mask` has them."""
    amplitudes = np.vecdot(data[:, None, :4], np.linalg.pinv(mask.removed[:, :4]).T)
    for amplitude, component in zip(amplitudes.T, mask.removed, strict=True):
        data -= amplitude[:, None] * component
    return data


def _dipole_components(mask_modes: Modes, lmax: int) -> Modes:
    columns = DipoleFit.of_mask_modes(mask_modes, lmax).columns
    values, vectors = np.linalg.eigh(columns[:, :4])
    kept = values > 1e-13 * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ columns
