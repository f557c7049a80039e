"""Whatever was given for a map, as a `SkyMap` with a name for messages."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, FilePath
from isw.sky.files.catalogue import Catalogue
from isw.sky.files.maps import MapFile
from isw.sky.labels import Label
from isw.sky.observed import ObservedSky
from isw.sky.skymap import SkyMap, same_beam

MapLike: TypeAlias = ObservedSky | SkyMap | Catalogue | MapFile | FilePath | Array
"""A bare array is RING, Galactic and, if it is a CMB map, in µK, with no beam."""
MapsLike: TypeAlias = MapLike | Sequence[MapLike]


class Loaded(NamedTuple):
    skymap: SkyMap
    label: Label
    owned: bool
    """Whether the values belong to no caller, and so may be overwritten."""
    bare: bool = False
    noise_factor: float | None = None


def option_for(name: str) -> str:
    """The command's option for a Python argument."""
    return "--" + name.partition("[")[0].replace("_", "-")


def assumption_notes(skymap: SkyMap, label: Label) -> list[str]:
    if not skymap.assumed:
        return list(skymap.notes)
    taken = " and ".join({"frame": "Galactic", "ordering": "RING"}[setting] for setting in skymap.assumed)
    return [
        *skymap.notes,
        f"The {label.name} file states no {' or '.join(skymap.assumed)}; it was taken as {taken}.",
    ]


def load(given: Any, name: str) -> Loaded:
    """`name` is the Python argument that `given` arrived as."""
    option = option_for(name)
    if isinstance(given, str | os.PathLike):
        given = MapFile(given, option=option)
    if isinstance(given, MapFile):
        skymap = given.read()
        return Loaded(skymap, _label(skymap, name, given.option), owned=True)
    if isinstance(given, Catalogue):
        return load(given.counts, name)._replace(noise_factor=given.noise_factor)
    if isinstance(given, SkyMap):
        return Loaded(given, _label(given, name, option), owned=False)
    if isinstance(given, ObservedSky):
        return _with_gaps(given, name)
    return Loaded(SkyMap(given, source=name), Label(name, option), owned=False, bare=True)


def _label(skymap: SkyMap, name: str, option: str) -> Label:
    return Label(name, option, skymap.source, skymap.nested_source, "frame" in skymap.assumed)


def _with_gaps(sky: ObservedSky, name: str) -> Loaded:
    kept = {
        key: getattr(sky, key) for key in ("frame", "unit", "fwhm_arcmin", "beam", "pixel_window", "check")
    }
    skymap = SkyMap(np.where(sky.observed, sky.values, np.nan), notes=sky.notes, **kept)
    label = dataclasses.replace(sky.label, name=name, option=option_for(name))
    return Loaded(skymap, label, owned=True, bare=all(origin.bare for origin in sky.origins))


def file_name(given: Any) -> str:
    """The name of a map's file, or nothing."""
    source = given.label if isinstance(given, ObservedSky) else given
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "path", None)
    return Path(path or getattr(source, "source", None) or "").name


def load_one(given: Any, name: str) -> Loaded:
    loaded = load(given, name)
    if loaded.skymap.values.ndim != 1:
        raise InputError(f"{loaded.label} has shape {loaded.skymap.values.shape}; give one map, not a stack")
    return loaded


def read_if_file(given: Any, name: str) -> Any:
    """A map's file as a `SkyMap`, for a map that is used more than once. Anything else is left as it is."""
    return load(given, name).skymap if isinstance(given, str | os.PathLike | MapFile) else given


def is_list_of_maps(given: Any) -> bool:
    """False for a list of numbers, which is one map."""
    return (
        isinstance(given, list | tuple)
        and bool(given)
        and not isinstance(given[0], int | float | np.number | np.bool_)
    )


def each_map(given: Any) -> list[Any]:
    """The items of a list or the rows of a stack; one map gives a list of one, and None an empty list."""
    if isinstance(given, ObservedSky) and given.values.ndim == 2:
        given = _with_gaps(given, given.label.name).skymap
    if isinstance(given, SkyMap) and given.values.ndim == 2:
        return [dataclasses.replace(given, values=row) for row in given.values]
    if is_list_of_maps(given) or getattr(given, "ndim", None) == 2:
        return list(given)
    return [] if given is None or (isinstance(given, list | tuple) and not given) else [given]


def load_all(given: Any, name: str) -> list[Loaded]:
    """One entry for a map or an array of maps, or one for each item of a list, all on the same grid."""
    if not is_list_of_maps(given):
        return [load(given, name)]
    maps = [load(item, f"{name}[{index}]") for index, item in enumerate(given)]
    for other in maps[1:]:
        for setting in ("nside", "frame", "fwhm_arcmin", "pixel_window"):
            expected, found = getattr(maps[0].skymap, setting), getattr(other.skymap, setting)
            if found != expected:
                raise InputError(
                    f"{other.label} has {setting}={found!r} but {maps[0].label} has {expected!r}; "
                    "a stack shares its nside, frame and beam, so analyse these maps one at a time"
                )
        if not same_beam(maps[0].skymap.beam, other.skymap.beam):
            raise InputError(f"{other.label} and {maps[0].label} have different beams; analyse each alone")
    return maps
