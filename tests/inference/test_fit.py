from dataclasses import replace

import numpy as np
import pytest

import isw
from isw.report.content import report_of
from tests.inference.ideal import euclid, scattered

BANDS = scattered(euclid(), 2)


@pytest.fixture(scope="module")
def files(data):
    pytest.importorskip("sacc")
    return data.parent / "survey-data" / "bandpowers"


def moments(values, log_density):
    weights = np.exp(log_density - np.max(log_density))
    mean = np.average(values, weights=weights)
    return mean, np.average((values - mean) ** 2, weights=weights) ** 0.5


def test_a_linear_fit_is_least_squares():
    cross = BANDS.select(BANDS.spectra["g0", "T"])
    template = euclid().values[BANDS.spectra["g0", "T"]]
    weighted = np.linalg.solve(cross.covariance, template)
    amplitude, error = weighted @ cross.values / (weighted @ template), (weighted @ template) ** -0.5
    result = isw.fit(cross, rng=0)
    assert (result.mean["A"], result.error["A"]) == pytest.approx((amplitude, error), rel=2e-3)
    assert result.interval["A"] == pytest.approx((amplitude - error, amplitude + error), rel=2e-3)
    assert result.interval95["A"][1] == pytest.approx(amplitude + 2 * error, rel=2e-3)
    assert result.significance == pytest.approx(amplitude / error, rel=1e-3)
    assert result.degrees_of_freedom == len(template) - 1
    assert result.chain["A"].std() == pytest.approx(error, rel=0.03)
    assert result.prior_limited == {}


def test_a_weak_bias_is_integrated_exactly():
    """Two auto bands leave the bias to 15%, which skews A."""
    bands = BANDS.select((BANDS.pairs[:, 1] == 1) | (BANDS.ell < 6))
    likelihood = isw.Likelihood(bands, priors={"noise_g0": bands.tracers[0].noise})
    amplitudes, biases = np.meshgrid(np.linspace(-0.5, 5, 45), np.linspace(0.06, 2.2, 36))
    grid = np.vectorize(lambda a, b: likelihood(A=a, bias_g0=b))(amplitudes, biases)
    result = isw.fit(likelihood, {"A": (-0.5, 5)}, rng=0)
    for name, values in (("A", amplitudes), ("bias_g0", biases)):
        mean, error = moments(values, grid)
        assert (result.mean[name], result.error[name]) == pytest.approx((mean, error), abs=0.06 * error)
    assert result.mean["A"] > result.best["A"] + 0.1 * result.error["A"]


def test_a_fit_of_w0_is_its_likelihood_on_a_grid():
    likelihood, grid = isw.Likelihood(BANDS), np.linspace(-1.98, -0.32, 43)
    mean, error = moments(grid, np.array([likelihood(w0=each) for each in grid]))
    result = isw.fit(likelihood, ["w"], rng=0)
    assert (result.mean["w"], result.error["w"]) == pytest.approx((mean, error), abs=0.05 * error)
    assert result.significance is None and result.delta_chi2 > 4


def test_intervals_cover_the_truth_unless_the_covariance_is_wrong():
    ideal = euclid(edges=(2, 8, 20, 40))

    def covered(bands):
        intervals = [isw.fit(replace(bands, values=each), samples=400, rng=0).interval["A"] for each in draws]
        return np.mean([low < 1 < high for low, high in intervals])

    draws = [scattered(ideal, seed).values for seed in range(150)]
    assert 0.58 < covered(ideal) < 0.78
    draws = draws[:25]
    assert covered(replace(ideal, covariance=ideal.covariance / 9)) < 0.5


def test_lensing_calibrates_the_bias():
    bands = euclid(lensing=True)
    truth = isw.Likelihood(bands).model({"bias_g0": 2, "sigma8": 0.7})
    result = isw.fit(replace(bands, values=truth), ["sigma8"], rng=0)
    assert (result.best["bias_g0"], result.best["sigma8"]) == pytest.approx((2, 0.7), rel=1e-3)
    assert result.error["sigma8"] < 0.03


