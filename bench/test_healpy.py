"""The drop-in beside healpy and beside plain ducc0."""

from dataclasses import replace
from functools import partial

import ducc0
import healpy
import numpy as np
import pytest

import isw.healpy as hp
from bench import baselines
from bench.conftest import RECORDS

FWHM = 0.02
FULL = pytest.mark.full


def noise(nside, fields=None):
    return np.random.default_rng(nside).standard_normal((fields, 12 * nside**2) if fields else 12 * nside**2)


def coefficients(lmax, fields=None):
    alm = np.random.default_rng(lmax).standard_normal((fields or 1, (lmax + 1) * (lmax + 2))).view(complex)
    alm[:, : lmax + 1].imag = 0
    return alm if fields else alm[0]


def seeded(call):
    def run(*arguments):
        np.random.seed(0)
        return call(*arguments)

    return run


class Ducc:
    """healpy's calls on ducc0's transforms at their fastest setting, for T or for T, Q and U."""

    def __init__(self, nside, lmax, threads, fields=None):
        spins = (0, 2) if fields else (0,)
        self.synthesise, self.analyse = zip(
            *(baselines.transforms(nside, lmax, threads, spin) for spin in spins), strict=True
        )

    def by_spin(self, transforms, values):
        if values.ndim == 1:
            return transforms[0](values)
        return np.concatenate([transforms[0](values[:1]), transforms[1](values[1:])])

    def alm2map(self, alm):
        return self.by_spin(self.synthesise, alm)

    def map2alm(self, sky, iterations=3):
        alm = self.by_spin(self.analyse, sky)
        for _ in range(iterations):
            residual = self.alm2map(alm)
            alm += self.by_spin(self.analyse, np.subtract(sky, residual, out=residual))
        return alm

    def anafast(self, sky):
        return healpy.alm2cl(self.map2alm(np.where(sky == healpy.UNSEEN, 0, sky)))

    def smoothing(self, sky):
        return self.alm2map(np.asarray(healpy.smoothalm(self.map2alm(sky), FWHM)))


def agree(ours, theirs, tolerance=1e-9):
    if isinstance(theirs, tuple):
        ours, theirs = np.hstack(ours), np.hstack(theirs)
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    return np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()


@pytest.fixture
def versus(race, request):
    """Race `call(module)`, and give the ratio to healpy a row of its own beside the ratio to ducc0."""

    def run(job, size, call, on_ducc=None, *, over_healpy=None, over_ducc=None, **work):
        others = {"healpy": partial(call, healpy)} | ({"ducc0": on_ducc} if on_ducc else {})
        record = race(
            job,
            size,
            partial(call, hp),
            others,
            check=agree,
            target=over_ducc if on_ducc else over_healpy,
            **work,
        )
        if on_ducc:
            alone = {"healpy": record.others["healpy"]}
            request.config.stash[RECORDS].append(
                replace(record, job=f"{job}, over healpy", others=alone, target=over_healpy)
            )
        return record

    return run


def synthesis_flops(nside, lmax):
    """Six for each ring pair and a_lm with m < lmax sin θ, and 2.5 n log2 n for each ring's real FFT."""
    sine = healpy.ringinfo(nside, np.arange(1, 2 * nside + 1))[3]
    return 6 * np.sum(lmax**2 / 2 * (1 - (1 - sine) ** 2)) + 2.5 * 12 * nside**2 * np.log2(4 * nside)


def size_of(nside, lmax, fields=None):
    return f"nside {nside}, lmax {lmax}" + (", TQU" if fields else "")


@pytest.mark.parametrize(
    ("nside", "lmax", "fields", "target"),
    [
        (512, 900, None, 8),
        (64, 191, None, None),
        *(pytest.param(256, lmax, 3, None, marks=FULL) for lmax in (512, 767)),
    ],
)
def test_map2alm(versus, threads, nside, lmax, fields, target):
    sky, ducc = noise(nside, fields), Ducc(nside, lmax, threads, fields)
    size = size_of(nside, lmax, fields)
    versus(
        "map2alm",
        size,
        lambda hp: hp.map2alm(sky, lmax),
        lambda: ducc.map2alm(sky),
        over_healpy=target,
        over_ducc=2,
    )


