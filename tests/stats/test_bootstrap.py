import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import isw
from bench import baselines
from isw.report.content import report_of
from isw.stats.bootstrap import saddlepoint_significance, sign_keys
from tests.stats.reference_signs import flips

WILD = ["restricted", "leverage"]
TERMS = np.arange(1, 21) ** -0.5 * np.where(np.arange(20) % 5 == 3, -1, 1)
EXACT_PVALUE = 3177 / 2**20


def red_modes(seed, count=120, slope=0.0):
    y, x = np.random.default_rng(seed).standard_normal((2, count)) * np.arange(4, count + 4) ** -0.5
    return y + slope * x, x


def paper_fit(y, x):
    """Eq 11 and 32-33, and Eq 35 over all signs, for each row of y."""
    slope = y @ x / (x @ x)
    residual = (y - np.multiply.outer(slope, x)) / (1 - x**2 / (x @ x))
    return slope, residual, np.linalg.norm(x * residual, axis=-1) / (x @ x)


def test_restricted_pvalue_matches_enumeration(vector_path):
    result = isw.wild_bootstrap(TERMS, np.ones(20), resamples=10**6, rng=1)
    assert result.pvalue == pytest.approx(EXACT_PVALUE, abs=3 * (EXACT_PVALUE / 1e6) ** 0.5)
    assert result.pvalue == (1 + np.sum(result.null >= result.statistic)) / (1 + 10**6)
    assert result.z == pytest.approx(stats.norm.isf(result.pvalue))
    assert not result.extrapolated


@pytest.mark.parametrize("boost", [1, 1e3])
def test_leverage_form_follows_the_paper_resample_by_resample(vector_path, boost):
    y, x = red_modes(0, slope=0.3)
    x[7] *= boost
    result = isw.wild_bootstrap(y, x, method="leverage", resamples=500, rng=3)
    key, top_key = sign_keys(3)
    flipped = flips(key, 0, 500, x.size)
    flipped[np.abs(x).argmax()] = flips(top_key, 0, 500, 1)[0]
    slope, residual, error = paper_fit(y, x)
    slopes, _, errors = paper_fit((1 - 2 * flipped.T) * residual, x)
    assert (result.value, result.error, result.statistic) == pytest.approx((slope, error, slope / error))
    # As an angle, since rounding in a ratio grows with its square where the error nearly vanishes.
    np.testing.assert_allclose(np.arctan(result.null), np.arctan2(slopes, errors), rtol=0, atol=2e-6)


def test_error_is_the_spread_of_the_slope_over_all_signs():
    y, x = red_modes(1, count=9)
    slope, residual, _ = paper_fit(y, x)
    samples = slope * x + np.array(list(itertools.product([1, -1], repeat=9))) * residual
    assert isw.wild_bootstrap(y, x, rng=0).error == pytest.approx(np.std(samples @ x / (x @ x)))


@pytest.mark.parametrize("method", WILD)
def test_pvalue_agrees_with_numpy(method):
    y, x = red_modes(2, count=500, slope=0.1)
    expected = getattr(baselines, f"{method}_pvalue")(y, x, 10**5, np.random.default_rng(0))
    result = isw.wild_bootstrap(y, x, method=method, resamples=10**5, rng=0)
    assert result.pvalue == pytest.approx(expected, abs=4 * np.sqrt(2 * expected / 1e5))


@pytest.mark.parametrize("method", WILD)
@pytest.mark.parametrize(("copies", "rate"), [(1, 0.05), (2, 0.12)])
def test_rejection_rate_is_nominal_unless_modes_are_counted_twice(method, copies, rate):
    skies = (np.tile(red_modes(seed, count=400), copies) for seed in range(2000))
    pvalues = [
        isw.wild_bootstrap(*sky, method=method, resamples=399, rng=i).pvalue for i, sky in enumerate(skies)
    ]
    assert np.mean(np.array(pvalues) <= 0.05) == pytest.approx(rate, abs=3 * np.sqrt(rate / 2000))


def test_parametric_form_matches_gaussian_skies():
    y, x = red_modes(3, slope=0.3)
    variance = 1 / np.arange(4, 124)
    result = isw.wild_bootstrap(y, x, method="parametric", variance=variance, rng=0)
    slopes = np.random.default_rng(1).standard_normal((20_000, 120)) * variance**0.5 @ x / (x @ x)
    assert stats.ks_2samp(result.null, slopes).pvalue > 0.01
    assert result.error == pytest.approx(slopes.std(), rel=0.02)
    assert result.pvalue == pytest.approx(np.mean(slopes >= result.value), abs=0.01)


@pytest.mark.parametrize("method", WILD)
def test_a_seed_fixes_the_resamples_for_any_workers_and_count(vector_path, method):
    y, x = red_modes(4, count=700)
    one, three, fewer, other = (
        isw.wild_bootstrap(y, x, method=method, resamples=resamples, rng=seed, workers=workers).null
        for resamples, seed, workers in [(70_001, 5, 1), (70_001, 5, 3), (100, 5, 1), (100, 6, 1)]
    )
    np.testing.assert_array_equal(one, three)
    np.testing.assert_array_equal(one[:100], fewer)
    assert not np.any(fewer == other)


