"""Angles, vectors, pixels and interpolation. Whole numbers must equal healpy's exactly."""

from functools import partial

import healpy
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import isw.healpy as hp
from isw._core.points import Operation
from isw.harmonics.points import evaluate, pixels_at
from tests.healpy.twins import FLOATS, HOLES, LABELS, assert_twins, fallbacks, make_maps

GRIDS = [(nside, nest) for nside in (1, 2, 4, 32, 8192) for nest in (False, True)] + [
    (3, False),
    (1001, False),
]
HUGE = [(2**22, False), (2**22, True), (2**22 - 1, False)]
ROTATORS = [
    lambda hp: hp.Rotator(coord="GC"),
    lambda hp: hp.Rotator(rot=[0, 90]),
    lambda hp: hp.Rotator(rot=[10, 20, 30], eulertype="X").get_inverse(),
]


def random_angles(count, seed=0):
    """A tenth of them lie close to a pole."""
    rng = np.random.default_rng([count, seed])
    theta, near = np.arccos(rng.uniform(-1, 1, count)), rng.random(count) < 0.1
    theta[near] = np.abs(np.pi * (theta[near] > 1.5) - 10 ** rng.uniform(-3.5, -1, near.sum()))
    return theta, rng.uniform(-7, 14, count)


def some_pixels(nside):
    """Every pixel of a small map. Of a large one, those at the ends of rings and on the edges of faces."""
    size, rng = 12 * nside**2, np.random.default_rng(nside)
    if nside <= 32:
        return np.arange(max(size, 101)) % size
    ring = np.append(rng.integers(1, nside, 50), [1, 2, nside - 1, nside])
    starts = (2 * ring * (ring - 1) + np.outer(range(5), ring)).ravel()
    marks = np.concatenate(
        [starts, size - starts, np.arange(36) * nside**2 // 3, rng.integers(0, size, 3000)]
    )
    return (marks[:, None] + [-1, 0, 1]).ravel() % size


def hard_angles(nside):
    """Centres, corners and edges of pixels, the poles and the seams, nudged by every small amount."""
    pixels = some_pixels(nside)[:: 1 + some_pixels(nside).size // 40]
    edges = np.hstack([healpy.boundaries(nside, pixel, step=2) for pixel in pixels])
    seams = np.meshgrid(
        [0, np.arccos(2 / 3), np.pi / 2, np.arccos(-2 / 3), np.pi], np.arange(-4, 9) * np.pi / 4
    )
    exact = np.hstack([healpy.vec2ang(edges.T), healpy.pix2ang(nside, pixels), np.reshape(seams, (2, -1))])
    nudges = np.append(0, np.logspace(-16, -10, 7))[:, None, None]
    theta, phi = np.hstack(exact + nudges * np.random.default_rng(0).uniform(-3, 3, exact.shape))
    return np.hstack([(theta.clip(0, np.pi), phi), random_angles(2 * theta.size + 1)])


def tamed(values):
    """A share of UNSEEN is only as precise as its weight, so bring it down to the scale of the data."""
    for row in values if isinstance(values, list) else [values]:
        row = np.asarray(row)
        large = np.abs(row) > 1e4
        row[large] = 100 + row[large] / 1e30
    return values


def in_degrees(angles):
    return np.array([np.degrees(angles[1]), 90 - np.degrees(angles[0])])


@pytest.mark.parametrize(("nside", "nest"), GRIDS + HUGE)
def test_pixels_of_points_on_boundaries_and_poles(nside, nest, vector_path):
    angles = hard_angles(nside)
    vectors = healpy.ang2vec(*angles).T * np.logspace(-9, 9, angles.shape[1])
    assert_twins(lambda hp: hp.ang2pix(nside, *angles, nest))
    assert_twins(lambda hp: hp.ang2pix(nside, *in_degrees(angles), nest, lonlat=True))
    assert_twins(lambda hp: hp.vec2pix(nside, *vectors, nest))


def test_doubts_are_rare_and_without_them_pixels_would_differ(vector_path):
    hard, easy = hard_angles(32), random_angles(100_000)
    pixels = np.empty(100_000, np.int64)
    assert evaluate(Operation("ang2pix", 8192), easy, [pixels]).size == 0
    evaluate(Operation("ang2pix", 32, exact=False), hard, [pixels[: hard.shape[1]]])
    assert (pixels[: hard.shape[1]] != healpy.ang2pix(32, *hard)).any()


@pytest.mark.parametrize(("nside", "nest"), GRIDS + HUGE)
def test_functions_of_pixels(nside, nest, vector_path):
    pixels = some_pixels(nside)
    assert_twins(lambda hp: hp.get_all_neighbours(nside, pixels, nest=nest))
    if nest:
        assert_twins(lambda hp: (hp.ring2nest(nside, pixels), hp.nest2ring(nside, pixels)))
    for lonlat in (False, True):
        np.testing.assert_array_equal(
            hp.pix2ang(nside, pixels, nest, lonlat), healpy.pix2ang(nside, pixels, nest, lonlat)
        )
    ours, theirs = hp.pix2vec(nside, pixels, nest), healpy.pix2vec(nside, pixels, nest)
    np.testing.assert_allclose(ours, theirs, rtol=1e-15)
    np.testing.assert_array_equal(ours[2], theirs[2])


@pytest.mark.parametrize(("nside", "nest"), GRIDS)
def test_weights_of_points_on_boundaries_and_poles(nside, nest, vector_path):
    angles = hard_angles(nside)
    assert_twins(lambda hp: hp.get_interp_weights(nside, *angles, nest))
    assert_twins(lambda hp: hp.get_interp_weights(nside, *in_degrees(angles), nest, lonlat=True))


@pytest.mark.parametrize("lonlat", [False, True])
def test_vectors_and_rotated_points(lonlat, vector_path):
    radians = hard_angles(4)
    angles, vectors = in_degrees(radians) if lonlat else radians, 3 * healpy.ang2vec(*radians)
    np.testing.assert_allclose(hp.ang2vec(*angles, lonlat), healpy.ang2vec(*angles, lonlat), atol=1e-15)
    assert_twins(lambda hp: hp.vec2ang(vectors, lonlat))
    for rotator in ROTATORS:
        assert_twins(lambda hp, r=rotator: (r(hp)(*angles, lonlat=lonlat), r(hp).I(vectors.T)))
    matrix = ROTATORS[0](healpy).mat
    assert_twins(
        lambda hp: (
            hp.rotator.rotateDirection(matrix, angles, lonlat=lonlat),
            hp.rotator.rotateVector(matrix, *vectors.T),
        )
    )


@pytest.mark.parametrize("holes", [None, "unseen", "nan", "masked"])
@pytest.mark.parametrize(("nside", "nest"), [(1, True), (3, False), (8, False), (8, True)])
def test_values_on_boundaries_beside_holes(nside, nest, holes, vector_path):
    angles = hard_angles(nside)
    assert_twins(
        lambda hp, sky: tamed(hp.get_interp_val(sky, *angles, nest)), partial(make_maps, nside, holes=holes)
    )


FORMS = {
    "Python number": lambda values: values[0].item(),
    "NumPy number": lambda values: values[0],
    "no axes": lambda values: np.array(values[0]),
    "one": lambda values: values[:1],
    "none": lambda values: values[:0],
    "list": lambda values: values.tolist(),
    "table": lambda values: values.reshape(-1, 3).T,
    "backwards": lambda values: values[::-2],
    "big-endian": lambda values: values.astype(values.dtype.newbyteorder(">")),
    "narrow": lambda values: values.astype(values.dtype.kind + "4"),
    "narrow big-endian": lambda values: values.astype(f">{values.dtype.kind}4"),
    "bytes": lambda values: np.abs(values).astype("u1"),
    "unaligned": lambda values: np.frombuffer(b" " + values.tobytes(), values.dtype, offset=1),
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=6)
@given(st.sampled_from([1, 16, np.int32(64)]), st.booleans(), st.booleans(), st.sampled_from([3, 24, 801]))
def test_every_form_of_argument(form, nside, nest, lonlat, count):
    angles, shaped = random_angles(count), FORMS[form]
    first, second = map(shaped, in_degrees(angles) if lonlat else angles)
    x, y, z = map(shaped, 50 * healpy.ang2vec(*angles).T)
    pixels = shaped(np.random.default_rng(count).integers(0, 12 * nside**2, count))
    # Narrow types are healpy's in some calls, and whole numbers may lie on boundaries.
    fast = None if "narrow" in form or form == "bytes" else True
    for call in [
        lambda hp: (
            hp.ang2pix(nside, first, second, nest, lonlat),
            hp.ang2pix(nside, first, 0.3, nest, lonlat),
        ),
        lambda hp: (hp.vec2pix(nside, x, y, z, nest), hp.vec2pix(nside, x, 1.7, z, nest)),
        lambda hp: (hp.pix2ang(nside, pixels, nest, lonlat), hp.pix2vec(nside, pixels, nest)),
        lambda hp: (hp.ring2nest(nside, pixels), hp.nest2ring(nside, pixels)),
        lambda hp: hp.get_all_neighbours(nside, pixels, nest=nest),
        lambda hp: hp.get_all_neighbours(nside, first, second, nest, lonlat),
        lambda hp: hp.get_interp_weights(nside, first, second, nest, lonlat),
        lambda hp: hp.ang2vec(first, second, lonlat),
        lambda hp: hp.vec2ang(np.array([x, y, z]).T, lonlat),
        lambda hp: ROTATORS[0](hp)(x, y, z),
    ]:
        assert_twins(call, fast=fast)
    assert_twins(lambda hp: ROTATORS[0](hp)([first, second], lonlat=lonlat), fast=None)
    assert_twins(lambda hp: hp.get_interp_val(make_maps(nside), first, second, nest, lonlat), fast=None)


@pytest.mark.parametrize("library", ["astropy.table", "pandas"])
@pytest.mark.parametrize("lonlat", [False, True])
def test_columns_of_a_table_give_such_a_column(library, lonlat):
    tables, angles = pytest.importorskip(library), random_angles(50)
    table = getattr(tables, "Table", None) or tables.DataFrame
    table = table(dict(zip("ab", in_degrees(angles) if lonlat else angles, strict=True)))[7:]
    with fallbacks() as left_to_healpy:
        ours, theirs = (module.ang2pix(8, table["a"], table["b"], lonlat=lonlat) for module in (hp, healpy))
    assert (type(ours), repr(ours), left_to_healpy) == (type(theirs), repr(theirs), [])


def test_grids_broadcast_and_latitudes_fold():
    longitudes, latitudes = np.linspace(0.1, 359, 30), np.linspace(-171, 170, 20)[:, None]
    assert_twins(lambda hp: hp.ang2pix(8, longitudes, latitudes, lonlat=True, latauto=True))
    assert_twins(lambda hp: hp.get_interp_val(make_maps(8, 2), longitudes, latitudes / 2, lonlat=True))


@settings(max_examples=60)
@given(st.sampled_from([None, 1, 3, 9]), FLOATS | st.sampled_from(["?", "i8"]), st.booleans(), HOLES, LABELS)
def test_interpolation_in_every_form_of_map(count, dtype, strided, holes, label):
    maps = partial(make_maps, 4, count, dtype, strided, *((holes, label) if "f" in dtype else ()))
    assert_twins(lambda hp, maps: tamed(hp.get_interp_val(maps, *random_angles(300))), maps)


@settings(max_examples=80)
@given(
    st.sampled_from(ROTATORS),
    st.sampled_from([2, 5, 16, 40]),
    st.sampled_from([None, 1, 2, 3]),
    FLOATS,
    HOLES,
    LABELS,
)
def test_rotate_map_pixel(rotator, nside, count, dtype, holes, label):
    maps = partial(make_maps, nside, count, dtype, False, holes, label)
    # UNSEEN in U would enter Q wherever a sine that should vanish is rounded.
    assume(holes != "unseen" or not count or rotator is not ROTATORS[1])
    fast = None if holes == "masked" and count else True
    assert_twins(lambda hp, maps: tamed(rotator(hp).rotate_map_pixel(maps)), maps, fast=fast)


@pytest.mark.parametrize("holes", [None, "unseen"])
def test_a_turn_about_the_pole_lands_on_the_rings(holes, vector_path):
    maps = partial(make_maps, 8, 3, holes=holes)
    assert_twins(lambda hp, maps: tamed(hp.Rotator(rot=[45, 0]).rotate_map_pixel(maps)), maps)


def test_results_do_not_depend_on_threads():
    angles, sky = np.tile(hard_angles(16), 9), make_maps(128, 2)

    def results(threads):
        hp.set_threads(threads)
        turned = ROTATORS[0](hp).rotate_map_pixel(sky)
        return hp.ang2pix(16, *angles), hp.get_interp_val(sky[0], *angles), *turned

    try:
        np.testing.assert_equal(results(3), results(1))
    finally:
        hp.set_threads(None)


@pytest.mark.parametrize("rotation", [np.eye(3), ROTATORS[0](healpy).mat])
def test_the_catalogues_pixels(rotation, vector_path):
    degrees = in_degrees(hard_angles(16))
    expected = (
        healpy.ang2pix(16, *degrees, lonlat=True)
        if rotation.trace() == 3
        else healpy.vec2pix(16, *rotation @ healpy.ang2vec(*degrees, lonlat=True).T)
    )
    np.testing.assert_array_equal(pixels_at(16, *degrees, rotation), expected)


SOME = [0.3, 0.4, 0.5, 0.6]


@pytest.mark.parametrize(
    "call",
    [
        lambda hp: hp.ang2pix(4, [*SOME, -1e-9], 1),
        lambda hp: hp.ang2pix(4, [*SOME, np.nan], 1),
        lambda hp: hp.ang2pix(4, [*SOME, np.pi + 1e-6], [*SOME, 1e9]),
        lambda hp: hp.ang2pix(4, 1, [*SOME, 90.1], lonlat=True),
        lambda hp: hp.ang2pix(4, 4, 1),
        lambda hp: hp.ang2pix(4, SOME, [1, 2]),
        lambda hp: hp.ang2pix(3, SOME, 1, nest=True),
        lambda hp: hp.ang2pix(4.0, SOME, 1),
        lambda hp: hp.ang2pix([1, 2, 4, 8], SOME, 1),
        lambda hp: hp.ang2pix(2**29, SOME, 1),
        lambda hp: hp.ang2pix(4, np.ma.array(SOME, mask=[0, 1, 0, 0]), 1),
        lambda hp: hp.ang2pix(4, "1", 1),
        lambda hp: hp.vec2pix(4, [*SOME, 0, 1e-170], [*SOME, 0, 0], 0),
        lambda hp: (hp.vec2pix(4, 1, 0, 0), hp.vec2pix(4, 0, 0, 1), hp.ang2pix(4, 0, 0)),
        lambda hp: hp.pix2ang(2, [0, 1, 2, 3, 48, -1]),
        lambda hp: hp.pix2ang(2, 3.0),
        lambda hp: hp.pix2vec(2, np.arange(3, dtype="u8")),
        lambda hp: hp.pix2vec(2, 10**30),
        lambda hp: hp.ring2nest(3, 1),
        lambda hp: hp.ang2vec(1.0, SOME),
        lambda hp: hp.ang2vec([*SOME, 4], 1.0),
        lambda hp: hp.vec2ang([1.0, 2.0, 3.0]),
        lambda hp: hp.vec2ang(np.zeros(3)),
        lambda hp: hp.get_interp_weights(4, np.arange(9)),
        lambda hp: hp.get_interp_val(np.ones(13), SOME, 1),
        lambda hp: hp.get_interp_val(list(range(12)), SOME, 1),
        lambda hp: hp.Rotator(coord="GC")([*SOME, np.nan], [*SOME, 1]),
        lambda hp: hp.Rotator(coord="GC")([*SOME, 5], [*SOME, 1]),
        lambda hp: hp.Rotator(coord="GC")(SOME, 1.0),
        lambda hp: hp.Rotator(coord="GC")(1.0),
        lambda hp: hp.Rotator(coord="GC")(1.0, np.nan),
        lambda hp: hp.get_interp_val(np.ma.array(np.ones(12)), SOME, 1),
        lambda hp: hp.Rotator(coord="GC")(SOME),
        lambda hp: hp.Rotator()(SOME, SOME, SOME),
        lambda hp: hp.Rotator(coord="GC").rotate_map_pixel(np.ones(13)),
    ],
)
def test_odd_calls_have_healpys_results_and_errors(call):
    assert_twins(call, fast=None)
