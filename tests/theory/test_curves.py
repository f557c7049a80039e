import numpy as np
import pytest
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
        ("0.3 2\n0.1 0\n", [0, 1, 3, 0, 0]),
        ("dN/dz;Redshift\n0;0,1\n2;0,3\n", [0, 1, 3, 0, 0]),
        (",z,error,N(z)\n0,0.1,9,0\n1,0.3,9,2\n", [0, 1, 3, 0, 0]),
        ("0.1 0.2 5\n0.2 0.3 7\n", [0, 5, 7, 0, 0]),
        ("Z_MIN Z_MID Z_MAX BIN1\n0.1 0.15 0.2 5\n0.3 0.35 0.4 7\n", [0, 5, 0, 7, 0]),
        ("z_lo,z_hi,counts\n,,galaxies per bin\n0,0.1,4\n0.1,0.3,6\n", [4, 3, 3, 0, 0]),
        ("# z_lo z_hi dN/dz\n0 0.1 4\n0.1 0.3 6\n", [4, 6, 6, 0, 0]),
        ("zmin zmax n\n0.2 0.4 1\n", [0, 0, 1, 1, 0]),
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
