import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import isw
from isw.inference.likelihood import Likelihood
from tests.inference.ideal import ideal_bandpowers

EUCLID = isw.survey_preset("euclid")


@pytest.mark.parametrize(("name", "ratio"), [("euclid", 6.53), ("2mass", 0.662)])
def test_independent_values(name, ratio):
    survey = dataclasses.replace(isw.survey_preset(name), physics="paper")
    assert isw.forecast(survey, sky_fraction=1).signal_to_noise == pytest.approx(ratio, rel=3e-3)
    assert isw.forecast(survey).signal_to_noise == pytest.approx(ratio * 0.69**0.5, rel=3e-3)


def test_closed_form():
    spectra = isw.Spectra(tt=np.full(11, 4.0), gg=np.ones(11), gt=np.ones(11))
    result = isw.forecast(spectra, shot_noise=3, sky_fraction=0.5, lmin=3, lmax=10)
    assert_allclose(result.cumulative**2, 0.5 * ((result.ell + 1) ** 2 - 9) / 16)


def test_a_copy_adds_nothing():
    one, two = (isw.forecast(isw.joint_spectra([EUCLID.tracer] * count)) for count in (1, 2))
    assert_allclose(two.cumulative, one.cumulative, rtol=1e-6)


def test_bins_and_lensing_add_information_up_to_the_ceiling():
    bins = EUCLID.split(5)
    assert sum(part.density for part in bins) == pytest.approx(EUCLID.density)
    whole, split, lensed = isw.forecast(EUCLID), isw.forecast(bins), isw.forecast(bins, lensing_noise=1e-8)
    assert whole.signal_to_noise < split.signal_to_noise < lensed.signal_to_noise < lensed.ceiling
    assert split.tracers[2].signal_to_noise == pytest.approx(isw.forecast(bins[2]).signal_to_noise, rel=1e-3)


def test_surveys_on_separate_halves_make_one_whole():
    north = np.arange(12 * 64**2) < 6 * 64**2
    halves = [dataclasses.replace(EUCLID, cmb_mask=None, galaxies_mask=half) for half in (north, ~north)]
    result = isw.forecast(halves)
    assert [tracer.sky_fraction for tracer in result.tracers] == [0.5, 0.5]
    assert result.signal_to_noise == pytest.approx(isw.forecast(EUCLID, sky_fraction=1).signal_to_noise)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sky_fraction": 69}, "sky_fraction <= 1"),
        ({"lmin": 20, "lmax": 10}, "lmax >= 20"),
        ({"cl": isw.cmb_spectrum(lmax=50)}, "lmax <= 50"),
        ({"lensing_noise": np.ones(30)}, "lmax <= 29"),
        ({"shot_noise": 1e-5}, "density"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(isw.InputError, match=message):
        isw.forecast("euclid", **options)


def test_a_density_per_steradian_is_named():
    with pytest.raises(isw.InputError, match="square arcminute"):
        dataclasses.replace(EUCLID, density=95_000)


def test_command_with_the_users_files(run_isw, tmp_path):
    np.savetxt(tmp_path / "nz.txt", np.transpose(EUCLID.nz))
    np.savetxt(tmp_path / "cl.txt", np.column_stack([np.arange(101), 1.21 * isw.cmb_spectrum("wmap7", 100)]))
    options = "--nz nz.txt --bias 1 --density 30 --sky-fraction 1 --cosmology wmap7 --cmb-spectrum cl.txt"
    run = run_isw("forecast", *options.split(), "--physics", "paper", "--json", "forecast.json")
    result = isw.Forecast.load(tmp_path / "forecast.json")
    assert result.signal_to_noise == pytest.approx(6.53 / 1.1, rel=3e-3)
    assert result.tracers[0].cumulative[-1] == pytest.approx(result.signal_to_noise)
    assert f"expect z = {result.signal_to_noise:.2f}" in run.stdout


def test_command_changes_a_preset(run_isw):
    run = run_isw(
        "forecast", "--survey", "euclid", "--bias", 2, "--rsd", "--bins", 2, "--lensing-noise", 1e-7
    )
    for words in ("wmap7", "bias 2", "distortions", "euclid bin 2", "CMB lensing", "Together"):
        assert words in run.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--nz nz.txt --bias 1", "--density missing"),
        ("--survey euclid --bias 1,2", "--bias"),
        ("--survey euclid --cosmology w0=low", "w0=-0.9"),
        ("--survey euclid --cosmology omega_m=0.3", "Omega_m for"),
        ("--survey euclid --cosmology w0=-9", "w0 >= -3"),
    ],
)
def test_command_errors(run_isw, options, message):
    run = run_isw("forecast", *options.split())
    assert run.returncode
    assert message in run.stderr
    assert "Traceback" not in run.stderr


def test_the_amplitudes_error_is_the_closed_form():
    spectra = isw.theory_spectra(EUCLID.nz, bias=1, lmax=100, cosmology="wmap7")
    gg, gt, tt = (cl[2:] for cl in (spectra.gg + EUCLID.shot_noise, spectra.gt, spectra.tt))
    information = 0.5 * np.sum((2 * np.arange(2, 101) + 1) * gt**2 / (gg * tt + gt**2))
    (amplitude,) = isw.forecast(EUCLID, sky_fraction=0.5, parameters=["A"]).parameters.values()
    assert amplitude.isw_only == pytest.approx(information**-0.5, rel=0.02)
    assert amplitude.alone == pytest.approx(amplitude.together)


def test_the_error_of_w0_is_the_one_that_a_fit_finds():
    bins = [dataclasses.replace(part, cosmology="planck18") for part in EUCLID.split(3)]
    bandpowers = ideal_bandpowers([part.tracer for part in bins], [part.shot_noise for part in bins])
    likelihood = Likelihood(bandpowers)
    errors = isw.forecast(bins, sky_fraction=0.4, parameters=["w0", "wa"]).parameters
    error = errors["w0"].alone
    drop = likelihood(w0=-1) - (likelihood(w0=-1 - error) + likelihood(w0=-1 + error)) / 2
    assert drop == pytest.approx(0.5, rel=0.2)
    assert errors["w0"].together > 2 * error


def test_surveys_on_separate_halves_measure_the_amplitude_as_one_whole():
    north = np.arange(12 * 64**2) < 6 * 64**2
    halves = [dataclasses.replace(EUCLID, cmb_mask=None, galaxies_mask=half) for half in (north, ~north)]
    both, whole = (
        isw.forecast(halves, parameters=["A"]),
        isw.forecast(EUCLID, sky_fraction=1, parameters=["A"]),
    )
    assert both.parameters["A"].isw_only == pytest.approx(whole.parameters["A"].isw_only, rel=1e-3)


def test_the_command_forecasts_parameters(run_isw, tmp_path):
    run = run_isw("forecast", "--survey", "euclid", "--json", "forecast.json")
    errors = isw.Forecast.load(tmp_path / "forecast.json").parameters
    assert list(errors) == ["A", "Omega_m", "sigma8", "w0", "wa", "mu0", "Sigma0"]
    assert f"{errors['Sigma0'].alone:.2g}" in run.stdout
    assert "unknown" in run_isw("forecast", "--survey", "euclid", "--parameters", "w0,h").stderr
