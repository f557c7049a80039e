"""The full physics against CAMB's source windows, which scripts/camb_reference.py keeps."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import isw
from isw.theory.predictions import spectra_by_bias

REFERENCE = json.loads(Path(__file__).with_name("camb_spectra.json").read_text())
ELL = np.array(REFERENCE["ell"])


def source(name):
    if name == "lensing":
        return isw.CmbLensing()
    sample = REFERENCE["samples"][name]
    z, (form, *shape) = np.linspace(0, sample["top"], 401), sample["nz"]
    if form == "smail":
        counts = z ** shape[0] * np.exp(-((z / shape[1]) ** shape[2]))
    else:
        counts = np.exp(-0.5 * ((z - shape[0]) / shape[1]) ** 2)
    bias = sample["bias"][0] + sample["bias"][1] * z**2
    return isw.Galaxies((z, counts), bias=(z, bias), magnification=sample["magnification"])


def amplitude(spectra, expected):
    """The mean amplitude that these spectra would find over l = 2-100 on CAMB's sky."""
    ell = np.arange(2, 101)
    gt, gg = spectra.gt[0], spectra.gg[0, 0]
    weights = (2 * ell + 1) * gt[ell] ** 2 / (gg[ell] * spectra.tt[ell])
    return np.average(np.interp(ell, ELL, expected["gt"] / gt[ELL]), weights=weights)


@pytest.mark.parametrize("counts", ["planck18", "relativistic"])
@pytest.mark.parametrize("name", [*REFERENCE["samples"], "lensing"])
def test_amplitudes_and_auto_spectra(name, counts):
    spectra, expected = isw.joint_spectra([source(name), isw.CmbLensing()], lmax=200), REFERENCE[counts][name]
    assert amplitude(spectra, expected) == pytest.approx(1, abs=0.03)
    small = ELL >= 10
    assert_allclose(spectra.gg[0, 0, ELL[small]], np.array(expected["gg"])[small], rtol=0.05)
    if name != "lensing":
        assert_allclose(spectra.gg[0, 1, ELL[small]], np.array(expected["gk"])[small], rtol=0.05)


@pytest.mark.parametrize(("name", "least"), [("euclid", 1.03), ("quasars", 1.06), ("far quasars", 1.5)])
def test_the_papers_physics_misses_the_amplitude(name, least):
    spectra = isw.joint_spectra([source(name)], lmax=200, physics="paper")
    assert amplitude(spectra, REFERENCE["planck18"][name]) > least


def test_the_papers_physics_misses_the_power_of_a_near_sample():
    linear = isw.joint_spectra([source("2mpz")], lmax=200, physics="paper")
    assert linear.gg[0, 0, 200] < 0.5 * REFERENCE["planck18"]["2mpz"]["gg"][-1]


def test_another_dark_energy():
    pytest.importorskip("camb")
    cosmology = isw.as_cosmology({"w0": -0.8, "wa": -0.3})
    assert (cosmology.w0, cosmology.wa) == (-0.8, -0.3)
    for name, expected in REFERENCE["w0=-0.8, wa=-0.3"].items():
        spectra = isw.joint_spectra([source(name)], lmax=200, cosmology=cosmology)
        assert amplitude(spectra, expected) == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize("limber", [False, True])
@pytest.mark.parametrize("physics", ["full", "paper"])
def test_one_projection_serves_every_bias(physics, limber):
    def sources(scales):
        near = isw.Galaxies(([0.02, 0.2], [1]), bias=1.2 * scales[0])
        far = isw.Galaxies(([1, 2], [1]), bias=([0, 3], [scales[2], 4 * scales[2]]), magnification=0.2)
        return [near, isw.CmbLensing(), far]

    options, scales = {"lmax": 150, "physics": physics, "limber": limber}, np.array([0.6, 5, 1.7])
    by_bias, direct = (
        spectra_by_bias(sources(np.ones(3)), **options),
        isw.joint_spectra(sources(scales), **options),
    )
    scaled, powers = by_bias.at(scales), scales[:, None, None] ** np.arange(3)[:, None]
    for name in ("gg", "gt", "gt_late_matrix", "isw"):
        assert_allclose(getattr(scaled, name), getattr(direct, name), rtol=1e-6, atol=1e-16)
    assert_allclose((powers * by_bias.auto_terms).sum(axis=1), direct.gg_diagonal, rtol=1e-4)
    assert_allclose((powers[:, :2] * by_bias.cross_terms).sum(axis=1), direct.gt, rtol=1e-3)


def test_the_nonlinear_part_is_what_the_linear_theory_lacks():
    sources = [isw.Galaxies(([0.02, 0.2], [1]), bias=1.2, rsd=False), isw.CmbLensing()]
    full, linear = (isw.joint_spectra(sources, physics=name).gg_diagonal for name in ("full", "paper"))
    assert_allclose(linear + spectra_by_bias(sources).nonlinear, full, rtol=2e-3)


def test_distortions_follow_the_physics():
    def gg(**options):
        return isw.theory_spectra(([0.8, 1], [1]), bias=1, lmax=10, **options).gg

    assert_allclose(gg(), gg(rsd=True))
    assert_allclose(gg(physics="paper"), gg(physics="paper", rsd=False))
    assert_allclose(gg(limber=True), gg(limber=True, rsd=False))
    assert gg()[2] > 1.5 * gg(rsd=False)[2]


def test_the_papers_physics_has_no_separate_late_part():
    spectra = isw.theory_spectra(([0.8, 1], [1]), bias=1, lmax=10, physics="paper")
    assert spectra.gt_late is None
    assert_allclose(spectra.gt_late_matrix[0], spectra.gt)
