"""Bad input gets one error that names its cause."""

import re

import healpy as hp
import numpy as np
import pytest

import isw
from tests.detection.skies import EUCLID_NZ, cut, draw, euclid, on_pixels, small_sky

CMB, GALAXIES, SPECTRA, MASK = small_sky()
NORTH = hp.pix2vec(8, np.arange(MASK.size))[2] > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cmb": CMB[:-1]}, "767 pixels"),
        ({"cmb_mask": np.zeros(MASK.size)}, "empty"),
        ({"cmb_mask": np.arange(MASK.size) < 10}, "only 10 observed pixels"),
        ({"cmb_mask": NORTH & MASK, "galaxies_mask": ~NORTH & MASK}, "no sky in common"),
        ({"galaxies": np.full(MASK.size, 7.0)}, "constant"),
        ({"templates": [GALAXIES]}, "constant once"),
        ({"lmax": 17}, "lmax=17 is above what nside 8 resolves; use lmax <= 16"),
        ({"lmin": 1}, "lmin=1"),
        ({"lmin": 12, "lmax": 10}, "lmin=12 is above"),
        ({"ranges": (2, 10)}, "list of pairs"),
        ({"spectra": euclid(23)}, "too short: it ends at l=23"),
        ({"spectra": isw.Spectra(SPECTRA.tt[:20], SPECTRA.gg, SPECTRA.gt)}, "tt is too short"),
        ({"spectra": isw.Spectra(SPECTRA.tt, SPECTRA.gg, 0 * SPECTRA.gt)}, "predicts no ISW"),
        ({"spectra": SPECTRA.tt}, "use isw.Spectra"),
        ({"nz": EUCLID_NZ}, "only one of them"),
        ({"bias": 2}, "give nz="),
        ({"cosmology": "wmap7"}, "give nz="),
        ({"shot_noise": -1.0}, "shot_noise=-1"),
        ({"simulations": 3}, "simulations=3"),
        ({"simulations": 10**9}, "above the limit"),
        ({"simulations": [CMB] * 10}, "all the same"),
        ({"simulations": [hp.ud_grade(CMB, 4)] * 10}, r"simulations\[0\].*nside 4"),
        ({"cmb": "nowhere.fits"}, "nowhere.fits: no such file"),
        ({"galaxies": [GALAXIES, GALAXIES]}, "describe 1 tracers"),
        ({"galaxies": isw.Tracer(GALAXIES)}, "galaxies_mask is not used"),
    ],
)
def test_bad_arguments(changes, message):
    arguments = {
        "cmb": CMB,
        "galaxies": GALAXIES,
        "spectra": SPECTRA,
        "cmb_mask": MASK,
        "galaxies_mask": MASK,
    }
    with pytest.raises(isw.InputError, match=message):
        isw.detect(**arguments | {"simulations": 10} | changes)


def test_a_spectrum_too_short_for_a_small_footprint_is_refused():
    long, short, rng = euclid(64), euclid(4), np.random.default_rng(3)
    cmb, galaxies = on_pixels(draw(long.tt, rng, 300), 16), on_pixels(draw(long.gg, rng), 16)
    cap = hp.pix2vec(16, np.arange(3072))[2] > 0.9

    def scatter(spectra, mask, **options):
        results = isw.detect(cmb, galaxies, spectra, cmb_mask=mask, lmax=2, resamples=0, rng=0, **options)
        return np.std([each.exact.z for each in results])

    with pytest.raises(isw.InputError, match=r"too short for this mask.*extend it to l=64"):
        scatter(short, cap)
    with pytest.raises(isw.InputError, match="too short for this mask"):
        isw.bandpowers(cmb, galaxies, short, cmb_mask=cap, lmax=2)
    assert scatter(short, cap, check=False) > 1.5
    assert scatter(long, cap) == pytest.approx(1, abs=0.12)
    assert scatter(short, cut(16)) == pytest.approx(1, abs=0.12)


def test_an_unstated_beam_is_refused_and_named():
    spectra, rng = euclid(64), np.random.default_rng(1)
    cmb, galaxies = on_pixels(draw(spectra.tt, rng), 16, 300), on_pixels(draw(spectra.gg, rng), 16)
    with pytest.raises(isw.InputError, match="beam") as refusal:
        isw.detect(cmb, galaxies, spectra, cmb_mask=cut(16))
    assert float(re.search(r"about (\d+) arcmin", str(refusal.value))[1]) == pytest.approx(300, rel=0.1)
    stated = isw.SkyMap(cmb, fwhm_arcmin=300)
    assert abs(isw.detect(stated, galaxies, spectra, cmb_mask=cut(16), simulations=32).exact.z) < 4


def test_a_map_with_twice_the_power_is_refused_and_one_with_a_tenth_more_is_not():
    with pytest.raises(isw.InputError, match="times the theory's power"):
        isw.detect(1.5 * CMB, GALAXIES, SPECTRA)
    assert isw.detect(1.05 * CMB, GALAXIES, SPECTRA).exact.z > 2


@pytest.mark.parametrize(
    ("cap", "fwhm", "lmax"), [(0.9, 0, 32), (0.9, 600, 32), (0.5, 0, 4), (-0.3, 900, 32)]
)
def test_correct_maps_on_small_footprints_or_with_wide_beams_are_never_refused(cap, fwhm, lmax):
    spectra, rng = euclid(64), np.random.default_rng(2)
    mask = hp.pix2vec(16, np.arange(3072))[2] > cap
    cmb = isw.SkyMap(on_pixels(draw(spectra.tt, rng, 150), 16, fwhm), fwhm_arcmin=fwhm, unit="uK")
    galaxies = on_pixels(draw(spectra.gg, rng), 16)
    results = isw.detect(
        cmb, galaxies, spectra, cmb_mask=mask, galaxies_mask=mask, lmax=lmax, simulations=32, resamples=0
    )
    assert np.std([each.exact.z for each in results]) == pytest.approx(1, abs=0.18)
