"""From users' maps to the harmonics and spectra that the tests run on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, Mask, Modes, Spectrum
from isw.detection.reconstruction import Reconstruction
from isw.detection.request import NamedTemplate
from isw.detection.tracers import SeenTracer, Tracer, TracerModel, model_tracers
from isw.harmonics.bands import Band, sky_lmax, theory_lmax
from isw.harmonics.masked.footprint import Footprint
from isw.sky.frames import frame_rotation
from isw.sky.galaxies import prepare_galaxies
from isw.sky.map_power import check_length
from isw.sky.masked_sky import MaskedSky
from isw.sky.prepare import prepare_field, template_on
from isw.theory.spectra import Spectra

FEWEST_PIXELS = 20


@dataclass(frozen=True)
class Observing:
    """How each map of an analysis is brought to harmonics: in one frame, with the same templates removed."""

    frame: str = "galactic"
    templates: Sequence[NamedTemplate] = ()
    workers: int = 1
    check: bool = True

    def footprint(self, sky: MaskedSky, lmax: int, name: str, within: Mask | None = None) -> Footprint:
        observed = sky.observed if within is None else sky.observed & within
        pixels, fewest = np.count_nonzero(observed), FEWEST_PIXELS + len(self.templates)
        if pixels < fewest:
            raise InputError(f"{name} has only {pixels} observed pixels; it needs {fewest} or more")
        return Footprint(
            observed,
            lmax,
            templates=sky.templates
            or [template_on(each.map, sky, name=each.name, check=self.check) for each in self.templates],
            rotation=None if sky.frame == self.frame else frame_rotation(sky.frame, self.frame),
            workers=self.workers,
        )


@dataclass(frozen=True, eq=False)
class TracerSet:
    """The tracers in harmonic space and, if there is a theory, their model."""

    seen: Sequence[SeenTracer]
    model: TracerModel | None
    lmax: int
    workers: int

    @property
    def data(self) -> Modes:
        """Shape (1, n, modes)."""
        return np.array([[tracer.data for tracer in self.seen]])

    @property
    def footprints(self) -> list[Footprint]:
        return [tracer.footprint for tracer in self.seen]

    def reconstruction(self) -> Reconstruction:
        assert self.model is not None
        return Reconstruction(self.footprints, self.model.power, self.model.cross, self.lmax, self.workers)

    def without_template(self, index: int) -> "TracerSet":
        """The same model, on maps from which this template is not removed."""
        seen = [
            _seen(tracer.given, tracer.sky, tracer.footprint.without_template(index), self.workers)
            for tracer in self.seen
        ]
        return replace(self, seen=seen)


def tracer_sky(tracer: Tracer, *, several: bool, **options: Any) -> MaskedSky:
    try:
        if tracer.lensing:
            sky = prepare_field(tracer.map, tracer.mask, name="convergence", **options)
            if sky.values.ndim > 1:
                raise InputError("the convergence is a stack; give one map")
            return sky
        return prepare_galaxies(
            tracer.map, tracer.mask, completeness=tracer.completeness, randoms=tracer.randoms, **options
        )
    except InputError as error:
        if several:
            raise type(error)(f"{tracer.name}: {error}") from error
        raise


def observe_tracers(
    tracers: Sequence[Tracer],
    skies: Sequence[MaskedSky],
    spectra: Spectra | None,
    band: Band,
    observing: Observing,
    **theory: Any,
) -> TracerSet:
    nside = min(sky.nside for sky in skies)
    if spectra is not None:
        check_length("gg", spectra.gg, band.lmax, nside)
        check_length("gt", spectra.gt, band.lmax)
    limit = sky_lmax(band.lmax, nside, None if spectra is None else spectra.gg.shape[-1] - 1)
    seen = [
        _seen(tracer, sky, observing.footprint(sky, limit, str(tracer.name)), observing.workers)
        for tracer, sky in zip(tracers, skies, strict=True)
    ]
    model = None
    if spectra is not None or tracers[0].has_source:
        reach = max(theory_lmax(band.lmax, sky.nside) for sky in skies)
        model = model_tracers(seen, spectra, band, lmax=reach, **theory)
    return TracerSet(seen, model, band.lmax, observing.workers)


def checked_power(power: Spectrum, lmax: int) -> Spectrum:
    empty = np.flatnonzero(power[2 : lmax + 1] < 1e-12 * power.max()) + 2
    if empty.size or not power.any():
        raise InputError(
            f"the CMB map has no power left at l={empty[0] if empty.size else 2}, given its beam and tt; "
            "lower lmax, or check fwhm_arcmin (--cmb-fwhm)"
        )
    return power


def check_overlap(cmb: Footprint, tracer: Footprint, name: str) -> None:
    if cmb.overlap(tracer) < 0.02 * min(cmb.sky_fraction, tracer.sky_fraction):
        raise InputError(f"the CMB map and {name} have almost no sky in common; check masks and frames")


def _seen(tracer: Tracer, sky: MaskedSky, footprint: Footprint, workers: int) -> SeenTracer:
    data: Array = footprint.analyse(sky.values[None], footprint.lmax, workers)[0]
    scale = max(sky.values.max(), -sky.values.min())
    if not np.abs(data).max() > 1e-11 * scale or scale < 1e-14:
        raise InputError(f"{tracer.name} is constant once its monopole, dipole and templates are removed")
    return SeenTracer(tracer, str(tracer.name), sky, footprint, data)
