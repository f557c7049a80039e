from typing import Any

import click

from isw._base.files import Kind
from isw.cli.outputs import Outputs, output_options


def _priors(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    """Each name with None, a value, or the arguments of its `Prior`."""
    priors: dict[str, Any] = {}
    for item in (item.strip() for text in texts for item in text.split(",")):
        name, has_prior, prior = item.partition("=")
        if name in priors:
            raise click.BadParameter(f"{name} is given twice; give it once")
        try:
            if "+-" in prior:
                priors[name] = dict(zip(("mean", "error"), map(float, prior.split("+-")), strict=True))
            elif ":" in prior:
                priors[name] = dict(zip(("low", "high"), map(float, prior.split(":")), strict=True))
            else:
                priors[name] = float(prior) if has_prior else None
        except ValueError:
            raise click.BadParameter(f"{item!r} is not w0, w0=-2:-0.5, w0=-1+-0.1 or w0=-1") from None
    return priors


def _redshifts(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [click.FLOAT(item, option, context) for item in text.split(",")]


@click.command()
@click.argument("file")
@click.option(
    "--parameter",
    "--parameters",
    "-p",
    "parameters",
    multiple=True,
    metavar="NAME[=PRIOR]",
    callback=_priors,
    help="A, Omega_m, Omega_Lambda, sigma8, w0, wa, mu0, Sigma0, or a tracer's A_NAME, bias_NAME, "
    "noise_NAME, magnification_NAME or shift_NAME. A prior is LOW:HIGH, MEAN+-ERROR or a fixed VALUE. "
    "Repeat the option, or use commas.  [default: A]",
)
@click.option(
    "--redshift-bins",
    metavar="Z,Z…",
    callback=_redshifts,
    help="Split the ISW effect at these redshifts, with amplitudes A_0, A_1 and so on.",
)
@click.option("--kmax", default=0.2, help="Leave out galaxies' bands beyond this wavenumber, in 1/Mpc.")
@click.option("--samples", type=int, help="Effective samples.  [default: enough for 0.03 of an error]")
@click.option("--seed", "rng", type=int, help="Makes the run repeatable.  [default: drawn, and reported]")
@output_options
@click.option("--getdist", "--chain", metavar="ROOT", help="Write ROOT.txt, ROOT.paramnames and ROOT.ranges.")
def command(
    file: str, parameters: dict[str, Any], outputs: Outputs, getdist: str | None, **options: Any
) -> None:
    """Fit the ISW amplitude, dark energy or gravity to the bandpowers in the SACC file FILE."""
    from isw._base.getdist import getdist_paths
    from isw.inference.fit import fit
    from isw.inference.parameters import Prior

    chains = [(path, Kind.TEXT) for path in getdist_paths(getdist)] if getdist else []
    outputs.check([file], others=chains)
    priors = {name: Prior(**each) if isinstance(each, dict) else each for name, each in parameters.items()}
    result = fit(file, priors or None, **options)
    outputs.deliver(result)
    if getdist:
        result.save_getdist(getdist)
