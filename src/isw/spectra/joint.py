"""Masked spectra of several fields in narrow bands, with their windows and their joint covariance.

A band of two fields is xᵀ E x', where x = F s are a field's masked harmonics and E picks the band's modes.
Its window and its Gaussian covariance are traces of products of E, F and the spectra. They are summed over
the band's own modes at low l, which is exact, and over a few random combinations of them at high l.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from isw._base import progress
from isw._base.streams import stream
from isw._base.types import Array, Modes, Spectrum
from isw._base.workers import in_threads, slices
from isw.harmonics.masked.coupling import coupling_matrix
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import (
    cross_power,
    lmax_of,
    mode_count,
    multiplicity,
    per_mode,
    sum_per_multipole,
    with_length,
    with_lmax,
)
from isw.spectra.binnings import membership

DAMPED_LMAX, DAMPED_REACH = 12, 128
"""The multipoles whose leakage is taken out, and how far up it is followed."""
FIRST_REACH = 128
"""Bands up to half this multipole are followed through skies that end here; higher ones double it."""
PROBED_MODES = 4000
"""Modes times probes in a band, on half the sky. It gives each error to about 1%."""
FEWEST_PROBES = 4
VALUES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Filter:
    """F = (1 − V J) G̃: a footprint, and inverse-variance weights for the lowest modes, which J picks.

    Those modes are the strongest, by far on a contaminated map, and a mask spreads them over every band.
    Taking out their Wiener estimate keeps most of the S/N that full C⁻¹ weights would.
    """

    footprint: Footprint
    modes: Array
    gain: Modes

    @classmethod
    def of(cls, footprint: Footprint, power: Spectrum, lmax: int, workers: int) -> "Filter":
        top = min(DAMPED_LMAX, lmax - 1)
        excess = per_mode((power[: top + 1] / power[top + 1] - 1) * (np.arange(top + 1) >= 2))
        modes = np.flatnonzero(excess > 0.5)
        unit = np.eye(mode_count(top))[modes]
        gain = np.zeros((0, 4))
        if len(modes):
            rows = footprint.apply(unit, lmax_out=min(lmax, DAMPED_REACH), workers=workers)
            gain = cho_solve(cho_factor(rows[:, modes] + np.diag(1 / excess[modes])), rows)
        return cls(footprint, modes, gain.astype(np.float32))

    def damped(self, masked: Modes) -> Modes:
        """(1 − V J) on a stack of masked harmonics, in place."""
        gain = self.gain[:, : masked.shape[1]]
        masked[:, : gain.shape[1]] -= masked[:, self.modes] @ gain
        return masked

    def transposed(self, probes: Modes, lmax: int) -> Modes:
        """Fᵀ on a stack."""
        shared = min(probes.shape[1], self.gain.shape[1])
        probes = with_lmax(probes, max(lmax_of(probes), DAMPED_LMAX)).copy()
        probes[:, self.modes] -= probes[:, :shared] @ self.gain[:, :shared].T
        return self.footprint.apply(probes, lmax_out=lmax)


class JointSpectra(NamedTuple):
    """Sums over the modes of each band, for each pair of fields.

    `windows` apply to the spectra that the maps show, and `white` is the response to white pixel noise.
    """

    values: Array
    """Of shape (maps, pairs, bands)."""
    windows: Array
    white: Array
    covariance: Array
    """Of shape (pairs, bands, pairs, bands)."""


def measure_jointly(
    footprints: Sequence[Footprint],
    data: Sequence[Modes],
    power: Array,
    pairs: Array,
    edges: Array,
    workers: int,
) -> JointSpectra:
    """`data` are stacks of the fields' A M̃ y. `power`, of shape (n, n, L), is all that their maps show."""
    lmax, reach, count = int(edges[-1]) - 1, power.shape[-1] - 1, len(edges) - 1
    first, second = pairs.T
    # In these units single precision has the range for every field.
    unit = np.sqrt(np.einsum("iil->il", power)[:, 2:].mean(1))
    power = power / np.outer(unit, unit)[..., None]
    sums = membership(edges) * multiplicity(lmax)
    filters = [Filter.of(each, power[i, i], lmax, workers) for i, each in enumerate(footprints)]
    filtered = [each.damped(with_lmax(modes, lmax).copy()) for each, modes in zip(filters, data, strict=True)]
    spectra = np.broadcast_arrays(*(cross_power(filtered[a], filtered[b]) for a, b in pairs))
    values = np.vecdot(np.stack(spectra, axis=1)[:, :, None], sums)

    windows, plain = np.zeros((2, len(pairs), count, reach + 1))
    covariance = np.zeros((len(pairs), count, len(pairs), count))
    jobs = _jobs(edges, len(filters), reach, min(each.sky_fraction for each in footprints))
    traces = in_threads(lambda job: _traces(filters, power, pairs, edges, job), jobs, workers)
    with progress.task("Bandpower covariance", len(jobs)) as advance:
        for job, (response, unfiltered, products) in zip(jobs, traces, strict=True):
            windows[:, job.band, : job.reach + 1] += response
            plain[:, job.band, : job.reach + 1] += unfiltered
            covariance[:, job.band, :, job.band : job.band + products.shape[-1]] += products
            advance(1)

    # The plain masks' windows are known exactly, which takes most of the probes' noise out of ours.
    exact = np.array(
        [coupling_matrix(footprints[a].mask_power(footprints[b]), lmax, reach, sums) for a, b in pairs]
    )
    kept = windows.sum(-1) / plain.sum(-1)
    windows += kept[..., None] * (exact - plain)
    overlaps = np.array([footprints[a].overlap(footprints[b]) for a, b in pairs])

    covariance += covariance.transpose(2, 3, 0, 1).copy()
    covariance[:, range(count), :, range(count)] /= 2
    scale = unit[first] * unit[second]
    covariance *= np.outer(scale, scale)[:, None, :, None]
    return JointSpectra(values, windows, kept * np.outer(overlaps, sums.sum(1)), covariance)


