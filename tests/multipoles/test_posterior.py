import ducc0
import healpy as hp
import numpy as np
import pytest
from pytest import approx

import isw
from isw.harmonics.transforms import rotate, synthesise
from isw.harmonics.windows import gaussian_beam, pixel_window
from isw.multipoles.coarse import Coarsening, working_sums
from isw.sky.frames import frame_rotation
from isw.sky.kinetic import kinetic_quadrupole
from tests.multipoles.reference import dense_posterior
from tests.multipoles.skies import cosecant, directions, holed_mask, simulated

# The negative controls leave foregrounds in the map on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:the fit leaves")

CL = isw.cmb_spectrum(lmax=32)
MAP, MASK, DUST = simulated(1, 8)[0][0], isw.galactic_mask(8), cosecant(8) ** 2


def fit(cmb=MAP, mask=MASK, **options):
    return isw.multipole_posterior(cmb, mask, **{"cl": CL} | options)


@pytest.mark.parametrize("variance", [None, 0.3])
def test_equals_the_printed_equations(variance):
    rms = 1 + cosecant(8)
    template = DUST if variance is None else isw.Template(DUST, amplitude=2, variance=variance)
    posterior = fit(
        isw.SkyMap(MAP + 2 * DUST, unit="uK", fwhm_arcmin=200),
        templates=[template],
        noise_rms=rms,
        noise_floor=0,
    )
    window = gaussian_beam(200, 32) * pixel_window(8, 32)
    mean, covariance = dense_posterior(MAP, np.flatnonzero(MASK), 8, CL, window, [DUST], variance, rms[MASK])
    assert posterior.mean == approx(mean, abs=1e-8)
    assert posterior.covariance == approx(covariance, abs=1e-8)
    assert (posterior.templates, posterior.amplitudes.shape) == (("template0",), (1,))


def test_the_spectrum_of_the_fitted_multipoles_matters_only_to_the_null():
    posterior = fit(cl=np.where(np.arange(33) < 4, 0, CL))
    assert posterior.mean == approx(fit().mean, abs=1e-12)
    with pytest.raises(isw.InputError, match="zero at a fitted multipole"):
        isw.multipole_anomalies(posterior)


def test_a_subtracted_template_is_a_prior_of_no_width():
    clean = fit()
    subtracted = fit(MAP + 3 * DUST, templates=isw.Template(DUST, amplitude=3, variance=0))
    narrow = fit(MAP + 3 * DUST, templates=[isw.Template(DUST, amplitude=3, variance=1e-14)])
    assert subtracted.templates == ()
    assert subtracted.mean == approx(clean.mean, abs=1e-9)
    assert narrow.mean == approx(clean.mean, abs=1e-6)
    assert subtracted.covariance == approx(clean.covariance, abs=1e-9)


def test_a_positive_amplitude_matters_only_near_its_bound():
    free = fit([MAP + 100 * DUST, MAP - 10 * DUST], templates=[DUST])
    cut = fit([MAP + 100 * DUST, MAP - 10 * DUST], templates=[isw.Template(DUST, positive=True, name="dust")])
    assert cut[0].mean == approx(free[0].mean, abs=0.1)
    assert cut[0].amplitudes == approx(100, abs=4 * cut[0].amplitude_errors[0])
    assert free[1].amplitudes < 0 < cut[1].amplitudes
    assert abs(cut[1].mean - free[1].mean).max() > 5


@pytest.mark.parametrize(("nside", "smoothing"), [(8, 0), (32, 0), (32, 600), (128, 0), (100, 0)])
def test_hidden_values_a_monopole_a_dipole_and_a_template_change_nothing(nside, smoothing):
    sky, mask, dust = simulated(1, nside, fwhm=300)[0][0], holed_mask(nside), cosecant(nside)
    changed = sky + 2.7255e6 + np.array([1000, -2000, 2500]) @ directions(nside) + 1e4 * dust
    changed[~mask] = np.resize([np.nan, 1e9, hp.UNSEEN, -np.inf], np.count_nonzero(~mask))
    options = {"nside": 8, "smoothing_arcmin": smoothing, "check": False}
    before = fit(sky, mask, templates=[dust], **options)
    after = fit(changed, mask, templates=[np.where(mask, dust, np.nan)], **options)
    assert after.mean == approx(before.mean, abs=1e-6)
    assert after.covariance == approx(before.covariance, abs=1e-8)
    assert after.amplitudes - before.amplitudes == approx(1e4)


@pytest.mark.parametrize("frame", ["equatorial", "ecliptic"])
def test_a_map_in_another_frame_gives_galactic_modes(frame):
    modes = simulated(1, 8)[1][0]
    turned = synthesise(rotate(modes, frame_rotation("galactic", frame)), 32)
    sky, mask = (
        isw.SkyMap(turned, frame=frame, unit="uK", pixel_window=False, check=False),
        isw.galactic_mask(32),
    )
    assert fit(sky, None, nside=8).mean == approx(modes[4:16], abs=0.3)
    expected = fit(
        isw.SkyMap(synthesise(modes, 32), unit="uK", pixel_window=False, check=False), mask, nside=8
    ).covariance
    assert fit(sky, mask, nside=8).covariance == approx(expected, abs=0.2 * expected.max())


