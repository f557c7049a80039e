"""Opening SACC files, for which the `sacc` extra is needed."""

from __future__ import annotations

import contextlib
import io
import os
from typing import TYPE_CHECKING, Any

from isw._base.errors import InputError
from isw._base.files import existing_file

if TYPE_CHECKING:
    from isw._base.types import FilePath


def sacc_library() -> Any:
    try:
        import sacc
    except ImportError as error:
        raise InputError("SACC files need sacc; install it with: pip install 'isw[sacc]'") from error
    return sacc


def load_sacc(path: FilePath) -> Any:
    sacc, file = sacc_library(), existing_file(path)
    try:
        # sacc prints a remark on old layouts, which would spoil a command's output.
        with contextlib.redirect_stdout(io.StringIO()):
            return sacc.Sacc.load(str(file))
    except Exception as error:  # sacc has no error of its own: a foreign file fails anywhere inside it.
        raise InputError(f"{os.fspath(path)} cannot be read as a SACC file: {error!r}") from error
