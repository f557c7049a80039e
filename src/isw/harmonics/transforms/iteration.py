"""healpy's iterated analysis, a ← a + A (map − S a), without going back to the pixels.

With E = A S − 1 the result is the sum of (−E)^k A map, and E is much cheaper than a transform:

- Within one m it is the error of the rings as a quadrature rule in cos θ. That error arises at the poles
  and at |cos θ| = 2/3, so weights on a few nodes there reproduce it.
- Between different m it is aliasing, which touches only short rings and high orders.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from isw._base.types import Array
from isw._core import sht
from isw.harmonics.transforms.rings import (
    Layout,
    Plan,
    group_orders,
    in_bands,
    in_whole_groups,
    legendre_seconds,
    order_limit,
    pixel_area,
    ring_angles,
    ring_lengths,
)

_BAND_GROUPS = 24
_DIGITS = 11
"""Harmonics that have fallen by this much are left out of E, whose ring weights shrink them further."""


@dataclass(frozen=True)
class _Excess:
    """E, as rings whose Fourier coefficients are weighted and aliased between a synthesis and its adjoint."""

    plan: Plan
    holds_identity: bool
    """The rings are the map's own, so they give A S rather than A S − 1."""

    def subtract(self, alm: Array, total: Array, workers: int) -> None:
        """total −= E alm."""
        if self.holds_identity:
            total += alm
        self.plan.run(alm, total, workers)


def excess(alm: Array, nside: int, layout: Layout, workers: int = 1) -> Array:
    """E alm, for contiguous complex128 a_lm with a row for each field."""
    total = np.zeros_like(alm)
    _excess(nside, layout, None).subtract(alm, total, workers)
    return np.negative(total, out=total)


def refine(
    alm: Array,
    nside: int,
    layout: Layout,
    iterations: int,
    workers: int = 1,
    ring_weights: Sequence[float] | None = None,
) -> None:
    """Turn one pass of analysis, with a row for each field, into the iterated one, in place."""
    if iterations < 1:
        return
    operator = _excess(nside, layout, None if ring_weights is None else tuple(ring_weights))
    subtract = partial(operator.subtract, workers=workers)
    if iterations == 3:
        # 1 − E + E² − E³ = (1 − E)(1 + E²), so the default needs one spare array instead of two.
        spare = np.zeros_like(alm)
        subtract(alm, spare)
        subtract(spare, alm)
        spare[:] = alm
    else:
        spare = alm.copy()
        for _ in range(iterations - 1):
            previous, spare = spare, alm.copy()
            subtract(previous, spare)
    subtract(spare, alm)


def _round_trip(
    layout: Layout, angles: Array, orders: Array, own: Array, aliased: Array, lengths: Array
) -> Plan:
    """Minus the adjoint of the synthesis on these rings, after they are weighted and aliased."""
    stages, slots = in_bands((sht.FROM_ALM, sht.ALIAS, sht.TO_ALM), len(orders), _BAND_GROUPS)
    rings = np.vstack([angles, np.zeros_like(own), -own, -aliased, lengths])
    groups = np.column_stack([orders, slots, np.zeros_like(orders)])
    return Plan(
        sht.Plan(*layout, 0, rings, groups, stages), layout, 2 * legendre_seconds(orders, layout.lmax)
    )


