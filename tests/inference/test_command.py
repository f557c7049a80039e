import pytest
from click.testing import CliRunner

import isw
from isw.cli.main import isw as cli
from tests.inference.ideal import euclid

pytest.importorskip("sacc")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    euclid().save_sacc("bands.fits")
    return lambda line: CliRunner().invoke(cli, line.split())


def test_a_sacc_file_gives_json_chains_and_a_page(run, tmp_path):
    outputs = "--json fit.json --getdist chain --report fit.html"
    done = run(f"fit bands.fits -p A=0:3,bias_g0=1.2+-0.01 -p w0=-0.9 --lmax 50 --seed 1 {outputs}")
    assert done.exit_code == 0, done.output
    bands = isw.read_bandpowers("bands.fits")
    priors = {"A": (0, 3), "bias_g0": isw.Prior(mean=1.2, error=0.01), "w0": -0.9}
    assert isw.load_result("fit.json") == isw.fit(bands.select(bands.ell <= 50), priors, rng=1)
    assert "Δχ²" in done.output and "Fixed: w0 = -0.9" in done.output
    assert (tmp_path / "fit.html").read_text("utf-8").count("<img") == 3
    assert (tmp_path / "chain.paramnames").read_text().startswith("A A\nbias_g0 b_")


def test_the_maps_of_a_run_file_give_the_fit_of_their_sacc_file(run, tmp_path):
    survey = isw.survey_preset("euclid")
    sky = isw.simulate(survey, 16, rng=1)
    isw.write_map("cmb.fits", isw.SkyMap(sky.cmb, unit="uK", frame="galactic"))
    isw.write_map("counts.fits", isw.SkyMap(sky.galaxies, frame="galactic"))
    (tmp_path / "nz.txt").write_text("".join(f"{z} {n}\n" for z, n in zip(*survey.nz, strict=True)))
    (tmp_path / "run.toml").write_text(
        'cmb = "cmb.fits"\ncosmology = "wmap7"\nsimulations = 0\njson = "detection.json"\nsacc = "own.fits"\n'
        '[[tracer]]\ngalaxies = "counts.fits"\nnz = "nz.txt"\nname = "deep"\n'
    )
    for line in (
        "detect --config run.toml",
        "fit own.fits --cosmology wmap7 --seed 1 --json file.json",
        "fit run.toml --seed 1 --json maps.json",
        "fit --config run.toml",
        "fit --cmb cmb.fits --galaxies counts.fits --nz nz.txt --cosmology wmap7 --seed 1 --json typed.json",
    ):
        done = run(line)
        assert done.exit_code == 0, done.output
    file, maps, typed, detection = (
        isw.load_result(f"{name}.json") for name in ("file", "maps", "typed", "detection")
    )
    assert maps.mean == pytest.approx(file.mean, rel=1e-3)
    assert typed.mean["A"] == pytest.approx(maps.mean["A"])
    assert maps.mean["A"] == pytest.approx(detection.exact.value, abs=0.5 * maps.error["A"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit", "either a SACC file, or maps"),
        ("fit bands.fits --cmb bands.fits", "either a SACC file, or maps"),
        ("fit bands.fits --bias 2", "--bias is for maps"),
        ("fit bands.fits -p w0=wide", "is not w0, w0=-2:-0.5"),
        ("fit bands.fits -p A -p A", "given twice"),
        ("fit bands.fits -p H0", "'H0' is unknown"),
        ("fit bands.fits --lmin 500", "no band is left"),
        ("fit bands.fits --json bands.fits", "also an input"),
    ],
)
def test_bad_input_is_named(run, line, message):
    done = run(line)
    assert done.exit_code and message in f"{done.output}{done.exception}"
