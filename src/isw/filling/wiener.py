"""The Wiener filter of a masked map, solved for in harmonic space.

A map is modelled as a field of spectrum D up to a band limit, plus white noise N that stands for all smaller
scales. The field's mean given the observed pixels solves (G + N / D) a = A M y. The monopole and dipole
have an infinite D, and so are fitted freely.
"""

import math
from dataclasses import dataclass

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes, Spectrum
from isw._core.masked import times_low_modes
from isw.filling.multilevel import Bump, Level, bumps_for, levels_of
from isw.harmonics.masked.footprint import LOW_MODES
from isw.harmonics.masked.operator import MaskedOperator, product_seconds
from isw.harmonics.modes import mode_count, multiplicity, per_mode, with_lmax
from isw.harmonics.solvers import conjugate_gradients

MOST_ITERATIONS = 10_000
MOST_DENSE_LMAX = 56
LEVELS_DENSE_LMAX = 16
LEVEL_ITERATIONS, LEVEL_PRODUCTS, LEVEL_SECONDS = 2.0, 2.5, 2e-4
"""With levels: the iterations for each e-fold of the error, and one's cost in products of G plus seconds."""
LEAST_SIGNAL = 1e-3
"""A multipole whose D / N is below this counts as noise alone."""
MARGIN = 5
"""The solver's error is estimated, not bounded, so it aims this far below what was asked."""
SINGLE_ROUNDING = 3e-6
"""What float32 adds to the residual over a whole solution, relative to the data."""
USUAL_SKIES = 20
"""The preconditioner is sized for this many skies, so that no result depends on how many there are."""


