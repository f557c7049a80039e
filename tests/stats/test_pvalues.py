import numpy as np
import pytest
from scipy import stats

from isw.stats.pvalues import counted_significance, paper_sigma, simulated_significance

NULL = np.arange(99.0)


def test_counting_includes_the_data_and_ties():
    assert counted_significance(80, NULL) == pytest.approx((0.2, stats.norm.isf(0.2), False))


@pytest.mark.parametrize(("observed", "extrapolated"), [(9, True), (10, False), (89, False), (90, True)])
def test_counting_needs_ten_draws_on_each_side(observed, extrapolated):
    assert simulated_significance(observed, NULL).extrapolated == extrapolated


def test_the_far_tail_uses_the_mean_and_spread_of_the_null():
    assert simulated_significance(49 + 100 * NULL.std(ddof=1), NULL).z == pytest.approx(100)


def test_the_papers_sigma_overstates_noise():
    assert paper_sigma(2.0) == pytest.approx(stats.norm.isf(stats.norm.sf(2) / 2))
    noise = paper_sigma(stats.norm.ppf(np.linspace(0, 1, 10_001)[1:-1]))
    assert (noise.mean(), noise.std()) == pytest.approx((0.80, 0.60), abs=0.005)
    assert paper_sigma(100.0) == pytest.approx(100, abs=0.01)
