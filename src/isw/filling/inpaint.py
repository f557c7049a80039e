"""Sparse inpainting of HEALPix maps."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from isw._base.arguments import one_of, resolved_lmax, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_ITERATIONS, MAX_LMAX, check_memory
from isw._base.progress import Advance, task
from isw._base.types import Array, Mask, Modes, Spectrum
from isw._base.workers import share_skies, worker_count
from isw.filling.sparse import inpaint_modes, sparsity_weights
from isw.filling.templates import least_squares, subtract_templates
from isw.filling.threshold import RULES
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.masked.operator import product_seconds
from isw.harmonics.modes import alm_from_modes, modes_from_alm
from isw.harmonics.transforms.rings import Layout, add_maps_to_alm, alm_to_maps
from isw.sky.checks.geometry import check_filled, check_map
from isw.sky.inputs import MapLike, MapsLike, assumption_notes, is_list_of_maps, load_all
from isw.sky.labels import warn_of
from isw.sky.masks import kept_pixels
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_field
from isw.sky.skymap import SkyMap
from isw.sky.templates import TemplatesLike, named_templates
from isw.theory.cmb import checked_cmb_spectrum, spectrum_array
from isw.theory.spectra import CmbSpectrumLike

SECONDS_PER_PIXEL = 2e-8
WIDEST_SPECTRUM = 1e100
"""The largest ratio of two C_l for which the weights and levels fit in float32."""


@dataclass(frozen=True, eq=False)
class MapGroups:
    """A stack, grouped by which pixels its maps lack, so that no map loses another's pixels.

    Iterating gives each group's observed pixels, with the indices of the `maps` that have them.
    """

    maps: list[Array]
    kept: Mask
    groups: list[list[int]]
    like: SkyMap
    """The first map, for its nside and frame."""
    unit: str | None
    """None unless all the maps state the same."""
    stack: bool
    notes: list[str]
    sky: ObservedSky | None = None
    """Where all the maps are one observed sky, whose templates, footprint and harmonics then serve."""

    def __iter__(self) -> Iterator[tuple[Mask, list[int]]]:
        for members in self.groups:
            yield self.kept & ~np.isnan(self.maps[members[0]]), members

    @property
    def missing_fraction(self) -> float:
        return 1 - float(sum(observed.mean() * len(members) for observed, members in self)) / len(self.maps)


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
    groups = grouped_by_gaps(maps, mask, templates=templates, mask_threshold=mask_threshold, check=check)
    warn_of(groups.notes)
    options: dict[str, Any] = {"iterations": iterations, "threshold": threshold, "flat_weights": flat_weights}
    return inpaint_groups(groups, lmax=lmax, cl=cl, dtype=dtype, workers=workers, **options)


def inpaint_groups(
    groups: MapGroups,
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
    nside = groups.like.nside
    lmax = resolved_lmax(min(2 * nside, MAX_LMAX) if lmax is None else lmax, nside, most=3 * nside - 1)
    recipe = {
        "weights": sparsity_weights(lmax, _checked_spectrum(cl, lmax, flat_weights), flat_weights),
        "iterations": whole_number("iterations", iterations, least=1, most=MAX_ITERATIONS),
        "threshold": one_of("threshold", threshold, RULES),
    }
    threads = worker_count(workers)
    needed = checked_dtype(dtype).itemsize * len(groups.maps) * 12 * nside**2 + 180 * (lmax + 1) ** 2
    check_memory(needed, f"inpainting up to lmax={lmax}", "lower lmax, or give fewer maps at a time")
    filled = np.zeros((len(groups.maps), 12 * nside**2), checked_dtype(dtype))
    with task("Inpainting", len(filled)) as advance:
        for observed, members in groups:
            maps, outputs = ([stack[index] for index in members] for stack in (groups.maps, filled))
            _fill(maps, observed, groups.sky, outputs, lmax, recipe, threads, advance)
    return filled if groups.stack else filled[0]


def _fill(
    maps: Sequence[Array],
    observed: Mask,
    whole: ObservedSky | None,
    outputs: Sequence[Array],
    lmax: int,
    recipe: dict[str, Any],
    workers: int,
    advance: Advance,
) -> None:
    """Fill `outputs`, which start as zeros and are the only memory of the size of a map."""
    if observed.all() and not (whole and whole.templates):
        for sky, output in zip(maps, outputs, strict=True):
            output[:] = sky
        advance(len(maps))
        return
    dtype, layout = outputs[0].dtype, Layout(lmax, lmax)
    if whole:
        footprint = whole.footprint(lmax, workers=workers)
        harmonics = whole.harmonics(footprint, lmax, workers)
        low, amplitudes = least_squares(whole, footprint, np.atleast_2d(whole.values), workers)
    else:
        footprint = Footprint(observed, lmax, workers=workers)
    operator = footprint.operator(lmax)
    product = product_seconds(operator.plan(dtype, workers))

    def keep_observed(skies: slice) -> None:
        for sky, output in zip(maps[skies], outputs[skies], strict=True):
            np.copyto(output, sky, where=observed)

    def masked_modes(skies: slice, threads: int) -> tuple[Modes, Modes]:
        """Less their monopole and dipole, and those. Double precision lets large ones leave no trace."""
        if whole:
            return harmonics[skies], low[skies]
        keep_observed(skies)
        alm = np.zeros((skies.stop - skies.start, layout.size), complex)
        add_maps_to_alm(outputs[skies], alm, layout, threads)
        data = modes_from_alm(alm, lmax)
        return data, footprint.remove_fit(data)

    def fill(skies: slice, threads: int) -> None:
        data, fitted = masked_modes(skies, threads)
        # A power of two changes no digit, and brings any unit within the range of float32's squares.
        unit = np.ldexp(1.0, np.frexp(np.abs(data).max(-1, keepdims=True))[1])
        data = (data / unit).astype(dtype, copy=False)
        sparse = inpaint_modes(operator, data, workers=threads, **recipe) * unit
        sparse[:, :4] += fitted
        alm_to_maps(alm_from_modes(sparse), outputs[skies], layout, threads)
        keep_observed(skies)
        if whole:
            subtract_templates(whole, amplitudes[skies], outputs[skies])

    seconds = recipe["iterations"] * product + SECONDS_PER_PIXEL * observed.size
    share_skies(fill, len(maps), seconds, lmax, workers, advance)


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


def grouped_by_gaps(
    maps: MapsLike, mask: MapLike | None, *, templates: TemplatesLike, mask_threshold: float, check: bool
) -> MapGroups:
    listed = cast("list[Any]", maps) if is_list_of_maps(maps) else []
    with_own = any(isinstance(each, ObservedSky) and each.templates for each in listed)
    if isinstance(maps, ObservedSky) or with_own or named_templates(templates):
        sky = observe_field(
            maps, mask, templates=templates, mask_threshold=mask_threshold, check=check, name="maps"
        )
        values = list(np.atleast_2d(sky.values))
        first_map = SkyMap(
            values[0],
            frame=sky.frame,
            unit=sky.unit,
            fwhm_arcmin=sky.fwhm_arcmin,
            beam=sky.beam,
            pixel_window=sky.pixel_window,
        )
        everyone = [list(range(len(values)))]
        return MapGroups(
            values, sky.observed, everyone, first_map, sky.unit, sky.values.ndim == 2, [*sky.notes], sky
        )
    loaded = load_all(maps, "maps")
    like = loaded[0].skymap
    kept, _, notes = kept_pixels(mask, "mask", like, mask_threshold, check=check)
    rows: list[Array] = []
    groups: dict[bytes, list[int]] = {}
    for skymap, label, *_ in loaded:
        notes += assumption_notes(skymap, label)
        if check and skymap.check:
            notes += check_map(skymap.values, skymap.frame, label, kept)
            first = np.atleast_2d(skymap.values)[0]
            notes += check_filled(first, kept & ~np.isnan(first), label)
        for index, row in enumerate(np.atleast_2d(skymap.values)):
            which = f"row {index} of {label}" if skymap.values.ndim == 2 else str(label)
            groups.setdefault(_own_gaps(row, kept, which), []).append(len(rows))
            rows.append(row)
    stack = is_list_of_maps(maps) or like.values.ndim == 2
    unit = like.unit if all(item.skymap.unit == like.unit for item in loaded) else None
    return MapGroups(rows, kept, list(groups.values()), like, unit, stack, notes)


def _own_gaps(sky: Array, kept: Mask, name: str) -> bytes:
    """The kept pixels that this map lacks, as a key that is empty if there are none."""
    if not np.isnan(sky.min()):
        return b""
    gaps = np.isnan(sky) & kept
    if np.array_equal(gaps, kept):
        raise InputError(f"{name} is empty: it is NaN or UNSEEN on every pixel that is not masked")
    return np.packbits(gaps).tobytes() if gaps.any() else b""
