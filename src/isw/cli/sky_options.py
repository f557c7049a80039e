"""The options that describe a CMB map and its tracers, shared by `isw detect` and `isw fit`."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from isw.cli.common_options import lmax_option, lmin_option, mask_threshold_option, workers_option
from isw.cli.galaxy_options import GalaxyOptions, galaxy_options
from isw.cli.map_options import Command, MapOption, with_options
from isw.cli.run_file import (
    SHARED_THEORY,
    RunFile,
    TracerOptions,
    config_option,
    noise_and_bias_options,
    template_option,
)
from isw.cli.theory_options import TheoryOptions, theory_options

if TYPE_CHECKING:
    from isw.sky.observed import ObservedSky
    from isw.spectra.results import Bandpowers
    from isw.tracers.tracer import Tracer

_ANALYSIS = ("lmin", "lmax", "remove_kinetic_quadrupole", "frequency_ghz", "check", "workers")


@dataclass(frozen=True)
class SkyOptions:
    """Maps are read when `skies` or `tracers` is first used, so check the outputs before that."""

    cmb: MapOption
    typed: TracerOptions
    template: MapOption
    config: RunFile
    mask_threshold: float
    analysis: dict[str, Any]
    """The arguments that `detect` and `bandpowers` have in common, but for the maps."""

    @property
    def paths(self) -> list[Any]:
        return [*self.cmb.paths, *self.typed.paths, *self.template.paths, *self.config.paths]

    @functools.cached_property
    def given(self) -> list["Tracer"]:
        return [each.tracer() for each in self.config.tracers or [self.typed]]

    @functools.cached_property
    def skies(self) -> list["ObservedSky"]:
        from isw.sky.inputs import shared
        from isw.sky.observing import observe_unjudged

        names: dict[str, Any] = {"name": "cmb", "mask_name": "cmb_mask"}
        mask = shared(self.cmb.mask, "cmb_mask")
        return [observe_unjudged(each, mask, **names, **self._masking) for each in self.cmb.maps]

    @functools.cached_property
    def tracers(self) -> list["Tracer"]:
        """Observed once, for all the analyses of a run."""
        from isw.tracers.tracer import observe_tracers, tracers_of

        return observe_tracers(tracers_of(self.given, None), **self._masking)

    def bandpowers(self) -> "Bandpowers":
        from isw.spectra.bandpowers import bandpowers

        cmb, pairs = self.skies[0], zip(self.tracers, self.given, strict=True)
        return bandpowers(
            cmb, [dataclasses.replace(each, name=own.name) for each, own in pairs], **self.analysis
        )

    @functools.cached_property
    def _masking(self) -> dict[str, Any]:
        from isw.sky.templates import shared_templates

        templates = shared_templates(list(self.template.maps))
        return {
            "mask_threshold": self.mask_threshold,
            "check": self.analysis["check"],
            "templates": templates,
        }


def sky_options(
    cmb_option: Callable[[Command], Command], read_run_file: Callable[..., RunFile]
) -> Callable[[Command], Command]:
    """Add them to a command, which receives one argument, ``sky``."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(galaxies: GalaxyOptions, theory: TheoryOptions, config: RunFile, **given: Any) -> Any:
            own = {name: given.pop(name) for name in ("shot_noise", "fit_bias", "bias_prior")}
            is_described = own["shot_noise"] is not None or any(own.values()) or theory.typed - SHARED_THEORY
            if config.tracers and (galaxies.paths or is_described):
                raise click.UsageError(
                    "the run file has [[tracer]] tables, so describe the galaxies only there"
                )
            analysis = {name: given.pop(name) for name in _ANALYSIS}
            analysis |= {name: getattr(theory, name) for name in SHARED_THEORY}
            cmb, template, threshold = (given.pop(name) for name in ("cmb", "template", "mask_threshold"))
            sky = SkyOptions(
                cmb, TracerOptions(galaxies, theory, **own), template, config, threshold, analysis
            )
            return command(sky=sky, **given)

        options = [
            cmb_option,
            galaxy_options,
            theory_options,
            noise_and_bias_options,
            template_option,
            config_option(read_run_file),
            lmin_option,
            lmax_option,
            mask_threshold_option,
            click.option("--remove-kinetic-quadrupole", is_flag=True, help="Subtract it from the CMB map."),
            click.option(
                "--frequency-ghz", type=float, help="Scale that quadrupole to a band in linearised units."
            ),
            click.option(
                "--no-check",
                "check",
                flag_value=False,
                default=True,
                show_default=False,
                help="Skip every physical check, the CMB's power included.",
            ),
            workers_option,
        ]
        return with_options(gather, options)

    return decorate
