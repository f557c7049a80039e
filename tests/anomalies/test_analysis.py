"""The one call behind ``isw multipoles``, and the command's several maps, choices and own simulations."""

import numpy as np
import pytest
from click.testing import CliRunner

import isw
from isw.cli.multipoles import command
from isw.sky import observing
from isw.sky.files.maps import MapFile
from tests.multipoles.skies import cosecant, simulated

MAPS, MASK, DUST = simulated(14, 8)[0], isw.galactic_mask(8), cosecant(8)
QUICK = ["--samples", "200", "--seed", "1", "--anomalies", "--json", "out.json"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"a": MAPS[0], "b": MAPS[1], "mask": MASK, "all": np.ones(768), "dust": DUST, "rms": 1 + DUST / 9}
    for name, values in (files | {f"sim{row}": each for row, each in enumerate(MAPS[2:])}).items():
        np.save(f"{name}.npy", values)

    def result_of(line):
        CliRunner().invoke(command, [*line.split(), *QUICK], catch_exceptions=False)
        return isw.Anomalies.load("out.json")

    return result_of


def test_the_command_reads_each_file_and_prepares_each_treatment_once(run, monkeypatch):
    read, converted = [], []
    reading, converting = MapFile.read, observing._in_microkelvin
    monkeypatch.setattr(MapFile, "read", lambda file: read.append(file.path) or reading(file))
    monkeypatch.setattr(observing, "_in_microkelvin", lambda *sky: converted.append(sky) or converting(*sky))
    result = run(
        "--cmb a.npy --cmb-mask mask.npy --template dust.npy --noise-rms rms.npy --compare --simulations 100"
    )
    assert sorted(read) == ["a.npy", "dust.npy", "mask.npy", "rms.npy"]
    assert list(result.large_angles.treatments) == ["full sky", "masked", "masked, templates"]
    assert len(converted) == 3


def test_the_one_call_equals_its_parts():
    options = {"templates": DUST, "noise_rms": 2.0}
    whole = isw.multipole_analysis(
        MAPS[0], MASK, large_angles={"simulations": 100}, samples=200, rng=1, **options
    )
    posterior, name = isw.multipole_posterior(MAPS[0], MASK, **options), "masked, templates"
    assert whole.treatments[name].posterior == posterior
    assert whole.large_angles == isw.large_angle_anomalies(
        MAPS[0], MASK, simulations=100, name=name, rng=1, **options
    )


def test_a_comparison_shows_a_dirty_sky_and_says_not_to_rely_on_it(capsys):
    dirty = isw.SkyMap(MAPS[0] + 30 * DUST, unit="uK")
    isw.show(isw.multipole_analysis(dirty, MASK, templates=DUST, compare=True, samples=200, rng=1))
    assert "do not rely on it" in " ".join(capsys.readouterr().out.split())
    with pytest.raises(isw.InputError, match="times the theory's power"):
        isw.multipole_analysis(dirty, samples=200)


@pytest.mark.parametrize(
    ("line", "names", "full"),
    [
        ("--cmb a.npy --cmb b.npy --cmb-mask mask.npy", ["a, masked", "b, masked"], [False, False]),
        ("--cmb a.npy --cmb-mask mask.npy --cmb-mask all.npy", ["mask", "all"], [False, True]),
        (
            "--cmb a.npy --cmb-mask mask.npy --cmb b.npy --cmb-mask all.npy",
            ["a, masked", "b, masked"],
            [False, True],
        ),
    ],
)
def test_several_maps_and_masks_give_one_table(run, line, names, full):
    result = run(f"{line} --simulations 100")
    assert list(result.treatments) == list(result.large_angles.treatments) == names
    assert [each.sky_fraction == 1 for each in result.large_angles.treatments.values()] == full


def test_the_command_takes_choices_and_simulations(run):
    found = run("--cmb a.npy --null-maps sim*.npy --parity-lmax 9 --scan 5-7 --spot-arcmin none --keep-beam")
    chosen = isw.AnomalyChoices(
        parity_lmax=9, modulation_lmax=16, scan=(5, 6, 7), spot_arcmin=(), remove_beam=False
    )
    assert (found.large_angles.choices, found.large_angles.simulations) == (chosen, 12)
