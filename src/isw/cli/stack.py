from typing import Any

import click

from isw.cli.common_options import mask_threshold_option, seed_option, workers_option
from isw.cli.galaxy_options import CATALOGUE, GalaxyOptions, catalogue_options, catalogue_settings
from isw.cli.map_options import MapOption, map_option
from isw.cli.outputs import Outputs, output_options
from isw.cli.run_file import TracerOptions, noise_and_bias_options, template_option
from isw.cli.theory_options import TheoryOptions, theory_options

_COMPANIONS: dict[str, dict[str, Any]] = {
    **{suffix: settings for suffix, settings in CATALOGUE.items() if suffix != "nside"},
    "radius": {"metavar": "COLUMN", "help": "Radius column, for --scaled.  [default: radius, if there]"},
    "radius-unit": {
        "type": click.Choice(["deg", "arcmin", "arcsec", "rad", "Mpc", "Mpc/h"]),
        "help": "Its unit, if the file does not say. Lengths are comoving.",
    },
}


def _radii(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[float]:
    radii: list[float] = []
    for item in ",".join(texts).split(","):
        try:
            if ":" not in item:
                radii.append(float(item))
                continue
            first, last, count = item.split(":")
            if not 2 <= int(count) <= 1000:
                raise ValueError
            step = (float(last) - float(first)) / (int(count) - 1)
            radii += [float(first) + step * index for index in range(int(count))]
        except ValueError:
            raise click.BadParameter(
                f"{item!r} is neither a number nor FIRST:LAST:COUNT, as in 1:8:15"
            ) from None
    return radii


@click.command()
@map_option("cmb", "CMB temperature map.")
@click.option("--objects", "--catalogue", metavar="FILE", required=True, help="Catalogue of the objects.")
@catalogue_options(_COMPANIONS)
@click.option(
    "--radii",
    required=True,
    multiple=True,
    metavar="R,R,…|FIRST:LAST:COUNT",
    callback=_radii,
    help="Every radius to try, in degrees.",
)
@click.option("--scaled", is_flag=True, help="The radii are in units of each object's own.")
@click.option("--filter", type=click.Choice(["top_hat", "profile", "matched"]), default="top_hat")
@click.option("--shape", metavar="FILE", help="Table of θ/R and the matched profile.  [default: Gaussian]")
@click.option("--coverage", default=0.0, help="The least share of an object's disc and ring to be observed.")
@click.option("--tail", type=click.Choice(["both", "cold", "hot"]), default="both", help="What is extreme.")
@map_option("galaxies", "Galaxy map, for ΛCDM's expectation. It needs --nz.", required=False, unit=False)
@theory_options
@noise_and_bias_options
@template_option
@mask_threshold_option
@click.option("--no-check", is_flag=True, help="Skip the physical checks of all the maps.")
@seed_option
@workers_option
@output_options
def command(
    cmb: MapOption,
    objects: str,
    galaxies: MapOption,
    theory: TheoryOptions,
    template: MapOption,
    no_check: bool,
    outputs: Outputs,
    **options: Any,
) -> None:
    """Stack the CMB on voids, superclusters or other objects.

    It gives one p-value that allows for all the radii. With --galaxies and --nz it also compares the stack
    with what ΛCDM expects.
    """
    from isw.stacking.objects import read_objects
    from isw.stacking.stack import stack

    settings = catalogue_settings(options, _COMPANIONS)
    described = [options.pop(name) for name in ("shot_noise", "fit_bias", "bias_prior")]
    if not galaxies.maps and (any(described) or theory.typed - {"cosmology", "cmb_spectrum"}):
        raise click.UsageError("--nz, --bias and the like describe a galaxy map; give --galaxies too")
    if not options["scaled"] and settings.keys() & {"radius", "radius_unit"}:
        raise click.UsageError("the objects' own radii are used only with --scaled")
    outputs.check([*cmb.paths, objects, options["shape"], *galaxies.paths, *theory.paths, *template.paths])

    if not options["scaled"]:
        settings["radius"] = False
    if galaxies.maps:
        tracer = TracerOptions(GalaxyOptions(galaxies, None, None, None, {}), theory, *described).tracer()
        options |= {"galaxies": tracer, "physics": theory.physics, "limber": theory.limber}
    result = stack(
        cmb.map,
        read_objects(objects, cosmology=theory.cosmology, **settings),
        cmb_mask=cmb.mask,
        cl=theory.cmb_spectrum,
        templates=list(template.maps),
        cosmology=theory.cosmology,
        check=not no_check,
        **options,
    )
    if isinstance(result, list):
        raise click.UsageError("--cmb holds several maps; choose one with --cmb-field")
    outputs.deliver(result)
