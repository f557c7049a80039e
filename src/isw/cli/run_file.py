"""A TOML file that describes a run: its keys are the command's options, with one table for each tracer."""

import difflib
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from isw._base.errors import InputError
from isw._base.files import as_path, existing_file
from isw.cli.galaxy_options import GalaxyOptions, galaxy_options
from isw.cli.map_options import (
    AUTO,
    COMPANIONS,
    Command,
    MapOption,
    MapPath,
    plain_map_option,
    with_options,
)
from isw.cli.theory_options import TheoryOptions, theory_options

if TYPE_CHECKING:
    from isw.tracers.tracer import Tracer

SHARED_THEORY = {"cosmology", "physics", "limber", "cmb_spectrum"}
shot_noise_option = click.option(
    "--shot-noise",
    type=float,
    metavar="SR",
    help="The galaxies' shot noise.  [default: from the map]",
)
NO_TEMPLATES = MapOption(())
template_option = plain_map_option(
    "template",
    "A map to project out of all others, or galactic_latitude, ecliptic_latitude or declination.",
    multiple=True,
)


def noise_and_bias_options(command: Command) -> Command:
    options = [
        shot_noise_option,
        click.option("--fit-bias", is_flag=True, help="Fit the amplitude of the given --bias to the map."),
        click.option(
            "--bias-prior", type=float, metavar="WIDTH", help="Fit it under a prior of this relative width."
        ),
    ]
    return with_options(command, options)


@dataclass(frozen=True)
class TracerOptions:
    galaxies: GalaxyOptions
    theory: TheoryOptions
    shot_noise: float | None
    fit_bias: bool = False
    bias_prior: float | None = None
    template: MapOption = NO_TEMPLATES
    lmin: int | None = None
    lmax: int | None = None
    lensing: bool = False
    name: str | None = None

    @property
    def paths(self) -> list[Any]:
        return [*self.galaxies.paths, *self.theory.paths, *self.template.paths]

    def tracer(self) -> "Tracer":
        from isw.tracers.tracer import Tracer

        galaxies, theory = self.galaxies, self.theory
        return Tracer(
            galaxies.map,
            galaxies.mask,
            nz=theory.nz or galaxies.nz,
            bias=theory.bias,
            magnification=theory.magnification,
            rsd=theory.rsd,
            fit_bias=self.fit_bias,
            bias_prior=self.bias_prior,
            templates=self.template.maps,
            lmin=self.lmin,
            lmax=self.lmax,
            lensing=self.lensing,
            shot_noise=self.shot_noise,
            completeness=galaxies.completeness,
            randoms=galaxies.randoms,
            name=self.name,
        )


@dataclass(frozen=True)
class RunFile:
    path: str | None = None
    tracers: tuple[TracerOptions, ...] = ()

    @property
    def paths(self) -> list[Any]:
        return [self.path, *(path for tracer in self.tracers for path in tracer.paths)]


@click.command(add_help_option=False)
@galaxy_options
@theory_options
@noise_and_bias_options
@template_option
@click.option("--lmin", type=int)
@click.option("--lmax", type=int)
@click.option("--lensing", is_flag=True)
@click.option("--name")
def _tracer_table(**options: Any) -> TracerOptions:
    return TracerOptions(**options)


def config_option(read: Callable[..., RunFile]) -> Any:
    described = "These options, and several tracers, as TOML."
    return click.option("--config", metavar="FILE", is_eager=True, callback=read, help=described)


def read_run_file(context: click.Context, _: click.Parameter, path: str | None) -> RunFile:
    """Make the file's top-level keys the command's defaults, and parse its tracers."""
    if path is None:
        return RunFile()
    file = existing_file(path)
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error
    tables = settings.pop("tracer", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path}: start each tracer with a [[tracer]] line")
    context.default_map = _defaults(settings, context.command, file.parent, path)
    tracers = []
    for number, table in enumerate(tables, 1):
        where = f"{path}, tracer {number}"
        defaults = _defaults(table, _tracer_table, file.parent, where)
        if misplaced := SHARED_THEORY & defaults.keys():
            raise InputError(f"{where}: {misplaced.pop()} is shared; move it above the first [[tracer]]")
        try:
            with _tracer_table.make_context(where, [], default_map=defaults) as parsed:
                tracers.append(_tracer_table.invoke(parsed))
        except click.UsageError as error:
            raise InputError(f"{where}: {error.format_message()}") from error
    return RunFile(path, tuple(tracers))


