"""On masked skies with power beyond lmax, z is N(0, 1) without ISW and both amplitudes are 1 with it."""

import healpy as hp
import numpy as np
import pytest

import isw
from isw.harmonics.modes import modes_from_alm
from tests.detection.skies import cut, draw, euclid, on_pixels, per_mode, scores, with_isw

NSIDE, LMAX, GALAXY_SKIES, NULL_SKIES, SIGNAL_SKIES = 16, 32, 20, 75, 18
TESTS = ("correlation", "amplitude", "model", "exact")
HARD = {"threshold": "hard", "flat_weights": True, "iterations": 100}
SPECTRA, MASK = euclid(4 * NSIDE), cut(NSIDE)


def is_standard_normal(z):
    return (np.abs(z.mean(0)) < 0.1) & (np.abs(z.std(0) - 1) < 0.07)


@pytest.fixture(scope="module")
def skies():
    rng, made = np.random.default_rng(1), []
    for _ in range(GALAXY_SKIES):
        galaxies = draw(SPECTRA.gg, rng)
        cmb = np.vstack([draw(SPECTRA.tt, rng, NULL_SKIES), with_isw(SPECTRA, galaxies, rng, SIGNAL_SKIES)])
        made.append((on_pixels(cmb, NSIDE), on_pixels(galaxies, NSIDE)))
    return made


def detections(skies, **options):
    runs = [
        isw.detect(
            cmb, galaxies, SPECTRA, cmb_mask=MASK, galaxies_mask=MASK, resamples=0, rng=seed, **options
        )
        for seed, (cmb, galaxies) in enumerate(skies)
    ]
    return [each for run in runs for each in run[:NULL_SKIES]], [
        each for run in runs for each in run[NULL_SKIES:]
    ]


@pytest.mark.parametrize("inpainting", [{}, HARD], ids=["default", "hard"])
def test_scores_are_calibrated_and_amplitudes_are_unbiased(skies, inpainting):
    null, signal = detections(skies, **inpainting)
    assert is_standard_normal(scores(null, *TESTS)).all()
    assert np.mean([each.amplitude.value for each in signal]) == pytest.approx(1, abs=0.1)
    assert np.mean([each.exact.value for each in signal]) == pytest.approx(1, abs=0.05)
    assert scores(signal, "exact").mean() == pytest.approx(4.84, abs=0.4)
    for name in ("amplitude", "exact"):
        pulls = [getattr(each, name).value / getattr(each, name).error for each in null]
        assert np.std(pulls) == pytest.approx(1, abs=0.07)
    assert np.mean([each.goodness_of_fit.pvalue for each in signal]) == pytest.approx(0.5, abs=0.07)


def test_the_full_sky_formulas_fail_on_hard_inpainting(skies):
    """The negative control: Eq 21 and 22 as printed, on inpainted maps."""
    ell = np.arange(2, LMAX + 1)

    def inpainted(maps):
        filled = np.atleast_2d(isw.inpaint(maps, MASK, lmax=LMAX, **HARD))
        return modes_from_alm(np.array([hp.map2alm(each, LMAX, iter=0) for each in filled]), LMAX)[:, 4:]

    def spread(values):
        return per_mode(np.r_[0, 0, values[ell]])[4:]

    k4, amplitudes = [], []
    for cmb, galaxies in skies:
        template = inpainted(galaxies)[0] * spread(SPECTRA.gt / SPECTRA.gg.clip(1e-30))
        weighted = template / spread(SPECTRA.tt)
        products, information = inpainted(cmb) @ weighted, weighted @ template
        k4.extend(products[:NULL_SKIES] / np.sqrt(information))
        amplitudes.extend(products[NULL_SKIES:] / information)
    assert not is_standard_normal(np.array(k4))
    assert np.mean(amplitudes) < 0.8


def test_true_pixel_averages_with_a_beam_and_different_masks_are_calibrated():
    """Skies to l = 12 nside averaged over sub-pixels, so the pixel window and aliasing are not assumed."""
    spectra, rng, nside = euclid(96), np.random.default_rng(2), 8
    null, signal = [], []
    for seed in range(8):
        galaxies = draw(spectra.gg, rng)
        modes = np.vstack([draw(spectra.tt, rng, 120), with_isw(spectra, galaxies, rng, 30)])
        cmb = isw.SkyMap(np.array(hp.ud_grade(on_pixels(modes, 32, 240), nside)), fwhm_arcmin=240, unit="uK")
        masks = {"cmb_mask": cut(nside), "galaxies_mask": np.roll(cut(nside, 1), 40)}
        run = isw.detect(
            cmb, hp.ud_grade(on_pixels(galaxies, 32), nside), spectra, **masks, resamples=0, rng=seed
        )
        null, signal = null + run[:120], signal + run[120:]
    assert is_standard_normal(scores(null, *TESTS)).all()
    assert np.mean([[each.amplitude.value, each.exact.value] for each in signal], 0) == pytest.approx(
        1, abs=0.1
    )


def test_without_a_theory_the_correlation_is_calibrated_on_each_maps_own_power():
    spectra, rng, mask = euclid(32), np.random.default_rng(3), cut(8)
    galaxies = draw(spectra.gg, rng)
    # Three times the rms and another slope: nothing here may rely on the standard spectrum.
    cmb = on_pixels(draw(spectra.tt * np.arange(33), rng, 300), 8)
    options = {"cmb_mask": mask, "galaxies_mask": mask, "simulations": 64, "resamples": 0, "check": False}
    runs = [isw.detect(sky, on_pixels(galaxies, 8), rng=seed, **options) for seed, sky in enumerate(cmb)]
    assert runs[0].amplitude is runs[0].exact is runs[0].isw_map is None
    z = scores(runs, "correlation")
    assert abs(z.mean()) < 0.15
    assert z.std() == pytest.approx(1, abs=0.12)
    assert (
        isw.detect(
            on_pixels(with_isw(spectra, galaxies, rng), 8), on_pixels(galaxies, 8), rng=0, **options
        ).correlation.z
        > 2
    )
