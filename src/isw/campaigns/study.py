"""From the numbers of skies to their rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from isw._base import progress
from isw._base.streams import root_seed, stream
from isw._base.types import Mask, Modes
from isw._base.workers import in_threads
from isw.campaigns.design import Design
from isw.detection.classical import ClassicalTests
from isw.detection.results import Detection
from isw.detection.three_step import Response, measure_response, probes_of, run_tests
from isw.detection.workspace import Skies, Workspace
from isw.harmonics.bands import selections
from isw.mocks.simulator import MockSky
from isw.sky.galaxies import overdensity
from isw.sky.observed import SkyView
from isw.sky.observing import observe_field
from isw.sky.skymap import map_values
from isw.tracers.cmb_side import check_overlap
from isw.tracers.model import TracerSet, fit_tracers
from isw.tracers.tracer import Theory, Tracer

# Apart from the streams of `detect`, so that with the campaign's seed it has the campaign's null skies.
SKY_STREAM, RESPONSE_GALAXIES_STREAM, RESPONSE_CMB_STREAM = range(100, 103)
RESPONSE_SKIES = 64
MAP_TESTS = ("correlation", "amplitude", "model", "exact")
CLASSICAL_TESTS = ("correlation", "amplitude", "model")


@dataclass(frozen=True)
class Record:
    """One sky's four rows, or the `error` that stopped it. Sky 0 also has the campaign's `null_k4`."""

    sky: int
    rows: list[dict[str, Any]] = field(default_factory=list)
    error: str | None = None
    null_k4: list[float] | None = None

    @classmethod
    def failed(cls, sky: int, error: BaseException) -> "Record":
        return cls(sky, error=f"{type(error).__name__}: {error}")


class Seen(NamedTuple):
    """One masked sky: the CMB's harmonics without and with the ISW effect, and the tracers."""

    cmb: Modes
    tracers: TracerSet


Tested: TypeAlias = tuple[Detection, float]
"""One CMB map's tests, and the factor that turns its amplitude into the paper's uncalibrated K4."""


class Masks:
    """The workspace and footprints of one set of masks, through which every sky passes as in `detect`."""

    def __init__(self, design: Design, cmb_mask: Mask, galaxies_masks: Mask, workers: int) -> None:
        self.design, spectra, cmb = design, design.simulator.spectra, SkyView(cmb_mask)
        self.theory, self.band = Theory(spectra.tt, spectra, {}), selections([design.band], design.band.lmax)
        workspace = Workspace.of(cmb, spectra.tt, design.band.lmax, design.methods, workers=workers)
        covered = design.simulator.covered
        masks = galaxies_masks if covered is None else galaxies_masks * covered
        # Mocks need no check of frame or ordering, but their impossible pixels are masked as in `detect`.
        self.views = [
            replace(observe_field(np.ones(mask.size), mask, check=False), check=True).sharing(cmb)
            for mask in masks
        ]
        for view in self.views:
            footprint = view.footprint(workspace.footprint.lmax, name="the galaxy map", workers=workers)
            check_overlap(workspace.footprint, footprint, "the galaxy map")
        self.workspace = (
            replace(workspace, workers=1) if workspace.analytic else workspace.keeping_null_skies()
        )
        # Skies with no excess power have one model, so the first of them is set up for all.
        self._clean: tuple[TracerSet, ClassicalTests] | None = None

    def observe(self, sky: MockSky) -> Seen:
        footprint = self.workspace.footprint
        cmb = np.where(footprint.observed, [sky.cmb_without_isw, sky.cmb], 0)
        return Seen(footprint.analyse(cmb, self.workspace.data_lmax), self.tracers(sky))

    def tracers(self, sky: MockSky) -> TracerSet:
        tracers = []
        for counts, view, noise in zip(
            sky.galaxies, self.views, self.design.simulator.shot_noise, strict=True
        ):
            counted = replace(view, values=np.where(view.observed, map_values(counts, "counts"), 0))
            tracers.append(
                Tracer(overdensity(counted).sharing(view), shot_noise=noise, name="the galaxy map")
            )
        seen = fit_tracers(tracers, self.theory, self.design.band)
        if self._clean is None and seen.model and not seen.model.excess.any():
            self._clean = seen, ClassicalTests.of(self.workspace, seen, self.design.band)
        return seen.sharing(self._clean[0]) if self._clean else seen

    def response(self, skies: Sequence[TracerSet], seed: int) -> Response:
        """The mean response of the amplitude over a batch of galaxy skies, each with a pair of CMB skies."""
        workspace = replace(self.workspace, methods=replace(self.workspace.methods, seed=seed))
        return measure_response(workspace, probes_of(self.workspace, skies, self.band), slice(None))

    def test(self, skies: Sequence[Seen], response: Response | None) -> list[list[Tested]]:
        """For each sky, the tests without and with the ISW effect."""
        workspace, band = self.workspace, self.design.band
        probes = probes_of(workspace, [sky.tracers for sky in skies], self.band)
        data, filled = workspace.skies(np.vstack([sky.cmb for sky in skies]))
        pairs = list(map(Skies, np.split(data, len(skies)), np.split(filled, len(skies))))
        assert probes.signal is not None
        tested = []
        for index, (sky, pair) in enumerate(
            zip(skies, run_tests(workspace, probes, pairs, response), strict=True)
        ):
            if self._clean and sky.tracers.modelled_like(self._clean[0]):
                classical = self._clean[1]
            else:
                classical = ClassicalTests.of(workspace, sky.tracers, band)
            # The estimators need the signal below lmin too, since the mask couples it into their bins.
            expected = probes.signal.expected[index] if band.lmin == 2 else None
            estimates, template = (
                classical.run(sky.tracers.data, sky.cmb, expected),
                probes.signal.inpainted[index],
            )
            precision = np.sqrt(template / workspace.variance @ template)
            found = [
                Detection(estimators=own, **{name: column[row] for name, column in pair.items()})
                for row, own in enumerate(estimates)
            ]
            tested.append([(each, (each.response or 1) * precision) for each in found])
        return tested


