import healpy as hp
import numpy as np
import pytest
from pytest import approx
from scipy.spatial.transform import Rotation

import isw
from isw.harmonics.transforms import rotate
from isw.sky.kinetic import kinetic_quadrupole
from tests.multipoles.reference import harmonics, real_modes

NAMES = ("power2", "power3", "axes", "areas", "features", "ecliptic2", "ecliptic3")


def test_reference_sky(vector_path):
    found = isw.alignments(real_modes([1, 2 + 3j, -1 + 2j], [2, -1 + 1j, 3 - 2j, 1 + 4j]))
    assert (found.power2, found.power3) == approx((7.06648, 18.55292), abs=1e-5)
    assert (found.axes, found.features) == approx((0.79187, 1.73748), abs=1e-5)
    assert found.areas == approx([0.3287, 0.2631, 0.2108], abs=5e-5)
    assert found.ecliptic2 == approx(0.23248, abs=2e-5)
    assert found.ecliptic3 == approx([0.0097, 0.0269, 0.2159], abs=5e-5)


def test_the_official_wmap9_ilc():
    quadrupole = real_modes([12.563, -1.727 + 6.209j, -13.846 - 18.017j])
    octopole = real_modes([-6.845, -11.271 + 1.581j, 21.857 + 0.535j, -12.061 + 32.853j])
    for modes, expected in (quadrupole, (240.34, 59.93)), (octopole, (238.14, 62.91)):
        assert np.ravel(hp.vec2ang(isw.angular_momentum_axis(modes), lonlat=True)) == approx(
            expected, abs=0.01
        )
    assert isw.alignments(np.r_[quadrupole, octopole]).axes == approx(0.9985, abs=5e-5)
    assert isw.alignments(np.r_[quadrupole - kinetic_quadrupole(), octopole]).axes == approx(0.9948, abs=5e-5)


def test_isotropic_skies():
    found = isw.alignments(np.random.default_rng(0).standard_normal((1_000_000, 12)))
    assert np.mean(found.axes > 0.98) == approx(0.02, abs=5e-4)
    assert np.mean(found.areas[:, 2] > 0.7) == approx(0.0021, abs=2e-4)
    assert found.areas.mean(axis=0) == approx([0.640, 0.395, 0.194], abs=1.5e-3)
    assert found.ecliptic3.mean(axis=0) == approx([0.251, 0.477, 0.771], abs=1.5e-3)
    assert np.mean(found.ecliptic3[:, 1] < 0.02) == approx(0.00131, abs=1.5e-4)
    assert np.mean(found.ecliptic2 < 0.02) == approx(0.02, abs=5e-4)
    assert (found.features.mean(), found.features.std()) == approx((35 * np.pi / 72, 0.354), abs=1.5e-3)


def test_features_equal_a_sum_over_pixels():
    modes = np.random.default_rng(1).standard_normal(12)
    directions = np.transpose(hp.pix2vec(32, np.arange(12288)))
    product = (harmonics(2, directions) @ modes[:5]) * (harmonics(3, directions) @ modes[5:])
    found = isw.alignments(modes)
    assert found.features == approx(4 * np.pi * np.mean(product**2) / (found.power2 * found.power3), rel=1e-3)


def test_turning_the_sky_and_the_pole_together_changes_nothing(vector_path):
    modes = np.random.default_rng(2).standard_normal((301, 16))
    turn, pole = Rotation.random(rng=3).as_matrix(), np.array([1.0, 2.0, -0.5])
    before, after = (
        isw.alignments(modes[:, 4:], pole=pole),
        isw.alignments(rotate(modes, turn)[:, 4:], pole=turn @ pole),
    )
    for name in NAMES:
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), atol=1e-10)
    assert abs(isw.alignments(modes[:, 4:]).ecliptic2 - before.ecliptic2).max() > 0.1
    assert isw.alignments(modes[:, 4:], pole=(96.384, 29.811)).ecliptic3 == approx(
        isw.alignments(modes[:, 4:]).ecliptic3, abs=3e-5
    )


def test_shapes_and_workers():
    modes = np.random.default_rng(4).standard_normal((3, 2000, 12))
    one, three = isw.alignments(modes, workers=1), isw.alignments(modes, workers=3)
    assert (one.axes.shape, one.areas.shape) == ((3, 2000), (3, 2000, 3))
    assert all((getattr(one, name) == getattr(three, name)).all() for name in NAMES)


def test_degenerate_skies_are_finite(vector_path):
    found = isw.alignments(
        [np.r_[quadrupole, octopole] for quadrupole in np.eye(5) for octopole in np.eye(7)]
    )
    assert all(np.isfinite(getattr(found, name)).all() for name in NAMES)
    assert found.areas[0] == approx(0)
    assert (found.axes[-1], *found.areas[-1]) == approx((1, *[np.sqrt(0.75)] * 3))


def test_bad_input():
    with pytest.raises(isw.InputError, match="5 for l = 2"):
        isw.alignments(np.ones(16))
    with pytest.raises(isw.InputError, match="all zero"):
        isw.alignments(np.r_[np.zeros(5), np.ones(7)])
    for pole in (0, 0, 0), (10, 100), "north", (1, np.nan):
        with pytest.raises(isw.InputError, match="pole="):
            isw.alignments(np.ones(12), pole=pole)
