import dataclasses
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import matplotlib
import numpy as np
import pytest
from click.testing import CliRunner

import isw
from isw.cli.main import isw as command
from isw.cli.outputs import reproducing_command

ANALYSES = {
    "campaign": ["--nz", "input"],
    "demo": [],
    "detect": ["--cmb", "input", "--galaxies", "input"],
    "forecast": ["--nz", "input"],
    "multipoles": ["--cmb", "input"],
}


def test_the_command_on_the_page_reproduces_the_run(run_isw, tmp_path):
    name, sky = "it's <a> $5 map$.npy", isw.simulate("euclid", 8, rng=0)
    np.save(tmp_path / name, sky.cmb)
    np.save(tmp_path / "g.npy", sky.galaxies)
    options = ["--cmb", name, "--cmb-unit", "uK", "--galaxies", "g.npy", "--range", 2, 8]
    run = run_isw("detect", *options, "--json", "r.json", "--report", "r.html")
    assert run.returncode == 0, run.stderr
    first, page = isw.load_result(tmp_path / "r.json"), (tmp_path / "r.html").read_text("utf-8")
    words = shlex.split(unescape(re.sub("</?span>", "", re.search("<pre>(.*)</pre>", page)[1])))
    assert words[0] == "isw" and name in words and words[-2:] == ["--seed", str(first.seed)]
    for output in tmp_path.glob("r.*"):
        output.unlink()
    run_isw(*words[1:])
    assert isw.load_result(tmp_path / "r.json") == first
    assert (tmp_path / "r.html").read_text("utf-8") == page


@pytest.mark.parametrize(("typed", "seed"), [("demo --seed 3", 3), ("demo --seed=3", 3), ("forecast", None)])
def test_a_seed_is_added_only_where_it_is_missing(typed, seed, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["/bin/isw", *typed.split()])
    assert reproducing_command(seed) == f"isw {typed}"


