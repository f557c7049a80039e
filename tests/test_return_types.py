"""No public function or method returns `Any`, which would turn off a user's type checks."""

import inspect
import re
import typing
from functools import cached_property

import isw


def public_functions():
    for module in (isw, isw.plots):
        for name in module.__all__:
            thing = getattr(module, name)
            members = inspect.getmembers_static(thing) if inspect.isclass(thing) else [("", thing)]
            for part, member in members:
                function = member.func if isinstance(member, cached_property) else member
                function = getattr(function, "fget", getattr(function, "__func__", function))
                is_public = part == "__call__" or not part.startswith("_")
                if is_public and inspect.isfunction(function) and function.__module__.startswith("isw."):
                    yield f"{name}.{part}", function


def is_vague(function):
    """An array's element type and a dictionary's values may be `Any`."""
    for each in typing.get_overloads(function) or [function]:
        hint = str(inspect.get_annotations(each).get("return", "Any")).replace("typing.", "")
        if re.search(
            r"\bAny\b", re.sub(r"(dtype\[|NDArray\[|dict\[str, )Any|tuple\[Any, \.\.\.\]", "", hint)
        ):
            return True
    return False


def test_no_public_function_returns_any():
    functions = dict(public_functions())
    assert {"detect.", "Detection.isw_map", "Fit.load"} <= functions.keys()
    assert [name for name, function in functions.items() if is_vague(function)] == []


def test_a_vague_function_is_noticed():
    def listed() -> list[typing.Any]: ...

    assert is_vague(listed) and is_vague(lambda: 0)