@pytest.mark.parametrize(
    ("nside", "lmax", "fields", "target"), [(512, 300, None, 7), pytest.param(128, 383, 3, None, marks=FULL)]
)
def test_anafast(versus, threads, nside, lmax, fields, target):
    sky, ducc = noise(nside, fields), Ducc(nside, lmax, threads, fields)
    sky[..., healpy.query_strip(nside, 1.3, 1.8)] = healpy.UNSEEN
    size = size_of(nside, lmax, fields)
    versus(
        "anafast",
        size,
        lambda hp: hp.anafast(sky, lmax=lmax),
        lambda: ducc.anafast(sky),
        over_healpy=target,
        over_ducc=2,
    )


@pytest.mark.parametrize(("nside", "fields"), [(256, None), pytest.param(128, 3, marks=FULL)])
def test_smoothing(versus, threads, nside, fields):
    sky, ducc = noise(nside, fields), Ducc(nside, 3 * nside - 1, threads, fields)
    size = size_of(nside, 3 * nside - 1, fields)
    versus(
        "smoothing",
        size,
        lambda hp: hp.smoothing(sky, FWHM),
        lambda: ducc.smoothing(sky),
        over_healpy=3,
        over_ducc=2,
    )


@pytest.mark.parametrize("fields", [None, pytest.param(3, marks=FULL)])
def test_alm2map(versus, threads, fields):
    alm, ducc = coefficients(900, fields), Ducc(512, 900, threads, fields)
    versus(
        "alm2map",
        size_of(512, 900, fields),
        lambda hp: hp.alm2map(alm, 512),
        lambda: ducc.alm2map(alm),
        over_healpy=1.9,
        over_ducc=2,
    )


@pytest.mark.parametrize("name", ["alm2map", "map2alm, iter=0"])
@pytest.mark.parametrize(
    ("nside", "lmax"),
    [(128, 255), (1024, 500), *(pytest.param(nside, 2047, marks=FULL) for nside in (1024, 2048))],
)
def test_one_transform(race, threads, name, nside, lmax):
    synthesis = name == "alm2map"
    values = coefficients(lmax) if synthesis else noise(nside)
    ours = partial(hp.alm2map, values, nside) if synthesis else partial(hp.map2alm, values, lmax, iter=0)
    others = {
        f"ducc0{label}": partial(
            baselines.transforms(nside, lmax, threads, 0, setting)[not synthesis], values
        )
        for label, setting in (("", False), (", theta_interpol", True))
    }
    # Without interpolation, every product that the count holds is done.
    flops = synthesis_flops(nside, lmax) if nside == 128 else 0
    race(
        name, size_of(nside, lmax), ours, others, check=partial(agree, tolerance=1e-10), target=2, flops=flops
    )


@pytest.mark.parametrize("name", ["alm2map", "map2alm, iter=0"])
@pytest.mark.parametrize(
    ("nside", "lmax"),
    [(64, 191), (256, 767), *(pytest.param(*size, marks=FULL) for size in [(128, 255), (512, 1024)])],
)
def test_eight_maps(race, threads, name, nside, lmax):
    if name == "alm2map":
        stack, call = coefficients(lmax, 8), partial(hp.alm2map, nside=nside, pol=False)
    else:
        stack, call = noise(nside, 8), partial(hp.map2alm, lmax=lmax, iter=0, pol=False)
    others = {"our own loop": lambda: [call(sky) for sky in stack]}
    race(f"{name}, eight maps", size_of(nside, lmax), partial(call, stack), others, check=0, target=1.4)


def test_synfast(versus, threads):
    cl, ducc = 1 / np.arange(1.0, 902), Ducc(512, 900, threads)
    on_ducc = seeded(lambda: ducc.alm2map(healpy.synalm(cl)))
    versus("synfast", size_of(512, 900), seeded(lambda hp: hp.synfast(cl, 512)), on_ducc, over_healpy=1.7)


def test_rotate_alm(versus, threads):
    from scipy.spatial.transform import Rotation

    alm, angles = coefficients(900), Rotation.from_matrix(healpy.Rotator(coord="GC").mat).as_euler("zyz")
    on_ducc = partial(ducc0.sht.rotate_alm, alm, 900, *angles, nthreads=threads)
    versus(
        "Rotator.rotate_alm",
        "lmax 900",
        lambda hp: hp.Rotator(coord="GC").rotate_alm(alm),
        on_ducc,
        over_healpy=8,
        over_ducc=2,
    )