@pytest.mark.parametrize("option", ["--json", "--report"])
@pytest.mark.parametrize("name", ANALYSES)
def test_a_bad_output_is_refused_before_any_input_is_read(name, option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input").write_text("neither a map nor a table")

    def refusal(*outputs):
        run = CliRunner().invoke(command, [name, *ANALYSES[name], *outputs])
        assert isinstance(run.exception, isw.InputError) and not run.stdout
        return str(run.exception)

    assert "cannot write missing/out" in refusal(option, "missing/out")
    assert "two outputs" in refusal("--json", "same", "--report", "./same")
    assert "not a path" in refusal(option, "")
    assert ("also an input" if ANALYSES[name] else "holds text") in refusal(option, "./input")
    assert [file.name for file in tmp_path.iterdir()] == ["input"]


def test_tables_and_figures_go_where_the_run_file_says(tmp_path):
    sky, folder = isw.simulate("euclid", 8, rng=0), tmp_path / "paper"
    np.save(tmp_path / "t.npy", sky.cmb)
    np.save(tmp_path / "g.npy", sky.galaxies)
    (tmp_path / "run.toml").write_text(
        'cmb = "t.npy"\ngalaxies = "g.npy"\ntables = "paper"\nfigures = "paper"'
    )
    run = CliRunner().invoke(command, ["detect", "--config", f"{tmp_path}/run.toml", "--details"])
    assert run.exit_code == 0 and "Paper's σ" in run.stdout and f"Wrote {folder}" in run.stdout
    assert {"summary.ecsv", "summary.tex", "null_distributions.pdf"} <= {
        each.name for each in folder.iterdir()
    }
    assert "Paper's" in (folder / "summary.tex").read_text()


@pytest.mark.parametrize("option", ["--tables", "--figures"])
def test_a_bad_folder_is_refused_before_the_work(option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input").write_text("neither a map nor a table")
    for words, message in [
        (["input"], "not a folder"),
        (["missing/out"], "cannot write"),
        ([""], "not a path"),
        (["same", "--json", "same"], "two outputs"),
    ]:
        assert message in str(
            CliRunner().invoke(command, ["forecast", "--nz", "input", option, *words]).exception
        )
    assert [file.name for file in tmp_path.iterdir()] == ["input"]


@pytest.mark.parametrize(
    ("broken", "page_is_new"), [("isw.report.page._image", False), ("isw.report.terminal.show", True)]
)
def test_a_failure_leaves_each_file_whole(broken, page_is_new, tmp_path, monkeypatch):
    result, saved, page = isw.forecast("2mass", lmax=10), tmp_path / "r.json", tmp_path / "r.html"
    page.write_text("old")
    monkeypatch.setattr(broken, lambda *_, **__: 1 / 0)
    run = CliRunner().invoke(command, f"forecast --survey 2mass --lmax 10 --json {saved} --report {page}")
    assert isinstance(run.exception, ZeroDivisionError)
    assert isw.load_result(saved).signal_to_noise == result.signal_to_noise
    assert page.read_text("utf-8").endswith("</html>\n" if page_is_new else "old")
    assert set(tmp_path.iterdir()) == {saved, page}


@pytest.mark.parametrize(
    ("arguments", "heavy"), [(["--help"], "numpy"), (["forecast", "--survey", "2mass"], "matplotlib")]
)
def test_nothing_heavy_is_imported_before_it_is_needed(arguments, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "isw", *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in imported
    assert heavy not in imported


def test_closed_pipes_cost_no_output(tmp_path):
    sky = isw.simulate("euclid", 8, rng=0)
    np.save(tmp_path / "t.npy", sky.cmb)
    np.save(tmp_path / "g.npy", sky.galaxies)
    (tmp_path / "nz.txt").write_text("0 0\n0.7 1\n2 0\n")
    program = "import isw.cli.console as c, isw.cli.main as m; c.QUIET_SECONDS = -1; m.main()"
    line = (
        "detect --cmb t.npy --galaxies g.npy --nz nz.txt --json r.json --isw-map i.fits --wiener-map w.fits"
    )
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([sys.executable, "-c", program, *line.split()], cwd=tmp_path, stdout=writer, stderr=writer)
    os.close(writer)
    assert isw.load_result(tmp_path / "r.json").exact.error > 0
    assert isw.read_map(tmp_path / "i.fits").nside == isw.read_map(tmp_path / "w.fits").nside == 8


def test_a_campaign_s_folder_takes_other_outputs_but_keeps_its_own(tmp_path):
    line = (
        f"campaign --survey euclid --nside 4 --skies 2 --simulations 10 --workers 1 --output {tmp_path}/run"
    )
    for own in ("skies.jsonl", "table.ecsv"):
        assert "two outputs" in str(
            CliRunner().invoke(command, f"{line} --json {tmp_path}/run/{own}").exception
        )
    assert CliRunner().invoke(command, f"{line}2 --json {tmp_path}/run2/r.json").exit_code == 0
    assert isw.load_result(tmp_path / "run2/r.json") == isw.read_campaign(tmp_path / "run2")


def test_control_characters_are_shown_as_escapes(capsys):
    name = "a\x1b[31m\x9b\r\u202eb"
    isw.show(isw.forecast(dataclasses.replace(isw.survey_preset("2mass"), name=name), lmax=10))
    with pytest.raises(isw.InputError) as refusal:
        isw.read_map(name)
    for text in (capsys.readouterr().out, str(refusal.value)):
        assert r"a\x1b[31m\x9b\r\u202eb" in text and "\x1b" not in text


def test_pages_from_several_threads_leave_matplotlib_s_settings(tmp_path):
    result = isw.forecast("2mass", lmax=10)
    with matplotlib.rc_context({"font.size": 17}), ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda number: isw.write_report(result, tmp_path / f"{number}.html"), range(3)))
        assert matplotlib.rcParams["font.size"] == 17


def test_a_bad_vector_path_is_one_line(run_isw, monkeypatch):
    monkeypatch.setenv("ISW_VECTOR_PATH", "avx")
    assert run_isw("info").stderr.startswith("Error: ISW_VECTOR_PATH=avx cannot run here")


@pytest.mark.parametrize(("title", "shown"), [(r"$\kappa$", r"$\kappa$"), (r"$\bad$", r"\$\bad\$")])
def test_a_title_is_mathematics_only_where_it_can_be_drawn(title, shown):
    assert isw.plots.sky_map(np.arange(12.0), title=title).axes[0].get_title() == shown
