"""What was asked of a detection, checked before any map is transformed."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from isw._base.arguments import resolved_lmax, whole_number
from isw._base.errors import InputError
from isw._base.limits import MAX_DETECTION_LMAX, MAX_TRACERS
from isw._base.types import Spectrum
from isw.detection.tracers import Tracer
from isw.harmonics.bands import Band
from isw.sky.inputs import MapLike, is_list_of_maps
from isw.theory.cmb import checked_cmb_spectrum
from isw.theory.cosmology import CosmologyLike, as_cosmology
from isw.theory.spectra import Spectra

DEFAULT_LMAX = 100


@dataclass(frozen=True)
class NamedTemplate:
    name: str
    map: MapLike


def tracers_of(galaxies: Any, spectra: Spectra | None, **shared: Any) -> list[Tracer]:
    """`shared` holds the arguments of `Tracer` that `detect` was given, and applies to plain maps."""
    given = list(galaxies) if is_list_of_maps(galaxies) else [galaxies]
    whole_number("the number of tracers", len(given), least=1, most=MAX_TRACERS)
    stated = [name for name, value in shared.items() if value is not None and value is not False]
    if stated and all(isinstance(item, Tracer) for item in given):
        name = "galaxies_mask" if stated[0] == "mask" else stated[0]
        raise InputError(f"{name} is not used when the tracers are Tracer objects; give it to each Tracer")
    if len(given) > 1 and "nz" in stated:
        raise InputError("one nz cannot describe several tracers; wrap each map in isw.Tracer(map, nz=...)")
    tracers = [item if isinstance(item, Tracer) else Tracer(item, **shared) for item in given]
    names = ["the galaxy map"] if len(given) == 1 else [f"tracer {index + 1}" for index in range(len(given))]
    tracers = [replace(tracer, name=tracer.name or name) for tracer, name in zip(tracers, names, strict=True)]

    sources = [tracer.source() for tracer in tracers]
    if spectra is None:
        if any(sources) and not all(sources):
            raise InputError(
                f"{tracers[sources.index(None)].name} has no nz; give one to every tracer, or to none"
            )
    elif not isinstance(spectra, Spectra):
        raise InputError(f"spectra is a {type(spectra).__name__}; use isw.Spectra(tt=..., gg=..., gt=...)")
    elif any(tracer.nz is not None for tracer in tracers):
        raise InputError("spectra and nz both set the theory; give only one of them")
    elif spectra.tracers != len(tracers):
        raise InputError(f"spectra describe {spectra.tracers} tracers, but {len(tracers)} maps were given")
    return tracers


def settled_theory(
    tracers: list[Tracer], spectra: Spectra | None, cosmology: CosmologyLike, limber: bool, tt: Any
) -> tuple[dict[str, Any], Spectrum | None]:
    """The arguments with which spectra are to be computed, if they are, and the CMB's spectrum."""
    if spectra is None and tracers[0].has_source:
        settled = as_cosmology(cosmology)
        return {"cosmology": settled, "limber": bool(limber)}, (
            settled.tt if tt is None else checked_cmb_spectrum(tt, "cmb_spectrum")
        )
    if limber or tt is not None or not (isinstance(cosmology, str) and cosmology == "planck18"):
        raise InputError(
            "cosmology, limber and cmb_spectrum describe a theory computed from nz; give nz= (--nz)"
        )
    return {}, None if spectra is None else spectra.tt


def named_templates(templates: Any) -> list[NamedTemplate]:
    """From one map, a stack, a list, or a mapping of names to maps."""
    if isinstance(templates, Mapping):
        return [NamedTemplate(str(name), template) for name, template in templates.items()]
    if templates is None or (isinstance(templates, list | tuple) and not templates):
        return []
    several = is_list_of_maps(templates) or (isinstance(templates, np.ndarray) and templates.ndim == 2)
    maps = templates if several else [templates]
    return [NamedTemplate(name_of(each, f"template {index + 1}"), each) for index, each in enumerate(maps)]


def name_of(given: Any, otherwise: str) -> str:
    """The name of a map's file, if it has one."""
    path = (
        given
        if isinstance(given, str | os.PathLike)
        else getattr(given, "path", getattr(given, "source", None))
    )
    return Path(path).name if path else otherwise


def bands_of(ranges: Sequence[tuple[int, int | None]], nside: int) -> list[Band]:
    """`nside` is that of the coarsest map."""
    if not len(ranges) or np.array(ranges, dtype=object).shape[1:] != (2,):
        raise InputError(f"ranges={ranges!r} is not a list of pairs; use for example [(2, 50), (3, 100)]")
    bands = []
    for lmin, lmax in ranges:
        top = resolved_lmax(min(DEFAULT_LMAX, 2 * nside) if lmax is None else lmax, nside)
        whole_number("lmax", top, least=2, most=MAX_DETECTION_LMAX)
        if whole_number("lmin", lmin, least=2) > top:
            raise InputError(f"lmin={lmin} is above lmax={top}; lower it")
        bands.append(Band(int(lmin), top))
    return bands
