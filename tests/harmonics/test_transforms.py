import threading
import time

import ducc0
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

from isw import InputError
from isw._core import sht
from isw.harmonics.modes import alm_from_modes
from isw.harmonics.transforms import analyse, crew, iteration, pixel_area, rings, rotate, synthesise
from isw.harmonics.transforms.rings import Layout, add_maps_to_alm, alm_to_maps
from isw.harmonics.transforms.rotation import euler_angles, rotate_alm


def assert_close(ours, theirs, tolerance=1e-11):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


def random_alm(layout, rng):
    alm = rng.standard_normal((layout.fields, 2 * layout.size)).view(complex)
    alm[:, : layout.lmax + 1].imag = 0
    return alm


def ducc_options(nside, layout):
    return layout._asdict() | ducc0.healpix.Healpix_Base(nside, "RING").sht_info()


def check_against_ducc(nside, layout):
    rng, options = np.random.default_rng(nside), ducc_options(nside, layout)
    alm, maps = random_alm(layout, rng), np.full((layout.fields, 12 * nside**2), np.nan)
    alm_to_maps(alm, maps, layout)
    assert_close(maps, ducc0.sht.synthesis(alm=alm, **options))
    maps, alm = rng.standard_normal(maps.shape), np.zeros_like(alm)
    add_maps_to_alm(maps, alm, layout)
    assert_close(alm, ducc0.sht.adjoint_synthesis(map=maps, **options) * pixel_area(nside))


def values_at(modes, directions):
    """The field from SciPy's spherical harmonics."""
    m, ell = np.triu_indices(int(np.sqrt(modes.size)))
    theta, phi = ducc0.healpix.vec2ang(directions).T
    return ((1 + (m > 0)) * alm_from_modes(modes) @ sph_harm_y(ell[:, None], m[:, None], theta, phi)).real


def test_synthesis_is_the_sum_of_harmonics(vector_path):
    modes = np.random.default_rng(0).standard_normal(14**2)
    centres = ducc0.healpix.Healpix_Base(5, "RING").pix2vec(np.arange(300))
    assert_close(synthesise(modes, 5), values_at(modes, centres), 1e-13)


@pytest.mark.parametrize(
    ("nside", "lmax", "mmax", "spin"),
    [
        (1, 0, 0, 0),
        (1, 2, 2, 2),
        (2, 1200, 1200, 0),
        (8, 700, 700, 2),
        (13, 60, 50, 1),
        (33, 70, 70, 3),
        (16, 40, 40, rings.MAX_SPIN),
        (64, 191, 191, 2),
        (150, 330, 330, 0),
        (256, 20, 3, 2),
    ],
)
def test_transforms_match_ducc(nside, lmax, mmax, spin, vector_path):
    check_against_ducc(nside, Layout(lmax, mmax, spin))


@given(st.integers(1, 70), st.integers(0, 150), st.integers(0, 150), st.integers(0, 4))
def test_any_shape_matches_ducc(nside, lmax, mmax, spin):
    check_against_ducc(nside, Layout(lmax, min(mmax, lmax), min(spin, lmax)))


@pytest.mark.parametrize(
    ("nside", "layout", "iterations", "weighted", "nodes"),
    [
        (3, Layout(11, 11), 1, False, None),
        (9, Layout(26, 20, 2), 2, False, None),
        (40, Layout(30, 30), 3, False, 31),
        (64, Layout(80, 80, 2), 3, True, 81),
        (75, Layout(90, 90), 4, False, 48),
        (100, Layout(200, 150, 2), 1, False, 80),
        (112, Layout(335, 335), 3, False, 96),
    ],
)
def test_iterations_match_the_plain_loop(nside, layout, iterations, weighted, nodes, vector_path):
    rng, options = np.random.default_rng(nside), ducc_options(nside, layout)
    maps = 3 + rng.standard_normal((layout.fields, 12 * nside**2))
    weights = tuple(1 + 0.01 * rng.standard_normal(2 * nside)) if weighted else None
    factors = pixel_area(nside) * np.array(weights + weights[-2::-1] if weighted else [1.0] * (4 * nside - 1))
    expected = alm = ducc0.sht.adjoint_synthesis(map=maps, ringfactor=factors, **options)
    for _ in range(iterations):
        residual = maps - ducc0.sht.synthesis(alm=expected, **options)
        expected = expected + ducc0.sht.adjoint_synthesis(map=residual, ringfactor=factors, **options)
    iteration.refine(alm, nside, layout, iterations, ring_weights=weights)
    assert_close(alm, expected)
    rule = iteration._error_rule(nside, layout.lmax, weights)
    assert (rule and rule[0].size) == nodes


