import dataclasses

import numpy as np
import pytest
from scipy import stats

import isw
from isw.campaigns.study import Masks
from tests.campaigns.small import assert_same_rows, reference, small

MAP_TESTS = ("correlation", "amplitude", "model", "exact")


@pytest.fixture(scope="module")
def euclid():
    return isw.campaign(survey="euclid", skies=100, nside=16, lmax=32, simulations=500, resamples=0, rng=5)


def test_the_table_is_sorted_with_four_rows_for_each_sky():
    table = reference().table
    cases = [(sky, on, cut) for sky in range(24) for on in (False, True) for cut in (False, True)]
    assert table["sky", "isw", "masked"].as_array().tolist() == cases
    assert table["isw"].dtype == table["masked"].dtype == bool
    assert len(set(table["exact_z"])) == len(table)


def assert_agrees_with_detect(result, survey, sky):
    settings = result.settings
    for row in result.table[result.table["sky"] == sky]:
        mock = isw.simulate(survey, settings["nside"], field=settings["field"], rng=row["seed"])
        tracers = [
            isw.Tracer(counts, mask if row["masked"] else None, shot_noise=noise)
            for counts, mask, noise in zip(mock.galaxies, mock.galaxies_mask, mock.shot_noise, strict=True)
        ]
        found = isw.detect(
            mock.cmb if row["isw"] else mock.cmb_without_isw,
            tracers,
            mock.spectra,
            cmb_mask=mock.cmb_mask if row["masked"] else None,
            **{name: settings[name] for name in ("lmin", "lmax", "simulations", "threshold", "estimators")},
            check=False,
            rng=result.seed,
        )
        spectra = found.estimators["spectra"]
        expected = {f"{test}_z": getattr(found, test).z for test in MAP_TESTS} | {
            "correlation_value": found.correlation.value,
            "exact_value": found.exact.value,
            "exact_error": found.exact.error,
            "amplitude_value": found.amplitude.value * found.response / row["response"],
            "correlation_bootstrap_z": found.correlation.bootstrap_z,
            "amplitude_bootstrap_z": found.amplitude.bootstrap_z,
            "spectra_correlation_z": spectra.correlation.z,
            "spectra_amplitude_z": spectra.amplitude.z,
            "spectra_goodness_of_fit_pvalue": spectra.goodness_of_fit.pvalue,
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_a_sky_agrees_with_detect_on_the_same_maps():
    assert_agrees_with_detect(reference(), ["euclid"], 7)


def test_so_do_two_tracers_on_the_users_masks_and_options():
    north = np.arange(12 * 16**2) < 2400
    surveys = [
        dataclasses.replace(isw.survey_preset("euclid"), cmb_mask=north),
        dataclasses.replace(isw.survey_preset("2mass"), galaxies_mask=north[::-1]),
    ]
    result = small(survey=surveys, field="lognormal", skies=1, lmin=3, lmax=12, threshold="hard")
    assert_agrees_with_detect(result, surveys, 0)


def test_euclid_is_detected_at_the_expected_level(euclid):
    assert 4.0 < euclid.summary("exact", isw=True).z < 5.8
    assert euclid.summary("exact", isw=True, masked=False).z == pytest.approx(5.79, abs=0.35)


@pytest.mark.parametrize("masked", [False, True])
def test_every_test_is_calibrated_without_the_signal_and_not_with_it(euclid, masked):
    for test in euclid.tests:
        assert stats.kstest(euclid.values(f"{test}_z", isw=False, masked=masked), "norm").pvalue > 0.003
        assert stats.kstest(euclid.values(f"{test}_z", isw=True, masked=masked), "norm").pvalue < 1e-20


@pytest.mark.parametrize("column", ["goodness_of_fit_pvalue", "spectra_goodness_of_fit_pvalue"])
def test_the_true_model_fits(euclid, column):
    assert stats.kstest(euclid.values(column, isw=True), "uniform").pvalue > 0.003


def test_the_shared_response_makes_the_amplitude_unbiased(euclid):
    amplitude, exact = (euclid.values(column, isw=True) for column in ("amplitude_value", "exact_value"))
    assert amplitude.mean() == pytest.approx(1, abs=0.07)
    # The two share most of their noise, so their ratio tells the raw amplitude from the corrected one.
    ratio = amplitude.mean() / exact.mean()
    assert abs(ratio - 1) < 0.025 < abs(ratio * euclid.values("response", isw=True)[0] - 1)


def test_k4_is_the_papers_uncalibrated_statistic(euclid):
    full = {"isw": False, "masked": False}
    np.testing.assert_allclose(euclid.values("k4", **full), euclid.values("amplitude_z", **full), atol=0.05)
    k4, pvalue = (euclid.values(column, isw=False)[0] for column in ("k4", "amplitude_pvalue"))
    assert pvalue == (1 + np.sum(euclid.null_k4 >= k4)) / 501
    assert 0.8 < euclid.null_k4.std() < 1.05


def test_rows_depend_on_neither_workers_nor_the_number_of_skies():
    assert_same_rows(small(skies=5, workers=3), range(5))


def test_another_seed_gives_other_skies():
    assert not np.isin(small(skies=2, rng=2).table["exact_z"], reference().table["exact_z"]).any()


def test_a_survey_with_no_masks_has_equal_full_and_masked_rows():
    survey = dataclasses.replace(isw.survey_preset("euclid"), cmb_mask=None, galaxies_mask=None)
    result = small(survey=survey, skies=2)
    assert result.null_k4 is None
    assert (
        result.values("amplitude_z", isw=True) == result.values("amplitude_z", isw=True, masked=False)
    ).all()


def test_failing_skies_are_reported_spare_their_batch_and_are_run_again(monkeypatch, tmp_path):
    observe, seeds = Masks.observe, reference().values("seed", isw=True)

    def faulty(view, sky):
        if sky.seed == seeds[1]:
            raise MemoryError("no room")
        return observe(view, dataclasses.replace(sky, cmb=sky.cmb * np.nan) if sky.seed == seeds[6] else sky)

    with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="2 of 8 skies failed"):
        patch.setattr(Masks, "observe", faulty)
        result = small(skies=8, output=tmp_path)
    assert [failure.sky for failure in result.failures] == result.table.meta["failed_skies"] == [1, 6]
    assert result.failures[0].error == "MemoryError: no room"
    assert isw.read_campaign(tmp_path).failures == result.failures
    assert_same_rows(result, {0, 2, 3, 4, 5, 7})

    resumed = small(skies=8, output=tmp_path)
    assert resumed.failures == ()
    assert_same_rows(resumed, range(8))


def test_if_every_sky_fails_that_is_an_error(monkeypatch):
    monkeypatch.setattr(Masks, "test", lambda *given: 1 / 0)
    with pytest.raises(isw.IswError, match="sky 0 failed with ZeroDivisionError"):
        small(skies=2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"skies": 0}, "skies=0"),
        ({"skies": 2.5}, "skies=2.5"),
        ({"nside": "8"}, "nside='8'"),
        ({"lmax": 17}, "use lmax <= 16"),
        ({"survey": "desi"}, "survey='desi'"),
        ({"field": "uniform"}, "field='uniform'"),
        ({"simulations": 5}, "simulations=5"),
        ({"simulations": 100_000, "nside": 512, "lmax": 1000}, "GiB of null skies"),
        ({"estimators": ["stacking"]}, "stacking"),
        ({"executor": 4}, "get_executor"),
        ({"rng": -1}, "rng=-1"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(changes, message, tmp_path):
    with pytest.raises(isw.InputError, match=message):
        small(**changes, output=tmp_path / "run")
    assert not list(tmp_path.iterdir())
