"""Universes that differ from a fiducial one only at late times, solved without a Boltzmann code.

The densities of matter and radiation in physical units stay as they are, and so do the transfer function and
the CMB's peaks. Dark energy and gravity then change only the expansion, the growth and the Weyl potential.
Each equation is linear, and is solved in one step by collocation on Chebyshev nodes in log a.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import chebyshev

from isw._base.types import Array
from isw.theory.cosmology import Cosmology
from isw.theory.curves import HIGHEST_REDSHIFT

_SOUND_SCALE = 0.4
"""c_Γ of Fang, Hu & Lewis 2008, for a dark energy whose sound travels at the speed of light."""
_CLUSTERED = np.array([1e-6, 0.08, 0.25, 0.55, 0.9])
"""The values of 1 / (1 + (c_Γ k / H0)²) at which its perturbations are solved, from small scales to large."""
_FROM_POWERS = np.linalg.inv(np.vander(_CLUSTERED))
_HUBBLE_MPC = 2997.92458


@dataclass(frozen=True, eq=False)
class Universe:
    """One set of late-time parameters. Tables are on the fiducial cosmology's redshifts.

    Attributes
    ----------
    cosmology
        Its growth is in units of the fiducial one today, so that the fiducial P(k) goes with it.
    amplitude
        The primordial fluctuations over the fiducial ones.
    lensing_strength
        Σ(a).
    decay
        -a d(Σ D / a) / d log a, which is D (1 - f) in general relativity. There is one row if it is the same
        on all scales, and otherwise one for each row of `LateTime.scale_weights`.
    """

    cosmology: Cosmology
    amplitude: float
    lensing_strength: Array
    decay: Array


class LateTime:
    """The family of universes around one cosmology. `fiducial` holds that one's own parameters."""

    def __init__(self, cosmology: Cosmology, *, clustering: bool) -> None:
        self.cosmology, self._clustering = cosmology, clustering
        log_a, hubble = -np.log1p(cosmology.z), cosmology.expansion[0]
        self._grid = _Collocation(log_a[-1], 48, log_a)
        self._recent = _Collocation(-math.log1p(HIGHEST_REDSHIFT), 16, log_a)
        self._matter = cosmology.omega_m * hubble**2
        dark = (hubble**2 - self._matter) * _dark_density(log_a, cosmology.w0, cosmology.wa)
        # Matter and radiation. Times a³, they are close to a straight line in z.
        ordinary = (cosmology.expansion**2 - dark) / (1 + cosmology.z) ** 3
        nodes = self._grid.log_a
        self._ordinary = np.interp(np.expm1(-nodes), cosmology.z, ordinary) * np.exp(-3 * nodes)
        self._log_radii = np.linspace(1, 4, 61)
        self._log_sigmas = np.log(_smoothed_deviation(cosmology, np.exp(self._log_radii)))
        self.fiducial = {
            "Omega_m": cosmology.omega_m,
            "Omega_Lambda": 1 - cosmology.omega_m,
            "sigma8": self._sigma8(hubble),
            "w0": cosmology.w0,
            "wa": cosmology.wa,
            "mu0": 0.0,
            "Sigma0": 0.0,
        }

    def universe(self, given: Mapping[str, float]) -> Universe:
        """Ω_m moves with h. Unless sigma8 is given, the primordial amplitude stays."""
        values, grid, fiducial = self.fiducial | dict(given), self._grid, self.cosmology
        omega_m = 1 - values["Omega_Lambda"] if "Omega_Lambda" in given else values["Omega_m"]
        w0, wa, today = values["w0"], values["wa"], self._matter / omega_m
        a, density = np.exp(grid.log_a), _dark_density(grid.log_a, w0, wa)
        expansion = np.sqrt(self._ordinary + (today - self._matter) * density)
        # Ω_DE(a) / Ω_DE, written so that it also exists with no dark energy.
        share = density * today / expansion**2

        # d(a²H dD/dlog a)/dlog a = 1.5 μ Ωm H0² D / (aH), integrated twice from last scattering.
        pull = grid.integral * (1.5 * self._matter * (1 + values["mu0"] * share) / (a * expansion))
        drift = grid.integral / (a**2 * expansion)
        first = fiducial.growth[-1]
        thrown = first * fiducial.growth_rate[-1] * fiducial.expansion[-1] / (1 + fiducial.z[-1]) ** 2
        growth = np.linalg.solve(np.eye(len(a)) - drift @ pull, first + thrown * drift.sum(1))
        rate = (thrown + pull @ growth) / (a**2 * expansion * growth)
        horizon = grid.integral @ (1 / (a * expansion))

        tables = grid.to_table @ np.column_stack([horizon, np.log(expansion), growth, rate, share])
        horizon, log_expansion, growth, rate, share_table = tables.T
        strength = 1 + values["Sigma0"] * share_table
        decay = growth * (strength * (1 - rate) - values["Sigma0"] * (grid.slope_to_table @ share))
        if self._clustering and (w0, wa) != (-1, 0) and omega_m != 1:
            ratio, slope = self._clustered_potential(omega_m, w0, wa)
            decay = decay * ratio - strength * growth * slope
        cosmology = replace(
            fiducial,
            omega_m=omega_m,
            w0=w0,
            wa=wa,
            distance=horizon[0] - horizon,
            expansion=np.exp(log_expansion),
            growth=growth,
            growth_rate=rate,
        )
        amplitude = given["sigma8"] / (self._sigma8(today**0.5) * growth[0]) if "sigma8" in given else 1.0
        return Universe(cosmology, amplitude, strength, np.atleast_2d(decay))

    def scale_weights(self, k: Array) -> Array:
        """How much of each row of `Universe.decay` holds at each wavenumber."""
        clustered = 1 / (1 + (_SOUND_SCALE * k / self.cosmology.expansion[0]) ** 2)
        square = clustered**2
        powers = np.stack([square**2, square * clustered, square, clustered, np.ones_like(k)])
        return np.tensordot(_FROM_POWERS, powers, (0, 0))

    def _sigma8(self, hubble: float) -> float:
        """Of the fiducial P(k), in spheres of 8 Mpc / h."""
        return math.exp(np.interp(math.log(8 / (_HUBBLE_MPC * hubble)), self._log_radii, self._log_sigmas))

    def _clustered_potential(self, omega_m: float, w0: float, wa: float) -> tuple[Array, Array]:
        """The potential on large scales over that on small ones, and the slope of this ratio in log a.

        Dark energy clusters beyond its sound horizon. This solves the PPF equations of Fang, Hu & Lewis 2008
        for the potential Φ and the dark energy's part of it, -Γ. U is the matter's velocity over k / aH.
        """
        grid = self._recent
        a, integral, count = np.exp(grid.log_a), grid.integral, len(grid.log_a)
        dark = (1 - omega_m) / omega_m * _dark_density(grid.log_a, w0, wa) * a**3
        expansion, start = np.sqrt(self._matter * (1 + dark) / a**3), math.exp(grid.start)
        k = np.sqrt(1 / _CLUSTERED[:, None] - 1) * self.cosmology.expansion[0] / _SOUND_SCALE
        inside = (k / (a * expansion)) ** 2
        # Euler's equation gives U = coasting + falling @ Φ, from Φ = 1 and U = -2/3 in the matter era.
        coasting = -2 / 3 * expansion / math.sqrt(self._matter / start**3)
        falling = -expansion[:, None] * integral / expansion

        # The continuity equation, with Δ = poisson (Φ + Γ), integrated once.
        identity, poisson = np.eye(count), k**2 * a / (1.5 * self._matter)
        flow = integral * inside[:, None] - 3 * identity
        damping = 1 + _SOUND_SCALE**2 * inside
        source = integral * (1.5 * dark / (1 + dark) * (1 + w0 + wa * (1 - a)) / damping)[:, None]
        matrix = np.block(
            [
                [identity * (poisson + 3)[:, None] + flow @ falling, identity * poisson[:, None]],
                [-source @ falling, identity + integral * damping[:, None]],
            ]
        )
        known = np.hstack([k**2 * start / (1.5 * self._matter) + 5 - flow @ coasting, source @ coasting])
        potential = np.linalg.solve(matrix, known[..., None])[:, :count, 0]
        ratio = potential / potential[0] - 1
        return 1 + ratio @ grid.to_table.T, ratio @ grid.slope_to_table.T


