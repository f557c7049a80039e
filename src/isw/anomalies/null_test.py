"""From masked harmonics to p-values: each statistic of a map is ranked among null skies that went its way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from isw._base.types import Array, Modes
from isw._base.workers import in_threads, slices
from isw.anomalies.comparison import LEVELS, compare
from isw.anomalies.measurement import CORRELATION_FUNCTION, Measurement
from isw.anomalies.results import Curve, LargeAngleTreatment
from isw.anomalies.statistics import LARGE_ANGLES, Table, joined, label_and_tail
from isw.harmonics.gaussian import in_batches
from isw.sky.observed import ObservedSky
from isw.stats.pvalues import counted_pvalues, least_pvalues

BATCH = 64
SCANS = {"parity": -1, "modulation": 1}
"""The sign that makes high values of each extreme."""


@dataclass(frozen=True, eq=False)
class NullTest:
    """`own` gives the masked harmonics of some of a user's simulations, in place of Gaussian skies."""

    measurement: Measurement
    simulations: int
    realisations: int
    own: Callable[[slice], Modes] | None
    seed: int
    workers: int

    def treatments(
        self, masked: Modes, maps: Sequence[ObservedSky], notes: Sequence[str]
    ) -> Iterator[LargeAngleTreatment]:
        """One for each row of masked harmonics, and the one of `maps` that it came from."""
        measurement, skies = self.measurement, self.measurement.skies
        filled = skies.fill(masked)
        observed = joined(
            [measurement.of_filled(filled[rows], masked[rows]) for rows in slices(len(masked), BATCH)]
        )
        isotropic, null, errors = self._simulate()
        symmetric = skies.footprint.full and skies.noise is None and self.own is None
        dipoles = measurement.finish(observed, null, isotropic=symmetric)
        correlations = self._correlations(observed.pop(CORRELATION_FUNCTION), null.pop(CORRELATION_FUNCTION))
        scans = {name: (observed.pop(f"{name}_scan"), null.pop(f"{name}_scan")) for name in SCANS}
        scanned = {name: self._scan(*pair, SCANS[name]) for name, pair in scans.items() if pair[0].size}
        null = {name: values.astype(float, copy=False) for name, values in null.items()}

        for row, sky in enumerate(filled):
            values, nulls = {name: float(each[row]) for name, each in observed.items()}, dict(null)
            curves = {"correlation": next(correlations)}
            for name, scan in scanned.items():
                curves[name], nulls[f"{name}_scan"] = next(scan)
                values[f"{name}_scan"] = float(curves[name].pvalues.min())
            nulls = {name: nulls[name] for name in LARGE_ANGLES if name in nulls} | nulls
            drawn = self._realisations(sky, errors)
            statistics = {
                # What is measured on the observed sky alone has no uncertainty, and no whole-sky value.
                name: compare(
                    *label_and_tail(name, measurement.own, measurement.choices),
                    values[name],
                    drawn.get(name, np.array([values[name]])),
                    isotropic.get(name, each),
                )
                for name, each in nulls.items()
            }
            signs = np.array([1 if each.tail == "high" else -1 for each in statistics.values()])
            ranked = np.array([[values[name] for name in nulls]]), np.transpose(list(nulls.values()))
            pvalues, least = next(least_pvalues(*(signs * each for each in ranked)))
            directions = {name: _angles(vectors[row]) for name, vectors in dipoles.items()}
            if spot := measurement.cold_spot(sky):
                directions["cold_spot"] = _angles(spot[1])
            yield LargeAngleTreatment(
                statistics,
                dict(zip(nulls, pvalues.tolist(), strict=True)),
                float(counted_pvalues(pvalues.min(), least, "low")),
                dipoles["asymmetry"][row] / values["asymmetry"],
                skies.footprint.sky_fraction,
                (*maps[row].notes, *notes),
                doubts=maps[row].doubts,
                null=nulls,
                directions=directions,
                spot_arcmin=spot[0] if spot else None,
                curves=curves,
                local_variance=measurement.local_variance(sky),
            )

    def _simulate(self) -> tuple[Table, Table, list[Modes]]:
        """The statistics of whole skies and of the null skies, and what filling got wrong in some."""
        measurement, skies, own = self.measurement, self.measurement.skies, self.own

        def batch(rows: slice) -> tuple[Table, Table, Modes]:
            whole, masked = skies.simulate(rows, self.seed)
            filled, wanted = skies.fill(masked), slice(max(0, self.realisations - rows.start))
            errors = whole[wanted] - filled[wanted]
            if own:
                masked = own(rows)
                filled = skies.fill(masked)
            return measurement.of_whole(whole), measurement.of_filled(filled, masked), errors

        batches = in_batches(batch, self.simulations, self.workers, "Null skies", BATCH)
        isotropic, null, errors = zip(*batches, strict=True)
        return joined(isotropic), joined(null), [each for each in errors if len(each)]

    def _realisations(self, filled: Modes, errors: list[Modes]) -> Table:
        tables = in_threads(lambda error: self.measurement.of_whole(filled + error), errors, self.workers)
        return joined(list(tables))

    def _correlations(self, observed: Array, null: Array) -> Iterator[Curve]:
        quantiles = np.quantile(null, LEVELS, axis=0)
        for row in observed:
            pvalues = [counted_pvalues(*pair, "low") for pair in zip(row, null.T, strict=True)]
            yield Curve(self.measurement.angles, row.astype(float), quantiles, np.array(pvalues))

    def _scan(self, observed: Array, null: Array, sign: int) -> Iterator[tuple[Curve, Array]]:
        """Each map's curve against lmax, and the least p-value that each null sky has along its own."""
        points, quantiles = np.array(self.measurement.choices.scan), np.quantile(null, LEVELS, axis=0)
        for row, (pvalues, least) in zip(observed, least_pvalues(sign * observed, sign * null), strict=True):
            yield Curve(points, row.astype(float), quantiles, pvalues), least


def _angles(vector: Array) -> Array:
    """Longitude and latitude in degrees."""
    x, y, z = vector
    return np.array([np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))])
