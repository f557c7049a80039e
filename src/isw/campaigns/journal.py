"""A campaign's folder: a journal in JSON Lines, of its settings and then each sky, and a table of rows."""

import errno
import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from isw._base.errors import InputError
from isw._base.files import Kind, Output, as_path, atomic_output, check_outputs
from isw._base.types import FilePath
from isw.campaigns.results import Campaign
from isw.campaigns.study import Record

FILE_NAME, TABLE_NAME = "skies.jsonl", "table.ecsv"
FORMAT, FORMAT_VERSION = "isw.campaign_journal", 1
METHOD = 2
"""Raise it with any change that moves a campaign's rows. A journal that records none has method 1."""
ROUNDING = 1e-7
OF_THE_RELEASE = {"method", "version"}
OF_THE_METHOD = {"spectra", "physics"}
"""Settings that another release may work out differently from the same call."""

_locked: set[int] = set()
"""The descriptors of the journals that this process is writing."""


class Journal:
    """A last line with no newline is what a killed run left half written, and does not count."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(0)
        line = file.readline()
        opening = json.dumps({"format": FORMAT})[:-1].encode()
        half_written = not line.endswith(b"\n") and opening.startswith(line[: len(opening)])
        self.header = None if half_written else self._checked_header(line)
        self._end = file.tell() if self.header else 0

    def records(self) -> Iterator[Record]:
        for number, line in enumerate(self._file, 2):
            if not line.endswith(b"\n"):
                return
            try:
                record = Record(**json.loads(line))
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"line {number} of {self._file.name} is damaged; delete it, and that sky is run again"
                ) from error
            self._end += len(line)
            yield record

    def check_same(self, settings: dict[str, Any], seed: int, *, finished: bool) -> None:
        """Refuse a call that is not the saved one, or that would mix the rows of two methods."""
        assert self.header
        saved = self.header["settings"]
        method = saved.get("method", 1)
        if method != METHOD and not finished:
            raise InputError(
                f"the method has changed since isw {saved.get('version')} began {self._file.name} (method "
                f"{method}, now {METHOD}), so new skies would not match the saved ones. isw.read_campaign "
                "gives those; for more, use that release or choose another output"
            )
        # The spectra identify the tracers exactly. Across releases, their descriptions stand in.
        foreign = finished and any(saved.get(name) != settings[name] for name in OF_THE_RELEASE)
        ignored = OF_THE_RELEASE | (OF_THE_METHOD if foreign else {"tracers"})
        saved = saved | {"seed": self.header["seed"]}
        changes = [
            f"its {name} differ"
            if isinstance(value, list) or name == "masks"
            else f"{name}={saved.get(name)!r}, not {value!r}"
            for name, value in (settings | {"seed": seed}).items()
            # A setting that is newer than the journal was off in it.
            if name not in ignored and (not _same(saved[name], value) if name in saved else value)
        ]
        if changes:
            raise InputError(
                f"{self._file.name} was started with other settings ({'; '.join(changes)}); "
                "resume it with the same ones, or choose another output"
            )

    def prepare(self, settings: dict[str, Any], seed: int) -> None:
        """Make the file ready for more, once its `records` have been read."""
        if not self._file.writable():
            raise InputError(f"cannot write {self._file.name}: it is read-only")
        self._file.truncate(self._end)
        if not self.header:
            self._write(
                [{"format": FORMAT, "format_version": FORMAT_VERSION, "seed": seed, "settings": settings}]
            )

    def write_table(self, campaign: Campaign) -> None:
        """Beside the journal, unless the table there has more rows or cannot be written."""
        path = Path(self._file.name).with_name(TABLE_NAME)
        if self._file.writable() and _rows_in(path) <= len(campaign.table):
            with atomic_output(path) as scratch:
                campaign.table.write(scratch)

    def append(self, records: Sequence[Record]) -> None:
        self._write(
            [{key: value for key, value in asdict(each).items() if value is not None} for each in records]
        )

    def _write(self, lines: list[dict[str, Any]]) -> None:
        self._file.write("".join(json.dumps(line) + "\n" for line in lines).encode())
        self._file.flush()
        os.fsync(self._file.fileno())

    def _checked_header(self, line: bytes) -> dict[str, Any]:
        try:
            header = json.loads(line)
            kind, version = header["format"], header["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._file.name} is not a campaign's file; choose another output") from error
        if (kind, version) != (FORMAT, FORMAT_VERSION):
            raise InputError(
                f"{self._file.name} holds {kind} version {version}; this release reads {FORMAT} version "
                f"{FORMAT_VERSION}. Choose another output"
            )
        if not isinstance(header.get("settings"), dict) or not isinstance(header.get("seed"), int):
            raise InputError(
                f"the first line of {self._file.name} is damaged: it lacks the settings or the seed"
            )
        return header


def files_in(folder: FilePath) -> list[Output]:
    """What a campaign writes in its folder, which is made if need be."""
    place = as_path(folder)
    if place.is_file():
        raise InputError(f"output={os.fspath(folder)!r} is a file; name a folder for the campaign")
    try:
        place.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {place}: {error.strerror}") from error
    if (place / TABLE_NAME).exists() and not (place / FILE_NAME).exists():
        raise InputError(
            f"{place} holds a {TABLE_NAME} but no campaign, and that table would be replaced; "
            "move it, or choose another output"
        )
    return [(place / FILE_NAME, Kind.JOURNAL), (place / TABLE_NAME, Kind.TABLE)]


@contextmanager
def locked_journal(folder: FilePath) -> Iterator[Journal]:
    """The folder's journal, for this caller alone. A read-only one can still give a finished campaign."""
    outputs = files_in(folder)
    path = as_path(folder) / FILE_NAME
    writable = not path.exists() or os.access(path, os.W_OK)
    if writable:
        check_outputs(outputs[1:])
    try:
        file: BinaryIO = path.open("a+b") if writable else path.open("rb")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    with file, _lock(file.fileno(), path):
        yield Journal(file)


@contextmanager
def _lock(descriptor: int, path: Path) -> Iterator[None]:
    """flock belongs to one opening of the file. lockf is the process's, and closing any opening drops it."""
    _locked.add(descriptor)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Other errors come from cluster file systems that are mounted without locks.
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise InputError(
                    f"another campaign is writing {path}; wait for it, or choose another output"
                ) from error
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        _locked.discard(descriptor)


def _disown_locks() -> None:
    """A forked worker can outlive a killed run, and must not keep its folder locked."""
    while _locked:
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), _locked.pop(), inheritable=False)


os.register_at_fork(after_in_child=_disown_locks)


def _rows_in(table: Path) -> int:
    if not table.exists():
        return 0
    with table.open("rb") as file:
        return sum(not line.startswith(b"#") for line in file) - 1


def _same(saved: Any, wanted: Any) -> bool:
    if np.asarray(wanted).dtype.kind == "f" and np.shape(saved) == np.shape(wanted) and saved is not None:
        return np.allclose(saved, wanted, rtol=ROUNDING, atol=0)
    return bool(saved == wanted)
