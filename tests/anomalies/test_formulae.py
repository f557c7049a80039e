"""Each statistic against its definition, worked out the slow way."""

import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from scipy.spatial.transform import Rotation

import isw
from isw.anomalies import formulae
from isw.anomalies.comparison import calibrated_pvalues
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import alm_from_modes, cross_power, gaussian_modes, with_lmax
from isw.harmonics.transforms import rotate
from tests.multipoles.skies import directions


def sky_modes(lmax, seed=0):
    return gaussian_modes(isw.cmb_spectrum(lmax=lmax), np.random.default_rng(seed))


def test_correlation_is_the_integral_beyond_sixty_degrees():
    cl = isw.cmb_spectrum(lmax=30)
    correlation = np.polynomial.Legendre(cl * (2 * np.arange(31) + 1) / (4 * np.pi))
    expected, _ = integrate.quad(lambda x: correlation(x) ** 2, -1, 0.5, limit=200)
    assert formulae.large_angle_correlation(cl) == pytest.approx(expected, rel=1e-8)


def test_cut_sky_correlation_is_the_mean_over_observed_pairs():
    mask = isw.galactic_mask(16)
    sky = hp.alm2map(alm_from_modes(sky_modes(8)), 16) * mask
    vectors, edges = directions(16).T[mask], np.linspace(-1, 0.5, 101)
    cosines = (vectors @ vectors.T).clip(-1, 1)
    sums, _ = np.histogram(cosines, edges, weights=np.outer(sky[mask], sky[mask]))
    expected = (sums / np.histogram(cosines, edges)[0]) ** 2 @ np.diff(edges)
    spectra = (hp.anafast(each, lmax=32, iter=0) for each in (sky, 1.0 * mask))
    assert formulae.large_angle_correlation(*spectra) == pytest.approx(expected, rel=0.02)


def test_parity_compares_even_and_odd_multipoles_up_to_27():
    ell = np.arange(65)
    scaled = np.where(ell > 27, 100, np.where(ell % 2, 4, 3))
    assert formulae.point_parity(scaled / np.maximum(ell * (ell + 1), 1)) == pytest.approx(0.75)


def test_variance_is_that_of_the_smoothed_and_degraded_map():
    modes = sky_modes(64)
    smoothed = hp.alm2map(alm_from_modes(modes), 128, fwhm=np.radians(640 / 60))
    expected = hp.ud_grade(smoothed, 16).var()
    assert formulae.smoothed_variance(cross_power(modes, modes)) == pytest.approx(expected, rel=2e-3)
    mask = isw.galactic_mask(16)
    observed = hp.remove_dipole(np.where(mask, hp.ud_grade(smoothed, 16), hp.UNSEEN))[mask]
    assert formulae.cut_sky_variance(modes, Footprint(mask, 64)) == pytest.approx(observed.var(), rel=2e-3)


@pytest.mark.parametrize("seed", [0, 1])
def test_local_variance_is_that_of_pixels_in_discs(seed):
    modes = sky_modes(24, seed)
    sky = hp.alm2map(alm_from_modes(modes), 128)
    variances = [sky[hp.query_disc(128, centre, np.radians(8))].var() for centre in directions(16).T]
    mean, dipole = hp.fit_dipole(np.array(variances))
    assert formulae.mean_local_variance(cross_power(modes, modes)) == pytest.approx(mean, rel=2e-3)
    assert formulae.local_variance_dipole(modes) == pytest.approx(dipole, abs=2e-3 * mean)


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


def joint_of(observed, null):
    names = range(len(null))
    return calibrated_pvalues(dict(enumerate(observed)), dict(enumerate(null)), dict.fromkeys(names, "high"))


def test_joint_pvalue_counts_independent_statistics_and_not_copies():
    null = np.random.default_rng(0).standard_normal((5, 50_000))
    observed = [stats.norm.isf(0.02), 0, 0, 0, 0]
    assert joint_of(observed, null)[1] == pytest.approx(1 - 0.98**5, rel=0.06)
    pvalues, joint = joint_of([observed[0]] * 5, [null[0]] * 5)
    assert joint == pvalues[0] == pytest.approx(0.02, rel=0.06)
