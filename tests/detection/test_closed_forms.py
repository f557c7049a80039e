"""Detections against dense matrices and the paper's full-sky formulas."""

import healpy as hp
import numpy as np
import pytest
from scipy.stats import norm
from scipy.stats import t as student

import isw
from isw.harmonics.modes import modes_from_alm
from isw.harmonics.windows import pixel_window
from tests.detection.skies import cut, draw, euclid, on_pixels, per_mode, small_sky, with_isw


def dense_covariance(spectrum, nside, rows, columns):
    vectors = np.array(hp.pix2vec(nside, np.arange(12 * nside**2))).T
    ell = np.arange(len(spectrum))
    series = (2 * ell + 1) / (4 * np.pi) * spectrum * pixel_window(nside, ell[-1]) ** 2 * (ell > 1)
    return np.polynomial.legendre.legval(vectors[rows] @ vectors[columns].T, series)


def projected_inverse(covariance, nside, mask, templates):
    basis = np.column_stack([np.ones(mask.size), *hp.pix2vec(nside, np.arange(mask.size)), *templates])[mask]
    inverse = np.linalg.inv(covariance)
    return inverse - inverse @ basis @ np.linalg.solve(basis.T @ inverse @ basis, basis.T @ inverse)


@pytest.mark.parametrize("lmin", [2, 4])
@pytest.mark.parametrize("templates", [0, 2])
def test_the_exact_amplitude_is_the_dense_pixel_solution(lmin, templates):
    nside, noise = 8, 3e-7
    cmb, galaxies, spectra, cmb_mask = small_sky(4)
    rng, galaxies_mask, area = np.random.default_rng(5), np.roll(cut(nside, 1), 40), hp.nside2pixarea(nside)
    galaxies = galaxies + rng.normal(0, np.sqrt(noise / area), galaxies.size)
    removed = on_pixels(draw(spectra.tt, rng, 2), nside)[:templates]

    gg = dense_covariance(spectra.gg, nside, galaxies_mask, galaxies_mask)
    gg += noise / area * np.eye(len(gg))
    tt = dense_covariance(spectra.tt, nside, cmb_mask, cmb_mask)
    gt = dense_covariance(spectra.gt[:17] * (np.arange(17) >= lmin), nside, cmb_mask, galaxies_mask)
    filtered = (
        projected_inverse(tt, nside, cmb_mask, removed)
        @ gt
        @ projected_inverse(gg, nside, galaxies_mask, removed)
    )
    weights = filtered @ galaxies[galaxies_mask]
    expected = np.sum(filtered * dense_covariance(spectra.gt, nside, cmb_mask, galaxies_mask))

    masks = {"cmb_mask": cmb_mask, "galaxies_mask": galaxies_mask}
    exact = isw.detect(
        cmb, galaxies, spectra, **masks, shot_noise=noise, templates=list(removed), lmin=lmin, simulations=32
    ).exact
    error = np.sqrt(weights @ tt @ weights) / expected
    assert exact.error == pytest.approx(error, rel=0.03)
    assert exact.z == pytest.approx(weights @ cmb[cmb_mask] / expected / error, abs=0.2)


def test_a_full_sky_follows_the_papers_equations_with_no_simulation():
    nside, lmax, spectra, rng = 32, 24, euclid(128), np.random.default_rng(6)
    modes = draw(spectra.gg, rng)
    maps = on_pixels(np.array([with_isw(spectra, modes, rng), modes]), nside)
    result = isw.detect(*maps, spectra, shot_noise=0, lmax=lmax, rng=0)

    observed, galaxies = modes_from_alm(hp.map2alm(maps, lmax, pol=False), lmax)[:, 4:]
    template = galaxies * per_mode(spectra.gt / spectra.gg.clip(1e-30))[4 : (lmax + 1) ** 2]
    variance = per_mode(spectra.tt[: lmax + 1] * pixel_window(nside, lmax) ** 2)[4:]
    information = template**2 @ (1 / variance)
    amplitude, k5 = (
        template * observed @ (1 / variance) / information,
        (observed - template) ** 2 @ (1 / variance),
    )

    modes = np.arange(2, lmax + 1) * 2 + 1
    traced = (spectra.gt**2 / spectra.gg.clip(1e-30) / spectra.tt.clip(1e-30))[2 : lmax + 1]
    gain = information / (modes @ traced)
    assert result.correlation.value == pytest.approx(galaxies @ observed / (galaxies @ galaxies), rel=2e-3)
    for test in (result.amplitude, result.exact):
        assert (test.value, test.error) == pytest.approx(
            (gain * amplitude, gain * information**-0.5), rel=4e-3
        )
        cosmic = modes @ traced**2 / (modes @ traced) ** 2 * max(1, test.value**2)
        assert test.total_error**2 - test.error**2 == pytest.approx(cosmic, rel=0.01)
        assert test.z == pytest.approx(amplitude * information**0.5, rel=2e-3)
        assert test.pvalue == pytest.approx(norm.sf(test.z))
        assert test.paper_sigma == pytest.approx(norm.isf(test.pvalue / 2))
        assert test.null is None
    assert result.goodness_of_fit.value == pytest.approx(k5, rel=2e-3)
    assert result.model.value == pytest.approx((2 * result.amplitude.value - 1) / result.amplitude.error**2)
    assert result.log_likelihood_ratio == result.model.value / 2
    assert result.model.pvalue == result.amplitude.pvalue
    assert result.settings["simulations"] == 0
    np.testing.assert_allclose(
        modes_from_alm(hp.map2alm(result.isw_map, lmax), lmax)[4:],
        galaxies * per_mode(spectra.gt_late / spectra.gg.clip(1e-30))[4 : (lmax + 1) ** 2],
        atol=4e-3 * np.abs(template).max(),
    )


def test_pvalues_count_the_null_skies_and_say_when_they_extrapolate():
    cmb, galaxies, spectra, mask = small_sky()
    null = on_pixels(draw(spectra.tt, np.random.default_rng(7)), 8)
    strong, weak, opposite = isw.detect(
        [cmb, null, -cmb], galaxies, spectra, cmb_mask=mask, simulations=200, rng=1
    )
    test = weak.amplitude
    assert not test.extrapolated
    assert test.pvalue == (1 + np.count_nonzero(test.null >= test.value)) / 201
    for test in (strong.amplitude, opposite.amplitude):
        assert test.extrapolated
        score = (test.value - test.null.mean()) / test.null.std(ddof=1) / np.sqrt(1 + 1 / 200)
        assert test.pvalue == pytest.approx(student.sf(score, 199))
    assert opposite.amplitude.value == pytest.approx(-strong.amplitude.value)
