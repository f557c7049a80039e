import healpy as hp
import numpy as np
import pytest

import isw
from isw import InputError, SkyMap
from isw.harmonics.transforms import analyse, pixel_area
from isw.harmonics.windows import gaussian_beam, pixel_window
from isw.sky.frames import frame_rotation
from isw.sky.galaxies import observe_galaxies
from isw.sky.kinetic import kinetic_quadrupole
from isw.sky.observing import observe_cmb, observe_field
from isw.sky.templates import template_on
from tests.sky.ordinary import directions, gaussian_field

NSIDE = 16
N = directions(NSIDE)
MASK = abs(N[:, 2]) > 0.3
CMB = 60 * gaussian_field(NSIDE, np.random.default_rng(0))
COUNTS = np.random.default_rng(1).poisson(40, len(N))


@pytest.mark.parametrize("rubbish", [0, -5, 1e12, np.nan, hp.UNSEEN])
@pytest.mark.parametrize(
    ("prepare", "values"), [(observe_field, CMB), (observe_cmb, CMB), (observe_galaxies, COUNTS)]
)
def test_values_under_the_mask_change_nothing(prepare, values, rubbish):
    spoiled = np.where(MASK, values, rubbish)
    before = spoiled.copy()
    clean, sky = prepare(values, MASK), prepare(spoiled, MASK)
    np.testing.assert_array_equal(sky.values, clean.values)
    np.testing.assert_array_equal(sky.observed, MASK)
    assert (sky.notes, sky.shot_noise) == (clean.notes, clean.shot_noise)
    assert not sky.values[~MASK].any()
    np.testing.assert_array_equal(spoiled, before)


@pytest.mark.parametrize("extra", [0, 2.7255e6 + 3355 * N[:, 0]], ids=["plain", "monopole and dipole"])
@pytest.mark.parametrize(("unit", "scale"), [("K", 1e-6), ("mK", 1e-3), ("µK", 1)])
def test_the_rms_settles_or_contradicts_the_unit(unit, scale, extra):
    values = (CMB + extra) * scale
    for stated in (None, unit):
        sky = observe_cmb(SkyMap(values, unit=stated), MASK)
        np.testing.assert_allclose(sky.values[MASK], (CMB + extra)[MASK])
    for stated in {"K", "mK", "µK"} - {unit}:
        with pytest.raises(InputError, match=f"seems to be {unit}, not {stated}.*--cmb-unit"):
            observe_cmb(SkyMap(values, unit=stated), MASK)


def test_a_bare_array_is_in_microkelvin():
    with pytest.raises(InputError, match=r"row 1 of cmb.*seems to be K"):
        observe_cmb(np.stack([CMB, CMB / 1e6]))
    np.testing.assert_array_equal(observe_cmb(CMB / 1e6, check=False).values, CMB / 1e6)
    with pytest.raises(InputError, match="thermodynamic"):
        observe_cmb(SkyMap(CMB, unit="uK_RJ"))


def test_the_unit_is_judged_without_the_templates():
    template = np.exp(-4 * abs(N[:, 2]))
    sky = observe_cmb(SkyMap((CMB + 1e7 * template) / 1e3), MASK, templates=[template])
    np.testing.assert_allclose(sky.values - 1e7 * sky.template_maps[0], CMB * MASK, atol=1e-6)
    with pytest.raises(InputError, match="rms"):
        observe_cmb(CMB + 1e7 * template, MASK)


def test_a_stack_shares_one_mask_and_one_grid():
    first, second = CMB.astype(np.float32), (CMB / 1e3).astype(np.float32)
    first[0] = second[1] = np.nan
    sky = observe_cmb([first, SkyMap(second, unit="mK")])
    assert np.flatnonzero(~sky.observed).tolist() == [0, 1]
    assert sky.values.dtype == np.float32
    np.testing.assert_allclose(sky.values[0], sky.values[1], rtol=1e-6)
    assert observe_cmb([CMB]).values.shape == (1, CMB.size)
    with pytest.raises(InputError, match=r"cmb\[1\] has fwhm_arcmin=30"):
        observe_cmb([CMB, SkyMap(CMB, fwhm_arcmin=30)])


def test_window():
    beam = gaussian_beam(90, 40)
    smoothed = observe_cmb(SkyMap(CMB, fwhm_arcmin=90))
    np.testing.assert_allclose(smoothed.window(40), beam * pixel_window(NSIDE, 40))
    np.testing.assert_allclose(observe_cmb(SkyMap(CMB, fwhm_arcmin=90, pixel_window=False)).window(40), beam)


def test_the_kinetic_quadrupole_is_removed_in_the_maps_frame():
    skymap = SkyMap(CMB.copy(), frame="equatorial", unit="uK", pixel_window=False)
    sky = observe_cmb(skymap, remove_kinetic_quadrupole=True, frequency_ghz=94)
    removed = analyse(skymap.values - sky.values, 2)[4:]
    np.testing.assert_allclose(removed, kinetic_quadrupole("equatorial", 94), atol=0.01)
    assert "94 GHz" in sky.notes[-1]


@pytest.mark.parametrize("threshold", [0.5, 0.9, 1])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_a_finer_mask_is_averaged_and_cut(threshold, dtype):
    fine = np.random.default_rng(2).random(12 * 64**2) < 0.9
    sky = observe_field(CMB, fine.astype(dtype), mask_threshold=threshold)
    np.testing.assert_array_equal(sky.observed, hp.ud_grade(fine * 1.0, NSIDE) >= threshold)
    assert "from nside 64 to 16" in sky.notes[0]