class _Collocation:
    """Matrices that act on a function's values at the nodes `log_a`, which lie between `start` and 0."""

    def __init__(self, start: float, count: int, table: Array) -> None:
        nodes, half = chebyshev.chebpts1(count), -start / 2
        series = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
        self.start, self.log_a = start, (nodes - 1) * half
        self.integral = chebyshev.chebvander(nodes, count) @ chebyshev.chebint(series, lbnd=-1) * half
        on_table = chebyshev.chebvander(np.maximum(table / half + 1, -1), count - 1)
        self.to_table = on_table @ series
        self.slope_to_table = on_table[:, :-1] @ chebyshev.chebder(series) / half


def _dark_density(log_a: Array, w0: float, wa: float) -> Array:
    """Over its value today, for w = w0 + wa (1 - a)."""
    return np.exp(-3 * (1 + w0 + wa) * log_a + 3 * wa * np.expm1(log_a))


def _smoothed_deviation(cosmology: Cosmology, radii: Array) -> Array:
    log_k = np.linspace(-8, 3, 1000)
    x = np.outer(radii, np.exp(log_k))
    top_hat = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    variance = top_hat**2 * np.exp(3 * log_k) * cosmology.matter_power(log_k) / (2 * np.pi**2)
    return np.sqrt(np.trapezoid(variance, log_k))
