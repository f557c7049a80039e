"""The ISW effect in Planck's own maps: temperature against lensing, and then with four galaxy surveys.

Usage: python examples/planck_lensing.py DATA_FOLDER OUTPUT_FOLDER [SIMULATIONS]

DATA_FOLDER holds data/ and survey-data/; docs/validation/surveys.md says what the files are. The narrowed
lensing mask was chosen after seeing a result, so quote the map's own mask beside it.
"""

import sys
from pathlib import Path

import numpy as np

import isw

data, surveys, output = Path(sys.argv[1], "data"), Path(sys.argv[1], "survey-data"), Path(sys.argv[2])
simulations = int(sys.argv[3]) if sys.argv[3:] else None
output.mkdir(parents=True, exist_ok=True)

cmb = isw.observe(
    isw.read_map(data / "cmb/planck_smica_128.fits", fwhm_arcmin=60), data / "masks/planck_common_128.fits"
)
kappa_file = surveys / "lensing/planck_pr4_kappa_64.fits"
kappa = isw.read_map(kappa_file, field="kappa", pixel_window=False)
ell, noise, _ = np.loadtxt(surveys / "lensing/planck_pr4_noise.txt", unpack=True)
noise = np.interp(np.arange(ell[-1] + 1), ell, noise)
masks = {
    "narrowed": surveys / "masks/lensing_narrowed_64.fits.gz",
    "own": isw.read_map(kappa_file, field="mask"),
}
lensing = {
    name: isw.Tracer(kappa, mask, lensing=True, shot_noise=noise, name="Planck lensing")
    for name, mask in masks.items()
}

# Quaia's n(z), b(z) and selection stand in for those of both quasar samples.
quasars = {"nz": surveys / "galaxies/quasar_nz.txt", "bias": surveys / "galaxies/quasar_bias.txt"}
galaxies = [
    isw.Tracer(
        data / "galaxies/2mpz_64.fits",
        data / "masks/extinction_64.fits",
        nz=data / "galaxies/2mpz_nz.txt",
        name="2MPZ",
    ),
    isw.Tracer(
        surveys / "galaxies/cmass_128.fits.gz",
        surveys / "masks/cmass_128.fits.gz",
        nz=surveys / "galaxies/cmass_nz.txt",
        name="CMASS",
    ),
    isw.Tracer(
        isw.read_map(data / "galaxies/catwise_64.npy", nest=True),
        data / "masks/catwise_64.npy",
        templates="ecliptic_latitude",
        name="CatWISE",
        **quasars,
    ),
    isw.Tracer(
        surveys / "galaxies/gaia_quasars_64.fits.gz",
        surveys / "masks/gaia_quasars_64.fits.gz",
        completeness=isw.read_map(surveys / "galaxies/quaia_selection_64.fits", frame="equatorial"),
        name="Gaia",
        **quasars,
    ),
]

runs = {"narrowed": [lensing["narrowed"]], "own": [lensing["own"]], "joint": [lensing["narrowed"], *galaxies]}
for name, tracers in runs.items():
    result = isw.detect(cmb, tracers, lmax=100, simulations=simulations, null_tests=True, rng=1)
    print(f"\n== {name} ==")
    isw.show(result)
    result.save(output / f"{name}.json")
