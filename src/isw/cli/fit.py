import math
from typing import Any

import click
from click.core import ParameterSource

from isw._base.files import Kind
from isw.cli import detect
from isw.cli.common_options import seed_option
from isw.cli.map_options import map_option
from isw.cli.outputs import OUTPUT_OPTIONS, Outputs, output_options
from isw.cli.run_file import RunFile, read_run_file
from isw.cli.sky_options import SkyOptions, sky_options

_RUN_FILE = "isw.fit.run_file"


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


def _sacc_or_run_file(context: click.Context, _: click.Parameter, path: str | None) -> str | None:
    if path and path.lower().endswith(".toml"):
        context.meta[_RUN_FILE], path = path, None
    return path


def _read_run_file(context: click.Context, option: click.Parameter, path: str | None) -> RunFile:
    """A run file of `isw detect` serves as it is. Its outputs stay the detection's."""
    both = click.Context(click.Command(None, params=[*detect.command.params, *context.command.params]))
    run_file = read_run_file(both, option, path or context.meta.get(_RUN_FILE))
    context.default_map = {
        name: value for name, value in (both.default_map or {}).items() if name not in OUTPUT_OPTIONS
    }
    return run_file


@click.command()
@click.argument("file", required=False, is_eager=True, callback=_sacc_or_run_file)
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
@seed_option
@output_options
@click.option("--getdist", "--chain", metavar="ROOT", help="Write ROOT.txt, ROOT.paramnames and ROOT.ranges.")
@sky_options(
    map_option("cmb", "CMB temperature map, in place of a SACC file.", required=False), _read_run_file
)
def command(
    file: str | None,
    sky: SkyOptions,
    parameters: dict[str, Any],
    outputs: Outputs,
    getdist: str | None,
    **options: Any,
) -> None:
    """Fit the ISW amplitude, dark energy or gravity, with the biases marginalised.

    FILE is a SACC file of bandpowers, or a run file of `isw detect` whose name ends in .toml. Maps may
    also be given by the options of `isw detect`. Of those, a SACC file takes --lmin, --lmax, --cosmology and
    --physics.
    """
    from isw.inference.fit import fit
    from isw.inference.parameters import Prior
    from isw.spectra.sacc_files import read_bandpowers
    from isw.stats.chains import getdist_paths

    if bool(file) == bool(sky.cmb.maps):
        raise click.UsageError(
            "give either a SACC file, or maps: a run file, or --cmb with --galaxies and --nz"
        )
    if file and (unused := _given_for_maps(click.get_current_context())):
        raise click.UsageError(
            f"{unused[0]} is for maps, and a SACC file has its own; set priors with --parameter"
        )
    chains = [(path, Kind.TEXT) for path in getdist_paths(getdist)] if getdist else []
    outputs.check([file, *sky.paths], others=chains)
    priors = {name: Prior(**each) if isinstance(each, dict) else each for name, each in parameters.items()}
    if file:
        bands, lmin, lmax = read_bandpowers(file), sky.analysis["lmin"], sky.analysis["lmax"]
        bands = bands.select((bands.ell >= lmin) & (bands.ell <= (math.inf if lmax is None else lmax)))
    else:
        bands = sky.bandpowers()
    result = fit(
        bands, priors or None, **options, **{name: sky.analysis[name] for name in ("cosmology", "physics")}
    )
    outputs.deliver(result)
    if getdist:
        result.save_getdist(getdist)


def _given_for_maps(context: click.Context) -> list[str]:
    also_for_files = {"lmin", "lmax", "cosmology", "physics", "workers", "config", "rng", *OUTPUT_OPTIONS}
    for_maps = {option.name for option in detect.command.params} - also_for_files
    return [
        option.opts[0]
        for option in context.command.params
        if option.name in for_maps
        and context.get_parameter_source(option.name or "") is not ParameterSource.DEFAULT
    ]
