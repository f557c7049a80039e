import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import isw
from isw.harmonics.masked.coupling import coupling_matrix
from isw.harmonics.modes import cross_power, gaussian_modes, per_mode
from isw.harmonics.transforms import analyse, pixel_area, rotate, synthesise
from isw.harmonics.windows import gaussian_beam
from isw.report.content import report_of
from isw.sky.frames import frame_rotation

NSIDE = 16
SPECTRUM = np.r_[0, 0, 100 / np.arange(2, 3 * NSIDE) ** 1.5]

# Every eighth value of NaMaster 2.7's compute_full_master on `inputs()`, in bins of one multipole from l = 2,
# with NmtField(weights, [map], beam=beam, n_iter=0, n_iter_mask=0, lmax=47, lmax_mask=94).
NAMASTER = {
    "auto": [12.939799043, 1.1634104535, 1.3687842853, 1.0963254251, 0.61613038135, 0.35987317917],
    "cross": [19.88631888, 1.8986975309, 0.79510918681, 0.84910230999, 0.47989325746, 0.2841064904],
}


def sampled(values, **settings):
    return isw.SkyMap(values, pixel_window=False, check=False, **settings)


def directions(nside=NSIDE):
    x, y, z = synthesise(np.eye(4)[[2, 3, 1]], nside) / np.sqrt(3 / (4 * np.pi))
    return x, y, z


def skies(count, seed, spectrum=SPECTRUM):
    rng = np.random.default_rng(seed)
    return np.array([gaussian_modes(spectrum, rng) for _ in range(count)])


def inputs():
    """Two correlated maps, the second with a 3° beam; a sharp mask and an apodised one."""
    first, other = skies(2, 1)
    second = (0.8 * first + 0.6 * other) * per_mode(gaussian_beam(180, 47))
    x, _, z = directions()
    return synthesise(first, NSIDE), synthesise(second, NSIDE), abs(z) > 0.3, np.clip(2 * (x + 0.5), 0, 1)


def test_bandpowers_are_namasters():
    first, second, sharp, smooth = inputs()
    options = {"mask": sharp, "bins": 1, "lmax": 47, "remove_dipole": False, "check": False}
    auto = isw.power_spectrum(sampled(first), **options)
    cross = isw.power_spectrum(
        sampled(first),
        sampled(second, fwhm_arcmin=180),
        second_mask=smooth > 0,
        second_weights=smooth,
        **options,
    )
    np.testing.assert_allclose(auto.values[::8], NAMASTER["auto"], rtol=1e-9)
    np.testing.assert_allclose(cross.values[::8], NAMASTER["cross"], rtol=1e-9)


@pytest.mark.parametrize("templates", [0, 2])
@pytest.mark.parametrize("remove_dipole", [False, True])
def test_windows_give_the_exact_mean_of_the_estimator(remove_dipole, templates):
    """The mean over skies is the sum over a basis of them. Half a sky loses much to what is projected out."""
    nside, spectrum = 4, SPECTRUM[:12]
    basis = sampled(synthesise(np.diag(per_mode(np.sqrt(spectrum)))[4:], nside))
    x, y, z = directions(nside)
    options = {"mask": z > -0.2, "second_mask": x > -0.6, "bins": [2, 5, 9], "check": False}
    removed = {"remove_dipole": remove_dipole, "templates": [y**2, np.cos(7 * x)][:templates]}
    results = isw.power_spectrum(basis, basis, second_weights=1 + y**2, **options, **removed)
    mean = np.sum([result.values for result in results], axis=0)
    np.testing.assert_allclose(mean, results[0].binned(spectrum), rtol=1e-10)
    plain = isw.power_spectrum(basis, basis, second_weights=1 + y**2, remove_dipole=False, **options)[0]
    assert (abs(plain.binned(spectrum) / mean - 1).max() > 1e-7) == bool(remove_dipole or templates)


def test_wide_bins_are_the_mean_of_a_steep_spectrum():
    cl, edges = isw.cmb_spectrum(), np.array([2, 22, 42, 62])
    sky = isw.SkyMap(synthesise(skies(1, 1, cl[:96])[0], 32), fwhm_arcmin=200)
    result = isw.power_spectrum(sky, mask=isw.galactic_mask(32), bins=edges, check=False)
    means = np.add.reduceat(cl[:62], edges[:-1]) / 20
    np.testing.assert_allclose(result.binned(cl), means, rtol=0.01)


@pytest.mark.parametrize("cross", [False, True])
def test_white_noise_leaves_nothing_under_rough_weights(cross):
    """The mean over noise maps is the sum over maps of one pixel each."""
    rng, (x, _, z) = np.random.default_rng(8), directions(4)
    basis = np.eye(192)
    options = {
        "mask": z > -0.3,
        "weights": rng.random(192),
        "templates": x**2,
        "bins": [2, 5, 9],
        "check": False,
    }
    if cross:
        options |= {"second": sampled(basis), "second_weights": 1 + x**2, "second_templates": ()}
    left, whole = (
        np.mean([each.values for each in isw.power_spectrum(sampled(basis), noise=noise, **options)], 0)
        for noise in (pixel_area(4) / 192, 0)
    )
    assert abs(left / whole).max() < 1e-9


