import json
from dataclasses import replace
from functools import cache

import ducc0
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import isw
from isw.detection.classical import ClassicalTests, Scatter, fit_bins
from isw.detection.methods import Methods
from isw.detection.workspace import Workspace
from isw.harmonics.bands import Band
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import cross_power, per_mode
from isw.harmonics.transforms import analyse, synthesise
from isw.harmonics.windows import pixel_window
from isw.report.content import report_of
from isw.sky.map_power import power_in_maps
from isw.sky.observed import SkyView
from isw.spectra.binnings import NEEDLET_BASE, multipole_edges, needlet_filter
from isw.tracers.reconstruction import Reconstruction

NAMES = ("spectra", "correlation_function", "needlets")
QUICK = {"simulations": 16, "resamples": 0, "iterations": 2, "rng": 1, "estimators": NAMES}


@cache
def simulator(nside=8):
    return isw.Simulator("euclid", nside)


def run(cmb, sky, galaxies=None, **options):
    masks = {"cmb_mask": sky.cmb_mask, "galaxies_mask": sky.galaxies_mask, "spectra": sky.spectra}
    return isw.detect(cmb, sky.galaxies if galaxies is None else galaxies, **QUICK | masks | options)


@cache
def unrelated_skies():
    return np.array([simulator().draw(seed).cmb for seed in range(1000, 1600)])


@cache
def many_surveys(covariance):
    """Each estimator on 300 skies with the ISW effect, whose two masks differ."""
    mocks, lmax, limit = simulator(), 16, 32
    x = ducc0.healpix.Healpix_Base(8, "RING").pix2vec(np.arange(768))[:, 0]
    cmb, galaxies = Footprint(mocks.cmb_mask, limit), Footprint(mocks.galaxies_mask & (x > -0.4), limit)
    window, spectra = pixel_window(8, limit), mocks.spectra
    grid = SkyView(mocks.cmb_mask)
    tt, gg = (power_in_maps(each, grid, grid, limit) for each in (spectra.tt, spectra.gg))
    cross, everywhere = spectra.gt[None, : limit + 1] * window, np.ones((1, limit + 1), bool)
    reconstruction = Reconstruction([galaxies], gg[None, None], cross, lmax, 1, cross, everywhere, everywhere)
    methods = Methods(10, 0, estimators=NAMES, estimator_covariance=covariance)
    tests = ClassicalTests(
        Workspace(cmb, tt, window, lmax, methods), [galaxies], Band(2, lmax), reconstruction
    )
    skies = [mocks.draw(seed) for seed in range(300)]
    temperature = cmb.analyse(np.array([sky.cmb * cmb.observed for sky in skies]), lmax)
    counts = np.array([sky.galaxies / sky.galaxies.mean() * galaxies.observed for sky in skies])
    data = galaxies.analyse(counts, limit)[:, None]
    expected = reconstruction.from_cut_sky(data) * per_mode(window[: lmax + 1])
    return [tests.run(*each)[0] for each in zip(data, temperature[:, None], expected, strict=True)]


@pytest.mark.parametrize("covariance", ["theory", "simulations"])
@pytest.mark.parametrize("name", NAMES)
def test_the_signal_is_recovered_and_fits(name, covariance):
    results = [each[name] for each in many_surveys(covariance)]
    amplitudes = np.array([each.amplitude.value for each in results])
    assert abs(amplitudes.mean() - 1) < 3 * amplitudes.std() / 300**0.5 < 0.07
    assert np.mean([each.amplitude.z for each in results]) > 2.8
    assert np.mean([each.correlation.z for each in results]) > 2.7
    assert stats.kstest([each.goodness_of_fit.pvalue for each in results], "uniform").pvalue > 0.01
    values = np.array([each.binned.values for each in results])
    assert (abs(values.mean(0) - results[0].binned.theory) < 3.5 * values.std(0) / 300**0.5).all()


def test_null_skies_give_uniform_pvalues_and_the_stated_errors():
    results = run(
        unrelated_skies(), simulator().draw(1), templates=[np.linspace(0, 1, 768) ** 4], check=False
    )
    for name in NAMES:
        estimates = [each.estimators[name] for each in results]
        for test in ("correlation", "amplitude", "model"):
            assert stats.kstest([getattr(each, test).pvalue for each in estimates], "uniform").pvalue > 0.01
        scatter = np.std([each.binned.values for each in estimates], axis=0)
        np.testing.assert_allclose(estimates[0].binned.errors, scatter, rtol=0.1)
        # The model is wrong for these skies, and K2 must notice.
        assert np.median([each.goodness_of_fit.pvalue for each in estimates]) < 0.1