def test_ties_count_as_exceedances(vector_path):
    y = np.random.default_rng(0).permutation(np.repeat([0.1, -0.1, 0], [110, 90, 300]))
    result = isw.wild_bootstrap(y, np.full(500, 0.7), resamples=10**5, rng=0)
    assert result.pvalue == pytest.approx(stats.binom.sf(109, 200, 0.5), abs=0.003)


def test_one_huge_term_does_not_hide_the_others():
    result = isw.wild_bootstrap(np.r_[1e9, TERMS], np.ones(21), resamples=10**6, rng=0)
    assert result.pvalue == pytest.approx(EXACT_PVALUE / 2, rel=0.1)


@given(st.integers(-150, 150), st.integers(-150, 150), st.sampled_from(WILD))
def test_units_do_not_matter(y_exponent, x_exponent, method):
    y, x = red_modes(5, slope=0.2)
    plain = isw.wild_bootstrap(y, x, method=method, resamples=999, rng=0)
    scaled = isw.wild_bootstrap(
        y * 10.0**y_exponent, x * 10.0**x_exponent, method=method, resamples=999, rng=0
    )
    assert scaled.pvalue == plain.pvalue
    assert scaled.error / plain.error == pytest.approx(10.0 ** (y_exponent - x_exponent), abs=0, rel=1e-9)


def test_saddlepoint_takes_over_beyond_the_resamples():
    result = isw.wild_bootstrap(TERMS, np.ones(20), resamples=999, rng=0)
    assert result.extrapolated
    assert result.pvalue == pytest.approx(0.00303821, abs=1e-8)
    assert saddlepoint_significance(-TERMS).z == pytest.approx(-result.z)


@pytest.mark.parametrize("agreeing", [5200, 5500, 9000, 9990])
def test_saddlepoint_follows_the_binomial_far_into_the_tail(agreeing):
    terms = np.repeat([1.0, -1.0], [agreeing, 10_000 - agreeing])
    z = saddlepoint_significance(terms).z
    # On a lattice the smooth formula falls between P(> t) and P(>= t).
    log_masses = stats.binom.logpmf(np.arange(agreeing, 10_001), 10_000, 0.5)
    assert np.logaddexp.reduce(log_masses[1:]) < stats.norm.logsf(z) < np.logaddexp.reduce(log_masses)


@pytest.mark.parametrize(("last", "patterns"), [(1, 1), (0, 2), (-1e-6, 2), (-1e-40, 2), (-1e-310, 2)])
def test_saddlepoint_at_the_edge_of_the_support(last, patterns):
    terms = np.r_[np.linspace(1, 2, 29), last]
    assert saddlepoint_significance(terms).pvalue * 2**30 == pytest.approx(patterns, rel=0.3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", WILD)
@pytest.mark.parametrize("count", [2, 3, 5000])
@pytest.mark.parametrize("slope", [-2, 0, 2])
def test_a_perfect_fit_has_a_finite_z_and_can_be_saved(tmp_path, method, count, slope):
    x = red_modes(6, count)[1]
    result = isw.wild_bootstrap(slope * x, x, method=method, resamples=999, rng=0)
    assert np.isfinite([result.z, result.statistic, *result.null]).all()
    assert result.pvalue == pytest.approx(0.5**count if slope > 0 else 1, abs=0.04)
    result.save(tmp_path / "result.json")
    assert report_of(isw.Bootstrap.load(tmp_path / "result.json")) == report_of(result)


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30))
def test_every_saddlepoint_z_is_finite(terms):
    pvalue, z, _ = saddlepoint_significance(np.array(terms))
    assert 0 < pvalue <= 1
    assert np.isfinite(z)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.ones(5)}, "y has 5 modes and x has 20"),
        ({"y": []}, "y has shape"),
        ({"y": np.ones((2, 20))}, "y has shape"),
        ({"y": TERMS * 1j}, "y is complex"),
        ({"y": "modes"}, "y has dtype"),
        ({"y": [[1], [1, 2]]}, "y is not an array"),
        ({"y": np.ma.masked_less(TERMS, 0)}, "y holds nan"),
        ({"x": np.full(20, np.inf)}, "x holds inf"),
        ({"x": np.zeros(20)}, "fewer than two modes"),
        ({"x": np.eye(20)[3]}, "fewer than two modes"),
        ({"method": "pairs"}, "method='pairs' is unknown"),
        ({"resamples": 0}, "resamples=0 is too small"),
        ({"resamples": 10**12}, "above the limit"),
        ({"rng": -1}, "not a seed"),
        ({"variance": 1.0}, "no other method"),
        ({"method": "parametric"}, "give variance="),
        ({"method": "parametric", "variance": np.ones(3)}, "variance has shape"),
        ({"method": "parametric", "variance": -1}, "finite values >= 0"),
        ({"method": "parametric", "variance": 0}, "variance is zero"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(isw.InputError, match=message):
        isw.wild_bootstrap(**{"y": TERMS, "x": np.ones(20)} | change)
