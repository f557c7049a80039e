"""Run one call on healpy and on the drop-in, each on its own arguments, and compare all that can be seen."""

import logging
import warnings
from contextlib import contextmanager

import healpy
import numpy as np
from astropy import units
from hypothesis import strategies as st

import isw.healpy

NSIDES = st.sampled_from([1, 2, 3, 4, 5, 8, 11, 16, 21])
NESTED_NSIDES = st.sampled_from([1, 2, 4, 8, 32])
FLOATS = st.sampled_from(["f8", "f4", ">f8", ">f4"])
HOLES = st.sampled_from([None, "unseen", "masked"])
LABELS = st.sampled_from([None, None, "metadata", "unit"])


def make_maps(nside, count=None, dtype="f8", strided=False, holes=None, label=None, seed=0):
    """One map, or a stack of `count`."""
    rng = np.random.default_rng([nside, seed])
    maps = (1 + 3 * rng.standard_normal((count or 1, 12 * nside**2))).astype(dtype)
    if holes:
        maps[rng.random(maps.shape) < 0.2] = np.nan if holes == "nan" else healpy.UNSEEN
    if strided:
        maps = maps.repeat(2, axis=1)[:, ::2]
    maps = maps if count else maps[0]
    return healpy.ma(maps) if holes == "masked" else labelled(maps, label)


def labelled(values, label):
    """With metadata, as Heracles keeps a spin, or with a unit, as PySM passes maps."""
    if label == "unit":
        return values << units.K
    return values.view(np.dtype(values.dtype, metadata={"spin": 2})) if label else values


def make_alm(lmax, mmax=None, count=None, dtype="c16", strided=False, label=None, seed=0):
    """They have imaginary parts at m = 0, which no real map has, and each function treats in its own way."""
    size = healpy.Alm.getsize(lmax, mmax)
    alm = (
        np.random.default_rng([lmax, seed])
        .standard_normal((count or 1, 2 * size))
        .view(complex)
        .astype(dtype)
    )
    if strided:
        alm = alm.repeat(2, axis=1)[:, ::2]
    return labelled(alm if count else alm[0], label)


@contextmanager
def fallbacks():
    """A list that gathers the calls left to healpy."""
    records, logger, handler = [], logging.getLogger("isw.healpy"), logging.Handler()
    handler.emit = lambda record: records.append(record.getMessage())
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield records
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def outcome(module, call, make):
    arguments = [maker() for maker in make]
    np.random.seed(5)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call(module, *arguments)
        except Exception as error:
            result = type(error)
    return {
        "result": result,
        "arguments afterwards": arguments,
        "returned an argument": [result is argument for argument in arguments],
        "next random numbers": np.random.standard_normal(2),
        "warnings": [str(item.message) for item in caught if not _is_numpys(item)],
    }


def _is_numpys(warning):
    """Of arithmetic, or of what a newer NumPy deprecates in healpy's own code."""
    return warning.category is RuntimeWarning or (
        warning.category is DeprecationWarning and "NumPy" in str(warning.message)
    )


def assert_twins(call, *make, fast=True):
    """`call(hp, *arguments)` must behave alike, on the fast path, or off it, or with None on either."""
    with fallbacks() as left_to_healpy:
        ours = outcome(isw.healpy, call, make)
    theirs = outcome(healpy, call, make)
    for aspect in ours:
        assert_same(ours[aspect], theirs[aspect], aspect)
    assert fast is None or bool(left_to_healpy) != bool(fast), left_to_healpy
    assert not (fast and isinstance(ours["result"], type)), ours["result"]


def assert_same(ours, theirs, aspect=""):
    assert type(ours) is type(theirs), (aspect, ours, theirs)
    if isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), aspect
        for first, second in zip(ours, theirs, strict=True):
            assert_same(first, second, aspect)
    elif isinstance(theirs, np.ma.MaskedArray):
        for part in ("data", "mask", "fill_value"):
            assert_same(getattr(ours, part), getattr(theirs, part), f"{aspect}.{part}")
    elif isinstance(theirs, units.Quantity):
        assert_same((ours.value, ours.unit), (theirs.value, theirs.unit), aspect)
    elif isinstance(theirs, np.ndarray | np.generic):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), aspect
        assert ours.dtype.metadata == theirs.dtype.metadata, aspect
        if theirs.dtype.kind in "biuO":
            np.testing.assert_array_equal(ours, theirs, aspect)
            return
        ours, theirs = np.atleast_1d(ours).astype(complex), np.atleast_1d(theirs).astype(complex)
        seen = np.abs(theirs) < 1e25
        np.testing.assert_allclose(ours[~seen], theirs[~seen], rtol=1e-12, err_msg=aspect)
        tolerance = 1e-10 * np.abs(theirs[seen]).max(initial=0)
        np.testing.assert_allclose(ours[seen], theirs[seen], rtol=0, atol=tolerance, err_msg=aspect)
    else:
        np.testing.assert_equal(ours, theirs, aspect)
