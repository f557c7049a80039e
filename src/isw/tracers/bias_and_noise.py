"""What one tracer's map is taken to hold: which noise, which bias, and how much power besides."""

import math
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from isw._base.arguments import real_number
from isw._base.errors import InputError
from isw._base.types import Array, Spectrum
from isw.harmonics.bands import Band
from isw.sky.checks.power import is_off
from isw.sky.map_power import power_in_maps
from isw.sky.observed import SkyView
from isw.theory.cmb import spectrum_array
from isw.tracers.power import MODEL_TOLERANCE, MaskedPower, Reading, Shapes
from isw.tracers.tracer import Tracer

FEWEST_FITTED = 64
"""The bias is fitted up to this multipole at least, since larger scales may all be contaminated."""
EQUAL_FIT, DECISIVE_FIT = 4.0, 9.0
"""Differences in −2 log likelihood."""
LEAST_BIAS, MOST_BIAS = 0.3, 10
DOUBTFUL_BIAS = 0.08
STRONG_EXCESS, MOST_UNLEAKED = 30, 10
"""Multipoles with this many times the model's power, up to this one, are fitted out of the smaller scales."""
PLOTTED_BANDS = 16


@dataclass(frozen=True)
class Excess:
    """Multipoles over which a map has `ratio` times the power of its clustering and noise."""

    lmin: int
    lmax: int
    ratio: float


@dataclass(frozen=True, eq=False)
class PowerCheck:
    """A map's bandpowers over its sky fraction, beside its clustering and noise through the same mask."""

    centres: Array
    measured: Array
    errors: Array
    model: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class TracerFit:
    """What a tracer's map was taken to have.

    Attributes
    ----------
    shot_noise, shot_noise_error : float or None
        In sr, unless it was given as a spectrum. The error is None unless it was fitted.
    bias, bias_error : float or None
        The constant bias, or the factor that was fitted to a given b(z). The error is None if it was fixed.
    excess : tuple of Excess
        Where the map has more power than that. The excess is weighted as noise.
    """

    shot_noise: float | None = None
    shot_noise_error: float | None = None
    bias: float | None = None
    bias_error: float | None = None
    excess: tuple[Excess, ...] = ()
    power: PowerCheck | None = field(default=None, repr=False)


class Settled(NamedTuple):
    """`noise` and `excess` are spectra as the map shows them. `scale` multiplies the theory's bias.
    `fitted` is the masked spectrum of clustering and noise.

    Weights that are fitted to a map shun the modes that happen to be strong, and so take in less signal
    than their trace says. By Stein's lemma they lose two modes for each step, which leaves `unshunned`.
    """

    view: SkyView
    scale: float
    scale_error: float
    noise: Spectrum
    excess: Spectrum
    unshunned: Spectrum
    fitted: Spectrum
    fit: TracerFit
    notes: list[str]
    doubts: list[str]


