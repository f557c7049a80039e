"""Layouts of public files, each built as its maker's documents describe it."""

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import isw

NSIDE, NPIX = 4, 192
RING = np.arange(NPIX) % 97.0 + 1
NESTED = hp.reorder(RING, r2n=True)
SOME = np.random.default_rng(0).permutation(NPIX)[:100]
PART = np.where(np.isin(hp.ring2nest(NSIDE, np.arange(NPIX)), SOME), RING, np.nan)
RA, DEC = hp.pix2ang(NSIDE, SOME, nest=True, lonlat=True)
HEALPIX = {"PIXTYPE": "HEALPIX", "ORDERING": "NESTED", "NSIDE": NSIDE}


def table(columns, name=None, **keywords):
    return fits.BinTableHDU(Table(columns), fits.Header(keywords), name=name)


def image(values, name=None, **keywords):
    return fits.ImageHDU(values, fits.Header(keywords), name=name)


@pytest.fixture
def read(tmp_path):
    def write_and_read(*units, primary=None, **options):
        fits.HDUList([fits.PrimaryHDU(header=fits.Header(primary or {})), *units]).writeto(
            tmp_path / "map.fits", overwrite=True
        )
        return isw.read_map(tmp_path / "map.fits", **options)

    return write_and_read


LAYOUTS = {
    "DESI's pixel weights": (
        [table({"HPXPIXEL": np.arange(NPIX), "FRACAREA": NESTED}, HPXNSIDE=NSIDE, HPXNEST=True)],
        RING,
        "equatorial",
    ),
    "DESI, with positions and a quoted flag": (
        [
            table(
                {"RA": RA, "DEC": DEC, "HPXPIXEL": SOME, "EBV": NESTED[SOME]}, HPXNSIDE=NSIDE, HPXNEST="True"
            )
        ],
        PART,
        "equatorial",
    ),
    "the old COORD": ([table({"T": NESTED}, **HEALPIX, COORD="Q")], RING, "equatorial"),
    "Fermi's explicit table after its bands": (
        [
            table({"E_MIN": [1.0]}, "EBOUNDS"),
            table(
                {"PIX": SOME, "CHANNEL0": NESTED[SOME]},
                PIXTYPE="HEALPIX",
                ORDERING="NESTED",
                ORDER=2,
                COORDSYS="CEL",
            ),
        ],
        PART,
        "equatorial",
    ),
    "pixel numbers last, with the ordering in their name": (
        [table({"density": NESTED[SOME], "hpx_nest": SOME}, NSIDE=NSIDE)],
        PART,
        "galactic",
    ),
    "a whole sky of shuffled pixels, with no NSIDE": (
        [table({"healpix": np.arange(NPIX)[::-1], "n": RING[::-1]})],
        RING,
        "galactic",
    ),
    "a first column that counts the rows": ([table({"ID": np.arange(NPIX), "n": RING})], RING, "galactic"),
    "a footprint as a list of pixels": (
        [table({"PIXEL": SOME}, **HEALPIX)],
        1.0 * np.isfinite(PART),
        "galactic",
    ),
    "a stretch of pixels": (
        [table({"T": RING[50:90]}, NSIDE=NSIDE, FIRSTPIX=50, LASTPIX=89)],
        np.r_[np.full(50, np.nan), RING[50:90], np.full(102, np.nan)],
        "galactic",
    ),
    "IDL's single row": ([table({"WFMAP": NESTED[None]}, **HEALPIX, COORDSYS="GALACTIC")], RING, "galactic"),
    "an ASCII table": (
        [fits.TableHDU.from_columns([fits.Column("T", "E15.7", array=RING)])],
        RING,
        "galactic",
    ),
    "an image folded into rows": ([image(NESTED.reshape(3, 64), **HEALPIX)], RING, "galactic"),
    "a compressed image": ([fits.CompImageHDU(NESTED.astype("i4"), fits.Header(HEALPIX))], RING, "galactic"),
    "a MOC of version 1": (
        [table({"NPIX": 4 * NSIDE**2 + SOME}, PIXTYPE="HEALPIX", ORDERING="NUNIQ", COORDSYS="C")],
        1.0 * np.isfinite(PART),
        "equatorial",
    ),
    "a MOC of ranges": (
        [
            table(
                {"RANGE": (np.sort(SOME)[:, None] + [0, 1]).ravel() * 4**27}, ORDERING="RANGE", MOCDIM="SPACE"
            )
        ],
        1.0 * np.isfinite(PART),
        "equatorial",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_its_map(read, layout):
    units, expected, frame = LAYOUTS[layout]
    skymap = read(*units)
    np.testing.assert_array_equal(skymap.values, expected)
    assert skymap.frame == frame


def test_an_hdu_and_an_nside_can_be_chosen(read):
    units = (
        table({"I": RING, "Q": -RING}, NSIDE=NSIDE),
        table({"HPIX": SOME, "FRACGOOD": NESTED[SOME]}, "MASK"),
    )
    assert read(*units).notes == ("map.fits: Column I was read, of 2.",)
    for hdu in (2, "2", "mask"):
        np.testing.assert_array_equal(read(*units, hdu=hdu, nside=NSIDE, nest=True).values, PART)
    for options, message in [
        ({"hdu": 2}, "no NSIDE keyword"),
        ({"hdu": 3}, r"it has 1 \(\), 2 \(MASK\)"),
        ({"hdu": 2, "nside": 4, "field": "HPIX"}, "no column 'HPIX'"),
        ({"nside": 8}, "has nside 4, not 8"),
    ]:
        with pytest.raises(isw.InputError, match=message):
            read(*units, **options)


@pytest.mark.parametrize(
    ("unit", "message"),
    [
        (image(np.ones((3, 5, NPIX)), CTYPE1="RA---CAR", CTYPE2="DEC--CAR"), r"projected image \(RA---CAR\)"),
        (image(np.ones((5, NPIX)), CTYPE1="GLON-HPX", **HEALPIX), "projected image"),
        (table({"T": RING}, NSIDE=8, FIRSTPIX=0, LASTPIX=191), "needs 768 pixels"),
        (table({"T": RING}, PIXTYPE="CSC"), "PIXTYPE = 'CSC'"),
        (table({"T": RING}, COORDSYS="G", COORD="C"), "one known frame"),
        (table({"T": RING}, COORDSYS="C", EQUINOX=1950.0), "1950"),
        (table({"T": RING}, ORDERING="RING", HPXNEST=True), "not plainly RING or NESTED"),
        (table({"HPXPIXEL": [3, 3], "Z": [0.1, 0.2]}, HPXNSIDE=4), "more than once"),
        (table({"PIX": [3], "CHANNEL": [0], "VALUE": [1.0]}, **HEALPIX, INDXSCHM="SPARSE"), "SPARSE"),
        (table({"UNIQ": [4, 16], "P": [1.0, 2.0]}), "overlap"),
        (table({"index": [1, 3, 4, 7], "real": [0, 0, 0, np.nan], "imag": [0.0] * 4}), "from l = 2"),
    ],
)
def test_what_is_not_a_map_is_refused_by_name(read, unit, message):
    with pytest.raises(isw.InputError, match=message):
        read(unit)


@pytest.mark.parametrize(
    ("lmax", "mmax", "nside", "expected"), [(23, 23, None, 8), (24, 9, None, 16), (40, 40, 8, 8)]
)
def test_harmonics_as_healpy_writes_them(tmp_path, lmax, mmax, nside, expected):
    alm = np.random.default_rng(1).normal(size=(hp.Alm.getsize(lmax, mmax), 2)) @ [1, 1j]
    hp.write_alm(tmp_path / "klm.fits", [alm, 2 * alm], lmax=lmax, mmax=mmax, mmax_in=mmax)
    skymap = isw.read_map(tmp_path / "klm.fits", nside=nside, hdu=2)
    kept = hp.almxfl(2 * alm, np.arange(lmax + 1) < 3 * expected, mmax)
    np.testing.assert_allclose(skymap.values, hp.alm2map(kept, expected, lmax, mmax), atol=1e-10)
    assert not skymap.pixel_window


@given(seed=st.integers(0, 99), nside=st.sampled_from([None, 1, 4, 16]))
def test_multi_order_cells_against_a_fine_map(tmp_path_factory, seed, nside):
    rng, cells, fine = np.random.default_rng(seed), list(range(4, 16)), np.empty(12 * 16**2)
    for order in range(3):
        split = [cell for cell in cells if cell >= 4 ** (order + 1)][:: 2 + seed % 2]
        cells = [cell for cell in cells if cell not in split] + [
            4 * cell + k for cell in split for k in range(4)
        ]
    cells, values = rng.permutation(cells), rng.lognormal(0, 9, len(cells))
    for cell, value in zip(cells, values, strict=True):
        order = (int(cell).bit_length() - 3) // 2
        fine.reshape(12 * 4**order, -1)[cell - 4 ** (order + 1)] = value
    path = tmp_path_factory.mktemp("map") / "skymap.fits"
    table({"UNIQ": cells, "PROBDENSITY": values}, ORDERING="NUNIQ", COORDSYS="C").writeto(path)
    expected = hp.ud_grade(fine, nside or 8, order_in="NESTED", order_out="RING")
    np.testing.assert_allclose(isw.read_map(path, nside=nside, check=False).values, expected, rtol=1e-12)
    table({"UNIQ": cells, "COUNTS": values}, ORDERING="NUNIQ").writeto(path, overwrite=True)
    assert isw.read_map(path, nside=nside, check=False).values.sum() == pytest.approx(values.sum())


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kind", ["f4", "f8", "i2", "u2", "i8", "bool", "packed", "record"])
def test_files_written_by_healsparse(tmp_path, kind, compressed):
    healsparse = pytest.importorskip("healsparse")
    rng, is_mask = np.random.default_rng(2), kind in ("bool", "packed")
    pixels = np.r_[2000:2600, 100:300, 3000:3072:3]
    values = np.ones(pixels.size, bool) if is_mask else rng.integers(1, 99, pixels.size)
    dtype, more = {
        "packed": (bool, {"bit_packed": True}),
        "record": ([("other", "f4"), ("depth", "f8")], {"primary": "depth"}),
    }.get(kind, (kind, {}))
    sparse, stored = healsparse.HealSparseMap.make_empty(2, 16, dtype, **more), values.astype(dtype)
    if kind == "record":
        stored["other"] = -1
    sparse[pixels[:600]], sparse[pixels[600:]] = stored[:600], stored[600:]
    sparse.write(str(tmp_path / "map.hsp"), nocompress=not compressed)
    expected = np.full(3072, 0.0 if is_mask else np.nan)
    expected[pixels] = values
    skymap = isw.read_map(tmp_path / "map.hsp", check=False)
    np.testing.assert_array_equal(skymap.values, hp.reorder(expected, n2r=True))
    assert skymap.frame == "equatorial"
    coarse = hp.reorder(expected.reshape(-1, 4).mean(axis=1), n2r=True)
    np.testing.assert_allclose(isw.read_map(tmp_path / "map.hsp", nside=8, check=False).values, coarse)
    if is_mask:
        np.testing.assert_allclose(
            isw.read_map(tmp_path / "map.hsp", nside=1).values, expected.reshape(12, -1).mean(1)
        )


def test_numpy_archives_and_numbered_pixels(tmp_path):
    np.savez(tmp_path / "maps.npz", depth=RING, seeing=-RING)
    np.testing.assert_array_equal(isw.read_map(tmp_path / "maps.npz", field="seeing").values, -RING)
    np.save(tmp_path / "part.npy", np.rec.fromarrays([SOME, NESTED[SOME]], names="pixel,value"))
    np.testing.assert_array_equal(isw.read_map(tmp_path / "part.npy", nside=4, nest=True).values, PART)
    np.save(tmp_path / "pairs.npy", np.column_stack([np.arange(NPIX), RING]))
    np.testing.assert_array_equal(isw.read_map(tmp_path / "pairs.npy").values, RING)


def damaged_copy(path, rng):
    """One of the layouts, with one card of its headers blanked or a byte or two of it changed."""
    units, *_ = LAYOUTS[rng.choice(list(LAYOUTS))]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto(path, overwrite=True)
    raw = bytearray(path.read_bytes())
    card = rng.choice([at for at in range(0, len(raw), 80) if raw[at + 8 : at + 10] == b"= "])
    if rng.random() < 0.2:
        raw[card : card + 80] = b" " * 80
    for position in card + rng.integers(0, 31, rng.integers(1, 3)):
        raw[position] = rng.choice(list(b"0 19-.AEPX'=(\xff"))
    path.write_bytes(raw)
    return path


def test_a_damaged_header_is_read_or_refused_cleanly(tmp_path):
    rng, refused = np.random.default_rng(3), 0
    for _ in range(150):
        try:
            assert isw.read_map(damaged_copy(tmp_path / "map.fits", rng)).values.ndim == 1
        except isw.InputError as error:
            assert "map.fits" in str(error)
            refused += 1
    assert 30 < refused < 140


def test_a_broken_format_is_refused_and_a_nameless_column_is_read(tmp_path):
    isw.write_map(path := tmp_path / "map.fits", RING)
    raw = path.read_bytes()
    path.write_bytes(raw.replace(b"TTYPE1 ", b"XTYPE1 "))
    np.testing.assert_array_equal(isw.read_map(path).values, RING)
    for whole, broken in [(b"= 'D", b"= 'E"), (b"= 'D", b"= '?"), (b" 8 / length", b"-8 / length")]:
        path.write_bytes(raw.replace(whole, broken))
        with pytest.raises(isw.InputError, match="damaged"):
            isw.read_map(path)
