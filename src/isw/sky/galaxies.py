"""From galaxy counts, with their completeness or randoms, to an overdensity."""

from dataclasses import replace

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Mask
from isw._base.workers import slices
from isw.harmonics.transforms import pixel_area
from isw.sky.checks.geometry import check_blanks, check_map, check_overdensity
from isw.sky.inputs import Loaded, MapLike, assumption_notes, load_one
from isw.sky.masks import regridding_notes
from isw.sky.observed import ObservedSky
from isw.sky.observing import is_private, observe_field, within
from isw.sky.resampling import BLOCK, resample
from isw.sky.templates import TemplatesLike

LEAST_COMPLETENESS = 0.1
"""Pixels below this share of the typical completeness are dropped: correcting them gives mostly noise."""
FEW_RANDOMS = 10


def observe_galaxies(
    galaxies: MapLike,
    mask: MapLike | None = None,
    *,
    completeness: MapLike | None = None,
    randoms: MapLike | None = None,
    templates: TemplatesLike = (),
    mask_threshold: float = 0.9,
    check: bool = True,
) -> ObservedSky:
    """One galaxy map as an overdensity.

    A map with no negative observed value is counts, or proportional to them. Counts N with a completeness
    or density of randoms w give N / (n̄ w) − 1, where n̄ = ΣN / Σw.
    """
    if completeness is not None and randoms is not None:
        raise InputError("completeness and randoms both describe the selection; give only one of them")
    field = observe_field(
        galaxies,
        mask,
        templates=templates,
        mask_threshold=mask_threshold,
        check=check,
        name="galaxies",
        mask_name="galaxies_mask",
    )
    if field.values.ndim != 1:
        raise InputError(f"{field.label} has shape {field.values.shape}; give one map, not a stack")
    owned = is_private(field, galaxies)
    if completeness is None and randoms is None:
        return field.converted("overdensity", lambda: _overdensity(field, None, owned))
    selection = load_one(completeness, "completeness") if randoms is None else load_one(randoms, "randoms")
    return replace(_overdensity(field, selection, owned), kind="overdensity")


def _overdensity(sky: ObservedSky, given: Loaded | None, owned: bool) -> ObservedSky:
    label, notes, selection, selection_noise = sky.label, list(sky.notes), None, 0.0
    if given is not None:
        selection, usable, selection_noise = _selection(given, sky, notes)
        sky, owned = within(sky, usable), True
    values, observed = sky.values, sky.observed
    if values.min() < 0:
        if selection is not None:
            raise InputError(
                f"{label} has negative values, so it is an overdensity; completeness and randoms "
                "correct counts. Give the counts, or leave the correction out"
            )
        if sky.check:
            notes += check_overdensity(values, observed, label)
        notes.append("The galaxy map has negative values, so it was taken as an overdensity.")
        return replace(sky, notes=tuple(notes))

    values = values if owned else values.copy()
    pixels = int(np.count_nonzero(observed))
    mean = float(values.sum(dtype=np.float64)) / pixels
    if mean == 0:
        raise InputError(f"{label} is empty: it is zero on every observed pixel")
    whole = _are_whole_counts(values)
    if sky.check:
        notes += check_blanks(values, observed, 0, label, whole_counts=whole)
    noise = 1 / mean
    if selection is not None:
        np.divide(values, selection, out=values, where=observed)
        noise = (noise + selection_noise) * _mean_inverse(selection, observed)
    values /= mean
    np.subtract(values, 1, out=values, where=observed)
    kind = "counts" if whole else "proportional to counts"
    notes.append(f"The galaxy map was taken as {kind}, with a mean of {mean:.4g} a pixel.")
    if not whole:
        notes.append(
            "It has no negative values, so it was divided by that mean; an overdensity must average 0."
        )
    shot_noise = noise * pixel_area(sky.nside)
    return replace(sky, values=values, notes=tuple(notes), shot_noise=shot_noise, whole_counts=whole)


def _are_whole_counts(values: Array) -> bool:
    """Integers with no common factor: counts times 100 would understate the shot noise."""
    factor = 0
    for part in slices(values.size, BLOCK):
        if not np.array_equal(values[part], np.rint(values[part])):
            return False
        if factor != 1:
            factor = np.gcd.reduce(values[part].astype(np.int64), initial=factor)
    return bool(factor == 1)


def _selection(given: Loaded, target: ObservedSky, notes: list[str]) -> tuple[Array, Mask, float]:
    """The selection with a mean of 1, the pixels that it leaves, and 1 / (randoms per pixel)."""
    skymap, label, *_ = given
    observed = target.observed
    notes += assumption_notes(skymap, label)
    if target.check and skymap.check:
        notes += check_map(skymap.values, skymap.frame, label)
    notes += regridding_notes(label, skymap.nside, skymap.frame, target.nside, target.frame)
    weights = np.where(
        observed, resample(np.nan_to_num(skymap.values), skymap.frame, target.nside, target.frame), 0
    )
    if weights.min() < 0:
        raise InputError(f"{label} has negative values; it must be proportional to the expected counts")
    if not weights.any():
        raise InputError(f"{label} is empty: it is zero or missing on every observed pixel")
    typical = weights.sum(dtype=np.float64) / np.count_nonzero(weights)
    usable = weights >= LEAST_COMPLETENESS * typical
    mean = float(weights.sum(where=usable, dtype=np.float64)) / np.count_nonzero(usable)
    weights /= mean
    dropped = np.count_nonzero(observed) - np.count_nonzero(usable)
    notes.append(
        f"The counts were corrected by the {label.name} map"
        + (
            f", less {dropped} pixels where it is under {LEAST_COMPLETENESS:.0%} of its mean."
            if dropped
            else "."
        )
    )
    per_pixel = mean * (skymap.nside / target.nside) ** 2
    if label.name == "randoms" and per_pixel < FEW_RANDOMS:
        notes.append(f"With only {per_pixel:.2g} randoms a pixel the correction is noisy; use a lower nside.")
    poisson = label.name == "randoms" and skymap.nside >= target.nside
    return weights, usable, 1 / per_pixel if poisson else 0.0


def _mean_inverse(selection: Array, observed: Mask) -> float:
    total = sum(
        np.sum(1 / selection[part][observed[part]], dtype=np.float64) for part in slices(observed.size, BLOCK)
    )
    return float(total) / int(np.count_nonzero(observed))
