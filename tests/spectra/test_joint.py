import numpy as np
import pytest
from scipy.linalg import eigvalsh

from isw.harmonics.masked.footprint import Footprint
from isw.harmonics.modes import mode_count, per_mode, sum_per_multipole
from isw.harmonics.transforms import pixel_area, synthesise
from isw.spectra import joint
from isw.spectra.binnings import membership

NSIDE, REACH, LMAX = 8, 28, 16
EDGES = np.array([2, 4, 6, 9, 13, 17])
PAIRS = np.array([[0, 1], [0, 2], [1, 1], [1, 2], [2, 2]])


@pytest.fixture(scope="module")
def fields():
    """Three correlated fields of unlike spectra and units, on three masks, with their filters as matrices."""
    x, y, z = synthesise(np.eye(4)[[2, 3, 1]], NSIDE) / np.sqrt(3 / (4 * np.pi))
    footprints = [
        Footprint(abs(z) > 0.2, REACH),
        Footprint(x > -0.3, REACH, templates=[y**2, np.cos(6 * z)]),
        Footprint(y + z > -0.5, REACH),
    ]
    ell = np.arange(REACH + 1).clip(2)
    deviation = np.array([1e3 / ell, 1e-3 + 0 * ell, 1e-12 * (1 + 100 / ell**2)])
    correlation = np.array([[1, 0.3, 0.1], [0.3, 1, 0.8], [0.1, 0.8, 1]])
    power = correlation[..., None] * deviation[:, None] * deviation
    filters = [joint.Filter.of(each, power[i, i], LMAX, 1) for i, each in enumerate(footprints)]
    unit = np.eye(mode_count(REACH))
    matrices = [each.damped(each.footprint.apply(unit, lmax_out=LMAX)).T for each in filters]
    return footprints, power, filters, matrices


@pytest.mark.parametrize(("probed", "tolerance"), [(10**6, 1e-4), (joint.PROBED_MODES, 0.05)])
def test_windows_and_covariance_are_those_of_the_dense_matrices(fields, monkeypatch, probed, tolerance):
    footprints, power, _, matrices = fields
    monkeypatch.setattr(joint, "PROBED_MODES", probed)
    sky = np.random.default_rng(1).standard_normal(mode_count(REACH))
    data = [each.apply(sky[None]) for each in footprints]
    result = joint.measure_jointly(footprints, data, power, PAIRS, EDGES, 2)

    bands = per_mode(membership(EDGES)).astype(float)
    values = [bands @ ((matrices[a] @ sky) * (matrices[b] @ sky)) for a, b in PAIRS]
    np.testing.assert_allclose(result.values[0], values, rtol=1e-8)
    for (a, b), windows in zip(PAIRS, result.windows, strict=True):
        exact = sum_per_multipole(bands @ (matrices[a] * matrices[b]))
        np.testing.assert_allclose(windows @ power[a, b], exact @ power[a, b], rtol=tolerance / 2)

    def p(a, c):
        return matrices[a] * per_mode(power[a, c]) @ matrices[c].T

    exact = np.block(
        [[bands @ (p(a, c) * p(b, d) + p(a, d) * p(b, c)) @ bands.T for c, d in PAIRS] for a, b in PAIRS]
    )
    scale = np.outer(*2 * [np.sqrt(np.diag(exact))])
    # Every combination of the bands has the right variance.
    ratios = eigvalsh(result.covariance.reshape(exact.shape) / scale, exact / scale)
    np.testing.assert_allclose(ratios, 1, atol=2 * tolerance)


def test_white_noise_is_that_of_the_pixels(fields):
    footprints, power, filters, _ = fields
    data = np.zeros((3, 1, mode_count(LMAX)))
    result = joint.measure_jointly(footprints, data, power, PAIRS, EDGES, 1)
    pixels = filters[1].damped(footprints[1].analyse(np.diag(footprints[1].observed * 1.0), LMAX))
    exact = per_mode(membership(EDGES)) @ (pixels**2).sum(0) / pixel_area(NSIDE)
    np.testing.assert_allclose(result.white[2], exact, rtol=0.01)


def test_high_bands_are_followed_further_than_low_ones(fields, monkeypatch):
    """Skies that end sooner for the low bands lose little, and the windows get their tails from the masks."""
    footprints, power, *_ = fields
    data = np.zeros((3, 1, mode_count(LMAX)))
    whole = joint.measure_jointly(footprints, data, power, PAIRS, EDGES, 1)
    monkeypatch.setattr(joint, "FIRST_REACH", 14)
    tiered = joint.measure_jointly(footprints, data, power, PAIRS, EDGES, 1)
    np.testing.assert_allclose(tiered.windows[2].sum(1), whole.windows[2].sum(1), rtol=0.02)
    variances = [np.einsum("pbpb->pb", each.covariance) for each in (tiered, whole)]
    np.testing.assert_allclose(*variances, rtol=0.05)
    assert not np.allclose(*variances, rtol=1e-3, atol=0)
