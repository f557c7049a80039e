"""The tracers of an analysis in harmonic space, and the spectra that they are taken to have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Modes
from isw.harmonics.bands import Band, sky_lmax, theory_lmax
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import multiplicity, with_length
from isw.sky.map_power import check_length, power_in_maps
from isw.sky.observed import SkyView
from isw.theory.curves import Curve
from isw.theory.predictions import SpectraByBias, spectra_by_bias
from isw.theory.spectra import Spectra
from isw.theory.tracers import Galaxies
from isw.tracers.bias_and_noise import TracerFit, settle
from isw.tracers.cmb_side import check_overlap
from isw.tracers.power import MaskedPower, Shapes, finest_multipole
from isw.tracers.reconstruction import Reconstruction
from isw.tracers.tracer import Theory, Tracer

LEAST_OVERLAP = 0.01
SIGNIFICANT = 4
CROSS_DOUBT = 0.05
"""How far a wrong n(z) or bias may move the predicted correlation of two tracers."""
COPIES = 0.999


@dataclass(frozen=True, eq=False)
class TracerModel:
    """The tracers' theory at their settled biases, and what their maps show besides.

    `power`, of shape (n, n, L), is the maps' whole spectrum: clustering through their windows, `noise` and
    `excess`, which have that shape too. `windows` and `unshunned` have shape (n, L). `bias_doubt` is the
    relative error that each tracer's bias gives to its correlation with the CMB.
    """

    spectra: Spectra
    windows: Array
    power: Array
    noise: Array
    excess: Array
    unshunned: Array
    fitted: Sequence[Array]
    bias_doubt: Array
    fits: tuple[TracerFit, ...]
    notes: tuple[str, ...]
    doubts: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class TracerSet:
    """Observed tracers as masked harmonics, `data`, of shape (n, modes). With a theory they have a model."""

    tracers: Sequence[Tracer]
    footprints: Sequence[Footprint]
    data: Modes
    band: Band
    theory: Theory | None
    workers: int = 1
    by_bias: SpectraByBias | None = None

    @property
    def lmax(self) -> int:
        return self.band.lmax

    @cached_property
    def model(self) -> TracerModel | None:
        return None if self.theory is None else _model(self, self.theory)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed of the maps, and then by the model."""
        own = (note for tracer in self.tracers for note in self.named(tracer, tracer.sky.notes))
        return (*own, *(self.model.notes if self.model else ()))

    @property
    def doubts(self) -> tuple[str, ...]:
        own = (doubt for tracer in self.tracers for doubt in self.named(tracer, tracer.sky.doubts))
        return (*own, *(self.model.doubts if self.model else ()))

    def named(self, tracer: Tracer, sentences: Sequence[str]) -> list[str]:
        """Each after the tracer's name, where there are several."""
        return [f"{tracer.name}: " * (len(self.tracers) > 1) + each for each in sentences]

    @cached_property
    def used(self) -> Array:
        """Shape (n, L): the multipoles within each tracer's own range."""
        ell = np.arange(self.footprints[0].lmax + 1)
        return np.array(
            [(ell >= (each.lmin or 0)) & (ell <= (each.lmax or ell[-1])) for each in self.tracers]
        )

    @cached_property
    def reconstruction(self) -> Reconstruction:
        model = self.model
        assert model is not None
        spectra, length = model.spectra, model.power.shape[-1]
        cross, late = (
            with_length(each, length) * model.windows for each in (spectra.gt_matrix, spectra.gt_late_matrix)
        )
        return Reconstruction(
            self.footprints, model.power, cross, self.lmax, self.workers, late, self.used, model.unshunned
        )

    @cached_property
    def predicted(self) -> Modes:
        """The ISW field's expectation given the observed pixels."""
        return self.reconstruction.from_cut_sky(self.data[None])[0]

    def check_overlap(self, cmb: Footprint) -> None:
        for tracer, footprint in zip(self.tracers, self.footprints, strict=True):
            check_overlap(cmb, footprint, tracer.name)

    def modelled_like(self, other: "TracerSet") -> bool:
        """Whether the two have the same footprints and weights, and so can be solved for together."""
        return (
            self.model is not None
            and other.model is not None
            and list(self.footprints) == list(other.footprints)
            and (self.model is other.model or np.array_equal(self.model.power, other.model.power))
        )

    def sharing(self, clean: "TracerSet") -> "TracerSet":
        """Itself, from now on using the reconstruction of `clean` if that is modelled alike.

        Both must have been given their spectra and noise. A lone tracer's model then depends on its map only
        through excess power, so with none it takes that of `clean` unfitted, notes and all.
        """
        assert clean.model is not None
        if len(self.tracers) == 1 and list(self.footprints) == list(clean.footprints):
            steps, _ = MaskedPower.of(self.data[0], self.footprints[0]).staircase(clean.model.fitted[0])
            if not steps:
                self.__dict__["model"] = clean.model
        if self.modelled_like(clean):
            self.__dict__["reconstruction"] = clean.reconstruction
        return self

    def without_template(self, name: str) -> "TracerSet":
        """The same maps, with this template left in them and their model fitted anew."""
        footprints = [
            tracer.sky.without_template(footprint, name)
            for tracer, footprint in zip(self.tracers, self.footprints, strict=True)
        ]
        return replace(self, footprints=footprints, data=_harmonics(self.tracers, footprints, self.workers))


