"""healpy's forms of coordinates and pixel numbers, on their way to and from the vector kernels.

Points that a kernel leaves in doubt are redone by healpy, so pixel numbers and errors are exactly its own.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import healpy
import numpy as np

from isw._base.types import Array
from isw._core.points import MOST_NSIDE, Operation
from isw.harmonics import points
from isw.harmonics.transforms.rings import ring_lengths
from isw.healpy._arguments import whole
from isw.healpy._dispatch import Function, Unsupported, get_threads, require

_MOST_TABULATED_NSIDE = 2**15
_TYPES = {"q": np.int64, "d": np.float64}
_FORMS = (np.ndarray, np.memmap, list, tuple, range, float, int)
_healpy_pix2ang, _healpy_pix2vec = healpy.pix2ang, healpy.pix2vec


def operation(
    name: str, nside: Any = 1, nest: Any = False, lonlat: Any = False, matrix: Any = None, exact: bool = True
) -> Operation:
    if matrix is not None:
        require(type(matrix) is np.ndarray and matrix.shape == (3, 3) and matrix.dtype == float, "no matrix")
        matrix = matrix.tobytes()
    try:
        return cached_operation(name, nside, nest, lonlat, matrix, exact)
    except TypeError:
        raise Unsupported("nside or an option is an array") from None


@lru_cache(maxsize=128, typed=True)
def cached_operation(
    name: str, nside: Any, nest: Any, lonlat: Any = False, matrix: bytes | None = None, exact: bool = True
) -> Operation:
    require(not isinstance(nside, np.uint64), "an unsigned nside")
    nside = whole(nside, 1, MOST_NSIDE)
    require(nside.bit_count() == 1 or not (nest or name == "renumber"), "NESTED needs a power of 2")
    rings = None
    if name in ("pix2ang", "weights", "pix2vec", "turn_centres", "turn_polarised"):
        rings = _ring_values(whole(nside, 1, _MOST_TABULATED_NSIDE), name in ("pix2ang", "weights"))
    turn = None if matrix is None else np.frombuffer(matrix)
    return Operation(name, nside, bool(nest), bool(lonlat), rings, turn, exact)


@lru_cache(maxsize=32)
def _ring_values(nside: int, as_angles: bool) -> Array:
    """healpy's own values for each ring, so that a cut at a ring's very latitude keeps the same pixels."""
    starts = np.cumsum(lengths := ring_lengths(nside)) - lengths
    if as_angles:
        rows = _healpy_pix2ang(nside, starts)[0], _healpy_pix2ang(nside, starts, lonlat=True)[1]
        return np.column_stack([(0, 90), np.array(rows), (np.pi, -90)])
    x, y, z = _healpy_pix2vec(nside, starts)
    return np.column_stack([(1, 0), np.array([z, np.hypot(x, y)]), (-1, 0)])


def is_double(value: Any) -> bool:
    """Whether NumPy works out functions of this in double precision."""
    if type(value) is float or type(value) is int:
        return True
    dtype = _array_of(value).dtype
    return dtype.char == "d" or (dtype.kind in "iu" and dtype.itemsize >= 4)


def _array_of(value: Any) -> Array:
    require(type(value) in _FORMS or isinstance(value, np.number), "not plain numbers or arrays")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        raise Unsupported("not plain numbers or arrays") from None
    require(array.dtype.kind in "iuf" and array.itemsize <= 8 and not array.dtype.metadata, "an unusual type")
    return array


def columns_of(values: Sequence[Any], pixels: bool = False) -> tuple[list[Array], tuple[int, ...]]:
    """Each value as a column of every point, or of one value for all; and the points' shape."""
    arrays = [_array_of(value) for value in values]
    shape = arrays[0].shape
    if any(array.shape != shape for array in arrays):
        try:
            shape = np.broadcast(*arrays).shape
        except ValueError:
            raise Unsupported("the shapes do not match") from None
        arrays = [array if array.size == 1 else np.broadcast_to(array, shape) for array in arrays]
    columns = []
    for array in arrays:
        if array.dtype.kind != ("i" if pixels else "f") or array.itemsize < 4:
            require(not pixels or np.can_cast(array.dtype, np.int64), "pixels are not signed whole numbers")
            array = array.astype(np.int64 if pixels else float)
        columns.append(array if array.ndim == 1 else array.reshape(-1))
    return columns, shape


def is_short(value: Any) -> bool:
    """Where healpy checks little, it is done with so few points before we have set out."""
    return type(value) is np.ndarray and value.size < 100


def threads_for(count: int) -> int:
    return 1 if count < points.FEW_POINTS else get_threads()


def in_doubt(columns: Sequence[Array], doubts: Array, count: int) -> list[Array]:
    require(2 * doubts.size <= count, "most points are invalid or lie on the edges of pixels")
    return [np.broadcast_to(column, count)[doubts] for column in columns]


def evaluated(kernel: Operation, redo: Function, values: Sequence[Any], stacks: int = 0) -> Any:
    """The kernel's outputs, each alone or in this many stacks. `redo(*values)` is healpy's way to them."""
    found = kernel.one(*values)
    if found is False or (found is None and kernel.takes == "q" and is_short(values[0])):
        return redo(*values)
    if found is not None:
        if stacks == 2:
            return np.array(found[:4]), np.array(found[4:])
        return np.array(found) if stacks else found
    columns, shape = columns_of(values, kernel.takes == "q")
    depth = len(kernel.gives) // stacks if stacks else 1
    results = [np.empty((depth, *shape) if stacks else shape, _TYPES[kind]) for kind in kernel.gives[::depth]]
    count = results[0].size // depth
    blocks = [result.reshape(depth, count) for result in results]
    rows = [block[row] for block in blocks for row in range(depth)]
    doubts = points.evaluate(kernel, columns, rows, threads_for(count))
    if doubts.size:
        redone = redo(*in_doubt(columns, doubts, count))
        for block, part in zip(blocks, redone if len(blocks) > 1 else [redone], strict=True):
            require(
                np.size(part) == depth * doubts.size and type(part) is np.ndarray, "a point is not finite"
            )
            block[:, doubts] = part.reshape(depth, -1)
    if not shape and not stacks:
        results = [result[()] for result in results]
    return tuple(results) if len(results) > 1 else results[0]
