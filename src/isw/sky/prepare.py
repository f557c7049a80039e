"""From what users give to a `MaskedSky`. What is missing is decided here, once."""

from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Mask
from isw.harmonics.modes import per_mode
from isw.harmonics.transforms import nside_of, synthesise
from isw.sky.checks.geometry import check_blanks, check_map
from isw.sky.checks.temperature import temperature_unit
from isw.sky.inputs import (
    Loaded,
    MapLike,
    MapsLike,
    assumption_notes,
    each_map,
    is_list_of_maps,
    load_all,
    load_one,
)
from isw.sky.kinetic import kinetic_quadrupole
from isw.sky.masked_sky import MaskedSky
from isw.sky.masks import kept_pixels, regridding_notes
from isw.sky.resampling import resample
from isw.sky.units import MICROKELVIN


def prepare_field(
    maps: MapsLike,
    mask: MapLike | None = None,
    *,
    mask_threshold: float = 0.9,
    check: bool = True,
    name: str = "maps",
    mask_name: str = "mask",
) -> MaskedSky:
    """Any field, in its own unit. Messages call the two arguments `name` and `mask_name`."""
    loaded = load_all(maps, name)
    observed, notes = observed_pixels(loaded, mask, mask_name, mask_threshold, check=check)
    units = {item.skymap.unit for item in loaded}
    values = selected(loaded, observed, stack=is_list_of_maps(maps))
    return masked_sky(loaded[0], values, observed, notes, unit=units.pop() if len(units) == 1 else None)


def prepare_cmb(
    cmb: MapsLike,
    mask: MapLike | None = None,
    *,
    templates: MapsLike = (),
    mask_threshold: float = 0.9,
    remove_kinetic_quadrupole: bool = False,
    frequency_ghz: float | None = None,
    check: bool = True,
    mask_name: str = "cmb_mask",
) -> MaskedSky:
    """One CMB map or a stack, in µK.

    `templates` are brought to its pixels, and the unit is judged by what they leave unexplained.
    """
    if frequency_ghz is not None and not remove_kinetic_quadrupole:
        raise InputError("frequency_ghz only scales the kinetic quadrupole; remove that too, or leave it out")
    loaded = load_all(cmb, "cmb", bare_unit="µK")
    observed, notes = observed_pixels(loaded, mask, mask_name, mask_threshold, check=check)
    fitted = []
    for index, template in enumerate(each_map(templates)):
        on_pixels, note = _regridded(template, f"templates[{index}]", observed, loaded[0].skymap.frame, check)
        fitted.append(on_pixels)
        notes += note
    scales = []
    for skymap, label, _ in loaded:
        checked = check and skymap.check
        if checked:
            notes += check_blanks(np.atleast_2d(skymap.values)[0], observed, 0, label)
        unit, note = temperature_unit(skymap, observed, label, fitted, check=checked)
        scales += [MICROKELVIN[unit]] * len(np.atleast_2d(skymap.values))
        notes += note

    changed = remove_kinetic_quadrupole or any(scale != 1 for scale in scales)
    values = selected(loaded, observed, stack=is_list_of_maps(cmb), writable=changed)
    for row, scale in zip(np.atleast_2d(values), scales, strict=True):
        if scale != 1:
            row *= scale
    if remove_kinetic_quadrupole:
        _remove_kinetic_quadrupole(masked_sky(loaded[0], values, observed, []), frequency_ghz)
        band = f", as seen at {frequency_ghz:g} GHz" if frequency_ghz else ""
        notes.append(f"The kinetic quadrupole was removed{band}.")
    return masked_sky(loaded[0], values, observed, notes, unit="µK", templates=tuple(fitted))


def template_on(template: MapLike, sky: MaskedSky, *, name: str = "template", check: bool = True) -> Array:
    """A template on the pixels of `sky`, and zero where those are not observed."""
    return _regridded(template, name, sky.observed, sky.frame, check)[0]


def _regridded(
    template: MapLike, name: str, observed: Mask, frame: str, check: bool
) -> tuple[Array, list[str]]:
    skymap, label, _ = load_one(template, name)
    notes = assumption_notes(skymap, label)
    if check and skymap.check:
        notes += check_map(skymap.values, skymap.frame, label)
    notes += regridding_notes(label, skymap.nside, skymap.frame, nside_of(observed), frame)
    values = resample(skymap.values, skymap.frame, nside_of(observed), frame)
    gaps = np.count_nonzero(np.isnan(values) & observed)
    if gaps:
        raise InputError(f"{label} is missing on {gaps} observed pixels; mask them, or fill the template")
    return np.where(observed, values, 0), notes


def observed_pixels(
    loaded: list[Loaded], mask: MapLike | None, mask_name: str, threshold: float, *, check: bool
) -> tuple[Mask, list[str]]:
    """The pixels that the mask keeps and every map has, and notes on what was assumed."""
    kept, mask_notes = kept_pixels(mask, mask_name, loaded[0].skymap, threshold, check=check)
    observed = kept
    notes = []
    for skymap, label, _ in loaded:
        notes += assumption_notes(skymap, label)
        if check and skymap.check:
            notes += check_map(skymap.values, skymap.frame, label, kept)
        for row in np.atleast_2d(skymap.values):
            if np.isnan(row.min()):
                observed = observed & ~np.isnan(row)
        if not observed.any():
            raise InputError(f"{label} is empty: it is NaN or UNSEEN on every pixel that is not masked")
    return observed, notes + mask_notes


def selected(loaded: list[Loaded], observed: Mask, *, stack: bool, writable: bool = False) -> Array:
    """The maps' values with zero where not observed. The caller's own array is never written to."""
    values, owned = loaded[0].skymap.values, loaded[0].owned
    if stack:
        values, owned = np.vstack([item.skymap.values for item in loaded]), True
    if observed.all():
        return values.copy() if writable and not owned else values
    if not owned:
        return np.where(observed, values, 0)
    np.copyto(values, 0, where=~observed)
    return values


def masked_sky(like: Loaded, values: Array, observed: Mask, notes: list[str], **more: Any) -> MaskedSky:
    return MaskedSky(
        values,
        observed,
        frame=like.skymap.frame,
        fwhm_arcmin=like.skymap.fwhm_arcmin,
        pixel_window=like.skymap.pixel_window,
        check=like.skymap.check,
        notes=tuple(notes),
        **more,
    )


def _remove_kinetic_quadrupole(sky: MaskedSky, frequency_ghz: float | None) -> None:
    modes = np.concatenate([np.zeros(4), kinetic_quadrupole(sky.frame, frequency_ghz)])
    quadrupole = synthesise((modes * per_mode(sky.window(2))).astype(sky.values.dtype), sky.nside)
    np.subtract(sky.values, quadrupole, out=sky.values, where=sky.observed)
