"""Bias and errors of `isw.power_spectrum` on Gaussian skies, for masks that are alike and unlike."""

import healpy as hp
import numpy as np

import isw

NSIDE, SKIES = 16, 1000


def main():
    spectra = isw.simulate("euclid", NSIDE, rng=1).spectra
    x, _, z = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
    wide = isw.galactic_mask(NSIDE)
    masks = {
        "69% × the same": (wide, wide),
        "69% × 10% patch": (wide, z > 0.8),
        "full sky × 5% patch": (z > -2, z > 0.9),
        "15% patch × the same": (z > 0.7, z > 0.7),
        "two halves that share a quarter": (z > 0, x > 0),
    }
    np.random.seed(1)
    cl = [each[: 3 * NSIDE] for each in (spectra.tt, spectra.gg, spectra.gt)]
    alms = [hp.synalm(cl, new=True) for _ in range(SKIES)]
    maps = np.array([[hp.alm2map(alm, NSIDE) for alm in sky] for sky in alms]).swapaxes(0, 1)
    cmb, galaxies = (isw.SkyMap(each, pixel_window=False, check=False) for each in maps)

    print("| Masks | Bins | Errors over the scatter | Window's mean over the bin's mean |\n|---|---|---|---|")
    for name, (first, second) in masks.items():
        for bins in None, 10:
            results = isw.power_spectrum(
                cmb, galaxies, mask=first, second_mask=second, bins=bins, check=False
            )
            scatter = np.std([result.values for result in results], axis=0)
            errors = np.mean([result.errors for result in results], axis=0) / scatter
            one = results[0]
            means = one.binned(cl[2]) / [
                cl[2][a : b + 1].mean() for a, b in zip(one.lower, one.upper, strict=True)
            ]
            ranges = [f"{each.min():.2f} to {each.max():.2f}" for each in (errors, means)]
            print(f"| {name} | {bins or 'default'} | {' | '.join(ranges)} |")


if __name__ == "__main__":
    main()
