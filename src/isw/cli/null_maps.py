"""The option that gives a user's own simulations as the null skies."""

import dataclasses
import glob
from typing import Any

import click

from isw._base.files import existing_file
from isw.cli.map_options import MapOption

null_maps_option = click.option(
    "--null-maps",
    multiple=True,
    metavar="FILES",
    help="Your own null skies: a file or a quoted pattern such as 'sims/*.fits'.",
)


def null_map_files(patterns: tuple[str, ...], cmb: MapOption) -> list[Any]:
    """The files, to be read with the same options as the CMB map."""
    files = []
    for pattern in patterns:
        files += sorted(glob.glob(pattern)) or [str(existing_file(pattern))]  # noqa: PTH207
    return [dataclasses.replace(cmb.maps[0], path=path) for path in dict.fromkeys(files)]
