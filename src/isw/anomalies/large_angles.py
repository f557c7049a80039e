"""From masked maps to their large-angle anomalies, before and after subtracting an ISW field."""

import itertools
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias, overload

import numpy as np

from isw._base.arguments import resolved_lmax, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_ANOMALY_LMAX, MAX_ANOMALY_REALISATIONS, MAX_ANOMALY_SKIES, check_memory
from isw._base.streams import root_seed
from isw._base.types import Seed, Spectrum
from isw._base.workers import worker_count
from isw.anomalies.alignment import pole_vector
from isw.anomalies.measurement import CORRELATION_FUNCTION
from isw.anomalies.null_test import USUAL_LMAX, LargeAngleTest
from isw.anomalies.results import LargeAngles
from isw.anomalies.statistics import (
    LARGE_ANGLES,
    AnomalyChoices,
    StatisticsLike,
    as_statistics,
    low_multipole_names,
)
from isw.multipoles.fit import check_enough_sky
from isw.sky.inputs import MapLike, MapsLike, each_map, shared
from isw.sky.map_power import check_length
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_cmb
from isw.sky.templates import TemplatesLike, shared_templates
from isw.theory.cmb import checked_cmb_spectrum, cmb_spectrum
from isw.theory.spectra import CmbSpectrumLike
from isw.tracers.isw_field import IswField

LEAST_LMAX = 8
LEAST_WINDOW, LEAST_KEPT_WINDOW = 0.2, 1e-3
"""A multipole that the beam and pixels have cut to less than this is not restored, or not even used."""
FEWEST_OWN_SKIES = 10
BYTES_PER_SKY, BYTES_PER_SCANNED = 2000, 60

NamedMaps: TypeAlias = Mapping[str, MapLike]
NamedMasks: TypeAlias = Mapping[str, MapLike | None]


@overload
def large_angle_anomalies(
    cmb: MapLike | NamedMaps, mask: MapLike | NamedMasks | None = None, **options: Any
) -> LargeAngles: ...
@overload
def large_angle_anomalies(
    cmb: Sequence[MapLike], mask: MapLike | None = None, **options: Any
) -> list[LargeAngles]: ...
def large_angle_anomalies(  # type: ignore[misc]
    cmb: MapsLike | NamedMaps,
    mask: MapLike | NamedMasks | None = None,
    *,
    subtract: IswField | None = None,
    templates: TemplatesLike = (),
    cl: CmbSpectrumLike | None = None,
    lmax: int | None = None,
    noise_rms: float | MapLike = 0.0,
    simulations: int | MapsLike = 5000,
    realisations: int = 1000,
    choices: AnomalyChoices | None = None,
    statistics: StatisticsLike = None,
    pole: Any = None,
    remove_kinetic_quadrupole: bool = False,
    frequency_ghz: float | None = None,
    mask_threshold: float = 0.9,
    check: bool = True,
    name: str = "map",
    rng: Seed = None,
    workers: int | None = None,
) -> LargeAngles | list[LargeAngles]:
    """The table of an anomaly paper: each statistic of a map, its null, its p-value, and one joint p-value.

    The statistics are ``correlation``, ``antipodal``, ``parity``, ``variance``, ``planarity``, ``asymmetry``,
    ``northern_variance``, ``cold_spot``, ``modulation``, ``parity_scan`` and ``modulation_scan``, and those
    of `multipole_anomalies`. A map with gaps also has ``cut_correlation`` and ``cut_variance``.

    Parameters
    ----------
    cmb : ObservedSky, SkyMap, path or array, or a mapping of names to them, or a stack
        A mapping gives one table. A stack gives a list of results, which share their null skies.
    mask : map, or a mapping of names to maps or None, optional
        Every map is taken with every mask, unless the two mappings have the same names.
    subtract : IswField, optional
        From `reconstruct_isw`. It adds a second treatment of each map, without that field.
    templates : maps or `Template`
        Each is fitted freely to the map and to the null skies, unless its amplitude is known.
    cl : array or path, optional
        Raw C_l in µK² from l = 0. The default is Planck 2018's.
    lmax : int, optional
        The default is 64, or less if a map's pixels or beam do not carry so much.
    noise_rms : float or map
        The rms of independent noise in each pixel, in µK.
    simulations : int, or a list or stack of maps
        How many Gaussian null skies to draw, or your own, with the map's nside, frame and beam.
    realisations : int
        Constrained realisations. No more are made than there are null skies.
    choices : AnomalyChoices, optional
        The angles, multipoles and scales that define the statistics.
    statistics : mapping of names to `Statistic` or functions, optional
        Further ones, of the Galactic real modes from l = 2 to `lmax`. They count in the joint p-value.
    pole, remove_kinetic_quadrupole, frequency_ghz, mask_threshold, check
        As in `multipole_anomalies` and `multipole_posterior`.
    name : str
        What the treatment of a single map is called.
    rng : int or Generator, optional
    workers : int, optional

    Returns
    -------
    LargeAngles, or a list of them for a stack

    Examples
    --------
    >>> import isw
    >>> cmb, mask = isw.simulate("2mass", 8, rng=1).cmb, isw.galactic_mask(8)
    >>> found = isw.large_angle_anomalies(cmb, mask, simulations=100, rng=1).treatments["map"]
    >>> as_low = found.null["northern_variance"] <= found.observed["northern_variance"]
    >>> bool(found.pvalues["northern_variance"] == (1 + as_low.sum()) / 101)
    True
    """
    seed, threads, axis = root_seed(rng), worker_count(workers), pole_vector(pole)
    count, own_maps = _null_skies(simulations, subtract)
    realisations = min(
        count, whole_number("realisations", realisations, least=1, most=MAX_ANOMALY_REALISATIONS)
    )
    if not isinstance(choices := choices or AnomalyChoices(), AnomalyChoices):
        raise InputError(f"choices is {type(choices).__name__}; give an isw.AnomalyChoices")
    own = as_statistics(statistics, [*LARGE_ANGLES, *low_multipole_names((2, 3)), CORRELATION_FUNCTION])
    spectrum = cmb_spectrum() if cl is None else checked_cmb_spectrum(cl)
    pairs, templates, noise_rms = (
        named_pairs(cmb, mask),
        shared_templates(templates),
        shared(noise_rms, "noise_rms"),
    )
    skies = {
        ", ".join(filter(None, key)) or str(name): observe_cmb(
            *pair,
            templates=templates,
            mask_threshold=mask_threshold,
            remove_kinetic_quadrupole=remove_kinetic_quadrupole,
            frequency_ghz=frequency_ghz,
            check=check,
            mask_name="mask",
        )
        for key, pair in pairs.items()
    }
    stack = any(sky.values.ndim == 2 for sky in skies.values())
    if stack and (isinstance(cmb, Mapping) or isinstance(mask, Mapping)):
        raise InputError("a table takes single maps; give a stack by itself, with one mask")
    lmax = _checked_lmax(lmax, list(skies.values()), spectrum, choices)
    choices = choices.settled(lmax)
    per_sky = BYTES_PER_SKY + BYTES_PER_SCANNED * len(choices.scan or ())
    check_memory(count * per_sky, f"simulations={count}", "use fewer, or a shorter scan")

    given = cl is not None
    test = LargeAngleTest(
        spectrum,
        given,
        lmax,
        noise_rms,
        subtract,
        choices,
        own,
        axis,
        count,
        own_maps,
        realisations,
        seed,
        threads,
    )
    found = test.run(skies)
    results = [
        LargeAngles(dict(zip(found, row, strict=True)), lmax, count, realisations, seed, choices)
        for row in zip(*found.values(), strict=True)
    ]
    return results if stack else results[0]


