import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import isw
from bench import baselines
from isw._core import alignment
from tests.multipoles.reference import axis_of_dispersion, multipole_of, unit, zonal

X, Y, Z = np.eye(3)
A, B = unit([[0.3, -0.5, 0.8], [-0.7, 0.2, 0.1]])


def separation(found, expected):
    """The largest sine between any axis of one set and the nearest of the other."""
    sines = np.linalg.norm(np.cross(found[..., None, :], expected[..., None, :, :]), axis=-1)
    return max(sines.min(axis=-1).max(), sines.min(axis=-2).max())


def misfit(vectors, modes):
    rebuilt = multipole_of(vectors)
    return min(np.linalg.norm(unit(modes) - sign * rebuilt) for sign in (1, -1))


@pytest.mark.parametrize("ell", [1, 2, 3, 4, 10, 50])
def test_matches_companion_eigenvalues(vector_path, ell):
    modes = np.random.default_rng(ell).standard_normal((150 // ell + 1, 2 * ell + 1))
    vectors = isw.multipole_vectors(modes)
    assert separation(vectors, baselines.multipole_vectors(modes)) < 1e-10
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-1), 1, atol=1e-14)
    assert (np.diff(vectors[..., 2], append=0) <= 0).all()


@given(st.integers(1, 12), st.integers(0, 2**32), st.sampled_from([1e-200, 1.0, 1e200]))
def test_vectors_rebuild_the_multipole_in_any_unit(ell, seed, scale):
    modes = np.random.default_rng(seed).standard_normal(2 * ell + 1)
    vectors = isw.multipole_vectors(scale * modes)
    assert misfit(vectors, modes) < 1e-10
    assert ell == 1 or misfit(vectors * [1, -1, 1], modes) > 1e-3


@pytest.mark.parametrize(
    "vectors",
    [
        [Z, A],
        [X, Y],
        [X, Y, Z],
        [Z, Z],
        [X, X],
        [A, A],
        [A, A, B],
        [Z, Z, A],
        [X, X, Y],
        [B, B, B],
        [A] * 4 + [B] * 3 + [Y],
    ],
)
def test_polar_equatorial_and_repeated_vectors(vector_path, vectors):
    modes = multipole_of(np.array(vectors))
    found = isw.multipole_vectors(modes)
    assert separation(found, np.array(vectors)) < 1e-9
    assert misfit(found, modes) < 1e-9


@pytest.mark.parametrize("gap", [1e-2, 1e-3, 1e-4, 1e-5, 1e-7, 1e-10])
def test_nearly_repeated_vectors(gap):
    modes = multipole_of(unit([A, A + gap * X, A + gap * Y, B]))
    assert misfit(isw.multipole_vectors(modes), modes) < 1e-9


@pytest.mark.parametrize("ell", [2, 3, 10, 30, 50])
@pytest.mark.parametrize("axis", [X, Z, A, B], ids=list("XZAB"))
def test_a_zonal_sky_has_one_repeated_vector(ell, axis):
    assert separation(isw.multipole_vectors(zonal(ell, axis)), axis[None]) < 1e-7


@pytest.mark.parametrize("ell", [2, 3, 7, 50])
def test_a_pure_mode_has_m_vectors_on_the_equator_and_the_rest_at_the_pole(ell):
    heights = isw.multipole_vectors(np.eye(2 * ell + 1))[..., 2]
    m = (np.arange(2 * ell + 1) + 1) // 2
    np.testing.assert_allclose(heights, np.arange(ell) < (ell - m)[:, None], atol=1e-9)


def test_a_sky_s_vectors_depend_on_neither_its_batch_nor_the_workers():
    modes = np.random.default_rng(0).standard_normal((10_000, 12))[:, 5:]
    together = isw.multipole_vectors(modes, workers=3)
    assert (together == isw.multipole_vectors(modes, workers=1)).all()
    assert (together[::-1] == isw.multipole_vectors(modes[::-1])).all()
    assert (together[77] == isw.multipole_vectors(modes[77])).all()
    assert isw.multipole_vectors(np.asfortranarray(modes.reshape(4, -1, 7))).shape == (4, 2500, 3, 3)
    assert isw.multipole_vectors(modes[:0]).shape == (0, 3, 3)


@pytest.mark.parametrize("ell", [2, 3, 5])
def test_the_axis_is_that_of_a_search(vector_path, ell):
    modes = np.random.default_rng(ell).standard_normal(2 * ell + 1)
    searched = axis_of_dispersion(modes, np.transpose(hp.pix2vec(64, np.arange(6 * 64**2))))
    assert isw.angular_momentum_axis(modes) @ searched > np.cos(np.radians(1))


def test_the_axis_of_a_sectoral_sky_is_exact(vector_path):
    in_plane = unit([np.cross(A, B), np.cross(A, np.cross(A, B))])
    angles = np.pi * np.arange(3) / 3
    modes = multipole_of(np.column_stack([np.cos(angles), np.sin(angles)]) @ in_plane)
    np.testing.assert_allclose(isw.angular_momentum_axis(modes), A, atol=1e-12)


@pytest.mark.parametrize("function", [isw.multipole_vectors, isw.angular_momentum_axis])
@pytest.mark.parametrize(
    ("modes", "message"),
    [
        (np.ones(6), "2l \\+ 1"),
        (np.ones(1), "2l \\+ 1"),
        (np.ones(301), "l <= 128"),
        (np.zeros((2, 5)), "all zero"),
        ([1, 2, np.nan], "not finite"),
        ([1, 2, np.inf], "not finite"),
        (np.ones(3, complex), "real modes"),
    ],
)
def test_bad_modes(function, modes, message):
    with pytest.raises(isw.InputError, match=message):
        function(modes)


def test_the_wrapper_checks_shapes():
    with pytest.raises(ValueError, match="do not match"):
        alignment.vectors(np.ones((4, 5)), np.empty((3, 2, 3)), np.empty(4, np.uint8))
    with pytest.raises(ValueError, match="contiguous"):
        alignment.axes(np.ones((5, 4)).T, np.empty((4, 3)))
