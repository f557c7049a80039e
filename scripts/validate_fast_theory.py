"""How far the fast theory moves a fit from CAMB's. Prints the table in docs/validation/fitting.md.

The data are CAMB's own number counts, lensing and temperature, with no scatter. Needs CAMB and some minutes.
An optional argument is a folder in which CAMB's spectra are kept between runs.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import camb
import numpy as np
from camb.sources import SplinedSourceWindow
from camb_reference import PLANCK18, RELATIVISTIC

import isw
from tests.inference.ideal import euclid_sources, ideal_bandpowers

LMAX = 100
CASES = [
    {"w0": -1.0},
    {"w0": -0.7},
    {"w0": -1.3},
    {"Omega_m": 0.2},
    {"Omega_m": 0.5},
    {"Omega_m": 0.2, "w0": -0.7, "wa": -0.8},
    {"Omega_m": 0.5, "w0": -1.3, "wa": 0.8},
    {"Omega_m": 0.2, "w0": -1.3, "wa": -0.5},
    {"Omega_m": 0.5, "w0": -0.7, "wa": 0.4},
]
PRIORS = {"Omega_m": (0.1, 1), "w0": (-3, 0), "wa": (-3, 2)}


def camb_spectra(galaxies, case):
    """Of the galaxies, κ and the temperature, in that order."""
    omega_m = isw.as_cosmology("planck18").omega_m
    hubble = PLANCK18["H0"] * (omega_m / case.get("Omega_m", omega_m)) ** 0.5
    dark_energy = {"w": case.get("w0", -1), "wa": case.get("wa", 0), "dark_energy_model": "ppf"}
    parameters = camb.set_params(**PLANCK18 | {"H0": hubble}, **dark_energy, mnu=0.06)
    parameters.set_for_lmax(2 * LMAX, lens_potential_accuracy=1)
    parameters.NonLinear = camb.model.NonLinear_both
    z = np.linspace(0, 4, 401)
    parameters.SourceWindows = [
        SplinedSourceWindow(z=z, W=each.nz.at(z), bias_z=each.bias.at(z), dlog10Ndm=0.4) for each in galaxies
    ]
    parameters.SourceTerms.limber_windows = False
    for term in (*RELATIVISTIC, "lensing"):
        setattr(parameters.SourceTerms, f"counts_{term}", False)
    found = camb.get_results(parameters).get_cmb_unlensed_scalar_array_dict(raw_cl=True)
    ell = np.arange(LMAX + 1)
    scales = {f"W{index + 1}": 1 for index in range(len(galaxies))}
    scales |= {"P": ell * (ell + 1) / 2, "T": 1e6 * parameters.TCMB}
    return np.array([[found[f"{a}x{b}"][ell] * scales[a] * scales[b] for b in scales] for a in scales])


def shift(bandpowers, case, parameters):
    """Between fits of CAMB's bandpowers and of the fast theory's, in errors: the mean (and best fit)."""
    own = replace(bandpowers, values=isw.Likelihood(bandpowers, kmax=None).model(case))
    asked = case | {name: PRIORS.get(name) for name in parameters}
    theirs, ours = (isw.fit(each, asked, kmax=None, rng=1) for each in (bandpowers, own))
    mean, best = (
        max(abs(first[name] - second[name]) / ours.error[name] for name in parameters)
        for first, second in ((theirs.mean, ours.mean), (theirs.best, ours.best))
    )
    return f"{mean:.2f} ({best:.2f})"


def main(folder):
    sources, noises = euclid_sources(5, lensing=True)
    whole = euclid_sources()
    print("| Cosmology | One sample: A | Its parameters | Five bins and κ: A | Its parameters |")
    print("|---" * 5 + "|")
    for case in CASES:
        name = ", ".join(f"{key} = {value:g}" for key, value in case.items())
        if not (file := Path(folder, f"{name}.npy")).exists():
            np.save(file, camb_spectra([*whole[0], *sources[:-1]], case))
        cl, shifts = np.load(file), []
        for kept, survey in (([0], whole), (range(1, 7), (sources, noises))):
            spectra = isw.Spectra(cl[-1, -1], cl[np.ix_(kept, kept)], cl[kept, -1])
            bandpowers = ideal_bandpowers(*survey, spectra=spectra)
            shifts += [shift(bandpowers, case, ["A"]), shift(bandpowers, case, list(case))]
        print(f"| {name} | " + " | ".join(shifts) + " |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else scratch)
