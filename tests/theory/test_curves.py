import itertools

import healpy as hp
import numpy as np
import pytest
from astropy.cosmology import Planck18
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose

import isw
from isw.theory.curves import redshift_distribution

EDGES = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5])


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "table.txt").write_text(text, encoding="utf-8")
        return tmp_path / "table.txt"

    return write


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("0.1 0\n0.3 2\n", [0, 1, 3, 0, 0]),
        ("Our survey,\n,\n0.1,0\n0.3,2\n", [0, 1, 3, 0, 0]),
        ("# CMASS n(z)\n0.1 0\n0.3 2\n", [0, 1, 3, 0, 0]),
        ("# CMASS sample, redshift\n0.1 0\n0.3 2\n", [0, 1, 3, 0, 0]),
        ("# dN/dz table\n0.1 0\n0.3 2\n", [0, 1, 3, 0, 0]),
        (",dndz\n0.1,0\n0.3,2\n", [0, 1, 3, 0, 0]),
        ("0.3 2\n0.1 0\n", [0, 1, 3, 0, 0]),
        ("dN/dz;Redshift\n0;0,1\n2;0,3\n", [0, 1, 3, 0, 0]),
        (",z,error,N(z)\n0,0.1,9,0\n1,0.3,9,2\n", [0, 1, 3, 0, 0]),
        ("0.1 0.2 5\n0.2 0.3 7\n", [0, 5, 7, 0, 0]),
        ("Z_MIN Z_MID Z_MAX BIN1\n0.1 0.15 0.2 5\n0.3 0.35 0.4 7\n", [0, 5, 0, 7, 0]),
        ("z_lo,z_hi,counts\n,,galaxies per bin\n0,0.1,4\n0.1,0.3,6\n", [4, 3, 3, 0, 0]),
        ("# z_lo z_hi dN/dz\n0 0.1 4\n0.1 0.3 6\n", [4, 6, 6, 0, 0]),
        ("zmin zmax n\n0.2 0.4 1\n", [0, 0, 1, 1, 0]),
        ("Nobj z_lo z_hi\n5 0.1 0.2\n7 0.2 0.3\n", [0, 5, 7, 0, 0]),
        ("z_lo z_hi LRG z_mean\n0.1 0.2 5 0.16\n0.2 0.3 7 0.24\n", [0, 5, 7, 0, 0]),
        ("0.1 0.15 0.2 5\n0.2 0.25 0.3 7\n", [0, 5, 7, 0, 0]),
        ("z_bin_left n_of_z\n0.1 5\n0.2 7\n", [0, 5, 7, 0, 0]),
        ("z_max counts\n0.2 5\n0.3 7\n", [0, 5, 7, 0, 0]),
        ("z_mid counts\n0.15 5\n0.25 5\n", [0, 5, 5, 0, 0]),
        ("z nz min max\n0.1 0 0 1\n0.3 2 1 3\n", [0, 1, 3, 0, 0]),
        (",0,1\n0,0.1,0\n1,0.3,2\n", [0, 1, 3, 0, 0]),
        ("z_lo z_hi n\n-1e-17 0.1 5\n0.1 0.2 7\n0.2 0.3 -0.01\n", [5, 7, 0, 0, 0]),
        # DESI, BOSS and KiDS-1000.
        (
            "#area is 2500 square degrees\n#zmid zlow zhigh n(z) Nbin Vol_bin\n"
            "0.15 0.1 0.2 5e-4 5 1e4\n0.25 0.2 0.3 2e-4 7 3.5e4\n",
            [0, 5, 7, 0, 0],
        ),
        (
            "# effective area (deg^2), effective volume (Mpc/h)^3: 2860.4 99740127.6\n"
            "# zcen,zlow,zhigh,nbar,wfkp,shell_vol,total weighted gals\n"
            "0.15 0.1 0.2 5e-4 0.2 1e4 5\n0.25 0.2 0.3 2e-4 0.3 3.5e4 7\n",
            [0, 5, 7, 0, 0],
        ),
        ("# # binstart, density\n# tomographic bin 1\n0.1 5\n0.2 7\n", [0, 5, 7, 0, 0]),
    ],
)
def test_layouts_of_nz(written, text, shares):
    assert_allclose(
        redshift_distribution(written(text)).integrals(EDGES), shares / np.sum(shares), atol=1e-12
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0.1 4\n0.1 0.3 6\n", "unequal bins"),
        ("0.1 5 6\n0.2 7 8\n", "3 columns"),
        ("z bin1 bin2\n0.1 5 6\n0.2 7 8\n", "no clear choice"),
        ("z_min z_max\n0.1 0.2\n0.2 0.3\n", "no clear choice"),
        ("z_min z_max n\n0.1 0.3 1\n0.2 0.4 1\n", "overlapping"),
        ("bin N\n0 5\n1 7\n", "no column of redshifts"),
        ("# galaxy bias\n0.1 5\n0.2 7\n", "no clear choice"),
        ("# chi dndz\n10 5\n20 7\n", "no column of redshifts"),
        ("".join(f"{row} 5\n" for row in range(20)), "counts its rows"),
        ("z cdf\n0.1 5\n0.2 7\n", "no clear choice"),
        ("z bias\n0.1 5\n0.2 7\n", "no clear choice"),
        ("z counts dndz\n0.1 5 9\n0.2 7 1\n", "no clear choice"),
        ("z n\n0.1 5\n0.2 5\n0.3 -3\n", "negative at z=0.3"),
    ],
)
def test_ambiguous_nz(written, text, message):
    with pytest.raises(isw.InputError, match=message):
        redshift_distribution(written(text))