def named_pairs(cmb: Any, mask: Any) -> dict[tuple[str, str], tuple[Any, Any]]:
    """Each map and mask to be taken together, by their two names, which only a mapping gives."""
    maps, masks = (dict(each) if isinstance(each, Mapping) else {"": each} for each in (cmb, mask))
    if not (maps and masks):
        raise InputError(f"{'mask' if maps else 'cmb'} is an empty mapping; give at least one map")
    if maps.keys() == masks.keys():
        return {(str(key), ""): (maps[key], masks[key]) for key in maps}
    if len(masks) > 1:
        maps = {key: shared(each, "cmb") for key, each in maps.items()}
    if len(maps) > 1:
        masks = {key: shared(each, "mask") for key, each in masks.items()}
    return {(str(a), str(b)): (maps[a], masks[b]) for a, b in itertools.product(maps, masks)}


def _null_skies(simulations: Any, subtract: IswField | None) -> tuple[int, Sequence[MapLike]]:
    """How many there are, and the user's maps if there are any."""
    if isinstance(simulations, Real):
        return whole_number("simulations", simulations, least=100, most=MAX_ANOMALY_SKIES), ()
    maps = each_map(simulations)
    if not FEWEST_OWN_SKIES <= len(maps) <= MAX_ANOMALY_SKIES:
        raise InputError(
            f"simulations holds {len(maps)} maps; give a count, or at least {FEWEST_OWN_SKIES} maps"
        )
    if subtract is not None:
        raise InputError(
            "subtract cannot take the ISW field out of your own simulations; subtract each one's field "
            "and the map's yourself, or give simulations a count"
        )
    return len(maps), maps


def _checked_lmax(
    lmax: int | None, skies: list[ObservedSky], spectrum: Spectrum, choices: AnomalyChoices
) -> int:
    least = LEAST_WINDOW if choices.remove_beam else LEAST_KEPT_WINDOW
    carried = [min(2 * sky.nside, int(np.sum(sky.window(MAX_ANOMALY_LMAX) >= least)) - 1) for sky in skies]
    wanted = max(LEAST_LMAX, choices.least_lmax, min(USUAL_LMAX, *carried)) if lmax is None else lmax
    lmax = whole_number("lmax", wanted, least=LEAST_LMAX, most=MAX_ANOMALY_LMAX)
    for sky, most in zip(skies, carried, strict=True):
        check_enough_sky(sky)
        if resolved_lmax(lmax, sky.nside) > most:
            beam = f"a {sky.fwhm_arcmin:g}′ beam" if sky.beam is None else sky.beam_in_words
            raise InputError(f"lmax={lmax} is above what {beam} leaves; use lmax <= {most}")
        check_length("cl", spectrum, lmax, sky.nside)
    if not (spectrum[2 : lmax + 1] > 0).all():
        raise InputError("cl is zero at a multipole below lmax; give the whole spectrum")
    return lmax
