import tracemalloc

import healpy as hp
import numpy as np
import pytest

import isw
from bench import baselines
from isw.harmonics.modes import gaussian_modes
from isw.harmonics.transforms import analyse, synthesise

CL = isw.cmb_spectrum("planck18", 400)
MASK = isw.galactic_mask(16)


def cmb(nside, count, seed=0):
    """Skies with power beyond any lmax that they are inpainted to."""
    rng = np.random.default_rng(seed)
    return synthesise(np.array([gaussian_modes(CL[: 3 * nside], rng) for _ in range(count)]), nside)


SKIES = cmb(16, 3)
SKY = SKIES[0]


def error(found, expected):
    return np.abs(found - expected).max() / expected.std()


@pytest.mark.parametrize(
    ("nside", "lmax", "cl"), [(4, 2, None), (16, 32, None), (16, 21, CL), (16, 47, None), (48, 96, CL)]
)
def test_matches_the_loop_on_pixels(vector_path, nside, lmax, cl):
    maps, mask = cmb(nside, 2) + 300, isw.galactic_mask(nside)
    expected = baselines.inpaint(maps, mask, lmax, cl)
    assert error(isw.inpaint(maps, mask, lmax=lmax, cl=cl), expected) < 1e-11
    single = isw.inpaint(maps, mask, lmax=lmax, cl=cl, dtype=np.float32)
    assert single.dtype == np.float32
    assert error(single, expected) < 2e-4


def test_matches_the_loop_on_the_real_sky(data):
    path, mask_path = data / "cmb/planck_smica_128.fits", data / "masks/planck_common_128.fits"
    sky, mask = hp.read_map(path, dtype=float), hp.read_map(mask_path) >= 0.9
    expected = baselines.inpaint(sky, mask, 200)
    assert error(isw.inpaint(path, mask_path, lmax=200), expected) < 1e-10
    assert error(isw.inpaint(sky, mask, lmax=200, dtype="float32"), expected) < 3e-4


def test_float32_stays_accurate_where_the_poles_and_the_equator_are_filled():
    (sky,), mask = cmb(128, 1), abs(hp.pix2vec(128, np.arange(12 * 128**2))[0]) > 0.25
    assert error(isw.inpaint(sky, mask, cl=CL, dtype=np.float32), isw.inpaint(sky, mask, cl=CL)) < 5e-5


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-8), (np.float32, 2e-3)])
def test_matches_the_loop_on_a_small_footprint(dtype, tolerance):
    (sky,), mask = cmb(32, 1), hp.pix2vec(32, np.arange(12 * 32**2))[0] > np.cos(np.radians(12))
    assert error(isw.inpaint(sky, mask, dtype=dtype), baselines.inpaint(sky, mask, 64)) < tolerance


def test_recovers_the_quadrupole_better_than_the_papers_rule_or_zeros():
    skies = cmb(16, 60)
    truth = analyse(skies, 2)[:, 4:]

    def error_power(filled):
        return np.mean((analyse(filled, 2)[:, 4:] - truth) ** 2) / CL[2]

    weighted = error_power(isw.inpaint(skies, MASK, dtype=np.float32))
    papers = error_power(isw.inpaint(skies, MASK, threshold="hard", flat_weights=True, dtype=np.float32))
    assert weighted < 0.7 * min(papers, error_power(skies * MASK))


def test_keeps_the_data_and_ignores_what_is_under_the_mask():
    filled = isw.inpaint(SKY, MASK)
    np.testing.assert_array_equal(filled[MASK], SKY[MASK])
    for hidden in (1e9, np.nan, np.inf, hp.UNSEEN):
        np.testing.assert_array_equal(isw.inpaint(np.where(MASK, SKY, hidden), MASK), filled)
    for missing in (
        np.where(MASK, SKY, np.nan),
        np.where(MASK, SKY, hp.UNSEEN),
        np.ma.array(SKY, mask=~MASK),
    ):
        np.testing.assert_array_equal(isw.inpaint(missing, None), filled)
    np.testing.assert_array_equal(isw.inpaint(SKY, np.where(MASK, 0.95, 0.5)), filled)
    np.testing.assert_array_equal(isw.inpaint(SKY, np.ones(SKY.size)), SKY)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-4)])
