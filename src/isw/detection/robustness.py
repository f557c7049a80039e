"""Checks on a detection: each tracer alone, each template left in, and tests that should give zero."""

from dataclasses import dataclass, replace

import ducc0
import numpy as np
from scipy.special import ndtr

from isw._base.types import Array, Mask, Modes
from isw._base.workers import slices
from isw.detection.exact import exact_filters
from isw.detection.results import NullTest, Outcome, TemplateShift
from isw.detection.workspace import Workspace
from isw.harmonics.modes import per_mode
from isw.harmonics.transforms import rotate
from isw.sky.frames import frame_rotation
from isw.sky.observed import ObservedSky
from isw.sky.observing import within
from isw.tracers.model import TracerSet

# Quarter turns about the three axes in a row carry every pole onto the equator, so that even the modes
# with m = 0, which survive a turn about the pole, are moved.
ROTATIONS = {"x → y → z": [[0, 0, 1], [1, 0, 0], [0, 1, 0]], "x → z → y": [[0, 1, 0], [0, 0, 1], [1, 0, 0]]}
SMALLEST_HALF = 0.1


@dataclass(frozen=True, eq=False)
class Checks:
    """Everything here uses the exact amplitude, for one band, and gives a row for each map of `cmb`.

    `expected` is the ISW template as that map would show it.
    """

    cmb: ObservedSky
    workspace: Workspace
    tracers: TracerSet
    frame: str
    band: Array
    expected: Modes

    def each_tracer(self) -> tuple[list[list[Outcome]], Array]:
        """Each tracer's own amplitude, and the covariance of those."""
        reconstruction, data = self.tracers.reconstruction, self.tracers.data
        alone = [
            reconstruction.alone(index).from_cut_sky(data[None, [index]])[0] for index in range(len(data))
        ]
        filters = exact_filters(self.workspace, self.workspace.smoothed(np.array(alone) * self.band))
        covariance = filters.on_full_sky * per_mode(self.workspace.power) @ filters.on_full_sky.T
        return [filters.outcomes(sky) for sky in self._data(self.cmb, self.workspace)], covariance

    def template_shifts(self, amplitudes: list[float]) -> list[tuple[TemplateShift, ...]]:
        skies = [self.cmb, *(tracer.sky for tracer in self.tracers.tracers)]
        shifts: list[list[TemplateShift]] = [[] for _ in amplitudes]
        for name in dict.fromkeys(name for sky in skies for name in sky.template_names):
            tracers, footprint = self.tracers.without_template(name), self.workspace.footprint
            workspace = replace(self.workspace, footprint=self.cmb.without_template(footprint, name))
            isw = tracers.reconstruction.from_cut_sky(tracers.data[None])
            filters = exact_filters(workspace, workspace.smoothed(isw * self.band))
            for listed, amplitude, sky in zip(
                shifts, amplitudes, self._data(self.cmb, workspace), strict=True
            ):
                (left_in,) = filters.outcomes(sky)
                listed.append(TemplateShift(name, left_in.value, left_in.z, amplitude - left_in.value))
        return list(map(tuple, shifts))

    def null_tests(self) -> list[tuple[NullTest, ...]]:
        turned = [
            rotate(self.expected, np.array(matrix), self.workspace.workers) for matrix in ROTATIONS.values()
        ]
        filters, data = exact_filters(self.workspace, np.array(turned)), self._data(self.cmb, self.workspace)
        tests = [
            (f"Galaxies rotated {name}", data @ weights, error)
            for name, weights, error in zip(ROTATIONS, filters.weights, filters.error, strict=True)
        ]
        for frame in ("galactic", "ecliptic"):
            if split := self._north_minus_south(frame):
                tests.append((f"North − south, {frame}", *split))
        return [
            tuple(_null_test(name, values[sky], error) for name, values, error in tests)
            for sky in range(len(data))
        ]

    def _north_minus_south(self, frame: str) -> tuple[Array, float] | None:
        """The difference of two amplitudes and its error, if each half has enough of the common sky."""
        north, whole = _northern_pixels(self.cmb, frame), self.workspace.footprint
        values, halves = [], []
        for side in (north, ~north):
            half = within(self.cmb, side)
            if np.count_nonzero(half.observed) < max(100, SMALLEST_HALF * np.count_nonzero(whole.observed)):
                return None
            footprint = half.footprint(whole.lmax, frame=self.frame, workers=self.workspace.workers)
            if all(
                footprint.overlap(each) < SMALLEST_HALF * whole.overlap(each)
                for each in self.tracers.footprints
            ):
                return None
            workspace = replace(self.workspace, footprint=footprint)
            filters = exact_filters(workspace, self.expected[None])
            values.append(self._data(half, workspace) @ filters.weights[0])
            halves.append(filters.on_full_sky[0])
        difference = halves[0] - halves[1]
        return values[0] - values[1], float(np.sqrt(self.workspace.covariance(difference, difference)))

    @staticmethod
    def _data(cmb: ObservedSky, workspace: Workspace) -> Modes:
        return cmb.harmonics(workspace.footprint, workspace.data_lmax, workspace.workers)


def _northern_pixels(sky: ObservedSky, frame: str) -> Mask:
    pole = frame_rotation(frame, sky.frame)[:, 2]
    north, grid = np.empty(sky.observed.size, bool), ducc0.healpix.Healpix_Base(sky.nside, "RING")
    for part in slices(north.size, 2**20):
        north[part] = grid.pix2vec(np.arange(part.start, part.stop)) @ pole > 1e-9
    return north


def _null_test(name: str, value: float, error: float) -> NullTest:
    z = float(value / error)
    return NullTest(name, float(value), float(error), z, float(2 * ndtr(-abs(z))))
