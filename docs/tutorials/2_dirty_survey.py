"""
A dirty survey, from diagnosis to a limit on w0
===============================================

Real galaxy maps have holes, and stars and dust imprint patterns on them. Those patterns are strongest on
the large scales that carry the ISW signal. Here you simulate such a survey, find its faults from the
output, mend those that can be mended, and fit the equation of state of dark energy.
"""

# %%
# Three faults
# ------------
# Bright stars remove 5% of the area in small holes. Faint stars add false galaxies, in proportion to a map
# that we have. Something else, of which we have no map, doubles the power up to ℓ = 10.

import dataclasses

import healpy as hp
import matplotlib.pyplot as plt
import numpy as np

import isw

nside = 32
longitude, latitude = hp.pix2ang(nside, np.arange(12 * nside**2), lonlat=True)
stars = np.exp(-np.abs(latitude) / 25) * (1 + 0.6 * np.cos(np.radians(longitude)))

faults = isw.Faults(holes=0.05, template=stars, template_amplitude=0.1, excess_power=1, excess_lmax=10)
survey = dataclasses.replace(isw.survey_preset("euclid"), cosmology="planck18", faults=faults)
sky = isw.simulate(survey, nside, rng=1)

_, panels = plt.subplots(1, 3, figsize=(11, 2.9), layout="constrained")
isw.plots.sky_map(sky.galaxies, sky.galaxies_mask > 0, title="Counts", unit="per pixel", ax=panels[0])
isw.plots.sky_map(sky.galaxies_mask, title="Share of each pixel observed", ax=panels[1])
isw.plots.sky_map(stars, title="Stars", ax=panels[2])
plt.show()

# %%
# A careless first run
# --------------------
# Suppose that we round the mask to 0 or 1, and forget the stars. A ``Tracer`` keeps a map together with its
# mask and n(z).

careless = isw.Tracer(sky.galaxies, sky.galaxies_mask > 0, nz=survey.nz, name="galaxies")
first = isw.detect(sky.cmb, careless, cmb_mask=sky.cmb_mask, simulations=0)
isw.show(first)

# %%
# The result is honest but weak. ``isw.detect`` compares the map's own power with the theory, and treats what
# it cannot explain as noise. The output and the plot show two symptoms:
#
# - Far too much power at the lowest multipoles, which points to a large-scale contaminant.
# - A shot noise far above the 3e-9 sr that this many galaxies should have. The holes make the counts vary
#   from pixel to pixel. That hides the clustering, so the bias is poorly known, and with it λ.

isw.plots.tracer_power(first)

# %%
# Mend what you can
# -----------------
# Give the mask as the observed share of each pixel, and the counts are corrected for the holes. Give the
# stars as a template, and any multiple of that map is projected out.

covered = dataclasses.replace(careless, mask=sky.galaxies_mask)
cleaned = dataclasses.replace(covered, templates={"stars": stars})

for label, tracer in {"careless": careless, "holes corrected": covered, "stars projected": cleaned}.items():
    found = isw.detect(sky.cmb, tracer, cmb_mask=sky.cmb_mask, simulations=0)
    exact = found.exact
    print(
        f"{label:16} λ = {exact.value:.2f} ± {exact.total_error:.2f}, z = {exact.z:.2f}, b = {found.bias:.2f}"
    )

isw.plots.tracer_power(found)

# %%
# The true bias and amplitude are both 1. The excess that remains is the fault with no template. It stays in
# the error bar, which is where it belongs.
#
# Test the result
# ---------------
# Null tests look for a correlation where there should be none: with the galaxies rotated on the sky, and
# between one hemisphere and the other. Each z should be within about 2 of zero.

checked = isw.detect(sky.cmb, cleaned, cmb_mask=sky.cmb_mask, simulations=0, null_tests=True)
for test in checked.null_tests:
    print(f"{test.name:28} z = {test.z:+.2f}")

# %%
# From maps to bandpowers
# -----------------------
# An amplitude tests one model. To fit a model, measure the spectra with their covariance. ``isw.bandpowers``
# takes the same inputs, and marks the bands of the galaxies' own spectrum that have excess power.

bands = isw.bandpowers(sky.cmb, cleaned, cmb_mask=sky.cmb_mask)
print(f"{len(bands.values)} bands, of which {bands.excess.sum()} are marked")

# %%
# A limit on w0
# -------------
# ``isw.fit`` leaves the marked bands out, and marginalises over the bias and the shot noise. The other
# parameters keep their Planck 2018 values. This sky was drawn with w0 = −1.

fit = isw.fit(bands, ["w0"], rng=1)
isw.show(fit)

# %%
# The plot shows which bands the fit used.

isw.plots.best_fit(fit)

# %%
# Read the verdict before you quote a mean and an error. Where the posterior reaches the edge of its prior,
# the data give only a one-sided limit, and the verdict says so.

isw.plots.contours(fit)

# %%
# ``bands.save_sacc("bandpowers.fits")`` writes the measurement for ``isw fit``, for Cobaya or for another
# group's likelihood.
