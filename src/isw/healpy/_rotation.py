"""Rotations of points, of maps and of a_lm."""

import math
from functools import lru_cache, partial
from typing import Any, Self

import healpy
import numpy as np

from isw._base.types import Array
from isw._base.workers import run_all, slices
from isw.harmonics import points
from isw.harmonics.transforms import rotation
from isw.harmonics.transforms.rings import contiguous
from isw.healpy._analysis import Quadrature, analysed, layout_for, map2alm
from isw.healpy._arguments import Quantity, integral, layout_of, map_rows, real, rows_of
from isw.healpy._columns import evaluated, is_double, operation, threads_for
from isw.healpy._dispatch import DECLINED, Unsupported, accelerates, get_threads, require
from isw.healpy._interpolation import Maps
from isw.healpy._synthesis import synthesised

_PIECE = 2**15 + 32
"""Pixels turned at once. Rows a power of 2 apart would compete for the same lines of cache."""
_healpy_vector = healpy.rotator.rotateVector


@accelerates(healpy.rotate_alm)
def rotate_alm(
    alm: Any,
    psi: Any = 0.0,
    theta: Any = 0.0,
    phi: Any = 0.0,
    matrix: Any = None,
    lmax: Any = None,
    mmax: Any = None,
) -> None:
    angles = (real(psi), real(theta), real(phi)) if matrix is None else _angles_of(matrix)
    rows, _ = rows_of(alm, "c")
    for row in rows:
        require(
            type(row) is np.ndarray and row.dtype == complex and row.flags.writeable, "not plain complex128"
        )
    layout = layout_of(rows[0].size, integral(lmax), integral(mmax))
    if layout is None or layout.mmax < layout.lmax:
        raise Unsupported("the a_lm do not have every order")
    for stack in [alm.reshape(len(rows), -1)] if isinstance(alm, np.ndarray) else [row[None] for row in rows]:
        _turn(stack, layout.lmax, angles)


def _angles_of(matrix: Any) -> tuple[float, float, float]:
    require(isinstance(matrix, np.ndarray) and matrix.shape == (3, 3) and matrix.dtype == float, "no matrix")
    return _checked_angles(matrix.tobytes())


@lru_cache(maxsize=16)
def _checked_angles(entries: bytes) -> tuple[float, float, float]:
    matrix = np.frombuffer(entries).reshape(3, 3)
    require(np.abs(matrix @ matrix.T - np.eye(3)).max() < 1e-12 and np.linalg.det(matrix) > 0, "no rotation")
    return rotation.euler_angles(matrix)


def _turn(alm: Array, lmax: int, angles: tuple[float, float, float]) -> None:
    turned = contiguous(alm, complex)
    stray, second = turned.imag[:, : lmax + 1], None
    # A real map has no imaginary parts at m = 0. healpy turns any that it finds as i times a second map.
    if np.count_nonzero(stray):
        second = np.zeros_like(turned)
        second[:, : lmax + 1], stray[:] = stray, 0
        rotation.rotate_alm(second, lmax, *angles, get_threads())
        second *= 1j
    rotation.rotate_alm(turned, lmax, *angles, get_threads())
    if second is not None:
        turned += second
    if turned is not alm:
        alm[:] = turned


@accelerates(healpy.rotator.rotateDirection)
def rotateDirection(
    rotmat: Any, theta: Any, phi: Any = None, do_rot: Any = True, lonlat: Any = False
) -> Array:
    require(do_rot and rotmat is not None, "no rotation")
    angles = _parts(theta, 2) if phi is None else (theta, phi)
    require(all(map(is_double, angles)), "not double precision")
    require(_shape_of(angles)[:1] == _shape_of(angles), "not one row of points")
    redo = partial(_healpys_direction, rotmat, lonlat=lonlat)
    turned = evaluated(operation("turn_angles", lonlat=lonlat, matrix=rotmat), redo, angles, stacks=1)
    require(type(turned) is np.ndarray, "a point is not finite")
    return turned.squeeze()


@accelerates(healpy.rotator.rotateVector)
def rotateVector(rotmat: Any, vec: Any, vy: Any = None, vz: Any = None, do_rot: Any = True) -> Array:
    require(do_rot and rotmat is not None, "no rotation")
    parts = _parts(vec, 3) if vy is None and vz is None else (vec, vy, vz)
    _shape_of(parts)
    redo = partial(rotateVector.__wrapped__, rotmat)
    return evaluated(operation("turn_vectors", matrix=rotmat), redo, parts, stacks=1)


def _healpys_direction(matrix: Array, theta: Any, phi: Any, lonlat: Any = False) -> Array:
    """With healpy's rounding throughout, which its own `rotateDirection` loses after `install`."""
    return healpy.rotator.vec2dir(*_healpy_vector(matrix, healpy.dir2vec(theta, phi, lonlat)), lonlat=lonlat)


def _turns(rotator: Any) -> bool:
    return getattr(rotator, "_do_rotation", False)


def _parts(values: Any, count: int) -> tuple[Any, ...]:
    listed = type(values) in (list, tuple) or (type(values) is np.ndarray and values.ndim)
    require(listed and len(values) == count, f"not {count} coordinates")
    return tuple(values)


