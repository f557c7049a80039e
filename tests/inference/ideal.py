"""Bandpowers with no scatter, from the full theory, with the covariance of Gaussian fields."""

from dataclasses import replace
from functools import cache

import numpy as np

import isw
from isw.spectra.results import TracerRecord

EDGES = (2, 4, 7, 11, 16, 23, 32, 44, 60, 80, 101)
LENSING_NOISE = 2e-7


def ideal_bandpowers(sources, noises, *, edges=EDGES, sky_fraction=0.4, spectra=None, **theory):
    """The tracers are named g0, g1, … and kappa. The temperature comes last."""
    lmax, count = edges[-1] - 1, len(sources)
    spectra = spectra or isw.joint_spectra(sources, lmax=lmax, **{"physics": "full"} | theory)
    signal = np.zeros((count + 1, count + 1, lmax + 1))
    signal[:-1, :-1], signal[-1, -1] = spectra.gg_matrix, spectra.tt[: lmax + 1]
    signal[-1, :-1] = signal[:-1, -1] = spectra.gt_matrix
    total = signal + np.diag([*noises, 0])[..., None]

    ell = np.arange(lmax + 1)
    bands = (2 * ell + 1.0) * (np.digitize(ell, edges) == np.arange(1, len(edges))[:, None])
    bands /= bands.sum(1, keepdims=True)
    a, b = (index[:-1] for index in np.triu_indices(count + 1))
    products = total[a[:, None], a] * total[b[:, None], b] + total[a[:, None], b] * total[b[:, None], a]
    covariance = np.einsum(
        "pql,il,jl->piqj", products / (2 * ell + 1) / sky_fraction, bands, bands, optimize=True
    )

    records = [
        TracerRecord(f"g{index}", "galaxies", source.nz, source.bias, source.magnification, noise=noise)
        if isinstance(source, isw.Galaxies)
        else TracerRecord("kappa", "lensing", noise=noise)
        for index, (source, noise) in enumerate(zip(sources, noises, strict=True))
    ]
    pairs, windows = np.repeat(np.column_stack([a, b]), len(bands), axis=0), np.tile(bands, (len(a), 1))
    is_auto = pairs[:, 0] == pairs[:, 1]
    return isw.Bandpowers(
        (*records, TracerRecord("T", "temperature")),
        pairs,
        windows @ ell,
        (signal[a, b] @ bands.T).ravel(),
        covariance.reshape(len(pairs), -1),
        windows,
        is_auto * np.append(noises, 0)[pairs[:, 0]],
        np.ones(len(pairs)),
        np.zeros(len(pairs), bool),
    )


@cache
def euclid_sources(bins=1, lensing=False):
    survey = isw.survey_preset("euclid")
    parts = survey.split(bins) if bins > 1 else [survey]
    sources = [isw.Galaxies(part.tracer.nz, bias=1.2 + 0.2 * index) for index, part in enumerate(parts)]
    return [*sources, *[isw.CmbLensing()] * lensing], [bins / 3.5e7] * bins + [LENSING_NOISE] * lensing


def euclid(bins=1, lensing=False, **options):
    return ideal_bandpowers(*euclid_sources(bins, lensing), **options)


def scattered(bandpowers, seed):
    normals = np.random.default_rng(seed).standard_normal(len(bandpowers.values))
    return replace(bandpowers, values=bandpowers.values + np.linalg.cholesky(bandpowers.covariance) @ normals)