class _Job(NamedTuple):
    """Some of a band's `total` probes, followed through skies up to `reach`."""

    band: int
    probes: slice
    total: int
    reach: int


def _jobs(edges: Array, fields: int, reach: int, sky_fraction: float) -> list[_Job]:
    jobs = []
    for band, modes in enumerate(np.diff(edges**2)):
        wanted = math.ceil(PROBED_MODES / math.sqrt(2 * sky_fraction) / modes)
        count = int(min(modes, max(FEWEST_PROBES, wanted)))
        doublings = max(0, math.ceil(math.log2(2 * (edges[band + 1] - 1) / FIRST_REACH)))
        own = min(reach, FIRST_REACH * 2**doublings)
        size = max(1, VALUES_AT_ONCE // (fields**2 * mode_count(own)))
        jobs += [_Job(band, probes, count, own) for probes in slices(count, size)]
    return jobs


def _probes(edges: Array, job: _Job) -> Modes:
    """Rows z with Σ z zᵀ = E on average: each mode of the band is in one of them, with a random sign."""
    start, stop = edges[job.band : job.band + 2] ** 2
    generator = stream(0, start, stop)
    owner, signs = generator.permutation(stop - start) % job.total, generator.choice([-1, 1], stop - start)
    probes = np.zeros((job.probes.stop - job.probes.start, stop), np.float32)
    probes[:, start:] = signs * (owner == np.arange(job.total)[job.probes, None])
    return probes


def _traces(
    filters: Sequence[Filter], power: Array, pairs: Array, edges: Array, job: _Job
) -> tuple[Array, Array, Array]:
    """These probes' share of a band's windows, the plain masks', and its covariance with later bands."""
    probes, lmax = _probes(edges, job), min(int(edges[-1]) - 1, job.reach)
    on_sky = [each.transposed(probes, job.reach) for each in filters]
    plain = [each.footprint.operator(job.reach).apply(probes) for each in filters]
    windows = [
        np.array([sum_per_multipole(np.einsum("km,km->m", rows[a], rows[b]).astype(float)) for a, b in pairs])
        for rows in (on_sky, plain)
    ]

    # P z, where P = F' C Fᵀ is the covariance of two fields' filtered harmonics.
    count = len(filters)
    images = np.empty((count, count, len(probes), mode_count(lmax)), np.float32)
    for a, c in np.ndindex(count, count):
        skies = on_sky[a] * per_mode(with_length(power[a, c], job.reach + 1).astype(np.float32))
        images[a, c] = filters[c].damped(filters[c].footprint.apply(skies, lmax_out=lmax))

    (a, b), (c, d) = pairs.T[:, :, None], pairs.T[:, None]
    ends = edges[job.band :][edges[job.band :] <= lmax + 1] ** 2
    products = []
    for start, stop in itertools.pairwise(ends):
        rows = images[..., start:stop].reshape(count**2, -1).astype(float)
        trace = (rows @ rows.T).reshape(4 * [count])
        products.append(trace[a, c, b, d] + trace[a, d, b, c])
    return windows[0], windows[1], np.stack(products, axis=-1)
