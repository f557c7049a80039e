import click
import numpy as np
import pytest
from numpy.testing import assert_allclose

import isw
from isw.cli.run_file import read_run_file
from isw.cli.theory_options import theory_options

TABLE = "z near far b_near b_far\n0.1 2 0 1.1 1.5\n0.5 1 1 1.2 2\n0.9 0 2 1.3 2.5\n"


@click.command()
@theory_options
def command(theory):
    return theory


def test_columns_are_chosen_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.txt").write_text(TABLE)
    tt = isw.cmb_spectrum(lmax=50)
    np.savetxt("cl.txt", np.c_[np.arange(51), tt, 1.1 * tt], header="l best high")
    typed = "--nz table.txt --nz-column far --bias table.txt --bias-column 4"
    theory = command(
        f"{typed} --cmb-spectrum cl.txt --cmb-spectrum-column high".split(), standalone_mode=False
    )
    assert_allclose([theory.nz.values, theory.bias.values], [[0, 1, 2], [1.5, 2, 2.5]])
    assert_allclose(theory.tt(), 1.1 * tt)
    assert theory.paths == ("table.txt", "table.txt", "cl.txt")
    with pytest.raises(click.UsageError, match="--bias-column needs a table"):
        command(["--bias", "2", "--bias-column", "b"], standalone_mode=False)


def test_each_tracer_of_a_run_file_has_its_column(tmp_path):
    (tmp_path / "table.txt").write_text(TABLE)
    tracers = (f'[[tracer]]\nnz = "table.txt"\nnz-column = {column}\n' for column in ('"near"', 2))
    (tmp_path / "run.toml").write_text("".join(tracers))
    run = read_run_file(click.Context(command), None, str(tmp_path / "run.toml"))
    assert_allclose([tracer.theory.nz.values for tracer in run.tracers], [[2, 1, 0], [0, 1, 2]])
