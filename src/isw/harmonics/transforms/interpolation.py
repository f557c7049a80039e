"""When to do the Legendre sums on fewer rings than the map has, and in what order.

The sums of one order m are a trigonometric polynomial of degree lmax in θ, so about lmax + 1 equally spaced
rings fix them, where HEALPix has 4 nside − 1. Those rings are the nodes; kernels/sht_interpolation.h goes
between them and the map's. The work sweeps from the pole to the equator, and holds only a window of nodes.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from isw._base.types import Array
from isw._base.workers import slices
from isw._core import sht

Stage: TypeAlias = tuple[int, int, int]
"""A kind, and a range of groups of rings. The groups of nodes come before the map's."""

SHARPNESS = 28.0
"""The interpolation errs by about exp(−SHARPNESS) of the largest sum."""
READ_AT_ONCE = 12
"""Groups of the map's rings that an analysis holds besides the nodes."""


class Nodes(NamedTuple):
    """The rings at θ = (j + ½) `spacing`, of which `northern` lie above the equator."""

    northern: int
    reach: float
    """How many nodes on either side of a ring give its sums."""

    @classmethod
    def for_band_limit(cls, lmax: int, northern: int) -> "Nodes":
        """The more nodes beyond those that lmax needs, the shorter the reach."""
        return cls(northern, SHARPNESS / (math.pi * (1 - lmax / (2 * northern))))

    @property
    def spacing(self) -> float:
        return math.pi / (2 * self.northern)

    @property
    def angles(self) -> Array:
        theta = (np.arange(self.northern) + 0.5) * self.spacing
        return np.array([np.cos(theta), np.sin(theta)])

    def positions(self, angles: Array) -> Array:
        """The nodes and then these rings, on a scale that puts the nodes at 0, 1, 2 …"""
        return np.append(np.arange(self.northern), np.arctan2(angles[1], angles[0]) / self.spacing - 0.5)

    def near(self, positions: Array) -> Array:
        """For each group, the range of the other grid's rings within reach, in whole vectors of 8."""
        nodes, rings = positions[: self.northern], positions[self.northern :]
        reached = np.array([rings[:: sht.GROUP] - self.reach, rings[sht.GROUP - 1 :: sht.GROUP] + self.reach])
        of_rings = np.searchsorted(nodes, reached)
        reached = np.array([nodes[:: sht.GROUP] - self.reach, nodes[sht.GROUP - 1 :: sht.GROUP] + self.reach])
        first, stop = np.hstack([self.northern + np.searchsorted(rings, reached), of_rings])
        return np.array([first // 8 * 8, -(-stop // 8) * 8]).T


def candidate_nodes(lmax: int, most: int) -> list[Nodes]:
    """Grids of fewer than `most` northern nodes that are worth pricing."""
    counts = {sht.GROUP * math.ceil((lmax + 1) / 2 * (1 + 0.1 * 1.2**k) / sht.GROUP) for k in range(24)}
    grids = [Nodes.for_band_limit(lmax, count) for count in sorted(counts) if count < most]
    # The kernel reflects the nodes once at the pole and once at the equator.
    return [nodes for nodes in grids if nodes.reach < nodes.northern]


def synthesis_stages(near: Array, node_groups: int, window: int) -> tuple[list[Stage], Array]:
    """Fill the window with nodes, write the rings that they complete, and drop the nodes that are spent.

    Returns the stages and each group's slot.
    """
    first, stop = near[node_groups:, 0] // sht.GROUP, -(-near[node_groups:, 1] // sht.GROUP)
    window = min(node_groups, max(window, 2 * int((stop - first).max())))
    stages, summed, written = [], 0, 0
    while written < len(first):
        filled = min(node_groups, int(first[written]) + window)
        ready = int(np.searchsorted(stop, filled, side="right"))
        stages += [
            (sht.FROM_ALM, summed, filled),
            (sht.TO_PIXELS, node_groups + written, node_groups + ready),
        ]
        summed, written = filled, ready
    return stages, np.append(np.arange(node_groups) % window, np.zeros(len(first), int))


def analysis_stages(near: Array, node_groups: int, band: int) -> tuple[list[Stage], Array]:
    """Spread a few of the map's rings at a time, and sum the nodes once a `band` of groups is complete."""
    first, stop = near[:node_groups].T
    stages, summed, window = [], 0, 0
    for groups in slices(len(near) - node_groups, READ_AT_ONCE):
        start, end = node_groups + groups.start, node_groups + groups.stop
        spent, complete = np.searchsorted(stop, [start * sht.GROUP, end * sht.GROUP], side="right").tolist()
        touched = int(np.searchsorted(first, end * sht.GROUP))
        stages += [(sht.FROM_PIXELS, start, end), (sht.SPREAD, spent, touched)]
        window = max(window, touched - summed)
        if complete == node_groups or min(complete - summed, 3 * (node_groups - complete)) >= band:
            stages.append((sht.TO_ALM, summed, complete))
            summed = complete
    ring_slots = window + np.arange(len(near) - node_groups) % READ_AT_ONCE
    return stages, np.append(np.arange(node_groups) % window, ring_slots)
