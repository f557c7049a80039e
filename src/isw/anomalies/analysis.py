"""All that ``isw multipoles`` prints, from one reading of each map."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from isw._base.arguments import one_of
from isw._base.errors import InputError
from isw._base.streams import root_seed
from isw._base.types import Seed
from isw.anomalies.large_angles import NamedMaps, NamedMasks, large_angle_anomalies, named_pairs
from isw.anomalies.over_posteriors import multipole_anomalies
from isw.anomalies.results import Anomalies
from isw.multipoles.fit import fit_posteriors
from isw.multipoles.subtraction import SUBTRACTED, subtract_isw
from isw.sky.inputs import MapLike, shared
from isw.sky.observed import ObservedSky
from isw.sky.observing import observe_cmb, observe_field
from isw.sky.templates import TemplatesLike, shared_templates
from isw.theory.cmb import checked_cmb_spectrum
from isw.theory.spectra import CmbSpectrumLike
from isw.tracers.isw_field import IswField

POSTERIOR_KEYWORDS = ("ells", "nside", "smoothing_arcmin", "noise_floor")
LARGE_ANGLE_KEYWORDS = ("lmax", "simulations", "realisations", "choices", "statistics")


def multipole_analysis(
    cmb: MapLike | NamedMaps,
    mask: MapLike | NamedMasks | None = None,
    *,
    templates: TemplatesLike = (),
    compare: bool = False,
    subtract: IswField | None = None,
    cl: CmbSpectrumLike | None = None,
    noise_rms: float | MapLike = 0.0,
    posterior: Mapping[str, Any] | None = None,
    large_angles: Mapping[str, Any] | bool = False,
    samples: int = 500_000,
    pole: Any = None,
    remove_kinetic_quadrupole: bool = False,
    frequency_ghz: float | None = None,
    mask_threshold: float = 0.9,
    check: bool = True,
    rng: Seed = None,
    workers: int | None = None,
) -> Anomalies:
    """Fit the low multipoles of each treatment of the sky, and test them: what ``isw multipoles`` does.

    Parameters
    ----------
    cmb, mask, templates, subtract, cl, noise_rms
        As in `large_angle_anomalies`.
    compare : bool
        Add the full sky, and the masked sky without templates.
    posterior : mapping, optional
        ``ells``, ``nside``, ``smoothing_arcmin`` and ``noise_floor``, for `multipole_posterior`.
    large_angles : bool or mapping
        Add `large_angle_anomalies`. A mapping may hold its ``lmax``, ``simulations``, ``realisations``,
        ``choices`` and ``statistics``.
    samples, pole
        As in `multipole_anomalies`.
    remove_kinetic_quadrupole, frequency_ghz, mask_threshold, check
        As in `multipole_posterior`.
    rng : int or Generator, optional
    workers : int, optional

    Returns
    -------
    Anomalies
        Until it is saved, each treatment keeps its `posterior`.

    Examples
    --------
    >>> import isw
    >>> cmb, mask = isw.simulate("2mass", 8, rng=1).cmb, isw.galactic_mask(8)
    >>> list(isw.multipole_analysis(cmb, mask, compare=True, samples=1000, rng=1).treatments)
    ['full sky', 'masked']
    """
    fitting, wider = dict(posterior or {}), dict(large_angles) if isinstance(large_angles, Mapping) else {}
    for key in fitting:
        one_of("posterior", key, POSTERIOR_KEYWORDS)
    for key in wider:
        one_of("large_angles", key, LARGE_ANGLE_KEYWORDS)
    seed, spectrum = root_seed(rng), None if cl is None else checked_cmb_spectrum(cl)
    noise_rms, templates = shared(noise_rms, "noise_rms"), shared_templates(templates)
    masking: dict[str, Any] = {"mask_threshold": mask_threshold, "check": check, "mask_name": "mask"}
    kinetic: dict[str, Any] = {
        "remove_kinetic_quadrupole": remove_kinetic_quadrupole,
        "frequency_ghz": frequency_ghz,
    }

    skies: dict[str, ObservedSky] = {}
    asked = set()
    for (title, mask_title), (values, cut) in named_pairs(cmb, mask).items():
        plain = cut is None and not (isinstance(values, ObservedSky) and values.sky_fraction < 1)
        full, masked = (
            ", ".join(filter(None, [title, each])) for each in ("full sky", mask_title or "masked")
        )
        name = full if plain and not mask_title else masked
        if compare and cut is not None:
            values = shared(values, "cmb")
            if full not in skies:
                skies[full] = observe_cmb(values, **masking, **kinetic)
        if compare and templates:
            values, cut = observe_field(values, cut, name="cmb", **masking), None
            skies[name] = observe_cmb(values, **masking, **kinetic)
        name += ", templates" * bool(templates)
        skies[name] = observe_cmb(values, cut, templates=templates, **masking, **kinetic)
        asked.add(name)
    if any(sky.values.ndim > 1 for sky in skies.values()):
        raise InputError("cmb is a stack; give one map, or a mapping of names to maps")

    common: dict[str, Any] = {"cl": spectrum, "noise_rms": noise_rms, "workers": workers}
    posteriors = {}
    for name, sky in skies.items():
        # What `compare` adds is there to show the foregrounds, so its misfit is reported and not refused.
        (posteriors[name],) = fit_posteriors(
            sky if name in asked else replace(sky, check=False), **common, **fitting
        )
        if subtract is not None:
            posteriors[name + SUBTRACTED] = subtract_isw(posteriors[name], subtract)
    result = multipole_anomalies(posteriors, samples=samples, pole=pole, rng=seed, workers=workers)
    if not (large_angles or isinstance(large_angles, Mapping)):
        return result
    found = large_angle_anomalies(skies, subtract=subtract, pole=pole, rng=seed, **common, **wider)
    return replace(result, large_angles=found)
