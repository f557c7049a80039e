"""A mask with the monopole, the dipole and any templates projected out of its pixels."""

import copy
from collections.abc import Sequence

import numpy as np

from isw._base.types import Array, Mask, Modes
from isw._base.workers import slices
from isw.harmonics.masked.coupling import ProjectedMask, coupling_matrix
from isw.harmonics.masked.operator import MaskedOperator
from isw.harmonics.modes import cross_power, lmax_of, mode_count, with_lmax
from isw.harmonics.transforms import analyse, nside_of, pixel_area, rotate

LOW_MODES = mode_count(1)
PIXELS_AT_ONCE = 2**23


class Footprint:
    """M̃, which masks a map and then removes its least-squares fit by those components.

    Everything is held as harmonics up to `lmax`, turned by `rotation`. Maps in different frames and
    of different nside therefore meet without any interpolation.
    """

    def __init__(
        self,
        observed: Mask,
        lmax: int,
        *,
        templates: Sequence[Array] = (),
        rotation: Array | None = None,
        workers: int = 1,
    ) -> None:
        self.observed, self.lmax, self.rotation = observed, lmax, rotation
        self.nside = nside_of(observed)
        self.sky_fraction = np.count_nonzero(observed) / observed.size
        self.full = self.sky_fraction == 1
        self._operators = {lmax: MaskedOperator(self._harmonics(observed, 2 * lmax, workers), lmax)}
        self._templates = [
            np.where(observed, each - each.mean(where=observed, dtype=np.float64), 0) for each in templates
        ]
        low = self._operators[lmax].apply(np.eye(LOW_MODES), workers=workers)
        self._components = np.vstack(
            [low, *(self._harmonics(each, lmax, workers) for each in self._templates)]
        )
        self._orthonormalise()

    def without_template(self, index: int) -> "Footprint":
        other = copy.copy(self)
        other._templates = self._templates[:index] + self._templates[index + 1 :]
        other._components = np.delete(self._components, LOW_MODES + index, axis=0)
        other._orthonormalise()
        return other

    def operator(self, lmax: int) -> MaskedOperator:
        """G = A M S of the plain mask."""
        if lmax not in self._operators:
            self._operators[lmax] = self._operators[self.lmax].truncated(lmax)
        return self._operators[lmax]

    def analyse(self, maps: Array, lmax: int, workers: int = 1) -> Modes:
        """A M̃ y, for a stack of maps that are zero where they are not observed."""
        data = np.empty((len(maps), mode_count(lmax)))
        for rows in slices(len(maps), max(1, PIXELS_AT_ONCE // maps.shape[1])):
            harmonics = self._harmonics(maps[rows], lmax, workers)
            fit = self._overlaps(harmonics, maps[rows]) @ self._whitening
            data[rows] = harmonics - fit @ with_lmax(self._removed, lmax)
        return data

    def apply(self, modes: Modes, *, lmax_out: int | None = None, workers: int = 1) -> Modes:
        """G̃ = A M̃ S: what `analyse` would give for the map of these modes."""
        lmax = lmax_of(modes)
        lmax_out = lmax if lmax_out is None else lmax_out
        masked = self.operator(max(lmax, lmax_out)).apply(modes, lmax_out=lmax_out, workers=workers)
        # einsum, unlike BLAS, sums each sky in the same order whatever the size of the stack.
        removed = self._removed.astype(modes.dtype, copy=False)
        fit = np.einsum("...m,cm->...c", modes, with_lmax(removed, lmax))
        masked -= np.einsum("...c,cm->...m", fit, with_lmax(removed, lmax_out))
        return masked

    def coupling(self, lmax_out: int, other: "Footprint | None" = None) -> Array:
        """The matrix from a true spectrum up to `lmax` to the masked one, alone or across two masks."""
        return coupling_matrix(self._mask_power(other or self), lmax_out, self.lmax)

    def overlap(self, other: "Footprint") -> float:
        """The fraction of the sky in both masks: counted on a common grid, else from their harmonics."""
        if self.nside == other.nside and self.rotation is other.rotation:
            return np.count_nonzero(self.observed & other.observed) / self.observed.size
        return self.projected_mask.overlap(other.projected_mask)

    @property
    def projected_mask(self) -> ProjectedMask:
        return ProjectedMask(self._mask_modes, self._removed, self.nside)

    @property
    def _mask_modes(self) -> Modes:
        return self._operators[self.lmax].mask_modes

    def _mask_power(self, other: "Footprint") -> Array:
        return cross_power(self._mask_modes, with_lmax(other._mask_modes, 2 * self.lmax))

    def _harmonics(self, maps: Array, lmax: int, workers: int) -> Modes:
        modes = analyse(maps, lmax, workers, dtype=float)
        return modes if self.rotation is None else rotate(modes, self.rotation, workers)

    def _overlaps(self, harmonics: Modes, maps: Sequence[Array] | Array) -> Array:
        """The integral of each map times each component over the observed sky."""
        sums = [[np.einsum("p,p", sky, each, dtype=np.float64) for each in self._templates] for sky in maps]
        products = np.reshape(sums, (len(maps), len(self._templates))) * pixel_area(self.nside)
        return np.hstack([harmonics[:, :LOW_MODES], products])

    def _orthonormalise(self) -> None:
        lower = self._overlaps(self._components[LOW_MODES:], self._templates)
        gram = np.vstack([self._components[:, :LOW_MODES].T, lower])
        # A constant or repeated template adds nothing, so its direction is dropped.
        scale = np.divide(1, np.sqrt(np.abs(np.diag(gram))), out=np.zeros(len(gram)), where=np.diag(gram) > 0)
        values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
        kept = values > 1e-11 * values[-1]
        self._whitening = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
        self._removed = self._whitening.T @ self._components
