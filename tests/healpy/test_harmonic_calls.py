from functools import partial

import healpy
import numpy as np
import pytest
from astropy.config import set_temp_cache
from astropy.io import fits
from astropy.utils.data import conf, import_file_to_cache
from hypothesis import given, settings
from hypothesis import strategies as st

import isw.healpy as hp
from tests.healpy.twins import (
    FLOATS,
    HOLES,
    LABELS,
    NSIDES,
    assert_same,
    assert_twins,
    fallbacks,
    labelled,
    make_alm,
    make_maps,
)

many = settings(max_examples=80)
COMPLEX = st.sampled_from(["c16", "c8", ">c16"])
STACKS = st.sampled_from([(None, True), (None, False), (3, True), (3, False), (2, False)])
METADATA = st.sampled_from([None, "metadata"])
WIDTHS = st.sampled_from([{}, {"fwhm": 0.2}, {"fwhm": 0.5, "sigma": 0.05}])


@st.composite
def band_limits(draw, most):
    lmax = draw(st.integers(2, most))
    return lmax, draw(st.just(lmax) | st.integers(0, lmax))


@st.composite
def analyses(draw):
    """A maker of maps, and options that every analysis takes."""
    nside, (count, pol) = draw(NSIDES), draw(STACKS)
    options = {"pol": pol, "iter": draw(st.integers(0, 4))}
    if draw(st.booleans()):
        options["lmax"], options["mmax"] = draw(band_limits(4 * nside))
    options["use_weights"] = nside in (2, 4, 8, 16) and draw(st.booleans())
    maps = partial(make_maps, nside, count, draw(FLOATS), draw(st.booleans()), draw(HOLES), draw(LABELS))
    return (lambda seed=0: list(maps(seed=seed))) if count and draw(st.booleans()) else maps, options


@many
@given(analyses(), st.sampled_from([0, 0, 10, 30, 77.7]))
def test_map2alm(analysis, gal_cut):
    assert_twins(lambda hp, maps: hp.map2alm(maps, gal_cut=gal_cut, **analysis[1]), analysis[0])


@many
@given(analyses(), st.booleans(), st.booleans(), st.sampled_from([None, 2]))
def test_anafast(analysis, cross, alm, nspec):
    maps, options = analysis
    second = partial(maps, seed=1) if cross else lambda: None
    assert_twins(lambda hp, one, two: hp.anafast(one, two, nspec, alm=alm, **options), maps, second)


@many
@given(analyses(), WIDTHS | st.just({"beam_window": np.linspace(1, 0.5, 9)}), st.booleans())
def test_smoothing(analysis, beam, nest):
    maps, options = analysis
    # healpy misplaces the holes of a NESTED map, and fails on a stack of scalars with few orders.
    nest &= healpy.isnsideok(healpy.get_nside(maps()), nest=True) and np.min(np.array(maps())) > -1e30
    options = options if options["pol"] else options | {"mmax": None}
    assert_twins(lambda hp, maps: hp.smoothing(maps, nest=nest, **beam, **options), maps)


@pytest.mark.parametrize(
    ("nside", "lmax", "count", "use_weights"),
    [(64, 70, 3, False), (64, 70, None, True), (75, 150, None, False), (128, None, None, False)],
)
def test_iterations_on_few_rings(nside, lmax, count, use_weights):
    maps = partial(make_maps, nside, count, holes="unseen")
    assert_twins(lambda hp, maps: hp.map2alm(maps, lmax, use_weights=use_weights), maps)


def test_real_polarised_maps(data):
    maps = partial(healpy.read_map, data / "cmb/wmap7_V_iqu_32.fits", field=(0, 1, 2))
    assert_twins(lambda hp, maps: (hp.anafast(maps, gal_cut=20), hp.smoothing(maps, 0.1)), maps)


