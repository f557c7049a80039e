"""The large-angle p-values: uniform on isotropic skies, and small on skies that have each anomaly."""

import re

import healpy as hp
import numpy as np
import pytest
from scipy import stats

import isw
from isw.anomalies import formulae
from isw.anomalies.filled_skies import FilledSkies
from isw.anomalies.statistics import LARGE_ANGLES
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import cross_power, gaussian_modes, per_mode
from isw.harmonics.transforms import analyse, rotate, synthesise
from isw.harmonics.windows import gaussian_beam, pixel_window
from isw.sky.frames import frame_rotation, unit_vectors
from isw.sky.map_power import power_in_maps
from isw.sky.observing import observe_cmb
from tests.multipoles.skies import cosecant, directions, holed_mask, simulated

SPOT = 100.0, 55.0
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


@pytest.mark.parametrize("name", [*LARGE_ANGLES, "power2", "axes", "area3", "mean_area", "joint"])
def test_pvalues_are_uniform_on_masked_isotropic_skies(isotropic, name):
    assert stats.kstest(pvalues(isotropic, name), "uniform").pvalue > 0.005


def test_the_smallest_pvalue_alone_is_not_uniform(isotropic):
    assert np.mean([min(each.pvalues.values()) < 0.05 for each in isotropic]) > 0.3
    assert np.mean(pvalues(isotropic, "joint") < 0.05) < 0.085


def test_the_least_pvalue_of_a_scan_is_not_uniform_either(isotropic):
    for name in ("parity", "modulation"):
        assert np.mean([each.curves[name].pvalues.min() < 0.05 for each in isotropic]) > 0.15


def test_each_pvalue_is_the_rank_of_its_value_in_its_null(isotropic):
    for found in isotropic[:20]:
        assert list(found.observed) == list(found.null) == list(found.pvalues)
        for name, value in found.observed.items():
            null = found.null[name]
            beyond = null <= value if found.statistics[name].tail == "low" else null >= value
            assert found.pvalues[name] == (1 + beyond.sum()) / 3001


def test_the_curves_pass_through_the_tables_values(isotropic):
    found = isotropic[0]
    for name, last in (("parity", 27), ("modulation", 32)):
        curve = found.curves[name]
        assert curve.observed[curve.points == last] == pytest.approx(found.observed[name], rel=1e-5)
        assert curve.pvalues[curve.points == last] == found.pvalues[name]
    curve = found.curves["correlation"]
    beyond = curve.points >= 60
    integral = -np.trapezoid(curve.observed[beyond] ** 2, np.cos(np.radians(curve.points[beyond])))
    assert integral == pytest.approx(found.observed["cut_correlation"], rel=0.02)
    inside = [
        (curve.quantiles[1] < each) & (each < curve.quantiles[3])
        for each in (one.curves["correlation"].observed for one in isotropic)
    ]
    assert np.mean(inside) == pytest.approx(0.68, abs=0.04)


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
    aligned = planar * np.where(ell == 2, 0.05, 1)
    aligned[:, 7] += 100
    changed = {
        "correlation": modes * np.where(ell < 6, 0.3, 1),
        "parity": modes * np.where(ell % 2, 1.15, 0.8),
        "variance": modes * np.where(ell < 12, 0.6, 1),
        "planarity": planar,
        "antipodal": modes * np.where((ell % 2 == 0) & (ell < 8), 0.2, 1.1),
        "mean_area": aligned,
        "northern_variance": modes,
        "cold_spot": modes,
        "asymmetry": modes,
    }
    maps = synthesise(np.array(list(changed.values())) * per_mode(pixel_window(16, 64)), 16)
    maps[-3] *= np.where(frame_rotation("galactic", "ecliptic")[2] @ directions(16) > 0, 0.6, 1)
    maps[-2] -= 400 * np.exp((unit_vectors(*SPOT) @ directions(16) - 1) / np.radians(4) ** 2)
    maps[-1] *= 1 + 0.3 * unit_vectors(220.0, -20.0) @ directions(16)
    found = treatments(maps.reshape(72, -1), isw.galactic_mask(16), simulations=1500, check=False)
    return {name: found[8 * index : 8 * index + 8] for index, name in enumerate(changed)}


@pytest.mark.parametrize("name", [*LARGE_ANGLES, "mean_area"])
def test_each_anomaly_is_found(anomalous, name):
    kind = name.removeprefix("cut_").removesuffix("_scan").replace("modulation", "asymmetry")
    assert np.median(pvalues(anomalous[kind], name)) < 0.03


def test_a_cold_spot_is_found_where_it_was_put(anomalous):
    places = np.array([each.directions["cold_spot"] for each in anomalous["cold_spot"]])
    assert (unit_vectors(*places.T) @ unit_vectors(*SPOT) > np.cos(np.radians(3))).all()


