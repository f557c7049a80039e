import click

from isw.cli.common_options import lmin_option
from isw.cli.outputs import Outputs, output_options
from isw.cli.theory_options import TheoryOptions, theory_options


@click.command()
@click.option(
    "--survey",
    type=click.Choice(["2mass", "euclid"], case_sensitive=False),
    help="Start from this preset, with its WMAP7 cosmology and Galactic mask. Other options change it.",
)
@theory_options
@click.option("--density", type=float, help="Galaxies per square arcminute.")
@click.option(
    "--sky-fraction", type=float, help="Sky common to both maps.  [default: 0.69, as after a Galactic cut]"
)
@click.option("--bins", default=1, help="Split the galaxies into redshift bins of about equal numbers.")
@click.option("--photo-z", default=0.05, help="Redshift error over 1 + z, for --bins.")
@click.option("--lensing-noise", type=float, metavar="N_L", help="Add CMB lensing, with this white noise.")
@lmin_option
@click.option("--lmax", default=100, help="Last multipole.")
@click.option(
    "--parameters",
    metavar="NAMES",
    help="Forecast the errors of these, such as w0,wa, or of none.  "
    "[default: A,Omega_m,sigma8,w0,wa,mu0,Sigma0, for up to 12 tracers]",
)
@output_options
def command(
    survey: str | None,
    theory: TheoryOptions,
    density: float | None,
    sky_fraction: float | None,
    bins: int,
    photo_z: float,
    lensing_noise: float | None,
    lmin: int,
    lmax: int,
    parameters: str | None,
    outputs: Outputs,
) -> None:
    """Forecast a survey's ISW signal-to-noise ratio, and its errors on dark energy and gravity.

    Give --survey, or --nz with --bias and --density.
    """
    from isw.inference.forecast import MOST_TRACERS, PARAMETERS, forecast

    outputs.check(theory.paths)
    chosen = theory.survey(survey, density=density)
    if parameters is None:
        names = list(PARAMETERS) if bins + (lensing_noise is not None) <= MOST_TRACERS else []
    else:
        names = [] if parameters == "none" else [name.strip() for name in parameters.split(",")]
    result = forecast(
        chosen if bins == 1 else chosen.split(bins, photo_z=photo_z),
        sky_fraction=sky_fraction,
        lmin=lmin,
        lmax=lmax,
        lensing_noise=lensing_noise,
        cl=theory.cmb_spectrum,
        limber=theory.limber,
        parameters=names,
    )
    outputs.deliver(result)
