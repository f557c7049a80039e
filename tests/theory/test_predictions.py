import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import spherical_jn

import isw
from isw.theory import projection, shells

ELL = [2, 3, 10, 30, 100]
TOP_HAT = ([0.02, 0.1], [1.0])


@pytest.mark.parametrize(
    ("name", "limber", "gg", "gt"),
    [
        (
            "2mass",
            False,
            [2.635e-3, 2.392e-3, 1.033e-3, 2.406e-4, 2.487e-5],
            [0.178, 0.09509, 6.44e-3, 2.262e-4, 2.61e-6],
        ),
        (
            "euclid",
            False,
            [8.225e-7, 1.027e-6, 1.8435e-6, 1.841e-6, 6.758e-7],
            [0.01696, 0.01144, 2.515e-3, 3.296e-4, 1.234e-5],
        ),
        (
            "euclid",
            True,
            [7.579e-7, 9.817e-7, 1.835e-6, 1.842e-6, 6.759e-7],
            [0.01759, 0.01169, 2.527e-3, 3.3e-4, 1.2345e-5],
        ),
    ],
)
def test_independent_values_for_the_presets(name, limber, gg, gt):
    survey = isw.survey_preset(name)
    spectra = isw.theory_spectra(
        survey.nz, bias=survey.bias, cosmology="wmap7", limber=limber, physics="paper"
    )
    assert_allclose(spectra.gg[ELL], gg, rtol=5e-3)
    assert_allclose(spectra.gt[ELL], gt, rtol=8e-3)


def midpoints(start, stop, count):
    step = (stop - start) / count
    return start + step * (np.arange(count) + 0.5), step


def line_of_sight(cosmology, z_low, z_high, count):
    r, step = midpoints(*np.interp([z_low, z_high], cosmology.z, cosmology.distance), count)
    tables = (cosmology.z, cosmology.expansion, cosmology.growth, cosmology.growth_rate)
    return r, step, *(np.interp(r, cosmology.distance, table) for table in tables)


def isw_window(cosmology, ell, k):
    r, step, _, hubble, growth, rate = line_of_sight(cosmology, 0, 30, 1500)
    integral = spherical_jn(ell, np.outer(k, r)) @ (hubble * growth * (1 - rate)) * step
    return 2.7255e6 * 3 * cosmology.omega_m * cosmology.expansion[0] ** 2 * integral / k**2


@pytest.mark.parametrize("ell", [2, 10])
@pytest.mark.parametrize("rsd", [False, True])
def test_sharp_edges_against_direct_quadrature(ell, rsd):
    cosmology = isw.as_cosmology("planck18")
    k, k_step = midpoints(0, 0.6, 1000)
    r, step, _, hubble, growth, rate = line_of_sight(cosmology, *TOP_HAT[0], 400)
    x = np.outer(k, r)
    bessel = spherical_jn(ell, x)
    curvature = (ell * (ell + 1) / x**2 - 1) * bessel - 2 / x * spherical_jn(ell, x, derivative=True)
    window = (1.5 * bessel - rsd * rate * curvature) @ (hubble * growth) * step / 0.08
    weighted = 2 / np.pi * k_step * k**2 * cosmology.matter_power(np.log(k)) * window
    spectra = isw.theory_spectra(TOP_HAT, bias=1.5, lmax=10, rsd=rsd, physics="paper")
    assert spectra.gg[ell] == pytest.approx(weighted @ window, rel=2e-3)
    assert spectra.gt[ell] == pytest.approx(weighted[:300] @ isw_window(cosmology, ell, k[:300]), rel=2e-3)


@pytest.mark.parametrize("ell", [2, 5])
def test_cmb_lensing_against_direct_quadrature(ell):
    cosmology = isw.as_cosmology("planck18")
    log_k, k_step = midpoints(np.log(1e-5), np.log(0.3), 400)
    k = np.exp(log_k)
    r, step, z, _, growth, _ = line_of_sight(cosmology, 0, cosmology.z[-1], 5000)
    weight = (
        1.5
        * cosmology.omega_m
        * cosmology.expansion[0] ** 2
        * (1 + z)
        * growth
        * (1 / r - 1 / cosmology.distance[-1])
    )
    window = ell * (ell + 1) / k**2 * (spherical_jn(ell, np.outer(k, r)) @ weight) * step
    weighted = 2 / np.pi * k_step * k**3 * cosmology.matter_power(log_k) * window
    late = isw_window(cosmology, ell, k)
    spectra = isw.joint_spectra([isw.CmbLensing()], lmax=5, physics="paper")
    assert spectra.gg[0, 0, ell] == pytest.approx(weighted @ window, rel=2e-3)
    assert spectra.gt[0, ell] == pytest.approx(weighted @ late, rel=2e-3)
    assert spectra.isw[ell] == pytest.approx(weighted / window @ late**2, rel=2e-3)


