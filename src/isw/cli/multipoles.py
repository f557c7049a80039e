from pathlib import Path
from typing import Any

import click

from isw._base.files import Kind
from isw.cli.anomaly_options import AnomalyOptions, anomaly_options, multipole_list
from isw.cli.common_options import mask_threshold_option, seed_option, workers_option
from isw.cli.console import say
from isw.cli.map_options import MapOption, map_option, null_map_files, number_or_file, plain_map_option
from isw.cli.outputs import Outputs, output_options


def _priors(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[dict[str, Any]]:
    """Each as the keywords of a `Template`."""
    priors: list[dict[str, Any]] = [{} for _ in texts]
    for prior, text in zip(priors, texts, strict=True):
        for part in text.split(","):
            match part.strip().split("="):
                case ["flat"]:
                    pass
                case ["positive"]:
                    prior["positive"] = True
                case ["subtract", value]:
                    prior |= {"amplitude": click.FLOAT(value, option, context), "variance": 0}
                case ["amplitude" | "variance" as name, value]:
                    prior[name] = click.FLOAT(value, option, context)
                case _:
                    raise click.BadParameter(
                        f"{part!r} is not flat, positive, subtract=A, amplitude=A or variance=V"
                    )
    return priors


@click.command()
@map_option("cmb", "CMB temperature map; repeat to set several side by side.", multiple=True, mask=False)
@plain_map_option(
    "cmb-mask",
    "Mask of --cmb: 1 where observed. Give one for each map, or any other number to try each on every map.",
    multiple=True,
)
@plain_map_option("template", "Foreground template; repeat for more.", multiple=True)
@click.option(
    "--template-prior",
    "priors",
    multiple=True,
    metavar="PRIOR",
    callback=_priors,
    help="flat, positive, subtract=A or amplitude=A,variance=V, in µK per unit of the template. "
    "Give it once, or once for each --template.  [default: flat]",
)
@click.option("--compare", is_flag=True, help="Show the full sky and the masked sky without templates too.")
@click.option(
    "--ells", default="2,3", callback=multipole_list, help="Multipoles to fit, such as 2,3 or 2-10."
)
@click.option("--nside", default=16, help="Resolution of the likelihood.")
@click.option(
    "--smoothing", "smoothing_arcmin", default=0.0, metavar="ARCMIN", help="Smooth the observed sky first."
)
@click.option("--noise-rms", default="0", metavar="RMS|FILE", help="Noise in each pixel of --cmb, in µK.")
@click.option("--noise-floor", default=1.0, metavar="RMS", help="Further noise in each coarse pixel, in µK.")
@mask_threshold_option
@click.option("--remove-kinetic-quadrupole", is_flag=True, help="Some released maps have it removed already.")
@click.option(
    "--frequency", "frequency_ghz", type=float, metavar="GHZ", help="Band of the kinetic quadrupole."
)
@anomaly_options
@click.option(
    "--pole", type=(float, float), metavar="L B", help="Galactic axis for B.  [default: the ecliptic pole]"
)
@click.option("--samples", default=500_000, help="Draws from the posterior, and isotropic skies.")
@seed_option
@workers_option
@output_options
@click.option(
    "--getdist",
    metavar="ROOT",
    help="Also save Metropolis chains of the last treatment, with --samples steps.",
)
def command(
    cmb: MapOption,
    cmb_mask: MapOption,
    template: MapOption,
    priors: list[dict[str, Any]],
    noise_rms: str,
    wider: AnomalyOptions,
    rng: int | None,
    outputs: Outputs,
    getdist: str | None,
    **settings: Any,
) -> None:
    """Find the lowest multipoles of a masked CMB map, and test their power and alignments."""
    from isw._base.streams import root_seed
    from isw.anomalies.analysis import POSTERIOR_KEYWORDS, multipole_analysis
    from isw.sky.templates import Template
    from isw.stats.chains import getdist_paths

    if priors and len(priors) != len(template.maps) and (len(priors) > 1 or not template.maps):
        raise click.UsageError("give --template-prior once, or once for each --template")
    templates = [
        Template(file, **prior)
        for file, prior in zip(template.maps, (priors or [{}]) * len(template.maps), strict=False)
    ]
    settings["noise_rms"] = number_or_file(noise_rms)
    if wider.null_maps and len(cmb.maps) > 1:
        raise click.UsageError("--null-maps are read like --cmb, so give one --cmb")
    own = null_map_files(wider.null_maps, cmb)
    chains = [(path, Kind.TEXT) for path in ([] if getdist is None else getdist_paths(getdist))]
    inputs = [
        *cmb.paths,
        *cmb_mask.paths,
        *template.paths,
        *wider.paths,
        *(file.path for file in own),
        noise_rms,
    ]
    outputs.check(inputs, others=chains)

    maps, masks, seed = _by_name(cmb), _by_name(cmb_mask), root_seed(rng)
    if len(cmb.maps) == len(cmb_mask.maps) > 1:
        alike = (
            len({Path(each.path) for each in cmb.maps}) == 1 < len({Path(path) for path in cmb_mask.paths})
        )
        maps, masks = (
            dict(zip(masks if alike else maps, each.maps, strict=True)) for each in (cmb, cmb_mask)
        )
    result = multipole_analysis(
        maps,
        masks,
        templates=templates,
        subtract=wider.isw_field(settings["mask_threshold"], seed, settings["workers"]),
        cl=wider.theory.tt() if wider.theory.typed & {"cosmology", "cmb_spectrum"} else None,
        posterior={name: settings.pop(name) for name in POSTERIOR_KEYWORDS},
        large_angles=wider.large_angles is not None
        and wider.large_angles | ({"simulations": own} if own else {}),
        rng=seed,
        **settings,
    )
    outputs.deliver(result)
    if getdist:
        posteriors = {name: each.posterior for name, each in result.treatments.items() if each.posterior}
        name = [name for name, each in posteriors.items() if not each.isw_subtracted][-1]
        chain = posteriors[name].metropolis(result.samples, rng=seed, workers=settings["workers"])
        chain.save_getdist(getdist)
        say(f"\n{name}: {chain}")


def _by_name(option: MapOption) -> Any:
    """None, the one map, or several by their files' names."""
    stems = [Path(each.path).name.removesuffix(".gz").rsplit(".", 1)[0] for each in option.maps]
    names = (
        stems if len(set(stems)) == len(stems) else [f"{stem} ({row + 1})" for row, stem in enumerate(stems)]
    )
    return dict(zip(names, option.maps, strict=True)) if len(names) > 1 else option.map
