import os
import stat

import numpy as np
import pytest
from astropy.table import Table

import isw
from isw._base.files import Kind, atomic_output, check_outputs, existing_file


def test_an_interrupted_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    target = tmp_path / "result.json"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_output(target) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert target.read_text() == "old"
    with atomic_output(target) as scratch:
        scratch.write_text("new")
    assert target.read_text() == "new"
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["link"], "is also an input"),
        (["a", "./a"], "two outputs"),
        ([""], "not a path"),
        (["new/"], "not a regular file"),
        (["x" * 300], "too long"),
        (["."], "not a regular file"),
        (["absent/a"], "cannot write absent/a"),
    ],
)
def test_bad_outputs_are_refused_before_the_work(tmp_path, monkeypatch, outputs, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input").touch()
    (tmp_path / "link").symlink_to("input")
    check_outputs([("fine", Kind.JSON), (None, Kind.PAGE)], ["input", None])
    with pytest.raises(isw.InputError, match=message):
        check_outputs([(path, Kind.JSON) for path in outputs], ["input"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["input", "link"]


def test_an_input_must_be_a_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent: no such file"):
        existing_file(tmp_path / "absent")
    for odd in ("~no-such-user/x", "x" * 300, "a\0b", np.ones(12)):
        with pytest.raises(isw.InputError):
            existing_file(odd)
    with pytest.raises(isw.InputError, match="is a directory"):
        existing_file(tmp_path)


WRITERS = {
    "r.json": lambda path: isw.wild_bootstrap(np.arange(9.0), np.arange(9.0) ** 2, rng=1).save(path),
    "m.fits": lambda path: isw.write_map(path, np.ones(12)),
    "m.npy": lambda path: isw.write_map(path, np.ones(12)),
    "catalogue.fits": lambda path: Table({"RA": [1.0]}).write(path),
    "nz.txt": lambda path: path.write_text("0 1\n1 0\n"),
    "skies.jsonl": lambda path: path.write_text('{"format": "isw.campaign_journal", "format_version": 1}\n'),
}


@pytest.mark.parametrize("old", WRITERS)
@pytest.mark.parametrize("new", ["r.json", "m.fits"])
def test_an_output_replaces_only_its_own_kind(tmp_path, old, new):
    path = tmp_path / old
    WRITERS[old](path)
    before = path.read_bytes()
    if old == new or (old, new) == ("m.npy", "m.fits"):
        WRITERS[new](path)
        return
    with pytest.raises(isw.InputError, match="would be replaced"):
        WRITERS[new](path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_pipe_and_an_open_log_are_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe.json")
    with pytest.raises(isw.InputError, match="not a regular file"):
        WRITERS["r.json"](tmp_path / "pipe.json")
    with (tmp_path / "log.json").open("w") as log, pytest.raises(isw.InputError, match="own stream"):
        WRITERS["r.json"](f"/dev/fd/{log.fileno()}")


def test_an_output_is_synced_first_and_keeps_the_mode_and_the_link(tmp_path, monkeypatch):
    real, link, seen = tmp_path / "m.fits.gz", tmp_path / "link.fits.gz", []
    isw.write_map(real, np.zeros(12))
    real.chmod(0o600)
    link.symlink_to(real)
    monkeypatch.setattr(os, "fsync", lambda file: seen.append((os.fstat(file).st_ino, real.stat().st_ino)))
    isw.write_map(link, np.ones(12))
    synced, then_in_place = seen[0]
    assert synced == real.stat().st_ino != then_in_place
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o600
    assert isw.read_map(real).values.all()
