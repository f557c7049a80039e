import numpy as np
import pytest
from pytest import approx
from scipy import signal, stats

import isw
from isw._core.metropolis import Target
from isw.stats.chains import diagnose


def gaussian(amplitudes=(), positive=()):
    """Twelve modes and some amplitudes, strongly correlated and of unequal scales."""
    rng = np.random.default_rng(0)
    size = 12 + len(amplitudes)
    root = rng.standard_normal((size, 2 * size)) + rng.standard_normal(2 * size)
    root *= (np.r_[rng.uniform(1, 9, 12), [1] * len(amplitudes)] / np.linalg.norm(root, axis=1))[:, None]
    names = tuple("xyz"[: len(amplitudes)])
    location = np.r_[10 * rng.standard_normal(12), amplitudes]
    return isw.Posterior(
        location, root @ root.T, ells=(2, 3), cl=isw.cmb_spectrum(), templates=names, positive=positive
    )


def distance(found, expected):
    """The largest Kolmogorov–Smirnov statistic over the columns."""
    return stats.ks_2samp(found, expected, method="asymp").statistic.max()


@pytest.mark.parametrize("amplitudes", [(), (0.5,)])
def test_agrees_with_the_closed_form(vector_path, amplitudes):
    posterior = gaussian(amplitudes)
    chain = posterior.metropolis(20_001, thin=30, rng=1)
    assert (chain.samples.shape, chain.amplitudes.shape) == ((20_001, 12), (20_001, len(amplitudes)))
    white = np.linalg.solve(np.linalg.cholesky(posterior.scale), (chain.parameters - posterior.location).T)
    assert abs(white.mean(axis=1)).max() < 0.035
    assert abs(np.cov(white) - np.eye(len(white))).max() < 0.04
    squares = (white**2).sum(axis=0)[::3]
    assert stats.kstest(squares, "chi2", (len(white),)).pvalue > 0.001
    assert stats.kstest(1.05 * squares, "chi2", (len(white),)).pvalue < 1e-6
    assert chain.converged
    assert 0.2 < chain.acceptance < 0.3


def test_exact_draws():
    posterior = gaussian((0.5,))
    draws = posterior.sample(50_000, rng=2, workers=1)
    white = np.linalg.solve(np.linalg.cholesky(posterior.covariance), (draws - posterior.mean).T)
    assert abs(white.mean(axis=1)).max() < 0.02
    assert abs(np.cov(white) - np.eye(12)).max() < 0.025
    assert (draws == posterior.sample(50_000, rng=2, workers=3)).all()
    assert posterior.sample(5, rng=2) == approx(draws[:5], rel=1e-12)


def test_positive_amplitudes_agree_with_rejection_sampling():
    posterior = gaussian((-0.8, 1.0, 0.3), positive=("x", "z"))
    uncut = np.random.default_rng(3).multivariate_normal(posterior.location, posterior.scale, 200_000)
    accepted = uncut[(uncut[:, 12] > 0) & (uncut[:, 14] > 0)]
    chain = posterior.metropolis(20_000, thin=80, rng=4)
    assert chain.amplitudes[:, [0, 2]].min() > 0
    assert distance(chain.parameters, accepted) < 0.022
    assert distance(posterior.sample(20_000, rng=5), accepted[:, :12]) < 0.02
    assert distance(uncut[:20_000, :12], accepted[:, :12]) > 0.1

    error = accepted.std(axis=0)
    assert abs((np.r_[posterior.mean, posterior.amplitudes] - accepted.mean(axis=0)) / error).max() < 0.025
    assert np.r_[np.diag(posterior.covariance) ** 0.5, posterior.amplitude_errors] == approx(error, rel=0.025)


@pytest.mark.parametrize("centre", [-1000.0, -30.0, 50.0])
def test_a_bound_far_from_the_peak(centre):
    posterior = gaussian((centre,), positive=("x",))
    exact = stats.truncnorm(-centre, np.inf, centre).ppf([0.1, 0.5, 0.9])
    chain = posterior.metropolis(20_000, thin=30, rng=6)
    assert np.quantile(chain.amplitudes, [0.1, 0.5, 0.9]) == approx(exact, rel=0.15)
    assert posterior.amplitudes == approx(chain.amplitudes.mean(), rel=0.05)


