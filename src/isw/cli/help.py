"""Each command's help: the options that most runs need under --help, and every one under --help-all.

A command or an option that is not named here needs nothing. The command shows all its options, and the option
appears under "Method" in --help-all.
"""

import copy
import textwrap
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import NamedTuple

import click

from isw.cli.map_options import AUTO, COMPANIONS, MapPath

METHOD = "Method"
GROUPS = {
    "Inputs": "config cmb cmb-mask map mask objects template template-prior",
    "What to fit": "parameter redshift-bins",
    "Galaxies": "survey galaxies galaxies-mask catalogue randoms completeness nz bias fit-bias bias-prior "
    "magnification shot-noise density sky-fraction bins photo-z lensing-noise",
    "Reading a catalogue": "catalogue-*",
    "Theory": "cosmology physics limber rsd cmb-spectrum cl",
    METHOD: "",
    "Large-angle anomalies": "anomalies anomaly-* *-degrees parity-* modulation-* scan spot-* keep-beam",
    "Faults to simulate": "excess-* contaminant* holes depth",
    "Running": "seed workers mpi dask",
    "Outputs": "output report json tables figures details sacc getdist *-map",
}
"""Patterns of option names, which mean the same in every command."""


class CommandSummary(NamedTuple):
    options: str
    example: str


SUMMARIES = {
    "campaign": CommandSummary(
        "survey nz bias density cmb-mask galaxies-mask skies nside output report json tables figures",
        "isw campaign --survey euclid --nside 32 --skies 200 --output run",
    ),
    "demo": CommandSummary("*", "isw demo --report demo.html"),
    "detect": CommandSummary(
        "config cmb cmb-mask galaxies galaxies-mask catalogue nz bias lmax seed report json tables figures",
        "isw detect --cmb smica.fits --cmb-fwhm 5 --cmb-mask common.fits\n"
        "--galaxies counts.fits --galaxies-mask footprint.fits --nz nz.txt\n"
        "--report isw.html",
    ),
    "fit": CommandSummary(
        "parameter redshift-bins cosmology lmin lmax samples seed report json tables figures getdist",
        "isw fit bandpowers.sacc --parameter w0 --report fit.html",
    ),
    "forecast": CommandSummary(
        "survey nz bias density sky-fraction bins cosmology lmax report json tables figures",
        "isw forecast --survey euclid --bins 5",
    ),
    "inpaint": CommandSummary(
        "map mask method cl lmax count noise-rms seed output",
        "isw inpaint --map smica.fits --mask common.fits --output filled.fits",
    ),
    "multipoles": CommandSummary(
        "cmb cmb-mask template ells compare anomalies seed report json tables figures",
        "isw multipoles --cmb smica.fits --cmb-fwhm 5 --cmb-mask common.fits\n--anomalies --report sky.html",
    ),
    "stack": CommandSummary(
        "cmb cmb-mask objects radii scaled filter galaxies nz report json tables figures",
        "isw stack --cmb smica.fits --cmb-mask common.fits --objects voids.fits\n--radii 1:8:15",
    ),
}

_EVERYTHING = "isw.help.everything"
_OF_TABLES = ("column", "tracer")


class _Companion(NamedTuple):
    """A setting of one file, as --cmb-unit is of --cmb."""

    file: str
    suffix: str
    option: click.Option


class GroupedHelp(click.Command):
    """A plain command, with its help in groups."""

    @classmethod
    def of(cls, command: click.Command, name: str) -> "GroupedHelp":
        everything = click.Option(
            ["--help-all"], is_flag=True, is_eager=True, expose_value=False, callback=_show_everything
        )
        params = [*command.params, everything]
        return cls(name, callback=command.callback, params=params, help=command.help, epilog=command.epilog)

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        options = {_name(each): each for each in self.params if isinstance(each, click.Option)}
        del options["help-all"]
        companions = _companions(options)
        own = {name: option for name, option in options.items() if name not in companions}
        summary, everything = SUMMARIES.get(str(self.name)), context.meta.get(_EVERYTHING)
        usual = summary.options if summary and not everything else "*"
        shown = {name: option for name, option in own.items() if option.required or _matches(name, usual)}
        rows: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for name, option in shown.items():
            title = next((title for title, names in GROUPS.items() if _matches(name, names)), METHOD)
            rows[title] += filter(None, [option.get_help_record(context)])
        for title in filter(rows.get, GROUPS):
            with formatter.section(title):
                formatter.write_dl(rows[title], col_max=22)
        if everything:
            _list_companions(list(companions.values()), context, formatter)
        elif of_shown := [each for each in companions.values() if each.file in shown]:
            _mention_companions(of_shown, formatter)
        if summary:
            with formatter.section("Example"):
                indent = " " * formatter.current_indent
                formatter.write(indent + summary.example.replace("\n", f" \\\n{indent * 3}") + "\n")
        if not everything and len(shown) < len(options):
            formatter.write_paragraph()
            formatter.write_text(f"{context.command_path} --help-all lists all {len(options)} options.")


def _show_everything(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        context.meta[_EVERYTHING] = True
        click.echo(context.get_help())
        context.exit()


def _name(option: click.Option) -> str:
    return option.opts[0].lstrip("-")


def _matches(name: str, patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())


def _companions(options: dict[str, click.Option]) -> dict[str, _Companion]:
    return {
        f"{file}-{suffix}": _Companion(file, suffix, options[f"{file}-{suffix}"])
        for file, option in options.items()
        for suffix in (COMPANIONS if isinstance(option, MapPath) else _OF_TABLES)
        if f"{file}-{suffix}" in options
    }


def _mention_companions(companions: list[_Companion], formatter: click.HelpFormatter) -> None:
    suffixes = ", ".join(dict.fromkeys(f"-{each.suffix}" for each in companions))
    with formatter.section("Settings of one file"):
        formatter.write_text(
            "Files are read as their headers say. To say more of one, add an ending to its option, as in "
            f"{companions[0].option.opts[0]}: {suffixes}."
        )


def _list_companions(
    companions: list[_Companion], context: click.Context, formatter: click.HelpFormatter
) -> None:
    """What each ending means, once, and then the options that they make."""
    if not companions:
        return
    meanings: dict[str, tuple[str, str] | None] = {}
    names = defaultdict(list)
    for file, suffix, option in companions:
        names[f"--{file}"].append(option.opts[0])
        general, kind = copy.copy(option), "TABLE" if suffix in _OF_TABLES else "MAP"
        general.opts, general.help = (
            [f"--{kind}-{suffix}"],
            (option.help or "").replace(f"--{file}", "the map"),
        )
        meanings.setdefault(suffix, general.get_help_record(context))
    with formatter.section("Settings of one file"):
        formatter.write_text(
            "MAP or TABLE is the option that names the file. Where that is repeated, give a setting once for "
            f"all, or once for each with {AUTO} for a file that needs none."
        )
        formatter.write_paragraph()
        formatter.write_dl(list(filter(None, meanings.values())), col_max=22)
    with formatter.section("Those settings in full"):
        # Wrapped here, since click would break a name at its hyphens.
        indent = " " * formatter.current_indent
        for row in names.values():
            text = " ".join(row)
            lines = textwrap.fill(
                text,
                formatter.width,
                initial_indent=indent,
                subsequent_indent=indent * 2,
                break_on_hyphens=False,
            )
            formatter.write(f"{lines}\n")
