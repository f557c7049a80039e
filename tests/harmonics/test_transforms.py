from contextlib import contextmanager
from unittest.mock import patch

import ducc0
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

from isw import InputError
from isw._base import workers as scheduler
from isw._core import sht
from isw.harmonics.modes import alm_from_modes
from isw.harmonics.transforms import analyse, interpolation, iteration, pixel_area, rings, rotate, synthesise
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


@contextmanager
def summed_on(nodes):
    """Plan with these nodes, whether or not they would be quickest."""
    uncached = rings._map_plan.__wrapped__
    with patch.multiple(rings, _quickest_nodes=lambda *shape: (nodes, 1e-3), _map_plan=uncached):
        yield


@pytest.mark.parametrize(
    ("nside", "layout", "northern"),
    [
        (20, Layout(0, 0), 16),
        (37, Layout(40, 31, 1), 48),
        (50, Layout(150, 150, 2), 112),
        (8, Layout(30, 30, 3), 96),
        (300, Layout(20, 20, 2), 32),
        (200, Layout(900, 12), 560),
    ],
)
def test_interpolated_transforms_match_ducc(nside, layout, northern, vector_path):
    with summed_on(interpolation.Nodes.for_band_limit(layout.lmax, northern)):
        check_against_ducc(nside, layout)


@given(st.integers(30, 90), st.integers(0, 80), st.integers(0, 3), st.data())
def test_any_nodes_match_ducc(nside, lmax, spin, data):
    with summed_on(data.draw(st.sampled_from(interpolation.candidate_nodes(lmax + 30, 400)))):
        check_against_ducc(nside, Layout(lmax, lmax, min(spin, lmax)))


def test_too_few_nodes_are_seen_to_fail():
    with summed_on(interpolation.Nodes(48, 20.0)), pytest.raises(AssertionError):
        check_against_ducc(40, Layout(80, 80))


def test_interpolation_holds_at_the_band_limit():
    """A zonal harmonic of degree lmax has the most weight at the highest frequency in θ."""
    nside, layout = 512, Layout(700, 700)
    assert rings._quickest_nodes(nside, layout)[0].northern < 1.2 * nside
    alm, sky = np.zeros((1, layout.size), complex), np.empty((1, 12 * nside**2))
    alm[0, layout.lmax] = 1
    alm_to_maps(alm, sky, layout)
    assert_close(sky, ducc0.sht.synthesis(alm=alm, **ducc_options(nside, layout)))


@pytest.mark.parametrize("nodes", [None, interpolation.Nodes.for_band_limit(300, 208)])
@pytest.mark.parametrize("spin", [0, 1, 2])
def test_a_sky_is_the_same_in_any_stack_and_on_any_threads(spin, nodes, vector_path, monkeypatch):
    monkeypatch.setattr(scheduler, "THREAD_SECONDS", 1e-9)
    layout, rng = Layout(300, 40, spin), np.random.default_rng(6)
    alm = np.vstack([random_alm(layout, rng) for _ in range(10 // layout.fields)])

    def there_and_back(alm, workers):
        maps, back = np.empty((len(alm), 12 * 110**2)), np.zeros_like(alm)
        alm_to_maps(alm, maps, layout, workers)
        add_maps_to_alm(maps, back, layout, workers)
        return np.hstack([maps, back.view(float), iteration.excess(alm, 110, layout, workers).view(float)])

    with summed_on(nodes):
        alone = [there_and_back(sky, 1) for sky in np.split(alm, len(alm) // layout.fields)]
        np.testing.assert_array_equal(there_and_back(alm, 3), np.vstack(alone))


@pytest.mark.parametrize(("nside", "layout"), [(6, Layout(17, 17, 2)), (75, Layout(90, 90))])
def test_excess_is_a_round_trip_less_its_start(nside, layout):
    alm, options = random_alm(layout, np.random.default_rng(7)), ducc_options(nside, layout)
    back = ducc0.sht.adjoint_synthesis(map=ducc0.sht.synthesis(alm=alm, **options), **options)
    assert_close(alm + iteration.excess(alm, nside, layout), back * pixel_area(nside))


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
    monkeypatch.setattr(scheduler, "THREAD_SECONDS", 1e-9)
    maps, matrix = np.random.default_rng(4).standard_normal((7, 12 * 64**2)), np.eye(3)[[1, 2, 0]]
    results = []
    for workers in (1, 2, 5):
        modes = rotate(analyse(maps, 100, workers), matrix, workers)
        alm = alm_from_modes(modes[:1])
        iteration.refine(alm, 64, Layout(100, 100), 3, workers)
        results.append((synthesise(modes, 40, workers).tobytes(), alm.tobytes()))
    assert len(set(results)) == 1


def test_lmax_far_beyond_the_rings_is_refused():
    with pytest.raises(InputError, match="use lmax <= 1200"):
        analyse(np.ones(48), 1201)


def test_kernel_checks_every_shape():
    table, groups, synthesis = (
        np.full((6, 16), 0.5),
        [[0, 3, 0, 0, 0]],
        [(sht.FROM_ALM, 0, 1), (sht.TO_PIXELS, 0, 1)],
    )
    plan, alm, sky = (
        sht.Plan(2, 2, 0, 2, table, groups, synthesis),
        np.zeros((1, 6), complex),
        np.zeros((1, 48)),
    )
    for call in (
        lambda: sht.Plan(2, 1, 0, 2, table, groups, synthesis),
        lambda: sht.Plan(2, 2, 3, 2, table, groups, synthesis),
        lambda: sht.Plan(2, 2, 0, 0, table, groups, synthesis),
        lambda: sht.Plan(2, 2, 0, 2, table[:, 1:], groups, synthesis),
        lambda: sht.Plan(2, 2, 0, 2, table, [[0, 3, 1, 0, 0]], synthesis),
        lambda: sht.Plan(2, 2, 0, 2, table, [[0, 3, 0, 0, 24]], synthesis),
        lambda: sht.Plan(2, 2, 0, 2, table, groups, synthesis, nodes=16),
        lambda: sht.Plan(2, 2, 0, 2, table, groups, [(sht.FROM_ALM, 0, 2)]),
        lambda: sht.Plan(2, 2, 0, 2, table, groups, [(sht.SPREAD, 0, 1)]),
        lambda: sht.Plan(2, 2, 0, 2, table, groups, [(sht.ALIAS, 0, 1)]),
        lambda: sht.Job(sht.Plan(2, 2, 2, 2, table, groups, synthesis), alm, sky),
        lambda: sht.Job(plan, alm[:, 1:], sky),
        lambda: sht.Job(plan, alm.real, sky),
        lambda: sht.Job(plan, alm, sky[:, 1:]),
        lambda: sht.Job(plan, alm, sky.astype(np.uint8)),
        lambda: sht.Job(plan, alm, sky.astype(">f8")),
        lambda: sht.Job(plan, alm, np.zeros((1, 96))[:, ::2]),
        lambda: sht.Job(plan, alm, np.broadcast_to(sky, sky.shape)),
        lambda: sht.Job(plan, alm, sky.repeat(2, axis=0)),
        lambda: sht.Job(plan, alm, sky).run(1, thread=1),
        lambda: sht.rotate(np.zeros((1, 6), complex), np.ones((3, 4), complex), 0, 3),
    ):
        with pytest.raises(ValueError, match=r"\w"):
            call()
