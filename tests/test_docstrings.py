"""Every public function documents its parameters and its result, and has an example that runs."""

import doctest
import inspect
import re

import pytest

import isw

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (isw, isw.plots)
    for name in module.__all__
    if callable(getattr(module, name))
}
FUNCTIONS = {name: thing for name, thing in PUBLIC.items() if not inspect.isclass(thing)}
WITH_EXAMPLES = {name: thing for name, thing in PUBLIC.items() if ">>>" in (thing.__doc__ or "")}


def omissions(function):
    """The sections and parameters that a docstring lacks."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(function) or "", flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    headings = re.findall(r"^\S[^:\n]*", sections.get("Parameters", ""), flags=re.MULTILINE)
    described = re.findall(r"\w+", " ".join(headings))
    missing = [title for title in ("Parameters", "Returns", "Examples") if title not in sections]
    return missing + [name for name in inspect.signature(function).parameters if name not in described]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_fully_described(name):
    assert omissions(FUNCTIONS[name]) == []


def test_an_omission_is_noticed():
    def function(sky, mask):
        """Nothing.

        Parameters
        ----------
        sky : map
            It has a mask.
        """

    assert omissions(function) == ["Returns", "Examples", "mask"]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(PUBLIC[name]) + "\n"
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    assert not any(step.options.get(doctest.SKIP) for step in example.examples)
    assert any(name.rpartition(".")[2] in step.source for step in example.examples)
    assert doctest.DocTestRunner().run(example).failed == 0
