import dataclasses
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from astropy.table import Table

import isw
from isw.campaigns.journal import METHOD, locked_journal
from isw.campaigns.study import Study
from tests.campaigns.small import OPTIONS, assert_same_rows, reference, small

EUCLID = isw.survey_preset("euclid")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("campaign")
    small(skies=4, output=folder)
    return folder


@pytest.fixture
def journal(saved, tmp_path):
    return shutil.copy(saved / "skies.jsonl", tmp_path / "skies.jsonl")


def skies_in(journal):
    return [json.loads(line)["sky"] for line in journal.read_text().split("\n")[1:-1]]


def test_a_killed_run_holds_its_lock_until_then_and_resumes(tmp_path):
    journal = tmp_path / "skies.jsonl"
    command = [sys.executable, "-m", "isw", "campaign", *OPTIONS, "--skies=100000", f"--output={tmp_path}"]
    with subprocess.Popen([*command, "--workers=2"], stdout=subprocess.PIPE) as run:
        try:
            while not (journal.exists() and skies_in(journal)):
                assert run.poll() is None
                time.sleep(0.005)
            with pytest.raises(isw.InputError, match="another campaign is writing"):
                small(output=tmp_path)
        finally:
            run.kill()
        run.communicate(timeout=60)  # The pipe closes only once the workers have gone too.
    before, skies = journal.read_text().rpartition("\n")[0], max(24, max(skies_in(journal)) + 8)

    resumed = small(skies=skies, output=tmp_path)
    assert journal.read_text().startswith(before)
    assert sorted(skies_in(journal)) == list(range(skies))
    assert resumed == isw.read_campaign(tmp_path)
    assert_same_rows(small(output=tmp_path), range(24))
    np.testing.assert_allclose(resumed.null_k4, reference().null_k4, atol=1e-6)


@pytest.mark.parametrize("kept", [0, 40, -3000, -1])
def test_a_file_cut_short_anywhere_resumes(journal, kept):
    journal.write_bytes(journal.read_bytes()[:kept])
    assert_same_rows(small(skies=4, output=journal.parent), range(4))
    assert sorted(skies_in(journal)) == [0, 1, 2, 3]


def test_a_finished_campaign_is_only_read_and_supplies_its_seed(journal, monkeypatch):
    monkeypatch.delattr(Study, "__init__")
    before = journal.read_bytes()
    assert_same_rows(small(skies=3, rng=None, output=journal.parent), range(3))
    assert journal.read_bytes() == before


def test_the_files_need_no_isw_to_read(saved):
    header = json.loads((saved / "skies.jsonl").read_text().partition("\n")[0])
    assert (header["format"], header["format_version"], header["seed"]) == ("isw.campaign_journal", 1, 1)
    table = Table.read(saved / "table.ecsv")
    assert table.meta["nside"] == 8
    assert (table == isw.read_campaign(saved).table).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rng": 2}, "seed=1, not 2"),
        ({"lmax": 12}, "lmax=16, not 12"),
        ({"field": "lognormal"}, "field="),
        ({"simulations": 101}, "simulations=100, not 101"),
        ({"estimators": ()}, "estimators"),
        ({"survey": dataclasses.replace(EUCLID, bias=1.0001)}, "spectra"),
        ({"survey": dataclasses.replace(EUCLID, density=30.001)}, "shot_noise"),
        ({"survey": dataclasses.replace(EUCLID, cmb_mask=np.roll(isw.galactic_mask(8), 1))}, "masks"),
    ],
)
def test_resuming_with_other_settings_is_refused(journal, changes, message):
    before = journal.read_bytes()
    with pytest.raises(isw.InputError, match=f"other settings .*{message}"):
        small(**changes, output=journal.parent)
    assert journal.read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "version 2"),
        ('{"format"', "format", "not a campaign's file"),
        ('{"sky": 0, "rows"', '{"sky": 0 "rows"', r"line \d of .* is damaged"),
    ],
)
def test_a_foreign_or_damaged_file_is_left_alone(journal, old, new, message):
    text = journal.read_text().replace(old, new, 1)
    journal.write_text(text)
    with pytest.raises(isw.InputError, match=message):
        small(output=journal.parent)
    assert journal.read_text() == text


def test_the_output_must_be_a_folder(journal):
    with pytest.raises(isw.InputError, match="name a folder"):
        small(output=journal)


def test_the_lock_survives_a_read_and_holds_between_threads(journal):
    with locked_journal(journal.parent), ThreadPoolExecutor(1) as pool:
        assert isw.read_campaign(journal.parent).skies == 4
        with pytest.raises(isw.InputError, match="another campaign is writing"):
            pool.submit(small, skies=4, output=journal.parent).result()
    assert small(skies=4, output=journal.parent).skies == 4


def test_another_version_resumes_and_another_method_does_not(journal):
    text = journal.read_text().replace(f'"version": "{isw.__version__}"', '"version": "0.0.9"')
    journal.write_text(text)
    assert_same_rows(small(skies=5, output=journal.parent), range(5))
    journal.write_text(text.replace(f'"method": {METHOD}', f'"method": {METHOD + 1}'))
    assert small(skies=4, output=journal.parent).settings["method"] == METHOD + 1
    with pytest.raises(isw.InputError, match="the method has changed"):
        small(skies=5, output=journal.parent)


def test_the_table_never_shrinks(journal):
    assert small(skies=2, output=journal.parent).skies == 2
    assert len(Table.read(journal.with_name("table.ecsv"))) == 16
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:2]))
    small(skies=2, output=journal.parent)
    assert len(Table.read(journal.with_name("table.ecsv"))) == 16


@pytest.mark.parametrize("name", ["table.ecsv", "skies.jsonl"])
def test_a_user_s_own_file_in_the_folder_is_kept(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(isw.InputError, match="choose another output"):
        small(output=tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "mine")]
