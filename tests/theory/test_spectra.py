import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import isw

ELL = np.arange(201)
TO_DL = ELL * (ELL + 1) / (2 * np.pi)


@pytest.fixture(scope="module", params=["2mass", "euclid"])
def spectra(request):
    return isw.theory_spectra(isw.survey_preset(request.param).nz, bias=1, lmax=200)


def test_shapes_and_lengths(spectra):
    uneven = isw.Spectra(tt=isw.cmb_spectrum(), gg=spectra.gg, gt=list(spectra.gt[:101]))
    assert (uneven.lmax, uneven.tracers) == (100, 1)
    assert (uneven.gg_matrix.shape, uneven.gt_matrix.shape) == ((1, 1, 201), (1, 101))
    with pytest.raises(ValueError, match="read-only"):
        uneven.gg[2] = 0


@pytest.mark.parametrize(
    ("name", "factor", "message"),
    [
        ("tt", TO_DL, "D_l"),
        ("tt", 1e-12, "unit K²"),
        ("tt", 1e-6 * TO_DL, "D_l in the unit mK²"),
        ("tt", 2.7255e6**-2, "ΔT/T"),
        ("gg", TO_DL, "D_l"),
        ("gt", TO_DL, "D_l"),
        ("gt", 1e-6, "unit is probably K"),
        ("gt", 1e-3, "mK"),
        ("gt", np.where(ELL == 7, 100, 1), "impossible at l=7"),
        ("gg", np.where(ELL == 9, -1, 1), "negative at l=9"),
        ("tt", np.where(ELL == 11, np.nan, 1), "not finite at l=11"),
        ("gt", np.ones((2, 1)), "shape"),
        ("tt", 1j, "real"),
    ],
)
def test_slips_are_named(spectra, name, factor, message):
    with pytest.raises(isw.InputError, match=message):
        dataclasses.replace(spectra, **{name: getattr(spectra, name) * factor})


def test_a_cmb_spectrum_takes_the_same_forms_everywhere(spectra):
    for form in ("planck18", isw.as_cosmology("planck18"), spectra):
        assert isw.forecast("2mass", cl=form, lmax=10) == isw.forecast("2mass", cl=spectra.tt, lmax=10)


def test_a_spectrum_that_starts_at_the_quadrupole_is_named(spectra):
    with pytest.raises(isw.InputError, match="starts at l=2"):
        dataclasses.replace(spectra, tt=spectra.tt[2:])


def test_toy_null_and_measured_spectra_pass(spectra):
    measured = spectra.tt * np.random.default_rng(1).chisquare(2 * ELL + 1) / (2 * ELL + 1)
    for tt in (np.ones(201), 1 / (ELL + 1.0) ** 2, measured):
        assert isw.Spectra(tt, spectra.gg, np.zeros(201)).lmax == 200


def test_impossible_tracer_covariances(spectra):
    gg, gt = np.tile(spectra.gg, (2, 2, 1)), np.tile(spectra.gt, (2, 1))
    assert isw.Spectra(spectra.tt, gg, gt).tracers == 2
    with pytest.raises(isw.InputError, match="gt is impossible at l=2"):
        isw.Spectra(spectra.tt, gg, gt * [[1], [-1]])
    gg[0, 1, 5] *= 1.1
    with pytest.raises(isw.InputError, match="symmetric"):
        isw.Spectra(spectra.tt, gg, gt)
    gg[1, 0, 5] *= 1.1
    with pytest.raises(isw.InputError, match="gg is impossible at l=5"):
        isw.Spectra(spectra.tt, gg, gt)


def test_the_preset_is_plancks_best_fit(data):
    published = isw.read_cmb_spectrum(data / "spectra" / "planck_bestfit_dl.txt")
    assert published[2] == pytest.approx(1016.73 * np.pi / 3)
    assert_allclose(isw.cmb_spectrum(lmax=2508), published, rtol=0.01)


def test_the_cmb_spectrum_keeps_falling_beyond_its_table():
    tail = isw.cmb_spectrum("wmap7", 9000)[3500:]
    assert (tail > 0).all()
    assert (np.diff(tail) < 0).all()
    assert np.abs(np.diff(np.log(tail))).max() < 0.01


@pytest.mark.parametrize(
    ("header", "first", "factor"),
    [
        ("#    L    TT    EE    BB    TE", 2, TO_DL),
        ("# dimensionless total [l(l+1)/2pi] C_l's\n# 1:l 2:TT 3:EE 4:TE 5:BB", 2, TO_DL / 2.7255e6**2),
        ("ell EE C_l BB TE", 0, 1.0),
        ("", 0, 1e-12),
    ],
)
def test_spectrum_files(tmp_path, header, first, factor):
    tt = isw.cmb_spectrum(lmax=200)
    columns = np.column_stack([ELL, np.ones((201, 4))])
    columns[:, 2 if "EE C_l" in header else 1] = tt * factor
    np.savetxt(tmp_path / "cl.txt", columns[first:], header=header, comments="")
    assert_allclose(isw.read_cmb_spectrum(tmp_path / "cl.txt"), tt, rtol=1e-12)


@pytest.mark.parametrize(
    ("rows", "message"),
    [([[47.7, 1479], [76.5, 2035]], "unbinned"), ([[2, 0.03], [3, 0.04], [4, 30]], "resemble")],
)
def test_bad_spectrum_files(tmp_path, rows, message):
    np.savetxt(tmp_path / "cl.txt", rows)
    with pytest.raises(isw.InputError, match=message):
        isw.read_cmb_spectrum(tmp_path / "cl.txt")