def test_the_quadratic_estimator_recovers_a_modulation_through_the_mask(anomalous):
    found = [
        unit_vectors(*each.directions["modulation"]) * each.observed["modulation"]
        for each in anomalous["asymmetry"]
    ]
    assert np.mean(found, axis=0) == pytest.approx(0.3 * unit_vectors(220.0, -20.0), abs=0.045)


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
    skies = FilledSkies.of(footprint, footprint, power, power, None, nothing, 1)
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
    return [
        found.statistics[name].at_mean
        for name in found.statistics
        if not name.startswith(("asymmetry", "modulation"))
    ]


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
        isw.large_angle_anomalies(cmb, noise_rms=noise, check=False, **QUICK).treatments["map"].statistics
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
        ({"simulations": np.zeros((3, 3072))}, "at least 10 maps"),
        ({"simulations": np.ones((10, 768))}, r"simulations\[0\].* must match"),
        ({"simulations": simulated(10, 16)[0] / 3}, r"simulations\[0\] has 0.\d+ times"),
        ({"choices": isw.AnomalyChoices(parity_lmax=20)}, "reach l = 20"),
        ({"choices": {"parity_lmax": 9}}, "AnomalyChoices"),
        ({"mask": {}}, "empty mapping"),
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
    for name in [*LARGE_ANGLES, "joint"]:
        assert stats.kstest(pvalues(found, name), "uniform").pvalue > 0.002, name


def test_a_wide_beam_lowers_lmax():
    cmb = isw.SkyMap(simulated(1, 16, fwhm=600)[0][0], fwhm_arcmin=600)
    assert isw.large_angle_anomalies(cmb, simulations=100).lmax == 22
    with pytest.raises(isw.InputError, match="600′ beam"):
        isw.large_angle_anomalies(cmb, lmax=32)


def test_own_simulations_are_the_null():
    """Each is masked, fitted and filled like the map, so its null value is what it would give as the map."""
    maps, options = simulated(30, 8)[0], {"mask": isw.galactic_mask(8), "templates": cosecant(8), "rng": 0}
    result = isw.large_angle_anomalies(maps[0], simulations=list(maps[1:]), **options)
    as_maps = treatments(maps[1:], simulations=100, **options)
    assert result.simulations == 29
    for name in ("correlation", "cut_correlation", "cold_spot", "northern_variance", "axes"):
        expected = [each.observed[name] for each in as_maps]
        assert result.treatments["map"].null[name] == pytest.approx(expected, rel=1e-3)


def test_uneven_noise_is_no_anomaly_once_it_is_stated_or_simulated():
    rms = 60 * (1 + unit_vectors(30.0, 40.0) @ directions(16))
    maps = simulated(400, 16)[0] + rms * np.random.default_rng(1).standard_normal((400, 3072))
    nulls = {"noise_rms": rms}, {"noise_rms": 70, "simulations": maps[10:]}, {"noise_rms": 70}
    stated, own, even = (
        treatments(maps[:10], None, **{"simulations": 400, "check": False} | null) for null in nulls
    )
    for name in ("asymmetry", "modulation"):
        assert stats.ks_2samp(stated[0].null[name], own[0].null[name]).pvalue > 0.005
        assert min(np.median(pvalues(stated, name)), np.median(pvalues(own, name))) > 0.15
        assert np.median(pvalues(even, name)) < 0.01


def test_the_choices_define_the_statistics():
    modes = gaussian_modes(isw.cmb_spectrum(lmax=32), np.random.default_rng(0))
    seen = modes * per_mode(gaussian_beam(200, 32))
    cmb = isw.SkyMap(synthesise(seen, 32), fwhm_arcmin=200, pixel_window=False)
    chosen = {
        "correlation_degrees": 90,
        "parity_lmax": 12,
        "disc_degrees": 15,
        "scan": (),
        "spot_arcmin": 500,
    }
    for remove_beam, sky in ((True, modes), (False, seen)):
        choices = isw.AnomalyChoices(**chosen, remove_beam=remove_beam)
        result = isw.large_angle_anomalies(cmb, choices=choices, **QUICK | {"lmax": 32})
        found, spectrum = result.treatments["map"], cross_power(sky, sky)
        scaled = spectrum * np.arange(33) * np.arange(1, 34)
        assert found.observed["parity"] == pytest.approx(
            scaled[2:13:2].mean() / scaled[3:13:2].mean(), rel=2e-3
        )
        expected = formulae.large_angle_correlation(spectrum, degrees=90)
        assert found.observed["correlation"] == pytest.approx(expected, rel=2e-3)
        assert found.local_variance.mean() == pytest.approx(1, abs=0.15)
        assert (found.spot_arcmin, found.statistics["parity"].label) == (500, "R12")
        assert "parity_scan" not in found.pvalues


@pytest.mark.parametrize(
    "bad", [{"scan": [2]}, {"disc_degrees": 0}, {"spot_arcmin": [5]}, {"remove_beam": "no"}]
)
def test_impossible_choices_are_refused(bad):
    with pytest.raises(isw.InputError, match=next(iter(bad))):
        isw.AnomalyChoices(**bad)