def test_arrays_as_pairs_rows_or_histograms():
    expected = redshift_distribution(([0.1, 0.2, 0.3], [0, 1, 2])).integrals(EDGES)
    assert_allclose(
        redshift_distribution(np.array([[0.1, 0], [0.2, 1], [0.3, 2]])).integrals(EDGES), expected
    )
    assert_allclose(redshift_distribution(([0.1, 0.2, 0.3], [1, 3])).integrals(EDGES), expected)


def test_a_bias_file_scales_the_spectra(written):
    nz = ([0.1, 0.3], [1, 1])
    plain, doubled = (
        isw.theory_spectra(nz, bias=bias, lmax=20, rsd=False) for bias in (1, written("z;b(z)\n0;2,0\n1;2,0"))
    )
    assert_allclose(doubled.gg, 4 * plain.gg)
    assert_allclose(doubled.gt, 2 * plain.gt)


def test_a_european_spreadsheet_of_the_real_nz(data, written):
    path = data / "galaxies" / "2mpz_nz.txt"
    rows = path.read_text().replace("# ", "").replace(" ", ";").replace(".", ",").replace("\n", "\r\n")
    saved = written("\ufeff2MPZ Rotverschiebungen;\r\n;\r\n" + rows)
    assert_allclose(isw.theory_spectra(saved, bias=1).gg, isw.theory_spectra(path, bias=1).gg, rtol=1e-12)


@pytest.mark.parametrize("heading", ["zmin zmax nbar", "zmin zmax n(z)[h^3/Mpc^3]"])
def test_a_comoving_density_becomes_counts(written, heading):
    rows = "".join(f"{low} {low + 0.1} 3e-4\n" for low in EDGES[:-1])
    volumes = np.diff(Planck18.comoving_volume(EDGES).value)
    nz = redshift_distribution(written(f"{heading}\n{rows}"))
    assert_allclose(nz.integrals(EDGES), volumes / volumes.sum(), rtol=0.01)


def test_counts_at_unequally_spaced_redshifts(written):
    edges = np.geomspace(0.1, 2, 60)
    rows = "".join(f"{(low + high) / 2} {high - low}\n" for low, high in itertools.pairwise(edges))
    assert_allclose(redshift_distribution(written("z counts\n" + rows)).at([0.2, 1.5]), 1 / 1.9, rtol=0.01)


def test_bias_is_found_by_its_heading_and_bridges_gaps(written):
    path = written("zmin zmax b1 b_err zmean s\n0 0.1 1 9 0.06 0.3\n0.3 0.4 2 9 0.34 0.5\n")
    assert_allclose(isw.read_curve(path, "bias").at([0.05, 0.2, 0.35]), [1, 1.5, 2])
    assert_allclose(isw.read_curve(path, "magnification").at([0.05, 0.35]), [0.3, 0.5])
    with pytest.raises(isw.InputError, match="--bias-column"):
        isw.read_curve(written("z dndz\n0 1\n1 2\n"), "bias")


