"""Fits and removals of the monopole and dipole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import healpy
import numpy as np

from isw._base.types import Array
from isw._base.workers import run_all, slices
from isw._core import pixels
from isw.harmonics.transforms.resampling import UNSEEN, reorder
from isw.harmonics.transforms.rings import as_pixels, nside_of, ring_angles, ring_lengths
from isw.healpy._arguments import has_mask, is_unseen, map_rows, masked, real
from isw.healpy._dispatch import accelerates, get_threads, require


@dataclass(frozen=True)
class _Pixels:
    """One map, and which of its pixels count."""

    sky: Array
    nside: int
    nest: bool
    bad: float
    least_z: float

    @classmethod
    def of(cls, m: Any, nest: Any, bad: Any, gal_cut: Any, *, only_read: bool = False) -> "_Pixels":
        rows, single, nside = map_rows(m)
        require(single, "not one map")
        whole = only_read and m.dtype.kind in "biu" and not has_mask(m)
        require(whole or m.dtype.char in "fd", "not float32 or float64")
        require(not nest or nside.bit_count() == 1, "NESTED needs a power of 2")
        require(type(bad) in (int, float, m.dtype.type), "an unusual bad value")
        require(not has_mask(m) or bad == UNSEEN, "a masked array with another bad value")
        least_z = math.sin(real(gal_cut) * math.pi / 180) if real(gal_cut) > 0 else 0.0
        return cls(rows[0].astype(float) if whole else rows[0], nside, bool(nest), float(bad), least_z)

    def bunches(self) -> Iterator[tuple[slice, Array | None]]:
        """The stretches in which healpy sums a map, each with its usable pixels, or None for all."""
        for bunch in slices(self.sky.size, self.sky.size // (24 if self.nside > 128 else 1)):
            values = self.sky[bunch]
            usable = np.isfinite(values)
            usable &= ~is_unseen(values) if self.bad == UNSEEN else values != self.bad
            yield bunch, None if usable.all() else usable

    def sums(self) -> tuple[list[Any], int]:
        """The sum of each bunch, rounded in the map's precision as healpy's is, and the pixels in all."""
        outside = self._outside_cut() if self.least_z > 0 else None
        sums, count = [], 0
        for bunch, usable in self.bunches():
            if outside is not None:
                usable = outside[bunch] if usable is None else usable & outside[bunch]
            values = np.ascontiguousarray(self.sky[bunch] if usable is None else self.sky[bunch][usable])
            sums.append(values.sum())
            count += values.size
        return sums, count

    def _outside_cut(self) -> Array:
        north = fitted_rings(self.nside, self.least_z)
        outside = np.append(north, north[-2::-1]).repeat(ring_lengths(self.nside))
        return reorder(outside, to_nest=True) if self.nest else outside

    def monopole(self) -> Any:
        sums, count = self.sums()
        require(count, "no usable pixels")
        return sum(sums) / count

    def dipole(self) -> Array:
        sums = normal_equations(
            as_pixels(self.sky), nest=self.nest, bad=self.bad, least_z=self.least_z, workers=get_threads()
        )
        require(np.linalg.eigvalsh(sums[:, :4])[0] > 1e-13 * sums[0, 0], "the pixels do not fix a dipole")
        if self.sky.itemsize == 4:
            sums[0, 4] = sum(map(float, self.sums()[0]))
        return np.linalg.solve(sums[:, :4], sums[:, 4])

    def target(self, copy: Any) -> Array:
        require(copy or self.sky.flags.writeable, "the map is read-only")
        return self.sky.copy() if copy else self.sky


@accelerates(healpy.fit_monopole, fills_masks=True)
def fit_monopole(m: Any, nest: Any = False, bad: Any = UNSEEN, gal_cut: Any = 0) -> Any:
    return _Pixels.of(m, nest, bad, gal_cut, only_read=True).monopole()


@accelerates(healpy.fit_dipole, fills_masks=True)
def fit_dipole(m: Any, nest: Any = False, bad: Any = UNSEEN, gal_cut: Any = 0) -> tuple[Any, Array]:
    fit = _Pixels.of(m, nest, bad, gal_cut, only_read=True).dipole()
    return fit[0], fit[1:]


@accelerates(healpy.remove_monopole, fills_masks=True)
def remove_monopole(
    m: Any,
    nest: Any = False,
    bad: Any = UNSEEN,
    gal_cut: Any = 0,
    fitval: Any = False,
    copy: Any = True,
    verbose: Any = True,
) -> Any:
    pixels = _Pixels.of(m, nest, bad, gal_cut)
    monopole, sky = pixels.monopole(), pixels.target(copy)
    for bunch, usable in pixels.bunches():
        sky[bunch] -= monopole if usable is None else usable * monopole
    result = masked(sky if copy else sky.copy()) if has_mask(m) else sky
    return (result, monopole) if fitval else result


@accelerates(healpy.remove_dipole, fills_masks=True)
def remove_dipole(
    m: Any,
    nest: Any = False,
    bad: Any = UNSEEN,
    gal_cut: Any = 0,
    fitval: Any = False,
    copy: Any = True,
    verbose: Any = True,
) -> Any:
    pixels = _Pixels.of(m, nest, bad, gal_cut)
    fit, sky = pixels.dipole(), pixels.target(copy)
    native = as_pixels(sky)
    subtract_dipole(native, fit, nest=pixels.nest, bad=pixels.bad, workers=get_threads())
    if native is not sky:
        sky[:] = native
    result = masked(sky if copy else sky.copy())
    return (result, fit[0], fit[1:]) if fitval else result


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
