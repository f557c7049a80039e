"""The options that widen ``isw multipoles``: the large-angle anomalies, and subtracting the ISW field."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from isw.cli.common_options import null_maps_option
from isw.cli.galaxy_options import GalaxyOptions, galaxy_options
from isw.cli.map_options import Command, with_options
from isw.cli.run_file import (
    SHARED_THEORY,
    RunFile,
    TracerOptions,
    config_option,
    read_run_file,
    shot_noise_option,
)
from isw.cli.theory_options import TheoryOptions, theory_options

if TYPE_CHECKING:
    from isw.tracers.isw_field import IswField


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    return [] if text == "none" else [click.FLOAT(part, option, context) for part in text.split(",")]


def multipole_list(context: click.Context, option: click.Parameter, text: str | None) -> list[int] | None:
    if text is None or text == "none":
        return None if text is None else []
    try:
        runs = [[int(end) for end in part.split("-", 1)] for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not of the form 2,3 or 2-5") from None
    if any(run[-1] < run[0] or run[-1] > 1000 for run in runs):
        raise click.BadParameter(f"{text!r} is not a range of low multipoles")
    return [ell for run in runs for ell in range(run[0], run[-1] + 1)]


# Each is named after the field of `AnomalyChoices` that it sets.
CHOICES: dict[str, dict[str, Any]] = {
    "correlation_degrees": {"type": float, "help": "S integrates C(θ)² beyond this angle.  [default: 60]"},
    "parity_lmax": {"type": int, "help": "Last multipole of the parity.  [default: 27]"},
    "modulation_lmax": {"type": int, "help": "Last multipole of the modulation.  [default: 64]"},
    "scan": {
        "metavar": "LIST",
        "callback": multipole_list,
        "help": "Last multipoles over which both are scanned, such as 10-40, or none.  [default: from 3]",
    },
    "disc_degrees": {"type": float, "help": "Radius of the discs of local variance.  [default: 8]"},
    "spot_arcmin": {
        "metavar": "LIST",
        "callback": _numbers,
        "help": "Scales of the cold spot's wavelet, or none.  [default: 200,250,300]",
    },
}


@dataclass(frozen=True)
class AnomalyOptions:
    """`large_angles` holds keywords of `large_angle_anomalies`, or is None if they were not asked for."""

    theory: TheoryOptions
    large_angles: dict[str, Any] | None
    null_maps: tuple[str, ...]
    tracers: tuple[TracerOptions, ...]
    isw_lmax: int | None
    paths: list[Any]

    def isw_field(self, mask_threshold: float, seed: int, workers: int | None) -> "IswField | None":
        if not self.tracers:
            return None
        from isw.tracers.isw_field import reconstruct_isw

        return reconstruct_isw(
            [each.tracer() for each in self.tracers],
            lmax=self.isw_lmax,
            cosmology=self.theory.cosmology,
            physics=self.theory.physics,
            limber=self.theory.limber,
            mask_threshold=mask_threshold,
            rng=seed,
            workers=workers,
        )


def anomaly_options(command: Command) -> Command:
    """Add ``--anomalies``, ``--subtract-isw`` and the galaxies' options. The command receives `wider`."""

    @functools.wraps(command)
    def gather(
        anomalies: bool,
        anomaly_lmax: int | None,
        simulations: int | None,
        null_maps: tuple[str, ...],
        keep_beam: bool,
        subtract_isw: bool,
        isw_lmax: int | None,
        galaxies: GalaxyOptions,
        theory: TheoryOptions,
        shot_noise: float | None,
        config: RunFile,
        **given: Any,
    ) -> Any:
        choices = {name: value for name in CHOICES if (value := given.pop(name)) is not None}
        choices |= {"remove_beam": False} if keep_beam else {}
        typed: dict[str, Any] = {"lmax": anomaly_lmax, "simulations": simulations}
        typed = {name: value for name, value in typed.items() if value is not None}
        if (typed or choices or null_maps) and not anomalies:
            raise click.UsageError("--simulations and the other options of the large angles need --anomalies")
        if null_maps and simulations is not None:
            raise click.UsageError("give --simulations or --null-maps, not both")
        if choices:
            from isw.anomalies.statistics import AnomalyChoices

            typed["choices"] = AnomalyChoices(**choices)
        described = galaxies.paths or shot_noise is not None or theory.typed - SHARED_THEORY
        if not subtract_isw and (described or config.tracers or theory.limber or isw_lmax is not None):
            raise click.UsageError(
                "the galaxies are used only to subtract their ISW field; add --subtract-isw"
            )
        if config.tracers and described:
            raise click.UsageError("the run file has [[tracer]] tables, so describe the galaxies only there")
        tracers = config.tracers or (TracerOptions(galaxies, theory, shot_noise),)
        paths = [*galaxies.paths, *theory.paths, *config.paths]
        chosen = AnomalyOptions(
            theory, typed if anomalies else None, null_maps, tracers if subtract_isw else (), isw_lmax, paths
        )
        return command(wider=chosen, **given)

    options = [
        click.option(
            "--anomalies",
            is_flag=True,
            help="Add S_1/2, parity, variance, asymmetry, the cold spot and more, with a joint p-value.",
        ),
        click.option("--anomaly-lmax", type=int, help="Their last multipole.  [default: 64, or 2 nside]"),
        click.option("--simulations", type=int, help="Their isotropic skies.  [default: 5000]"),
        null_maps_option,
        *(click.option(f"--{name.replace('_', '-')}", **settings) for name, settings in CHOICES.items()),
        click.option("--keep-beam", is_flag=True, help="Leave the beam and pixel window in the statistics."),
        click.option(
            "--subtract-isw", is_flag=True, help="Also show everything without the galaxies' ISW field."
        ),
        click.option("--isw-lmax", type=int, help="That field's last multipole.  [default: 100, or 2 nside]"),
        galaxy_options,
        shot_noise_option,
        theory_options,
        config_option(read_run_file),
    ]
    return with_options(gather, options)