def test_ud_grade(versus, threads):
    sky = noise(512)

    def on_ducc():
        fine, coarse = (ducc0.healpix.Healpix_Base(nside, "NEST") for nside in (512, 64))
        means = sky[fine.nest2ring(np.arange(sky.size), threads)].reshape(-1, 64).mean(axis=1)
        return means[coarse.ring2nest(np.arange(means.size), threads)]

    versus(
        "ud_grade",
        "nside 512 to 64",
        lambda hp: hp.ud_grade(sky, 64),
        on_ducc,
        over_healpy=5,
        over_ducc=2,
        moved=sky.nbytes,
    )


def test_remove_dipole(versus, threads):
    sky = noise(512)

    ducc, rings = Ducc(512, 1, threads), ducc0.healpix.Healpix_Base(512, "RING").sht_info()

    def on_ducc():
        """With no pixel missing, the normal equations need only the transform up to l = 1."""
        zz = 3 * np.average(np.cos(rings["theta"]) ** 2, weights=rings["nphi"])
        alm = ducc.map2alm(sky, iterations=0)
        return sky - ducc.alm2map(alm / [1, zz, (3 - zz) / 2])

    versus("remove_dipole", "nside 512", lambda hp: hp.remove_dipole(sky), on_ducc, over_healpy=10)


def every_call(nside, lmax):
    """Each accelerated function, on inputs made when it is called for."""
    cl, sky, alm = 1 / np.arange(1.0, lmax + 2), partial(noise, nside), partial(coefficients, lmax)

    def rotated(hp, alm):
        hp.rotate_alm(alm := alm.copy(), 1.0, 2.0, 3.0)
        return alm

    return {
        "map2alm": (lambda hp, sky: hp.map2alm(sky, lmax), sky),
        "map2alm, iter=0": (lambda hp, sky: hp.map2alm(sky, lmax, iter=0), sky),
        "alm2map": (lambda hp, alm: hp.alm2map(alm, nside), alm),
        "anafast": (lambda hp, sky: hp.anafast(sky, lmax=lmax), sky),
        "smoothing": (lambda hp, sky: hp.smoothing(sky, FWHM, lmax=lmax), sky),
        "synfast": (seeded(lambda hp, cl: hp.synfast(cl, nside)), cl.copy),
        "synalm": (seeded(lambda hp, cl: hp.synalm(cl)), cl.copy),
        "alm2cl": (lambda hp, alm: hp.alm2cl(alm), alm),
        "almxfl": (lambda hp, alm: hp.almxfl(alm, cl), alm),
        "smoothalm": (lambda hp, alm: hp.smoothalm(alm, FWHM, inplace=False), alm),
        "map2alm_spin": (lambda hp, sky: hp.map2alm_spin(sky, 1, lmax), partial(sky, 2)),
        "alm2map_spin": (lambda hp, alm: hp.alm2map_spin(alm, nside, 1, lmax), partial(alm, 2)),
        "rotate_alm": (rotated, alm),
        "rotate_map_alms": (lambda hp, sky: hp.Rotator(coord="GC").rotate_map_alms(sky, False, lmax), sky),
        "ud_grade down": (lambda hp, sky: hp.ud_grade(sky, nside // 2), sky),
        "ud_grade up": (lambda hp, sky: hp.ud_grade(sky, nside), partial(noise, nside // 2)),
        "reorder": (lambda hp, sky: hp.reorder(sky, r2n=True), sky),
        **{
            name: (lambda hp, sky, name=name: getattr(hp, name)(sky), sky)
            for name in ("fit_monopole", "fit_dipole", "remove_monopole", "remove_dipole")
        },
    }


@FULL
@pytest.mark.parametrize("name", every_call(8, 23))
@pytest.mark.parametrize(("nside", "lmax"), [(8, 23), (32, 95), (128, 383), (512, 1024), (2048, 1024)])
def test_every_call_at_every_size(race, name, nside, lmax):
    call, make = every_call(nside, lmax)[name]
    argument = make()
    others = {"healpy": partial(call, healpy, argument)}
    race(
        f"{name}, by size",
        size_of(nside, lmax),
        partial(call, hp, argument),
        others,
        check=agree,
        scale=nside,
    )
