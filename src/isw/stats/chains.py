"""How well Markov chains have mixed."""

import math

import ducc0
import numpy as np

from isw._base.types import Array

SHORTEST_CHAIN = 8


def diagnose(chains: Array) -> tuple[float, float]:
    """Split R-hat and the effective sample size of one quantity, of shape (chains, length).

    Gelman et al., Bayesian Data Analysis, 3rd edition, Sections 11.4 and 11.5. The autocorrelations are
    summed in pairs up to the first negative pair.
    """
    length = chains.shape[1] // 2
    if chains.shape[1] < SHORTEST_CHAIN:
        return math.inf, 0.0
    halves = np.array(chains[:, : 2 * length], np.float64).reshape(-1, length)
    means = halves.mean(axis=1, keepdims=True)
    padded = ducc0.fft.good_size(2 * length, True)
    power = (abs(np.fft.rfft(halves - means, padded)) ** 2).mean(axis=0)
    autocovariance = np.fft.irfft(power, padded)[:length] / length
    within = autocovariance[0] * length / (length - 1)
    if not within > 0:
        return math.inf, 0.0
    total = autocovariance[0] + means.var(ddof=1)
    correlation = 1 - (within - autocovariance) / total
    pairs = correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() - 1
    return math.sqrt(total / within), halves.size / max(time, 1.0)