def white_level(power: Spectrum, lmax: int, nside: int) -> float:
    """The white noise that stands for a map's `power` above `lmax`.

    It has at least their variance. Where `lmax` is far below the pixel scale that alone is too little: the
    filter would take the multipoles just above `lmax` for signal, and extrapolate them into the gap.
    """
    variance = (multiplicity(len(power) - 1) * power)[lmax + 1 :].sum()
    nearest = power[lmax + 1 : lmax + 2 + lmax // 2]
    return float(max(variance / (12 * nside**2 - mode_count(lmax)), nearest.mean()))


def signal_and_prior(power: Spectrum, white: float) -> tuple[Spectrum, Modes]:
    """D / N for each multipole and N / D for each mode, from D + N. Both are zero for l <= 1."""
    signal = np.r_[0, 0, np.maximum(power[2:] / white - 1, LEAST_SIGNAL)]
    return signal, per_mode(np.r_[0, 0, 1 / signal[2:]])


def dense_inverse(operator: MaskedOperator, prior: Modes, workers: int) -> Array:
    """(G + N / D)⁻¹ as a matrix, up to the operator's band limit."""
    _dipole_share(operator)
    block = operator.apply(np.eye(mode_count(operator.lmax)), workers=workers)
    return np.linalg.inv(block + np.diag(prior[: len(block)]))


def _dipole_share(operator: MaskedOperator) -> float:
    """The observed share of the best hidden sum of a monopole and a dipole. It must not vanish."""
    block = np.empty((LOW_MODES, LOW_MODES))
    times_low_modes(operator.mask_modes, block)
    share = float(np.linalg.eigvalsh(block)[0])
    if share < 1e-9 * block[0, 0]:
        raise InputError("the observed pixels are too few or too close to fix a monopole and a dipole")
    return share


@dataclass(frozen=True, eq=False)
class WienerSolver:
    """Conjugate gradients, preconditioned by the exact inverse at low multipoles and the diagonal above.

    Where the spectrum's range leaves that slow, `levels` of bumps inside the gaps are added to it.
    `tolerance` is on the relative error, and zero if nothing is left to iterate on.
    `seconds` is roughly what one sky takes.
    """

    operator: MaskedOperator
    prior: Modes
    dense: Array
    diagonal: Modes
    levels: list[Level]
    tolerance: float
    seconds: float

    @classmethod
    def of(
        cls,
        operator: MaskedOperator,
        power: Spectrum,
        white: float,
        error: float,
        workers: int,
    ) -> "WienerSolver":
        """`power` is D + N. Any linear function of the solution is right to `error` times its scatter."""
        signal, prior = signal_and_prior(power[: operator.lmax + 1], white)
        # Multipoles that the beam has erased need not be solved for.
        lmax = int(np.flatnonzero(signal > LEAST_SIGNAL).max(initial=2))
        operator, signal, prior = operator.truncated(lmax), signal[: lmax + 1], with_lmax(prior, lmax)
        total = signal @ multiplicity(lmax)
        # float32 is twice as fast, and serves unless its rounding would rival the error or swamp N / D.
        # A small footprint leaves the free monopole and dipole far more uncertain than any other mode.
        widest = signal.max() * max(1, 0.4 / _dipole_share(operator))
        rounding = SINGLE_ROUNDING * math.sqrt(widest * total / len(prior))
        dtype = np.float32 if rounding < error / 3 and SINGLE_ROUNDING * widest < 1 else np.float64
        # In the norm of G + N / D, the solution has a size of about √total and each mode a scatter of 1.
        tolerance = min(0.01, error / math.sqrt(total) / MARGIN)

        product = product_seconds(operator.plan(dtype, workers))
        low, bumps, seconds = _quickest_preconditioner(signal, tolerance, product)
        dense = dense_inverse(operator.truncated(low), prior, workers)
        levels = levels_of(bumps, operator.mask_modes, workers)
        diagonal = 1 / (prior + (1 if levels else operator.mask_modes[0] / math.sqrt(4 * math.pi)))
        prior, dense, diagonal = (each.astype(dtype) for each in (prior, dense, diagonal))
        return cls(operator, prior, dense, diagonal, levels, tolerance, seconds)

    @classmethod
    def direct(cls, operator: MaskedOperator, power: Spectrum, nside: int, workers: int) -> "WienerSolver":
        """For thousands of skies at a low band limit, where the exact inverse can cover every multipole.

        `power` is the maps' whole spectrum, and goes on past the operator's band limit.
        """
        # A spectrum that stops at lmax would leave the filter singular.
        white = max(white_level(power, operator.lmax, nside), 0.01 * power[operator.lmax])
        _, prior = signal_and_prior(power[: operator.lmax + 1], white)
        return cls(
            operator, prior, dense_inverse(operator, prior, workers).astype(np.float32), prior[:0], [], 0, 0
        )

    def solve(self, data: Modes, workers: int = 1) -> Modes:
        """The filtered modes of a stack of masked harmonics."""
        data = with_lmax(data, self.operator.lmax)
        if not self.tolerance:
            return data @ self.dense
        # A power of two changes no digit, and brings any unit within the range of float32's squares.
        exponent = np.frexp(np.abs(data).max(-1, keepdims=True))[1]
        solution = conjugate_gradients(
            lambda modes: self.apply(modes, workers),
            np.ldexp(data, -exponent).astype(self.prior.dtype, copy=False),
            lambda residual: self.precondition(residual, workers),
            tolerance=self.tolerance,
            most_iterations=MOST_ITERATIONS,
            # BLAS would start threads of its own for sums this long.
            inner=lambda first, second: np.einsum("sm,sm->s", first, second),
            on_error=True,
        )
        return np.ldexp(solution.astype(float, copy=False), exponent)

    def apply(self, modes: Modes, workers: int = 1) -> Modes:
        """G + N / D."""
        image = self.operator.apply(modes, workers=workers)
        image += self.prior * modes
        return image

    def precondition(self, residual: Modes, workers: int = 1) -> Modes:
        corrected, low = residual * self.diagonal, len(self.dense)
        # Row by row, unlike a matrix product, sums each sky in one order whatever the size of the stack.
        corrected[:, :low] = np.vecdot(self.dense[:, None], residual[:, :low]).T
        for level in self.levels:
            level.add_correction(residual, corrected, workers)
        return corrected


def _quickest_preconditioner(
    signal: Spectrum, tolerance: float, product: float
) -> tuple[int, list[Bump], float]:
    """The dense block's band limit, any bumps, and the seconds for a sky. G takes `product` seconds."""
    # Inside a gap only the prior is left of the diagonal, so its modes set the condition number.
    condition = 1 + np.maximum.accumulate(np.r_[signal[1:], 0][::-1])[::-1]
    digits = math.log(2 / tolerance)
    sizes = np.arange(1.0, len(signal) + 1) ** 2
    seconds = 0.5 * np.sqrt(condition) * digits * (product + 1.5e-10 * sizes**2 + 3e-5)
    cost = seconds + 7e-11 * sizes**3 / USUAL_SKIES
    low = 2 + int(np.argmin(cost[2 : MOST_DENSE_LMAX + 1]))
    with_levels = LEVEL_ITERATIONS * digits * (LEVEL_PRODUCTS * product + LEVEL_SECONDS)
    if with_levels < cost[low] and (bumps := bumps_for(np.r_[0, 0, 1 / signal[2:]], LEVELS_DENSE_LMAX)):
        return LEVELS_DENSE_LMAX, bumps, with_levels
    return low, [], float(seconds[low])
