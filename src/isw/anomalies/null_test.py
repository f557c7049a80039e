"""From observed skies to p-values: each statistic of a map is ranked among null skies that went its way."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np

from isw._base.types import Array, Modes, Spectrum
from isw._base.workers import batches_alike, in_threads, serial_blas, slices
from isw.anomalies.comparison import LEVELS, compare
from isw.anomalies.filled_skies import FilledSkies, noise_operator
from isw.anomalies.measurement import CORRELATION_FUNCTION, Measurement
from isw.anomalies.results import LargeAngleTreatment, RankedCurve
from isw.anomalies.statistics import (
    LARGE_ANGLES,
    AnomalyChoices,
    ByStatistic,
    Statistic,
    joined,
    label_and_tail,
)
from isw.harmonics.gaussian import in_batches
from isw.harmonics.masked.footprint import LOW_MODES
from isw.harmonics.modes import mode_count, per_mode
from isw.multipoles.fit import named_for_chains
from isw.multipoles.subtraction import SUBTRACTED, galactic_field, reduced_spectrum, subtraction_notes
from isw.sky.checks.power import check_cmb_power, map_names
from isw.sky.frames import angles_of
from isw.sky.inputs import MapLike
from isw.sky.map_power import expected_cmb, noise_variance, power_in_maps, with_noise
from isw.sky.observed import ObservedSky
from isw.sky.resampling import resample
from isw.sky.simulations import COMPARED_MODES, MOST_COMPARED, check_distinct_skies, simulated_harmonics
from isw.stats.pvalues import counted_pvalues, least_pvalues
from isw.tracers.isw_field import IswField

USUAL_LMAX = 64
BATCH = 64
SIGNS = {"high": 1, "low": -1}
"""What makes the extreme values of each tail high."""


@dataclass(frozen=True, eq=False)
class LargeAngleTest:
    """The checked arguments of `large_angle_anomalies`. Any `own_maps` are the null skies."""

    spectrum: Spectrum
    spectrum_given: bool
    lmax: int
    noise_rms: float | MapLike
    subtract: IswField | None
    choices: AnomalyChoices
    statistics: Mapping[str, Statistic]
    pole: Array
    simulations: int
    own_maps: Sequence[MapLike]
    realisations: int
    seed: int
    workers: int

    @serial_blas()
    def run(self, skies: Mapping[str, ObservedSky]) -> dict[str, list[LargeAngleTreatment]]:
        """By name, a treatment for each map of a sky. One seed serves all, to make them comparable."""
        suffixes = [""] if self.subtract is None else ["", SUBTRACTED]
        found: dict[str, list[LargeAngleTreatment]] = {name + end: [] for name in skies for end in suffixes}
        names = list(skies)
        for batch in batches_alike(list(skies.values()), _treated_alike):
            group = [names[index] for index in batch]
            owners = [name for name in group for _ in np.atleast_2d(skies[name].values)]
            numbered = map_names(len(owners), "map")
            cases = self._cases([skies[name] for name in group], owners if len(skies) > 1 else numbered)
            for suffix, (treatments, notes) in zip(suffixes, cases, strict=True):
                of_field = self.subtract.doubts if suffix and self.subtract else ()
                for name, each in zip(owners, treatments, strict=True):
                    sky = skies[name]
                    found[name + suffix].append(
                        replace(each, notes=(*sky.notes, *notes), doubts=(*sky.doubts, *of_field))
                    )
        return found

    def _cases(
        self, skies: list[ObservedSky], labels: list[str]
    ) -> Iterator[tuple[list[LargeAngleTreatment], list[str]]]:
        """For skies that are seen alike: their treatments and notes, and then those after the subtraction."""
        sky, lmax, variance = skies[0], self.lmax, noise_variance(self.noise_rms, skies[0])
        # Power beyond this changes the mean and spread of the null statistics by under 0.5%.
        reach, window = min(3 * max(lmax, USUAL_LMAX) // 2, 4 * sky.nside), sky.window(lmax)
        plain = sky.derived("no templates", lambda: replace(sky, templates=())) if sky.templates else sky
        footprint, power = expected_cmb(
            plain, self.spectrum, reach, variance=variance, frame="galactic", workers=self.workers
        )
        free = np.array([each.map for each in sky.templates if each.variance])
        cleaned = footprint.fitting_by_power(free, power[: lmax + 1], self.workers)
        masked, notes = (
            np.vstack([each.harmonics(cleaned, lmax, self.workers) for each in skies]),
            self._notes(sky),
        )
        for template, values in zip(sky.templates, sky.template_maps, strict=True):
            if not template.variance:
                masked -= template.amplitude * cleaned.analyse(values[None], lmax, self.workers)
        check_cmb_power(masked, power, footprint, sky, lmax, labels)
        own_skies = partial(simulated_harmonics, self.own_maps, sky, cleaned, power, lmax, lmax)

        cases = [(masked, self.spectrum, np.zeros((1, mode_count(lmax))), notes)]
        if (field := self.subtract) is not None:
            mean, errors = (each * per_mode(window) for each in galactic_field(field, lmax, "subtract"))
            left, said = masked - cleaned.apply(mean), subtraction_notes(self.spectrum, field)
            cases.append((left, reduced_spectrum(self.spectrum, field), errors, notes + said))

        shown = _coarse_mask(sky, lmax) if any(each.masked_map for each in self.statistics.values()) else None
        noise = noise_operator(variance, sky, footprint)
        for data, true, errors, notes in cases:
            signal, cl = power_in_maps(true, sky, sky, footprint.lmax), np.r_[0, 0, true[2 : lmax + 1]]
            filled = FilledSkies.of(
                footprint, cleaned, signal, with_noise(signal, variance, sky), noise, errors, self.workers
            )
            measurement = Measurement(filled, cl, window, self.choices, self.statistics, self.pole, shown)
            yield list(self._treatments(measurement, data, own_skies if self.own_maps else None)), notes

    def _treatments(
        self, measurement: Measurement, masked: Modes, own: Callable[[slice], Modes] | None
    ) -> Iterator[LargeAngleTreatment]:
        """One for each row of masked harmonics."""
        skies, filled = measurement.skies, measurement.skies.fill(masked)
        observed = joined(
            [measurement.of_filled(filled[rows], masked[rows]) for rows in slices(len(masked), BATCH)]
        )
        isotropic, null, errors = self._simulate(measurement, own)
        dipoles = measurement.finish(
            observed, null, isotropic=skies.footprint.full and not (skies.noise or own)
        )
        describe = partial(label_and_tail, own=self.statistics, choices=self.choices)
        correlations = _curves(CORRELATION_FUNCTION, observed, null, measurement.angles, "low")
        scans = {
            name: _curves(f"{name}_scan", observed, null, np.array(self.choices.scan), describe(name)[1])
            for name in ("parity", "modulation")
            if self.choices.scan
        }
        # What has more than one value for a sky has gone into those curves.
        null = {name: values.astype(float, copy=False) for name, values in null.items() if values.ndim == 1}

        for row, sky in enumerate(filled):
            values, nulls = {name: float(observed[name][row]) for name in null}, dict(null)
            curves = {"correlation": next(correlations)[0]}
            for name, scan in scans.items():
                curves[name], nulls[f"{name}_scan"] = next(scan)
                values[f"{name}_scan"] = float(curves[name].pvalues.min())
            nulls = {name: nulls[name] for name in LARGE_ANGLES if name in nulls} | nulls
            signs = np.array([SIGNS[describe(name)[1]] for name in nulls])
            ranked = np.array([[values[name] for name in nulls]]), np.transpose(list(nulls.values()))
            pvalues, least = next(least_pvalues(*(signs * each for each in ranked)))

            drawn = self._realisations(measurement, sky, errors)
            # What is measured on the observed sky alone has no uncertainty, and no whole-sky value.
            statistics = {
                name: compare(
                    *describe(name),
                    values[name],
                    drawn.get(name, np.array([values[name]])),
                    isotropic.get(name, each),
                )
                for name, each in nulls.items()
            }
            directions = {name: np.array(angles_of(vectors[row])) for name, vectors in dipoles.items()}
            if spot := measurement.cold_spot(sky):
                directions["cold_spot"] = np.array(angles_of(spot[1]))
            yield LargeAngleTreatment(
                statistics,
                dict(zip(nulls, pvalues.tolist(), strict=True)),
                float(counted_pvalues(pvalues.min(), least, "low")),
                dipoles["asymmetry"][row] / values["asymmetry"],
                skies.footprint.sky_fraction,
                notes=(),
                null=nulls,
                directions=directions,
                spot_arcmin=spot[0] if spot else None,
                curves=curves,
                local_variance=measurement.local_variance(sky),
            )

    def _simulate(
        self, measurement: Measurement, own: Callable[[slice], Modes] | None
    ) -> tuple[ByStatistic, ByStatistic, list[Modes]]:
        """The statistics of whole skies and of the null skies, and what filling got wrong in some."""
        skies = measurement.skies

        def batch(rows: slice) -> tuple[ByStatistic, ByStatistic, Modes, Modes]:
            whole, masked = skies.simulate(rows, self.seed)
            filled, wanted = skies.fill(masked), slice(max(0, self.realisations - rows.start))
            errors = whole[wanted] - filled[wanted]
            if own:
                masked = own(rows)
                filled = skies.fill(masked)
            compared = max(0, MOST_COMPARED - rows.start) if own else 0
            largest = masked[:compared, LOW_MODES:COMPARED_MODES].copy()
            return measurement.of_whole(whole), measurement.of_filled(filled, masked), errors, largest

        isotropic, null, errors, largest = zip(
            *in_batches(batch, self.simulations, self.workers, "Null skies", BATCH), strict=True
        )
        if own:
            check_distinct_skies(np.vstack(largest), skies.power, skies.footprint.sky_fraction)
        return joined(isotropic), joined(null), [each for each in errors if len(each)]

    def _realisations(self, measurement: Measurement, filled: Modes, errors: list[Modes]) -> ByStatistic:
        return joined(
            list(in_threads(lambda error: measurement.of_whole(filled + error), errors, self.workers))
        )

    def _notes(self, sky: ObservedSky) -> list[str]:
        source = "the spectrum given" if self.spectrum_given else "the Planck 2018 spectrum"
        null = (
            f"the null skies are the {self.simulations:,} maps given, with the map's gaps"
            if self.own_maps
            else f"the isotropic skies have {source} and the map's beam, pixels and gaps"
        )
        fitted = "For the large angles, the template {} was fitted freely, to the map and to each sky."
        templates = named_for_chains(sky.templates)
        return [
            f"For the large angles, {null}.",
            *(fitted.format(each.name) if each.variance else each.note for each in templates),
        ]


def _curves(
    name: str, observed: ByStatistic, null: ByStatistic, points: Array, tail: str
) -> Iterator[tuple[RankedCurve, Array]]:
    """Each map's curve, and the least p-value that each null sky has along its own."""
    quantiles = np.quantile(null[name], LEVELS, axis=0)
    ranks = least_pvalues(SIGNS[tail] * observed[name], SIGNS[tail] * null[name])
    for row, (pvalues, least) in zip(observed[name], ranks, strict=True):
        yield RankedCurve(points, row.astype(float), quantiles, pvalues), least


def _treated_alike(first: ObservedSky, second: ObservedSky) -> bool:
    """Whether the two can share their null skies and their checks."""
    treatment = attrgetter("check", "template_names", "template_priors")
    return first.sees_like(second) and treatment(first) == treatment(second)


def _coarse_mask(sky: ObservedSky, lmax: int) -> Array:
    """The Galactic pixels that are at least 90% observed, at the least nside that resolves `lmax`."""
    nside = 1 << ((lmax + 1) // 2 - 1).bit_length()
    return resample(sky.observed.astype(np.float32), sky.frame, nside, "galactic") >= 0.9
