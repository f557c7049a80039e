"""`isw detect` and `isw demo`, as users run them."""

import json

import click
import healpy as hp
import numpy as np
import pytest

import isw
from isw.cli import detect
from isw.cli.run_file import read_run_file
from tests.detection.skies import EUCLID_NZ, draw, on_pixels, small_sky

MAPS = [
    "--cmb",
    "cmb.fits",
    "--cmb-mask",
    "mask.fits",
    "--galaxies",
    "galaxies.fits",
    "--galaxies-mask",
    "mask.fits",
]
THEORY = ["--nz", "nz.txt", "--cosmology", "wmap7", "--simulations", "40", "--seed", "5"]


@pytest.fixture
def sky(tmp_path):
    cmb, galaxies, _, mask = sky = small_sky()
    for name, values in {"cmb": cmb, "galaxies": galaxies, "mask": mask}.items():
        hp.write_map(tmp_path / f"{name}.fits", values, dtype=np.float64)
    np.savetxt(tmp_path / "nz.txt", np.transpose(EUCLID_NZ))
    return sky


def test_the_command_writes_what_the_function_returns(run_isw, sky, tmp_path):
    cmb, galaxies, _, mask = sky
    done = run_isw(
        "detect", *MAPS, *THEORY, "--json", "r.json", "--isw-map", "i.fits", "--wiener-map", "w.fits"
    )
    assert done.returncode == 0, done.stderr
    options = {"nz": EUCLID_NZ, "cosmology": "wmap7", "galaxies_mask": mask, "rng": 5}
    expected = isw.detect(cmb, galaxies, cmb_mask=mask, simulations=40, **options)
    saved = json.loads((tmp_path / "r.json").read_text())
    for test in ("correlation", "amplitude", "model", "exact"):
        for name in ("value", "error", "pvalue", "z"):
            assert saved[test][name] == pytest.approx(getattr(getattr(expected, test), name))
    assert (saved["seed"], saved["version"], saved["settings"]["lmax"]) == (5, isw.__version__, 16)
    assert f"exact z = {expected.exact.z:.2f}" in done.stdout
    assert f"{expected.bias:.3f}" in done.stdout
    np.testing.assert_allclose(hp.read_map(tmp_path / "i.fits"), expected.isw_map, atol=1e-5)
    field = isw.reconstruct_isw(galaxies, **options)
    np.testing.assert_allclose(
        hp.read_map(tmp_path / "w.fits", field=None), [field.map, field.error_map], atol=1e-5
    )


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--lmax", "99"], "lmax=99 is above what nside 8 resolves"),
        (["--template", "absent.fits"], "no such file"),
        (["--template", "cut.fits"], "cut.fits"),
        (["--isw-map", "cmb.fits"], "also an input"),
        (["--isw-map", "nowhere/isw.fits"], "cannot write"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(run_isw, sky, tmp_path, extra, message):
    (tmp_path / "cut.fits").write_bytes((tmp_path / "cmb.fits").read_bytes()[:8000])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = run_isw("detect", *MAPS, *THEORY, "--json", "r.json", *extra)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_grid_of_maps_and_ranges_with_the_users_own_null(run_isw, sky, tmp_path):
    for index, values in enumerate(on_pixels(draw(sky[2].tt, np.random.default_rng(1), 12), 8)):
        np.save(tmp_path / f"null{index}.npy", values)
    more = [
        "--cmb",
        "null0.npy",
        "--range",
        2,
        16,
        "--range",
        3,
        12,
        "--null-maps",
        "null*.npy",
        "--json",
        "g.json",
    ]
    done = run_isw("detect", *MAPS, *THEORY, *more)
    assert done.returncode == 0, done.stderr
    grid = isw.DetectionGrid.load(tmp_path / "g.json")
    assert grid.maps == ("cmb.fits", "null0.npy")
    assert "3 to 12" in done.stdout
    for _, null in grid.detections:
        assert null.exact.null.size == 12
        assert null.exact.value == pytest.approx(null.exact.null[0])


RUN_FILE = """
cmb = "../cmb.fits"
cmb_mask = "../mask.fits"
cosmology = "wmap7"
simulations = 20
null-tests = true

[[tracer]]
name = "deep"
galaxies = "../galaxies.fits"
galaxies-mask = "../mask.fits"
nz = "../nz.txt"
bias = 1

[[tracer]]
name = "again"
galaxies = "../galaxies.fits"
nz = "../nz.txt"
"""


def test_a_run_file_describes_several_tracers(run_isw, sky, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/run.toml").write_text(RUN_FILE.replace("\n", "\r\n"), encoding="utf-8-sig")
    done = run_isw("detect", "--config", "runs/run.toml", "--lmax", 14, "--json", "r.json")
    assert done.returncode == 0, done.stderr
    result = isw.Detection.load(tmp_path / "r.json")
    assert [tracer.name for tracer in result.tracers] == ["deep", "again"]
    assert [tracer.sky_fraction for tracer in result.tracers] == [sky[3].mean(), 1]
    assert (result.settings["lmax"], result.settings["simulations"], len(result.null_tests)) == (14, 20, 4)
    assert "Each tracer alone" in done.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [("bais = 2", "tracer 2: bais is not an option"), ("limber = true", "is shared"), ("bias = ", "line 19")],
)
def test_mistakes_in_a_run_file_are_named(run_isw, tmp_path, line, message):
    (tmp_path / "run.toml").write_text(RUN_FILE + line + "\n")
    done = run_isw("detect", "--config", "run.toml")
    assert done.returncode == 1
    assert message in done.stderr


def test_a_quoted_number_in_a_run_file_is_not_a_path(tmp_path):
    (tmp_path / "run.toml").write_text('[[tracer]]\ngalaxies = "1"\nbias = "1.2"\n')
    (tracer,) = read_run_file(click.Context(detect.command), None, str(tmp_path / "run.toml")).tracers
    assert tracer.theory.bias == 1.2
    assert str(tmp_path / "1") in map(str, tracer.paths)


def test_a_report_prints_in_an_ascii_locale(run_isw, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = run_isw("demo", "--nside", 8, "--simulations", 10)
    assert done.returncode == 0, done.stderr
    assert "Exact cut-sky amplitude" in done.stdout


def test_the_demo_finds_what_it_simulated(run_isw, tmp_path):
    done = run_isw("demo", "--simulations", 100, "--json", "demo.json")
    assert "The ISW effect is detected" in done.stdout
    saved = json.loads((tmp_path / "demo.json").read_text())
    found, control = saved["detection"]["exact"], saved["control"]["exact"]
    assert abs(found["value"] - 1) < 3 * found["error"]
    assert abs(control["z"]) < 3
    assert saved["detection"]["bias"] == pytest.approx(1, abs=0.05)


def test_planck_against_2mpz(run_isw, data, tmp_path):
    files = {
        "--cmb": "cmb/planck_smica_128.fits",
        "--cmb-mask": "masks/planck_common_128.fits",
        "--galaxies": "galaxies/2mpz_64.fits",
        "--galaxies-mask": "masks/extinction_64.fits",
        "--nz": "galaxies/2mpz_nz.txt",
    }
    arguments = [word for option, name in files.items() for word in (option, data / name)]
    done = run_isw(
        "detect", *arguments, "--cmb-fwhm", 60, "--lmax", 100, "--simulations", 64, "--json", "r.json"
    )
    assert "inconclusive" in done.stdout
    result = isw.Detection.load(tmp_path / "r.json")
    assert result.exact.z == pytest.approx(0.72, abs=0.3)
    assert result.exact.error == pytest.approx(3.1, abs=0.2)
    assert result.bias == pytest.approx(1.1, abs=0.05)


@pytest.mark.parametrize("form", ["kelvin, nested", "partial", "mask at 512", "spreadsheet"])
def test_planck_saved_in_other_forms(data, tmp_path, form):
    given = {
        "cmb": data / "cmb/planck_smica_128.fits",
        "cmb_mask": data / "masks/planck_common_128.fits",
        "nz": data / "galaxies/2mpz_nz.txt",
    }

    def exact_z(cmb, **rest):
        galaxies = {
            "galaxies": data / "galaxies/2mpz_64.fits",
            "galaxies_mask": data / "masks/extinction_64.fits",
        }
        cmb = isw.read_map(cmb, fwhm_arcmin=60)
        return isw.detect(cmb, **galaxies, **rest, lmax=40, simulations=10, iterations=2, resamples=0).exact.z

    cmb, mask, file = hp.read_map(given["cmb"]), hp.read_map(given["cmb_mask"]), tmp_path / "other.fits"
    if form == "kelvin, nested":
        hp.write_map(file, hp.reorder(cmb * 1e-6, r2n=True), nest=True, dtype=np.float32)
        changed = {"cmb": file}
    elif form == "partial":
        hp.write_map(file, np.where(mask > 0.9, cmb, hp.UNSEEN), partial=True, dtype=np.float32)
        changed = {"cmb": file, "cmb_mask": None}
    elif form == "mask at 512":
        hp.write_map(file, hp.ud_grade(mask, 512), dtype=np.uint8)
        changed = {"cmb_mask": file}
    else:
        rows = [f"{z};{n}".replace(".", ",") for z, n in np.loadtxt(given["nz"])]
        (tmp_path / "nz.csv").write_text("\r\n".join(["2MPZ;", "Z;dN/dz", *rows]), encoding="utf-8-sig")
        changed = {"nz": tmp_path / "nz.csv"}
    assert exact_z(**given | changed) == pytest.approx(exact_z(**given), abs=0.02)
