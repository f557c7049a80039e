"""Rings of constant latitude, laid out in the bands that the transform kernel takes.

Only northern rings are listed: each stands for its mirror image too. A band is small enough for its
Fourier coefficients to stay in cache, and to take less memory than a map.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array
from isw._base.workers import slices
from isw._core import sht
from isw.harmonics.modes import precision_of
from isw.harmonics.transforms.crew import Crew

Rows: TypeAlias = Sequence[Array] | Array
"""Contiguous maps or sets of a_lm: each field of the first sky, then of the next."""

MAX_SPIN = 16
_COST_OF_A_PIXEL = 16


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


@dataclass(frozen=True)
class Band:
    """A stretch of whole groups from a list of rings."""

    layout: Layout
    rings: slice
    angles: Array
    """Cosines, then sines, of the colatitudes."""
    orders: Array
    """For each group, the first m that matters and the one after the last."""
    cost: float
    cost_below: Array
    """The share of the cost that lies below each m."""

    def over_orders(self, work: Callable[[int, int], None], crew: Crew) -> None:
        """Call ``work(first, stop)`` on ranges of m."""
        crew.share(work, self.layout.mmax + 1, self.cost, self._order_edges)

    def _order_edges(self, pieces: int) -> Array:
        return np.searchsorted(self.cost_below, np.arange(pieces + 1) / pieces)

    def over_groups(self, work: Callable[[int, int], None], ring_length: int, crew: Crew) -> None:
        """Call ``work(first, stop)`` on ranges of groups."""
        groups = len(self.orders)
        cost = 2 * _COST_OF_A_PIXEL * ring_length * groups * sht.GROUP
        crew.share(
            work, groups, cost, lambda pieces: [groups * piece // pieces for piece in range(pieces + 1)]
        )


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


def make_bands(angles: Array, first_order: Array, stop_order: Array, layout: Layout, most: int) -> list[Band]:
    """Bands of at `most` so many groups of rings, each with the range of m that it needs."""
    first, stop = (
        first_order.reshape(-1, sht.GROUP).min(axis=1),
        stop_order.reshape(-1, sht.GROUP).max(axis=1),
    )
    orders = np.stack([first, stop], axis=1).astype(np.int32)
    m = np.arange(layout.mmax + 1)
    count = math.ceil(len(orders) / most)
    bands = []
    for groups in slices(len(orders), math.ceil(len(orders) / count)):
        rings = slice(groups.start * sht.GROUP, groups.stop * sht.GROUP)
        active = np.count_nonzero((first[groups, None] <= m) & (m < stop[groups, None]), axis=0)
        cost = np.cumsum(np.append(0, active * (layout.lmax + 1 - m) * sht.GROUP * layout.fields))
        bands.append(
            Band(layout, rings, angles[:, rings].copy(), orders[groups], int(cost[-1]), cost / cost[-1])
        )
    return bands


def opened(bands: Sequence[Band]) -> Iterator[tuple[Band, sht.Band]]:
    """Each band in turn with its kernel. They share one buffer."""
    layout = bands[0].layout
    sums = np.empty(4 * bands[0].angles.shape[1] * (layout.mmax + 1) * layout.fields)
    for band in bands:
        yield band, sht.Band(layout.lmax, layout.mmax, layout.spin, band.angles, band.orders, sums)


@lru_cache(maxsize=16)
def _map_bands(nside: int, layout: Layout) -> list[Band]:
    if layout.lmax > highest_lmax(nside):
        raise InputError(f"lmax={layout.lmax} is far beyond nside {nside}; use lmax <= {highest_lmax(nside)}")
    angles = in_whole_groups(ring_angles(nside), repeat=True)
    stop = order_limit(angles, layout)
    # Wider bands share more of the set-up for each m. These keep the peak memory below healpy's.
    most = 12 if nside < 400 else 16 if nside <= 512 else 24
    return make_bands(angles, np.zeros_like(stop), stop, layout, most)


def alm_to_maps(alm: Rows, maps: Rows, layout: Layout, workers: int = 1) -> None:
    """Synthesise complex128 a_lm into float32 or float64 RING maps."""
    nside = nside_of(maps[0])
    with Crew(workers) as crew:
        for band, kernel in opened(_map_bands(nside, layout)):
            for sky in range(0, len(maps), layout.fields):
                band.over_orders(partial(kernel.from_alm, alm[sky], alm[sky + layout.fields - 1]), crew)
                for field in range(layout.fields):
                    write = partial(kernel.to_pixels, maps[sky + field], field, band.rings.start)
                    band.over_groups(write, 4 * nside, crew)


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
    nside = nside_of(maps[0])
    bands = _map_bands(nside, layout)
    weights = np.full(bands[-1].rings.stop, pixel_area(nside))
    if ring_weights is not None:
        weights[: 2 * nside] *= ring_weights
    with Crew(workers) as crew:
        for band, kernel in opened(bands):
            options = band.rings.start, weights[band.rings], unseen_is_zero
            for sky in range(0, len(maps), layout.fields):
                for field in range(layout.fields):
                    read = partial(kernel.from_pixels, maps[sky + field], field, *options)
                    band.over_groups(read, 4 * nside, crew)
                band.over_orders(partial(kernel.add_to_alm, alm[sky], alm[sky + layout.fields - 1]), crew)
