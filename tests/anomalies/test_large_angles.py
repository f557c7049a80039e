"""The large-angle p-values: uniform on isotropic skies, and small on skies that have each anomaly."""

import healpy as hp
import numpy as np
import pytest
from scipy import stats

import isw
from isw.anomalies.filled_skies import FilledSkies, TemplateFit
from isw.anomalies.statistics import OWN_STATISTICS
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import gaussian_modes, per_mode
from isw.harmonics.transforms import analyse, rotate, synthesise
from isw.harmonics.windows import pixel_window
from isw.sky.frames import frame_rotation, unit_vectors
from isw.sky.map_power import power_in_maps
from isw.sky.observing import observe_cmb
from tests.multipoles.skies import cosecant, directions, holed_mask, simulated

QUICK = {"simulations": 128, "realisations": 16, "lmax": 16, "rng": 0}


def treatments(maps, mask, **options):
    results = isw.large_angle_anomalies(maps, mask, **{"realisations": 32, "rng": 0} | options)
    return [result.treatments["map"] for result in results]


def pvalues(found, name):
    return np.array([each.joint_pvalue if name == "joint" else each.pvalues[name] for each in found])


@pytest.fixture(scope="module")
def isotropic():
    maps, _ = simulated(300, 16, fwhm=240, drawn_at=32)
    return treatments(isw.SkyMap(maps, fwhm_arcmin=240), holed_mask(16), simulations=3000)


@pytest.mark.parametrize("name", [*OWN_STATISTICS, "power2", "axes", "area3", "joint"])
def test_pvalues_are_uniform_on_masked_isotropic_skies(isotropic, name):
    assert stats.kstest(pvalues(isotropic, name), "uniform").pvalue > 0.005


def test_the_smallest_pvalue_alone_is_not_uniform(isotropic):
    assert np.mean([min(each.pvalues.values()) < 0.05 for each in isotropic]) > 0.3
    assert np.mean(pvalues(isotropic, "joint") < 0.05) < 0.085


def test_chances_averaged_over_realisations_are_conservative(isotropic):
    averaged = np.array([each.statistics["asymmetry"].pvalue for each in isotropic])
    assert averaged.mean() == pytest.approx(0.5, abs=0.05)
    assert averaged.std() < 0.85 * pvalues(isotropic, "asymmetry").std()


def test_the_null_needs_the_maps_beam():
    maps, _ = simulated(40, 16, fwhm=400)
    stated, unstated = (
        treatments(isw.SkyMap(maps, fwhm_arcmin=fwhm), None, check=False, **QUICK) for fwhm in (400, 0)
    )
    assert np.median(pvalues(unstated, "asymmetry")) > np.median(pvalues(stated, "asymmetry")) + 0.1


@pytest.fixture(scope="module")
def anomalous():
    """Eight skies with each anomaly."""
    rng, ell, cl = np.random.default_rng(3), per_mode(np.arange(65)), isw.cmb_spectrum(lmax=64)
    modes = np.array([gaussian_modes(cl, rng) for _ in range(8)])
    planar = modes * np.where(ell == 3, 0.05, 1)
    planar[:, 14] += 300
    changed = {
        "correlation": modes * np.where(ell < 6, 0.3, 1),
        "parity": modes * np.where(ell % 2, 1.15, 0.8),
        "variance": modes * np.where(ell < 12, 0.6, 1),
        "planarity": planar,
        "asymmetry": modes,
    }
    maps = synthesise(np.array(list(changed.values())) * per_mode(pixel_window(16, 64)), 16)
    maps[-1] *= 1 + 0.3 * unit_vectors(220.0, -20.0) @ directions(16)
    found = treatments(maps.reshape(40, -1), isw.galactic_mask(16), simulations=1500, check=False)
    return {name: found[8 * index : 8 * index + 8] for index, name in enumerate(changed)}


@pytest.mark.parametrize("name", OWN_STATISTICS)
def test_each_anomaly_is_found(anomalous, name):
    assert np.median(pvalues(anomalous[name.removeprefix("cut_")], name)) < 0.02


