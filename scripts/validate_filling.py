"""The tables of docs/validation/filling.md: python scripts/validate_filling.py DATA_FOLDER"""

import sys
from pathlib import Path
from unittest import mock

import healpy as hp
import numpy as np

import isw
from isw.filling.wiener import WienerSolver
from isw.harmonics.gaussian import gaussian_skies
from isw.harmonics.modes import cross_power
from isw.harmonics.transforms import analyse, synthesise
from isw.harmonics.windows import gaussian_beam, pixel_window


def seen_power(nside, fwhm=0.0):
    lmax = 4 * nside
    return isw.cmb_spectrum(lmax=lmax) * (gaussian_beam(fwhm, lmax) * pixel_window(nside, lmax)) ** 2


def skies(count, nside, fwhm=0.0):
    return synthesise(gaussian_skies(seen_power(nside, fwhm), slice(0, count), 1, dtype=float), nside)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare_methods():
    truth, mask, cl = skies(500, 16), isw.galactic_mask(16), isw.cmb_spectrum(lmax=64)

    def power(maps, ells):
        ours, true = (cross_power(*2 * [analyse(each, 30)]).mean(0)[ells] for each in (maps, truth))
        return ", ".join(f"{ratio:.2f}" for ratio in ours / true)

    for name, filled in {
        "zeros": truth * mask,
        "sparse inpainting": isw.inpaint(truth, mask),
        "Wiener filter": isw.wiener_filter(truth, mask, cl),
        "one constrained realisation": isw.constrained_realisations(truth, mask, cl, rng=2)[:, 0],
    }.items():
        error, share = rms((filled - truth)[:, ~mask]), (rms(filled[:, ~mask]) / rms(truth[:, ~mask])) ** 2
        row(
            name,
            f"{error:.1f} µK",
            f"{share:.2f}",
            power(filled - truth, [2, 3, 10]),
            power(filled, [2, 10, 30]),
        )


def compare_with_dense():
    truth, mask, cl = skies(30, 16), isw.galactic_mask(16), isw.cmb_spectrum(lmax=64)
    vectors = np.transpose(hp.pix2vec(16, np.arange(mask.size)))
    covariance = isw.pixel_covariance(seen_power(16), 16) + 1e8 * (1 + vectors @ vectors.T)
    across = covariance[np.ix_(~mask, mask)]
    gain = np.linalg.solve(covariance[np.ix_(mask, mask)] + np.eye(mask.sum()), across.T)
    variance = (covariance[np.ix_(~mask, ~mask)] - across @ gain).diagonal().mean()
    for lmax in (32, 8):
        mean = isw.wiener_filter(truth, mask, cl, lmax=lmax)[:, ~mask]
        draws = isw.constrained_realisations(truth[0], mask, cl, lmax=lmax, count=1000, rng=2)[:, ~mask]
        distance = rms(mean - truth[:, mask] @ gain) / np.sqrt(variance)
        row(lmax, f"{distance:.2f}", f"{draws.var(0).mean() / variance:.2f}")


def solver_errors(data):
    common = hp.read_map(data / "masks/planck_common_128.fits", dtype=float)
    cases = [("common", nside, 2) for nside in (64, 128, 256)] + [("common", 128, 0), ("common", 128, 10)]
    for name, nside, beam in [*cases, ("common, with holes", 256, 2), ("a cap of 1%", 128, 2)]:
        mask = hp.ud_grade(common, nside) >= 0.9
        if "holes" in name:
            mask &= hp.ud_grade(np.random.default_rng(1).random(3 * nside**2), nside) > 0.02
        if "cap" in name:
            mask = hp.pix2vec(nside, np.arange(mask.size))[0] > 0.98
        fwhm = beam * hp.nside2resol(nside, arcmin=True)
        given = isw.SkyMap(skies(1, nside, fwhm), fwhm_arcmin=fwhm, unit="µK", check=False), mask, "planck18"
        with mock.patch.object(WienerSolver, "apply", autospec=True, side_effect=WienerSolver.apply) as apply:
            usual = isw.wiener_filter(*given)
        error = (usual - isw.wiener_filter(*given, tolerance=1e-4))[0, ~mask]
        row(name, nside, beam, apply.call_count, f"{rms(error):.3f} µK", f"{abs(error).max():.2f} µK")


if __name__ == "__main__":
    compare_methods()
    compare_with_dense()
    solver_errors(Path(sys.argv[1]))
