"""Each kind of result's format, as JSON Schema. ``python -m tests.stored.schemas`` rewrites ``schemas/``."""

import dataclasses
import json
import sys
import types
import typing
from pathlib import Path

from isw._base.results import FORMAT_VERSION, NOT_FINITE, Result, is_array, saved_fields
from isw.report.loading import KINDS

CURRENT = Path(__file__).parents[2] / "schemas"
SCALARS = {bool: "boolean", int: "integer", str: "string", type(None): "null"}


def schema_of(kind):
    records = {}
    own = _record(kind, records)
    stamp = {"format": {"const": f"isw.{kind.kind}"}, "format_version": {"maximum": FORMAT_VERSION}}
    real = {"anyOf": [{"type": "number"}, {"enum": list(NOT_FINITE.values())}]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": kind.__name__,
        "required": own["required"],
        "properties": stamp | own["properties"],
        "$defs": {"real": real} | dict(sorted(records.items())),
    }


def _record(record, records):
    hints, fields = typing.get_type_hints(record), saved_fields(record)
    return {
        "required": [key for key, each in fields.items() if each.default is each.default_factory],
        "properties": {key: _described(hints[each.name], records) for key, each in fields.items()},
    }


def _described(hint, records):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if dataclasses.is_dataclass(hint):
        if issubclass(hint, Result):
            return {"$ref": f"{hint.kind}.json"}
        if hint.__name__ not in records:
            records[hint.__name__] = None  # A record may hold others of its own kind.
            records[hint.__name__] = _record(hint, records)
        return {"$ref": f"#/$defs/{hint.__name__}"}
    if origin in (types.UnionType, typing.Union):
        return {"anyOf": [_described(each, records) for each in arguments]}
    if origin is dict:
        return {"type": "object", "additionalProperties": _described(arguments[1], records)}
    if origin is tuple and ... not in arguments:
        return {"type": "array", "prefixItems": [_described(each, records) for each in arguments]}
    if origin in (list, tuple):
        return {"type": "array", "items": _described(arguments[0], records)}
    if is_array(hint):
        return {"type": "array"}
    return {"$ref": "#/$defs/real"} if hint is float else {"type": SCALARS[hint]} if hint in SCALARS else {}


def text_of(value, depth=0, *, fields=False):
    """JSON with one line for each field, so that a change of format shows plainly in a diff."""
    if not isinstance(value, dict) or "anyOf" in value:
        return json.dumps(value)
    shown = {
        key: json.dumps(item) if fields else text_of(item, depth + 1, fields=key == "properties")
        for key, item in value.items()
    }
    lines = (f'{"  " * (depth + 1)}"{key}": {text}' for key, text in shown.items())
    return "{\n" + ",\n".join(lines) + f"\n{'  ' * depth}}}"


def places(folder, name):
    """The types that each place in a file may hold, and the fields that it must have, by dotted path."""
    found, required = {}, set()

    def walk(node, document, path, within=()):
        if reference := node.get("$ref"):
            if reference.endswith(".json"):
                document = json.loads((folder / reference).read_text())
            if reference not in within:
                target = document["$defs"][reference.split("/")[-1]] if "#" in reference else document
                walk(target, document, path, (*within, reference))
            return
        for option in node.get("anyOf", ()):
            walk(option, document, path, within)
        kinds = found.setdefault(path, set())
        kinds.update([node["type"]] if "type" in node else ["object"] if "properties" in node else [])
        required.update(f"{path}.{key}" for key in node.get("required", ()))
        parts = node.get("properties", {}) | dict(enumerate(node.get("prefixItems", ())))
        if (each := node.get("items", node.get("additionalProperties"))) is not None:
            parts["*"] = each
        for key, part in parts.items():
            walk(part, document, f"{path}.{key}", within)

    walk({"$ref": f"{name}.json"}, None, name)
    return found, required


def breaks(old, new, name):
    """How files of the schemas in the folder `old` would fail to open whole under those in `new`."""
    (before, was_required), (after, required) = places(old, name), places(new, name)
    for path, kinds in before.items():
        if path not in after:
            yield f"{path} is gone: keep the field, or give its new name metadata=stored_as(its old one)"
        elif after[path] and kinds - after[path] - ({"integer"} if "number" in after[path] else set()):
            yield f"{path} held {sorted(kinds)} and now holds {sorted(after[path])}: add a new field instead"
    for path in sorted(required - was_required):
        if path.rpartition(".")[0] in before:
            yield f"{path} is not in every earlier file: give it a default"


def write_all(folder):
    folder.mkdir(exist_ok=True)
    for kind in KINDS:
        (folder / f"{kind.kind}.json").write_text(text_of(schema_of(kind)) + "\n")


if __name__ == "__main__":
    write_all(Path(sys.argv[1]) if sys.argv[1:] else CURRENT)
