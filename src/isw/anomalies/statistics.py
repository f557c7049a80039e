"""Every large-angle statistic of a masked map, set against isotropic skies that went the same way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isw._base.errors import InputError
from isw._base.progress import task
from isw._base.types import Array, Modes, Spectrum
from isw._base.workers import in_threads, slices
from isw.anomalies import formulae
from isw.anomalies.alignment import octopole_planarity
from isw.anomalies.comparison import Statistic, calibrated_pvalues, compare
from isw.anomalies.filled_skies import FilledSkies
from isw.anomalies.over_posteriors import Measured, measure
from isw.anomalies.results import LargeAngleTreatment
from isw.harmonics.masked.footprint import LOW_MODES
from isw.harmonics.modes import cross_power, per_mode
from isw.multipoles.posterior import Posterior

BATCH = 128
OWN_STATISTICS = (
    "correlation",
    "parity",
    "variance",
    "planarity",
    "asymmetry",
    "cut_correlation",
    "cut_variance",
)
DIPOLE_MODES = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])
"""The rows are x, y and z, in the real modes of l = 1."""

Table = dict[str, Measured]


@dataclass(frozen=True, eq=False)
class LargeAngleTests:
    """`cl` is the isotropic skies' spectrum, and `window` the map's beam and pixel window, up to lmax."""

    skies: FilledSkies
    cl: Spectrum
    window: Spectrum
    extra: Mapping[str, Statistic]
    pole: Array

    def __post_init__(self) -> None:
        if taken := [name for name in self.extra if name in OWN_STATISTICS]:
            raise InputError(f"statistics has the name {taken[0]!r}, which is a built-in one; use another")

    def run(
        self,
        masked: Modes,
        *,
        simulations: int,
        realisations: int,
        seed: int,
        notes: Sequence[str],
        workers: int,
    ) -> Iterator[LargeAngleTreatment]:
        """One treatment for each row of masked harmonics."""
        isotropic, null, errors = self._simulate(simulations, realisations, seed, workers)
        filled = self.skies.fill(masked)
        observed = self._measure(filled, masked)
        self._fit_asymmetry(observed, null)
        axes = observed["asymmetry"].values
        isotropic, null, observed = map(_amplitudes, (isotropic, null, observed))
        tails = {name: each.tail for name, each in null.items()}
        null_values = {name: each.values for name, each in null.items()}
        for index, (sky, axis) in enumerate(zip(filled, axes, strict=True)):
            at_mean = {name: each.values[index] for name, each in observed.items()}
            drawn = _amplitudes(self._realisations(sky, errors, workers))
            statistics = {
                # What is measured on the observed sky alone has no uncertainty, and no full-sky value.
                name: compare(
                    label,
                    tail,
                    at_mean[name],
                    drawn[name].values if name in drawn else at_mean[name][None],
                    isotropic[name].values if name in isotropic else values,
                )
                for name, (label, tail, values) in null.items()
            }
            yield LargeAngleTreatment(
                statistics,
                *calibrated_pvalues(at_mean, null_values, tails),
                axis / np.linalg.norm(axis),
                self.skies.footprint.sky_fraction,
                tuple(notes),
            )

    def _simulate(self, count: int, kept: int, seed: int, workers: int) -> tuple[Table, Table, list[Modes]]:
        """The statistics of whole skies and of filled ones, and the first `kept` errors of the filling."""

        def batch(rows: slice) -> tuple[Table, Table, Modes]:
            whole, masked = self.skies.simulate(rows, seed)
            filled, wanted = self.skies.fill(masked), slice(max(0, kept - rows.start))
            return self._measure(whole), self._measure(filled, masked), whole[wanted] - filled[wanted]

        batches = []
        with task("Isotropic skies", count) as advance:
            for found in in_threads(batch, slices(count, BATCH), workers):
                batches.append(found)
                advance(len(found[0]["parity"].values))
        isotropic, null, errors = zip(*batches, strict=True)
        return _joined(isotropic), _joined(null), [each for each in errors if len(each)]

    def _realisations(self, filled: Modes, errors: list[Modes], workers: int) -> Table:
        return _joined(list(in_threads(lambda error: self._measure(filled + error), errors, workers)))

    def _measure(self, seen: Modes, masked: Modes | None = None) -> Table:
        """On modes with the map's window. The asymmetry is left as a vector."""
        modes, lmax, footprint = seen * self._sharpening, self.skies.lmax, self.skies.footprint
        spectra = cross_power(modes, modes)
        dipole = formulae.local_variance_dipole(modes) / formulae.mean_local_variance(self.cl)
        found = {
            "correlation": Measured("S1/2 (µK⁴)", "low", formulae.large_angle_correlation(spectra)),
            "parity": Measured(f"R{min(lmax, formulae.PARITY_LMAX)}", "low", formulae.point_parity(spectra)),
            "variance": Measured("σ² (µK²)", "low", formulae.smoothed_variance(spectra)),
            "planarity": Measured("t", "high", octopole_planarity(modes[:, 9:16], workers=1)),
            "asymmetry": Measured("A_LV", "high", dipole),
        }
        if masked is not None and not footprint.full:
            pseudo = cross_power(masked, masked) / self.window**2
            correlation = formulae.large_angle_correlation(pseudo, self._mask_spectrum)
            found["cut_correlation"] = Measured("Cut-sky S1/2 (µK⁴)", "low", correlation)
            found["cut_variance"] = Measured(
                "Cut-sky σ² (µK²)", "low", formulae.cut_sky_variance(modes, footprint)
            )
        rows = modes[:, LOW_MODES : None if self.extra else 16].astype(float)
        layout = Posterior(np.zeros(12), np.eye(12), ells=(2, 3), cl=self.cl)
        return found | measure(rows, layout, self.extra, self.pole, 1)

    def _fit_asymmetry(self, observed: Table, null: Table) -> None:
        """Take out the dipole that the gaps cause, and fit the rest to the observed sky alone."""
        footprint = self.skies.footprint
        if footprint.full:
            return
        coupling = footprint.operator(1).apply(np.eye(LOW_MODES))[1:, 1:]
        inverse = np.linalg.inv(DIPOLE_MODES @ coupling @ DIPOLE_MODES.T)
        from_gaps = null["asymmetry"].values.mean(axis=0)
        for table in (observed, null):
            dipoles = table["asymmetry"].values
            dipoles[:] = (dipoles - from_gaps) @ inverse

    @cached_property
    def _sharpening(self) -> Modes:
        return per_mode(1 / self.window).astype(np.float32)

    @cached_property
    def _mask_spectrum(self) -> Spectrum:
        return cross_power(*2 * [self.skies.footprint.operator(self.skies.lmax).mask_modes])


def _joined(tables: Sequence[Table]) -> Table:
    return {
        name: first._replace(values=np.concatenate([table[name].values for table in tables]))
        for name, first in tables[0].items()
    }


def _amplitudes(table: Table) -> Table:
    dipoles = table["asymmetry"]
    return table | {"asymmetry": dipoles._replace(values=np.linalg.norm(dipoles.values, axis=1))}
