import json
from dataclasses import dataclass, field

import numpy as np
import pytest

import isw
from isw._base.results import UNSAVED, Result, stored_as
from isw._base.types import Array


@dataclass(frozen=True)
class Part:
    value: float


@dataclass(frozen=True)
class Whole(Result):
    kind = "whole"
    parts: dict[int, Part]
    maybe: Part | None
    names: tuple[str, ...]
    samples: Array
    large: Array | None = field(default=None, metadata=UNSAVED)


WHOLE = Whole({2: Part(np.float32(0.5))}, Part(0.1), ("µK",), np.eye(2) / 3, np.ones(9))


def test_a_result_survives_json(tmp_path):
    WHOLE.save(tmp_path / "whole.json")
    loaded = Whole.load(tmp_path / "whole.json")
    assert (loaded.parts, loaded.maybe, loaded.names, loaded.large) == (
        WHOLE.parts,
        WHOLE.maybe,
        ("µK",),
        None,
    )
    np.testing.assert_array_equal(loaded.samples, WHOLE.samples, strict=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(WHOLE.to_dict())[:-9], "not a whole isw result"),
        ("[]", "not a whole isw result"),
        ('{"format": "isw.whole", "format_version": 1}', "not a whole isw result"),
        (json.dumps(WHOLE.to_dict() | {"format": "isw.other"}), "holds isw.other"),
        (json.dumps(WHOLE.to_dict() | {"format_version": 99}), "version 99"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "file.json").write_text(text)
    with pytest.raises(isw.InputError, match=message):
        Whole.load(tmp_path / "file.json")


@dataclass(frozen=True, eq=False)
class Later(Result):
    kind = "whole"
    draws: Array = field(metadata=stored_as("samples"))
    limits: tuple[str, float] = ("none", np.inf)


def test_a_renamed_field_and_numbers_that_are_not_finite_survive(tmp_path):
    WHOLE.save(tmp_path / "whole.json")
    np.testing.assert_array_equal(Later.load(tmp_path / "whole.json").draws, WHOLE.samples)
    odd = Later(np.array([[0.1, np.nan], [np.inf, -np.inf]]))
    odd.save(tmp_path / "whole.json")
    loaded = Later.load(tmp_path / "whole.json")
    np.testing.assert_array_equal(loaded.draws, odd.draws, strict=True)
    assert loaded.limits == ("none", np.inf) and loaded == odd
