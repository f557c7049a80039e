from dataclasses import replace
from functools import cache, partial

import ducc0
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import isw
from isw._base import limits
from isw.filling import wiener
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.masked.operator import MaskedOperator
from isw.harmonics.modes import cross_power, gaussian_modes, multiplicity, per_mode
from isw.harmonics.transforms import analyse, synthesise
from isw.harmonics.windows import gaussian_beam, pixel_window

NSIDE = 16
MASK = isw.galactic_mask(NSIDE)
CL = isw.cmb_spectrum(lmax=4 * NSIDE)
VECTORS = ducc0.healpix.Healpix_Base(NSIDE, "RING").pix2vec(np.arange(MASK.size))


def seen(fwhm=0, nside=NSIDE):
    lmax = 4 * nside
    return isw.cmb_spectrum(lmax=lmax) * (pixel_window(nside, lmax) * gaussian_beam(fwhm, lmax)) ** 2


def skies(count, fwhm=0, nside=NSIDE, seed=1):
    rng = np.random.default_rng(seed)
    return synthesise(np.array([gaussian_modes(seen(fwhm, nside), rng) for _ in range(count)]), nside)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@cache
def dense_solution():
    """The gap's mean, as a matrix on the observed pixels, and its covariance, with no band limit."""
    covariance = isw.pixel_covariance(seen(), NSIDE) + 1e8 * (1 + VECTORS @ VECTORS.T)
    across = covariance[np.ix_(~MASK, MASK)]
    mean = np.linalg.solve(covariance[np.ix_(MASK, MASK)] + np.eye(MASK.sum()), across.T).T
    return mean, covariance[np.ix_(~MASK, ~MASK)] - mean @ across.T


def banded_model(nside, lmax, mask, rms, templates=()):
    """With no power above lmax, the model is exactly a band-limited field plus templates and white noise.

    It gives the spectrum, a map, the maps of the modes and templates, and their mean and covariance.
    """
    rng = np.random.default_rng(1)
    cl = np.r_[0, 0, 50 / np.arange(2, lmax + 1) ** 2, np.zeros(3 * nside)]
    basis = np.vstack([synthesise(np.eye((lmax + 1) ** 2), nside), *templates])
    sky = basis.T @ np.r_[gaussian_modes(cl[: lmax + 1], rng), np.full(len(templates), 7)]
    sky += rms * rng.standard_normal(mask.size)
    prior = np.r_[per_mode(np.r_[0, 0, 1 / cl[2 : lmax + 1]]), np.zeros(len(templates))]
    weighted = basis * mask / rms**2
    covariance = np.linalg.inv(weighted @ basis.T + np.diag(prior))
    return cl, isw.SkyMap(sky, pixel_window=False), basis, covariance @ weighted @ sky, covariance


@pytest.fixture(params=["dense", "levels"])
def either_preconditioner(request, monkeypatch):
    monkeypatch.setattr(wiener, "LEVEL_ITERATIONS", 1e-6 if request.param == "levels" else 1e6)
    monkeypatch.setattr(wiener, "LEVELS_DENSE_LMAX", 4)
    monkeypatch.setattr(wiener, "MOST_DENSE_LMAX", 8)


@pytest.mark.usefixtures("either_preconditioner")
@pytest.mark.parametrize("tolerance", [0.1, 1e-6])
@pytest.mark.parametrize("uneven", [False, True])
def test_the_solver_inverts_its_own_model(tolerance, uneven):
    mask = isw.galactic_mask(8)
    noise = np.linspace(0.1, 0.6, mask.size) if uneven else 0.2
    cl, sky, basis, mean, covariance = banded_model(8, 14, mask, noise)
    found = isw.wiener_filter(sky, mask, cl, lmax=14, noise_rms=noise, tolerance=tolerance)
    scatter = np.sqrt(np.einsum("mp,mp->p", basis, covariance @ basis))
    assert (abs(found - basis.T @ mean) < tolerance * scatter)[~mask].all()


