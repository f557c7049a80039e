"""Where healpy is silently wrong or crashes. docs/healpy.md lists each of these."""

import healpy
import numpy as np
import pytest

import isw.healpy as hp
from tests.healpy.twins import assert_same, make_alm, make_maps, outcome


@pytest.mark.parametrize(
    "call",
    [
        lambda hp, sky: hp.map2alm(sky),
        lambda hp, sky: hp.map2alm([sky, sky, sky]),
        lambda hp, sky: hp.map2alm(maps=sky, lmax=5.5),
        lambda hp, sky: hp.smoothing(sky, 0.1),
        lambda hp, sky: hp.ud_grade(sky, 2),
        lambda hp, sky: hp.reorder(sky, r2n=True),
        lambda hp, sky: hp.remove_dipole(sky),
    ],
)
def test_a_plain_masked_array_counts_as_masked(call):
    sky = make_maps(4, holes="masked")
    plain = np.ma.array(sky.filled(7), mask=sky.mask)
    assert_same(call(hp, plain), call(healpy, sky))
    assert plain.fill_value == 1e20
    assert np.abs(call(healpy, plain)).max() > 1e15


def test_masked_counts_are_left_out_and_a_chosen_fill_value_is_kept():
    counts = np.ma.array(np.arange(48), mask=np.arange(48) % 5 == 0)
    assert_same(hp.map2alm(counts), healpy.map2alm(counts.filled(0)))
    chosen = np.ma.array(counts, dtype=float, fill_value=3)
    assert_same(hp.map2alm(chosen), healpy.map2alm(chosen))


def test_small_integers_do_not_overflow():
    ones = np.ones(12 * 16**2, np.uint8)
    assert not healpy.ud_grade(ones, 1).any()
    assert_same(hp.ud_grade(ones, 1), np.ones(12, np.uint8))
    with pytest.warns(UserWarning, match="does not fit in uint8"):
        assert_same(hp.ud_grade(ones, 1, power=-2), healpy.ud_grade(ones, 1, power=-2))


@pytest.mark.parametrize(
    "call",
    [
        lambda hp: hp.alm2cl(make_alm(9), lmax=5),
        lambda hp: hp.alm2cl(make_alm(9)[1:]),
        lambda hp: hp.almxfl(make_alm(9)[1:], np.ones(10)),
        lambda hp: hp.almxfl(make_alm(9), np.ones(10), mmax=20),
    ],
)
def test_a_size_that_does_not_fit_gives_healpys_result_with_a_warning(call):
    with pytest.warns(UserWarning, match="do not fit lmax"):
        assert_same(call(hp), call(healpy))


CL = np.linspace(1, 2, 9)


@pytest.mark.parametrize(
    "call",
    [
        lambda hp: hp.synalm([CL, CL, 2 * CL], new=True),
        lambda hp: hp.synalm([CL, CL, CL, 1.002 * CL, 0.3 * CL, 0.1 * CL], new=True),
        lambda hp: hp.synfast(healpy.anafast(make_maps(16, 3)), 32),
    ],
)
def test_an_impossible_cross_spectrum_gives_healpys_sky_with_a_warning(call):
    ours, theirs = (outcome(module, call, []) for module in (hp, healpy))
    assert "cls is not a covariance" in ours.pop("warnings")[0]
    for aspect in ours:
        assert_same(ours[aspect], theirs[aspect], aspect)


@pytest.mark.filterwarnings("error")
def test_a_perfect_correlation_is_possible():
    first, second = hp.synalm([CL, 4 * CL, 2 * CL], new=True)
    np.testing.assert_allclose(second, 2 * first, atol=1e-6)


@pytest.mark.parametrize("name", ["remove_monopole", "remove_dipole"])
def test_widened_unseen_stays_unseen(name):
    widened = make_maps(4, dtype="f4", holes="unseen").astype(float)
    exact = np.where(widened < -1e30, hp.UNSEEN, widened)
    assert_same(getattr(hp, name)(widened, fitval=True)[1:], getattr(healpy, name)(exact, fitval=True)[1:])
    assert getattr(healpy, name)(widened, fitval=True)[1] < -1e28


def test_nearly_unseen_pixels_are_unseen():
    sky = make_maps(4, holes="unseen")
    assert_same(hp.map2alm(np.where(sky < -1e30, sky * (1 + 1e-6), sky)), healpy.map2alm(sky))


def test_nested_smoothing_keeps_the_holes_in_place():
    sky = make_maps(4, holes="unseen")
    expected = healpy.reorder(healpy.smoothing(healpy.reorder(sky, n2r=True), 0.1), r2n=True)
    assert_same(hp.smoothing(sky, 0.1, nest=True), expected)


def test_draws_with_few_orders_stay_within_the_array():
    np.random.seed(1)
    sky, alm = hp.synfast(np.ones(6), 2, mmax=2, alm=True, fwhm=0.3)
    np.random.seed(1)
    real, imaginary = np.random.standard_normal((2, 15))
    unit = np.append(real[:6], (real + 1j * imaginary)[6:] / np.sqrt(2))
    assert_same(alm, healpy.smoothalm(unit, 0.3, mmax=2))
    assert_same(sky, healpy.alm2map(alm, 2, 5, 2))
