"""The galaxies as a map or a catalogue, with their mask and their completeness or randoms."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from isw.cli.map_options import Command, MapOption, map_option, plain_map_option, with_options

CATALOGUE: dict[str, dict[str, Any]] = {
    "nside": {"type": int, "help": "Resolution at which catalogues are binned.  [default: 128]"},
    "table": {"metavar": "NAME", "help": "FITS extension.  [default: the first with positions]"},
    "positions": {"nargs": 2, "metavar": "LON LAT", "help": "Position columns.  [default: RA Dec, or l b]"},
    "frame": {
        "metavar": "FRAME",
        "help": "galactic, equatorial, ecliptic or B1950, if the file does not say.",
    },
    "angle-unit": {"type": click.Choice(["deg", "rad", "hour"]), "help": "Unit of the positions."},
    "weight": {"metavar": "COLUMN", "help": "Weight column, or none.  [default: weight, if there]"},
    "redshift": {"metavar": "COLUMN", "help": "Redshift column, or none.  [default: z, if there]"},
    "z-range": {"nargs": 2, "type": float, "metavar": "LOW HIGH", "help": "Keep only these redshifts."},
}


@dataclass(frozen=True)
class GalaxyOptions:
    """Catalogues are read when `map`, `nz` or `randoms` is first used, so check the outputs before that."""

    given: MapOption
    completeness: Any
    catalogue: str | None
    random_catalogue: str | None
    settings: dict[str, Any]

    @functools.cached_property
    def map(self) -> Any:
        from isw.sky.files.catalogue import read_catalogue

        if not (self.catalogue or self.given.maps):
            raise click.UsageError("give the galaxies: --galaxies, a map, or --catalogue")
        return read_catalogue(self.catalogue, **self.settings) if self.catalogue else self.given.map

    @property
    def mask(self) -> Any:
        return self.given.mask

    @property
    def nz(self) -> Any:
        """The catalogue's (z, dN/dz), if it has redshifts."""
        return self.map.nz if self.catalogue else None

    @functools.cached_property
    def randoms(self) -> Any:
        from isw.sky.files.catalogue import read_catalogue

        if self.random_catalogue is None:
            return None
        settings: dict[str, Any] = self.settings | {"redshift": False, "z_range": None, "table": None}
        return read_catalogue(self.random_catalogue, **settings)

    @property
    def paths(self) -> list[Any]:
        others = (self.completeness and self.completeness.path, self.catalogue, self.random_catalogue)
        return [*self.given.paths, *filter(None, others)]


def catalogue_options(companions: dict[str, dict[str, Any]]) -> Callable[[Command], Command]:
    options = [click.option(f"--catalogue-{suffix}", **settings) for suffix, settings in companions.items()]
    return functools.partial(with_options, options=options)


def catalogue_settings(given: dict[str, Any], companions: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Take those options out of `given`, as the arguments of a catalogue's reader."""
    settings = {}
    for name in (suffix.replace("-", "_") for suffix in companions):
        if (value := given.pop(f"catalogue_{name}")) is not None:
            settings["positions_frame" if name == "frame" else name] = False if value == "none" else value
    return settings


def galaxy_options(command: Command) -> Command:
    """Add ``--galaxies``, ``--catalogue`` and their companions. The command receives `galaxies`."""

    @functools.wraps(command)
    def gather(
        galaxies: MapOption, completeness: MapOption, catalogue: str | None, randoms: str | None, **given: Any
    ) -> Any:
        if galaxies.maps and catalogue:
            raise click.UsageError("give either --galaxies, a map, or --catalogue")
        typed = [each for each in CATALOGUE if given[f"catalogue_{each.replace('-', '_')}"] is not None]
        if typed and not (catalogue or randoms):
            raise click.UsageError(f"--catalogue-{typed[0]} needs --catalogue or --randoms")
        settings = catalogue_settings(given, CATALOGUE)
        return command(
            galaxies=GalaxyOptions(galaxies, completeness.map, catalogue, randoms, settings), **given
        )

    options = [
        map_option("galaxies", "Galaxy counts or overdensity.", required=False, unit=False),
        click.option("--catalogue", metavar="FILE", help="Galaxies as a FITS, Parquet or text catalogue."),
        click.option("--randoms", metavar="FILE", help="A random catalogue that traces the selection."),
        catalogue_options(CATALOGUE),
        plain_map_option("completeness", "A map of the selection, to correct the counts."),
    ]
    return with_options(gather, options)
