"""Files that releases wrote, from simulated skies. Never edit them: each must always open whole."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import isw

V1 = Path(__file__).parent / "v1"
every_file = pytest.mark.parametrize("path", sorted(V1.glob("*.json")), ids=lambda path: path.stem)


def leaves(value, where=()):
    """Each number, word and flag, by its place in the file."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*where, key))
    elif value is not None:
        yield where, value


@every_file
def test_a_stored_result_keeps_every_value(path, tmp_path):
    stored = json.loads(path.read_bytes())
    del stored["version"], stored["format_version"]
    isw.load_result(path).save(tmp_path / "again.json")
    again = dict(leaves(json.loads((tmp_path / "again.json").read_bytes())))
    lost = [where for where, value in leaves(stored) if again.get(where) != value]
    assert not lost, f"{len(lost)} values are lost or changed, the first at {lost[0]}"
    assert isw.load_result(tmp_path / "again.json") == isw.load_result(path)


def test_a_stored_detection_has_its_band_and_grid_as_fields():
    settings, result = (
        json.loads((V1 / "detection.json").read_bytes())["settings"],
        isw.load_result(V1 / "detection.json"),
    )
    names = ("lmin", "lmax", "nside", "frame", "sky_fraction")
    assert [getattr(result, name) for name in names] == [settings[name] for name in names]
    assert result.isw_map.size == 12 * settings["nside"] ** 2


@every_file
def test_a_stored_result_prints_plots_and_reports(path, tmp_path, capsys):
    result = isw.load_result(path)
    isw.show(result)
    assert any(character.isdigit() for character in capsys.readouterr().out)
    assert "<table" in result._repr_html_()
    isw.write_report(result, tmp_path / "page.html")
    assert "<img" in (tmp_path / "page.html").read_text("utf-8")


def test_a_stored_campaign_folder_gives_its_table():
    table, campaign = Table.read(V1 / "campaign" / "table.ecsv"), isw.read_campaign(V1 / "campaign")
    assert campaign.table.colnames == table.colnames
    for name in table.colnames:
        np.testing.assert_array_equal(campaign.columns[name], table[name], err_msg=name)
    assert campaign == isw.load_result(V1 / "campaign.json")


def test_a_finished_campaign_of_method_1_returns_and_cannot_grow(tmp_path, capsys):
    folder = shutil.copytree(V1 / "campaign", tmp_path / "run")
    call = {"survey": "euclid", "nside": 8, "skies": 4, "simulations": 50, "rng": 1, "output": folder}
    result = isw.campaign(**call)
    assert result == isw.load_result(V1 / "campaign.json")
    isw.show(result)
    assert "with method 1" in capsys.readouterr().out
    with pytest.raises(isw.InputError, match="the method has changed"):
        isw.campaign(**call | {"skies": 5})
    with pytest.raises(isw.InputError, match="its tracers differ"):
        isw.campaign(**call | {"survey": dataclasses.replace(isw.survey_preset("euclid"), bias=1.5)})
    assert (folder / "skies.jsonl").read_bytes() == (V1 / "campaign/skies.jsonl").read_bytes()
