"""Observed CMB maps through their workspace, and each `Detection` put together from its parts."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from isw._base.types import Modes, Spectrum
from isw._base.workers import batches_alike
from isw.detection.assumptions import (
    relative_shifts,
    signal_to_noise_lost,
    stated_assumptions,
    unstated_effects,
)
from isw.detection.classical import ClassicalTests
from isw.detection.methods import Methods
from isw.detection.results import Detection, Outcome, TracerSummary, previews_of
from isw.detection.robustness import Checks
from isw.detection.three_step import Fields, Probes, probes_of, run_tests
from isw.detection.workspace import Workspace
from isw.harmonics.bands import Band, selections, sky_lmax
from isw.harmonics.modes import per_mode
from isw.harmonics.windows import pixel_window
from isw.sky.checks.power import own_power
from isw.sky.inputs import MapLike
from isw.sky.map_power import checked_harmonics
from isw.sky.observed import ObservedSky
from isw.tracers.bias_and_noise import TracerFit
from isw.tracers.cmb_side import check_leakage
from isw.tracers.model import TracerSet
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
        for like in batches_alike(stacks, ObservedSky.sees_like):
            sky = stacks[like[0]]
            owners = [stacks[index] for index in like for _ in np.atleast_2d(stacks[index].values)]
            if like[1:]:
                sky = replace(sky, values=np.vstack([stacks[index].values for index in like]))
            results = (self._without_theory if self.theory is None else self._with_theory)(sky, owners)
            for index in like:
                found[index] = list(islice(results, len(np.atleast_2d(stacks[index].values))))
        return [column for index in range(len(stacks)) for column in found[index]]

    def _with_theory(self, cmb: ObservedSky, owners: list[ObservedSky]) -> Iterator[Column]:
        assert self.theory is not None
        lmax, workers = self.seen.lmax, self.seen.workers
        workspace = Workspace.of(cmb, self.theory.tt, lmax, self.methods, self.frame, workers)
        self.seen.check_overlap(workspace.footprint)
        check_leakage(self.theory.tt, cmb, self.bands, workers)
        data = checked_harmonics(
            cmb, workspace.footprint, workspace.power, lmax, workers, reach=workspace.data_lmax
        )
        return self._detections(workspace, cmb, data, owners)

    def _without_theory(self, cmb: ObservedSky, owners: list[ObservedSky]) -> Iterator[Column]:
        """Each map's null skies have its own power."""
        lmax, workers = self.seen.lmax, self.seen.workers
        limit = sky_lmax(lmax, cmb.nside, 3 * cmb.nside - 1)
        footprint = cmb.footprint(limit, frame=self.frame, name="the CMB map", workers=workers)
        data = cmb.harmonics(footprint, limit, workers)
        for sky, power, owner in zip(data, own_power(data, footprint), owners, strict=True):
            workspace = Workspace(footprint, power, cmb.window(limit), lmax, self.methods, workers, False)
            self.seen.check_overlap(workspace.footprint)
            yield from self._detections(workspace, cmb, sky[None], [owner])

    def _detections(
        self, workspace: Workspace, cmb: ObservedSky, data: Modes, owners: list[ObservedSky]
    ) -> Iterator[Column]:
        seen = self.seen
        if self.own_maps is not None:
            workspace = workspace.with_own_skies(self.own_maps, cmb, check_power=self.theory is not None)
        selected, skies = selections(self.bands, seen.lmax), workspace.skies(data)
        probes = probes_of(workspace, [seen], selected)
        tests = run_tests(workspace, probes, [skies] * len(selected))
        pictured = [
            previews_of(probes.filled[:, index], each)[0] for index, each in enumerate(seen.footprints)
        ]
        previews = [(each, *pictured) for each in previews_of(skies.filled, workspace.footprint)]
        rows = []
        for index, band in enumerate(self.bands):
            columns = tests[index] | self._classical(workspace, band, data)
            columns |= self._checked(workspace, cmb, band, probes, index, tests[index].get("exact", ()))
            place = {
                **asdict(band),
                "nside": cmb.nside,
                "frame": self.frame,
                "sky_fraction": cmb.sky_fraction,
            }
            shared = self._of_tracers(workspace, cmb, band, probes) | place
            shared |= {"seed": self.methods.seed, "settings": place | self._settings(workspace, cmb)}
            rows.append(
                [
                    Detection(
                        assumptions=stated_assumptions(workspace, owner, seen, band, self.frame),
                        doubts=tuple(dict.fromkeys([*owner.doubts, *seen.doubts])),
                        previews=previews[sky],
                        **shared | {name: column[sky] for name, column in columns.items()},
                    )
                    for sky, owner in enumerate(owners)
                ]
            )
        return zip(*rows, strict=True)

    def _of_tracers(
        self, workspace: Workspace, cmb: ObservedSky, band: Band, probes: Probes
    ) -> dict[str, Any]:
        """The fields that are the same for every CMB map."""
        if (model := self.seen.model) is None:
            return {"tracers": self._summaries()}
        isw = (
            self.seen.reconstruction.from_full_sky(probes.filled, late=True)[0]
            * selections([band], self.seen.lmax)[0]
        )
        single = model.fits[0] if len(model.fits) == 1 else TracerFit()
        return {
            "tracers": self._summaries(),
            "bias": single.bias,
            "shot_noise": single.shot_noise,
            "isw_modes": isw * per_mode(pixel_window(cmb.nside, self.seen.lmax)) if cmb.pixel_window else isw,
            "signal_to_noise_lost": signal_to_noise_lost(workspace, self.seen, band),
        }

    def _classical(self, workspace: Workspace, band: Band, data: Modes) -> Fields:
        """The estimators that were asked for and, with those or with a theory, the cross spectrum."""
        if not self.methods.estimators and not self.seen.model:
            return {}
        classical = ClassicalTests.of(workspace, self.seen, band)
        expected = workspace.smoothed(self.seen.predicted) if self.seen.model else None
        estimates = classical.run(self.seen.data, data, expected)
        if "spectra" in self.methods.estimators:
            return {"estimators": estimates, "cross_spectrum": [each["spectra"].binned for each in estimates]}
        spectra = classical.cross_spectra(self.seen.data, data, expected)
        return {"estimators": estimates, "cross_spectrum": spectra}

    def _checked(
        self,
        workspace: Workspace,
        cmb: ObservedSky,
        band: Band,
        probes: Probes,
        probe: int,
        exact: Sequence[Outcome],
    ) -> Fields:
        """The fields that say how robust the exact amplitude is."""
        if (signal := probes.signal) is None:
            return {}
        expected, mean = signal.expected[probe], signal.expectation.signal[[probe]]
        checks = Checks(cmb, workspace, self.seen, self.frame, probes.band[probe], expected, mean)
        amplitudes = [each.value for each in exact]
        shifts = relative_shifts(workspace, self.seen, band, self._unstated_effects)
        fields: Fields = {
            "template_shifts": checks.template_shifts(amplitudes),
            "sensitivities": [
                tuple(replace(each, shift=each.shift * amplitude) for each in shifts)
                for amplitude in amplitudes
            ],
        }
        if self.null_tests:
            fields["null_tests"] = checks.null_tests()
        if len(self.seen.tracers) > 1:
            alone, covariance = checks.each_tracer()
            fields |= {
                "tracers": list(map(self._summaries, alone)),
                "tracer_covariance": [covariance] * len(alone),
            }
        return fields

    @cached_property
    def _unstated_effects(self) -> dict[tuple[int, str], Spectrum]:
        return unstated_effects(self.seen)

    def _summaries(self, alone: Sequence[Outcome] = ()) -> tuple[TracerSummary, ...]:
        fits = self.seen.model.fits if self.seen.model else ()
        return tuple(
            TracerSummary(
                str(tracer.name),
                tracer.sky.sky_fraction,
                exact,
                tracer.sky.impossible_pixels,
                **vars(fit or TracerFit()),
            )
            for tracer, fit, exact in zip_longest(self.seen.tracers, fits, alone)
        )

    def _settings(self, workspace: Workspace, cmb: ObservedSky) -> dict[str, Any]:
        methods = self.methods
        return {
            "simulations": 0 if workspace.analytic else methods.simulations,
            "control_variate": methods.controlled,
            "physics": self.theory.options.get("physics") if self.theory else None,
            "own_simulations": workspace.own_skies is not None,
            "fwhm_arcmin": cmb.fwhm_arcmin,
            "pixel_window": cmb.pixel_window,
            "templates": cmb.template_names,
            "inpainting": {"lmax": workspace.lmax, **methods.inpainting},
            "bootstrap": {"method": methods.bootstrap, "resamples": methods.resamples},
            "estimator_covariance": methods.estimator_covariance,
        }
