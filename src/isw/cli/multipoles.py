import warnings
from typing import Any

import click

from isw._base.files import Kind
from isw.cli.anomaly_options import AnomalyOptions, anomaly_options
from isw.cli.map_options import MapOption, map_option
from isw.cli.outputs import Outputs, output_options


def _ells(context: click.Context, option: click.Parameter, text: str) -> list[int]:
    try:
        runs = [[int(end) for end in part.split("-", 1)] for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not of the form 2,3 or 2-5") from None
    if any(run[-1] < run[0] or run[-1] > 1000 for run in runs):
        raise click.BadParameter(f"{text!r} is not a range of low multipoles")
    return [ell for run in runs for ell in range(run[0], run[-1] + 1)]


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
@map_option("cmb", "CMB temperature map.")
@map_option(
    "template",
    "Foreground template; repeat for more.",
    required=False,
    multiple=True,
    mask=False,
    beam=False,
    unit=False,
)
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
@click.option("--ells", default="2,3", callback=_ells, help="Multipoles to fit, such as 2,3 or 2-10.")
@click.option("--nside", default=16, help="Resolution of the likelihood.")
@click.option(
    "--smoothing", "smoothing_arcmin", default=0.0, metavar="ARCMIN", help="Smooth the observed sky first."
)
@click.option("--noise", default="0", metavar="RMS|FILE", help="Noise in each pixel of --cmb, in µK.")
@click.option("--noise-floor", default=1.0, metavar="RMS", help="Further noise in each coarse pixel, in µK.")
@click.option("--mask-threshold", default=0.9, help="Keep pixels where a fractional mask is at least this.")
@click.option("--remove-kinetic-quadrupole", is_flag=True, help="Some released maps have it removed already.")
@click.option(
    "--frequency", "frequency_ghz", type=float, metavar="GHZ", help="Band of the kinetic quadrupole."
)
@anomaly_options
@click.option(
    "--pole", type=(float, float), metavar="L B", help="Galactic axis for B.  [default: the ecliptic pole]"
)
@click.option("--samples", default=500_000, help="Draws from the posterior, and isotropic skies.")
@click.option("--seed", type=int, help="Seed of the draws.  [default: a fresh one, which is reported]")
@click.option("--workers", type=int, help="Threads.  [default: every core]")
@output_options
@click.option(
    "--getdist", metavar="ROOT", help="Also run Metropolis for --samples steps, and save the chains."
)
def command(
    cmb: MapOption,
    template: MapOption,
    priors: list[dict[str, Any]],
    compare: bool,
    noise: str,
    wider: AnomalyOptions,
    pole: tuple[float, float] | None,
    samples: int,
    seed: int | None,
    workers: int | None,
    outputs: Outputs,
    getdist: str | None,
    **settings: Any,
) -> None:
    """Find the lowest multipoles of a masked CMB map, and test their power and alignments."""
    from isw.multipoles.chain import getdist_paths
    from isw.multipoles.fit import multipole_posterior
    from isw.sky.templates import Template

    if priors and len(priors) != len(template.maps) and (len(priors) > 1 or not template.maps):
        raise click.UsageError("give --template-prior once, or once for each --template")
    templates = [
        Template(file, **prior)
        for file, prior in zip(template.maps, (priors or [{}]) * len(template.maps), strict=False)
    ]
    try:
        settings["noise"] = float(noise)
    except ValueError:
        settings["noise"] = noise
    chains = [(path, Kind.TEXT) for path in ([] if getdist is None else getdist_paths(getdist))]
    outputs.check([*cmb.paths, *template.paths, *wider.paths, noise], others=chains)

    treatments: dict[str, dict[str, Any]] = {"full sky": {}}
    if cmb.mask:
        treatments["masked"] = {"mask": cmb.mask}
    if templates:
        treatments[f"{list(treatments)[-1]}, templates"] = {"mask": cmb.mask, "templates": templates}
    names = list(treatments) if compare else list(treatments)[-1:]
    settings |= {
        "cl": wider.theory.tt() if wider.theory.typed & {"cosmology", "cmb_spectrum"} else None,
        "workers": workers,
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the fit leaves")  # The report says so.
        posteriors = {name: multipole_posterior(cmb.map, **treatments[name], **settings) for name in names}

    result = wider.analyse(posteriors, cmb.map, treatments, settings, samples=samples, pole=pole, rng=seed)
    outputs.deliver(result)
    if getdist:
        chain = posteriors[names[-1]].metropolis(samples, rng=result.seed, workers=workers)
        chain.save_getdist(getdist)
        click.echo(f"\n{names[-1]}: {chain}")
