import itertools

import healpy as hp
import numpy as np
import pytest

import isw
from isw import InputError, SkyMap
from isw.sky.frames import FRAMES
from isw.sky.galaxies import observe_galaxies
from isw.sky.observing import observe_cmb, observe_field
from isw.sky.resampling import resample
from tests.sky.ordinary import MASKS, any_cmb, any_counts, directions, gaussian_field

EQUATORIAL = ["galaxies/2mpz_occupied_512.fits.gz", "galaxies/wise_128.fits", "foregrounds/stars_64.npy"]
PLANE_MASK = "masks/planck_plane_128.fits"
NESTED = "galaxies/catwise_64.npy"


@pytest.mark.parametrize("kind", MASKS)
def test_ordinary_maps_pass(kind):
    for seed in range(30):
        rng = np.random.default_rng([seed, len(kind)])
        nside, frame = int(rng.choice([4, 8, 12, 16, 32, 64])), rng.choice(FRAMES)
        mask = MASKS[kind](directions(nside), rng)
        for prepare, values in (
            (observe_cmb, any_cmb(nside, rng)),
            (observe_galaxies, any_counts(nside, rng)),
        ):
            rubbish = [values, np.nan, 0, 1e9, 1e6 * rng.standard_normal(values.size)][seed % 5]
            skymap = SkyMap(np.where(mask, values, rubbish), frame=frame, unit="uK")
            np.testing.assert_array_equal(prepare(skymap, SkyMap(mask, frame=frame)).observed, mask)


def test_every_real_map_is_read_with_the_right_options(data):
    paths = [path for path in data.glob("*/*") if path.suffix != ".txt"]
    assert len(paths) > 20
    for path in paths:
        name = path.relative_to(data).as_posix()
        frame = "equatorial" if name in (*EQUATORIAL, PLANE_MASK) else None
        skymap = isw.read_map(path, frame=frame, nest=name == NESTED)
        if name.startswith("cmb"):
            sky = observe_cmb(skymap, data / "masks/planck_common_128.fits")
            assert 50 < sky.values[sky.observed].std() < 80
        elif name.startswith("galaxies"):
            assert observe_galaxies(skymap, data / "masks/extinction_64.fits").shot_noise > 0
        elif name.startswith("masks"):
            assert 0.4 < observe_field(np.ones(12 * 64**2), skymap).sky_fraction < 0.85


@pytest.mark.parametrize("name", [*EQUATORIAL, PLANE_MASK])
def test_an_unstated_equatorial_frame_is_refused(data, name):
    with pytest.raises(InputError, match="equatorial"):
        isw.read_map(data / name)
    assert isw.read_map(data / name, check=False).frame == "galactic"


@pytest.mark.parametrize("mask", ["extinction_64.fits", "planck_common_128.fits", "catwise_64.npy"])
def test_slips_show_through_a_mask(data, mask):
    for name in EQUATORIAL:
        with pytest.raises(InputError, match="--galaxies-frame equatorial"):
            observe_galaxies(data / name, data / "masks" / mask)
    with pytest.raises(InputError, match=r"smoother as NESTED.*--galaxies-ordering nested"):
        observe_galaxies(data / NESTED, data / "masks" / mask)


def test_a_mask_between_two_frames_is_noted(data):
    """This mask is distributed as equatorial, but it covers the whole plane only as ecliptic."""
    cmb = data / "cmb/planck_smica_128.fits"
    assert "better as ecliptic" in str(observe_cmb(cmb, isw.read_map(data / PLANE_MASK, frame="C")).notes)
    assert "better as" not in str(observe_cmb(cmb, isw.read_map(data / PLANE_MASK, frame="E")).notes)


@pytest.mark.parametrize(("true", "stated"), list(itertools.product(FRAMES, FRAMES)))
def test_a_stated_frame_is_checked_too(data, true, stated):
    dust, mask = (
        SkyMap(resample(isw.read_map(data / name).values, "galactic", 64, true), frame=stated)
        for name in ("foregrounds/dust_545ghz_128.fits", "masks/extinction_64.fits")
    )
    flat = SkyMap(np.ones(12 * 64**2), frame=stated)
    if true == stated:
        assert observe_field(dust, mask).sky_fraction > 0.6
        return
    with pytest.raises(InputError, match=f"where the {true} frame"):
        observe_field(dust)
    if "galactic" in (true, stated):
        with pytest.raises(InputError, match=f"where the {true} frame"):
            observe_field(flat, mask)
    else:
        assert f"better as {true}" in str(observe_field(flat, mask).notes)


def test_a_partial_sky_shows_its_frame_by_its_gap():
    kept = resample(abs(directions(32)[:, 2]) > 0.3, "galactic", 32, "equatorial") > 0.5
    values = np.where(kept, np.random.default_rng(0).standard_normal(kept.size), np.nan)
    with pytest.raises(InputError, match="equatorial"):
        observe_field(values)


@pytest.mark.parametrize("nside", [16, 64, 512])
def test_the_wrong_ordering_is_refused_either_way(tmp_path, nside):
    values = gaussian_field(nside, np.random.default_rng(nside), slope=2.5)
    with pytest.raises(InputError, match="smoother as NESTED"):
        observe_field(hp.reorder(values, r2n=True))
    with pytest.raises(InputError, match="mask was taken as RING"):
        observe_field(values, hp.reorder(values, r2n=True) > 0)
    np.save(tmp_path / "ring.npy", values)
    with pytest.raises(InputError, match="smoother as RING"):
        isw.read_map(tmp_path / "ring.npy", nest=True)
    assert observe_field(SkyMap(hp.reorder(values, r2n=True), check=False)).sky_fraction == 1


@pytest.mark.parametrize(("nside", "mean"), [(32, 50), (64, 1), (256, 0.1)])
@pytest.mark.parametrize("edge", [0.85, -0.7])
def test_an_unmasked_empty_region_is_refused(nside, mean, edge):
    surveyed = directions(nside)[:, 0] < edge
    counts = np.random.default_rng(0).poisson(mean * surveyed)
    overdensity = counts / mean - 1
    for values in (counts, overdensity, np.where(surveyed, overdensity + 0.01, 0)):
        with pytest.raises(InputError, match=r"empty.*--galaxies-missing"):
            observe_galaxies(values)
        assert "empty" not in str(observe_galaxies(values, surveyed).notes)


def test_real_counts_need_their_mask(data):
    assert "blank. Check its mask" in observe_galaxies(data / "galaxies/2mpz_64.fits").doubts[0]
    with pytest.raises(InputError, match="empty"):
        observe_galaxies(isw.read_map(data / "galaxies/wise_128.fits", frame="equatorial"))
    wise = isw.read_map(data / "galaxies/wise_128.fits", frame="equatorial", missing=0)
    assert observe_galaxies(wise).sky_fraction == pytest.approx(0.83, abs=0.001)


def test_the_extinction_cut_reproduces_the_distributed_mask(data):
    mask = isw.extinction_mask(data / "foregrounds/ebv_64.fits")
    np.testing.assert_array_equal(mask.values, isw.read_map(data / "masks/extinction_64.fits").values)
