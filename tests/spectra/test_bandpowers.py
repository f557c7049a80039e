from functools import cache

import healpy as hp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import isw
from isw.harmonics.modes import per_mode
from isw.harmonics.transforms import pixel_area, synthesise

NSIDE, LMAX = 16, 47
Z = np.linspace(0.05, 2, 40)
NZ = Z, Z**2 * np.exp(-((Z / 0.6) ** 1.5))
X, Y, HEIGHT = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
MASKS = abs(HEIGHT) > 0.2, (abs(HEIGHT) > 0.3) & (X > -0.5), Y > -0.4
NOISE = 0.0, 3e-6, 1e-7
DUST = np.cos(5 * X) * Y


@cache
def theory():
    """The spectra of galaxies and lensing, and the matrix of those two after the CMB."""
    spectra = isw.joint_spectra([isw.Galaxies(NZ, bias=1.5), isw.CmbLensing()], lmax=96)
    cl = np.zeros((3, 3, LMAX + 1))
    cl[0, 0], cl[1:, 1:] = spectra.tt[: LMAX + 1], spectra.gg[..., : LMAX + 1]
    cl[0, 1:] = cl[1:, 0] = spectra.gt[:, : LMAX + 1]
    return isw.Spectra(
        *(np.pad(each, [(0, 0)] * (each.ndim - 1) + [(0, 49)]) for each in (cl[0, 0], cl[1:, 1:], cl[0, 1:]))
    ), cl


def maps(seed):
    rng, cl = np.random.default_rng(seed), theory()[1]
    roots = np.zeros_like(cl)
    roots[..., 2:] = np.linalg.cholesky(cl[..., 2:].T).transpose(1, 2, 0)
    skies = synthesise(
        np.einsum("ijm,jm->im", per_mode(roots), rng.standard_normal((3, (LMAX + 1) ** 2))), NSIDE
    )
    return skies + np.sqrt(np.array(NOISE)[:, None] / pixel_area(NSIDE)) * rng.standard_normal(skies.shape)


def sampled(values):
    return isw.SkyMap(values, pixel_window=False, check=False)


def inputs(skies, **galaxies):
    galaxies = {"nz": NZ, "shot_noise": NOISE[1], "name": "g"} | galaxies
    lensing = isw.Tracer(sampled(skies[2]), MASKS[2], lensing=True, shot_noise=NOISE[2])
    return sampled(skies[0]), [isw.Tracer(sampled(skies[1]), MASKS[1], **galaxies), lensing]


def measured(skies, options=(), **galaxies):
    return isw.bandpowers(*inputs(skies, **galaxies), **{"cmb_mask": MASKS[0]} | dict(options))


def test_bands_scatter_about_the_theory_as_their_covariance_says():
    """On three unlike masks, with a template that the galaxies really contain."""
    spectra, cl = theory()
    options = {"spectra": spectra, "lmax": 16, "workers": 1}
    results = [
        measured(maps(seed) + np.outer([0, 0.1, 0], DUST), options, nz=None, templates=DUST)
        for seed in range(24)
    ]
    first = results[0]
    assert list(first.spectra) == [("T", "g"), ("T", "kappa"), ("g", "g"), ("g", "kappa"), ("kappa", "kappa")]
    residuals = np.array(
        [each.values - each.binned(np.pad(cl, [(0, 0), (0, 0), (0, 49)])) for each in results]
    )
    white = np.linalg.solve(np.linalg.cholesky(first.covariance), residuals.T)
    assert np.mean(white**2) == pytest.approx(1, abs=0.12)
    assert abs(white.mean(1)).max() < 3.5 / np.sqrt(24)
    # With the noise left in, or with no correlation between spectra, the same test fails.
    assert abs(((residuals + first.noise) / first.errors).mean(0)).max() > 3.5 / np.sqrt(24)
    correlation = first.covariance / np.outer(first.errors, first.errors)
    assert correlation[np.ix_(first.spectra["T", "g"], first.spectra["T", "kappa"])].max() > 0.3
    assert_allclose(first.windows.sum(1), 1)


def test_a_fit_to_the_written_file_agrees_with_detect(tmp_path):
    sacc = pytest.importorskip("sacc")
    shifts = []
    for seed in range(4):
        result = measured(maps(seed))
        result.save_sacc(tmp_path / "out.fits")
        fit = isw.fit(tmp_path / "out.fits", ["A"], rng=1)
        exact = isw.detect(*inputs(maps(seed)), cmb_mask=MASKS[0], simulations=0).exact
        shifts.append((fit.mean["A"] - exact.value) / exact.error)
        assert fit.error["A"] == pytest.approx(exact.error, rel=0.15)
    assert np.abs(shifts).mean() < 0.3
    file = sacc.Sacc.load_fits(str(tmp_path / "out.fits"))
    ell, values = file.get_ell_cl("cl_00", "T", "g")
    assert_allclose([ell, values], np.array([result.ell, result.values])[:, result.spectra["T", "g"]])
    assert result.tracers[1].bias_fitted
    assert result.tracers[1].bias.values == pytest.approx(1.5, rel=0.1)


