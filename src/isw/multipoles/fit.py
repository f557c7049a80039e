"""From a map, a mask and templates to the posterior of its low multipoles."""

import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np

from isw._base.arguments import real_number, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_POSTERIOR_ELL, MAX_POSTERIOR_TEMPLATES
from isw._base.types import Array, Spectrum
from isw._base.workers import worker_count
from isw.harmonics.covariance import check_matrix_size
from isw.harmonics.modes import mode_count, per_mode
from isw.harmonics.transforms import rotate
from isw.harmonics.windows import pixel_window
from isw.multipoles.coarse import WORKING_FACTOR, Coarsening, working_sums
from isw.multipoles.likelihood import Background, fit_multipoles, fit_whole_sky, mode_positions
from isw.multipoles.posterior import Posterior, misfit_sign
from isw.sky.checks.power import check_cmb_power, map_names
from isw.sky.frames import frame_rotation
from isw.sky.inputs import MapLike, MapsLike
from isw.sky.map_power import expected_cmb, noise_variance
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_cmb
from isw.sky.templates import Template, TemplatesLike
from isw.theory.cmb import checked_cmb_spectrum, cmb_spectrum, continued
from isw.theory.spectra import CmbSpectrumLike

LEAST_SKY = 0.1
SHORTEST_SUM = 400
"""Eq 4 runs at least this far, since the power of an unsmoothed map aliases into its coarse pixels."""
CHECKED_LMAX = 32
TOO_SMALL_ERRORS = (
    "the fit leaves a χ² of {:.3g} a pixel, so the errors are too small. The map holds "
    "foregrounds or noise that the model lacks, its beam is overstated, or the spectrum is too low."
)


@overload
def multipole_posterior(cmb: MapLike, mask: MapLike | None = None, **options: Any) -> Posterior: ...
@overload
def multipole_posterior(
    cmb: Sequence[MapLike], mask: MapLike | None = None, **options: Any
) -> list[Posterior]: ...
def multipole_posterior(  # type: ignore[misc]
    cmb: MapsLike,
    mask: MapLike | None = None,
    *,
    templates: TemplatesLike = (),
    ells: Iterable[int] = (2, 3),
    cl: CmbSpectrumLike | None = None,
    nside: int = 16,
    smoothing_arcmin: float = 0.0,
    noise_rms: float | MapLike = 0.0,
    noise_floor: float = 1.0,
    remove_kinetic_quadrupole: bool = False,
    frequency_ghz: float | None = None,
    mask_threshold: float = 0.9,
    check: bool = True,
    workers: int | None = None,
) -> Posterior | list[Posterior]:
    """The posterior of the full sky's low multipoles, given part of it (Slosar & Seljak 2004, Eq 1 to 5).

    The priors on the fitted modes, the monopole and the dipole are flat.

    Parameters
    ----------
    cmb : ObservedSky, SkyMap, path or array, or a stack of them
        At any nside and in any frame. A stack shares one factorisation.
    mask : SkyMap, path or array, optional
    templates : maps or `Template`, in a list or by name
        A plain map is marginalised.
    ells : sequence of int
        The multipoles to fit, from 2 to 20. They are taken in ascending order.
    cl : array or path, optional
        The spectrum of all other multipoles, as raw C_l in µK² from l = 0. The default is Planck 2018's,
        whose shape also continues a short spectrum, unless the map ends there too.
    nside : int
        The likelihood's resolution.
    smoothing_arcmin : float
        FWHM of a further smoothing, applied to the observed sky only. The paper's is 300.
    noise_rms : float or map
        The rms of independent noise in each pixel of `cmb`, in µK.
    noise_floor : float
        A further rms in each coarse pixel, in µK, which keeps the covariance well conditioned.
    remove_kinetic_quadrupole : bool
        Some released maps have it removed already.
    frequency_ghz : float, optional
        The band in whose linearised units the kinetic quadrupole is removed.
    mask_threshold : float
        A fractional mask keeps pixels at this value or above.
    check : bool
        False skips the physical checks of the maps, and of their power against `cl`.
    workers : int, optional

    Returns
    -------
    Posterior, or a list of them for a stack

    Examples
    --------
    >>> import isw
    >>> posterior = isw.multipole_posterior(isw.simulate("2mass", 8, rng=1).cmb, isw.galactic_mask(8))
    >>> posterior.mean.shape, posterior.covariance.shape
    ((12,), (12, 12))
    """
    sky = observe_cmb(
        cmb,
        mask,
        templates=templates,
        mask_threshold=mask_threshold,
        remove_kinetic_quadrupole=remove_kinetic_quadrupole,
        frequency_ghz=frequency_ghz,
        check=check,
        mask_name="mask",
    )
    posteriors = fit_posteriors(sky, ells, cl, nside, smoothing_arcmin, noise_rms, noise_floor, workers)
    if (worst := max(posteriors, key=lambda each: each.misfit)).underestimates_errors:
        warnings.warn(TOO_SMALL_ERRORS.format(worst.misfit), stacklevel=2)
    return posteriors if sky.values.ndim == 2 else posteriors[0]


