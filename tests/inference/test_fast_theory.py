"""The fast theory against the full one, against CAMB and against a direct integration."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import isw
from isw.inference.late_time import LateTime
from tests.inference.direct import direct_spectra
from tests.inference.ideal import euclid, ideal_bandpowers

Z = np.linspace(0, 2.5, 126)
NZ = (Z, np.exp(-(((Z - 0.9) / 0.3) ** 2) / 2) * Z)
PLANCK = isw.as_cosmology("planck18")


@pytest.fixture(scope="module")
def tomography():
    return isw.Likelihood(euclid(2, lensing=True), kmax=None)


def distance(likelihood, first, second):
    difference = first - second
    return np.sqrt(difference @ np.linalg.solve(likelihood.bandpowers.covariance, difference))


def by_multipole(sources, ells, **theory):
    """A likelihood whose bands are single multipoles."""
    bands = ideal_bandpowers(sources, [1e-7] * len(sources), edges=range(2, max(ells) + 2), **theory)
    return isw.Likelihood(bands.select(np.isin(bands.ell, ells)), kmax=None, **theory)


@pytest.mark.parametrize("physics", ["full", "paper"])
def test_the_fiducial_model_is_the_full_theory(physics):
    sources = [isw.Galaxies(NZ, bias=(Z, 1 + Z), magnification=0.1), isw.CmbLensing()]
    bands = ideal_bandpowers(sources, [1e-7, 2e-7], physics=physics, cosmology="wmap7")
    likelihood = isw.Likelihood(bands, physics=physics, cosmology="wmap7")
    for parameters in ({}, {"w0": -1}, {"Omega_m": likelihood.fiducial["Omega_m"], "shift_g0": 0}):
        np.testing.assert_allclose(likelihood.model(parameters), bands.values, rtol=2e-4)
    assert likelihood.fiducial["sigma8"] == pytest.approx(0.801, rel=1e-3)


@pytest.mark.parametrize(("mu0", "Sigma0"), [(1.0, 0.0), (0.0, -0.5), (-0.7, 0.8)])
def test_modified_gravity_agrees_with_a_direct_integration(mu0, Sigma0):
    ells = [2, 5, 13]
    likelihood = by_multipole([isw.Galaxies(NZ), isw.CmbLensing()], ells, physics="paper")
    expected = direct_spectra(NZ, ells, mu0, Sigma0)
    first, second = likelihood.bandpowers.pairs.T
    expected = expected[np.arange(len(first)) % len(ells), first, second]
    np.testing.assert_allclose(likelihood.model({"mu0": mu0, "Sigma0": Sigma0}), expected, rtol=0.01)
    assert np.abs(likelihood.model() / expected - 1).max() > 0.3


def test_clustering_dark_energy_follows_camb():
    reference = json.loads((Path(__file__).parents[1] / "theory" / "camb_spectra.json").read_text())
    ells, z = reference["ell"][:12], np.linspace(0, 4, 401)
    sources = [isw.Galaxies((z, z**2 * np.exp(-((z / 0.567) ** 1.5))))]
    change = np.divide(*(reference[key]["euclid"]["gt"][:12] for key in ("w0=-0.8, wa=-0.3", "planck18")))

    def our_change(physics):
        likelihood = by_multipole(sources, ells, physics=physics)
        return (likelihood.model({"w0": -0.8, "wa": -0.3}) / likelihood.model())[-12:]

    np.testing.assert_allclose(our_change("full"), change, rtol=0.006)
    assert abs(our_change("paper")[0] / change[0] - 1) > 0.012


def test_another_cosmology_agrees_with_the_full_theory_on_cambs_tables(tomography):
    pytest.importorskip("camb")
    h = 0.6736 * (PLANCK.omega_m / 0.45) ** 0.5
    cosmology = isw.as_cosmology({"h": h, "w0": -1.2, "wa": 0.5, "sigma8": 0.75})
    parameters = {"Omega_m": 0.45, "w0": -1.2, "wa": 0.5, "sigma8": 0.75}
    exact = tomography.model(theory=cosmology)
    assert distance(tomography, tomography.model(parameters), exact) < 0.2
    assert distance(tomography, tomography.model(), exact) > 5

    # And the other way: from that cosmology as the fiducial one, back to Planck's.
    back = isw.Likelihood(tomography.bandpowers, cosmology=cosmology, kmax=None)
    planck = {name: tomography.fiducial[name] for name in parameters}
    assert distance(back, back.model(planck), tomography.model()) < 0.2


def test_without_dark_energy_matter_grows_as_the_scale_factor():
    universe = LateTime(PLANCK, clustering=True).universe({"Omega_Lambda": 0, "w0": -0.8})
    late, cosmology = PLANCK.z < 2, universe.cosmology
    np.testing.assert_allclose(cosmology.growth_rate[late], 1, atol=1e-3)
    closed_form = 2 / cosmology.expansion[0] * (1 - (1 + PLANCK.z) ** -0.5)
    np.testing.assert_allclose(cosmology.distance[late], closed_form[late], rtol=1e-3, atol=1e-6)


def test_a_universe_without_dark_energy_has_no_isw_effect():
    likelihood = isw.Likelihood(euclid())
    cross = likelihood.bandpowers.spectra["g0", "T"]
    assert np.abs(likelihood.model({"Omega_Lambda": 0}) / likelihood.model())[cross].max() < 0.06
    assert -30 < likelihood({"Omega_m": 1}) - likelihood() < -5


@given(st.floats(0.1, 1.2), st.floats(-2.5, -0.3), st.floats(-3, 0.25), st.floats(-2, 2), st.floats(0.3, 1.5))
def test_linear_spectra_scale_as_sigma8_squared(omega_m, w0, wa, mu0, sigma8):
    parameters = {"Omega_m": omega_m, "w0": w0, "wa": wa, "mu0": mu0}
    first, second = (LINEAR.model(parameters | {"sigma8": each}) for each in (sigma8, 0.8))
    np.testing.assert_allclose(first, second * (sigma8 / 0.8) ** 2, rtol=1e-8)
    assert (first[LINEAR.bandpowers.spectra["g0", "g0"]] > 0).all()


LINEAR = by_multipole([isw.Galaxies(NZ)], [2, 10, 30], physics="paper")


@pytest.mark.parametrize("shift", [-0.04, 0.03])
def test_bias_magnification_and_shift_are_those_of_the_galaxies(shift):
    nz = (np.array([0.3, 0.45]), [1.0])
    bands = ideal_bandpowers([isw.Galaxies(nz), isw.CmbLensing()], [1e-7, 2e-7])
    changed = isw.Galaxies((nz[0] + shift, nz[1]), bias=1.7, magnification=0.9)
    expected = ideal_bandpowers([changed, isw.CmbLensing()], [1e-7, 2e-7]).values
    parameters = {"bias_g0": 1.7, "magnification_g0": 0.9, "shift_g0": shift}
    np.testing.assert_allclose(isw.Likelihood(bands).model(parameters), expected, rtol=0.01)


def test_amplitudes_by_redshift_add_up_and_belong_to_their_tracers():
    near, far = (isw.Galaxies((edges, [1.0]), rsd=False) for edges in ([0.2, 0.5], [1.3, 1.8]))
    bands = ideal_bandpowers([near, far], [1e-7] * 2)
    bands = replace(bands, tracers=tuple(replace(each, rsd=False) for each in bands.tracers))
    likelihood = isw.Likelihood(bands, redshift_bins=[0.9])
    np.testing.assert_allclose(likelihood.model(), bands.values, rtol=1e-3, atol=1e-12)
    np.testing.assert_allclose(likelihood.model({"A": 2}), likelihood.model({"A_0": 2, "A_1": 2}))
    ratio = likelihood.model({"A_1": 3}) / bands.values
    # Shells far apart are correlated only at the lowest multipoles.
    np.testing.assert_allclose(ratio[bands.spectra["g0", "T"]][3:], 1, atol=0.03)
    np.testing.assert_allclose(ratio[bands.spectra["g1", "T"]][3:], 3, atol=0.06)
