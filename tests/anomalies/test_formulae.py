"""Each statistic against its definition, worked out the slow way."""

import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize
from scipy.spatial.transform import Rotation

import isw
from isw.anomalies import formulae
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import alm_from_modes, cross_power, gaussian_modes, with_lmax
from isw.harmonics.transforms import analyse, rotate, synthesise
from isw.harmonics.windows import pixel_window
from tests.multipoles.skies import directions


def sky_modes(lmax, seed=0):
    return gaussian_modes(isw.cmb_spectrum(lmax=lmax), np.random.default_rng(seed))


@pytest.mark.parametrize("degrees", [60, 100])
def test_correlation_is_the_integral_beyond_an_angle(degrees):
    cl = isw.cmb_spectrum(lmax=30)
    correlation = np.polynomial.Legendre(cl * (2 * np.arange(31) + 1) / (4 * np.pi))
    expected, _ = integrate.quad(lambda x: correlation(x) ** 2, -1, np.cos(np.radians(degrees)), limit=200)
    assert formulae.large_angle_correlation(cl, degrees=degrees) == pytest.approx(expected, rel=1e-8)


def test_antipodal_correlation_is_the_mean_product_of_opposite_pixels():
    modes = sky_modes(12)
    sky, opposite = hp.alm2map(alm_from_modes(modes), 32), hp.vec2pix(32, *-directions(32))
    found = formulae.antipodal_correlation(cross_power(modes, modes))
    assert found == pytest.approx(np.mean(sky * sky[opposite]), abs=1e-3 * sky.var())


def test_cut_sky_correlation_is_the_mean_over_observed_pairs():
    mask = isw.galactic_mask(16)
    sky = hp.alm2map(alm_from_modes(sky_modes(8)), 16) * mask
    vectors, edges = directions(16).T[mask], np.linspace(-1, 0.5, 101)
    cosines = (vectors @ vectors.T).clip(-1, 1)
    sums, _ = np.histogram(cosines, edges, weights=np.outer(sky[mask], sky[mask]))
    expected = (sums / np.histogram(cosines, edges)[0]) ** 2 @ np.diff(edges)
    spectra = (hp.anafast(each, lmax=32, iter=0) for each in (sky, 1.0 * mask))
    assert formulae.large_angle_correlation(*spectra) == pytest.approx(expected, rel=0.02)


def test_parity_compares_even_and_odd_multipoles():
    ell = np.arange(65)
    scaled = np.where(ell > 27, 100, np.where(ell % 2, 4, 3))
    assert formulae.point_parity(
        scaled / np.maximum(ell * (ell + 1), 1), np.array([3, 27, 28])
    ) == pytest.approx([0.75, 0.75, (13 * 3 + 100) / 14 / 4])


def test_variance_is_that_of_the_smoothed_and_degraded_map():
    modes = sky_modes(64)
    smoothed = hp.alm2map(alm_from_modes(modes), 128, fwhm=np.radians(640 / 60))
    expected = hp.ud_grade(smoothed, 16).var()
    assert formulae.smoothed_variance(cross_power(modes, modes)) == pytest.approx(expected, rel=2e-3)
    mask = isw.galactic_mask(16)
    observed = hp.remove_dipole(np.where(mask, hp.ud_grade(smoothed, 16), hp.UNSEEN))[mask]
    assert formulae.cut_sky_variance(modes, Footprint(mask, 64)) == pytest.approx(observed.var(), rel=2e-3)


@pytest.mark.parametrize("masked", [False, True])
def test_northern_variance_is_that_of_the_pixels_north_of_the_ecliptic(masked):
    modes, mask = sky_modes(48), isw.galactic_mask(64) | (not masked)
    window = hp.gauss_beam(np.radians(640 / 60), 48) * pixel_window(16, 48)
    north = hp.Rotator(coord="GE")(directions(64))[2] > 0
    expected = hp.alm2map(hp.almxfl(alm_from_modes(modes), window), 64)[north & mask].var()
    region = formulae.northern_region(Footprint(mask, 96))
    assert formulae.region_variance(modes, region) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("degrees", [8, 20])