def fit_posteriors(
    sky: ObservedSky,
    ells: Iterable[int] = (2, 3),
    cl: CmbSpectrumLike | None = None,
    nside: int = 16,
    smoothing_arcmin: float = 0.0,
    noise_rms: float | MapLike = 0.0,
    noise_floor: float = 1.0,
    workers: int | None = None,
) -> list[Posterior]:
    """One for each map of a sky in µK. It gives no warning, since each posterior holds its misfit."""
    threads = worker_count(workers)
    nside = whole_number("nside", nside, least=4, most=1024)
    smoothing = real_number("smoothing_arcmin", smoothing_arcmin, least=0, most=1200)
    floor = real_number("noise_floor", noise_floor, least=0, most=1e6)
    ells, templates = _checked_ells(ells), named_for_chains(sky.templates)
    spectrum = cmb_spectrum() if cl is None else checked_cmb_spectrum(cl)
    nside = min(nside, sky.nside)
    _check_resolution(sky, nside, ells, spectrum)

    working = min(sky.nside, WORKING_FACTOR * nside)
    variance = noise_variance(noise_rms, sky)
    maps = [np.broadcast_to(variance, sky.observed.shape), *sky.template_maps, *np.atleast_2d(sky.values)]
    sums = working_sums(sky.observed, maps, working, threads)
    coarsening = Coarsening(sums[0], (sky.nside / working) ** 2, nside, smoothing, threads)
    _check_pixels(int(np.count_nonzero(coarsening.kept)), nside, mode_count(max(ells)) + len(templates))
    offsets, _, foregrounds, data = np.split(
        np.array([coarsening.apply(row) for row in sums]), [4, 5, 5 + len(templates)]
    )
    free = np.array([template.variance > 0 for template in templates], bool)
    data -= np.array([template.amplitude for template in templates])[~free] @ foregrounds[~free]
    fitted = [template for template in templates if template.variance > 0]
    columns, turn = np.vstack([offsets, foregrounds[free]]), _to_galactic(sky.frame, ells, len(fitted))

    def posteriors_for(power: Spectrum, source: str) -> list[Posterior]:
        lmax = power.size - 1
        unfitted = np.where(np.isin(np.arange(lmax + 1), (0, 1, *ells)), 0, power)
        window = sky.window(lmax) * pixel_window(working, lmax) / pixel_window(sky.nside, lmax)
        background = Background(unfitted, window, sums[4], floor**2)
        fit = fit_multipoles(coarsening, background, ells, fitted, columns, data, threads)
        if sky.sky_fraction == 1 and working > nside and not (templates or smoothing):
            fit = fit_whole_sky(fit, sums[:4], sums[5:], background, ells, nside, workers=threads)
        scale = turn @ fit.scale @ turn.T
        notes = [*sky.notes, *_notes(sky, nside, smoothing, lmax, source), *(each.note for each in templates)]
        return [
            Posterior(
                turn @ location,
                (scale + scale.T) / 2,
                ells=ells,
                cl=power,
                templates=tuple(template.name for template in fitted),
                positive=tuple(template.name for template in fitted if template.positive),
                sky_fraction=sky.sky_fraction,
                misfit=float(misfit),
                doubts=sky.doubts,
                pixels=data.shape[1],
                notes=(*notes, *_misfit_note(misfit, data.shape[1])),
            )
            for location, misfit in zip(fit.locations, fit.misfits, strict=True)
        ]

    source = "the Planck 2018 spectrum" if cl is None else "the spectrum given"
    lmax = max(SHORTEST_SUM, 4 * working)
    # Power beyond this changes the errors by under 5%.
    if spectrum.size >= min(4 * working, 12 * nside):
        posteriors = posteriors_for(spectrum[: lmax + 1], source)
    else:
        posteriors = _with_small_scales(posteriors_for, spectrum, source, lmax, data.shape[1])
    if sky.check:
        _check_power(sky, sums, posteriors)
    return posteriors


def check_enough_sky(sky: ObservedSky) -> None:
    if sky.sky_fraction < LEAST_SKY:
        raise InputError(f"mask leaves too little sky, {sky.sky_fraction:.1%}; keep at least {LEAST_SKY:.0%}")


def named_for_chains(templates: Sequence[Template]) -> list[Template]:
    """With distinct names that a chain's files can hold."""
    if len(templates) > MAX_POSTERIOR_TEMPLATES:
        raise InputError(f"templates holds {len(templates)} maps; use at most {MAX_POSTERIOR_TEMPLATES}")
    named: list[Template] = []
    for index, template in enumerate(templates):
        stem = re.sub(r"\.(fits?|npy|hsp?)(\.gz)?$", "", template.name, flags=re.IGNORECASE)
        name = re.sub(r"\W", "_", stem or f"template{index}")
        while any(name == other.name for other in named) or re.fullmatch(r"a\d+_\d+(re|im)?", name):
            name += f"_{index}"
        named.append(replace(template, name=name))
    return named


