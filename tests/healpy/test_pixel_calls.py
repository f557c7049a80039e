from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.healpy.twins import FLOATS, HOLES, LABELS, NESTED_NSIDES, assert_twins, make_maps

many = settings(max_examples=120)
COUNTS = st.sampled_from([None, None, 1, 3])
ORDERS = st.sampled_from(["RING", "NEST", "nested", "ring"])
ANY_HOLES = HOLES | st.just("nan")


@many
@given(NESTED_NSIDES, COUNTS, FLOATS | st.sampled_from(["?", "i2", ">i8"]), st.booleans(), HOLES, st.data())
def test_reorder(nside, count, dtype, strided, holes, drawn):
    ways = [{"r2n": True}, {"n2r": True}, {"r2n": 1, "n2r": 1}, {"inp": "ring", "out": "NESTED"}]
    way = drawn.draw(st.sampled_from(ways))
    maps = partial(make_maps, nside, count, dtype, strided, holes if "f" in dtype else None)
    assert_twins(lambda hp, maps: hp.reorder(maps, **way), maps)


@settings(max_examples=250)
@given(
    st.builds(partial, st.just(make_maps), NESTED_NSIDES, COUNTS, FLOATS, st.booleans(), ANY_HOLES),
    st.tuples(
        NESTED_NSIDES,
        st.booleans(),
        ORDERS,
        st.none() | ORDERS,
        st.sampled_from([None, -2, 1.5]),
        st.sampled_from([None, float, np.float32]),
    ),
)
def test_ud_grade(maps, arguments):
    assert_twins(lambda hp, maps: hp.ud_grade(maps, *arguments), maps)


@many
@given(
    NESTED_NSIDES, NESTED_NSIDES, st.sampled_from(["?", "i4", ">i8"]), st.sampled_from([None, -2]), st.data()
)
def test_ud_grade_of_whole_numbers(nside, nside_out, dtype, power, drawn):
    out = drawn.draw(st.sampled_from([None, float, int]))
    maps = partial(make_maps, nside, dtype=dtype)
    assert_twins(lambda hp, maps: hp.ud_grade(maps, nside_out, power=power, dtype=out), maps)


@settings(max_examples=60)
@given(st.sampled_from([1, 2, 4]), COUNTS, FLOATS, ORDERS, ORDERS, st.sampled_from(["metadata", "unit"]))
def test_resampling_with_metadata_or_a_unit(nside_out, count, dtype, order_in, order_out, label):
    maps, fast = partial(make_maps, 2, count, dtype, label=label), label == "metadata" or None
    assert_twins(lambda hp, maps: hp.reorder(maps, r2n=True), maps, fast=fast)
    assert_twins(lambda hp, maps: hp.ud_grade(maps, nside_out, False, order_in, order_out), maps, fast=fast)


@pytest.mark.parametrize("nside_out", [1, 16, 128])
def test_float32_means_round_alike_over_many_children(nside_out):
    assert_twins(lambda hp, maps: hp.ud_grade(maps, nside_out), partial(make_maps, 256, dtype="f4"))


@pytest.mark.parametrize("name", ["fit_monopole", "fit_dipole", "remove_monopole", "remove_dipole"])
@settings(max_examples=60)
@given(
    st.sampled_from([2, 3, 8, 21, 32]),
    FLOATS,
    st.booleans(),
    ANY_HOLES,
    st.fixed_dictionaries({"gal_cut": st.sampled_from([0, 0, 12.5, 30]), "nest": st.booleans()}),
    st.fixed_dictionaries({"fitval": st.booleans(), "copy": st.booleans()}),
    LABELS,
)
def test_fits_and_removals(name, nside, dtype, strided, holes, fit, removal, label):
    options = fit | (removal if "remove" in name else {}) | ({"nest": False} if nside % 2 else {})
    maps = partial(make_maps, nside, None, dtype, strided, holes, label)
    assert_twins(lambda hp, maps: getattr(hp, name)(maps, **options), maps)


@pytest.mark.parametrize("name", ["fit_monopole", "fit_dipole"])
@given(
    st.sampled_from([2, 3, 8, 32]),
    st.sampled_from(["?", "i1", "i4", ">i8"]),
    st.sampled_from([{}, {"gal_cut": 30}, {"bad": 2}]),
)
def test_fits_to_counts(name, nside, dtype, options):
    def counts():
        return np.random.default_rng(nside).poisson(2, 12 * nside**2).astype(dtype)

    assert_twins(lambda hp, maps: getattr(hp, name)(maps, **options), counts)


@pytest.mark.parametrize("name", ["remove_monopole", "remove_dipole"])
def test_large_float32_maps_and_another_bad_value(name):
    def maps():
        return np.maximum(make_maps(256, dtype="f4"), 0)

    assert_twins(lambda hp, maps: getattr(hp, name)(maps, bad=0, gal_cut=30, fitval=True), maps)


@pytest.mark.parametrize(
    "call",
    [
        lambda hp: hp.reorder(make_maps(2), "RING", "RING"),
        lambda hp: hp.reorder(make_maps(2)),
        lambda hp: hp.reorder(make_maps(3), r2n=True),
        lambda hp: hp.reorder(list(range(12)), r2n=True),
        lambda hp: hp.ud_grade(make_maps(2), 3),
        lambda hp: hp.ud_grade(np.ones(13), 1),
        lambda hp: hp.ud_grade(make_maps(2), 1, dtype=int),
        lambda hp: hp.remove_dipole(np.arange(48)),
        lambda hp: hp.remove_dipole(make_maps(2, 3)),
        lambda hp: hp.fit_dipole(np.full(48, np.nan)),
        lambda hp: hp.fit_monopole(np.full(48, np.nan)),
    ],
)
def test_other_calls_are_healpys_with_its_errors(call):
    assert_twins(call, fast=False)