def test_each_tracer_may_have_its_own_amplitude():
    bands = euclid(2)
    truth = isw.Likelihood(bands).model({"A_g0": 0.5, "A_g1": 2})
    result = isw.fit(replace(bands, values=truth), ["A_g0", "A_g1"], rng=0)
    assert (result.best["A_g0"], result.best["A_g1"]) == pytest.approx((0.5, 2), rel=1e-3)
    assert isw.fit(bands, redshift_bins=[0, 0.8], rng=0).parameters == ("A_0", "A_1")
    with pytest.raises(isw.InputError, match="A changes no band"):
        isw.fit(bands, ["A", "A_g0", "A_g1"])


@pytest.mark.parametrize(
    ("prior", "side", "words"),
    [
        ((1, 5), "lower", "A < "),
        ((-5, 1.1), "upper", "A > "),
        ((0.9, 1.1), "both", "barely constrain A"),
        (isw.Prior(mean=1, error=0.1), "both", "barely constrain A"),
        ((-0.5, 2.5), None, "A = 1.0"),
    ],
)
def test_a_prior_that_sets_a_limit_is_named(prior, side, words):
    result = isw.fit(euclid(), {"A": prior}, rng=0)
    assert result.prior_limited.get("A") == side
    assert words in report_of(result).verdict


def test_the_verdict_doubts_a_bad_fit_or_a_short_chain():
    result = isw.fit(replace(BANDS, covariance=BANDS.covariance / 4), rng=0)
    assert "fits badly" in report_of(result).verdict
    unsettled = replace(result, convergence=replace(result.convergence, converged=False))
    assert report_of(unsettled).verdict.startswith("The chains did not converge")


def test_kelvin_taken_for_microkelvin_leads_the_verdict():
    unit = np.where(BANDS.pairs[:, 1] == 1, 1e-6, 1)
    bands = replace(BANDS, values=BANDS.values * unit, covariance=BANDS.covariance * np.outer(unit, unit))
    assert report_of(isw.fit(bands, rng=0)).verdict.startswith(
        "The spectra with the temperature are far too small"
    )


def test_several_amplitudes_are_drawn_from_their_posterior():
    likelihood = isw.Likelihood(euclid(2))
    result = isw.fit(likelihood, ["A_g0", "A_g1"], rng=0)
    covariance = np.linalg.inv(likelihood.fisher(["A_g0", "A_g1"]))
    np.testing.assert_allclose(
        np.cov(result.chain["A_g0"], result.chain["A_g1"]), covariance, atol=0.06 * covariance.max()
    )


def test_the_seed_repeats_a_fit_and_getdist_reads_it(tmp_path):
    result = isw.fit(BANDS, {"A": (0, 3)})
    assert isw.fit(BANDS, {"A": (0, 3)}, rng=result.seed) == result
    result.save_getdist(tmp_path / "chain")
    samples = pytest.importorskip("getdist").loadMCSamples(str(tmp_path / "chain"), no_cache=True)
    assert samples.mean("bias_g0") == pytest.approx(result.mean["bias_g0"], abs=0.1 * result.error["bias_g0"])
    assert (samples.ranges.getLower("A"), samples.ranges.getUpper("A")) == (0, 3)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (["H0"], "'H0' is unknown"),
        (3, "list of names"),
        ({"w0": (-0.5, -0.3), "wa": (1, 2)}, r"w0 \+ wa >= 0"),
        ({"bias_g0": 1.2}, "nothing to fit"),
    ],
)
def test_what_cannot_be_fitted_is_refused(parameters, message):
    with pytest.raises(isw.InputError, match=message):
        isw.fit(BANDS, parameters)


def test_plancks_isw_lensing_amplitude(files):
    result = isw.fit(files / "planck_pr4_isw_lensing.fits", ["A"], rng=0)
    assert (result.mean["A"], result.error["A"]) == pytest.approx((0.918, 0.225), abs=0.005)


def test_five_surveys_detect_the_effect(files):
    result = isw.fit(files / "stolzner2018.fits", ["A"], rng=0)
    assert 1.5 < result.mean["A"] < 2.1
    assert 4.4 < result.mean["A"] / result.error["A"] < result.significance < 5.3


def test_quasars_with_no_temperature_fit_their_biases(files):
    result = isw.fit(files / "quaia_planck_lensing.fits", rng=0)
    # The quasar bias 0.278 ((1 + z)² - 6.565) + 2.393 is 1.7 and 3.3 at the two samples' mean redshifts.
    assert (result.mean["bias_qso0"], result.mean["bias_qso1"]) == pytest.approx((1.7, 3.3), rel=0.15)
    assert result.pvalue > 0.05 and result.delta_chi2 is None