def fit_tracers(
    tracers: Sequence[Tracer], theory: Theory | None, band: Band, frame: str = "galactic", workers: int = 1
) -> TracerSet:
    """Bring observed tracers to harmonics in one frame, and project their theory."""
    nside, spectra = min(tracer.sky.nside for tracer in tracers), theory.spectra if theory else None
    if spectra is not None:
        check_length("gg", spectra.gg, band.lmax, nside)
        check_length("gt", spectra.gt, band.lmax)
    for tracer in tracers:
        if (tracer.lmin or 0) > band.lmax or (tracer.lmax or band.lmax) < band.lmin:
            raise InputError(
                f"{tracer.name} has no multipole within l={band.lmin}…{band.lmax}; widen its range"
            )
    limit = sky_lmax(band.lmax, nside, None if spectra is None else spectra.gg.shape[-1] - 1)
    footprints: list[Footprint] = []
    for tracer in tracers:
        alike = next(other.sky for other in tracers if tracer.sky.sees_like(other.sky))
        footprints.append(alike.footprint(limit, frame=frame, name=str(tracer.name), workers=workers))
    data, by_bias = _harmonics(tracers, footprints, workers), None
    if theory is not None and spectra is None:
        sources = [source for tracer in tracers if (source := tracer.source)]
        reach = max(theory_lmax(band.lmax, tracer.sky.nside) for tracer in tracers)
        by_bias = spectra_by_bias(sources, lmax=reach, **theory.options)
    return TracerSet(tracers, footprints, data, band, theory, workers, by_bias)


def _harmonics(tracers: Sequence[Tracer], footprints: Sequence[Footprint], workers: int) -> Modes:
    data = np.vstack(
        [
            tracer.sky.harmonics(each, each.lmax, workers)
            for tracer, each in zip(tracers, footprints, strict=True)
        ]
    )
    for tracer, modes in zip(tracers, data, strict=True):
        scale = max(tracer.sky.values.max(), -tracer.sky.values.min())
        if not np.abs(modes).max() > 1e-11 * scale or scale < 1e-14:
            raise InputError(f"{tracer.name} is constant once its monopole, dipole and templates are removed")
    return data