def test_templates_are_projected_out_in_any_form():
    first, _, sharp, _ = inputs()
    x, y, _ = directions()
    dust, options = np.cos(9 * x) * y, {"bins": 8, "check": False}
    clean = isw.power_spectrum(first, mask=sharp, templates=dust, **options)
    dirty = first + 50 * dust
    for sky, more in [
        (dirty, {"mask": sharp, "templates": {"dust": dust}}),
        (dirty, {"mask": sharp, "templates": [isw.Template(dust), 2 * dust]}),
        (isw.observe(dirty, sharp, templates=dust), {}),
        (isw.observe(dirty), {"mask": sharp, "templates": dust}),
    ]:
        np.testing.assert_allclose(isw.power_spectrum(sky, **more, **options).values, clean.values, rtol=1e-9)
    assert isw.power_spectrum(dirty, mask=sharp, **options).values[0] > 2 * clean.values[0]


@pytest.mark.parametrize("masks", ["wide and patch", "one patch"])
def test_errors_match_the_scatter_on_a_patch(masks):
    """Modes of the wide map that lie outside the patch add to the variance."""
    patch = directions()[2] > 0.8
    first, second = (sampled(synthesise(skies(300, seed), NSIDE)) for seed in (9, 10))
    mask = patch if masks == "one patch" else isw.galactic_mask(NSIDE)
    results = isw.power_spectrum(first, second, mask=mask, second_mask=patch, check=False)
    scatter = np.std([result.values for result in results], axis=0)
    ratios = np.mean([result.errors for result in results], 0) / scatter
    # The dipole takes much of the lowest bins, whose errors are then on the safe side.
    assert (ratios > 0.85).all()
    assert (ratios < np.where(results[0].lower < 8, 1.3, 1.15)).all()


@given(st.integers(0, 12), st.integers(0, 12), st.integers(0, 2**32))
def test_a_mask_moves_power_but_a_white_spectrum_stays_white(lmax, mask_lmax, seed):
    mask_power = np.random.default_rng(seed).random(mask_lmax + 1)
    matrix = coupling_matrix(mask_power, lmax, lmax + mask_lmax)
    np.testing.assert_allclose(matrix.sum(1), (2 * np.arange(mask_lmax + 1) + 1) @ mask_power / (4 * np.pi))


def test_a_full_sky_gives_the_plain_spectrum():
    sky = synthesise(skies(1, 2)[0], NSIDE)
    result = isw.power_spectrum(sampled(sky), bins=1, lmax=20)
    np.testing.assert_allclose(result.values, cross_power(*2 * [analyse(sky, 20)])[2:], rtol=2e-3)
    assert result.ell.tolist() == list(range(2, 21))


@pytest.mark.parametrize("cross", [False, True])
def test_errors_match_the_scatter_between_skies(cross):
    first = skies(300, 3)
    second = 0.6 * first + 0.8 * skies(300, 4)
    maps = [synthesise(each, NSIDE) for each in ([first, second] if cross else [first])]
    options = {"mask": isw.galactic_mask(NSIDE), "bins": 6, "lmin": 5, "check": False}
    results = isw.power_spectrum(*map(sampled, maps), **options)
    values = np.array([result.values for result in results])
    scatter = values.std(0)
    truth = results[0].binned(SPECTRUM * (0.6 if cross else 1))
    assert (abs(values.mean(0) - truth) < 3.5 * scatter / 300**0.5).all()
    np.testing.assert_allclose(np.mean([result.errors for result in results], 0), scatter, rtol=0.12)
    simulated = isw.power_spectrum(*(sampled(each[:12]) for each in maps), simulations=300, rng=1, **options)
    np.testing.assert_allclose(np.mean([result.errors for result in simulated], 0), scatter, rtol=0.2)


def test_power_far_above_lmax_does_not_leak_in_through_small_holes():
    rng = np.random.default_rng(7)
    flat, holes = synthesise(rng.standard_normal((100, 48**2)), NSIDE), rng.random(3072) > 0.3
    results = isw.power_spectrum(sampled(flat), mask=holes, lmax=12, bins=11, check=False)
    # Solving only to lmax would give 1.3 or more.
    assert np.mean([result.values for result in results]) == pytest.approx(1, abs=0.05)
    noisy = sampled(rng.standard_normal((100, 3072)))
    results = isw.power_spectrum(noisy, mask=holes, lmax=12, bins=11, noise=pixel_area(NSIDE), check=False)
    assert abs(np.mean([result.values for result in results])) < 0.05 * pixel_area(NSIDE)


def test_hidden_values_dipoles_and_workers_change_nothing():
    first, _, sharp, _ = inputs()
    x, _, z = directions()
    options = {"mask": sharp, "simulations": 40, "rng": 1}
    plain = isw.power_spectrum(first, workers=1, **options)
    changed = isw.power_spectrum(np.where(sharp, first + 1e4 + 3e3 * x - 50 * z, 1e20), workers=2, **options)
    np.testing.assert_allclose(changed.values, plain.values, rtol=1e-9)
    np.testing.assert_allclose(changed.covariance, plain.covariance, rtol=1e-6)


