import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import isw
from isw.stacking.apertures import Centres
from tests.stacking import skies

AWKWARD_LON = [0, 0, 359.9, 0.1, 180, 45, 360, -20]
AWKWARD_LAT = [90, -90, 1, -42, 88, 41.81, 0.3, -89.9]


@pytest.mark.parametrize("nside", [1, 3, 8, 32])
def test_discs_hold_the_pixels_of_query_disc(nside, vector_path):
    rng = np.random.default_rng(nside)
    lon, lat = np.hstack([skies.scattered(150, nside), [AWKWARD_LON, AWKWARD_LAT]])
    sizes, radii = rng.uniform(1, 20, lon.size), np.array([0, 0.1, 1, 4, 10])
    observed, values = rng.random(12 * nside**2) > 0.2, rng.normal(size=12 * nside**2)
    centres = Centres.of(isw.Objects(lon, lat, radius=sizes), observed, "galactic")
    heights = rng.normal(size=(len(radii), lon.size))

    sums, painted = np.zeros((2, *heights.shape)), np.zeros(values.size)
    for row, column in np.ndindex(heights.shape):
        pixels = hp.query_disc(nside, centres.directions[column], radii[row] * centres.sizes[column])
        pixels = pixels[observed[pixels]]
        sums[:, row, column] = pixels.size, values[pixels].sum()
        painted[pixels] += heights[row, column]
    ours = np.empty(values.size, np.float32)
    centres.discs(radii).paint(heights, ours)
    np.testing.assert_allclose(centres.sums(radii, values, 1), sums, atol=1e-11)
    np.testing.assert_allclose(ours, painted, atol=1e-5)


@given(st.integers(1, 12), st.floats(-720, 720), st.floats(-90, 90), st.floats(1e-3, 200))
def test_painting_is_the_adjoint_of_summing(nside, lon, lat, radius):
    values, painted = np.random.default_rng(0).normal(size=12 * nside**2), np.empty(12 * nside**2, np.float32)
    discs = Centres.of(isw.Objects(lon, lat), values > -1, "galactic").discs(np.array([radius]))
    discs.paint(np.ones((1, 1)), painted)
    assert set(painted) <= {0, 1}
    np.testing.assert_allclose(discs.sums(values)[0, 0], [painted.sum(), painted @ values], atol=1e-10)


def test_values_are_the_weighted_mean_of_plain_top_hats():
    (sky, dust), observed, (lon, lat) = skies.cmb_maps(16, 2, 1), skies.holed_mask(16), skies.scattered(60, 1)
    sizes, weights = np.random.default_rng(1).uniform([[3], [-1]], [[9], [2]], (2, 60))
    objects, radii = isw.Objects(lon, lat, radius=sizes, weight=weights), [1.5, 0.7]
    options = {"cmb_mask": observed, "radii": radii, "scaled": True, "templates": [dust]}
    clean = skies.cleaned(sky, observed, [dust])
    each = np.array([skies.top_hat_weights(16, observed, lon, lat, sizes * r) @ clean for r in radii]).T
    used = np.isfinite(each)

    np.testing.assert_allclose(isw.stack_values(sky, objects, **options), each, atol=1e-8)
    result = isw.stack(sky, objects, **options)
    np.testing.assert_allclose(
        result.values, weights @ np.nan_to_num(each) / (abs(weights) @ used), atol=1e-4
    )
    assert result.counts.tolist() == used.sum(0).tolist()
    assert result.counts.max() < 60


def test_a_profile_is_the_mean_of_plain_rings():
    (sky,), observed, objects = skies.cmb_maps(16, 1, 2), skies.holed_mask(16), skies.scattered(40, 2)
    result = isw.stack(sky, objects, cmb_mask=observed, radii=[5, 9, 20], filter="profile")
    rings = [skies.ring_weights(16, observed, *objects, *edges) for edges in [(0, 5), (5, 9), (9, 20)]]
    np.testing.assert_allclose(result.values, np.nanmean(rings @ skies.cleaned(sky, observed), 1), atol=1e-4)
    np.testing.assert_array_equal(result.profile.values, result.values)


def test_coverage_leaves_out_objects_at_the_mask():
    (sky,), observed = skies.cmb_maps(16, 1, 3), skies.pixel_vectors(16)[2] > 0
    objects = [10, 100, 200], [60, 8, -3]
    for coverage, kept in (0, [1, 1, 1]), (0.5, [1, 1, 0]), (1, [1, 0, 0]):
        values = isw.stack_values(sky, objects, cmb_mask=observed, radii=10, coverage=coverage, check=False)
        assert np.isfinite(values[:, 0]).tolist() == kept
