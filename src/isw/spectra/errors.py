"""The covariance of bandpowers, from `spectra`: those of the first map, the second and the two together."""

import numpy as np

from isw._base import progress
from isw._base.streams import stream
from isw._base.types import Array, Modes, Spectrum
from isw._base.workers import in_threads, slices
from isw.harmonics.masked.coupling import coupling_matrix
from isw.harmonics.masked.operator import MaskedOperator
from isw.harmonics.modes import (
    cross_power,
    lmax_of,
    mode_count,
    multiplicity,
    per_mode,
    with_length,
    with_lmax,
)
from isw.harmonics.transforms import analyse, nside_of
from isw.spectra.weighted_maps import WeightedMaps, without_dipoles

MODES_AT_ONCE = 2**19


def smoothed(spectra: Array) -> Array:
    """Running means over l ± √l / 2 from l = 2, since the square of a noisy spectrum is biased high."""
    ell = np.arange(spectra.shape[-1])
    reach = (np.sqrt(ell) / 2).astype(int)
    start, stop = np.clip([ell - reach, ell + reach + 1], 2, len(ell))

    def sums(values: Array) -> Array:
        # Summed from the top, so that a falling spectrum keeps its digits.
        above = with_length(np.cumsum(values[..., ::-1], axis=-1)[..., ::-1], len(ell) + 1)
        return above[..., start] - above[..., stop]

    modes = multiplicity(len(ell) - 1)
    return sums(spectra * modes) / sums(modes).clip(1)


def common_power(first: WeightedMaps, second: WeightedMaps, workers: int) -> Spectrum:
    """The spectrum of the product of the two maps' weights."""
    product, lmax = first.times(second), lmax_of(first.data)
    known = first.sky.nside == nside_of(product) and np.array_equal(product, first.weights)
    modes = with_lmax(first.mask.modes, lmax) if known else analyse(product, lmax, workers)
    return cross_power(modes, modes)


def gaussian_covariance(common: Spectrum, spectra: Array, binning: Array) -> Array:
    """Eq 9 of Dupé et al. (2011), with f_sky spread over neighbouring multipoles as the masks spread it.

    That is Eq 9 itself for wide bins. For narrow ones, Eq 9 alone understates the errors.
    """
    lmax = binning.shape[1] - 1
    rows = binning * np.sqrt(spectra[0] * spectra[1] + spectra[2] ** 2)
    return coupling_matrix(common, lmax, lmax, rows) / multiplicity(lmax) @ rows.T


def simulated_covariance(
    first: WeightedMaps,
    second: WeightedMaps,
    spectra: Array,
    binning: Array,
    count: int,
    seed: int,
    workers: int,
) -> Array:
    """From Gaussian skies through both masks."""
    lmax, sides = lmax_of(first.data), [first] if first is second else [first, second]
    operators = {id(side.mask): MaskedOperator(side.mask.modes, lmax) for side in sides}
    deviations = np.sqrt(spectra[:2].clip(0))
    correlation = per_mode(np.clip(spectra[2] / deviations.prod(0).clip(1e-300), -1, 1))

    def bandpowers(rows: slice) -> Array:
        shape = len(sides), mode_count(lmax)
        skies = np.stack(
            [stream(seed, sky).standard_normal(shape) for sky in range(rows.start, rows.stop)], 1
        )
        skies[1:] = correlation * skies[0] + np.sqrt(1 - correlation**2) * skies[1:]
        masked: list[Modes] = [
            without_dipoles(operators[id(side.mask)].apply(sky * per_mode(deviation)), side.mask)
            for side, sky, deviation in zip(sides, skies, deviations, strict=False)
        ]
        return np.vecdot(cross_power(masked[0], masked[-1])[:, None], binning)

    values = []
    with progress.task("Simulated spectra", count) as advance:
        for batch in in_threads(
            bandpowers, slices(count, max(1, MODES_AT_ONCE // mode_count(lmax))), workers
        ):
            values.append(batch)
            advance(len(batch))
    return np.atleast_2d(np.cov(np.concatenate(values).T))
