"""
Low multipoles and anomalies
============================

The CMB's quadrupole is weak and lines up with its octopole, and the sky has other odd features at large
angles. Whether these are significant depends on what the Galactic mask hides, and on how many statistics
were tried. Here you measure both effects on a simulated sky, and then plant an anomaly and find it.
"""

# %%
# The quadrupole and octopole behind a mask
# -----------------------------------------
# A mask mixes multipoles, so a masked map has no single quadrupole. ``isw.multipole_posterior`` gives the
# distribution of those that the whole sky could have. There are 5 real modes at ℓ = 2, and 7 at ℓ = 3.

import healpy as hp
import matplotlib.pyplot as plt
import numpy as np

import isw

nside = 32
sky = isw.simulate("euclid", nside, rng=3)
whole = isw.multipole_posterior(sky.cmb)
masked = isw.multipole_posterior(sky.cmb, sky.cmb_mask)

_, panel = plt.subplots(figsize=(7, 3), layout="constrained")
panel.errorbar(range(12), masked.mean, np.sqrt(np.diag(masked.covariance)), fmt="o", label="Masked")
panel.plot(whole.mean, "kx", label="Whole sky")
panel.set(xlabel="Mode: 0 to 4 are the quadrupole, and 5 to 11 the octopole", ylabel="Amplitude (µK)")
panel.legend()
plt.show()

# %%
# Are they aligned?
# -----------------
# ``isw.multipole_anomalies`` evaluates each statistic over the posterior, and compares it with isotropic
# skies. ``power2`` is the quadrupole's power. ``axes`` is the cosine between the two multipoles' axes, which
# is 1 if they line up. On the whole sky each has one value, and the mask spreads that into a distribution.

low = isw.multipole_anomalies({"whole sky": whole, "masked": masked}, samples=20_000, rng=1)
for name, treatment in low.treatments.items():
    print(f"{name:10} p of so close an alignment = {treatment.statistics['axes'].pvalue:.2f}")
isw.plots.posteriors(low, ["power2", "axes"])

# %%
# A multipole of order ℓ can also be drawn as ℓ directions, its multipole vectors.

isw.plots.multipole_vectors(low, "masked")

# %%
# The whole table
# ---------------
# ``isw.large_angle_anomalies`` measures the statistics that anomaly papers use. It measures them in the same
# way on isotropic skies with the same mask, and each p-value is the map's rank among those skies.

ordinary = isw.large_angle_anomalies(sky.cmb, sky.cmb_mask, simulations=2000, rng=1)
found = ordinary.treatments["map"]
for name in sorted(found.pvalues, key=found.pvalues.get)[:3]:
    print(f"{name:18} p = {found.pvalues[name]:.3f}")
print(f"Joint p-value of all {len(found.pvalues)} statistics: {found.joint_pvalue:.2f}")

# %%
# This sky is isotropic by construction, yet the best of so many statistics looks unusual. The joint p-value
# allows for having looked at them all, so it is the one to quote.

isw.plots.angular_correlation(ordinary)

# %%
# Plant an anomaly
# ----------------
# Now make the fluctuations 15% stronger towards (l, b) = (225°, −20°), and 15% weaker on the opposite side.

directions = np.array(hp.pix2vec(nside, np.arange(12 * nside**2)))
modulated = sky.cmb * (1 + 0.15 * hp.ang2vec(225, -20, lonlat=True) @ directions)

planted = isw.large_angle_anomalies(modulated, sky.cmb_mask, simulations=2000, rng=1)
found = planted.treatments["map"]
longitude, latitude = found.directions["modulation"]
print(f"Modulation {found.observed['modulation']:.2f} towards ({longitude:.0f}°, {latitude:.0f}°)")
print(f"p = {found.pvalues['modulation']:.4f}, and the joint p = {found.joint_pvalue:.4f}")
isw.plots.posteriors(planted, ["modulation", "asymmetry"])

# %%
# No null sky comes near it, so the p-value is at its floor of 1 in 2,001. More simulations would lower the
# floor. The map of the variance within discs shows where the extra power lies.

isw.plots.local_variance(planted)

# %%
# With your own files
# -------------------
# ``isw.show(planted)`` prints the whole table. The command makes it from files, with every plot::
#
#     isw multipoles --cmb cmb.fits --cmb-fwhm 60 --cmb-mask mask.fits --anomalies --report anomalies.html
