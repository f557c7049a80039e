import itertools

import healpy as hp
import numpy as np
import pytest

from isw import InputError
from isw.harmonics.transforms import rotate, synthesise
from isw.sky.frames import FRAMES, LETTERS, frame_name, frame_rotation, unit_vectors
from isw.sky.kinetic import kinetic_quadrupole
from isw.sky.resampling import resample
from tests.sky.ordinary import directions


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(FRAMES, 2)))
def test_rotations_match_healpy(source, target):
    expected = hp.Rotator(coord=[LETTERS[source], LETTERS[target]]).mat
    np.testing.assert_allclose(frame_rotation(source, target), expected, atol=5e-7)


def test_frame_spellings():
    assert [frame_name(name) for name in ("G", "C", "ICRS", " Ecliptic")] == [
        "galactic",
        "equatorial",
        "equatorial",
        "ecliptic",
    ]
    with pytest.raises(InputError, match="supergalactic"):
        frame_name("supergalactic")


def test_kinetic_quadrupole_is_the_second_order_doppler_term():
    modes = np.concatenate([np.zeros(4), kinetic_quadrupole()])
    cosine = directions(4) @ unit_vectors(263.99, 48.26)
    np.testing.assert_allclose(synthesise(modes, 4), 3355**2 / 2.7255e6 * (cosine**2 - 1 / 3), atol=1e-10)
    turned = rotate(modes, frame_rotation("galactic", "ecliptic"))
    np.testing.assert_allclose(kinetic_quadrupole("ecliptic"), turned[4:], atol=1e-10)


@pytest.mark.parametrize(("frequency", "factor"), [(61, 1.0943), (94, 1.2185)])
def test_kinetic_quadrupole_in_a_band(frequency, factor):
    np.testing.assert_allclose(kinetic_quadrupole("G", frequency) / kinetic_quadrupole(), factor, atol=1e-4)


@pytest.mark.parametrize(("own", "nside"), [(64, 8), (32, 32), (16, 64), (24, 16), (32, 12), (60, 4)])
@pytest.mark.parametrize("frame", FRAMES)
def test_a_resampled_dipole_points_the_same_way(own, nside, frame):
    axis = unit_vectors(40, 25)
    result = resample(directions(own) @ axis, "galactic", nside, frame)
    expected = directions(nside) @ frame_rotation("galactic", frame) @ axis
    assert np.abs(result - expected).max() < 1 / own + 0.3 / nside**2


def test_degrading_is_the_exact_mean_and_spreads_nan():
    values = np.random.default_rng(0).standard_normal(12 * 16**2)
    np.testing.assert_allclose(resample(values, "galactic", 4, "galactic"), hp.ud_grade(values, 4))
    values[100] = np.nan
    assert np.isnan(resample(values, "galactic", 4, "galactic")).sum() == 1
