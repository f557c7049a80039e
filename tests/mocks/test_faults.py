import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import isw
from isw.harmonics.modes import cross_power
from isw.harmonics.transforms import analyse

EUCLID = isw.survey_preset("euclid")
NSIDE = 16
NORTH = (np.arange(12 * NSIDE**2) < 6 * NSIDE**2).astype(float)


def faulty(**faults):
    return dataclasses.replace(EUCLID, faults=isw.Faults(**faults))


def clean_and(**faults):
    return (isw.simulate(survey, NSIDE, rng=1) for survey in (EUCLID, faulty(**faults)))


def test_excess_power_is_added_to_its_multipoles_and_not_to_the_cross_spectrum():
    def power(survey):
        skies = list(map(isw.Simulator(survey, NSIDE).draw, range(60)))
        maps = np.array([[sky.galaxies / sky.galaxies.mean() - 1, sky.isw] for sky in skies])
        modes = analyse(maps.reshape(120, -1), 20).reshape(60, 2, -1)
        return cross_power(modes[:, :1], modes).mean(axis=0)

    dirty, clean = power(faulty(excess_power=2, excess_lmax=10)), power(EUCLID)
    assert (dirty[0, 2:11] / clean[0, 2:11]).mean() == pytest.approx(3, rel=0.07)
    assert_allclose(dirty[0, 11:], clean[0, 11:], rtol=0.02)
    assert (dirty[1, 2:11] / clean[1, 2:11]).mean() == pytest.approx(1, abs=0.08)


def test_faults_leave_the_universe_alone():
    clean, dirty = clean_and(excess_power=1, holes=0.02, depth=0.1)
    assert_array_equal(clean.cmb, dirty.cmb)
    assert_array_equal(clean.isw, dirty.isw)


def test_a_template_multiplies_the_counts():
    clean, dirty = clean_and(template=NORTH, template_amplitude=-0.4)
    assert_allclose(dirty.galaxies / clean.galaxies, np.exp(-0.4 * NORTH), rtol=0.01)


def test_counts_follow_the_covered_share_that_the_mask_states():
    clean, dirty = clean_and(holes=0.05)
    kept = clean.galaxies_mask
    assert_array_equal(dirty.galaxies_mask > 0, kept)
    assert dirty.galaxies_mask[kept].mean() == pytest.approx(0.95, abs=0.002)
    assert dirty.galaxies_mask[kept].std() > 0.01
    assert_allclose((dirty.galaxies / clean.galaxies)[kept], dirty.galaxies_mask[kept], rtol=0.01)


@pytest.mark.parametrize("depth", [0.2, 0.8 + 0.4 * NORTH], ids=["random", "map"])
def test_counts_follow_the_depth(depth):
    clean, dirty = clean_and(depth=depth)
    assert clean.depth is None
    assert dirty.depth.std() == pytest.approx(0.2, rel=0.1)
    assert_allclose(dirty.galaxies / clean.galaxies, dirty.depth, rtol=0.015)


def test_only_the_faulty_survey_of_a_list_is_changed():
    clean, dirty = (
        isw.simulate([EUCLID, other], NSIDE, rng=1) for other in (EUCLID, faulty(holes=0.05, depth=0.1))
    )
    assert_array_equal(clean.galaxies[0], dirty.galaxies[0])
    assert_array_equal(clean.galaxies_mask[0], dirty.galaxies_mask[0])
    assert_array_equal(dirty.depth[0], 1)


def test_a_forecast_counts_excess_power_as_noise():
    clean, dirty = (isw.forecast(survey, lmax=20) for survey in (EUCLID, faulty(excess_power=3)))
    assert dirty.signal_to_noise == pytest.approx(clean.signal_to_noise / 2, rel=0.01)


def test_a_campaign_is_not_resumed_with_other_faults(tmp_path):
    options = {"nside": 8, "skies": 1, "simulations": 50, "workers": 1, "output": tmp_path}
    isw.campaign(survey=faulty(template=NORTH, template_amplitude=0.01), **options)
    with pytest.raises(isw.InputError, match="faults differ"):
        isw.campaign(survey=faulty(template=1 - NORTH, template_amplitude=0.01), **options)


def test_the_campaign_command_adds_faults(run_isw, tmp_path):
    options = (
        "--survey euclid --nside 8 --skies 2 --simulations 50 --excess-power 2 --holes 0.01 --depth 0.02"
    )
    run = run_isw("campaign", *options.split(), "--json", "campaign.json")
    assert run.returncode == 0, run.stderr
    (tracer,) = isw.Campaign.load(tmp_path / "campaign.json").settings["tracers"]
    assert "2 times more power to l = 20, holes of 1% (seed 0), uneven depth of 2%" in tracer


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"excess_power": -1}, "excess_power"),
        ({"holes": 5}, "holes <= 0.9"),
        ({"holes": 2 * NORTH}, "covered shares"),
        ({"depth": -NORTH}, "about 1"),
        ({"template": NORTH}, "template_amplitude"),
    ],
)
def test_bad_faults(faults, message):
    with pytest.raises(isw.InputError, match=message):
        isw.Faults(**faults)
