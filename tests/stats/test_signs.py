import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from isw._core.signs import flipped_sums
from tests.stats.reference_signs import flips, threefry


def test_the_reference_generator_gives_the_published_answer():
    words = threefry(0, np.zeros((4, 1), np.uint32))
    assert np.ravel(words).tolist() == [0x531C7E4F, 0x39491EE5, 0x2C855A92, 0x3D6ABF9A]


@given(
    count=st.sampled_from([1, 31, 32, 33, 127, 129, 1024, 1025, 2100]),
    rows=st.integers(1, 2),
    key=st.integers(0, 2**64 - 1),
    first=st.integers(0, 10**8),
    resamples=st.sampled_from([1, 7, 17, 300, 2049]),
)
def test_sums_equal_a_matrix_product_with_the_same_signs(vector_path, count, rows, key, first, resamples):
    terms = np.random.default_rng(count).standard_normal((rows, count), np.float32)
    expected = terms.astype(float) @ flips(key, first, resamples, count)
    np.testing.assert_allclose(
        flipped_sums(terms, key, first, resamples), expected, rtol=0, atol=1e-6 * count**0.5
    )


def test_signs_are_fair_and_independent_across_modes_and_resamples(vector_path):
    # Powers of two spell out sixteen signs, which straddle two words of the generator.
    terms = np.zeros((1, 40), np.float32)
    terms[0, 24:] = 2.0 ** np.arange(16)
    patterns = flipped_sums(terms, 5, 0, 2**20)[0].astype(int)
    neighbours = 256 * (patterns[::2] % 256) + patterns[1::2] % 256
    for sample, fair in [(patterns, True), (neighbours, True), (patterns | patterns >> 15, False)]:
        assert (1e-3 < stats.chisquare(np.bincount(sample, minlength=2**16)).pvalue < 1 - 1e-3) == fair


@pytest.mark.parametrize(("shape", "resamples"), [((3, 5), 1), ((0, 5), 1), ((1, 0), 1), ((1, 5), 0)])
def test_the_wrapper_refuses_bad_shapes(shape, resamples):
    with pytest.raises(ValueError, match="needs one or two rows"):
        flipped_sums(np.zeros(shape, np.float32), 0, 0, resamples)
