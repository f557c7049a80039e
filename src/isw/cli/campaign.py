import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import click

from isw._base.errors import InputError, IswError
from isw.cli.common_options import bootstrap_option, lmax_option, lmin_option, threshold_option
from isw.cli.map_options import MapOption, plain_map_option
from isw.cli.outputs import Outputs, output_options
from isw.cli.theory_options import TheoryOptions, theory_options

if TYPE_CHECKING:
    from concurrent.futures import Executor


@click.command()
@click.option(
    "--survey",
    type=click.Choice(["2mass", "euclid"], case_sensitive=False),
    help="Start from this preset, with its WMAP7 cosmology. Other options change it.",
)
@theory_options
@click.option("--density", type=float, help="Galaxies per square arcminute.")
@plain_map_option("cmb-mask", "1 where the CMB is observed.  [default: a Galactic cut that leaves 69%]")
@plain_map_option("galaxies-mask", "1 where the galaxies are observed.  [default: the same cut]")
@click.option(
    "--field", type=click.Choice(["gaussian", "lognormal"]), default="gaussian", help="The density."
)
@click.option("--excess-power", default=0.0, help="Fault: add this multiple of the clustering's power.")
@click.option("--excess-lmax", default=20, help="Last multipole of --excess-power.")
@plain_map_option("contaminant", "Fault: multiply the counts by exp(amplitude × this template).")
@click.option("--contaminant-amplitude", type=float, help="That amplitude, per unit of the template.")
@click.option("--holes", default=0.0, help="Fault: the share of the area lost to small holes.")
@click.option("--depth", default=0.0, help="Fault: the rms of a relative depth that varies in 7° tiles.")
@click.option("--skies", default=200, help="Skies to simulate.")
@click.option("--nside", default=64, help="Their resolution.")
@lmin_option
@lmax_option
@click.option("--simulations", default=1000, help="Null skies, shared by all skies.")
@threshold_option
@bootstrap_option
@click.option(
    "--estimator",
    "estimators",
    type=click.Choice(["spectra", "correlation_function", "needlets"]),
    multiple=True,
    default=["spectra"],
    help="The classical estimator. Repeat it for several.",
)
@click.option(
    "--seed", "rng", type=int, help="Makes the run repeatable.  [default: that of --output, or drawn]"
)
@click.option("--workers", type=int, help="Cores.  [default: all, or 1 in each MPI rank or Dask task]")
@click.option("--mpi", is_flag=True, help="Under mpiexec or srun: rank 0 hands skies to the other ranks.")
@click.option("--dask", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
@click.option("--output", metavar="FOLDER", help="Save each sky here. The same command resumes the run.")
@output_options
def command(
    survey: str | None,
    theory: TheoryOptions,
    density: float | None,
    cmb_mask: MapOption,
    galaxies_mask: MapOption,
    contaminant: MapOption,
    mpi: bool,
    dask: str | None,
    outputs: Outputs,
    **options: Any,
) -> None:
    """Validate the tests on simulated skies: with and without the ISW effect, full and masked.

    Give --survey, or --nz with --bias and --density.
    """
    from isw.campaigns.campaign import campaign
    from isw.campaigns.journal import files_in
    from isw.mocks.faults import Faults

    if theory.limber or theory.cmb_spectrum is not None:
        raise click.UsageError(
            "mocks take their spectra from --cosmology; leave out --limber and --cmb-spectrum"
        )
    if mpi and dask:
        raise click.UsageError("give only one of --mpi and --dask")
    with _mpi_ranks() if mpi else _dask_cluster(dask) if dask else nullcontext() as executor:
        if mpi and executor is None:
            return  # Only rank 0 has the executor; the others have done their share by now.
        inputs = [*theory.paths, *cmb_mask.paths, *galaxies_mask.paths, *contaminant.paths]
        own = [] if options["output"] is None else files_in(options["output"])
        outputs.check(inputs, others=own)
        if bool(contaminant.maps) != ((amplitude := options.pop("contaminant_amplitude")) is not None):
            raise click.UsageError("give both --contaminant and --contaminant-amplitude, or neither")
        numbers = {name: options.pop(name) for name in ("excess_power", "excess_lmax", "holes", "depth")}
        faults = Faults(template=contaminant.map, template_amplitude=amplitude, **numbers)
        chosen = theory.survey(
            survey, density=density, faults=faults, cmb_mask=cmb_mask.map, galaxies_mask=galaxies_mask.map
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* skies failed")  # The report lists them.
            result = campaign(survey=chosen, executor=executor, **options)
    outputs.deliver(result)
    if result.failures:
        raise IswError(f"{len(result.failures)} of {options['skies']} skies failed")


def _mpi_ranks() -> AbstractContextManager[Any]:
    try:
        from mpi4py import MPI
        from mpi4py.futures import MPICommExecutor
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"--mpi needs mpi4py and an MPI library (pip install 'isw[mpi]' mpich): {error}"
        ) from error
    if MPI.COMM_WORLD.size < 2:
        raise InputError(
            "--mpi found only one rank; start two or more, with the launcher of mpi4py's MPI library"
        )
    return MPICommExecutor()


@contextmanager
def _dask_cluster(address: str) -> "Iterator[Executor]":
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--dask needs Dask; pip install 'isw[dask]'") from error
    with Client(address) as client:
        yield client.get_executor()