def _model(seen: TracerSet, theory: Theory) -> TracerModel:
    tracers, lmax, by_bias = seen.tracers, seen.footprints[0].lmax, seen.by_bias
    if by_bias is not None:
        shapes = list(map(Shapes, by_bias.auto_terms, by_bias.nonlinear))
    else:
        assert theory.spectra is not None
        shapes = [Shapes(np.outer([0, 0, 1], gg), 0 * gg) for gg in theory.spectra.gg_diagonal]
    measured = map(MaskedPower.of, seen.data, seen.footprints)
    settled = [settle(*each, seen.band) for each in zip(tracers, measured, shapes, strict=True)]
    views, scales, errors, noises, excesses, unshunned, fitted, fits, notes, doubts = zip(
        *settled, strict=True
    )

    spectra, bias_doubt = theory.spectra, np.zeros(len(tracers))
    if by_bias is not None:
        spectra, ell = by_bias.at(scales), slice(2, seen.lmax + 1)
        scaling = by_bias.cross_terms[:, 1, ell].sum(1) / spectra.gt_matrix[:, ell].sum(1)
        bias_doubt = scaling * errors
    assert spectra is not None
    identity = np.eye(len(tracers))[..., None]
    clustering, noise, excess = (
        _in_maps(spectra.gg_matrix, views, lmax),
        identity * noises,
        identity * excesses,
    )
    said = [*_theory_notes(tracers, theory), *(note for own in notes for note in own)]
    if len(tracers) > 1:
        pairs = Pairs(seen.data, seen.footprints, clustering + noise, np.array(excesses))
        common = pairs.shared_noise(np.array(noises), _may_share_sources(tracers, spectra))
        noise, excess = noise + common[..., None], pairs.shared_excess(common)
        said += [
            f"{tracers[i].name} and {tracers[j].name} share a noise of {common[i, j]:.3g} sr, "
            "as if by common sources."
            for i, j in zip(*np.nonzero(np.triu(common)), strict=True)
        ]
    return TracerModel(
        spectra,
        np.array([view.window(lmax) for view in views]),
        clustering + noise + excess,
        noise,
        excess,
        np.array(unshunned),
        fitted,
        bias_doubt,
        fits,
        tuple(said),
        tuple(doubt for own in doubts for doubt in own),
    )


def _in_maps(gg: Array, views: Sequence[SkyView], lmax: int) -> Array:
    """The (n, n, L) spectra that the maps show. Those with one grid and beam are done together."""
    kinds: dict[bytes, list[int]] = {}
    for index, view in enumerate(views):
        kinds.setdefault(f"{view.nside} {view.frame}".encode() + view.window(lmax).tobytes(), []).append(
            index
        )
    power = np.empty((len(views), len(views), lmax + 1))
    for rows in kinds.values():
        for columns in kinds.values():
            block = np.ix_(rows, columns)
            power[block] = power_in_maps(gg[block], views[rows[0]], views[columns[0]], lmax)
    return power


def _may_share_sources(tracers: Sequence[Tracer], spectra: Spectra) -> Array:
    """Galaxies at the same redshifts, which their clustering on small scales shows."""
    counted = np.array([not tracer.lensing for tracer in tracers])
    gg = spectra.gg_matrix[..., spectra.gg.shape[-1] // 2]
    overlapping = gg > 0.02 * np.sqrt(np.outer(np.diag(gg), np.diag(gg)))
    return np.outer(counted, counted) & overlapping & ~np.eye(len(tracers), dtype=bool)


def _theory_notes(tracers: Sequence[Tracer], theory: Theory) -> list[str]:
    if theory.spectra is not None:
        return ["The theory is the spectra that were given."]
    options, full = theory.options, theory.options["physics"] == "full"
    method = "Limber's approximation" if options["limber"] else "the full Bessel integral"
    said = [
        f"{'Theory' if full else 'Linear theory'} in the {options['cosmology'].name} cosmology, by {method}"
        + (", with non-linear power and the whole correlation with the temperature." if full else ".")
    ]
    said += ["The CMB spectrum is the one given."] if theory.own_tt else []
    for tracer in tracers:
        if not isinstance(source := tracer.source, Galaxies):
            continue
        curves = (source.nz, source.bias, source.magnification)
        said += [note for curve in curves if isinstance(curve, Curve) for note in curve.notes]
        if not tracer.bias_freedom:
            bias = f"{tracer.bias:g}, as given" if isinstance(tracer.bias, Real) else "the table given"
            said.append(f"The bias of {tracer.name} is {bias}.")
        distorted = full and not options["limber"] if tracer.rsd is None else tracer.rsd
        effects = ["magnification bias"] * (tracer.magnification is not None)
        if effects := effects + ["redshift-space distortions"] * distorted:
            said.append(f"The theory of {tracer.name} includes {' and '.join(effects)}.")
    return said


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
