"""The CMB side of a detection: its mask, its spectrum, and null skies that pass through both."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from isw._base import progress
from isw._base.streams import stream
from isw._base.types import Array, Modes, Spectrum
from isw._base.workers import in_threads, slices
from isw.detection.inpainting import Inpainting
from isw.harmonics.bands import weighting_lmax
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.masked.weighting import Weighting
from isw.harmonics.modes import mode_count, per_mode, with_lmax

NULL_STREAM = 0
BATCH = 32
SIGNAL_SKIES = 128


class Skies(NamedTuple):
    """A stack of CMB skies: the masked harmonics A M̃ y, and the modes after inpainting."""

    data: Modes
    filled: Modes


@dataclass(frozen=True, eq=False)
class Calibration:
    """Null skies depend on nothing in the galaxy map, so any number of those can share one calibration.

    `power` is the spectrum of the map, up to the footprint's band limit. `own_skies`, if given, returns the
    masked harmonics of a slice of the user's own simulations, which then replace the Gaussian null skies.
    The null skies stream by in batches, unless they are `kept` in memory.
    """

    footprint: Footprint
    power: Spectrum
    lmax: int
    simulations: int
    seed: int
    inpainting: Inpainting = field(default_factory=Inpainting)
    workers: int = 1
    sparsity_from_power: bool = True
    own_skies: Callable[[slice], Modes] | None = None
    kept: Sequence[Skies] | None = None

    @property
    def analytic(self) -> bool:
        """With no gaps, every statistic is linear in a Gaussian sky and needs no simulation."""
        return self.footprint.full and self.own_skies is None

    @property
    def data_lmax(self) -> int:
        """How far the masked harmonics of a CMB map are needed."""
        return weighting_lmax(self.lmax, self.footprint.nside, self.footprint.lmax)

    @property
    def signal_skies(self) -> int:
        return min(SIGNAL_SKIES, max(self.simulations, BATCH))

    @cached_property
    def weighting(self) -> Weighting:
        return Weighting([self.footprint], self.power[None, None, : self.data_lmax + 1], self.workers)

    def skies(self, data: Modes, workers: int | None = None) -> Skies:
        power = self.power if self.sparsity_from_power else None
        return Skies(
            data, self.inpainting.fill(data, self.footprint, self.lmax, power, workers or self.workers)
        )

    def on_full_sky(self, weights: Modes) -> Modes:
        """For statistics `weights` · A M̃ y, their weights on the modes of the unmasked sky."""
        return self.footprint.apply(weights, lmax_out=self.footprint.lmax, workers=self.workers)

    def covariance(self, first: Modes, second: Modes) -> Array:
        """The null covariance of two statistics, from their weights `on_full_sky`."""
        return np.vecdot(first * per_mode(self.power), second)

    def null_skies(self) -> Iterator[Skies]:
        return self._stream_null_skies() if self.kept is None else iter(self.kept)

    def keeping_null_skies(self, workers: int) -> "Calibration":
        """With the inpainted null skies in memory. Their masked harmonics are left out, which halves it."""
        streamed = replace(self, workers=workers).null_skies()
        return replace(self, kept=[Skies(data[:, :0].copy(), filled) for data, filled in streamed])

    def with_signal(self, signal: Modes, traced: Spectrum) -> Iterator[Modes]:
        """The first Gaussian null skies, inpainted with the ISW field `signal`, whose spectrum is `traced`.

        A stack of up to `BATCH` fields gives one sky for each.
        """
        count = self.signal_skies if signal.ndim == 1 else len(signal)
        rest = np.sqrt(np.clip(1 - traced / self.power[: len(traced)].clip(1e-300), 0, 1))

        def filled(rows: slice) -> Modes:
            skies = self._draw(rows)
            skies[:, : signal.shape[-1]] = with_lmax(skies, self.lmax) * per_mode(rest) + signal
            return self.skies(self._masked(skies), 1).filled

        with progress.task("Response", count) as advance:
            for skies in in_threads(filled, slices(count, BATCH), self.workers):
                yield skies
                advance(len(skies))

    def _stream_null_skies(self) -> Iterator[Skies]:
        def null(rows: slice) -> Skies:
            return self.skies(self.own_skies(rows) if self.own_skies else self._masked(self._draw(rows)), 1)

        with progress.task("Null skies", self.simulations) as advance:
            for skies in in_threads(null, slices(self.simulations, BATCH), self.workers):
                yield skies
                advance(len(skies.data))

    def _draw(self, rows: slice) -> Modes:
        skies: Array = np.empty((rows.stop - rows.start, mode_count(self.footprint.lmax)), np.float32)
        for index, sky in enumerate(skies, rows.start):
            stream(self.seed, NULL_STREAM, index).standard_normal(out=sky, dtype=np.float32)
        skies *= per_mode(np.sqrt(self.power, dtype=np.float32))
        return skies

    def _masked(self, skies: Modes) -> Modes:
        return self.footprint.apply(skies, lmax_out=self.data_lmax)
