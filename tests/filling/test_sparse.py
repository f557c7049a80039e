import numpy as np
import pytest

import isw
from isw._base import workers as scheduler
from isw._core.masked import Job
from isw.filling.sparse import inpaint_modes, sparsity_weights, threshold_levels
from isw.harmonics.masked.operator import MaskedOperator
from isw.harmonics.modes import alm_from_modes, gaussian_modes, modes_from_alm
from isw.harmonics.transforms import analyse, synthesise
from isw.mocks.mask import galactic_mask


def masked_skies(nside, lmax, count):
    mask, rng = galactic_mask(nside), np.random.default_rng(nside)
    skies = np.array([gaussian_modes(1 / np.arange(1.0, 3 * nside) ** 2, rng) for _ in range(count)])
    return mask, analyse(synthesise(skies, nside) * mask, lmax)


def reference(data, product, weights, iterations, threshold):
    """The recipe on complex coefficients: α, and the completed modes."""
    lmax = len(weights) - 1
    weight = np.concatenate([weights[m:] for m in range(lmax + 1)])
    size = abs(alm_from_modes(data)[weight > 0]) / weight[weight > 0]
    completed = data
    for level in np.geomspace(size.max(), np.median(size), iterations + 1)[1:]:
        alm = alm_from_modes(completed)
        kept = np.maximum(0, 1 - level * weight / abs(alm))
        sparse = modes_from_alm(alm * (kept if threshold == "soft" else kept > 0), lmax)
        completed = sparse + data - product(sparse)
    return sparse, completed


@pytest.mark.parametrize(("lmax", "iterations"), [(3, 2), (17, 1), (30, 20)])
@pytest.mark.parametrize("threshold", ["soft", "hard"])
@pytest.mark.parametrize("flat", [False, True])
def test_follows_the_recipe(vector_path, lmax, iterations, threshold, flat):
    mask, (data,) = masked_skies(16, lmax, 1)
    weights = sparsity_weights(lmax, flat=flat)
    operator = MaskedOperator.of_mask(mask, lmax)
    options = {"weights": weights, "iterations": iterations, "threshold": threshold}
    expected = reference(data, lambda modes: analyse(synthesise(modes, 16) * mask, lmax), **options)
    for completed in (False, True):
        found = inpaint_modes(operator, data, completed=completed, **options)
        # With one step the median coefficient lies on the hard threshold itself.
        ties = 2 * (threshold == "hard" and iterations == 1)
        assert np.count_nonzero(abs(found - expected[completed]) > 1e-12) <= ties


@pytest.mark.parametrize("order", [1, 37])
def test_no_mode_is_skipped_where_the_bound_on_it_is_tight(vector_path, order):
    """The mask moves the monopole into one high mode, which holds all of its order's power."""
    lmax, mode = 70, 60**2 + 2 * order
    mask_modes = np.zeros(61**2)
    mask_modes[[0, mode]] = 2.5, 0.1
    operator, weights = MaskedOperator(mask_modes, lmax), sparsity_weights(lmax, flat=True)
    data = 1e-4 * np.random.default_rng(0).standard_normal(71**2)
    data[[0, 4]] = 1, 0.1
    # Stop soon after that mode first passes, while a step missed would still show.
    levels = np.geomspace(0.045, 0.0275, 40)[None]
    sparse = np.zeros_like(data)
    for level in levels[0]:
        alm = alm_from_modes(sparse + data - operator.apply(sparse))
        sparse = modes_from_alm(isw.threshold(alm, level * weights), lmax)
    found = np.empty((1, data.size))
    job = Job(operator.plan(float), data[None], found, levels, weights)
    job.run(job.tasks)
    assert sparse[mode] != 0
    np.testing.assert_allclose(found[0], sparse, atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_stack_threads_and_pieces_change_no_bit(vector_path, dtype, monkeypatch):
    mask, data = masked_skies(64, 97, 11)
    operator, data = MaskedOperator.of_mask(mask, 97), data.astype(dtype)
    options = {"weights": sparsity_weights(97), "iterations": 8, "completed": True}
    alone = np.array([inpaint_modes(operator, sky, **options) for sky in data])
    assert alone.dtype == dtype
    monkeypatch.setattr(scheduler, "THREAD_SECONDS", 1e-9)
    for workers, rows in [(1, slice(None, None, -1)), (2, slice(None)), (3, slice(1)), (2, slice(4, 7))]:
        np.testing.assert_array_equal(
            inpaint_modes(operator, data[rows], workers=workers, **options), alone[rows]
        )
    monkeypatch.setattr(scheduler, "PIECE_SECONDS", 1e-4)
    np.testing.assert_array_equal(inpaint_modes(operator, data[:2], workers=2, **options), alone[:2])


def test_a_zero_or_broken_sky_leaves_its_neighbours_alone(vector_path):
    mask, data = masked_skies(8, 16, 3)
    operator, weights = MaskedOperator.of_mask(mask, 16), sparsity_weights(16)
    data[0], data[1, 30] = 0, np.nan
    found = inpaint_modes(operator, data, weights=weights)
    assert not found[0].any()
    assert np.isnan(found[1]).any()
    np.testing.assert_array_equal(found[2], inpaint_modes(operator, data[2], weights=weights))


@pytest.mark.parametrize("lmax", [2, 3, 4, 9])
def test_levels_fall_from_the_largest_coefficient_to_the_median(lmax):
    data = np.random.default_rng(lmax).standard_normal((3, (lmax + 1) ** 2))
    ell = np.concatenate([np.arange(m, lmax + 1) for m in range(lmax + 1)])
    size = (abs(alm_from_modes(data)) / (ell + 1))[:, ell >= 2]
    expected = np.geomspace(size.max(1), np.median(size, 1), 6, axis=1)[:, 1:]
    np.testing.assert_allclose(threshold_levels(data, sparsity_weights(lmax), 5), expected, rtol=1e-13)


def test_weights():
    np.testing.assert_array_equal(sparsity_weights(3), [0, 0, 3, 4])
    np.testing.assert_array_equal(sparsity_weights(3, flat=True), [0, 0, 1, 1])
    np.testing.assert_array_equal(sparsity_weights(3, np.array([0, 0, 4, 16.0, 9])), [0, 0, 0.5, 0.25])
