import gzip

import healpy as hp
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import isw
from isw import InputError
from isw.sky.files import catalogue_files, catalogue_text, fits_tables
from isw.sky.galaxies import observe_galaxies

RNG = np.random.default_rng(0)
ROWS = 3000
RA, DEC = RNG.uniform(0, 360, ROWS).round(5), np.degrees(np.arcsin(RNG.uniform(-1, 1, ROWS))).round(5)
WEIGHT, Z = RNG.uniform(0.5, 2, ROWS).round(3), RNG.gamma(4, 0.1, ROWS).round(4)
GALACTIC = SkyCoord(RA, DEC, unit="deg").galactic
PIXELS = hp.ang2pix(8, GALACTIC.l.deg, GALACTIC.b.deg, lonlat=True)


def expected(weights=None, keep=slice(None)):
    return np.bincount(PIXELS[keep], None if weights is None else weights[keep], 12 * 8**2)


def read(path, **options):
    return isw.read_catalogue(path, nside=8, **options)


def write(path, columns, **options):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.table(columns), path)
    else:
        Table(columns, **options).write(path)
    return path


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(fits_tables, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr(catalogue_files, "BLOCK_ROWS", 700)
    monkeypatch.setattr(catalogue_text, "BLOCK_CHARACTERS", 10_000)
    monkeypatch.setattr(catalogue_text, "HEADER_LINES", 50)


@pytest.mark.parametrize("suffix", [".fits", ".fits.gz", ".parquet", ".csv", ".ecsv"])
def test_every_format_gives_the_same_map_and_redshifts(tmp_path, suffix):
    columns = {"name": ["NGC 1"] * ROWS, "Dec": DEC, "RA": RA, "WEIGHT": WEIGHT, "z": Z}
    catalogue = read(write(tmp_path / f"galaxies{suffix}", columns))
    np.testing.assert_allclose(catalogue.counts.values, expected(WEIGHT))
    z, dndz = catalogue.nz
    assert dndz.sum() * (z[1] - z[0]) == pytest.approx(WEIGHT.sum())
    assert np.average(z, weights=dndz) == pytest.approx(np.average(Z, weights=WEIGHT), rel=2e-3)
    assert catalogue.objects == ROWS
    assert catalogue.noise_factor == pytest.approx((WEIGHT**2).sum() / WEIGHT.sum())
    assert "weighted by WEIGHT" in observe_galaxies(catalogue).notes[0]


@given(
    separator=st.sampled_from([",", ", ", ";", "\t", "|", "   "]),
    commas=st.booleans(),
    title=st.sampled_from(["", "Survey of 2024, release 2\n\n", "# RA and Dec are J2000\n"]),
    names=st.sampled_from(
        [("ra", "dec", "z"), ("# RAJ2000", "DEJ2000", "Redshift"), ("RA (deg)", "Dec (deg)", "Z")]
    ),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    zipped=st.booleans(),
)
def test_text_as_people_save_it(tmp_path_factory, separator, commas, title, names, newline, encoding, zipped):
    def cell(value):
        text = f"{value:.5f}".replace(".", "," if commas else ".")
        return f'"{text}"' if commas and "," in separator else text

    rows = [separator.join(map(cell, row)) for row in zip(RA[:400], DEC, Z, strict=False)]
    rows.insert(100, separator * 2)
    content = (title + "\n".join([separator.join(names), *rows, ""])).replace("\n", newline).encode(encoding)
    path = tmp_path_factory.mktemp("text") / ("galaxies.csv.gz" if zipped else "galaxies.csv")
    path.write_bytes(gzip.compress(content) if zipped else content)
    catalogue = read(path)
    np.testing.assert_array_equal(catalogue.counts.values, expected(keep=slice(400)))
    assert np.average(catalogue.nz[0], weights=catalogue.nz[1]) == pytest.approx(Z[:400].mean(), rel=0.01)


def test_frames_units_and_named_columns(tmp_path):
    longitude, latitude = GALACTIC.l.deg, GALACTIC.b.deg
    cases = [
        ({"l": longitude, "b": latitude}, {}, {}),
        ({"x": RA, "y": DEC}, {}, {"positions": ("X", "Y"), "positions_frame": "equatorial"}),
        ({"ra": np.radians(RA), "dec": np.radians(DEC)}, {"units": ["rad", "rad"]}, {}),
        ({"ra": np.radians(RA), "dec": np.radians(DEC)}, {}, {"angle_unit": "rad"}),
        ({"ra": RA / 15, "dec": DEC}, {}, {"angle_unit": "hour"}),
        ({"ra": RA, "dec": DEC, "weight": WEIGHT, "z": 20 + Z}, {}, {"weight": False, "redshift": False}),
    ]
    for index, (columns, stored, options) in enumerate(cases):
        catalogue = read(write(tmp_path / f"{index}.fits", columns, **stored), **options)
        np.testing.assert_array_equal(catalogue.counts.values, expected())
        assert catalogue.nz is None
    equatorial = read(tmp_path / "0.fits", frame="equatorial", workers=2).counts
    np.testing.assert_array_equal(
        equatorial.values, np.bincount(hp.ang2pix(8, RA, DEC, lonlat=True), None, 768)
    )


@pytest.mark.parametrize("suffix", [".fits", ".parquet", ".csv"])
def test_gaps_and_redshift_cuts(tmp_path, suffix):
    row = np.arange(ROWS)
    columns = {
        "ra": np.ma.masked_array(RA, row < 10),
        "dec": DEC,
        "z": np.ma.masked_array(Z, row >= ROWS - 20),
    }
    path = write(tmp_path / f"galaxies{suffix}", columns)
    catalogue = read(path)
    np.testing.assert_array_equal(catalogue.counts.values, expected(keep=row >= 10))
    assert [note.split()[0] for note in catalogue.counts.notes] == ["2,990", "10", "20"]
    inside = (row >= 10) & (row < ROWS - 20) & (Z >= 0.2) & (Z < 0.5)
    np.testing.assert_array_equal(read(path, z_range=(0.2, 0.5)).counts.values, expected(keep=inside))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,2\n", {}, "no header line"),
        ("x,y\n10,20\n", {"positions": ("x", "y")}, "which frame"),
        ("ra,dec\n10,20\n", {"positions": ("dec", "ra")}, "wrong way round"),
        ("ra,dec\n", {}, "no usable rows"),
        ("ra,dec\n10,20\n10,5,20,5\n", {}, "line 3: expected 2 values, found 4"),
        ("ra,dec\n10,20\n12:30:00,20\n", {}, "line 3: '12:30:00' under ra"),
        ("ra;dec;weight\n10,5;20,5;1.234\n", {}, "one kind of decimal mark"),
        ("ra,dec\n20,200\n", {}, "latitudes up to 200"),
        ("ra,dec\n6.1,-1.2\n", {}, "angle_unit='rad'"),
        ("ra,dec\n23.1,-60\n", {}, "angle_unit='hour'"),
        ("ra,dec,z\n100,20,19.5\n", {}, "magnitude"),
        ("ra,dec,zspec,zphot\n100,20,1,1\n", {}, "both zspec and zphot"),
        ("ra,dec,weight\n100,20,-1\n", {}, "negative weight"),
        ("ra,dec\n100,20\n", {"weight": "w"}, "no single column 'w'"),
        ("ra,dec\n100,20\n", {"z_range": (0, 1)}, "needs redshifts"),
        ("ra,dec\n100,20\n", {"nside": 16384}, "above the limit"),
    ],
)
def test_bad_catalogues(tmp_path, text, options, message):
    (tmp_path / "galaxies.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        isw.read_catalogue(tmp_path / "galaxies.csv", **options)


@pytest.mark.parametrize("suffix", [".fits", ".parquet"])
def test_truncated_catalogues(tmp_path, suffix):
    path = write(tmp_path / f"galaxies{suffix}", {"ra": RA, "dec": DEC})
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(InputError, match=path.name):
        read(path)
