"""Checks on a detection: each tracer alone, each template left in, and tests that should give zero."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from isw._base.types import Array, Modes
from isw.detection.exact import exact_filters, expectation, with_total_errors
from isw.detection.results import NullTest, Outcome, TemplateShift
from isw.detection.workspace import Workspace
from isw.harmonics.modes import per_mode
from isw.harmonics.transforms import rotate
from isw.sky.observed import ObservedSky
from isw.sky.observing import within
from isw.sky.resampling import heights
from isw.tracers.model import TracerSet

# Quarter turns about the three axes in a row carry every pole onto the equator, so that even the modes
# with m = 0, which survive a turn about the pole, are moved.
ROTATIONS = {"x → y → z": [[0, 0, 1], [1, 0, 0], [0, 1, 0]], "x → z → y": [[0, 1, 0], [0, 0, 1], [1, 0, 0]]}
SMALLEST_HALF = 0.1


@dataclass(frozen=True, eq=False)
class Checks:
    """Everything here uses the exact amplitude, for one band, and gives a row for each map of `cmb`.

    `expected` is the ISW template as that map would show it, and `signal` its expectation.
    """

    cmb: ObservedSky
    workspace: Workspace
    tracers: TracerSet
    frame: str
    band: Array
    expected: Modes
    signal: Array

    def each_tracer(self) -> tuple[list[list[Outcome]], Array]:
        """Each tracer's own amplitude, and the covariance of those."""
        reconstruction, data = self.tracers.reconstruction, self.tracers.data
        alone = [
            reconstruction.alone(index).from_cut_sky(data[None, [index]])[0] for index in range(len(data))
        ]
        signal, variance = np.hstack(
            [expectation(self.workspace, self.tracers, self.band[None], index) for index in range(len(data))]
        )
        filters = exact_filters(
            self.workspace, self.workspace.smoothed(np.array(alone) * self.band), signal=signal
        )
        covariance = filters.on_full_sky * per_mode(self.workspace.power) @ filters.on_full_sky.T
        return [
            with_total_errors(filters.outcomes(sky), variance) for sky in self._data(self.cmb, self.workspace)
        ], covariance

    def template_shifts(self, amplitudes: list[float]) -> list[tuple[TemplateShift, ...]]:
        skies = [self.cmb, *(tracer.sky for tracer in self.tracers.tracers)]
        shifts: list[list[TemplateShift]] = [[] for _ in amplitudes]
        for name in dict.fromkeys(name for sky in skies for name in sky.template_names):
            tracers, footprint = self.tracers.without_template(name), self.workspace.footprint
            footprint = self.cmb.without_template(footprint, name)
            workspace = (
                self.workspace
                if footprint is self.workspace.footprint
                else replace(self.workspace, footprint=footprint)
            )
            isw = tracers.predicted[None]
            signal = expectation(workspace, tracers, self.band[None]).signal
            filters = exact_filters(workspace, workspace.smoothed(isw * self.band), signal=signal)
            for listed, amplitude, sky in zip(
                shifts, amplitudes, self._data(self.cmb, workspace), strict=True
            ):
                (left_in,) = filters.outcomes(sky)
                listed.append(TemplateShift(name, left_in.value, left_in.z, amplitude - left_in.value))
        return list(map(tuple, shifts))

    def null_tests(self) -> list[tuple[NullTest, ...]]:
        (gain,) = exact_filters(self.workspace, self.expected[None], signal=self.signal).gain
        turned = [
            rotate(self.expected, np.array(matrix), self.workspace.workers) for matrix in ROTATIONS.values()
        ]
        filters, data = (
            exact_filters(self.workspace, np.array(turned), gain=gain),
            self._data(self.cmb, self.workspace),
        )
        tests = [
            (f"Galaxies rotated {name}", data @ weights, error)
            for name, weights, error in zip(ROTATIONS, filters.weights, filters.error, strict=True)
        ]
        for frame in ("galactic", "ecliptic"):
            if split := self._north_minus_south(frame, gain):
                tests.append((f"North − south, {frame}", *split))
        return [
            tuple(_null_test(name, values[sky], error) for name, values, error in tests)
            for sky in range(len(data))
        ]

    def _north_minus_south(self, frame: str, gain: float) -> tuple[Array, float] | None:
        """The difference of two amplitudes and its error, if each half has enough of the common sky."""
        north, whole = heights(self.cmb.nside, self.cmb.frame, frame) > 1e-9, self.workspace.footprint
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
            filters = exact_filters(workspace, self.expected[None], gain=gain)
            values.append(self._data(half, workspace) @ filters.weights[0])
            halves.append(filters.on_full_sky[0])
        difference = halves[0] - halves[1]
        return values[0] - values[1], float(np.sqrt(self.workspace.covariance(difference, difference)))

    @staticmethod
    def _data(cmb: ObservedSky, workspace: Workspace) -> Modes:
        return cmb.harmonics(workspace.footprint, workspace.data_lmax, workspace.workers)


def _null_test(name: str, value: float, error: float) -> NullTest:
    z = float(value / error)
    return NullTest(name, float(value), float(error), z, float(2 * ndtr(-abs(z))))
