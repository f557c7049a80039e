"""Changes of ordering and of nside."""

from functools import partial
from typing import Any

import healpy
import numpy as np

from isw._base.limits import MAX_NSIDE
from isw._base.types import Array
from isw.harmonics.transforms import resampling
from isw.healpy._arguments import Quantity, has_mask, map_rows, masked, real, whole
from isw.healpy._dispatch import Unsupported, accelerates, get_threads, require, warn


@accelerates(healpy.reorder, fills_masks=True)
def reorder(map_in: Any, inp: Any = None, out: Any = None, r2n: Any = None, n2r: Any = None) -> Array:
    rows, single, _ = _nested_rows(map_in)
    require(not _has_unit(map_in), "healpy reorders a Quantity into Python objects")
    require(r2n or n2r or _is_nested(inp) != _is_nested(out), "the orderings are the same")
    to_nest = not n2r and bool(r2n or _is_nested(out))
    maps = [resampling.reorder(row, to_nest=to_nest, workers=get_threads()) for row in rows]
    return _shaped_like(map_in, maps, single)


@accelerates(healpy.ud_grade, fills_masks=True)
def ud_grade(
    map_in: Any,
    nside_out: Any,
    pess: Any = False,
    order_in: Any = "RING",
    order_out: Any = None,
    power: Any = None,
    dtype: Any = None,
) -> Array:
    rows, single, nside = _nested_rows(map_in)
    require(whole(nside_out, 1, MAX_NSIDE).bit_count() == 1, "nside is not a power of 2")
    own = np.dtype(float) if _has_unit(map_in) else rows[0].dtype.newbyteorder("=")
    kind = own if dtype is None else np.dtype(dtype)
    require(kind.isnative and rows[0].dtype.char not in "eg", "an unusual type")
    require(kind.char in "fd" or (kind.kind in "biu" and rows[0].dtype.kind != "f"), "an unusual output type")
    require(not _has_unit(map_in) or (nside_out >= nside and not _is_nested(order_in)), "a Quantity")
    ratio = (int(nside_out) / nside) ** real(power) if power else 1
    options: dict[str, Any] = {
        "nest_in": _is_nested(order_in),
        "nest_out": _is_nested(order_in if order_out is None else order_out),
        "workers": get_threads(),
    }
    if nside_out < nside:
        children = (nside // int(nside_out)) ** 2
        mean = partial(_mean, least=children if pess else 1, ratio=ratio, kind=kind)
        maps = [resampling.degrade(row, children, mean, nan_spreads=True, **options) for row in rows]
    else:
        children = (int(nside_out) // nside) ** 2
        scaled = (row * (np.ones(1, kind) * ratio) if children > 1 and power else row for row in rows)
        maps = [resampling.upgrade(row.astype(kind, copy=False), children, **options) for row in scaled]
    return _shaped_like(map_in, maps, single)


def _mean(sums: Array, counts: Array, *, least: int, ratio: float, kind: np.dtype) -> Array:
    """healpy rounds the sum to the output type before it divides. Only its integers overflow there."""
    if kind.kind == "f":
        means = (sums.astype(kind, copy=False) / (np.maximum(counts, 1) / ratio)).astype(kind, copy=False)
        means[counts < least] = resampling.UNSEEN
        return means
    means = np.trunc(sums / (counts / ratio)) if kind.kind in "iu" else sums
    if kind.kind in "iu" and not np.iinfo(kind).min <= means.min() <= means.max() <= np.iinfo(kind).max:
        warn(
            f"the degraded map does not fit in {kind}, and overflows. Pass a wider dtype, such as dtype=float"
        )
        raise Unsupported("the result overflows")
    return means.astype(kind)


def _nested_rows(maps: Any) -> tuple[list[Array], bool, int]:
    rows, single, nside = map_rows(maps)
    require(nside.bit_count() == 1, "nside is not a power of 2")
    require(all(row.dtype == rows[0].dtype for row in rows), "the maps differ in type")
    if has_mask(maps):
        require((maps if isinstance(maps, np.ndarray) else maps[0]).dtype.char in "fd", "masked integers")
    return rows, single, nside


def _has_unit(maps: Any) -> bool:
    return isinstance(maps if isinstance(maps, np.ndarray) else maps[0], Quantity)


def _is_nested(order: Any) -> bool:
    if isinstance(order, str) and order.upper() in ("RING", "NEST", "NESTED"):
        return order.upper() != "RING"
    raise Unsupported("an unusual name for an ordering")


def _shaped_like(given: Any, maps: list[Array], single: bool) -> Array:
    result = maps[0] if single else np.array(maps)
    if result.dtype.metadata:
        result = result.view(result.dtype.str)
    return masked(result) if has_mask(given) else result
