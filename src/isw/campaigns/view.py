"""Simulated skies seen through one set of masks, and the tests of `detect` on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from isw._base.types import Mask, Modes
from isw.campaigns.design import Design
from isw.detection.analysis import Observing, check_overlap, checked_power
from isw.detection.calibration import Calibration, Skies
from isw.detection.classical import ClassicalTests
from isw.detection.reconstruction import Reconstruction, probes_of
from isw.detection.results import Detection
from isw.detection.three_step import Probes, Response, measure_response, mode_variance, run_tests
from isw.detection.tracers import cross_in_maps, power_matrix
from isw.harmonics.bands import selections, sky_lmax
from isw.mocks.simulator import MockSky
from isw.sky.galaxies import prepare_galaxies
from isw.sky.map_power import power_in_maps
from isw.sky.masked_sky import MaskedSky


class Seen(NamedTuple):
    """Masked harmonics of one sky: the CMB without and with the ISW effect, and each tracer."""

    cmb: Modes
    galaxies: Modes


class Tested(NamedTuple):
    """One CMB map's tests, and the factor that turns its amplitude into the paper's uncalibrated K4."""

    detection: Detection
    to_k4: float


class View:
    """What does not change from sky to sky is made here once, on `workers` threads."""

    def __init__(self, design: Design, cmb_mask: Mask, galaxies_masks: Mask, workers: int) -> None:
        self.design, simulator, lmax = design, design.simulator, design.band.lmax
        spectra, observing = simulator.spectra, Observing(workers=workers)
        limit = sky_lmax(lmax, simulator.nside, spectra.lmax)
        cmb, *tracers = (MaskedSky(mask, mask) for mask in (cmb_mask, *galaxies_masks))
        footprint = observing.footprint(cmb, limit, "the CMB map")
        footprints = [
            footprint
            if np.array_equal(tracer.observed, cmb_mask)
            else observing.footprint(tracer, limit, "the galaxy map")
            for tracer in tracers
        ]
        for each in footprints:
            check_overlap(footprint, each, "the galaxy map")

        power = checked_power(power_in_maps(spectra.tt, cmb, cmb, limit), lmax)
        calibration = Calibration(footprint, power, lmax, design.simulations, design.seed, design.inpainting)
        self.calibration = calibration if calibration.analytic else calibration.keeping_null_skies(workers)
        self.reconstruction = Reconstruction(
            footprints,
            power_matrix(spectra, tracers, list(simulator.shot_noise), limit),
            cross_in_maps(spectra, tracers, limit),
            lmax,
        )
        self.window = cmb.window(lmax)
        windows = np.array([tracer.window(lmax) for tracer in tracers])
        self.classical = ClassicalTests(
            self.calibration,
            footprints,
            design.band,
            cmb.window(limit),
            self.reconstruction,
            design.estimators,
            windows,
        )

    def observe(self, sky: MockSky) -> Seen:
        footprint = self.calibration.footprint
        cmb = np.where(footprint.observed, [sky.cmb_without_isw, sky.cmb], 0)
        return Seen(footprint.analyse(cmb, self.calibration.data_lmax), self.galaxies(sky))

    def galaxies(self, sky: MockSky) -> Modes:
        return np.vstack(
            [
                each.analyse(prepare_galaxies(counts, each.observed, check=False).values[None], each.lmax)
                for counts, each in zip(sky.galaxies, self.reconstruction.footprints, strict=True)
            ]
        )

    def response(self, galaxies: Sequence[Modes], seed: int) -> Response:
        """The mean response of the amplitude over a batch of galaxy skies, each with a pair of CMB skies."""
        calibration = replace(self.calibration, seed=seed)
        return measure_response(calibration, self._probes(galaxies), slice(None))

    def test(self, skies: Sequence[Seen], response: Response | None) -> list[list[Tested]]:
        """For each sky, the tests without and with the ISW effect."""
        probes, calibration = self._probes([sky.galaxies for sky in skies]), self.calibration
        data, filled = calibration.skies(np.vstack([sky.cmb for sky in skies]))
        pairs = list(map(Skies, np.split(data, len(skies)), np.split(filled, len(skies))))
        detections = run_tests(calibration, probes, pairs, self.design.resampling, response)

        assert probes.templates is not None
        templates = probes.templates.inpainted
        information = np.einsum("sm,sm->s", templates / mode_variance(calibration), templates)
        return list(map(self._completed, skies, detections, probes.templates.expected, np.sqrt(information)))

    def _completed(self, sky: Seen, pair: list[Detection], expected: Modes, precision: float) -> list[Tested]:
        if self.design.estimators.names:
            # They need the signal below lmin too, since the mask couples it into their bins.
            signal = expected if self.design.band.lmin == 2 else None
            estimates = self.classical.run(sky.galaxies, sky.cmb, signal)
            pair = [replace(each, estimators=more) for each, more in zip(pair, estimates, strict=True)]
        return [Tested(each, (each.response or 1) * precision) for each in pair]

    def _probes(self, galaxies: Sequence[Modes]) -> Probes:
        band = selections([self.design.band], self.design.band.lmax)
        return probes_of(np.array(galaxies), self.reconstruction, self.design.inpainting, band, self.window)[
            0
        ]
