import dataclasses
import json

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import isw
from isw.anomalies.comparison import LEVELS, compare, evidence
from isw.report.content import report_of
from tests.multipoles.skies import cosecant, simulated

CL = isw.cmb_spectrum()
VARIANCES = np.repeat(CL[2:4], [5, 7])


@pytest.fixture(scope="module")
def result():
    """Data that say nothing, and a sky whose planes both hold the ecliptic pole, under two spectra."""
    ignorant = isw.Posterior(np.full(12, 1e-6), np.diag(VARIANCES), ells=(2, 3), cl=CL)
    planar = isw.Posterior(20 * np.eye(12)[[4, 11]].sum(axis=0), 1e-4 * np.eye(12), ells=(2, 3), cl=CL)
    posteriors = {"ignorant": ignorant, "planar": planar, "reduced": dataclasses.replace(planar, cl=CL / 4)}
    own = {
        "first": lambda modes: modes[:, 0],
        "last": isw.Statistic(lambda modes: modes[:, -1], tail="low", label="a33"),
    }
    return isw.multipole_anomalies(posteriors, statistics=own, samples=100_000, pole=(0, 0), rng=0)


def test_data_that_say_nothing_show_nothing(result):
    treatment = result.treatments["ignorant"]
    for comparison in treatment.statistics.values():
        assert (comparison.pvalue, comparison.anomalous) == approx((0.5, 0.05), abs=0.005)
        assert comparison.pvalue_quantiles == approx(LEVELS, abs=0.01)
    for region in treatment.regions.values():
        assert region.error is None or abs(region.bayes_factor - 1) < 3.5 * region.error
    assert treatment.regions["align2"].isotropic == approx(0.02 * treatment.regions["align1"].isotropic)


def test_an_aligned_sky_is_found(result):
    treatment = result.treatments["planar"]
    assert {name for name, item in treatment.statistics.items() if item.anomalous > 0.95} >= {
        "axes",
        "area3",
        "pole32",
    }
    assert treatment.regions["axes>0.98"].bayes_factor == approx(50, rel=0.1)
    assert treatment.regions["align2"].bayes_factor == approx(1 / (0.02 * 0.00131), rel=0.3)
    assert treatment.multipoles[3].axis == approx([0, 0, 1])
    assert treatment.multipoles[3].vectors[:, 2] == approx(0, abs=1e-12)
    verdict = report_of(result).verdict
    assert "Ignorant: no anomaly" in verdict
    assert "Planar: anomalous in" in verdict


def test_each_treatment_has_its_own_isotropic_skies(result):
    for name, variance in ("planar", CL[3]), ("reduced", CL[3] / 4):
        statistics = result.treatments[name].statistics
        assert statistics["last"].pvalue == approx(stats.norm.cdf(20 / variance**0.5), abs=0.005)
        assert statistics["power3"].pvalue == approx(stats.chi2.cdf(400 / variance, 7), abs=0.005)
        assert statistics["last"].at_mean == 20


def test_the_saved_result_is_small_and_whole(result, tmp_path):
    result.save(tmp_path / "result.json")
    assert (tmp_path / "result.json").stat().st_size < 600_000
    loaded = isw.Anomalies.load(tmp_path / "result.json")
    assert loaded.to_dict() == result.to_dict()
    assert report_of(loaded) == report_of(result)


def test_the_seed_alone_sets_the_result():
    posterior = isw.Posterior(np.ones(14), np.eye(14), ells=(2, 4), cl=CL)
    first = isw.multipole_anomalies(posterior, samples=20_000, workers=1)
    assert list(first.treatments["map"].statistics) == ["power2", "power4"]
    assert (
        isw.multipole_anomalies(posterior, samples=20_000, rng=first.seed, workers=3).to_dict()
        == first.to_dict()
    )


