import numpy as np
import pytest
from scipy import stats

from isw.stats.pvalues import (
    controlled_significance,
    counted_pvalues,
    counted_significance,
    least_pvalues,
    matched_chi2_pvalue,
    paper_sigma,
    simulated_significance,
)

NULL = np.arange(99.0)


def test_counting_includes_the_data_and_ties():
    assert counted_significance(80, NULL) == pytest.approx((0.2, stats.norm.isf(0.2), False))


@pytest.mark.parametrize(("observed", "extrapolated"), [(9, True), (10, False), (89, False), (90, True)])
def test_counting_needs_ten_draws_on_each_side(observed, extrapolated):
    assert simulated_significance(observed, NULL).extrapolated == extrapolated


def test_the_far_tail_is_that_of_a_t_test_of_one_value_against_the_null():
    expected = stats.ttest_ind([500], NULL, alternative="greater").pvalue
    assert simulated_significance(500, NULL).z == pytest.approx(stats.norm.isf(expected))
    assert np.isfinite(simulated_significance(1e200, NULL / 1e100).z)


def test_ten_draws_give_no_false_significance():
    draws = np.random.default_rng(0).standard_normal((4000, 11))
    scores = np.array([simulated_significance(row[0], row[1:]).z for row in draws])
    naive = (draws[:, 0] - draws[:, 1:].mean(1)) / draws[:, 1:].std(1, ddof=1)
    assert np.mean(abs(scores) > 2.576) < 0.015 < 0.03 < np.mean(abs(naive) > 2.576)


@pytest.mark.parametrize("z", [-1.0, 0.3, 2.0, 4.5])
def test_a_control_variate_makes_256_draws_better_than_1000(z):
    rng = np.random.default_rng(1)
    control, rest = rng.standard_normal((2, 300, 256))
    controlled = [
        controlled_significance(z, 0.96 * c + 0.28 * r, c).z for c, r in zip(control, rest, strict=True)
    ]
    counted = [simulated_significance(z, null).z for null in rng.standard_normal((300, 1000))]
    assert np.mean(controlled) == pytest.approx(z, abs=0.02)
    assert np.std(controlled) < np.std(counted)


def test_the_papers_sigma_overstates_noise():
    assert paper_sigma(2.0) == pytest.approx(stats.norm.isf(stats.norm.sf(2) / 2))
    noise = paper_sigma(stats.norm.ppf(np.linspace(0, 1, 10_001)[1:-1]))
    assert (noise.mean(), noise.std()) == pytest.approx((0.80, 0.60), abs=0.005)
    assert paper_sigma(100.0) == pytest.approx(100, abs=0.01)


def test_ties_count_against_the_data_in_either_tail():
    null = np.array([3.0, 1.0, 2.0, 2.0])
    for tail, expected in {"high": [1.0, 0.8, 0.2], "low": [0.2, 0.8, 1.0]}.items():
        assert counted_pvalues(np.array([0.0, 2.0, 4.0]), null, tail).tolist() == expected
        assert [counted_pvalues(value, null, tail) for value in (0.0, 2.0, 4.0)] == expected


def test_each_row_is_ranked_against_the_others():
    table = np.random.default_rng(1).integers(8, size=(30, 3))
    ((pvalues, least),) = least_pvalues(table[:1], table[1:])
    alone = [
        [
            counted_pvalues(value, others)
            for value, others in zip(table[row], np.delete(table, row, 0).T, strict=True)
        ]
        for row in range(30)
    ]
    assert pvalues.tolist() == alone[0]
    assert least.tolist() == np.min(alone[1:], axis=1).tolist()


def test_the_least_pvalue_counts_independent_statistics_and_not_copies():
    null, observed = np.random.default_rng(0).standard_normal((50_000, 5)), np.zeros((1, 5))
    observed[0, 0] = stats.norm.isf(0.02)
    for columns, expected in ((range(5), 1 - 0.98**5), ([0] * 5, 0.02)):
        ((pvalues, least),) = least_pvalues(observed[:, columns], null[:, columns])
        assert counted_pvalues(pvalues.min(), least, "low") == pytest.approx(expected, rel=0.06)


def test_the_matched_chi2_is_exact_for_a_scaled_or_moved_chi2():
    assert matched_chi2_pvalue(30, 3 * 7, 9 * 14) == pytest.approx(stats.chi2.sf(10, 7))
    assert matched_chi2_pvalue(35, 3 * 7 + 5, 9 * 14, shape=7) == pytest.approx(stats.chi2.sf(10, 7))
