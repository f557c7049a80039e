"""The kernels of the low multipoles, and the whole command on a real map."""

import emcee
import numpy as np
import pytest

import isw
from bench import baselines
from bench.commands import Command
from isw.stats.chains import diagnose

full = pytest.mark.full


def case(*values):
    return pytest.param(*values, marks=full)


@pytest.mark.parametrize(
    ("nside", "lmax", "cut"),
    [
        (16, 64, "galactic"),
        (16, 400, "galactic"),
        case(8, 32, "galactic"),
        case(32, 128, "half"),
        case(128, 64, "cap"),
    ],
)
def test_pixel_covariance(race, threads, nside, lmax, cut):
    cl, index = isw.cmb_spectrum(lmax=lmax), np.arange(12 * nside**2)
    galactic = isw.galactic_mask(nside)
    mask = {"galactic": galactic, "half": galactic & (index < index.size // 2), "cap": index < 3000}[cut]
    # The exact baseline takes seconds, so it judges a sample of the pixels and the tabulated one is timed.
    some = np.flatnonzero(mask)[::7]
    exact = baselines.pixel_covariance(cl, nside, np.isin(index, some), exact=True)

    def check(ours, table):
        assert np.abs(ours[::7, ::7] - exact).max() < 1e-11 * exact.max()
        assert np.abs(ours[::7] - table[::7]).max() < 1e-5 * exact.max()

    race(
        "pixel covariance",
        f"{mask.sum():,} pixels at nside {nside}, lmax {lmax}",
        lambda: isw.pixel_covariance(cl, nside, mask, workers=threads),
        {"NumPy, from a table": lambda: baselines.pixel_covariance(cl, nside, mask)},
        check=check,
        target=4,
        moved=8 * mask.sum() ** 2,
    )


@pytest.mark.parametrize(
    ("ell", "count"), [(3, 30_000), case(2, 50_000), case(3, 100), case(10, 2000), case(50, 40)]
)
def test_multipole_vectors(race, threads, ell, count):
    modes = np.random.default_rng(0).standard_normal((count, 2 * ell + 1))
    race(
        "multipole vectors",
        f"{count:,} skies, l = {ell}",
        lambda: isw.multipole_vectors(modes, workers=threads),
        {"NumPy eigenvalues": lambda: baselines.multipole_vectors(modes)},
        check=lambda ours, theirs: np.abs(ours @ theirs.mT).max(axis=1).min() > 1 - 1e-12,
        target=15,
        moved=modes.nbytes + count * 24 * ell,
    )


def test_alignments(race, threads):
    modes = np.random.default_rng(0).standard_normal((500_000, 12))
    race(
        "alignments",
        "500,000 skies",
        lambda: isw.alignments(modes, workers=threads),
        {},
        check=lambda ours, _: abs(ours.features.mean() - 35 * np.pi / 72) < 0.002,
        moved=2 * modes.nbytes,
    )


@pytest.fixture(scope="module")
def posterior():
    return isw.multipole_posterior(isw.simulate("2mass", 16, rng=0).cmb, isw.galactic_mask(16))


def effective_size(chains):
    """The mean over the modes, for states of shape (chains, length, modes)."""
    return np.mean([diagnose(chains[..., mode])[1] for mode in range(chains.shape[-1])])


def matches(posterior, chains):
    error = np.sqrt(np.diag(posterior.covariance))
    assert np.abs((chains.mean(axis=(0, 1)) - posterior.mean) / error).max() < 0.2
    assert abs(np.mean(chains.std(axis=(0, 1)) / error) - 1) < 0.02


def beats(posterior, walkers):
    def check(chain, states):
        ours, theirs = (
            chain.samples.reshape(-1, chain.length, 12),
            states.reshape(-1, walkers, 12).swapaxes(0, 1),
        )
        matches(posterior, ours)
        matches(posterior, theirs)
        assert effective_size(ours) >= effective_size(theirs)

    return check


@pytest.mark.parametrize("steps", [2**20, case(2**17)])
def test_metropolis(race, threads, posterior, steps):
    """Our time includes burn-in and tuning. The baseline starts on the target, with the best width."""
    mean, covariance = posterior.mean, posterior.covariance
    race(
        "Metropolis",
        f"{steps:,} steps, 12 modes",
        lambda: posterior.metropolis(steps, rng=1, workers=threads),
        {
            "NumPy, 1,024 chains": lambda: baselines.metropolis(
                mean, covariance, steps, np.random.default_rng(1)
            )
        },
        check=beats(posterior, 1024),
        target=3,
        moved=steps * mean.nbytes,
    )


def test_metropolis_against_emcee(race, posterior):
    steps, walkers, precision = 2**18, 256, np.linalg.inv(posterior.covariance)

    def log_density(states):
        offsets = states - posterior.mean
        return -0.5 * np.einsum("ij,ij->i", offsets @ precision, offsets)

    def ensemble():
        sampler = emcee.EnsembleSampler(walkers, 12, log_density, vectorize=True)
        start = emcee.State(
            posterior.sample(walkers, rng=2), random_state=np.random.RandomState(3).get_state()
        )
        sampler.run_mcmc(start, steps // walkers)
        return sampler.get_chain()

    race(
        "Metropolis, against emcee",
        f"{steps:,} steps, 12 modes",
        lambda: posterior.metropolis(steps, rng=1, workers=1),
        {"emcee, vectorised": ensemble},
        check=beats(posterior, walkers),
        target=3,
    )


def test_command(race, threads, data, tmp_path):
    maps = (
        "--cmb",
        data / "cmb/wmap9_W_128.fits",
        "--cmb-fwhm",
        60,
        "--cmb-mask",
        data / "masks/planck_common_128.fits",
    )
    dust = "--template", data / "foregrounds/dust_545ghz_128.fits"
    race(
        "isw multipoles",
        "WMAP W, nside 128, 500,000 samples",
        Command("multipoles", *maps, *dust, "--seed", 1, "--json", "result.json", folder=tmp_path),
        {},
        check=lambda printed, _: "ALIGN2" in printed,
        within=5,
    )
