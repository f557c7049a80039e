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
from isw.harmonics.masked.operator import MaskedOperator, product_seconds
from isw.harmonics.modes import mode_count, multiplicity, per_mode
from isw.harmonics.solvers import conjugate_gradients

MOST_ITERATIONS = 10_000
MOST_DENSE_LMAX = 56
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
    signal = np.r_[0, 0, np.maximum(power[2:] / white - 1, 1e-3)]
    return signal, per_mode(np.r_[0, 0, 1 / signal[2:]])


def dense_inverse(operator: MaskedOperator, prior: Modes, workers: int) -> Array:
    """(G + N / D)⁻¹ as a matrix, up to the operator's band limit."""
    block = operator.apply(np.eye(mode_count(operator.lmax)), workers=workers)
    if np.linalg.eigvalsh(block[:4, :4])[0] < 1e-9 * block[0, 0]:
        raise InputError("the observed pixels are too few or too close to fix a monopole and a dipole")
    return np.linalg.inv(block + np.diag(prior[: len(block)]))


@dataclass(frozen=True, eq=False)
class WienerSolver:
    """Conjugate gradients, preconditioned by the exact inverse at low multipoles and the diagonal above.

    `tolerance` is on the residual. `seconds` is roughly what one sky takes.
    """

    operator: MaskedOperator
    prior: Modes
    dense: Array
    diagonal: Modes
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
        """`power` is D + N. The solution is to be right to `error` times its own uncertainty."""
        signal, prior = signal_and_prior(power[: operator.lmax + 1], white)
        total = signal @ multiplicity(operator.lmax)
        # float32 is twice as fast, and serves unless its rounding would rival the error or swamp N / D.
        rounding = SINGLE_ROUNDING * math.sqrt(signal.max() * total / len(prior))
        dtype = np.float32 if rounding < error / 3 and SINGLE_ROUNDING * signal.max() < 1 else np.float64
        sky_fraction = operator.mask_modes[0] / math.sqrt(4 * math.pi)

        # Inside a gap only the prior is left of the diagonal, so its modes set the condition number.
        condition = 1 + np.maximum.accumulate(np.r_[signal[1:], 0][::-1])[::-1]
        tolerance = np.minimum(0.01, error / np.sqrt(condition * total))
        iterations = 0.4 * np.sqrt(condition) * np.log(2 / tolerance)
        sizes = np.arange(1.0, operator.lmax + 2) ** 2
        seconds = iterations * (product_seconds(operator.plan(dtype, workers)) + 1.5e-10 * sizes**2 + 3e-5)
        cost = USUAL_SKIES * seconds + 7e-11 * sizes**3
        low = 2 + int(np.argmin(cost[2 : MOST_DENSE_LMAX + 1]))

        dense = dense_inverse(operator.truncated(low), prior, workers)
        prior, dense, diagonal = (each.astype(dtype) for each in (prior, dense, 1 / (prior + sky_fraction)))
        return cls(operator, prior, dense, diagonal, float(tolerance[low]), float(seconds[low]))

    def solve(self, data: Modes, workers: int = 1) -> Modes:
        """The filtered modes of a stack of masked harmonics."""

        def apply(modes: Modes) -> Modes:
            image = self.operator.apply(modes, workers=workers)
            image += self.prior * modes
            return image

        # A power of two changes no digit, and brings any unit within the range of float32's squares.
        exponent = np.frexp(np.abs(data).max(-1, keepdims=True))[1]
        solution = conjugate_gradients(
            apply,
            np.ldexp(data, -exponent).astype(self.prior.dtype, copy=False),
            self.precondition,
            tolerance=self.tolerance,
            most_iterations=MOST_ITERATIONS,
            # BLAS would start threads of its own for sums this long.
            inner=lambda first, second: np.einsum("sm,sm->s", first, second),
        )
        return np.ldexp(solution, exponent)

    def precondition(self, residual: Modes) -> Modes:
        corrected, low = residual * self.diagonal, len(self.dense)
        # Row by row, unlike a matrix product, sums each sky in one order whatever the size of the stack.
        corrected[:, :low] = np.vecdot(self.dense[:, None], residual[:, :low]).T
        return corrected
