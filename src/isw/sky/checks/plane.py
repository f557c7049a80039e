"""Where a map's Galactic plane lies: as a gap in a mask, or as a ridge or trough in a map's values.

Each frame puts the plane along its own great circle. These functions sample a fixed grid of Galactic
coordinates as each frame would place it, so their cost does not depend on nside. A footprint that keeps
the plane is an inverted mask, or a survey in another frame.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import ducc0
import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Mask
from isw.harmonics.transforms import nside_of
from isw.sky.frames import frame_rotation, unit_vectors
from isw.sky.labels import Doubt, Label

GRID = ducc0.healpix.Healpix_Base(16, "RING")
GLARING_PLANE = 2.5
"""The CMB's own scatter does not take `plane_brightness` this far."""
GAP_LATITUDES = np.arange(-56.0, 57.0, 2.0)
ON_PLANE = GAP_LATITUDES.size // 2
GAP_SECTORS = 24
LEAST_COVER = 0.9
MOST_OFFSET = 4.0
"""Degrees. Real Galactic masks are lopsided by up to 3°, by the measure of `Gap.offset`."""

STRIP_LATITUDES = np.array([0.0, -20.0, 20.0, -35.0, 35.0])
STRIP_SECTORS = 12
LEAST_CONTRAST = 3.5
"""How far the plane must stand out, in units of the scatter between strips away from it."""


class Gap(NamedTuple):
    """The share of the plane that is masked, and how far the gap's middle typically is from it, in degrees.

    `offset` is infinite unless most of the gap has observed sky on both sides.
    """

    cover: float
    offset: float

    @property
    def is_plane(self) -> bool:
        return self.cover >= LEAST_COVER and self.offset <= MOST_OFFSET


def gap_pixels(nside: int, frame: str) -> Array:
    """Pixel numbers by latitude, sector of longitude and sample."""
    return _pixels(nside, frame, strips=False)


def cover(kept: Mask) -> float:
    """The masked share of a sample."""
    return 1 - np.count_nonzero(kept) / kept.size


