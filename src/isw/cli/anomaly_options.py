"""The options that widen ``isw multipoles``: the large-angle anomalies, and subtracting the ISW field."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from isw.cli.galaxy_options import GalaxyOptions, galaxy_options
from isw.cli.map_options import Command, with_options
from isw.cli.run_file import SHARED_THEORY, RunFile, TracerOptions, read_run_file, shot_noise_option
from isw.cli.theory_options import TheoryOptions, theory_options

if TYPE_CHECKING:
    from isw.anomalies.over_posteriors import Anomalies
    from isw.multipoles.posterior import Posterior

SHARED_SETTINGS = ("cl", "noise", "mask_threshold", "remove_kinetic_quadrupole", "frequency_ghz", "workers")


@dataclass(frozen=True)
class AnomalyOptions:
    """`large_angles` holds keywords of `large_angle_anomalies`, or is None if they were not asked for."""

    theory: TheoryOptions
    large_angles: dict[str, Any] | None
    tracers: tuple[TracerOptions, ...]
    isw_lmax: int | None
    paths: list[Any]

    def analyse(
        self,
        posteriors: dict[str, "Posterior"],
        cmb: Any,
        treatments: dict[str, dict[str, Any]],
        settings: dict[str, Any],
        *,
        samples: int,
        pole: Any,
        rng: int | None,
    ) -> "Anomalies":
        """Everything asked for. `treatments` and `settings` are the keywords that made the `posteriors`."""
        from isw._base.streams import root_seed
        from isw.anomalies.over_posteriors import multipole_anomalies

        if self.large_angles is not None and isinstance(settings["noise"], str):
            raise click.UsageError("--anomalies models only uniform noise; give --noise as one rms")
        seed, field, compared = root_seed(rng), None, posteriors
        if self.tracers:
            from isw.multipoles.subtraction import before_and_after

            field = self._isw_field(seed, settings)
            compared = before_and_after(posteriors, field)
        result = multipole_anomalies(
            compared, samples=samples, pole=pole, rng=seed, workers=settings["workers"]
        )
        if self.large_angles is None:
            return result

        from isw.anomalies.large_angles import large_angle_anomalies

        shared = {name: settings[name] for name in SHARED_SETTINGS} | self.large_angles | {"check": cmb.check}
        parts = [
            large_angle_anomalies(
                cmb, **treatments[name], **shared, subtract=field, pole=pole, name=name, rng=seed
            )
            for name in posteriors
        ]
        together = {name: each for part in parts for name, each in part.treatments.items()}
        return dataclasses.replace(result, large_angles=dataclasses.replace(parts[0], treatments=together))

    def _isw_field(self, seed: int, settings: dict[str, Any]) -> Any:
        from isw.tracers.isw_field import reconstruct_isw

        return reconstruct_isw(
            [each.tracer() for each in self.tracers],
            lmax=self.isw_lmax,
            cosmology=self.theory.cosmology,
            limber=self.theory.limber,
            mask_threshold=settings["mask_threshold"],
            rng=seed,
            workers=settings["workers"],
        )


def anomaly_options(command: Command) -> Command:
    """Add ``--anomalies``, ``--subtract-isw`` and the galaxies' options. The command receives `wider`."""

    @functools.wraps(command)
    def gather(
        anomalies: bool,
        anomaly_lmax: int | None,
        simulations: int | None,
        subtract_isw: bool,
        isw_lmax: int | None,
        galaxies: GalaxyOptions,
        theory: TheoryOptions,
        shot_noise: float | None,
        config: RunFile,
        **given: Any,
    ) -> Any:
        typed = {"lmax": anomaly_lmax, "simulations": simulations}
        typed = {name: value for name, value in typed.items() if value is not None}
        if typed and not anomalies:
            raise click.UsageError("--anomaly-lmax and --simulations need --anomalies")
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
            theory, typed if anomalies else None, tracers if subtract_isw else (), isw_lmax, paths
        )
        return command(wider=chosen, **given)

    options = [
        click.option(
            "--anomalies",
            is_flag=True,
            help="Add S_1/2, parity, variance, planarity, asymmetry and a joint p-value.",
        ),
        click.option("--anomaly-lmax", type=int, help="Their last multipole.  [default: 64, or 2 nside]"),
        click.option("--simulations", type=int, help="Their isotropic skies.  [default: 5000]"),
        click.option(
            "--subtract-isw", is_flag=True, help="Also show everything without the galaxies' ISW field."
        ),
        click.option("--isw-lmax", type=int, help="That field's last multipole.  [default: 100, or 2 nside]"),
        galaxy_options,
        shot_noise_option,
        theory_options,
        click.option(
            "--config",
            metavar="FILE",
            is_eager=True,
            callback=read_run_file,
            help="These options, and several tracers, as TOML.",
        ),
    ]
    return with_options(gather, options)
