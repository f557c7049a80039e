"""From galaxy counts, with their completeness or randoms, to an overdensity."""

from dataclasses import replace

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Mask
from isw._base.workers import slices
from isw.harmonics.transforms import pixel_area
from isw.sky.checks.geometry import check_blanks, check_overdensity
from isw.sky.counts import coverage_slope, impossible_pixels
from isw.sky.inputs import Loaded, MapLike, load_one
from isw.sky.masks import ROUNDING, regridded
from isw.sky.observed import ObservedSky
from isw.sky.observing import is_private, observe_unjudged, within
from isw.sky.resampling import BLOCK
from isw.sky.templates import TemplatesLike

LEAST_COMPLETENESS = 0.1
"""Pixels below this share of the typical completeness are dropped: correcting them gives mostly noise."""
FEW_RANDOMS = 10
LARGEST_BLANK = 0.05
MANY_IMPOSSIBLE = 0.01
_COVERAGE_NOTES = {
    0.0: "The counts do not fall where the mask covers part of a pixel, so they were not corrected for that.",
    1.0: "The counts were divided by the share of each pixel that the mask leaves.",
}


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
    field = observe_unjudged(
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
        return field.converted("overdensity", lambda: overdensity(field, owned=owned))
    selection = load_one(completeness, "completeness") if randoms is None else load_one(randoms, "randoms")
    return overdensity(field, selection, owned=owned)


def overdensity(sky: ObservedSky, given: Loaded | None = None, *, owned: bool = False) -> ObservedSky:
    """Counts corrected for their selection and covered share, less the pixels that they cannot have."""
    label, notes, depth, selection_noise = sky.label, list(sky.notes), None, 0.0
    if given is not None:
        depth, usable, selection_noise = _selection(given, sky, notes)
        sky, owned = within(sky, usable), True
    lowest = float(sky.values.min())
    is_counts = lowest >= -ROUNDING * sky.values.max()
    if is_counts and lowest < 0:
        sky, owned = replace(sky, values=np.maximum(sky.values, 0)), True
    if not is_counts and given is not None:
        raise InputError(
            f"{label} has negative values, so it is an overdensity; completeness and randoms "
            "correct counts. Give the counts, or leave the correction out"
        )
    if not sky.values.any():
        raise InputError(f"{label} is empty: it is zero on every observed pixel")
    whole, weighting = is_counts and _are_whole_counts(sky.values), sky.origins[0].noise_factor
    if sky.check:
        _check_holes(sky, is_counts, whole)

    density = _over(sky.values if is_counts else sky.values + sky.observed, depth, sky.observed)
    if sky.covered is not None:
        slope = coverage_slope(density, sky.observed, sky.covered, counted=whole or weighting is not None)
        notes.append(
            _COVERAGE_NOTES.get(
                slope,
                f"The counts follow {slope:.0%} of each pixel's masked share, and were corrected for that.",
            )
        )
        if slope:
            share = 1 + slope * (sky.covered - 1)
            density, depth = _over(density, share, sky.observed), share if depth is None else depth * share
    if sky.check and (found := impossible_pixels(sky.values, density, sky.observed, depth, whole=whole)):
        sky = _without(sky, found, notes)
        whole = is_counts and _are_whole_counts(sky.values)
    observed = sky.observed
    if not is_counts:
        notes.append("The galaxy map has negative values, so it was taken as an overdensity.")
        values = sky.values if depth is None else np.where(observed, density - 1, 0)
        return replace(sky, values=values, notes=tuple(notes), covered=None, kind="overdensity")

    pixels = int(np.count_nonzero(observed))
    total = float(sky.values.sum(dtype=np.float64))
    exposure = pixels if depth is None else float(depth.sum(where=observed, dtype=np.float64))
    values = np.divide(density, total / exposure, out=density if owned or depth is not None else None)
    values -= 1
    values *= observed
    noise = (weighting or 1) * exposure / total + selection_noise
    noise *= 1 if depth is None else _mean_inverse(depth, observed)
    kind = "counts" if whole or weighting else "proportional to counts"
    notes.append(f"The galaxy map was taken as {kind}, with a mean of {total / pixels:.4g} a pixel.")
    if not (whole or weighting):
        notes.append(
            "It has no negative values, so it was divided by that mean; an overdensity must average 0."
        )
    return replace(
        sky,
        values=values,
        notes=tuple(notes),
        covered=None,
        kind="overdensity",
        shot_noise=noise * pixel_area(sky.nside),
        whole_counts=whole or weighting is not None,
    )


def _over(values: Array, depth: Array | None, observed: Mask) -> Array:
    return values if depth is None else np.divide(values, depth, out=np.zeros_like(values), where=observed)


def _check_holes(sky: ObservedSky, is_counts: bool, whole: bool) -> None:
    """A blank this large is no flaw of the map, but a mask that was left out or belongs to another."""
    if not is_counts:
        check_overdensity(sky.values, sky.observed, sky.label)
    for blank in (0,) if is_counts else (0, -1):
        check_blanks(sky.values, sky.observed, blank, sky.label, whole_counts=whole, most=LARGEST_BLANK)


def _without(sky: ObservedSky, found: dict[str, Mask], notes: list[str]) -> ObservedSky:
    counts = {kind: int(np.count_nonzero(where)) for kind, where in found.items()}
    total, listed = sum(counts.values()), ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    share = total / np.count_nonzero(sky.observed)
    said = (
        f"Masked {total:,} impossible pixel{'s' * (total > 1)} of {sky.label}, "
        f"{share:.2%} of its sky: {listed}."
    )
    notes.append(said)
    kept = within(sky, ~np.logical_or.reduce(list(found.values())))
    doubts = (f"{said} Check its mask.",) * bool(share > MANY_IMPOSSIBLE)
    return replace(kept, doubts=sky.doubts + doubts, impossible_pixels=total)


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
    skymap, label, observed = given.skymap, given.label, target.observed
    notes += given.notes(target.check)
    weights, said = regridded(np.nan_to_num(skymap.values), skymap.frame, label, target)
    weights = np.where(observed, weights, 0)
    notes += said
    if weights.min() < -ROUNDING * weights.max():
        raise InputError(f"{label} has negative values; it must be proportional to the expected counts")
    if not weights.any():
        raise InputError(f"{label} is empty: it is zero or missing on every observed pixel")
    typical = weights.sum(dtype=np.float64) / np.count_nonzero(weights)
    usable = weights >= LEAST_COMPLETENESS * typical
    mean = float(weights.sum(where=usable, dtype=np.float64)) / np.count_nonzero(usable)
    weights /= mean
    dropped = np.count_nonzero(observed) - np.count_nonzero(usable)
    notes.append(
        f"The counts were corrected by the {label.noun}"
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
    return weights, usable, (given.noise_factor or 1) / per_pixel if poisson else 0.0


def _mean_inverse(selection: Array, observed: Mask) -> float:
    total = sum(
        np.sum(1 / selection[part][observed[part]], dtype=np.float64) for part in slices(observed.size, BLOCK)
    )
    return float(total) / int(np.count_nonzero(observed))
