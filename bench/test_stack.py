from dataclasses import replace

import ducc0
import healpy as hp
import numpy as np
import pytest

import isw
from bench.conftest import RECORDS
from isw.harmonics.modes import gaussian_modes
from isw.harmonics.transforms import synthesise
from isw.harmonics.windows import pixel_window

SIZES = [(64, 100, 5), (128, 1000, 10), (512, 10_000, 20)]


def scene(nside, count, radii):
    """A masked sky with no monopole or dipole, objects all over it, and radii from two pixels to 10°."""
    rng, lmax, mask = np.random.default_rng(nside), 3 * nside - 1, isw.galactic_mask(nside) > 0
    sky = synthesise(gaussian_modes(isw.cmb_spectrum(lmax=lmax) * pixel_window(nside, lmax) ** 2, rng), nside)
    sky = np.where(mask, hp.remove_dipole(np.where(mask, sky, hp.UNSEEN)), 0)
    objects = rng.uniform(0, 360, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    return sky, mask, objects, np.linspace(max(0.5, 128 / nside), 10, radii)


def query_disc_loop(sky, mask, objects, radii):
    """The sky is zero where masked, and a ring is the difference of two discs, which is the quickest form."""
    nside, edges = hp.get_nside(sky), np.radians(np.outer([1, 2**0.5], radii))
    sums = np.empty((2, *edges.shape, len(objects[0])))
    for column, centre in enumerate(hp.ang2vec(*objects, lonlat=True)):
        for place, edge in np.ndenumerate(edges):
            pixels = hp.query_disc(nside, centre, edge)
            sums[:, *place, column] = sky[pixels].sum(), np.count_nonzero(mask[pixels])
    return mean_top_hats(sums)


def running_sums_on_ducc0(sky, mask, objects, radii):
    """ducc0 gives a disc as runs of pixels, and a run's sum is a difference of two running sums."""
    pixels = ducc0.healpix.Healpix_Base(hp.get_nside(sky), "RING")
    edges, running = np.radians(np.outer([1, 2**0.5], radii)), np.r_[0, np.cumsum(sky + 1j * mask)]
    sums = np.empty((edges.size, len(objects[0])), complex)
    for column, centre in enumerate(np.radians(np.c_[90 - objects[1], objects[0]])):
        discs = [pixels.query_disc(centre, edge) for edge in edges.flat]
        ends = running[np.concatenate(discs)]
        sums[:, column] = np.add.reduceat(ends[:, 1] - ends[:, 0], np.cumsum([0, *map(len, discs[:-1])]))
    return mean_top_hats(np.reshape([sums.real, sums.imag], (2, *edges.shape, -1)))


def mean_top_hats(sums):
    (inner, outer), (inside, within) = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        hats = inner / inside - (outer - inner) / (within - inside)
    return np.nanmean(np.where(within > inside, hats, np.nan), axis=1)


@pytest.mark.parametrize(("nside", "count", "radii"), SIZES)
def test_stack_values(race, request, nside, count, radii):
    """Ours also checks the map and removes its dipole."""
    sky, mask, objects, tried = scene(nside, count, radii)
    record = race(
        "top hats, values alone",
        f"nside {nside}, {count:,} objects, {radii} radii",
        lambda: np.nanmean(isw.stack_values(sky, objects, cmb_mask=mask, radii=tried, workers=1), axis=0),
        {
            "healpy": lambda: query_disc_loop(sky, mask, objects, tried),
            "ducc0": lambda: running_sums_on_ducc0(sky, mask, objects, tried),
        },
        check=1e-6,
        target=2 if count >= 1000 else None,
        scale=nside,
    )
    if count >= 10_000:
        alone = {"healpy": record.others["healpy"]}
        request.config.stash[RECORDS].append(
            replace(record, job=f"{record.job}, over healpy", others=alone, target=10)
        )


@pytest.mark.parametrize(("nside", "count", "radii"), SIZES)
def test_stack(race, threads, nside, count, radii):
    sky, mask, objects, tried = scene(nside, count, radii)
    race(
        "stack with covariance, profile and image",
        f"nside {nside}, {count:,} objects, {radii} radii",
        lambda: isw.stack(sky, objects, cmb_mask=mask, radii=tried, rng=1, workers=threads),
        {},
        check=lambda result, _: bool((abs(result.z) < 4).all()),
        within=3 if threads > 1 else None,
        scale=nside,
    )
