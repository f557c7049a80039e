"""
A first detection
=================

When dark energy speeds up the expansion, gravitational potentials decay while CMB photons cross them. The
photons keep a little extra energy, so the CMB is slightly warmer towards overdense regions. This is the
integrated Sachs-Wolfe (ISW) effect. Here you simulate a sky that has it, and find it again.
"""

# %%
# A sky with a known answer
# -------------------------
# A survey is a redshift distribution n(z), a bias and a number density. ``isw.simulate`` draws its galaxy
# counts, and a CMB map that is correlated with them as the theory predicts. The effect lies on scales of
# several degrees and more, so coarse maps are enough.

import matplotlib.pyplot as plt

import isw

survey = isw.survey_preset("euclid")
sky = isw.simulate(survey, nside=32, rng=1)

_, panels = plt.subplots(1, 3, figsize=(11, 2.9), layout="constrained")
isw.plots.sky_map(sky.cmb, sky.cmb_mask, title="CMB", unit="µK", ax=panels[0])
isw.plots.sky_map(sky.galaxies, sky.galaxies_mask, title="Galaxies", unit="per pixel", ax=panels[1])
isw.plots.sky_map(sky.isw, title="The ISW field hidden in the CMB", unit="µK", ax=panels[2])
plt.show()

# %%
# The ISW field is too faint to see in the CMB map. Only its correlation with the galaxies gives it away.
#
# What to expect
# --------------
# A forecast says how significant the detection should be on an average sky, and which scales carry it.

forecast = isw.forecast(survey, lmax=64)
print(f"Expected signal-to-noise ratio: {forecast.signal_to_noise:.1f}")
isw.plots.build_up(forecast)

# %%
# Detect it
# ---------
# ``isw.detect`` needs the two maps, their masks and the galaxies' n(z). It fits the bias and finds the shot
# noise from the galaxy map itself. Each map may be an array, as here, or the name of a file.

masks = {"cmb_mask": sky.cmb_mask, "galaxies_mask": sky.galaxies_mask}
result = isw.detect(sky.cmb, sky.galaxies, nz=survey.nz, cosmology=survey.cosmology, **masks, rng=1)
isw.show(result)

# %%
# Two numbers matter. The amplitude λ is the measured correlation over the predicted one, so the theory says
# 1 and a universe with no ISW effect says 0. The significance z is how many standard deviations that lies
# above 0. Read the list of assumptions too: it says how each input was understood.

exact = result.exact
print(f"λ = {exact.value:.2f} ± {exact.total_error:.2f}, z = {exact.z:.1f}")
isw.plots.cross_spectrum(result)

# %%
# No single band would be a detection. The evidence is that nearly all lie above zero, as the theory does.
#
# Could chance do this?
# ---------------------
# Each histogram is one test's statistic on skies with no ISW effect, seen through the same masks. The line
# is the value that was observed.

isw.plots.null_distributions(result)

# %%
# A simulation allows one more control: the same sky with the correlation taken out should give nothing.
# ``simulations=0`` computes only the exact amplitude, which needs no null skies.

control = isw.detect(
    sky.cmb_without_isw, sky.galaxies, nz=survey.nz, cosmology=survey.cosmology, **masks, simulations=0
)
print(f"λ = {control.exact.value:.2f} ± {control.exact.total_error:.2f}, z = {control.exact.z:.1f}")

# %%
# The ISW map
# -----------
# The galaxies also predict the ISW field itself. They recover its large features, but not the part that
# arose beyond the survey's reach or behind the mask.

_, panels = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
isw.plots.sky_map(sky.isw, title="True", unit="µK", limits=(-70, 70), ax=panels[0])
isw.plots.sky_map(result.isw_map, title="From the galaxies", unit="µK", limits=(-70, 70), ax=panels[1])
plt.show()

# %%
# With your own files
# -------------------
# ``result.save("result.json")`` keeps the result, and ``isw.write_report(result, "result.html")`` makes a
# page of it. The command does the whole analysis in one step::
#
#     isw detect --cmb cmb.fits --cmb-mask mask.fits --galaxies counts.fits \
#                --galaxies-mask footprint.fits --nz nz.txt --report result.html
#
# Real surveys are not this clean. The next tutorial shows what to do about that.
