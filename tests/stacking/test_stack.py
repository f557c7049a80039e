import json

import healpy as hp
import numpy as np
import pytest

import isw
from isw.report.content import report_of
from isw.sky.frames import angles_of, frame_rotation
from tests.stacking import skies

SKY = skies.cmb_maps(32, 1, 1)[0]
MASK = skies.holed_mask(32)
OBJECTS = skies.scattered(50, 1)


def stacked(sky=SKY, objects=OBJECTS, **options):
    return isw.stack(sky, objects, **{"cmb_mask": MASK, "radii": [4, 6, 9], "rng": 1} | options)


def gaussian_spots(nside, objects, widths):
    """Of unit height, as averages over pixels."""
    fine = np.exp(-((skies.distances(2 * nside, *objects) / np.reshape(widths, (-1, 1))) ** 2) / 2)
    return hp.ud_grade(fine.sum(0), nside)


def test_an_injected_profile_is_recovered():
    objects = hp.pix2ang(2, np.flatnonzero(abs(skies.pixel_vectors(2)[2]) > 0.6), lonlat=True)
    spots = skies.cleaned(-150 * gaussian_spots(64, objects, 3.0), np.ones(12 * 64**2, bool))
    (sky,), edges = skies.cmb_maps(64, 1, 2), np.arange(0, 10.0, 1.5)
    null, found = isw.stack([sky, sky + spots], objects, radii=edges[1:], filter="profile", check=False)
    # The mean of the Gaussian over each ring, less the monopole that was removed.
    truth = -150 * -np.diff(np.exp(-(edges**2) / 18)) * 18 / np.diff(edges**2) + spots.max()
    np.testing.assert_allclose(found.values - null.values, truth, atol=4)
    assert (abs(found.values - truth) < 3 * found.errors).all()
    assert found.pvalue < 1e-10 < 0.01 < null.pvalue

    offsets = np.hypot(*np.meshgrid(*2 * [np.linspace(-9, 9, len(found.image))]))
    difference = found.image - null.image + 150 * np.exp(-(offsets**2) / 18) - spots.max()
    assert np.sqrt(np.nanmean(difference**2)) < 4


@pytest.mark.parametrize(
    "shape", [None, (np.linspace(0, 6, 200), np.exp(-(np.linspace(0, 6, 200) ** 2) / 2))]
)
def test_the_matched_filter_gives_the_height_among_neighbours_and_masks(shape):
    rng, (lon, lat) = np.random.default_rng(3), skies.scattered(80, 3, (0, 150), (-10, 70))
    sizes = rng.uniform(3, 7, 80)
    objects = isw.Objects(lon, lat, radius=sizes, weight=rng.uniform(0.5, 1, 80))
    maps = [SKY, SKY - 20 * gaussian_spots(32, (lon, lat), sizes)]
    null, found = stacked(maps, objects, radii=[0.6, 1], scaled=True, filter="matched", shape=shape)
    assert (found.values - null.values)[1] == pytest.approx(-20, rel=0.02)

    hats = stacked(maps, objects, radii=np.linspace(0.6, 3, 9), scaled=True)
    assert 20 / null.errors[1] > max(abs(hats[1].values - hats[0].values) / hats[0].errors)


def test_the_image_has_north_up_and_east_along_its_rows():
    spot = 1000 * gaussian_spots(32, ([70], [0]), 2)
    result = isw.stack(SKY + spot, ([60], [-20]), radii=30, check=False)
    row, column = np.unravel_index(np.nanargmax(result.image), result.image.shape)
    axis = np.linspace(-45, 45, len(result.image))
    np.testing.assert_allclose([axis[row], axis[column]], [20, 10], atol=2)


def test_what_is_removed_or_masked_changes_nothing():
    dust = np.random.default_rng(4).normal(size=SKY.size)
    dirty = np.where(MASK, SKY + 2.7e6 + 3000 * skies.pixel_vectors(32)[0] + 20 * dust, 1e9)
    clean, other = (stacked(each, templates=[dust]) for each in (SKY, dirty))
    for name in "values", "covariance", "image":
        np.testing.assert_allclose(getattr(other, name), getattr(clean, name), atol=1e-4)


def test_every_form_of_the_input_gives_one_result(tmp_path):
    from astropy.coordinates import SkyCoord

    plain = stacked()
    ra, dec = angles_of(hp.ang2vec(*OBJECTS, lonlat=True) @ frame_rotation("galactic", "equatorial").T)
    np.savetxt(tmp_path / "voids.csv", np.c_[dec, ra], delimiter=",", header="Dec,RA", comments="")
    forms = np.array(OBJECTS), np.transpose(OBJECTS), {"ra": ra, "dec": dec}, tmp_path / "voids.csv"
    for objects in (*forms, SkyCoord(*OBJECTS, unit="deg", frame="galactic")):
        np.testing.assert_allclose(stacked(objects=objects).values, plain.values, atol=1e-5)
    in_kelvin = isw.SkyMap(SKY / 1e6, unit="K")
    np.testing.assert_allclose(stacked(in_kelvin).values, plain.values, atol=1e-5)
    assert stacked(isw.observe(SKY, MASK), cmb_mask=None) == plain
    assert stacked(workers=1) == stacked(workers=3)
    np.testing.assert_allclose(stacked(np.array([SKY, -SKY]))[1].values, -plain.values, atol=1e-9)


