"""From a map, a mask and templates to the posterior of its low multipoles."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from isw._base.arguments import real_number, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_POSTERIOR_ELL
from isw._base.types import Array, FilePath, Spectrum
from isw._base.workers import worker_count
from isw.harmonics.covariance import check_matrix_size
from isw.harmonics.modes import mode_count
from isw.harmonics.transforms import nside_of, rotate
from isw.harmonics.windows import pixel_window
from isw.multipoles.coarse import WORKING_FACTOR, Coarsening, working_sums
from isw.multipoles.likelihood import Background, fit_multipoles, fit_whole_sky, mode_positions
from isw.multipoles.posterior import Posterior
from isw.multipoles.templates import chain_templates
from isw.sky.frames import frame_rotation
from isw.sky.inputs import MapLike, MapsLike, load_one
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_cmb
from isw.sky.templates import Template
from isw.sky.units import MICROKELVIN
from isw.theory.cmb import checked_cmb_spectrum, cmb_spectrum, continued

LEAST_SKY = 0.1
SHORTEST_SUM = 400
"""Eq 4 runs at least this far, since the power of an unsmoothed map aliases into its coarse pixels."""
MISFIT_FACTOR = 1.5


def multipole_posterior(
    cmb: MapsLike,
    mask: MapLike | None = None,
    *,
    templates: Sequence[MapLike | Template] | MapLike | Template = (),
    ells: Iterable[int] = (2, 3),
    cl: Spectrum | FilePath | None = None,
    nside: int = 16,
    smoothing_arcmin: float = 0.0,
    noise: float | MapLike = 0.0,
    noise_floor: float = 1.0,
    remove_kinetic_quadrupole: bool = False,
    frequency_ghz: float | None = None,
    mask_threshold: float = 0.9,
    check: bool = True,
    workers: int | None = None,
) -> Any:
    """The posterior of the full sky's low multipoles, given part of it (Slosar & Seljak 2004, Eq 1 to 5).

    The priors on the fitted modes, the monopole and the dipole are flat.

    Parameters
    ----------
    cmb : SkyMap, path or array, or a stack of them
        At any nside and in any frame. A stack shares one factorisation.
    mask : SkyMap, path or array, optional
    templates : sequence of maps or `Template`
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
    noise : float or map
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
        False skips the physical checks of the maps.
    workers : int, optional

    Returns
    -------
    Posterior, or a list of them for a stack
    """
    threads = worker_count(workers)
    nside = whole_number("nside", nside, least=4, most=1024)
    smoothing = real_number("smoothing_arcmin", smoothing_arcmin, least=0, most=1200)
    floor = real_number("noise_floor", noise_floor, least=0, most=1e6)
    ells, templates = _checked_ells(ells), chain_templates(templates)
    spectrum = cmb_spectrum() if cl is None else checked_cmb_spectrum(cl)
    sky = observe_cmb(
        cmb,
        mask,
        templates=[template.map for template in templates],
        mask_threshold=mask_threshold,
        remove_kinetic_quadrupole=remove_kinetic_quadrupole,
        frequency_ghz=frequency_ghz,
        check=check,
        mask_name="mask",
    )
    nside = min(nside, sky.nside)
    _check_resolution(sky, nside, ells, spectrum)

    working = min(sky.nside, WORKING_FACTOR * nside)
    maps = [_noise_variance(noise, sky), *sky.template_maps, *np.atleast_2d(sky.values)]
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
    if (worst := max(posterior.misfit for posterior in posteriors)) > 1:
        for note in _misfit_note(worst, data.shape[1]):
            warnings.warn(note.removeprefix("WARNING: "), stacklevel=2)
    return posteriors if sky.values.ndim == 2 else posteriors[0]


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
    if sky.sky_fraction < LEAST_SKY:
        raise InputError(
            f"mask leaves too little sky, {sky.sky_fraction:.1%}: the fit needs at least {LEAST_SKY:.0%}"
        )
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


def _noise_variance(noise: Any, sky: ObservedSky) -> Array:
    if isinstance(noise, Real):
        return np.broadcast_to(real_number("noise", noise, least=0, most=1e9) ** 2, sky.observed.shape)
    rms, label, *_ = load_one(noise, "noise")
    if nside_of(rms.values) != sky.nside or (rms.frame != sky.frame and "frame" not in rms.assumed):
        raise InputError(
            f"{label} is {rms.frame} at nside {rms.nside}; give the rms of each pixel of cmb, "
            f"which is {sky.frame} at nside {sky.nside}"
        )
    if not (rms.values[sky.observed] >= 0).all():
        raise InputError(f"{label} is negative or missing on observed pixels; give each pixel's rms in µK")
    return np.square(rms.values * MICROKELVIN.get(rms.unit or "µK", 1))


def _to_galactic(frame: str, ells: tuple[int, ...], amplitudes: int) -> Array:
    """The matrix that turns the modes to the Galactic frame, and leaves the amplitudes."""
    fitted = mode_positions(ells)
    turn = np.eye(fitted.size + amplitudes)
    if frame != "galactic":
        turned = rotate(np.eye(mode_count(max(ells)))[fitted], frame_rotation(frame, "galactic"))
        turn[: fitted.size, : fitted.size] = turned[:, fitted].T
    return turn


def _notes(sky: ObservedSky, nside: int, smoothing: float, lmax: int, spectrum: str) -> list[str]:
    beam = f"a {sky.fwhm_arcmin:g}′ beam" if sky.fwhm_arcmin else "no beam"
    smoothed = f"smoothed by {smoothing:g}′ and " if smoothing else ""
    return [
        f"The map has {beam}. Its observed pixels were {smoothed}averaged to nside {nside}.",
        f"The monopole and dipole were marginalised. The other multipoles follow {spectrum}, to l = {lmax}.",
    ]


def _misfit_note(misfit: float, pixels: int) -> list[str]:
    if 1 / MISFIT_FACTOR < misfit < MISFIT_FACTOR or abs(misfit - 1) < 5 * math.sqrt(2 / pixels):
        return []
    if misfit < 1:
        return [
            f"The fit leaves a χ² of {misfit:.2g} a pixel, so the errors may be too large: check the beam."
        ]
    return [
        f"WARNING: the fit leaves a χ² of {misfit:.3g} a pixel, so the errors are too small. The map holds "
        "foregrounds or noise that the model lacks, its beam is overstated, or the spectrum is too low."
    ]
