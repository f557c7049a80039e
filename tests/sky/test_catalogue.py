import gzip

import healpy as hp
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from astropy.coordinates import FK4, SkyCoord
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import isw
from isw import InputError
from isw._base.tables import fits, formats, text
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
    monkeypatch.setattr(fits, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr(formats, "BLOCK_ROWS", 700)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 10_000)
    monkeypatch.setattr(text, "BULK_CHARACTERS", 3000)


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
        ("gal_ra,gal_dec,bcg_ra,bcg_dec\n100,20,100,21\n", {}, "both"),
        ("ra,dec\n20,200\n", {}, "latitudes up to 200"),
        ("ra,dec\n6.1,-1.2\n", {}, "angle_unit='rad'"),
        ("ra,dec\n23.9,-6\n", {}, "angle_unit='hour'"),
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


def as_text(heading, form, *columns):
    return heading + "".join(f"\n{form.format(*row)}" for row in zip(*columns, strict=True)) + "\n"


EQUATORIAL = SkyCoord(RA, DEC, unit="deg")
B1950 = EQUATORIAL.transform_to(FK4(equinox="B1950"))
HOURS = EQUATORIAL.ra.to_string("hour", sep=":", pad=True, precision=5)
DEGREES = EQUATORIAL.dec.to_string(sep=":", pad=True, alwayssign=True, precision=4)
VIZIER = (
    "#RESOURCE=yCat\n#Coosys\tJ2000:\teq_FK5 J2000\n#Column\t{0}\t(F9.5)\t{2}\n\n{0}\t{1}\n{3}\n-----\t-----"
)
LAYOUTS = {
    "VizieR": (VIZIER.format("_RAJ2000", "_DEJ2000", "", "deg\tdeg"), "{:09.5f}\t{:+09.5f}", RA, DEC),
    "VizieR in hours": (
        VIZIER.format("RAJ2000", "DEJ2000", "", '"h:m:s"\t"d:m:s"'),
        "{}\t{}",
        np.char.replace(HOURS, ":", " "),
        np.char.replace(DEGREES, ":", " "),
    ),
    "VizieR at B1950": (
        VIZIER.format("RA", "DE", "(B1950)", "deg\tdeg"),
        "{}\t{}",
        B1950.ra.deg,
        B1950.dec.deg,
    ),
    "B1950 by name": ("RA1950,DE1950", "{},{}", B1950.ra.deg, B1950.dec.deg),
    "B1950 in a comment": ("# Equinox B1950\nra dec", "{} {}", B1950.ra.deg, B1950.dec.deg),
    "both equinoxes": (
        "RAB1950 DEB1950 RAJ2000 DEJ2000",
        "{} {} {} {}",
        B1950.ra.deg,
        B1950.dec.deg,
        RA,
        DEC,
    ),
    "sexagesimal": ("name ra dec", "G {} {}", HOURS, DEGREES),
    "an epoch in brackets": ("RA (J2000),Dec (J2000)", "{},{}", HOURS, DEGREES),
    "decimal hours": ("RA (hours),Dec (deg)", "{},{}", RA / 15, DEC),
    "a row of units": ("ra,dec\nrad,rad", "{},{}", np.radians(RA), np.radians(DEC)),
    "degrees beside hours": ("center RA [hms],center RA [deg],center Dec [deg]", "1h2m3s,{},{}", RA, DEC),
    "DESI's names": ("TARGETID,TARGET_RA,TARGET_DEC,RA_IVAR,DEC_IVAR", "39627,{},{},1,1", RA, DEC),
    "SExtractor": (
        "#   1 NUMBER  Running number\n#   2 ALPHA_J2000  Longitude  [deg]\n"
        "#   3 DELTA_J2000  Latitude  [deg]",
        "    1 {:11.6f} {:+11.6f} ",
        RA,
        DEC,
    ),
    "SkyServer": ("#Table1\nobjid,ra,dec,u,g,r,i,z,redshift", "12376,{},{},19,18,17,17,16.5,0.1", RA, DEC),
    "a second comment": ("# ra dec flag\n# RA Dec J2000", "{} {} 1", RA, DEC),
    "IPAC out of line": ("\\fixlen = T\n|ra|dec|\n|double|double|", " {} {}", RA, DEC),
    "Fortran": ("ra dec", "{:.5f}D+00 {:.5f}D+00 # x", RA, DEC),
    "quoted line breaks": ("name,ra,dec", '"a\nb",{},{}', RA, DEC),
    "#N/A first": ("name,ra,dec", "{},{},{}", np.where(DEC > 0, "#N/A", "G"), RA, DEC),
    "numbered with #": ("id,ra,dec", "#{},{},{}", range(ROWS), RA, DEC),
    "NED": (
        "2 objects found in NED.\n\nNo.|Object Name|RA|DEC|Redshift|Redshift Flag",
        "1|NGC 1| {} | {} ||",
        RA,
        DEC,
    ),
    "HEASARC": ("Coordinate system: Equatorial\n|name |ra |dec |", "|PGC 2 |{}|{}|", HOURS, DEGREES),
    "an index": (",ra,dec", "{},{},{}", range(ROWS), RA, DEC),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_text(tmp_path, layout):
    (tmp_path / "galaxies.txt").write_text(as_text(*LAYOUTS[layout]))
    np.testing.assert_array_equal(read(tmp_path / "galaxies.txt").counts.values, expected())


@pytest.mark.parametrize("kind", ["fits", "parquet", "ascii.ecsv", "ascii.ipac", "ascii.mrt", "votable"])
def test_units_and_masks_are_believed(tmp_path, kind):
    keep = np.arange(300) >= 10
    columns = {"ra": np.ma.masked_array(np.radians(RA[:300]), ~keep), "dec": DEC[:300]}
    table = Table(columns, units=["rad", "deg"])
    (table.filled(np.nan) if kind == "parquet" else table).write(tmp_path / "galaxies", format=kind)
    np.testing.assert_array_equal(read(tmp_path / "galaxies").counts.values, expected(keep=slice(10, 300)))


def test_positions_in_fits_by_keyword_as_text_and_in_one_row(tmp_path):
    tables = [
        Table({"RA": B1950.ra.deg, "DEC": B1950.dec.deg}, meta={"EQUINOX": 1950.0}),
        Table({"RA": HOURS, "DEC": DEGREES, "NAME": [b"\xe9"] * ROWS}),
        Table({"coord": B1950}),
        Table({"coord": GALACTIC}),
        Table({"RA": RA[None], "DEC": DEC[None]}),
    ]
    for index, table in enumerate(tables):
        table.write(tmp_path / f"{index}.fits")
        np.testing.assert_array_equal(read(tmp_path / f"{index}.fits").counts.values, expected())


@pytest.mark.parametrize("kind", ["ascii.ecsv", "ascii.ipac", "votable"])
def test_angles_stored_as_text(tmp_path, kind):
    Table({"name": ["é"] * 300, "ra": HOURS[:300], "dec": DEGREES[:300]}).write(
        tmp_path / "galaxies", format=kind
    )
    np.testing.assert_array_equal(read(tmp_path / "galaxies").counts.values, expected(keep=slice(300)))


def test_a_cds_table_beside_its_readme(tmp_path):
    rule = "-" * 80
    fields = ["1- 2 I2 h RAh", "4- 5 I2 min RAm", "7-14 F8.5 s RAs", "16 A1 --- DE-"]
    fields += ["17-18 I2 deg DEd", "20-21 I2 arcmin DEm", "23-29 F7.4 arcsec DEs"]
    lines = [
        "Byte-by-byte Description of file: table1.dat",
        rule,
        "Bytes Format Units Label Explanations",
        rule,
    ]
    (tmp_path / "ReadMe").write_text("\n".join([*lines, *(f" {each} (J2000)" for each in fields), rule, ""]))
    (tmp_path / "table1.dat").write_text(as_text("", "{} {}", HOURS, DEGREES).replace(":", " ").lstrip())
    np.testing.assert_array_equal(read(tmp_path / "table1.dat").counts.values, expected())


def test_columns_by_number_and_rows_that_are_commented_out(tmp_path):
    marks = np.where(np.arange(ROWS) % 100 == 1, "#", "")
    (tmp_path / "galaxies.txt").write_text(as_text("", "{}{} {}", marks, B1950.ra.deg, B1950.dec.deg))
    catalogue = read(tmp_path / "galaxies.txt", positions=(0, 1), positions_frame="B1950")
    np.testing.assert_array_equal(catalogue.counts.values, expected(keep=marks == ""))
    assert catalogue.notes[1].startswith("30 rows are commented out")


@pytest.mark.parametrize("placeholder", [0, -1, 9.99, 99, 9999, 1e20, 1.0, 6.0])
def test_placeholder_redshifts(tmp_path, placeholder):
    z = np.where(np.arange(ROWS) < 450, placeholder, Z).astype(np.float32)
    path = write(tmp_path / "galaxies.fits", {"ra": RA, "dec": DEC, "z": z})
    catalogue = read(path)
    assert catalogue.objects == ROWS
    assert np.average(catalogue.nz[0], weights=catalogue.nz[1]) == pytest.approx(Z[450:].mean(), rel=3e-3)
    assert f"median redshift is {np.median(Z[450:]):.2f}" in catalogue.notes[0]
    assert read(path, z_range=(0, 10)).objects == pytest.approx(ROWS - 450, abs=2)


@pytest.mark.parametrize("kind", ["a tail", "rounded", "partly rounded"])
def test_the_bins_of_nz_follow_the_bulk(tmp_path, kind):
    """∫ n² dz, which sets the clustering, against its closed form for a Gaussian."""
    rng = np.random.default_rng(1)
    z, share = rng.normal(0.2, 0.04, 40_000), 0.8 if kind == "a tail" else 1
    z[: round(z.size * (1 - share))] = rng.uniform(0.5, 4, round(z.size * (1 - share)))
    z = {"rounded": z.round(2), "partly rounded": np.r_[z[:4000].round(2), z[4000:]]}.get(kind, z)
    columns = {"ra": rng.uniform(0, 360, z.size), "dec": np.zeros(z.size), "z": z}
    centres, dndz = read(write(tmp_path / "galaxies.fits", columns)).nz
    found = np.sum((dndz / z.size) ** 2) * np.diff(centres)[0]
    assert found == pytest.approx(share**2 / (2 * np.sqrt(np.pi) * 0.04), rel=0.025)