def _shape_of(parts: tuple[Any, ...]) -> tuple[int, ...]:
    shapes = {() if isinstance(part, float | int) else np.shape(part) for part in parts}
    require(len(shapes) == 1, "the coordinates differ in shape")
    return shapes.pop()


def _turned_pixels(rotator: Any, maps: Maps, polarised: bool) -> Array:
    """Each pixel takes the value at the point that turns into its centre."""
    size = maps.rows[0].size
    centres = operation("turn_polarised" if polarised else "turn_centres", maps.nside, matrix=rotator.mat.T)

    def fill_piece(weights: Any, values: Array, piece: slice) -> Array:
        turned, found = np.empty((len(centres.gives), piece.stop - piece.start)), values[:, piece]
        points.evaluate(centres, [np.arange(piece.start, piece.stop)], turned)
        # A centre in doubt comes out as NaN, which is in doubt again.
        doubts = points.interpolate(weights, maps.rows, list(turned[:2]), found)
        if polarised:
            _turn_polarisation(found, *turned[2:])
        return piece.start + doubts

    def fill(exact: bool, values: Array) -> Array:
        work = partial(fill_piece, operation("weights", maps.nside, exact=exact), values)
        return np.concatenate(run_all(work, slices(size, _PIECE), threads_for(size)))

    def redo(doubts: Array) -> Array:
        angles = healpy.pix2ang(maps.nside, doubts)
        theta, phi = _healpys_direction(rotator.mat.T, *angles).reshape(2, -1)
        found = maps.healpys_values(theta, phi)
        if polarised:
            angle = 2 * rotator.angle_ref(theta, phi)
            _turn_polarisation(found, np.cos(angle), np.sin(angle))
        return found

    return maps.interpolated(size, fill, redo)


def _turn_polarisation(maps: Array, cosine: Array, sine: Array) -> None:
    q, u = maps[-2:]
    with np.errstate(invalid="ignore"):
        from_q = q * sine
        q *= cosine
        q -= u * sine
        u *= cosine
        u += from_q


class Rotator(healpy.Rotator):
    __doc__ = healpy.Rotator.__doc__

    @accelerates(healpy.Rotator.__call__)
    def __call__(self, *args: Any, **kwds: Any) -> Array:
        given = _parts(args[0], len(args[0])) if len(args) == 1 and hasattr(args[0], "__len__") else args
        require(len(given) in (2, 3) and _turns(self), "not two angles or a vector, or no rotation")
        matrix = self.mat.T if kwds.get("inv") else self.mat
        if len(given) == 2:
            return rotateDirection(matrix, *given, lonlat=kwds.get("lonlat", False))
        return rotateVector(matrix, *given)

    @accelerates(healpy.Rotator.rotate_map_pixel)
    def rotate_map_pixel(self, m: Any) -> Any:
        require(_turns(self), "no rotation")
        maps = Maps(m, math.inf)
        given = [m] if np.ndim(m[0]) == 0 else list(m)
        require(len(given) == 1 or not maps.masked, "masked Q and U")
        units = {sky.unit if type(sky) is Quantity else None for sky in given[-2:]}
        require(len(units) == 1, "Q and U differ in unit")
        values = _turned_pixels(self, maps, len(given) > 1)
        if len(given) > 1:
            # The rotation of Q + iU keeps their unit and drops their metadata.
            given[-2:] = [sky[:0].astype(float).view(float) for sky in given[-2:]]
        turned = [maps.dressed(sky, values[row :: len(given)])[0] for row, sky in enumerate(given)]
        return turned if len(turned) > 1 else turned[0]

    @accelerates(healpy.Rotator.rotate_alm)
    def rotate_alm(self, alm: Any, lmax: Any = None, mmax: Any = None, inplace: Any = False) -> Any:
        require(isinstance(alm, np.ndarray | list), "not an array or a list")
        turned = alm if inplace else alm.copy()
        rotate_alm(turned, matrix=self.mat, lmax=lmax, mmax=mmax)
        return None if inplace else turned

    @accelerates(healpy.Rotator.rotate_map_alms, fills_masks=True)
    def rotate_map_alms(
        self,
        m: Any,
        use_pixel_weights: Any = True,
        lmax: Any = None,
        mmax: Any = None,
        datapath: Any = None,
        verbose: Any = None,
    ) -> Array:
        require(map2alm not in DECLINED, "this healpy's map2alm has other defaults")
        rows, single, nside = map_rows(m)
        layout, angles = layout_for(nside, lmax, mmax), _angles_of(self.mat)
        require(
            layout.mmax == layout.lmax and (single or len(rows) == 3), "not every order of T or of T, Q, U"
        )
        alm = analysed(rows, layout, True, Quadrature(use_pixel_weights=use_pixel_weights, datapath=datapath))
        rotation.rotate_alm(alm, layout.lmax, *angles, get_threads())
        maps = synthesised(alm, nside, layout, True)
        return maps[0] if single else maps

    # healpy builds these as its own class, which would drop the acceleration.
    def __mul__(self, other: Any) -> Self:
        return self._like_self(super().__mul__(other))

    def __rmul__(self, other: Any) -> Self:
        return self._like_self(super().__rmul__(other))

    def get_inverse(self) -> Self:
        return self._like_self(super().get_inverse())

    def _like_self(self, rotator: Any) -> Self:
        rotator.__class__ = Rotator
        return rotator
