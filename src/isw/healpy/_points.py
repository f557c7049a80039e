"""Between angles, vectors and pixels."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import healpy
import numpy as np
from healpy.pixelfunc import lonlat2thetaphi

from isw._base.types import Array
from isw.healpy._columns import cached_operation, evaluated, is_double, is_short, operation
from isw.healpy._dispatch import accelerates, require


def in_double_degrees(theta: Any, phi: Any, lonlat: Any) -> tuple[Any, Any, Any]:
    """healpy turns narrow degrees into radians in their own precision, which the kernels would not."""
    if lonlat and not (is_double(theta) and is_double(phi)):
        (theta, phi), lonlat = lonlat2thetaphi(theta, phi), False
    return theta, phi, lonlat


@accelerates(healpy.ang2pix)
def ang2pix(
    nside: Any,
    theta: Any,
    phi: Any,
    nest: Any = False,
    lonlat: Any = False,
    latauto: Any = False,
    latbounce: Any = True,
) -> Any:
    if type(theta) is type(phi) and (
        like := _table_column(phi if lonlat else theta, theta if lonlat else phi)
    ):
        return like(ang2pix(nside, np.asarray(theta), np.asarray(phi), nest, lonlat, latauto, latbounce))
    if lonlat and latauto:
        (theta, phi), lonlat = lonlat2thetaphi(theta, phi, latauto, latbounce), False
    theta, phi, lonlat = in_double_degrees(theta, phi, lonlat)
    redo = partial(ang2pix.__wrapped__, nside, nest=nest, lonlat=lonlat)
    return evaluated(operation("ang2pix", nside, nest, lonlat), redo, (theta, phi))


def _table_column(polar: Any, around: Any) -> Callable[[Array], Any] | None:
    """For two columns of an astropy or pandas table, what turns the pixels into such a column."""
    kind = type(polar)
    if kind is np.ndarray or kind is float:
        return None
    if kind is getattr(sys.modules.get("astropy.table"), "Column", None):
        return polar.__array_wrap__
    if kind is getattr(sys.modules.get("pandas"), "Series", None) and polar.index.equals(around.index):
        require(isinstance(polar.dtype, np.dtype) and isinstance(around.dtype, np.dtype), "nullable columns")
        return partial(kind, index=polar.index, name=polar.name if polar.name == around.name else None)
    return None


@accelerates(healpy.vec2pix)
def vec2pix(nside: Any, x: Any, y: Any, z: Any, nest: Any = False) -> Any:
    # healpy takes well under a microsecond over one point, so this takes the shortest way.
    if type(nside) is int and type(nest) is bool:
        found = cached_operation("vec2pix", nside, nest).one(x, y, z)
        if found is False or (found is None and is_short(x) and is_short(y) and is_short(z)):
            return vec2pix.__wrapped__(nside, x, y, z, nest)
        if found is not None:
            return found
    redo = partial(vec2pix.__wrapped__, nside, nest=nest)
    return evaluated(operation("vec2pix", nside, nest), redo, (x, y, z))


@accelerates(healpy.pix2ang)
def pix2ang(nside: Any, ipix: Any, nest: Any = False, lonlat: Any = False) -> Any:
    redo = partial(pix2ang.__wrapped__, nside, nest=nest, lonlat=lonlat)
    return evaluated(operation("pix2ang", nside, nest, lonlat), redo, (ipix,))


@accelerates(healpy.pix2vec)
def pix2vec(nside: Any, ipix: Any, nest: Any = False) -> Any:
    return evaluated(
        operation("pix2vec", nside, nest), partial(pix2vec.__wrapped__, nside, nest=nest), (ipix,)
    )


@accelerates(healpy.ring2nest)
def ring2nest(nside: Any, ipix: Any) -> Any:
    return evaluated(operation("renumber", nside, False), partial(ring2nest.__wrapped__, nside), (ipix,))


@accelerates(healpy.nest2ring)
def nest2ring(nside: Any, ipix: Any) -> Any:
    return evaluated(operation("renumber", nside, True), partial(nest2ring.__wrapped__, nside), (ipix,))


@accelerates(healpy.ang2vec)
def ang2vec(theta: Any, phi: Any, lonlat: Any = False) -> Array:
    require(is_double(theta) and is_double(phi), "not double precision")
    polar, around = (phi, theta) if lonlat else (theta, phi)
    require(isinstance(around, float | int) or np.shape(around) == np.shape(polar), "the shapes differ")

    def redo(theta: Any, phi: Any) -> Array:
        return ang2vec.__wrapped__(theta, phi, lonlat).T

    return evaluated(operation("ang2vec", lonlat=lonlat), redo, (theta, phi), stacks=1).T


@accelerates(healpy.vec2ang)
def vec2ang(vectors: Any, lonlat: Any = False) -> tuple[Array, Array]:
    require(type(vectors) is np.ndarray and vectors.dtype.char == "d", "not a plain float64 array")
    require(vectors.size % 3 == 0 and not vectors.dtype.metadata, "not plain vectors")
    kernel, vectors = operation("vec2ang", lonlat=lonlat), vectors.reshape(-1, 3)
    if len(vectors) == 1:
        found = kernel.one(*vectors.tolist()[0])
        return (np.array(found[:1]), np.array(found[1:])) if found else vec2ang.__wrapped__(vectors, lonlat)
    return evaluated(
        kernel, lambda *parts: vec2ang.__wrapped__(np.stack(parts, axis=1), lonlat), list(vectors.T)
    )


@accelerates(healpy.get_all_neighbours)
def get_all_neighbours(
    nside: Any, theta: Any, phi: Any = None, nest: Any = False, lonlat: Any = False
) -> Array:
    kernel = operation("neighbours", nside, nest)
    pixels = theta if phi is None else ang2pix(nside, theta, phi, nest=nest, lonlat=lonlat)
    return evaluated(kernel, partial(get_all_neighbours.__wrapped__, nside, nest=nest), (pixels,), stacks=1)
