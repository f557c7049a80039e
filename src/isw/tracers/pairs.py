"""What two tracers have in common besides their clustering: sources, and systematics."""

from collections.abc import Sequence

import numpy as np

from isw._base.types import Array, Modes
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import multiplicity
from isw.tracers.power import finest_multipole

LEAST_OVERLAP = 0.01
SIGNIFICANT = 4
CROSS_DOUBT = 0.05
"""How far a wrong n(z) or bias may move the predicted correlation of two tracers."""
COPIES = 0.999


class Pairs:
    """The cross spectra of n maps, against a model `power` (n, n, L) and their own `excess` (n, L)."""

    def __init__(self, data: Modes, footprints: Sequence[Footprint], power: Array, excess: Array) -> None:
        self.lmax, self.excess = min(map(finest_multipole, footprints)), excess
        distinct = list(dict.fromkeys(footprints))
        places = [distinct.index(each) for each in footprints]
        overlaps = np.array([[first.overlap(second) for second in distinct] for first in distinct])
        self.overlap = overlaps[np.ix_(places, places)]
        self.modes = np.where(self.overlap > LEAST_OVERLAP, self.overlap, 0)[..., None] * multiplicity(
            self.lmax
        )
        sums = [(part := data[:, ell**2 : (ell + 1) ** 2]) @ part.T for ell in range(self.lmax + 1)]
        measured = np.stack(sums, axis=-1) / np.where(self.modes > 0, self.modes, np.inf)
        self.measured, self.power = measured, power[..., : self.lmax + 1]
        self.own = np.einsum("iil->il", self.power) + excess[:, : self.lmax + 1]

    def shared_noise(self, noise: Array, possible: Array) -> Array:
        """The (n, n) white noise of sources counted twice. It cannot pass either map's own `noise`."""
        ell = slice(max(2, self.lmax // 2), self.lmax + 1)
        own, level = self.own[:, ell], noise[:, ell].min(1)
        products = own[:, None] * own
        weights = self.modes[..., ell] / (products + self.power[..., ell] ** 2) + 1e-300
        total = weights.sum(-1)
        common = np.vecdot(weights, (self.measured - self.power)[..., ell]) / total
        clustering = np.sqrt(np.maximum(own - level[:, None], 0))
        doubt = CROSS_DOUBT * np.vecdot(weights, clustering[:, None] * clustering) / total
        most, error = np.minimum.outer(level, level), np.hypot(total**-0.5, doubt)
        # More than `most` is a fault of the model or a systematic, and no sign of common sources.
        found = (common > SIGNIFICANT * error) & (common < most + SIGNIFICANT * error)
        sums = self.measured[..., ell].sum(-1)
        copies = (sums > COPIES * np.sqrt(np.outer(np.diag(sums), np.diag(sums)))) & (self.overlap > 0)
        common = np.where(copies | (common > most - 2 * total**-0.5), most, common)
        return np.where(possible & (found | copies), common, 0)

    def shared_excess(self, common: Array) -> Array:
        """The (n, n, L) excess power. Its correlation between the maps is measured in octaves."""
        size, residual = np.sqrt(self.excess), self.measured - self.power - common[..., None]
        correlation = np.repeat(np.eye(len(size))[..., None], size.shape[1], axis=-1)
        for octave in range(1, self.lmax.bit_length()):
            ell = slice(2**octave, min(2 ** (octave + 1), self.lmax + 1))
            dirty = np.flatnonzero(self.excess[:, ell].any(1))
            if len(dirty) < 2:
                continue
            block, own = np.ix_(dirty, dirty), self.own[dirty, ell]
            weights = (self.excess[dirty, ell] > 0) / np.sqrt(own)
            weights = weights[:, None] * weights * multiplicity(self.lmax)[ell]
            sums = np.vecdot(weights, residual[block][..., ell])
            scale = np.sqrt(
                np.maximum(np.diag(sums), np.vecdot(np.einsum("iil->il", weights), self.excess[dirty, ell]))
            )
            # A few modes always look correlated, and weights that trusted that would let the excess through.
            modes = self.modes[block][..., ell].sum(-1)
            shrunk = np.clip(sums / np.outer(scale, scale), -1, 1) * modes / (modes + 2 * len(dirty))
            np.fill_diagonal(shrunk, 1)
            values, vectors = np.linalg.eigh(shrunk)
            positive = vectors * np.maximum(values, 0.01) @ vectors.T
            positive /= np.sqrt(np.outer(np.diag(positive), np.diag(positive)))
            correlation[(*block, slice(ell.start, None if ell.stop > self.lmax else ell.stop))] = positive[
                ..., None
            ]
        return correlation * size[:, None] * size
