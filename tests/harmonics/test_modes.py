import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from isw import InputError
from isw.harmonics.modes import alm_from_modes, cross_power, modes_from_alm
from isw.harmonics.transforms import analyse, pixel_area, rotate, synthesise


@given(lmax=st.integers(0, 20))
def test_modes_round_trip_and_keep_healpys_power(lmax):
    modes = np.random.default_rng(lmax).standard_normal((2, (lmax + 1) ** 2))
    alm = alm_from_modes(modes)
    np.testing.assert_allclose(modes_from_alm(alm, lmax), modes)
    np.testing.assert_allclose(cross_power(modes[0], modes[1]), hp.alm2cl(alm[0], alm[1]), atol=1e-14)


def test_analysis_is_the_adjoint_of_synthesis():
    rng = np.random.default_rng(1)
    modes, sky = rng.standard_normal(21**2), rng.standard_normal(12 * 8**2)
    np.testing.assert_allclose(synthesise(modes, 8) @ sky * pixel_area(8), modes @ analyse(sky, 20))


def test_rotation_carries_a_point_source_to_the_rotated_direction():
    matrix = Rotation.random(rng=2).as_matrix()
    source = np.zeros(12 * 32**2)
    source[5000] = 1
    turned = synthesise(rotate(analyse(source, 64), matrix), 32)
    assert np.dot(hp.pix2vec(32, turned.argmax()), matrix @ hp.pix2vec(32, 5000)) > 0.999


def test_a_long_spectrum_is_summed_in_pieces_to_the_same_digits():
    first, second = np.random.default_rng(0).standard_normal((2, 2, 301**2))
    whole = np.add.reduceat(first * second[0], np.arange(301) ** 2, axis=-1) / (2 * np.arange(301) + 1)
    np.testing.assert_array_equal(cross_power(first, second[0]), whole)


def test_modes_may_start_above_the_monopole_but_must_be_whole_multipoles():
    modes = np.random.default_rng(0).standard_normal((2, 12))
    again = modes_from_alm(alm_from_modes(modes, lmin=2), 3)
    assert again == pytest.approx(np.c_[np.zeros((2, 4)), modes])
    with pytest.raises(InputError, match="whole multipoles from lmin=0"):
        alm_from_modes(modes)
