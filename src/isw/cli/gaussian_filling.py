"""The methods of `isw inpaint` that fill gaps from a known spectrum."""

from typing import Any

import click

from isw.cli.console import say
from isw.cli.map_options import MapOption, number_or_file

OWN_OPTIONS = {
    "sparse": {"iterations", "threshold", "flat_weights"},
    "wiener": {"method", "noise_rms"},
    "constrained": {"method", "noise_rms", "count", "seed"},
}


def options_of_method(options: dict[str, Any]) -> dict[str, Any]:
    """Drop the options of the other methods, none of which may have been typed."""
    method, context = options["method"], click.get_current_context()
    foreign = set().union(*OWN_OPTIONS.values()) - OWN_OPTIONS[method]
    for name in sorted(foreign - {"method"}):
        if context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT:
            raise click.UsageError(f"--{name.replace('_', '-')} is not used by --method {method}")
    return {name: value for name, value in options.items() if name not in foreign}


def fill_from_spectrum(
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