class Study:
    """Prepared once in each process, on `workers` threads. Any number of threads may then call `run`."""

    def __init__(self, design: Design, workers: int) -> None:
        self.design = design
        everywhere = np.ones_like(design.galaxies_masks)
        self.masked = Masks(design, design.cmb_mask, design.galaxies_masks, workers)
        self.full = Masks(design, everywhere[0], everywhere, workers)
        self.response = None if self.masked.workspace.analytic else self._mean_response(workers)

    def run(self, skies: Sequence[int]) -> list[Record]:
        """A failure costs only its own sky: the others of the batch are run again without it."""
        try:
            return self._records(skies)
        except Exception as error:
            if len(skies) == 1:
                return [Record.failed(skies[0], error)]
        return [record for sky in skies for record in self.run([sky])]

    def _records(self, skies: Sequence[int]) -> list[Record]:
        seeds = [self._seed(SKY_STREAM, sky) for sky in skies]
        seen = [(self.full.observe(maps), self.masked.observe(maps)) for maps in map(self._draw, seeds)]
        full = self.full.test([each for each, _ in seen], None)
        masked = self.masked.test([each for _, each in seen], self.response)
        return list(map(_record, skies, seeds, full, masked))

    def _mean_response(self, workers: int) -> Response:
        """On skies of its own, so that the campaign's mean amplitude remains a test of it."""
        size = max(2, self.design.batch_size)  # Each batch measures a variance.
        batches = math.ceil(RESPONSE_SKIES / size)

        def measure(batch: int) -> Response:
            seeds = [self._seed(RESPONSE_GALAXIES_STREAM, batch, sky) for sky in range(size)]
            seen = [self.masked.tracers(self._draw(seed)) for seed in seeds]
            with progress.shown_by(None):
                return self.masked.response(seen, self._seed(RESPONSE_CMB_STREAM, batch))

        responses = []
        with progress.task("Response", batches) as advance:
            for response in in_threads(measure, range(batches), workers):
                responses.append(response)
                advance(1)
        return Response(*np.mean(responses, axis=0))

    def _seed(self, *key: int) -> int:
        return root_seed(stream(self.design.methods.seed, *key))

    def _draw(self, seed: int) -> MockSky:
        return self.design.simulator.draw(seed, workers=1)


def _record(sky: int, seed: int, full: list[Tested], masked: list[Tested]) -> Record:
    rows = [
        {"sky": sky, "isw": isw, "masked": is_masked, "seed": seed, **_columns(*tested[isw])}
        for isw in (False, True)
        for is_masked, tested in ((False, full), (True, masked))
    ]
    if broken := {name for row in rows for name, value in row.items() if not math.isfinite(value)}:
        raise FloatingPointError(f"not finite: {', '.join(sorted(broken))}")
    tests, to_k4 = masked[0]
    assert tests.amplitude is not None
    null = tests.amplitude.null
    return Record(sky, rows, null_k4=None if sky or null is None else (null * to_k4).tolist())


def _columns(tests: Any, to_k4: float) -> dict[str, Any]:
    outcomes = {name: getattr(tests, name) for name in MAP_TESTS}
    fits = {"goodness_of_fit": tests.goodness_of_fit}
    for estimator, estimate in tests.estimators.items():
        outcomes |= {f"{estimator}_{name}": getattr(estimate, name) for name in CLASSICAL_TESTS}
        fits[f"{estimator}_goodness_of_fit"] = estimate.goodness_of_fit

    columns = {
        f"{name}_{quantity}": float(getattr(outcome, quantity))
        for name, outcome in outcomes.items()
        for quantity in ("z", "pvalue", "value", "error")
    }
    for name, outcome in outcomes.items():
        if outcome.total_error is not None:
            columns[f"{name}_total_error"] = outcome.total_error
        if outcome.bootstrap_z is not None:
            columns[f"{name}_bootstrap_z"] = outcome.bootstrap_z
            columns[f"{name}_bootstrap_pvalue"] = outcome.bootstrap_pvalue
    columns |= {f"{name}_pvalue": fit.pvalue for name, fit in fits.items()}
    return columns | {
        "response": float(tests.response),
        "k4": float(tests.amplitude.value * to_k4),
    }