def test_local_variance_is_that_of_pixels_in_discs(degrees):
    modes, mask = sky_modes(24, degrees), isw.galactic_mask(128)
    sky = hp.alm2map(alm_from_modes(modes), 128)
    discs = [hp.query_disc(128, centre, np.radians(degrees)) for centre in directions(16).T]
    mean, dipole = hp.fit_dipole(np.array([sky[disc].var() for disc in discs]))
    assert formulae.mean_local_variance(cross_power(modes, modes), degrees) == pytest.approx(mean, rel=2e-3)
    found = formulae.local_variance_dipole(formulae.dipole_couplings(modes[None]), degrees)[0]
    assert found == pytest.approx(dipole, abs=2e-3 * mean)

    drawn = formulae.local_variance_map(modes, analyse(mask, 96, dtype=float), degrees)
    coverage = np.array([mask[disc].mean() for disc in discs])
    expected = [sky[disc[mask[disc]]].var() for disc, seen in zip(discs, coverage, strict=True) if seen > 0.5]
    assert np.std(drawn[coverage > 0.5] - expected) < 0.05 * np.std(expected)
    assert not drawn[coverage < 0.1].any()


def test_times_direction_multiplies_the_map():
    modes = with_lmax(sky_modes(9), 10)
    products = synthesise(formulae.times_direction(modes[None])[:, 0], 8)
    assert products == pytest.approx(directions(8) * synthesise(modes, 8))


def hat(angle, arcmin):
    y, scale = 2 * np.tan(angle / 2), np.radians(arcmin / 60)
    return (1 + y**2 / 4) ** 2 * (2 - (y / scale) ** 2) * np.exp(-((y / scale) ** 2) / 2)


@pytest.mark.parametrize("arcmin", [200, 900])
def test_the_mexican_hat_is_the_transform_of_its_profile(arcmin):
    angles = np.linspace(0, 3, 20_000)
    expected = hp.beam2bl(hat(angles, arcmin), angles, 64)
    assert formulae.mexican_hat(arcmin, 64) == pytest.approx(expected / expected.max(), abs=1e-5)


def test_the_coldest_spot_is_that_of_a_convolution_on_pixels():
    modes, allowed = sky_modes(24), isw.galactic_mask(8)
    angles = np.arccos((directions(8).T[allowed] @ directions(32)).clip(-1, 1))
    coefficients = hat(angles, 600) @ hp.alm2map(alm_from_modes(modes), 32)
    (depth,), (pixel,) = formulae.coldest_spot(modes[None], formulae.mexican_hat(600, 24), allowed)
    assert pixel == np.flatnonzero(allowed)[coefficients.argmin()]
    assert depth == pytest.approx(coefficients.min() / np.sqrt(np.mean(coefficients**2)), rel=2e-3)


def planarity_by_turning(octopole):
    modes = np.r_[np.zeros(9), octopole]

    def share(angles):
        turned = rotate(modes, Rotation.from_euler("zy", angles).as_matrix())
        return -np.sum(turned[-2:] ** 2) / np.sum(octopole**2)

    starts = sorted(np.transpose(hp.pix2ang(2, np.arange(28)))[:, ::-1], key=share)[:6]
    return max(-optimize.minimize(share, start).fun for start in starts)


def test_planarity_is_the_largest_share_about_any_axis():
    octopoles = np.random.default_rng(0).standard_normal((12, 7))
    expected = [planarity_by_turning(each) for each in octopoles]
    assert isw.octopole_planarity(octopoles) == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 2**32), st.sampled_from([1e-200, 1.0, 1e200]))
def test_planarity_depends_on_neither_frame_nor_unit(seed, unit):
    rng = np.random.default_rng(seed)
    # A random octopole, a planar one, and one that is symmetric about an axis.
    modes = with_lmax(np.zeros((3, 1)), 3)
    modes[0, 9:], modes[1, 14], modes[2, 9] = rng.standard_normal(7), 1, 1
    turned = rotate(modes, Rotation.from_quat(rng.standard_normal(4)).as_matrix())
    expected = [float(isw.octopole_planarity(modes[0, 9:])), 1, 5 / 8]
    assert isw.octopole_planarity(turned[:, 9:] * unit) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("modes", [np.ones(5), np.zeros(7), np.full(7, np.nan)])
def test_planarity_refuses_what_is_no_octopole(modes):
    with pytest.raises(isw.InputError, match="modes"):
        isw.octopole_planarity(modes)
