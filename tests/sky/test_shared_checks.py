"""Every analysis makes the same checks of a map and its mask."""

from functools import cache

import healpy as hp
import numpy as np
import pytest

import isw
from isw.sky.checks.masking import check_weighted_once
from isw.sky.labels import Label
from isw.sky.observing import observe_cmb
from tests.sky.ordinary import directions, gaussian_field

NSIDE = 16


@cache
def mock():
    return isw.simulate("euclid", NSIDE, rng=1)


WITH_A_SPECTRUM = {
    "bandpowers": lambda cmb, mask: isw.bandpowers(
        cmb, [isw.Tracer(mock().galaxies, nz=isw.survey_preset("euclid").nz)], cmb_mask=mask
    ),
    "stack": lambda cmb, mask: isw.stack(cmb, ([0, 90, 200], [60, -70, 50]), cmb_mask=mask, radii=[10]),
    "detect": lambda cmb, mask: isw.detect(
        cmb, mock().galaxies, mock().spectra, cmb_mask=mask, simulations=10
    ),
    "multipole_posterior": lambda cmb, mask: isw.multipole_posterior(cmb, mask, nside=8),
    "large_angle_anomalies": lambda cmb, mask: isw.large_angle_anomalies(cmb, mask, simulations=100),
    "wiener_filter": lambda cmb, mask: isw.wiener_filter(cmb, mask, cl=mock().spectra.tt),
    "constrained_realisations": lambda cmb, mask: isw.constrained_realisations(
        cmb, mask, cl=mock().spectra.tt
    ),
}
ANALYSES = WITH_A_SPECTRUM | {
    "power_spectrum": lambda cmb, mask: isw.power_spectrum(cmb, mask=mask),
    "inpaint": lambda cmb, mask: isw.inpaint(cmb, mask),
}
HOLES = np.random.default_rng(0).random(12 * NSIDE**2) > 0.1
SLIPS = {
    "seems inverted": lambda cmb, mask: (cmb, ~mask),
    "zero wherever its mask keeps it": lambda cmb, mask: (cmb * HOLES, ~HOLES),
    "a mask and not a map": lambda cmb, mask: (1.0 * mask, mask),
    "is empty": lambda cmb, mask: (cmb * mask, None),
    "multiplied by a mask": lambda cmb, mask: (cmb * HOLES, mask),
}


@pytest.mark.parametrize("message", SLIPS)
@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_slip_with_the_mask_stops_every_analysis(analysis, message):
    with pytest.raises(isw.InputError, match=message):
        ANALYSES[analysis](*SLIPS[message](mock().cmb, mock().cmb_mask))


@pytest.mark.parametrize("analysis", WITH_A_SPECTRUM)
def test_the_wrong_power_stops_every_analysis_that_assumes_a_spectrum(analysis):
    with pytest.raises(isw.InputError, match="times the theory's power"):
        ANALYSES[analysis](mock().cmb / 2.7255, mock().cmb_mask)


def test_a_strip_along_the_equator_is_only_doubted():
    strip = abs(directions(NSIDE)[:, 2]) < 0.4
    assert "seems inverted" in isw.observe(mock().cmb, strip).doubts[0]
    assert not isw.observe(*(isw.SkyMap(each, frame="C") for each in (mock().cmb, strip))).doubts
    with pytest.warns(UserWarning, match="seems inverted"):
        isw.inpaint(mock().cmb, strip, iterations=2)


def test_an_equatorial_footprint_across_the_centre_is_refused(data):
    counts, mask = (
        data.parent / "survey-data" / kind / "sdss_slice_128.fits.gz" for kind in ("galaxies", "masks")
    )
    cmb = data / "cmb/planck_smica_128.fits"
    for given in ((counts,), (cmb, mask), (cmb, hp.read_map(mask))):
        with pytest.raises(isw.InputError, match=r"across the Galactic centre.*frame='equatorial'"):
            isw.observe(*given)
    assert not isw.observe(*(isw.read_map(each, frame="equatorial") for each in (counts, mask))).doubts


def test_a_bright_plane_asks_for_a_mask_and_not_a_beam(data):
    band, mask = data / "cmb/wmap9_V_128.fits", data / "masks/planck_common_128.fits"
    with pytest.raises(isw.InputError, match="plane is bright, so give a mask"):
        isw.large_angle_anomalies(band)
    assert "Mask it" in observe_cmb(band).doubts[0]
    assert not observe_cmb(band, mask).doubts and not observe_cmb(data / "cmb/planck_smica_128.fits").doubts


@pytest.mark.parametrize("nside", [32, 128])
def test_a_map_that_is_already_apodised_is_doubted(nside):
    field = gaussian_field(nside, np.random.default_rng(nside))
    taper = np.clip((abs(directions(nside)[:, 2]) - 0.3) / 0.25, 0, 1)
    assert "apodised" in isw.observe(field * taper, taper > 0).doubts[0]
    assert not isw.observe(field * (taper > 0), taper > 0).doubts
    assert "multiplied by them already" in check_weighted_once(field * taper, taper, Label("map"))[0]
    assert not check_weighted_once(field, taper, Label("map"))


def test_coverage_that_scatters_above_one_is_a_mask_and_flags_are_not():
    kept = mock().cmb_mask
    coverage = kept * np.random.default_rng(1).poisson(250, kept.size) / 250
    np.testing.assert_array_equal(isw.observe(mock().cmb, coverage).observed, coverage >= 0.9)
    for other in (2.0 * kept, 1.5 * kept):
        with pytest.raises(isw.InputError, match="not a mask"):
            isw.observe(mock().cmb, other)


def test_observed_skies_in_a_list_must_share_their_templates_and_priors():
    dust = np.abs(np.random.default_rng(0).standard_normal(mock().cmb.size))
    once, twice, without = (
        isw.observe(mock().cmb, templates=templates)
        for templates in (*(isw.Template(dust, amplitude=each, variance=0) for each in (1, 2)), ())
    )
    assert isw.observe([once, once]).templates[0].amplitude == 1
    for skies in ([once, twice], [once, without], [without, once]):
        with pytest.raises(isw.InputError, match="differ in their templates"):
            isw.observe(skies)
