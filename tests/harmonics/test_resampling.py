import ducc0
import numpy as np
import pytest

from isw._core import pixels
from isw.harmonics.transforms.resampling import UNSEEN, degrade, reorder, upgrade
from isw.healpy._dipoles import normal_equations, subtract_dipole


def mean(sums, counts):
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)


def ring_of_nested(nside):
    return ducc0.healpix.Healpix_Base(nside, "NEST").nest2ring(np.arange(12 * nside**2))


@pytest.mark.parametrize("nside", [1, 2, 16, 128])
@pytest.mark.parametrize("dtype", ["?", ">i2", "f4", ">f8", "c16"])
def test_reorder_follows_the_index_table(nside, dtype, vector_path):
    sky = np.random.default_rng(nside).integers(0, 999 if dtype != "?" else 2, 12 * nside**2).astype(dtype)
    nested = reorder(sky, to_nest=True)
    assert nested.dtype == sky.dtype.newbyteorder("=")
    np.testing.assert_array_equal(nested, sky[ring_of_nested(nside)])
    np.testing.assert_array_equal(reorder(nested, to_nest=False), sky)


@pytest.mark.parametrize(("fine", "coarse"), [(2, 1), (8, 2), (128, 64), (128, 4), (512, 1)])
def test_degrading_averages_the_valid_children(fine, coarse, vector_path):
    rng = np.random.default_rng(fine)
    nested = rng.standard_normal((12 * coarse**2, (fine // coarse) ** 2))
    missing = rng.random(nested.shape) < 0.3
    missing[0], missing[1:, 0] = True, False
    expected = np.ma.array(nested, mask=missing).mean(axis=1).filled(np.nan)
    nested[missing] = rng.choice([np.nan, np.inf, UNSEEN, np.float32(UNSEEN)], missing.sum())
    ring = reorder(nested.ravel(), to_nest=False, workers=2)
    np.testing.assert_allclose(
        degrade(ring, nested.shape[1], mean, nest_out=True, workers=2), expected, atol=1e-14
    )
    degraded = degrade(nested.ravel(), nested.shape[1], mean, nest_in=True)
    np.testing.assert_allclose(degraded[ring_of_nested(coarse)], expected, atol=1e-14)


@pytest.mark.parametrize(("coarse", "fine"), [(1, 2), (4, 4), (8, 128), (1, 512)])
def test_upgrading_repeats_values(coarse, fine):
    sky = np.arange(12 * coarse**2, dtype=np.int16)
    expected = sky[ring_of_nested(coarse)].repeat((fine // coarse) ** 2)
    np.testing.assert_array_equal(upgrade(sky, (fine // coarse) ** 2)[ring_of_nested(fine)], expected)


@pytest.mark.parametrize(("nside", "order"), [(1, "RING"), (7, "RING"), (75, "RING"), (128, "NEST")])
def test_dipole_is_the_least_squares_one(nside, order, vector_path):
    rng = np.random.default_rng(nside)
    directions = ducc0.healpix.Healpix_Base(nside, order).pix2vec(np.arange(12 * nside**2))
    basis = np.c_[np.ones(len(directions)), directions]
    sky = basis @ [3, -1, 2, 5] + rng.standard_normal(len(basis))
    sky[::5], sky[1::11] = -7, np.nan
    usable = np.isfinite(sky) & (sky != -7)
    used = usable & (abs(basis[:, 3]) >= 0.21)
    sums = normal_equations(sky, nest=order == "NEST", bad=-7, least_z=0.21)
    fit = np.linalg.solve(sums[:, :4], sums[:, 4])
    np.testing.assert_allclose(fit, np.linalg.lstsq(basis[used], sky[used])[0], atol=1e-12)
    expected = np.where(usable, sky - basis @ fit, sky)
    subtract_dipole(sky, fit, nest=order == "NEST", bad=-7)
    np.testing.assert_allclose(sky, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("npix", "count", "first"), [(48, 4, 48), (48, 4, 2), (48, 3, 0), (108, 9, 0), (48, 0, 0)]
)
def test_kernel_refuses_blocks_that_do_not_fit(npix, count, first):
    with pytest.raises(ValueError, match=r"block|ordering"):
        pixels.gather(np.zeros(npix, np.uint8), np.zeros(count, np.uint8), first, 1)