@pytest.mark.parametrize("dtype", ["i8", "u1", "?", "f2"])
def test_maps_of_other_types(dtype):
    assert_twins(lambda hp, maps: hp.map2alm(maps), partial(make_maps, 4, dtype=dtype))


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("pol", [True, False])
def test_one_nan_near_the_pole_spoils_every_order(row, pol):
    def maps():
        values = make_maps(16, 3)
        values[row, 0] = np.nan
        return values

    assert_twins(lambda hp, maps: hp.map2alm(maps, pol=pol), maps)


@pytest.mark.parametrize("nside", [3, 4, 6, 64])
@pytest.mark.parametrize("z", [1e-9, 1 / 3, 1 / 2, 2 / 3, 1])
def test_a_cut_whose_edge_is_a_ring(nside, z):
    gal_cut = np.degrees(np.arcsin(z))
    assert_twins(lambda hp, maps: hp.map2alm(maps, 4, gal_cut=gal_cut), partial(make_maps, nside))


@many
@given(NSIDES, band_limits(50), STACKS, COMPLEX, st.booleans(), WIDTHS, st.booleans())
def test_alm2map(nside, limits, stack, dtype, strided, beam, inplace):
    beam = beam if limits[0] == limits[1] else {}
    inplace &= dtype == "c16" and not strided
    assert_twins(
        lambda hp, alm: hp.alm2map(alm, nside, *limits, pol=stack[1], inplace=inplace, **beam),
        partial(make_alm, *limits, stack[0], dtype, strided),
    )


@many
@given(NSIDES, st.data(), FLOATS, HOLES, COMPLEX)
def test_spin_transforms(nside, drawn, dtype, holes, complex_dtype):
    lmax, mmax = drawn.draw(band_limits(4 * nside))
    spin = drawn.draw(st.integers(1, min(lmax, 5)))
    mmax = max(mmax, 1)  # healpy aborts on mmax = 0
    maps, alm = (
        partial(make_maps, nside, 2, dtype, holes=holes),
        partial(make_alm, lmax, mmax, 2, complex_dtype),
    )
    assert_twins(lambda hp, maps: hp.map2alm_spin(maps, spin, lmax, mmax), maps)
    assert_twins(lambda hp, alm: hp.alm2map_spin(alm, nside, spin, lmax, mmax), alm)


@many
@given(band_limits(40), st.sampled_from([None, 1, 3]), st.booleans(), st.booleans(), st.integers(0, 50))
def test_alm2cl(limits, count, strided, cross, lmax_out):
    first = partial(make_alm, *limits, count, strided=strided)
    second = partial(first, seed=1) if cross else lambda: None
    assert_twins(lambda hp, one, two: hp.alm2cl(one, two, *limits, lmax_out, nspec=4), first, second)
    assert_twins(lambda hp, one: hp.alm2cl(one, mmax=limits[1]), first)


@many
@given(
    band_limits(40),
    COMPLEX,
    st.booleans(),
    st.integers(0, 50),
    st.sampled_from([1, 0.5j]),
    st.booleans(),
    METADATA,
)
def test_almxfl(limits, dtype, strided, length, factor, inplace, label):
    assert_twins(
        lambda hp, alm, window: hp.almxfl(alm, window, limits[1], inplace),
        partial(make_alm, *limits, None, dtype, strided, label),
        lambda: factor * np.arange(length),
    )


@many
@given(
    band_limits(40),
    STACKS,
    COMPLEX,
    WIDTHS | st.just({"beam_window": [3, 2, 1]}),
    st.booleans(),
    st.booleans(),
    METADATA,
)
def test_smoothalm(limits, stack, dtype, beam, inplace, listed, label):
    alm = partial(make_alm, *limits, stack[0], "c16" if inplace else dtype, label=label)
    assert_twins(
        lambda hp, alm: hp.smoothalm(alm, pol=stack[1], mmax=limits[1], inplace=inplace, **beam),
        (lambda: list(alm())) if listed and stack[0] else alm,
    )


