"""The drop-in's point functions, the calls built on them, and a whole script, beside healpy and ducc0."""

from functools import cache, partial

import ducc0
import healpy
import numpy as np
import pytest

import isw.healpy as hp
from bench.test_healpy import FULL, agree, coefficients, noise, size_of, versus  # noqa: F401

NSIDE = 1024


class Points:
    """Random points and pixels, in healpy's forms and in ducc0's."""

    def __init__(self, count):
        rng = np.random.default_rng(count)
        self.angles = np.array([np.arccos(rng.uniform(-1, 1, count)), rng.uniform(0, 2 * np.pi, count)])
        self.pairs = self.angles.T.copy()
        self.triples = healpy.ang2vec(*self.angles).copy()
        self.vectors = self.triples.T.copy()
        self.pixels = rng.integers(0, 12 * NSIDE**2, count)
        self.sky = sky()


RING = ducc0.healpix.Healpix_Base(NSIDE, "RING")
sky = cache(partial(noise, NSIDE))
# The call, the same on ducc0 with so many threads, and the target over healpy.
CALLS = {
    "ang2pix": (lambda hp, p: hp.ang2pix(NSIDE, *p.angles), lambda p, n: RING.ang2pix(p.pairs, n), 5),
    "vec2pix": (lambda hp, p: hp.vec2pix(NSIDE, *p.vectors), lambda p, n: RING.vec2pix(p.triples, n), 5),
    "pix2ang": (
        lambda hp, p: hp.pix2ang(NSIDE, p.pixels),
        lambda p, n: tuple(RING.pix2ang(p.pixels, n).T),
        3,
    ),
    "pix2vec": (
        lambda hp, p: hp.pix2vec(NSIDE, p.pixels),
        lambda p, n: tuple(RING.pix2vec(p.pixels, n).T),
        3,
    ),
    "ring2nest": (lambda hp, p: hp.ring2nest(NSIDE, p.pixels), lambda p, n: RING.ring2nest(p.pixels, n), 3),
    "nest2ring": (
        lambda hp, p: hp.nest2ring(NSIDE, p.pixels),
        lambda p, n: RING.nest2ring(p.pixels, n),
        None,
    ),
    "get_all_neighbours": (
        lambda hp, p: hp.get_all_neighbours(NSIDE, p.pixels),
        lambda p, n: RING.neighbors(p.pixels, n).T,
        2.5,
    ),
    "get_interp_val": (lambda hp, p: hp.get_interp_val(p.sky, *p.angles), None, 4),
    "get_interp_weights": (lambda hp, p: hp.get_interp_weights(NSIDE, *p.angles), None, None),
    "ang2vec": (lambda hp, p: hp.ang2vec(*p.angles), lambda p, n: ducc0.healpix.ang2vec(p.pairs, n), None),
    "vec2ang": (
        lambda hp, p: hp.vec2ang(p.triples),
        lambda p, n: tuple(ducc0.healpix.vec2ang(p.triples, n).T),
        None,
    ),
    "Rotator on angles": (lambda hp, p: rotator(hp)(*p.angles), None, None),
}


@cache
def rotator(module):
    return module.Rotator(coord="GC")


def same(ours, theirs):
    """Whole numbers exactly."""
    if isinstance(theirs, tuple):
        return all(map(same, ours, theirs))
    return np.array_equal(ours, theirs) if theirs.dtype.kind == "i" else agree(ours, theirs)


@pytest.mark.parametrize("name", CALLS)
def test_two_million_points(versus, threads, name):  # noqa: F811
    (call, on_ducc, target), points = CALLS[name], Points(2_000_000)
    assert same(call(hp, points), call(healpy, points))
    on_ducc = on_ducc and partial(on_ducc, points, threads)
    versus(name, "2 million points", lambda hp: call(hp, points), on_ducc, over_healpy=target, over_ducc=2)


@FULL
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("count", [1, 1000, 100_000])
def test_fewer_points(race, name, count):
    call, points = CALLS[name][0], Points(count)
    if count == 1:
        points.angles, points.vectors, points.pixels = (
            values[..., 0].tolist() for values in (points.angles, points.vectors, points.pixels)
        )
    others = {"healpy": partial(call, healpy, points)}
    race(f"{name}, by size", f"{count} points", partial(call, hp, points), others, check=same, scale=count)


@pytest.mark.parametrize("fields", [None, pytest.param(3, marks=FULL)])
def test_rotate_map_pixel(versus, threads, fields):  # noqa: F811
    maps, size = noise(512, fields), "nside 512" + (", TQU" if fields else "")
    versus("rotate_map_pixel", size, lambda hp: rotator(hp).rotate_map_pixel(maps), over_healpy=8)


@pytest.mark.parametrize(
    ("nside", "lmax", "fields", "band_limited"),
    [(512, 1024, None, False), (512, 1024, None, True), pytest.param(256, 640, 3, False, marks=FULL)],
)
def test_map2alm_lsq(versus, threads, nside, lmax, fields, band_limited):  # noqa: F811
    maps = hp.alm2map(coefficients(lmax, fields), nside) if band_limited else noise(nside, fields)
    size = size_of(nside, lmax, fields) + (", band-limited" if band_limited else "")
    versus("map2alm_lsq", size, lambda hp: hp.map2alm_lsq(maps, lmax, lmax)[0], over_healpy=6)


def test_alm2map_der1(versus, threads):  # noqa: F811
    alm, options = coefficients(1024), ducc0.healpix.Healpix_Base(512, "RING").sht_info()
    options |= {"alm": alm[None], "lmax": 1024, "nthreads": threads}

    def on_ducc():
        return np.concatenate([ducc0.sht.synthesis(spin=0, **options), ducc0.sht.synthesis_deriv1(**options)])

    versus(
        "alm2map_der1",
        size_of(512, 1024),
        lambda hp: hp.alm2map_der1(alm, 512),
        on_ducc,
        over_healpy=4,
        over_ducc=2,
    )


def analysis(hp, file, longitudes, latitudes):
    """Read, degrade, smooth, rotate, bin a catalogue and take spectra."""
    cmb = hp.ud_grade(hp.read_map(file), 512)
    cmb = hp.Rotator(coord="GC").rotate_map_pixel(hp.smoothing(cmb, np.radians(0.5)))
    counts = np.bincount(hp.ang2pix(512, longitudes, latitudes, lonlat=True), minlength=cmb.size)
    galaxies = counts / counts.mean() - 1
    spectra = hp.anafast(cmb), hp.anafast(galaxies), hp.anafast(cmb, galaxies)
    return np.array([spectrum / np.abs(spectrum).max() for spectrum in spectra])


def test_a_whole_script(versus, threads, tmp_path):  # noqa: F811
    healpy.write_map(tmp_path / "cmb.fits", sky(), dtype=np.float32)
    theta, phi = Points(2_000_000).angles
    arguments = tmp_path / "cmb.fits", np.degrees(phi), 90 - np.degrees(theta)
    versus("a whole script", "nside 512", lambda hp: analysis(hp, *arguments), over_healpy=5)
