"""Whatever was given for a map, as a `SkyMap` with a name for messages."""

import dataclasses
import os
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from isw._base.errors import InputError
from isw._base.types import Array, FilePath, Mask
from isw.sky.checks.geometry import check_map
from isw.sky.files.catalogue import Catalogue
from isw.sky.files.maps import MapFile
from isw.sky.labels import Label
from isw.sky.observed import ObservedSky
from isw.sky.skymap import SkyMap, same_beam

Made = TypeVar("Made")


@dataclasses.dataclass(frozen=True, eq=False)
class Loaded:
    """An input that has been read. It keeps what is made of it, for the other maps that it may serve."""

    skymap: SkyMap
    label: Label
    owned: bool
    """Whether the values belong to no caller, and so may be overwritten."""
    bare: bool = False
    noise_factor: float | None = None
    made: dict[Hashable, Any] = dataclasses.field(default_factory=dict, init=False)

    def notes(self, check: bool, kept: Mask | None = None) -> list[str]:
        """What was assumed of it and, with `check`, what `check_map` doubts."""
        skymap, notes = self.skymap, list(self.skymap.notes)
        if skymap.assumed:
            taken = " and ".join({"frame": "Galactic", "ordering": "RING"}[each] for each in skymap.assumed)
            lacking = " or ".join(skymap.assumed)
            notes.append(f"The {self.label.name} file states no {lacking}; it was taken as {taken}.")
        if not (check and skymap.check):
            return notes
        doubts = partial(check_map, skymap.values, skymap.frame, self.label, kept)
        return notes + (once(self, "doubts", doubts) if kept is None else doubts())


MapLike: TypeAlias = ObservedSky | SkyMap | Catalogue | MapFile | Loaded | FilePath | Array
"""A bare array is RING, Galactic and, if it is a CMB map, in µK, with no beam."""
MapsLike: TypeAlias = MapLike | Sequence[MapLike]


def option_for(name: str) -> str:
    """The command's option for a Python argument."""
    return "--" + name.partition("[")[0].replace("_", "-")


def load(given: Any, name: str) -> Loaded:
    """`name` is the Python argument that `given` arrived as."""
    if isinstance(given, Loaded):
        return given
    option = option_for(name)
    if isinstance(given, str | os.PathLike):
        given = MapFile(given, option=option)
    if isinstance(given, MapFile):
        skymap = given.read()
        return Loaded(skymap, _label(skymap, name, given.option), owned=True)
    if isinstance(given, Catalogue):
        return dataclasses.replace(load(given.counts, name), noise_factor=given.noise_factor)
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


def shared(given: Any, name: str) -> Any:
    """For a map that is used more than once, so that it is read, checked and regridded only once."""
    is_floats = isinstance(given, np.ndarray) and given.dtype.kind == "f" and given.ndim > 0
    if is_floats or isinstance(given, str | os.PathLike | MapFile | SkyMap):
        return dataclasses.replace(load(given, name), owned=False)
    return given


def identity(given: object) -> Hashable:
    """Equal for two inputs that are one object, or one file to be read in one way."""
    if isinstance(given, MapFile) and not isinstance(given.beam, np.ndarray):
        return dataclasses.astuple(given)
    return os.fspath(given) if isinstance(given, str | os.PathLike) else id(given)


def once(given: object, key: Hashable, build: Callable[[], Made]) -> Made:
    """What `build` makes of an input. For a `shared` one it is kept under `key`, so never write to it."""
    kept = given.made if isinstance(given, Loaded) else {}
    if key not in kept:
        kept[key] = build()
    return kept[key]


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
