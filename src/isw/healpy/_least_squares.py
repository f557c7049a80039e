"""`map2alm_lsq`: the iterates of LSQR (Paige & Saunders 1982), found without going back to the pixels.

LSQR is conjugate gradients on the normal equations. Their matrix is A S, an analysis after a synthesis,
which is close to the identity and far cheaper to apply than the two transforms.
"""

import math
from typing import Any

import healpy
import numpy as np

from isw._base.types import Array
from isw.harmonics.transforms.iteration import excess
from isw.harmonics.transforms.rings import Layout, nside_of, pixel_area
from isw.healpy._analysis import Quadrature, analysed
from isw.healpy._arguments import by_spin, map_rows, real, whole
from isw.healpy._dispatch import accelerates, get_threads, require
from isw.healpy._synthesis import synthesised

_ACCURACY = 1e-11
"""Of A S as it is applied here."""
_LARGEST_EIGENVALUE = 4
"""A bound for A S up to lmax = 3 nside."""
_RESOLVED = 1e-3
"""A squared misfit found by subtraction keeps its digits down to this share of the first term."""


@accelerates(healpy.map2alm_lsq, fills_masks=True)
def map2alm_lsq(maps: Any, lmax: Any, mmax: Any, pol: Any = True, tol: Any = 1e-10, maxiter: Any = 20) -> Any:
    rows, single, nside = map_rows(maps)
    require(real(tol) >= _ACCURACY, f"tol is below {_ACCURACY}")
    require(single or len(rows) > 1, "a stack of one map")
    # healpy takes no notice of mmax.
    layout = Layout(whole(lmax, 0, 3 * nside), int(lmax))
    by_spin(len(rows), layout, pol)
    require(rows[0].dtype.char not in "eg", "an unusual type")
    power = sum(_power(row) for row in rows)
    require(1e-50 < power < 1e50, "the maps are zero, or have missing pixels")
    alm, misfit, iterations = _solve(rows, layout, pol, power * pixel_area(nside), tol, whole(maxiter))
    misfit = math.sqrt(misfit / pixel_area(nside) / power)
    return alm[0] if single else alm, (_precision(rows) if iterations else np.float64)(misfit), iterations


def _precision(rows: list[Array]) -> Any:
    """healpy judges the misfit in the maps' own precision."""
    return np.float32 if np.result_type(*rows) == np.float32 else np.float64


def _solve(
    rows: list[Array], layout: Layout, pol: Any, power: float, tol: float, most: int
) -> tuple[Array, float, int]:
    """The a_lm, their squared misfit and the iterations. `power` and misfits are integrals over the sky."""
    nside, least_misfit = nside_of(rows[0]), max(tol, float(np.finfo(_precision(rows)).epsneg))

    def dot(first: Array, second: Array) -> float:
        first, second, zonal = first.view(float), second.view(float), slice(2 * layout.lmax + 2)
        return 2 * np.einsum("ij,ij", first, second) - np.einsum("ij,ij", first[:, zonal], second[:, zonal])

    def excess_of(alm: Array) -> Array:
        """(A S − 1) alm."""
        parts = [
            excess(alm[sky], nside, each, get_threads()) for sky, each in by_spin(len(rows), layout, pol)
        ]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def measured_misfit(alm: Array) -> float:
        fitted = synthesised(alm, nside, layout, pol)
        return pixel_area(nside) * sum(
            _power(np.subtract(fit, row, out=fit)) for fit, row in zip(fitted, rows, strict=True)
        )

    start = analysed(rows, layout, pol, Quadrature(iter=0))
    gradient, change = -excess_of(start), np.zeros_like(start)
    direction, slope = gradient.copy(), dot(gradient, gradient)
    misfit, anchor = power - dot(start, start) - dot(start, gradient), power
    # The trace of the Lanczos matrix is LSQR's estimate of the squared norm of S.
    trace = carried = 0.0
    iteration = 0
    while iteration < most and slope > 0:
        iteration += 1
        image = excess_of(direction)
        image += direction
        step = slope / dot(direction, image)
        change += step * direction
        image *= step
        gradient -= image
        previous, slope = slope, dot(gradient, gradient)
        direction *= slope / previous
        direction += gradient
        misfit, trace, carried = misfit - step * previous, trace + 1 / step + carried, slope / previous / step

        # LSQR stops when the misfit is small, or the gradient is small beside it.
        small = (least_misfit * (math.sqrt(power) + math.sqrt(trace * dot(change, change)))) ** 2
        if misfit < _RESOLVED * anchor:
            if slope > max(_LARGEST_EIGENVALUE * small, tol**2 * trace * (misfit + _ACCURACY * anchor)):
                continue
            misfit = anchor = measured_misfit(start + change)
        if misfit <= small or slope <= tol**2 * trace * misfit:
            break
    start += change
    return start, measured_misfit(start) if misfit < _RESOLVED * anchor else misfit, iteration


def _power(sky: Array) -> float:
    """Without BLAS, whose idle threads would spin on the cores that the transforms need."""
    return float(np.einsum("i,i", sky, sky, dtype=float))