def _check_power(sky: ObservedSky, sums: Array, posteriors: list[Posterior]) -> None:
    """Refuse maps whose other multipoles are far from the spectrum. `sums` are those of the working grid."""
    counts, first = sums[0], posteriors[0]
    observed = counts > counts.max() / 2
    means = sums[5:] * (observed / counts.clip(1))
    count = len(sky.templates)
    templates = tuple(replace(each, map=row) for each, row in zip(sky.templates, means, strict=False))
    pixel_window = sky.pixel_window or counts.size < sky.observed.size
    coarse = replace(
        sky, observed=observed, values=means[count:], templates=templates, pixel_window=pixel_window
    )
    lmax = min(CHECKED_LMAX, 2 * coarse.nside)
    variance = np.array((sums[4] / counts.clip(1) ** 2)[observed].mean())
    footprint, power = expected_cmb(coarse, first.cl, 3 * lmax // 2, variance=variance, frame="galactic")
    # The fitted multipoles may have any power, so modes of an ordinary size stand in for theirs.
    positions, ells = mode_positions(first.ells), list(first.ells)
    power[ells] = np.maximum(power[ells], power[ells[-1] + 1])
    change = np.zeros((len(posteriors), mode_count(ells[-1])))
    change[:, positions] = [each.mean for each in posteriors]
    change *= -per_mode(coarse.window(ells[-1]))
    change[:, positions] += per_mode(np.sqrt(power))[positions]
    data = coarse.harmonics(footprint, lmax) + footprint.apply(change, lmax_out=lmax)
    check_cmb_power(data, power, footprint, coarse, lmax, map_names(len(data), "map"))


def _with_small_scales(
    fit: Callable[[Spectrum, str], list[Posterior]], spectrum: Spectrum, source: str, lmax: int, pixels: int
) -> list[Posterior]:
    """A real sky goes on beyond a short spectrum. A simulation may not, and its misfit then shows that."""
    longer = fit(continued(spectrum, lmax), f"{source}, continued beyond l = {spectrum.size - 1} as Planck's")
    too_low = 1 - 3 * math.sqrt(2 / pixels)
    if all(each.misfit > too_low for each in longer):
        return longer
    return [
        short if long.misfit < too_low and short.misfit * long.misfit < 1 else long
        for short, long in zip(fit(spectrum, source), longer, strict=True)
    ]


def _checked_ells(ells: Any) -> tuple[int, ...]:
    given = list(ells) if np.iterable(ells) else [ells]
    checked = sorted(whole_number("ells", ell, least=2, most=MAX_POSTERIOR_ELL) for ell in given)
    if not checked or len(set(checked)) < len(checked):
        raise InputError(f"ells={ells!r} must name each multipole once, such as ells=(2, 3)")
    return tuple(checked)


def _check_resolution(sky: ObservedSky, nside: int, ells: tuple[int, ...], spectrum: Spectrum) -> None:
    check_enough_sky(sky)
    check_matrix_size(round(12 * nside**2 * sky.sky_fraction), nside)
    if max(ells) > 1.5 * nside:
        raise InputError(
            f"ells reaches {max(ells)}, too high for nside {nside}; use ells <= {3 * nside // 2}"
        )
    if spectrum.size < 3 * nside:
        raise InputError(
            f"cl ends at l = {spectrum.size - 1}, too short for nside {nside}; it must reach {3 * nside - 1}"
        )


def _check_pixels(pixels: int, nside: int, unknowns: int) -> None:
    check_matrix_size(pixels, nside)
    if pixels <= unknowns:
        raise InputError(
            f"mask leaves too little sky: {pixels} pixels at nside {nside} for {unknowns} unknowns; "
            "use a higher nside or fewer ells"
        )


def _to_galactic(frame: str, ells: tuple[int, ...], amplitudes: int) -> Array:
    """The matrix that turns the modes to the Galactic frame, and leaves the amplitudes."""
    fitted = mode_positions(ells)
    turn = np.eye(fitted.size + amplitudes)
    if frame != "galactic":
        turned = rotate(np.eye(mode_count(max(ells)))[fitted], frame_rotation(frame, "galactic"))
        turn[: fitted.size, : fitted.size] = turned[:, fitted].T
    return turn


def _notes(sky: ObservedSky, nside: int, smoothing: float, lmax: int, spectrum: str) -> list[str]:
    smoothed = f"smoothed by {smoothing:g}′ and " if smoothing else ""
    return [
        f"The map has {sky.beam_in_words}. Its observed pixels were {smoothed}averaged to nside {nside}.",
        f"The monopole and dipole were marginalised. The other multipoles follow {spectrum}, to l = {lmax}.",
    ]


def _misfit_note(misfit: float, pixels: int) -> list[str]:
    too_large = (
        f"The fit leaves a χ² of {misfit:.2g} a pixel, so the errors may be too large: check the beam."
    )
    return {-1: [too_large], 0: [], 1: [f"WARNING: {TOO_SMALL_ERRORS.format(misfit)}"]}[
        misfit_sign(misfit, pixels)
    ]
