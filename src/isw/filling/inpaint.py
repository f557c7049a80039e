"""Sparse inpainting of HEALPix maps."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from isw._base.arguments import one_of, resolved_lmax, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_ITERATIONS, MAX_LMAX
from isw._base.progress import Advance, task
from isw._base.types import Array, FilePath, Mask, Modes, Spectrum
from isw._base.workers import worker_count
from isw.filling.footprints import Footprints, group_by_footprint
from isw.filling.sparse import inpaint_modes, sparsity_weights
from isw.filling.threshold import RULES
from isw.harmonics.masked.dipoles import DipoleFit
from isw.harmonics.masked.jobs import product_seconds, share_skies
from isw.harmonics.masked.operator import MaskedOperator
from isw.harmonics.modes import alm_from_modes, modes_from_alm
from isw.harmonics.transforms.rings import Layout, add_maps_to_alm, alm_to_maps
from isw.sky.inputs import MapLike, MapsLike
from isw.theory.cmb import read_cmb_spectrum, spectrum_array
from isw.theory.spectra import Spectra

SECONDS_PER_PIXEL = 2e-8
WIDEST_SPECTRUM = 1e100
"""The largest ratio of two C_l for which the weights and levels fit in float32."""


def inpaint(
    maps: MapsLike,
    mask: MapLike | None,
    *,
    lmax: int | None = None,
    cl: ArrayLike | Spectra | FilePath | None = None,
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
    maps : SkyMap, path or array, or a stack or list of them
        Any field, in any unit. NaN, UNSEEN and ``np.ma`` pixels are filled too, each map's own.
    mask : SkyMap, path, array or None
        1 where the sky is observed. It may have another nside or frame than the maps.
    lmax : int, optional
        The band limit of the filling: 2 nside by default, and at most 3 nside - 1.
    cl : array_like, Spectra or path, optional
        The field's C_l from l = 0, in any unit. Multipole l is thresholded in proportion to C_l^-1/2, or
        without `cl` to l + 1, which suits the CMB.
    iterations : int
        The threshold falls over this many steps, from the largest coefficient to the median.
    threshold : {"soft", "hard"}
        The paper's rule is "hard". "soft" recovers the low multipoles better.
    flat_weights : bool
        Give every multipole the same threshold, as the paper does.
    mask_threshold : float
        A fractional mask keeps the pixels at or above this.
    check : bool
        False skips the checks of frame and ordering.
    dtype : {float64, float32}
        The precision of the iterations and of the result. float32 is about twice as fast.
    workers : int, optional
        Threads; by default, all that this process may use. The result does not depend on it.

    Returns
    -------
    ndarray, shape (npix,) or (n, npix)
        RING maps in the frame and unit of `maps`, equal to them on the observed pixels.

    Notes
    -----
    An inpainted map has too little power inside the mask, so full-sky error formulas do not hold for it.
    `isw.detect` calibrates its tests on null skies that are inpainted in the same way.
    """
    footprints = group_by_footprint(maps, mask, mask_threshold=mask_threshold, check=check)
    options: dict[str, Any] = {"iterations": iterations, "threshold": threshold, "flat_weights": flat_weights}
    return inpaint_footprints(footprints, lmax=lmax, cl=cl, dtype=dtype, workers=workers, **options)


def inpaint_footprints(
    footprints: Footprints,
    *,
    lmax: int | None,
    cl: Any,
    iterations: int,
    threshold: str,
    flat_weights: bool,
    dtype: DTypeLike,
    workers: int | None,
) -> Array:
    """`inpaint` on maps that are already read."""
    nside = footprints.like.nside
    lmax = resolved_lmax(min(2 * nside, MAX_LMAX) if lmax is None else lmax, nside, most=3 * nside - 1)
    recipe = {
        "weights": sparsity_weights(lmax, _checked_spectrum(cl, lmax, flat_weights), flat_weights),
        "iterations": whole_number("iterations", iterations, least=1, most=MAX_ITERATIONS),
        "threshold": one_of("threshold", threshold, RULES),
    }
    threads = worker_count(workers)
    filled = np.zeros((len(footprints.maps), 12 * nside**2), checked_dtype(dtype))
    with task("Inpainting", len(filled)) as advance:
        for observed, members in footprints:
            maps, outputs = ([stack[index] for index in members] for stack in (footprints.maps, filled))
            _fill(maps, observed, outputs, lmax, recipe, threads, advance)
    return filled if footprints.stack else filled[0]


def _fill(
    maps: Sequence[Array],
    observed: Mask,
    outputs: Sequence[Array],
    lmax: int,
    recipe: dict[str, Any],
    workers: int,
    advance: Advance,
) -> None:
    """Fill `outputs`, which start as zeros and are the only memory of the size of a map."""
    if observed.all():
        for sky, output in zip(maps, outputs, strict=True):
            output[:] = sky
        advance(len(maps))
        return
    dtype, layout = outputs[0].dtype, Layout(lmax, lmax)
    operator = MaskedOperator.of_mask(observed, lmax, workers)
    dipoles = DipoleFit.of_mask_modes(operator.mask_modes, lmax)
    product = product_seconds(operator.plan(dtype, workers))

    def keep_observed(skies: slice) -> None:
        for sky, output in zip(maps[skies], outputs[skies], strict=True):
            np.copyto(output, sky, where=observed)

    def masked_modes(skies: slice, threads: int) -> Modes:
        """In double precision, so that a large monopole or dipole leaves no trace."""
        keep_observed(skies)
        alm = np.zeros((skies.stop - skies.start, layout.size), complex)
        add_maps_to_alm(outputs[skies], alm, layout, threads)
        return modes_from_alm(alm, lmax)

    def fill(skies: slice, threads: int) -> None:
        data = masked_modes(skies, threads)
        fitted = dipoles.remove(data)
        # A power of two changes no digit, and brings any unit within the range of float32's squares.
        unit = np.ldexp(1.0, np.frexp(np.abs(data).max(-1, keepdims=True))[1])
        data = (data / unit).astype(dtype, copy=False)
        sparse = inpaint_modes(operator, data, workers=threads, **recipe) * unit
        sparse[:, :4] += fitted
        alm_to_maps(alm_from_modes(sparse), outputs[skies], layout, threads)
        keep_observed(skies)

    seconds = recipe["iterations"] * product + SECONDS_PER_PIXEL * observed.size
    share_skies(fill, len(maps), seconds, lmax, workers, advance)


def _checked_spectrum(cl: Any, lmax: int, flat_weights: bool) -> Spectrum | None:
    if cl is None:
        return None
    if flat_weights:
        raise InputError("flat_weights=True ignores the spectrum; give either cl or flat_weights")
    if isinstance(cl, str | os.PathLike):
        cl = read_cmb_spectrum(cl)
    spectrum = spectrum_array("cl", cl.tt if isinstance(cl, Spectra) else cl)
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
