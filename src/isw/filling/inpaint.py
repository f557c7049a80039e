"""Sparse inpainting of HEALPix maps."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from isw._base.arguments import one_of, resolved_lmax, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_ITERATIONS, MAX_LMAX, check_memory
from isw._base.progress import task
from isw._base.types import Array, Spectrum
from isw._base.workers import serial_blas, share_skies, worker_count
from isw.filling.sparse import RULES, inpaint_modes, sparsity_weights
from isw.filling.templates import subtract_templates
from isw.harmonics.masked.footprint import LOW_MODES
from isw.harmonics.masked.operator import product_seconds
from isw.harmonics.transforms import synthesise
from isw.sky.inputs import MapLike, MapsLike
from isw.sky.labels import warn_of
from isw.sky.observed import FEWEST_PIXELS, ObservedSky
from isw.sky.observing import Group, is_private, observe_apart
from isw.sky.skymap import SkyMap
from isw.sky.templates import TemplatesLike
from isw.theory.cmb import checked_cmb_spectrum, spectrum_array
from isw.theory.spectra import CmbSpectrumLike

SECONDS_PER_PIXEL = 2e-8
WIDEST_SPECTRUM = 1e100
"""The largest ratio of two C_l for which the weights and levels fit in float32."""


def inpaint(
    maps: MapsLike,
    mask: MapLike | None = None,
    *,
    lmax: int | None = None,
    cl: CmbSpectrumLike | None = None,
    templates: TemplatesLike = (),
    iterations: int = 50,
    threshold: str = "soft",
    flat_weights: bool = False,
    mask_threshold: float = 0.9,
    check: bool = True,
    dtype: DTypeLike = np.float64,
    workers: int | None = None,
) -> Array:
    """Fill the missing pixels with a sky that is sparse in harmonics (Dupé et al. 2011, Eq 28-29).

    Parameters
    ----------
    maps : ObservedSky, SkyMap, path or array, or a stack or list of them
        Any field, in any unit. NaN, UNSEEN and ``np.ma`` pixels are filled too, each map's own.
    mask : SkyMap, path or array, optional
        1 where the sky is observed. It may have another nside or frame than the maps.
    lmax : int, optional
        The band limit of the filling: 2 nside by default, and at most 3 nside - 1.
    cl : array_like, Spectra, Cosmology, a preset's name or path, optional
        The field's C_l from l = 0, in any unit. Multipole l is thresholded in proportion to C_l^-1/2, or
        without `cl` to l + 1, which suits the CMB.
    templates : maps, or a mapping of names to maps
        Contaminants to remove by least squares. With them, a pixel that one map lacks is filled in all.
    iterations : int
        The threshold falls over this many steps, from the largest coefficient to the median.
    threshold : {"soft", "hard"}
        The paper's rule is "hard". "soft" recovers the low multipoles better.
    flat_weights : bool
        Give every multipole the same threshold, as the paper does.
    mask_threshold : float
        A fractional mask keeps the pixels at or above this.
    check : bool
        False skips the physical checks of the maps and the mask.
    dtype : {float64, float32}
        The precision of the iterations and of the result. float32 is about twice as fast.
    workers : int, optional
        Threads; by default, all that this process may use. The result does not depend on it.

    Returns
    -------
    ndarray, shape (npix,) or (n, npix)
        RING maps in the frame and unit of `maps`, equal to them on the observed pixels but for `templates`.

    Notes
    -----
    An inpainted map has too little power inside the mask, so full-sky error formulas do not hold for it.
    `isw.detect` calibrates its tests on null skies that are inpainted in the same way.

    Examples
    --------
    >>> import isw
    >>> mock = isw.simulate("2mass", 8, rng=1)
    >>> filled = isw.inpaint(mock.cmb, mock.cmb_mask)
    >>> bool((filled == mock.cmb)[mock.cmb_mask].all())
    True
    """
    sky, groups = observe_apart(
        maps, mask, checked_dtype(dtype), templates=templates, mask_threshold=mask_threshold, check=check
    )
    warn_of(sky.notes)
    options: dict[str, Any] = {"iterations": iterations, "threshold": threshold, "flat_weights": flat_weights}
    options |= {"lmax": lmax, "cl": cl, "dtype": dtype, "workers": workers}
    given = np.asarray(maps) if isinstance(maps, np.ndarray | SkyMap) else None
    return inpaint_sky(sky, groups, is_private(sky, maps), given, **options)


@serial_blas()
def inpaint_sky(
    sky: ObservedSky,
    groups: list[Group],
    owned: bool,
    given: Array | None = None,
    *,
    lmax: int | None,
    cl: Any,
    iterations: int,
    threshold: str,
    flat_weights: bool,
    dtype: DTypeLike,
    workers: int | None,
) -> Array:
    """`inpaint` on what `observe_apart` gives. Values that are `owned` are filled in place.

    The array that they were masked from, if it is `given`, saves setting a copy aside meanwhile.
    """
    lmax, dtype, threads = filling_lmax(lmax, sky.nside), checked_dtype(dtype), worker_count(workers)
    recipe: dict[str, Any] = {
        "weights": sparsity_weights(lmax, _checked_spectrum(cl, lmax, flat_weights), flat_weights),
        "iterations": whole_number("iterations", iterations, least=1, most=MAX_ITERATIONS),
        "threshold": one_of("threshold", threshold, RULES),
    }
    in_place = owned and sky.values.dtype == dtype
    needed = dtype.itemsize * (sky.observed if in_place else sky.values).size + 180 * (lmax + 1) ** 2
    check_memory(needed, f"inpainting up to lmax={lmax}", "lower lmax, or give fewer maps at a time")
    filled = np.atleast_2d(sky.values).astype(dtype, copy=not in_place)

    def fill(part: ObservedSky, maps: Array, intact: Array | None) -> None:
        if part.observed.all() and not part.templates:
            advance(len(maps))
            return
        footprint = part.footprint(lmax, fewest=FEWEST_PIXELS if part.templates else 1, workers=threads)
        operator = footprint.operator(lmax)
        # A user's sky keeps its harmonics. Ours are made a few at a time, and dropped.
        kept = None if owned else part.separated(footprint, lmax, threads)

        def some(rows: slice, team: int) -> None:
            values = np.atleast_2d(part.values)[rows]
            data, fit = (each[rows] for each in kept) if kept else footprint.separate(values, lmax, team)
            # A power of two changes no digit, and brings any unit within the range of float32's squares.
            unit = np.ldexp(1.0, np.frexp(np.abs(data).max(-1, keepdims=True))[1])
            data = (data / unit).astype(dtype, copy=False)
            sparse = inpaint_modes(operator, data, workers=team, **recipe) * unit
            sparse[:, :LOW_MODES] += fit[:, :LOW_MODES]
            observed = values.copy() if intact is None else np.atleast_2d(intact)[rows]
            np.copyto(synthesise(sparse, part.nside, team, out=maps[rows]), observed, where=part.observed)
            subtract_templates(part, fit[:, LOW_MODES:], maps[rows])

        seconds = (
            iterations * product_seconds(operator.plan(dtype, threads))
            + SECONDS_PER_PIXEL * part.observed.size
        )
        share_skies(some, len(maps), seconds, lmax, threads, advance)

    with task("Inpainting", len(filled)) as advance:
        for observed, rows in groups:
            fill(replace(sky, observed=observed, values=(own := filled[rows])), own, None)
            filled[rows] = own
        if not groups:
            fill(sky, filled, given if in_place else sky.values)
    return filled.reshape(sky.values.shape)


def filling_lmax(lmax: int | None, nside: int) -> int:
    return resolved_lmax(min(2 * nside, MAX_LMAX) if lmax is None else lmax, nside, most=3 * nside - 1)


def _checked_spectrum(cl: Any, lmax: int, flat_weights: bool) -> Spectrum | None:
    if cl is None:
        return None
    if flat_weights:
        raise InputError("flat_weights=True ignores the spectrum; give either cl or flat_weights")
    # An array may be the spectrum of any field, so it is not judged against the CMB's.
    is_cmb = isinstance(cl, str | os.PathLike) or hasattr(cl, "tt")
    spectrum = checked_cmb_spectrum(cl) if is_cmb else spectrum_array("cl", cl)
    if len(spectrum) <= lmax:
        raise InputError(f"cl ends at l={len(spectrum) - 1}; give it up to lmax={lmax}, or lower lmax")
    vanishes = spectrum[2 : lmax + 1] <= spectrum[2 : lmax + 1].max() / WIDEST_SPECTRUM
    if vanishes.any():
        ell = 2 + np.argmax(vanishes)
        raise InputError(f"cl vanishes at l={ell}; it must be positive up to lmax={lmax}, or lower lmax")
    return spectrum


def checked_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    for allowed in (np.dtype(np.float32), np.dtype(np.float64)):
        if allowed == dtype:
            return allowed
    raise InputError(f"dtype={dtype!r} is not supported; use np.float32 or np.float64")
