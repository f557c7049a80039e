"""Print the table of classical estimators in docs/validation/spectra.md. An argument sets the skies."""

import sys

import numpy as np

import isw

NAMES = ("spectra", "correlation_function", "needlets")
simulator = isw.Simulator("euclid", 16)


def estimates(seed):
    """Each estimator on one sky, with the ISW effect and without."""
    sky = simulator.draw(seed)
    masks = {"cmb_mask": sky.cmb_mask, "galaxies_mask": sky.galaxies_mask}
    # The estimators' p-values have closed forms, so the inpainted tests can be left rough.
    rough = {"simulations": 16, "resamples": 0, "iterations": 2, "rng": 1}
    both = [sky.cmb, sky.cmb_without_isw]
    results = isw.detect(both, sky.galaxies, sky.spectra, **masks, **rough, estimators=NAMES)
    return [result.estimators for result in results]


signal, null = zip(*map(estimates, range(int(sys.argv[1]) if sys.argv[1:] else 600)), strict=True)
print("| Test | Null spread of z | Nulls rejected at 5% | Mean z with ISW | Mean λ | K2 rejects at 5% |")
print("|---|---|---|---|---|---|")
for name, test in [("spectra", "correlation"), *((name, "amplitude") for name in NAMES)]:
    z, null_z = (np.array([getattr(sky[name], test).z for sky in skies]) for skies in (signal, null))
    cells = ["K0", f"{null_z.std():.2f}", f"{np.mean(null_z > 1.645):.1%}", f"{z.mean():.2f}", "", ""]
    if test == "amplitude":
        cells[0] = f"K1 and K2, `{name}`"
        cells[4] = f"{np.mean([sky[name].amplitude.value for sky in signal]):.3f}"
        cells[5] = f"{np.mean([sky[name].goodness_of_fit.pvalue < 0.05 for sky in signal]):.1%}"
    print("|", " | ".join(cells), "|")