@pytest.mark.parametrize("nz", [TOP_HAT, ([0, 0.3], [1, 1]), ([0.5, 1, 3], [0, 1, 0])])
def test_high_multipoles_reach_the_limber_limit(nz):
    exact, limber = (
        isw.theory_spectra(nz, bias=1, lmax=4000, limber=limber, physics="paper") for limber in (False, True)
    )
    assert_allclose(exact.gg[1000:], limber.gg[1000:], rtol=3e-3)
    assert_allclose(exact.gt[1000:], limber.gt[1000:], rtol=3e-3)


def test_interpolation_follows_the_baryon_oscillations_of_a_thin_shell(monkeypatch):
    shell = ([0.49, 0.51], [1.0])
    sparse = isw.theory_spectra(shell, bias=1, physics="paper")
    monkeypatch.setattr(projection, "_NODE_RATIO", 1.0)
    every = isw.theory_spectra(shell, bias=1, physics="paper")
    assert_allclose(sparse.gg, every.gg, rtol=1e-3)
    assert_allclose(sparse.gt, every.gt, rtol=1e-3)


@pytest.mark.parametrize("edges", [[0.01, 0.1], [0.02, 0.022], [0.49, 0.51], [0.9, 1.1]])
def test_finer_shells_change_nothing(monkeypatch, edges):
    usual = isw.theory_spectra((edges, [1]), bias=1, rsd=True, physics="paper")
    monkeypatch.setattr(shells, "_FEWEST", 65536)
    assert_allclose(
        usual.gg, isw.theory_spectra((edges, [1]), bias=1, rsd=True, physics="paper").gg, rtol=3e-3
    )


def test_lmax_changes_no_value():
    short, long = (isw.theory_spectra(TOP_HAT, bias=1, lmax=lmax) for lmax in (45, 900))
    assert_allclose(short.gg, long.gg[:46], rtol=1e-12)
    assert_allclose(short.gt, long.gt[:46], rtol=1e-12)


@settings(max_examples=12)
@given(st.floats(0.01, 2), st.floats(0.05, 0.9), st.floats(0.05, 0.9), st.booleans(), st.floats(0, 1))
def test_adjacent_bins_add_up_to_their_union(start, first, second, rsd, slope):
    edges = start + np.array([0, first, first + second])
    options = {"bias": 1.3, "rsd": rsd, "magnification": slope}
    bins = [isw.Galaxies((pair, [1]), **options) for pair in (edges[:2], edges[1:], edges[::2])]
    spectra = isw.joint_spectra(bins, lmax=40)
    shares = np.array([first, second, 0]) / (first + second)
    assert_allclose(shares @ (shares @ spectra.gg), spectra.gg[2, 2], rtol=1e-4)
    assert_allclose(shares @ spectra.gt, spectra.gt[2], atol=1e-4 * np.abs(spectra.gt).max())


@pytest.mark.parametrize("limber", [False, True])
def test_copies_and_close_bins_stay_positive_semi_definite(limber):
    bins = [part.tracer for part in isw.survey_preset("euclid").split(6, photo_z=0.2)]
    gg = isw.joint_spectra([*bins, bins[0], isw.CmbLensing()], lmax=600, limber=limber).gg[..., 1:].T
    values = np.linalg.eigvalsh(gg)
    assert (values[:, 0] > -1e-14 * values[:, -1]).all()
    assert_allclose(gg[:, 0], gg[:, 6], rtol=1e-6, atol=1e-7 * gg.max())


def test_a_slope_of_two_fifths_cancels_magnification():
    plain, cancelled = (isw.theory_spectra(TOP_HAT, bias=1, magnification=slope) for slope in (None, 0.4))
    assert_allclose(cancelled.gg, plain.gg, rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bias": -1}, "bias"),
        ({"bias": None}, "bias"),
        ({"bias": np.nan}, "bias"),
        ({"bias": ([0, 0.05], [1, 1])}, "leaves out 62%"),
        ({"lmax": 1}, "lmax"),
        ({"lmax": 10**9}, "lmax"),
        ({"rsd": True, "limber": True}, "Limber"),
        ({"nz": ([0, 1, 2], [1, -1, 1])}, "negative at z=1"),
        ({"nz": ([0, 1], [0, 0])}, "no galaxies"),
        ({"nz": ([0, 2, 1], [1, 1, 1])}, "sort"),
        ({"nz": ([0, 1], [1, np.nan])}, "NaN"),
        ({"nz": ([0, 1, 2, 3], [1, 1])}, "shapes"),
        ({"nz": ([0.5], [1])}, "two"),
        ({"nz": ([100, 300], [1, 1])}, "between 0 and 30"),
        ({"nz": ([0, 1e-5], [1, 1])}, "too near"),
        ({"nz": 0.5}, "pair of arrays"),
        ({"nz": "absent.txt"}, "no such file"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(isw.InputError, match=message):
        isw.theory_spectra(**{"nz": TOP_HAT, "bias": 1} | options)
