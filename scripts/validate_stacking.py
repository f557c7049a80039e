"""The tables of docs/validation/stacking.md: `null`, `injection`, `amplitude`, or `voids CMB MASK FOLDER`."""

import sys
from dataclasses import replace
from pathlib import Path

import healpy as hp
import numpy as np

import isw
from isw.harmonics.modes import per_mode
from isw.harmonics.transforms import synthesise
from isw.harmonics.windows import gaussian_beam, pixel_window

NSIDE, FINE = 32, 128
RADII = np.array([2.0, 3, 4, 6, 8, 11, 15])


def scattered(rng, count, lon=(0, 360), lat=(-90, 90)):
    return rng.uniform(*lon, count), np.degrees(np.arcsin(rng.uniform(*np.sin(np.radians(lat)), count)))


def skies(rng, count, nside, lmax, window):
    deviation = per_mode(np.sqrt(isw.cmb_spectrum(lmax=lmax)) * window).astype(np.float32)
    for _ in range(count // 50):
        yield synthesise(rng.standard_normal((50, deviation.size), np.float32) * deviation, nside)


def averaged_skies(rng, count):
    """Means of 16 finer pixels, so that the first two acoustic peaks alias as in a real map."""
    children = hp.nest2ring(FINE, hp.ring2nest(NSIDE, np.arange(12 * NSIDE**2)) * 16 + np.arange(16)[:, None])
    fine = skies(rng, count, FINE, 4 * FINE, pixel_window(FINE, 4 * FINE))
    return np.vstack([batch[:, children].mean(1) for batch in fine])


def null(count=6000):
    rng, lmax = np.random.default_rng(1), 3 * NSIDE - 1
    mask = (isw.galactic_mask(NSIDE) > 0) & (rng.random(12 * NSIDE**2) > 0.03)
    real = averaged_skies(rng, count)
    limited = np.vstack(list(skies(rng, count, NSIDE, lmax, pixel_window(NSIDE, lmax))))
    window = pixel_window(NSIDE, lmax) * gaussian_beam(240, lmax)
    smooth = isw.SkyMap(np.vstack(list(skies(rng, count, NSIDE, lmax, window))), unit="uK", fwhm_arcmin=240)
    noisy = real + 60 * rng.standard_normal(real.shape, np.float32)
    sparse, crowded = scattered(rng, 100), scattered(rng, 3000, (120, 220), (10, 60))
    sized = isw.Objects(*crowded, radius=rng.lognormal(1.3, 0.4, 3000), weight=rng.random(3000))
    cases = {
        "100 scattered objects": (real, sparse, {}),
        "3,000 crowded objects": (real, crowded, {}),
        "crowded, weighted and scaled": (real, sized, {"scaled": True, "radii": np.linspace(0.6, 2, 8)}),
        "crowded, 60 µK of unstated noise": (noisy, crowded, {"check": False}),
        "crowded, 4° beam": (smooth, crowded, {}),
        "crowded, no power above 3 nside": (limited, crowded, {}),
        "crowded, profile": (real, crowded, {"filter": "profile"}),
        "crowded, matched filter": (real, crowded, {"filter": "matched"}),
        "crowded, cold tail": (real, crowded, {"tail": "cold"}),
    }
    print("| Case | Scatter / error | p < 5% | p < 1% | Best radius alone < 5% |\n|---|---|---|---|---|")
    for name, (maps, objects, options) in cases.items():
        stacks = isw.stack(maps, objects, cmb_mask=mask, rng=2, **{"radii": RADII} | options)
        ratio = np.std([each.z for each in stacks], axis=0)
        overall, best = np.transpose([(each.pvalue, each.best_pvalue) for each in stacks])
        rates = " | ".join(f"{each.mean():.1%}" for each in (overall < 0.05, overall < 0.01, best < 0.05))
        print(f"| {name} | {ratio.min():.3f} to {ratio.max():.3f} | {rates} |", flush=True)


def injection(nside=64, height=-10, width=3):
    """Gaussian spots, as averages over pixels. A stack is linear, so one sky with and without them serves."""
    rng, lmax, mask = np.random.default_rng(3), 3 * nside - 1, isw.galactic_mask(nside)
    sky = next(skies(rng, 50, nside, lmax, pixel_window(nside, lmax)))[0]
    pixels, edges = np.array(hp.pix2vec(4 * nside, np.arange(192 * nside**2))), np.linspace(0, 9, 7)
    apart = hp.pix2ang(2, np.flatnonzero(abs(hp.pix2vec(2, np.arange(48))[2]) > 0.6), lonlat=True)
    crowded = scattered(rng, 300, (120, 220), (-10, 60))

    def added(objects, **options):
        fine = np.zeros(pixels.shape[1])
        for centre in hp.ang2vec(*objects, lonlat=True):
            near = hp.query_disc(4 * nside, centre, np.radians(5 * width))
            angles = np.degrees(np.arccos(np.minimum(centre @ pixels[:, near], 1)))
            fine[near] += height * np.exp(-((angles / width) ** 2) / 2)
        spots = hp.ud_grade(fine, nside)
        without, found = isw.stack([sky, sky + spots], objects, cmb_mask=mask, rng=1, **options)
        return found.values - without.values, spots.mean(where=mask > 0)

    rings, monopole = added(apart, radii=edges[1:], filter="profile")
    truth = -height * np.diff(np.exp(-((edges / width) ** 2) / 2)) * 2 * width**2 / np.diff(edges**2)
    print(f"Rings to {edges[1:]}: {rings.round(2)}, where the truth is {(truth - monopole).round(2)}")
    print(f"Matched height: {added(crowded, radii=width, filter='matched')[0].round(2)}")


def amplitude(count=200):
    """On the emptiest places of each mock galaxy map."""
    survey, rows = isw.survey_preset("euclid"), []
    simulator = isw.Simulator(survey, NSIDE)
    for seed in range(count):
        sky = simulator.draw(seed)
        seen = np.asarray(sky.galaxies_mask) > 0
        counts = np.asarray(sky.galaxies)
        smooth = hp.smoothing(np.where(seen, counts - counts[seen].mean(), 0), np.radians(8), iter=0)
        voids = hp.pix2ang(NSIDE, np.argsort(smooth)[:500], lonlat=True)
        tracer = isw.Tracer(sky.galaxies, sky.galaxies_mask, nz=survey.nz, bias=survey.bias)
        maps, radii = [sky.cmb, sky.cmb_without_isw], np.linspace(4, 30, 14)
        theory = {"galaxies": tracer, "cosmology": survey.cosmology}
        pair = isw.stack(maps, voids, cmb_mask=sky.cmb_mask, radii=radii, rng=1, **theory)
        rows.append([(each.amplitude, each.amplitude_error) for each in pair])
    values, errors = np.transpose(rows)
    print("| Skies | Mean amplitude | Quoted error | Scatter / error |\n|---|---|---|---|")
    for name, truth, own, error in zip(("ΛCDM", "No ISW effect"), (1, 0), values, errors, strict=True):
        mean = f"{own.mean():.2f} ± {own.std() / count**0.5:.2f}"
        print(f"| {name} | {mean} | {error.mean():.2f} | {np.std((own - truth) / error):.2f} |")
    difference = values[0] - values[1]
    print(f"Their difference is {difference.mean():.3f} ± {difference.std() / count**0.5:.3f}.")


def voids(cmb, mask, folder):
    sky, folder = isw.observe(isw.read_map(cmb, unit="uK", fwhm_arcmin=60), mask), Path(folder)
    boss = isw.read_objects(folder / "voids/boss_voids.csv")
    local = isw.read_objects(folder / "voids/local_voids.csv", redshift="redshift center")
    galaxies = (folder / name for name in ("galaxies/cmass_128.fits.gz", "masks/cmass_128.fits.gz"))
    cmass = isw.Tracer(*galaxies, nz=folder / "galaxies/cmass_nz.txt")
    scaled, degrees = {"scaled": True, "radii": np.linspace(0.5, 1.5, 11)}, {"radii": np.linspace(1, 10, 19)}
    for objects, options in (
        (boss, scaled | {"galaxies": cmass}),
        (boss, scaled | {"filter": "matched"}),
        (boss, degrees | {"galaxies": cmass}),
        (local, scaled),
        (local, scaled | {"filter": "matched"}),
        (local, scaled | {"filter": "profile"}),
    ):
        isw.show(isw.stack(sky, objects, rng=1, **options))

    counts = cmass.observed().sky
    overdensity, seen = (isw.SkyMap(each, frame=counts.frame) for each in (counts.values, counts.observed))
    options = {"radii": [0.4, 0.6, 0.8, 1, 1.2, 1.5], "scaled": True, "filter": "profile", "check": False}
    rings = isw.stack_values(replace(overdensity, unit="uK"), boss, cmb_mask=seen, **options)
    print(f"CMASS overdensity in rings to {options['radii']}: {np.nanmean(rings, axis=0).round(3)}")


if __name__ == "__main__":
    {"null": null, "injection": injection, "amplitude": amplitude, "voids": voids}[sys.argv[1]](*sys.argv[2:])
