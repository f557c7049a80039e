"""One CMB map or stack against the tracers, from maps to results."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from operator import attrgetter
from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes, Spectrum
from isw.detection.analysis import Observing, TracerSet, check_overlap, checked_power
from isw.detection.calibration import Calibration
from isw.detection.classical import Estimators, with_estimators
from isw.detection.inpainting import Inpainting
from isw.detection.leakage import check_leakage
from isw.detection.own_skies import OwnSkies, remembered
from isw.detection.previews import previews_of
from isw.detection.reconstruction import equal_power_sum, filled_tracers, probes_of
from isw.detection.results import Detection, TracerSummary
from isw.detection.robustness import Checks
from isw.detection.three_step import Probes, Resampling, run_tests
from isw.harmonics.bands import Band, selections, sky_lmax
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import per_mode
from isw.harmonics.windows import pixel_window
from isw.sky.checks.power import check_cmb_power, own_power
from isw.sky.inputs import MapLike
from isw.sky.map_power import check_length, power_in_maps
from isw.sky.masked_sky import MaskedSky

MOST_KEPT_MODES = 2**25


@dataclass(frozen=True, eq=False)
class Pipeline:
    """`tt` is None if there is no theory. `simulations` is a count, or the user's own null maps."""

    tracers: TracerSet
    observing: Observing
    bands: Sequence[Band]
    tt: Spectrum | None
    simulations: int | Sequence[MapLike]
    seed: int
    inpainting: Inpainting
    resampling: Resampling
    null_tests: bool
    estimators: Estimators

    def run(self, stacks: Sequence[MaskedSky]) -> list[tuple[MaskedSky, tuple[Detection, ...]]]:
        """For each CMB map in order, its sky and a detection per band. Like maps share a calibration."""
        columns: dict[int, list[tuple[Detection, ...]]] = {}
        for first, sky in enumerate(stacks):
            if first in columns:
                continue
            like = [index for index in range(first, len(stacks)) if _observed_alike(stacks[index], sky)]
            joined = (
                replace(sky, values=np.vstack([stacks[index].values for index in like])) if like[1:] else sky
            )
            results = zip(*self._grid(joined), strict=True)
            for index in like:
                columns[index] = list(islice(results, len(np.atleast_2d(stacks[index].values))))
        return [(sky, column) for index, sky in enumerate(stacks) for column in columns[index]]

    def _grid(self, cmb: MaskedSky) -> list[list[Detection]]:
        """A detection for each band and each map of the stack."""
        lmax = self.tracers.lmax
        if self.tt is not None:
            check_length("tt", self.tt, lmax, cmb.nside)
        limit = sky_lmax(lmax, cmb.nside, 3 * cmb.nside - 1 if self.tt is None else len(self.tt) - 1)
        footprint = self.observing.footprint(cmb, limit, "the CMB map")
        for tracer in self.tracers.seen:
            check_overlap(footprint, tracer.footprint, tracer.name)
        run = self._without_theory if self.tt is None else self._with_theory
        return run(cmb, footprint, selections(self.bands, lmax))

    def _with_theory(self, cmb: MaskedSky, footprint: Footprint, selected: Array) -> list[list[Detection]]:
        assert self.tt is not None
        lmax, workers = self.tracers.lmax, self.observing.workers
        power = checked_power(power_in_maps(self.tt, cmb, cmb, footprint.lmax), lmax)
        calibration = self._calibration(cmb, footprint, power)
        data = footprint.analyse(np.atleast_2d(cmb.values), calibration.data_lmax, workers)
        if self.observing.check:
            check_leakage(self.tt, cmb, self.bands, workers)
            names = (
                ["the CMB map"] if len(data) == 1 else [f"CMB map {index + 1}" for index in range(len(data))]
            )
            check_cmb_power(data, power, footprint, cmb, lmax, names)

        reconstruction = self.tracers.reconstruction()
        probes, isw = probes_of(
            self.tracers.data, reconstruction, self.inpainting, selected, cmb.window(lmax)
        )
        assert probes.templates is not None
        skies = calibration.skies(data)
        grid = run_tests(calibration, probes, [skies] * len(selected), self.resampling)
        grid = self._with_previews(grid, skies.filled, footprint, probes)
        if cmb.pixel_window:
            isw = isw * per_mode(pixel_window(cmb.nside, lmax))
        for index, band in enumerate(self.bands):
            row = [self._described(each, cmb, calibration, band, isw[index]) for each in grid[index]]
            row = with_estimators(row, self.estimators, cmb, data, calibration, self.tracers, band)
            expected = probes.templates.expected[index]
            checks = Checks(cmb, data, calibration, self.tracers, self.observing, selected[index], expected)
            row = checks.with_each_tracer(row) if len(self.tracers.seen) > 1 else row
            row = checks.with_template_shifts(row)
            grid[index] = checks.with_null_tests(row) if self.null_tests else row
        return grid

    def _without_theory(self, cmb: MaskedSky, footprint: Footprint, selected: Array) -> list[list[Detection]]:
        if self.null_tests:
            raise InputError("the null tests use the exact amplitude, which needs a theory; give nz= (--nz)")
        tracers, workers = self.tracers, self.observing.workers
        filled = filled_tracers(
            tracers.data, tracers.footprints, tracers.lmax, None, self.inpainting, workers
        )
        probes = Probes(selected, equal_power_sum(filled) * selected, filled=filled)
        data = footprint.analyse(np.atleast_2d(cmb.values), footprint.lmax, workers)
        grid: list[list[Detection]] = [[] for _ in self.bands]
        for sky, power in zip(data, own_power(data, footprint), strict=True):
            calibration = replace(self._calibration(cmb, footprint, power), sparsity_from_power=False)
            skies = calibration.skies(sky[None])
            tested = run_tests(calibration, probes, [skies] * len(selected), self.resampling)
            tested = self._with_previews(tested, skies.filled, footprint, probes)
            for row, band, one in zip(grid, self.bands, tested, strict=True):
                (detection,) = with_estimators(
                    one, self.estimators, cmb, sky[None], calibration, self.tracers, band
                )
                row.append(self._described(detection, cmb, calibration, band, None))
        return grid

    def _with_previews(
        self, grid: list[list[Detection]], filled: Modes, footprint: Footprint, probes: Probes
    ) -> list[list[Detection]]:
        assert probes.filled is not None
        tracers = [
            previews_of(probes.filled[:, index], each)[0]
            for index, each in enumerate(self.tracers.footprints)
        ]
        previews = [(cmb, *tracers) for cmb in previews_of(filled, footprint)]
        return [
            [replace(each, previews=own) for each, own in zip(row, previews, strict=True)] for row in grid
        ]

    def _calibration(self, cmb: MaskedSky, footprint: Footprint, power: Spectrum) -> Calibration:
        count = self.simulations if isinstance(self.simulations, int) else len(self.simulations)
        calibration = Calibration(
            footprint, power, self.tracers.lmax, count, self.seed, self.inpainting, self.observing.workers
        )
        if isinstance(self.simulations, int):
            return calibration
        check = self.observing.check
        reader = OwnSkies(self.simulations, cmb, calibration, check, check and self.tt is not None)
        # The estimators pass over the skies again, and reading them is the slow part.
        keep = bool(self.estimators.names) and count * calibration.data_lmax**2 < MOST_KEPT_MODES
        return replace(calibration, own_skies=remembered(reader) if keep else reader)

    def _described(
        self, detection: Detection, cmb: MaskedSky, calibration: Calibration, band: Band, isw: Modes | None
    ) -> Detection:
        model = self.tracers.model
        plain = tuple(TracerSummary(each.name, each.sky.sky_fraction) for each in self.tracers.seen)
        summaries = model.summaries if model else plain
        single = len(summaries) == 1
        settings: dict[str, Any] = {
            **asdict(band),
            "simulations": 0 if calibration.analytic else calibration.simulations,
            "own_simulations": calibration.own_skies is not None,
            "nside": cmb.nside,
            "frame": self.observing.frame,
            "fwhm_arcmin": cmb.fwhm_arcmin,
            "pixel_window": cmb.pixel_window,
            "sky_fraction": calibration.footprint.sky_fraction,
            "templates": [template.name for template in self.observing.templates],
            "inpainting": {"lmax": calibration.lmax, **asdict(self.inpainting)},
            "bootstrap": asdict(self.resampling),
            "estimator_covariance": self.estimators.covariance,
        }
        return replace(
            detection,
            bias=summaries[0].bias if single else None,
            shot_noise=summaries[0].shot_noise if single else None,
            seed=self.seed,
            settings=settings,
            tracers=summaries,
            isw_modes=isw,
        )


def _observed_alike(first: MaskedSky, second: MaskedSky) -> bool:
    settings = attrgetter("frame", "fwhm_arcmin", "pixel_window")
    return first is second or (
        settings(first) == settings(second) and np.array_equal(first.observed, second.observed)
    )
