"""A map option with its companions, such as ``--cmb`` with ``--cmb-unit`` and ``--cmb-mask``."""

import dataclasses
import functools
import glob
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from isw._base.files import existing_file

if TYPE_CHECKING:
    from isw.sky.files.maps import MapFile

Command = Callable[..., Any]

FRAME = click.Choice(["galactic", "equatorial", "ecliptic"], case_sensitive=False)
ORDERING = click.Choice(["ring", "nested"], case_sensitive=False)

# Each companion's click settings. "{}" stands for the map's own option.
_LAYOUT: dict[str, dict[str, Any]] = {
    "frame": {"type": FRAME, "help": "Frame of {}.  [default: the header's, else galactic]"},
    "ordering": {"type": ORDERING, "help": "Ordering of {}.  [default: the header's, else ring]"},
    "field": {"metavar": "COLUMN", "help": "Column of {}, by name or by number from 0."},
    "hdu": {"metavar": "HDU", "help": "FITS extension of {}, by name or number."},
    "nside": {"type": int, "help": "Resolution at which to read {}, if its file leaves that open."},
    "missing": {"type": float, "metavar": "VALUE", "help": "A value that marks unobserved pixels of {}."},
    "no-check": {"is_flag": True, "help": "Skip the physical checks of {}."},
}
_UNIT: dict[str, dict[str, Any]] = {
    "unit": {"metavar": "UNIT", "help": "Unit of {}, such as K, mK or uK.  [default: the header's]"}
}
_BEAM: dict[str, dict[str, Any]] = {
    "fwhm": {"type": float, "metavar": "ARCMIN", "help": "Gaussian beam of {}.  [default: none]"},
    "beam": {"metavar": "FILE", "help": "Any other beam of {}, as a table of l and b_l."},
    "no-pixel-window": {"is_flag": True, "help": "Take {} as samples at pixel centres, not averages."},
}

COMPANIONS = _UNIT | _BEAM | _LAYOUT
AUTO = "auto"
"""A companion's value that leaves its file as if the companion had not been given."""
_IN_HEADERS = ("frame", "ordering", "unit")


class MapPath(click.Option):
    """The option that names a map's file."""


class _OrAuto(click.ParamType):
    def __init__(self, plain: click.ParamType) -> None:
        self.plain, self.name = plain, plain.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value == AUTO else self.plain.convert(value, param, ctx)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str | None:
        return self.plain.get_metavar(param, ctx)


@dataclass(frozen=True)
class MapOption:
    """What the user gave for one map option. The library reads each file when it needs it."""

    maps: "tuple[MapFile, ...]"
    mask: "MapFile | None" = None

    @property
    def map(self) -> Any:
        """None, the one map, or a list of several."""
        return list(self.maps) if len(self.maps) > 1 else next(iter(self.maps), None)

    @property
    def paths(self) -> list[Any]:
        """Every input file, for `check_outputs`."""
        files = [file for file in (*self.maps, self.mask) if file is not None]
        return [path for file in files for path in (file.path, file.beam) if path is not None]


def map_option(
    name: str,
    help: str,
    *,
    required: bool = True,
    multiple: bool = False,
    mask: bool | str = True,
    beam: bool = True,
    unit: bool = True,
) -> Callable[[Command], Command]:
    """Add ``--NAME`` and its companions. The command receives a `MapOption` as its argument NAME.

    `mask` adds ``--NAME-mask`` with companions of its own, or names that option. With `multiple`, ``--NAME``
    may be repeated, and each companion is given once for all the maps or once for each. Given once for
    several maps, it yields to what their headers state.
    """
    companions = (_UNIT if unit else {}) | (_BEAM if beam else {}) | _LAYOUT
    mask_name = mask if isinstance(mask, str) else f"{name}-mask"
    options = _options(name, help, companions, required=required, multiple=multiple)
    if mask:
        options += _options(mask_name, f"Mask of --{name}: 1 where observed.", _LAYOUT)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(**given: Any) -> Any:
            maps = _files(name, companions, given)
            masks = _files(mask_name, _LAYOUT, given) if mask else ()
            return command(**given, **{_key(name): MapOption(maps, *masks)})

        return with_options(gather, options)

    return decorate