@pytest.mark.parametrize("suffix", [".fits", ".ecsv", ".parquet", ".vot", ".tbl"])
def test_every_format_gives_the_same_nz_and_says_what_it_read(tmp_path, suffix):
    table = Table(
        {"Z_LOW": EDGES[:-1], "Z_HIGH": EDGES[1:], "BIN1": [0, 1, 2, 1, 0], "BIN2": [0, 0, 0, 1, 1]}
    )
    path = tmp_path / f"nz{suffix}"
    table.write(path, format={".vot": "votable", ".tbl": "ascii.ipac"}.get(suffix))
    nz = isw.Galaxies(isw.read_curve(path, column="bin1")).nz
    assert_allclose(nz.integrals(EDGES), [0, 0.25, 0.5, 0.25, 0], atol=1e-12)
    assert nz.notes == (
        f"n(z) was read from 5 rows of {path}: BIN1 against Z_LOW and Z_HIGH, the bins' edges. "
        "Its median z is 0.25.",
    )
    with pytest.raises(isw.InputError, match=r"BIN1, BIN2.*--nz-column"):
        isw.Galaxies(path)


def test_a_column_by_number_and_an_extension_by_name(tmp_path, written):
    assert_allclose(isw.read_curve(written("0.1 5 6\n0.2 7 8\n"), column=2).values, [6, 8])
    units = [
        fits.BinTableHDU(Table(columns), name=name)
        for name, columns in {
            "xip": {"ANG": [1.0, 2.0], "VALUE": [3.0, 4.0]},
            "nz_source": {"z": [0.5, 1.0], "BIN1": [1.0, 2.0]},
            "nz_lens": {"z": [0.1, 0.2], "BIN1": [3.0, 4.0]},
        }.items()
    ]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto(tmp_path / "2pt.fits")
    assert_allclose(isw.read_curve(tmp_path / "2pt.fits", tracer="nz_lens").values, [3, 4])
    with pytest.raises(isw.InputError, match=r"NZ_SOURCE, NZ_LENS.*--nz-tracer"):
        isw.read_curve(tmp_path / "2pt.fits")


def test_a_tracer_of_a_sacc_file(data):
    sacc = pytest.importorskip("sacc")
    path = data.parent / "survey-data" / "bandpowers" / "quaia_planck_lensing.fits"
    tracer, curve = sacc.Sacc.load_fits(str(path)).tracers["qso1"], isw.read_curve(path, tracer="qso1")
    assert_allclose(curve.at(tracer.z), tracer.nz)
    with pytest.raises(isw.InputError, match="qso0, qso1"):
        isw.read_curve(path)


def test_spectra_in_fits(tmp_path):
    """As healpy writes them, and as Planck does: D_l in a low and a high table, with a binned one beside."""
    cl, ell = isw.cmb_spectrum(lmax=100), np.arange(101)
    hp.write_cl(tmp_path / "healpy.fits", [cl, cl / 50, cl / 900, cl / 7])
    assert_allclose(isw.read_cmb_spectrum(tmp_path / "healpy.fits"), cl)
    table = Table({"ELL": ell, "D_ELL": cl * ell * (ell + 1) / (2 * np.pi), "ERR": ell})
    parts = {
        "TTLOLUNB": table[2:30],
        "TELOLUNB": table[2:30],
        "TTHILBIN": table[45::30],
        "TTHILUNB": table[30:],
    }
    units = [fits.BinTableHDU(rows, name=name) for name, rows in parts.items()]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto(tmp_path / "planck.fits")
    assert_allclose(isw.read_cmb_spectrum(tmp_path / "planck.fits"), cl)


def test_spectra_whose_multipoles_or_column_are_in_doubt(written):
    cl = isw.cmb_spectrum(lmax=100)

    def numbered(heading, values):
        return written(heading + "".join(f"\n{row},{value}" for row, value in enumerate(values)))

    assert_allclose(isw.read_cmb_spectrum(numbered(",TT", cl)), cl)
    assert_allclose(isw.read_cmb_spectrum(numbered("# TT spectrum", cl)), cl)
    from_two = "".join(f"{ell},{cl[ell]}\n" for ell in range(2, 101))
    assert_allclose(isw.read_cmb_spectrum(written(",TT\n" + from_two)), cl)
    assert_allclose(isw.read_cmb_spectrum(numbered("l,EE", cl), column="EE"), cl)
    for heading, values, message in [
        (",TT", cl[2:], "no column of multipoles"),
        ("l,TT", cl[2:], "starts at l=2"),
        ("l,EE", cl, "no clear column of TT"),
    ]:
        with pytest.raises(isw.InputError, match=message):
            isw.read_cmb_spectrum(numbered(heading, values))
