import pickle
from concurrent.futures import ThreadPoolExecutor

import ducc0
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isw._base import workers as scheduler
from isw._core.masked import Job, Plan
from isw.harmonics.masked import operator as masked_operator
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.masked.operator import PLANS_KEPT, MaskedOperator
from isw.harmonics.modes import mode_count, with_lmax
from isw.harmonics.transforms import analyse, synthesise

TOLERANCE = {np.float32: 1e-5, np.float64: 1e-13}
"""Of the rms error at lmax 100, for input of unit variance. It grows in proportion to lmax."""


def ragged_mask(nside, seed=0):
    """Independent pixels: the mask has power at every multipole and order, also at the poles."""
    return np.random.default_rng(seed).random(12 * nside**2) < 0.6


def on_pixels(modes, mask, lmax_out):
    return analyse(synthesise(modes.astype(float), round((mask.size / 12) ** 0.5)) * mask, lmax_out)


def assert_close(found, expected, lmax):
    tolerance = TOLERANCE[found.dtype.type] * max(lmax, 30) / 100
    assert found.shape == expected.shape
    assert np.sqrt(np.mean((found - expected) ** 2)) < tolerance
    assert np.abs(found - expected).max() < 30 * tolerance


# 63 leaves no spare ring; from 301 the recurrence runs in several segments on every path.
@pytest.mark.parametrize("lmax", [0, 1, 2, 7, 16, 33, 63, 100, 213, 301])
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_equals_the_product_on_pixels(vector_path, lmax, dtype):
    mask = ragged_mask(max(1, lmax // 2))
    modes = np.random.default_rng(lmax).standard_normal(mode_count(lmax)).astype(dtype)
    found = MaskedOperator.of_mask(mask, lmax).apply(modes)
    assert found.dtype == dtype
    assert_close(found, on_pixels(modes, mask, lmax), lmax)


def test_starts_the_recurrence_from_below_the_range_of_a_double():
    lmax, mask = 1100, ragged_mask(32)
    modes = np.random.default_rng(1).standard_normal(mode_count(lmax))
    expected = on_pixels(modes, mask, lmax)
    found = MaskedOperator.of_mask(mask, lmax).apply(modes.astype(np.float32), workers=2)
    assert_close(found / float(expected.std()), expected / expected.std(), lmax)


@given(
    st.integers(1, 12),
    st.integers(0, 45),
    st.integers(0, 45),
    st.integers(0, 9),
    st.sampled_from([*TOLERANCE]),
)
def test_rectangular_products_with_any_aliasing(vector_path, nside, lmax_in, lmax_out, spare, dtype):
    mask, lmax = ragged_mask(nside, spare), max(lmax_in, lmax_out)
    modes = np.random.default_rng(0).standard_normal((2, 1, mode_count(lmax_in))).astype(dtype)
    found = MaskedOperator.of_mask(mask, lmax + spare).apply(modes, lmax_out=lmax_out)
    expected = on_pixels(modes[:, 0], mask, lmax_out)[:, None]
    scale = max(1, lmax / nside) ** 2
    assert_close(found / scale, expected / scale, lmax)


def test_a_constant_mask_gives_the_identity(vector_path):
    modes = np.random.default_rng(0).standard_normal(mode_count(40))
    assert_close(MaskedOperator(np.array([np.sqrt(4 * np.pi)]), 40).apply(modes), modes, 40)


def test_is_symmetric(vector_path):
    matrix = MaskedOperator.of_mask(ragged_mask(8), 18).apply(np.eye(mode_count(18)))
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-14)


def test_modes_beyond_the_band_limit_are_cut_or_zero():
    operator = MaskedOperator.of_mask(ragged_mask(8), 10)
    modes = np.random.default_rng(0).standard_normal(mode_count(14))
    expected = with_lmax(operator.apply(with_lmax(modes, 10)), 12)
    np.testing.assert_array_equal(operator.apply(modes, lmax_out=12), expected)
    assert operator.apply(np.empty((0, 9))).shape == (0, 121)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_stack_threads_and_pieces_change_no_bit(vector_path, dtype, monkeypatch):
    mask = ragged_mask(32)
    skies = np.random.default_rng(0).standard_normal((19, mode_count(101))).astype(dtype)
    operator = MaskedOperator.of_mask(mask, 101)
    alone = [operator.apply(sky) for sky in skies]
    monkeypatch.setattr(scheduler, "THREAD_SECONDS", 1e-9)
    monkeypatch.setattr(masked_operator, "RINGS_AT_ONCE", 32)
    monkeypatch.setattr(masked_operator, "LEAST_THREADED_LMAX", 0)
    for workers, count in [(1, 19), (2, 19), (3, 1), (2, 3), (7, 2)]:
        found = MaskedOperator.of_mask(mask, 101).apply(skies[:count], workers=workers)
        np.testing.assert_allclose(found, alone[:count], atol=30 * TOLERANCE[dtype])
        np.testing.assert_array_equal(operator.apply(skies[:count], workers=workers), alone[:count])
    monkeypatch.setattr(scheduler, "PIECE_SECONDS", 1e-5)
    np.testing.assert_array_equal(operator.apply(skies[1::-1], workers=2), alone[1::-1])


def test_threads_share_an_operator_and_processes_copy_it():
    operator = MaskedOperator.of_mask(ragged_mask(16), 30)
    skies = np.random.default_rng(0).standard_normal((8, mode_count(30)))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(operator.apply, skies))
    np.testing.assert_array_equal(found, pickle.loads(pickle.dumps(operator)).apply(skies))