def _defaults(table: dict[str, Any], command: click.Command, folder: Path, where: str) -> dict[str, Any]:
    """Each value as it would be typed, by parameter name. Paths are relative to the file."""
    defaults: dict[str, Any] = {}
    for key, value in table.items():
        option = _option(key, command, where)
        if option.name in defaults:
            raise InputError(f"{where}: {key} is set twice, in two spellings; keep one")
        defaults[str(option.name)] = _setting(option, key, value, command, folder, where)
    return {name: value for name, value in defaults.items() if value is not None}


def _option(key: str, command: click.Command, where: str) -> click.Option:
    options = {
        spelling.lstrip("-"): each
        for each in command.params
        if isinstance(each, click.Option) and not each.is_eager
        for spelling in (*each.opts, *each.secondary_opts)
    }
    name = key.replace("_", "-")
    if name in options:
        return options[name]
    near = difflib.get_close_matches(name.lower(), options, n=1)
    advice = f"did you mean {near[0]}?" if near else "the command's --help-all lists them"
    raise InputError(f"{where}: {key} is not an option here; {advice}")


def _setting(
    option: click.Option, key: str, value: Any, command: click.Command, folder: Path, where: str
) -> Any:
    if option.is_flag:
        return _flag(option, key, value, where)
    if option.multiple and (not isinstance(value, list) or (option.nargs > 1 and _is_flat(value))):
        value = [value]
    if isinstance(value, list) != (option.multiple or option.nargs > 1):
        raise InputError(f"{where}: {key} takes {'a list' if option.nargs > 1 else 'one value'}")
    if isinstance(option, MapPath):
        files = [_map(key, each, command, folder, where) for each in (value if option.multiple else [value])]
        return files if option.multiple else files[0]
    metavar = option.metavar or ""
    is_path = metavar in ("ROOT", "FOLDER") or (
        "FILE" in metavar and not ("|" in metavar and _is_number(value))
    )
    return _typed(value, folder if is_path else None)


def _flag(option: click.Option, key: str, value: Any, where: str) -> Any:
    """True is as if the flag were typed. False is as if it were not, or as if its opposite were."""
    try:
        on = click.BOOL(str(value))
    except click.BadParameter:
        raise InputError(f"{where}: {key} takes true or false, not {value!r}") from None
    if option.secondary_opts:
        return on != (f"--{key.replace('_', '-')}" in option.secondary_opts)
    return option.to_info_dict()["flag_value"] if on else None


def _map(key: str, given: Any, command: click.Command, folder: Path, where: str) -> dict[str, Any]:
    """A path, or a table of `file` and that map's own companions, such as `frame` for --cmb-frame."""
    table = dict(given) if isinstance(given, dict) else {"file": given}
    path = table.pop("file", None)
    if not isinstance(path, str):
        raise InputError(
            f'{where}: {key} takes a path, or a table such as {{file = "a.fits", frame = "galactic"}}'
        )
    from isw.sky.templates import built_in

    settings: dict[str, Any] = {
        "file": path if key == "template" and built_in(path) else _typed(path, folder)
    }
    for name, value in table.items():
        suffix, companion = name.replace("_", "-"), _option(f"{key}-{name}", command, where)
        if suffix not in COMPANIONS:
            raise InputError(
                f"{where}: {name} is not a setting of one file; write {key}-{name} outside its table"
            )
        if companion.is_flag:
            settings[suffix] = _flag(companion, name, value, where)
        else:
            settings[suffix] = companion.type(
                _typed(value, folder if companion.metavar == "FILE" else None), companion
            )
    return settings


def _is_number(value: Any) -> bool:
    """Also in quotes, as in bias = "1.2"."""
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _is_flat(values: list[Any]) -> bool:
    return not any(isinstance(value, list) for value in values)


def _typed(value: Any, folder: Path | None) -> Any:
    if isinstance(value, list):
        return [_typed(item, folder) for item in value]
    if isinstance(value, dict):
        return ",".join(f"{name}={number}" for name, number in value.items())
    if isinstance(value, str) and folder and value != AUTO:
        return str(folder / as_path(value))
    # TOML reads 1e4 as a float.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
