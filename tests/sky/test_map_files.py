import gzip

import healpy as hp
import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st

import isw
from isw import InputError
from isw._base.units import unit_name

NPIX = 12 * 4**2
VALUES = np.arange(NPIX) % 97.0


def write_table(path, columns, **keywords):
    table = fits.BinTableHDU.from_columns(columns)
    table.header.update(keywords)
    table.writeto(path, overwrite=True)
    return path


@given(
    nside=st.sampled_from([8, 32]),
    dtype=st.sampled_from([np.uint8, np.int16, np.int32, np.int64, np.float32, np.float64]),
    nest=st.booleans(),
    partial=st.booleans(),
    suffix=st.sampled_from([".fits", ".fits.gz"]),
    field=st.sampled_from([0, 1, "1", "second", "FIRST"]),
    seed=st.integers(0, 99),
)
def test_files_written_by_healpy(tmp_path_factory, nside, dtype, nest, partial, suffix, field, seed):
    rng = np.random.default_rng(seed)
    maps = rng.integers(0, 200, (2, 12 * nside**2)).astype(dtype)
    expected, floats = maps.astype(float), maps.dtype.kind == "f"
    if floats:
        gaps = rng.permutation(maps.shape[1])[: maps.shape[1] // 2]
        maps[:, gaps], expected[:, gaps] = hp.UNSEEN, np.nan
    path = tmp_path_factory.mktemp("map") / f"map{suffix}"
    stored = [hp.reorder(row, r2n=True) for row in maps] if nest else maps
    options = {"nest": nest, "partial": partial and floats, "column_names": ["FIRST", "SECOND"]}
    hp.write_map(path, stored, coord="C", column_units="K_CMB", dtype=dtype, **options)

    skymap = isw.read_map(path, field=field)
    np.testing.assert_array_equal(skymap.values, expected[int(field not in (0, "FIRST"))])
    assert (skymap.nside, skymap.frame, skymap.unit) == (nside, "equatorial", "K")
    assert skymap.values.dtype.isnative
    assert dtype != np.float32 or skymap.values.dtype == np.float32


@given(
    dtype=st.sampled_from(["?", "u1", ">i2", "<i8", ">u4", "<f2", ">f4", "<f4", ">f8"]),
    layout=st.sampled_from(["single", "rows", "columns", "named"]),
    nest=st.booleans(),
)
def test_npy_files(tmp_path_factory, dtype, layout, nest):
    expected = VALUES.astype(dtype)
    stored = expected[hp.nest2ring(4, np.arange(NPIX))] if nest else expected
    pair = np.array([np.zeros_like(stored), stored], dtype)
    array, field = {
        "single": (stored, 0),
        "rows": (pair, 1),
        "columns": (pair.T, 1),
        "named": (np.rec.fromarrays(pair, names="a,b"), "B"),
    }[layout]
    path = tmp_path_factory.mktemp("map") / "map.npy"
    np.save(path, array)
    np.testing.assert_array_equal(isw.read_map(path, field=field, nest=nest).values, expected)


@pytest.mark.parametrize("suffix", [".fits", ".fits.gz"])
@pytest.mark.parametrize("nside", [3, 32])
def test_healpy_reads_what_is_written(tmp_path, suffix, nside):
    values = np.random.default_rng(0).standard_normal((2, 12 * nside**2), np.float32)
    values[:, 5] = np.nan
    path = tmp_path / f"out{suffix}"
    isw.write_map(path, isw.SkyMap(values, frame="ecliptic", unit="µK"))
    theirs, header = hp.read_map(path, field=None, h=True)
    np.testing.assert_array_equal(theirs, np.where(np.isnan(values), hp.UNSEEN, values))
    assert {"COORDSYS": "E", "ORDERING": "RING", "TUNIT1": "uK"}.items() <= dict(header).items()
    ours = isw.read_map(path, field=1)
    np.testing.assert_array_equal(ours.values, values[1])
    assert (ours.frame, ours.unit, ours.assumed) == ("ecliptic", "µK", ())
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


def test_unusual_fits_layouts(tmp_path):
    path = tmp_path / "map.fits"
    fits.writeto(path, VALUES, fits.Header({"BUNIT": "mK"}))
    image = isw.read_map(path)
    np.testing.assert_array_equal(image.values, VALUES)
    assert (image.unit, image.assumed) == ("mK", ("frame", "ordering"))

    columns = [
        fits.Column("FLAG", "L", array=VALUES > 40),
        fits.Column("UNSIGNED", "I", bzero=32768, array=(VALUES * 600).astype(np.uint16)),
        fits.Column("NULLS", "J", null=7, array=VALUES),
    ]
    write_table(path, columns, NSIDE="4", ORDERING="ring ")
    np.testing.assert_array_equal(isw.read_map(path).values, VALUES > 40)
    np.testing.assert_array_equal(isw.read_map(path, field=1).values, VALUES * 600)
    nulls = isw.read_map(path, field=2, missing=9).values
    np.testing.assert_array_equal(nulls, np.where(np.isin(VALUES, (7, 9)), np.nan, VALUES))


def test_arguments_override_the_header(tmp_path):
    column = fits.Column("T", "D", unit="K", array=VALUES)
    path = write_table(tmp_path / "map.fits", [column], ORDERING="NESTED", COORDSYS="?")
    skymap = isw.read_map(path, nest=False, frame="C", unit="mK", fwhm_arcmin=5)
    np.testing.assert_array_equal(skymap.values, VALUES)
    assert (skymap.frame, skymap.unit, skymap.fwhm_arcmin) == ("equatorial", "mK", 5)


@pytest.mark.parametrize(
    "marker", [hp.UNSEEN, np.float32(hp.UNSEEN), hp.UNSEEN * 1e6, hp.UNSEEN * 1e-6, -(2**31), np.inf, np.nan]
)
def test_missing_values_become_nan_in_a_copy(marker):
    values = VALUES.copy()
    values[3] = marker
    before = values.copy()
    assert np.flatnonzero(np.isnan(isw.SkyMap(values).values)).tolist() == [3]
    np.testing.assert_array_equal(values, before)


def test_masked_arrays_and_quantities():
    assert np.isnan(isw.SkyMap(np.ma.masked_less(VALUES, 1)).values).sum() == 2
    assert not np.isnan(VALUES).any()
    assert isw.SkyMap(VALUES * units.mK).unit == "mK"


@pytest.mark.parametrize(
    ("unit", "spellings"),
    [
        ("K", ["K", "K_CMB", "Kcmb", "kelvin", "K (thermodynamic)"]),
        ("mK", ["mK", "mK, thermodynamic", "mK,thermodynamic", "mK_CMB"]),
        ("µK", ["uK", "µK", "μK_CMB", "muK", "microK", r"$\mu K_{\rm CMB}$", "UK"]),
        (None, ["", "unknown", None]),
        ("uK_RJ", ["uK_RJ"]),
        ("K_CMB^2", ["K_CMB^2"]),
    ],
)
def test_unit_spellings(unit, spellings):
    assert {unit_name(spelling) for spelling in spellings} == {unit}


@pytest.mark.parametrize(
    ("keywords", "options", "message"),
    [
        ({"NSIDE": 8}, {}, "needs 768 pixels, but it holds 192"),
        ({"NSIDE": "four"}, {}, "not a whole number"),
        ({"NSIDE": 2**20, "INDXSCHM": "EXPLICIT"}, {}, "above the limit"),
        ({"NSIDE": 2, "INDXSCHM": "EXPLICIT"}, {}, "pixel numbers outside"),
        ({"INDXSCHM": "EXPLICIT"}, {}, "more than once"),
        ({"ORDERING": "NUNIQ"}, {}, "NUNIQ"),
        ({"COORDSYS": "S"}, {}, "COORDSYS"),
        ({}, {"field": "Q"}, "no column 'Q'; it has A, B, NAME"),
        ({}, {"field": -1}, "no column -1"),
        ({}, {"field": "name"}, "not real numbers"),
        ({}, {"fwhm_arcmin": -1}, "fwhm_arcmin"),
    ],
)
def test_bad_headers_and_options(tmp_path, keywords, options, message):
    columns = [fits.Column(name, "E", array=VALUES) for name in "AB"]
    columns.append(fits.Column("NAME", "1A", array=["x"] * NPIX))
    with pytest.raises(InputError, match=message):
        isw.read_map(write_table(tmp_path / "map.fits", columns, **keywords), **options)


@pytest.mark.parametrize(
    "values",
    [np.zeros(100), np.zeros((2, 2, 12)), np.zeros(12, complex), "text", [[1], [1, 2]], np.zeros((0, 12))],
)
def test_arrays_that_are_not_maps(values):
    with pytest.raises(InputError):
        isw.SkyMap(values)


@pytest.mark.parametrize("name", ["map.fits", "map.fits.gz", "map.npy"])
@given(share=st.floats(0, 0.7))
def test_truncated_files_are_named(tmp_path_factory, name, share):
    path = tmp_path_factory.mktemp("map") / name
    isw.write_map(path, np.random.default_rng(0).standard_normal(12 * 16**2))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        isw.read_map(path)


def test_missing_and_foreign_files(tmp_path):
    with pytest.raises(FileNotFoundError):
        isw.read_map(tmp_path / "absent.fits")
    (tmp_path / "notes.fits.gz").write_bytes(gzip.compress(b"not a map"))
    with pytest.raises(InputError, match="not a FITS file"):
        isw.read_map(tmp_path / "notes.fits.gz")