@lru_cache(maxsize=16)
def _excess(nside: int, layout: Layout, ring_weights: tuple[float, ...] | None) -> _Excess:
    ring = np.arange(1, 2 * nside + 1)
    lengths = ring_lengths(nside)[: 2 * nside]
    weights = _ring_areas(nside) * (1 if ring_weights is None else np.array(ring_weights))
    lengths_and_shift = np.where((ring > nside) & ((ring - nside) % 2 == 1), lengths, -lengths)
    angles, lengths, lengths_and_shift = (
        in_whole_groups(values, repeat=True) for values in (ring_angles(nside), lengths, lengths_and_shift)
    )
    stop = order_limit(angles, layout, _DIGITS)
    # Two orders alias when they add up to the ring's length. Their product is largest where they are equal.
    aliases = 2 * (order_limit(angles, layout, _DIGITS / 2) - 1) >= lengths
    aliases = aliases.reshape(-1, sht.GROUP).any(axis=1).repeat(sht.GROUP)
    aliased = in_whole_groups(weights) * aliases

    rule = _error_rule(nside, layout.lmax, ring_weights)
    if rule is None:
        orders = group_orders(np.zeros_like(stop), stop)
        return _Excess(
            _round_trip(layout, angles, orders, in_whole_groups(weights), aliased, lengths_and_shift), True
        )

    theta, errors = in_whole_groups(rule[0], repeat=True), in_whole_groups(rule[1])
    nodes, none = np.array([np.cos(theta), np.sin(theta)]), np.zeros(theta.size, np.int32)
    first = np.clip(lengths - stop, 0, stop - 1)
    plan = _round_trip(
        layout,
        np.hstack([nodes, angles[:, aliases]]),
        group_orders(
            np.append(none, first[aliases]), np.append(order_limit(nodes, layout, _DIGITS), stop[aliases])
        ),
        own=np.append(errors, np.zeros(np.count_nonzero(aliases))),
        aliased=np.append(none, aliased[aliases]),
        lengths=np.append(none + 1, lengths_and_shift[aliases]),
    )
    return _Excess(plan, False)


def _ring_areas(nside: int) -> Array:
    """The area of each northern ring. The equator is its own mirror image, so it counts half."""
    areas = ring_lengths(nside)[: 2 * nside] * pixel_area(nside)
    areas[-1] /= 2
    return areas


@lru_cache(maxsize=16)
def _error_rule(nside: int, lmax: int, ring_weights: tuple[float, ...] | None) -> tuple[Array, Array] | None:
    """Colatitudes and weights that give the rings' quadrature error on even polynomials to degree 2 lmax.

    None where that would save nothing over the rings themselves.
    """
    at_pole, at_edge = (16, 32) if lmax <= 1.8 * nside else (32, 48) if lmax <= 2.5 * nside else (32, 64)
    most = 3 * nside // (4 if lmax > 2 * nside else 2)
    if min(lmax + 1, at_edge) > most or nside < 32:
        return None
    cosine, sine = ring_angles(nside)
    weights = _ring_areas(nside) * (1 if ring_weights is None else np.array(ring_weights))
    degree = 2 * np.arange(lmax + 1)
    errors = _cosine_sums(np.arctan2(sine, cosine), weights, lmax + 1) - 2 * math.pi / (1 - degree**2)

    if ring_weights is None and at_pole + at_edge < lmax:
        pole = 0.3 * math.pi / lmax * (np.arange(at_pole) + 0.5)
        edge = math.acos(2 / 3) + 0.32 * math.pi / lmax * (np.arange(at_edge) - (at_edge - 1) / 2)
        theta = np.append(pole, edge)
        design = np.cos(np.outer(degree, theta))
        fit = np.linalg.lstsq(design, errors, rcond=1e-14)[0]
        # The errors themselves are only as good as the rounded angles, times the degree.
        if np.abs(design @ fit - errors).max() < max(1.5e-12, 3e-16 * lmax) and theta[-1] < math.pi / 2:
            return theta, fit
    if lmax >= most:
        return None
    # Any rule can be moved to lmax + 1 Chebyshev nodes, by a cosine transform of its moments.
    theta = (np.arange(lmax + 1) + 0.5) * (math.pi / (2 * lmax + 2))
    shifted = np.fft.irfft(errors * np.exp(1j * theta[0] * degree), 2 * lmax + 2)
    return theta, 2 * shifted[: lmax + 1]


def _cosine_sums(theta: Array, weights: Array, count: int) -> Array:
    """Σ weights cos(2kθ) for k below `count`. Splitting k into two digits needs few exponentials."""
    base = math.isqrt(count) + 1
    digits = 2j * np.outer(np.arange(base), theta)
    return ((np.exp(base * digits) * weights) @ np.exp(digits).T).real.ravel()[:count]