def test_a_statistic_can_see_the_masked_map():
    modes = gaussian_modes(isw.cmb_spectrum(lmax=16), np.random.default_rng(0))
    cmb, mask, shown = synthesise(modes, 8), isw.galactic_mask(8), []

    def hottest(modes, maps):
        shown.append(maps[0])
        return np.nanmax(maps, axis=1)

    own = {"hot": isw.Statistic(hottest, masked_map=True)}
    sky = isw.SkyMap(cmb, pixel_window=False)
    found = isw.large_angle_anomalies(sky, mask, statistics=own, workers=1, **QUICK).treatments["map"]
    assert (np.isnan(shown[0]) == ~mask).all()
    assert np.corrcoef(shown[0][mask], cmb[mask])[0, 1] > 0.95
    assert found.observed["hot"] == np.nanmax(shown[0])
    assert found.null["hot"].shape == (128,)


def test_several_maps_and_masks_give_one_table():
    maps, masks = (
        dict(zip("ab", simulated(2, 8)[0], strict=True)),
        {"full": None, "cut": isw.galactic_mask(8)},
    )
    table = isw.large_angle_anomalies(maps, masks, **QUICK).treatments
    assert list(table) == ["a, full", "a, cut", "b, full", "b, cut"]
    alone = isw.large_angle_anomalies(isw.observe(maps["b"], masks["cut"]), **QUICK).treatments["map"]
    assert table["b, cut"].observed == pytest.approx(alone.observed, rel=1e-4)
    assert table["b, cut"].pvalues == alone.pvalues
    paired = isw.large_angle_anomalies(maps, dict(zip("ba", masks.values(), strict=True)), **QUICK).treatments
    assert [each.sky_fraction < 1 for each in paired.values()] == [True, False]


def test_a_printed_value_is_the_one_that_its_pvalue_tests(capsys):
    result = isw.large_angle_anomalies(simulated(1, 8)[0][0], isw.galactic_mask(8), **QUICK)
    isw.show(result)
    lines, found = capsys.readouterr().out.splitlines(), result.treatments["map"]
    for name, item in found.statistics.items():
        (line,) = (line for line in lines if line.startswith(f"{item.label}, {item.tail}er"))
        value, median, _, _, pvalue = map(
            float, re.findall(r"-?\d[\d.]*(?:e-?\d+)?", line.partition(f"{item.tail}er")[2])
        )
        assert value == pytest.approx(found.observed[name], rel=0.006)
        assert median == pytest.approx(np.median(found.null[name]), abs=0.1 * found.null[name].std())
        assert pvalue == pytest.approx(100 * found.pvalues[name], abs=1)
    (panel,) = isw.plots.posteriors(result, "correlation").axes
    assert (panel.get_xscale(), panel.lines[0].get_xdata()[0]) == ("log", found.observed["correlation"])


def test_smica_has_the_published_values(data):
    """Herold et al. (2025), arXiv:2509.03720: the tables in the paper's public notebooks."""
    cmb = isw.read_map(data / "cmb/planck_smica_128.fits", fwhm_arcmin=60)
    masks = {"whole": None, "cut": data / "masks/planck_common_128.fits"}
    whole, cut = isw.large_angle_anomalies(
        cmb, masks, simulations=500, realisations=16, rng=0
    ).treatments.values()
    assert whole.observed["correlation"] == pytest.approx(5922, rel=0.02)
    assert whole.observed["parity"] == pytest.approx(0.80, abs=0.01)
    assert whole.observed["northern_variance"] == pytest.approx(715, abs=2)
    assert whole.pvalues["correlation"] == pytest.approx(0.062, abs=0.025)
    assert whole.pvalues["northern_variance"] < 0.015
    assert cut.observed["cut_correlation"] == pytest.approx(1300, rel=0.02)
    assert cut.pvalues["cut_correlation"] < 0.01
    assert cut.pvalues["asymmetry"] < 0.03
    assert cut.observed["modulation"] == pytest.approx(0.07, abs=0.025)
    assert unit_vectors(*cut.directions["cold_spot"]) @ unit_vectors(209.0, -57.0) > np.cos(np.radians(3))


def test_own_simulations_that_repeat_a_sky_are_refused():
    maps = simulated(12, 8)[0]
    maps[9] = maps[3] + np.random.default_rng(0).standard_normal(maps.shape[1])
    with pytest.raises(isw.InputError, match=r"simulations\[2\] and simulations\[8\] hold the same"):
        isw.large_angle_anomalies(maps[0], isw.galactic_mask(8), simulations=maps[1:])


def test_own_simulations_may_be_an_observed_stack():
    maps, mask = simulated(12, 8)[0], isw.galactic_mask(8)
    plain, observed = (
        isw.large_angle_anomalies(maps[0], mask, simulations=each, rng=0).treatments["map"]
        for each in (maps[1:], isw.observe(maps[1:], mask))
    )
    assert observed.pvalues == plain.pvalues
