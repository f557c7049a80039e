import re
import shlex
from fnmatch import filter as matching

import click
import pytest
from click.testing import CliRunner

from isw.cli.help import SUMMARIES, GroupedHelp
from isw.cli.main import isw
from isw.cli.map_options import map_option


def help_of(*words, command=isw):
    run = CliRunner().invoke(command, words)
    assert run.exit_code == 0, run.output
    return run.output


def rows(text):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE)


@pytest.mark.parametrize("name", isw.commands)
def test_the_short_help_is_short_and_the_long_one_whole(name):
    options = [each for each in isw.commands[name].params if isinstance(each, click.Option)]
    short, whole = help_of(name, "--help"), help_of(name, "--help-all")
    assert len(rows(short)) <= 14 and short.count("\n") <= 50
    assert [each.opts[0] for each in options if each.required and each.opts[0] not in short] == []
    assert {each.opts[0] for each in options} - set(re.findall(r"--[\w-]+", whole)) == {"--help-all"}
    assert whole.count("Gaussian beam of") <= 1


@pytest.mark.parametrize("name", SUMMARIES)
def test_a_summary_names_real_options_and_its_example_parses(name):
    command, (usual, example) = isw.commands[name], SUMMARIES[name]
    names = [each.opts[0].lstrip("-") for each in command.params]
    assert [pattern for pattern in usual.split() if not matching(names, pattern)] == []
    program, called, *words = shlex.split(example)
    assert (program, called) == ("isw", name) and example.splitlines()[0] in help_of(name, "--help")
    assert not command.make_context(name, words).args


def test_a_new_command_needs_no_entry():
    @click.command()
    @map_option("dust", "A dust map.", mask=False)
    @click.option("--novel", help="Something new.")
    @click.option("--seed", help="A seed.")
    def command(**_):
        """Do something new."""

    grouped = GroupedHelp.of(command, "new")
    short = help_of("--help", command=grouped)
    assert rows(short) == ["--dust", "--novel", "--seed"]
    assert "Running:\n  --seed" in short
    assert "--dust-ordering" in help_of("--help-all", command=grouped)
