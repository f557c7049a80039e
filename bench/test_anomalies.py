import healpy as hp
import numpy as np
import pytest
from scipy import sparse
from scipy.special import eval_legendre

import isw
from bench import baselines
from isw.harmonics.modes import alm_from_modes

LMAX = 64


def wigner_rows(nside):
    """For each axis of a hemisphere, a_33 about it as a function of the real modes."""
    units = np.array([alm_from_modes(row) for row in np.eye(16)[9:]])
    rows = []
    for theta, phi in np.transpose(hp.pix2ang(nside, np.arange(6 * nside**2 + 2 * nside))):
        turned = list(units.copy())
        hp.rotate_alm(turned, -phi, -theta, 0)
        rows.append([alm[-1] for alm in turned])
    return np.array(rows)


def anomalies_on_healpy(cmb, mask, cl, count):
    """The usual loop over masked maps. It has no filling, realisations, alignments or scans."""
    nside, ell = hp.npix2nside(mask.size), np.arange(LMAX + 1)
    window = np.exp(-ell * (ell + 1) * hp.nside2pixarea(nside) / 24)
    sky_ell = np.arange(2 * LMAX + 1)
    power = cl[sky_ell] * np.exp(-sky_ell * (sky_ell + 1) * hp.nside2pixarea(nside) / 12)
    cosines, weights = np.polynomial.legendre.leggauss(LMAX + 1)
    legendre = (2 * ell + 1) * eval_legendre(ell, 0.75 * cosines[:, None] - 0.25) / (4 * np.pi)
    pairs = legendre @ hp.anafast(1.0 * mask, lmax=LMAX, iter=0)
    smoothing = (2 * ell + 1) * hp.gauss_beam(np.radians(640 / 60), LMAX) ** 2 / (4 * np.pi)
    design = np.c_[np.ones(mask.size), np.transpose(hp.pix2vec(nside, np.arange(mask.size)))] * mask[:, None]
    fit, axes = np.linalg.pinv(design), wigner_rows(8)

    centres = np.transpose(hp.pix2vec(16, np.arange(3072)))
    discs = [hp.query_disc(nside, centre, np.radians(8)) for centre in centres]
    kept = np.array([mask[disc].mean() > 0.1 for disc in discs])
    discs = [disc[mask[disc]] for disc, keep in zip(discs, kept, strict=True) if keep]
    sizes = np.array([disc.size for disc in discs])
    means = sparse.csr_array(
        (np.repeat(1 / sizes, sizes), np.concatenate(discs), np.r_[0, np.cumsum(sizes)]),
        shape=(len(discs), mask.size),
    )

    angles, pixels = np.linspace(0, 1, 2000), np.transpose(hp.pix2vec(32, np.arange(12288)))
    y = 2 * np.tan(angles / 2)
    hats = [
        hp.beam2bl(
            (1 + y**2 / 4) ** 2 * (2 - (y / scale) ** 2) * np.exp(-((y / scale) ** 2) / 2), angles, LMAX
        )
        for scale in np.radians(np.array([200, 250, 300]) / 60)
    ]
    observed = hp.ud_grade(1.0 * mask, 32) > 0.9
    north = observed & (hp.Rotator(coord="GE")(pixels.T)[2] > 0)
    beam = hp.gauss_beam(np.radians(640 / 60), LMAX)
    synthesise, analyse = baselines.transforms(nside, 2 * LMAX)[0], baselines.transforms(nside, LMAX)[1]
    coarse = baselines.transforms(32, LMAX)[0]

    def statistics(sky):
        sky = sky * mask - design @ (fit @ sky)
        alm = analyse(sky)
        spectrum = hp.alm2cl(alm) / window**2
        scaled, octopole = (spectrum * ell * (ell + 1))[2:28], isw.modes_from_alm(alm, LMAX)[9:16]
        low = (
            0.75 * weights @ (legendre @ spectrum / pairs) ** 2,
            scaled[::2].sum() / scaled[1::2].sum(),
            smoothing @ spectrum,
            -2 * np.max(abs(axes @ octopole) ** 2) / (octopole @ octopole),
            coarse(hp.almxfl(alm, beam))[north].var(),
            min(each.min() / each.std() for each in (coarse(hp.almxfl(alm, hat))[observed] for hat in hats)),
        )
        filtered = coarse(hp.almxfl(alm, np.r_[0, 0, 1 / power[2 : LMAX + 1]]))
        return np.r_[low, filtered * coarse(alm) @ pixels, means @ sky**2 - (means @ sky) ** 2]

    np.random.seed(0)
    table = np.array([statistics(cmb)] + [statistics(synthesise(hp.synalm(power))) for _ in range(count)])
    modulations = table[:, 6:9] - table[1:, 6:9].mean(axis=0)
    local = table[:, 9:] / table[1:, 9:].mean(axis=0) - 1
    dipoles = local @ np.linalg.pinv(np.c_[np.ones(len(discs)), centres[kept]])[1:].T
    table = np.c_[table[:, :6], -np.linalg.norm([modulations, dipoles], axis=2).T]
    return table[0], np.mean(table <= table[0], axis=0)


def agree(ours, theirs):
    """The cut-sky S_1/2 is the one estimator that the two share."""
    found, (values, pvalues) = ours.treatments["map"], theirs
    assert found.observed["cut_correlation"] == pytest.approx(values[0], rel=0.01)
    assert found.pvalues["cut_correlation"] == pytest.approx(pvalues[0], abs=0.08)


@pytest.mark.parametrize(
    ("nside", "count"),
    [
        (64, 1000),
        pytest.param(128, 1000, marks=pytest.mark.full),
        pytest.param(64, 5000, marks=pytest.mark.full),
    ],
)
def test_large_angle_anomalies(race, nside, count):
    cmb, mask, cl = isw.simulate("2mass", nside, rng=1).cmb, isw.galactic_mask(nside), isw.cmb_spectrum()
    race(
        "large-angle anomalies",
        f"{count} isotropic skies at nside {nside}",
        lambda: isw.large_angle_anomalies(cmb, mask, simulations=count, rng=1, workers=1),
        {"healpy and ducc0 loop": lambda: anomalies_on_healpy(cmb, mask, cl, count)},
        check=agree,
        target=4,
        scale=count * nside**2,
    )


@pytest.mark.full
def test_the_whole_table(race, threads):
    cmb, mask = isw.simulate("2mass", 128, rng=1).cmb, isw.galactic_mask(128)
    race(
        "large-angle anomalies",
        "the whole table, 10,000 skies",
        lambda: isw.large_angle_anomalies(cmb, mask, simulations=10_000, rng=1, workers=threads),
        {},
        check=lambda found, _: len(found.treatments["map"].null["cold_spot"]) == 10_000,
        within=20 / threads,
    )