@pytest.mark.parametrize(("frequency", "factor"), [(None, 1), (94, 1.2185)])
def test_removing_the_kinetic_quadrupole(frequency, factor):
    removed = fit(remove_kinetic_quadrupole=True, frequency_ghz=frequency)
    assert fit().mean - removed.mean == approx(np.r_[factor * kinetic_quadrupole(), np.zeros(7)], abs=1e-3)
    assert any("kinetic" in note for note in removed.notes)


def test_a_stack_equals_its_maps_for_any_workers():
    maps, mask = simulated(3, 64)[0], holed_mask(64)
    stack = fit(maps, mask, nside=8, workers=2)
    assert len(stack) == 3
    assert stack[1].mean == approx(fit(maps[1], mask, nside=8, workers=1).mean, abs=1e-9)


@pytest.mark.parametrize(("fine", "nside"), [(8, 4), (256, 8), (36, 12), (35, 5), (21, 8)])
def test_working_sums_equal_a_sum_over_pixels(fine, nside):
    rng, mask = np.random.default_rng(0), holed_mask(fine) & (abs(directions(fine)[2] - 0.4) > 0.2)
    values = rng.standard_normal(mask.size).astype(np.float32)
    source, target = (ducc0.healpix.Healpix_Base(n, "RING") for n in (fine, nside))
    parent = target.ang2pix(source.pix2ang(np.flatnonzero(mask)))
    terms = np.vstack([np.ones(mask.size), directions(fine), values])[:, mask]
    expected = [np.bincount(parent, term, 12 * nside**2) for term in terms]
    np.testing.assert_allclose(working_sums(mask, [values], nside, 2), expected, atol=1e-10)


@pytest.mark.parametrize("smoothing", [0, 400])
def test_the_coarsening_s_adjoint(smoothing):
    rng, mask = np.random.default_rng(0), holed_mask(64)
    sums = working_sums(mask, [rng.standard_normal(mask.size)], 32, 1)
    coarsening = Coarsening(sums[0], 4, 8, smoothing, 1)
    weights = rng.standard_normal(np.count_nonzero(coarsening.kept))
    assert weights @ coarsening.apply(sums[4]) == approx(coarsening.adjoint(weights) @ sums[4], rel=1e-10)
    assert coarsening.apply(sums[0]) == approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"templates": [DUST, 3 * DUST + 1]}, "linearly dependent.*template1"),
        ({"templates": [directions(8)[2] ** 2]}, "linearly dependent"),
        ({"templates": [np.zeros(768)]}, "linearly dependent|constant|zero"),
        ({"mask": directions(8)[2] > 0.9}, "too little sky"),
        ({"mask": directions(8)[2] > 0.7, "ells": range(2, 11)}, "too little sky"),
        ({"cl": np.where(np.arange(33) < 10, CL, 0), "noise_floor": 0}, "not positive definite"),
        ({"cmb": simulated(1, 64, fwhm=300)[0][0], "mask": None, "nside": 64}, "GB of memory"),
        ({"cl": CL[:20]}, "too short"),
        ({"ells": (1, 2)}, "ells=1"),
        ({"ells": (2, 2)}, "once"),
        ({"ells": (2, 15)}, "too high for nside 8"),
        ({"noise_rms": -1}, "noise_rms=-1"),
        ({"noise_rms": np.ones(12)}, "rms of each pixel"),
        ({"noise_rms": -DUST}, "negative"),
        ({"cmb": MAP / 1000}, "mK"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(isw.InputError, match=message):
        fit(**options)


@pytest.mark.parametrize(
    "options",
    [{"variance": -1}, {"variance": 0}, {"amplitude": 2}, {"amplitude": 1, "variance": 0, "positive": True}],
)
def test_a_template_s_prior_must_mean_something(options):
    with pytest.raises(isw.InputError, match="variance"):
        isw.Template(DUST, **options)


@pytest.mark.parametrize("factor", [1 / 2.7255, 1.5])
@pytest.mark.parametrize("nside", [8, 128])
def test_a_map_whose_power_is_not_the_spectrums_is_refused(factor, nside):
    cmb, mask = simulated(1, nside)[0][0], holed_mask(nside)
    with pytest.raises(isw.InputError, match="times the theory's power"):
        isw.multipole_posterior(factor * cmb, mask, nside=8)


def test_the_fitted_multipoles_may_have_any_power():
    loud = MAP + synthesise(np.r_[np.zeros(4), 3000.0, np.zeros(4)], 8)
    assert fit(isw.SkyMap(loud, unit="uK")).mean[0] == approx(3000, rel=0.05)


def test_an_observed_sky_stands_for_its_map_mask_and_templates():
    dust = {"dust": isw.Template(DUST, amplitude=1, variance=4)}
    assert fit(isw.observe(MAP, MASK, templates=dust), None) == fit(templates=dust)
