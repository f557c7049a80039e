"""A mask with the monopole, the dipole and any templates projected out of its pixels."""

import copy
import math
from collections.abc import Iterator, Sequence

import numpy as np

from isw._base.types import Array, Mask, Modes, Spectrum
from isw._base.workers import slices
from isw._core.masked import times_low_modes
from isw.harmonics.masked.coupling import coupling_matrix
from isw.harmonics.masked.operator import MaskedOperator
from isw.harmonics.modes import cross_power, lmax_of, mode_count, per_mode, with_lmax
from isw.harmonics.transforms import analyse, nside_of, pixel_area, rotate, synthesise

LOW_MODES = mode_count(1)
PIXELS_AT_ONCE = 2**23


class Footprint:
    """M̃, which masks a map and then removes its least-squares fit by those components.

    Everything is held as harmonics up to `lmax`, turned by `rotation`. Maps in different frames and
    of different nside therefore meet without any interpolation. `weights`, which are zero where nothing
    is observed, take the mask's place in both the product and the fit. Without `dipole`, only the
    templates are removed. A footprint with neither option `is_standard`, and so is worth keeping.

    On harmonics it is G̃ = G − UᵀU, where G comes from `mask_modes` and the rows of U are `removed`.
    """

    def __init__(
        self,
        observed: Mask,
        lmax: int,
        *,
        templates: Sequence[Array] = (),
        weights: Array | None = None,
        dipole: bool = True,
        rotation: Array | None = None,
        workers: int = 1,
    ) -> None:
        self.observed, self.lmax, self.rotation = observed, lmax, rotation
        self.nside = nside_of(observed)
        self.sky_fraction = np.count_nonzero(observed) / observed.size
        self.full = self.sky_fraction == 1
        self.weights: Array = observed if weights is None else weights
        self.mask_modes = self._turned(analyse(self.weights, 2 * lmax, workers, dtype=float), workers)
        self._operators = {lmax: MaskedOperator(self.mask_modes, lmax)}
        self.dipole, self._low = dipole, LOW_MODES if dipole else 0
        # The monopole is fitted anyway, and a large one would cost a template its digits.
        self.means = np.array(
            [each.mean(where=observed, dtype=float) if dipole else 0.0 for each in templates]
        )
        self.templates = [
            np.where(observed, each - mean, 0) for each, mean in zip(templates, self.means, strict=True)
        ]
        self._by_power: tuple[Modes, Modes] | None = None
        self.is_standard = dipole and weights is None
        self._components = np.empty((self._low + len(templates), mode_count(lmax)))
        if dipole:
            times_low_modes(self.mask_modes, self._components[:LOW_MODES])
        for row, template in enumerate(self.templates, self._low):
            self._components[row] = self.harmonics(template, lmax, workers)
        lower = self._overlaps(self._components[self._low :], self.templates)
        self._gram = np.vstack([self._components[:, : self._low].T, lower])
        self._orthonormalise()
        if not self.templates:
            del self._components  # Only `without_template` needs them again.

    @property
    def weighted(self) -> bool:
        return self.weights is not self.observed

    def without_template(self, index: int) -> "Footprint":
        other = copy.copy(self)
        other.is_standard, other.means = False, np.delete(self.means, index)
        other.templates = self.templates[:index] + self.templates[index + 1 :]
        kept = np.arange(len(self._gram)) != self._low + index
        other._components, other._gram = self._components[kept], self._gram[np.ix_(kept, kept)]
        other._orthonormalise()
        return other

    def fitting_by_power(self, templates: Array, power: Spectrum, workers: int = 1) -> "Footprint":
        """The same less a stack of further templates, whose fit is weighted by the map's `power`.

        A plain fit would take much of the quadrupole for the Galaxy. Harmonics then end where `power` does.
        """
        if not len(templates):
            return self
        masked, whitening = (
            self.analyse(templates, len(power) - 1, workers),
            per_mode(np.r_[0, 0, power[2:] ** -0.5]),
        )
        units = masked / np.linalg.norm(masked * whitening, axis=1, keepdims=True).clip(1e-300)
        other = copy.copy(self)
        other.is_standard, other._by_power = (
            False,
            (units, np.linalg.pinv(units * whitening, 1e-6) * whitening[:, None]),
        )
        return other

    def squared(self, lmax: int, workers: int = 1) -> "Footprint":
        """The same with the square of its weights."""
        return Footprint(
            self.observed,
            lmax,
            templates=self.templates,
            weights=self.weights**2,
            dipole=self.dipole,
            rotation=self.rotation,
            workers=workers,
        )

    def operator(self, lmax: int) -> MaskedOperator:
        """G = A M S of the plain mask."""
        if lmax not in self._operators:
            self._operators[lmax] = self._operators[self.lmax].truncated(lmax)
        return self._operators[lmax]

    def analyse(self, maps: Array, lmax: int, workers: int = 1) -> Modes:
        """A M̃ y, for a stack of maps that are zero where they are not observed."""
        return self.separate(maps, lmax, workers)[0]

    def separate(self, maps: Array, lmax: int, workers: int = 1) -> tuple[Modes, Array]:
        """A M̃ y, and the amplitudes that were removed: of the modes with l <= 1, then of the templates."""
        data, amplitudes = np.empty((len(maps), mode_count(lmax))), np.empty((len(maps), len(self._gram)))
        for rows in slices(len(maps), max(1, PIXELS_AT_ONCE // maps.shape[1])):
            data[rows] = self.harmonics(maps[rows], lmax, workers)
            # Sums in a fixed order, which BLAS does not promise for stacks of different heights.
            fit = (self._overlaps(data[rows], maps[rows])[:, None] * self._whitening.T).sum(-1)
            for column, component in zip(fit.T, with_lmax(self.removed, lmax), strict=True):
                data[rows] -= column[:, None] * component
            amplitudes[rows] = (fit[:, None] * self._whitening).sum(-1)
        if self.dipole:
            amplitudes[:, 0] -= np.vecdot(amplitudes[:, LOW_MODES:], self.means) * math.sqrt(4 * math.pi)
        return self._less_fit_by_power(data), amplitudes

    def harmonics(self, maps: Array, lmax: int, workers: int = 1) -> Modes:
        """A M y, with nothing removed. Double precision lets a large monopole or dipole leave no trace."""
        return self._turned(analyse(self._weigh(maps), lmax, workers, dtype=float), workers)

    def removed_maps(self, workers: int = 1) -> Iterator[Array]:
        """The maps whose harmonics are the rows of `removed`."""
        for amplitudes in self._whitening.T:
            low = with_lmax(amplitudes[: self._low], 1)
            smooth = synthesise(
                low if self.rotation is None else rotate(low, self.rotation.T), self.nside, workers
            )
            yield self.weights * sum(map(np.multiply, amplitudes[self._low :], self.templates), smooth)

    def apply(self, modes: Modes, *, lmax_out: int | None = None, workers: int = 1) -> Modes:
        """G̃ = A M̃ S: what `analyse` would give for the map of these modes."""
        lmax = lmax_of(modes)
        lmax_out = lmax if lmax_out is None else lmax_out
        masked = self.operator(max(lmax, lmax_out)).apply(modes, lmax_out=lmax_out, workers=workers)
        # A product for each sky, whose sums then have the same order whatever the size of the stack.
        removed = self.removed.astype(modes.dtype, copy=False)
        fit = np.vecdot(modes[..., None, :], with_lmax(removed, lmax))
        masked -= (fit[..., None, :] @ with_lmax(removed, lmax_out))[..., 0, :]
        return self._less_fit_by_power(masked)

    def coupling(self, lmax_out: int) -> Array:
        """The matrix from a true spectrum up to `lmax` to the masked one."""
        return coupling_matrix(self.mask_power(self), lmax_out, self.lmax)

    def mask_power(self, other: "Footprint") -> Spectrum:
        """The two masks' cross spectrum, up to twice `lmax`."""
        return cross_power(self.mask_modes, with_lmax(other.mask_modes, 2 * self.lmax))

    def overlap(self, other: "Footprint") -> float:
        """The fraction of the sky in both masks: counted on a common grid, else from their harmonics."""
        if self.nside == other.nside and self.rotation is other.rotation:
            return np.count_nonzero(self.observed & other.observed) / self.observed.size
        return self.harmonic_overlap(other)

    def meets(self, other: "Footprint") -> bool:
        """Whether the two share more than a sliver of sky."""
        return bool(self.overlap(other) >= 0.02 * min(self.sky_fraction, other.sky_fraction))

    def harmonic_overlap(self, other: "Footprint") -> float:
        """The mean of the product of the two masks, or of their weights."""
        mine, theirs = (with_lmax(each.mask_modes, self.resolved_lmax(other)) for each in (self, other))
        return float(np.einsum("m,m", mine, theirs)) / (4 * np.pi)

    def resolved_lmax(self, other: "Footprint") -> int:
        """Beyond 3 nside the harmonics of a mask show the pixel lattice, and no longer its shape."""
        return min(2 * self.lmax, 2 * other.lmax, 3 * self.nside, 3 * other.nside)

    def _less_fit_by_power(self, masked: Modes) -> Modes:
        if self._by_power is not None:
            templates, weights = self._by_power
            masked -= masked @ weights @ templates
        return masked

    def _turned(self, modes: Modes, workers: int) -> Modes:
        return modes if self.rotation is None else rotate(modes, self.rotation, workers)

    def _weigh(self, maps: Array) -> Array:
        return maps * self.weights if self.weighted else maps

    def _overlaps(self, harmonics: Modes, maps: Sequence[Array] | Array) -> Array:
        """The integral of each map times each component over the observed sky."""
        products = np.empty((len(harmonics), len(self.templates)))
        for row, sky in enumerate(map(self._weigh, maps) if self.templates else ()):
            products[row] = [np.einsum("p,p", sky, each, dtype=np.float64) for each in self.templates]
        return np.hstack([harmonics[:, : self._low], products * pixel_area(self.nside)])

    def _orthonormalise(self) -> None:
        gram = self._gram
        # A constant or repeated template adds nothing, so its direction is dropped.
        scale = np.divide(1, np.sqrt(np.abs(np.diag(gram))), out=np.zeros(len(gram)), where=np.diag(gram) > 0)
        values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
        kept = values > 1e-11 * values.max(initial=0)
        self._whitening = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
        self.removed = self._whitening.T @ self._components
