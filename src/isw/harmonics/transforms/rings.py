"""Transforms between a_lm and maps, planned as stages over groups of rings of constant latitude.

Only northern rings are listed: each stands for its mirror image too. The Legendre sums take a band of
groups at a time, so that their Fourier coefficients take less memory than a map.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array
from isw._base.workers import run_shared, slices, useful_threads
from isw._core import sht
from isw.harmonics.modes import precision_of
from isw.harmonics.transforms import interpolation
from isw.harmonics.transforms.interpolation import Nodes, Stage

Rows: TypeAlias = Sequence[Array] | Array
"""Contiguous maps or sets of a_lm: each field of the first sky, then of the next."""

MAX_SPIN = 16
FIELDS_AT_ONCE = 8
"""The fields of a stack that share one recurrence and one set of Fourier tables."""

# Rough times on one core. They choose between plans and say how many threads will pay.
_PRODUCT_SECONDS = 2e-11
_PIXEL_SECONDS = 1.5e-9


class Layout(NamedTuple):
    """What a set of a_lm in healpy's order holds. Spin 0 has one field; other spins have two, E and B."""

    lmax: int
    mmax: int
    spin: int = 0

    @property
    def size(self) -> int:
        return (self.mmax + 1) * (2 * self.lmax + 2 - self.mmax) // 2

    @property
    def fields(self) -> int:
        return 2 if self.spin else 1


class Plan(NamedTuple):
    """The kernel's stages, and about how long they take on one field."""

    stages: sht.Plan
    layout: Layout
    seconds: float

    def run(self, inputs: Rows, outputs: Rows, workers: int, *, unseen_is_zero: bool = False) -> None:
        for fields in slices(len(inputs), self._fields_at_once(inputs, outputs)):
            seconds = self.seconds * (fields.stop - fields.start)
            threads = useful_threads(workers, seconds)
            job = sht.Job(self.stages, inputs[fields], outputs[fields], threads, unseen_is_zero)
            run_shared(job, seconds)
            del job  # and its sums, before the next are allocated

    def _fields_at_once(self, inputs: Rows, outputs: Rows) -> int:
        """Their sums get the room that healpy takes to copy the results and one input."""
        each = self.layout.fields
        if len(inputs) == each:
            return each
        room = len(outputs) * outputs[0].nbytes + inputs[0].nbytes + 2**22
        fit = room // (32 * sht.GROUP * self.stages.slots * (self.layout.mmax + 1))
        skies, most = len(inputs) // each, max(1, min(fit, FIELDS_AT_ONCE) // each)
        return each * math.ceil(skies / math.ceil(skies / most))


