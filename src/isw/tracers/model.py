"""The tracers of an analysis in harmonic space, and the spectra that they are taken to have."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from isw._base.arguments import real_number
from isw._base.errors import InputError
from isw._base.types import Array, Modes, Spectrum
from isw.harmonics.bands import Band, sky_lmax, theory_lmax
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import mode_count, with_length
from isw.sky.checks.power import is_off
from isw.sky.map_power import check_length, power_in_maps
from isw.sky.observed import ObservedSky
from isw.theory.cmb import spectrum_array
from isw.theory.predictions import joint_spectra
from isw.theory.spectra import Spectra
from isw.theory.tracers import CmbLensing, Galaxies
from isw.tracers.power import MaskedPower, fit_bias, lacks_window, settle_shot_noise, shared_noise
from isw.tracers.reconstruction import Reconstruction
from isw.tracers.tracer import Theory, Tracer

DOUBTFUL_NOISE = 0.1
"""An error in the shot noise of this share of a map's power is worth a remark."""


@dataclass(frozen=True, eq=False)
class TracerFit:
    """What one tracer's map was taken to have."""

    shot_noise: float | None = None
    bias: float | None = None
    bias_error: float | None = None


@dataclass(frozen=True, eq=False)
class TracerModel:
    """The tracers' theory, and `power` and `cross` as `Reconstruction` takes them."""

    spectra: Spectra
    power: Array
    cross: Array
    fits: tuple[TracerFit, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class TracerSet:
    """Observed tracers in harmonic space up to `lmax` and, if there is a theory, their model."""

    tracers: Sequence[Tracer]
    footprints: Sequence[Footprint]
    data: Modes
    """Masked harmonics, of shape (n, modes)."""
    lmax: int
    model: TracerModel | None = None
    workers: int = 1

    @cached_property
    def reconstruction(self) -> Reconstruction:
        assert self.model is not None
        return Reconstruction(self.footprints, self.model.power, self.model.cross, self.lmax, self.workers)

    def modelled_like(self, other: "TracerSet") -> bool:
        """Whether the two have the same footprints and weights, and so can be solved for together."""
        return (
            self.model is not None
            and other.model is not None
            and list(self.footprints) == list(other.footprints)
            and np.array_equal(self.model.power, other.model.power)
        )

    def without_template(self, name: str) -> "TracerSet":
        """The same model, on maps from which this template is not removed."""
        footprints = [
            tracer.sky.without_template(footprint, name)
            for tracer, footprint in zip(self.tracers, self.footprints, strict=True)
        ]
        return replace(self, footprints=footprints, data=_harmonics(self.tracers, footprints, self.workers))


def fit_tracers(
    tracers: Sequence[Tracer], theory: Theory | None, band: Band, frame: str = "galactic", workers: int = 1
) -> TracerSet:
    """Bring observed tracers to harmonics in one frame, and settle each one's noise and bias."""
    nside, spectra = min(tracer.sky.nside for tracer in tracers), theory.spectra if theory else None
    if spectra is not None:
        check_length("gg", spectra.gg, band.lmax, nside)
        check_length("gt", spectra.gt, band.lmax)
    limit = sky_lmax(band.lmax, nside, None if spectra is None else spectra.gg.shape[-1] - 1)
    footprints = [
        tracer.sky.footprint(limit, frame=frame, name=str(tracer.name), workers=workers) for tracer in tracers
    ]
    seen = TracerSet(tracers, footprints, _harmonics(tracers, footprints, workers), band.lmax, None, workers)
    return seen if theory is None else replace(seen, model=_model(seen, theory, band))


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


def _model(seen: TracerSet, theory: Theory, band: Band) -> TracerModel:
    tracers, spectra, skies = seen.tracers, theory.spectra, [tracer.sky for tracer in seen.tracers]
    options: dict[str, Any] = theory.options | {
        "lmax": max(theory_lmax(band.lmax, sky.nside) for sky in skies)
    }
    settled = [
        _settle(
            tracer, footprint, data, None if spectra is None else spectra.gg_diagonal[index], band, options
        )
        for index, (tracer, footprint, data) in enumerate(
            zip(tracers, seen.footprints, seen.data, strict=True)
        )
    ]
    sources, noises, fits, notes = zip(*settled, strict=True)
    spectra = spectra or joint_spectra(sources, **options)

    lmax = seen.footprints[0].lmax
    power = power_matrix(spectra, skies, noises, lmax)
    said = [*_theory_notes(tracers, theory), *itertools.chain(*notes)]
    for i, j in itertools.combinations(range(len(tracers)), 2):
        most, pair = np.sqrt(noises[i].min() * noises[j].min()), (i, j)
        footprints = seen.footprints[i], seen.footprints[j]
        if common := shared_noise((seen.data[i], seen.data[j]), footprints, power[np.ix_(pair, pair)], most):
            power[pair, pair[::-1]] += common
            said.append(
                f"{tracers[i].name} and {tracers[j].name} share a noise of {common:.3g} sr, "
                "as if by common sources."
            )
    return TracerModel(spectra, power, cross_in_maps(spectra, skies, lmax), fits, tuple(said))


def _theory_notes(tracers: Sequence[Tracer], theory: Theory) -> list[str]:
    if theory.spectra is not None:
        return ["The theory is the spectra that were given."]
    method = "Limber's approximation" if theory.options["limber"] else "the full Bessel integral"
    said = [f"Linear theory in the {theory.options['cosmology'].name} cosmology, by {method}."]
    said += ["The CMB spectrum is the one given."] if theory.own_tt else []
    for tracer in tracers:
        if tracer.bias is not None:
            bias = f"{tracer.bias:g}, as given" if isinstance(tracer.bias, Real) else "the table given"
            said.append(f"The bias of {tracer.name} is {bias}.")
        effects = ["magnification bias"] * (tracer.magnification is not None)
        if effects := effects + ["redshift-space distortions"] * tracer.rsd:
            said.append(f"The theory of {tracer.name} includes {' and '.join(effects)}.")
    return said


def power_matrix(
    spectra: Spectra, skies: Sequence[ObservedSky], noises: Sequence[Spectrum | float], lmax: int
) -> Array:
    """The (n, n, L) spectra that the maps show, with independent noises."""
    power = np.empty((len(skies), len(skies), lmax + 1))
    for i, j in np.ndindex(power.shape[:2]):
        power[i, j] = power_in_maps(spectra.gg_matrix[i, j], skies[i], skies[j], lmax) + (i == j) * noises[i]
    return power


def cross_in_maps(spectra: Spectra, skies: Sequence[ObservedSky], lmax: int) -> Array:
    return with_length(spectra.gt_matrix, lmax + 1) * [sky.window(lmax) for sky in skies]


def _settle(
    given: Tracer, footprint: Footprint, data: Modes, gg: Spectrum | None, band: Band, theory: dict[str, Any]
) -> tuple[Galaxies | CmbLensing | None, Spectrum, TracerFit, list[str]]:
    name, sky, lmax = str(given.name), given.sky, footprint.lmax
    source = given.source()

    def predicted(source: Galaxies | CmbLensing | None) -> Spectrum:
        cl = gg if source is None or gg is not None else joint_spectra([source], **theory).gg_diagonal[0]
        assert cl is not None
        return cl

    cl, measured = predicted(source), MaskedPower.of(data, footprint)
    signal = power_in_maps(cl, sky, sky, lmax)
    fitted = gg is None and isinstance(source, Galaxies) and given.bias is None
    level: float | None = None
    noise_error = 0.0
    if given.shot_noise is None:
        level, origin, noise_error = settle_shot_noise(measured, signal, sky, bias_known=not fitted)
    elif np.ndim(given.shot_noise) == 0:
        level, origin = real_number("shot_noise", np.asarray(given.shot_noise).item(), least=0), "as given"
    if level is None:
        noise = _noise_spectrum(given.shot_noise, lmax, band)
        masked_noise, notes = measured.coupling @ noise, [f"The noise spectrum of {name} is as given."]
    else:
        noise, masked_noise = np.full(lmax + 1, level), measured.white(level)
        notes = [f"The shot noise of {name} is {level:.4g} sr: {origin}."]
        if noise_error:
            notes += _noise_doubts(given, lmax, measured, cl, level, noise_error, band, bias_known=not fitted)

    bias, bias_error = float(given.bias) if isinstance(given.bias, Real) else None, None
    if fitted:
        assert isinstance(source, Galaxies)
        bias = 1.0
        # Magnification and velocities do not scale with the bias, so the fit is then repeated.
        for again in range(5 if given.rsd or given.magnification is not None else 1):
            signal = power_in_maps(predicted(source), sky, sky, lmax) if again else signal
            factor, error = fit_bias(measured, signal, masked_noise, noise_error, band, name)
            bias, bias_error = bias * factor, bias * error
            source = replace(source, bias=bias)
        notes.append(
            f"The bias of {name} is {bias:.3f} ± {bias_error:.3f}, fitted to its power. λ scales with it."
        )
    else:
        notes += _power_mismatch(measured, measured.coupling @ signal + masked_noise, band, name)
    return source, noise, TracerFit(level, bias, bias_error), notes


def _noise_spectrum(given: Any, lmax: int, band: Band) -> Spectrum:
    noise = spectrum_array("shot_noise", given)
    if len(noise) <= band.lmax:
        raise InputError(
            f"shot_noise ends at l={len(noise) - 1}, which is too short; give it to l={band.lmax}"
        )
    return np.pad(noise[: lmax + 1], (0, max(0, lmax + 1 - len(noise))), mode="edge")


def _noise_doubts(
    tracer: Tracer,
    lmax: int,
    measured: MaskedPower,
    cl: Spectrum,
    level: float,
    error: float,
    band: Band,
    *,
    bias_known: bool,
) -> list[str]:
    """Where a shot noise that was measured from the map may mislead."""
    sky, name = tracer.sky, tracer.name
    if level and sky.pixel_window:
        plain = replace(sky, pixel_window=False)
        # healpy's syntheses end at 3 nside - 1 by default.
        sampled = power_in_maps(cl[: 3 * sky.nside], plain, plain, lmax)
        if lacks_window(measured, power_in_maps(cl, sky, sky, lmax), sampled, bias_known=bias_known):
            return [
                f"That noise may be false: {name} is fitted as well with no noise and no pixel window, as a "
                "map from synfast or alm2map has. If it is one, λ is off; give pixel_window=False "
                "(--galaxies-no-pixel-window)."
            ]
    (total,), _ = measured.fit([measured.white()], measured.white(0), measured.within(band))
    if error < DOUBTFUL_NOISE * total:
        return []
    return [
        f"That noise is uncertain by {error / total:.0%} of the power of {name}. λ depends on it, and the "
        "p-values do not. If you know it, give shot_noise= (--shot-noise)."
    ]


def _power_mismatch(measured: MaskedPower, expected: Spectrum, band: Band, name: str) -> list[str]:
    if not expected[2:].all():
        raise InputError(f"gg is zero and {name} has no shot noise; give the spectrum of this map")
    within = measured.within(band)
    (ratio,), _ = measured.fit([expected], 0 * expected, within)
    if not is_off(ratio, measured.sky_fraction * (mode_count(within.lmax) - within.lmin**2)):
        return []
    return [
        f"The power of {name} is {ratio:.3g} times what was assumed, so its bias or n(z) is off, or it "
        "carries systematics. λ depends on that; the p-values do not."
    ]