def test_own_null_skies_set_the_errors():
    sky = simulator().draw(1)
    gaussian = run(sky.cmb, sky)
    own = run(sky.cmb, sky, simulations=2 * unrelated_skies()[:200], check=False)
    for name in NAMES:
        first, second = own.estimators[name], gaussian.estimators[name]
        assert first.amplitude.value == pytest.approx(second.amplitude.value)
        assert first.amplitude.error == pytest.approx(2 * second.amplitude.error, rel=0.15)
        assert first.correlation.error == pytest.approx(2 * second.correlation.error, rel=0.15)
    with pytest.raises(isw.InputError, match="cannot give the covariance"):
        run(sky.cmb, sky, simulations=unrelated_skies()[:12], estimator_covariance="simulations")


def test_a_sampled_covariance_does_not_flatter_its_own_skies():
    rng, bins, signal = np.random.default_rng(1), 12, np.ones(12)
    scatter = Scatter(np.eye(bins), signal, np.eye(bins))
    scores, fits = [], []
    for _ in range(300):
        sample = replace(scatter, null=rng.standard_normal((36, bins)))
        without, with_signal = fit_bins(rng.standard_normal((2, bins)) + np.c_[[0, 1]], signal, None, sample)
        scores.append(without[0].value / without[0].error)
        fits.append(with_signal[1].value / with_signal[1].expected)
    # Without leaving each sky out, both would be about 1.5.
    assert np.std(scores) == pytest.approx(1, abs=0.15)
    assert np.mean(fits) == pytest.approx(1, abs=0.1)


def test_a_full_sky_gives_the_papers_equations():
    sky = simulator(16).draw(2)
    overdensity = sky.galaxies / sky.galaxies.mean() - 1
    cmb, galaxies = (isw.SkyMap(each, pixel_window=False) for each in (sky.cmb, overdensity))
    result = isw.detect(cmb, galaxies, sky.spectra, shot_noise=0, lmin=2, lmax=4, check=False, **QUICK)
    t, g = analyse(np.array([sky.cmb - sky.cmb.mean(), overdensity]), 4)
    observed, own, modes = cross_power(t, g)[2:], cross_power(g, g)[2:], np.array([5, 7, 9])
    tt, gg, gt = (each[2:5] for each in (sky.spectra.tt, sky.spectra.gg, sky.spectra.gt))
    variance = (gt**2 + gg * tt) / modes
    misfit = np.sum((observed - gt) ** 2 / variance)
    for name in NAMES:
        # Three multipoles in three or more bins: each domain holds the same information.
        estimate = result.estimators[name]
        found = [estimate.correlation, estimate.amplitude, estimate.goodness_of_fit, estimate.model]
        wanted = [
            modes @ observed / (modes @ own),
            np.sum(gt * observed / variance) / np.sum(gt**2 / variance),
            misfit,
            np.sum(observed**2 / variance) - misfit,
        ]
        assert [each.value for each in found] == pytest.approx(wanted, rel=0.01)
        assert estimate.goodness_of_fit.modes == 3


def test_the_correlation_function_counts_pairs_and_needlets_multiply_maps():
    nside, lmax, rng = 16, 8, np.random.default_rng(3)
    mask = isw.galactic_mask(nside)
    t, g = synthesise(rng.standard_normal((2, 81)) * per_mode(np.r_[0, 0, np.ones(7)]), nside)
    result = isw.detect(t + g, g, cmb_mask=mask, galaxies_mask=mask, lmax=lmax, check=False, **QUICK)
    footprint = Footprint(mask, lmax)
    modes = footprint.analyse(np.array([t + g, g]) * mask, lmax)

    binned, (first, second) = result.estimators["correlation_function"].binned, synthesise(modes, nside)
    vectors = ducc0.healpix.Healpix_Base(nside, "RING").pix2vec(np.arange(mask.size))
    angles, edges = np.degrees(np.arccos((vectors @ vectors.T).clip(-1, 1))), [0, *binned.upper]
    sums, pairs = (
        np.histogram(angles, edges, weights=np.outer(*each))[0]
        for each in ((first, second), (mask, mask * 1.0))
    )
    np.testing.assert_allclose(binned.values[0], sums / pairs, atol=0.03 * binned.values.max())

    coefficients = synthesise(modes * per_mode(needlet_filter(np.arange(9) / NEEDLET_BASE**4) ** 0.5), nside)
    needlet = coefficients.prod(0).sum() / mask.sum()
    assert np.isclose(result.estimators["needlets"].binned.values, needlet, rtol=0.02).sum() == 1


@given(st.floats(1, 1000))
def test_needlets_sum_to_one(ell):
    assert needlet_filter(ell / NEEDLET_BASE ** np.arange(20)).sum() == pytest.approx(1)


