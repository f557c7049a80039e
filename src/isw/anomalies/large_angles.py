"""From a masked map to its large-angle anomalies, before and after subtracting an ISW field."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from isw._base.arguments import real_number, resolved_lmax, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_ANOMALY_LMAX, MAX_ANOMALY_REALISATIONS, MAX_ANOMALY_SKIES
from isw._base.streams import root_seed
from isw._base.types import Array, FilePath, Modes, Seed, Spectrum
from isw._base.workers import serial_blas, worker_count
from isw.anomalies.alignment import pole_vector
from isw.anomalies.comparison import Statistic, as_statistics
from isw.anomalies.filled_skies import FilledSkies, TemplateFit
from isw.anomalies.results import LargeAngles
from isw.anomalies.statistics import LargeAngleTests
from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import mode_count, per_mode
from isw.harmonics.transforms import pixel_area
from isw.multipoles.fit import LEAST_SKY
from isw.multipoles.subtraction import SUBTRACTED, galactic_field, reduced_spectrum, subtraction_notes
from isw.multipoles.templates import chain_templates
from isw.sky.checks.power import check_cmb_power
from isw.sky.frames import frame_rotation
from isw.sky.inputs import MapLike, MapsLike
from isw.sky.map_power import check_length, power_in_maps
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_cmb
from isw.sky.templates import Template
from isw.theory.cmb import checked_cmb_spectrum, cmb_spectrum
from isw.tracers.isw_field import IswField

USUAL_LMAX, LEAST_LMAX = 64, 8
LEAST_WINDOW = 0.2
"""A multipole that the beam and pixels have cut to less than this is not restored."""


def large_angle_anomalies(
    cmb: MapsLike,
    mask: MapLike | None = None,
    *,
    subtract: IswField | None = None,
    templates: Sequence[MapLike | Template] | MapLike | Template = (),
    cl: Spectrum | FilePath | None = None,
    lmax: int | None = None,
    noise: float = 0.0,
    simulations: int = 5000,
    realisations: int = 1000,
    statistics: Mapping[str, Statistic | Callable[[Array], Array]] | None = None,
    pole: Any = None,
    remove_kinetic_quadrupole: bool = False,
    frequency_ghz: float | None = None,
    mask_threshold: float = 0.9,
    check: bool = True,
    name: str = "map",
    rng: Seed = None,
    workers: int | None = None,
) -> Any:
    """S_1/2, parity, variance, planarity and hemispherical asymmetry, with calibrated and joint p-values.

    They are named ``correlation``, ``parity``, ``variance``, ``planarity`` and ``asymmetry``. A map with gaps
    also has ``cut_correlation`` and ``cut_variance``, of its observed pixels. Those of `multipole_anomalies`
    are measured on the same skies, and count in the joint p-value.

    Parameters
    ----------
    cmb : SkyMap, path or array, or a stack of them
        A stack shares one set of isotropic skies.
    mask : SkyMap, path or array, optional
    subtract : IswField, optional
        From `reconstruct_isw`. It adds a second treatment, without that field.
    templates : sequence of maps or `Template`
        Each is fitted freely to the map and to the isotropic skies, unless its amplitude is known.
    cl : array or path, optional
        Raw C_l in µK² from l = 0. The default is Planck 2018's.
    lmax : int, optional
        The default is 64, or less if the map's pixels or beam do not carry so much.
    noise : float
        The rms of the white noise in one pixel, in µK.
    simulations : int
        Isotropic skies.
    realisations : int
        Constrained realisations. No more are made than `simulations`.
    statistics : mapping of names to `Statistic` or functions, optional
        Further ones, of the Galactic real modes from l = 2 to `lmax`. They count in the joint p-value.
    pole, remove_kinetic_quadrupole, frequency_ghz, mask_threshold, check
        As in `multipole_anomalies` and `multipole_posterior`.
    name : str
        What the treatment is called.
    rng : int or Generator, optional
    workers : int, optional

    Returns
    -------
    LargeAngles, or a list of them for a stack
    """
    seed, threads, axis = root_seed(rng), worker_count(workers), pole_vector(pole)
    simulations = whole_number("simulations", simulations, least=100, most=MAX_ANOMALY_SKIES)
    realisations = whole_number("realisations", realisations, least=1, most=MAX_ANOMALY_REALISATIONS)
    counts = {"simulations": simulations, "realisations": min(realisations, simulations)}
    noise, templates = real_number("noise", noise, least=0, most=1e9), chain_templates(templates)
    spectrum, extra = cmb_spectrum() if cl is None else checked_cmb_spectrum(cl), as_statistics(statistics)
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
    lmax = _checked_lmax(lmax, sky, spectrum)
    footprint, masked, foregrounds = _masked_harmonics(sky, templates, lmax, threads)
    window = sky.window(lmax)

    def map_power(true: Spectrum) -> Spectrum:
        power = power_in_maps(true, sky, sky, footprint.lmax)
        # White noise on the pixels has no more modes than they have.
        power[2 : int(np.sqrt(sky.observed.size))] += noise**2 * pixel_area(sky.nside)
        return power

    fit = TemplateFit.of(foregrounds, map_power(spectrum))
    masked = fit.removed_from(masked)
    if check:
        names = ["the map"] if len(masked) == 1 else [f"map {row + 1}" for row in range(len(masked))]
        check_cmb_power(masked, map_power(spectrum), footprint, sky, lmax, names)
    notes = [*sky.notes, *_notes(sky, templates, cl is None)]
    cases = {str(name): (masked, spectrum, np.zeros((1, mode_count(lmax))), notes)}
    if subtract is not None:
        mean, errors = (each * per_mode(window) for each in galactic_field(subtract, lmax, "subtract"))
        cases[f"{name}{SUBTRACTED}"] = (
            masked - fit.removed_from(footprint.apply(mean)),
            reduced_spectrum(spectrum, subtract),
            errors,
            notes + subtraction_notes(spectrum, subtract),
        )

    found = {}
    for case, (data, true, errors, said) in cases.items():
        skies = FilledSkies.of(footprint, fit, map_power(true), lmax, errors, threads)
        tests = LargeAngleTests(skies, np.r_[0, 0, true[2 : lmax + 1]], window, extra, axis)
        with serial_blas():
            # One seed for both cases, so that their difference carries little Monte Carlo noise.
            found[case] = list(tests.run(data, **counts, seed=seed, notes=said, workers=threads))
    results = [
        LargeAngles({case: each[row] for case, each in found.items()}, lmax, **counts, seed=seed)
        for row in range(len(masked))
    ]
    return results if sky.values.ndim == 2 else results[0]


def _checked_lmax(lmax: int | None, sky: ObservedSky, spectrum: Spectrum) -> int:
    if sky.sky_fraction < LEAST_SKY:
        raise InputError(f"mask leaves too little sky, {sky.sky_fraction:.1%}; keep at least {LEAST_SKY:.0%}")
    carried = min(2 * sky.nside, int(np.count_nonzero(sky.window(MAX_ANOMALY_LMAX) >= LEAST_WINDOW)) - 1)
    wanted = max(LEAST_LMAX, min(USUAL_LMAX, carried)) if lmax is None else lmax
    lmax = resolved_lmax(whole_number("lmax", wanted, least=LEAST_LMAX, most=MAX_ANOMALY_LMAX), sky.nside)
    if lmax > carried:
        raise InputError(
            f"lmax={lmax} is above what a {sky.fwhm_arcmin:g}′ beam leaves; use lmax <= {carried}"
        )
    check_length("cl", spectrum, lmax, sky.nside)
    if not (spectrum[2 : lmax + 1] > 0).all():
        raise InputError("cl is zero at a multipole below lmax; give the whole spectrum")
    return lmax


def _masked_harmonics(
    sky: ObservedSky, templates: Sequence[Template], lmax: int, workers: int
) -> tuple[Footprint, Modes, Modes]:
    """The Galactic footprint, and A M̃ y of the maps and of the templates that are still to be fitted."""
    # Power beyond this changes the mean and spread of the null statistics by under 0.5%.
    reach = min(3 * max(lmax, USUAL_LMAX) // 2, 4 * sky.nside)
    rotation = None if sky.frame == "galactic" else frame_rotation(sky.frame, "galactic")
    footprint = Footprint(sky.observed, reach, rotation=rotation, workers=workers)
    masked = footprint.analyse(np.atleast_2d(sky.values), lmax, workers)
    foregrounds = footprint.analyse(np.reshape(sky.template_maps, (-1, sky.observed.size)), lmax, workers)
    free = np.array([template.variance > 0 for template in templates], bool)
    masked -= np.array([template.amplitude for template in templates])[~free] @ foregrounds[~free]
    return footprint, masked, foregrounds[free]


def _notes(sky: ObservedSky, templates: Sequence[Template], default_spectrum: bool) -> list[str]:
    spectrum = "the Planck 2018 spectrum" if default_spectrum else "the spectrum given"
    return [
        f"For the large angles, the isotropic skies have {spectrum} and the map's beam, pixels and gaps.",
        *(
            f"For the large angles, the template {each.name} was fitted freely, to the map and to each sky."
            if each.variance > 0
            else each.note
            for each in templates
        ),
    ]
