"""healpy's forms of argument and result, to and from plain arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy.units import Quantity as Quantity

from isw._base.limits import MAX_NSIDE
from isw._base.types import Array
from isw._base.workers import slices
from isw.harmonics.transforms.resampling import UNSEEN
from isw.harmonics.transforms.rings import Layout, contiguous, nside_of
from isw.healpy._dispatch import Unsupported, require, with_unseen_fill

_PLAIN = (np.ndarray, np.memmap, np.ma.MaskedArray)
_SCALARS_AT_ONCE = 16
_WHOLE, _REAL = (int, np.integer), (int, float, np.integer, np.floating)


def whole(value: Any, least: int = 0, most: float = math.inf) -> int:
    if isinstance(value, _WHOLE) and least <= value <= most:
        return int(value)
    raise Unsupported(f"{value!r} is not a whole number from {least} to {most}")


def integral(value: Any) -> Any:
    """A whole-valued float as an int, for the few arguments in which healpy allows one."""
    return int(value) if isinstance(value, float | np.floating) and float(value).is_integer() else value


def real(value: Any) -> float:
    if isinstance(value, _REAL) and math.isfinite(value):
        return float(value)
    raise Unsupported(f"{value!r} is not a finite number")


def rows_of(values: Any, kinds: str, *, quantities: bool = False) -> tuple[list[Array], bool]:
    """The rows of one array, a stack or a sequence of arrays, and whether it was one bare row."""
    if quantities:
        values = [_bare(row) for row in values] if isinstance(values, list | tuple) else _bare(values)
    if type(values) in _PLAIN and values.ndim == 1:
        rows, single = [values], True
    elif (type(values) in _PLAIN and values.ndim == 2) or isinstance(values, list | tuple):
        rows, single = list(values), False
    else:
        raise Unsupported("not a plain array or a sequence of them")
    require(rows, "no arrays")
    for row in rows:
        if type(row) not in _PLAIN or row.shape != (rows[0].size,) or row.dtype.kind not in kinds:
            raise Unsupported("not plain arrays of one length and a usual type")
    return rows, single


def _bare(values: Any) -> Any:
    return values.view(np.ndarray) if type(values) is Quantity else values


def map_rows(maps: Any) -> tuple[list[Array], bool, int]:
    """As `rows_of`, with masked pixels filled in and units dropped, and the nside."""
    rows, single = rows_of(_filled(maps), "biuf", quantities=True)
    nside = nside_of(rows[0])
    require(0 < nside <= MAX_NSIDE and 12 * nside**2 == rows[0].size, "not the size of a map")
    return [_filled(row) for row in rows], single, nside


def _filled(maps: Any) -> Any:
    if type(maps) is np.memmap:
        return np.asarray(maps)
    if type(maps) is not np.ma.MaskedArray or maps.dtype.kind not in "biuf":
        return maps
    if maps.dtype.char not in "fd" and maps.fill_value == np.ma.array(0, maps.dtype).fill_value:
        return np.ma.filled(maps.astype(float), UNSEEN)
    return with_unseen_fill(maps).filled()


def has_mask(maps: Any) -> bool:
    return isinstance(maps if isinstance(maps, np.ndarray) else maps[0], np.ma.MaskedArray)


def is_unseen(sky: Array) -> Array:
    unseen = sky <= np.float64(UNSEEN * (1 - 1e-5))
    if unseen.any():
        unseen &= sky >= np.float64(UNSEEN * (1 + 1e-5))
    return unseen


def masked(maps: Array) -> Array:
    """What `healpy.ma` gives, without its copy."""
    unseen = is_unseen(maps)
    return np.ma.MaskedArray(maps, unseen if unseen.any() else np.ma.nomask, fill_value=UNSEEN)


def alm_rows(alms: Any) -> tuple[list[Array], bool]:
    """As `rows_of`. Rows that are not contiguous complex128 are copied."""
    rows, single = rows_of(alms, "fc")
    require(not isinstance(rows[0], np.ma.MaskedArray), "masked a_lm")
    return [contiguous(row, complex) for row in rows], single


def is_writable_in_place(rows: Sequence[Array]) -> bool:
    return all(row.dtype == complex and row.flags.carray for row in rows)


def layout_of(size: int, lmax: Any = None, mmax: Any = None) -> Layout | None:
    """The layout of this many a_lm, or None if there is none with that lmax and mmax."""
    if mmax is None:
        lmax = mmax = (math.isqrt(8 * size + 1) - 3) // 2 if lmax is None else whole(lmax)
    else:
        mmax = whole(mmax)
        lmax = (size + mmax * (mmax + 1) // 2) // (mmax + 1) - 1 if lmax is None else whole(lmax)
    layout = Layout(lmax, mmax)
    return layout if 0 <= mmax <= lmax and layout.size == size else None


def by_spin(count: int, layout: Layout, pol: Any) -> list[tuple[slice, Layout]]:
    """Split `count` rows into what one transform takes: T and then (Q, U), or several scalars."""
    if not pol or count == 1:
        return [(rows, layout) for rows in slices(count, _SCALARS_AT_ONCE)]
    require(count == 3 and layout.lmax >= 2, "polarisation needs three fields and lmax >= 2")
    return [(slice(0, 1), layout), (slice(1, 3), Layout(layout.lmax, layout.mmax, 2))]
