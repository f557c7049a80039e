"""What a stack pays for once: its weight on every pixel, and their response to power. It holds no data."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.limits import check_memory
from isw._base.types import Array, Spectrum
from isw.harmonics.bands import DEFAULT_LMAX, sky_lmax
from isw.harmonics.transforms import pixel_area
from isw.sky.checks.power import check_cmb_power
from isw.sky.map_power import power_in_maps
from isw.sky.observed import ObservedSky
from isw.stacking.apertures import Apertures, Centres
from isw.stacking.cleaning import Cleaner, products
from isw.stacking.covariance import MapPower, Response, harmonic_limit
from isw.stacking.expectation import amplitude_of
from isw.stacking.image import stacked_images
from isw.stacking.matched import ShapeLike, as_shape, paint_matched
from isw.stacking.results import Profile, Stack
from isw.stacking.scan import Scan

APERTURES = {"top_hat": Apertures.top_hats, "profile": Apertures.rings}
PROFILE_RINGS = 10
PROFILE_REACH = {"top_hat": 1.5, "matched": 3.0}
"""In the largest radius."""


@dataclass(frozen=True, eq=False)
class Plan:
    """`weights` are cleaned maps: first the `filters`, and last the `rings` of the profile.

    For a profile these are the same. `angle` is the finest detail of the filters, in radians.
    """

    centres: Centres
    radii: Array
    edges: Array
    weights: Array
    counts: Array
    cleaner: Cleaner
    power: MapPower
    filters: Response
    rings: Response
    angle: float
    workers: int

    @classmethod
    def of(
        cls,
        sky: ObservedSky,
        centres: Centres,
        radii: Array,
        tt: Spectrum,
        filter: str,
        shape: ShapeLike | None,
        coverage: float,
        workers: int,
    ) -> "Plan":
        size = float(np.quantile(centres.sizes, 0.25))
        apertures = APERTURES.get(filter, Apertures.top_hats)(radii)
        angle = size * float(np.diff(apertures.edges)[:, 0].min())
        lmax, extra = harmonic_limit(angle, sky.nside), _profile_radii(radii, filter, size, sky.nside)
        count = len(radii) + len(extra)
        maps = count + 2 * (6 + len(sky.templates))
        check_size(len(centres.sizes), count, 4 * (maps + count) * sky.observed.size)

        cleaner, power = _checked_cleaner(sky, tt, workers), MapPower.of(tt, sky, lmax, workers)
        weights = np.empty((count, sky.observed.size), np.float32)
        own, others = np.split(weights, [len(radii)])
        if filter == "matched":
            seen = power.theory, sky.window(lmax)
            counts = paint_matched(centres, radii, as_shape(shape), *seen, cleaner, coverage, own, workers)
        else:
            counts = apertures.paint(centres, coverage, own, workers)
        _check_counts(counts, radii, sky.nside)
        if extra.size:
            counts = np.r_[counts, Apertures.rings(extra).paint(centres, coverage, others, workers)]
        cleaner.clean(weights, workers)

        filters = rings = Response.of(own, lmax, workers)
        if extra.size:
            rings = Response.of(others, harmonic_limit(size * extra[0], sky.nside), workers)
        edges = np.r_[0, extra if extra.size else radii]
        return cls(centres, radii, edges, weights, counts, cleaner, power, filters, rings, angle, workers)

    def stacks(
        self, maps: Array, with_images: bool, expected: Array | None, scan: Scan, shared: dict[str, Any]
    ) -> list[Stack]:
        cleaned = self.cleaner.cleaned(maps, self.workers)
        images: Any = [None] * len(maps)
        if with_images:
            images = stacked_images(self.centres, cleaned, self.edges[-1], self.workers)
        own, rings = slice(len(self.radii)), slice(1 - len(self.edges), None)
        missing = np.where(self.counts[rings] > 0, 0, np.nan)
        measurements = products(self.weights, cleaned, self.workers).T, images
        results = []
        for values, image, power, measured in zip(
            *measurements, *self.power.fitted(cleaned, self.workers), strict=True
        ):
            covariance = self.filters.covariance(power)
            if not (errors := np.sqrt(np.diag(covariance))).all():
                raise InputError("the CMB map has no power that these filters see; check the map and cl")
            result = Stack(
                radii=self.radii,
                values=values[own],
                covariance=covariance,
                pvalue=scan.pvalue(values[own] / errors, covariance),
                tail=scan.tail,
                counts=self.counts[own],
                profile=Profile(
                    self.edges,
                    values[rings] + missing,
                    self.rings.covariance(power) + missing + missing[:, None],
                    None if expected is None else expected[rings] + missing,
                ),
                image=image,
                measured_power=bool(measured),
                **shared,
            )
            if expected is not None:
                amplitude, error = amplitude_of(values[own], expected[own], covariance)
                result = replace(result, expected=expected[own], amplitude=amplitude, amplitude_error=error)
            results.append(result)
        return results


def _profile_radii(radii: Array, filter: str, size: float, nside: int) -> Array:
    """The outer edges of the rings that go with a filter. Each is at least a pixel wide."""
    if filter == "profile":
        return np.empty(0)
    reach = PROFILE_REACH[filter] * radii.max()
    count = int(np.clip(reach * size / math.sqrt(pixel_area(nside)), 1, PROFILE_RINGS))
    return np.linspace(0, reach, count + 1)[1:]


def check_size(objects: int, radii: int, further_bytes: int) -> None:
    job = f"a stack of {objects:,} objects at {radii} radii"
    check_memory(200 * objects * radii + further_bytes, job, "use fewer radii, or a map of lower nside")


def _checked_cleaner(sky: ObservedSky, tt: Spectrum, workers: int) -> Cleaner:
    """Its footprint also serves to check the map's power on the scales that `detect` checks."""
    lmax = min(DEFAULT_LMAX, 2 * sky.nside, len(tt) - 1)
    footprint = sky.footprint(sky_lmax(lmax, sky.nside), name="the CMB map", workers=workers)
    if sky.check:
        data = sky.harmonics(footprint, lmax, workers)
        names = ["the CMB map"] if len(data) == 1 else [f"CMB map {row + 1}" for row in range(len(data))]
        check_cmb_power(data, power_in_maps(tt, sky, sky, footprint.lmax), footprint, sky, lmax, names)
    return Cleaner.of(footprint, workers)


def _check_counts(counts: Array, radii: Array, nside: int) -> None:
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
