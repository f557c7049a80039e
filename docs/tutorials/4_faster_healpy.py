"""
Speeding up a healpy script
===========================

``isw.healpy`` has every name of healpy and gives the same numbers sooner. Here you run one analysis both
ways, check that the answers agree, and see where the time went.
"""

# %%
# An ordinary analysis
# --------------------
# This draws a sky, smooths it, measures its spectrum and bins a million points. It takes the module as an
# argument only so that we can run it with each.

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import healpy
import matplotlib.pyplot as plt
import numpy as np

import isw
import isw.healpy

nside, lmax = 256, 512
cl = isw.cmb_spectrum("planck18")[: lmax + 1]
generator = np.random.default_rng(1)
theta, phi = np.arccos(generator.uniform(-1, 1, 10**6)), generator.uniform(0, 2 * np.pi, 10**6)


def analysis(hp):
    seconds = {}

    def timed(name, *arguments, **options):
        start = time.perf_counter()
        result = getattr(hp, name)(*arguments, **options)
        seconds[name] = time.perf_counter() - start
        return result

    np.random.seed(1)
    sky = timed("synfast", cl, nside)
    smooth = timed("smoothing", sky, fwhm=np.radians(0.5), lmax=lmax)
    spectrum = timed("anafast", smooth, lmax=lmax)
    pixels = timed("ang2pix", nside, theta, phi)
    return smooth, spectrum, pixels, seconds


# %%
# The same numbers
# ----------------
# In your own code, change ``import healpy as hp`` to ``import isw.healpy as hp``. A seed draws the same sky,
# values agree to rounding, and pixel numbers are identical.

old_map, old_spectrum, old_pixels, _ = analysis(healpy)
new_map, new_spectrum, new_pixels, _ = analysis(isw.healpy)

print(f"Maps differ by {np.abs(new_map - old_map).max() / np.abs(old_map).max():.0e} of the largest value")
print(f"Points in another pixel: {np.count_nonzero(new_pixels != old_pixels)}")

ell = np.arange(lmax + 1)
_, panel = plt.subplots(figsize=(7, 3), layout="constrained")
panel.plot(ell * (ell + 1) * old_spectrum / (2 * np.pi), color="0.7", linewidth=3, label="healpy")
panel.plot(ell * (ell + 1) * new_spectrum / (2 * np.pi), linewidth=0.7, label="isw.healpy")
panel.set(xlabel="Multipole ℓ", ylabel="ℓ(ℓ + 1)C/2π (µK²)")
panel.legend()
plt.show()

# %%
# Sooner
# ------
# The first call at each resolution prepares some tables, so we time a second run. These times come from
# whichever machine ran this page. The manual's performance page has careful ones.

old_seconds, new_seconds = analysis(healpy)[-1], analysis(isw.healpy)[-1]

_, panel = plt.subplots(figsize=(7, 2.8), layout="constrained")
rows = np.arange(len(old_seconds))
panel.barh(rows - 0.2, list(old_seconds.values()), 0.4, color="0.7", label="healpy")
bars = panel.barh(rows + 0.2, list(new_seconds.values()), 0.4, label="isw.healpy")
panel.bar_label(bars, [f" {old_seconds[name] / new_seconds[name]:.1f}x" for name in old_seconds])
panel.set_yticks(rows, old_seconds)
panel.set(xlabel="Seconds", ylim=(rows[-1] + 0.6, -0.6))
panel.legend()
plt.show()

# %%
# Without editing the script
# --------------------------
# ``python -m isw.healpy script.py`` runs a program as it is, and speeds up the libraries that it imports too.
# ``--profile`` adds a table of the time in each function, and counts the calls that were left to healpy.

script = """
import healpy as hp
import numpy as np

sky = np.random.default_rng(1).normal(size=hp.nside2npix(256))
print(hp.anafast(hp.ud_grade(hp.smoothing(sky, fwhm=0.02), 128))[2])
"""
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "script.py").write_text(script)
    command = [sys.executable, "-m", "isw.healpy", "--profile", "script.py"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
print(run.stdout + run.stderr)

# %%
# In a notebook, ``isw.healpy.install()`` does the same until the kernel restarts.
