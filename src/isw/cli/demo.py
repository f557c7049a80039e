import click

from isw.cli.outputs import Outputs, output_options


@click.command()
@click.option("--nside", default=32, help="Resolution of the simulated maps.")
@click.option("--simulations", type=int, help="Null skies.  [default: 256, with a control variate]")
@click.option("--seed", default=1, help="Chooses the sky.")
@output_options
def command(nside: int, simulations: int | None, seed: int, outputs: Outputs) -> None:
    """Detect the ISW effect on a simulated sky. Needs no files."""
    from isw.campaigns.demo import demo

    outputs.check()
    result = demo(nside=nside, simulations=simulations, rng=seed)
    outputs.deliver(result)
