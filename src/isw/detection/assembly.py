"""Observed CMB maps through their workspace, and each `Detection` put together from its parts."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from isw._base.types import Modes
from isw.detection.assumptions import stated_assumptions
from isw.detection.classical import ClassicalTests
from isw.detection.methods import Methods
from isw.detection.own_skies import with_own_skies
from isw.detection.results import Detection, TracerSummary, previews_of
from isw.detection.robustness import Checks
from isw.detection.three_step import probes_of, run_tests
from isw.detection.workspace import Workspace, check_leakage
from isw.harmonics.bands import Band, selections, sky_lmax
from isw.harmonics.modes import per_mode
from isw.harmonics.windows import pixel_window
from isw.sky.checks.power import check_cmb_power, own_power
from isw.sky.inputs import MapLike
from isw.sky.observed import ObservedSky
from isw.tracers.model import TracerFit, TracerSet
from isw.tracers.tracer import Theory

Column = tuple[Detection, ...]
"""One CMB map's detection for each band."""


@dataclass(frozen=True, eq=False)
class Assembly:
    """All that `detect` was given but the CMB maps."""

    seen: TracerSet
    theory: Theory | None
    bands: Sequence[Band]
    methods: Methods
    frame: str
    own_maps: Sequence[MapLike] | None
    null_tests: bool

    def columns(self, stacks: Sequence[ObservedSky]) -> list[Column]:
        """One for each map, in order. Stacks that see the sky alike share a workspace."""
        found: dict[int, list[Column]] = {}
        for first, sky in enumerate(stacks):
            if first not in found:
                like = [index for index in range(first, len(stacks)) if stacks[index].sees_like(sky)]
                owners = [stacks[index] for index in like for _ in np.atleast_2d(stacks[index].values)]
                joined = (
                    replace(sky, values=np.vstack([stacks[index].values for index in like]))
                    if like[1:]
                    else sky
                )
                results = (
                    self._without_theory(joined, owners)
                    if self.theory is None
                    else self._with_theory(joined, owners)
                )
                for index in like:
                    found[index] = list(islice(results, len(np.atleast_2d(stacks[index].values))))
        return [column for index in range(len(stacks)) for column in found[index]]

    def _with_theory(self, cmb: ObservedSky, owners: list[ObservedSky]) -> Iterator[Column]:
        assert self.theory is not None
        lmax, workers = self.seen.lmax, self.seen.workers
        workspace = Workspace.of(cmb, self.theory.tt, lmax, self.methods, self.frame, workers)
        self._check_overlap(workspace)
        data = cmb.harmonics(workspace.footprint, workspace.data_lmax, workers)
        check_leakage(self.theory.tt, cmb, self.bands, workers)
        names = ["the CMB map"] if len(data) == 1 else [f"CMB map {index + 1}" for index in range(len(data))]
        check_cmb_power(data, workspace.power, workspace.footprint, cmb, lmax, names)
        return self._detections(workspace, cmb, data, owners)

    def _without_theory(self, cmb: ObservedSky, owners: list[ObservedSky]) -> Iterator[Column]:
        """Each map's null skies have its own power."""
        lmax, workers = self.seen.lmax, self.seen.workers
        limit = sky_lmax(lmax, cmb.nside, 3 * cmb.nside - 1)
        footprint = cmb.footprint(limit, frame=self.frame, name="the CMB map", workers=workers)
        data = cmb.harmonics(footprint, limit, workers)
        for sky, power, owner in zip(data, own_power(data, footprint), owners, strict=True):
            workspace = Workspace(footprint, power, cmb.window(limit), lmax, self.methods, workers, False)
            self._check_overlap(workspace)
            yield from self._detections(workspace, cmb, sky[None], [owner])

    def _check_overlap(self, workspace: Workspace) -> None:
        for tracer, footprint in zip(self.seen.tracers, self.seen.footprints, strict=True):
            workspace.check_overlap(footprint, str(tracer.name))

    def _detections(
        self, workspace: Workspace, cmb: ObservedSky, data: Modes, owners: list[ObservedSky]
    ) -> Iterator[Column]:
        seen, maps = self.seen, range(len(data))
        if self.own_maps is not None:
            workspace = with_own_skies(workspace, self.own_maps, cmb, check_power=self.theory is not None)
        selected, skies = selections(self.bands, seen.lmax), workspace.skies(data)
        probes = probes_of(workspace, [seen], selected)
        tests = run_tests(workspace, probes, [skies] * len(selected))
        pictured = [
            previews_of(probes.filled[:, index], each)[0] for index, each in enumerate(seen.footprints)
        ]
        previews = [(each, *pictured) for each in previews_of(skies.filled, workspace.footprint)]
        fits = seen.model.fits if seen.model else [TracerFit()] * len(seen.tracers)
        single = fits[0] if len(fits) == 1 else TracerFit()

        rows = []
        for index, band in enumerate(self.bands):
            classical = ClassicalTests.of(workspace, seen, band)
            estimates = classical.run(seen.data, data)
            spectra: Sequence[Any] = [None] * len(data)
            if "spectra" in self.methods.estimators:
                spectra = [each["spectra"].binned for each in estimates]
            elif seen.model or self.methods.estimators:
                spectra = classical.cross_spectra(seen.data, data)
            alone: Sequence[Sequence[Any]] = [[None] * len(fits)] * len(data)
            shifts: Sequence[Any] = [()] * len(data)
            nulls, covariance, isw = shifts, None, None
            if probes.signal:
                checks = Checks(
                    cmb, workspace, seen, self.frame, selected[index], probes.signal.expected[index]
                )
                alone, covariance = checks.each_tracer() if len(fits) > 1 else (alone, None)
                shifts = checks.template_shifts([each.exact.value for each in tests[index] if each.exact])
                nulls = checks.null_tests() if self.null_tests else nulls
                isw = probes.signal.unsmoothed[index]
                isw = isw * per_mode(pixel_window(cmb.nside, seen.lmax)) if cmb.pixel_window else isw
            rows.append(
                [
                    Detection(
                        *tests[index][sky],
                        bias=single.bias,
                        shot_noise=single.shot_noise,
                        seed=self.methods.seed,
                        settings=(settings := self._settings(workspace, cmb, band)),
                        assumptions=stated_assumptions(settings, owners[sky], seen),
                        tracers=tuple(
                            TracerSummary(str(tracer.name), tracer.sky.sky_fraction, **asdict(fit), exact=own)
                            for tracer, fit, own in zip(seen.tracers, fits, alone[sky], strict=True)
                        ),
                        tracer_covariance=covariance,
                        template_shifts=shifts[sky],
                        null_tests=nulls[sky],
                        estimators=estimates[sky],
                        cross_spectrum=spectra[sky],
                        isw_modes=isw,
                        previews=previews[sky],
                    )
                    for sky in maps
                ]
            )
        return zip(*rows, strict=True)

    def _settings(self, workspace: Workspace, cmb: ObservedSky, band: Band) -> dict[str, Any]:
        methods = self.methods
        return {
            **asdict(band),
            "simulations": 0 if workspace.analytic else methods.simulations,
            "own_simulations": workspace.own_skies is not None,
            "nside": cmb.nside,
            "frame": self.frame,
            "fwhm_arcmin": cmb.fwhm_arcmin,
            "pixel_window": cmb.pixel_window,
            "sky_fraction": workspace.footprint.sky_fraction,
            "templates": cmb.template_names,
            "inpainting": {"lmax": workspace.lmax, **methods.inpainting},
            "bootstrap": {"method": methods.bootstrap, "resamples": methods.resamples},
            "estimator_covariance": methods.estimator_covariance,
        }
