"""Results are frozen dataclasses that mirror themselves in JSON. The folder `schemas` has each format."""

import dataclasses
import importlib
import json
import math
import types
import typing
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from isw._base.errors import InputError
from isw._base.files import atomic_output, existing_file
from isw._base.types import FilePath
from isw._base.version import VERSION

if TYPE_CHECKING:
    import astropy.table

Saved = TypeVar("Saved", bound="Result")

FORMAT_VERSION = 1
UNSAVED = {"saved": False}
"""Metadata for a field that JSON leaves out. Such a field needs a default."""
IN_SETTINGS = UNSAVED | {"in_settings": True}
"""Metadata for a field that JSON holds, under the same name, in the result's record of its ``settings``."""
NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
"""JSON has no such numbers, so they are stored as these words."""


def stored_as(name: str) -> dict[str, str]:
    """Metadata for a field that has been renamed since a release stored it under this name."""
    return {"stored_as": name}


class Result:
    """Saving, loading and display. `kind` names the file format and its function in `report`."""

    kind: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        return {"format": f"isw.{self.kind}", "format_version": FORMAT_VERSION, "version": VERSION} | plain(
            self
        )

    def save(self, path: FilePath) -> None:
        """Write the result as JSON, whole or not at all."""
        with atomic_output(path) as scratch:
            scratch.write_text(json.dumps(self.to_dict(), allow_nan=False) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save` or the command's ``--json`` wrote."""
        return read_result(path, [cls])

    def tables(self, *, details: bool = False) -> "dict[str, astropy.table.Table]":
        """The tables that `isw.show` prints, by name. Numbers are unrounded, and errors have columns."""
        return importlib.import_module("isw.report.export").astropy_tables(self, details)

    def latex(self, *, details: bool = False) -> dict[str, str]:
        """The same tables as LaTeX, rounded as they are printed, with their notes as captions."""
        return importlib.import_module("isw.report.export").latex_tables(self, details)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and plain(self) == plain(other)

    def _repr_html_(self) -> str:
        return importlib.import_module("isw.report.page").notebook_html(self)


def read_result(path: FilePath, kinds: Iterable[type[Saved]]) -> Saved:
    """The result in a file, which must be one of `kinds`."""
    file, formats = existing_file(path), {f"isw.{kind.kind}": kind for kind in kinds}
    try:
        saved = json.loads(file.read_bytes())
        name, version = saved["format"], saved["format_version"]
        if name in formats and version <= FORMAT_VERSION:
            return restored(formats[name], saved)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a whole isw result: {error!r}") from error
    raise InputError(
        f"{path} holds {name} version {version}; this reads {', '.join(formats)} up to {FORMAT_VERSION}"
    )


def plain(value: Any) -> Any:
    """`value` in the types that JSON has."""
    if dataclasses.is_dataclass(value):
        return {key: plain(getattr(value, field.name)) for key, field in saved_fields(value).items()}
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return (
            plain(value.tolist())
            if value.dtype.kind == "f" and not np.isfinite(value).all()
            else value.tolist()
        )
    return NOT_FINITE[str(value)] if isinstance(value, float) and not math.isfinite(value) else value


def restored(hint: Any, value: Any) -> Any:
    """The inverse of `plain`, guided by type annotations."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if value is None:
        return None
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints, fields = _type_hints(hint), saved_fields(hint)
        own = {
            each.name: restored(hints[each.name], value[key]) for key, each in fields.items() if key in value
        }
        recorded = (each.name for each in dataclasses.fields(hint) if "in_settings" in each.metadata)
        return hint(**own, **{name: value["settings"][name] for name in recorded})
    if origin in (types.UnionType, typing.Union):
        options = [option for option in arguments if option is not type(None)]
        return restored(options[0], value) if len(options) == 1 else value
    if origin is dict:
        return {arguments[0](key): restored(arguments[1], item) for key, item in value.items()}
    if origin is tuple and ... not in arguments:
        return tuple(restored(part, item) for part, item in zip(arguments, value, strict=True))
    if origin in (list, tuple):
        return origin(restored(arguments[0], item) for item in value)
    if is_array(hint):
        array = np.array(value)
        has_words = array.dtype.kind == "U" and np.isin(array, list(NOT_FINITE.values())).any()
        return np.array(value, float) if has_words else array
    return float(value) if hint is float and isinstance(value, str) else value


@cache
def _type_hints(record: type) -> dict[str, Any]:
    return typing.get_type_hints(record)


def is_array(hint: Any) -> bool:
    return getattr(typing.get_origin(hint) or hint, "__name__", "") in ("ndarray", "NDArray")


def saved_fields(record: Any) -> dict[str, dataclasses.Field[Any]]:
    """A dataclass's fields, by the names that they have in files."""
    return {
        field.metadata.get("stored_as", field.name): field
        for field in dataclasses.fields(record)
        if field.metadata.get("saved", True)
    }
