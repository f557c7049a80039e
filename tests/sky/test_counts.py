"""Counts as surveys make them, against maps whose faults are known."""

import healpy as hp
import numpy as np
import pytest
from astropy.table import Table

import isw
from isw.sky.galaxies import observe_galaxies


def lognormal(nside, mean, spread, seed=0):
    """Expected counts, clustered on all scales."""
    np.random.seed(seed)
    field = hp.synfast(1 / (np.arange(3 * nside) + 10.0) ** 1.3, nside)
    return mean * np.exp(field * spread / field.std() - spread**2 / 2)


def counts_of(nside, mean, spread, seed=0):
    return np.random.default_rng(seed).poisson(lognormal(nside, mean, spread, seed)).astype(float)


def disc(nside, degrees):
    inside = np.zeros(12 * nside**2, bool)
    inside[hp.query_disc(nside, hp.ang2vec(0.7, 2.0), np.radians(degrees))] = True
    return inside


SAMPLES = [(32, 3e5, 0.02), (64, 64, 0.05), (64, 25, 0.6), (16, 400, 0.3), (64, 3, 0.9), (128, 0.2, 1.0)]


@pytest.mark.parametrize("form", ["counts", "overdensity", "scaled"])
@pytest.mark.parametrize(("nside", "mean", "spread"), SAMPLES)
def test_sound_maps_keep_their_pixels(nside, mean, spread, form):
    for seed in range(3):
        counts = counts_of(nside, mean, spread, seed)
        values = {"counts": counts, "overdensity": counts / mean - 1, "scaled": counts * 0.37}[form]
        assert observe_galaxies(values).impossible_pixels == 0


@pytest.mark.parametrize("overdensity", [False, True])
@pytest.mark.parametrize(("nside", "mean", "spread"), SAMPLES[:2])
@pytest.mark.parametrize("fault", ["blank", "scattered", "filled", "hot", "one"])
def test_impossible_pixels_are_masked_and_counted(nside, mean, spread, fault, overdensity):
    counts, scattered = counts_of(nside, mean, spread), np.arange(12 * nside**2) % 499 == 7
    where, value = {
        "blank": (disc(nside, 4), 0),
        "scattered": (scattered, 0),
        "filled": (disc(nside, 20), mean + 0.5),
        "hot": (scattered, 4 * mean),
        "one": (np.arange(counts.size) == 5000, 0),
    }[fault]
    broken, missing = np.where(where, value, counts), np.where(where, np.nan, counts)
    got, right = (observe_galaxies(each / mean - 1 if overdensity else each) for each in (broken, missing))
    assert got.impossible_pixels == pytest.approx(where.sum(), rel=0.01)
    assert f"Masked {got.impossible_pixels:,} impossible" in " ".join(got.notes)
    both = got.observed & right.observed
    np.testing.assert_allclose(got.values[both], right.values[both], atol=1e-5)
    assert observe_galaxies(broken, check=False).impossible_pixels == 0


@pytest.mark.parametrize(("nside", "mean", "spread"), [(64, 25, 0.6), (64, 6, 0.1), (128, 0.5, 0.3)])
def test_a_blank_is_found_among_pixels_that_may_be_empty(nside, mean, spread):
    blank = disc(nside, 6)
    sky = observe_galaxies(counts_of(nside, mean, spread) * ~blank)
    assert sky.observed[blank].mean() < (0.1 if mean < 1 else 1e-9)
    assert sky.impossible_pixels < 3 * blank.sum()


def test_shallow_pixels_are_no_outliers():
    depth = np.where(disc(32, 25), 0.12, 1)
    counts = np.random.default_rng(0).poisson(400 * depth)
    assert observe_galaxies(counts, completeness=depth).impossible_pixels == 0


@pytest.mark.parametrize("mean", [2, 60, 1e4])
@pytest.mark.parametrize("state", ["raw", "corrected", "untouched", "overdensity"])
def test_counts_are_divided_by_the_covered_share_only_if_they_follow_it(mean, state):
    rng, expected = np.random.default_rng(1), lognormal(32, mean, 0.05)
    latitude = abs(hp.pix2ang(128, np.arange(12 * 128**2), lonlat=True)[1])
    fine = rng.random(latitude.size) > 0.3 * np.exp(-latitude / 30)
    share = hp.ud_grade(fine * 1.0, 32)
    counts = rng.poisson(expected * (1 if state == "untouched" else share))
    right = counts if state == "untouched" else counts / np.maximum(share, 0.1)
    given = {"corrected": right, "overdensity": counts / counts[share >= 0.5].mean() - 1}.get(state, counts)
    sky = observe_galaxies(given, fine, mask_threshold=0.5)
    kept = sky.observed
    assert kept.sum() == (share >= 0.5).sum()
    assert np.corrcoef(sky.values[kept], right[kept])[0, 1] == pytest.approx(1, abs=1e-9)
    if state == "raw":
        noise = 4 * np.pi / share.size * np.mean(1 / share[kept]) / mean
        assert sky.shot_noise == pytest.approx(noise, rel=0.03)


def test_weighted_catalogues_have_the_shot_noise_of_their_weights(tmp_path):
    rng, count = np.random.default_rng(1), 20_000
    weights = rng.uniform(0.2, 3, count)
    columns = {"RA": rng.uniform(0, 360, count), "DEC": np.degrees(np.arcsin(rng.uniform(-1, 1, count)))}
    Table(columns | {"WEIGHT": weights}).write(tmp_path / "weighted.fits")
    sky = observe_galaxies(isw.observe(isw.read_catalogue(tmp_path / "weighted.fits", nside=8)))
    assert sky.whole_counts
    assert sky.shot_noise == pytest.approx(4 * np.pi * (weights**2).sum() / weights.sum() ** 2, rel=1e-5)
