"""The formats in ``schemas/`` are those that results have, and they still hold all that releases stored."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from isw.report.loading import KINDS
from tests.stored.schemas import CURRENT, breaks, schema_of

STORED = Path(__file__).parent
RELEASED = sorted(STORED.glob("v*/schemas/*.json"))


def validator(name):
    schemas = {path.name: json.loads(path.read_text()) for path in CURRENT.glob("*.json")}
    registry = Registry().with_resources(
        (file, Resource.from_contents(each)) for file, each in schemas.items()
    )
    return Draft202012Validator(schemas[f"{name}.json"], registry=registry)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.kind)
def test_a_result_has_the_format_that_is_written_down(kind):
    path = CURRENT / f"{kind.kind}.json"
    same = path.exists() and json.loads(path.read_text()) == schema_of(kind)
    assert same, f"{kind.__name__} has changed: run `python -m tests.stored.schemas`, and commit schemas/"


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_no_field_that_a_release_stored_is_lost(released):
    assert list(breaks(released.parent, CURRENT, released.stem)) == []


def test_a_rename_a_new_type_and_a_field_with_no_default_would_be_caught(tmp_path):
    schema = json.loads((CURRENT / "bootstrap.json").read_text())
    schema["properties"]["p_value"] = schema["properties"].pop("pvalue")
    schema["properties"]["z"] = {"type": "string"}
    schema["required"].append("p_value")
    (tmp_path / "bootstrap.json").write_text(json.dumps(schema))
    found = [line.split()[0] for line in breaks(CURRENT, tmp_path, "bootstrap")]
    assert found == ["bootstrap.pvalue", "bootstrap.z", "bootstrap.p_value"]


@pytest.mark.parametrize("path", sorted(STORED.glob("v*/*.json")), ids=lambda path: path.stem)
def test_a_stored_file_is_valid_under_today_s_schema(path):
    stored = json.loads(path.read_bytes())
    checker = validator(stored["format"].removeprefix("isw."))
    checker.validate(stored)
    del stored[checker.schema["required"][-1]]
    assert not checker.is_valid(stored)
