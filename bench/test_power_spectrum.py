import ducc0
import healpy as hp
import numpy as np
import pytest

import isw
from bench import baselines

SIZES = [(32, 4), (128, 10), (256, 20), (512, 20), pytest.param(1024, 30, marks=pytest.mark.full)]


def master_on_ducc0(sky, mask, edges, threads):
    nside, lmax = hp.npix2nside(sky.size), edges[-1] - 1
    masked = hp.alm2cl(baselines.transforms(nside, lmax, threads)[1](sky * mask))
    mask_power = hp.alm2cl(baselines.transforms(nside, 2 * lmax, threads)[1](mask))
    coupling = np.empty((1, lmax + 1, lmax + 1))
    ducc0.misc.experimental.coupling_matrix_rect(mask_power[None], (0,), coupling, nthreads=threads)
    coupling = coupling[0] * (2 * np.arange(lmax + 1) + 1)
    mixing = np.add.reduceat(np.add.reduceat(coupling, edges[:-1], 0), edges[:-1], 1)
    return np.linalg.solve(mixing, np.add.reduceat(masked, edges[:-1]))


def master_on_namaster(nmt, sky, mask, edges, covariance):
    """With no iterations, which is its fastest setting."""
    lmax = edges[-1] - 1
    field = nmt.NmtField(mask, [sky], n_iter=0, n_iter_mask=0, lmax=lmax, lmax_mask=2 * lmax, lite=True)
    workspace = nmt.NmtWorkspace.from_fields(field, field, nmt.NmtBin.from_edges(edges[:-1], edges[1:]))
    coupled = nmt.compute_coupled_cell(field, field)
    if covariance:
        spread = nmt.NmtCovarianceWorkspace.from_fields(field, field, spin0_only=True)
        nmt.gaussian_covariance(spread, 0, 0, 0, 0, *4 * [coupled / np.mean(mask**2)], workspace)
    return workspace.decouple_cell(coupled)[0]


def same_at_high_multipoles(ours, theirs):
    """At low l we solve for each bin in narrower pieces, so only the upper bins are the same estimator."""
    upper = slice(len(ours) * 2 // 3, None)
    np.testing.assert_allclose(ours[upper], theirs[upper], rtol=1e-4)


@pytest.mark.parametrize(("nside", "width"), SIZES)
def test_power_spectrum(race, nside, width):
    """Ours also gives the covariance and the bandpower windows, and checks its input."""
    sky = np.random.default_rng(nside).standard_normal(12 * nside**2)
    mask, edges = isw.galactic_mask(nside).astype(float), np.r_[2 : 3 * nside - width : width, 3 * nside]
    others = {"ducc0": lambda: master_on_ducc0(sky, mask, edges, 1)}
    try:
        import pymaster

        others["NaMaster"] = lambda: master_on_namaster(pymaster, sky, mask, edges, False)
        others["NaMaster with its covariance"] = lambda: master_on_namaster(pymaster, sky, mask, edges, True)
    except ImportError:
        pass
    sampled = isw.SkyMap(sky, pixel_window=False)
    race(
        "mask-corrected spectrum",
        f"nside {nside}, {len(edges) - 1} bins",
        lambda: isw.power_spectrum(sampled, mask=mask, bins=edges, remove_dipole=False, workers=1).values,
        others,
        check=same_at_high_multipoles,
        target=2 if nside >= 128 else None,
        scale=nside,
    )


@pytest.mark.parametrize(("nside", "count"), [(64, 1), pytest.param(64, 5, marks=pytest.mark.full)])
def test_bandpowers(race, nside, count):
    """No other code gives this covariance, so the time stands alone."""
    surveys = isw.survey_preset("euclid").split(count, photo_z=0.05)
    sky = isw.simulate(surveys, nside, rng=1)
    tracers = [
        isw.Tracer(counts, mask, nz=survey.nz)
        for counts, mask, survey in zip(sky.galaxies, sky.galaxies_mask, surveys, strict=True)
    ]
    race(
        "joint bandpowers and covariance",
        f"nside {nside}, lmax 100, tracers: {count}",
        lambda: isw.bandpowers(sky.cmb, tracers, cmb_mask=sky.cmb_mask, cosmology="wmap7", workers=1),
        {},
        check=lambda ours, _: len(ours.spectra) == count * (count + 3) // 2,
    )