def test_an_anomaly_survives_the_joint_test(anomalous):
    assert np.median(pvalues(anomalous["asymmetry"], "joint")) < 0.02


def test_a_modulation_gives_twice_its_amplitude_and_its_axis(anomalous):
    dipole = np.mean(
        [each.asymmetry_axis * each.statistics["asymmetry"].at_mean for each in anomalous["asymmetry"]],
        axis=0,
    )
    assert dipole == pytest.approx(0.6 * unit_vectors(220.0, -20.0), abs=0.08)


def test_filling_is_the_wiener_filter():
    (cmb,), _ = simulated(1, 16)
    mask, cl = holed_mask(16), isw.cmb_spectrum()
    sky, footprint = observe_cmb(cmb, mask), Footprint(mask, 64)
    power, nothing = power_in_maps(cl, sky, sky, 64), np.zeros((1, 33**2))
    skies = FilledSkies.of(footprint, TemplateFit.of(nothing[:0], power), power, 32, nothing, 1)
    filled = skies.fill(footprint.analyse(sky.values[None], 32))[0]
    expected = analyse(isw.wiener_filter(cmb, mask, cl, tolerance=1e-3), 32)
    unfilled = analyse(sky.values, 32)
    assert np.linalg.norm((filled - expected)[4:]) < 0.05 * np.linalg.norm((unfilled - expected)[4:])


def test_realisations_scatter_like_constrained_realisations():
    (cmb,), _ = simulated(1, 8, drawn_at=32)
    mask, one_mode = isw.galactic_mask(8), {"a20": lambda modes: modes[:, 0]}
    result = isw.large_angle_anomalies(cmb, mask, simulations=1000, statistics=one_mode, rng=0)
    found = result.treatments["map"].statistics["a20"].posterior
    maps = isw.constrained_realisations(cmb, mask, isw.cmb_spectrum(), count=400, rng=1)
    expected = analyse(maps, 2)[:, 4] / pixel_window(8, 2)[2]
    assert found.mean == pytest.approx(expected.mean(), abs=0.2 * expected.std())
    assert found.deviation == pytest.approx(expected.std(), rel=0.12)


def values(cmb, mask, **options):
    found = isw.large_angle_anomalies(cmb, mask, **QUICK | options).treatments["map"]
    return [found.statistics[name].at_mean for name in found.statistics if name != "asymmetry"]


def test_masked_values_dipoles_and_templates_change_nothing():
    (cmb,), _ = simulated(1, 16)
    mask, dust = isw.galactic_mask(16), cosecant(16)
    changed = np.where(mask, cmb + 500 + 300 * directions(16)[0] + 40 * dust, 1e6)
    assert values(changed, mask, templates=dust) == pytest.approx(values(cmb, mask, templates=dust), rel=1e-3)
    known = isw.Template(dust, amplitude=40, variance=0)
    assert values(changed, mask, templates=known) == pytest.approx(values(cmb, mask), rel=1e-3)


def test_a_template_is_fitted_to_the_null_skies_too():
    maps, _ = simulated(80, 8)
    dust = cosecant(8)
    found = treatments(maps + 30 * dust, isw.galactic_mask(8), templates=[dust, 2 * dust], simulations=500)
    for name in ("correlation", "power2", "joint"):
        assert stats.kstest(pvalues(found, name), "uniform").pvalue > 0.005, name


def test_an_equatorial_map_gives_galactic_results():
    modes = gaussian_modes(isw.cmb_spectrum(lmax=32), np.random.default_rng(0))
    turned = synthesise(rotate(modes, frame_rotation("galactic", "equatorial")), 32)
    first, second = (
        isw.large_angle_anomalies(cmb, **QUICK).treatments["map"]
        for cmb in (synthesise(modes, 32), isw.SkyMap(turned, frame="equatorial"))
    )
    assert second.asymmetry_axis == pytest.approx(first.asymmetry_axis, abs=0.01)
    assert second.statistics["pole2"].at_mean == pytest.approx(first.statistics["pole2"].at_mean, abs=0.01)