TT = 1 / np.arange(1.0, 31)
SPECTRA = {
    "one": (TT, False),
    "a list of numbers": (TT.tolist(), False),
    "float32 with negative values": ((TT - 0.1).astype("f4"), False),
    "four by row": ([TT, 0.3 * TT[:9], 0.5 * TT, None], False),
    "four by diagonal": ((TT[:20], 0.5 * TT, 0.1 * TT, -0.3 * TT[:20]), True),
    "six by row": (np.outer([1, 0.3, 0.1, 0.5, 0.05, 0.2], TT), False),
    "six measured": (healpy.anafast(make_maps(8, 3)), True),
}


@many
@given(NSIDES, st.sampled_from(sorted(SPECTRA)), st.none() | st.integers(2, 40), WIDTHS, st.booleans())
def test_seeded_draws(nside, name, lmax, beam, pol):
    spectra, new = SPECTRA[name]
    assert_twins(lambda hp: hp.synalm(spectra, lmax, new=new))
    assert_twins(lambda hp: hp.synfast(spectra, nside, lmax, alm=True, pol=pol, new=new, **beam))


@pytest.mark.parametrize("lmax", [300, 301])
@pytest.mark.parametrize("before", [0, 1])
def test_long_draws_follow_the_global_stream(lmax, before):
    assert_twins(lambda hp: (np.random.standard_normal(before), hp.synalm([np.ones(lmax + 1), None, TT])))


@many
@given(
    st.integers(0, 40), st.sampled_from([None, 1, 2, 3]), st.booleans(), st.tuples(*[st.floats(-6, 6)] * 3)
)
def test_rotate_alm(lmax, count, strided, angles):
    strided &= healpy.__version__ != "1.20.0"  # which leaves a strided view as it was
    assert_twins(
        lambda hp, alm: hp.rotate_alm(alm, *angles), partial(make_alm, lmax, None, count, strided=strided)
    )


ROTATORS = [
    lambda hp: hp.Rotator(coord=["G", "C"]),
    lambda hp: hp.Rotator(rot=[40, 0, 0]),
    lambda hp: hp.Rotator(rot=[10, 180, 30]),
    lambda hp: hp.Rotator(coord="GE").get_inverse() * hp.Rotator(rot=[10, 20, 30], eulertype="X"),
]


@pytest.mark.parametrize("rotator", ROTATORS)
@pytest.mark.parametrize("count", [None, 3])
def test_rotator(rotator, count):
    alm = partial(make_alm, 20, None, count, label="metadata")
    assert isinstance(rotator(hp), hp.Rotator)
    assert_twins(lambda hp, alm: rotator(hp).rotate_alm(alm), alm)
    assert_twins(lambda hp, alm: rotator(hp).rotate_alm(alm, inplace=True), alm)
    maps = partial(make_maps, 8, count, holes="masked")
    assert_twins(lambda hp, maps: rotator(hp).rotate_map_alms(maps, False, lmax=16), maps)


@pytest.mark.parametrize(("count", "pol"), [(None, True), (3, True), (2, False)])
def test_pixel_window_is_healpys(count, pol, monkeypatch):
    tables = np.linspace(1, 0.5, 12), np.linspace(1, 0.3, 12)
    monkeypatch.setattr(healpy.sphtfunc, "pixwin", lambda nside, pol: tables)
    alm = partial(make_alm, 15, None, count)
    for inplace in (False, True):
        options = {"pixwin": True, "fwhm": 0.1, "pol": pol, "inplace": inplace}
        assert_twins(
            lambda hp, alm, options=options: hp.alm2map(alm, 4, **options), alm, fast=not (inplace and count)
        )
    spectra = SPECTRA["six by row"][0].tolist() if count else TT
    for fwhm in (0, 0.1):
        assert_twins(lambda hp, fwhm=fwhm: hp.synfast(spectra, 4, alm=True, pixwin=True, fwhm=fwhm, pol=pol))