def test_a_monopole_a_dipole_and_the_unit_pass_through(dtype, tolerance):
    filled = isw.inpaint(SKY, MASK)
    offset = 2e3 + np.array([-200, -2200, 2500]) @ hp.pix2vec(16, np.arange(SKY.size))
    assert error(isw.inpaint(SKY + offset, MASK, dtype=dtype) - offset, filled) < tolerance
    for unit in (1e-26, 1e13):
        assert error(isw.inpaint(SKY * unit, MASK, dtype=dtype) / unit, filled) < tolerance
    weighted = isw.inpaint(SKY, MASK, cl=CL)
    assert error(isw.inpaint(SKY, MASK, cl=CL * 1e-90, dtype=dtype), weighted) < tolerance


def test_a_spectrum_with_a_wide_beam_works_in_float32():
    cl = CL[:33] * np.exp(-0.2 * np.arange(33) ** 2)
    assert error(isw.inpaint(SKY, MASK, cl=cl, dtype=np.float32), baselines.inpaint(SKY, MASK, 32, cl)) < 1e-4


def test_each_map_of_a_stack_has_its_own_missing_pixels():
    maps = np.vstack([SKIES, SKIES[:1]])
    maps[[1, 3], 100:140] = np.nan
    maps[2, -50:] = hp.UNSEEN
    before = maps.copy()
    alone = [isw.inpaint(sky, MASK, workers=1) for sky in maps]
    assert np.abs(alone).max() < 1e3
    np.testing.assert_array_equal(isw.inpaint(maps, MASK, workers=2), alone)
    np.testing.assert_array_equal(isw.inpaint(list(maps), MASK), alone)
    np.testing.assert_array_equal(maps, before)
    assert isw.inpaint(maps[:1], MASK).shape == (1, SKY.size)


@pytest.mark.parametrize("pixels", [slice(1), slice(4), slice(1504, 1568)])
def test_a_footprint_that_cannot_fix_a_dipole_still_gives_a_bounded_map(pixels):
    mask = np.zeros(SKY.size, bool)
    mask[pixels] = True
    assert np.abs(isw.inpaint(SKY, mask)).max() < 30 * np.abs(SKY).max()


def test_constant_maps_stay_constant():
    filled = isw.inpaint(np.outer([0, 7], np.ones(SKY.size)), MASK)
    np.testing.assert_allclose(filled, np.outer([0, 7], np.ones(SKY.size)), atol=1e-11)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"maps": SKY[:-1]}, "3071 pixels"),
        ({"maps": np.array([SKY, np.where(MASK, np.nan, SKY)])}, "row 1 of maps is empty"),
        ({"mask": np.zeros(SKY.size)}, "mask is empty"),
        ({"mask": MASK[:-1]}, "mask has 3071 pixels"),
        ({"lmax": 48}, "use lmax <= 47"),
        ({"lmax": 1}, "use lmax >= 2"),
        ({"iterations": 0}, "iterations=0"),
        ({"threshold": "firm"}, "threshold='firm'"),
        ({"dtype": int}, "dtype="),
        ({"dtype": "quick"}, "dtype="),
        ({"workers": 0}, "workers=0"),
        ({"cl": CL[:32]}, "cl ends at l=31"),
        ({"cl": CL * (np.arange(401) != 9)}, "cl vanishes at l=9"),
        ({"cl": -CL}, "cl is negative"),
        ({"cl": CL, "flat_weights": True}, "either cl or flat_weights"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(isw.InputError, match=message):
        isw.inpaint(**{"maps": SKY, "mask": MASK, **change})


@pytest.mark.parametrize("count", [1, 12])
def test_inpainting_takes_little_more_memory_than_its_result(count):
    mask = isw.galactic_mask(256)
    maps = np.random.default_rng(0).standard_normal((count, mask.size))
    isw.inpaint(maps[0], mask, lmax=20)
    tracemalloc.start()
    isw.inpaint(maps, mask, lmax=20, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * maps.nbytes


@pytest.mark.parametrize("stored", ["i2", ">f8", "f4", "f8"])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, isw.SkyMap, list, isw.observe])
def test_every_form_of_a_stack_is_filled_alike_and_left_alone(form, stored):
    whole = np.rint(SKIES)
    given = whole.astype(stored)
    assert (
        error(isw.inpaint(form(given), MASK), np.array([isw.inpaint(each, MASK) for each in whole])) < 1e-12
    )
    assert np.array_equal(given, whole)
