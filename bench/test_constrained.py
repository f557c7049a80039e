import healpy as hp
import numpy as np
import pytest

import isw
from bench import baselines
from isw._base.streams import stream
from isw.filling.constrained import Gaps, prepare_gaps
from isw.harmonics.modes import alm_from_modes, lmax_of
from isw.harmonics.solvers import conjugate_gradients

SIZES = [
    (32, 100),
    (128, 10),
    pytest.param(128, 100, marks=pytest.mark.full),
    pytest.param(256, 4, marks=pytest.mark.full),
]


def realisations_on_ducc0(cmb, mask, cl, count, threads):
    """The same draws, preconditioner, tolerance and precision, with G as two ducc0 transforms."""
    nside = hp.npix2nside(mask.size)
    lmax = 2 * nside
    gaps = Gaps.of(*prepare_gaps(cmb, mask, cl, check=False), lmax, 0.0, 0.1, False, threads)
    solver, keep = gaps.solver, mask.astype(gaps.deviation.dtype)
    synthesise, analyse = baselines.transforms(nside, lmax, threads)
    simulate, _ = baselines.transforms(nside, lmax_of(gaps.deviation), threads)

    def masked_modes(sky):
        sky *= keep
        return isw.modes_from_alm(analyse(sky), lmax)

    def apply(stack):
        return masked_modes(synthesise(alm_from_modes(stack))) + solver.prior * stack

    filled = []
    for start in range(0, count, 4):
        generators = [stream(1, 0, index) for index in range(start, min(start + 4, count))]
        draws = [rng.standard_normal(gaps.deviation.size, np.float32) * gaps.deviation for rng in generators]
        skies = simulate(alm_from_modes(np.array(draws)))
        data = (gaps.data[0] - masked_modes(skies.copy())).astype(keep.dtype)
        modes = conjugate_gradients(apply, data, solver.precondition, tolerance=solver.tolerance)
        modes[:, :4] += gaps.fitted
        filled.append(np.where(mask, cmb, skies + synthesise(alm_from_modes(modes))))
    return np.concatenate(filled)


@pytest.mark.parametrize(("nside", "count"), SIZES)
def test_constrained_realisations(race, threads, nside, count):
    cmb, mask, cl = isw.simulate("2mass", nside, rng=1).cmb, isw.galactic_mask(nside), isw.cmb_spectrum()
    race(
        "constrained realisations",
        f"{count} at nside {nside}, lmax {2 * nside}",
        lambda: isw.constrained_realisations(cmb, mask, cl, count=count, rng=1, workers=threads),
        {"ducc0": lambda: realisations_on_ducc0(cmb, mask, cl, count, threads)},
        check=5e-3,
        target=3 if count == 100 and nside == 128 else 2,
        scale=count * nside**2,
    )