@pytest.mark.parametrize("theta", [0, 1e-9, 1, 2, np.pi - 1e-9, np.pi])
def test_rotation_moves_the_field(theta, vector_path):
    rng = np.random.default_rng(1)
    modes, directions = rng.standard_normal(20**2), rng.standard_normal((9, 3))
    matrix = Rotation.from_euler("zyz", [0.3, theta, 2.5]).as_matrix()
    assert_close(values_at(rotate(modes, matrix), directions @ matrix.T), values_at(modes, directions))
    assert_close(Rotation.from_euler("zyz", euler_angles(matrix)).as_matrix(), matrix, 1e-15)


def test_rotation_survives_underflow_of_its_first_column():
    alm = random_alm(Layout(1100, 1100), np.random.default_rng(2))
    expected = ducc0.sht.rotate_alm(alm, 1100, 0.3, 1.1, -2.0)
    rotate_alm(alm, 1100, 0.3, 1.1, -2.0, workers=2)
    assert_close(alm, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_stacks_keep_their_shape_and_precision(shape, dtype):
    rng = np.random.default_rng(3)
    modes, maps = rng.standard_normal((*shape, 100)).astype(dtype), rng.standard_normal((*shape, 432), dtype)
    fields, analysed, turned = synthesise(modes, 6), analyse(maps[..., ::-1], 9), rotate(modes, np.eye(3))
    assert (fields.shape, analysed.shape) == (maps.shape, modes.shape)
    assert fields.dtype == analysed.dtype == turned.dtype == dtype
    np.testing.assert_allclose(turned, modes, atol=1e-6)
    adjoint = pixel_area(6) * (fields * maps[..., ::-1]).sum(axis=-1)
    np.testing.assert_allclose((analysed * modes).sum(axis=-1), adjoint, atol=1e-5)


@pytest.mark.parametrize("dtype", [bool, np.float32, ">f4", np.int16])
def test_narrow_maps_are_analysed_in_double_precision(dtype, vector_path):
    sky = np.random.default_rng(5).integers(0, 3, 12 * 9**2).astype(dtype)
    np.testing.assert_array_equal(analyse(sky, 12, dtype=float), analyse(sky.astype(float), 12))


def test_results_do_not_depend_on_workers(monkeypatch):
    monkeypatch.setattr(crew, "_COST_OF_A_THREAD", 1e3)
    maps, matrix = np.random.default_rng(4).standard_normal((7, 12 * 64**2)), np.eye(3)[[1, 2, 0]]
    results = []
    for workers in (1, 2, 5):
        modes = rotate(analyse(maps, 100, workers), matrix, workers)
        alm = alm_from_modes(modes[:1])
        iteration.refine(alm, 64, Layout(100, 100), 3, workers)
        results.append((synthesise(modes, 40, workers).tobytes(), alm.tobytes()))
    assert len(set(results)) == 1


def test_an_interrupt_stops_the_crew():
    started = []

    def work(first, stop):
        started.append(first)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        time.sleep(0.01)

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt), crew.Crew(2) as both:
        both.share(work, 1000, 1e12, lambda pieces: range(pieces + 1))
    assert len(started) < 1000
    assert threading.active_count() == before


def test_lmax_far_beyond_the_rings_is_refused():
    with pytest.raises(InputError, match="use lmax <= 1200"):
        analyse(np.ones(48), 1201)


def test_kernel_checks_every_shape():
    angles, orders = np.full((2, 16), 0.5), np.array([[0, 3]], np.int32)
    band = sht.Band(2, 2, 0, angles, orders, np.zeros(192))
    for call in (
        lambda: sht.Band(2, 2, 0, angles, orders, np.zeros(191)),
        lambda: sht.Band(2, 1, 0, angles, orders, np.zeros(192)),
        lambda: sht.Band(2, 2, 3, angles, orders, np.zeros(999)),
        lambda: band.from_alm(np.zeros(5, complex), np.zeros(6, complex), 0, 3),
        lambda: band.add_to_alm(np.zeros(6, complex), np.zeros(6, complex), 0, 4),
        lambda: band.to_pixels(np.zeros(47), 0, 0, 0, 1),
        lambda: band.to_pixels(np.zeros(48), 1, 0, 0, 1),
        lambda: band.to_pixels(np.zeros(48), 0, -1, 0, 1),
        lambda: band.from_pixels(np.zeros(48), 0, 0, np.ones(16), False, 0, 2),
        lambda: band.alias(np.zeros(16, np.int32), np.ones(16), np.ones(16), 0, 1),
        lambda: sht.rotate(np.zeros((1, 6), complex), np.ones((3, 4), complex), 0, 3),
    ):
        with pytest.raises(ValueError, match=r"\w"):
            call()