def test_the_command_writes_what_the_call_measures(run_isw, tmp_path):
    pytest.importorskip("sacc")
    survey = isw.survey_preset("euclid")
    sky = isw.simulate(survey, 8, rng=1)
    for name in "cmb", "galaxies", "galaxies_mask":
        isw.write_map(
            tmp_path / f"{name}.fits",
            isw.SkyMap(getattr(sky, name) * 1.0, unit="µK" * (name == "cmb") or None),
        )
    np.savetxt(tmp_path / "nz.txt", np.transpose(NZ))
    maps = [
        "--cmb",
        "cmb.fits",
        "--galaxies",
        "galaxies.fits",
        "--galaxies-mask",
        "galaxies_mask.fits",
        "--sacc",
        "out.sacc",
    ]
    assert "--sacc needs --nz" in run_isw("detect", *maps).stderr
    run = run_isw("detect", *maps, "--nz", "nz.txt", "--lmax", 12, "--simulations", 0)
    assert run.returncode == 0, run.stderr
    written = isw.read_bandpowers(tmp_path / "out.sacc")
    direct = isw.bandpowers(sky.cmb, sky.galaxies, nz=NZ, galaxies_mask=sky.galaxies_mask, lmax=12)
    assert written.names == ("T", "galaxies")
    assert_allclose(written.values / direct.errors, direct.values / direct.errors, atol=1e-3)


def test_excess_power_is_marked_and_widens_the_errors():
    skies, cl = maps(1), theory()[1]
    clean = measured(skies)
    excess = per_mode(np.sqrt(30 * cl[1, 1, :8])) * np.random.default_rng(2).standard_normal(64)
    dirty = measured(skies + np.outer([0, 1, 0], synthesise(excess, NSIDE)))
    auto, cross = dirty.spectra["g", "g"], dirty.spectra["T", "g"]
    assert not clean.excess.any()
    assert dirty.excess[auto[0]]
    assert not dirty.excess[[*auto[-3:], *cross]].any()
    growth = (dirty.errors / clean.errors)[cross]
    assert (growth[:3] > 3).all()
    assert (growth[-3:] < 1.2).all()


def test_a_tracer_keeps_to_its_own_multipoles_and_bins_can_be_chosen():
    result = measured(maps(1), {"bins": [2, 10, 20, 30]}, lmin=6, lmax=24)
    assert result.ell[result.spectra["T", "g"]].tolist() == [7.5, 14.5, 22]
    assert result.ell[result.spectra["T", "kappa"]].tolist() == [3.5, 7.5, 14.5, 22, 27]


def test_surveys_with_no_common_sky_have_no_cross_spectrum():
    skies = maps(1)
    north, south = (isw.Tracer(sampled(skies[1]), sign * HEIGHT > 0.6, nz=NZ, bias=1.5) for sign in (1, -1))
    result = isw.bandpowers(sampled(skies[0]), [north, south])
    assert ("galaxies_1", "galaxies_2") not in result.spectra
    assert len(result.spectra) == 4


def test_stacks_threads_and_observed_skies_change_nothing():
    skies = maps(1)
    _, tracers = inputs(skies)
    one = measured(skies, {"workers": 1})
    stack = isw.observe(sampled(np.array([maps(2)[0], skies[0]])), MASKS[0])
    _, other = isw.bandpowers(stack, tracers, workers=3)
    assert_allclose(other.values, one.values, rtol=1e-9)
    np.testing.assert_array_equal(other.covariance, one.covariance)


@pytest.mark.parametrize(
    ("options", "galaxies", "message"),
    [
        ({}, {"name": "kappa"}, "two maps are named 'kappa'"),
        ({}, {"name": "T"}, "two maps are named 'T'"),
        ({}, {"lmin": 40}, "no multipole"),
        ({"lmax": 33}, {}, "lmax <= 32"),
        ({"bins": [2, 40]}, {}, "lmax <= 32"),
        ({"cmb_mask": X < -0.5}, {}, "almost no sky in common"),
    ],
)
def test_bad_input_is_refused(options, galaxies, message):
    with pytest.raises(isw.InputError, match=message):
        measured(maps(1), options, **galaxies)


def test_requests_that_have_no_covariance_are_refused():
    cmb, (galaxies, _) = inputs(maps(1), name=None)
    with pytest.raises(isw.InputError, match="needs a theory"):
        isw.bandpowers(cmb, galaxies.map)
    with pytest.raises(isw.InputError, match="the limit is 10000"):
        isw.bandpowers(cmb, [galaxies] * 40)
