"""Theory spectra against pyccl, and mock skies against healpy."""

import itertools
from functools import partial

import healpy
import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import isw
from bench import baselines
from bench.commands import Command
from isw.harmonics.transforms import pixel_area
from isw.harmonics.windows import pixel_window
from isw.theory import projection
from isw.theory.cosmology import _preset

WMAP7 = {"h": 0.71, "Omega_b": 0.0449, "Omega_c": 0.2211, "n_s": 0.963, "sigma8": 0.801}
LIMBER_FROM = 100

pytestmark = pytest.mark.filterwarnings("ignore:Nchi must", "ignore:chi_min must")


@pytest.fixture(scope="module")
def cosmology():
    """With its P(k) already computed, which takes pyccl seconds and is left out of its time."""
    model = pytest.importorskip("pyccl").Cosmology(**WMAP7, matter_power_spectrum="linear")
    model.compute_linear_power()
    return model


def pyccl_spectra(cosmology, surveys, lmax, limber, rsd=False):
    """As a careful user would: 50 multipoles and a spline, and Limber's form where it holds."""
    import pyccl

    tracers = [
        pyccl.NumberCountsTracer(
            cosmology, has_rsd=rsd, dndz=(nz.z, nz.values), bias=(nz.z, np.full_like(nz.z, survey.bias))
        )
        for survey in surveys
        for nz in [survey.tracer.nz]
    ]
    tracers.append(pyccl.ISWTracer(cosmology))
    nodes = np.unique(np.geomspace(2, lmax, 50).round())
    spectra = np.zeros((len(surveys), len(tracers), len(nodes)))
    for i, j in itertools.combinations_with_replacement(range(len(tracers)), 2):
        if i < len(surveys):
            l_limber = -1 if limber else LIMBER_FROM
            spectra[i, j] = pyccl.angular_cl(
                cosmology,
                tracers[i],
                tracers[j],
                nodes,
                l_limber=l_limber,
                limber_integration_method="spline",
            )
    return (
        CubicSpline(np.log(nodes), spectra * nodes**2, axis=-1)(np.log(ell := np.arange(2, lmax + 1)))
        / ell**2
    )


def spectra_agree(ours, theirs):
    np.testing.assert_allclose(ours.gg_diagonal[:, 2:], np.einsum("iil->il", theirs[:, :-1]), rtol=0.01)
    np.testing.assert_allclose(
        ours.gt_matrix[:, 2:LIMBER_FROM], 1e6 * theirs[:, -1, : LIMBER_FROM - 2], rtol=0.02
    )


@pytest.mark.parametrize(
    ("name", "bins", "lmax", "limber"),
    [
        ("euclid", 1, 400, False),
        ("2mass", 1, 100, False),
        ("euclid", 1, 3000, False),
        ("euclid", 5, 400, False),
        ("euclid", 1, 400, True),
        ("euclid", 5, 400, True),
    ],
)
def test_spectra(race, cosmology, name, bins, lmax, limber):
    surveys = isw.survey_preset(name).split(bins)

    def ours():
        # Most runs ask for their spectra once, so nothing is kept between calls.
        projection.mellin_factors.cache_clear()
        return isw.joint_spectra(
            [survey.tracer for survey in surveys],
            lmax=lmax,
            cosmology="wmap7",
            physics="paper",
            limber=limber,
        )

    others = {"pyccl": lambda: pyccl_spectra(cosmology, surveys, lmax, limber)}
    job = "theory spectra, Limber" if limber else "theory spectra"
    race(job, f"{name}, {bins} bins, lmax {lmax}", ours, others, check=spectra_agree, target=2)


@pytest.mark.parametrize("bins", [1, 5])
def test_full_physics(race, bins):
    """pyccl has the distortions and HMcode, but of the temperature only the late ISW effect."""
    pyccl, surveys = pytest.importorskip("pyccl"), isw.survey_preset("euclid").split(bins)
    extra = {"camb": {"halofit_version": "mead2020"}}
    cosmology = pyccl.Cosmology(**WMAP7, matter_power_spectrum="camb", extra_parameters=extra)
    cosmology.compute_nonlin_power()

    def ours():
        projection.mellin_factors.cache_clear()
        return isw.joint_spectra([survey.tracer for survey in surveys], lmax=400, cosmology="wmap7")

    def agree(spectra, theirs):
        np.testing.assert_allclose(
            spectra.gg_diagonal[:, 2:], np.einsum("iil->il", theirs[:, :-1]), rtol=0.05
        )

    others = {"pyccl": lambda: pyccl_spectra(cosmology, surveys, 400, False, rsd=True)}
    race(
        "theory spectra, full physics", f"euclid, {bins} bins, lmax 400", ours, others, check=agree, target=2
    )


@pytest.mark.full
@pytest.mark.parametrize("limber", [False, True])
def test_spectra_with_set_up(race, limber):
    pyccl, survey = pytest.importorskip("pyccl"), isw.survey_preset("euclid")

    def ours():
        projection.mellin_factors.cache_clear()
        _preset.cache_clear()
        return isw.theory_spectra(survey.nz, bias=1, cosmology="wmap7", physics="paper", limber=limber)

    def theirs():
        return pyccl_spectra(pyccl.Cosmology(**WMAP7, matter_power_spectrum="linear"), [survey], 400, limber)

    size = "euclid, lmax 400" + ", Limber" * limber
    race("theory spectra with set-up", size, ours, {"pyccl": theirs}, check=spectra_agree, target=2)


@pytest.mark.parametrize("nside", [16, 64, 256])
def test_mock_sky(race, nside):
    simulator = isw.Simulator("euclid", nside)
    spectra = isw.theory_spectra(simulator.surveys[0].nz, bias=1, lmax=4 * nside, cosmology="wmap7")
    window = pixel_window(nside, 4 * nside) ** 2
    traced = np.divide(spectra.gt**2, spectra.gg, out=np.zeros_like(window), where=spectra.gg > 0)
    rng = np.random.default_rng(0)

    def ours():
        sky = simulator.draw(rng)
        return sky.cmb, sky.cmb_without_isw, sky.galaxies

    def drawn(synthesise):
        galaxies, late = healpy.synalm(
            [spectra.gg * window, traced * window * (1 + 1e-9), spectra.gt * window], new=True
        )
        rest, unrelated = (healpy.synalm(cl * window) for cl in (spectra.tt - traced, traced))
        *cmbs, density = synthesise(np.array([rest + late, rest + unrelated, galaxies]))
        return *cmbs, rng.poisson((1 + density) * pixel_area(nside) / simulator.shot_noise)

    def same_scatter(first, second):
        return np.allclose(np.std(first, axis=1), np.std(second, axis=1), rtol=0.2)

    others = {
        "healpy": partial(drawn, partial(healpy.alm2map, nside=nside, pol=False)),
        "ducc0": partial(drawn, baselines.transforms(nside, 4 * nside)[0]),
    }
    race("mock sky", f"nside {nside}", ours, others, check=same_scatter, target=2, scale=nside)


def test_forecast_command(race):
    command = Command("forecast", "--survey", "euclid", "--sky-fraction", "1")
    race("isw forecast", "euclid", command, {}, check=lambda text, _: "z = 6.6" in text)
