"""Rotations in harmonic space."""

from functools import lru_cache
from typing import Any, Self

import healpy
import numpy as np

from isw._base.types import Array
from isw.harmonics.transforms import rotation
from isw.harmonics.transforms.rings import contiguous
from isw.healpy._analysis import Quadrature, analysed, layout_for
from isw.healpy._arguments import layout_of, map_rows, real, rows_of
from isw.healpy._dispatch import Unsupported, accelerates, get_threads, require
from isw.healpy._synthesis import synthesised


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
    layout = layout_of(rows[0].size, lmax, mmax)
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


class Rotator(healpy.Rotator):
    __doc__ = healpy.Rotator.__doc__

    @accelerates(healpy.Rotator.rotate_alm)
    def rotate_alm(self, alm: Any, lmax: Any = None, mmax: Any = None, inplace: Any = False) -> Any:
        require(isinstance(alm, np.ndarray | list), "not an array or a list")
        turned = alm if inplace else alm.copy()
        rotate_alm(turned, matrix=self.mat, lmax=lmax, mmax=mmax)
        return None if inplace else turned

    @accelerates(healpy.Rotator.rotate_map_alms)
    def rotate_map_alms(
        self,
        m: Any,
        use_pixel_weights: Any = True,
        lmax: Any = None,
        mmax: Any = None,
        datapath: Any = None,
        verbose: Any = None,
    ) -> Array:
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