def gap(kept: Mask) -> Gap:
    """The gap in a mask that was sampled at `gap_pixels`."""
    covered = cover(kept[ON_PLANE])
    if covered < 0.5:
        return Gap(covered, math.inf)
    is_open = kept.mean(axis=-1) >= 0.5
    north, south = is_open[ON_PLANE:], is_open[ON_PLANE::-1]
    # Beyond each edge there must be more sky than mask, which the chance gaps of a ragged footprint lack.
    bounded = _opens_out(north) & _opens_out(south)
    step = GAP_LATITUDES[1] - GAP_LATITUDES[0]
    offsets = np.where(bounded, step * abs(north.argmax(axis=0) - south.argmax(axis=0)) / 2, math.inf)
    closest = np.sort(offsets)[: 3 * GAP_SECTORS // 4]
    return Gap(covered, float(closest.mean()))


def _opens_out(is_open: Mask) -> Mask:
    return 2 * is_open.sum(axis=0) > len(is_open) - is_open.argmax(axis=0)


def contrast(values: Array, frame: str, kept: Mask | None = None) -> Array:
    """How far each sector of the plane lies above (+) or below (−) both its flanks. NaN where unknown."""
    pixels = _pixels(nside_of(values), frame, strips=True)
    sample = values.take(pixels) if kept is None else np.where(kept.take(pixels), values.take(pixels), np.nan)
    strips = sample.sum(axis=-1, dtype=np.float64) / pixels.shape[-1]
    if (partial := np.isnan(strips)).any():
        counts = np.count_nonzero(~np.isnan(sample[partial]), axis=-1)
        sums = np.nansum(sample[partial], axis=-1, dtype=np.float64)
        strips[partial] = sums / np.where(4 * counts >= pixels.shape[-1], counts, np.nan)
    away = strips[1:][~np.isnan(strips[1:])]
    if away.size < STRIP_SECTORS // 2:
        return np.full(STRIP_SECTORS, np.nan)
    # The floor keeps rounding in a flat map from counting as contrast.
    scatter = away.std() + 1e-6 * abs(away).max() + 1e-30
    above, below = strips[0] - np.fmax(strips[1], strips[2]), strips[0] - np.fmin(strips[1], strips[2])
    return (np.maximum(above, 0) + np.minimum(below, 0)) / scatter


def stands_out(contrasts: Array) -> bool:
    """Whether half of the plane is a ridge, or half of it a trough."""
    return any(2 * np.count_nonzero(sign * contrasts > LEAST_CONTRAST) >= STRIP_SECTORS for sign in (1, -1))


@lru_cache(maxsize=48)
def _pixels(nside: int, frame: str, *, strips: bool) -> Array:
    sectors, samples = (STRIP_SECTORS, 256) if strips else (GAP_SECTORS, 4)
    longitude = (np.arange(sectors * samples).reshape(sectors, samples) + 0.5) * 360 / (sectors * samples)
    latitude = (STRIP_LATITUDES if strips else GAP_LATITUDES)[:, None, None]
    if strips:
        latitude = latitude + (np.arange(samples) % 8 - 3.5) / 2  # a strip is 4° wide
    directions = unit_vectors(longitude, latitude) @ frame_rotation("galactic", frame).T
    return ducc0.healpix.Healpix_Base(nside, "RING").vec2pix(directions)


def check_not_inverted(kept: Mask, frame: str, label: Label) -> list[str]:
    """Refuse a mask that keeps the plane and drops both poles."""
    sample = kept[_grid_pixels(nside_of(kept))]
    if _share(sample, frame, 0, 2) < 0.8 or _share(sample, frame, 45, 90) > 0.2:
        return []
    found = (
        f"{label} keeps the Galactic plane and drops the poles, so it seems inverted. A mask is 1 or True "
        "where the sky is observed, which is the opposite of np.ma's"
    )
    # A strip of declination whose frame was not stated looks the same.
    if frame == "galactic" and is_cut_in_latitude(kept, _grid_pixels(nside_of(kept))):
        return [Doubt(f"{found}. If it is a strip of declination, state its frame.")]
    raise InputError(f"{found}. {label.overruling()}")


def check_off_plane(values: Array, frame: str, label: Label, kept: Mask | None = None) -> list[str]:
    """Refuse a footprint that lies across the plane as Galactic, and keeps well clear of it as equatorial."""
    pixels = _grid_pixels(nside_of(values))
    filled = is_filled(values[pixels])
    if frame != "galactic" or filled.all():
        return []
    # A map that is empty only under its mask has that mask's footprint, which has been judged already.
    if kept is not None and np.count_nonzero(kept[pixels] & ~filled) < 0.1 * np.count_nonzero(filled):
        return []
    if _share(filled, "equatorial", 0, 10) > 0.005 or _share(filled, frame, 0, 5) < 0.1:
        return []
    on_centre = filled[_directions(frame)[:, 0] > np.cos(np.radians(15))].mean() >= 0.5
    in_both_caps = 0.1 < np.mean(_directions("equatorial")[filled, 2] > 0) < 0.9
    found = (
        f"{label} was taken as galactic, which lays its footprint across the Galactic "
        f"{'centre' if on_centre else 'plane'}; as equatorial it would keep clear of the plane"
    )
    if label.frame_assumed or (on_centre and in_both_caps):
        raise InputError(f"{found}. Give {label.stating('frame', 'equatorial')}. {label.overruling()}")
    return [Doubt(f"{found}. Check its frame.")] if on_centre else []


def check_plane_masked(
    values: Array, observed: Mask, frame: str, templates: Sequence[Array], label: Label
) -> list[str]:
    """Doubt a CMB map whose mask and templates leave a bright Galactic plane."""
    brightness = plane_brightness(values, observed, frame, templates)
    found = f"The Galactic plane of {label} has {brightness:.2g} times the rms of the rest. Mask it."
    return [Doubt(found)] if brightness > GLARING_PLANE else []


def plane_brightness(values: Array, observed: Mask, frame: str, templates: Sequence[Array]) -> float:
    """The rms of what is left of the plane over that away from it, less a dipole and templates, or else 1."""
    pixels = _grid_pixels(nside_of(values))
    seen = observed[pixels]
    plane, away = seen & _band(frame, 0, 4), seen & _band(frame, 20, 90)
    if np.count_nonzero(plane) < 20 or np.count_nonzero(away) < 300 or values.size < 768:
        return 1.0
    design = np.column_stack(
        [np.ones(len(pixels)), _directions(frame), *(each[pixels] for each in templates)]
    )
    design /= np.linalg.norm(design, axis=0) + 1e-300
    sample = values[pixels].astype(float)
    if templates:
        sample -= design @ np.linalg.lstsq(design[seen], sample[seen])[0]
    # Fitted away from the plane, which would otherwise leak into the monopole and dipole.
    sample -= design[:, :4] @ np.linalg.lstsq(design[away, :4], sample[away])[0]
    return float(np.sqrt(np.mean(sample[plane] ** 2) / (np.mean(sample[away] ** 2) + 1e-300)))


def is_filled(sample: Array) -> Mask:
    """Neither zero nor missing."""
    return sample if sample.dtype == bool else abs(sample) > 0


def is_cut_in_latitude(values: Array, pixels: Array) -> bool:
    """Whether the gap is the same all round each ring, as a plain band in the map's own frame is."""
    starts = ducc0.healpix.Healpix_Base(nside_of(values), "RING").sht_info()["ringstart"].astype(np.int64)
    ring_starts = starts[np.searchsorted(starts, pixels, side="right") - 1]
    return np.array_equal(is_filled(values[pixels]), is_filled(values[ring_starts]))


def _share(sample: Mask, frame: str, lowest: float, highest: float) -> float:
    band = _band(frame, lowest, highest)
    return np.count_nonzero(sample & band) / np.count_nonzero(band)


@cache
def _band(frame: str, lowest: float, highest: float) -> Mask:
    """The points of the grid whose Galactic |b| lies in this range of degrees."""
    latitude = np.degrees(np.arcsin(abs(_directions(frame)[:, 2])))
    return (latitude >= lowest) & (latitude <= highest)


@cache
def _directions(frame: str) -> Array:
    """Galactic unit vectors of a grid that is laid out in `frame`."""
    return GRID.pix2vec(np.arange(GRID.npix())) @ frame_rotation(frame, "galactic").T


@lru_cache(maxsize=16)
def _grid_pixels(nside: int) -> Array:
    return ducc0.healpix.Healpix_Base(nside, "RING").vec2pix(_directions("galactic"))
