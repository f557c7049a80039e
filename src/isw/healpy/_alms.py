"""Spectra and filters of a_lm."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import healpy
import numpy as np

from isw._base.types import Array
from isw._core import alms as kernel
from isw.harmonics.modes import with_length
from isw.harmonics.transforms.rings import Layout, contiguous
from isw.healpy._arguments import alm_rows, integral, is_writable_in_place, layout_of, real, rows_of, whole
from isw.healpy._dispatch import Unsupported, accelerates, require, warn


@accelerates(healpy.alm2cl)
def alm2cl(
    alms1: Any, alms2: Any = None, lmax: Any = None, mmax: Any = None, lmax_out: Any = None, nspec: Any = None
) -> Array:
    first, single = _double_rows(alms1)
    second = first if alms2 is None else _double_rows(alms2)[0]
    require(len(first) == len(second) and first[0].size == second[0].size, "the two sets differ in shape")
    size = first[0].size
    layout = layout_of(size, lmax, integral(mmax))
    if layout is None:
        # healpy reports a layout that is too large, and reads the first orders of the right lmax correctly.
        too_large = lmax is not None and Layout(lmax, lmax if mmax is None else mmax).size > size
        require(size and not too_large and (lmax is None or not layout_of(size, lmax)), "another layout")
        raise _misfit(size, lmax, mmax, "To truncate the spectra, pass lmax_out")
    length = layout.lmax + 1 if lmax_out is None else min(whole(lmax_out), layout.lmax) + 1
    spectra = cross_spectra(first, second, layout, length)
    return (spectra[0] if single else spectra)[:nspec]


def _double_rows(alms: Any) -> tuple[list[Array], bool]:
    rows, single = rows_of(alms, "c")
    for row in rows:
        require(row.dtype == complex and not isinstance(row, np.ma.MaskedArray), "not plain complex128")
    return [contiguous(row, complex) for row in rows], single


def cross_spectra(first: Sequence[Array], second: Sequence[Array], layout: Layout, length: int) -> Array:
    """A spectrum for each pair of fields, diagonal by diagonal."""
    pairs = pairs_by_diagonal(len(first))
    spectra = np.empty((len(pairs), length))
    for index, (row, column) in enumerate(pairs):
        kernel.cross_power(first[row], second[column], layout.lmax, layout.mmax, spectra[index])
    return spectra


def pairs_by_diagonal(fields: int) -> list[tuple[int, int]]:
    return [(row, row + offset) for offset in range(fields) for row in range(fields - offset)]


@accelerates(healpy.almxfl)
def almxfl(alm: Any, fl: Any, mmax: Any = None, inplace: Any = False) -> Array:
    (row, *_), single = alm_rows(alm)
    require(single and (not inplace or row.flags.writeable), "not one array that can be written")
    require(row.size, "no a_lm")
    mmax = None if mmax is None or whole(integral(mmax), least=-(2**31)) < 0 else int(mmax)
    layout = layout_of(row.size, None, mmax)
    if layout is None:
        raise _misfit(row.size, None, mmax, "Pass the mmax that they were made with")
    out = row if inplace and np.may_share_memory(row, alm) else np.empty(row.size, _copied_type(alm))
    kernel.scale(row, window_of(fl, layout.lmax), layout.mmax, out)
    return out


@accelerates(healpy.smoothalm)
def smoothalm(
    alms: Any,
    fwhm: Any = 0.0,
    sigma: Any = None,
    beam_window: Any = None,
    pol: Any = True,
    mmax: Any = None,
    verbose: Any = True,
    inplace: Any = True,
) -> Any:
    given, single = rows_of(alms, "c")
    layout = layout_of(given[0].size, None, mmax)
    if layout is None:
        raise Unsupported("the size does not fit")
    windows = beam_windows(len(given), layout.lmax, fwhm, sigma, beam_window, pol)
    if windows is None:
        return alms
    require(not inplace or is_writable_in_place(given), "not writable contiguous complex128")
    rows = alm_rows(alms)[0]
    out = rows if inplace else np.empty((len(rows), layout.size), _copied_type(*given))
    for row, window, target in zip(rows, windows, out, strict=True):
        kernel.scale(row, window, layout.mmax, target)
    if not inplace:
        return out[0] if single else out
    if single:
        return rows[0]
    same = not isinstance(alms, np.ndarray) and all(map(operator.is_, rows, alms))
    return alms if same else np.array(rows)


def _copied_type(*rows: Array) -> np.dtype:
    """complex128, with the metadata that NumPy keeps when healpy copies these rows and stacks them."""
    if not any(row.dtype.metadata for row in rows):
        return np.dtype(complex)
    return np.array([np.array(row[:1], np.complex128) for row in rows]).dtype


def beam_windows(
    fields: int, lmax: int, fwhm: Any, sigma: Any, beam_window: Any, pol: Any
) -> list[Array] | None:
    """The beam for each field, or None for a beam of no width."""
    if beam_window is not None:
        return [window_of(beam_window, lmax)] * fields
    width = real(fwhm) / math.sqrt(8 * math.log(2)) if sigma is None else real(sigma)
    require(not isinstance(fwhm if sigma is None else sigma, np.float32), "a single-precision width")
    if width == 0:
        return None
    ell = np.arange(lmax + 1.0)
    exponent = -0.5 * width**2 * ell * (ell + 1)
    scalar = np.exp(exponent)
    return [scalar] + [np.exp(exponent + 2 * width**2) if pol and fields > 1 else scalar] * (fields - 1)


def window_of(values: Any, lmax: int) -> Array:
    """One factor for each l. Those that are missing are zero."""
    require(type(values) in (np.ndarray, list, tuple), "the window is not a plain array")
    window = np.asarray(values)
    require(window.ndim == 1 and window.dtype.kind in "biufc", "the window is not a row of numbers")
    return np.array(with_length(window, lmax + 1), complex if window.dtype.kind == "c" else float)


def _misfit(size: int, lmax: Any, mmax: Any, remedy: str) -> Unsupported:
    warn(f"{size} a_lm do not fit lmax={lmax} and mmax={mmax}, so healpy's result is wrong. {remedy}")
    return Unsupported("the size does not fit lmax and mmax")
