"""SMICA's large-angle anomalies, before and after subtracting the ISW field of 2MPZ.

Usage: python examples/anomalies.py DATA_FOLDER
"""

import sys
from pathlib import Path

import isw

data = Path(sys.argv[1])
cmb = isw.read_map(data / "cmb/planck_smica_128.fits", fwhm_arcmin=60)
mask = data / "masks/planck_common_128.fits"
field = isw.reconstruct_isw(
    data / "galaxies/2mpz_64.fits",
    nz=data / "galaxies/2mpz_nz.txt",
    galaxies_mask=data / "masks/extinction_64.fits",
    rng=1,
)

result = isw.multipole_analysis(
    cmb, {"no mask": None, "common mask": mask}, subtract=field, large_angles={"simulations": 10_000}, rng=1
)
isw.show(result)
