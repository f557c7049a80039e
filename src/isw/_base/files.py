"""Input paths that exist, and outputs that are written whole and replace only a file of their own kind."""

from __future__ import annotations

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from isw._base.errors import InputError, MissingFileError

if TYPE_CHECKING:
    from isw._base.types import FilePath

HEAD_BYTES = 1 << 18
"""Enough for the headers that open a FITS file."""
LATEX_OPENING = "% Written by isw, which may replace this file unless this line is removed."


class Kind(StrEnum):
    """What a file holds, as messages name it."""

    JSON = "JSON"
    PAGE = "an HTML page"
    MAP = "a HEALPix FITS map"
    SACC = "a SACC file"
    FITS = "a FITS table or image"
    ARRAY = "a NumPy array"
    TABLE = "an ECSV table"
    JOURNAL = "a campaign's journal"
    LATEX = "a LaTeX table"
    PDF = "a PDF file"
    TEXT = "text"
    OTHER = "other data"


Output = tuple["FilePath | None", Kind]

_OPENINGS = {
    b'{"format": "isw.campaign_journal"': Kind.JOURNAL,
    b"{": Kind.JSON,
    b"<!DOCTYPE html": Kind.PAGE,
    b"\x93NUMPY": Kind.ARRAY,
    b"# %ECSV": Kind.TABLE,
    LATEX_OPENING.encode(): Kind.LATEX,
    b"%PDF": Kind.PDF,
}
_FITS_KEYWORDS = {b"SACCTYPE=": Kind.SACC, b"PIXTYPE =": Kind.MAP, b"ORDERING=": Kind.MAP}
_SUFFIXES = {
    Kind.JSON: (".json",),
    Kind.PAGE: (".html", ".htm"),
    Kind.MAP: (".fits", ".fits.gz"),
    Kind.SACC: (".sacc", ".fits"),
    Kind.ARRAY: (".npy",),
}


def as_path(path: FilePath) -> Path:
    """With ``~`` expanded where it names a user."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a file's path is needed, not a {type(path).__name__}")
    if not os.fspath(path) or "\0" in os.fspath(path):
        raise InputError(f"{os.fspath(path)!r} is not a path; name a file")
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser raises for an unknown user.


def existing_file(path: FilePath) -> Path:
    found = as_path(path)
    if not os.path.exists(found):  # noqa: PTH110  Path.exists raises for a name that is too long.
        raise MissingFileError(f"{path}: no such file")
    if found.is_dir():
        raise InputError(f"{path} is a directory; name a file")
    return found


def map_kind(path: FilePath | None) -> Kind:
    """The kind of file that `write_map` makes under this name."""
    return Kind.ARRAY if path and as_path(path).suffix.lower() == ".npy" else Kind.MAP


def check_outputs(outputs: Iterable[Output], inputs: Iterable[FilePath | None] = ()) -> None:
    """Refuse, before the work starts, outputs that cannot be written or that would destroy something."""
    sources = [as_path(path) for path in inputs if path]
    taken = set()
    for path, kind in outputs:
        if path is None:
            continue
        with _scratch_for(path) as (target, _):
            if target in taken:
                raise InputError(f"{path} is given for two outputs; give each its own path")
            taken.add(target)
            if target.exists() and any(source.exists() and source.samefile(target) for source in sources):
                raise InputError(f"the output {path} is also an input; choose another path")
            _check_kind(target, kind, path)


def check_folder(path: FilePath) -> None:
    """Refuse, before the work starts, a folder for outputs that can neither be written in nor made."""
    folder = as_path(path)
    if not os.path.lexists(folder):
        check_outputs([(folder, Kind.OTHER)])
    elif not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"cannot write in {path}: it is not a folder, or is read-only")


@contextmanager
def atomic_output(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it over `path` once the block succeeds."""
    with _scratch_for(path) as (target, scratch):
        yield scratch
        _sync(scratch)
        if target.exists():
            _check_kind(target, _kind_of(scratch), path)
            shutil.copymode(target, scratch)
        scratch.replace(target)
        with suppress(OSError):  # Some network file systems cannot sync a folder.
            _sync(target.parent)


@contextmanager
def _scratch_for(path: FilePath) -> Iterator[tuple[Path, Path]]:
    """The file that `path` leads to, and a scratch path beside it."""
    given = as_path(path)
    try:
        target = Path(os.path.realpath(given))
        if (given.exists() and not given.is_file()) or os.fspath(path).endswith(os.sep):
            raise InputError(f"cannot write {path}: it is not a regular file")
        if _is_open_stream(given):
            raise InputError(f"cannot write {path}: it is this program's own stream; name another file")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        with tempfile.TemporaryDirectory(prefix=".isw-", dir=target.parent) as folder:
            scratch = Path(folder, given.name)
            yield target, scratch
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def _is_open_stream(path: Path) -> bool:
    """/dev/stdout and its like lead to the file that the shell opened, which may be a log."""
    if path.parent.resolve() == Path("/dev/fd").resolve():
        return True
    for descriptor in range(3):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return True
    return False


def _check_kind(target: Path, kind: Kind, shown: FilePath) -> None:
    if not target.exists() or not target.stat().st_size:
        return
    held = _kind_of(target)
    # Plain text under the very suffix of this kind is a stub, or what is left of an earlier output.
    if held is not kind and not (held is Kind.TEXT and target.name.lower().endswith(_SUFFIXES.get(kind, ()))):
        raise InputError(f"{shown} holds {held}, and would be replaced by {kind}; choose another path")


def _kind_of(path: Path) -> Kind:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if head.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES)
    if head.startswith(b"SIMPLE  ="):
        return next((kind for keyword, kind in _FITS_KEYWORDS.items() if keyword in head), Kind.FITS)
    plain = Kind.OTHER if b"\0" in head else Kind.TEXT
    return next((kind for opening, kind in _OPENINGS.items() if head.startswith(opening)), plain)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