def test_nearly_equal_positive_templates_share_their_sum_evenly():
    scale = np.eye(14)
    scale[12:, 12:] = 0.25 + 1e6 * np.array([[1, -1], [-1, 1]])
    posterior = isw.Posterior(
        np.r_[np.zeros(12), 700, -680],
        scale,
        ells=(2, 3),
        cl=np.ones(4),
        templates=("x", "y"),
        positive=("x", "y"),
    )
    assert posterior.amplitudes == approx([10, 10], abs=0.15)
    assert posterior.amplitude_errors == approx(20 / np.sqrt(12), rel=0.03)


def test_bounds_on_a_mode():
    posterior = gaussian()
    mean, error = posterior.mean[4], posterior.covariance[4, 4] ** 0.5
    chain = posterior.metropolis(
        20_000, thin=30, bounds={"a2_2im": (mean + error, mean + 1.5 * error)}, rng=7
    )
    assert stats.kstest(chain.samples[::5, 4], stats.truncnorm(1, 1.5, mean, error).cdf).pvalue > 0.001


def test_the_seed_alone_sets_the_chain():
    posterior = gaussian()
    one = posterior.metropolis(60_000, chains=21, rng=8, workers=1).samples
    assert (one == posterior.metropolis(60_000, chains=21, rng=8, workers=3).samples).all()
    assert (one != posterior.metropolis(60_000, chains=21, rng=9).samples).all()


@pytest.mark.parametrize("steps", [1, 100, 3000])
def test_a_short_chain_says_that_it_has_not_converged(steps):
    chain = gaussian().metropolis(steps, rng=10)
    assert len(chain.samples) == steps
    assert not chain.converged
    assert "NOT CONVERGED" in str(chain)


def test_diagnostics_of_a_known_process():
    chains = signal.lfilter([1], [1, -0.9], np.random.default_rng(11).standard_normal((8, 20_000)))
    rhat, effective = diagnose(chains)
    assert rhat < 1.005
    assert effective == approx(chains.size * 0.1 / 1.9, rel=0.1)
    chains[0] += 3
    assert diagnose(chains)[0] > 1.05


def test_getdist_reads_the_chain(tmp_path):
    getdist = pytest.importorskip("getdist")
    chain = gaussian((0.5,), positive=("x",)).metropolis(4000, rng=12)
    chain.save_getdist(tmp_path / "run")
    loaded = getdist.loadMCSamples(str(tmp_path / "run"), no_cache=True)
    assert loaded.getParamNames().list() == list(chain.names)
    assert loaded.weights.sum() == 4000
    assert loaded.getMeans() == approx(chain.parameters.mean(axis=0))
    assert (loaded.getLower("x"), loaded.getUpper("x")) == (0, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "steps=0"),
        ({"steps": 10**12}, "above the limit"),
        ({"steps": 9, "thin": 0}, "thin=0"),
        ({"steps": 9, "bounds": {"dust": (0, 1)}}, "unknown"),
        ({"steps": 9, "bounds": {"a2_0": (1, 0)}}, "no room"),
        ({"steps": 9, "bounds": {"a2_0": (np.nan, 0)}}, "no room"),
        ({"steps": 9, "bounds": {"a2_0": (0, None)}}, "two numbers"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(isw.InputError, match=message):
        gaussian().metropolis(**options)


def test_the_wrapper_checks_shapes():
    arrays = np.zeros(2), np.eye(2), np.zeros(2), np.ones(2), np.empty((0, 0))
    with pytest.raises(ValueError, match="permutation"):
        Target(*arrays, np.array([0, 2]), 0)
    with pytest.raises(ValueError, match="output does not match"):
        Target(*arrays, np.arange(2), 0).walk(1.0, 0, 0, np.zeros((3, 2)), 5, 1, np.empty((3, 4, 2)))