def test_a_comparison_of_two_gaussians():
    rng = np.random.default_rng(0)
    found = compare("x", "high", 2, rng.normal(2, 0.5, 300_000), rng.standard_normal(300_000))
    assert found.pvalue == approx(stats.norm.sf(2 / 1.25**0.5), rel=0.03)
    assert found.posterior.quantiles == approx(stats.norm.ppf(LEVELS, 2, 0.5), abs=0.01)
    edges = found.isotropic.edges
    assert found.isotropic.density == approx(np.diff(stats.norm.cdf(edges)) / np.diff(edges), abs=0.015)
    assert compare("x", "low", 1, np.ones(100), np.ones(100)).pvalue == 1


def test_the_monte_carlo_error_of_a_bayes_factor():
    rng = np.random.default_rng(1)
    runs = [evidence("x", rng.random(4000) < 0.3, rng.random(4000) < 0.05) for _ in range(300)]
    assert np.std([run.bayes_factor for run in runs]) == approx(
        np.mean([run.error for run in runs]), rel=0.12
    )
    none, some = np.zeros(100, bool), np.arange(100) < 30
    assert (evidence("x", none, some).limit, evidence("x", none, some).bayes_factor) == ("upper", approx(0.1))
    assert evidence("x", some, none).limit == "lower"
    assert evidence("x", none, none).bayes_factor is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistics": {"x": np.sum}}, "one finite number for each row"),
        ({"statistics": {"x": 3}}, "function of the modes"),
        ({"statistics": {"axes": lambda modes: modes[:, 0]}}, "none of"),
        ({"samples": 10**9}, "above the limit"),
        ({"posteriors": []}, "dictionary"),
    ],
)
def test_bad_input(options, message):
    posterior = isw.Posterior(np.ones(12), np.eye(12), ells=(2, 3), cl=CL)
    with pytest.raises(isw.InputError, match=message):
        isw.multipole_anomalies(**{"posteriors": posterior, "samples": 100} | options)


def test_the_command_compares_treatments(run_isw, tmp_path):
    sky, mask, dust = simulated(1, 8)[0][0] + 20 * cosecant(8), isw.galactic_mask(8), cosecant(8)
    for name, values in ("cmb", sky), ("mask", mask), ("dust", dust):
        np.save(tmp_path / name, values)
    line = "multipoles --cmb cmb.npy --cmb-mask mask.npy --template dust.npy"
    line += " --template-prior amplitude=19,variance=4"
    run = run_isw(
        *line.split(),
        *[
            "--compare",
            "--ells",
            "2-4",
            "--samples",
            "2000",
            "--seed",
            "3",
            "--json",
            "out.json",
            "--getdist",
            "chain",
        ],
    )
    assert run.returncode == 0, run.stderr
    assert "ALIGN1" in run.stdout
    assert "NOT CONVERGED" in run.stdout
    assert (tmp_path / "chain.txt").exists()

    saved = json.loads((tmp_path / "out.json").read_text())
    assert list(saved["treatments"]) == ["full sky", "masked", "masked, templates"]
    expected = isw.multipole_posterior(
        sky, mask, templates=[isw.Template(dust, amplitude=19, variance=4)], ells=(2, 3, 4)
    )
    assert saved["treatments"]["masked, templates"]["mean"] == approx(expected.mean)
    assert saved["treatments"]["masked, templates"]["amplitudes"]["dust"]["value"] == approx(
        expected.amplitudes[0]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--ells two", "2,3"),
        ("--template-prior huge", "not flat"),
        ("--template-prior flat", "for each --template"),
        ("--json cmb.npy", "also an input"),
    ],
)
def test_the_command_refuses_in_a_line(run_isw, tmp_path, options, message):
    np.save(tmp_path / "cmb", np.zeros(12))
    run = run_isw("multipoles", "--cmb", "cmb.npy", *options.split())
    assert run.returncode != 0
    assert message in run.stderr
    assert "Traceback" not in run.stderr
