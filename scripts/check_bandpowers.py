"""Coverage of fits to `isw.bandpowers`, and their agreement with `isw.detect`, on masked mock skies.

The skies come from healpy. Half are clean, and the rest carry one of three contaminants.
"""

import sys

import healpy as hp
import numpy as np

import isw

NSIDE, FINE = 16, 32
SKIES = int(sys.argv[1]) if len(sys.argv) > 1 else 240
Z = np.linspace(0.02, 2.5, 60)
NZ, BIAS, PER_PIXEL = (Z, Z**2 * np.exp(-((Z / 0.64) ** 1.5))), 1.5, 20_000
KINDS = 3 * ["clean"] + ["3 times the power below ℓ = 12", "steep excess", "dust"]


def contaminant(kind, gg, dust):
    ell = np.arange(len(gg)).clip(2)
    if kind in ("clean", "dust"):
        return -0.03 * dust * (kind == "dust")
    return hp.synfast(gg * (300 / ell**3 if kind == "steep excess" else 2 * (ell < 12)), NSIDE)


def main():
    spectra = isw.theory_spectra(NZ, bias=BIAS, lmax=4 * FINE)
    cl = [each[: 4 * FINE] for each in (spectra.tt, spectra.gg, spectra.gt)]
    x, _, z = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
    cmb_mask = isw.galactic_mask(NSIDE, sky_fraction=0.75)
    mask = isw.galactic_mask(NSIDE, sky_fraction=0.6) & (abs(0.5 * z + 0.87 * x) > 0.15)
    dust = np.exp(-4 * (abs(z) - 0.3)) * (1 + 0.5 * x)

    rows = {kind: [] for kind in KINDS}
    for seed in range(SKIES):
        np.random.seed(seed)
        kind = KINDS[seed % len(KINDS)]
        fine = (hp.alm2map(alm, 2 * FINE) for alm in hp.synalm(cl, new=True))
        cmb, overdensity = (hp.ud_grade(each, NSIDE) for each in fine)
        counts = np.random.poisson(PER_PIXEL * (1 + overdensity + contaminant(kind, cl[1], dust)))
        galaxies = isw.Tracer(counts, mask, nz=NZ)
        bandpowers = isw.bandpowers(cmb, galaxies, cmb_mask=cmb_mask)
        exact = isw.detect(cmb, galaxies, cmb_mask=cmb_mask, simulations=0).exact
        amplitude, dark_energy = (isw.fit(bandpowers, [name], rng=seed) for name in ("A", "w0"))
        (low, high), (least, most) = amplitude.interval["A"], dark_energy.interval["w0"]
        shift = (amplitude.mean["A"] - exact.value) / exact.error
        rows[kind].append([amplitude.mean["A"], low < 1 < high, least < -1 < most, shift, abs(shift)])

    print("| Galaxies | Skies | Mean A | Coverage of A | Coverage of w0 | A − λ, in errors | Its mean size |")
    print("|---|---|---|---|---|---|---|")
    rows["all"] = [row for kind in rows for row in rows[kind]]
    for kind, own in rows.items():
        print(
            "| {} | {} | {:.2f} | {:.0%} | {:.0%} | {:+.2f} | {:.2f} |".format(
                kind, len(own), *np.mean(own, 0)
            )
        )


if __name__ == "__main__":
    main()
