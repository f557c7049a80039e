"""The errors that `fit` should reach on a survey's bandpowers, from their Fisher matrix."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array
from isw.harmonics.modes import multiplicity
from isw.inference.likelihood import Likelihood
from isw.inference.parameters import canonical_names
from isw.mocks.survey import Survey
from isw.spectra.results import Bandpowers, TracerRecord
from isw.theory.spectra import Spectra, with_cmb

PARAMETERS = ("A", "Omega_m", "sigma8", "w0", "wa", "mu0", "Sigma0")
MOST_TRACERS = 12
_BAND_RATIO = 1.25
_UNMEASURED = 1e3


@dataclass(frozen=True)
class ExpectedError:
    """One parameter's Gaussian errors around its fiducial value. None means that the data do not limit it.

    Attributes
    ----------
    alone
        From all spectra, with the biases and shot noises marginalised and the other parameters fixed.
    together
        The same, with the other parameters of the forecast marginalised too.
    isw_only
        From the cross spectra with the temperature, with all else known.
    """

    fiducial: float
    alone: float | None
    together: float | None
    isw_only: float | None


def expected_errors(names: Sequence[str], bandpowers: Bandpowers, survey: Survey) -> dict[str, ExpectedError]:
    """`survey` gives the fiducial cosmology and the physics."""
    everything, crosses = (
        Likelihood(bands, cosmology=survey.cosmology, physics=survey.physics)
        for bands in (bandpowers, bandpowers.select(bandpowers.pairs[:, 1] == len(bandpowers.tracers) - 1))
    )
    chosen = list(canonical_names([names] if isinstance(names, str) else names, everything.fiducial).values())
    # Each is taken on its own, since σ8 follows the others unless it is a parameter itself.
    alone = [_errors(everything.fisher([name]))[0] for name in chosen]
    isw_only = [_errors(crosses.fisher([name]))[0] if name in crosses.fiducial else None for name in chosen]
    errors = zip(chosen, alone, _errors(everything.fisher(chosen)), isw_only, strict=True)
    return {name: ExpectedError(everything.fiducial[name], *each) for name, *each in errors}


def expected_bandpowers(
    surveys: Sequence[Survey], spectra: Spectra, noise: Array, lmin: int, patterns: Array, areas: Array
) -> Bandpowers:
    """The theory's own bandpowers with their Gaussian covariance, from l = `lmin` to the end of `noise`.

    Tracers beyond the surveys are CMB lensing. Each row of `patterns` says which of them see one of `areas`.
    """
    count, lmax = spectra.tracers, noise.shape[1] - 1
    if count > MOST_TRACERS:
        raise InputError(f"errors on parameters are forecast for up to {MOST_TRACERS} tracers, not {count}")
    signal = with_cmb(np.moveaxis(spectra.gg_matrix, -1, 0), spectra.gt_matrix.T, spectra.tt)
    total = signal + np.eye(count + 1) * np.pad(noise, ((0, 1), (0, 0))).T[:, None]
    seen = np.column_stack([patterns, np.ones(len(patterns), bool)])
    pairs = np.array(list(itertools.combinations_with_replacement(range(count + 1), 2))[:-1])
    pairs = pairs[seen[:, pairs].all(axis=-1).any(axis=0)]
    covered = seen[:, pairs].all(axis=-1)
    overlap = (covered.T * areas) @ covered / np.outer(areas @ covered, areas @ covered)

    edges = [lmin]
    while edges[-1] <= lmax:
        edges.append(min(math.ceil(edges[-1] * _BAND_RATIO), lmax + 1))
    ell, modes = np.arange(lmax + 1), multiplicity(lmax)
    windows = np.array(
        [modes * (ell >= low) * (ell < high) for low, high in itertools.pairwise(edges)], float
    )
    windows /= windows.sum(axis=1, keepdims=True)
    a, b = pairs.T
    bands = len(windows)
    covariance = np.zeros((len(pairs), bands, len(pairs), bands))
    for band, window in enumerate(windows):
        cl = total[window > 0]
        products = cl[:, a[:, None], a] * cl[:, b[:, None], b] + cl[:, a[:, None], b] * cl[:, b[:, None], a]
        covariance[:, band, :, band] = overlap * np.tensordot((window**2 / modes)[window > 0], products, 1)

    records = [_record(survey, number) for number, survey in enumerate(surveys, 1)]
    records += [TracerRecord("lensing", "lensing")] * (count - len(surveys)) + [
        TracerRecord("T", "temperature")
    ]
    return Bandpowers(
        tracers=tuple(records),
        pairs=np.repeat(pairs, bands, axis=0),
        ell=np.tile(windows @ ell, len(pairs)),
        values=(windows @ signal[:, a, b]).T.ravel(),
        covariance=covariance.reshape(len(pairs) * bands, -1),
        windows=np.tile(windows, (len(pairs), 1)),
        noise=(windows @ (total - signal)[:, a, b]).T.ravel(),
        noise_shape=np.repeat(a == b, bands).astype(float),
        excess=np.concatenate([_has_excess(surveys, i, j, np.array(edges[:-1])) for i, j in pairs]),
    )


def _record(survey: Survey, number: int) -> TracerRecord:
    tracer = survey.tracer
    return TracerRecord(
        str(number),
        "galaxies",
        nz=tracer.nz,
        bias=tracer.bias,  # type: ignore[arg-type]
        magnification=tracer.magnification,  # type: ignore[arg-type]
        rsd=tracer.rsd,
        noise=survey.shot_noise,
    )


def _has_excess(surveys: Sequence[Survey], first: int, second: int, starts: Array) -> Array:
    faults = surveys[first].faults if first == second < len(surveys) else None
    return starts <= (faults.excess_lmax if faults and faults.excess_power else 0)


def _errors(fisher: Array) -> list[float | None]:
    """A wide prior keeps a degenerate matrix invertible, and an error that only it limits is None."""
    errors = np.sqrt(np.abs(np.diag(np.linalg.inv(fisher + np.eye(len(fisher)) / _UNMEASURED**2))))
    return [float(error) if error < _UNMEASURED / 10 else None for error in errors]
