import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import isw
from isw.harmonics.modes import cross_power, multiplicity
from isw.harmonics.transforms import analyse, pixel_area
from isw.harmonics.windows import aliased_power, pixel_window
from isw.mocks import fields, simulator
from isw.sky.resampling import resample

NSIDE, LMAX = 16, 20
# At this bias a Gaussian density would be negative over about a tenth of the sky.
CLUMPY = dataclasses.replace(isw.survey_preset("2mass"), bias=4.0)


def measured(source, skies):
    """All spectra of (tracers, CMB, CMB without ISW, ISW), with shape (skies, fields, fields, l)."""
    found = []
    for seed in range(skies):
        sky = source.draw(seed, workers=1)
        overdensity = (
            np.atleast_2d(sky.galaxies) * np.reshape(sky.shot_noise, (-1, 1)) / pixel_area(NSIDE) - 1
        )
        lensing = [] if sky.convergence is None else [sky.convergence]
        modes = analyse(np.array([*overdensity, *lensing, sky.cmb, sky.cmb_without_isw, sky.isw]), LMAX)
        found.append(cross_power(modes[:, None], modes))
    return np.array(found)


def expected(source):
    spectra, count = source.spectra, source.spectra.tracers
    tt, late = spectra.tt, spectra.isw
    matrix = np.zeros((count + 3, count + 3, len(tt)))
    matrix[:count, :count] = spectra.gg_matrix
    matrix[:count, count], matrix[:count, -1] = spectra.gt_matrix, spectra.gt_late_matrix
    matrix[count, count] = matrix[-2, -2] = tt
    matrix[count, -1] = matrix[-1, -1] = late
    matrix = matrix[..., : LMAX + 1] * pixel_window(NSIDE, LMAX) ** 2 + aliased_power(matrix, NSIDE, LMAX)
    noise = [*np.atleast_1d(source.shot_noise), source.lensing_noise][:count]
    matrix[range(count), range(count)] += np.reshape(noise, (-1, 1))
    return matrix


def misfits(source, skies=300):
    """The mean's distance from the theory, in standard errors, for each pair of fields in two bands."""
    theory = expected(source)
    deviation = np.sqrt(np.einsum("iil->il", theory)[:, 2:])
    excess = (
        (measured(source, skies) - theory)[..., 2:]
        / (deviation[:, None] * deviation)
        * multiplicity(LMAX)[2:]
    )
    bands = np.add.reduceat(excess, [0, 7], axis=-1)
    pairs = np.triu(np.ones(theory.shape[:2], bool))
    pairs[-3, -2] = pairs[-2, -1] = False
    return (bands.mean(axis=0) / bands.std(axis=0) * np.sqrt(skies))[pairs]


@pytest.mark.parametrize("field", ["gaussian", "lognormal"])
@pytest.mark.parametrize("survey", ["euclid", CLUMPY], ids=["euclid", "clumpy"])
def test_mocks_return_their_spectra(survey, field):
    assert np.abs(misfits(isw.Simulator(survey, NSIDE, field=field))).max() < 3.7


@pytest.mark.parametrize("field", ["gaussian", "lognormal"])
def test_uncorrected_fields_would_not(monkeypatch, field):
    monkeypatch.setattr(fields, "_newton_step", lambda gaussian, *_: np.zeros_like(gaussian))
    assert np.abs(misfits(isw.Simulator(CLUMPY, NSIDE, field=field), 100)[0]).max() > 6


def test_several_tracers_and_lensing():
    source = isw.Simulator(isw.survey_preset("euclid").split(3), NSIDE, field="lognormal", lensing_noise=1e-7)
    assert source.draw(0).galaxies.shape == source.galaxies_mask.shape == (3, 12 * NSIDE**2)
    assert np.abs(misfits(source)).max() < 3.9


def test_two_copies_see_one_density_through_their_own_shot_noise():
    sky = isw.simulate(["2mass", "2mass"], NSIDE, field="lognormal", rng=1)
    first, second = sky.galaxies
    assert np.var(first - second) == pytest.approx(np.mean(first + second), rel=0.1)


@pytest.mark.parametrize("kind", [fields.Clipped, fields.Lognormal])
def test_transforms_against_quadrature(kind):
    transform = kind(0.64)
    x = np.linspace(-10, 10, 200_001)
    density = transform(0.8 * x) * np.exp(-(x**2) / 2) * (x[1] - x[0]) / np.sqrt(2 * np.pi)
    projections = density @ np.polynomial.hermite_e.hermevander(x, 4) / 0.8 ** np.arange(5)
    assert_allclose(projections, [1, *transform.mean_derivatives()[:4]], atol=1e-6)