@given(st.integers(2, 300), st.integers(0, 300), st.integers(1, 50))
def test_bins_cover_the_band(lmin, extent, narrowest):
    edges = multipole_edges(Band(lmin, lmin + extent), narrowest)
    assert (edges[0], edges[-1]) == (lmin, lmin + extent + 1)
    assert np.diff(edges).min() >= min(extent + 1, narrowest)


@pytest.mark.parametrize("covariance", ["theory", "simulations"])
def test_two_copies_of_a_tracer_add_nothing(covariance):
    sky = simulator().draw(4)
    spectra = sky.spectra
    twice = isw.Spectra(spectra.tt, np.tile(spectra.gg, (2, 2, 1)), np.tile(spectra.gt, (2, 1)))
    one = run(sky.cmb, sky, estimator_covariance=covariance)
    two = run(sky.cmb, sky, [sky.galaxies] * 2, spectra=twice, estimator_covariance=covariance)
    assert two.cross_spectrum.values.shape[0] == 2
    for name in NAMES:
        for test in ("correlation", "amplitude"):
            first, second = (getattr(each.estimators[name], test) for each in (one, two))
            assert (second.value, second.z) == pytest.approx((first.value, first.z), rel=0.01)


def test_a_projected_template_changes_nothing():
    sky, template = simulator().draw(5), np.sin(np.linspace(0, 9, 768))
    overdensity = sky.galaxies / sky.galaxies.mean() - 1
    dirty = sky.cmb + 100 * template, sky, overdensity + 0.05 * template
    clean = run(sky.cmb, sky, overdensity, templates=[template], check=False)
    projected, left_in = run(*dirty, templates=[template], check=False), run(*dirty, check=False)
    for name in NAMES:
        z = clean.estimators[name].amplitude.z
        assert projected.estimators[name].amplitude.z == pytest.approx(z, abs=1e-4)
        assert abs(left_in.estimators[name].amplitude.z - z) > 0.5


def test_ranges_and_stacks_give_what_single_runs_do():
    sky = simulator().draw(6)
    grid = run([sky.cmb_without_isw, sky.cmb], sky, ranges=[(2, 16), (5, 9), (3, 3)])
    alone = run(sky.cmb, sky, lmin=5, lmax=9)
    for name in NAMES:
        first, second = grid.detections[1][1].estimators[name], alone.estimators[name]
        assert (first.amplitude.value, first.amplitude.z) == pytest.approx(
            (second.amplitude.value, second.amplitude.z), rel=1e-4
        )
        assert grid.detections[2][0].estimators[name].goodness_of_fit.modes == 1
    assert "Needlets λ (K1)" in [row[1] for row in report_of(grid).tables[0].rows]


def test_without_a_theory_k0_is_calibrated_on_each_maps_own_power():
    sky = simulator().draw(7)
    found, *others = run(
        np.array([sky.cmb, *unrelated_skies()[:60]]), sky, spectra=None, estimators="spectra"
    )
    assert found.estimators["spectra"].correlation.z > 2
    assert found.estimators["spectra"].amplitude is found.cross_spectrum.theory is None
    assert (
        stats.kstest([each.estimators["spectra"].correlation.pvalue for each in others], "uniform").pvalue
        > 0.01
    )


def test_every_detection_with_a_theory_keeps_its_cross_spectrum():
    sky = simulator().draw(8)
    plain, full = run(sky.cmb, sky, estimators=()), run(sky.cmb, sky)
    assert not plain.estimators
    for part in ("values", "errors", "theory"):
        np.testing.assert_allclose(getattr(plain.cross_spectrum, part), getattr(full.cross_spectrum, part))
    with pytest.raises(isw.InputError, match="use one of 'spectra'"):
        run(sky.cmb, sky, estimators=["wavelets"])


def test_the_command_adds_rows_and_fields(run_isw, tmp_path, data):
    done = run_isw(
        *("detect", "--cmb", data / "cmb/planck_smica_128.fits", "--cmb-fwhm", 60),
        *("--cmb-mask", data / "masks/planck_common_128.fits", "--galaxies", data / "galaxies/2mpz_64.fits"),
        *("--galaxies-mask", data / "masks/extinction_64.fits", "--nz", data / "galaxies/2mpz_nz.txt"),
        *("--lmax", 40, "--simulations", 32, "--estimator", "spectra", "--estimator", "needlets"),
        *("--json", "out.json"),
    )
    assert "Spectra Δχ² (K3)" in done.stdout, done.stderr
    saved = json.loads((tmp_path / "out.json").read_text())
    assert list(saved["estimators"]) == ["spectra", "needlets"]
    for estimate in isw.Detection.load(tmp_path / "out.json").estimators.values():
        assert estimate.amplitude.z == pytest.approx(saved["exact"]["z"], abs=0.4)