plain_map_option = functools.partial(map_option, required=False, mask=False, beam=False, unit=False)
"""For a map with no mask, beam or unit of its own, such as a mask or a template."""


def with_options(command: Command, options: list[Any]) -> Command:
    """Apply decorators so that the help lists their options in this order."""
    for option in reversed(options):
        command = option(command)
    return command


def number_or_file(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _key(name: str) -> str:
    return name.replace("-", "_")


def _options(
    name: str,
    help: str,
    companions: dict[str, dict[str, Any]],
    required: bool = False,
    multiple: bool = False,
) -> list[Any]:
    # Unprocessed, since a run file can give a table of a path and its own settings.
    file: dict[str, Any] = {
        "metavar": "FILE",
        "type": click.UNPROCESSED,
        "required": required,
        "multiple": multiple,
    }
    options = [click.option(f"--{name}", cls=MapPath, help=help, **file)]
    for suffix, settings in companions.items():
        described = settings | {"help": settings["help"].format(f"--{name}")}
        if "type" in settings:
            described["type"] = _OrAuto(click.types.convert_type(settings["type"]))
        repeats = multiple and "is_flag" not in settings
        options.append(click.option(f"--{name}-{suffix}", multiple=repeats, **described))
    return options


def _files(name: str, companions: dict[str, dict[str, Any]], given: dict[str, Any]) -> "tuple[MapFile, ...]":
    """Take one map option and its companions out of `given`."""
    entries = [each if isinstance(each, dict) else {"file": each} for each in _values(given.pop(_key(name)))]
    settings: list[dict[str, Any]] = [{} for _ in entries]
    shared = []
    for suffix in companions:
        values = _values(given.pop(_key(f"{name}-{suffix}")))
        if values and not entries:
            raise click.UsageError(f"--{name}-{suffix} needs --{name}")
        if len(values) not in (0, 1, len(entries)):
            raise click.UsageError(
                f"give --{name}-{suffix} once, or once for each --{name}, with {AUTO} where a map needs none"
            )
        if suffix in _IN_HEADERS and len(values) == 1 < len(entries):
            shared.append(suffix)
        for chosen, value in zip(settings, values * len(entries), strict=False):
            chosen[suffix] = value
    return tuple(
        _file(name, chosen | entry, unless_stated=tuple(suffix for suffix in shared if suffix not in entry))
        for chosen, entry in zip(settings, entries, strict=True)
    )


def _file(name: str, settings: dict[str, Any], unless_stated: tuple[str, ...]) -> "MapFile":
    from isw.sky.files.maps import MapFile

    chosen = {suffix: value for suffix, value in settings.items() if value != AUTO}
    return MapFile(
        settings["file"],
        field=chosen.get("field"),
        hdu=chosen.get("hdu"),
        nside=chosen.get("nside"),
        unit=chosen.get("unit"),
        frame=chosen.get("frame"),
        nest=chosen["ordering"] == "nested" if "ordering" in chosen else None,
        fwhm_arcmin=chosen.get("fwhm", 0.0),
        beam=chosen.get("beam"),
        pixel_window=not chosen.get("no-pixel-window"),
        missing=chosen.get("missing"),
        check=not chosen.get("no-check"),
        option=f"--{name}",
        unless_stated=unless_stated,
    )


def _values(given: Any) -> tuple[Any, ...]:
    return given if isinstance(given, tuple) else () if given is None or given is False else (given,)


def null_map_files(patterns: tuple[str, ...], cmb: MapOption) -> list[Any]:
    """The files, to be read with the same options as the CMB map."""
    files = []
    for pattern in patterns:
        files += sorted(glob.glob(pattern)) or [str(existing_file(pattern))]  # noqa: PTH207
    return [dataclasses.replace(cmb.maps[0], path=path) for path in dict.fromkeys(files)]
