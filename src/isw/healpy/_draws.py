"""Gaussian skies, from the same numbers of NumPy's global generator as healpy takes."""

import math
from typing import Any

import healpy
import numpy as np

from isw._base.types import Array
from isw._core import alms as kernel
from isw.harmonics.transforms.rings import Layout
from isw.healpy._alms import beam_windows, pairs_by_diagonal
from isw.healpy._arguments import by_spin, whole
from isw.healpy._dispatch import accelerates, require, warn
from isw.healpy._synthesis import checked_nside, filtered, sky_windows, synthesised

_FEW, _BLOCK = 7000, 2**15
_EXCESS_CORRELATION = 1e-3
"""Spectra read from text can pass a correlation of 1 by their rounding."""


@accelerates(healpy.synalm)
def synalm(cls: Any, lmax: Any = None, mmax: Any = None, new: Any = False, verbose: Any = True) -> Array:
    spectra, single = _spectra_of(cls)
    layout = _layout(max(len(spectrum) for spectrum in spectra) - 1 if lmax is None else lmax, mmax)
    alm = _draw(_cholesky_roots(spectra, layout.lmax, new), layout)
    return alm[0] if single else alm


@accelerates(healpy.synfast)
def synfast(
    cls: Any,
    nside: Any,
    lmax: Any = None,
    mmax: Any = None,
    alm: Any = False,
    pol: Any = True,
    pixwin: Any = False,
    fwhm: Any = 0.0,
    sigma: Any = None,
    new: Any = False,
    verbose: Any = True,
) -> Any:
    spectra, single = _spectra_of(cls)
    layout = _layout(min(len(spectra[0]), 3 * whole(nside)) - 1 if lmax is None else lmax, mmax)
    nside, roots = checked_nside(nside, layout), _cholesky_roots(spectra, layout.lmax, new)
    fields = roots.shape[1]
    require(single or not pol or fields == 3, "polarisation needs three fields")
    by_spin(fields, layout, pol)
    windows = sky_windows(fields, nside, layout, pixwin, fwhm, sigma, pol)
    drawn = _draw(roots, layout)
    # From several spectra with a beam, healpy returns a_lm that carry the beam but no pixel window.
    beams = (
        beam_windows(fields, layout.lmax, fwhm, sigma, None, pol) if alm and pixwin and not single else None
    )
    rows = drawn if windows is None else filtered(drawn, windows, layout, inplace=beams is None)
    maps = synthesised(rows, nside, layout, pol)
    if beams is not None:
        filtered(drawn, beams, layout, inplace=True)
    if single:
        maps, drawn = maps[0], drawn[0]
    return (maps, drawn) if alm else maps


def _spectra_of(cls: Any) -> tuple[list[Array], bool]:
    """The spectra, empty where one is missing, and whether there was one bare spectrum."""
    require(type(cls) in (np.ndarray, list, tuple) and getattr(cls, "ndim", 1) and len(cls), "no spectra")
    single = isinstance(cls[0], int | float | np.number)
    spectra = [np.asarray(() if cl is None else cl) for cl in ([cls] if single else cls)]
    require(all(cl.ndim == 1 and cl.dtype.kind in "iuf" for cl in spectra), "not spectra of real numbers")
    return spectra, single


def _layout(lmax: Any, mmax: Any) -> Layout:
    return Layout(whole(lmax), int(lmax) if mmax is None else min(whole(mmax), int(lmax)))


def _cholesky_roots(spectra: list[Array], lmax: int, new: Any) -> Array:
    """The lower factor of each multipole's covariance."""
    if len(spectra) == 4:
        fields, pairs = 3, [(0, 0), (1, 1), (2, 2), (0, 1)] if new else [(0, 0), (0, 1), (1, 1), (2, 2)]
    else:
        fields = math.isqrt(2 * len(spectra))
        pairs = pairs_by_diagonal(fields) if new else sorted(pairs_by_diagonal(fields))
    require(len(pairs) == len(spectra), "not one spectrum for each pair of fields")
    roots = np.zeros((lmax + 1, fields, fields))
    for (first, second), spectrum in zip(pairs, spectra, strict=True):
        roots[: len(spectrum), second, first] = spectrum[: lmax + 1]
    require(math.isfinite(roots.sum()), "a spectrum is not finite")
    if impossible := kernel.cholesky(roots, _EXCESS_CORRELATION):
        ell, field, explained, own = impossible
        order = "TT, EE, BB, TE, EB, TB" if new else "TT, TE, TB, EE, EB, BB"
        warn(
            f"cls is not a covariance: at l={ell} the cross-spectra give field {field} a power of "
            f"{explained:.4g}, above its own {own:.4g}, and it is drawn with the larger. "
            f"With new={bool(new)} the order is {order}"
        )
    return roots


def _draw(roots: Array, layout: Layout) -> Array:
    alm = np.empty((roots.shape[1], layout.size), complex)
    # Each field takes all its real parts, and then all its imaginary parts.
    parts = alm.view(float).reshape(len(alm), -1, 2).swapaxes(1, 2)
    if layout.size < _FEW:
        parts[:] = np.random.standard_normal(parts.shape)
    else:
        for field in parts:
            _fill_with_normals(field[0])
            _fill_with_normals(field[1])
    kernel.correlate(alm.view(float), roots, layout.mmax)
    return alm


def _fill_with_normals(out: Array) -> None:
    """What `numpy.random.standard_normal` would give, leaving the generator as it would."""
    done = 0
    # That method makes normals in pairs, and keeps the second for the next call.
    if np.random.get_state(legacy=False)["has_gauss"]:
        out[0], done = np.random.standard_normal(), 1
    while (wanted := min(out.size - done, _BLOCK) // 2 * 2) > 256:
        numbers = np.random.random_sample(wanted)
        kept = kernel.polar_normals(numbers)
        out[done : done + kept] = numbers[:kept]
        done += kept
    out[done:] = np.random.standard_normal(out.size - done)
