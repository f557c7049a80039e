"""Tracer maps as users describe them, and the spectra that they are then taken to have."""

import itertools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from isw._base.arguments import real_number
from isw._base.errors import InputError
from isw._base.types import Array, Modes, Spectrum
from isw.detection.galaxy_power import MaskedPower, fit_bias, lacks_window, settle_shot_noise, shared_noise
from isw.detection.results import TracerSummary
from isw.harmonics.bands import Band
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import mode_count, with_length
from isw.sky.checks.power import is_off
from isw.sky.inputs import MapLike
from isw.sky.map_power import power_in_maps
from isw.sky.masked_sky import MaskedSky
from isw.theory.cmb import spectrum_array
from isw.theory.curves import CurveLike
from isw.theory.predictions import joint_spectra
from isw.theory.spectra import Spectra
from isw.theory.tracers import CmbLensing, Galaxies

DOUBTFUL_NOISE = 0.1
"""An error in the shot noise of this share of a map's power is worth a remark."""


@dataclass(frozen=True, eq=False)
class Tracer:
    """A map of the matter distribution, for `detect` with several tracers.

    Parameters
    ----------
    map, mask
        Galaxy counts or overdensity or, with `lensing`, the CMB's convergence.
    nz, bias, magnification, rsd
        As in `Galaxies`. A bias of None is fitted to the map.
    lensing : bool
        Whether the map is the CMB's lensing convergence κ.
    shot_noise : float or array, optional
        The noise spectrum of the map: one level in sr, or N_l from l = 0. By default it is 1/n̄ where the
        small-scale power bears that out, and is otherwise estimated from that power.
    completeness, randoms : map, optional
        Either corrects the counts for the survey's selection.
    name : str, optional
    """

    map: MapLike
    mask: MapLike | None = None
    _: KW_ONLY
    nz: CurveLike | None = None
    bias: float | CurveLike | None = None
    magnification: float | CurveLike | None = None
    rsd: bool = False
    lensing: bool = False
    shot_noise: float | Spectrum | None = None
    completeness: MapLike | None = None
    randoms: MapLike | None = None
    name: str | None = None

    @property
    def has_source(self) -> bool:
        return self.lensing or self.nz is not None

    def source(self) -> Galaxies | CmbLensing | None:
        """Its place in the theory, with a bias of 1 where that is yet to be fitted."""
        described = self.bias is not None or self.magnification is not None or self.rsd
        if self.lensing and (described or self.nz is not None):
            raise InputError("a lensing tracer has no nz, bias, magnification or rsd; leave them out")
        if self.nz is None:
            if described:
                raise InputError(
                    "bias, magnification and rsd describe galaxies with an n(z); give nz= (--nz) too"
                )
            return CmbLensing() if self.lensing else None
        bias = 1.0 if self.bias is None else self.bias
        return Galaxies(self.nz, bias=bias, magnification=self.magnification, rsd=self.rsd)


@dataclass(frozen=True, eq=False)
class SeenTracer:
    """A tracer's map, its footprint and its masked harmonics."""

    given: Tracer
    name: str
    sky: MaskedSky
    footprint: Footprint
    data: Modes


@dataclass(frozen=True, eq=False)
class TracerModel:
    """The tracers' theory, and `power` and `cross` as `Reconstruction` takes them."""

    spectra: Spectra
    power: Array
    cross: Array
    summaries: tuple[TracerSummary, ...]
    notes: tuple[str, ...]


def model_tracers(
    tracers: Sequence[SeenTracer], spectra: Spectra | None, band: Band, **theory: Any
) -> TracerModel:
    """Settle each tracer's noise and bias. `theory` goes to `joint_spectra` if `spectra` are not given."""
    settled = [
        _settle(tracer, None if spectra is None else spectra.gg_diagonal[index], band, theory)
        for index, tracer in enumerate(tracers)
    ]
    sources, noises, summaries, notes = zip(*settled, strict=True)
    spectra = spectra or joint_spectra(sources, **theory)

    lmax = tracers[0].footprint.lmax
    skies = [tracer.sky for tracer in tracers]
    power = power_matrix(spectra, skies, noises, lmax)
    said = list(itertools.chain(*notes))
    for pair in itertools.combinations(range(len(tracers)), 2):
        first, second = (tracers[index] for index in pair)
        most = np.sqrt(noises[pair[0]].min() * noises[pair[1]].min())
        footprints = first.footprint, second.footprint
        if common := shared_noise((first.data, second.data), footprints, power[np.ix_(pair, pair)], most):
            power[pair, pair[::-1]] += common
            said.append(
                f"{first.name} and {second.name} share a noise of {common:.3g} sr, as if by common sources."
            )
    return TracerModel(spectra, power, cross_in_maps(spectra, skies, lmax), summaries, tuple(said))


def power_matrix(
    spectra: Spectra, skies: Sequence[MaskedSky], noises: Sequence[Spectrum | float], lmax: int
) -> Array:
    """The (n, n, L) spectra that the maps show, with independent noises."""
    power = np.empty((len(skies), len(skies), lmax + 1))
    for i, j in np.ndindex(power.shape[:2]):
        power[i, j] = power_in_maps(spectra.gg_matrix[i, j], skies[i], skies[j], lmax) + (i == j) * noises[i]
    return power


def cross_in_maps(spectra: Spectra, skies: Sequence[MaskedSky], lmax: int) -> Array:
    return with_length(spectra.gt_matrix, lmax + 1) * [sky.window(lmax) for sky in skies]


def _settle(
    tracer: SeenTracer, gg: Spectrum | None, band: Band, theory: dict[str, Any]
) -> tuple[Galaxies | CmbLensing | None, Spectrum, TracerSummary, list[str]]:
    given, name, sky, lmax = tracer.given, tracer.name, tracer.sky, tracer.footprint.lmax
    source = given.source()

    def predicted(source: Galaxies | CmbLensing | None) -> Spectrum:
        cl = gg if source is None or gg is not None else joint_spectra([source], **theory).gg_diagonal[0]
        assert cl is not None
        return cl

    cl, measured = predicted(source), MaskedPower.of(tracer.data, tracer.footprint)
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
            notes += _noise_doubts(tracer, measured, cl, level, noise_error, band, bias_known=not fitted)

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
    return source, noise, TracerSummary(name, sky.sky_fraction, level, bias, bias_error), notes


def _noise_spectrum(given: Any, lmax: int, band: Band) -> Spectrum:
    noise = spectrum_array("shot_noise", given)
    if len(noise) <= band.lmax:
        raise InputError(
            f"shot_noise ends at l={len(noise) - 1}, which is too short; give it to l={band.lmax}"
        )
    return np.pad(noise[: lmax + 1], (0, max(0, lmax + 1 - len(noise))), mode="edge")


def _noise_doubts(
    tracer: SeenTracer,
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
        lmax, plain = tracer.footprint.lmax, replace(sky, pixel_window=False)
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
