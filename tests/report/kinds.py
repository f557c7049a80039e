"""A small result of every kind, each made once."""

from dataclasses import replace
from functools import cache

import numpy as np

import isw
from isw.campaigns.demo import demo
from isw.spectra.results import TracerRecord
from tests.inference.ideal import euclid

AWKWARD = '_<b onload="x">$\\frac{$ & 日本\x07'
"""A name that means something to HTML, to matplotlib and to XML."""
ESTIMATORS = ("spectra", "correlation_function", "needlets")
SURVEY = isw.survey_preset("euclid")


@cache
def sky():
    return isw.simulate(SURVEY, 8, rng=1)


def detected(cmb=None, galaxies=None, **options):
    cmb = sky().cmb if cmb is None else cmb
    galaxies = galaxies or [isw.Tracer(sky().galaxies, sky().galaxies_mask, nz=SURVEY.nz, name=AWKWARD)]
    return isw.detect(cmb, galaxies, cmb_mask=sky().cmb_mask, simulations=50, rng=2, **options)


def _multipoles():
    cmb, mask = sky().cmb, sky().cmb_mask
    posteriors = {"full sky": (cmb,), AWKWARD: (cmb, mask)}
    posteriors = {name: isw.multipole_posterior(*maps, nside=8) for name, maps in posteriors.items()}
    return isw.multipole_anomalies(posteriors, samples=2000, pole=(10, 20), rng=3)


def _bandpowers():
    spectrum = isw.power_spectrum(sky().cmb, sky().galaxies)
    tracers = TracerRecord("T", "temperature"), TracerRecord(AWKWARD, "galaxies")
    none = np.zeros(len(spectrum.ell), int)
    measured = spectrum.ell, spectrum.values, spectrum.covariance, spectrum.windows
    return isw.Bandpowers(tracers, none[:, None] + [0, 1], *measured, none, none, spectrum.ell < 3)


def _fit():
    galaxies, cmb = (bands := euclid(edges=(2, 5, 10, 20))).tracers
    named = replace(bands, tracers=(replace(galaxies, name=AWKWARD), cmb))
    return isw.fit(named, ["A", f"bias_{AWKWARD}"], samples=200, rng=8)


MAKERS = {
    "bandpowers": _bandpowers,
    "bootstrap": lambda: isw.wild_bootstrap(*np.random.default_rng(4).normal(size=(2, 99)), rng=4),
    "campaign": lambda: isw.campaign(survey="2mass", nside=8, skies=12, simulations=50, rng=5),
    "chain": lambda: example("posterior").metropolis(2000, bounds={"a2_0": (-500, np.inf)}, rng=8),
    "demo": lambda: demo(nside=8, simulations=50, rng=6),
    "detection": lambda: detected(estimators=ESTIMATORS),
    "detection_grid": lambda: detected(
        [sky().cmb, sky().cmb_without_isw], [isw.Tracer(sky().galaxies)], ranges=[(2, 8), (2, 16)]
    ),
    "fit": _fit,
    "forecast": lambda: isw.forecast(SURVEY.split(2, photo_z=0.05), lmax=30),
    "isw_field": lambda: isw.reconstruct_isw(
        sky().galaxies, sky().spectra, galaxies_mask=sky().galaxies_mask, draws=8, rng=1
    ),
    "large_angles": lambda: isw.large_angle_anomalies(
        sky().cmb, sky().cmb_mask, simulations=100, realisations=100, rng=7
    ),
    "multipoles": _multipoles,
    "posterior": lambda: isw.multipole_posterior(sky().cmb, sky().cmb_mask),
    "power_spectrum": lambda: isw.power_spectrum(sky().cmb, mask=sky().cmb_mask),
    "stack": lambda: isw.stack(
        sky().cmb,
        ([20, 140, 260], [45, -60, 70]),
        cmb_mask=sky().cmb_mask,
        radii=[12, 18, 24],
        galaxies=isw.Tracer(sky().galaxies, sky().galaxies_mask, nz=SURVEY.nz, name=AWKWARD),
        rng=9,
    ),
}


@cache
def example(kind):
    return MAKERS[kind]()
