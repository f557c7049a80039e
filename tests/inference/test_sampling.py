"""The samplers on densities whose moments are known."""

import numpy as np
import pytest
from scipy import stats

from isw.inference import sampling
from isw.inference.parameters import Prior
from isw.inference.posterior import Peak, Space


def drawn(log_density, dimensions, seed=0):
    space = Space({str(index): Prior(-30, 30) for index in range(dimensions)})

    def density(points):
        return np.where(space.holds(points), log_density(points), -np.inf), points

    peak = Peak(np.zeros(dimensions), np.zeros(0), np.eye(dimensions))
    return sampling.sample(density, space, peak, 2000, np.random.default_rng(seed))


def banana(points):
    """y - x² is a Gaussian of deviation 0.3, and x a unit one cut at ±2."""
    x, y = points.T
    return np.where(np.abs(x) < 2, -(x**2) / 2 - (y - x**2) ** 2 / 0.18, -np.inf)


def test_a_gaussian_needs_no_chain_even_from_a_poor_start():
    rows, weights, convergence = drawn(lambda points: -np.sum((points - 1) ** 2, axis=1) / 4, 6)
    assert (convergence.method, convergence.converged) == ("importance", True)
    np.testing.assert_allclose(weights @ rows, 1, atol=0.1)
    np.testing.assert_allclose(np.cov(rows.T, aweights=weights), 2 * np.eye(6), atol=0.2)


def test_a_far_mode_is_found():
    rows, weights, _ = drawn(
        lambda points: np.logaddexp(-(points**2) / 2, -((points - 20) ** 2) / 2)[:, 0], 1
    )
    assert weights @ (rows[:, 0] > 10) == pytest.approx(0.5, abs=0.03)


def test_a_curved_posterior_goes_to_emcee():
    rows, _, convergence = drawn(banana, 2)
    assert (convergence.method, convergence.converged) == ("emcee", True)
    assert convergence.gelman_rubin < 1.02
    square, fourth = (stats.truncnorm(-2, 2).moment(order) for order in (2, 4))
    np.testing.assert_allclose(rows.mean(0), [0, square], atol=0.06)
    np.testing.assert_allclose(rows.var(0), [square, fourth - square**2 + 0.09], rtol=0.1)


def test_a_short_chain_repeats_and_is_not_called_converged(monkeypatch):
    monkeypatch.setattr(sampling, "_STEPS_PER_DIMENSION", 20)
    first, second = drawn(banana, 2), drawn(banana, 2)
    assert not first.convergence.converged
    np.testing.assert_array_equal(first.rows, second.rows)
