from typing import TYPE_CHECKING, Any

import click

from isw.cli.common_options import mask_threshold_option, threshold_option, workers_option
from isw.cli.console import say
from isw.cli.map_options import MapOption, map_option, number_or_file
from isw.cli.run_file import template_option

if TYPE_CHECKING:
    from isw._base.types import Array
    from isw.sky.observed import ObservedSky

    Filled = tuple[ObservedSky, Array, str]
    """The maps as read and as filled, and words for what was filled."""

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
@threshold_option
@click.option("--flat-weights", is_flag=True, help="Give every multipole the same threshold.")
@mask_threshold_option
@click.option("--dtype", type=click.Choice(["float32", "float64"]), default="float64", help="Precision.")
@workers_option
def command(map: MapOption, template: MapOption, output: str, mask_threshold: float, **options: Any) -> None:
    """Fill the masked and missing pixels of maps by sparse inpainting, or from a known spectrum."""
    from isw._base.files import check_outputs, map_kind
    from isw.sky.files.maps import write_map
    from isw.sky.skymap import SkyMap

    check_outputs(
        [(output, map_kind(output))], [*map.paths, *template.paths, options["cl"], options["noise_rms"]]
    )
    options = _options_of_method(options)
    masking: dict[str, Any] = {
        "templates": list(template.maps),
        "mask_threshold": mask_threshold,
        "check": True,
    }
    sky, filled, how = (_from_spectrum if "method" in options else _sparse)(map, masking, **options)
    write_map(output, SkyMap(filled, frame=sky.frame, unit=sky.unit))
    for note in sky.notes:
        say(note)
    say(f"Filled {how}, and wrote {output}.")


def _options_of_method(options: dict[str, Any]) -> dict[str, Any]:
    """Drop the options of the other methods, none of which may have been typed."""
    method, context = options["method"], click.get_current_context()
    foreign = set().union(*OWN_OPTIONS.values()) - OWN_OPTIONS[method]
    for name in sorted(foreign - {"method"}):
        if context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT:
            raise click.UsageError(f"--{name.replace('_', '-')} is not used by --method {method}")
    return {name: value for name, value in options.items() if name not in foreign}


def _sparse(maps: MapOption, masking: dict[str, Any], **options: Any) -> "Filled":
    from isw.filling.inpaint import inpaint_sky
    from isw.sky.observing import observe_apart

    sky, groups = observe_apart(maps.map, maps.mask, options["dtype"], **masking)
    filled, count = inpaint_sky(sky, groups, sky.disposable, **options), sky.values.size // sky.observed.size
    kept = (
        sum(observed.mean() * len(rows) for observed, rows in groups) / count if groups else sky.sky_fraction
    )
    return sky, filled, f"{1 - kept:.1%} of the pixels of {'one map' if count == 1 else f'{count} maps'}"


def _from_spectrum(
    maps: MapOption,
    masking: dict[str, Any],
    *,
    method: str,
    cl: str | None,
    count: int | None = None,
    seed: int | None = None,
    **options: Any,
) -> "Filled":
    from isw._base.streams import root_seed
    from isw.filling.constrained import fill_gaps, prepare_gaps

    (sky, spectrum), seed = prepare_gaps(maps.map, maps.mask, cl, **masking), root_seed(seed)
    options["noise_rms"] = number_or_file(options["noise_rms"])
    rows = fill_gaps(sky, spectrum, count=count, rng=seed, **options).reshape(-1, sky.observed.size)
    how = (
        "the Wiener filter"
        if method == "wiener"
        else f"constrained realisations ({count} of each map, seed {seed})"
    )
    return sky, rows if len(rows) > 1 else rows[0], f"{1 - sky.sky_fraction:.1%} of the pixels with {how}"
