"""Whole detections. The alternative is their main cost alone: inpainting the null skies with ducc0."""

import json

import numpy as np
import pytest

import isw
from bench import baselines
from bench.commands import Command

REAL_SKY = {
    "--cmb": "cmb/planck_smica_128.fits",
    "--cmb-mask": "masks/planck_common_128.fits",
    "--galaxies": "galaxies/2mpz_64.fits",
    "--galaxies-mask": "masks/extinction_64.fits",
    "--nz": "galaxies/2mpz_nz.txt",
}


def test_demo(race, threads):
    race("isw demo", "", Command("demo"), {}, check=lambda text, _: "effect is detected" in text, within=5)


@pytest.mark.parametrize(
    ("case", "options", "within"), [("default", [], 2.7), ("exact amplitude alone", ["--simulations", 0], 1)]
)
def test_real_sky(race, threads, data, tmp_path, case, options, within):
    files = [word for option, name in REAL_SKY.items() for word in (option, data / name)]
    command = Command(
        "detect", *files, "--cmb-fwhm", 60, "--lmax", 100, *options, "--json", "result.json", folder=tmp_path
    )

    def check(*_):
        return abs(json.loads((tmp_path / "result.json").read_text())["exact"]["z"] - 0.72) < 0.3

    race("isw detect", f"SMICA × 2MPZ, lmax 100, {case}", command, {}, check=check, within=within)


def redshift_bins(count):
    sky = isw.simulate(isw.survey_preset("euclid").split(count), 16, rng=1)
    return sky, [isw.Tracer(*pair) for pair in zip(sky.galaxies, sky.galaxies_mask, strict=True)]


@pytest.mark.parametrize("count", [6, pytest.param(60, marks=pytest.mark.full)])
def test_many_tracers(race, threads, count):
    sky, tracers = redshift_bins(count)
    race(
        "isw.detect",
        f"nside 16, {count} tracers",
        lambda: isw.detect(sky.cmb, tracers, sky.spectra, cmb_mask=sky.cmb_mask, rng=1, workers=threads),
        {},
        check=lambda result, _: abs(result.exact.value - 1) < 3 * result.exact.error,
        within=12 / threads if count == 60 else None,
    )


@pytest.mark.parametrize("count", [4, pytest.param(40, marks=pytest.mark.full)])
def test_many_templates(race, count):
    """Each template is also left in, in turn, to show what it moves."""
    sky = isw.simulate("euclid", 16, rng=1)
    templates = list(np.random.default_rng(count).standard_normal((count, sky.cmb.size)))
    masks = {"cmb_mask": sky.cmb_mask, "galaxies_mask": sky.galaxies_mask}
    race(
        "isw.detect",
        f"nside 16, {count} templates",
        lambda: isw.detect(sky.cmb, sky.galaxies, sky.spectra, **masks, templates=templates, rng=1),
        {},
        check=lambda result, _: len(result.template_shifts) == count,
    )


@pytest.mark.parametrize("count", [3, pytest.param(30, marks=pytest.mark.full)])
def test_the_field_of_many_tracers(race, threads, count):
    sky, tracers = redshift_bins(count)
    race(
        "isw.reconstruct_isw",
        f"nside 16, {count} tracers",
        lambda: isw.reconstruct_isw(tracers, sky.spectra, rng=1, workers=threads),
        {},
        check=lambda field, _: np.corrcoef(field.map, sky.isw)[0, 1] > 0.5,
        within=5.6 / threads if count == 30 else None,
    )


@pytest.mark.parametrize(
    ("nside", "lmax", "simulations"),
    [(16, 31, 200), (64, 77, 40), pytest.param(512, 201, 10, marks=pytest.mark.full)],
)
def test_detect(race, threads, nside, lmax, simulations):
    sky = isw.simulate("euclid", nside, rng=1)
    masks = {"cmb_mask": sky.cmb_mask, "galaxies_mask": sky.galaxies_mask}
    # The null skies, those with the signal, and the two maps.
    skies = simulations + min(128, max(simulations, 32)) + 2
    stack = np.broadcast_to(sky.cmb.astype(np.float32), (skies, sky.cmb.size))
    baselines.transforms(nside, lmax, threads)  # its trial is not timed

    def inpainting_alone():
        return baselines.inpaint(stack, sky.cmb_mask, lmax, threads=threads)

    race(
        "isw.detect",
        f"nside {nside}, lmax {lmax}, {simulations} null skies",
        lambda: isw.detect(
            sky.cmb,
            sky.galaxies,
            sky.spectra,
            **masks,
            lmax=lmax,
            simulations=simulations,
            rng=1,
            workers=threads,
        ),
        {"ducc0 loop, inpainting only": inpainting_alone},
        check=lambda result, _: abs(result.exact.value - 1) < 3 * result.exact.error,
    )


@pytest.mark.parametrize(("nside", "lmax"), [(32, 63), pytest.param(256, 151, marks=pytest.mark.full)])
def test_reconstruct_isw(race, threads, nside, lmax):
    sky = isw.simulate("euclid", nside, rng=1)
    race(
        "isw.reconstruct_isw",
        f"nside {nside}, lmax {lmax}, 128 draws",
        lambda: isw.reconstruct_isw(
            sky.galaxies, sky.spectra, galaxies_mask=sky.galaxies_mask, lmax=lmax, rng=1, workers=threads
        ),
        {},
        check=lambda field, _: np.corrcoef(field.map, sky.isw)[0, 1] > 0.5,
    )