def test_fractional_and_coarse_masks():
    fractions = np.resize(np.float32([1, 0.9, 0.89, 0, np.nan]), len(N))
    np.testing.assert_array_equal(observe_field(CMB, fractions).observed, np.arange(len(N)) % 5 < 2)
    coarse = directions(4)[:, 0] > 0.2
    np.testing.assert_array_equal(observe_field(CMB, coarse).observed, hp.ud_grade(coarse * 1.0, NSIDE) > 0)


def test_a_mask_is_rotated_to_its_map_without_leaking():
    sky = observe_field(SkyMap(CMB, frame="equatorial"), abs(directions(64)[:, 2]) > 0.3)
    height = abs(N @ frame_rotation("equatorial", "galactic")[2])
    assert not sky.observed[height < 0.3].any()
    assert sky.observed[height > 0.36].all()


def test_a_maps_frame_is_not_silently_given_to_its_mask(tmp_path):
    np.save(tmp_path / "cap.npy", N[:, 0] > 0)
    with pytest.raises(InputError, match=r"states no frame.*--cmb-mask-frame equatorial"):
        observe_cmb(SkyMap(CMB, frame="equatorial"), tmp_path / "cap.npy")
    np.save(tmp_path / "plane.npy", MASK)
    assert "rotated" in str(observe_cmb(SkyMap(CMB, frame="equatorial"), tmp_path / "plane.npy").notes)


@pytest.mark.parametrize(
    ("values", "mask", "message"),
    [
        (CMB, np.zeros(len(N)), "cmb_mask is empty"),
        (CMB, MASK * 255, "not a mask"),
        (CMB, MASK[:-1], "cmb_mask has 3071 pixels"),
        (CMB, np.stack([MASK, MASK]), "not a stack"),
        (np.where(MASK, np.nan, CMB), MASK, "cmb is empty"),
        (CMB * MASK, None, "cmb is empty .exactly 0"),
        (SkyMap(CMB / 60), None, "faint map in µK or a noisy one"),
        (np.ones(len(N)), None, "no unit"),
    ],
)
def test_bad_input(values, mask, message):
    with pytest.raises(InputError, match=message):
        observe_cmb(values, mask)


def test_templates_must_cover_the_observed_sky():
    sky = observe_field(CMB, MASK)
    np.testing.assert_array_equal(template_on(np.where(MASK, N[:, 0], np.nan), sky)[0], N[:, 0] * MASK)
    with pytest.raises(InputError, match="missing on"):
        template_on(np.where(N[:, 2] > 0.9, np.nan, 1), sky)


def test_extinction_mask():
    reddening = np.where(N[:, 0] > 0.9, np.nan, 0.05 / (abs(N[:, 2]) + 0.01))
    np.testing.assert_array_equal(isw.extinction_mask(reddening).values, 0.367 * reddening < 0.05)


def test_counts_become_an_overdensity():
    sky = observe_galaxies(COUNTS, MASK)
    mean = COUNTS[MASK].mean()
    np.testing.assert_allclose(sky.values[MASK], COUNTS[MASK] / mean - 1)
    assert sky.shot_noise == pytest.approx(pixel_area(NSIDE) / mean)
    assert sky.whole_counts
    for factor in (0.37, 100):
        scaled = observe_galaxies(COUNTS * factor, MASK)
        np.testing.assert_allclose(scaled.values, sky.values, atol=1e-12)
        assert not scaled.whole_counts
    overdensity = observe_galaxies(sky.values, MASK)
    np.testing.assert_array_equal(overdensity.values, sky.values)
    assert overdensity.shot_noise is None


@pytest.mark.parametrize("kind", ["completeness", "randoms"])
def test_the_selection_is_corrected_and_kept_apart_from_the_mask(kind):
    rng = np.random.default_rng(3)
    x = directions(64)[:, 0]
    completeness = np.where(x > 0.9, 0, 0.6 + 0.3 * x)
    counts = rng.poisson(50 * completeness)
    selection = completeness if kind == "completeness" else rng.poisson(400 * completeness)
    sky = observe_galaxies(counts, **{kind: selection})
    np.testing.assert_array_equal(sky.observed, x <= 0.9)
    assert abs(np.polyfit(x[sky.observed], sky.values[sky.observed], 1)[0]) < 0.01
    assert sky.values[sky.observed].var() * pixel_area(64) == pytest.approx(sky.shot_noise, rel=0.04)
    assert np.polyfit(x[x <= 0.9], observe_galaxies(counts, x <= 0.9).values[x <= 0.9], 1)[0] > 0.4


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (CMB, {"completeness": MASK}, "overdensity"),
        (COUNTS, {"completeness": MASK, "randoms": COUNTS}, "only one"),
        (COUNTS, {"completeness": CMB}, "completeness has negative"),
        (COUNTS, {"randoms": 0 * COUNTS}, "randoms is empty"),
        (np.where(COUNTS < 30, -1, COUNTS), {}, "placeholder.*--galaxies-missing -1"),
        (0 * COUNTS, {}, "galaxies is empty"),
    ],
)
def test_bad_galaxies(values, options, message):
    with pytest.raises(InputError, match=message):
        observe_galaxies(values, **options)
