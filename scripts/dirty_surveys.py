"""Print the table of docs/validation/surveys.md: python scripts/dirty_surveys.py DATA [SKIES [CASE...]].

DATA is the folder of real maps. Each galaxy sky meets 24 CMB skies, taken in turn from a pool of 960.
"""

import runpy
import sys
from pathlib import Path

import healpy as hp
import numpy as np

import isw

SKIES = runpy.run_path(str(Path(__file__).resolve().parents[1] / "tests" / "detection" / "dirty_skies.py"))
latitude, excess = SKIES["latitude"], SKIES["excess"]
DATA, COUNT = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 40
COMMON, EXTINCTION, DUST = (
    isw.read_map(DATA / name).values
    for name in ("masks/planck_common_128.fits", "masks/extinction_64.fits", "foregrounds/ebv_64.fits")
)
FIXED = np.random.default_rng(7)
DISC = hp.ang2vec(0.6, 1.0) @ np.array(hp.pix2vec(64, np.arange(DUST.size))) > np.cos(np.radians(3))
HOLES = FIXED.random(12 * 256**2) < 0.07 * np.exp(-(abs(latitude(256)) - 15).clip(0) / 20)
HOLED = hp.ud_grade(EXTINCTION, 256) * ~HOLES
COVERED = hp.ud_grade(~HOLES * 1.0, 64)
TILES = hp.ud_grade(FIXED.normal(1, 0.015, 12 * 4**2), 64)

# Each gives the sample, and a function of the random generator that multiplies its density.
CASES = {
    "clean": ("euclid", lambda rng: 1),
    "3 times the power below l = 20": ("euclid", lambda rng: 1 + excess("euclid", 64, 3, rng)),
    "10 times": ("euclid", lambda rng: 1 + excess("euclid", 64, 10, rng)),
    "times exp(−0.4 E(B−V))": ("euclid", lambda rng: np.exp(-0.4 * DUST)),
    "zero in a disc of radius 3°": ("euclid", lambda rng: ~DISC),
    "star holes in a finer mask": ("euclid", lambda rng: COVERED),
    "b = 2.5 with an ecliptic trend": ("sparse", lambda rng: 1 - 7.4e-4 * abs(latitude(64, "E"))),
    "clean quasars": ("quasars", lambda rng: 1),
    "quasars with an ecliptic trend": ("quasars", lambda rng: 1 - 7.4e-4 * abs(latitude(64, "E"))),
    "magnified quasars": ("magnified quasars", lambda rng: 1),
    "one photo-z bin at z = 0.9": ("photo-z bin", lambda rng: 1),
    "2MPZ-like": ("2mpz", lambda rng: 1),
    "quasars at z = 3.2": ("far quasars", lambda rng: 1),
    "quasar overdensity at nside 16": ("quasars", lambda rng: 1),
    "stripes of 1% in declination": ("euclid", lambda rng: 1 + 0.01 * np.sign(np.sin(latitude(64, "C") / 3))),
    "tiles of 15° calibrated to 1.5%": ("euclid", lambda rng: TILES),
    "5 times the power at l = 25 to 45": ("euclid", lambda rng: 1 + excess("euclid", 64, 5, rng, 25, 45)),
}


def row(case):
    name, fault = CASES[case]
    nside = 16 if "nside 16" in case else 64
    nz, bias, slope = SKIES["description"](name)
    # The bias is fitted. Where it rises with redshift, its shape and the slope of the counts are given.
    told = {"bias": bias, "fit_bias": True, "magnification": slope} if np.ptp(bias[1]) else {}
    pool, found = SKIES["unrelated_cmb"]("2mpz" if name == "2mpz" else "euclid", nside, 960), []
    for seed in range(COUNT):
        rng = np.random.default_rng(seed)
        overdensity, signal = SKIES["draw"](name, nside, rng)
        counts = SKIES["counted"](name, (1 + overdensity) * fault(rng), rng)
        counts = counts / counts.mean() - 1 if "overdensity" in case else counts
        tracer = isw.Tracer(counts, HOLED if "holes" in case else EXTINCTION, nz=nz, **told)
        found.append(SKIES["scores"](tracer, signal, pool[seed % 40 * 24 :][:24], COMMON))
    values = {key: np.array([each[key] for each in found]) for key in found[0]}
    mean, error = values["mean"], values["error"]
    print(
        f"| {case} | {mean.mean():.2f} ± {mean.std(ddof=1) / COUNT**0.5:.2f} | {np.median(error):.3f} "
        f"| {np.mean(mean / error):.2f} | {values['covered'].mean():.0%} "
        f"| {values['null'].mean() ** 0.5:.2f} "
        f"| {values['bias'].mean() / (1 if told else bias[1][0]):.3f} | {values['flagged'].mean():.0%} |",
        flush=True,
    )


print("| Counts | Mean λ | Error | S/N | Coverage | Null sd | Bias over truth | Excess found |")
print("|---" * 8 + "|")
for case in CASES:
    if not sys.argv[3:] or any(word in case for word in sys.argv[3:]):
        row(case)
