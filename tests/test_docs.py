"""The manual's examples run. A block fenced as python title="needs files" is only compiled."""

import re
import subprocess
import sys
from pathlib import Path

import healpy as hp
import numpy as np
import pytest
from astropy.table import Table

import isw
from isw.cli.main import COMMANDS
from isw.cli.main import isw as program

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python(.*?)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
FOR_DEVELOPERS = {"development", "performance"}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GUIDES = [page for page in PAGES if page.parent.name != "validation" and page.stem not in FOR_DEVELOPERS]
WITH_EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))]


def script_of(text):
    """The blocks to run, at the page's own line numbers."""
    lines = [""] * (text.count("\n") + 1)
    for block in BLOCK.finditer(text):
        indent, title, body = block.groups()
        code = [line.removeprefix(indent) for line in body.splitlines()]
        compile("\n".join(code), "example", "exec")
        if title.strip() != 'title="needs files"':
            start = text.count("\n", 0, block.start(3))
            lines[start : start + len(code)] = code
    return "\n".join(lines)


def run_examples(text, folder):
    command = [sys.executable, "-"]
    return subprocess.run(command, input=script_of(text), cwd=folder, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    run = run_examples(page.read_text("utf-8"), tmp_path)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_the_names_and_options_that_a_guide_mentions_exist(page):
    text = page.read_text("utf-8")
    names = set(re.findall(r"`isw\.(?:plots\.)?(\w+)", text))
    assert names - {*isw.__all__, *isw.plots.__all__, "healpy", "inference"} == set()
    options = {
        spelling
        for command in program.commands.values()
        for option in command.params
        for spelling in (*option.opts, *option.secondary_opts)
    }
    mentioned = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*[a-z](?![\w=-])", text))
    assert mentioned - options - {"--help", "--help-all", "--profile"} == set()


def test_a_broken_example_is_caught_at_its_line(tmp_path):
    page = '```python\na = 0\n```\n```python title="needs files"\nopen("map")\n```\n```python\n1 / a\n```\n'
    error = run_examples(page, tmp_path).stderr
    assert "line 8" in error
    assert "ZeroDivisionError" in error


def test_the_reference_lists_every_public_name_and_command():
    listed = set(re.findall(r"`([^`]+)`", (ROOT / "docs/reference.md").read_text("utf-8")))
    assert {*isw.__all__, *(f"isw {name}" for name in COMMANDS)} - listed == set()


def write_public_files(folder):
    """Small simulated files with the names and layouts that docs/data.md gives. Returns the quasars' bias."""
    nside, bias, generator = 64, 2, np.random.default_rng(1)
    survey = isw.Survey(([0.5, 1.5, 3], [0, 1, 0]), bias=bias, density=0.01)
    sky = isw.simulate(survey, nside, lensing_noise=1e-7, rng=1)
    planck = {"nest": True, "coord": "G", "dtype": np.float32}
    cmb, mask = hp.reorder([1e-6 * sky.cmb, sky.cmb_mask], r2n=True)
    hp.write_map(folder / "COM_CMB_IQU-smica_2048_R3.00_full.fits", cmb, column_units="K_CMB", **planck)
    hp.write_map(folder / "COM_Mask_CMB-common-Mask-Int_2048_R3.00.fits", mask, **planck)

    lensing = folder / "COM_Lensing_4096_R3.00"
    (lensing / "MV").mkdir(parents=True)
    hp.write_alm(str(lensing / "MV/dat_klm.fits"), hp.map2alm(sky.convergence * sky.cmb_mask))
    hp.write_map(lensing / "mask.fits.gz", sky.cmb_mask, dtype=np.float32)

    pixels = np.repeat(np.arange(12 * nside**2), sky.galaxies.astype(int))
    within = 4096 * hp.ring2nest(nside, pixels) + generator.integers(4096, size=pixels.size)
    points = hp.pix2ang(64 * nside, within, nest=True, lonlat=True)
    ra, dec = hp.Rotator(coord="GC")(*points, lonlat=True)
    centres = hp.pix2ang(nside, np.arange(12 * nside**2))
    selection = np.clip(2 * abs(np.cos(hp.Rotator(coord="CG")(*centres)[0])) - 0.4, 0, 1)
    seen = generator.random(ra.size) < selection[hp.ang2pix(nside, ra, dec, lonlat=True)]
    redshifts = generator.triangular(0.5, 1.5, 3, ra.size)
    quasars = {"ra": ra % 360, "dec": dec, "l": points[0], "b": points[1], "redshift_quaia": redshifts}
    Table(quasars)[seen].write(folder / "quaia_G20.5.fits")
    hp.write_map(folder / "selection_function_NSIDE64_G20.5.fits", selection, dtype=np.float64)
    return bias


def test_the_run_file_for_public_data_works(tmp_path, run_isw):
    page = (ROOT / "docs/data.md").read_text("utf-8")
    (tmp_path / "run.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    bias = write_public_files(tmp_path)
    for line in re.findall(r"^isw (.*)", page, re.MULTILINE):
        run = run_isw(*line.split(), "--json", f"{line.split()[0]}.json", "--seed", 1)
        assert run.returncode == 0, run.stderr
    detection, fit = (isw.load_result(tmp_path / f"{name}.json") for name in ("detect", "fit"))
    assert detection.doubts == ()
    assert abs(detection.exact.value - 1) < 3 * detection.exact.total_error < 1.2
    assert abs(fit.mean["bias_quaia"] - bias) < 3 * fit.error["bias_quaia"] < 1
