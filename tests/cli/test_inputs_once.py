"""Each command reads each input once, and checks and masks it once."""

from collections import Counter
from pathlib import Path

import healpy
import numpy as np
import pytest
from click.testing import CliRunner

import isw
from isw._base import sacc_files
from isw._base.tables import formats
from isw.cli.main import COMMANDS
from isw.cli.main import isw as commands
from isw.sky.checks import geometry
from isw.sky.files.maps import MapFile

CMB = "--cmb cmb.fits --cmb-mask cmb_mask.fits"
GALAXIES = "--galaxies counts.fits --galaxies-mask counts_mask.fits --completeness depth.fits --nz nz.txt"
SURVEY = "--nz nz.txt --bias bias.txt --density 1"
INPAINT = "inpaint --map cmb.fits --mask cmb_mask.fits --cl tt.txt"
RUNS = {
    "campaign": f"campaign {SURVEY} --cmb-mask cmb_mask.fits --galaxies-mask counts_mask.fits --nside 8 "
    "--skies 2 --simulations 10 --workers 1",
    "detect": f"detect {CMB} {GALAXIES} --bias bias.txt --template dust.fits --cmb-spectrum tt.txt "
    "--simulations 10 --null-tests --estimator spectra --isw-map i.fits --wiener-map w.fits",
    "detect-grid": f"detect {CMB} --cmb other.fits --catalogue objects.csv --catalogue-nside 8 --bias 1 "
    "--template dust.fits --range 2 8 --range 2 16 --simulations 10",
    "detect-tracers": f"detect {CMB} --config run.toml --simulations 0",
    "fit": "fit bands.sacc --samples 200",
    "forecast": f"forecast {SURVEY} --cmb-spectrum tt.txt --lmax 10",
    "inpaint": f"{INPAINT} --map other.fits -o filled.fits",
    "inpaint-constrained": f"{INPAINT} --method constrained -o drawn.fits",
    "multipoles": f"multipoles {CMB} --template dust.fits --compare --anomalies --simulations 100 "
    f"--samples 1000 --nside 8 --cmb-spectrum tt.txt --subtract-isw {GALAXIES}",
    "stack": f"stack {CMB} --objects objects.csv --radii 20 --galaxies counts.fits --nz nz.txt "
    "--cmb-spectrum tt.txt",
}
TWICE = {"multipoles": {"cmb.fits": 2}}
"""--compare also takes the map with no mask, which is another sky."""
RUN_FILE = """
[[tracer]]
galaxies = "counts.fits"
galaxies-mask = "counts_mask.fits"
template = "dust.fits"
nz = "nz.txt"

[[tracer]]
galaxies = "deep.fits"
galaxies-mask = "counts_mask.fits"
template = "dust.fits"
nz = "bias.txt"
"""
WITHOUT_INPUTS = {"demo", "info"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    sky, other = (isw.simulate("euclid", 8, rng=seed) for seed in (1, 2))
    maps = {"cmb": sky.cmb, "other": other.cmb, "counts": sky.galaxies, "dust": rng.standard_normal(768)}
    maps |= {"cmb_mask": sky.cmb_mask, "counts_mask": sky.galaxies_mask, "depth": rng.uniform(1, 1.001, 768)}
    (folder / "run.toml").write_text(RUN_FILE)
    for name, values in (maps | {"deep": other.galaxies}).items():
        isw.write_map(folder / f"{name}.fits", 1.0 * values)
    np.savetxt(folder / "nz.txt", [[0, 0], [0.7, 1], [2, 0]])
    np.savetxt(folder / "bias.txt", [[0, 1], [2, 1.2]])
    np.savetxt(folder / "tt.txt", np.c_[np.arange(len(sky.spectra.tt)), sky.spectra.tt], header="l C_l")
    objects = np.c_[
        rng.uniform(0, 360, 9000), np.degrees(np.arcsin(rng.uniform(-1, 1, 9000))), rng.random(9000)
    ]
    np.savetxt(folder / "objects.csv", objects, delimiter=",", header="ra,dec,z", comments="")
    tracer = isw.Tracer(sky.galaxies, sky.galaxies_mask, nz=folder / "nz.txt")
    isw.bandpowers(sky.cmb, [tracer], cmb_mask=sky.cmb_mask).save_sacc(folder / "bands.sacc")
    return folder


def test_no_command_is_left_out():
    assert {line.split()[0] for line in RUNS.values()} | WITHOUT_INPUTS == set(COMMANDS)


@pytest.mark.parametrize("name", RUNS)
def test_each_input_is_read_and_prepared_once(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    read, prepared = Counter(), Counter()

    def count(owner, function, counter, file_of):
        original = getattr(owner, function)

        def counted(*given, **options):
            if path := file_of(*given):
                counter[Path(path).name] += 1
            return original(*given, **options)

        monkeypatch.setattr(owner, function, counted)

    count(MapFile, "read", read, lambda file: file.path)
    count(formats, "existing_file", read, lambda path: path)
    count(sacc_files, "existing_file", read, lambda path: path)
    # Whatever a map is used for, its preparation starts with this check.
    count(geometry, "_check_ordering", prepared, lambda _, label: label.source)
    words = RUNS[name].replace("run.toml", RUN_FILE.replace('"', "")).split()
    inputs = {word for word in words if (folder / word).is_file()}
    run = CliRunner().invoke(commands, RUNS[name], catch_exceptions=False)
    assert run.exit_code == 0, run.output
    assert dict(read) == dict.fromkeys(inputs, 1)
    assert {file: times for file, times in prepared.items() if times > 1} == TWICE.get(name, {})
    assert {file for file in inputs if file.endswith(".fits")} <= set(prepared)


def test_a_message_about_a_shared_input_names_its_own_option(folder, data, monkeypatch):
    monkeypatch.chdir(folder)
    dust = data / "foregrounds/ebv_64.fits"
    isw.write_map("nested.fits", healpy.reorder(isw.read_map(dust).values, r2n=True))
    run = CliRunner().invoke(commands, f"detect {CMB} {GALAXIES} --template nested.fits")
    assert "--template-ordering nested" in run.output + str(run.exception)