@pytest.mark.usefixtures("either_preconditioner")
def test_templates_are_marginalised():
    mask, rng = isw.galactic_mask(8), np.random.default_rng(3)
    z = np.repeat(np.linspace(-1, 1, 96), 8)
    templates = [5 + 1 / (0.2 + abs(z)), 0.01 * rng.standard_normal(mask.size)]
    cl, sky, basis, mean, covariance = banded_model(8, 14, mask, 0.2, templates)
    options = {"lmax": 14, "noise_rms": 0.2}
    # A constant and a repeat add nothing.
    found = isw.wiener_filter(sky, mask, cl, templates=[*templates, 0 * z + 3, templates[1]], **options)
    wanted = np.where(mask, sky.values - basis[-2:].T @ mean[-2:], basis[:-2].T @ mean[:-2])
    np.testing.assert_allclose(found, wanted, atol=0.02)

    draws = isw.constrained_realisations(sky, mask, cl, templates=templates, count=400, rng=1, **options)
    amplitudes = np.linalg.lstsq(basis[-2:, mask].T, (sky.values - draws)[:, mask].T)[0]
    errors = np.sqrt(covariance.diagonal()[-2:])
    assert (abs(amplitudes.mean(1) - mean[-2:]) < 0.2 * errors).all()
    np.testing.assert_allclose(amplitudes.std(1), errors, rtol=0.12)


