"""Bias, shot noise and several tracers."""

from dataclasses import replace

import healpy as hp
import numpy as np
import pytest

import isw
from isw.mocks.simulator import Simulator
from tests.detection.skies import cut, draw, on_pixels

QUICK = {"simulations": 10, "resamples": 0, "iterations": 2}


@pytest.fixture(scope="module")
def shallow():
    survey = replace(isw.survey_preset("2mass"), density=2e-3)
    return survey, Simulator(survey, 32, field="lognormal").draw(1)


def fitted(survey, sky, galaxies, **options):
    masks = {"cmb_mask": sky.cmb_mask, "galaxies_mask": sky.galaxies_mask}
    return isw.detect(sky.cmb, galaxies, nz=survey.nz, cosmology="wmap7", **masks, **QUICK, **options)


def test_counts_give_their_bias_and_poisson_noise(shallow):
    survey, sky = shallow
    result = fitted(survey, sky, sky.galaxies)
    assert result.bias == pytest.approx(1.27, rel=0.06)
    assert result.shot_noise == pytest.approx(hp.nside2pixarea(32) / sky.galaxies[sky.galaxies_mask].mean())


@pytest.mark.parametrize("form", [lambda n: 100 * n, lambda n: n / n.mean(), lambda n: n / n.mean() - 1])
def test_rescaled_counts_and_overdensities_get_their_noise_from_their_power(shallow, form):
    survey, sky = shallow
    result = fitted(survey, sky, form(sky.galaxies), bias=1.27)
    assert result.shot_noise == pytest.approx(survey.shot_noise, rel=0.25)
    assert result.exact.z == pytest.approx(fitted(survey, sky, sky.galaxies).exact.z, abs=0.05)


def test_the_amplitude_depends_on_the_bias_and_z_does_not():
    survey = isw.survey_preset("euclid")
    sky = isw.simulate(survey, 16, rng=2)
    right, doubled = (fitted(survey, sky, sky.galaxies, bias=bias) for bias in (1, 2))
    assert doubled.exact.value == pytest.approx(right.exact.value / 2, rel=0.02)
    assert doubled.exact.z == pytest.approx(right.exact.z, abs=0.01)
    assert any("times what was assumed" in said for said in doubled.doubts)
    assert not any("times what was assumed" in said for said in right.doubts)


@pytest.mark.parametrize("preset", ["2mass", "euclid"])
def test_two_copies_of_a_tracer_tell_no_more_than_one(preset):
    survey = replace(isw.survey_preset(preset), density=5e-4 if preset == "2mass" else 30)
    sky = isw.simulate(survey, 16, rng=3)
    tracer = isw.Tracer(sky.galaxies, sky.galaxies_mask, nz=survey.nz, bias=survey.bias)
    one, two = (
        isw.detect(sky.cmb, [tracer] * copies, cmb_mask=sky.cmb_mask, cosmology="wmap7", **QUICK)
        for copies in (1, 2)
    )
    assert two.exact.z == pytest.approx(one.exact.z, abs=0.05)
    assert two.exact.error == pytest.approx(one.exact.error, rel=0.03)
    assert [each.exact.value for each in two.tracers] == pytest.approx([one.exact.value] * 2, rel=1e-3)
    np.testing.assert_allclose(two.tracer_covariance, one.exact.error**2, rtol=1e-3)


def test_five_bins_reach_their_forecast_with_a_calibrated_null_and_covariance():
    bins = isw.survey_preset("euclid").split(5)
    simulator, rng = Simulator(bins, 16), np.random.default_rng(4)
    signal, null = [], []
    for seed in range(12):
        sky = simulator.draw(seed)
        tracers = [isw.Tracer(*pair) for pair in zip(sky.galaxies, sky.galaxies_mask, strict=True)]
        cmb = np.vstack([sky.cmb, on_pixels(draw(sky.spectra.tt, rng, 50), 16)])
        first, *rest = isw.detect(cmb, tracers, sky.spectra, cmb_mask=sky.cmb_mask, **QUICK)
        signal, null = [*signal, first], null + rest
    expected = isw.forecast(bins, lmax=32, sky_fraction=sky.cmb_mask.mean()).signal_to_noise
    assert np.mean([1 / each.exact.error for each in signal]) == pytest.approx(expected, rel=0.1)
    assert np.mean([each.exact.value for each in signal]) == pytest.approx(1, abs=0.15)
    assert np.std([each.exact.z for each in null]) == pytest.approx(1, abs=0.08)
    whitened = [
        np.linalg.solve(np.linalg.cholesky(each.tracer_covariance), [one.exact.value for one in each.tracers])
        for each in null
    ]
    np.testing.assert_allclose(np.cov(whitened, rowvar=False), np.eye(5), atol=0.17)


def test_lensing_is_a_tracer_with_its_own_mask():
    survey, noise = isw.survey_preset("2mass"), 2e-8
    simulator = Simulator(survey, 8, lensing_noise=noise)
    results = []
    for seed in range(40):
        sky = simulator.draw(seed)
        tracers = [
            isw.Tracer(sky.galaxies, sky.galaxies_mask),
            isw.Tracer(sky.convergence, cut(8), lensing=True, shot_noise=np.full(33, noise)),
        ]
        results.append(
            isw.detect([sky.cmb, sky.cmb_without_isw], tracers, sky.spectra, cmb_mask=sky.cmb_mask, **QUICK)
        )
    error = np.mean([signal.exact.error for signal, _ in results])
    assert error < 0.3 * results[0][0].tracers[0].exact.error
    means = np.mean([[each.exact.value for each in pair] for pair in results], axis=0)
    assert means == pytest.approx([1, 0], abs=3 * error / np.sqrt(40))


def test_the_minimum_variance_map_has_the_error_that_it_states():
    simulator = Simulator(isw.survey_preset("euclid").split(2), 8)
    squares = []
    for seed in range(25):
        sky = simulator.draw(seed)
        tracers = [isw.Tracer(*pair) for pair in zip(sky.galaxies, sky.galaxies_mask, strict=True)]
        field = isw.reconstruct_isw(tracers, sky.spectra, draws=32, rng=seed)
        truth = hp.alm2map(hp.map2alm(sky.isw, 16), 8)
        inpainted = isw.detect(sky.cmb, tracers, sky.spectra, resamples=0).isw_map
        squares.append([(field.map - truth) ** 2, field.error_map**2, (inpainted - truth) ** 2, truth**2])
    actual, stated, inpainted, whole = np.mean(squares, axis=0)
    mask = sky.galaxies_mask[0]
    for region in (mask, ~mask):
        assert actual[region].mean() == pytest.approx(stated[region].mean(), rel=0.25)
    assert stated[~mask].mean() > stated[mask].mean()
    assert actual.mean() < inpainted.mean() < whole.mean()
