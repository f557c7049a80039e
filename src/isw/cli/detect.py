from typing import Any

import click

from isw._base.files import Kind
from isw._base.sacc_files import sacc_library
from isw.cli.common_options import bootstrap_option, null_maps_option, seed_option, threshold_option
from isw.cli.map_options import map_option, null_map_files
from isw.cli.outputs import Outputs, output_options
from isw.cli.run_file import read_run_file
from isw.cli.sky_options import SkyOptions, sky_options


@click.command()
@sky_options(
    map_option("cmb", "CMB temperature map. Repeat it for a grid of maps.", multiple=True), read_run_file
)
@click.option(
    "--range", "ranges", nargs=2, type=int, multiple=True, metavar="LMIN LMAX", help="Repeat for a grid."
)
@click.option(
    "--simulations",
    type=int,
    help="Null skies, or 0 for the exact amplitude alone.  [default: 256, with a control variate]",
)
@null_maps_option
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    type=click.Choice(["spectra", "correlation_function", "needlets"]),
    help="Add a classical estimator. Repeat it for several.",
)
@click.option(
    "--estimator-covariance",
    type=click.Choice(["theory", "simulations"]),
    default="theory",
    help="Weight their bins by Eq 9, or by the null skies.",
)
@click.option("--null-tests", is_flag=True, help="Also rotate the galaxies, and split hemispheres.")
@threshold_option
@bootstrap_option
@seed_option
@output_options
@click.option("--isw-map", metavar="FILE", help="Write the ISW map of the inpainted galaxies as FITS.")
@click.option(
    "--wiener-map", metavar="FILE", help="Write the minimum-variance ISW map and its error as FITS."
)
@click.option("--sacc", metavar="FILE", help="Write the bandpowers, windows and covariance as SACC.")
def command(
    sky: SkyOptions,
    ranges: tuple[tuple[int, int], ...],
    null_maps: tuple[str, ...],
    outputs: Outputs,
    isw_map: str | None,
    wiener_map: str | None,
    sacc: str | None,
    **options: Any,
) -> None:
    """Test a CMB map for the ISW effect of a galaxy map.

    With --nz it measures the amplitude, and fits the bias unless --bias is given. Without --nz it only
    tests for a correlation.
    """
    from isw.detection.detect import detect

    if null_maps:
        options["simulations"] = null_map_files(null_maps, sky.cmb)
    own = [file.path for file in options["simulations"]] if null_maps else []
    outputs.check([*sky.paths, *own], isw_map, wiener_map, others=[(sacc, Kind.SACC)])
    if sacc:
        sacc_library()

    options |= sky.analysis
    if len(sky.cmb.maps) > 1 and not ranges:
        ranges = ((options.pop("lmin"), options.pop("lmax")),)
    if (isw_map or wiener_map or sacc) and (ranges or not sky.given[0].has_source):
        wanted = "--sacc" if sacc else "an ISW map"
        raise click.UsageError(f"{wanted} needs --nz, one --cmb and one range of multipoles")
    # The check above leaves maps to be written only of a single Detection.
    result: Any = detect(sky.skies if ranges else sky.skies[0], sky.tracers, ranges=ranges or None, **options)
    outputs.deliver(result)
    if isw_map:
        _write(isw_map, result.isw_map, result)
    if sacc:
        with outputs.carrying_on():
            sky.bandpowers().save_sacc(sacc)
    if wiener_map:
        from isw.tracers.isw_field import reconstruct_isw

        shared = {name: options[name] for name in ("cosmology", "physics", "limber", "check", "workers")}
        shared |= {name: getattr(result, name) for name in ("lmax", "nside", "frame")}
        field = reconstruct_isw(sky.tracers, rng=result.seed, **shared)
        _write(wiener_map, [field.map, field.error_map], result)


def _write(path: str, values: Any, result: Any) -> None:
    from isw.sky.files.maps import write_map
    from isw.sky.skymap import SkyMap

    write_map(path, SkyMap(values, frame=result.frame, unit="µK"))
