"""Inverse-covariance weighting on observed pixels, done wholly in harmonic space.

On its observed pixels a field has the covariance C = S D Sᵀ + N / Ω: a band-limited part, and white
noise N that stands for all smaller scales. Ω C maps M̃ S x to M̃ S (N + D G̃) x, so the solver never
leaves that family of maps, and its cost does not depend on nside.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from isw._base.types import Array, Modes
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import per_mode, times_per_multipole, with_lmax
from isw.harmonics.solvers import conjugate_gradients, row_products

# White noise of at least this fraction of the peak power keeps the weights from extrapolating
# into the gap on the strength of small scales that real maps do not have so cleanly.
NOISE_FLOOR = 1e-4
# Combinations of fields with less than this share of the white level are copies of one another.
REDUNDANT = 0.1
# A spectrum that spans less than this factor for each field converges sooner with no preconditioner.
NEARLY_WHITE = 30
TRACE_TOLERANCE = 0.01


class Weighting:
    """C⁻¹ for n correlated fields, each on its own footprint.

    `power` has shape (n, n, lmax + 1) and is the fields' total spectrum, noise and windows included.
    Modes have shape (skies, n, modes).
    """

    def __init__(self, footprints: Sequence[Footprint], power: Array, workers: int = 1) -> None:
        self.footprints, self.workers = footprints, workers
        self.lmax = power.shape[-1] - 1
        matrices = np.moveaxis(power, -1, 0).copy()
        matrices[:2] = matrices[2]
        own = np.einsum("lii->li", matrices)
        white = np.max([own.min(0), own[-1] / 4, NOISE_FLOOR * own.max(0)], axis=0)
        values, self._vectors = np.linalg.eigh(matrices / np.sqrt(np.outer(white, white)))
        share = 1.0 if len(white) == 1 else values[values > REDUNDANT].min()
        # From here on each field is in units of its white level, so N = 1.
        self._unit = np.sqrt(share * white)[:, None]
        self._values = np.maximum(values / share, 1)

    def solve(self, target: Modes) -> Modes:
        """x, such that C⁻¹ M̃ S `target` = Ω M̃ S x."""
        return self._solve(with_lmax(target, self.lmax) / self._unit, 1e-4)[:, 0] / self._unit

    def filtered(self, modes: Modes) -> Modes:
        """Sᵀ C⁻¹ S `modes`, to the per cent that a trace needs."""
        target = with_lmax(modes, self.lmax) / self._unit
        # Small numbers would underflow as squares in single precision.
        size = np.abs(target).max() or 1.0
        return self._solve((target / size).astype(np.float32), TRACE_TOLERANCE)[:, 1] * (size / self._unit)

    def weighted(self, data: Modes) -> Modes:
        """Sᵀ C⁻¹ y, from `data` = A M̃ y."""
        data = with_lmax(data, self.lmax) / self._unit
        # The difference below cancels by up to the peak power over the white level.
        tolerance = 1e-4 / self._values.max()
        excess = self._solve(self._multiplier(self._values - 1)(data), tolerance)[:, 1]
        return (data - excess) / self._unit

    def full_sky(self, modes: Modes) -> Modes:
        """C⁻¹ with no mask: a division by the spectrum."""
        return self._multiplier(1 / self._values)(with_lmax(modes, self.lmax) / self._unit) / self._unit

    def over_spectrum(self, spectra: Array) -> Array:
        """The same for one value a multipole, of shape (n, L)."""
        inverse = self._matrices(1 / self._values)[: spectra.shape[1]]
        return np.einsum("lij,jl->il", inverse, spectra / self._unit) / self._unit

    def _solve(self, target: Modes, tolerance: float) -> Modes:
        """Conjugate gradients on pairs (x, G̃ x), whose product is the sum over observed pixels."""
        signal = self._multiplier(self._values - 1, target.dtype)
        # Aliasing lifts G̃ to about 2 above 2 nside, where the full step would cancel some modes outright.
        aliased = np.arange(self.lmax + 1) > 2 * min(footprint.nside for footprint in self.footprints)
        shaping = self._multiplier(
            (self._values**-0.5 - 1) * np.where(aliased, 0.4, 1)[:, None], target.dtype
        )

        preconditioned = self._values.max() > NEARLY_WHITE * len(self.footprints)

        def covariance(pair: Modes) -> Modes:
            return self._added(pair, signal(pair[:, 1]))

        def whiten(pair: Modes) -> Modes:
            return self._added(pair, shaping(pair[:, 1]))

        return conjugate_gradients(
            covariance,
            np.stack([target, self._masked(target)], axis=1),
            # The full-sky C⁻¹, as a square so that it stays positive where pixels alias.
            lambda pair: whiten(whiten(pair)) if preconditioned else pair,
            tolerance=tolerance,
            inner=lambda first, second: row_products(first[:, 0], second[:, 1]),
        )

    def _added(self, pair: Modes, modes: Modes) -> Modes:
        """`pair` plus the pair of these modes."""
        total = np.empty_like(pair)
        np.add(pair[:, 0], modes, out=total[:, 0])
        np.add(pair[:, 1], self._masked(modes), out=total[:, 1])
        return total

    def _masked(self, modes: Modes) -> Modes:
        """G̃ on each field."""
        distinct = dict.fromkeys(self.footprints)
        if len(distinct) == 1:
            return self.footprints[0].apply(modes, workers=self.workers)
        masked = np.empty_like(modes)
        for footprint in distinct:
            fields = [index for index, each in enumerate(self.footprints) if each is footprint]
            masked[:, fields] = footprint.apply(modes[:, fields], workers=self.workers)
        return masked

    def _matrices(self, values: Array) -> Array:
        return self._vectors * values[:, None] @ self._vectors.mT

    def _multiplier(self, values: Array, dtype: DTypeLike = float) -> Callable[[Modes], Modes]:
        """The product with the (n, n) matrix of each multipole that has these eigenvalues."""
        matrices = self._matrices(values).astype(dtype)
        if len(self.footprints) == 1:
            return partial(np.multiply, per_mode(matrices[:, 0, 0]))
        return partial(times_per_multipole, matrices)