def test_only_a_lognormal_sky_is_skewed():
    counts = [isw.simulate("2mass", 32, field=field, rng=3).galaxies for field in ("gaussian", "lognormal")]
    gaussian, lognormal = (np.mean((sky - sky.mean()) ** 3) / sky.std() ** 3 for sky in counts)
    assert abs(gaussian) < 0.3
    assert lognormal > 0.6


def test_the_optimal_test_reaches_the_forecast_and_finds_nothing_without_isw():
    source = isw.Simulator("euclid", NSIDE)
    theory, power = expected(source)[..., 2:], measured(source, 200)[..., 2:]
    weight = multiplicity(LMAX)[2:] * theory[0, 1] / theory[0, 0] / theory[1, 1]
    z = power[:, 0, 1:3] @ weight / np.sqrt(weight @ theory[0, 1])
    forecast = isw.forecast("euclid", sky_fraction=1, lmax=LMAX).signal_to_noise
    assert_allclose(z.mean(axis=0), [forecast, 0], atol=0.25)


def test_a_sky_depends_on_its_seed_alone():
    source = isw.Simulator(["2mass", "euclid"], 8)
    first = source.draw(np.random.default_rng(5), workers=1)
    again = pickle.loads(pickle.dumps(source)).draw(first.seed, workers=2)
    for name in ("cmb", "cmb_without_isw", "galaxies", "isw"):
        assert_allclose(getattr(first, name), getattr(again, name), rtol=0, atol=1e-10)
        assert not np.allclose(getattr(first, name), getattr(source.draw(6), name))


def test_power_is_carried_past_twice_nside():
    spectrum = np.where(np.arange(80) == simulator.BAND_PER_NSIDE * NSIDE, 1.0, 0)
    spectra = isw.Spectra(spectrum, np.full(80, 1e-6), np.zeros(80))
    variance = np.mean(
        [isw.simulate("euclid", NSIDE, spectra=spectra, rng=seed).cmb.var() for seed in range(20)]
    )
    assert variance == pytest.approx(129 / (4 * np.pi) * 0.44069**2, rel=0.1)


def test_mocks_have_the_power_of_finer_maps_averaged_down():
    def power(nside, skies):
        source = isw.Simulator("euclid", nside)
        maps = np.array(
            [[sky.cmb, sky.galaxies / sky.galaxies.mean() - 1] for sky in map(source.draw, range(skies))]
        )
        modes = analyse(
            np.array([resample(one, "galactic", 8, "galactic") for one in maps.reshape(2 * skies, -1)]), 16
        )
        return cross_power(modes, modes).reshape(skies, 2, -1)[..., 12:].mean(axis=(0, 2))

    assert_allclose(power(8, 200), power(32, 200), rtol=0.05)


@pytest.mark.parametrize("field", ["gaussian", "lognormal"])
def test_an_impossible_spectrum_names_its_multipole(field):
    gg = np.where(np.arange(65) == 12, 1e-9, 1e-3)
    with pytest.raises(isw.InputError, match="l=12"):
        isw.Simulator("euclid", NSIDE, field=field, spectra=isw.Spectra(np.ones(65), gg, np.zeros(65)))


def test_the_generated_mask(data):
    mask = isw.galactic_mask(64)
    assert mask.mean() == pytest.approx(0.69, abs=1e-3)
    assert np.mean(mask == (isw.read_map(data / "masks" / "extinction_64.fits").values > 0)) > 0.9


@pytest.mark.parametrize("nside", [4, 16, 24, 512])
def test_the_generated_mask_at_any_nside(nside):
    mask = isw.galactic_mask(nside, sky_fraction=0.8)
    assert mask.dtype == bool
    assert mask.mean() == pytest.approx(0.8, abs=0.01)


def test_own_masks_are_brought_to_the_mock():
    north = np.arange(12 * 8**2) < 6 * 8**2
    survey = isw.Survey(([0.1, 0.5], [1]), bias=1, density=0.1, cmb_mask=None, galaxies_mask=north)
    sky = isw.simulate(survey, NSIDE, rng=0)
    assert_array_equal(sky.cmb_mask, True)
    assert sky.galaxies_mask.mean() == 0.5
    assert sky.galaxies.sum() == pytest.approx(0.1 * 41253 * 3600, rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"survey": "sdss"}, "'2mass', 'euclid'"),
        ({"survey": []}, "empty"),
        ({"survey": ["euclid", dataclasses.replace(CLUMPY, cosmology="planck18")]}, "different cosmologies"),
        ({"nside": 4096}, "nside <= 2048"),
        ({"field": "normal"}, "lognormal"),
        ({"lensing_noise": -1}, "lensing_noise"),
        ({"spectra": "planck18"}, "isw.Spectra"),
        ({"survey": dataclasses.replace(CLUMPY, bias=1000.0)}, r"l=\d+"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(isw.InputError, match=message):
        isw.simulate(**{"nside": 8} | options)
