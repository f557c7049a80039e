"""Templates under a filling: taken out of the maps, and fitted together with the field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isw._base.types import Array, Modes
from isw.filling.wiener import WienerSolver
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import lmax_of, with_lmax
from isw.harmonics.transforms import pixel_area
from isw.sky.observed import SkyView


def subtract_templates(view: SkyView, amplitudes: Array, maps: Sequence[Array] | Array) -> None:
    """In place, on the observed pixels."""
    for template, column in zip(view.template_maps, amplitudes.T, strict=True):
        for sky, amplitude in zip(maps, column, strict=True):
            sky -= amplitude * template


@dataclass(frozen=True, eq=False)
class MarginalisedTemplates:
    """Amplitudes with a flat prior, fitted together with the field.

    Least squares would take the sky's chance likeness to a template for the template. Here each is filtered
    as a map is, and its amplitude comes from the part that the field cannot mimic. `unsolved` is the
    solver's residual, with which its error enters the amplitudes only at second order.
    """

    weighted: Array
    filtered: Modes
    unsolved: Modes
    covariance: Array
    means: Array

    @classmethod
    def of(cls, footprint: Footprint, solver: WienerSolver, workers: int) -> "MarginalisedTemplates":
        means, maps = footprint.means, np.array(footprint.templates, float)
        harmonics = footprint.harmonics(maps, solver.operator.lmax, workers)
        filtered = solver.solve(harmonics, workers)
        unsolved = solver.apply(filtered, workers) - harmonics
        weighted = maps * footprint.weights * pixel_area(footprint.nside)
        gram = weighted @ maps.T
        information = gram + (unsolved - harmonics) @ filtered.T
        # A template that is constant or repeated, or is a dipole, adds nothing.
        size = np.sqrt(np.diag(gram) + 1e-12 * means**2 + 1e-300)
        values, vectors = np.linalg.eigh(information / np.outer(size, size))
        kept = values > 10 * solver.tolerance**2 + 1e-12
        axes = vectors[:, kept] / size[:, None]
        return cls(weighted, filtered, unsolved, axes / values[kept] @ axes.T, means)

    def overlaps(self, maps: Array) -> Array:
        return np.einsum("sp,tp->st", maps, self.weighted)

    def fit(self, overlaps: Array, data: Modes, modes: Modes) -> Array:
        """The amplitudes in maps of these `overlaps` and masked harmonics. It mends the filtered `modes`."""
        data = with_lmax(data, lmax_of(modes))
        # einsum, unlike BLAS, sums each sky in the same order whatever the size of the stack.
        overlaps = overlaps - np.einsum("sm,tm->st", data, self.filtered)
        overlaps += np.einsum("sm,tm->st", modes, self.unsolved)
        amplitudes = np.einsum("st,tu->su", overlaps, self.covariance)
        modes -= np.einsum("st,tm->sm", amplitudes, self.filtered)
        modes[:, 0] -= np.vecdot(amplitudes, self.means) * math.sqrt(4 * math.pi)
        return amplitudes
