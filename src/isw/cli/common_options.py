"""The single options that several commands have."""

import click

seed_option = click.option(
    "--seed", "rng", type=int, help="Makes the run repeatable.  [default: drawn, and reported]"
)
workers_option = click.option("--workers", type=int, help="Threads.  [default: all cores]")
mask_threshold_option = click.option(
    "--mask-threshold", default=0.9, help="A fractional mask keeps pixels at or above this."
)
lmin_option = click.option("--lmin", default=2, help="First multipole.")
lmax_option = click.option("--lmax", type=int, help="Last multipole.  [default: 100, or 2 nside if less]")
threshold_option = click.option(
    "--threshold", type=click.Choice(["soft", "hard"]), default="soft", help="The inpainting's rule."
)
bootstrap_option = click.option(
    "--bootstrap",
    type=click.Choice(["restricted", "leverage", "parametric"]),
    default="restricted",
    help="The paper's resampling, shown beside the calibrated p-values.",
)
null_maps_option = click.option(
    "--null-maps",
    multiple=True,
    metavar="FILES",
    help="Your own null skies: a file or a quoted pattern such as 'sims/*.fits'.",
)
