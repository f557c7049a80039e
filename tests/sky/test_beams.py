import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from click.testing import CliRunner

import isw
from isw.cli.main import isw as command

FWHM, ELL = 240, np.arange(41)
BEAM = hp.gauss_beam(np.radians(FWHM / 60), 40)
WRITERS = {
    "wmap.txt": lambda path: np.savetxt(
        path, np.c_[ELL, BEAM, 0 * ELL], header="Beam transfer function (amplitude)"
    ),
    "bare.txt": lambda path: np.savetxt(path, BEAM),
    "headed.csv": lambda path: Table({"error": 0 * BEAM, "ell": ELL, "b_l": BEAM}).write(path),
    "healpix.fits": lambda path: hp.write_cl(path, [BEAM, BEAM / 2, BEAM / 2], dtype=float),
    "squared.fits": lambda path: Table({"TT_2_TT": BEAM[None] ** 2, "TT_2_EE": 0 * BEAM[None]}).write(path),
}


@pytest.fixture
def cmb(tmp_path):
    values = hp.smoothing(isw.simulate("euclid", 16, rng=1).cmb, fwhm=np.radians(FWHM / 60))
    isw.write_map(tmp_path / "cmb.fits", isw.SkyMap(values, unit="uK"))
    return tmp_path / "cmb.fits"


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_gives_the_window_of_its_gaussian_even_past_its_end(cmb, tmp_path, name):
    WRITERS[name](tmp_path / name)
    tabled, plain = isw.read_map(cmb, beam=tmp_path / name), isw.read_map(cmb, fwhm_arcmin=FWHM)
    np.testing.assert_allclose(isw.observe(tabled).window(64), isw.observe(plain).window(64), rtol=1e-6)


def test_a_beam_in_the_map_s_own_file_is_used_unless_another_is_given(cmb):
    plain = isw.power_spectrum(isw.read_map(cmb, fwhm_arcmin=FWHM)).values
    fits.append(
        cmb, Table({"INT_BEAM": BEAM, "POL_BEAM": 0 * BEAM}).as_array(), fits.Header({"EXTNAME": "BEAMTF"})
    )
    np.testing.assert_allclose(isw.power_spectrum(cmb).values, plain, rtol=1e-8)
    assert isw.read_map(cmb, fwhm_arcmin=5).beam is None
    with pytest.raises(isw.InputError, match="holds a beam"):
        isw.read_map(cmb, hdu="BEAMTF")


def test_the_command_takes_a_beam_table(cmb, tmp_path):
    np.save(tmp_path / "g.npy", isw.simulate("euclid", 16, rng=1).galaxies)
    np.savetxt(tmp_path / "nz.txt", [[0, 0], [0.7, 1], [2, 0]])
    np.savetxt(tmp_path / "b.txt", BEAM)
    line = f"detect --cmb {cmb} --galaxies {tmp_path}/g.npy --nz {tmp_path}/nz.txt --simulations 10 --seed 1"
    for name, option in (("a", f"--cmb-beam {tmp_path}/b.txt"), ("b", f"--cmb-fwhm {FWHM}")):
        assert CliRunner().invoke(command, f"{line} {option} --json {tmp_path}/{name}.json").exit_code == 0
    tabled, plain = (isw.load_result(tmp_path / f"{name}.json").exact for name in "ab")
    assert (tabled.value, tabled.error) == pytest.approx((plain.value, plain.error))


def test_multipoles_that_a_file_of_harmonics_lacks_are_not_analysed(tmp_path):
    hp.write_alm(tmp_path / "alm.fits", hp.map2alm(isw.simulate("euclid", 16, rng=1).cmb, lmax=26))
    with pytest.raises(isw.InputError, match="lmax"):
        isw.power_spectrum(tmp_path / "alm.fits", lmax=30)


@pytest.mark.parametrize("beam", [BEAM * 1e-6, BEAM[:2], [1, 1, np.nan], "text"])
def test_a_bad_beam_is_refused(beam):
    with pytest.raises(isw.InputError, match="beam"):
        isw.SkyMap(np.ones(12), beam=beam)