def test_truncations_share_a_bounded_number_of_tables():
    operator = MaskedOperator.of_mask(ragged_mask(8), 20)
    first = operator.truncated(19).plan(float)
    assert operator.truncated(19).plan(float) is first
    for lmax in range(PLANS_KEPT):
        operator.truncated(lmax).plan(float)
    assert operator.truncated(19).plan(float) is not first


def test_tables_do_not_depend_on_the_threads_that_build_them():
    mask, sky = ragged_mask(64), np.random.default_rng(0).standard_normal(mode_count(260))
    one, three = (MaskedOperator.of_mask(mask, 260, count).apply(sky, workers=count) for count in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("lmax", [1, 2, 21, 130])
def test_dipole_fit_equals_least_squares_on_pixels(lmax):
    mask = ragged_mask(8)
    vectors = ducc0.healpix.Healpix_Base(8, "RING").pix2vec(np.arange(mask.size))
    basis = np.c_[np.ones(mask.size), vectors]
    sky = np.random.default_rng(0).standard_normal(mask.size) + basis @ [5, -3, 2, 7]
    offset = basis @ np.linalg.lstsq(basis[mask], sky[mask])[0]
    (data,), (fitted,) = Footprint(mask, lmax).separate(sky[None] * mask, lmax)
    np.testing.assert_allclose(synthesise(fitted, 8), offset, atol=1e-12)
    np.testing.assert_allclose(data, analyse((sky - offset) * mask, lmax), atol=1e-11)


@pytest.mark.parametrize("dipole", [False, True])
def test_a_weighted_footprint_equals_weighted_least_squares_on_pixels(dipole):
    mask, rng = ragged_mask(8), np.random.default_rng(1)
    sky, template, weights = rng.random((3, mask.size)) * mask
    basis = np.vstack([synthesise(np.eye(4), 8)[: 4 * dipole], template])
    rest = sky - np.linalg.solve(basis * weights @ basis.T, basis * weights @ sky) @ basis
    footprint = Footprint(mask, 12, templates=[template], weights=weights, dipole=dipole)
    np.testing.assert_allclose(footprint.analyse(sky[None], 12)[0], analyse(rest * weights, 12), atol=1e-12)
    removed = analyse(np.array(list(footprint.removed_maps())), 12)
    np.testing.assert_allclose(removed, footprint.removed, atol=1e-12)


GOOD = np.zeros((2, 25))


@pytest.mark.parametrize(
    "arguments",
    [
        (np.zeros((2, 36)), GOOD),
        (GOOD, np.zeros((2, 36))),
        (np.zeros((2, 24)), GOOD),
        (GOOD, np.zeros((1, 25))),
        (GOOD.astype(np.float32), GOOD),
        (np.zeros((2, 50))[:, ::2], GOOD),
        (np.zeros(25), GOOD),
        (np.zeros((2, 0)), GOOD),
        (GOOD, np.frombuffer(bytes(400)).reshape(2, 25)),
        (GOOD, GOOD, np.ones((1, 3)), np.ones(5)),
        (GOOD, GOOD, np.ones((2, 0)), np.ones(5)),
        (GOOD, GOOD, np.ones((2, 3)), np.ones(4)),
        (np.zeros((2, 16)), GOOD, np.ones((2, 3)), np.ones(5)),
    ],
)
def test_jobs_refuse_arrays_that_do_not_fit(arguments):
    with pytest.raises(ValueError, match=r"need|fit|read-only"):
        Job(Plan(4, float), *arguments)


def test_plans_refuse_blocks_that_do_not_exist():
    plan = Plan(4, float)
    spectra = np.zeros((2, plan.sizes["lanes"], 18))
    areas = np.ones(plan.sizes["lanes"])
    for call in (
        lambda: Plan(-1, float),
        lambda: Plan(10**6, float),
        lambda: Plan(4, np.float16),
        lambda: plan.prepare_orders(-1),
        lambda: plan.prepare_orders(plan.sizes["order_blocks"]),
        lambda: plan.prepare_rings(plan.sizes["ring_blocks"], spectra, areas),
        lambda: plan.prepare_rings(0, spectra[:1], areas),
        lambda: plan.prepare_rings(0, spectra, areas[:1]),
    ):
        with pytest.raises(ValueError, match="no "):
            call()
