import click
import numpy as np
import pytest

from isw import InputError
from isw.cli.galaxy_options import galaxy_options
from isw.cli.map_options import map_option
from isw.sky.files.maps import MapFile
from isw.sky.observing import observe_cmb


def parsed(decorator, line):
    command = click.command()(decorator(lambda **given: given))
    (option,) = command.main(line.split(), standalone_mode=False).values()
    return option


def test_companions_describe_their_own_file():
    line = "--cmb a --cmb-frame equatorial --cmb-fwhm 60 --cmb-no-pixel-window --cmb-missing 0"
    cmb = parsed(map_option("cmb", ""), line + " --cmb-mask b --cmb-mask-ordering NESTED --cmb-mask-field U")
    settings = {"frame": "equatorial", "fwhm_arcmin": 60, "pixel_window": False, "missing": 0}
    assert cmb.map == MapFile("a", option="--cmb", **settings)
    assert cmb.mask == MapFile("b", nest=True, field="U", option="--cmb-mask")
    assert cmb.paths == ["a", "b"]


def test_repeated_maps_take_a_companion_once_or_once_each():
    option = map_option("cmb", "", multiple=True)
    cmb = parsed(option, "--cmb a --cmb b --cmb-fwhm 60 --cmb-unit K --cmb-unit mK")
    assert [(file.fwhm_arcmin, file.unit) for file in cmb.map] == [(60, "K"), (60, "mK")]
    with pytest.raises(click.UsageError, match="once for each"):
        parsed(option, "--cmb a --cmb b --cmb c --cmb-unit K --cmb-unit mK")
    with pytest.raises(click.UsageError, match="needs --cmb-mask"):
        parsed(option, "--cmb a --cmb-mask-frame galactic")


def test_messages_name_the_option_that_was_used(tmp_path):
    np.save(tmp_path / "map.npy", 70 * np.random.default_rng(0).standard_normal(768))
    given = parsed(map_option("band", ""), f"--band {tmp_path}/map.npy --band-unit K")
    with pytest.raises(InputError, match=r"unit='uK' to isw.read_map, or --band-unit uK"):
        observe_cmb(given.map)


def test_galaxies_from_a_catalogue(tmp_path):
    path = tmp_path / "galaxies.csv"
    path.write_text("ra,dec,weight,z\n100,20,3,0.1\n200,-20,3,0.9\n")
    options = "--catalogue-nside 4 --catalogue-weight none --catalogue-z-range 0 0.5"
    galaxies = parsed(galaxy_options, f"--catalogue {path} --randoms {path} {options}")
    assert (galaxies.map.counts.nside, galaxies.map.counts.values.sum()) == (4, 1)
    assert galaxies.randoms.objects == 2
    assert galaxies.nz[0][galaxies.nz[1].argmax()] == pytest.approx(0.1, abs=1e-3)
    assert galaxies.paths == [str(path)] * 2
    for line in ("", f"--catalogue {path} --galaxies a", "--galaxies a --catalogue-nside 4"):
        with pytest.raises(click.UsageError):
            assert parsed(galaxy_options, line).map
