from typing import Any

import click

from isw.cli.console import say
from isw.cli.map_options import MapOption, map_option, number_or_file
from isw.cli.run_file import template_option

OWN_OPTIONS = {
    "sparse": {"iterations", "threshold", "flat_weights"},
    "wiener": {"method", "noise_rms"},
    "constrained": {"method", "noise_rms", "count", "seed"},
}


@click.command()
@map_option("map", "HEALPix map to fill; repeat it for a stack.", multiple=True, mask="mask")
@template_option
@click.option("--output", "-o", metavar="FILE", required=True, help="The filled maps, as FITS or .npy.")
@click.option(
    "--method",
    type=click.Choice(["sparse", "wiener", "constrained"]),
    default="sparse",
    help="Sparse inpainting, the mean given --cl, or random skies given --cl.",
)
@click.option("--count", default=1, help="Constrained realisations of each map.")
@click.option("--seed", type=int, help="Makes them repeatable.  [default: drawn, and reported]")
@click.option("--noise-rms", default="0", metavar="RMS|FILE", help="White noise in each pixel of --map.")
@click.option("--lmax", type=int, help="Band limit of the filling.  [default: 2 nside]")
@click.option(
    "--cl", metavar="FILE", help="Table of l and TT: the model, or the thresholds' weights.  [default: l + 1]"
)
@click.option("--iterations", default=50, help="Steps over which the threshold falls.")
@click.option("--threshold", type=click.Choice(["soft", "hard"]), default="soft", help="Thresholding rule.")
@click.option("--flat-weights", is_flag=True, help="Give every multipole the same threshold.")
@click.option("--mask-threshold", default=0.9, help="Keep the pixels where the mask is at least this.")
@click.option("--dtype", type=click.Choice(["float32", "float64"]), default="float64", help="Precision.")
@click.option("--workers", type=int, help="Threads.  [default: all cores]")
def command(map: MapOption, template: MapOption, output: str, mask_threshold: float, **options: Any) -> None:
    """Fill the masked and missing pixels of maps by sparse inpainting, or from a known spectrum."""
    import dataclasses

    from isw._base.files import check_outputs, map_kind
    from isw.filling.inpaint import grouped_by_gaps, inpaint_groups
    from isw.sky.files.maps import write_map

    check_outputs(
        [(output, map_kind(output))], [*map.paths, *template.paths, options["cl"], options["noise_rms"]]
    )
    options = _options_of_method(options)
    masking: dict[str, Any] = {
        "templates": list(template.maps),
        "mask_threshold": mask_threshold,
        "check": True,
    }
    if "method" in options:
        _fill_from_spectrum(map, output, masking, **options)
        return
    groups = grouped_by_gaps(map.map, map.mask, **masking)
    filled = inpaint_groups(groups, **options)
    write_map(output, dataclasses.replace(groups.like, values=filled, unit=groups.unit))
    for note in groups.notes:
        say(note)
    count = len(groups.maps)
    maps = "one map" if count == 1 else f"{count} maps"
    say(f"Filled {groups.missing_fraction:.1%} of the pixels of {maps}, and wrote {output}.")


def _options_of_method(options: dict[str, Any]) -> dict[str, Any]:
    """Drop the options of the other methods, none of which may have been typed."""
    method, context = options["method"], click.get_current_context()
    foreign = set().union(*OWN_OPTIONS.values()) - OWN_OPTIONS[method]
    for name in sorted(foreign - {"method"}):
        if context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT:
            raise click.UsageError(f"--{name.replace('_', '-')} is not used by --method {method}")
    return {name: value for name, value in options.items() if name not in foreign}


def _fill_from_spectrum(
    maps: MapOption,
    output: str,
    masking: dict[str, Any],
    *,
    method: str,
    cl: str | None,
    count: int = 1,
    seed: int | None = None,
    **options: Any,
) -> None:
    from isw._base.streams import root_seed
    from isw.filling.constrained import fill_gaps, prepare_gaps
    from isw.sky.files.maps import write_map
    from isw.sky.skymap import SkyMap

    sky, spectrum = prepare_gaps(maps.map, maps.mask, cl, **masking)
    random, seed = method == "constrained", root_seed(seed)
    options["noise_rms"] = number_or_file(options["noise_rms"])
    filled = fill_gaps(sky, spectrum, count=count if random else None, rng=seed, **options)
    rows = filled.reshape(-1, filled.shape[-1])
    write_map(output, SkyMap(rows if len(rows) > 1 else rows[0], frame=sky.frame, unit=sky.unit))
    for note in sky.notes:
        say(note)
    filling = (
        f"constrained realisations ({count} of each map, seed {seed})" if random else "the Wiener filter"
    )
    say(f"Filled {1 - sky.sky_fraction:.1%} of the pixels with {filling}, and wrote {output}.")
