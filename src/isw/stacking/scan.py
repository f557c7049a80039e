"""One p-value for the most extreme of several correlated Gaussian statistics."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from isw._base.streams import stream
from isw._base.types import Array

TAILS = ("both", "cold", "hot")
DRAWS = 10_000


def extremeness(z: Array, tail: str) -> Array:
    return abs(z) if tail == "both" else -z if tail == "cold" else z


def single_pvalues(z: Array, tail: str) -> Array:
    return ndtr(-extremeness(z, tail)) * (2 if tail == "both" else 1)


@dataclass(frozen=True, eq=False)
class Scan:
    """Draws in which one statistic, in turn, is made to pass the threshold (Owen, Maximov & Chertkov 2019).

    The chance that any passes is the sum of their single chances, times the mean of 1 / (how many pass).
    Its relative error is about 1% however small it is, where counting plain draws would reach a floor.
    """

    normals: Array
    log_uniforms: Array
    tail: str

    @classmethod
    def of(cls, count: int, tail: str, seed: int) -> "Scan":
        rng, each = stream(seed, 0), -(-DRAWS // count)
        strata = (np.arange(each) + 1 - rng.random(each)) / each
        return cls(rng.standard_normal((count, count * each)), np.log(strata), tail)

    def pvalue(self, z: Array, covariance: Array) -> float:
        errors, count = np.sqrt(np.diag(covariance)), len(z)
        correlation = covariance / np.outer(errors, errors)
        values, vectors = np.linalg.eigh(correlation)
        draws = ((vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T @ self.normals).reshape(
            count, count, -1
        )
        threshold = extremeness(z, self.tail).max()
        beyond = -ndtri_exp(self.log_uniforms + log_ndtr(-threshold))
        own = np.arange(count)
        draws += correlation[:, :, None] * (beyond - draws[own, own])
        passed = (abs(draws) if self.tail == "both" else draws) >= threshold
        passed[own, own] = True
        return min(1.0, float(count * single_pvalues(z, self.tail).min() * np.mean(1 / passed.sum(0))))