def nside_of(maps: Array) -> int:
    return math.isqrt(maps.shape[-1] // 12)


def pixel_area(nside: int) -> float:
    return 4 * math.pi / (12 * nside**2)


def highest_lmax(nside: int) -> int:
    """Beyond this, the harmonics on neighbouring rings differ by more than the range of a double."""
    return max(1200, 128 * nside)


def ring_angles(nside: int) -> Array:
    """Cosines and sines of the colatitudes, from the north pole to the equator (Górski et al. 2005)."""
    ring = np.arange(1, 2 * nside + 1)
    belt = (2 * nside - ring) * (2 / (3 * nside))
    drop = np.where(ring < nside, ring**2 / (3 * nside**2), 1 - belt)
    return np.array([np.where(ring < nside, 1 - drop, belt), np.sqrt(drop * (2 - drop))])


def ring_lengths(nside: int) -> Array:
    """The pixels in each ring, from pole to pole."""
    ring = np.arange(1, 4 * nside)
    return 4 * np.minimum(np.minimum(ring, ring[::-1]), nside)


def in_whole_groups(values: Array, *, repeat: bool = False) -> Array:
    """Pad the last axis with zeros, or with its last entry."""
    padding = values[..., -1:] if repeat else np.zeros_like(values[..., -1:])
    return np.concatenate([values, padding.repeat(-values.shape[-1] % sht.GROUP, axis=-1)], axis=-1)


def order_limit(angles: Array, layout: Layout, digits: float = 15.0) -> Array:
    """For each ring, the m from which every harmonic has fallen by this many digits.

    Past its turning point m = l sin θ, a harmonic decays as an Airy function.
    """
    cosine, sine = angles
    turning = (layout.lmax + 0.5) * sine
    margin = 1.9 * digits ** (2 / 3) * np.cbrt(turning * cosine**2) + digits / 3 + layout.spin
    return np.minimum(np.ceil(turning + margin), layout.mmax + 1).astype(np.int32)


def group_orders(first_order: Array, stop_order: Array) -> Array:
    """For each group, the first m that one of its rings needs and the one after the last."""
    first, stop = first_order.reshape(-1, sht.GROUP), stop_order.reshape(-1, sht.GROUP)
    return np.array([first.min(axis=1), stop.max(axis=1)]).T


def legendre_seconds(orders: Array, lmax: int) -> float:
    """Each a_lm takes three products on each ring."""
    first, stop = orders.T.astype(float)
    return 3 * sht.GROUP * _PRODUCT_SECONDS * float((stop - first) @ (lmax + 1 - (first + stop - 1) / 2))


def in_bands(kinds: Sequence[int], groups: int, most: int) -> tuple[list[Stage], Array]:
    """These stages on each band of at `most` so many groups in turn, and each group's slot."""
    width = math.ceil(groups / math.ceil(groups / most))
    stages = [(kind, band.start, band.stop) for band in slices(groups, width) for kind in kinds]
    return stages, np.arange(groups) % width


def _map_orders(angles: Array, layout: Layout) -> Array:
    stop = order_limit(angles, layout)
    return group_orders(np.zeros_like(stop), stop)


@lru_cache(maxsize=16)
def _quickest_nodes(nside: int, layout: Layout) -> tuple[Nodes | None, float]:
    """The nodes to sum on, or None for the map's own rings, and the seconds that a field then takes."""
    if layout.lmax > highest_lmax(nside):
        raise InputError(f"lmax={layout.lmax} is far beyond nside {nside}; use lmax <= {highest_lmax(nside)}")
    orders = _map_orders(in_whole_groups(ring_angles(nside), repeat=True), layout)
    # A weight of the interpolation serves four sums of each order, and costs as much as 25 orders to make.
    per_node = 4 * sht.GROUP * _PRODUCT_SECONDS * float(np.sum(orders[:, 1] + 25))
    seconds: dict[Nodes | None, float] = {None: legendre_seconds(orders, layout.lmax)}
    for nodes in interpolation.candidate_nodes(layout.lmax, 2 * nside):
        sums = legendre_seconds(_map_orders(nodes.angles, layout), layout.lmax)
        seconds[nodes] = sums + per_node * (2 * nodes.reach + 30)
    best = min(seconds, key=seconds.__getitem__)
    return best, seconds[best] + 12 * nside**2 * _PIXEL_SECONDS


def transform_seconds(nside: int, layout: Layout) -> float:
    """About how long one core takes over one field."""
    return _quickest_nodes(nside, layout)[1]


def _band_groups(nside: int) -> int:
    """Wider bands share more of the set-up for each m. These keep the peak memory to healpy's."""
    return 16 if nside <= 128 else 12 if nside < 400 else 18 if nside < 700 else 26


@lru_cache(maxsize=32)
def _map_plan(
    nside: int, layout: Layout, adjoint: bool, ring_weights: tuple[float, ...] | None = None
) -> Plan:
    nodes, seconds = _quickest_nodes(nside, layout)
    angles = in_whole_groups(ring_angles(nside), repeat=True)
    weights = in_whole_groups(pixel_area(nside) * np.array(ring_weights or np.ones(2 * nside)))
    band = _band_groups(nside)
    if nodes is None:
        positions, near = np.zeros_like(weights), np.zeros((weights.size // sht.GROUP, 2), int)
        kinds = (sht.FROM_PIXELS, sht.TO_ALM) if adjoint else (sht.FROM_ALM, sht.TO_PIXELS)
        stages, slots = in_bands(kinds, len(near), band)
    else:
        positions = nodes.positions(angles)
        near = nodes.near(positions)
        angles, weights = np.hstack([nodes.angles, angles]), np.append(np.zeros(nodes.northern), weights)
        if adjoint:
            # healpy's analysis copies the map, which on large ones leaves room for wider bands.
            band += -4 if nside < 700 else 8
            stages, slots = interpolation.analysis_stages(near, nodes.northern // sht.GROUP, band)
        else:
            stages, slots = interpolation.synthesis_stages(near, nodes.northern // sht.GROUP, band)
    rings = np.vstack([angles, positions, weights, np.zeros((2, weights.size))])
    groups = np.column_stack([_map_orders(angles, layout), slots, near])
    northern, reach = nodes or (0, 0)
    kernel = sht.Plan(*layout, nside, rings, groups, stages, northern, reach, interpolation.SHARPNESS)
    return Plan(kernel, layout, seconds)


def alm_to_maps(alm: Rows, maps: Rows, layout: Layout, workers: int = 1) -> None:
    """Synthesise complex128 a_lm into float32 or float64 RING maps."""
    _map_plan(nside_of(maps[0]), layout, adjoint=False).run(alm, maps, workers)


def as_pixels(maps: Array) -> Array:
    """Maps in a form that `add_maps_to_alm` reads, copied only if they are not in one already."""
    if maps.dtype == bool:
        return np.ascontiguousarray(maps).view(np.uint8)
    return contiguous(maps, precision_of(maps))


def contiguous(values: Array, dtype: type) -> Array:
    """`values`, or a copy if they are strided, misaligned or of another type."""
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.aligned else values.copy()


def add_maps_to_alm(
    maps: Rows,
    alm: Rows,
    layout: Layout,
    workers: int = 1,
    *,
    ring_weights: Sequence[float] | None = None,
    unseen_is_zero: bool = False,
) -> None:
    """Add the adjoint of `alm_to_maps`, times the pixel area and a weight for each northern ring."""
    weights = None if ring_weights is None else tuple(ring_weights)
    plan = _map_plan(nside_of(maps[0]), layout, adjoint=True, ring_weights=weights)
    plan.run(maps, alm, workers, unseen_is_zero=unseen_is_zero)
