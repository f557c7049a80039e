import ducc0
import healpy as hp
import numpy as np
import pyarrow.csv
import pytest
from astropy.table import Table

import isw
from isw.harmonics import windows
from isw.mocks.mask import galactic_mask
from isw.sky.observing import observe_field

NSIDES = [128, 512, pytest.param(2048, marks=pytest.mark.full)]


def noise(nside):
    return 70 * np.random.default_rng(nside).standard_normal(12 * nside**2, np.float32)


@pytest.mark.parametrize("nside", NSIDES)
@pytest.mark.parametrize("kind", ["RING", "NESTED", "cut RING"])
def test_read_map(race, tmp_path, kind, nside):
    path, values = tmp_path / "map.fits", noise(nside)
    if kind == "cut RING":
        values[~galactic_mask(nside)] = hp.UNSEEN
    hp.write_map(path, values, nest=kind == "NESTED", dtype=np.float32)
    race(
        f"read and check a {kind} map",
        f"nside {nside}",
        lambda: isw.read_map(path).values,
        {"healpy": lambda: hp.read_map(path)},
        check=lambda ours, theirs: np.array_equal(np.nan_to_num(ours, nan=hp.UNSEEN), theirs),
    )


@pytest.mark.parametrize("nside", NSIDES)
def test_finer_mask(race, nside):
    values, mask = noise(nside // 4), galactic_mask(nside).astype(np.uint8)
    race(
        "check a mask and bring it to its map",
        f"nside {nside} to {nside // 4}",
        lambda: observe_field(values, mask).values,
        {"healpy": lambda: np.where(hp.ud_grade(mask.astype(np.float32), nside // 4) >= 0.9, values, 0)},
        check=np.array_equal,
        target=2,
    )


@pytest.mark.parametrize(
    ("suffix", "rows"),
    [(".fits", 1_000_000), (".csv", 200_000), pytest.param(".fits", 10_000_000, marks=pytest.mark.full)],
)
def test_read_catalogue(race, threads, tmp_path, suffix, rows):
    rng = np.random.default_rng(rows)
    path = tmp_path / f"galaxies{suffix}"
    ra, dec = rng.uniform(0, 360, rows), np.degrees(np.arcsin(rng.uniform(-1, 1, rows)))
    Table({"ra": ra.round(6), "dec": dec.round(6), "z": rng.gamma(4, 0.1, rows).round(4)}).write(path)

    def by_hand(table):
        angles = np.radians(np.column_stack([90 - table["dec"], table["ra"]]))
        vectors = ducc0.healpix.ang2vec(angles, threads) @ hp.Rotator(coord="CG").mat.T
        pixels = ducc0.healpix.Healpix_Base(128, "RING").vec2pix(vectors, threads)
        return np.bincount(pixels, minlength=12 * 128**2), np.histogram(table["z"], 50)

    def through_pyarrow():
        table = pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(use_threads=threads > 1))
        return by_hand({name: table[name].to_numpy() for name in table.column_names})

    options = {"memmap": True} if suffix == ".fits" else {"format": "ascii.fast_csv", "guess": False}
    others = {"astropy and ducc0": lambda: by_hand(Table.read(path, **options))}
    if suffix == ".csv":
        others["pyarrow and ducc0"] = through_pyarrow
    race(
        f"bin a {suffix[1:].upper()} catalogue",
        f"{rows:,} rows",
        lambda: isw.read_catalogue(path, workers=threads),
        others,
        # healpy's Galactic pole differs by 0.01″, which moves a few objects in a million across an edge.
        check=lambda ours, theirs: abs(ours.counts.values - theirs[0]).sum() < 1e-4 * rows,
        target=1 if suffix == ".csv" else 2,
        moved=path.stat().st_size,
    )


def test_pixel_window(race):
    def from_nothing():
        windows._separation_moments.cache_clear()
        windows._summed_window.cache_clear()
        return windows.pixel_window(512, 2048)

    def matches_healpix(ours, _):
        return abs(ours[-1] / 0.44665 - 1) < 2e-3

    race("pixel window", "nside 512, lmax 2048", from_nothing, {}, check=matches_healpix, within=0.05)