def steep_solver(nside, mask):
    """The range of Planck's spectrum under a beam of two pixels, squeezed into this nside's multipoles."""
    power = seen(14, 512)[:: 512 // nside]
    operator = MaskedOperator.of_mask(mask, 2 * nside)
    solver = wiener.WienerSolver.of(operator, power, power[2 * nside] / 4, 0.1, 1)
    rng = np.random.default_rng(1)
    truth = gaussian_modes(power[: 2 * nside + 1], rng)[None]
    return solver, truth, np.sqrt(power[2 * nside] / 4)


@pytest.mark.parametrize("holes", [0, 0.02])
def test_levels_keep_the_iterations_few(monkeypatch, holes):
    mask = isw.galactic_mask(64) & (np.random.default_rng(1).random(12 * 64**2) >= holes)
    solver, truth, scatter = steep_solver(64, mask)
    monkeypatch.setattr(wiener, "MOST_ITERATIONS", 70)
    error = solver.solve(solver.apply(truth)) - truth
    assert np.sqrt(np.vdot(error, solver.apply(error))) < 0.1 * scatter
    with pytest.raises(isw.ConvergenceError):
        replace(solver, levels=[]).solve(solver.apply(truth))


def test_a_small_footprint_is_solved_to_the_tolerance():
    """Its loose dipole magnifies rounding: float32 would be off by about the sky's rms."""
    cap = ducc0.healpix.Healpix_Base(32, "RING").pix2vec(np.arange(12 * 32**2))[:, 0] > 0.98
    sky = isw.SkyMap(skies(1, 220, 32), fwhm_arcmin=220, unit="µK")
    usual, tight = (isw.wiener_filter(sky, cap, "planck18", tolerance=t, check=False) for t in (0.1, 1e-5))
    assert rms(usual - tight) < 0.01 * rms(tight)


def test_an_observed_sky_is_transformed_once(monkeypatch):
    truth, template = skies(2), VECTORS[:, 2] ** 8
    sky = isw.observe(truth + 300 * template, MASK, templates=template)
    calls = (
        partial(isw.wiener_filter, cl="planck18"),
        partial(isw.constrained_realisations, cl=CL, rng=1),
        isw.inpaint,
    )
    wanted = [call(truth, MASK, templates=template) for call in calls]
    isw.wiener_filter(sky, cl=CL), isw.inpaint(sky)
    for method in ("__init__", "analyse"):
        monkeypatch.setattr(Footprint, method, None)
    for call, maps in zip(calls, wanted, strict=True):
        np.testing.assert_allclose(call(sky), maps, atol=0.02)


def test_a_job_that_cannot_fit_is_refused_before_the_work(monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 1e8)
    monkeypatch.setattr(Footprint, "__init__", None)
    with pytest.raises(isw.InputError, match=r"needs about 34\.\d GB"):
        isw.constrained_realisations(skies(1), MASK, CL, count=2**32 // MASK.size)
    with pytest.raises(isw.InputError, match="lower lmax"):
        isw.inpaint(np.zeros(12 * 256**2), np.arange(12 * 256**2) > 5, lmax=767, check=False)


def test_the_filter_is_as_good_as_the_dense_solution():
    truth, (mean, covariance) = skies(30), dense_solution()
    filled, dense = isw.wiener_filter(truth, MASK, CL), truth[:, MASK] @ mean.T
    assert np.array_equal(filled[:, MASK], truth[:, MASK])
    assert rms(filled[:, ~MASK] - dense) < 0.12 * np.sqrt(covariance.diagonal().mean())
    assert rms((filled - truth)[:, ~MASK]) < 1.01 * rms(dense - truth[:, ~MASK])
    assert rms((isw.inpaint(truth, MASK) - truth)[:, ~MASK]) > 1.01 * rms(dense - truth[:, ~MASK])


def test_realisations_have_the_dense_mean_and_covariance():
    (truth,), (mean, covariance) = skies(1), dense_solution()
    draws = isw.constrained_realisations(truth, MASK, CL, count=1000, rng=1)
    assert (draws[:, MASK] == truth[MASK]).all()
    residuals, deviation = draws[:, ~MASK] - mean @ truth[MASK], np.sqrt(covariance.diagonal())
    assert rms(residuals.mean(0) / deviation) < 0.15
    assert rms(residuals.std(0) / deviation - 1) < 0.04
    # Along the covariance's own axes. The narrowest half lies mostly above lmax, where the data do not
    # constrain the draws, and the filter's matrix gives 1.075 there.
    values, axes = np.linalg.eigh(covariance)
    parts = np.split((residuals @ axes).var(0) / values, [-500, -100, -10])
    assert [part.mean() for part in parts] == pytest.approx([1.075, 1, 1, 1], abs=0.04)


@pytest.mark.parametrize(("nside", "fwhm", "lmax"), [(16, 0, None), (16, 400, None), (32, 0, 12)])
def test_the_gap_has_the_skys_power_on_every_scale(nside, fwhm, lmax):
    truth, mask = skies(200, fwhm, nside), isw.galactic_mask(nside)
    maps = isw.SkyMap(truth, fwhm_arcmin=fwhm, unit="µK")
    draws = isw.constrained_realisations(maps, mask, isw.cmb_spectrum(lmax=4 * nside), lmax=lmax, rng=1)

    def power_in_gap(stack):
        modes = analyse(stack * ~mask, 3 * nside - 1)
        spectrum = cross_power(modes, modes).mean(0) * multiplicity(3 * nside - 1)
        return np.add.reduceat(spectrum, [0, 8, 16, 32])

    np.testing.assert_allclose(power_in_gap(draws[:, 0]), power_in_gap(truth), rtol=0.15)
    assert (
        power_in_gap(isw.wiener_filter(maps, mask, isw.cmb_spectrum(), lmax=lmax))[1]
        < 0.8 * power_in_gap(truth)[1]
    )


def test_noise_is_drawn_in_the_gap():
    rng = np.random.default_rng(2)
    truth = skies(20, 600) + 30 * rng.standard_normal((20, MASK.size))
    maps = isw.SkyMap(truth, fwhm_arcmin=600, unit="µK")
    draws = isw.constrained_realisations(maps, MASK, CL, noise_rms=30, rng=1)[:, 0]
    assert rms(np.diff(draws[:, ~MASK])) == pytest.approx(rms(np.diff(truth[:, ~MASK])), rel=0.03)
    with pytest.raises(isw.InputError, match="times the theory's power"):
        isw.wiener_filter(maps, MASK, CL)


@settings(max_examples=5)
@given(st.lists(st.floats(-3e3, 3e3), min_size=4, max_size=4), st.sampled_from([np.nan, 1e30, -1.6375e30]))
def test_hidden_values_change_nothing_and_a_dipole_only_itself(low, hidden):
    (truth,), offset = skies(1), 1000 * low[0] + VECTORS @ low[1:]
    plain = isw.constrained_realisations(truth, MASK, CL, rng=1)
    changed = isw.constrained_realisations(np.where(MASK, truth + offset, hidden), MASK, CL, rng=1)
    np.testing.assert_allclose(changed - offset, plain, atol=1e-3)


def test_results_depend_on_neither_count_nor_workers_nor_stack():
    truth = skies(2)
    many = isw.constrained_realisations(truth[0], MASK, CL, count=200, rng=5, workers=2)
    assert np.array_equal(
        isw.constrained_realisations(truth[0], MASK, CL, count=3, rng=5, workers=1), many[:3]
    )
    stack = isw.constrained_realisations(truth[[0, 0]], MASK, CL, count=2, rng=5, dtype=np.float32)
    assert (stack.shape, stack.dtype) == ((2, 2, MASK.size), np.float32)
    assert np.array_equal(stack[0], many[:2].astype(np.float32))
    assert rms((stack[1] - stack[0])[:, ~MASK]) > 30
    assert np.array_equal(isw.constrained_realisations(truth[0], None, CL, count=2), truth[[0, 0]])


def test_other_fields_keep_their_own_unit():
    cl = np.r_[0, 0, 1 / np.arange(2, 65)]
    sky = synthesise(gaussian_modes(cl * pixel_window(NSIDE, 64) ** 2, np.random.default_rng(1)), NSIDE)
    large, small = (
        isw.constrained_realisations(sky * unit, MASK, cl * unit**2, rng=1) for unit in (1, 2.0**-30)
    )
    np.testing.assert_allclose(small * 2.0**30, large, atol=1e-4)


def test_failure_to_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(wiener, "MOST_ITERATIONS", 2)
    with pytest.raises(isw.ConvergenceError, match="lower lmax"):
        isw.wiener_filter(skies(1), MASK, CL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cl": CL[:40]}, "too short"),
        ({"cl": CL * 1e-12}, "K²"),
        ({"cl": None}, "cl is missing"),
        ({"cl": 0 * CL}, "zero"),
        ({"count": 0}, "count"),
        ({"count": 10**9}, "above the limit"),
        ({"lmax": 49}, "lmax <= 47"),
        ({"noise_rms": -1}, "noise_rms"),
        ({"cmb": skies(1, fwhm=300)}, "a beam of about .*--map-fwhm"),
        ({"mask": np.arange(MASK.size) < 4, "check": False}, "only 4 observed"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(isw.InputError, match=message):
        isw.constrained_realisations(**{"cmb": skies(1), "mask": MASK, "cl": CL} | options)


def test_the_command_fills_smica(run_isw, tmp_path, data):
    smica, mask = data / "cmb/planck_smica_128.fits", data / "masks/planck_common_128.fits"
    given = ["inpaint", "--map", smica, "--map-fwhm", 60, "--mask", mask, "--lmax", 48, "-o", "out.npy"]
    given += ["--cl", data / "spectra/planck_bestfit_dl.txt"]
    done = run_isw(*given, "--method", "constrained", "--count", 8, "--seed", 1)
    assert "seed 1" in done.stdout, done.stderr
    # Planck's own full-sky map has D_2 = 201 and D_3 = 920 µK².
    modes = analyse(np.load(tmp_path / "out.npy"), 3)
    power = cross_power(modes, modes)[:, 2:] * [6, 12] / (2 * np.pi)
    assert (abs(power.mean(0) - [201, 920]) < 2 * power.std(0)).all()
    np.save(tmp_path / "rms.npy", np.full(12 * 128**2, 2.0))
    more = ["--method", "wiener", "--template", "galactic_latitude", "--noise-rms"]
    outputs = []
    for noise in (2, "rms.npy"):
        assert not (done := run_isw(*given, *more, noise)).returncode, done.stderr
        outputs.append(np.load(tmp_path / "out.npy"))
    np.testing.assert_allclose(*outputs, atol=0.05)
    assert "not used by --method wiener" in run_isw(*given, "--method", "wiener", "--count", 2).stderr
