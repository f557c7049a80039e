"""Other people's code, run on healpy and on the drop-in."""

import subprocess
import sys

import numpy as np
import pytest

LENSING = """
import sys

import glass
import healpy
import numpy as np
from astropy.utils.data import conf

conf.allow_internet = False
nside, lmax, rng = 32, 64, np.random.default_rng(1)
shells = glass.linear_windows(np.linspace(0, 1, 4))
cl = 1e-3 / (1 + np.arange(lmax + 1.0))
fields = glass.lognormal_fields(shells)
spectra = glass.solve_gaussian_spectra(fields, [cl, cl, 0.3 * cl])
results = []
for shell, density in zip(shells, glass.generate(fields, spectra, nside, rng=rng)):
    kappa = 0.01 * density
    (shear,) = glass.from_convergence(kappa, lmax, shear=True, discretized=False)
    for lon, lat, count in glass.positions_from_delta(1e-4, density, rng=rng):
        shapes = glass.galaxy_shear(lon, lat, np.zeros(count, complex), kappa, shear.real, shear.imag)
        pixels = healpy.ang2pix(nside, lon, lat, lonlat=True)
        maps = [np.bincount(pixels, part, kappa.size) for part in (np.ones(count), shapes.real, shapes.imag)]
        results.append(healpy.anafast(maps, lmax=lmax)[:3])
np.save(sys.argv[1], results)
"""


def test_a_glass_simulation_gives_the_same_spectra_both_ways(tmp_path):
    pytest.importorskip("glass")
    (tmp_path / "lensing.py").write_text(LENSING)
    for runner, name in [([], "theirs"), (["-m", "isw.healpy", "--profile"], "ours")]:
        command = [sys.executable, *runner, "lensing.py", name]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert run.returncode == 0, run.stderr
    ours, theirs = (np.load(tmp_path / f"{name}.npy") for name in ("ours", "theirs"))
    assert theirs.shape == (2, 3, 65)
    np.testing.assert_allclose(ours, theirs, rtol=1e-8)
    left_to_healpy = {line.split()[0]: line.split()[-1] for line in run.stderr.splitlines() if line.strip()}
    assert {left_to_healpy[name] for name in ("map2alm", "alm2map", "ang2pix", "anafast")} == {"none"}
