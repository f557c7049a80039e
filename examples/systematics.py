"""Planck against WISE galaxies and CatWISE quasars, with dust, star and ecliptic templates.

Usage: python examples/systematics.py DATA_FOLDER

Neither map comes with an n(z), so smooth ones with median redshifts of 0.2 and 1.1 stand in. The
amplitudes depend on that choice and are illustrative; each z is a valid test whatever the n(z).
"""

import sys
from pathlib import Path

import numpy as np

import isw

data = Path(sys.argv[1])
redshifts = np.linspace(0, 5, 500)


def smooth_nz(median):
    return redshifts, redshifts**2 * np.exp(-((1.412 * redshifts / median) ** 1.5))


templates = {
    "dust": isw.read_map(data / "foregrounds/dust_545ghz_128.fits"),
    "stars": isw.read_map(data / "foregrounds/stars_64.npy", frame="equatorial"),
    "ecliptic": "ecliptic_latitude",
}
wise = isw.Tracer(
    isw.read_map(data / "galaxies/wise_128.fits", frame="equatorial"),
    data / "masks/extinction_64.fits",
    nz=smooth_nz(0.2),
    name="WISE",
)
catwise = isw.Tracer(
    isw.read_map(data / "galaxies/catwise_64.npy", nest=True),
    data / "masks/catwise_64.npy",
    nz=smooth_nz(1.1),
    name="CatWISE",
)
cmb = isw.read_map(data / "cmb/planck_smica_128.fits", fwhm_arcmin=60)

for tracers in ([wise], [catwise], [wise, catwise]):
    result = isw.detect(
        cmb,
        tracers,
        cmb_mask=data / "masks/planck_common_128.fits",
        templates=templates,
        lmax=60,
        null_tests=True,
        rng=1,
    )
    print(f"\n== {' and '.join(tracer.name for tracer in tracers)} ==")
    isw.show(result)
