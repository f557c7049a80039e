"""The quoted errors are the true ones. The mean χ² of 12 errors over n skies has a scatter of √(24/n)."""

import healpy as hp
import numpy as np
import pytest
from pytest import approx

import isw
from tests.detection.skies import draw, on_pixels
from tests.multipoles.skies import chi_squared, cosecant, directions, holed_mask, simulated


@pytest.mark.filterwarnings("ignore:the fit leaves")
def test_the_defaults_with_the_planck_mask_and_bright_dust(data):
    maps, modes = simulated(200, 64)
    dust = hp.ud_grade(isw.read_map(data / "foregrounds/dust_545ghz_128.fits").values, 64)
    mask = data / "masks/planck_common_128.fits"
    chi2, rms = chi_squared(
        isw.multipole_posterior(maps + 100 * dust, mask, templates=[dust]), modes[:, 4:16]
    )
    assert chi2 == approx(12, abs=1.5)
    assert rms < 7.5
    assert (
        chi_squared(isw.multipole_posterior(maps[:20] + 100 * dust, mask, check=False), modes[:20, 4:16])[0]
        > 24
    )


@pytest.mark.parametrize(
    ("nside", "drawn_at", "fwhm", "smoothing"),
    [
        (16, 64, 0, 0),
        (16, 64, 300, 0),
        (32, 64, 0, 0),
        (32, 64, 300, 0),
        (32, 64, 0, 300),
        (24, 24, 120, 0),
        (128, 128, 0, 0),
        (128, 128, 300, 0),
    ],
)
def test_any_resolution_and_beam(nside, drawn_at, fwhm, smoothing):
    maps, modes = simulated(80, nside, fwhm=fwhm, drawn_at=drawn_at, seed=nside + fwhm)
    sky = isw.SkyMap(maps, unit="uK", fwhm_arcmin=fwhm)
    posteriors = isw.multipole_posterior(sky, holed_mask(nside), smoothing_arcmin=smoothing)
    assert chi_squared(posteriors, modes[:, 4:16])[0] == approx(12, abs=1.7)
    assert not any("χ²" in note for posterior in posteriors for note in posterior.notes)


@pytest.mark.parametrize("nside", [16, 64])
def test_a_spectrum_that_ends_at_three_nside_still_gives_true_errors(nside):
    maps, modes = simulated(80, nside, drawn_at=64)
    posteriors = isw.multipole_posterior(maps, holed_mask(nside), cl=isw.cmb_spectrum("wmap7", lmax=47))
    assert chi_squared(posteriors, modes[:, 4:16])[0] == approx(12, abs=1.7)
    assert "continued beyond l = 47" in str(posteriors[0].notes)


def test_a_sky_that_ends_with_its_short_spectrum_is_not_given_more_power():
    cl, rng = isw.cmb_spectrum(lmax=47), np.random.default_rng(4)
    modes = draw(cl, rng, 200)
    posteriors = isw.multipole_posterior(on_pixels(modes, 16), holed_mask(16), cl=cl)
    assert chi_squared(posteriors, modes[:, 4:16])[0] == approx(12, abs=1.2)
    assert not any("continued" in str(posterior.notes) for posterior in posteriors)


def test_too_short_a_sum_with_too_little_noise_fails_and_says_so():
    maps, modes = simulated(20, 16, fwhm=300, drawn_at=64)
    sky = isw.SkyMap(maps, unit="uK", fwhm_arcmin=300)
    with pytest.warns(UserWarning, match="errors are too small"):
        posteriors = isw.multipole_posterior(
            sky, isw.galactic_mask(16), cl=np.pad(isw.cmb_spectrum(lmax=47), (0, 17)), noise_floor=0.1
        )
    assert chi_squared(posteriors, modes[:, 4:16])[0] > 100
    assert posteriors[0].notes[-1].startswith("WARNING")


@pytest.mark.filterwarnings("ignore:the fit leaves")
def test_uneven_noise():
    maps, modes = simulated(200, 16)
    rms = 100 * np.sqrt(cosecant(16))
    maps += rms * np.random.default_rng(2).standard_normal(maps.shape)
    stated, unstated = (
        isw.multipole_posterior(maps, holed_mask(16), nside=8, noise_rms=noise, check=bool(np.ndim(noise)))
        for noise in (rms, 0)
    )
    assert chi_squared(stated, modes[:, 4:16])[0] == approx(12, abs=1.2)
    assert stated[0].misfit == approx(1, abs=0.2)
    assert chi_squared(unstated, modes[:, 4:16])[0] > 24


@pytest.mark.parametrize("ells", [range(2, 11), (7, 3)])
def test_other_multipoles(ells):
    maps, modes = simulated(100, 16)
    maps += np.random.default_rng(3).standard_normal(maps.shape)  # the noise floor, which the best modes feel
    truth = np.hstack([modes[:, ell**2 : (ell + 1) ** 2] for ell in sorted(ells)])
    posteriors = isw.multipole_posterior(maps, holed_mask(16), ells=ells, cl=isw.cmb_spectrum(lmax=64))
    assert chi_squared(posteriors, truth)[0] == approx(truth.shape[1], abs=3.5 * np.sqrt(truth.shape[1] / 50))


def test_a_full_sky_gives_its_own_multipoles():
    maps, modes = simulated(5, 64)
    posteriors = isw.multipole_posterior(maps)
    assert chi_squared(posteriors, modes[:, 4:16])[1] < 0.03
    assert np.diag(posteriors[0].covariance).max() < 0.15**2
    dipole = np.array([1000, -2000, 2500]) @ directions(64)
    assert isw.multipole_posterior(maps[0] + 1e6 + dipole).mean == approx(posteriors[0].mean, abs=1e-6)
