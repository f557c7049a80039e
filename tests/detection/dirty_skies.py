"""Contaminated surveys that owe nothing to isw's theory or simulator: CAMB's spectra, drawn with healpy."""

import json
from functools import cache
from pathlib import Path

import healpy as hp
import numpy as np

import isw

REFERENCE = json.loads((Path(__file__).parents[1] / "theory" / "camb_spectra.json").read_text("utf-8"))
DENSITIES = {"euclid": 3.5e7, "photo-z bin": 7e6, "2mpz": 7e4}
"""Per steradian. The quasars have 2.5e5."""


def description(name):
    """The sample's n(z), b(z) and slope of the number counts."""
    sample = (
        REFERENCE["samples"]["euclid"] | {"bias": (2.5, 0)}
        if name == "sparse"
        else REFERENCE["samples"][name]
    )
    z, (shape, *numbers) = np.linspace(0, sample["top"], 401), sample["nz"]
    if shape == "smail":
        nz = z ** numbers[0] * np.exp(-((z / numbers[1]) ** numbers[2]))
    else:
        nz = np.exp(-0.5 * ((z - numbers[0]) / numbers[1]) ** 2)
    return (z, nz), (z, sample["bias"][0] + sample["bias"][1] * z**2), sample["magnification"]


@cache
def spectra(name, lmax):
    """gg and gt, interpolated in the logarithm and continued as power laws."""
    if name == "sparse":
        return tuple(each * 2.5**power for each, power in zip(spectra("euclid", lmax), (2, 1), strict=True))
    ell, known = np.log(np.arange(2, lmax + 1)), np.log(REFERENCE["ell"])

    def continued(values):
        logs = np.log(np.abs(values))
        beyond = np.maximum(ell - known[-1], 0) * min((logs[-1] - logs[-2]) / (known[-1] - known[-2]), 0)
        return np.r_[0, 0, np.exp(np.interp(ell, known, logs) + beyond)]

    return tuple(continued(REFERENCE["planck18"][name][key]) for key in ("gg", "gt"))


def gaussian_map(cl, nside, rng):
    return pixel_means(gaussian_alm(cl, rng), nside)


def gaussian_alm(cl, rng):
    ell, order = hp.Alm.getlm(len(cl) - 1)
    real, imaginary = rng.standard_normal((2, ell.size))
    return np.sqrt(cl[ell]) * np.where(order, (real + 1j * imaginary) / np.sqrt(2), real)


def pixel_means(alm, nside):
    return hp.ud_grade(hp.alm2map(alm, 4 * nside if nside < 64 else 2 * nside), nside)


def draw(name, nside, rng):
    """The overdensity, and the part of the CMB that goes with it."""
    gg, gt = spectra(name, 6 * nside if nside < 64 else 4 * nside)
    alm = gaussian_alm(gg, rng)
    return pixel_means(alm, nside), pixel_means(hp.almxfl(alm, gt / gg.clip(1e-300)), nside)


@cache
def unrelated_cmb(name, nside, count):
    """Skies that lack only what `draw` gives."""
    gg, gt = spectra(name, 4 * nside)
    rest, rng = isw.cmb_spectrum(lmax=4 * nside) - gt**2 / gg.clip(1e-300), np.random.default_rng(99)
    return np.array([gaussian_map(rest, nside, rng) for _ in range(count)])


def counted(name, density, rng):
    """Poisson counts, for a `density` with a mean of about 1."""
    return rng.poisson(DENSITIES.get(name, 2.5e5) * 4 * np.pi / density.size * density.clip(0))


def excess(name, nside, factor, rng, lmin=2, lmax=19):
    """A field with `factor` − 1 times the sample's power over these multipoles."""
    ell = np.arange(lmax + 1)
    return gaussian_map((factor - 1) * spectra(name, lmax)[0] * (ell >= lmin), nside, rng)


def latitude(nside, frame="G"):
    """In degrees, at each Galactic pixel."""
    directions = hp.Rotator(coord=["G", frame])(hp.pix2vec(nside, np.arange(12 * nside**2)))
    return np.degrees(np.arcsin(np.clip(directions[2], -1, 1)))


def scores(tracer, isw_map, rest, cmb_mask, test="exact", **options):
    """The mean λ on this galaxy sky, its error, and for each of the `rest` its coverage and null z."""
    skies = np.vstack([rest, -rest[:1] + isw_map, rest + isw_map])
    results = isw.detect(skies, tracer, cmb_mask=cmb_mask, **{"simulations": 0, "rng": 1} | options)
    outcomes, count = [getattr(each, test) for each in results], len(rest)
    return {
        # A sky and its negative cancel.
        "mean": (outcomes[count].value + outcomes[count + 1].value) / 2,
        "error": outcomes[0].error,
        "covered": np.mean([abs(each.value - 1) < each.total_error for each in outcomes[count + 1 :]]),
        "null": np.mean([each.z**2 for each in outcomes[:count]]),
        "bias": results[0].bias or np.nan,
        "flagged": bool(results[0].tracers[0].excess),
    }
