import dataclasses
from typing import Any

import click

from isw._base.files import Kind
from isw._base.sacc_files import sacc_library
from isw.cli.galaxy_options import GalaxyOptions, galaxy_options
from isw.cli.map_options import MapOption, map_option
from isw.cli.null_maps import null_map_files, null_maps_option
from isw.cli.outputs import Outputs, output_options
from isw.cli.run_file import (
    SHARED_THEORY,
    RunFile,
    TracerOptions,
    noise_and_bias_options,
    read_run_file,
    template_option,
)
from isw.cli.theory_options import TheoryOptions, theory_options


@click.command()
@map_option("cmb", "CMB temperature map. Repeat it for a grid of maps.", multiple=True)
@galaxy_options
@theory_options
@noise_and_bias_options
@template_option
@click.option(
    "--config",
    metavar="FILE",
    is_eager=True,
    callback=read_run_file,
    help="These options, and several tracers, as TOML.",
)
@click.option("--lmin", default=2, help="First multipole.")
@click.option("--lmax", type=int, help="Last multipole.  [default: 100, or 2 nside if less]")
@click.option(
    "--range", "ranges", nargs=2, type=int, multiple=True, metavar="LMIN LMAX", help="Repeat for a grid."
)
@click.option(
    "--simulations",
    type=int,
    help="Null skies, or 0 for the exact amplitude alone.  [default: 256, with a control variate]",
)
@null_maps_option
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    type=click.Choice(["spectra", "correlation_function", "needlets"]),
    help="Add a classical estimator. Repeat it for several.",
)
@click.option(
    "--estimator-covariance",
    type=click.Choice(["theory", "simulations"]),
    default="theory",
    help="Weight their bins by Eq 9, or by the null skies.",
)
@click.option("--null-tests", is_flag=True, help="Also rotate the galaxies, and split hemispheres.")
@click.option(
    "--threshold", type=click.Choice(["soft", "hard"]), default="soft", help="The inpainting's rule."
)
@click.option(
    "--bootstrap", type=click.Choice(["restricted", "leverage", "parametric"]), default="restricted"
)
@click.option("--mask-threshold", default=0.9, help="A fractional mask keeps pixels at or above this.")
@click.option("--remove-kinetic-quadrupole", is_flag=True, help="Subtract it from the CMB map.")
@click.option("--frequency-ghz", type=float, help="Scale that quadrupole to a band in linearised units.")
@click.option(
    "--no-check",
    "check",
    flag_value=False,
    default=True,
    show_default=False,
    help="Skip every physical check, the CMB's power included.",
)
@click.option("--seed", "rng", type=int, help="Makes the run repeatable.  [default: drawn, and reported]")
@click.option("--workers", type=int, help="Threads.  [default: all cores]")
@output_options
@click.option("--isw-map", metavar="FILE", help="Write the ISW map of the inpainted galaxies as FITS.")
@click.option(
    "--wiener-map", metavar="FILE", help="Write the minimum-variance ISW map and its error as FITS."
)
@click.option("--sacc", metavar="FILE", help="Write the bandpowers, windows and covariance as SACC.")
def command(
    cmb: MapOption,
    galaxies: GalaxyOptions,
    theory: TheoryOptions,
    shot_noise: float | None,
    fit_bias: bool,
    bias_prior: float | None,
    template: MapOption,
    config: RunFile,
    ranges: tuple[tuple[int, int], ...],
    null_maps: tuple[str, ...],
    outputs: Outputs,
    isw_map: str | None,
    wiener_map: str | None,
    sacc: str | None,
    **options: Any,
) -> None:
    """Test a CMB map for the ISW effect of a galaxy map.

    With --nz it measures the amplitude, and fits the bias unless --bias is given. Without --nz it only
    tests for a correlation.
    """
    from isw.detection.detect import detect
    from isw.sky.observing import observe_unjudged
    from isw.sky.templates import read_once
    from isw.tracers.tracer import observe_tracers, tracers_of

    if config.tracers and (
        galaxies.paths or shot_noise is not None or fit_bias or bias_prior or theory.typed - SHARED_THEORY
    ):
        raise click.UsageError("the run file has [[tracer]] tables, so describe the galaxies only there")
    if null_maps:
        options["simulations"] = null_map_files(null_maps, cmb)
    own = [file.path for file in options["simulations"]] if null_maps else []
    inputs = [*cmb.paths, *galaxies.paths, *theory.paths, *template.paths, *config.paths, *own]
    outputs.check(inputs, isw_map, wiener_map, others=[(sacc, Kind.SACC)])
    if sacc:
        sacc_library()

    given = [
        each.tracer()
        for each in config.tracers or [TracerOptions(galaxies, theory, shot_noise, fit_bias, bias_prior)]
    ]
    if len(cmb.maps) > 1 and not ranges:
        ranges = ((options.pop("lmin"), options.pop("lmax")),)
    if (isw_map or wiener_map or sacc) and (ranges or not given[0].has_source):
        wanted = "--sacc" if sacc else "an ISW map"
        raise click.UsageError(f"{wanted} needs --nz, one --cmb and one range of multipoles")
    shared: dict[str, Any] = {name: getattr(theory, name) for name in ("cosmology", "physics", "limber")}
    # The analyses then share the observed skies.
    masking = {name: options[name] for name in ("mask_threshold", "check")}
    masking["templates"] = read_once(list(template.maps))
    skies = [
        observe_unjudged(each, cmb.mask, name="cmb", mask_name="cmb_mask", **masking) for each in cmb.maps
    ]
    tracers = observe_tracers(tracers_of(given, None), **masking)
    result = detect(
        skies if ranges else skies[0],
        tracers,
        ranges=ranges or None,
        cmb_spectrum=theory.cmb_spectrum,
        **shared,
        **options,
    )
    outputs.deliver(result)
    if isw_map:
        _write(isw_map, result.isw_map, result)
    if sacc:
        from isw.spectra.bandpowers import bandpowers

        names = "lmin", "lmax", "remove_kinetic_quadrupole", "frequency_ghz", "check", "workers"
        own_names = [
            dataclasses.replace(each, name=own.name) for each, own in zip(tracers, given, strict=True)
        ]
        settings = shared | {name: options[name] for name in names}
        with outputs.carrying_on():
            bandpowers(skies[0], own_names, cmb_spectrum=theory.cmb_spectrum, **settings).save_sacc(sacc)
    if wiener_map:
        from isw.tracers.isw_field import reconstruct_isw

        shared |= {name: options[name] for name in ("check", "workers")}
        shared |= {name: result.settings[name] for name in ("lmax", "nside", "frame")}
        field = reconstruct_isw(tracers, rng=result.seed, **shared)
        _write(wiener_map, [field.map, field.error_map], result)


def _write(path: str, values: Any, result: Any) -> None:
    from isw.sky.files.maps import write_map
    from isw.sky.skymap import SkyMap

    write_map(path, SkyMap(values, frame=result.settings["frame"], unit="µK"))
