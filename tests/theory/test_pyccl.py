"""Against pyccl's values, which scripts/pyccl_reference.py keeps, and with cosmologies from other codes."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import isw
from isw.theory.parameters import PRESETS, completed_parameters

REFERENCE = json.loads(Path(__file__).with_name("pyccl_spectra.json").read_text())
ELL = REFERENCE["ell"]
Z = np.linspace(0, 1.5, 301)
NZ = Z, np.exp(-0.5 * ((Z - 0.5) / 0.1) ** 2)


@pytest.fixture(scope="module", params=["lcdm", "w0wa"])
def model(request):
    expected = REFERENCE[request.param]
    return isw.as_cosmology("wmap7" if request.param == "lcdm" else expected["parameters"]), expected


@pytest.mark.parametrize("sample", ["plain", "rsd", "magnification", "both"])
def test_galaxies(model, sample):
    cosmology, expected = model[0], model[1][sample]
    galaxies = isw.Galaxies(NZ, bias=(Z, 1 + Z), **expected["options"])
    spectra = isw.joint_spectra([galaxies, isw.CmbLensing()], lmax=100, cosmology=cosmology, physics="paper")
    assert_allclose(spectra.gg[0, 0, ELL], expected["gg"], rtol=1e-3)
    assert_allclose(spectra.gt[0, ELL], expected["gt"], rtol=3e-3)
    assert_allclose(spectra.gg[0, 1, ELL], expected["gk"], rtol=4e-3)


@pytest.mark.parametrize("sample", ["rsd", "magnification"])
def test_the_effects_are_far_above_the_tolerance(sample):
    assert abs(REFERENCE["lcdm"][sample]["gg"][0] / REFERENCE["lcdm"]["plain"]["gg"][0] - 1) > 0.02


def test_cmb_lensing(model):
    cosmology, expected = model[0], model[1]["lensing"]
    spectra = isw.joint_spectra(
        [isw.CmbLensing()], lmax=100, cosmology=cosmology, physics="paper", limber=True
    )
    assert_allclose(spectra.gg[0, 0, ELL], expected["kk"], rtol=5e-3)
    assert_allclose(spectra.gt[0, ELL], expected["kt"], rtol=1e-2)


def test_a_pyccl_cosmology_is_accepted():
    pyccl = pytest.importorskip("pyccl")
    expected = REFERENCE["w0wa"]
    cosmology = pyccl.Cosmology(
        **expected["parameters"], extra_parameters={"camb": {"dark_energy_model": "ppf"}}
    )
    spectra = isw.theory_spectra(NZ, bias=(Z, 1 + Z), lmax=100, cosmology=cosmology, physics="paper")
    assert_allclose(spectra.gg[ELL], expected["plain"]["gg"], rtol=1e-3)
    assert_allclose(spectra.gt[ELL], expected["plain"]["gt"], rtol=3e-3)
    assert 700 < spectra.tt[2] < 1500


def test_camb_results_reproduce_the_preset():
    camb = pytest.importorskip("camb")
    planck = camb.set_params(H0=67.36, ombh2=0.02237, omch2=0.12, tau=0.0544, As=2.1e-9, ns=0.9649, mnu=0.06)
    ours = isw.theory_spectra(NZ, bias=1, lmax=2500, cosmology=camb.get_background(planck))
    preset = isw.theory_spectra(NZ, bias=1, lmax=2500)
    for name in ("tt", "gg", "gt"):
        assert_allclose(getattr(ours, name), getattr(preset, name), rtol=5e-3)
    assert not planck.WantTransfer


def test_curved_space_is_refused():
    camb = pytest.importorskip("camb")
    with pytest.raises(isw.InputError, match="flat"):
        isw.as_cosmology(camb.set_params(H0=70, omk=0.02))


def test_physics_that_would_be_dropped_is_refused():
    camb, pyccl = pytest.importorskip("camb"), pytest.importorskip("pyccl")
    from astropy import cosmology as astropy

    def with_pyccl(**more):
        return pyccl.Cosmology(**REFERENCE["lcdm"]["parameters"], **more)

    gravity = pyccl.modified_gravity.MuSigmaMG
    for cosmology, message in [
        (with_pyccl(mg_parametrization=gravity(sigma_0=0.5)), "sigma_0=0.5"),
        (with_pyccl(mg_parametrization=gravity(mu_0=0.5)), "mu_0=0.5"),
        (with_pyccl(baryonic_effects=pyccl.BaryonsSchneider15()), "baryonic"),
        (camb.set_params(H0=70, w=-0.8, cs2=0), "clustering dark energy"),
        (camb.set_params(H0=70, r=0.1, WantTensors=True), "tensor"),
        (camb.set_params(H0=70, TCMB=3), "3 K"),
        (astropy.LambdaCDM(70, 0.3, 0), "flat"),
        (astropy.Flatw0wzCDM(70, 0.3, w0=-1, wz=0.1), "equation of state"),
    ]:
        with pytest.raises(isw.InputError, match=message):
            isw.as_cosmology(cosmology)


@pytest.mark.parametrize("name", ["Planck18", "w0wa"])
def test_astropy_cosmologies_keep_their_distances(name):
    pytest.importorskip("camb")
    from astropy import cosmology as astropy

    theirs = astropy.Planck18 if name == "Planck18" else astropy.Flatw0waCDM(70, 0.3, w0=-0.8, wa=-0.4)
    ours = isw.as_cosmology(theirs)
    z = ours.z[20:300:40]
    assert_allclose(ours.distance[20:300:40], theirs.comoving_distance(z).value, rtol=5e-4)
    assert (ours.w0, ours.wa) == pytest.approx((-1, 0) if name == "Planck18" else (-0.8, -0.4))


@pytest.mark.parametrize("physics", ["full", "paper"])
def test_a_universe_without_dark_energy_has_almost_no_isw_effect(physics):
    pytest.importorskip("camb")
    matter, usual = (
        isw.theory_spectra(NZ, bias=1, lmax=100, cosmology=cosmology, physics=physics)
        for cosmology in ({"Omega_m": 1, "m_nu": 0}, "planck18")
    )
    assert np.abs(matter.gt_late_matrix[0, 2:] / usual.gt[2:]).max() < 0.01
    assert isw.Spectra(matter.tt, matter.gg, matter.gt, isw=matter.isw).lmax == 100
    assert isw.forecast(matter).signal_to_noise < 0.1 * isw.forecast(usual).signal_to_noise


def test_parameters_are_converted_and_completed():
    values = completed_parameters({"H0": 50, "Omega_b": 0.04, "Omega_m": 0.3, "m_nu": 0, "sigma8": 0.9})
    assert (values["h"], values["ombh2"], values["omch2"]) == pytest.approx((0.5, 0.01, 0.065))
    assert completed_parameters({"ommh2": 0.15, "ombh2": 0.02, "m_nu": 0})["omch2"] == pytest.approx(0.13)
    assert "A_s" not in values
    assert values["n_s"] == PRESETS["planck18"]["n_s"]


@pytest.mark.parametrize(
    ("cosmology", "message"),
    [
        ("planck15", "planck18"),
        ({"omega_k": 0.1}, "unknown"),
        ({"omega_b": 0.02237}, "Omega_b for Ω_b, or ombh2"),
        ({"omega_c": 0.12}, "Omega_c for Ω_c, or omch2"),
        ({"omega_m": 0.3}, "Omega_m for Ω_m, or ommh2"),
        ({"h": 70}, "h <= 1.5"),
        ({"h": 0.7, "H0": 70}, "both"),
        ({"w": -1, "w0": -1}, "twice"),
        ({"w0": -0.5, "wa": 1}, "early universe"),
        ({"Omega_m": 0.06, "Omega_b": 0.07}, "cold dark matter"),
    ],
)
def test_bad_cosmologies(cosmology, message):
    with pytest.raises(isw.InputError, match=message):
        isw.as_cosmology(cosmology)


def test_only_other_cosmologies_need_camb(monkeypatch):
    monkeypatch.setitem(sys.modules, "camb", None)
    assert isw.theory_spectra(NZ, bias=1, cosmology="wmap7").lmax == 400
    with pytest.raises(isw.InputError, match=r"isw\[camb\]"):
        isw.as_cosmology({"w0": -0.7})
