"""Filters applied to CMB maps: their weight on every pixel, their values, and their response to power."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from isw._base.errors import InputError
from isw._base.limits import check_memory
from isw._base.types import Array, Spectrum
from isw._base.workers import slices
from isw.harmonics.bands import DEFAULT_LMAX, sky_lmax
from isw.harmonics.transforms import pixel_area
from isw.sky.map_power import checked_harmonics, expected_cmb
from isw.sky.observed import ObservedSky
from isw.stacking.apertures import Apertures, Centres
from isw.stacking.cleaning import cleaned, products, removed_components
from isw.stacking.covariance import MapPower, PowerResponse, harmonic_limit
from isw.stacking.image import stacked_images
from isw.stacking.matched import ShapeLike, as_shape, paint_matched
from isw.stacking.results import Profile

APERTURES = {"top_hat": Apertures.top_hats, "profile": Apertures.rings}
PROFILE_RINGS = 10
PROFILE_REACH = {"top_hat": 1.5, "matched": 3.0}
"""In the largest radius."""
PIXELS_AT_ONCE = 2**21


class Filtered(NamedTuple):
    """Of one filter at some radii. `values` has a row for each map."""

    radii: Array
    values: Array
    expected: Array | None
    counts: Array
    response: PowerResponse

    def profile(self, row: int, power: Array) -> Profile:
        missing = np.where(self.counts > 0, 0, np.nan)
        return Profile(
            np.r_[0, self.radii],
            self.values[row] + missing,
            self.response.covariance(power) + missing + missing[:, None],
            None if self.expected is None else self.expected + missing,
        )


@dataclass(frozen=True, eq=False)
class Stacker:
    """CMB maps, with the objects on their pixels. `prediction` is the map that tracers lead one to expect."""

    sky: ObservedSky
    centres: Centres
    components: Array
    power: MapPower
    coverage: float
    workers: int
    prediction: Array | None = None

    @classmethod
    def of(
        cls, sky: ObservedSky, centres: Centres, tt: Spectrum, angle: float, coverage: float, workers: int
    ) -> "Stacker":
        """The maps' power is measured as far as a filter of this `angle` sees."""
        components = _checked_components(sky, tt, workers)
        power = MapPower.of(tt, sky, harmonic_limit(angle, sky.nside), workers)
        return cls(sky, centres, components, power, coverage, workers)

    def measure(self, filter: str, radii: Array, shape: ShapeLike | None = None) -> Filtered:
        lmax = harmonic_limit(finest_angle(filter, radii, self.centres), self.sky.nside)
        weights = np.zeros((len(radii), self.sky.observed.size), np.float32)
        common = self.coverage, weights, self.workers
        if filter == "matched":
            power, window = self.power.theory, self.sky.window(lmax)
            counts = paint_matched(
                self.centres, radii, as_shape(shape), power, window, self.components, *common
            )
        else:
            counts = APERTURES[filter](radii).paint(self.centres, *common)
        cleaned(weights, self.components, self.workers)
        values = np.hstack([products(weights, maps, self.workers) for maps in self.cleaned_maps()]).T
        expected = None
        if self.prediction is not None:
            expected = products(weights, self.prediction[None], self.workers)[:, 0]
        return Filtered(radii, values, expected, counts, PowerResponse.of(weights, lmax, self.workers))

    def rings_beside(self, filter: str, found: Filtered) -> Filtered:
        """The profile that goes with a filter. Each ring is at least a pixel wide."""
        if filter == "profile":
            return found
        reach = PROFILE_REACH[filter] * found.radii.max()
        pixels = reach * self.centres.small_size / math.sqrt(pixel_area(self.sky.nside))
        return self.measure("profile", np.linspace(0, reach, int(np.clip(pixels, 1, PROFILE_RINGS)) + 1)[1:])

    def cleaned_maps(self) -> Iterator[Array]:
        """A few at a time. The weights are clean too, but their single precision would let a monopole in."""
        maps = np.atleast_2d(self.sky.values)
        for rows in slices(len(maps), max(1, PIXELS_AT_ONCE // maps.shape[1])):
            yield cleaned(maps[rows].astype(float), self.components, self.workers)

    def each_map(self, image_reach: float | None) -> Iterator[tuple[Array, bool, Array | None]]:
        """Its power, whether that was measured on it, and its stacked image if that has a reach."""
        for maps in self.cleaned_maps():
            images: Any = [None] * len(maps)
            if image_reach is not None:
                images = stacked_images(self.centres, maps, image_reach, self.workers)
            yield from zip(*self.power.fitted(maps, self.workers), images, strict=True)


def finest_angle(filter: str, radii: Array, centres: Centres) -> float:
    """The smallest radius, or a profile's narrowest ring, in radians."""
    widths = np.diff(Apertures.rings(radii).edges) if filter == "profile" else radii
    return centres.small_size * float(widths.min())


def check_size(objects: int, radii: int, further_bytes: int) -> None:
    job = f"a stack of {objects:,} objects at {radii} radii"
    check_memory(200 * objects * radii + further_bytes, job, "use fewer radii, or a map of lower nside")


def _checked_components(sky: ObservedSky, tt: Spectrum, workers: int) -> Array:
    """Its footprint also serves to check the map's power on the scales that `detect` checks."""
    lmax = min(DEFAULT_LMAX, 2 * sky.nside, len(tt) - 1)
    footprint, power = expected_cmb(sky, tt, sky_lmax(lmax, sky.nside), workers=workers)
    if sky.check:
        checked_harmonics(sky, footprint, power, lmax, workers)
    return removed_components(footprint, workers)


def check_counts(counts: Array, radii: Array, nside: int) -> None:
    pixel = math.degrees(math.sqrt(pixel_area(nside)))
    if not counts.any():
        raise InputError(
            f"no object has observed pixels to filter, and a pixel is {pixel:.2g}° wide; check the "
            "objects' frame, the mask, coverage and radii"
        )
    if not counts.all():
        raise InputError(
            f"at the radius {radii[counts.argmin()]:g} no object has enough observed pixels, each "
            f"{pixel:.2g}° wide; leave that radius out, or lower coverage"
        )