def test_stated_noise_is_in_the_null():
    (cmb,), _ = simulated(1, 16)
    quiet, noisy = (
        isw.large_angle_anomalies(cmb, noise=noise, check=False, **QUICK).treatments["map"].statistics
        for noise in (0, 100)
    )
    added = noisy["power3"].isotropic.mean - quiet["power3"].isotropic.mean
    assert added == pytest.approx(100**2 * hp.nside2pixarea(16) * 12 / (2 * np.pi), rel=0.15)


def test_results_do_not_depend_on_workers_and_survive_saving(tmp_path):
    (cmb,), _ = simulated(1, 8)
    one, two = (
        isw.large_angle_anomalies(cmb, isw.galactic_mask(8), simulations=300, rng=5, workers=workers)
        for workers in (1, 2)
    )
    one.save(tmp_path / "result.json")
    assert isw.LargeAngles.load(tmp_path / "result.json").to_dict() == two.to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lmax": 40}, "use lmax <= 32"),
        ({"lmax": 3}, "use lmax >= 8"),
        ({"simulations": 10**9}, "simulations"),
        ({"mask": directions(16)[2] > 0.9, "check": False}, "too little sky"),
        ({"cl": isw.cmb_spectrum(lmax=20)}, "too short"),
        ({"cl": 2.5 * isw.cmb_spectrum(), "lmax": 32}, "times the theory's power"),
        ({"subtract": np.zeros(3072)}, "reconstruct_isw"),
        ({"statistics": {"parity": np.sum}}, "built-in"),
    ],
)
def test_bad_input_is_refused(options, message):
    (cmb,), _ = simulated(1, 16)
    with pytest.raises(isw.InputError, match=message):
        isw.large_angle_anomalies(cmb, **QUICK | options)


@pytest.mark.parametrize("edge", [0, 0.7])
def test_a_cap_of_sky_and_a_band_limited_spectrum_stay_calibrated(edge):
    rng, cl = np.random.default_rng(0), isw.cmb_spectrum(lmax=32) * (np.arange(33) <= 16)
    modes = np.array([gaussian_modes(cl * pixel_window(8, 32) ** 2, rng) for _ in range(60)])
    found = treatments(synthesise(modes, 8), directions(8)[2] > edge, cl=cl, simulations=500, check=False)
    for name in [*OWN_STATISTICS, "joint"]:
        assert stats.kstest(pvalues(found, name), "uniform").pvalue > 0.005, name


def test_a_wide_beam_lowers_lmax():
    cmb = isw.SkyMap(simulated(1, 16, fwhm=600)[0][0], fwhm_arcmin=600)
    assert isw.large_angle_anomalies(cmb, simulations=100).lmax == 22
    with pytest.raises(isw.InputError, match="600′ beam"):
        isw.large_angle_anomalies(cmb, lmax=32)


def test_smica_has_the_published_values(data):
    """Herold et al. (2025), arXiv:2509.03720: the tables in the paper's public notebooks."""
    cmb = isw.read_map(data / "cmb/planck_smica_128.fits", fwhm_arcmin=60)
    whole, cut = (
        isw.large_angle_anomalies(cmb, mask, simulations=500, realisations=16, rng=0).treatments["map"]
        for mask in (None, data / "masks/planck_common_128.fits")
    )
    assert whole.statistics["correlation"].at_mean == pytest.approx(5922, rel=0.02)
    assert whole.statistics["parity"].at_mean == pytest.approx(0.80, abs=0.01)
    assert whole.pvalues["correlation"] == pytest.approx(0.062, abs=0.025)
    assert cut.statistics["cut_correlation"].at_mean == pytest.approx(1300, rel=0.02)
    assert cut.pvalues["cut_correlation"] < 0.01
    assert cut.pvalues["asymmetry"] < 0.03
