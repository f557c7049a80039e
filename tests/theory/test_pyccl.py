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


def test_parameters_are_converted_and_completed():
    values = completed_parameters({"H0": 50, "Omega_b": 0.04, "Omega_m": 0.3, "m_nu": 0, "sigma8": 0.9})
    assert (values["h"], values["ombh2"], values["omch2"]) == pytest.approx((0.5, 0.01, 0.065))
    assert "A_s" not in values
    assert values["n_s"] == PRESETS["planck18"]["n_s"]


@pytest.mark.parametrize(
    ("cosmology", "message"),
    [
        ("planck15", "planck18"),
        ({"omega_k": 0.1}, "unknown"),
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
