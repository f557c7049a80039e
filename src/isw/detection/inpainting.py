"""The inpainting that data and null skies all pass through."""

from dataclasses import dataclass

import numpy as np

from isw._base.types import Modes, Spectrum
from isw.filling.sparse import inpaint_modes, sparsity_weights
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import with_lmax


@dataclass(frozen=True)
class Inpainting:
    threshold: str = "soft"
    iterations: int = 50
    flat_weights: bool = False

    def fill(
        self, data: Modes, footprint: Footprint, lmax: int, power: Spectrum | None, workers: int
    ) -> Modes:
        """The modes of maps that keep their observed pixels and have their gaps inpainted."""
        data = np.ascontiguousarray(with_lmax(data, lmax))
        if footprint.full:
            return data
        return inpaint_modes(
            footprint.operator(lmax),
            data,
            weights=sparsity_weights(lmax, power, self.flat_weights),
            iterations=self.iterations,
            threshold=self.threshold,
            completed=True,
            workers=workers,
        )
