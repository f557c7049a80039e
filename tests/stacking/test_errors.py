import healpy as hp
import numpy as np
import pytest
from scipy import stats

import isw
from isw.harmonics.modes import gaussian_modes
from isw.harmonics.transforms import synthesise
from isw.harmonics.windows import gaussian_beam, pixel_window
from isw.stacking import covariance
from isw.stats.pvalues import Scan
from tests.stacking import skies

CROWDED = skies.scattered(400, 1, (100, 200), (10, 60))


def test_covariance_is_that_of_the_pixels():
    """Against the dense pixel covariance, with a beam, a template, a mask and overlapping discs."""
    nside, lmax, radii = 8, 23, [9, 14, 22]
    observed, dust = skies.holed_mask(nside), np.random.default_rng(0).normal(size=768)
    power = skies.TT[: lmax + 1] * (pixel_window(nside, lmax) * gaussian_beam(300, lmax)) ** 2
    vectors = skies.pixel_vectors(nside)
    dense = np.polynomial.legendre.legval(
        vectors.T @ vectors, power * (2 * np.arange(lmax + 1) + 1) / 4 / np.pi
    )
    weights = [np.nanmean(skies.top_hat_weights(nside, observed, *CROWDED, radius), 0) for radius in radii]
    weights = np.array([skies.cleaned(each, observed, [dust]) for each in weights])

    sky = synthesise(gaussian_modes(power, np.random.default_rng(4)), nside)
    sky = isw.SkyMap(sky, unit="uK", fwhm_arcmin=300)
    result = isw.stack(
        sky, CROWDED, cmb_mask=observed, radii=radii, cl=skies.TT[: lmax + 1], templates=[dust]
    )
    assert not result.measured_power
    np.testing.assert_allclose(result.covariance, weights @ dense @ weights.T, rtol=1e-4)


@pytest.mark.parametrize(
    ("filter", "noise"), [("top_hat", 0), ("top_hat", 70), ("matched", 0), ("profile", 0)]
)
def test_null_skies_scatter_as_the_errors_say(filter, noise):
    """The skies are averages over finer pixels, so they have power beyond 3 nside."""
    maps = np.array(hp.ud_grade(skies.cmb_maps(32, 600, 5, lmax=128), 8))
    maps += noise * np.random.default_rng(5).standard_normal(maps.shape)
    options = {"cmb_mask": skies.holed_mask(8), "filter": filter, "check": False, "rng": 1}
    stacks = isw.stack(maps, CROWDED, radii=[7, 11, 17, 25], **options)
    np.testing.assert_allclose(np.std([each.z for each in stacks], axis=0), 1, atol=0.11)
    profiles = [each.profile.relative() for each in stacks]
    np.testing.assert_allclose(np.std([each.values[0] / each.errors[0] for each in profiles]), 1, atol=0.11)
    assert stats.kstest([each.pvalue for each in stacks], "uniform").pvalue > 0.005
    assert stats.kstest([each.best_pvalue for each in stacks], "uniform").pvalue < 1e-4


def test_unstated_noise_adds_its_variance():
    (sky,), objects = skies.cmb_maps(128, 1, 6), skies.scattered(5, 6)
    noisy = sky + 90 * np.random.default_rng(6).standard_normal(sky.size)
    quiet, loud = (isw.stack(each, objects, radii=0.8, cl=skies.TT[:384]) for each in (sky, noisy))
    weights = skies.top_hat_weights(128, True, *objects, 0.8).mean(0)
    assert loud.measured_power
    assert loud.errors**2 - quiet.errors**2 == pytest.approx(90**2 * weights @ weights, rel=0.05)


def test_a_white_remainder_stands_for_the_small_scales(monkeypatch):
    (sky,), objects = skies.cmb_maps(256, 1, 7), skies.scattered(300, 7)
    options = {"cmb_mask": skies.holed_mask(256), "radii": [3, 3.5, 8], "cl": skies.TT[:768]}
    quick = isw.stack(sky, objects, **options)
    monkeypatch.setattr(covariance, "LEAST_LMAX", 767)
    whole = isw.stack(sky, objects, **options)
    assert (quick.errors != whole.errors).all()
    np.testing.assert_allclose(quick.errors, whole.errors, rtol=0.01)


@pytest.mark.parametrize("tail", ["both", "cold", "hot"])
@pytest.mark.parametrize("z", [-7.0, -2.5, 0.3, 3.0])
def test_the_scan_meets_its_limits(tail, z):
    """Independent statistics, and copies of one."""
    single = {"both": 2 * stats.norm.sf(abs(z)), "cold": stats.norm.cdf(z), "hot": stats.norm.sf(z)}[tail]
    scan, values = Scan.of(5, tail, 1), np.full(5, z)
    assert scan.pvalue(values, np.eye(5)) == pytest.approx(-np.expm1(5 * np.log1p(-single)), rel=0.02)
    assert scan.pvalue(values, np.ones((5, 5))) == pytest.approx(single, rel=1e-3)


def test_the_scan_agrees_with_plain_draws():
    lags = np.arange(12)
    spread = np.exp(-((lags[:, None] - lags) ** 2) / 8) * np.outer(1 + lags, 1 + lags)
    draws = np.random.default_rng(2).multivariate_normal(0 * lags, spread, 200_000) / (1 + lags)
    counted = np.mean(abs(draws).max(1) > 2.4)
    assert Scan.of(12, "both", 3).pvalue(np.linspace(0, -2.4, 12), spread) == pytest.approx(counted, rel=0.03)
