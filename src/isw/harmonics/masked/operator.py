"""The masked operator G = A M S on band-limited skies, at a cost that does not depend on nside."""

import math
import threading
from typing import Any

import ducc0
import numpy as np
from numpy.typing import DTypeLike

from isw._base.types import Array, Mask, Modes
from isw._base.workers import run_all, run_shared, share_skies, slices, team_size
from isw._core.cpu import path_index
from isw._core.masked import Job, Plan
from isw.harmonics.modes import alm_from_modes, lmax_of, mode_count, with_lmax
from isw.harmonics.transforms import analyse

RINGS_AT_ONCE = 640
"""Northern rings whose weights are in memory together: a multiple of any vector's lanes."""
ORDERS_AT_ONCE = 48
LEAST_THREADED_LMAX = 256
PLANS_KEPT = 6


class MaskedOperator:
    """G up to `lmax`, from the mask's modes up to 2 lmax (more are ignored).

    It is cheap to make, and threads may share it. Tables are built on first use, for each band limit and
    precision, and take about 10 lmax² numbers.
    """

    def __init__(self, mask_modes: Modes, lmax: int) -> None:
        self.lmax = lmax
        self.mask_modes = with_lmax(mask_modes, 2 * lmax)
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return MaskedOperator, (self.mask_modes, self.lmax)

    @classmethod
    def of_mask(cls, mask: Mask, lmax: int, workers: int = 1) -> "MaskedOperator":
        return cls(analyse(mask, 2 * lmax, workers, dtype=float), lmax)

    def truncated(self, lmax: int) -> "MaskedOperator":
        """The same mask's operator at a lower band limit. The two share their tables."""
        lower = MaskedOperator(self.mask_modes, lmax)
        if lmax <= self.lmax:
            lower._plans, lower._lock = self._plans, self._lock
        return lower

    def plan(self, dtype: DTypeLike, workers: int = 1) -> Plan:
        """The kernels' tables."""
        key = self.lmax, np.dtype(dtype), path_index()
        with self._lock:
            plan = self._plans.pop(key, None) or masked_plan(self.mask_modes, self.lmax, dtype, workers)
            self._plans[key] = plan
            if len(self._plans) > PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
        return plan

    def apply(self, modes: Modes, *, lmax_out: int | None = None, workers: int = 1) -> Modes:
        """G times one sky or a stack, float32 or float64. Input and output may stop below `lmax`."""
        wanted = self.lmax if lmax_out is None else lmax_out
        lmax_in, lmax_out = min(lmax_of(modes), self.lmax), min(wanted, self.lmax)
        skies = kernel_rows(with_lmax(modes, lmax_in))
        out = np.empty((len(skies), mode_count(lmax_out)), skies.dtype)
        plan = self.truncated(max(lmax_in, lmax_out)).plan(skies.dtype, workers)
        seconds = product_seconds(plan)

        def multiply(rows: slice, threads: int) -> None:
            run_job(plan, skies[rows], out[rows], seconds=seconds * len(out[rows]), workers=threads)

        share_skies(multiply, len(skies), seconds, plan.lmax, workers)
        return with_lmax(out.reshape(*modes.shape[:-1], out.shape[1]), wanted)


def product_seconds(plan: Plan) -> float:
    """Roughly how long one core takes to apply G to one sky."""
    orders = plan.lmax + 8
    return 3e-10 * orders**2 * (orders + 200) / plan.sizes["lanes"]


def run_job(plan: Plan, *arguments: Any, seconds: float, workers: int) -> None:
    """Run the `Job` of these arguments, which would take one core about `seconds`."""
    run_shared(Job(plan, *arguments, threads=team_size(plan.lmax, workers)), seconds)


def kernel_rows(modes: Modes) -> Modes:
    """One sky in each row, as the kernels read them."""
    dtype = np.float32 if modes.dtype == np.float32 else np.float64
    return np.require(modes.reshape(-1, modes.shape[-1]), dtype, ["C", "A", "E"])


def masked_plan(mask_modes: Modes, lmax: int, dtype: DTypeLike, workers: int) -> Plan:
    plan = Plan(lmax, dtype)
    workers = workers if lmax >= LEAST_THREADED_LMAX else 1
    # Python looks for Ctrl-C only on entering a function of its own.
    run_all(lambda block: plan.prepare_orders(block), range(plan.sizes["order_blocks"]), workers)
    mask = alm_from_modes(with_lmax(mask_modes, 2 * lmax), complex)[None]
    low = _low_order_weights(mask, lmax, plan.sizes["rings"], workers)
    for north in slices(plan.sizes["rings"] // 2, RINGS_AT_ONCE):
        _prepare_rings(plan, mask, low, np.arange(north.start, north.stop), workers)
    return plan


def _low_order_weights(mask: Array, lmax: int, rings: int, workers: int) -> Array:
    """The Fourier sums of w on every ring, for the orders at which the midpoint rule in θ is not exact.

    That rule errs only at the poles, where the integrand of order m vanishes as θ^2m. Its error falls as
    exp(-2m arcosh(rings / 2 lmax)), and the grid has at least 1% more rings than it needs.
    """
    mmax = min(2 * lmax, math.ceil(17 / math.acosh(rings / (2 * lmax + 1))))
    grid = {"geometry": "F1", "ntheta": rings, "nphi": ducc0.fft.good_size(2 * mmax + 1, True)}
    weights = ducc0.sht.adjoint_analysis_2d(
        alm=mask, spin=0, lmax=2 * lmax, mmax=mmax, nthreads=workers, **grid
    )
    return ducc0.fft.r2c(weights[0], axes=(1,))[:, : mmax + 1]


def _prepare_rings(plan: Plan, mask: Array, low: Array, north: Array, workers: int) -> None:
    rings, lanes, band = plan.sizes["rings"], plan.sizes["lanes"], 2 * plan.lmax
    both = np.concatenate([north, rings - 1 - north[::-1]])
    theta = (both + 0.5) * np.pi / rings
    spectra = np.empty((len(both), band + 1), complex)
    spectra[:, : low.shape[1]] = low[both]
    midpoint_rule = 2 * np.pi**2 / rings * np.sin(theta)[:, None]
    areas = ducc0.sht.get_gridweights("F1", rings)[north]

    def synthesise(first: int) -> None:
        m = np.arange(first, min(first + ORDERS_AT_ONCE, band + 1), dtype=np.uintp)
        sums = ducc0.sht.alm2leg(alm=mask, lmax=band, theta=theta, mval=m, mstart=m * (2 * band + 1 - m) // 2)
        np.multiply(sums[0], midpoint_rule, out=spectra[:, first : first + len(m)])

    def prepare(first: int) -> None:
        rows = np.minimum(first + np.arange(lanes), len(north) - 1)
        plan.prepare_rings((north[0] + first) // lanes, spectra[[rows, -1 - rows]].view(float), areas[rows])

    run_all(synthesise, range(low.shape[1], band + 1, ORDERS_AT_ONCE), workers)
    run_all(prepare, range(0, len(north), lanes), workers)
