"""The options that say which theory to assume, shared by the commands that need spectra."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from isw._base.types import Spectrum
    from isw.mocks.survey import Survey
    from isw.theory.curves import Curve

_PARTS = {
    "nz": ("column", "tracer"),
    "bias": ("column", "tracer"),
    "magnification": ("column", "tracer"),
    "cmb_spectrum": ("column",),
}
"""The options that take a table, and the companions that choose within it."""
_PART_HELP = {
    "column": "Its column, by heading or number from 0.",
    "tracer": "Its SACC tracer or FITS extension.",
}


@dataclass(frozen=True)
class TheoryOptions:
    """What the user typed. A table is read at once only where a part of it is chosen."""

    nz: "str | Curve | None" = None
    bias: "float | str | Curve | None" = None
    cosmology: str | dict[str, float] = "planck18"
    physics: str = "full"
    limber: bool = False
    magnification: "float | str | Curve | None" = None
    rsd: bool | None = None
    cmb_spectrum: "str | Spectrum | None" = None
    typed: frozenset[str] = frozenset()
    """The options that were given, rather than left at their defaults."""
    paths: tuple[str, ...] = ()

    def survey(self, preset: str | None, **settings: Any) -> "Survey":
        """A preset changed by the options typed, or the user's own survey. Settings of None are left out."""
        from isw.mocks.survey import Survey, survey_preset

        given = {name: getattr(self, name) for name in self.typed - {"limber", "cmb_spectrum"}}
        given |= {name: value for name, value in settings.items() if value is not None}
        if preset:
            return dataclasses.replace(survey_preset(preset), **given)
        if missing := [f"--{name}" for name in ("nz", "bias", "density") if name not in given]:
            raise click.UsageError(
                f"give --survey, or describe your own survey: {' and '.join(missing)} missing"
            )
        return Survey(**given)

    def tt(self) -> "Spectrum":
        from isw.theory.cmb import checked_cmb_spectrum, cmb_spectrum

        given = self.cmb_spectrum
        return cmb_spectrum(self.cosmology) if given is None else checked_cmb_spectrum(given)


def _number_or_path(context: click.Context, option: click.Parameter, text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        if not Path(str(text)).expanduser().is_file():
            raise click.BadParameter(f"{text!r} is neither a number, such as 1.2, nor a file") from None
        return text


def _preset_or_parameters(
    context: click.Context, option: click.Parameter, text: str
) -> str | dict[str, float]:
    if "=" not in text:
        return text
    try:
        return {name.strip(): float(value) for name, value in (item.split("=") for item in text.split(","))}
    except ValueError:
        raise click.BadParameter(f"{text!r} is not of the form w0=-0.9,wa=0.1") from None


def _part_options(name: str) -> list[Callable[..., Any]]:
    option = f"--{name.replace('_', '-')}"
    return [click.option(f"{option}-{part}", metavar="NAME", help=_PART_HELP[part]) for part in _PARTS[name]]


def _chosen_part(name: str, given: Any, parts: dict[str, str | None]) -> Any:
    """The option's value, or the part of its table that its companions name."""
    named: dict[str, Any] = {part: value for part, value in parts.items() if value is not None}
    if not named:
        return given
    if not isinstance(given, str):
        option = f"--{name.replace('_', '-')}"
        raise click.UsageError(f"{option}-{min(named)} needs a table as {option}")
    from isw.theory.cmb import read_cmb_spectrum
    from isw.theory.curves import read_curve

    return read_cmb_spectrum(given, **named) if name == "cmb_spectrum" else read_curve(given, name, **named)


_OPTIONS = (
    click.option("--nz", metavar="FILE", help="Table of z and dN/dz, or of z_min, z_max and dN/dz."),
    *_part_options("nz"),
    click.option(
        "--bias",
        metavar="B|FILE",
        callback=_number_or_path,
        help="Linear galaxy bias, or a table of z and b.",
    ),
    *_part_options("bias"),
    click.option(
        "--cosmology",
        default="planck18",
        metavar="NAME|PARAMETERS",
        callback=_preset_or_parameters,
        help="planck18, wmap7, or changes to planck18 such as Omega_m=0.3,w0=-0.9 (needs CAMB).",
    ),
    click.option(
        "--physics",
        type=click.Choice(["full", "paper"]),
        default="full",
        help="full: distortions, non-linear power and the whole temperature. paper: linear, late ISW only.",
    ),
    click.option("--limber", is_flag=True, help="Use Limber's approximation in place of the full integral."),
    click.option(
        "--magnification",
        metavar="S|FILE",
        callback=_number_or_path,
        help="Add magnification bias with the slope s = dlog10 N/dm, or a table of z and s.",
    ),
    *_part_options("magnification"),
    click.option(
        "--rsd/--no-rsd", default=None, help="Redshift-space distortions.  [default: with --physics full]"
    ),
    click.option(
        "--cmb-spectrum", metavar="FILE", help="Table of l and TT (C_l or D_l), in place of the cosmology's."
    ),
    *_part_options("cmb_spectrum"),
)


def theory_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command, which receives them as one argument, ``theory``."""

    @functools.wraps(command)
    def with_theory(**arguments: Any) -> Any:
        names = [
            field.name for field in dataclasses.fields(TheoryOptions) if field.name not in ("typed", "paths")
        ]
        source = click.get_current_context().get_parameter_source
        typed = frozenset(name for name in names if source(name) is not click.core.ParameterSource.DEFAULT)
        chosen = {name: arguments.pop(name) for name in names}
        paths = tuple(chosen[name] for name in _PARTS if isinstance(chosen[name], str))
        for name, parts in _PARTS.items():
            chosen[name] = _chosen_part(
                name, chosen[name], {part: arguments.pop(f"{name}_{part}") for part in parts}
            )
        return command(theory=TheoryOptions(**chosen, typed=typed, paths=paths), **arguments)

    return functools.reduce(lambda wrapped, option: option(wrapped), reversed(_OPTIONS), with_theory)
