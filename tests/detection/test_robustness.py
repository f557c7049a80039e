"""Templates, null tests, grids and a user's own null skies."""

import tracemalloc

import healpy as hp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import isw
from tests.detection.skies import draw, on_pixels, scores, small_sky, with_isw

CMB, GALAXIES, SPECTRA, MASK = small_sky()
RNG = np.random.default_rng(1)
NULLS = on_pixels(draw(SPECTRA.tt, RNG, 400), 8)
DUST, STARS = on_pixels(draw(np.ones(33), RNG, 2), 8) / 8
TESTS = ("correlation", "amplitude", "exact")


def run(cmb, galaxies=GALAXIES, **options):
    defaults = {"cmb_mask": MASK, "galaxies_mask": MASK, "simulations": 100, "resamples": 0, "rng": 1}
    return isw.detect(cmb, galaxies, SPECTRA, **defaults | options)


@settings(max_examples=10)
@given(st.floats(-1e5, 1e5), st.floats(-3, 3))
def test_any_multiple_of_a_projected_template_changes_nothing(in_cmb, in_galaxies):
    clean = run(NULLS[0], templates=[DUST, STARS])
    dirty = run(NULLS[0] + in_cmb * DUST, GALAXIES + in_galaxies * DUST, templates=[DUST, STARS])
    np.testing.assert_allclose(scores([dirty], *TESTS), scores([clean], *TESTS), atol=1e-4)


def test_a_template_left_in_is_a_false_detection_and_the_report_shows_its_shift():
    cmb, galaxies = NULLS[0] + 30 * DUST, GALAXIES + 0.03 * DUST
    assert run(cmb, galaxies, shot_noise=0, check=False).exact.z > 4
    result = run(cmb, galaxies, shot_noise=0, templates={"dust": DUST, "stars": STARS})
    dust, stars = result.template_shifts
    assert abs(result.exact.z) < 2.5
    assert (dust.name, stars.name) == ("dust", "stars")
    assert dust.z_without == pytest.approx(
        run(cmb, galaxies, shot_noise=0, templates=STARS, check=False).exact.z
    )
    assert abs(stars.z_without - result.exact.z) < 0.3


def test_memory_grows_no_faster_than_the_number_of_templates():
    def peak(count):
        templates = list(np.random.default_rng(count).standard_normal((count, MASK.size)))
        tracemalloc.start()
        run(NULLS[0], templates=templates, simulations=0)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    run(NULLS[0], simulations=0)
    assert peak(24) < 4 * peak(6)


def test_null_skies_lose_the_templates_too():
    """A template much like the galaxies removes most of each statistic, so its null must shrink with it."""
    z = scores(run(NULLS, templates=[GALAXIES + 0.002 * DUST, np.ones(MASK.size)], simulations=1000), *TESTS)
    np.testing.assert_allclose(z.std(0), 1, atol=0.1)


def test_null_tests_are_standard_normal_with_a_signal_and_catch_a_one_sided_one():
    rng, found = np.random.default_rng(2), []
    for _ in range(20):
        galaxies = draw(SPECTRA.gg, rng)
        cmb = on_pixels(with_isw(SPECTRA, galaxies, rng, 20), 8)
        results = run(cmb, on_pixels(galaxies, 8), simulations=10, iterations=2, null_tests=True)
        found += [[test.z for test in each.null_tests] for each in results]
    assert np.shape(found) == (400, 4)
    np.testing.assert_allclose(np.mean(found, 0), 0, atol=0.3)
    np.testing.assert_allclose(np.std(found, 0), 1, atol=0.15)

    south = hp.pix2vec(8, np.arange(MASK.size))[2] < 0
    lopsided = run(np.where(south, -CMB, CMB), null_tests=True, check=False)
    assert {test.name: test.z for test in lopsided.null_tests}["North − south, galactic"] > 3


def test_a_grid_agrees_with_single_runs():
    coarse = isw.SkyMap(hp.smoothing(CMB, np.radians(3)), fwhm_arcmin=180)
    grid = run([CMB, coarse, NULLS[0]], ranges=[(2, 16), (3, 10)])
    assert grid.maps == ("CMB map 1", "CMB map 2", "CMB map 3")
    for column, cmb in enumerate([CMB, coarse, NULLS[0]]):
        np.testing.assert_allclose(
            scores([grid.detections[0][column]], *TESTS), scores([run(cmb)], *TESTS), atol=1e-6
        )
        assert grid.detections[1][column].exact.z == pytest.approx(
            run(cmb, lmin=3, lmax=10).exact.z, abs=0.01
        )


def test_a_users_own_simulations_are_the_null():
    gaussian = run(CMB, simulations=1000)
    own, louder = (run(CMB, simulations=scale * NULLS, check=False) for scale in (1, 2))
    for test in TESTS:
        assert getattr(own, test).error == pytest.approx(getattr(gaussian, test).error, rel=0.1)
        assert getattr(louder, test).error == pytest.approx(2 * getattr(own, test).error)
    np.testing.assert_allclose(own.exact.null[:5], [each.exact.value for each in run(NULLS[:5])])
    with pytest.raises(isw.InputError, match=r"simulations\[0\] has .* times the theory's power"):
        run(CMB, simulations=2 * NULLS)
