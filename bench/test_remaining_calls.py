"""The public calls and commands that no other file times, beside a plain other way where there is one."""

import healpy as hp
import numpy as np
import pytest
from scipy.linalg import cho_factor, cho_solve
from scipy.stats import chi2

import isw
from bench import baselines
from bench.commands import Command


@pytest.fixture(scope="module")
def sky():
    return isw.simulate("euclid", 32, rng=1)


@pytest.fixture(scope="module")
def posterior(sky):
    return isw.multipole_posterior(sky.cmb, sky.cmb_mask)


def wiener_on_pixels(cmb, mask, cl):
    """The dense solution, with a broad prior on the monopole and dipole."""
    nside = hp.npix2nside(mask.size)
    covariance = baselines.pixel_covariance(np.r_[1e7, 1e7, cl[2:]], nside, np.ones_like(mask))
    factor = cho_factor(covariance[np.ix_(mask, mask)] + np.eye(mask.sum()))
    return np.where(mask, cmb, covariance[:, mask] @ cho_solve(factor, cmb[mask]))


def test_wiener_filter(race):
    cmb, mask = isw.SkyMap(isw.simulate("euclid", 16, rng=1).cmb, pixel_window=False), isw.galactic_mask(16)
    cl = isw.cmb_spectrum(lmax=64)
    race(
        "Wiener filter",
        "nside 16",
        lambda: isw.wiener_filter(cmb, mask, cl, workers=1),
        {"dense NumPy": lambda: wiener_on_pixels(cmb.values, mask, cl)},
        check=lambda ours, theirs: np.corrcoef(ours[~mask], theirs[~mask])[0, 1] > 0.95,
        target=2,
    )


@pytest.mark.parametrize("nside", [32, pytest.param(1024, marks=pytest.mark.full)])
def test_multipole_posterior(race, threads, nside):
    cmb, mask = hp.ud_grade(isw.simulate("2mass", 128, rng=1).cmb, nside), isw.galactic_mask(nside)
    truth = isw.modes_from_alm(hp.map2alm(cmb, 3, iter=0), 3)[4:]
    race(
        "multipole posterior",
        f"nside {nside}",
        lambda: isw.multipole_posterior(cmb, mask, workers=threads),
        {},
        check=lambda found, _: (abs(found.mean - truth) < 4 * np.sqrt(np.diag(found.covariance))).all(),
    )


def test_multipole_anomalies(race, threads, posterior):
    race(
        "multipole anomalies",
        "500,000 samples",
        lambda: isw.multipole_anomalies(posterior, rng=1, workers=threads),
        {},
        check=lambda found, _: 0 < found.treatments["map"].statistics["axes"].pvalue < 1,
    )


@pytest.mark.parametrize("name", ["angular_momentum_axis", "octopole_planarity"])
def test_octopole_statistics(race, threads, name):
    skies = np.random.default_rng(1).standard_normal((100_000, 7))
    skies[0] = np.eye(7)[-1]
    race(
        name.replace("_", " "),
        "100,000 octopoles",
        lambda: getattr(isw, name)(skies, workers=threads),
        {},
        # A sectoral sky is wholly planar, about the pole.
        check=lambda found, _: abs(found[0].flat[-1]) == pytest.approx(1),
    )


def test_low_power(race):
    expected = pytest.approx(chi2.cdf(5 * 123 / 1150, 5))
    race(
        "low power",
        "",
        lambda: isw.low_power(123, theory=1150),
        {},
        check=lambda found, _: found.frequentist == expected,
    )


def test_subtract_isw(race, sky, posterior):
    field = isw.reconstruct_isw(sky.galaxies, sky.spectra, galaxies_mask=sky.galaxies_mask, lmax=16, rng=1)
    race(
        "subtract the ISW field",
        "l = 2, 3",
        lambda: isw.subtract_isw(posterior, field),
        {},
        check=lambda found, _: np.allclose(found.mean, posterior.mean - field.modes[4:16], atol=3),
    )


def test_forecast(race):
    race(
        "forecast",
        "euclid",
        lambda: isw.forecast("euclid", sky_fraction=1),
        {},
        check=lambda found, _: found.signal_to_noise == pytest.approx(6.64, rel=0.01),
    )


def test_write_map(race, tmp_path):
    values = np.random.default_rng(1).standard_normal(12 * 512**2, np.float32)
    ours, theirs = tmp_path / "ours.fits", tmp_path / "theirs.fits"
    race(
        "write a map",
        "nside 512",
        lambda: isw.write_map(ours, values),
        {"healpy": lambda: hp.write_map(theirs, values, dtype=np.float32, overwrite=True)},
        check=lambda *_: np.array_equal(hp.read_map(ours), hp.read_map(theirs)),
    )


def test_extinction_mask(race):
    reddening = np.random.default_rng(1).exponential(0.1, 12 * 512**2)
    race(
        "extinction mask",
        "nside 512",
        lambda: isw.extinction_mask(reddening),
        {},
        check=lambda found, _: np.array_equal(found.values, 0.367 * reddening < 0.05),
    )


@pytest.mark.parametrize("job", ["save and load", "write a report with plots"])
def test_results(race, sky, tmp_path, job):
    result = isw.detect(sky.cmb, sky.galaxies, sky.spectra, cmb_mask=sky.cmb_mask, simulations=100, rng=1)

    def saved():
        result.save(tmp_path / "result.json")
        return isw.load_result(tmp_path / "result.json") == result

    def reported():
        isw.write_report(result, tmp_path / "report.html")
        return "<img" in (tmp_path / "report.html").read_text("utf-8")

    race(job, "a detection", saved if "save" in job else reported, {}, check=lambda done, _: done)


def test_inpaint_command(race, threads, tmp_path):
    sky = isw.simulate("euclid", 128, rng=1)
    isw.write_map(tmp_path / "cmb.fits", np.where(sky.cmb_mask, sky.cmb, np.nan))
    race(
        "isw inpaint",
        "nside 128, lmax 256",
        Command("inpaint", "--map", "cmb.fits", "--output", "filled.fits", folder=tmp_path),
        {},
        check=lambda *_: np.allclose(
            hp.read_map(tmp_path / "filled.fits"), isw.inpaint(sky.cmb, sky.cmb_mask)
        ),
    )


def test_campaign_command(race, threads):
    race(
        "isw campaign",
        "40 skies, nside 16",
        Command("campaign", "--survey=euclid", "--nside=16", "--skies=40", "--seed=1"),
        {},
        check=lambda printed, _: "Campaign of 40" in printed,
    )
