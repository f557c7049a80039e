"""Changes of ordering and of nside, for one map whose nside is a power of 2.

The work goes block by block, so that nothing as large as the map is allocated but the result.
"""

from collections.abc import Callable

import numpy as np

from isw._base.types import Array
from isw._base.workers import run_all, slices
from isw._core import pixels
from isw.harmonics.modes import precision_of

UNSEEN = -1.6375e30
_BLOCK = 4**8


def reorder(sky: Array, *, to_nest: bool, workers: int = 1) -> Array:
    """A RING map in NESTED order, or the reverse, with the same type in native byte order."""
    return upgrade(sky, 1, nest_in=not to_nest, nest_out=to_nest, workers=workers)


def degrade(
    sky: Array,
    children: int,
    combine: Callable[[Array, Array], Array],
    *,
    nan_spreads: bool = False,
    nest_in: bool = False,
    nest_out: bool = False,
    workers: int = 1,
) -> Array:
    """Merge each `children` pixels into ``combine(sums, counts)``, both taken over the valid ones.

    With `nan_spreads`, a child that is NaN or infinite makes its sum NaN.
    """
    sky = sky if nest_in else np.ascontiguousarray(sky)
    precision = precision_of(sky)
    dtype = combine(np.zeros(1, precision), np.ones(1, np.int64)).dtype
    coarse = np.empty(sky.size // children, dtype)

    def merge(block: slice) -> None:
        values = np.ascontiguousarray(_read(sky, block, nest_in), precision)
        sums, counts = (
            np.empty(values.size // children, precision),
            np.empty(values.size // children, np.int64),
        )
        pixels.sum_children(values, sums, counts, nan_spreads)
        _write(coarse, block.start // children, combine(sums, counts), nest_out)

    run_all(merge, _blocks(sky.size, children), _useful(workers, sky.size))
    return coarse


def upgrade(
    sky: Array, children: int, *, nest_in: bool = False, nest_out: bool = False, workers: int = 1
) -> Array:
    """Split each pixel into `children` with its value."""
    sky = sky if nest_in else np.ascontiguousarray(sky)
    fine = np.empty(sky.size * children, sky.dtype.newbyteorder("="))

    def split(block: slice) -> None:
        values = _read(sky, slice(block.start // children, block.stop // children), nest_in)
        _write(fine, block.start, values.repeat(children) if children > 1 else values, nest_out)

    run_all(split, _blocks(fine.size, children), _useful(workers, fine.size))
    return fine


def _blocks(npix: int, children: int) -> list[slice]:
    return slices(npix, max(_BLOCK, children))


def _useful(workers: int, npix: int) -> int:
    """Threads pay for their start only on large maps."""
    return workers if npix > 16 * _BLOCK else 1


def _read(sky: Array, block: slice, nest: bool) -> Array:
    """A range of NESTED pixels, from a map in either order."""
    if nest:
        return sky[block]
    values = np.empty(block.stop - block.start, sky.dtype)
    pixels.gather(sky.view(np.uint8), values.view(np.uint8), block.start, sky.itemsize)
    return values


def _write(sky: Array, first: int, values: Array, nest: bool) -> None:
    if nest:
        sky[first : first + values.size] = values
    else:
        block = np.ascontiguousarray(values, sky.dtype)
        pixels.scatter(sky.view(np.uint8), block.view(np.uint8), first, sky.itemsize)
