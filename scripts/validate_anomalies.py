"""How often each large-angle p-value falls to 5%, on masked skies with and without an anomaly.

Usage: python scripts/validate_anomalies.py DATA_FOLDER

healpy draws the maps, so they share no code with the null skies. It takes about two minutes on one core.
"""

import dataclasses
import sys
from pathlib import Path

import healpy as hp
import numpy as np
from scipy import stats

import isw

NSIDE, LMAX, FWHM_ARCMIN = 64, 256, 60
AXIS, SPOT = hp.ang2vec(220, -20, lonlat=True), hp.ang2vec(100, 55, lonlat=True)
MODULATION, SPOT_MICROKELVIN, SPOT_DEGREES = 0.1, -250, 4
INJECTED = 100


def pvalues(found):
    table = {name: np.array([each.pvalues[name] for each in found]) for name in found[0].pvalues}
    return table | {"joint": np.array([each.joint_pvalue for each in found])}


def isotropic_maps(count):
    """Averages over pixels of a finer map."""
    cl = isw.cmb_spectrum(lmax=LMAX)
    maps = (hp.synfast(cl, 2 * NSIDE, LMAX, fwhm=np.radians(FWHM_ARCMIN / 60)) for _ in range(count))
    return np.array([hp.ud_grade(each, NSIDE) for each in maps], np.float32)


def with_anomalies(maps):
    """By the names of the statistics that should find it, the maps with each anomaly."""
    directions, ell = np.array(hp.pix2vec(NSIDE, np.arange(maps.shape[1]))), np.arange(LMAX + 1)

    def rescaled(factor):
        low = [hp.map2alm(each, 32, iter=0) for each in maps]
        return maps + [hp.alm2map(hp.almxfl(each, factor[:33] - 1), NSIDE) for each in low]

    planar = (directions[0] + 1j * directions[1]) ** np.array([[2], [3]])
    north = hp.Rotator(coord="GE")(directions)[2] > 0
    spot = SPOT_MICROKELVIN * np.exp((SPOT @ directions - 1) / np.radians(SPOT_DEGREES) ** 2)
    return {
        ("modulation", "modulation_scan", "asymmetry"): maps * (1 + MODULATION * AXIS @ directions),
        ("cold_spot",): maps + spot,
        ("northern_variance",): maps - north * (maps - rescaled(np.where(ell < 20, 0.65, 1))),
        ("parity", "parity_scan", "antipodal"): rescaled(np.where(ell > 27, 1, np.where(ell % 2, 1.15, 0.8))),
        ("mean_area",): rescaled(np.where(ell < 4, 0.3, 1)) + 40 * planar.real.sum(axis=0),
    }


def masked_skies(mask):
    maps = isotropic_maps(2000)
    injected = with_anomalies(maps[:INJECTED])
    stack = isw.SkyMap(np.vstack([maps, *injected.values()]), unit="uK", fwhm_arcmin=FWHM_ARCMIN)
    results = isw.large_angle_anomalies(stack, mask, simulations=10_000, realisations=32, check=False, rng=1)
    found = [result.treatments["map"] for result in results]

    null = pvalues(found[: len(maps)])
    print(f"{len(maps)} isotropic maps: rate at 5%, and Kolmogorov-Smirnov p")
    for name, values in null.items():
        print(f"{name:18} {np.mean(values <= 0.05):6.1%} {stats.kstest(values, 'uniform').pvalue:6.2f}")
    print(f"Any statistic: {np.mean(np.min(list(null.values())[:-1], axis=0) <= 0.05):.0%}")

    print(f"\n{INJECTED} maps with each anomaly: rate at 5%")
    groups = [found[start : start + INJECTED] for start in range(len(maps), len(found), INJECTED)]
    for names, group in zip(injected, groups, strict=True):
        print(", ".join(f"{name} {np.mean(pvalues(group)[name] <= 0.05):.0%}" for name in names))
    dipoles = [
        hp.ang2vec(*each.directions["modulation"], lonlat=True) * each.observed["modulation"]
        for each in groups[0]
    ]
    along = np.array(dipoles) @ AXIS
    print(f"Modulation along its axis: {along.mean():.4f} ± {stats.sem(along):.4f}")
    cosines = [hp.ang2vec(*each.directions["cold_spot"], lonlat=True) @ SPOT for each in groups[1]]
    print(f"Cold spot found within 3°: {np.mean(np.array(cosines) > np.cos(np.radians(3))):.0%}")


def subtracted_skies(count=800):
    """Each sky's own field is taken out by hand, so that one stack shares its null skies."""
    simulator = isw.Simulator("euclid", 16)

    def field_of(sky, **options):
        known = {"galaxies_mask": sky.galaxies_mask, "shot_noise": sky.shot_noise, "check": False}
        return isw.reconstruct_isw(sky.galaxies, sky.spectra, rng=0, **known, **options)

    maps = np.array([sky.cmb - field_of(sky, draws=1).map for sky in map(simulator.draw, range(count))])
    field = field_of(simulator.draw(0))
    errors = dataclasses.replace(field, modes=0 * field.modes, draws=field.draws - field.modes)
    options = {"cl": simulator.spectra.tt, "realisations": 16, "check": False, "rng": 1}
    results = isw.large_angle_anomalies(maps, simulator.cmb_mask, subtract=errors, **options)
    unreduced, reduced = (
        pvalues([each.treatments[name] for each in results]) for name in results[0].treatments
    )
    share = field.traced[2] / simulator.spectra.tt[2]
    print(f"\n{count} maps less their ISW field, {share:.0%} of C_2: rate with the reduced null, and without")
    for name in reduced:
        print(f"{name:18} {np.mean(reduced[name] <= 0.05):6.1%} {np.mean(unreduced[name] <= 0.05):6.1%}")


np.random.seed(1)
masked_skies(Path(sys.argv[1]) / "masks/planck_common_128.fits")
subtracted_skies()