@pytest.fixture
def weights_file(tmp_path):
    file = tmp_path / "full_weights" / "healpix_full_weights_nside_0032.fits"
    file.parent.mkdir()
    weights = 0.1 * np.random.default_rng(0).standard_normal((3 * 32 + 1) * (32 + 1) // 4)
    table = fits.BinTableHDU.from_columns([fits.Column("COMPRESSED PIXEL WEIGHTS", "D", array=weights)])
    table.header["NSIDE"] = 32
    table.writeto(file)
    return file


@pytest.mark.parametrize("count", [None, 3])
def test_pixel_weights_from_a_folder(count, weights_file):
    maps, folder = partial(make_maps, 32, count, "f4", holes="unseen"), str(weights_file.parents[1])
    assert_twins(lambda hp, maps: hp.map2alm(maps, use_pixel_weights=True, datapath=folder, gal_cut=9), maps)
    assert_twins(lambda hp, maps: hp.smoothing(maps, 0.1, use_pixel_weights=True, datapath=folder), maps)
    assert_twins(lambda hp, maps: hp.Rotator(coord="GC").rotate_map_alms(maps, datapath=folder), maps)


def test_pixel_weights_from_astropys_cache(weights_file, tmp_path):
    with set_temp_cache(tmp_path):
        import_file_to_cache(f"{healpy.sphtfunc.DATAURL}full_weights/{weights_file.name}", weights_file)
        assert_twins(lambda hp, maps: hp.anafast(maps, use_pixel_weights=True), partial(make_maps, 32))


@pytest.fixture
def offline(tmp_path):
    with set_temp_cache(tmp_path), conf.set_temp("allow_internet", False):
        yield


def test_without_pixel_weights_the_analysis_iterates(offline, caplog):
    sky = make_maps(32)
    assert_same(hp.map2alm(sky, use_pixel_weights=True, iter=2), healpy.map2alm(sky, iter=2))
    assert "Could not download pixel weights" in caplog.text


@pytest.mark.parametrize("nside", [2, 16, 64, 512])
def test_the_computed_pixel_window_is_healpixs(nside, offline, data):
    table = fits.getdata(data.parent / f"survey-data/windows/pixel_window_n{nside:04d}.fits")
    with pytest.warns(UserWarning, match="isw computed it") as caught:
        windows, alone = hp.pixwin(nside, pol=True, lmax=9 * nside), hp.pixwin(nside)
    assert caught[0].filename == __file__
    np.testing.assert_allclose(windows, [table.field(0), table.field(1)], rtol=5e-4)
    np.testing.assert_array_equal(alone, windows[0][: 3 * nside])


def test_synthesis_offline_uses_the_computed_window(offline):
    alm = make_alm(11, count=3)
    with pytest.raises(OSError, match="allow_internet"):
        healpy.alm2map(alm, 4, pixwin=True)
    with pytest.warns(UserWarning, match="isw computed it"):
        maps, (scalar, spin) = hp.alm2map(alm, 4, pixwin=True), hp.pixwin(4, pol=True)
    assert_same(maps, healpy.alm2map(list(map(healpy.almxfl, alm, [scalar, spin, spin])), 4))
    assert_twins(lambda hp: hp.pixwin(4, datapath="absent"), fast=None)
    assert_twins(lambda hp: hp.pixwin(15), fast=None)


def test_whole_valued_floats_count_where_healpy_allows_them():
    assert_twins(lambda hp, sky: hp.map2alm(sky, 2.5 * 4, np.float64(6), iter=1.0), partial(make_maps, 4))
    assert_twins(lambda hp, maps: hp.map2alm_spin(maps, 2.0, 5.0), partial(make_maps, 4, 2))
    assert_twins(lambda hp, alm: hp.Rotator(coord="GC").rotate_alm(alm, lmax=5.0), partial(make_alm, 5))


def test_a_long_stack_of_scalars():
    assert_twins(lambda hp, maps: hp.smoothing(maps, 0.2, pol=False), partial(make_maps, 4, 19))


@many
@given(NSIDES, band_limits(50), COMPLEX, st.booleans())
def test_alm2map_der1(nside, limits, dtype, strided):
    limits = limits[0], max(limits[1], 1)  # healpy aborts on mmax = 0
    assert_twins(
        lambda hp, alm: hp.alm2map_der1(alm, nside, *limits), partial(make_alm, *limits, None, dtype, strided)
    )


@settings(max_examples=60)
@given(
    st.sampled_from([4, 11, 32]),
    st.sampled_from([1, 2, 2.5]),
    STACKS,
    st.sampled_from([0, 1e-7, 1e-3, 1]),
    st.sampled_from([{}, {"tol": 1e-7, "maxiter": 10}, {"maxiter": 2}, {"maxiter": 0}]),
    st.sampled_from(["f8", ">f4"]),
    LABELS,
)
def test_map2alm_lsq(nside, reach, stack, noise, options, dtype, label):
    (count, pol), lmax = stack, int(reach * nside)
    maps = healpy.alm2map(make_alm(lmax, count=count), nside, pol=pol) + noise * lmax * make_maps(
        nside, count
    )
    maps = labelled(maps.astype(dtype), label)
    with fallbacks() as left_to_healpy:
        ours, theirs = (module.map2alm_lsq(maps, lmax, lmax, pol, **options) for module in (hp, healpy))
    assert_same(ours[::2], theirs[::2])
    # The misfit is a share of the map, so rounding limits it absolutely.
    assert ours[1] == pytest.approx(theirs[1], rel=1e-10 if dtype == "f8" else 1e-5, abs=1e-12)
    assert type(ours[1]) is type(theirs[1])
    assert not left_to_healpy


def test_verbose_still_warns():
    assert_twins(lambda hp, maps: hp.smoothing(maps, 0.1, verbose=False), partial(make_maps, 2))
    assert_twins(lambda hp: hp.synalm(TT, None, None, False, True))


@pytest.mark.parametrize(
    "call",
    [
        lambda hp: hp.map2alm(np.ones(50)),
        lambda hp: hp.map2alm([1.0] * 48),
        lambda hp: hp.map2alm(make_maps(2, 2)),
        lambda hp: hp.map2alm(make_maps(2), lmax=4.5, verbose=False),
        lambda hp: hp.anafast(make_maps(2), lmax=4.0),
        lambda hp: hp.almxfl(make_alm(5)[:0], TT),
        lambda hp: hp.map2alm_lsq(make_maps(2), 3, 3, tol=0, maxiter=2),
        lambda hp: hp.map2alm_lsq(make_maps(2, 2), 3, 3),
        lambda hp: hp.map2alm(make_maps(3), use_weights=True),
        lambda hp: hp.map2alm(make_maps(2), use_weights=True, use_pixel_weights=True),
        lambda hp: hp.map2alm_spin(make_maps(2, 2), 0),
        lambda hp: hp.anafast(make_maps(2), make_maps(4)),
        lambda hp: hp.anafast(make_maps(2), make_maps(2, 3)),
        lambda hp: hp.smoothing(make_maps(2, 1), 0.1),
        lambda hp: hp.alm2map(make_alm(5), 2, lmax=4),
        lambda hp: hp.alm2map(make_alm(11, 2), 2, mmax=2),
        lambda hp: hp.alm2map(make_alm(11, 2), 2, 11, 2, fwhm=0.1),
        lambda hp: hp.alm2map(make_alm(5, count=1), 2),
        lambda hp: hp.smoothing(make_maps(2, 2), 0.1, pol=False, mmax=2),
        lambda hp: hp.alm2cl(make_alm(5, dtype="c8")),
        lambda hp: hp.alm2cl(make_alm(5), lmax=6),
        lambda hp: hp.alm2cl(make_alm(5), lmax=5, mmax=2),
        lambda hp: hp.almxfl(make_alm(5, count=3), TT),
        lambda hp: hp.smoothalm(make_alm(5)[1:], 0.1),
        lambda hp: hp.smoothalm(make_alm(5, dtype="c8"), 0.1),
        lambda hp: hp.synalm([TT, TT]),
        lambda hp: hp.synfast([TT], 2),
        lambda hp: hp.rotate_alm(make_alm(5, dtype="c8"), 1, 2, 3),
    ],
)
def test_other_calls_are_healpys_with_its_errors(call):
    assert_twins(call, fast=False)