def test_maps_in_other_frames_and_on_other_grids_meet():
    modes = skies(1, 5)[0]
    turned = synthesise(rotate(modes, frame_rotation("galactic", "equatorial")), 32)
    own = sampled(synthesise(modes, NSIDE))
    options = {"mask": isw.galactic_mask(NSIDE), "bins": 10, "check": False}
    auto = isw.power_spectrum(own, **options)
    cross = isw.power_spectrum(own, sampled(turned, frame="equatorial"), **options)
    np.testing.assert_allclose(cross.values, auto.values, rtol=0.06)
    np.testing.assert_allclose(cross.errors, auto.errors, rtol=0.1)
    assert abs(isw.power_spectrum(own, sampled(turned), **options).values / auto.values).max() < 0.4


def test_counts_lose_their_shot_noise():
    counts = np.random.default_rng(6).poisson(20, 12 * 32**2)
    mask, poisson = isw.galactic_mask(32), pixel_area(32) / 20
    result = isw.power_spectrum(isw.Tracer(counts, mask), bins=10)
    assert result.noise == pytest.approx(poisson, rel=0.01)
    assert abs(result.values / result.errors).max() < 3
    kept = isw.power_spectrum(isw.Tracer(counts), mask=mask, bins=10, noise=0)
    assert (kept.values / kept.errors).min() > 4


def test_smica_has_plancks_spectrum(data):
    smica = isw.read_map(data / "cmb/planck_smica_128.fits", unit="µK", fwhm_arcmin=60)
    result = isw.power_spectrum(smica, mask=data / "masks/planck_common_128.fits", lmin=30, lmax=249, bins=20)
    deviations = (result.values - result.binned(isw.cmb_spectrum())) / result.errors
    assert np.mean(deviations**2) < 2.5


def test_weights_that_rounding_took_below_zero_count_as_zero():
    first, _, _, smooth = inputs()
    exact, rounded = (isw.power_spectrum(first, weights=smooth - dip, check=False) for dip in (0, 1e-14))
    np.testing.assert_allclose(rounded.values, exact.values, rtol=1e-9)


def test_a_map_that_was_apodised_already_leads_the_verdict():
    sky = np.random.default_rng(1).standard_normal(12 * 32**2)
    taper = np.clip(2 * abs(directions(32)[2]) - 0.4, 0, 1)
    once, twice = (isw.power_spectrum(each, weights=taper) for each in (sky, sky * taper))
    assert not once.doubts
    assert report_of(twice).verdict.startswith(twice.doubts[0])


def test_weighted_objects_have_the_shot_noise_of_their_weights(tmp_path):
    rng, count = np.random.default_rng(1), 30_000
    ra, dec = rng.uniform(0, 360, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    weights = rng.uniform(0.2, 3, count)
    np.savetxt(tmp_path / "objects.txt", np.c_[ra, dec, weights], header="RA DEC WEIGHT")
    result = isw.power_spectrum(isw.read_catalogue(tmp_path / "objects.txt", nside=16), bins=10)
    assert result.noise == pytest.approx(4 * np.pi * (weights**2).sum() / weights.sum() ** 2)
    assert abs(result.values / result.errors).max() < 3


def test_a_result_is_saved_and_described(tmp_path):
    result = isw.power_spectrum(inputs()[0], bins=8)
    result.save(tmp_path / "spectrum.json")
    assert isw.PowerSpectrum.load(tmp_path / "spectrum.json") == result
    assert [row[0] for row in report_of(result).tables[0].rows] == ["2 to 9", "10 to 17", "18 to 32"]
    with pytest.raises(isw.InputError, match="go to l=47"):
        result.binned(SPECTRUM[:33])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lmax": 48}, "lmax <= 47"),
        ({"lmin": 40}, "lmin"),
        ({"bins": [2, 9, 9]}, "rising"),
        ({"bins": [2, 9], "lmax": 20}, "only one"),
        ({"bins": 2.5}, "whole number"),
        ({"bins": 1, "mask": directions()[2] > 0.9}, "cannot be told apart"),
        ({"second_mask": np.ones(3072)}, "second map"),
        ({"weights": directions()[2]}, "negative"),
        ({"simulations": 5}, "many more"),
        ({"noise": -1.0}, "noise"),
        (
            {"second": np.ones(3072), "mask": directions()[2] > 0.2, "second_mask": directions()[2] < 0},
            "in common",
        ),
        ({"second": isw.SkyMap(np.ones(3072), fwhm_arcmin=2000)}, "beam leaves nothing"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(isw.InputError, match=message):
        isw.power_spectrum(np.arange(3072.0), check=False, **options)


def test_a_mask_that_no_map_would_use_is_refused():
    counts, north = np.random.default_rng(0).poisson(50, 768), np.arange(768) < 500
    with pytest.raises(isw.InputError, match="mask is not used"):
        isw.power_spectrum(isw.Tracer(counts, north), mask=north[::-1])
