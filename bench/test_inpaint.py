"""Inpainting and the masked operator against loops over ducc0's transforms. Set-up is timed too."""

import healpy as hp
import numpy as np
import pytest

import isw
from bench import baselines
from isw.harmonics.masked.operator import MaskedOperator
from isw.harmonics.modes import alm_from_modes, gaussian_modes, modes_from_alm
from isw.harmonics.transforms import synthesise

AGREEMENT = {"float32": 2e-3, "float64": 1e-8}


def full(*case):
    return pytest.param(*case, marks=pytest.mark.full)


def footprint(shape, nside):
    if shape == "tiny":
        return hp.pix2vec(nside, np.arange(12 * nside**2))[1] > np.cos(np.radians(15))
    holes = np.random.default_rng(0).random(12 * nside**2) < (0.2 if shape == "ragged" else 0.002)
    return isw.galactic_mask(nside) & ~holes


def cmb(nside, lmax, count, dtype):
    cl, rng = isw.cmb_spectrum("planck18", min(2 * lmax, 3 * nside)), np.random.default_rng(1)
    return np.array([synthesise(gaussian_modes(cl, rng).astype(dtype), nside) for _ in range(count)])


@pytest.mark.parametrize(
    ("count", "nside", "lmax", "dtype", "shape", "target"),
    [
        (1, 512, 200, "float64", "galactic", 8),
        (48, 128, 200, "float32", "galactic", 5),
        (1, 256, 512, "float32", "galactic", 2),
        (17, 32, 64, "float64", "galactic", 2),
        full(1, 256, 512, "float64", "galactic", 2),
        full(1, 16, 32, "float64", "galactic", 1),
        full(1, 64, 128, "float64", "galactic", 2),
        full(3, 64, 101, "float64", "ragged", 2),
        full(3, 128, 77, "float32", "tiny", 2),
        full(500, 16, 32, "float32", "galactic", 2),
        full(1, 512, 1024, "float64", "galactic", 2),
        full(1, 2048, 200, "float32", "galactic", 8),
    ],
)
def test_inpaint(race, threads, count, nside, lmax, dtype, shape, target):
    maps, mask = cmb(nside, lmax, count, dtype), footprint(shape, nside)
    baselines.transforms(nside, lmax, threads)  # its trial is not timed
    race(
        "inpaint",
        f"{count} × nside {nside}, lmax {lmax}, {dtype}, {shape}",
        lambda: isw.inpaint(maps, mask, lmax=lmax, dtype=dtype, workers=threads),
        {"ducc0 loop": lambda: baselines.inpaint(maps, mask, lmax, threads=threads)},
        check=AGREEMENT[dtype],
        target=target,
    )


def product_flops(lmax):
    """What one product needs, with no padding: Legendre sums on half of the rings, and 5 n log2 n an FFT."""
    size = lmax + 1
    legendre = 2 * 12 * (size**2 / 4) * (size / 2) * 2 / np.pi
    lengths = np.append(4 * size * np.sin((np.arange(size) + 0.5) * np.pi / (2 * size)), [size] * 2 * size)
    return legendre + 2 * 5 * lengths @ np.log2(lengths)


@pytest.mark.parametrize(
    ("count", "lmax", "dtype"),
    [
        (64, 200, "float32"),
        (1, 300, "float64"),
        full(500, 32, "float32"),
        full(17, 64, "float64"),
        full(1, 900, "float64"),
    ],
)
def test_masked_operator(race, threads, count, lmax, dtype):
    """The tables are built beforehand, as in a solver. ducc0 gets the coarsest map that carries lmax."""
    nside = lmax // 2
    mask = footprint("galactic", nside)
    modes = np.random.default_rng(2).standard_normal((count, (lmax + 1) ** 2)).astype(dtype)
    operator, alm = MaskedOperator.of_mask(mask, lmax), alm_from_modes(modes)
    operator.plan(dtype)
    (to_map, to_alm), keep = baselines.transforms(nside, lmax, threads), mask.astype(dtype)

    def on_ducc():
        parts = baselines.batches(alm, mask.size, threads)
        return [to_alm(np.multiply(maps := to_map(part), keep, out=maps)) for part in parts]

    def agree(ours, theirs):
        return np.abs(ours - modes_from_alm(np.concatenate(theirs), lmax)).max() < AGREEMENT[dtype]

    race(
        "masked operator",
        f"{count} × lmax {lmax}, {dtype}",
        lambda: operator.apply(modes, workers=threads),
        {"ducc0 loop": on_ducc},
        check=agree,
        target=2,
        flops=count * product_flops(lmax),
        dtype=dtype,
    )
