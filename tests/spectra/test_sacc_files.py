import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import isw
from isw.spectra.results import TracerRecord
from isw.theory.curves import Curve, redshift_distribution

sacc = pytest.importorskip("sacc")
Z = np.linspace(0.1, 1, 10)


def small_file(covariance=None, *, unit="uK", beam=None, window=None, galaxies=("NZ", "g", Z, Z)):
    file = sacc.Sacc()
    file.add_tracer(*galaxies, quantity="galaxy_density")
    beam = np.ones(40) if beam is None else beam
    file.add_tracer("Map", "T", 0, np.arange(40), beam, map_unit=unit, quantity="cmb_temperature")
    file.add_ell_cl("cl_00", "T", "g", [5.0, 10.5], [1.0, 2.0], window=window)
    if covariance is not False:
        file.add_covariance(np.eye(2) if covariance is None else np.array(covariance, float))
    return file


@pytest.fixture
def read(tmp_path):
    def through_disk(file):
        file.save_fits(str(tmp_path / "file.fits"), overwrite=True)
        return isw.read_bandpowers(tmp_path / "file.fits")

    return through_disk


@pytest.mark.parametrize(
    ("name", "tracers", "bands"),
    [("planck_pr4_isw_lensing", 2, 98), ("quaia_planck_lensing", 3, 255), ("stolzner2018", 16, 130)],
)
def test_published_files_read_as_sacc_reads_them(data, capsys, name, tracers, bands):
    path = data.parent / "survey-data" / "bandpowers" / f"{name}.fits"
    result = isw.read_bandpowers(path)
    assert capsys.readouterr().out == ""
    assert (len(result.tracers), len(result.values)) == (tracers, bands)
    file = sacc.Sacc.load_fits(str(path))
    assert_allclose(result.values, file.mean)
    assert_allclose(result.errors**2, np.diag(file.covariance.dense))
    for pair in file.get_tracer_combinations():
        rows = file.indices(tracers=pair)
        window = file.get_bandpower_windows(rows)
        assert {result.names[tracer] for tracer in result.pairs[rows].ravel()} == set(pair)
        assert_allclose(result.windows[rows][:, window.values], window.weight.T)


def test_everything_survives_sacc_and_json(tmp_path):
    rng = np.random.default_rng(1)
    nz, bias = redshift_distribution((Z, Z)), Curve(Z, 1 + Z)
    tracers = (
        TracerRecord("T", "temperature"),
        TracerRecord("deep 日本 %20 'x'", "galaxies", nz, bias, bias, bias_fitted=True, noise=1e-6),
        TracerRecord("κ", "lensing"),
    )
    pairs, root = np.array([[0, 1], [0, 1], [1, 1], [1, 2]]), rng.normal(size=(4, 9))
    ell, values, noise, shape = rng.random((4, 4))
    excess = np.array([False, False, True, False])
    result = isw.Bandpowers(
        tracers, pairs, ell, values, root @ root.T, rng.random((4, 30)), noise, shape, excess, ("ℓ < 3",)
    )
    result.save_sacc(tmp_path / "out.sacc")
    result.save(tmp_path / "out.json")
    assert isw.load_result(tmp_path / "out.json") == result
    assert isw.read_bandpowers(tmp_path / "out.sacc") == result
    assert_allclose(sacc.Sacc.load_fits(str(tmp_path / "out.sacc")).mean, values)
    assert list(result.select(~excess).spectra) == [("T", tracers[1].name), (tracers[1].name, "κ")]


def test_data_without_a_theory_are_left_out_and_named(read):
    file = small_file(False)
    file.add_tracer("NZ", "shear", Z, Z, quantity="galaxy_shear")
    file.add_tracer("Misc", "kappa")
    file.add_ell_cl("cl_0e", "g", "shear", [5.0], [3.0])
    file.add_ell_cl("cl_00", "T", "T", [5.0], [4.0])
    file.add_ell_cl("cmbGalaxy_convergenceDensity_cl", "g", "kappa", [5.0], [5.0])
    file.add_theta_xi("galaxy_density_xi", "g", "g", [5.0], [6.0])
    file.add_covariance(np.diag([1.0, 4, 0, 16, 25, 36]))
    result = read(file)
    assert_allclose(result.values, [1, 2, 5])
    assert_allclose(result.errors, [1, 2, 5])
    assert [tracer.kind for tracer in result.tracers] == ["galaxies", "temperature", "lensing"]
    assert all(word in result.assumptions[0] for word in ("cl_0e", "T × T", "galaxy_density_xi"))


def test_units_and_beams_are_believed(read):
    result = read(small_file(unit="K_CMB", beam=np.linspace(1, 0.61, 40)))
    assert_allclose([result.values, result.errors], [[1e6, 2e6], [1e6, 1e6]])
    assert_allclose(result.binned(np.ones((2, 2, 40))), [0.95, 0.895])
    with pytest.raises(isw.InputError, match="inside the bands' windows"):
        result.binned(np.ones((2, 2, 5)))


@pytest.mark.parametrize(
    ("window", "means"),
    [
        (None, [5, 10.5]),
        ([sacc.TopHatWindow(3, 7), sacc.TopHatWindow(8, 13)], [5, 10.5]),
        ([sacc.LogTopHatWindow(2, 3), sacc.LogTopHatWindow(4, 4)], [2.4, 4]),
        ([sacc.Window([4.0, 6], [3.0, 3]), sacc.Window([10.0, 10.5, 11], [1.0, 2, 1])], [5, 10.5]),
    ],
)
def test_every_kind_of_window(read, window, means):
    result = read(small_file(window=window))
    assert_allclose(result.binned(np.ones((2, 2, 1)) * np.arange(40)), means)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": False}, "has no covariance"),
        ({"covariance": [[1, 1], [1, 1]]}, "singular"),
        ({"covariance": [[1, 2], [2, 1]]}, "singular"),
        ({"covariance": [[1, 0], [0, 0]]}, "singular"),
        ({"covariance": [[1, 0.5], [0, 1]]}, "not symmetric"),
        ({"galaxies": ("Misc", "g")}, r"'g' of .* has no n\(z\)"),
        ({"galaxies": ("NZ", "g", Z, 0 * Z)}, r"'g' of .* has no usable n\(z\)"),
        ({"unit": "MJy/sr"}, "MJy/sr"),
        ({"window": [sacc.TopHatWindow(3, 1e12)] * 2}, "outside l"),
    ],
)
def test_unusable_files_get_one_error(read, options, message):
    with pytest.raises(isw.InputError, match=message):
        read(small_file(**options))


def test_other_files_and_a_missing_library(tmp_path, monkeypatch):
    isw.write_map(tmp_path / "map.fits", isw.SkyMap(np.ones(12)))
    (tmp_path / "text.sacc").write_text("ell cl\n")
    for name in "map.fits", "text.sacc":
        with pytest.raises(isw.InputError, match="cannot be read as a SACC file"):
            isw.read_bandpowers(tmp_path / name)
    monkeypatch.setitem(sys.modules, "sacc", None)
    with pytest.raises(isw.InputError, match=r"isw\[sacc\]"):
        isw.read_bandpowers(tmp_path / "map.fits")
