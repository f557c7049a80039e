"""Settings from the command line and from run files."""

import click
import numpy as np
import pytest
from click.testing import CliRunner

import isw
from isw.cli.main import isw as commands
from isw.cli.map_options import map_option
from isw.cli.run_file import read_run_file


@click.command()
@map_option("map", "", multiple=True, required=False)
@click.option("--config", is_eager=True, callback=read_run_file)
@click.option("--no-check", "check", flag_value=False, default=True)
@click.option("--rsd/--no-rsd", default=None)
@click.option("--count", default=1)
def probe(**given):
    return given


@pytest.fixture
def parsed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def parse(text="", line=""):
        (tmp_path / "run.toml").write_text(text)
        return probe.main(["--config", "run.toml", *line.split()], standalone_mode=False)

    return parse


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("no-check = false", "check", True),
        ("no_check = true", "check", False),
        ('no-check = "no"', "check", True),
        ("", "rsd", None),
        ("rsd = false", "rsd", False),
        ("no-rsd = true", "rsd", False),
        ("no-rsd = false", "rsd", True),
        ("count = 1e4", "count", 10_000),
    ],
)
def test_a_key_means_what_its_option_does(parsed, text, name, value):
    assert parsed(text)[name] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("no-check = true\nno_check = false", "set twice"),
        ("no-check = 3", "true or false"),
        ("cuont = 3", "did you mean count"),
        ("count = true", "not a valid integer"),
        ("map = {frame = 'galactic'}", "takes a path"),
        ("map = {file = 'a', mask = 'b'}", "not a setting of one file"),
        ("map = {file = 'a', frame = 'sideways'}", "sideways"),
    ],
)
def test_a_bad_key_is_refused(parsed, text, message):
    with pytest.raises((isw.InputError, click.UsageError), match=message):
        parsed(text)


def test_each_file_has_its_own_settings(parsed):
    text = (
        "map-fwhm = 5\nmap-no-check = true\nmap = ['a', {file = 'b', fwhm = 60, no-check = false, field = 1}]"
    )
    settings = [(file.path, file.fwhm_arcmin, file.check, file.field) for file in parsed(text)["map"].maps]
    assert settings == [("a", 5, False, None), ("b", 60, True, "1")]
    typed = parsed(line="--map a --map-missing auto --map b --map-missing 0")["map"].maps
    assert [file.missing for file in typed] == [None, 0]


@pytest.mark.parametrize(
    ("line", "frames"),
    [
        ("--map a.fits --map b.npy --map-frame equatorial", ["galactic", "equatorial"]),
        ("--map a.fits --map b.npy --map-frame ecliptic --map-frame auto", ["ecliptic", "galactic"]),
        ("--map a.fits --map-frame equatorial", ["equatorial"]),
    ],
)
def test_only_a_file_s_own_setting_overrides_its_header(parsed, line, frames):
    for name in ("a.fits", "b.npy"):
        isw.write_map(name, np.ones(12))
    assert [file.read().frame for file in parsed(line=line)["map"].maps] == frames


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("detect --cmb a --cmb-mask m --cmb b --cmb-mask n", "--cmb-mask is given 2 times"),
        ("detect --cmb a --galaxies g --galaxies h", "[[tracer]]"),
        ("forecast --lmax 5 --lmax=9", "--lmax is given 2 times"),
        ("inpaint --map a -o b --output c", "--output is given 2 times"),
    ],
)
def test_a_repeated_option_is_refused(line, message):
    run = CliRunner().invoke(commands, line)
    assert run.exit_code == 2 and message in run.output


def test_a_built_in_template_is_not_a_path_beside_the_run_file(tmp_path):
    (tmp_path / "run.toml").write_text(
        '[[tracer]]\ngalaxies = "g.fits"\ntemplate = ["declination", "dust.fits"]'
    )
    (tracer,) = read_run_file(click.Context(click.Command(None)), None, str(tmp_path / "run.toml")).tracers
    assert tracer.template.paths == ["declination", str(tmp_path / "dust.fits")]