def settle(tracer: Tracer, measured: MaskedPower, theory: Shapes, band: Band) -> Settled:
    """`theory` holds the unsmoothed spectra at the tracer's given bias, or at a bias of 1."""
    top = min(measured.lmax, tracer.lmax or max(FEWEST_FITTED, round(1.3 * band.lmax)))
    fitted = Band(min(max(band.lmin, tracer.lmin or 2), top // 2 + 1), top)
    settled = _settle(tracer, measured, theory, band, fitted)
    ratios = np.ones(min(MOST_UNLEAKED, top // 4) + 1)
    for each in settled.fit.excess:
        ratios[each.lmin : each.lmax + 1] = each.ratio
    if not (strong := np.flatnonzero(ratios > STRONG_EXCESS).max(initial=0)):
        return settled
    # The fit would also take real power from the next few multipoles.
    unleaked = measured.without_leakage(ratios[: strong + 1], start=3 * strong // 2 + 2)
    return _settle(tracer, unleaked, theory, band, fitted)


class _Account(NamedTuple):
    """A reading, and what it assumed. The bias of another that fits as well is `spread` away."""

    reading: Reading
    view: SkyView
    shapes: Shapes
    noise: Spectrum
    level: float | None
    notes: list[str]
    spread: float = 0.0


def _account(tracer: Tracer, measured: MaskedPower, theory: Shapes, band: Band, fitted: Band) -> _Account:
    name, sky, prior, lmax = tracer.name, tracer.sky, tracer.bias_freedom, measured.footprint.lmax
    shapes = _as_seen(theory, sky, lmax)
    if np.asarray(tracer.shot_noise).ndim:
        noise = _noise_spectrum(tracer.shot_noise, lmax, band)
        reading = measured.read(shapes, measured.coupling @ noise, fitted, prior)
        return _Account(reading, sky, shapes, noise, None, [f"The noise spectrum of {name} is as given."])

    reading, level, origin = _with_white_noise(tracer, measured, shapes, fitted)
    notes, spread = [f"The shot noise of {name} is {level:.4g} sr: {origin}."], 0.0
    if sky.pixel_window and reading.noise_error and level and theory.at(1).any():
        # healpy's syntheses have no pixel window, and end at 3 nside - 1 by default.
        plain, least = replace(sky, pixel_window=False), (sky.shot_noise or 0.0) * sky.whole_counts
        sampled = _as_seen(Shapes(*(each[..., : 3 * sky.nside] for each in theory)), plain, lmax)
        other = measured.read(sampled, np.full(measured.lmax + 1, least * sky.sky_fraction), fitted, prior)
        if other.cost < reading.cost - DECISIVE_FIT:
            said = (
                f"The power of {name} shows a noise of {least:.4g} sr and no pixel window, as from synfast."
            )
            return _Account(other, plain, sampled, np.full(lmax + 1, least), least, [said])
        if other.cost < reading.cost + EQUAL_FIT:
            spread = abs(other.scale - reading.scale)
            notes.append(
                f"{name} is fitted as well with less noise and no pixel window, as a map from synfast has. "
                "The errors cover both. If it has none, give pixel_window=False (--galaxies-no-pixel-window)."
            )
    if reading.noise_error and reading.scale_error > DOUBTFUL_BIAS * reading.scale:
        notes.append(
            f"{name} can hardly tell noise from clustering, which widens the errors of its bias and of λ. "
            "If you know the noise, give shot_noise= (--shot-noise)."
        )
    return _Account(reading, sky, shapes, np.full(lmax + 1, level), level, notes, spread)


def _settle(tracer: Tracer, measured: MaskedPower, theory: Shapes, band: Band, fitted: Band) -> Settled:
    reading, view, shapes, noise, level, notes, spread = _account(tracer, measured, theory, band, fitted)
    name, prior, doubts = str(tracer.name), tracer.bias_freedom, []
    scale, error = reading.scale, math.hypot(reading.scale_error, spread)
    bias = _bias(tracer, reading, shapes, measured, fitted)
    if prior:
        what = "bias" if tracer.bias is None or isinstance(tracer.bias, Real) else "factor on the b(z)"
        notes.append(f"The {what} of {name} is {bias:.3f} ± {bias * error / scale:.3f}, fitted to its power.")
        if tracer.bias is None and not LEAST_BIAS < scale < MOST_BIAS:
            doubts.append(
                f"No galaxies have the bias of {scale:.3g} that was fitted to {name}, so do not trust this "
                "result; check that map and its n(z)."
            )
    else:
        doubts += _mismatch(measured, reading, fitted, name)

    model = shapes.at(scale) + noise
    excess, unshunned, found = measured.excess(reading, model), np.ones(len(noise)), []
    for step in reading.steps:
        ell = slice(step.lmin, step.lmax + 1)
        unshunned[ell] = 1 - 2 * excess[ell].any() / (measured.modes[ell].sum() + 2)
        found.append(Excess(step.lmin, step.lmax, float(1 + excess[ell].sum() / model[ell].sum())))
    fit = TracerFit(
        shot_noise=level,
        shot_noise_error=reading.noise_error or None,
        bias=bias if prior or isinstance(tracer.bias, Real) else None,
        bias_error=bias * error / scale if prior else None,
        excess=tuple(each for each in found if each.ratio > 1 + MODEL_TOLERANCE),
        power=_power_check(measured, reading),
    )
    return Settled(view, scale, error, noise, excess, unshunned, reading.fitted, fit, notes, doubts)


def _as_seen(theory: Shapes, view: SkyView, lmax: int) -> Shapes:
    seen = power_in_maps(np.vstack(theory), view, view, lmax)
    return Shapes(seen[:3], seen[3])


def _with_white_noise(
    tracer: Tracer, measured: MaskedPower, shapes: Shapes, band: Band
) -> tuple[Reading, float, str]:
    """The reading, its noise level in sr, and words for where that came from."""
    sky, prior, poisson = tracer.sky, tracer.bias_freedom, tracer.sky.shot_noise
    white = np.full(measured.lmax + 1, measured.sky_fraction)
    if tracer.shot_noise is not None:
        level = real_number("shot_noise", np.asarray(tracer.shot_noise).item(), least=0)
        if not (level or shapes.at(1)[2 : measured.lmax + 1].all()):
            raise InputError(f"gg is zero and {tracer.name} has no shot noise; give the spectrum of this map")
        return measured.read(shapes, level * white, band, prior), level, "as given"

    free = measured.read(shapes, None, band, prior)
    if poisson is not None:
        small = Band(max(2, measured.lmax // 2), measured.lmax)
        most = measured.ratio(white, small) * (1.1 + 4 * math.sqrt(2 / measured.modes[small.lmin :].sum()))
        counted = measured.read(shapes, poisson * white, band, prior)
        if sky.whole_counts and poisson < most:
            # True counts cannot show less than 1/n̄. They may show more, which a fitted bias must not take up.
            is_poisson = (
                free.noise < (1.02 if prior else 3) * poisson or counted.cost < free.cost + DECISIVE_FIT
            )
        else:
            # A map in any other unit has a mean too, so its power must bear 1/n̄ out.
            is_poisson = abs(poisson - free.noise) < min(
                3 * free.noise_error + 0.1 * free.noise, free.noise / 2
            )
        if is_poisson:
            return counted, poisson, "1/n̄ of the counts"
    return free, free.noise, f"fitted to the map's power, with an error of {free.noise_error:.2g}"


def _bias(tracer: Tracer, reading: Reading, shapes: Shapes, measured: MaskedPower, band: Band) -> float:
    """The constant bias, or the factor on a table. It is refused if the map rules out any clustering."""
    if math.isinf(tracer.bias_freedom) and reading.clustering_chi2 < 1:
        most = measured.coupling @ shapes.at(reading.scale + 2 * reading.scale_error)
        if not reading.noise_error or measured.ratio(most, band) > 20:
            raise InputError(
                f"{tracer.name} shows no clustering above its shot noise, so its bias cannot be fitted; "
                "give bias= (--bias)"
            )
    return reading.scale * (float(tracer.bias) if isinstance(tracer.bias, Real) else 1.0)


def _mismatch(measured: MaskedPower, reading: Reading, band: Band, name: str) -> list[str]:
    """For a fixed bias: too little power anywhere, or too much even on the small scales."""
    small = Band(max(band.lmin, band.lmax // 2), band.lmax)
    for span, side in ((band, -1), (small, 1)):
        ratio = measured.ratio(reading.fitted, span)
        if side * (ratio - 1) > 0 and is_off(ratio, measured.modes[span.lmin : span.lmax + 1].sum()):
            return [
                f"The power of {name} is {ratio:.3g} times what was assumed, so its bias, n(z) or noise is "
                "off, or it carries systematics. λ depends on that; the p-values do not."
            ]
    return []


def _noise_spectrum(given: Any, lmax: int, band: Band) -> Spectrum:
    noise = spectrum_array("shot_noise", given)
    if len(noise) <= band.lmax:
        raise InputError(
            f"shot_noise ends at l={len(noise) - 1}, which is too short; give it to l={band.lmax}"
        )
    return np.pad(noise[: lmax + 1], (0, max(0, lmax + 1 - len(noise))), mode="edge")


def _power_check(measured: MaskedPower, reading: Reading) -> PowerCheck:
    starts = _plotted_starts(measured.lmax)
    columns = np.array([np.arange(measured.lmax + 1), measured.measured, reading.fitted])
    modes = np.add.reduceat(measured.modes, starts)
    centres, *powers = np.add.reduceat(columns * measured.modes, starts, axis=1) / modes
    power, model = np.array(powers) / measured.sky_fraction
    return PowerCheck(centres, power, np.maximum(power, model) * np.sqrt(2 / modes), model)


@cache
def _plotted_starts(lmax: int) -> Array:
    return np.unique(np.geomspace(2, lmax + 1, PLOTTED_BANDS + 1).round().astype(int))[:-1]
