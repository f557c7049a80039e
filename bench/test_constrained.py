import math
from dataclasses import replace
from functools import partial
from unittest import mock

import healpy as hp
import numpy as np
import pytest

import isw
from bench import baselines
from isw._base.streams import stream
from isw.filling import wiener
from isw.filling.constrained import Gaps, prepare_gaps
from isw.harmonics.modes import alm_from_modes, gaussian_modes, lmax_of, multiplicity
from isw.harmonics.solvers import conjugate_gradients
from isw.harmonics.transforms import synthesise
from isw.harmonics.windows import gaussian_beam, pixel_window

full = partial(pytest.param, marks=pytest.mark.full)


def realisations_on_ducc0(cmb, mask, cl, count, threads):
    """The same draws, preconditioner, tolerance and precision, with G as two ducc0 transforms."""
    nside = hp.npix2nside(mask.size)
    lmax = 2 * nside
    gaps = Gaps.of(*prepare_gaps(cmb, mask, cl, check=False), lmax, np.array(0.0), 0.1, threads)
    solver, keep = gaps.solver, mask.astype(gaps.deviation.dtype)
    to_map, analyse = baselines.transforms(nside, lmax, threads)
    simulate, _ = baselines.transforms(nside, lmax_of(gaps.deviation), threads)
    precondition = partial(solver.precondition, workers=threads)

    def masked_modes(sky):
        sky *= keep
        return isw.modes_from_alm(analyse(sky), lmax)

    def apply(stack):
        return masked_modes(to_map(alm_from_modes(stack))) + solver.prior * stack

    filled = []
    for start in range(0, count, 4):
        generators = [stream(1, 0, index) for index in range(start, min(start + 4, count))]
        draws = [rng.standard_normal(gaps.deviation.size, np.float32) * gaps.deviation for rng in generators]
        skies = simulate(alm_from_modes(np.array(draws)))
        data = (gaps.data[0] - masked_modes(skies.copy())).astype(keep.dtype)
        modes = conjugate_gradients(apply, data, precondition, tolerance=solver.tolerance, on_error=True)
        modes[:, :4] += gaps.fit
        filled.append(np.where(mask, cmb, skies + to_map(alm_from_modes(modes))))
    return np.concatenate(filled)


@pytest.mark.parametrize(("nside", "count"), [(32, 100), (128, 10), full(128, 100), full(256, 4)])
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


def with_the_released_solver(call):
    """Release 9b62124's preconditioner and stopping rule, on today's kernels: no levels, and a residual."""
    make = wiener.WienerSolver.of

    def released(operator, power, white, error, workers):
        solver = make(operator, power, white, error, workers)
        signal, _ = wiener.signal_and_prior(power[: operator.lmax + 1], white)
        condition = 1 + signal[math.isqrt(len(solver.dense)) :].max(initial=0)
        return replace(solver, tolerance=error / math.sqrt(condition * signal @ multiplicity(operator.lmax)))

    def on_residual(*arguments, on_error, **options):
        return conjugate_gradients(*arguments, **options)

    with (
        mock.patch.multiple(wiener, LEVEL_ITERATIONS=math.inf, conjugate_gradients=on_residual),
        mock.patch.object(wiener.WienerSolver, "of", released),
    ):
        return call()


def planck_like(data, nside):
    """A sky under a beam of two pixels, the Planck common mask and the spectrum."""
    fwhm, cl = 2 * hp.nside2resol(nside, arcmin=True), isw.cmb_spectrum(lmax=4 * nside)
    power = cl * (gaussian_beam(fwhm, 4 * nside) * pixel_window(nside, 4 * nside)) ** 2
    sky = synthesise(gaussian_modes(power, np.random.default_rng(1)), nside)
    mask = hp.ud_grade(hp.read_map(data / "masks/planck_common_128.fits", dtype=float), nside) >= 0.9
    return isw.SkyMap(sky, fwhm_arcmin=fwhm, unit="µK"), mask, cl


@pytest.mark.parametrize(
    ("nside", "count", "target"),
    [(32, 1, 1), (128, 1, 2), (256, 1, 4), full(128, 10, 2), full(256, None, 4), full(512, 1, 10)],
)
def test_under_the_common_mask(race, threads, data, nside, count, target):
    fill = partial(isw.constrained_realisations, count=count, rng=1) if count else isw.wiener_filter
    call = partial(fill, *planck_like(data, nside), workers=threads)
    race(
        "constrained realisations, common mask" if count else "Wiener filter, common mask",
        f"{count or 1} at nside {nside}, lmax {2 * nside}",
        call,
        {"the released solver": lambda: with_the_released_solver(call)},
        check=1e-2,
        target=target,
        scale=(count or 1) * nside**2,
    )


@pytest.mark.full
@pytest.mark.parametrize("threads", [2])
def test_one_realisation_at_nside_1024(race, threads, data):
    sky, mask, cl = planck_like(data, 1024)
    record = race(
        "constrained realisations, common mask",
        "1 at nside 1024, lmax 2048",
        lambda: isw.constrained_realisations(sky, mask, cl, rng=1, workers=threads)[0],
        {},
        check=lambda filled, _: abs(filled[~mask].std() / filled[mask].std() - 1) < 0.1,
        within=120,
        scale=1024**2,
    )
    assert (record.ours.memory or 0) < 4e9