def test_the_expectation_is_what_the_isw_effect_adds():
    survey, added, expected = isw.survey_preset("euclid"), [], []
    simulator = isw.Simulator(survey, 16)
    for seed in range(12):
        sky = simulator.draw(seed)
        emptiest = np.argsort(np.where(sky.galaxies_mask, sky.galaxies, np.inf))[:300]
        voids, tracer = hp.pix2ang(16, emptiest, lonlat=True), isw.Tracer(sky.galaxies, sky.galaxies_mask)
        options = {"cmb_mask": sky.cmb_mask, "radii": [6, 12, 20], "galaxies": tracer, "spectra": sky.spectra}
        with_isw, without = isw.stack([sky.cmb, sky.cmb_without_isw], voids, **options)
        added.append(with_isw.amplitude - without.amplitude)
        expected.append(with_isw.expected)
    assert np.mean(added) == pytest.approx(1, abs=0.15)
    assert np.max(expected) < 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radii": [0, 2]}, "above zero"),
        ({"radii": []}, "from 1 to 200"),
        ({"radii": [120]}, "limit is 90°"),
        ({"radii": [0.01, 5]}, "radius 0.01"),
        ({"radii": [5, 3], "filter": "profile"}, "rising"),
        ({"objects": ([0], [0])}, "no object"),
        ({"objects": ([0], [0]), "filter": "matched"}, "no object"),
        ({"objects": ([10], [120])}, "latitudes"),
        ({"objects": ([10, np.nan], [20, 30])}, "not finite"),
        ({"objects": ([10, 20], [20])}, "one value for each"),
        ({"objects": ([], [])}, "0 objects"),
        ({"objects": [[10, 50], [20, 60]]}, "rows or columns"),
        ({"scaled": True}, "each object's radius"),
        ({"shape": np.cos}, "matched"),
        ({"galaxies": SKY}, "needs a theory"),
        ({"sky": 2 * SKY}, "times the theory's power"),
        ({"cl": skies.TT * 1e-12}, "K²"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(isw.InputError, match=message):
        stacked(**options)


def test_the_verdict_leads_with_the_overall_pvalue():
    result = stacked()
    verdict = report_of(result).verdict
    assert verdict.index(f"p = {result.pvalue:.2g}, allowing for all 3") < verdict.index("alone would give")


def test_the_command(run_isw, tmp_path):
    sky, survey = isw.simulate("euclid", 16, rng=1), isw.survey_preset("euclid")
    for name in "cmb", "cmb_mask", "galaxies", "galaxies_mask":
        np.save(tmp_path / name, getattr(sky, name))
    np.savetxt(tmp_path / "nz.txt", np.transpose(survey.nz))
    np.savetxt(tmp_path / "voids.txt", np.c_[*OBJECTS, np.full(50, 480)], header="l b size")
    run = run_isw(
        *["stack", "--cmb", "cmb.npy", "--cmb-unit", "uK", "--cmb-mask", "cmb_mask.npy"],
        *["--objects", "voids.txt", "--catalogue-radius", "size", "--catalogue-radius-unit", "arcmin"],
        *["--scaled", "--radii", "1:2:3,3", "--seed", 1, "--json", "out.json", "--report", "out.html"],
        *["--galaxies", "galaxies.npy", "--galaxies-mask", "galaxies_mask.npy", "--nz", "nz.txt"],
    )
    assert run.returncode == 0, run.stderr
    direct = isw.stack(sky.cmb, OBJECTS, cmb_mask=sky.cmb_mask, radii=[8, 12, 16, 24])
    np.testing.assert_allclose(json.loads((tmp_path / "out.json").read_text())["values"], direct.values)
    assert isw.load_result(tmp_path / "out.json").amplitude_error > 0
    assert "Stacked image" in (tmp_path / "out.html").read_text("utf-8")


def test_the_boss_voids_show_nothing_on_smica(data):
    smica = isw.read_map(data / "cmb/planck_smica_128.fits", fwhm_arcmin=60)
    voids, mask = data.parent / "survey-data/voids/boss_voids.csv", data / "masks/planck_common_128.fits"
    result = isw.stack(smica, voids, cmb_mask=mask, radii=[0.6, 1, 1.4], scaled=True, rng=1)
    assert (result.objects, result.measured_power) == (1228, False)
    np.testing.assert_allclose(result.errors, 0.68, atol=0.06)
    assert result.pvalue > 0.3
